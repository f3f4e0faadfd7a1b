"""The similarity of rows beyond their labels. It orders a class, and finds one that training never saw."""

import numpy as np

from ..vectors import Floats
from .linalg import principal_axes

_WIDEST = 256
_MOST_AXES = 128
_WHITENING = 0.5


def likeness_axes(X: Floats, chances: Floats, weights: Floats, trust: float, rng: np.random.Generator) -> Floats:
    """The map (dimensions, axes) that gives the rows of `X` a mean square length of 1 in the space of the similarity.

    Rows get their DVC `weights`, and shrink along the directions in which those of one class differ. Such directions,
    like a sentence's politeness or a photo's lighting, seldom tell new classes apart either.
    """
    roots = np.sqrt(weights)
    axes = roots[:, None] * principal_axes(X * roots, _WIDEST, rng)[0]
    V = X @ axes
    means = chances.T @ V / (chances.sum(axis=0)[:, None] + 1e-6)
    residuals = V - chances @ means / np.maximum(chances.sum(axis=1, keepdims=True), 1)
    variances, directions = np.linalg.eigh(residuals.T @ residuals)
    whitening = directions * (np.maximum(variances, 0) / (variances.mean() + 1e-12) + 1) ** (-_WHITENING * trust)
    common, spreads = principal_axes(V @ whitening, _MOST_AXES, rng)
    return axes @ whitening @ common / (float(spreads.sum()) ** 0.5 or 1.0)
