"""The Gaussian kernel on anchor rows, which the kernel methods share."""

from dataclasses import dataclass, replace

import numpy as np

from ...layers import Layer
from ...model.encoder import Encoder
from ...vectors import Floats, blocks


@dataclass(frozen=True, eq=False)
class AnchorKernel:
    """exp(−‖x − anchor‖² / width) for rows of length 1, where ‖x − anchor‖² = 2 − 2 x · anchor."""

    anchors: Floats
    width: float

    @classmethod
    def sample(cls, X: Floats, n_anchors: int, rng: np.random.Generator) -> "AnchorKernel":
        """Draw anchors from unit rows `X`. The width is their mean squared distance from each other."""
        anchors = X[rng.permutation(len(X))[:n_anchors]]
        # float32 cannot tell unit rows apart that lie closer than this floor.
        return cls(anchors, max(2 * float(anchors.var(axis=0).sum()), 1e-5))

    def widened(self, factor: float) -> "AnchorKernel":
        return replace(self, width=self.width * factor)

    def features(self, X: Floats) -> Floats:
        """The kernel between unit rows `X` and the anchors: shape (n, anchors)."""
        layer = self._layer(0)
        return np.concatenate([layer([block]) for block in blocks(X)])

    def encoder(self, method: str, mean: Floats, projection: Floats, supervised: bool) -> Encoder:
        """Bits are the signs of (features − mean) · projection, for a projection of shape (anchors, C)."""
        layers = [Layer((0,), unit=True), self._layer(1), Layer((2,), projection.T, -mean @ projection)]
        return Encoder(
            self.anchors.shape[1], layers, projection=3, method=method, supervised=supervised, keeps_training_rows=True
        )

    def _layer(self, source: int) -> Layer:
        slope = np.float32(2 / self.width)
        return Layer((source,), slope * self.anchors, np.full(len(self.anchors), -slope), "exp")
