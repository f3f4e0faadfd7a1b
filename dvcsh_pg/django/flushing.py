"""Makes `flush` empty the indexes along with their tables.

A model that outlived its rows would make each test depend on those before it. Without pgvector, it would also hide
their new rows until a sync.
"""

from typing import Any

from ..db.migrating import untraining_sql
from .connections import Aliased


class FlushesIndexes:
    """Mixed into the backend's operations."""

    connection: Any

    def sql_flush(self, style: Any, tables: list[str], **options: Any) -> list[str]:
        quoted = [self.connection.ops.quote_name(table) for table in tables]
        ours = Aliased(self.connection.alias).run(untraining_sql(quoted))
        return [*super().sql_flush(style, tables, **options), *ours]  # type: ignore[misc]
