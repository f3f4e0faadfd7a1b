"""Neighborhood discriminant hashing (Tang, Li, Wang and Zhao 2015)."""

from typing import Any, ClassVar

import numpy as np
from scipy import linalg, sparse

from ...model.encoder import Encoder
from ...vectors import Floats
from ..labels import Labels
from ..linalg import quantizing_rotation
from .linear import MOST_AXES, hyperplane_encoder, reduce
from .pairs import PairSampler, nearest_rows
from .tuning import TunedHasher

_MOST_CENTRES = 10_000
_ROUNDS = 20


class NDH(TunedHasher):
    """Hyperplanes that keep a row with those of its nearest rows that share a label, and part it from the others.

    This is our reading of a summary; we had no full description. The projections maximise the spread of neighbours
    that share no label, plus the variance that balanced bits need, over the spread of neighbours that share one.
    Each is weighted by that ratio, and they are rotated to lose least to the signs.
    """

    supervised = True
    most_rows = 20_000
    choices: ClassVar = {
        "ridge": (0.01, 0.03, 0.1, 0.3, 1, 3, 10),
        "variance": (0.01, 0.1, 1),
        "power": (0.25, 0.5, 1, 1.5, 2),
        "nearest": (10, 30, 100),
    }

    def _train(self, X: Floats, labels: Labels, n_bits: int, rng: np.random.Generator, settings: Any) -> Encoder:
        mean, axes, V = reduce(X, max(MOST_AXES, n_bits), rng)
        centres = rng.permutation(len(V))[:_MOST_CENTRES]
        neighbors = nearest_rows(V, centres, settings["nearest"])
        pairs = np.stack([centres.repeat(neighbors.shape[1]), neighbors.ravel()])
        pairs = pairs[:, pairs[0] != pairs[1]]
        alike = PairSampler(labels.matrix, rng).alike(*pairs)
        within, between = _spread(V, pairs[:, alike]), _spread(V, pairs[:, ~alike])
        within += settings["ridge"] / V.shape[1] * np.eye(V.shape[1])
        ratios, vectors = linalg.eigh(between + settings["variance"] * V.T @ V / len(V), within)
        W = (vectors * np.maximum(ratios, 0) ** settings["power"])[:, -n_bits:].astype(np.float32)
        return hyperplane_encoder("ndh", mean, axes @ W @ quantizing_rotation(V @ W, n_bits, rng, _ROUNDS), True)


def _spread(V: Floats, pairs: Any) -> Any:
    """Half the mean outer product of the pairs' differences, through the Laplacian of their graph."""
    links = sparse.csr_array((np.ones(pairs.shape[1], np.float32), tuple(pairs)), (len(V), len(V)))
    links += links.T
    return (V.T @ (links.sum(axis=1)[:, None] * V - links @ V)).astype(np.float64) / max(2 * pairs.shape[1], 1)
