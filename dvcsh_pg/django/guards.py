"""Stops a migration that would break an index, and says what to do.

Django drops tables and columns with CASCADE, which would leave a part of the index behind without a word. PostgreSQL
itself refuses a new type for a column that the index reads, but names only one of our functions.
"""

from typing import Any

from ..db.migrating import indexes_on_sql, indexes_with_pairs_in
from ..errors import Error
from .connections import Aliased, unquoted


class GuardsIndexes:
    """Mixed into the backend's schema editor."""

    collect_sql: bool
    connection: Any

    def delete_model(self, model: Any) -> None:
        names = self._indexes_on(model) + self._indexes_with_pairs_in(model._meta.db_table)
        _refuse(names, f"Model {model._meta.label} cannot be deleted")
        super().delete_model(model)  # type: ignore[misc]

    def alter_db_table(self, model: Any, old_db_table: str, new_db_table: str) -> None:
        if old_db_table != new_db_table:
            _refuse(self._indexes_with_pairs_in(old_db_table), f"The table of pairs {old_db_table} cannot be renamed")
        super().alter_db_table(model, old_db_table, new_db_table)  # type: ignore[misc]

    def remove_field(self, model: Any, field: Any) -> None:
        _refuse(self._indexes_on(model, field), f"Field {model._meta.label}.{field.name} cannot be removed")
        super().remove_field(model, field)  # type: ignore[misc]

    # Unlike alter_field, this is also called for a foreign key whose target changes its type.
    def _alter_column_type_sql(self, model: Any, old_field: Any, field: Any, *args: Any, **options: Any) -> Any:
        _refuse(self._indexes_on(model, field), f"Field {model._meta.label}.{field.name} cannot get another type")
        return super()._alter_column_type_sql(model, old_field, field, *args, **options)  # type: ignore[misc]

    def _indexes_on(self, model: Any, field: Any = None) -> list[str]:
        if self.collect_sql:
            return []
        with self.connection.cursor() as cursor:
            cursor.execute(indexes_on_sql(self.connection.ops.quote_name(model._meta.db_table)))
            return [name for name, columns in cursor.fetchall() if field is None or field.column in columns]

    def _indexes_with_pairs_in(self, db_table: str) -> list[str]:
        return [] if self.collect_sql else Aliased(self.connection.alias).run(indexes_with_pairs_in(unquoted(db_table)))


def _refuse(indexes: list[str], change: str) -> None:
    if indexes:
        raise Error(
            f"{change} while a search index reads it: {', '.join(map(repr, indexes))}.",
            hint="Put DropSearchIndex before this operation, with the arguments of its CreateSearchIndex. If you still "
            "need the index, put CreateSearchIndex after it. Drop an index that no migration made with its drop().",
        )
