"""The SQL type that holds a column of Python values."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from ...inputs.batches import Block
from ..catalog.templates import ident

# bool before int and datetime before date, which they derive from.
_SQL_TYPES = {
    bool: "boolean",
    int: "bigint",
    float: "double precision",
    Decimal: "numeric",
    str: "text",
    tuple: "text",
    bytes: "bytea",
    UUID: "uuid",
    datetime: "timestamp",
    date: "date",
    time: "time",
    timedelta: "interval",
    dict: "jsonb",
}
_NUMBERS = ("bigint", "double precision", "numeric")


class ColumnType(NamedTuple):
    # None while every value has been NULL.
    element: str | None = None
    is_array: bool = False

    @property
    def sql(self) -> str:
        return (self.element or "text") + "[]" * self.is_array

    def widened(self, block: Block, name: str) -> "ColumnType":
        """The type that also holds the block's values of column `name`."""
        if name in block.batch.types:
            return ColumnType(block.batch.types[name])
        values = block.plain[name]
        element, is_array = self
        for row, value in enumerate(values[:1].tolist() if isinstance(values, np.ndarray) else values):
            is_array |= isinstance(value, list)
            for item in value if isinstance(value, list) else (value,):
                if item is None or (found := _sql_type(item)) == element is not None:
                    continue
                if found is None:
                    problem = f"a {type(item).__name__}, which has no column type"
                elif element is None or {element, found} <= set(_NUMBERS):
                    element = max(element, found, key=_NUMBERS.index) if element else found
                    continue
                else:
                    problem = f"{item!r:.80}, but earlier rows hold {element}"
                raise block.error(row, f": column {ident(name)} holds {problem}.")
        return ColumnType(element, is_array)


def _sql_type(value: Any) -> str | None:
    value = value.item() if isinstance(value, np.generic) else value
    found = _SQL_TYPES.get(type(value)) or next((_SQL_TYPES[t] for t in _SQL_TYPES if isinstance(value, t)), None)
    if found == "bigint" and not -(1 << 63) <= value < 1 << 63:
        return "numeric"
    return "timestamptz" if found == "timestamp" and value.tzinfo else found
