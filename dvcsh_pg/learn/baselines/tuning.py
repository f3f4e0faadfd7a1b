"""Choosing a method's settings on held-back training rows."""

from abc import abstractmethod
from functools import cache
from typing import Any, ClassVar

import numpy as np

from ...errors import InputError
from ...model.encoder import Encoder
from ...vectors import Floats
from ..base import Hasher
from ..labels import Labels, Rows
from ..linalg import signs
from .linear import normalise

TRIAL_BITS = 64
FEWEST_ROWS_TO_TUNE = 200
_TRIAL_ROWS = 6000
_TRIAL_QUERIES = 300
_NEIGHBOR_SHARE = 0.02
_MOST_VALUES = 1 << 26


class HeldBack:
    """A quarter of some training rows, to score what was learned from the others (`kept`).

    Rows are relevant to each other when they share a label. Without labels, a row's nearest 2% are relevant to it.
    """

    def __init__(self, X: Floats, labels: Labels, rng: np.random.Generator) -> None:
        self.supervised = len(labels.labelled) >= FEWEST_ROWS_TO_TUNE
        rows = rng.permutation(labels.labelled if self.supervised else np.arange(len(X)))[:_TRIAL_ROWS]
        held, self.kept = np.split(rows, [len(rows) // 4])
        self.rows = X[held]
        if self.supervised:
            self._relevant = (labels.matrix[held[:_TRIAL_QUERIES]] @ labels.matrix[held].T).toarray() > 0
        else:
            cosines = self.rows[:_TRIAL_QUERIES] @ self.rows.T
            self._relevant = cosines >= np.quantile(cosines, 1 - _NEIGHBOR_SHARE, axis=1, keepdims=True, method="lower")

    def score(self, projected: Floats) -> float:
        """mAP of the signs of `projected`, one row each of `rows`. They are shuffled, so their order may break ties."""
        codes = signs(projected)
        distances = -codes[: len(self._relevant)] @ codes.T
        np.fill_diagonal(distances, -codes.shape[1] - 1)  # a query comes first in its own ranking, and is dropped
        hits = np.take_along_axis(self._relevant, np.argsort(distances.astype(np.int16), kind="stable")[:, 1:], axis=1)
        precisions = hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
        return float(np.mean((precisions * hits).sum(axis=1) / np.maximum(hits.sum(axis=1), 1)))


def labelled_rows(method: Hasher, labels: Labels) -> Rows:
    if not len(labels.labelled):
        name = type(method).__name__
        raise InputError(f"{name} needs labels, but no row has one.", hint='"itq" and "dvcsh" learn without.')
    return labels.labelled


def sample_rows(rows: Rows, most: int, dimensions: int, rng: np.random.Generator) -> Rows:
    most = min(most, _MOST_VALUES // dimensions)
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


class TunedHasher(Hasher):
    """A method that learns from unit-length rows, with settings that it chooses on held-back ones.

    Attributes
    ----------
    settings_ : the settings used.
    """

    supervised: ClassVar[bool] = False
    most_rows: ClassVar[int] = 50_000
    # Each setting's values in order. The search starts from the middle ones.
    choices: ClassVar[dict[str, tuple[Any, ...]]] = {}

    @abstractmethod
    def _train(self, X: Floats, labels: Labels, n_bits: int, rng: np.random.Generator, settings: Any) -> Encoder:
        """Train on unit rows `X`, which may be overwritten. `settings` has a value for each of `choices`."""

    def _training_rows(self, labels: Labels, dimensions: int, rng: np.random.Generator) -> Rows:
        rows = labelled_rows(self, labels) if self.supervised else np.arange(labels.matrix.shape[0])
        return sample_rows(rows, self.most_rows, dimensions, rng)

    def _learn(self, X: Floats, labels: Labels, rng: np.random.Generator) -> Encoder:
        normalise(X)
        if not self.supervised:
            labels = Labels(labels.matrix[:, :0])
        places = tuple(len(values) // 2 for values in self.choices.values())
        if (len(labels.labelled) if self.supervised else len(X)) >= FEWEST_ROWS_TO_TUNE:
            places = self._climb(places, X, labels, rng)
        self.settings_ = self._settings(places)
        return self._train(X, labels, self.n_bits, rng, self.settings_)

    def _settings(self, places: tuple[int, ...]) -> dict[str, Any]:
        return {name: values[place] for (name, values), place in zip(self.choices.items(), places, strict=True)}

    def _climb(self, best: tuple[int, ...], X: Floats, labels: Labels, rng: np.random.Generator) -> tuple[int, ...]:
        """Move one setting at a time, for as long as that raises the score."""
        held = HeldBack(X, labels, rng)
        kept, seed = np.sort(held.kept), rng.integers(2**31)

        @cache
        def score(places: tuple[int, ...]) -> float:
            same_luck, n_bits = np.random.default_rng(seed), min(self.n_bits, TRIAL_BITS)
            encoder = self._train(X[kept], labels.take(kept), n_bits, same_luck, self._settings(places))
            return held.score(encoder.project(held.rows))

        for axis, values in enumerate(self.choices.values()):
            start = best[axis]
            for places in (range(start - 1, -1, -1), range(start + 1, len(values))):
                for place in places if best[axis] == start else ():
                    moved = (*best[:axis], place, *best[axis + 1 :])
                    if score(moved) <= score(best):
                        break
                    best = moved
        return best
