"""Semantic hashing (Salakhutdinov and Hinton 2009)."""

from itertools import chain
from typing import Any, ClassVar

import numpy as np

from ...model.encoder import Encoder
from ...vectors import Floats
from ..adam import Adam
from ..labels import Labels
from .belief import BeliefNetwork, backward, count_steps, forward, sigmoid
from .tuning import TunedHasher

_BATCH = 128
_MOST_STEPS = 600
_RATE = 0.005


class SemanticHashing(TunedHasher):
    """A belief network, unrolled into an autoencoder whose code layer is noisy, so that its units settle at 0 or 1.

    Labels are ignored. The published input layer models word counts; ours is Gaussian, for any vector. The look-up
    of a Hamming ball around the query's code is an index's `within`.
    """

    choices: ClassVar = {"noise": (0.5, 1, 2)}

    def _train(self, X: Floats, labels: Labels, n_bits: int, rng: np.random.Generator, settings: Any) -> Encoder:
        network = BeliefNetwork(X, n_bits, rng)
        decoder = [(machine.weights.T.copy(), machine.visible_bias) for machine in reversed(network.machines)]
        steps = count_steps(len(X), _MOST_STEPS)
        optimiser = Adam(list(chain(*network.layers, *decoder)), steps, _RATE)
        self.losses_ = []
        for _ in range(steps):
            rows = X[rng.integers(len(X), size=min(_BATCH, len(X)))]
            up = forward(network.layers, rows)
            codes = sigmoid(up[-1] + settings["noise"] * rng.standard_normal(up[-1].shape, np.float32))
            down = forward(decoder, codes)
            errors = down[-1] - rows
            gradients, by_sums = backward(decoder, down, errors)
            by_top = by_sums @ decoder[0][0].T * codes * (1 - codes)
            optimiser.step(backward(network.layers, up, by_top)[0] + gradients)
            self.losses_.append(float(np.vdot(errors, errors)) / errors.size)
        top_bias = network.layers[-1][1]
        top_bias -= np.median(forward(network.layers, X[:: len(X) // 5000 + 1])[-1], axis=0)  # balances the bits
        return network.encoder("semantic", supervised=False)
