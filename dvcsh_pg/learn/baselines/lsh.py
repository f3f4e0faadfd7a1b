"""Locality-sensitive hashing by random hyperplanes (Charikar 2002)."""

import numpy as np

from ...model.encoder import Encoder
from ...vectors import Floats
from ..base import Hasher
from ..labels import Labels
from ..linalg import random_rotation
from .linear import centre, hyperplane_encoder, normalise


class LSH(Hasher):
    """Random hyperplanes through the mean of the unit-length rows. Labels are ignored.

    Two rows at an angle θ, seen from that mean, agree on a bit with probability 1 − θ/π. The hyperplanes are
    orthogonal where the dimensions allow it, which keeps that rate and lowers its variance.
    """

    def _learn(self, X: Floats, labels: Labels, rng: np.random.Generator) -> Encoder:
        normalise(X)
        return hyperplane_encoder("lsh", centre(X), random_rotation(X.shape[1], self.n_bits, rng))
