"""Reads what the database holds of an index."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...errors import Error, InputError
from ..client.failures import GONE_STATES, missed_inside
from ..client.steps import Operation, Query, atomic, value
from .definition import FORMAT_VERSION, Definition, Source, names_of
from .generation import Generation
from .tables import Column, existing_table
from .templates import checked_name, ident, sql

MAKE_AGAIN = "Drop the index and create it again."


class Schema(NamedTuple):
    name: str
    owner: str
    is_index: bool
    may_search: bool
    may_maintain: bool
    is_format_1: bool
    is_empty: bool


@dataclass(frozen=True)
class Stored:
    schema: Schema
    definition: Definition
    generations: list[Generation]

    def in_state(self, *states: str) -> list[Generation]:
        return [generation for generation in self.generations if generation.state in states]

    @property
    def current(self) -> Generation | None:
        """None while the index is untrained."""
        return next(iter(self.in_state("current")), None)


class DamagedError(Error):
    """Something that describes an index is gone. It can still be dropped."""


class TableGoneError(DamagedError):
    """The table of an index, or a column that it reads, was dropped."""


def find_schemas(name: str | None = None) -> Operation[list[Schema]]:
    return [Schema(*row) for row in (yield Query(sql("catalog.schemas"), (name,)))]


def owned_indexes() -> Operation[list[str]]:
    return [found.name for found in (yield from find_schemas()) if found.is_index and found.may_maintain]


def find_index(name: str, *, to_maintain: bool = False) -> Operation[Schema]:
    """The schema of an index of any format, if the caller may use it."""
    found = yield from find_schemas(checked_name("an index", name))
    if not found or not found[0].is_index:
        raise InputError(f"There is no index {ident(name)}.")
    schema = found[0]
    if not (schema.may_maintain if to_maintain else schema.may_search):
        needed = "Only its owner may do this" if to_maintain else "Its owner can grant search"
        raise Error(f"Index {ident(name)} belongs to role {ident(schema.owner)}.", hint=f"{needed}.", sqlstate="42501")
    return schema


def read_format(schema: Schema) -> Operation[tuple[int, dict[str, Any]]]:
    """The index's format, and its stored definition. A newer format is refused."""
    if schema.is_format_1:
        has_table = yield from value(sql("upgrade.has_format_1_settings"), ident(schema.name))
        found = has_table and (yield from value(sql("generations.format_1_definition", **names_of(schema.name))))
        return 1, json.loads(found or "{}")
    with damage_explained(schema.name):
        stored = json.loads((yield from value(sql("generations.definition", **names_of(schema.name)))))
    if stored["format"] > FORMAT_VERSION:
        raise Error(
            f"Index {ident(schema.name)} has format {stored['format']}, newer than this release's {FORMAT_VERSION}.",
            hint="Upgrade dvcsh_pg.",
        )
    return stored["format"], stored


def read(name: str, *, to_maintain: bool = False) -> Operation[Stored]:
    schema = yield from find_index(name, to_maintain=to_maintain)
    version, stored = yield from read_format(schema)
    if version < FORMAT_VERSION:
        raise Error(f"Index {ident(name)} has the older format {version}.", hint="Run db.upgrade() as its owner.")
    if stored["name"] != name:
        raise DamagedError(
            f"Index {ident(stored['name'])} was renamed to {ident(name)}.", hint="Rename its schema back, and sync."
        )
    holder = "key" if stored["key"]["composite"] else "codes_a"
    types = yield Query(sql("catalog.index_types"), (name, holder, len(stored["key"]["parts"])))
    with damage_explained(name):
        definition = Definition.from_json(stored, types, (yield from _copies(stored)))
        rows = yield Query(definition.sql("generations.all", with_reports=to_maintain))
        generations = [Generation.from_rows(json.loads(row), report and json.loads(report)) for row, report in rows]
    return Stored(schema, definition, generations)


def _copies(stored: dict[str, Any]) -> Operation[list[Column]]:
    count = bool(stored.get("scope")) + len(stored.get("include", ()))
    if not count or stored["shard"] == 0:
        return []
    [(holder,)] = yield Query(sql("catalog.copies_type"), (stored["name"],))
    fields = {row[0]: Column(*row) for row in (yield Query(sql("catalog.columns"), (holder,)))}
    return [fields[f"copy_{number}"] for number in range(1, count + 1)]


def require_index(name: str) -> Operation[None]:
    """The check for a handle. An older or damaged index gets one too, so that its owner can drop it."""
    try:
        if not (yield from find_index(name)).is_format_1:
            yield from atomic(read(name))
    except Error as error:
        if not (isinstance(error, DamagedError) or error.sqlstate == "42501"):
            raise
        if not any(found.is_index and found.may_maintain for found in (yield from find_schemas(name))):
            raise


def read_source(definition: Definition) -> Operation[Source]:
    """The table and its columns under their present names. An index outlives its label column and copied ones."""
    rows = yield Query(sql("catalog.source"), (definition.name,))
    if not rows or not rows[0][2]:
        raise TableGoneError(
            f"The table of index {definition.schema}, one of its columns or a function that reads them was dropped.",
            hint=MAKE_AGAIN,
        )
    schema, name, keys, column, labels, copied = rows[0]
    table = yield from existing_table((schema, name))
    labels = labels or (definition.labels if definition.labels in table.columns else None)
    copies = [(copied or {}).get(f"copied_{number}") for number in range(1, len(definition.copies) + 1)]
    return Source(table, [keys[part.place - 1] for part in definition.key.parts], column, labels, copies)


def searchers(name: str) -> Operation[list[str]]:
    """The roles that were granted search."""
    return [row[0] for row in (yield Query(sql("catalog.searchers"), (name,)))]


def ask(definition: Definition, query: Query) -> Operation[list[Any]]:
    """Run a statement that calls the index's functions."""
    try:
        return (yield query)
    except Error as error:
        explained = as_damage(error, definition.name)
        raise explained from explained.__cause__


def as_damage(error: Error, name: str) -> Error:
    """The error of a search. If that missed a part of the index, it says so."""
    if not (missed := missed_inside(error, name)):
        return error
    damage = DamagedError(
        f"Index {ident(name)} is damaged: {missed}.", hint="Its status says what to do.", sqlstate=error.sqlstate
    )
    damage.__cause__ = error
    return damage


@contextmanager
def damage_explained(name: str) -> Iterator[None]:
    """Says what to do if what is read inside is not there."""
    try:
        yield
    except (Error, LookupError, TypeError, ValueError) as error:
        if isinstance(error, Error) and error.sqlstate not in GONE_STATES:
            raise
        raise DamagedError(
            f"Index {ident(name)} is damaged: one of its tables, columns, types or functions is gone.", hint=MAKE_AGAIN
        ) from error
