"""The migration operations that create and drop an index."""

from inspect import signature
from typing import Any

from django.db import router
from django.db.migrations.operations.base import Operation, OperationCategory
from django.db.models import JSONField

from ..db import migrating
from ..db.catalog.declared import PGVECTOR_TYPES, Declaration, base_type, declared_table
from ..db.catalog.tables import Pgvector, find_pgvector
from ..db.catalog.templates import checked_name, sql
from ..db.client.steps import value
from ..errors import InputError
from .connections import Aliased, connect, table_of

# The options of `index_sql` that name columns. Here they name fields.
_FIELD_OPTIONS = ("vector", "code", "labels", "scope", "include", "key")


class _IndexOperation(Operation):
    def __init__(self, model_name: str, name: str, options: dict[str, Any] | None = None, **more: Any) -> None:
        options = {**(options or {}), **more}
        signature(connect().index_sql).bind(name, table=model_name, **options)
        self.model_name, self.name, self.options = model_name, checked_name("an index", name), options

    def deconstruct(self) -> tuple[str, list[Any], dict[str, Any]]:
        # squashmigrations writes only the arguments that the constructor names, so the options go in one dict.
        return type(self).__name__, [], {"model_name": self.model_name, "name": self.name, "options": self.options}

    def state_forwards(self, app_label: str, state: Any) -> None:
        """An index is no part of a model's state."""

    def _model(self, app_label: str, editor: Any, state: Any) -> Any:
        """The model, or None if this database is not to have the index."""
        model = state.apps.get_model(app_label, self.model_name)._meta.concrete_model
        is_here = router.allow_migrate_model(editor.connection.alias, model) and not model._meta.swapped
        return model if is_here and editor.connection.vendor == "postgresql" else None

    def _create(self, app_label: str, editor: Any, state: Any) -> None:
        if not (model := self._model(app_label, editor, state)):
            return
        options = {
            option: _columns(model, given) if option in _FIELD_OPTIONS else given
            for option, given in self.options.items()
        }
        if options.get("key"):
            _constrain_now(editor, model, "UNIQUE")
        if links := _model_of_pairs(model, options.get("pairs")):
            options["pairs"] = table_of(links)
            _constrain_now(editor, links, "FOREIGN KEY")
        runner = Aliased(editor.connection.alias)
        if editor.collect_sql:
            script = _printed_sql(runner, editor.connection, self.name, model, options)
        else:
            script = migrating.create_sql(runner, self.name, table_of(model), options)
        editor.execute(script.rstrip(), None)

    def _drop(self, app_label: str, editor: Any, state: Any) -> None:
        if self._model(app_label, editor, state):
            editor.execute(migrating.drop_sql(self.name, if_exists=True).rstrip(), None)


class CreateSearchIndex(_IndexOperation):
    """Create an untrained index on a model. The options are those of `index_sql`, with fields in place of columns."""

    category = OperationCategory.ADDITION

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        self._create(app_label, schema_editor, to_state)

    def database_backwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        self._drop(app_label, schema_editor, to_state)

    def describe(self) -> str:
        return f"Create search index {self.name} on {self.model_name}"


class DropSearchIndex(_IndexOperation):
    """Drop an index. Given the options that created it, this can be reversed."""

    category = OperationCategory.REMOVAL

    @property
    def reversible(self) -> bool:
        return bool(self.options)

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        self._drop(app_label, schema_editor, to_state)

    def database_backwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        self._create(app_label, schema_editor, to_state)

    def describe(self) -> str:
        return f"Drop search index {self.name} from {self.model_name}"


def _columns(model: Any, names: Any) -> Any:
    """The column of a field, or those of a list of fields."""
    if not isinstance(names, str):
        return names and [_columns(model, name) for name in names]
    own = model._meta.local_concrete_fields
    for field in own:
        if names in (field.name, field.attname):
            return field.column
        if isinstance(field, JSONField) and names.startswith(f"{field.name}__"):  # labels may be a key of a document
            return field.column + names.removeprefix(field.name).replace("__", ".")
    raise InputError(
        f"The table of {model._meta.label} has no field {names!r}.",
        hint=f"Its fields are {', '.join(field.name for field in own)}.",
    )


def _model_of_pairs(model: Any, name: Any) -> Any:
    """The model behind a many-to-many field or a model's name. Anything else names a table or a view."""
    if not isinstance(name, str):
        return None
    for field in model._meta.local_many_to_many:
        if field.name == name:
            return field.remote_field.through
    app_label, _, model_name = name.rpartition(".")
    try:
        return model._meta.apps.get_model(app_label or model._meta.app_label, model_name)
    except LookupError:
        return None


def _constrain_now(editor: Any, model: Any, kind: str) -> None:
    """Django puts some of a new table's constraints off until the end of the migration."""
    for statement in list(editor.deferred_sql):
        if kind in getattr(statement, "template", "") and statement.references_table(model._meta.db_table):
            editor.deferred_sql.remove(statement)
            editor.execute(statement, None)


def _printed_sql(runner: Aliased, connection: Any, name: str, model: Any, options: dict[str, Any]) -> str:
    """For sqlmigrate. The table may not exist yet, or have changed since, so the model stands for it."""
    usual_schema, table = runner.run(value(sql("schema.current_schema"))), table_of(model)
    columns = [_declaration(field, connection) for field in model._meta.local_concrete_fields]
    pgvector = runner.run(find_pgvector())
    if not pgvector and any(base_type(column.type) in PGVECTOR_TYPES for column in columns):
        pgvector = Pgvector(usual_schema, can_encode=True)  # a migration has yet to install it
    full_name = (usual_schema, table) if isinstance(table, str) else table
    declared = declared_table(full_name, columns, _keys(model), pgvector and pgvector.schema)
    return migrating.declared_create_sql(name, declared, pgvector, options)


def _declaration(field: Any, connection: Any) -> Declaration:
    parameters = field.db_parameters(connection)
    generated = "" if not field.generated else "s" if field.db_persist else "v"
    return Declaration(field.column, parameters["type"] or "", parameters.get("collation"), generated)


def _keys(model: Any) -> list[list[str]]:
    meta = model._meta
    sets = [*meta.unique_together, *(each.fields for each in meta.total_unique_constraints if not each.deferrable)]
    keys = [meta.pk_fields, *([field] for field in meta.local_concrete_fields if field.unique)]
    keys += [[meta.get_field(name) for name in names] for names in sets]
    return [[field.column for field in key] for key in keys if not any(field.null for field in key)]
