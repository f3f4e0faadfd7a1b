"""The SQL that a framework's migrations run or print. It can be written with or without a database."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..errors import InputError
from .catalog import stored
from .catalog.declared import DeclaredTable
from .catalog.definition import names_of
from .catalog.tables import Pgvector, TableName, find_table, readings
from .catalog.templates import checked_name, script, sql
from .client.handle import Blocking, Runner
from .client.steps import Operation, Query, T, atomic
from .database import DatabaseOperations
from .index import Index
from .store import schemas


class _Handle(DatabaseOperations[Index], Blocking):
    def __init__(self, runner: Runner) -> None:
        self._connections = runner


class _Unconnected:
    """Stands in for the database. Once the table is declared, all that is left to ask is where pgvector is."""

    def __init__(self, pgvector: Pgvector | None) -> None:
        self._pgvector = pgvector

    def run(self, operation: Operation[T]) -> T:
        try:
            step = next(operation)
            while step == Query(sql("catalog.pgvector")):
                step = operation.send([self._pgvector] if self._pgvector else [])
        except StopIteration as stop:
            return stop.value
        raise InputError("These options need a look at the database.", hint="Run the migration on a connection.")


def create_sql(runner: Runner, name: str, table: Any, options: dict[str, Any]) -> str:
    """`Database.index_sql`, on any connection."""
    return _Handle(runner).index_sql(name, table=table, **options)


def declared_create_sql(name: str, table: DeclaredTable, pgvector: Pgvector | None, options: dict[str, Any]) -> str:
    """The same without a connection. The script stops if the table turns out to differ from its declaration."""
    if (pairs := options.get("pairs")) is not None:
        # With no search path to ask, a bare name is in the table's schema, and a dot follows a schema.
        schema, relation = readings(pairs)[-1]
        options = {**options, "pairs": (schema or table.schema, relation)}
    statements = create_sql(_Unconnected(pgvector), name, table, options)
    key = {part[0] for part in table.unique_key(options.get("key"))}
    in_order = [column for column in table.columns if column in key]
    return script("index/same_table", table=table, columns=table.used.values(), key=in_order) + statements


def drop_sql(name: str, *, if_exists: bool = False) -> str:
    return schemas.removal(checked_name("an index", name), checked=True, if_exists=if_exists)


def indexes_on_sql(*quoted_tables: str) -> str:
    """A query for the name of each index on these tables, and the columns that it cannot do without."""
    return sql("catalog.indexes_on", tables=quoted_tables)


def indexes_with_pairs_in(table: TableName) -> Operation[list[str]]:
    """The caller's indexes that learn from this table. They know it only by its name."""
    found, owned = (yield from find_table(table)), (yield from _owned_definitions())
    return [name for name, own in owned.items() if found and own.get("pairs") == [found.schema, found.name]]


def untraining_sql(quoted_tables: Sequence[str]) -> Operation[list[str]]:
    """Statements that leave the caller's indexes on these tables as a migration made them, which is with no rows."""
    names = [name for name, _ in (yield Query(indexes_on_sql(*quoted_tables)))]
    owned, statements = (yield from _owned_definitions()) if names else {}, []
    for name in names:
        # A shard's model is its coordinator's.
        if name in owned and owned[name]["shard"] is None:
            objects = yield Query(script("index/objects", **names_of(name)))
            statements.append(f"TRUNCATE {', '.join(table for kind, table, *_ in objects if kind == 'TABLE')};")
    return statements


def _owned_definitions() -> Operation[dict[str, dict[str, Any]]]:
    """As they are stored. A damaged index is left out, and so is one of an older format."""
    definitions = {}
    for schema in (yield from stored.find_schemas()):
        if schema.is_index and schema.may_maintain and not schema.is_format_1:
            with suppress(stored.DamagedError):
                _, definitions[schema.name] = yield from atomic(stored.read_format(schema))
    return definitions
