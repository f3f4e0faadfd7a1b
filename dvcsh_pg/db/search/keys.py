"""Keys as text for the key's own type, which would silently cut a time of day or a zone that it cannot hold."""

import datetime
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from ...errors import InputError
from ..catalog.keys import INTEGER_BOUNDS, Key
from ..client import wire
from .filters import native


class NoSuchKeyError(InputError):
    """The value equals none of the key's type."""


def key_text(key: Key, value: Any) -> str:
    if not key.composite:
        return wire.literal(key_part(key.parts[0].type[1], value))
    value = _plain(value)
    if isinstance(value, tuple | list) and len(value) == len(key.parts):
        value = [key_part(part.type[1], item) for part, item in zip(key.parts, value, strict=True)]
    return wire.literal(tuple(value) if isinstance(value, list) else value)


def key_texts(key: Key, values: Iterable[Any]) -> list[str]:
    """Leaves out the values that no row can have, as `= ANY` would."""
    texts = []
    for value in native(values):
        if value is None:
            raise InputError("ids holds a null.")
        try:
            texts.append(key_text(key, value))
        except NoSuchKeyError:
            continue
    return texts


def key_part(type_name: str, value: Any) -> Any:
    """`value` for a column of the given type, unless the type would change it."""
    value = _plain(value)
    if bound := INTEGER_BOUNDS.get(type_name):
        if isinstance(value, int | float | Decimal | np.floating) and not isinstance(value, bool) and value == value:
            if not -bound <= value < bound or value != int(value):
                raise NoSuchKeyError(f"No row has the key {value}, since its type is {type_name}.")
            return int(value)
    elif type_name in ("date", "timestamp", "time"):
        moment = value
        if isinstance(value, str):
            with suppress(ValueError):
                moment = (datetime.time if type_name == "time" else datetime.datetime).fromisoformat(value)
        if getattr(moment, "tzinfo", None):
            raise InputError(
                f"The key {value} has a time zone, but its type is {type_name}.", hint="Leave the zone out."
            )
        if type_name == "date" and isinstance(moment, datetime.datetime):
            if moment.time() != datetime.time():
                raise NoSuchKeyError(f"No row has the key {value}, since its type is date.")
            return moment.date()
    return value


def _plain(value: Any) -> Any:
    """A tensor, an array or a NumPy scalar as Python's values."""
    return native(value) if hasattr(value, "tolist") else value
