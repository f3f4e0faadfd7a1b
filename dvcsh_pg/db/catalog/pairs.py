"""A user's table or view of pairs. It is known by its name alone, so nothing of an index depends on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import InputError
from ..client.steps import Operation, Query
from .definition import Definition, Source
from .relations import NUMBER_TYPES, find_relation
from .tables import Column
from .templates import ident, sql


@dataclass(frozen=True)
class PairRelation:
    oid: int
    name: tuple[str, str]
    # The columns that hold the key of one row, and those of the other's.
    ends: tuple[list[Column], list[Column]]
    has_weights: bool

    def digests(self, definition: Definition, source: Source, *, exact: bool) -> str:
        """SQL for the pairs as `p (a, b, weight)`. Unless `exact`, equal keys that are spelt apart may differ."""
        key = [source.described.column(name) for name in source.key_columns]
        comparable = all(len(end) == len(key) and all(map(_comparable, end, key)) for end in self.ends)
        return definition.sql(
            "pairs.digests",
            source=source,
            relation=self.name,
            ends=self.ends,
            weight=self.has_weights,
            looked_up=exact and comparable and definition.key.can_be_long,
        )


def find_pairs(definition: Definition, source: Source) -> Operation[PairRelation]:
    name: Any = tuple(definition.pairs) if isinstance(definition.pairs, list) else definition.pairs
    oid, relation, is_temporary, columns, has_weights = yield from find_relation(name, "pairs")
    shown = ident(relation)
    if is_temporary:
        raise InputError(f"{shown} is temporary, so a rebuild could not read its pairs.")
    references = yield from _foreign_keys(oid, columns, source)
    # A framework's table of links has two foreign keys to the rows, under any names, and often an id of its own.
    ends = (references[0], references[1]) if len(references) == 2 else None
    ends = ends or _ends(columns, source.key_columns) or _ends(columns, [part.name for part in definition.key.parts])
    if not (ends := ends or _unnamed_ends(columns, len(source.key_columns), len(references))):
        others = [f"other_{column}" for column in source.key_columns]
        wanted = ["id", "other"] if len(others) == 1 else [*source.key_columns, *others]
        raise InputError(
            f"{shown} has the columns {', '.join(map(ident, list(columns)[:30]))}, which make no pair of keys.",
            hint=f'It needs {", ".join(map(ident, wanted))}, and may have "weight". A view can rename columns.',
        )
    return PairRelation(oid, relation, ends, has_weights)


def _foreign_keys(oid: int, columns: dict[str, Column], source: Source) -> Operation[list[list[Column]]]:
    """The columns of each foreign key to the indexed table."""
    found = yield Query(sql("catalog.foreign_keys"), (oid, source.described.oid, source.key_columns))
    return [[columns[name] for name in names] for (names,) in found if columns.keys() >= set(names)]


def _ends(columns: dict[str, Column], key: Sequence[str]) -> tuple[list[Column], list[Column]] | None:
    """By the names of the key's columns. One that has no counterpart, such as a tenant, is common to both rows."""
    if not columns.keys() >= set(key):
        return None
    first = [columns[name] for name in key]
    second = [
        columns.get(f"other_{name}") or (columns.get("other") if name == key[-1] else None) or columns[name]
        for name in key
    ]
    return None if first == second else (first, second)


def _unnamed_ends(columns: dict[str, Column], parts: int, references: int) -> tuple[list[Column], list[Column]] | None:
    if columns.keys() >= {"id", "other"} and (parts == 1 or columns["id"].category == "C"):
        return [columns["id"]], [columns["other"]]
    listed = list(columns.values())
    # If only one side refers to the table, the other holds something else, such as the user who bought the row.
    return (listed[:parts], listed[parts:]) if len(listed) == 2 * parts and references != 1 else None


def _comparable(column: Column, key: Column) -> bool:
    """Whether = takes the two, and cannot fail."""
    is_number = column.type_name in NUMBER_TYPES[:3] and key.type_name in NUMBER_TYPES
    return column.type == key.type or is_number or column.category == key.category == "S"
