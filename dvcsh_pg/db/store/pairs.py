"""Reads the pairs that an index learns from, in bounded memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import Error, InputError
from ..catalog.definition import Definition
from ..catalog.pairs import find_pairs
from ..catalog.templates import ident, sql
from ..client.nodes import on_each
from ..client.steps import Compute, Operation, Query, atomic, run, value
from .rows import by_name, with_reading_settings
from .sites import Site

Digests = NDArray[np.int64]

_MOST_READ = 2_000_000
_PACKED = np.dtype([("keys", ">i8", 2), ("weight", ">f8")])
_ROWS_A_FETCH = 100_000
_MARKS, _MARKED_ROWS, _MARK_RANGE = 300, 20_000, 1 << 31
# A lost connection, a deadlock, a full disk and a cancelled statement say nothing about the relation.
_PASSING_STATES = ("08", "40", "53", "57")


class UnreadablePairsError(InputError):
    """The relation of an index's pairs is gone, has other columns, or cannot be read."""


class Totals(NamedTuple):
    rows: int
    nulls: int
    self_pairs: int
    distinct: int
    contradictions: int


class Pairs(NamedTuple):
    """All distinct pairs, or an even draw from them."""

    totals: Totals
    # Shape (pairs, 2).
    digests: Digests
    weights: NDArray[np.float64]


@dataclass(frozen=True)
class Sketch:
    """The marks of all pairs whose mark is below `bound`. Two sketches show how many of the pairs are new."""

    marks: list[int] = field(default_factory=list)
    bound: int = _MARK_RANGE

    @property
    def is_exact(self) -> bool:
        return self.bound == _MARK_RANGE

    @property
    def count(self) -> int:
        return round(len(self.marks) * _MARK_RANGE / max(self.bound, 1))

    def share_not_in(self, earlier: "Sketch") -> float:
        marks = {mark for mark in self.marks if mark < earlier.bound}
        return len(marks - set(earlier.marks)) / max(len(marks), 1)


def read(sites: Sequence[Site]) -> Operation[Pairs]:
    each = yield from _ask(sites, "summary", _MOST_READ // len(sites), exact=True)
    packed = np.frombuffer(b"".join(rows[0][-1] for rows in each), _PACKED)
    totals = Totals(*map(sum, zip(*(rows[0][:-1] for rows in each), strict=True)))
    return Pairs(totals, packed["keys"].astype(np.int64), packed["weight"].astype(np.float64))


def sketch(sites: Sequence[Site]) -> Operation[Sketch]:
    """This reads every pair."""
    each = yield from _ask(sites, "marks", _MARKED_ROWS, exact=False)
    marks = sorted({mark for rows in each for mark, _ in rows})
    cuts = [rows[-1][0] + 1 for rows in each if sum(times for _, times in rows) == _MARKED_ROWS]
    bound = min([_MARK_RANGE, *cuts, *marks[_MARKS : _MARKS + 1]])
    return Sketch([mark for mark in marks if mark < bound], bound)


def each_row_digest(site: Site, handle: Callable[[Digests], None]) -> Operation[None]:
    """Call `handle` on batches of the digests of the rows that have a vector."""
    definition = site.definition

    def fetch() -> Operation[None]:
        relation = by_name(definition, site.source)
        yield Query(definition.sql("pairs.row_digests", relation=relation, digest=sql("pairs.digest")))
        while rows := (yield Query(f"FETCH {_ROWS_A_FETCH} FROM dvcsh_digests")):
            yield Compute(lambda: handle(np.array(rows, np.int64).ravel()))
        yield Query("CLOSE dvcsh_digests")

    return site.node.run(with_reading_settings(definition, fetch()))


def _ask(sites: Sequence[Site], query: str, limit: int, *, exact: bool) -> Operation[list[list[Any]]]:
    def ask(site: Site) -> Operation[list[Any]]:
        definition = site.definition
        try:
            relation = yield from find_pairs(definition, site.source)
            if (yield from value(sql("catalog.hides_rows"), relation.oid)):
                raise InputError("Row-level security may hide some of them from this role.", sqlstate="42501")
            text = definition.sql(f"pairs.{query}", digests=relation.digests(definition, site.source, exact=exact))
            # Keys must print as the table's do. The search path stays, since a view's functions may need it.
            settings = {"row_security": "on", "DateStyle": "ISO", "extra_float_digits": "3", "jit": "off"}
            return (yield from atomic(run(Query(text, (limit,), binary=True)), **settings))
        except Error as error:
            if not isinstance(error, InputError) and (error.sqlstate or "08").startswith(_PASSING_STATES):
                raise
            raise _unreadable(definition, error) from error

    return on_each((site.node, ask(site)) for site in sites)


def _unreadable(definition: Definition, error: Error) -> UnreadablePairsError:
    name = ident(definition.pairs or "")
    remedies = {
        "42P01": f"If it was renamed or dropped, create a view or a table {name}.",
        "42501": f"Let the index's owner read every row of {name}.",
    }
    return UnreadablePairsError(
        f"Index {definition.schema} cannot read its pairs, so it cannot be trained.",
        detail=str(error),
        hint=remedies.get(error.sqlstate or ""),
        sqlstate=error.sqlstate,
    )
