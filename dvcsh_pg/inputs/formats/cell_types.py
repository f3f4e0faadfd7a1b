"""The type of a text file's column, settled by all of its cells, so that none is cut or rounded."""

import ast
import csv
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ...bits import without_hex_mark
from ...errors import InputError
from ..batches import CODE, KEY, LABEL

# These mean NULL, except in a column of text.
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_MAX_INT_DIGITS = 20
# With a leading zero it is text, such as a postcode or a part number.
_WHOLE = r"(0|-?[1-9]\d*)"
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = _DATE + r"([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)"


def patterns(role: str | None, decimal: str) -> dict[str, str]:
    """The types that a column may have, the narrowest first."""
    point = re.escape(decimal)
    if role in (KEY, LABEL):
        # pandas writes whole numbers beside a gap as 1.0. Other decimals stay text, since 1.1 and 1.10 differ as keys.
        return {"bigint": rf"{_WHOLE}({point}0+)?"}
    if role == CODE:
        return {"bits": "[01]+", "int": rf"{_WHOLE}|\+\d+", "hex": r"([0\\]?x)?[0-9a-f]+"}
    return {
        "bigint": _WHOLE,
        "numeric": _WHOLE,
        "double precision": rf"-?(((0|[1-9]\d{{0,14}})({point}\d*)?|{point}\d+)(e[+-]?\d\d?)?|inf(inity)?)",
        "boolean": "true|false",
        "date": _DATE,
        "timestamp": _TIME + "?",
        "timestamptz": _TIME + r"(Z|[+-]\d\d(:?\d\d)?)",
    }


class CellType:
    """Sees all cells of a column, and then converts them."""

    def __init__(self, role: str | None, decimal: str) -> None:
        self._role, self._decimal = role, decimal
        flags = re.ASCII | re.IGNORECASE
        self._possible = {name: re.compile(pattern, flags) for name, pattern in patterns(role, decimal).items()}
        self._lengths: set[int] = set()
        self._has_lists = False
        self.is_empty = True

    def see(self, cells: Iterable[str]) -> None:
        distinct = set(cells) - {""}
        self.is_empty &= not distinct
        given = [cell for cell in distinct if cell.lower() not in MISSING]
        self._lengths.update(map(len, given))
        self._possible = {name: form for name, form in self._possible.items() if all(map(form.fullmatch, given))}
        if "bigint" in self._possible and any(len(cell) > 18 and not _fits(self._whole(cell)) for cell in given):
            del self._possible["bigint"]
        self._has_lists |= self._role == LABEL and any(map(_is_list, given))

    @property
    def sql(self) -> str | None:
        """The type of a column whose values stay text, for the server to read."""
        name = self._name
        return None if self._role or name in ("bigint", "text") else name

    @property
    def _name(self) -> str:
        return next(iter(self._possible), "text") if self._lengths else "text"

    def values(self, cells: list[str]) -> list[Any]:
        name = self._name
        if name == "text":
            return [_label_list(cell) if self._has_lists and _is_list(cell) else cell or None for cell in cells]
        given = [None if cell.lower() in MISSING else cell for cell in cells]
        if name == "bigint":
            return [None if cell is None else self._whole(cell) for cell in given]
        return [cell and cell.replace(self._decimal, ".") for cell in given]

    def codes(self, cells: list[str], n_bits: int | None) -> tuple[list[Any], int | None]:
        """The cells as codes, and the number of bits."""
        possible, length = self._possible, max(self._lengths, default=0)
        if "int" in possible and length <= _MAX_INT_DIGITS + ("hex" not in possible):  # and a sign
            could_be_text = len(self._lengths) == 1 and "hex" in possible and length <= 16
            if not could_be_text or n_bits not in (None, length, 4 * length):
                return [None if cell.lower() in MISSING else int(cell) for cell in cells], n_bits
            if n_bits is None:
                raise InputError(
                    "The codes hold only digits, so their base is not clear.",
                    hint=f"Give --bits (n_bits= in Python): {4 * length} for hexadecimal, {length} for binary, "
                    "and any other number for decimal.",
                )
        if "hex" not in possible or ("bits" in possible and n_bits != 4 * length):
            return [cell or None for cell in cells], n_bits
        # The whole column has shown itself to be hex. With a mark, no cell of it can pass for a number.
        return [f"0x{without_hex_mark(cell)}" if cell else None for cell in cells], n_bits

    def _whole(self, cell: str) -> int:
        return int(cell.partition(self._decimal)[0])


def _fits(value: int) -> bool:
    return -(1 << 63) <= value < 1 << 63


def _is_list(cell: str) -> bool:
    return cell[:1] + cell[-1:] in ("[]", "{}")


def _label_list(cell: str) -> list[Any]:
    """Read a list as JSON, Python or PostgreSQL writes it."""
    for parse in (json.loads, ast.literal_eval) if cell[0] == "[" or cell[1] == "'" else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            parsed = parse(cell)
            return sorted(parsed, key=repr) if isinstance(parsed, set) else list(parsed)
    items = next(csv.reader([cell[1:-1]], skipinitialspace=True, escapechar="\\"), [])
    return [int(item) if re.fullmatch(_WHOLE, item) else item for item in items]
