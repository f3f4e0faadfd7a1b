"""Rows that lie far from all others. Means and variances follow such rows, so whatever is fitted must not see them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .vectors import Floats, blocks

_SAMPLE_VALUES = 1 << 18
_LEAST_SAMPLE_ROWS = 200
# Up to a tenth of the rows may be outliers.
_INSIDE = 0.9
# In radii. Hardly a row of real embeddings, pixels or counts is this far out.
_REACH = 2.5


@dataclass(frozen=True, eq=False)
class Bulk:
    """A ball around the rows' median that holds nine tenths of them. Outliers are the rows far outside it."""

    centre: Floats
    radius: float

    @classmethod
    def of(cls, X: Floats) -> Self:
        size = max(_LEAST_SAMPLE_ROWS, _SAMPLE_VALUES // X.shape[1])
        sample = X[np.random.default_rng(0).permutation(len(X))[:size]].astype(np.float64)
        centre = np.median(sample, axis=0)
        distances = np.linalg.norm(sample - centre, axis=1)
        # Most rows may be one placeholder, such as zeros. That makes no outliers of the others.
        distances = distances[distances > 0]
        radius = np.quantile(distances, _INSIDE, method="lower") if len(distances) else np.inf
        return cls(centre.astype(np.float32), float(radius))

    def outliers(self, X: Floats) -> NDArray[np.bool_]:
        """Which rows of `X` are."""
        far = [np.zeros(0, bool)]
        with np.errstate(over="ignore", invalid="ignore"):  # what overflows is far
            for block in blocks(X):
                offsets = block - self.centre
                offsets /= np.float32(self.radius)
                far.append(np.vecdot(offsets, offsets) > _REACH**2)
        return np.concatenate(far)

    def pull_in(self, X: Floats) -> None:
        """Move each outlier straight to the ball's surface, where it counts as any other row does."""
        far = self.outliers(X)
        offsets = X[far].astype(np.float64) - self.centre
        X[far] = self.centre + offsets * (self.radius / np.linalg.norm(offsets, axis=1, keepdims=True))
