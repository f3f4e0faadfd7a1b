"""What the methods share that cut centred unit rows with hyperplanes."""

from collections.abc import Callable

import numpy as np

from ...layers import Layer, unit_length
from ...model.encoder import Encoder
from ...vectors import Floats, blocks
from ..linalg import principal_axes

# Bounds the D × D matrices of the methods that solve an eigenproblem.
MOST_AXES = 1024


def normalise(X: Floats) -> None:
    """Scale the rows of `X` to length 1, in place."""
    for block in blocks(X):
        block[:] = unit_length(block)


def centre(X: Floats) -> Floats:
    """Subtract the mean row from `X`, in place, and return it."""
    mean = X.mean(axis=0, dtype="float64").astype(X.dtype)
    X -= mean
    return mean


def hyperplane_encoder(method: str, mean: Floats, projection: Floats, supervised: bool = False) -> Encoder:
    """Bits are the signs of (x/‖x‖ − mean) · projection, for a projection of shape (D, C)."""
    layers = [Layer((0,), unit=True), Layer((1,), projection.T, -mean @ projection)]
    return Encoder(len(mean), layers, projection=2, method=method, supervised=supervised)


def reduce(X: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Centre `X` in place. Returns its mean, at most `count` principal axes (D, k), and its components (n, k).

    The components have a mean square length of 1, so that no setting depends on the spread of the rows.
    """
    mean = centre(X)
    axes, variances = principal_axes(X, count, rng)
    return mean, axes, X @ axes / max(float(variances.sum()) ** 0.5, 1e-6)


def top_eigenvector(multiply: Callable[[Floats], Floats], start: Floats, steps: int = 20) -> Floats:
    """Nearly the unit vector with a symmetric matrix's largest eigenvalue, given products with it (Lanczos).

    Unlike ARPACK it takes a fixed number of steps, and accepts a matrix of zeros.
    """
    basis, images = unit_length(start)[None], []
    while True:
        images.append(multiply(basis[-1]))
        fresh = unit_length(images[-1])
        for _ in range(2):  # once leaves too much rounding error
            fresh = fresh - basis @ fresh @ basis
        if len(basis) == steps or np.linalg.norm(fresh) < 1e-4:
            return np.linalg.eigh(np.array(images) @ basis.T)[1][:, -1] @ basis
        basis = np.vstack([basis, unit_length(fresh)])
