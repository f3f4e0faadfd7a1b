"""Scores the map of a query space beside ridge regression and CCA, by exact cosine and in both directions."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..layers import unit_length
from ..learn.spaces import Examples, Ints, fit_map
from ..limits import MAX_K, whole_number
from ..vectors import Floats, as_table, blocks

_TUNING_QUERIES, _TUNING_ROWS = 1000, 20_000
_LEAST_EXAMPLES = 20
_USUAL_QUERIES = 1000
# Each is added to the variances, in units of their mean.
_PENALTIES = (1e-4, 1e-2, 0.1, 1.0, 10.0)
# CCA keeps this share of its components, and weighs each by its correlation to this power.
_SHARES, _POWERS = (0.25, 0.5, 1.0), (0, 1, 2, 4)
_SCORES_AT_ONCE = 1 << 24

# Takes queries and rows into one space.
_Method = Callable[[Floats, Floats], tuple[Floats, Floats]]


class MapScore(NamedTuple):
    """`direction` is "forward", from queries to rows, or "backward". `settings` are those that tuning chose."""

    direction: str
    method: str
    hit_rate: float
    reciprocal_rank: float
    settings: dict[str, Any]


def compare_maps(
    queries: Any, rows: Any, found: Any = None, *, n_queries: int | None = None, k: int = 10, random_state: int = 0
) -> list[MapScore]:
    """Score what `learn_space` learns, ridge regression and CCA on the first `n_queries` examples.

    Example i says that `queries[i]` should find `rows[found[i]]`, by default `rows[i]`. Backward, that row should find
    the query among all queries. Every method learns from the other examples, and holds some back to tune itself.
    By default, `n_queries` is a fifth of the examples, and at most 1,000.
    """
    sides = [unit_length(np.concatenate(list(blocks(as_table(side))))) for side in (queries, rows)]
    count = len(sides[0])
    found = np.arange(count) if found is None else np.asarray(found)
    if found.shape != (count,) or found.dtype.kind not in "iu" or not 0 <= found.min() <= found.max() < len(sides[1]):
        raise InputError(f"Each of the {count:,} queries needs the number of a row, from 0 to {len(sides[1]) - 1:,}.")
    if count <= _LEAST_EXAMPLES:
        raise InputError(f"It takes more than {_LEAST_EXAMPLES} examples, not {count}.")
    if n_queries is None:
        n_queries = min(_USUAL_QUERIES, count // 5, count - _LEAST_EXAMPLES)
    n_queries, k = whole_number("n_queries", n_queries, 1, count - _LEAST_EXAMPLES), whole_number("k", k, 1, MAX_K)
    numbers, ones, scores = [np.arange(count), found], np.ones(count, np.int64), []
    for direction, (a, b) in (("forward", (0, 1)), ("backward", (1, 0))):
        examples = Examples(sides[a], sides[b], np.arange(len(sides[b])), numbers[a], numbers[b], np.ones(count), ones)
        test, training = examples.take(slice(n_queries)), examples.take(slice(n_queries, None))
        for name, settings, method in _methods(training, random_state):
            ranks = _ranks(method, test, test.rivals)
            scores.append(MapScore(direction, name, float(np.mean(ranks <= k)), float(np.mean(1 / ranks)), settings))
    return scores


def _methods(examples: Examples, seed: int) -> Iterator[tuple[str, dict[str, Any], _Method]]:
    query_map = fit_map(examples, "cosine", np.random.default_rng(seed))
    yield "learn_space", {}, lambda queries, rows: (query_map(queries), rows)
    rng = np.random.default_rng(seed)
    fitting, tuning = examples.for_choosing(_TUNING_QUERIES, rng)
    rivals = rng.permutation(examples.rivals)[:_TUNING_ROWS]
    part, whole = _Moments(fitting), _Moments(examples)
    grids: dict[str, dict[str, Any]] = {
        "ridge": {"penalty": _PENALTIES, "centres_query": (False, True), "centres_rows": (False, True)},
        "cca": {"penalty": _PENALTIES, "share": _SHARES, "power": _POWERS},
    }
    for name, grid in grids.items():
        options = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        gains = [np.mean(1 / np.log2(1 + _ranks(getattr(part, name)(**own), tuning, rivals))) for own in options]
        best = options[np.argmax(gains)]
        yield name, best, getattr(whole, name)(**best)


class _Moments:
    """The means and covariances of examples, on the principal axes of each side."""

    def __init__(self, examples: Examples) -> None:
        sides = [examples.queries[examples.asked], examples.rows[examples.found]]
        self._means = [side.mean(axis=0) for side in sides]
        queries, rows = (side - mean for side, mean in zip(sides, self._means, strict=True))
        self._spectra = [np.linalg.eigh(side.T @ side / len(side)) for side in (queries, rows)]
        self._cross = queries.T @ rows / len(rows)

    def ridge(self, penalty: float, centres_query: bool, centres_rows: bool) -> _Method:
        weights, (query_mean, row_mean) = self._power(0, penalty, -1) @ self._cross, self._means
        return lambda queries, rows: (
            (queries - query_mean) @ weights + row_mean * (not centres_query),
            rows - row_mean * centres_rows,
        )

    def cca(self, penalty: float, share: float, power: int) -> _Method:
        """Regularised CCA (Hotelling 1936), with components weighed as by Gong et al. (2014)."""
        left, right = (self._power(side, penalty, -0.5) for side in (0, 1))
        u, correlations, vt = np.linalg.svd(left @ self._cross @ right, full_matrices=False)
        kept = max(1, round(share * len(correlations)))
        left, right = (axes[:, :kept] * correlations[:kept] ** power for axes in (left @ u, right @ vt.T))
        return lambda queries, rows: ((queries - self._means[0]) @ left, (rows - self._means[1]) @ right)

    def _power(self, side: int, penalty: float, exponent: float) -> Floats:
        variances, axes = self._spectra[side]
        return (axes * (variances.clip(0) + penalty * variances.mean() + 1e-12) ** exponent) @ axes.T


def _ranks(method: _Method, examples: Examples, rivals: Ints) -> Ints:
    """The rank of each example's row among `rivals`, from 1. A rival that ties counts as ahead."""
    among, own = np.unique(np.concatenate([examples.found, rivals]), return_inverse=True)
    queries, rows = map(unit_length, method(examples.queries[examples.asked], examples.rows[among]))
    ranks, step = [], max(1, _SCORES_AT_ONCE // len(rows))
    for start in range(0, len(queries), step):
        scores = queries[start : start + step] @ rows.T
        own_scores = np.take_along_axis(scores, own[start : start + len(scores), None], axis=1)
        ranks.append(np.count_nonzero(scores >= own_scores, axis=1))
    return np.concatenate(ranks)
