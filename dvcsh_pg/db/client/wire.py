"""Values as they travel to and from PostgreSQL."""

import struct
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from psycopg import ProgrammingError, postgres, pq
from psycopg.adapt import Dumper, PyFormat, Transformer

from ... import bits
from ...bits import Codes
from ...errors import InputError
from ...vectors import Floats
from .adapters import ADAPTERS

REAL_OID = postgres.types["float4"].oid
VARBIT_OID = postgres.types["varbit"].oid

_TEXT = Transformer(ADAPTERS)
_LENGTH = struct.Struct(">i")
_ARRAY_HEADER = struct.Struct(">5i")
_ELEMENTS = {size: np.dtype([("length", ">i4"), ("value", f">f{size}")]) for size in (4, 8)}


class Ready(bytes):
    """A parameter in the binary form of the type `oid`."""

    oid: ClassVar[int]


class BitString(Ready):
    oid = VARBIT_OID


class BitStrings(Ready):
    oid = postgres.types["varbit"].array_oid


class Reals(Ready):
    oid = postgres.types["float4"].array_oid


class Integer(Ready):
    oid = postgres.types["int4"].oid


class Double(Ready):
    oid = postgres.types["float8"].oid


class Untyped(Ready):
    """In the binary form of whatever type the statement casts it to."""

    oid = 0


def double(value: float) -> Double:
    return Double(struct.pack(">d", value))


def integer(value: int) -> Integer:
    return Integer(_LENGTH.pack(value))


def bit_string(packed: Codes, n_bits: int) -> BitString:
    return BitString(_LENGTH.pack(n_bits) + packed.tobytes())


def bit_strings(packed: Codes, n_bits: int) -> BitStrings:
    header = _ARRAY_HEADER.pack(1, 0, VARBIT_OID, len(packed), 1)
    return BitStrings(header + with_lengths(bit_rows(packed, n_bits)).tobytes())


def reals(values: Floats) -> Reals:
    return Reals(_ARRAY_HEADER.pack(1, 0, REAL_OID, len(values), 1) + _elements(values, 4).tobytes())


def as_text(value: BitString | Reals | Double) -> str:
    """A parameter in its text form."""
    if isinstance(value, Double):
        return repr(struct.unpack(">d", value)[0])
    if isinstance(value, BitString):
        return f"{int.from_bytes(value[4:]):0{8 * len(value) - 32}b}"[: _LENGTH.unpack_from(value)[0]]
    # Nine digits tell every float32 from its neighbours.
    numbers = np.frombuffer(value, _ELEMENTS[4], offset=_ARRAY_HEADER.size)["value"].tolist()
    return "{" + ",".join(["%.9g"] * len(numbers)) % tuple(numbers) + "}"


def bit_rows(packed: Codes, n_bits: int) -> Codes:
    """Each code in the binary form of `bit`, one row of bytes each."""
    return prefixed(_LENGTH.pack(n_bits), packed)


def bit_texts(packed: Codes, n_bits: int) -> list[str]:
    """Each code in the text form of `bit`: as hex where that fits, since it is a quarter as long."""
    if n_bits % 8:
        return (bits.unpack(packed, n_bits) + ord("0")).view(f"S{n_bits}").ravel().astype(str).tolist()
    return ("x" + packed.tobytes().hex(" ", n_bits // 8).replace(" ", " x")).split() if len(packed) else []


def array_rows(values: Floats, array_type: str) -> Codes:
    """Each row in the binary form of `real[]` or `float8[]`."""
    size = 4 if array_type == "real[]" else 8
    header = _ARRAY_HEADER.pack(1, 0, postgres.types[f"float{size}"].oid, values.shape[1], 1)
    return prefixed(header, _elements(values, size).view(np.uint8).reshape(len(values), -1))


def with_lengths(rows: Codes) -> Codes:
    return prefixed(_LENGTH.pack(rows.shape[1]), rows)


def prefixed(prefix: bytes, rows: Codes) -> Codes:
    return np.hstack([np.broadcast_to(np.frombuffer(prefix, np.uint8), (len(rows), len(prefix))), rows])


def _elements(values: Floats, size: int) -> Any:
    elements = np.empty(values.shape, _ELEMENTS[size])
    elements["length"] = size
    elements["value"] = values
    return elements


def literal(value: Any) -> str:
    """A value in PostgreSQL's text form. Sent as a string, the server reads it in whatever type it expects."""
    if isinstance(value, str):
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) is int:
        return str(value)
    if isinstance(value, bytes | memoryview):
        return "\\x" + value.hex()
    if type(value) is list and all(type(item) is int for item in value):
        return "{" + ",".join(map(str, value)) + "}"
    if isinstance(value, tuple | list):
        value = tuple(literals(value)) if isinstance(value, tuple) else literals(value)
    try:
        return bytes(_TEXT.get_dumper(value, PyFormat.TEXT).dump(value) or b"").decode()
    except ProgrammingError:
        raise InputError(f"PostgreSQL has no type for {value!r:.80}.") from None


def literals(values: Iterable[Any]) -> list[str | None]:
    return [None if value is None else literal(value) for value in values]


class _Verbatim(Dumper):
    format = pq.Format.BINARY

    def dump(self, obj: bytes) -> bytes:
        return obj


for _kind in Ready.__subclasses__():
    ADAPTERS.register_dumper(_kind, type("Dumper", (_Verbatim,), {"oid": _kind.oid}))
