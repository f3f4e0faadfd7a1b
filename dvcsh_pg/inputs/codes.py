"""Codes in any of their forms, packed."""

import re
from numbers import Integral
from typing import Any

import numpy as np

from .. import bits
from ..bits import Codes
from ..errors import InputError
from ..limits import MAX_BITS, whole_number
from ..vectors import from_tensor

# The forms that hold a code in one value, and not in a value for each bit or byte.
_WHOLE_CODES = str | bytes | bytearray | memoryview | Integral | None
_HEX_WITH_A_LETTER = re.compile("(?![bB][01]{64}$)[0-9]*[a-fA-F][0-9a-fA-F]*")


def packed(
    codes: Any, n_bits: int | None, expected_bits: int | None = None, decimal: bool = False
) -> tuple[Codes, int]:
    """One packed code a row, and the number of bits.

    The user's `n_bits` sets that number, or else `expected_bits`, from the table or earlier rows, or else the form.
    With `decimal`, which is for a `bigint` column, text may be a number.
    """
    is_stated = n_bits is not None
    n_bits = whole_number("n_bits", n_bits, 1, MAX_BITS) if is_stated else expected_bits
    codes = from_tensor(codes)
    if isinstance(getattr(codes, "dtype", None), np.dtype):
        codes = codes.toarray() if hasattr(codes, "toarray") else np.asarray(codes)
        if codes.ndim == 2 and codes.dtype.kind in "biuf":
            return _from_matrix(codes, n_bits, is_stated)
        if codes.ndim == 1 and codes.dtype in (np.int64, np.uint64) and n_bits in (None, 64):
            return codes.astype(">u8").view(np.uint8).reshape(-1, 8), 64
    if isinstance(codes, str | bytes) or not np.iterable(codes):
        raise InputError(f"codes must hold one code a row, not {codes!r:.80}.")
    rows = codes.to_pylist() if hasattr(codes, "to_pylist") else list(codes)
    first = rows[0] if rows else 0
    if not isinstance(first, _WHOLE_CODES):
        rows = [row if isinstance(row, _WHOLE_CODES) else _as_array(row) for row in rows]
        first = rows[0]
        forms = {(row.shape, row.dtype) if isinstance(row, np.ndarray) else None for row in rows}
        if len(forms) == 1 and np.ndim(first) == 1 and first.dtype.kind in "biuf":
            return _from_matrix(np.array(rows), n_bits, is_stated)
    texts = [row for row in rows if isinstance(row, str)]
    # Among 0/1 strings, a short one is a mistake and not hex.
    is_binary = isinstance(first, str) and n_bits in (None, len(first)) and not any(text.strip("01") for text in texts)
    hexadecimal = not is_binary
    # One 64-bit hash in 2,000 has no letter. As in a text file, the other rows show that it is hex.
    digits_are_hex = decimal and any(map(_HEX_WITH_A_LETTER.fullmatch, texts))
    n_bits = n_bits or _checked_width(_width_of(first, hexadecimal))
    result = np.empty((len(rows), (n_bits + 7) // 8), np.uint8)
    for number, code in enumerate(rows):
        if code is None:
            raise InputError.in_row(number, "has no code.")
        is_hex = digits_are_hex and isinstance(code, str) and code.isdigit()
        try:
            result[number] = bits.as_code(code, n_bits, hexadecimal, decimal and hexadecimal and not is_hex)
        except InputError as error:
            raise InputError.in_row(number, f": {error}") from None
    return result, n_bits


def _as_array(code: Any) -> Any:
    """Rows such as model.transform(X[:1]) have a leading axis, and a tensor may hold a single int."""
    values = bits.as_array(code)
    return values.item() if not values.ndim else values[0] if values.shape[:-1] == (1,) else values


def _width_of(code: Any, hexadecimal: bool) -> int:
    if isinstance(code, str):
        return len(bits.without_hex_mark(code)) * (4 if hexadecimal else 1)
    if isinstance(code, np.ndarray):
        return code.size * (8 if code.dtype == np.uint8 else 1)
    return 8 * len(code) if isinstance(code, bytes | bytearray | memoryview) else 64


def _checked_width(n_bits: int) -> int:
    if not 1 <= n_bits <= MAX_BITS:
        raise InputError.in_row(0, f"has a code of {n_bits:,} bits, but the width must be 1 to {MAX_BITS:,}.")
    return n_bits


def _from_matrix(matrix: Any, n_bits: int | None, is_stated: bool) -> tuple[Codes, int]:
    width = matrix.shape[1]
    is_binary = matrix.dtype == np.uint8 and matrix.max(initial=0) == 1
    if matrix.dtype != np.uint8 or (n_bits == width and (width > 1 or is_binary)):
        for row in np.flatnonzero(~bits.are_bits(matrix)):
            fault = "has bits that are neither all 0 or 1, nor all -1 or 1."
            raise InputError.in_row(row, fault, hint="Packed codes must be uint8.")
        if n_bits not in (None, width):
            raise InputError.in_row(0, f"has {width} bits, not {n_bits}.")
        return bits.pack(matrix), _checked_width(width)
    if n_bits is not None and width != (n_bits + 7) // 8:
        raise InputError.in_row(0, f"has a code of {width} bytes, not of {n_bits} bits.")
    # Bytes that are all 0 or 1 are probably unpacked bits. One packed code of a known width may look so by chance.
    if is_binary and not is_stated and (n_bits is None or len(np.unique(matrix[matrix.any(axis=1)], axis=0)) > 1):
        raise InputError(
            "The codes hold only 0 and 1, so they may be packed or not.",
            hint=f"Give --bits (n_bits= in Python): {width} for one bit a column, {8 * width} for packed bytes.",
        )
    n_bits = _checked_width(n_bits or 8 * width)
    for row in np.flatnonzero(matrix[:, -1] & (0xFF >> (n_bits % 8 or 8))):
        raise InputError.in_row(row, f"has a bit set after the {n_bits} of a code.")
    return matrix, n_bits
