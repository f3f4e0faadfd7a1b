"""Keeps near copies from misleading the trial. Its queries are stored rows, which may have some, unlike new ones."""

from typing import Any

import numpy as np

from ...limits import DEPTHS
from ...vectors import Floats
from .layout import Ints
from .shortlist import Shortlist
from .yardstick import Yardstick

# A near copy of a query has less than `_SHARE` of the squared distance of the row with this rank.
COPY_RANK = 100

_K = DEPTHS[0]
_SHARE = 0.6
# The rows just beyond a query's copies are harder to find than a new query's neighbours, so some queries keep theirs.
# Even if those find every neighbour, the others must find about nine in ten for the trial to reach its target.
_KEEPING_ONE_IN = 3
# With labels they must be known before the rows stream past, so the share is of the nearest other query's.
_EARLY_SHARE = 0.5
# Fewer than these are ordinary close neighbours, which a new query has too.
_MANY = _K


def copy_limits(yardstick: Yardstick, nearest: Floats) -> Floats:
    """The score below which a row is a near copy, from the scores of each query's `COPY_RANK` nearest rows.

    Copies are easy to find, so where the true neighbours are what counts, they would make the effort too low.
    """
    if not np.isfinite(nearest).all():
        return np.full_like(nearest[:, :1], -np.inf)
    limits = np.minimum(yardstick.scaled(nearest[:, -1:], _SHARE), nearest[:, -_K, None])
    limits[::_KEEPING_ONE_IN] = -np.inf
    return limits


def without(copies: Any, tables: list[Any]) -> list[Any]:
    """The tables of a shortlist, with the entries that are `copies` turned into padding."""
    ranking = np.where(copies, np.inf, tables[0])
    order = np.argsort(ranking, axis=1, kind="stable")
    return [np.take_along_axis(table, order, axis=1) for table in (ranking, *tables[1:])]


class EarlyCopies:
    """Takes near copies out as the rows stream past.

    With labels, a hit has to be about as near as the best ones. Beside copies any other would look far, so they would
    make the effort too high.
    """

    def __init__(self, limits: Floats) -> None:
        self.limits, self.seen = limits, Shortlist(len(limits), _MANY)

    @staticmethod
    def limits_of(yardstick: Yardstick, queries: Floats) -> Floats:
        return yardstick.scaled(np.sort(yardstick.scores(queries), axis=1)[:, 1:2], _EARLY_SHARE)

    def take(self, distances: Floats, cells: Ints, true: Floats, keys: Any, codes: Any) -> None:
        """Makes their `distances` and their `true` scores infinite."""
        copies = queries, rows = np.divmod(np.flatnonzero(true < self.limits), true.shape[1])
        self.seen.add_entries(queries, distances[copies], cells[rows], true[copies], keys[rows], codes[rows])
        distances[copies] = true[copies] = np.inf

    def few(self) -> tuple[Ints, list[Any]]:
        """Once all rows are seen, the copies of the queries that have only a few: each one's query, and its values."""
        tables = self.seen.tables()
        few = np.isfinite(tables[0]) & np.isinf(tables[0][:, -1:])
        return np.nonzero(few)[0], [table[few] for table in tables]
