"""The learner of query spaces, and its comparison with ridge regression and CCA."""

import numpy as np
import pytest

from dvcsh_pg import InputError
from dvcsh_pg.evaluate import compare_maps
from dvcsh_pg.layers import unit_length
from dvcsh_pg.learn import spaces

METRICS = ("cosine", "l2", "ip")


def examples_of(queries, rows, asked=None, found=None, weights=None):
    asked = np.arange(len(queries)) if asked is None else asked
    ones = np.ones(len(asked), int)
    found, weights = asked if found is None else found, 1.0 * ones if weights is None else weights
    return spaces.Examples(np.float32(queries), np.float32(rows), np.arange(len(rows)), asked, found, weights, ones)


def nearest(queries, rows, metric):
    rows = unit_length(rows) if metric == "cosine" else rows
    return (queries @ rows.T - (metric == "l2") * np.vecdot(rows, rows) / 2).argmax(axis=1)


@pytest.mark.parametrize("metric", METRICS)
def test_the_gradient(metric):
    rng = np.random.default_rng(0)
    rows = spaces._Rows(examples_of(np.eye(3), rng.normal(size=(30, 5))), metric, rng)
    outputs, own, rivals = rng.normal(size=(3, 5)).astype(np.float32), np.array([0, 12, 29]), np.arange(10, 25)

    def loss(outputs, log_scale):
        own_scores, scores = rows.scores(rows.aims(np.float32(outputs)), own, rivals)
        return np.log1p(np.exp(np.exp(log_scale) * (np.float64(scores) + 0.1 - own_scores[:, None])).sum(axis=1)).sum()

    by_outputs, by_scale = spaces._slopes(outputs, np.e, 0.1, rows, own, rivals)
    step = 1e-3 * rng.normal(size=outputs.shape)
    change = loss(outputs + step, 1.001) - loss(outputs - step, 0.999)
    assert change / 2 == pytest.approx(np.vdot(by_outputs, step) + 0.001 * by_scale[0], rel=0.01)


@pytest.mark.parametrize("metric", METRICS)
def test_a_few_examples_do_not_spoil_queries_of_the_tables_own_kind(metric):
    rng = np.random.default_rng(0)
    rows = np.float32(100 * rng.normal(size=(500, 64)) + 20)
    queries = np.float32(rows + 100 * rng.normal(size=rows.shape))
    query_map = spaces.fit_map(examples_of(queries[:40], rows), metric, rng)
    assert np.mean(nearest(query_map(queries), rows, metric) == np.arange(500)) > 0.95


def test_weights_count_and_frequent_queries_are_never_held_back():
    rng = np.random.default_rng(0)
    # Each of 12 queries names two groups of ten rows, one of them with more weight.
    rows = np.repeat(rng.normal(size=(24, 30)), 10, axis=0) + 0.1 * rng.normal(size=(240, 30))
    groups = np.arange(240) // 10
    examples = examples_of(np.eye(12), rows, groups // 2, np.arange(240), np.where(groups % 2, 5.0, 1.0))
    assert not len(examples.split(600, rng)[1].asked)
    mapped = spaces.fit_map(examples, "cosine", rng)(np.eye(12, dtype=np.float32))
    assert groups[nearest(mapped, np.float32(rows), "cosine")].tolist() == list(range(1, 24, 2))


@pytest.mark.parametrize("queries", [np.zeros((20, 3)), np.arange(20)[:, None] * 1e30, np.eye(20) * 1e-30])
@pytest.mark.parametrize("metric", METRICS)
def test_odd_queries_give_a_finite_map(queries, metric):
    rng = np.random.default_rng(0)
    query_map = spaces.fit_map(examples_of(queries, rng.normal(size=(20, 3))), metric, rng)
    assert np.isfinite(query_map(np.float32(queries))).all()


def test_both_directions_beside_ridge_and_cca():
    rng = np.random.default_rng(0)
    queries = rng.normal(size=(1500, 10))
    # Forward, no linear map can follow this.
    rows = np.abs(queries) @ rng.normal(size=(10, 12)) + 0.3 * queries @ rng.normal(size=(10, 12))
    rates = {(score.direction, score.method): score.hit_rate for score in compare_maps(queries, rows, n_queries=200)}
    assert set(rates) == {(way, name) for way in ("forward", "backward") for name in ("learn_space", "ridge", "cca")}
    assert rates["forward", "learn_space"] > 0.2 + max(rates["forward", "ridge"], rates["forward", "cca"])
    assert min(rates.values()) > 0.03
    assert len(compare_maps(queries[:22], rows[:22])) == 6
    with pytest.raises(InputError, match="needs the number of a row"):
        compare_maps(queries, rows[:100])
