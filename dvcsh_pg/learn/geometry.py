"""Codes without a classifier: hyperplanes that keep true neighbours close."""

from itertools import product

import numpy as np
from scipy import sparse

from ..vectors import Floats
from .labels import Rows
from .linalg import principal_axes, quantizing_rotation, random_rotation, signs

_WHITENING = (0.0, 0.15, 0.3)
_OFFSETS = (0.0, 0.5, 1.0)
_ROUNDS = 10
_MOST_ROTATED_BITS = 256
_TRIAL_ROWS = 5000
_TRIAL_QUERIES = 400
_NEIGHBORS = 5
_METRIC_AXES = 1024
_METRIC_PAIRS = 20_000


def neighbor_hyperplanes(X: Floats, n_bits: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Weights (D, n_bits) and biases for centred rows `X`: rotated principal axes.

    The best shape depends on the data and the length, so it is chosen by how well it finds the rows' true neighbours.
    Short codes gain from evening out the axes' variances. Long codes gain from planes that miss the centre, which
    also tell a row's length.
    """
    axes, variances = principal_axes(X, n_bits, rng)
    sample = X[rng.permutation(len(X))[:_TRIAL_ROWS]]
    neighbors = _true_neighbors(sample)
    V = sample @ axes
    rotation = random_rotation(len(variances), n_bits, rng)
    shifts = rng.standard_normal(n_bits, np.float32)

    def trial(planes: Floats, offset: float) -> tuple[float, Floats, Floats]:
        z = V @ planes
        bias = offset * shifts * z.std(axis=0)
        return _recall(z + bias, neighbors), planes, bias

    scales = [(variances + 0.1 * variances.mean() + 1e-12) ** -power for power in _WHITENING]
    trials = [trial(scale[:, None] * rotation, offset) for scale, offset in product(scales, _OFFSETS)]
    if n_bits <= _MOST_ROTATED_BITS:
        trials += [trial(s[:, None] * quantizing_rotation(V * s, n_bits, rng, _ROUNDS), 0) for s in scales[:2]]
    _, planes, bias = max(trials, key=lambda result: result[0])
    return axes @ planes, bias


def class_hyperplanes(X: Floats, classes: sparse.csr_array, n_bits: int, rng: np.random.Generator) -> Floats:
    """The weights of `neighbor_hyperplanes`, after shrinking the directions in which the rows of one class differ.

    This is within-class covariance normalisation (Hatch et al. 2006). Its cost does not grow with the classes.
    """
    members = classes.tocoo()
    order = np.lexsort((rng.random(members.nnz), members.col))
    starts = rng.permutation(np.flatnonzero(np.diff(members.col[order]) == 0))[:_METRIC_PAIRS]
    axes, _ = principal_axes(X, max(_METRIC_AXES, n_bits), rng)
    differences = (X[members.row[order[starts]]] - X[members.row[order[starts + 1]]]) @ axes
    variances, directions = np.linalg.eigh(differences.T @ differences)
    shares = np.maximum(variances, 0) / (variances.mean() + 1e-12)
    metric = axes @ directions / np.sqrt(shares + 0.1 + axes.shape[1] / len(starts))
    return (metric @ neighbor_hyperplanes(X @ metric, n_bits, rng)[0]).astype(np.float32)


def _true_neighbors(rows: Floats) -> Rows:
    return _best(rows[:_TRIAL_QUERIES] @ rows.T - np.vecdot(rows, rows) / 2, _NEIGHBORS)


def _recall(z: Floats, neighbors: Rows) -> float:
    found = _best(z[:_TRIAL_QUERIES] @ signs(z).T, 2 * _NEIGHBORS)
    return float((found[:, :, None] == neighbors[:, None]).sum())


def _best(scores: Floats, count: int) -> Rows:
    """The columns of each row's highest scores, its own aside."""
    np.fill_diagonal(scores, -np.inf)
    count = min(count, scores.shape[1])
    return np.argpartition(scores, -count, axis=1)[:, -count:]
