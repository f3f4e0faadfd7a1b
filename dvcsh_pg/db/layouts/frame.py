"""The coordinates in which cells of vectors are kept. sql/layouts/vector_descent.sql gives the same."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...layers import unit_length
from ...vectors import Floats
from .clustering import pieces
from .vector_rules import RULES

# Rows that spread less than this lie on a patch of the sphere that is as good as flat.
_LEAST_CURVED = 0.01


@dataclass(frozen=True)
class Frame:
    """Takes away the mean, scales the usual row to length 1, and rotates, so that all coordinates matter alike.

    The rotation is random signs followed by rounds of sums and differences, which cost far less than a matrix.
    """

    metric: str
    origin: Floats
    signs: Floats
    spread: float

    @classmethod
    def fit(cls, sample: Floats, metric: str) -> "Frame":
        rows = (unit_length(sample) if metric == "cosine" else sample).astype(np.float64)
        # One wild row must not move the origin away from all others.
        lengths = np.linalg.norm(rows, axis=1)
        origin = rows[lengths <= 10 * np.median(lengths)].mean(axis=0)
        origin *= np.linalg.norm(origin) < RULES.max_centred
        spread = float(np.median(np.linalg.norm(rows - origin, axis=1))) or 1.0
        width = max(RULES.least_width, len(origin) + len(origin) % 2)
        signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), width)
        return cls(metric, origin.astype(np.float32), signs, spread)

    @property
    def width(self) -> int:
        return len(self.signs)

    @property
    def noise(self) -> float:
        """Scaling to length 1 rounds as if a row were this much longer."""
        return 1 / self.spread if self.metric == "cosine" else 0.0

    def turned(self, vectors: Floats, as_queries: bool = False) -> Floats:
        result = np.empty((len(vectors), self.width), np.float32)
        for part in pieces(len(vectors), 16 * self.width):
            result[part] = self._rotated(self._scaled(vectors[part], as_queries))
        return result

    def on_sphere(self, points: Floats) -> Floats:
        """For cosine, the nearest points that stand for vectors of length 1. As centres, they make cells more even."""
        if self.metric != "cosine" or self.spread < _LEAST_CURVED:
            return points
        return self._zero + unit_length(points - self._zero, 1 / self.spread)

    @cached_property
    def _zero(self) -> Floats:
        return self.turned(np.zeros((1, len(self.origin)), np.float32))

    def _scaled(self, vectors: Floats, as_queries: bool) -> Floats:
        if as_queries and self.metric == "ip":
            return unit_length(vectors)  # neither its length nor the rows' origin changes the order
        rows = (unit_length(vectors) if self.metric == "cosine" else vectors).astype(np.float64)
        rows -= self.origin * (np.vecdot(rows, rows) < RULES.max_centred**2)[:, None]
        rows /= np.maximum(self.spread, np.sqrt(np.vecdot(rows, rows)) / RULES.max_length)[:, None]
        return rows.astype(np.float32)

    def _rotated(self, rows: Floats) -> Floats:
        padded = np.pad(rows, ((0, 0), (0, self.width - rows.shape[1]))) * (
            self.signs * np.float32(0.5 ** (RULES.rounds / 2))
        )
        first, second = np.split(padded, 2, axis=1)
        for turn in range(RULES.rounds):
            first, second = first + second, np.roll(first - second, -(2**turn), axis=1)
        return np.hstack([first, second])
