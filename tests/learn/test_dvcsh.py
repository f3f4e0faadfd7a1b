"""The default learner: its quality on small sets, scikit-learn's conventions, odd data and bad input."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import dvcsh_pg as dv
from dvcsh_pg.evaluate import Task, standard_split
from dvcsh_pg.learn import dvcsh
from dvcsh_pg.learn.contrast import Classmates

X, y = load_digits(return_X_y=True)
TASK = Task(X, y, standard_split(len(X), 200, 600, shuffle=0))
ROWS, LABELS = X[TASK.split.train], y[TASK.split.train]


def small(n_bits=32, **options):
    return dv.DVCSH(n_bits, **{"n_hidden": 64, "random_state": 0, **options})


@pytest.fixture(scope="module")
def itq():
    return TASK.score(TASK.fit(dv.METHODS["itq"](32, random_state=0)), weighted=False)


def test_labels_give_nearly_perfect_digits():
    model = TASK.fit(dv.DVCSH(32, random_state=0))
    assert model.encoder_.supervised
    assert TASK.score(model).map > TASK.score(model, weighted=False).map > 0.9


def some_pairs():
    pairs = np.random.default_rng(0).choice(600, (6000, 2))
    same = LABELS[pairs[:, 0]] == LABELS[pairs[:, 1]]
    return {"must_link": pairs[same], "cannot_link": pairs[~same][:600]}


@pytest.mark.parametrize(
    "known",
    [
        {"y": [*LABELS[:100], *[None] * 500]},
        {"y": [*np.roll(LABELS[:120], 1), *LABELS[120:]]},
        {"y": [{label, f"group {label % 3}"} for label in LABELS]},
        some_pairs(),
        {"must_link": some_pairs()["must_link"]},
    ],
    ids=["few", "wrong", "sets", "pairs", "must-links"],
)
@pytest.mark.partly_long(runs=2)
def test_poor_supervision_beats_none(known, itq):
    assert TASK.score(small().fit(ROWS, **known)).map > itq.map + 0.05


def test_without_labels_it_keeps_more_neighbours_than_itq(itq):
    assert TASK.score(small().fit(ROWS)).neighbor_recall[10] > itq.neighbor_recall[10]


def test_row_length_counts_only_without_normalize():
    points = np.random.default_rng(0).normal(50, 10, (600, 3))
    model = small(256, normalize=False).fit(points)
    top = model.distances(points[:100], model.transform(points)).argsort(axis=1)[:, :30]
    nearest = cdist(points[:100], points).argsort(axis=1)[:, :10]
    assert (top[:, :, None] == nearest[:, None]).any(axis=1).mean() > 0.97
    model = small().fit(points)
    assert np.array_equal(model.transform(points), model.transform(4 * points))


def test_five_thousand_classes_teach_a_small_model_what_to_ignore():
    rng = np.random.default_rng(0)
    centres, noise = rng.standard_normal((5000, 32)), np.where(np.arange(32) < 4, 4, 0.2)
    first, second, queries = (centres + noise * rng.standard_normal(centres.shape) for _ in range(3))

    def found(labels):
        model = dv.DVCSH(128, n_hidden=16, random_state=0).fit(np.vstack([first, second]), labels)
        assert max(model.encoder_.widths) == 128
        return (model.distances(queries[:200], model.transform(first)).argmin(axis=1) == np.arange(200)).mean()

    assert found(None) < 0.8 < 0.95 < found(np.tile(np.arange(5000), 2))


def test_a_classmate_is_another_row_of_the_class_and_no_rival():
    rng = np.random.default_rng(0)
    classes = rng.random((60, 40)) < 0.05
    mates = Classmates(sparse.csr_array(classes.astype(np.float32)))
    partners = mates.draw(np.arange(len(mates.rows)), rng)
    shared = classes @ classes.T
    assert len(mates.rows) == classes[:, classes.sum(axis=0) > 1].sum()
    assert shared[mates.rows, partners].all() and (mates.rows != partners).all()
    spared = shared[mates.rows][:, partners] & ~np.eye(len(partners), dtype=bool)
    assert np.array_equal(mates.penalties(mates.rows, partners) < 0, spared)


@pytest.mark.parametrize("repeated", [1, 30])
def test_many_classes_of_which_few_have_two_rows(repeated):
    rows, labels = np.vstack([X[:1100], X[:repeated]]), [*range(1100), *range(repeated)]
    model = small(128).fit(rows, labels)
    assert model.encoder_.supervised
    assert model.distances(X[:50], model.transform(X[:1100])).argmin(axis=1).tolist() == list(range(50))


def test_the_labels_count_for_little_in_the_codes_of_unseen_classes():
    first, hidden, classes = small().fit(X[:1000][y[:1000] < 6], y[:1000][y[:1000] < 6]).encoder_.layers[:3]
    factors = dv.Encoder(64, [first, hidden, classes], 3).project(X[1000:])
    seen, unseen = (np.median(np.linalg.norm(factors[rows], axis=1)) for rows in (y[1000:] < 6, y[1000:] >= 6))
    assert unseen < seen / 2


def test_a_sample_of_a_big_input_holds_the_labelled_rows(monkeypatch, itq):
    monkeypatch.setattr(dvcsh, "_MOST_OTHER_ROWS", 50)
    model = small().fit(np.vstack([np.tile(X, (3, 1)), ROWS]), [*[None] * (3 * len(X)), *LABELS])
    assert TASK.score(model).map > 0.9


@pytest.mark.parametrize(
    ("rows", "labels", "n_bits", "supervised"),
    [
        (X[:20], y[:20], 1024, True),
        (X[:20], None, 1024, False),
        (X[:60, 20:23], y[:60], 13, True),
        (X[:60, 20:21], y[:60], 1, True),
        (X[:60], [0] * 59 + [1], 8, True),
        (X[:30], [0] * 30, 8, False),
        (X[:30], [None] * 30, 8, False),
        (X[:2], [0, 1], 8, True),
        (X[:1], [0], 8, False),
        (np.ones((60, 4)), y[:60], 8, True),
        (np.zeros((60, 4)), y[:60], 8, True),
        (np.zeros((60, 4)), None, 8, False),
        (X[:60] * 1e30, y[:60], 8, True),
        (X[:60] * 1e-30, y[:60], 8, True),
        (sparse.random_array((40, 3000), density=0.01, random_state=0), y[:40], 8, True),
    ],
)
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.filterwarnings("error")
@pytest.mark.partly_long
def test_odd_data(rows, labels, n_bits, supervised, normalize, tmp_path):
    model = small(n_bits, normalize=normalize, n_hidden=16).fit(rows, labels)
    model.save(tmp_path / "model.npz")
    codes = model.transform(rows)
    assert codes.shape == (rows.shape[0], (n_bits + 7) // 8)
    assert model.encoder_.supervised == supervised
    assert np.array_equal(dv.load(tmp_path / "model.npz").transform(rows), codes)
    assert not model.distances(rows, codes).diagonal().any()


def test_the_seed_alone_decides_the_codes():
    rows, labels = ROWS[:80], LABELS[:80]
    codes = small().fit_transform(rows, labels)
    assert np.array_equal(small().fit_transform(pd.DataFrame(rows), pd.Series(labels).astype(str)), codes)
    assert np.array_equal(small().fit_transform(sparse.csc_matrix(rows), labels), codes)
    assert not np.array_equal(small(random_state=1).fit_transform(rows, labels), codes)


def test_scikit_learn_conventions(token_training):
    check_estimator(dv.DVCSH(8, n_hidden=8), on_skip=None)
    assert TASK.score(TASK.fit(make_pipeline(StandardScaler(), small()))).map > 0.85


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: small().fit([[1, 2], [3, 4], [5]]), "Row 2 has 1"),
        (lambda: small().fit([[1, 2], [3, np.nan]]), "Row 1"),
        (lambda: small().fit([["a", "b"]]), "strings"),
        (lambda: small().fit(np.empty((0, 3))), "0 sample"),
        (lambda: small().fit(ROWS).transform(ROWS[:, :5]), "5 features"),
        (lambda: small().transform(ROWS), "not fitted"),
        (lambda: small(0).fit(ROWS), "n_bits"),
        (lambda: small(beta=2).fit(ROWS), "beta"),
        (lambda: small(dvc="other").fit(ROWS), "dvc"),
        (lambda: small(n_hidden=0).fit(ROWS), "n_hidden"),
        (lambda: small(random_state="x").fit(ROWS), "random_state"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises(dv.InputError, match=message):
        action()
