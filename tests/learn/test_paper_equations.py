"""The factored solver against the paper's equations, written out with N × N matrices."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize

import dvcsh_pg as dv
from dvcsh_pg.learn.labels import parse_labels
from dvcsh_pg.learn.paper import alternation, label_similarity, passes
from dvcsh_pg.learn.paper.alternation import JointProblem
from dvcsh_pg.learn.paper.consensus import Consensus
from dvcsh_pg.learn.paper.dvc_similarity import kernel_factor
from dvcsh_pg.learn.paper.label_similarity import LabelSimilarity
from dvcsh_pg.learn.paper.lbfgs import minimise_in_box

N, D, C, ALPHA = 40, 7, 5, 0.3
RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(N, D)).astype(np.float32), RNG.uniform(0.1, 1, D).astype(np.float32)
B, P = RNG.random((N, C), np.float32), RNG.normal(size=(D, C)).astype(np.float32)
# From no label a row to more than are expanded into subsets.
Y = RNG.random((N, 24)) < np.linspace(0, 0.8, N)[:, None] ** 2
MUST, CANNOT = [(0, 1), (2, 30), (14, 15), (38, 39)], [(3, 4), (36, 37), (1, 20)]
IDENTITY = np.eye(N, dtype=np.float32)


def dense_labels(Y, must=(), cannot=()):
    S = np.where(Y @ Y.T, 1.0, -1.0) * np.outer(Y.any(axis=1), Y.any(axis=1))
    for pairs, value in ((must, 1), (cannot, -1)):
        for i, j in pairs:
            S[i, j] = S[j, i] = value
    return S


def dense_kernel(p):
    return np.exp(-((W * np.abs(X[:, None] - X).astype(float) ** p).sum(axis=2) ** (1 / p)) / 3)  # Eq. 3


def dense_consensus(terms, sparsity):
    """Eq. 7, repeated until K and S agree, then made symmetric."""
    S = sum(terms)
    for _ in range(3000):
        K = 2 * np.linalg.norm(S, axis=1) + 1e-300
        S = np.diag(1 / (len(terms) + sparsity / K)) @ sum(terms)
    return (S + S.T) / 2


def factored(p=2, sparsity=0.1):
    labels = LabelSimilarity(parse_labels(Y, N, None, MUST, CANNOT))
    return Consensus(labels, kernel_factor(X, X, W, p, 3) if p else np.empty((N, 0), np.float32), sparsity)


S = dense_consensus([dense_labels(Y, MUST, CANNOT), dense_kernel(2)], 0.1)
L = np.diag(S.sum(axis=1)) - S


def eq_8(B, P):
    """In the paper's layout, with a column for each row."""
    B, P = B.T.astype(float), P.astype(float)
    return np.sum((X.T - P @ B) ** 2) + np.trace(B @ L @ B.T) + ALPHA * (np.sum(B**2) + np.sum(P**2))


@pytest.mark.parametrize(
    "labels",
    [Y, Y[:, :21], Y[:, :3], np.eye(6, dtype=bool)[np.arange(N) % 6], np.ones((N, 13), bool), np.zeros((N, 2), bool)],
)
@pytest.mark.parametrize("pairs", [((), ()), (MUST, CANNOT)])
def test_label_similarity(labels, pairs):
    similarity, expected = LabelSimilarity(parse_labels(labels, N, None, *pairs)), dense_labels(labels, *pairs)
    assert np.array_equal(similarity @ IDENTITY, expected)
    assert np.array_equal(similarity.entries, np.count_nonzero(expected, axis=1))
    assert similarity.cannot_link_share() == pytest.approx(np.mean(expected == -1))


def test_too_many_large_label_sets_are_refused(monkeypatch):
    monkeypatch.setattr(label_similarity, "MAX_SET_COMPARISONS", 10)
    with pytest.raises(dv.InputError, match="more than 8 labels"):
        LabelSimilarity(parse_labels(Y, N))


@pytest.mark.parametrize("p", [0.5, 1, 2, 3])
@pytest.mark.parametrize("sparsity", [0.1, 8])
def test_consensus(p, sparsity):
    expected = dense_consensus([dense_labels(Y, MUST, CANNOT), dense_kernel(p)], sparsity)
    assert factored(p, sparsity) @ IDENTITY == pytest.approx(expected, abs=1e-4)


def test_an_indefinite_kernel_loses_its_negative_eigenvalues():
    values, vectors = np.linalg.eigh(dense_kernel(50))
    factor = kernel_factor(X, X, W, 50, 3)
    assert values[0] < 0
    assert factor @ factor.T == pytest.approx(vectors * np.maximum(values, 0) @ vectors.T, abs=1e-5)


def test_consensus_of_the_labels_alone():
    expected = dense_consensus([dense_labels(Y, MUST, CANNOT)], 5)
    assert factored(None, 5) @ IDENTITY == pytest.approx(expected, abs=1e-4)


def test_a_factor_from_some_anchors_is_exact_on_them():
    factor = kernel_factor(X, X[:15], W, 2, 3)
    assert factor @ factor[:15].T == pytest.approx(dense_kernel(2)[:, :15], abs=1e-5)


def test_objective(monkeypatch):
    monkeypatch.setattr(alternation, "_BLOCK_BITS", 2)
    monkeypatch.setattr(passes, "_BLOCK_ROWS", 7)
    assert JointProblem(X, factored(), ALPHA).objective(B, P) == pytest.approx(eq_8(B, P), rel=1e-5)


@pytest.mark.parametrize("bits", [slice(0, C), slice(1, 3)])
def test_gradient_against_finite_differences(bits):
    expected = approx_fprime(B.astype(float).ravel(), lambda flat: eq_8(flat.reshape(N, C), P), 1e-6).reshape(N, C)
    gradient = JointProblem(X, factored(), ALPHA).gradient(B, P, bits)
    assert gradient(B[:, bits]) == pytest.approx(expected[:, bits], abs=1e-3)


def test_projection_is_eq_12():
    expected = X.T @ B @ np.linalg.inv(B.T @ B + ALPHA * np.eye(C))
    assert JointProblem(X, factored(), ALPHA).best_projection(B) == pytest.approx(expected, abs=1e-5)


@pytest.mark.long
def test_alternation_falls_to_a_stationary_point_in_the_box(monkeypatch):
    monkeypatch.setattr(alternation, "_BLOCK_BITS", 2)
    codes = B.copy()
    decoder, values = JointProblem(X, factored(), ALPHA).solve(codes, 1e-7, 500)
    assert (np.diff(values) < 1e-3).all()
    assert values[-1] == pytest.approx(eq_8(codes, decoder), rel=1e-4)
    gradient = 2 * (-X @ decoder + codes @ decoder.T @ decoder + L @ codes + ALPHA * codes)  # Eq. 10
    assert np.clip(codes - gradient, 0, 1) == pytest.approx(codes, abs=0.05)


@pytest.mark.parametrize("seed", range(10))
def test_lbfgs_finds_the_minimum_that_scipy_finds(seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(30, 30)) / 5
    hessian, pull = root @ root.T + 0.01 * np.eye(30), rng.normal(0.3, 0.5, 30)

    def value(x):
        return x @ hessian @ x / 2 - pull @ x

    found = minimise_in_box(lambda x: hessian @ x - pull[:, None], np.full((30, 1), 0.5), 1e-12, 200)
    expected = minimize(value, np.full(30, 0.5), method="L-BFGS-B", bounds=[(0, 1)] * 30)
    assert value(found.ravel()) == pytest.approx(expected.fun, abs=1e-5)
