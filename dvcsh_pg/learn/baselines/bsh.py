"""Boosted shared hashing (Liu, Mu, Lang and Chang 2014)."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from ...layers import Layer
from ...model.encoder import Encoder
from ...vectors import Floats
from ..labels import Labels
from ..linalg import signs
from .linear import hyperplane_encoder, reduce, top_eigenvector
from .pairs import PairSampler
from .tuning import TunedHasher

_AXES = 256
_PAIRS_A_ROW = 6
_ALTERNATIONS = 2
_MOST_GUIDING_LABELS = 1024


class BSH(TunedHasher):
    """Boosting over pairs, in which each hyperplane serves only the subset of the labels that it helps.

    This is our reading of the abstract. Each label has pairs of its rows, and pairs of one of its rows with a row that
    lacks it. A round alternates the hyperplane that best fits the subset's weighted pairs with the subset that gains
    from it, and then reweights that subset's pairs. The published search selects bits by a query's keywords. Our
    queries have none, so the weighted distance favours the bits of the labels that a regression predicts.

    Attributes
    ----------
    shares_ : (labels, n_bits), whether a label uses a bit.
    """

    supervised = True
    most_rows = 20_000
    choices: ClassVar = {"ridge": (0.01, 0.1, 1, 3, 10), "rate": (0.03, 0.06, 0.12, 0.25, 0.5)}

    def _train(self, X: Floats, labels: Labels, n_bits: int, rng: np.random.Generator, settings: Any) -> Encoder:
        mean, axes, _ = reduce(X, _AXES, rng)
        variances = (X @ axes).var(axis=0)
        axes = axes / np.sqrt(variances + settings["ridge"] * variances.mean() + 1e-12)
        V, Y = X @ axes, labels.matrix
        W, self.shares_ = boost(V, Y, n_bits, settings["rate"] * min(64 / n_bits, 1), rng)
        encoder = hyperplane_encoder("bsh", mean, axes @ W, supervised=True)

        frequent = np.argsort(-Y.sum(axis=0), kind="stable")[:_MOST_GUIDING_LABELS]
        predictor = axes @ (Y.T @ V)[frequent].T / len(V)
        sides = (Y.T @ signs(V @ W) / Y.sum(axis=0)[:, None] * self.shares_)[frequent]
        guide = [Layer((1,), predictor.T, -mean @ predictor, "relu"), Layer((3,), sides.T)]
        return replace(encoder, layers=[*encoder.layers, *guide], guide=4)


def boost(V: Floats, Y: sparse.csr_array, n_bits: int, rate: float, rng: np.random.Generator) -> tuple[Floats, Any]:
    """Hyperplanes (width, n_bits) for whitened rows `V`, and which labels share each."""
    sampler = PairSampler(Y, rng)
    first = np.arange(len(V)).repeat(2 * _PAIRS_A_ROW)
    owners = sampler.a_label(first)
    second = np.where(np.arange(len(first)) % 2, sampler.a_row(owners), rng.integers(len(V), size=len(first)))
    alike = Y[second, owners] > 0
    wanted, weights = signs(alike), np.ones(len(first), np.float32)
    W, shares = np.empty((V.shape[1], n_bits), np.float32), np.ones((Y.shape[1], n_bits), bool)
    starts = np.arange(0, len(first) + 1, 2 * _PAIRS_A_ROW)
    for bit in range(n_bits):
        # Rows of different labels cannot all disagree on a bit, so each kind of pair keeps half the weight.
        weights /= np.bincount(alike, weights).astype(np.float32)[alike.view(np.uint8)]
        plane = rng.standard_normal((V.shape[1],), np.float32)
        for _ in range(_ALTERNATIONS):
            graph = sparse.csr_array((wanted * weights * shares[owners, bit], second, starts), (len(V), len(V)))
            plane = _best_plane(V, graph, plane)
            code = signs(V @ plane)
            right = wanted * code[first] * code[second]
            gains = np.bincount(owners, weights * right, Y.shape[1])
            shares[:, bit] = gains >= min(gains.max(), 0)
        W[:, bit] = plane
        weights *= np.exp(-rate * right * shares[owners, bit])
    return W, shares


def _best_plane(V: Floats, graph: sparse.csr_array, start: Floats) -> Floats:
    transposed = graph.T
    return top_eigenvector(lambda plane: (graph @ (z := V @ plane) + transposed @ z) @ V, start, steps=8)
