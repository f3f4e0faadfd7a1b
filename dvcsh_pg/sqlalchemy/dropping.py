"""Makes an index go with its table, as PostgreSQL's own indexes do. Otherwise it would make DROP TABLE fail."""

from typing import Any

from sqlalchemy import Connection, CursorResult, Table, event

from ..db.catalog.templates import ident
from ..db.migrating import drop_sql, indexes_on_sql


def execute_verbatim(connection: Connection, statement: str) -> CursorResult[Any]:
    """Neither a colon nor a percent sign is taken for a parameter."""
    return connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def table_name(connection: Connection, table: Table) -> str | tuple[str, str]:
    schema = connection.schema_for_object(table)
    return (schema, table.name) if schema else table.name


@event.listens_for(Table, "before_drop")
def _drop_indexes(table: Table, connection: Any, **_: Any) -> None:
    # A mock connection, which only prints statements, cannot be asked.
    if isinstance(connection, Connection) and connection.dialect.name == "postgresql":
        indexes = execute_verbatim(connection, indexes_on_sql(ident(table_name(connection, table))))
        for name in indexes.scalars().all():
            execute_verbatim(connection, drop_sql(name))
