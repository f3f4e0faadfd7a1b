"""An index's key, and the SQL expressions that take it apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from .templates import inert_ident

INTEGER_BOUNDS = {"int2": 2**15, "int4": 2**31, "int8": 2**63}


def as_stored(type_name: str, text: str) -> str | None:
    """An integer or a UUID as its column prints it, or None if `text` is none. Other types keep their text."""
    try:
        if type_name == "uuid":
            return str(UUID(text))
        if bound := INTEGER_BOUNDS.get(type_name):
            whole, _, fraction = text.partition(".")
            return str(int(whole)) if -bound <= int(whole) < bound and not fraction.strip("0") else None
    except ValueError:
        return None
    return None if "\0" in text else text


@dataclass(frozen=True)
class KeyPart:
    # The column's name when the index was created. It stays the name of the field in a composite key.
    name: str
    # Its place among the key's columns in table order, from 1. Renames and restores keep that.
    place: int
    type: Sequence[str]
    # The schema of the operators that compare it.
    operators: str
    collation: Sequence[str] | None

    @property
    def collate(self) -> str:
        return f" COLLATE {inert_ident(self.collation)}" if self.collation else ""

    @property
    def declaration(self) -> str:
        return inert_ident(self.type) + self.collate

    @property
    def equals(self) -> str:
        return "=" if self.operators == "pg_catalog" else f"OPERATOR({inert_ident(self.operators)}.=)"


@dataclass(frozen=True)
class Key:
    """The methods take the SQL expression of a whole key, and return SQL."""

    parts: list[KeyPart]
    composite: bool

    @property
    def can_be_long(self) -> bool:
        return any(part.type[1] not in ("int2", "int4", "int8", "uuid") for part in self.parts)

    def of(self, row: Sequence[Any]) -> Any:
        """The key in the first columns of a fetched row."""
        return tuple(row[: len(self.parts)]) if self.composite else row[0]

    def field(self, key: str, part: KeyPart) -> str:
        return f"({key}).{inert_ident(part.name)}" if self.composite else key

    def fields(self, key: str) -> str:
        return ", ".join(self.field(key, part) for part in self.parts)

    def column(self, key: str, part: KeyPart) -> str:
        """A part as the user's unique index compares it."""
        return self.field(key, part) + part.collate

    def columns(self, key: str, suffix: str = "") -> str:
        return ", ".join(self.column(key, part) + suffix for part in self.parts)

    def equals(self, key: str) -> str:
        """The left side and the operator of a comparison that an index of our tables can serve."""
        return f"{key} =" if self.composite else f"{self.column(key, self.parts[0])} {self.parts[0].equals}"

    def tie_breaker(self, key: str, part: KeyPart) -> str:
        return self.field(key, part) + ('::text COLLATE pg_catalog."C"' if part.collation else "")

    def order(self, key: str) -> str:
        """The order of rows at equal distance, which is the same on every server."""
        return ", ".join(self.tie_breaker(key, part) for part in self.parts)

    def texts(self, key: str) -> str:
        return "ARRAY[" + ", ".join(f"concat({self.field(key, part)})" for part in self.parts) + "]"

    def from_texts(self, array: str) -> str:
        return ", ".join(f"{array}[{place}]::{inert_ident(part.type)}" for place, part in enumerate(self.parts, 1))
