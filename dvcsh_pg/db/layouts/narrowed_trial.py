"""The part of the trial that searches within a scope. It works out what sql/layouts/narrowed.sql would find."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...bits import Codes
from ...limits import DEPTHS, ENOUGH_LEAVES, LEAF_COST, MATCHES_A_RESULT, NARROWED_LEAVES
from ...vectors import Floats
from . import effort
from .effort import Entries, Labels
from .layout import Ints
from .routes import FOLLOWED_LEAVES, Mask, first, reading_order, turns_in
from .shortlist import Shortlist
from .tree import LEAF_ROWS, NO_NODE, Tree, node_of

_THINNINGS = (-0.8, -0.6, -0.45, -0.3, -0.15, 0.0, 0.15, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)

_K = DEPTHS[0]
_ENTRIES = 300
_RECALL_KEPT = 0.96
# The shares of the rows that the made-up filters keep.
_RANDOM_SHARES = np.array([0.1] * 5 + [0.01] * 50)


class Sightings:
    """The rows that each query has in its own scope. Without `scopes`, rows are dealt into scopes at random."""

    def __init__(self, queries: int, scopes: Sequence[str | None] | None) -> None:
        self.scopes, self._rng = scopes, np.random.default_rng(0)
        self._numbers = {scope: number for number, scope in enumerate(scopes or ())}
        self._numbers.pop(None, None)  # no filter can ask for it
        self.of_queries = self._numbered(queries, scopes, -2)
        self.by_code, self.by_vector = Shortlist(queries, _ENTRIES), Shortlist(queries, _K)
        # For each row, the number of its scope above that of its cell.
        self.places: list[Ints] = []

    def see(self, scopes: Sequence[str | None], distances: Floats, true: Floats, cells: Ints, keys: Any) -> None:
        own = self._numbered(len(keys), scopes, -1)
        same = self.of_queries[:, None] == own
        self.by_code.add(np.where(same, distances, np.inf), cells, true, keys)
        self.by_vector.add(np.where(same, true, np.inf))
        self.places.append((own << 32 | cells)[own >= 0])

    def merge(self, other: "Sightings") -> None:
        self.by_code.merge(other.by_code)
        self.by_vector.merge(other.by_vector)
        self.places += other.places

    def _numbered(self, count: int, scopes: Sequence[str | None] | None, unknown: int) -> Ints:
        if self.scopes is None or scopes is None:
            return self._rng.choice(len(_RANDOM_SHARES), count, p=_RANDOM_SHARES)
        return np.array([self._numbers.get(scope, unknown) for scope in scopes], np.int64)


class NarrowedSearches:
    """`to_distances` turns the trial's scores into true distances."""

    def __init__(self, seen: Sightings, tree: Tree, codes: Codes, to_distances: Callable[[Floats], Floats]) -> None:
        distances, cells, true, keys = seen.by_code.tables()
        real, nearest = np.isfinite(distances), seen.by_vector.tables()[0]
        self._entries, self._leaves = Entries(keys, to_distances(np.where(real, true, np.inf)), real), tree.leaves
        self._is_near, self._neighbours = real & (true <= nearest[:, -1:]), np.isfinite(nearest).sum(axis=1)
        order = reading_order(tree, codes, FOLLOWED_LEAVES)
        self._turns = turns_in(order, cells, tree.leaves)
        places, own = np.sort(np.concatenate(seen.places)), seen.of_queries[:, None] << 32

        def rows_between(low: Ints, high: Ints) -> Ints:
            return places.searchsorted(high) - places.searchsorted(low)

        self._sizes = rows_between(own, own + (1 << 32))[:, 0]
        self._matches = (rows_between(own | node_of(order), (own | node_of(order)) + 1) * (order != NO_NODE)).cumsum(1)

    def findable_keys(self, queries: Mask, candidates: int) -> set[str]:
        """The rows that some search returns for these queries, reranked or not."""
        found = first(self._entries.real, candidates)
        for leaves in np.geomspace(NARROWED_LEAVES, FOLLOWED_LEAVES, 25):
            found |= first(self._entries.real & (self._turns < leaves), _K)
        return set(self._entries.keys[queries][found[queries]])

    def thinning(self, usual: int, candidates: int | None, labels: Labels, limit: float) -> float:
        """The least that serves as well as reading the whole scope. `candidates` is None unless searches rerank."""
        entries = self._entries
        exact = self._best(entries.real, candidates)

        def is_enough(thinning: float) -> bool:
            found = self.found(usual, thinning, candidates)
            if candidates:
                return (self.recall(found) or 0) >= _RECALL_KEPT * (self.recall(exact) or 0)
            return not exact.any() or effort.is_enough(entries, found, entries, exact, labels, limit)

        return next(filter(is_enough, _THINNINGS), _THINNINGS[-1])

    def found(self, usual: int, thinning: float, candidates: int | None) -> Mask:
        needed, (queries, followed) = candidates or _K, self._matches.shape
        probes = np.full(queries, max(round(usual * 10 ** min(thinning, 0)), NARROWED_LEAVES), float)
        whole, done = np.zeros(queries, bool), np.zeros(queries, bool)
        while not done.all():
            whole |= ~done & ((2 * probes > self._leaves) | (probes > followed))
            matches = self._matches[np.arange(queries), np.minimum(probes, followed).astype(int) - 1]
            leaves_a_match = probes / np.maximum(matches, 0.5)
            wanted = np.maximum(
                MATCHES_A_RESULT * needed * leaves_a_match, usual * (LEAF_ROWS * leaves_a_match).clip(1) ** thinning
            )
            done |= whole | (matches >= needed) & (probes >= ENOUGH_LEAVES * wanted)
            more = np.maximum(wanted, 2 * probes).round()
            whole |= ~done & (np.maximum(self._sizes, matches * self._leaves / probes) <= LEAF_COST * more)
            probes = np.where(done, probes, more)
        read = whole[:, None] | (self._turns < probes[:, None])
        # The last entries stand in for the rows past them, which a short route has to make do with.
        read[:, -_K:] = True
        return self._best(read & self._entries.real, candidates)

    def recall(self, found: Mask) -> float | None:
        has_rows = self._neighbours > 0
        shares = np.minimum((found & self._is_near).sum(axis=1)[has_rows] / self._neighbours[has_rows], 1)
        return float(shares.mean()) if len(shares) else None

    def precision(self, found: Mask, labels: Labels) -> float | None:
        return labels.precision(self._entries.keys_of(found))

    def _best(self, read: Mask, candidates: int | None) -> Mask:
        return reranked(read, self._entries.true_distances, candidates) if candidates else first(read, _K)


def reranked(among: Mask, true: Floats, candidates: int) -> Mask:
    """The ten nearest by `true` distance of the first `candidates` entries."""
    order = np.argsort(np.where(first(among, candidates), true, np.inf), axis=1)[:, :_K]
    chosen = np.zeros_like(among)
    np.put_along_axis(chosen, order, True, axis=1)
    return chosen & among
