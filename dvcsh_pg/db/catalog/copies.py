"""The columns of the user's table that an index copies beside its codes: the scope, and those to include."""

from collections.abc import Iterable, Sequence

from ...errors import InputError
from .tables import Column, Table
from .templates import checked_name, ident

# A B-tree has at most 32 columns.
MAX_INCLUDED = 16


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
    if scope is not None and columns[0].leakproof is None:
        raise InputError(
            f"Column {ident(scope)} has type {columns[0].declared}, so it cannot be a scope.",
            hint="A scope is a single value that a B-tree can order, such as a number, text, a UUID or an enum.",
        )
    return [column._replace(name=f"copy_{number}") for number, column in enumerate(columns, 1)]
