"""Chooses how much of an index a default search reads. It mirrors `route` in sql/layouts/cells.sql."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import bits
from ...bits import Codes
from .layout import Ints

Mask = NDArray[np.bool_]

_RECALL = 0.95
# The trial is a sample, so it has to clear the target by this many standard errors.
_MARGIN = 2.5
REACHES = (1.1, 1.2, 1.3, 1.4, 1.5, 1.7, 2.0, 2.5, 3.0, 5.0, np.inf)
# What the slack may cost: a share of the wanted rows, and a share of searches that come up short and run again.
_SLACK_LOSS = 0.01
_SLACK_RETRIES = 0.03
_ROWS_A_RESULT = 8


class Route(NamedTuple):
    """See the table `generations`."""

    probes: int
    reach: float = np.inf
    slack: float = np.inf


class Routes:
    """Takes each query's shortlisted entries, as their cells and codes: shape (queries, entries)."""

    def __init__(self, codes: Codes, centres: Codes, sizes: Ints, entry_cells: Ints, entry_codes: Codes) -> None:
        distances = bits.hamming(codes, centres)
        order = np.argsort(distances, axis=1, kind="stable")
        self._distances = np.take_along_axis(distances, order, axis=1)
        self._rows_read = sizes[order].cumsum(axis=1)
        self._turns = np.take_along_axis(np.argsort(order, axis=1), entry_cells, axis=1)
        plain = np.bitwise_count(entry_codes ^ codes[:, None]).sum(axis=2, dtype=np.int32)
        self._excess = plain - self._distances[:, :1]

    def read(self, route: Route) -> Mask:
        """The entries that a search by `route` weighs."""
        cells = np.minimum(route.probes, self._within(route.reach))
        return (self._turns < cells[:, None]) & (self._excess <= route.slack)

    def rows_read(self, route: Route) -> float:
        """The mean number of rows in the cells that a search by `route` reads."""
        cells = np.minimum(route.probes, self._within(route.reach))
        return float(self._rows_read[np.arange(len(cells)), cells - 1].mean())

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
        recalls = []
        for entries in wanted:
            places = (queries[:, None] * cells + self._turns)[entries & (self._excess <= slack)]
            by_turn = np.bincount(places, minlength=count * cells).reshape(count, cells)
            needed = np.minimum(entries.sum(axis=1), depth)[:, None]
            found = np.minimum(by_turn.cumsum(axis=1), needed)
            recalls.append(np.where(needed, found / np.maximum(needed, 1), 1).astype(np.float32))
        options = [(np.inf, Route(cells))]
        for reach in REACHES:
            last_turns = np.minimum(np.arange(cells), self._within(reach)[:, None] - 1)
            reached = [np.take_along_axis(recall, last_turns, axis=1) for recall in recalls]
            good = np.all([r.mean(axis=0) - _MARGIN * r.std(axis=0) / count**0.5 >= _RECALL for r in reached], axis=0)
            if good.any():
                turn = int(good.argmax())
                options.append((self._rows_read[queries, last_turns[:, turn]].mean(), Route(turn + 1, reach, slack)))
        return min(options)[1]

    def deeper(self, route: Route, depth: int, new_depth: int) -> Route:
        """A route for more results than the trial kept, from the one for `depth`."""
        cells_read = np.minimum(route.probes, self._within(route.reach)).mean()
        cells = self._distances.shape[1]
        to_hold_them = _ROWS_A_RESULT * new_depth * cells / self._rows_read[0, -1]
        return Route(min(cells, int(np.ceil(max(cells_read * (new_depth / depth) ** 0.6, to_hold_them)))))

    def _least(self, entries: Mask, count: int) -> Ints:
        """For each query, the `count` least excesses of its `entries`, ascending."""
        return np.sort(np.where(entries, self._excess, np.iinfo(np.int32).max), axis=1)[:, :count]

    def _within(self, reach: float) -> Ints:
        return (self._distances <= reach * (self._distances[:, :1] + 1)).sum(axis=1)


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
