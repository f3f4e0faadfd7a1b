"""Kernelized locality-sensitive hashing (Kulis and Grauman 2009)."""

from typing import Any, ClassVar

import numpy as np

from ...model.encoder import Encoder
from ...vectors import Floats
from ..labels import Labels
from .kernel import AnchorKernel
from .tuning import TunedHasher

_ANCHORS = 500
_SUBSET = 30


class KLSH(TunedHasher):
    """Random hyperplanes in the space of a Gaussian kernel. Labels are ignored, and the model keeps its anchors.

    The mean of 30 random anchors is nearly Gaussian there, and K^(−1/2) whitens it: w = K^(−1/2) e.
    """

    choices: ClassVar = {"width": (0.25, 0.5, 1, 2, 4, 8, 16)}

    def _train(self, X: Floats, labels: Labels, n_bits: int, rng: np.random.Generator, settings: Any) -> Encoder:
        kernel = AnchorKernel.sample(X, _ANCHORS, rng).widened(settings["width"])
        gram = kernel.features(kernel.anchors).astype(np.float64)
        mean = gram.mean(axis=0)
        variances, axes = np.linalg.eigh(gram - mean - mean[:, None] + mean.mean())
        kept = variances > 1e-5  # the rest is float32's rounding
        members = np.arange(len(gram)) < min(_SUBSET, len(gram) // 2)
        subsets = rng.permuted(np.tile(members[:, None], n_bits), axis=0)
        planes = axes[:, kept] / np.sqrt(variances[kept]) @ (axes[:, kept].T @ subsets)
        return kernel.encoder("klsh", mean.astype(np.float32), planes.astype(np.float32), supervised=False)
