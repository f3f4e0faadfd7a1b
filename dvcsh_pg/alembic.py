"""Alembic: importing this module adds `op.create_search_index` and `op.drop_search_index`, online and offline."""

from typing import Any

from .extras import require

require("alembic", "alembic")

import sqlalchemy as sa  # noqa: E402
from alembic.operations import MigrateOperation, Operations  # noqa: E402
from alembic.runtime.migration import MigrationContext  # noqa: E402

from .db import migrating  # noqa: E402
from .db.catalog.declared import PGVECTOR_TYPES, Declaration, base_type, declared_table  # noqa: E402
from .db.catalog.tables import Pgvector, TableName  # noqa: E402
from .db.catalog.templates import literal  # noqa: E402
from .errors import InputError  # noqa: E402
from .sqlalchemy.drivers import Driver  # noqa: E402
from .sqlalchemy.dropping import execute_verbatim, table_name  # noqa: E402

__all__ = ["CreateSearchIndexOp", "DropSearchIndexOp"]

_USUAL_SCHEMA = "public"


@Operations.register_operation("create_search_index")
class CreateSearchIndexOp(MigrateOperation):
    def __init__(
        self, name: str, table: sa.Table | TableName, pgvector_schema: str | None = None, **options: Any
    ) -> None:
        self.name, self.table, self.pgvector_schema, self.options = name, table, pgvector_schema, options

    @classmethod
    def create_search_index(
        cls, operations: Operations, name: str, table: Any, pgvector_schema: str | None = None, **options: Any
    ) -> None:
        """Create an untrained index on a Table, or on the table of that name. The options are those of `index_sql`.

        Offline, a name is looked up in `target_metadata`, and `pgvector_schema` says where pgvector is installed.
        """
        operations.invoke(cls(name, table, pgvector_schema, **options))


@Operations.register_operation("drop_search_index")
class DropSearchIndexOp(MigrateOperation):
    def __init__(self, name: str, if_exists: bool = False) -> None:
        self.name, self.if_exists = name, if_exists

    @classmethod
    def drop_search_index(cls, operations: Operations, name: str, if_exists: bool = False) -> None:
        """Drop an index. Its table stays as it is."""
        operations.invoke(cls(name, if_exists))


@Operations.implementation_for(CreateSearchIndexOp)
def _create(operations: Operations, create: CreateSearchIndexOp) -> None:
    context, table = operations.get_context(), create.table
    if context.as_sql:
        script = _offline_sql(context, create)
    else:
        connection = operations.get_bind()
        name = table_name(connection, table) if isinstance(table, sa.Table) else table
        script = migrating.create_sql(Driver(connection), create.name, name, create.options)
        if context.dialect.driver == "asyncpg":  # it takes one statement at a time
            script = f"DO {literal(f'BEGIN EXECUTE {literal(script)}; END')}"
    _run(operations, script)


@Operations.implementation_for(DropSearchIndexOp)
def _drop(operations: Operations, drop: DropSearchIndexOp) -> None:
    _run(operations, migrating.drop_sql(drop.name, if_exists=drop.if_exists))


def _run(operations: Operations, script: str) -> None:
    if operations.get_context().as_sql:
        operations.get_context().impl.static_output(script.rstrip())
    else:
        execute_verbatim(operations.get_bind(), script)


def _offline_sql(context: MigrationContext, create: CreateSearchIndexOp) -> str:
    table = create.table if isinstance(create.table, sa.Table) else _in_metadata(context, create.table)
    schema = table.schema or _USUAL_SCHEMA
    columns = [_declaration(column, context.dialect) for column in table.columns]
    uses_pgvector = any(base_type(column.type) in PGVECTOR_TYPES for column in columns)
    pgvector = create.pgvector_schema or (_USUAL_SCHEMA if uses_pgvector else None)
    partitioned = bool(table.dialect_options["postgresql"]["partition_by"])
    declared = declared_table((schema, table.name), columns, _keys(table), pgvector, partitioned)
    where_pgvector = Pgvector(pgvector, can_encode=True) if pgvector else None
    return migrating.declared_create_sql(create.name, declared, where_pgvector, create.options)


def _in_metadata(context: MigrationContext, name: TableName) -> sa.Table:
    given, full_name = context.opts.get("target_metadata") or [], name if isinstance(name, str) else ".".join(name)
    for metadata in [given] if isinstance(given, sa.MetaData) else given:
        if full_name in metadata.tables:
            return metadata.tables[full_name]
    raise InputError(
        f"Offline there is no database to describe table {full_name}, and target_metadata lacks it.",
        hint="Give a Table in place of its name, such as the one that op.create_table returns.",
    )


def _declaration(column: sa.Column[Any], dialect: sa.Dialect) -> Declaration:
    declared = column.type.compile(dialect).partition(" COLLATE ")[0]
    item: Any = column.type.dialect_impl(dialect)
    item = getattr(item, "impl_instance", item)
    item = getattr(item, "item_type", item)
    is_enum = isinstance(item, sa.Enum) and item.native_enum
    generated = "" if column.computed is None else "v" if column.computed.persisted is False else "s"
    enum = (item.schema or _USUAL_SCHEMA, item.name) if is_enum else None
    return Declaration(column.name, declared, getattr(item, "collation", None), generated, enum)


def _keys(table: sa.Table) -> list[list[str]]:
    unique: list[Any] = [
        each for each in table.constraints if isinstance(each, sa.UniqueConstraint) and not each.deferrable
    ]
    indexes = [each for each in table.indexes if each.unique and each.dialect_options["postgresql"]["where"] is None]
    others = sorted([each.columns for each in (*unique, *indexes)], key=lambda key: (len(key), key.keys()))
    keys = [key for key in (table.primary_key.columns, *others) if len(key)]
    return [[column.name for column in key] for key in keys if not any(column.nullable for column in key)]
