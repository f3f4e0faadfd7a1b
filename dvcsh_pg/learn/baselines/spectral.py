"""Spectral hashing (Weiss, Torralba and Fergus 2008)."""

from typing import Any, ClassVar

import numpy as np

from ...layers import Layer
from ...model.encoder import Encoder
from ...vectors import Floats
from ..labels import Labels
from ..linalg import principal_axes
from .linear import centre
from .tuning import TunedHasher


class SpectralHashing(TunedHasher):
    """The signs of the slowest cosine waves that fit the rows' bounding box along their principal axes.

    These are the Laplacian's eigenfunctions if the rows fill the box evenly. As published the box holds every row, so
    outliers place the cuts; here a tuned share of the rows may lie outside it. Labels are ignored.
    """

    choices: ClassVar = {"outside": (0, 0.001, 0.01, 0.03, 0.1)}

    def _train(self, X: Floats, labels: Labels, n_bits: int, rng: np.random.Generator, settings: Any) -> Encoder:
        mean = centre(X)
        axes, _ = principal_axes(X, n_bits, rng)
        low, high = np.quantile(X @ axes, [settings["outside"], 1 - settings["outside"]], axis=0)
        frequencies = np.pi * np.arange(1, n_bits + 1) / np.maximum(high - low, 1e-3)[:, None]
        slowest = np.argsort(frequencies, axis=None, kind="stable")[:n_bits]
        axis, frequency = slowest // n_bits, frequencies.ravel()[slowest]
        weights = axes[:, axis] * frequency
        waves = Layer((1,), weights.T, np.pi / 2 - frequency * low[axis] - mean @ weights, "sine")
        return Encoder(len(mean), [Layer((0,), unit=True), waves], projection=2, method="spectral")
