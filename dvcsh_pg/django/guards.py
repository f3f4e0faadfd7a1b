"""Stops a migration that would break an index, and says what to do.

Django drops tables and columns with CASCADE, which would leave a part of the index behind without a word. PostgreSQL
itself refuses a new type for a column that the index reads, but names only one of our functions.
"""

from functools import cache
from typing import Any

from ..db.migrating import indexes_on_sql
from ..errors import Error


class _Guard:
    """Mixed into the backend's schema editor."""

    collect_sql: bool
    connection: Any

    def delete_model(self, model: Any) -> None:
        self._require_no_index(model, None, "deleted")
        super().delete_model(model)  # type: ignore[misc]

    def remove_field(self, model: Any, field: Any) -> None:
        self._require_no_index(model, field, "removed")
        super().remove_field(model, field)  # type: ignore[misc]

    # Unlike alter_field, this is also called for a foreign key whose target changes its type.
    def _alter_column_type_sql(self, model: Any, old_field: Any, new_field: Any, *args: Any, **options: Any) -> Any:
        self._require_no_index(model, new_field, "given another type")
        return super()._alter_column_type_sql(model, old_field, new_field, *args, **options)  # type: ignore[misc]

    def _require_no_index(self, model: Any, field: Any, change: str) -> None:
        if self.collect_sql:
            return
        with self.connection.cursor() as cursor:
            cursor.execute(indexes_on_sql(self.connection.ops.quote_name(model._meta.db_table)))
            names = [name for name, columns in cursor.fetchall() if field is None or field.column in columns]
        if names:
            what = f"Field {model._meta.label}.{field.name}" if field else f"Model {model._meta.label}"
            drops = " and ".join(f"DropSearchIndex({model._meta.model_name!r}, {name!r}, ...)" for name in names)
            raise Error(
                f"{what} cannot be {change} while a search index reads it.",
                hint=f"Put {drops} before this operation, with the options that created the index. If you still need "
                "the index, put CreateSearchIndex after it. Drop an index that no migration made with its drop().",
            )


@cache
def _guarded(editor: type) -> type:
    return editor if issubclass(editor, _Guard) else type(editor.__name__, (_Guard, editor), {})


def guard_migrations(connection: Any, **_: Any) -> None:
    if connection.vendor == "postgresql":
        connection.SchemaEditorClass = _guarded(connection.SchemaEditorClass)
