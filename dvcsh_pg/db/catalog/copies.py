"""The columns of the user's table that an index copies beside its codes: the scope, and those to include."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...errors import InputError
from .tables import Column, Table
from .templates import checked_name, ident, inert_ident

# A B-tree has at most 32 columns.
MAX_INCLUDED = 16

_NUMBERS = ("int2", "int4", "int8", "numeric", "float4", "float8")
_TIMES = ("date", "timestamp", "timestamptz", "time", "interval")
_ORDERED = (*_NUMBERS, *_TIMES, "bool", "uuid", "bytea", "inet")
_LISTS = ("_int2", "_int4", "_int8", "_text", "_varchar", "_uuid")
_BOUNDS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}


class Check(NamedTuple):
    """One comparison of a copy. Its operand is in a field of the SQL type `narrowing`."""

    field: str
    type: str
    # SQL, with {} for the copy and for the operand.
    condition: str


def checks_of(copy: Column, is_scope: bool = False) -> list[Check]:
    """What a search can test on this copy with a plan that it keeps."""
    own, known = inert_ident(copy.type), copy.type_name if copy.type_schema == "pg_catalog" else None
    checks = []
    # S and E are the categories of all kinds of text, and of enums.
    if known in _ORDERED or copy.category in "SE":
        checks = [("in", f"{own}[]", "{} = ANY ({})")]
        if not is_scope:
            checks += [(name, own, f"{{}} {sign} {{}}") for name, sign in _BOUNDS.items()]
            checks += [("nin", f"{own}[]", "{} <> ALL ({})")]
        if not is_scope and known in _NUMBERS and known != "float8":
            checks += [(f"float_{name}", "float8", f"{{}} {sign} {{}}") for name, sign in _BOUNDS.items()]
    elif known in _LISTS and not is_scope:
        checks = [
            ("contains", own, "{} OPERATOR(pg_catalog.@>) {}"),
            ("overlaps", own, "{} OPERATOR(pg_catalog.&&) {}"),
        ]
    if not is_scope:
        checks += [("is_null", "boolean", "({} IS NULL) = {}")]
    return [Check(f"{copy.name}_{name}", *rest) for name, *rest in checks]


def included(include: str | Iterable[str] | None, scope: str | None) -> list[str]:
    """The `include` argument as a list, without repeats and without the scope, which is copied anyway."""
    if not isinstance(include, Iterable | None):
        raise InputError(f"include must be a list of column names, not {include!r}.")
    names = [checked_name("a column", name) for name in ([include] if isinstance(include, str) else include or ())]
    return [name for name in dict.fromkeys(names) if name != scope]


def copies_of(table: Table, scope: str | None, include: Sequence[str], value: Column) -> list[Column]:
    """The columns as the index has them, named copy_1, copy_2 and so on. The scope is the first."""
    if len(include) > MAX_INCLUDED:
        raise InputError(f"An index can include at most {MAX_INCLUDED} columns, not {len(include)}.")
    columns = [table.column(name) for name in (include if scope is None else (scope, *include))]
    for column in columns:
        if column == value:
            raise InputError(f"Column {ident(column.name)} is the indexed one, so it cannot be copied as well.")
        if column.holds_rows:
            raise InputError(
                f"Column {ident(column.name)} has the composite type {column.declared}, so it cannot be copied."
            )
    if scope is not None and not checks_of(columns[0], is_scope=True):
        raise InputError(
            f"Column {ident(scope)} has type {columns[0].declared}, so it cannot be a scope.",
            hint="A scope is a single value, such as a number, text, a UUID, a date or an enum.",
        )
    return [column._replace(name=f"copy_{number}") for number, column in enumerate(columns, 1)]
