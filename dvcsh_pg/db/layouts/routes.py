"""Works out what a search by a given route would read, as `route` in sql/layouts/cells.sql chooses it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...bits import Codes
from ...limits import BEAM, WIDE_BEAM
from .layout import Ints
from .tree import NO_NODE, Tree, distance_of, node_of

Mask = NDArray[np.bool_]

REACHES = (1.1, 1.2, 1.3, 1.5, 1.7, 2.0, 3.0, np.inf)

_RECALL = 0.95
# The trial is a sample, so it has to clear the target by this many standard errors.
_MARGIN = 2.5
# What the slack may cost: a share of the wanted rows, and a share of searches that come up short and run again.
_SLACK_LOSS = 0.01
_SLACK_RETRIES = 0.03
_ROWS_A_RESULT = 6
# A table that needs more leaves than these is read whole.
FOLLOWED_LEAVES = 2048
# Ranking the centres for one more probe costs as much as reading this many rows.
_PROBE_COST = 8


class Route(NamedTuple):
    """See the table `generations`."""

    probes: int
    reach: float = np.inf
    slack: float = np.inf


def reading_order(tree: Tree, codes: Codes, leaves: int) -> NDArray[np.int64]:
    """For each code, its first ranked `leaves` in the order in which more and more probes take them in."""
    leaves = min(leaves, tree.leaves)
    steps = [WIDE_BEAM, WIDE_BEAM * BEAM]
    while steps[-1] < leaves:
        steps.append(2 * steps[-1])
    order = np.full((len(codes), leaves), NO_NODE)
    for own, ranked in zip(order, np.hstack([tree.nearest(codes, probes) for probes in steps]), strict=True):
        ranked = ranked[ranked != NO_NODE]
        taken = ranked[np.sort(np.unique(ranked, return_index=True)[1])[:leaves]]
        own[: len(taken)] = taken
    return order


def turns_in(order: NDArray[np.int64], cells: Ints, leaves: int) -> Ints:
    """The place of each query's `cells` in its reading order, or the length of that order."""
    turns = np.empty(cells.shape, np.int32)
    for own, ranked, wanted in zip(turns, order, cells, strict=True):
        by_leaf = np.full(leaves, len(ranked), np.int32)
        by_leaf[node_of(ranked[ranked != NO_NODE])] = np.arange((ranked != NO_NODE).sum())
        own[:] = by_leaf[wanted]
    return turns


class Routes:
    """Takes each query's shortlisted entries, as their cells and codes: shape (queries, entries)."""

    def __init__(self, codes: Codes, order: NDArray[np.int64], sizes: Ints, cells: Ints, entry_codes: Codes) -> None:
        self._leaves, self._leaf_rows = len(sizes), sizes.mean()
        self._distances = distance_of(order)
        self._rows_read = np.where(order == NO_NODE, 0, sizes.take(node_of(order), mode="clip")).cumsum(axis=1)
        self._turns = turns_in(order, cells, len(sizes))
        plain = np.bitwise_count(entry_codes ^ codes[:, None]).sum(axis=2, dtype=np.int32)
        self._excess = plain - self._distances[:, :1]
        self._within = {reach: (self._distances <= reach * (self._distances[:, :1] + 1)).sum(1) for reach in REACHES}

    def read(self, route: Route) -> Mask:
        """The entries that a search by `route` weighs."""
        reached = True if route == Route(self._leaves) else self._turns < self._cells(route)[:, None]
        return reached & (self._excess <= route.slack)

    def cost(self, route: Route) -> float:
        """The mean work of a search by `route`, in rows."""
        cells = self._cells(route)
        return float(self._rows_read[np.arange(len(cells)), cells - 1].mean()) + _PROBE_COST * route.probes

    def slack(self, real: Mask, wanted: list[Mask], depth: int, needed: int) -> float:
        """The least slack that costs next to nothing, for a search that must come back with `needed` rows."""
        if real.sum(axis=1).min() < needed:
            return np.inf
        keeps = [np.quantile(self._least(entries, depth), 1 - _SLACK_LOSS) for entries in wanted]
        fills = np.quantile(self._least(real, needed)[:, -1], 1 - _SLACK_RETRIES)
        return float(np.ceil(max(0, fills, *keeps)))

    def cheapest(self, wanted: list[Mask], depth: int, slack: float) -> Route:
        """The route that reads the fewest rows, and finds enough of each kind of wanted entry."""
        count, cells = self._distances.shape
        queries = np.arange(count)
        turns = np.unique(np.geomspace(1, cells, 120).round().astype(np.int64)) - 1
        recalls = []
        for entries in wanted:
            places = (queries[:, None] * cells + self._turns)[entries & (self._excess <= slack) & (self._turns < cells)]
            by_turn = np.bincount(places, minlength=count * cells).reshape(count, cells)
            needed = np.minimum(entries.sum(axis=1), depth)[:, None]
            found = np.minimum(by_turn.cumsum(axis=1), needed)
            recalls.append(np.where(needed, found / np.maximum(needed, 1), 1).astype(np.float32))
        options = []
        for reach, within in self._within.items():
            reached = [np.take_along_axis(recall, np.minimum(turns, within[:, None] - 1), axis=1) for recall in recalls]
            good = np.all([r.mean(axis=0) - _MARGIN * r.std(axis=0) / count**0.5 >= _RECALL for r in reached], axis=0)
            if good.any():
                options.append(Route(int(turns[good.argmax()]) + 1, reach, slack))
        return min(options, key=self.cost, default=Route(self._leaves))

    def deeper(self, route: Route, depth: int, new_depth: int) -> Route:
        """A route for more results, from the one for `depth`."""
        scaled = min(route.probes, self._cells(route).mean()) * (new_depth / depth) ** 0.6
        probes = max(np.inf if route == Route(self._leaves) else scaled, _ROWS_A_RESULT * new_depth / self._leaf_rows)
        return Route(int(np.ceil(min(self._leaves, probes))))

    def _cells(self, route: Route) -> Ints:
        return np.minimum(route.probes, self._within[route.reach])

    def _least(self, entries: Mask, count: int) -> Ints:
        """For each query, the `count` least excesses of its `entries`, ascending."""
        return np.sort(np.where(entries, self._excess, np.iinfo(np.int32).max), axis=1)[:, :count]


def first(mask: Mask, count: int) -> Mask:
    """The first `count` entries of each row of `mask`."""
    return mask & (mask.cumsum(axis=1) <= count)


def route_settings(routes: list[Route]) -> dict[str, list[Any]]:
    """The columns of `generations` for one route a tier. NULL stands for no limit."""
    return {
        "probes": [route.probes for route in routes],
        "reaches": [route.reach if np.isfinite(route.reach) else None for route in routes],
        "slacks": [int(route.slack) if np.isfinite(route.slack) else None for route in routes],
    }
