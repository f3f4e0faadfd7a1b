"""Iterative quantization (Gong and Lazebnik 2011)."""

import numpy as np

from ...model.encoder import Encoder
from ...vectors import Floats
from ..base import Hasher
from ..labels import Labels
from ..linalg import principal_axes, quantizing_rotation
from .linear import centre, hyperplane_encoder, normalise


class ITQ(Hasher):
    """The top principal components of the unit-length rows, rotated to lie near the corners of a cube.

    Labels are ignored.
    """

    def _learn(self, X: Floats, labels: Labels, rng: np.random.Generator) -> Encoder:
        normalise(X)
        mean = centre(X)
        # Rows far from the mean would otherwise outvote the rest. A row's length does not change its bits.
        normalise(X)
        axes, _ = principal_axes(X, self.n_bits, rng)
        return hyperplane_encoder("itq", mean, axes @ quantizing_rotation(X @ axes, self.n_bits, rng))
