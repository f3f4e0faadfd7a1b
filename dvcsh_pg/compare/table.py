"""Reads the user's table, in short transactions that only read."""

from collections.abc import Callable
from dataclasses import dataclass

from ..db.catalog.definition import Arguments, Definition, Source, define
from ..db.catalog.tables import Table
from ..db.catalog.templates import ident
from ..db.client.steps import Compute, Operation, Query, run
from ..db.store.rows import Counts, Reader, Rows, by_name, hides_rows, with_reading_settings
from ..errors import Error, InputError
from .peer import Peer
from .scoring import Row

MIN_ROWS = 1000
MIN_LABELLED = 200
# The queries are at most this share of the rows that they are drawn from, since our index goes without them.
_MAX_SHARE_HELD_BACK = 0.1


@dataclass(frozen=True)
class UsersTable:
    """The rows that a pgvector index holds."""

    definition: Definition
    source: Source
    peer: Peer

    @classmethod
    def of(cls, table: Table, peer: Peer, labels: str | None) -> "UsersTable":
        return cls(*define("compare", table, Arguments(peer.column, None, labels, metric=peer.metric)), peer)

    @property
    def _relation(self) -> str:
        return by_name(self.definition, self.source, self.peer.condition)

    def count(self, k: int) -> Operation[Counts]:
        """Refuses a table on which the comparison would mean nothing."""
        table = self.source.described.sql
        if (yield from hides_rows(self.source)):
            raise Error(
                f"Row-level security may hide rows of table {table} from this role, which would handicap pgvector.",
                hint="Compare as a role that reads every row.",
                sqlstate="42501",
            )
        counts = Counts(*(yield Query(self.definition.sql("rows.counts", relation=self._relation)))[0])
        if counts.rows < (needed := max(MIN_ROWS, 10 * k)):
            raise InputError(
                f"A comparison needs {needed:,} rows with a vector, and table {table} has {counts.rows:,}.",
                hint="So few rows need no index: an exact scan is fast enough.",
            )
        if self.source.labels and counts.labelled < MIN_LABELLED:
            raise InputError(
                f"A comparison with labels needs {MIN_LABELLED} rows that have one, "
                f"and column {ident(self.source.labels)} has {counts.labelled}.",
                hint="Leave --labels out to compare recall alone.",
            )
        return counts

    def draw_queries(self, wanted: int, counts: Counts) -> Operation[list[Row]]:
        """A hash of the key draws them, so the same table gives the same rows."""
        size = min(wanted, int(_MAX_SHARE_HELD_BACK * (counts.labelled or counts.rows)))
        draw = Query(self.definition.sql("compare.queries", relation=self._relation), (size,), binary=True)
        rows = self._reader.decode((yield from with_reading_settings(self.definition, run(draw))))
        queries = [
            Row(key, vector, frozenset(fetched[2] or ()))
            for key, vector, fetched in zip(rows.keys, rows.values, rows.fetched, strict=True)
            if vector.any() or self.peer.metric != "cosine"  # a zero vector has no cosine
        ]
        if not queries:
            raise InputError(f"The rows drawn from table {self.source.described.sql} hold only zero vectors.")
        return queries

    def each_batch(self, handle: Callable[[Rows], None]) -> Operation[None]:
        def handled(rows: Rows) -> Operation[None]:
            yield Compute(lambda: handle(rows))

        return self._reader.each_batch(handled, self._relation, ("t.labels",))

    @property
    def _reader(self) -> Reader:
        return Reader(self.definition, self.peer.dimensions)
