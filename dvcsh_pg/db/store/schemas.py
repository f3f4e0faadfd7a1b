"""Installs, renews and removes an index's schema, and the schema that all indexes share."""

from collections.abc import Sequence

from ...errors import InputError
from ..catalog import stored, templates
from ..catalog.definition import Definition, Source, names_of
from ..catalog.generation import SLOTS
from ..catalog.stored import Stored
from ..catalog.templates import SQL_FOLDER, ident, sql
from ..client.steps import Operation, Query, T, atomic, value
from .ddl import Scripts, scripts_for

_ANY_WIDTH = -1


def require_allowed_name(name: str) -> None:
    if name.startswith("pg_"):
        raise InputError(f"An index cannot be named {ident(name)}: PostgreSQL reserves names that begin with pg_.")
    if name in ("dvcsh", "public"):
        raise InputError(f"The name {ident(name)} is already taken by a schema.", sqlstate="42P06")


def require_free_name(name: str) -> Operation[None]:
    """The schema must not exist, or be an empty one that an administrator has made beforehand."""
    require_allowed_name(name)
    found = yield from stored.find_schemas(name)
    if found and not found[0].is_empty:
        what = "an index" if found[0].is_index else "a schema"
        raise InputError(f"The name {ident(name)} is already taken by {what}.", sqlstate="42P06")


def publication_check(name: str) -> str:
    """A statement that fails if new tables of the index would stop a subscriber."""
    return templates.script("index/publications", **names_of(name))


def as_owner(index: Stored, operation: Operation[T]) -> Operation[T]:
    """Change the index: one change at a time, and with any new object owned by the index's owner."""

    def alone() -> Operation[T]:
        yield from stored.read_source(index.definition)  # says so if the table is gone
        for statement in ("schema.lock_table", "schema.lock_index"):
            yield Query(index.definition.sql(statement))
        return (yield from operation)

    return atomic(alone(), role=index.schema.owner)


def renew(definition: Definition, source: Source) -> Operation[None]:
    """Give an index this release's functions, with or without pgvector as the database has it now."""
    scripts, searchers = (yield from scripts_for(definition, source)), (yield from stored.searchers(definition.name))
    has_columns = yield from value(definition.sql("schema.uses_pgvector"))
    columns = "" if has_columns else scripts.pgvector_columns()
    if columns:
        yield Query(definition.sql("schema.forget_emptied_models"))
    yield Query(scripts.each_slot("index/renewing") + columns + scripts.functions())
    if n_bits := (yield from value(definition.sql("generations.current_bits"))):
        yield from fit_codes_view(definition, source, n_bits)
    elif (yield from value(definition.sql("schema.codes_width"))) is None:
        yield Query(scripts.codes_view(definition.default_bits))
    if not definition.coordinates and (yield from value(definition.sql("schema.lacks_triggers"))):
        yield Query(scripts.once("writes/triggers"))
        yield Query(definition.sql("checks.add_lapse"), ("the triggers were gone",))
    yield Query(scripts.privileges(searchers))


def lags_behind_pgvector(definition: Definition, source: Source) -> Operation[bool]:
    """Whether pgvector has been installed or dropped since the index got its functions."""
    scripts = yield from scripts_for(definition, source)
    used, installed = (yield Query(definition.sql("schema.pgvector_in_use")))[0]
    return not used if scripts.pgvector else not installed and used is not False


def set_searchers(definition: Definition, source: Source, searchers: Sequence[str]) -> Operation[None]:
    yield Query(Scripts(definition, source, None).privileges(searchers))


def renew_privileges(definition: Definition, source: Source) -> Operation[None]:
    """Close new objects to all but the roles that may search already."""
    yield from set_searchers(definition, source, (yield from stored.searchers(definition.name)))


def codes_view_fits(definition: Definition, n_bits: int) -> Operation[bool]:
    """An index that was made before the width of its codes could be known has a view for any width."""
    return (yield from value(definition.sql("schema.codes_width"))) in (n_bits, _ANY_WIDTH)


def fit_codes_view(definition: Definition, source: Source, n_bits: int) -> Operation[None]:
    """The view is made anew only when the width changes, so that a user's views on it outlive other rebuilds."""
    if not (yield from codes_view_fits(definition, n_bits)):
        yield Query(definition.sql("schema.drop_codes_view"))
        yield Query(Scripts(definition, source, None).codes_view(n_bits))
        yield from renew_privileges(definition, source)


def remove(name: str) -> Operation[None]:
    """Drop all that is ours in the schema. Nothing cascades to what the user made."""
    yield Query(removal(name))


def removal(name: str, *, checked: bool = False, if_exists: bool = False) -> str:
    """One statement that does so. If it is `checked`, it first makes sure that it is all that the index needs."""
    return templates.script("index/removal", slots=SLOTS, checked=checked, if_exists=if_exists, **names_of(name))


def install_shared(*, if_allowed: bool = False) -> Operation[None]:
    """No index calls the shared functions, so a role that may not install them can do without."""
    [(has_schema, has_functions, allowed)] = yield from _lock_shared()
    if has_functions or (if_allowed and not allowed):
        return
    if not has_schema:
        yield Query(sql("schema.create_shared"))
    yield Query((SQL_FOLDER / "dvcsh.sql").read_text())


def remove_shared() -> Operation[None]:
    if (yield from stored.find_schemas("dvcsh")):
        yield Query(sql("schema.drop_shared"))
        yield from _drop_if_empty("dvcsh")


def _lock_shared() -> Operation[list[tuple[bool, bool, bool]]]:
    # Two statements, so that the second sees the work of whoever held the lock.
    yield Query(sql("schema.lock_shared"))
    return (yield Query(sql("schema.shared")))


def _drop_if_empty(name: str) -> Operation[None]:
    if (yield from stored.find_schemas(name))[0].is_empty and (yield from value(sql("schema.may_drop"), name)):
        yield Query(f"DROP SCHEMA {ident(name)}")
