"""Values in the binary form of COPY, and as text."""

import json
import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from ... import bits
from ...bits import Codes
from ...errors import InputError
from ...inputs.batches import Values
from ...vectors import Floats
from ..catalog.tables import CODE_KINDS, VECTOR_KINDS, Column
from ..catalog.templates import ident, sql
from ..client import wire
from ..client.steps import Operation, Query

# Gives each of some rows' length and bytes: as a matrix where all have one length, else as a list.
Fields = Callable[[slice], Codes | list[bytes]]

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_NULL = b"\xff" * 4
_LENGTH = struct.Struct(">i")
_INTEGERS = {"int2": ">i2", "int4": ">i4", "int8": ">i8"}
_CHUNK_BYTES = 1 << 17


def chunks(columns: Sequence[Fields], size: int) -> Iterator[bytes]:
    """The stream in small pieces, so that the server works on one while the next is made."""
    count = struct.pack(">h", len(columns))
    yield _HEADER
    start, step = 0, 8
    while start < size:
        parts = [fields(slice(start, start + step)) for fields in columns]
        if any(isinstance(part, list) for part in parts):
            chunk = b"".join(chain.from_iterable(zip(repeat(count), *map(_listed, parts))))
        else:
            chunk = wire.prefixed(count, np.hstack(parts)).tobytes()
        yield chunk
        start, step = start + step, max(1, step * _CHUNK_BYTES // len(chunk))
    yield _TRAILER


def vector_fields(vectors: Floats, column: Column) -> Fields:
    kind = column.kind(VECTOR_KINDS)
    if kind.endswith("[]"):
        return lambda rows: wire.with_lengths(wire.array_rows(vectors[rows], kind))
    if kind == "halfvec" and np.abs(vectors).max() >= 65520:
        raise InputError("A value is too large for halfvec.")
    size, dimensions = 4 if kind == "vector" else 2, vectors.shape[1]
    header = struct.pack(">iHH", 4 + size * dimensions, dimensions, 0)
    return lambda rows: wire.prefixed(header, vectors[rows].astype(f">f{size}", order="C").view(np.uint8))


def code_fields(codes: Codes, n_bits: int, column: Column) -> Fields:
    kind = column.kind(CODE_KINDS)
    if kind == "hex":
        digits = np.frombuffer(codes.tobytes().hex().encode(), np.uint8).reshape(len(codes), -1)
        codes = digits[:, : n_bits // 4]
    return wire.with_lengths(wire.bit_rows(codes, n_bits) if kind == "bit" else codes).__getitem__


def plain_fields(values: Values, column: Column) -> Operation[Fields]:
    if column.type_name in _INTEGERS and (fields := _integer_fields(values, _INTEGERS[column.type_name])):
        return fields
    if column.type_name == "float8" and all(type(value) is float for value in values):
        return _fixed(np.array(values, ">f8")).__getitem__
    texts = plain_texts(values, column)
    distinct = list({text for text in texts if text is not None})
    sent = yield Query(sql("ingest.binary_forms", column=column), (distinct,), binary=True)
    known: dict[str | None, bytes] = {
        text: _LENGTH.pack(len(raw)) + raw for text, (raw,) in zip(distinct, sent, strict=True)
    }
    return [known.get(text, _NULL) for text in texts].__getitem__


def code_texts(codes: Codes, n_bits: int, column: Column) -> list[str]:
    kind = column.kind(CODE_KINDS)
    if kind == "int8":
        return [str(int.from_bytes(code.tobytes(), signed=True)) for code in codes]
    if kind == "bit":
        return [bits.to_string(code, n_bits) for code in codes]
    return ["\\x" * (kind == "bytea") + bits.to_hex(code, n_bits) for code in codes]


def plain_texts(values: Values, column: Column) -> list[str | None]:
    values = values.tolist() if isinstance(values, np.ndarray) else values
    return [None if value is None else _text(value, column) for value in values]


def _text(value: Any, column: Column) -> str:
    type_name = column.type_name.removeprefix("_")
    if column.category == "A":
        return wire.literal([_element(item, type_name) for item in (value if isinstance(value, list) else [value])])
    if type_name in ("vector", "halfvec") and isinstance(value, list):
        return str(value)
    if isinstance(value := _element(value, type_name), list):
        raise InputError(f"Column {ident(column.name)} of type {column.declared} cannot hold {value!r:.80}.")
    return wire.literal(value)


def _element(value: Any, type_name: str) -> Any:
    if isinstance(value, dict) or (type_name in ("json", "jsonb") and not isinstance(value, str | None)):
        return json.dumps(value, default=wire.literal)
    # Whole numbers become floats beside a NaN.
    return int(value) if type_name in _INTEGERS and isinstance(value, float) and value.is_integer() else value


def _integer_fields(values: Values, dtype: str) -> Fields | None:
    """None if some value does not fit, which the server then explains."""
    missing = []
    if isinstance(values, list):
        if not set(map(type, values)) <= {int, type(None)}:
            return None
        missing = [row for row, value in enumerate(values) if value is None]
        values = np.array([value or 0 for value in values])
    if values.dtype != np.int64 or ((narrowed := values.astype(dtype)) != values).any():
        return None
    if not missing:
        return _fixed(narrowed).__getitem__
    fields = _listed(_fixed(narrowed))
    for row in missing:
        fields[row] = _NULL
    return fields.__getitem__


def _fixed(values: Any) -> Codes:
    return wire.with_lengths(values.view(np.uint8).reshape(len(values), -1))


def _listed(fields: Codes | list[bytes]) -> list[bytes]:
    if isinstance(fields, list):
        return fields
    return np.ascontiguousarray(fields).view(f"V{fields.shape[1]}").ravel().tolist()
