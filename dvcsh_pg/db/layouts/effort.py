"""The least effort at which a labelled index still does what it is for.

Among rows of one meaning, finding the very codes that `exact=True` finds buys nothing that a user sees. So the default
route is the cheapest whose hits are about as often of the query's label, and about as near in true distance.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...vectors import Floats
from .routes import Mask, Route, Routes, first

# How many of a query's nearest cells the trial follows. A table that needs more keeps the route that finds most codes.
NEAR_CELLS = 32

_PRECISION_KEPT = 0.985
_DISTANCE_ADDED = 0.03
# Never fewer than three, since the near copies of a query that lies between cells are spread over them.
_PROBES = (3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, NEAR_CELLS)
# Each level of the tree loses some precision, and in a large table few hits have a label that would show it.
_PROBES_A_LEVEL = 3
_MIN_LABELLED_QUERIES = 20


class Entries(NamedTuple):
    """Rows for each query of the trial, nearest by weighted distance first: shape (queries, entries)."""

    keys: Any
    true_distances: Floats
    # False where the table is only padded.
    real: Mask

    def keys_of(self, chosen: Mask) -> list[list[str]]:
        return [keys[mask].tolist() for keys, mask in zip(self.keys, chosen, strict=True)]

    def mean_distances(self, chosen: Mask, limit: float) -> Floats:
        """Distances beyond `limit` are those of outliers. One would outweigh all the others, so they are left out."""
        chosen = chosen & (np.abs(self.true_distances) <= limit)
        with np.errstate(invalid="ignore"):
            return np.where(chosen, self.true_distances, 0).sum(axis=1) / chosen.sum(axis=1)


class Labels(NamedTuple):
    """The labels of each query, or None if training saw it or it has none, and those of the rows that were found."""

    of_queries: Sequence[frozenset[str] | None]
    by_key: Mapping[str, Sequence[str]]

    def precisions(self, found: list[list[str]]) -> Floats:
        """For each query, the share of its labelled hits that has a label in common with it, or NaN."""
        verdicts = (
            [not wanted.isdisjoint(self.by_key[key]) for key in keys if key in self.by_key] if wanted else []
            for wanted, keys in zip(self.of_queries, found, strict=True)
        )
        return np.array([sum(verdict) / len(verdict) if verdict else np.nan for verdict in verdicts], np.float32)

    def precision(self, found: list[list[str]]) -> float | None:
        shares = self.precisions(found)
        return float(np.nanmean(shares)) if np.isfinite(shares).sum() >= _MIN_LABELLED_QUERIES else None


def options(routes: Routes, near: Entries, k: int, levels: int, cost_at_most: float) -> Iterator[tuple[Route, Mask]]:
    """The routes that cost less than `cost_at_most`, the cheapest first, each with the entries that it finds."""
    for probes in _PROBES:
        if probes >= _PROBES_A_LEVEL * (levels - 1) and routes.cost(Route(probes)) < cost_at_most:
            yield Route(probes), _found(routes, near, probes, k)


def findable(routes: Routes, near: Entries, k: int) -> Mask:
    """The entries that some route finds."""
    return np.logical_or.reduce([_found(routes, near, probes, k) for probes in _PROBES])


def _found(routes: Routes, near: Entries, probes: int, k: int) -> Mask:
    """A search that comes up short reads on, so it finds the best of more cells."""
    read = near.real & routes.read(Route(probes))
    return first(np.where(read.sum(axis=1, keepdims=True) < k, near.real, read), k)


def is_enough(near: Entries, found: Mask, best: Entries, exact: Mask, labels: Labels, limit: float) -> bool:
    """Whether the entries `found` serve as well as the `exact` ones."""
    return _as_near(near.mean_distances(found, limit), best.mean_distances(exact, limit)) and _as_precise(
        labels.precisions(near.keys_of(found)), labels.precisions(best.keys_of(exact))
    )


def _as_near(distances: Floats, exact: Floats) -> bool:
    """The trial is a sample, so its mean has to clear the bar by a standard error."""
    margins = exact + _DISTANCE_ADDED * np.abs(exact) - distances
    margins = margins[np.isfinite(margins)]
    return bool(len(margins) and margins.mean() >= margins.std() / len(margins) ** 0.5)


def _as_precise(precisions: Floats, exact: Floats) -> bool:
    """Where few hits have a label, chance is larger than the loss that is allowed. A loss is discounted for that."""
    known = np.isfinite(precisions + exact)
    if known.sum() < _MIN_LABELLED_QUERIES:
        return True
    losses, allowed = (exact - precisions)[known], (1 - _PRECISION_KEPT) * exact[known].mean()
    return bool(losses.mean() * allowed <= allowed**2 + losses.var() / len(losses))
