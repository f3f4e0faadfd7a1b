"""Stacked restricted Boltzmann machines, fine-tuned on labels (Torralba, Fergus and Weiss 2008)."""

from itertools import chain
from typing import Any, ClassVar

import numpy as np

from ...model.encoder import Encoder
from ...vectors import Floats
from ..adam import Adam
from ..labels import Labels
from .belief import BeliefNetwork, backward, count_steps, forward, sigmoid
from .pairs import PairSampler
from .tuning import TunedHasher

_BATCH = 128
_MOST_STEPS = 600
_RATE = 0.02
_SHARPNESS = 16
_DECAY = 0.2


class RBM(TunedHasher):
    """A belief network, pre-trained by contrastive divergence and fine-tuned by neighbourhood components analysis.

    Fine-tuning raises the log of the chance that a neighbour, drawn by closeness in the top layer, shares a label.
    Our reading adds dropout on the input, and noise on the top layer that drives its units towards 0 and 1.
    """

    supervised = True
    choices: ClassVar = {"dropout": (0.1, 0.3, 0.5, 0.7, 0.85)}

    def _train(self, X: Floats, labels: Labels, n_bits: int, rng: np.random.Generator, settings: Any) -> Encoder:
        network, sampler = BeliefNetwork(X, n_bits, rng), PairSampler(labels.matrix, rng)
        steps, kept = count_steps(len(X), _MOST_STEPS), 1 - settings["dropout"]
        optimiser = Adam(list(chain(*network.layers)), steps, _RATE, _DECAY)
        for _ in range(steps):
            own = rng.integers(len(X), size=min(_BATCH, len(X)))
            batch = np.concatenate([own, sampler.partners(own)])
            rows = X[batch]
            rows *= (rng.random(rows.shape, np.float32) < kept) / np.float32(kept)
            values = forward(network.layers, rows)
            top = sigmoid(values[-1] + rng.standard_normal(values[-1].shape, np.float32))
            Y = labels.matrix[batch]
            by_top = neighbor_gradient(top, (Y @ Y.T).toarray() > 0, _SHARPNESS / n_bits)
            optimiser.step(backward(network.layers, values, by_top * top * (1 - top))[0])
        return network.encoder("rbm", supervised=True)


def neighbor_gradient(points: Floats, alike: Any, sharpness: float) -> Floats:
    """The gradient of −Σ_i log Σ_(j alike) p_ij, where p_ij ∝ exp(−sharpness · ‖point_i − point_j‖²) and p_ii = 0."""
    closeness = sharpness * (2 * points @ points.T - np.vecdot(points, points))
    odds = np.exp(closeness - closeness.max(axis=1, keepdims=True))
    np.fill_diagonal(odds, 0)
    right = odds * alike
    pulls = right / right.sum(axis=1, keepdims=True) - odds / odds.sum(axis=1, keepdims=True)
    pulls = pulls + pulls.T
    return 2 * sharpness * (pulls.sum(axis=1, keepdims=True) * points - pulls @ points)
