"""Anchor graph hashing (Liu, Wang, Kumar and Chang 2011)."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from ...layers import Layer
from ...model.encoder import Encoder
from ...model.numpy_layers import ByRank
from ...vectors import Floats, blocks
from ..labels import Labels
from .tuning import TunedHasher

_ANCHORS = 300
_K_MEANS_ROUNDS = 5


class AGH(TunedHasher):
    """The smoothest eigenvectors of a graph that links each row to its nearest k-means anchors. Labels are ignored.

    With two layers, half as many eigenvectors give two bits each. An anchor may be a single training row. SQL cannot
    run the model.
    """

    choices: ClassVar = {"nearest": (2, 3, 5, 10, 20, 40, 80), "layers": (2, 1), "sharpness": (1, 2, 3)}

    def _train(self, X: Floats, labels: Labels, n_bits: int, rng: np.random.Generator, settings: Any) -> Encoder:
        layers = _link_layers(
            X, _k_means(X, max(_ANCHORS, n_bits + 1), rng), settings["nearest"], settings["sharpness"]
        )
        links = Encoder(X.shape[1], layers, projection=len(layers))
        Z = sparse.vstack([sparse.csr_array(links.project(block), dtype=np.float64) for block in blocks(X)])
        Z = sparse.diags_array(1 / Z.sum(axis=1)) @ Z
        # The encoder leaves out that division. No layer below has a bias, so it changes no sign.
        W = graph_eigenvectors(Z, -(-n_bits // settings["layers"]))
        if settings["layers"] == 1:
            layers.append(Layer((3,), W.T))
        else:
            above, below = second_thresholds(Z, Z @ W)
            # max(y − above, below − y) is above 0 where y lies outside the two thresholds.
            layers.append(Layer((3,), (2 * W - above - below).T, activation="relu"))
            ones = np.eye(W.shape[1])
            layers.append(Layer((3, 4), np.block([[W.T, 0 * ones], [(below - W).T, ones]])[:n_bits]))
        return Encoder(X.shape[1], layers, projection=len(layers), method="agh", keeps_training_rows=True)


def _closeness(anchors: Floats, width: float = 1.0) -> tuple[Floats, Floats]:
    """Weights and bias that give (1 − ‖x − anchor‖²) / width for a unit row x."""
    return 2 * anchors / width, -np.vecdot(anchors, anchors) / width


def _k_means(X: Floats, count: int, rng: np.random.Generator) -> Floats:
    """A few rounds, as published. Anchors that lose all their rows are dropped."""
    anchors = X[rng.permutation(len(X))[:count]]
    for _ in range(_K_MEANS_ROUNDS):
        layer = Layer((0,), *_closeness(anchors))
        nearest = np.concatenate([layer([block]).argmax(axis=1) for block in blocks(X)])
        _, nearest, sizes = np.unique(nearest, return_inverse=True, return_counts=True)
        anchors = sparse.csr_array((1 / sizes[nearest], (nearest, np.arange(len(X)))), dtype=np.float32) @ X
    return anchors


def _link_layers(X: Floats, anchors: Floats, nearest: int, sharpness: float) -> list[Layer]:
    """Gaussian weights on the nearest anchors. On average the last weighs exp(−sharpness) times the first."""
    nearest = min(nearest, len(anchors))
    closeness = np.sort(Layer((0,), *_closeness(anchors))([X[:: len(X) // 2000 + 1]]))
    width = max(float(np.mean(closeness[:, -1] - closeness[:, -nearest])), 1e-3) / sharpness
    kept = (np.arange(len(anchors)) < nearest).astype(np.float32)
    return [
        Layer((0,), unit=True),
        Layer((1,), *_closeness(anchors, width)),
        ByRank((2,), kept, activation="shifted_exp"),
    ]


def graph_eigenvectors(Z: sparse.csr_array, count: int) -> Any:
    """W such that Z W holds the top eigenvectors of the graph Z Λ⁻¹ Zᵀ, less the constant one, at unit variance.

    They repeat if there are too few anchors.
    """
    roots = np.sqrt(Z.sum(axis=0) + 1e-12)
    affinity = (Z.T @ Z).toarray() / np.outer(roots, roots) - np.outer(roots, roots) / Z.shape[0]
    values, vectors = np.linalg.eigh(affinity)
    chosen = -1 - np.arange(count) % max(int(np.count_nonzero(values > 1e-6)), 1)
    return vectors[:, chosen] / roots[:, None] * np.sqrt(Z.shape[0] / np.maximum(values[chosen], 1e-6))


def second_thresholds(Z: sparse.csr_array, Y: Any) -> tuple[Any, Any]:
    """For each column y, the cuts of its positive and negative halves that are smoothest on the graph, and balanced."""
    positive, sizes = (Y > 0).astype(np.float64), np.abs(Y)
    rough = positive - Z @ (Z.T @ positive / (Z.sum(axis=0)[:, None] + 1e-12))  # the Laplacian times `positive`
    total = (rough * sizes).sum(axis=0) / ((rough * positive).sum(axis=0) + 1e-6)
    above = sizes.mean(axis=0) + (1 - positive.mean(axis=0)) * total
    return np.maximum(above, 0), np.minimum(total - above, 0)
