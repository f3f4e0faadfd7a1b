"""A table as a migration declares it, for DDL that has to be written before the table exists."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from ...errors import InputError
from .tables import Column, Table
from .templates import ident

PGVECTOR_TYPES = ("vector", "halfvec")

# What the catalogs hold of each type: its name, category and length, and whether its equality is leakproof.
_BUILT_IN = {
    "smallint|smallserial|int2": ("int2", "N", 2, True),
    "integer|serial|int|int4": ("int4", "N", 4, True),
    "bigint|bigserial|int8": ("int8", "N", 8, True),
    "real|float4": ("float4", "N", 4, True),
    "double precision|float|float8": ("float8", "N", 8, True),
    "numeric|decimal": ("numeric", "N", -1, False),
    "boolean|bool": ("bool", "B", 1, True),
    "text": ("text", "S", -1, True),
    "character varying|varchar": ("varchar", "S", -1, True),
    "character|char": ("bpchar", "S", -1, True),
    "uuid": ("uuid", "U", 16, True),
    "bytea": ("bytea", "U", -1, True),
    "jsonb": ("jsonb", "U", -1, False),
    "json": ("json", "U", -1, None),
    "inet": ("inet", "I", -1, True),
    "date": ("date", "D", 4, True),
    "time|time without time zone": ("time", "D", 8, True),
    "timestamp|timestamp without time zone": ("timestamp", "D", 8, True),
    "timestamptz|timestamp with time zone": ("timestamptz", "D", 8, True),
    "interval": ("interval", "T", 16, True),
    "bit": ("bit", "V", -1, True),
    "bit varying|varbit": ("varbit", "V", -1, True),
}
_TYPES = {spelling: facts for spellings, facts in _BUILT_IN.items() for spelling in spellings.split("|")}
_BUILT_IN_COLLATION = re.compile(r"default|C|C\..*|POSIX|ucs_basic|unicode|pg_.*|.*-x-icu|[a-z]{2,3}_[A-Z]{2}.*")
_REAL_PRECISION = 24


class Declaration(NamedTuple):
    """A column. `type` is as in CREATE TABLE."""

    name: str
    type: str
    collation: str | None = None
    # "s" for a stored generated column, "v" for a virtual one.
    generated: str = ""
    # The schema and the name of its type, if that is an enum.
    enum: tuple[str, str] | None = None


@dataclass(frozen=True)
class DeclaredTable(Table):
    """It notes which columns were asked for, so that the DDL can check those where it runs."""

    used: dict[str, Column] = field(default_factory=dict)

    def column(self, name: str) -> Column:
        column = self.used[name] = super().column(name)
        if not column.type_name:
            raise InputError(
                f"Only a database knows enough of type {column.declared}, which column {ident(name)} has.",
                hint='Run the migration on a connection, or get its SQL from "dvcsh index sql".',
            )
        return column


def declared_table(
    name: tuple[str, str],
    columns: Sequence[Declaration],
    keys: Sequence[Sequence[str]],
    pgvector: str | None,
    partitioned: bool = False,
) -> DeclaredTable:
    """`keys` are the unique sets of NOT NULL columns, the primary key first. `pgvector` is that extension's schema."""
    schema = name[0]
    found = {given.name: _column(given, number, schema, pgvector or schema) for number, given in enumerate(columns, 1)}
    unique = [[(part, "pg_catalog", found[part].collation) for part in key] for key in keys]
    return DeclaredTable(0, *name, "p" if partitioned else "r", "p", True, False, False, found, unique, [])


@cache
def base_type(declared: str) -> str:
    """A type without its length and its brackets."""
    return re.sub(r"\s*(\(.*?\)|\[\d*\])", "", declared).lower()


def _column(given: Declaration, number: int, schema: str, pgvector: str) -> Column:
    base, home = base_type(given.type), "pg_catalog"
    size = int(found[1]) if (found := re.search(r"\((\d+)\)", given.type)) else -1
    if base == "float" and 0 < size <= _REAL_PRECISION:
        base = "real"
    name, category, length, leakproof = _TYPES.get(base, ("", "U", -1, None))
    if given.enum:
        (home, name), category, length, leakproof = given.enum, "E", 4, False
    elif base in PGVECTOR_TYPES:
        home, name = pgvector, base
    sorting = given.collation or "default"
    collation = (
        ("pg_catalog" if _BUILT_IN_COLLATION.fullmatch(sorting) else schema, sorting) if category == "S" else None
    )
    if name and given.type.endswith("]"):
        name, category, length, leakproof = f"_{name}", "A", -1, None
    return Column(
        name=given.name,
        number=number,
        type_schema=home,
        type_name=name,
        declared=given.type,
        modifier=size,
        category=category,
        not_null=False,
        has_default=False,
        send_function=None,
        generated=given.generated,
        collation=collation,
        length=length,
        holds_rows=False,
        leakproof=leakproof,
    )
