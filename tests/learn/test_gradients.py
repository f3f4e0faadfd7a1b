"""The default learner's hand-written gradients against finite differences of the plain formulas."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from dvcsh_pg.learn.ranking import _BINS, precision_gradient


def test_precision_gradient():
    rng = np.random.default_rng(0)
    scores, relevance = rng.uniform(-1, 1, (2, 30)), rng.random((2, 30))

    def loss(flat):
        places = (1 - flat.reshape(2, 30, 1)) / 2 * (_BINS - 1)
        shares = np.maximum(1 - abs(places - np.arange(_BINS)), 0)
        rows, hits = shares.sum(axis=1), (shares * relevance[..., None]).sum(axis=1)
        precisions = (hits.cumsum(axis=1) - hits / 2) / (rows.cumsum(axis=1) - rows / 2 + 0.5)
        return -((precisions * hits).sum(axis=1) / hits.sum(axis=1)).sum()

    assert precision_gradient(scores, relevance).ravel() == pytest.approx(approx_fprime(scores.ravel(), loss), abs=1e-4)
