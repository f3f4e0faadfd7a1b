"""The paper's solver and the yardsticks as scikit-learn estimators, and on odd data."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import check_estimator

import dvcsh_pg as dv

X, y = load_digits(return_X_y=True)

pytestmark = pytest.mark.parametrize(
    "method", ["dvcsh-paper", "dvcsh-paper-sh", "dvcsh-paper-shl", "lsh", "itq", "sdh"]
)


@pytest.mark.partly_long(runs=2)
def test_scikit_learn_checks(method):
    check_estimator(dv.METHODS[method](8), on_skip=None)


@pytest.mark.parametrize(
    ("rows", "labels", "n_bits"),
    [
        (X[:20], y[:20], 1024),
        (X[:60, 20:23], y[:60], 13),
        (X[:30], [0] * 30, 8),
        (X[:60], np.arange(60), 8),
        (X[:1], [0], 8),
        (np.ones((60, 4)), y[:60], 8),
        (np.zeros((60, 4)), y[:60], 8),
        (sparse.csr_array(X[:60]), [{label, label // 2} for label in y[:60]], 8),
    ],
)
@pytest.mark.partly_long
def test_odd_data(method, rows, labels, n_bits, tmp_path):
    model = dv.METHODS[method](n_bits, random_state=0).fit(rows, labels)
    model.save(tmp_path / "model.npz")
    stored = clone(model).fit(rows, labels).transform(rows)
    assert stored.shape == (len(labels), (n_bits + 7) // 8)
    assert np.array_equal(dv.load(tmp_path / "model.npz").transform(rows), stored)
    assert not model.distances(rows, stored).diagonal().any()
