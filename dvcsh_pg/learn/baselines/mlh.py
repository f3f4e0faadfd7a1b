"""Minimal loss hashing (Norouzi and Fleet 2011)."""

from typing import Any, ClassVar

import numpy as np

from ...layers import unit_length
from ...model.encoder import Encoder
from ...vectors import Floats
from ..adam import Adam
from ..labels import Labels
from ..linalg import signs
from .linear import centre, hyperplane_encoder, normalise
from .pairs import PairSampler
from .tuning import TunedHasher

_BATCH = 128
_MOST_STEPS = 600
_STRANGERS = 8
_RATE = 0.2


class MLH(TunedHasher):
    """Hyperplanes that minimise a structural SVM's bound on a hinge loss over pairs.

    Rows that share a label should differ in fewer than ρ bits, and others in more. Each step finds the codes that
    violate the bound most, and moves the hyperplanes from those to the pair's own codes. Our reading takes Adam's
    steps, and pairs a row with the nearest of a few random rows, since most random pairs have no loss.
    """

    supervised = True
    choices: ClassVar = {"radius": (0.05, 0.1, 0.2, 0.3, 0.4), "loss_weight": (0.1, 0.3, 1, 3, 10)}

    def _train(self, X: Floats, labels: Labels, n_bits: int, rng: np.random.Generator, settings: Any) -> Encoder:
        mean = centre(X)
        normalise(X)
        sampler = PairSampler(labels.matrix, rng)
        W = unit_length(rng.standard_normal((n_bits, X.shape[1]), np.float32))
        beyond = np.arange(n_bits + 1, dtype=np.float32) - settings["radius"] * n_bits
        # By whether a pair is alike, then by its distance. A projection's size falls with the root of the dimensions.
        losses = np.maximum(np.stack([1 - beyond, 1 + beyond]), 0) * (settings["loss_weight"] / X.shape[1] ** 0.5)
        steps = min(len(X) // 2 + 1, _MOST_STEPS)
        optimiser = Adam([W], steps, _RATE / X.shape[1] ** 0.5)
        for _ in range(steps):
            own = rng.integers(len(X), size=_BATCH)
            batch = np.concatenate([own, sampler.partners(own)])
            rows = X[batch]
            z = rows @ W.T
            codes = signs(z)
            strangers = rng.integers(len(batch), size=(_BATCH, _STRANGERS))
            agreement = np.take_along_axis(codes[:_BATCH] @ codes.T, strangers, axis=1)
            first = np.tile(np.arange(_BATCH), 2)
            second = np.r_[_BATCH : len(batch), strangers[first[:_BATCH], agreement.argmax(axis=1)]]
            alike = sampler.alike(batch[first], batch[second])
            worst = worst_codes(z[first], z[second], losses[alike.astype(np.intp)])
            ends = np.concatenate([first, second])
            owners = (np.arange(len(batch))[:, None] == ends).astype(np.float32)
            optimiser.step([(owners @ (np.concatenate(worst) - codes[ends])).T @ rows])
            W /= np.linalg.norm(W, axis=1, keepdims=True)
        return hyperplane_encoder("mlh", mean, W.T, supervised=True)


def worst_codes(first: Floats, second: Floats, losses: Floats) -> tuple[Floats, Floats]:
    """For each pair, the ±1 codes g, h that maximise g · first + h · second + losses[Hamming distance of g and h]."""
    gains = np.abs(first - second) - np.abs(first + second)  # of a bit, if it differs
    order = np.argsort(-gains)
    totals = losses.copy()
    totals[:, 1:] += np.take_along_axis(gains, order, axis=1).cumsum(axis=1)
    agree = np.empty_like(gains)
    np.put_along_axis(agree, order, signs(np.arange(1, gains.shape[1] + 1) - totals.argmax(axis=1)[:, None]), axis=1)
    codes = signs(first + agree * second)
    return codes, agree * codes
