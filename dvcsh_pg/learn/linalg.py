"""Linear algebra that the methods share."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from sklearn.utils.extmath import randomized_svd

from ..vectors import Floats

# Past this width a covariance matrix costs more than a randomised SVD.
_WIDEST_COVARIANCE = 2048


def principal_axes(X: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The top principal axes (D, k) of centred rows `X` (n, D), and the variance along each; k = min(count, n, D)."""
    count = min(count, *X.shape)
    if X.shape[1] > _WIDEST_COVARIANCE:
        _, values, axes = randomized_svd(X, count, n_iter=3, random_state=rng.integers(2**31))
        return axes.T, values**2 / len(X)
    variances, axes = np.linalg.eigh(X.T @ X)
    return np.ascontiguousarray(axes[:, ::-1][:, :count]), np.maximum(variances[::-1][:count], 0) / len(X)


def random_rotation(width: int, n_bits: int, rng: np.random.Generator) -> Floats:
    """A random (width, n_bits) matrix whose rows or columns, whichever are fewer, are orthonormal."""
    basis = np.linalg.qr(rng.standard_normal((max(width, n_bits), min(width, n_bits)), np.float32))[0]
    return basis if width >= n_bits else basis.T


def procrustes(cross: Floats) -> Floats:
    """The R with orthonormal rows or columns that brings V R closest to B, given `cross` = Vᵀ B."""
    left, _, right = np.linalg.svd(cross, full_matrices=False)
    return left @ right


def quantizing_rotation(V: Floats, n_bits: int, rng: np.random.Generator, rounds: int = 50) -> Floats:
    """Alternate B = sign(V R) and the Procrustes step (ITQ; Gong and Lazebnik 2011). Returns R: (width, n_bits)."""
    rotation = random_rotation(V.shape[1], n_bits, rng)
    for _ in range(rounds):
        rotation = procrustes(V.T @ signs(V @ rotation))
    return rotation


def signs(values: Floats) -> Floats:
    """1 where a value is above 0, and -1 elsewhere."""
    result = (values > 0).astype(np.float32)
    result *= 2
    result -= 1
    return result


def row_lengths(rows: NDArray[np.floating]) -> Floats:
    """A column of lengths that is safe to divide by."""
    return np.sqrt(np.vecdot(rows, rows))[:, None] + 1e-6


def ridge(A: Floats, targets: Floats, penalty: float) -> Floats:
    """The W that minimises ‖A W − targets‖² + penalty · ‖W‖²."""
    gram = (A.T @ A).astype(np.float64)
    gram[np.diag_indices_from(gram)] += penalty
    return linalg.solve(gram, A.T @ targets, assume_a="sym").astype(np.float32)
