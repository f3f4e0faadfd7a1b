"""Finds what has been dropped from an index's schema, added to its tables, or taken from its owner."""

import re
from collections import Counter
from functools import lru_cache

from ...errors import Error
from ..catalog.definition import Definition, Source, names_of
from ..catalog.generation import SLOTS
from ..catalog.stored import MAKE_AGAIN, DamagedError, damage_explained, find_index, read, read_source
from ..catalog.templates import ident, inert_ident, sql
from ..client.failures import GONE_STATES
from ..client.steps import ConnectionState, Operation, Query, T, value
from ..layouts import Places
from .ddl import Scripts, scripts_for

_NAMED_OBJECTS = 5
# What a missing object raises, and a constraint or a trigger that was added to one of our tables.
DAMAGE_STATES = (*GONE_STATES, "23", "P0")


def require_rights(name: str) -> Operation[None]:
    """The owner must have all rights to the index's own objects. This reads only the catalogs."""
    yield from find_index(name, to_maintain=True)
    if statements := (yield Query(sql("status.withheld", **names_of(name)), (name,))):
        raise DamagedError(
            f"The owner of index {ident(name)} has lost rights to it, so its triggers may have missed writes.",
            hint=f"Have an administrator run the following, and then verify and repair: {_script(statements)}",
            sqlstate="42501",
        )


def explained(name: str, operation: Operation[T]) -> Operation[T]:
    """If `operation` fails because a part of the index is gone or altered, the error says which, and what to do."""
    try:
        return (yield from operation)
    except Error as error:
        if not (error.sqlstate or "").startswith(DAMAGE_STATES) or not (yield ConnectionState).may_commit:
            raise
        definition = (yield from read(name)).definition
        if advice := (yield from altered_objects(definition, (yield from read_source(definition)))):
            raise DamagedError(f"Index {ident(name)} is damaged.", hint=" ".join(advice)) from error
        raise


def altered_objects(definition: Definition, source: Source) -> Operation[list[str]]:
    """Advice, if the schema is not as the DDL left it."""
    present = Counter(row[0] for row in (yield Query(sql("status.present"), (definition.name,))))
    # Only a rebuild adds the functions that need pgvector, so an index may lack them although it is installed.
    in_use = yield from value(definition.sql("schema.pgvector_in_use"))
    scripts = (yield from scripts_for(definition, source)) if in_use else Scripts(definition, source, None)
    gone = _names_made_by(scripts) - present
    if gone and (beyond_renewal := gone - _names_in(scripts.functions() + scripts.codes_view(None), definition)):
        return [f"The index has lost {_some(beyond_renewal)}. {MAKE_AGAIN}"]
    columns = [*Places.of(definition).columns, *definition.copy_columns]
    with damage_explained(definition.name):
        for slot in SLOTS:
            yield Query(definition.sql("status.columns", slot=slot, columns=columns))
    if gone:
        return [f"The index has lost {_some(gone)}. Run db.upgrade(), which makes its functions again, and then sync."]
    if not definition.coordinates and (additions := (yield Query(definition.sql("status.additions")))):
        return [f"The index's tables may refuse rows. Run the following, and then sync: {_script(additions)}"]
    return []


def of_coordinator(definition: Definition) -> Operation[list[str]]:
    """The same for a coordinator's own schema, which the look at its shards leaves out."""
    if not definition.coordinates:
        return []
    return (yield from altered_objects(definition, (yield from read_source(definition))))


@lru_cache(64)
def _names_made_by(scripts: Scripts) -> Counter[str]:
    """Rendering the DDL takes longer than all else in the status of a small index."""
    return _names_in(scripts.whole(), scripts.definition)


def _names_in(ddl: str, definition: Definition) -> Counter[str]:
    """A function's name counts once for each of its signatures."""
    schema = re.escape(inert_ident(definition.name))
    made = rf"(?m)^CREATE (?:OR REPLACE )?(FUNCTION|VIEW|TABLE|SEQUENCE|TYPE) {schema}\.(\w+)([^;$]*)"
    # A script that runs for each slot may make the same function twice.
    counts = Counter((kind, name) for kind, name, _ in set(re.findall(made, ddl)))
    return Counter({name: count if kind == "FUNCTION" else 1 for (kind, name), count in counts.items()})


def _some(names: Counter[str]) -> str:
    others = len(names) - _NAMED_OBJECTS
    return ", ".join(sorted(names)[:_NAMED_OBJECTS]) + (f" and {others} more" if others > 0 else "")


def _script(statements: list[tuple[str]]) -> str:
    return " ".join(f"{statement};" for (statement,) in statements)
