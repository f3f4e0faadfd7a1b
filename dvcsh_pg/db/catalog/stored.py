"""Reads what the database holds of an index."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...errors import Error, InputError
from ..client.steps import Operation, Query, value
from .definition import FORMAT_VERSION, Definition, Source, names_of
from .generation import Generation
from .tables import existing_table
from .templates import checked_name, ident, sql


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


class TableGoneError(Error):
    """The table of an index, or a column that it reads, was dropped."""


def find_schemas(name: str | None = None) -> Operation[list[Schema]]:
    return [Schema(*row) for row in (yield Query(sql("catalog.schemas"), (name,)))]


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
        raise Error(f"Index {ident(stored['name'])} was renamed to {ident(name)}.", hint="Rename its schema back.")
    holder = "key" if stored["key"]["composite"] else "codes_a"
    types = yield Query(sql("catalog.index_types"), (name, holder, len(stored["key"]["parts"])))
    try:
        definition = Definition.from_json(stored, types)
        rows = yield Query(definition.sql("generations.all", with_reports=to_maintain))
        generations = [Generation.from_rows(json.loads(row), report and json.loads(report)) for row, report in rows]
    except (LookupError, TypeError, ValueError) as error:
        raise Error(
            f"Index {ident(name)} is damaged: one of its tables, types or columns is gone.",
            hint="Drop the index and create it again.",
        ) from error
    return Stored(schema, definition, generations)


def read_source(definition: Definition) -> Operation[Source]:
    """The table and its columns under the names that they have now. An index outlives its label column."""
    rows = yield Query(sql("catalog.source"), (definition.name,))
    if not rows or not rows[0][2]:
        raise TableGoneError(
            f"The table of index {definition.schema}, or one of its columns, was dropped.", hint="Drop the index."
        )
    schema, name, keys, column, labels = rows[0]
    table = yield from existing_table((schema, name))
    labels = labels or (definition.labels if definition.labels in table.columns else None)
    return Source(table, [keys[part.place - 1] for part in definition.key.parts], column, labels)


def searchers(name: str) -> Operation[list[str]]:
    """The roles that were granted search."""
    return [row[0] for row in (yield Query(sql("catalog.searchers"), (name,)))]
