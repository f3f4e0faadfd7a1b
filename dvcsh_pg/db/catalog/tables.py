"""The user's table, as the catalogs describe it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...errors import InputError
from ..client.steps import Operation, Query
from .templates import checked_name, ident, inert_ident, sql

TableName = str | tuple[str, str]

VECTOR_KINDS = {"_float4": "real[]", "_float8": "float8[]", "vector": "vector", "halfvec": "halfvec"}
CODE_KINDS = {"bit": "bit", "varbit": "bit", "int8": "int8", "bytea": "bytea"} | dict.fromkeys(
    ("text", "varchar", "bpchar"), "hex"
)


class Column(NamedTuple):
    name: str
    number: int
    type_schema: str
    type_name: str
    declared: str
    modifier: int
    category: str
    not_null: bool
    has_default: bool
    send_function: str | None
    # "s" for a stored generated column, "v" for a virtual one.
    generated: str
    collation: Sequence[str] | None
    # The bytes of a value, or a negative number if they vary.
    length: int
    # Whether its type, or that of its elements, is composite.
    holds_rows: bool
    # Whether a B-tree can find a value under row-level security. None if no B-tree takes the type as a single value.
    leakproof: bool | None

    @property
    def type(self) -> tuple[str, str]:
        return self.type_schema, self.type_name

    @property
    def holds_json(self) -> bool:
        return self.type_name in ("json", "jsonb")

    @property
    def declaration(self) -> str:
        """The type without its domains and its length, which could only refuse values."""
        return inert_ident(self.type) + (f" COLLATE {inert_ident(self.collation)}" if self.collation else "")

    def kind(self, kinds: dict[str, str]) -> str:
        if self.type_name not in kinds:
            wanted = "real[], float8[], vector or halfvec" if kinds is VECTOR_KINDS else "bit, bigint, bytea or text"
            raise InputError(f"Column {ident(self.name)} has type {self.declared}, but must be {wanted}.")
        return kinds[self.type_name]


@dataclass(frozen=True)
class Table:
    oid: int
    schema: str
    name: str
    kind: str
    persistence: str
    owned: bool
    inherited_from: bool
    # Whether row-level security is enabled.
    secured: bool
    columns: dict[str, Column]
    # Each is a list of (column, schema of its operators, collation).
    unique_keys: list[list[Any]]
    # The columns of each key that is WITHOUT OVERLAPS. Its index has no order, so it cannot serve.
    temporal_keys: list[list[str]]

    @property
    def sql(self) -> str:
        return ident((self.schema, self.name))

    def column(self, name: str) -> Column:
        if checked_name("a column", name) not in self.columns:
            raise InputError(
                f"Table {self.sql} has no column {ident(name)}.",
                hint=f"Its columns are {', '.join(map(ident, list(self.columns)[:30]))}.",
            )
        return self.columns[name]

    def unique_key(self, columns: str | Sequence[str] | None) -> list[Any]:
        """The key of the given columns, in their order, or else the primary key or another."""
        names = [columns] if isinstance(columns, str) else list(columns or ())
        for name in names:
            self.column(name)
        for key in self.unique_keys:
            if not names or sorted(names) == sorted(part[0] for part in key):
                return sorted(key, key=lambda part: names.index(part[0])) if names else key
        for temporal in self.temporal_keys:
            if not names or sorted(names) == sorted(temporal):
                raise InputError(
                    f"The key ({', '.join(map(ident, temporal))}) of table {self.sql} is WITHOUT OVERLAPS, "
                    "so an index cannot use it.",
                    hint="Add a plain UNIQUE constraint on the same columns, or on another that is NOT NULL.",
                )
        raise InputError(
            f"{', '.join(map(ident, names))} is not a usable key of table {self.sql}."
            if names
            else f"Table {self.sql} has no usable key.",
            hint="A key is a primary key, or NOT NULL columns with a unique index, and is not deferrable.",
        )


def readings(name: TableName) -> list[tuple[str | None, str]]:
    """What a table's name can mean: itself on the search path, or a schema and a table around one of its dots."""
    if isinstance(name, tuple) and len(name) == 2:
        return [(checked_name("a schema", name[0]), checked_name("a table", name[1]))]
    if not isinstance(name, str) or "." not in name or "\0" in name:
        return [(None, checked_name("a table", name))]
    return [(None, name), *((name[:at], name[at + 1 :]) for at, letter in enumerate(name) if letter == ".")]


def find_table(name: TableName) -> Operation[Table | None]:
    schemas, names = zip(*readings(name), strict=True)
    found = yield Query(sql("catalog.find_table"), (list(schemas), list(names)))
    if not found:
        return None
    oid, schema, relation, kind, persistence, owned, inherited_from, secured = found[0]
    if kind not in "rp":
        raise InputError(f"{ident((schema, relation))} is not a table.")
    columns = {row[0]: Column(*row) for row in (yield Query(sql("catalog.columns"), (oid,)))}
    unique = yield Query(sql("catalog.unique_keys"), (oid,))
    keys = [key for key, is_temporal in unique if not is_temporal]
    temporal_keys = [[part[0] for part in key] for key, is_temporal in unique if is_temporal]
    return Table(oid, schema, relation, kind, persistence, owned, inherited_from, secured, columns, keys, temporal_keys)


def existing_table(name: TableName | Table) -> Operation[Table]:
    if isinstance(name, Table):  # a migration has declared it
        return name
    table = yield from find_table(name)
    if table is None:
        raise InputError(f"Table {ident(name)} does not exist.", hint="Names are case-sensitive, and take no quotes.")
    return table


class Pgvector(NamedTuple):
    schema: str
    can_encode: bool


def find_pgvector() -> Operation[Pgvector | None]:
    rows = yield Query(sql("catalog.pgvector"))
    return Pgvector(*rows[0]) if rows else None
