"""Rows that are huge, tiny, or huge in one coordinate must not spoil what is learned from the others."""

from functools import cache

import numpy as np
import pytest
from oracle import SPOILERS, spoiled
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import dvcsh_pg as dv
from dvcsh_pg.outliers import Bulk

pytestmark = pytest.mark.usefixtures("brief_training")

X, y = load_digits(return_X_y=True)
ROWS, LABELS, QUERIES, QUERY_LABELS = X[:500], y[:500], X[1400:], y[1400:]


def fitted(rows, labels, normalize):
    return dv.DVCSH(64, normalize=normalize, n_hidden=32, random_state=0).fit(rows, labels)


@cache
def quality(spoiler, labelled, normalize):
    """Precision or recall among the clean rows, of a model that was trained on spoiled ones."""
    model = fitted(spoiled(ROWS, spoiler) if spoiler else ROWS, LABELS if labelled else None, normalize)
    found = model.distances(QUERIES, model.transform(ROWS)).argsort(axis=1, kind="stable")[:, :10]
    if labelled:
        return np.mean(LABELS[found] == QUERY_LABELS[:, None])
    nearest = cdist(QUERIES, ROWS, "cosine" if normalize else "euclidean").argsort(axis=1)[:, :10]
    return (found[:, :, None] == nearest[:, None]).any(axis=1).mean()


@pytest.mark.parametrize("spoiler", SPOILERS)
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(("labelled", "least"), [(True, 0.85), (False, 0.65)])
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.partly_long
def test_outliers_cost_the_other_rows_nothing(spoiler, normalize, labelled, least):
    clean = quality(None, labelled, normalize)
    assert clean > least
    assert quality(spoiler, labelled, normalize) > clean - 0.03


def test_a_small_class_far_from_the_others_is_still_learned():
    rows, labels = ROWS.copy(), LABELS.copy()
    rows[:30], labels[:30] = rows[:30] + 1000 * np.eye(64)[5], 10
    model = fitted(rows[5:], labels[5:], normalize=False)
    found = model.distances(rows[:5], model.transform(rows[5:])).argsort(axis=1)[:, :10]
    assert (labels[5:][found] == 10).all()


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_outliers_do_not_hide_that_the_rows_are_counts(spoiler):
    model = fitted(spoiled(ROWS[:100], spoiler), LABELS[:100], normalize=True)
    assert model.encoder_.layers[0].activation == "signed_sqrt"


@pytest.mark.parametrize("scale", [1, 1e-30, 1e25])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_only_outliers_move(scale):
    clean = (ROWS * scale).astype(np.float32)
    rows = clean.copy()
    rows[3] *= 1e5
    rows[7, 0] = -3e38
    bulk = Bulk.of(rows)
    bulk.pull_in(rows)
    assert np.flatnonzero((rows != clean).any(axis=1)).tolist() == [3, 7]
    assert np.linalg.norm((rows[[3, 7]] - bulk.centre) / np.float64(bulk.radius), axis=1) == pytest.approx(1)


@pytest.mark.parametrize("zeros", [0, 5000])
def test_placeholders_make_no_outliers_of_real_rows(zeros):
    rows = np.vstack([ROWS, np.zeros((zeros, 64))]).astype(np.float32)
    assert not Bulk.of(rows).outliers(rows).any()
