"""Writes a `where` dict as the JSON that an index's SQL functions take.

JSON has only text, booleans and exact numbers. Any other value names its type in its operator, as in
{"day": {"ge::timestamp": "2024-01-01 12:00"}}, so that PostgreSQL compares it as it would a parameter.
"""

import datetime
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Set
from decimal import Decimal
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import Any
from uuid import UUID

import numpy as np
from psycopg.types.json import Json, Jsonb

from ...errors import InputError
from ...limits import MAX_FILTER_DEPTH
from ..client import wire

# The first that fits is taken: a datetime is a date too.
_TYPES: dict[Any, str] = {
    datetime.datetime: "timestamp",
    datetime.date: "date",
    datetime.time: "time",
    UUID: "uuid",
    bytes | bytearray | memoryview: "bytea",
    IPv4Address | IPv6Address: "inet",
    IPv4Network | IPv6Network: "cidr",
}


_LIST_OPERATORS = ("in", "nin", "overlaps", "contains")


def filter_json(where: Mapping[str, Any]) -> str:
    return _json(_filter(where, 0))


def native(value: Any) -> Any:
    """Any collection as a list, and a NumPy or pandas scalar as Python's, except where that would change its type."""
    if type(value) in (int, str, float):
        return value
    if isinstance(value, np.datetime64 | np.timedelta64):
        # In nanoseconds, these would turn into plain numbers.
        is_date = value.dtype.kind == "M" and np.datetime_data(value.dtype)[0] in ("Y", "M", "W", "D")
        python = value.astype("M8[D]" if is_date else f"{value.dtype.kind}8[us]").item()
        return str(value) if isinstance(python, int) else python  # beyond Python's years
    if isinstance(value, np.floating):
        return value if value.itemsize <= 4 else float(value)
    if isinstance(dtype := getattr(value, "dtype", None), np.dtype) and (dtype.kind in "mM" or dtype.char in "ef"):
        array = np.asarray(value)
        return list(array) if array.ndim else native(array[()])
    if hasattr(value, "tolist") and not isinstance(value, memoryview):
        return value.tolist()
    return list(value) if isinstance(value, tuple | Set | range) else value


def _filter(where: Any, depth: int) -> dict[str, Any]:
    if not isinstance(where, Mapping) or not all(isinstance(key, str) for key in where):
        raise InputError(f"A filter must be a dict of column names, not {where!r:.200}.")
    written: dict[str, Any] = {}
    for key, given in where.items():
        wanted = native(given)
        if key not in ("$and", "$or", "$not"):
            written[key] = _conditions(wanted)
        elif depth == MAX_FILTER_DEPTH:
            raise InputError(f"A filter may nest $and, $or and $not at most {MAX_FILTER_DEPTH} deep.")
        elif key == "$not":
            written[key] = _filter(wanted, depth + 1)
        elif isinstance(wanted, list):
            written[key] = [_filter(part, depth + 1) for part in wanted]
        else:
            written[key] = _document(wanted)  # the database says what is wrong with it
    return written


def _conditions(wanted: Any) -> dict[str, Any]:
    if not isinstance(wanted, Mapping):
        wanted = {"in" if isinstance(wanted, list) else "eq": wanted}
    conditions: dict[str, Any] = {}
    for operator, operand in wanted.items():
        operand = native(operand)
        if operator in _LIST_OPERATORS and isinstance(operand, list) and operand:
            by_type = defaultdict(list)
            for cast, value in map(_typed, operand):
                by_type[cast].append(value)
            conditions |= {f"{operator}{cast}": values for cast, values in by_type.items()}
        else:
            cast, value = _typed(operand)
            conditions[f"{operator}{cast}"] = value
    return conditions


def _typed(value: Any) -> tuple[str, Any]:
    """The cast that a value needs, and its form in JSON. A missing value becomes null, which the database refuses."""
    value = native(value)
    if isinstance(value, int):
        return ("", value) if value.bit_length() < 64 else ("::numeric", str(Decimal(value)))
    if isinstance(value, str | None):
        return "", value
    if isinstance(value, float | np.floating):
        cast = "::float8" if isinstance(value, float) else "::float4"
        number = float(str(value) if isinstance(value, np.float32) else value)
        return cast, number if math.isfinite(number) else None if math.isnan(number) else str(number)
    if isinstance(value, Decimal):
        return "::numeric", None if value.is_nan() else str(value)
    if isinstance(value, datetime.timedelta):
        # With a sign on each part, every IntervalStyle reads this alike.
        return "::interval", f"{value.days:+d} days {value.seconds:+d} seconds {value.microseconds:+d} microseconds"
    if isinstance(value, Json | Jsonb):
        return "", _document(value.obj)
    if isinstance(value, Mapping | list):
        return "", _document(value)
    for kind, name in _TYPES.items():
        if isinstance(value, kind):
            zone = "tz" if getattr(value, "tzinfo", None) else ""
            return f"::{name}{zone}", wire.literal(value) if value == value else None  # pandas' NaT is a datetime
    return "", wire.literal(value)


def _document(value: Any) -> Any:
    """A value to compare with a jsonb column."""
    value = native(value)
    if isinstance(value, Mapping):
        return {str(name): _document(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_document(item) for item in value]
    if value is None or isinstance(value, int) or (isinstance(value, Decimal) and value.is_finite()):
        return value
    if (written := _typed(value)[1]) is None:
        raise InputError(f"A document in the filter holds {value}, which JSON lacks.", hint="JSON's null is None.")
    return written


def _json(value: Any) -> str:
    """As json.dumps, but a Decimal is a number, with all its digits."""
    try:
        return json.dumps(value)
    except TypeError:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{json.dumps(key)}: {_json(item)}" for key, item in value.items()) + "}"
        return "[" + ", ".join(map(_json, value)) + "]" if isinstance(value, list) else str(value)
