"""The default learner's hand-written gradients against finite differences of the plain formulas."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_softmax

from dvcsh_pg.learn.contrast import _SHARPNESS, contrast_gradient
from dvcsh_pg.learn.ranking import _BINS, precision_gradient


def test_contrast_gradient():
    z, penalties = np.random.default_rng(0).normal(size=(8, 6)), -np.eye(4)[::-1]

    def loss(flat):
        queries, partners = flat.reshape(2, 4, 6) / np.linalg.norm(flat.reshape(2, 4, 6), axis=2, keepdims=True)
        scores = queries @ np.tanh(6**0.5 * partners).T / 6**0.5
        return -log_softmax(_SHARPNESS * scores + penalties, axis=1).trace()

    assert contrast_gradient(z, penalties).ravel() == pytest.approx(approx_fprime(z.ravel(), loss), abs=1e-3)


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
