"""Binary codes in NumPy: packing, conversions and Hamming distance.

A packed code is a uint8 array. Its first bit is the highest bit of its first byte and the first bit in SQL.
Bits that only fill up the last byte are 0.

Whatever takes packed codes also takes one value a bit: booleans, 0 and 1, -1 and 1, or an `ImageHash`.
"""

import re
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError
from .limits import whole_number
from .vectors import from_tensor

Codes = NDArray[np.uint8]

HEX_MARKS = ("0x", "0X", "\\x", "\\X", "x", "X")

_BLOCK_VALUES = 1 << 22


def pack(bits: ArrayLike) -> Codes:
    """Pack bits of shape (..., C) into codes of shape (..., ceil(C/8)). A bit is 0 or 1, or else -1 or 1."""
    values = as_array(bits)
    if not values.ndim or values.dtype.kind not in "biufO" or (values.dtype != bool and not are_bits(values).all()):
        raise InputError("Bits must be an array of 0 and 1, or of -1 and 1.", hint="Packed codes must be uint8.")
    return np.packbits(values if values.dtype == bool else values == 1, axis=-1)


def are_bits(values: NDArray[Any]) -> Any:
    """Whether each row holds only 0 and 1, or only -1 and 1."""
    ones = values == 1
    return (ones | (values == 0)).all(axis=-1) | (ones | (values == -1)).all(axis=-1)


def unpack(codes: ArrayLike, n_bits: int | None = None) -> Codes:
    """Unpack codes of shape (..., ceil(C/8)) into 0/1 values of shape (..., C)."""
    packed, n_bits = _packed(codes, n_bits)
    return np.unpackbits(packed, axis=-1, count=n_bits)


def as_packed(codes: ArrayLike, n_bits: int | None = None) -> Codes:
    """Return packed codes as a uint8 array, refusing any that are not `n_bits` long."""
    return _packed(codes, n_bits)[0]


def as_array(codes: Any) -> NDArray[Any]:
    """Return a code, or a list of codes, as an array of the bits or bytes that it holds."""
    if type(codes) is np.ndarray and codes.dtype != object:
        return codes
    if isinstance(getattr(codes, "hash", None), np.ndarray):  # an ImageHash
        return codes.hash.ravel()
    if hasattr(codes, "to_numpy"):  # pgvector's Bit, or a column of a data frame
        codes = codes.to_numpy()
    is_sequence = isinstance(codes, list | tuple) or (isinstance(codes, np.ndarray) and codes.ndim > 0)
    if is_sequence and len(codes) and not np.isscalar(codes[0]):
        codes = [as_array(code) for code in codes]
    try:
        return np.asarray(from_tensor(codes))
    except ValueError:
        raise InputError("The rows have different lengths.") from None


def as_code(code: Any, n_bits: int, hexadecimal: bool = False, decimal: bool = False) -> Codes:
    """Pack one code given as a packed array, its bits, bytes, text or an int. Nothing is padded or cut.

    Text is a 0/1 string, or hex after 0x. With `hexadecimal`, hex needs no mark. With `decimal`, it may be a number.
    """
    if isinstance(code, str):
        return _text_code(code, n_bits, hexadecimal, decimal)
    if isinstance(code, Integral) and not isinstance(code, bool):
        return from_int(int(code), n_bits)
    return _one_code(code, n_bits)[0]


def as_text(code: Any, n_bits: int) -> str | None:
    """The 0/1 string that a column of `bit(n_bits)` takes for a code in any form. None stays None."""
    return None if code is None else to_string(as_code(code, n_bits, hexadecimal=True), n_bits)


def from_string(text: str) -> Codes:
    """Pack a string of 0 and 1."""
    if not isinstance(text, str) or not re.fullmatch("[01]+", text):
        raise InputError(f"A code string holds only 0 and 1, got {text!r:.80}. For hex, use bits.from_hex.")
    return np.packbits(np.frombuffer(text.encode(), np.uint8) & 1)


def to_string(code: ArrayLike, n_bits: int | None = None) -> str:
    """Write one packed code as 0 and 1, as SQL's `bit` type does."""
    return (unpack(*_one_code(code, n_bits)) + ord("0")).tobytes().decode()


def from_hex(text: str) -> Codes:
    """Pack hex digits of either case, four bits each, leading zeros included."""
    if not isinstance(text, str) or not re.fullmatch("[0-9a-fA-F]+", text):
        raise InputError(f"A hex code holds only 0-9 and a-f, got {text!r:.80}.")
    return np.frombuffer(bytes.fromhex(text + "0" * (len(text) % 2)), np.uint8)


def without_hex_mark(text: str) -> str:
    """The digits of hex that may begin with a mark such as 0x."""
    return text[1 if text[0] in "xX" else 2 :] if text.startswith(HEX_MARKS) else text


def to_hex(code: ArrayLike, n_bits: int | None = None) -> str:
    """Write one packed code as lower-case hex."""
    packed, n_bits = _one_code(code, n_bits)
    return packed.tobytes().hex()[: None if n_bits is None else (n_bits + 3) // 4]


def from_int(value: int, n_bits: int = 64) -> Codes:
    """Pack an integer, highest bit first. At 64 bits a negative one is two's complement, as in `bigint`."""
    if n_bits > 64:
        raise InputError(f"An int stands for at most 64 bits, but the code has {n_bits}.")
    n_bits = whole_number("n_bits", n_bits, 1, 64)
    value = whole_number(f"A code of {n_bits} bits", value, -(1 << 63) if n_bits == 64 else 0, (1 << n_bits) - 1)
    aligned = (value % (1 << n_bits)) << (-n_bits % 8)
    return np.frombuffer(aligned.to_bytes((n_bits + 7) // 8), np.uint8)


def to_int(code: ArrayLike, n_bits: int | None = None) -> int:
    """Read one packed code as an unsigned integer."""
    packed, n_bits = _one_code(code, n_bits)
    return int.from_bytes(packed.tobytes()) >> (-(n_bits or 0) % 8)


def hamming(queries: ArrayLike, codes: ArrayLike) -> NDArray[np.int32]:
    """Count the differing bits of packed codes: shape (len(queries), len(codes))."""
    left, n_bits = _packed(queries, None)
    left, right = np.atleast_2d(left, as_packed(codes, n_bits))
    if left.shape[-1] != right.shape[-1]:
        raise InputError(f"Cannot compare codes of {left.shape[-1]} and {right.shape[-1]} bytes.")
    return weighted_hamming(left, right, np.ones(8 * left.shape[-1], np.uint8))


def weighted_hamming(queries: ArrayLike, codes: ArrayLike, weights: ArrayLike) -> NDArray[Any]:
    """Sum each query's `weights` (len(queries), C) over the differing bits: shape (len(queries), len(codes)).

    Weights of shape (C,) serve every query. Whole-number weights give int32 distances, others float64.
    """
    given = np.atleast_2d(as_array(weights))
    if given.dtype.kind not in "biuf" or not np.isfinite(given).all():
        raise InputError("Weights must be finite numbers.")
    n_bits = given.shape[-1]
    query_bits = np.atleast_2d(unpack(queries, n_bits))
    rows = np.atleast_2d(as_packed(codes, n_bits))
    if max(given.ndim, query_bits.ndim, rows.ndim) > 2 or len(given) not in (1, len(query_bits)):
        raise InputError(
            f"Queries of shape {as_array(queries).shape}, codes of shape {rows.shape} and weights of shape "
            f"{given.shape} do not fit together."
        )
    whole = given.dtype.kind != "f"
    largest = np.abs(given, dtype=np.float64).sum(axis=1).max(initial=0)
    if whole and largest >= 1 << 31:
        raise InputError("Whole-number weights must add up to less than 2^31. Pass larger ones as floats.")
    # float32 sums whole numbers exactly up to 2^24, and a matrix product beats a popcount loop.
    factors: NDArray[Any] = given.astype(np.float32 if whole and largest < 1 << 24 else np.float64)
    on_ones = factors * query_bits
    on_zeros = factors - on_ones
    distances = np.empty((len(query_bits), len(rows)), np.int32 if whole else np.float64)
    step = max(1, _BLOCK_VALUES // max(n_bits, len(query_bits), 1))
    for start in range(0, len(rows), step):
        row_bits = unpack(rows[start : start + step], n_bits).astype(factors.dtype).T
        if whole:
            distances[:, start : start + step] = (on_zeros - on_ones) @ row_bits + on_ones.sum(axis=1, keepdims=True)
        else:  # with fractions, that shorter form leaves equal codes a rounding error apart
            distances[:, start : start + step] = on_zeros @ row_bits + on_ones @ (1 - row_bits)
    return distances


def _text_code(text: str, n_bits: int, hexadecimal: bool, decimal: bool) -> Codes:
    """`text_code` in sql/search/code_forms.sql follows the same rules."""
    if text.startswith(HEX_MARKS):
        digits = without_hex_mark(text)
        if 4 * len(digits) != n_bits:
            raise InputError(f"Expected a code of {n_bits} bits, got {4 * len(digits)}.")
        return from_hex(digits)
    if len(text) == n_bits or (len(text) == n_bits + 1 and text[0] in "bB"):
        return from_string(text[-n_bits:])
    if decimal and re.fullmatch(r"\s*[+-]?[0-9]{1,99}\s*", text, re.ASCII):
        # Below 10, hex and decimal agree.
        if len(text) == 16 and text.isdigit() and int(text) > 9:
            raise InputError(
                f"The code {text} could be hex or decimal.", hint=f"Write 0x{text} for hex, or +{text} for decimal."
            )
        return from_int(int(text), n_bits)
    if hexadecimal and 4 * len(text) == n_bits:
        return from_hex(text)
    raise InputError(f"Expected a code of {n_bits} bits, got a string of {len(text)} characters.")


def _packed(codes: Any, n_bits: int | None) -> tuple[Codes, int | None]:
    """Packed codes, and their number of bits if it is given or their form tells it.

    Only uint8 can be packed or not. Its length decides, never its values: any bytes, even 0 and 1, are some code's.
    """
    values = as_array(codes)
    if values.ndim == 0:
        raise InputError(f"Expected a packed uint8 array or one value a bit, got {codes!r:.80}.")
    width = values.shape[-1]
    if values.dtype != np.uint8 or (width == n_bits and (width > 1 or values.max(initial=0) <= 1)):
        packed = pack(values)
        if n_bits not in (None, width):
            raise InputError(f"Expected a code of {n_bits} bits, got {width}.", hint="Packed codes must be uint8.")
        return packed, width
    if n_bits is not None:
        if width != (n_bits + 7) // 8:
            raise InputError(f"Expected a code of {n_bits} bits, got {width} bytes.")
        if n_bits % 8 and (values[..., -1] & (0xFF >> n_bits % 8)).any():
            raise InputError(f"Expected a code of {n_bits} bits, but a later bit is set.")
    return values, n_bits


def _one_code(code: Any, n_bits: int | None) -> tuple[Codes, int | None]:
    if isinstance(code, bytes | bytearray | memoryview):
        code = np.frombuffer(bytes(code), np.uint8)
        if n_bits is not None and len(code) != (n_bits + 7) // 8:
            raise InputError(f"Expected a code of {n_bits} bits, got {len(code)} bytes.")
    packed, n_bits = _packed(code, n_bits)
    if packed.size != packed.shape[-1]:
        raise InputError(f"Expected one code, got {packed.size // packed.shape[-1]}.")
    return packed.ravel(), n_bits
