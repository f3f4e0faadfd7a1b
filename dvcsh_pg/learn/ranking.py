"""Tuning the projection and the query weights so that Hamming ranking follows the consensus."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..vectors import Floats
from .adam import Adam
from .labels import Rows
from .linalg import row_lengths, signs

_STEPS = 200
# The learning rate for 64 bits; a longer code needs less tuning. A higher rate spoils search among classes that
# training never saw.
_RATE = 0.03
_QUERIES = 64
_ROWS = 1024
_BINS = 24
_SLOPE = 4
_PLAIN_SHARE = 0.3


def tune(
    J: Floats,
    L: Floats,
    projection: Floats,
    guide: Floats,
    relevance: Callable[[Rows, Rows], Floats],
    guide_share: float,
    guide_slack: float,
    rng: np.random.Generator,
) -> None:
    """Raise the average precision of the codes sign(J · projection), changing `projection` and `guide` in place.

    Each step ranks some rows for some queries, by plain Hamming and with the weights that L · guide gives.
    `relevance(queries, rows)` is 0 or more. A sign passes on the gradient of a steep tanh.
    """
    n_bits = projection.shape[1]
    n_queries = min(_QUERIES, len(J) // 4)
    steps = min(_STEPS, len(J) // 16)
    projection /= float((J[:_ROWS] @ projection).std()) or 1.0
    guide /= float((L[:_ROWS] @ guide).std()) or 1.0
    optimiser = Adam([projection, guide], steps, _RATE * min(64 / n_bits, 4) ** 0.75)
    for _ in range(steps):
        batch = rng.choice(len(J), min(n_queries + _ROWS, len(J)), replace=False)
        queries, rows = np.split(batch, [n_queries])
        factors = J[batch]
        z = factors @ projection
        codes = signs(z)
        own, guided = z[:n_queries], L[queries] @ guide
        guide_lengths = np.hypot(row_lengths(guided), guide_slack, dtype=np.float32)
        emphasis = own / row_lengths(own) + guide_share * guided / guide_lengths
        kept = emphasis * own > 0  # a weight is never negative
        emphasis *= kept
        direction = emphasis / row_lengths(emphasis)
        probes = np.concatenate([codes[:n_queries] / n_bits, direction / n_bits**0.5])

        by_score = precision_gradient(probes @ codes[n_queries:].T, np.tile(relevance(queries, rows), (2, 1)))
        by_score[:n_queries] *= _PLAIN_SHARE
        by_code, by_direction = np.split(by_score @ codes[n_queries:], 2)
        by_direction -= direction * np.vecdot(direction, by_direction)[:, None]
        by_emphasis = by_direction * kept / (row_lengths(emphasis) * n_bits**0.5)
        slope = _SLOPE / (float(np.sqrt(np.vdot(z, z) / z.size)) or 1.0)
        by_z = np.concatenate([by_code / n_bits, by_score.T @ probes])
        by_z *= slope * (1 - np.tanh(slope * z) ** 2)
        by_z[:n_queries] += by_emphasis / row_lengths(own)
        optimiser.step([factors.T @ by_z, L[queries].T @ (by_emphasis / guide_lengths)])


def precision_gradient(scores: Floats, relevance: Floats) -> Floats:
    """The gradient of minus each query's average precision by `scores` (queries, rows), which lie in [−1, 1].

    Ranks come from a histogram in which a row is shared between its two nearest bins (Cakir et al. 2019, FastAP).
    """
    places = np.clip((1 - scores) * ((_BINS - 1) / 2), 0, _BINS - 1.001)
    lower = np.floor(places)
    upper_share = places - lower
    bins = lower.astype(np.intp) + _BINS * np.arange(len(scores))[:, None]

    def count(weights: Floats | None) -> NDArray[np.float64]:
        flat = None if weights is None else weights.ravel()
        return np.bincount(bins.ravel(), flat, len(scores) * _BINS).reshape(-1, _BINS).astype(np.float64)

    def by_place(by_bin: NDArray[np.float64]) -> Floats:
        return np.diff(by_bin, append=0).astype(np.float32).take(bins)

    rows = count(None) - np.diff(count(upper_share), prepend=0)
    hits = count(relevance) - np.diff(count(relevance * upper_share), prepend=0)
    ranks = _up_to_middle(rows) + 0.5
    precisions = _up_to_middle(hits) / ranks
    total = hits.sum(axis=1, keepdims=True) + 1e-6
    by_hit = precisions + _up_to_middle((hits / ranks)[:, ::-1])[:, ::-1]
    by_row = -_up_to_middle((hits * precisions / ranks)[:, ::-1])[:, ::-1]
    scale = (_BINS - 1) / 2 / total
    return by_place(by_hit * scale) * relevance + by_place(by_row * scale)


def _up_to_middle(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    return counts.cumsum(axis=1) - counts / 2
