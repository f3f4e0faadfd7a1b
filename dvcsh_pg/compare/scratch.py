"""A copy of the user's rows with an index of ours, in a transaction that is never committed.

No other session sees any of it, and the server removes it however this process ends. The transaction never touches the
user's table, so it holds no lock on that and adds no trigger.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from secrets import token_hex
from typing import Any

import numpy as np

from ..db.build import creating
from ..db.build.assembly import BuildOptions
from ..db.catalog import stored
from ..db.catalog.definition import Arguments, Source
from ..db.catalog.templates import ident, sql
from ..db.client.connections import Own
from ..db.client.nodes import Node
from ..db.client.steps import Atomic, Copy, Operation, Query, T, run, value
from ..db.database import Database
from ..db.index import Index
from ..db.ingest.loader import ingest
from ..errors import Error
from ..inputs.batches import LABEL, VECTOR, Batch
from ..vectors import Floats
from .scoring import Row

# Python's `str` of these is PostgreSQL's text. Any other key is copied as text.
_KEPT_KEY_TYPES = ("int2", "int4", "int8", "uuid")


class Scratch:
    def __init__(self, db: Database, source: Source) -> None:
        self._db, self._source = db, source
        self._name = f"dvcsh_compare_{token_hex(6)}"
        self._table = (f"{self._name}_rows", "rows")
        key, *further = map(source.described.column, source.key_columns)
        self._key_type = key.type_name if key.type_name in _KEPT_KEY_TYPES and not further else "text"

    def create_table(self) -> None:
        value_type = self._source.described.column(self._source.value).declaration
        try:
            self._run(
                value(sql("compare.create_scratch", table=self._table, key=self._key_type, value_type=value_type))
            )
        except Error as error:
            if error.sqlstate not in ("42501", "25006"):
                raise
            raise Error(
                "The comparison needs a role with CREATE on the database, and a server that takes writes.",
                detail=str(error),
                sqlstate=error.sqlstate,
            ) from error

    def add(self, keys: Sequence[str], vectors: Floats, labels: Sequence[list[str] | None]) -> None:
        ids = list(map(int, keys)) if self._key_type.startswith("int") else keys
        self._run(ingest(self._table, [Batch(vectors, labels if any(labels) else None, ids)]))

    def build(self, metric: str, n_bits: int | None) -> Index:
        self._run(value(f"ANALYZE {ident(self._table)}"))
        arguments = Arguments(VECTOR, None, LABEL if self._source.labels else None, metric=metric)
        new = creating.NewIndex.asked(self._name, self._table, arguments, None, n_bits)
        # No subscriber hears of a transaction that never commits.
        new = replace(new, subscribers_ready=True, installs_shared=False)
        self._run(creating.create(new, BuildOptions(Node(), None, n_bits), None, 0))
        return self._db.index(self._name)

    def index_bytes(self) -> int:
        definition = self._run(stored.read(self._name)).definition
        tables = self._run(run(Query(sql("compare.index_tables"), (self._name,))))
        spare = sum(self._run(value(sql("compare.spare_bytes", table=table), table)) for (table,) in tables)
        return int(self._run(value(definition.sql("status.size"))) - spare)

    def rows(self, keys: Sequence[str]) -> dict[str, Row]:
        statement = sql("compare.scratch_rows", table=self._table, key=self._key_type)
        found = self._run(run(Query(statement, (list(keys),), binary=True)))
        return {key: Row(key, np.array(vector, np.float32), frozenset(labels or ())) for key, vector, labels in found}

    def _run(self, operation: Operation[T]) -> T:
        return self._db._connections.run(_as_part_of_the_transaction(operation))


@contextmanager
def scratch(dsn: str, source: Source) -> Iterator[Scratch]:
    connections = Own(dsn)
    session, give_back = connections.borrow()
    connections.close()  # so that the connection is closed as it comes back, which ends the transaction
    try:
        db = Database(session.connection)
        db.execute(sql("compare.begin"))
        with suppress(Error), session.connection.transaction():  # a server on Windows lacks this setting
            db.execute(sql("compare.notice_a_lost_client"))
        made = Scratch(db, source)
        made.create_table()
        yield made
    finally:
        give_back(session)


def _as_part_of_the_transaction(operation: Operation[T]) -> Operation[T]:
    """`operation` without its savepoints, and with its codes stored as a vacuum would leave them.

    More than 64 savepoints that write would slow the snapshots of every other session. A vacuum cannot run in a
    transaction, and without one our searches could not read the codes from their B-tree alone.
    """
    resume: Any = operation.send
    result = None
    while True:
        try:
            step = resume(result)
        except StopIteration as stop:
            return stop.value
        try:
            if isinstance(step, Atomic):
                result = yield from _as_part_of_the_transaction(step.operation)
            elif isinstance(step, Copy):
                result = yield replace(step, text=step.text.replace(" FROM STDIN (", " FROM STDIN (FREEZE, "))
            else:
                result = yield step
            resume = operation.send
        except BaseException as error:  # an interrupt too: the operation gets to clean up
            result, resume = error, operation.throw
