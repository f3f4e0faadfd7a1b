"""Linear maps after which paired rows lie close together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..vectors import Floats
from .links import Links

_MOST_PAIRS = 40_000
_BLOCK = 4096
# The weight of the cannot-links' differences, beside those of random rows, if there are many.
_CANNOT_SHARE = 0.5


class Shape(NamedTuple):
    # How much is added to each variance between partners, as a multiple of their mean. The more, the less is changed.
    shrinkage: float
    # The power of its correlation between partners by which each direction is scaled.
    focus: float


# The first is the choice when there are too few pairs to choose by.
SHAPES = [Shape(shrinkage, focus) for shrinkage in (1, 0.1, 10) for focus in (0, 0.25, 0.5, 1)]


class PairMetrics:
    """Shrinks the directions in which partners differ, and keeps those in which they agree (symmetric CCA).

    Agreement is measured against random rows and, as in KISSME (Köstinger et al. 2012), against the cannot-links.
    """

    def __init__(self, V: Floats, links: Links, rng: np.random.Generator) -> None:
        """`V` holds centred rows."""
        must, cannot = (part.at_most(_MOST_PAIRS, rng) for part in (links.must, links.cannot))
        paired = V[rng.permutation(np.unique(must.pairs))[:_MOST_PAIRS]]
        self._doubt = V.shape[1] / len(must)
        within, total = _scatter(V, must), paired.T @ paired / len(paired)
        if cannot:
            total += _CANNOT_SHARE * len(cannot) / (len(cannot) + V.shape[1]) * (_scatter(V, cannot) - total)
        variances, self._directions = np.linalg.eigh(within)
        self._variances = np.maximum(variances, 0)
        self._total = self._directions.T @ total @ self._directions

    def each(self, shapes: list[Shape]) -> Iterator[Floats]:
        """For each shape the map (width, width). Its first columns are those along which partners agree most."""
        shrinkage = None
        for shape in shapes:
            if shape.shrinkage != shrinkage:
                shrinkage = shape.shrinkage
                axes, correlations = self._canonical_axes(shrinkage)
            yield axes * (correlations + 0.01) ** shape.focus

    def _canonical_axes(self, shrinkage: float) -> tuple[Floats, Floats]:
        # Partners may be exact copies, which differ in no direction.
        usual = float(self._variances.mean() + 1e-3 * self._total.diagonal().mean()) + 1e-12
        scales = (self._variances / usual + shrinkage + self._doubt) ** -0.5
        between = (self._total - np.diag(self._variances)) / usual * scales * scales[:, None]
        ratios, turns = np.linalg.eigh(between)
        ratios = np.maximum(ratios[::-1], 0)
        return self._directions * scales @ turns[:, ::-1], ratios / (1 + ratios)


def _scatter(V: Floats, links: Links) -> Floats:
    """Half the weighted mean of the outer products of the pairs' differences."""
    weights = np.abs(links.weights) / np.abs(links.weights).sum() / 2
    scatter = np.zeros((V.shape[1], V.shape[1]), np.float32)
    for start in range(0, len(links), _BLOCK):
        first, second = links.pairs[start : start + _BLOCK].T
        differences = (V[first] - V[second]) * np.sqrt(weights[start : start + _BLOCK, None])
        scatter += differences.T @ differences
    return scatter
