"""The protocols, the runs, and what the report makes of them."""

import json
from collections import Counter

import numpy as np
import pytest

import dvcsh_pg as dv
from dvcsh_pg.evaluate import Experiment, Task, experiment, standard_split
from dvcsh_pg.evaluate.dvc_study import study_dvc
from dvcsh_pg.evaluate.methods import chosen_methods
from dvcsh_pg.evaluate.protocols import PROTOCOLS, Protocol
from dvcsh_pg.evaluate.summary import Summary

Y = np.arange(200) % 8
X = (np.random.default_rng(0).standard_normal((200, 8)) + 3 * np.eye(8)[Y]).astype(np.float32)


@pytest.fixture(autouse=True)
def _no_classifier(monkeypatch):
    """It takes most of the time. The command's tests run it."""
    monkeypatch.setattr(experiment, "YARDSTICKS", ("float",))


def test_figures_are_those_of_a_task_by_hand():
    results = Experiment(X, Y, ["itq", "msidx"], bits=[8, 4], runs=3, seed=5).run()
    assert json.loads(json.dumps(results, allow_nan=False)) == results
    plain, weighted = [], []
    for seed in (5, 6, 7):
        task = Task(X, Y, standard_split(200, 20, 80, shuffle=seed))
        model = task.fit(dv.METHODS["itq"](n_bits=4, random_state=seed))
        plain.append(task.score(model, weighted=False).map)
        weighted.append(task.score(model).map)
    row = Summary(results["summary"]).row("itq", 4)
    assert row["map"] == pytest.approx({"mean": np.mean(plain), "sd": np.std(plain, ddof=1)})
    assert row["weighted_map"]["mean"] == pytest.approx(np.mean(weighted))
    assert [np.mean(groups) for groups in row["weighted_map_by_group"].values()] == pytest.approx(weighted, abs=1e-5)
    assert results["recommendation"]["method"] == "itq"
    assert "Rebuild" not in results["recommendation"]["reasons"][-1]
    assert results["notices"] == [
        "Scaled down from 1,000 queries to 20, as the data is small.",
        "Scaled down from 5,000 training rows to 80, as the data is small.",
    ]


def test_the_papers_protocol_is_unchanged_on_enough_rows():
    y = np.random.default_rng(0).random((30_000, 81)) < np.where(np.arange(81) % 4 == 0, 0.1, 0.005)
    frequent = y[:, ::4]
    protocol = Protocol(PROTOCOLS["paper"], y, len(y), None, None, seed=0)
    assert sorted(name for name, _ in protocol.labels) == list(range(0, 81, 4))
    assert not any("Scaled" in notice for notice in protocol.notices)
    split = protocol.split(0)
    assert (len(split.queries), len(split.train)) == (2100, 10_500)
    assert frequent[split.queries].sum(axis=0).min() >= 100
    assert np.array_equal(np.sort(np.concatenate(split)), np.flatnonzero(frequent.any(axis=1)))
    assert not np.array_equal(split.queries, protocol.split(1).queries)


def test_unlabelled_and_surplus_rows_take_no_part():
    y = [None if row < 40 else f"class {label}" for row, label in enumerate(Y)]
    protocol = Protocol(PROTOCOLS["standard"]._replace(max_rows=100), y, 200, None, None, seed=0)
    used = np.concatenate(protocol.split(0))
    assert len(set(used)) == 100 and used.min() >= 40
    assert "40 of 200" in protocol.notices[0] and "100 of the 160" in protocol.notices[1]
    unseen = protocol.unseen_split(0, 10)
    assert set(np.concatenate(unseen)) <= set(used)
    assert not set(Y[unseen.train]) & {*Y[unseen.queries], *Y[unseen.database]}


def test_a_method_that_refuses_the_data_is_reported_and_the_rest_go_on(monkeypatch):
    class Refusing(dv.METHODS["lsh"]):
        def fit(self, X, y):
            raise dv.InputError("Too few rows.")

    monkeypatch.setitem(dv.METHODS, "new", Refusing)
    results = Experiment(X, Y % 2, ["new", "lsh"], bits=[8]).run()
    assert Counter(row["method"] for row in results["summary"]) == {"float": 1, "lsh": 1}
    assert results["notices"][-2].startswith("Unseen classes were not tried.")
    assert results["notices"][-1] == "NEW at 8 bits failed, and is left out. Too few rows."


def test_method_groups_follow_the_package():
    assert chosen_methods(["all"]) == [*dv.METHODS, "msidx"]
    assert len(chosen_methods(["default", "lsh", "agh"])) == 12


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"y": None}, "at least 30 labelled rows"),
        ({"y": np.zeros(200)}, "whose labels differ"),
        ({"y": Y[:50]}, "labels for 50 rows"),
        ({"y": np.arange(200)}, "No query shares a label"),
        ({"y": np.arange(200), "protocol": "paper"}, "at least 30 labelled rows"),
        ({"X": np.where(np.arange(200)[:, None] == 7, np.nan, X)}, "Row 7 holds NaN"),
        ({"methods": ["nope"]}, "no method 'nope'"),
        ({"bits": [0]}, "code length"),
        ({"runs": 0}, "number of runs"),
        ({"n_train": 190}, "training rows must be a whole number from 2 to 179"),
        ({"protocol": "paper", "shuffle": False}, "cannot keep"),
    ],
)
def test_bad_input_is_refused_before_any_work(given, message):
    with pytest.raises(dv.InputError, match=message):
        Experiment(**{"X": X, "y": Y, "methods": ["lsh"], **given})


def test_the_dvc_tests_tell_growth_from_a_change_of_shape():
    rng = np.random.default_rng(0)
    counts = rng.geometric(rng.uniform(0.2, 0.8, 500), (2000, 500)).astype(np.float32)
    samples = study_dvc(counts, 0)
    assert [sample["rows"] for sample in samples] == [400, 800, 1200, 1600, 2000]
    assert samples[-1]["dvc"] == [len(set(column)) for column in counts.T]
    assert samples[0]["tests"]["dvc"]["differs"]
    assert not any(sample["tests"]["shape"]["differs"] for sample in samples[:-1])
