"""Reads the user's rows in batches, and turns their values into arrays."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ... import bits
from ...errors import Error, InputError
from ...limits import MAX_BITS, MAX_DIMENSIONS
from ..catalog.definition import Definition, Source
from ..catalog.templates import MAX_KEY_BYTES, ident, sql
from ..client.steps import Compute, Operation, Query, T, atomic, run, value

SEE_ALL = "Give the role a policy FOR SELECT USING (true), or BYPASSRLS."

_BATCH_VALUES = 1 << 21
_MAX_BATCH_ROWS = 20_000
_ARRAY_HEADER_BYTES = 20


class Counts(NamedTuple):
    """The rows that have a value, those among them that have labels, and the rows without a value."""

    rows: int
    labelled: int
    nulls: int


@dataclass
class Rows:
    """A batch, split into the rows that can be indexed and the others."""

    keys: list[str]
    # float32 vectors, or packed codes.
    values: Any
    # The whole fetched row of each of `keys`: the key, the raw value, and any further columns.
    fetched: list[Any]
    # The fetched row and the reason, for each row that cannot be indexed.
    faults: list[tuple[Any, str]]

    def raise_on_fault(self, table: str) -> None:
        for row, reason in self.faults:
            raise InputError(f"The row with key {row[0]:.200} of table {table} cannot be indexed: {reason}.")


class Reader:
    """Reads values of `width` dimensions, or bits."""

    def __init__(self, definition: Definition, width: int) -> None:
        self.definition = definition
        self.width = width
        self.batch_rows = min(_MAX_BATCH_ROWS, _BATCH_VALUES // (width if definition.learned else 1 + width // 8))

    def each_batch(
        self,
        handle: Callable[[Rows], Operation[None]],
        relation: str,
        columns: Sequence[str] = (),
        condition: str = "true",
    ) -> Operation[None]:
        """Call `handle` on the rows that have a value, in key order. Each batch is a short transaction."""
        first, later = (
            self.definition.sql("rows.batch", relation=relation, columns=columns, condition=condition, resume=resume)
            for resume in (False, True)
        )

        def one_batch(query: Query) -> Operation[list[Any]]:
            fetched = yield query
            yield from handle((yield Compute(lambda: self.decode(fetched))))
            return fetched[self.batch_rows - 1 :]

        composite = self.definition.key.composite
        query = Query(first, (self.batch_rows,), binary=True)
        while last := (yield from with_reading_settings(self.definition, one_batch(query))):
            query = Query(later, (self.batch_rows, last[0][-1] if composite else [last[0][0]]), binary=True)

    def decode(self, fetched: list[Any]) -> Rows:
        kind = self.definition.value_kind
        noun = "dimensions" if self.definition.learned else "bits"
        good, faults = [], []
        measure = _WIDTHS[kind]
        check_keys = self.definition.key.can_be_long
        for row in fetched:
            too_long = check_keys and len(row[0].encode()) > MAX_KEY_BYTES
            width = f"its key is longer than {MAX_KEY_BYTES} bytes" if too_long else measure(row[1])
            if width == self.width:
                good.append(row)
            else:
                faults.append((row, width if isinstance(width, str) else f"expected {self.width} {noun}, got {width}"))
        values = self._stack([row[1] for row in good])
        if self.definition.learned and not (finite := np.isfinite(values).all(axis=1)).all():
            reason = "it holds NaN, infinity or a value too large for float32"
            faults += [(good[place], reason) for place in np.flatnonzero(~finite)]
            good, values = [good[place] for place in np.flatnonzero(finite)], values[finite]
        return Rows([row[0] for row in good], values, good, faults)

    def _stack(self, raws: list[bytes]) -> Any:
        kind, count = self.definition.value_kind, len(raws)
        if kind in ("vector", "halfvec"):
            layout = [("header", "V4"), ("x", ">f4" if kind == "vector" else ">f2", (self.width,))]
            return np.frombuffer(b"".join(raws), layout)["x"].astype(np.float32)
        if self.definition.value_is_array:
            element = np.dtype([("length", ">i4"), ("value", ">f4" if kind == "real[]" else ">f8")])
            arrays = np.frombuffer(
                b"".join(raws), [("header", f"V{_ARRAY_HEADER_BYTES}"), ("x", element, (self.width,))]
            )
            with np.errstate(over="ignore"):
                return arrays["x"]["value"].astype(np.float32)
        if kind == "hex":
            raws = [bits.from_hex(raw.decode()).tobytes() for raw in raws]
        skipped = 4 if kind == "bit" else 0
        return np.frombuffer(b"".join(raws), np.uint8).reshape(count, skipped + (self.width + 7) // 8)[:, skipped:]


def with_reading_settings(definition: Definition, operation: Operation[T]) -> Operation[T]:
    """Run `operation` so that keys survive the trip as text, and rows are found by their indexes."""
    return atomic(
        operation,
        row_security="on",
        search_path=", ".join(["pg_catalog", *(ident(part.operators) for part in definition.key.parts)]),
        DateStyle="ISO",
        extra_float_digits="3",
        xmloption="content",
        # Statistics say nothing of rows just loaded or queued.
        enable_seqscan="off",
        enable_sort="off",
        jit="off",
    )


def by_name(definition: Definition, source: Source, bounds: str | None = None) -> str:
    """The user's table as a relation (id, value, labels, scope, lot), which can be read before the index exists."""
    return definition.sql("rows.table", source=source, bounds=bounds)


def count_rows(definition: Definition, source: Source) -> Operation[Counts]:
    query = Query(definition.sql("rows.counts", relation=by_name(definition, source)))
    return Counts(*(yield from atomic(run(query), row_security="on"))[0])


def hides_rows(source: Source) -> Operation[bool]:
    """Whether policies can hide rows of the table from this role."""
    return value(sql("catalog.hides_rows"), source.described.oid)


def require_every_row(source: Source) -> Operation[None]:
    """A hidden row would be taken for a deleted one. The answer holds for as long as the table is locked."""
    if (yield from hides_rows(source)):
        raise Error(
            "Row-level security may hide rows of the table from this role, and the index has to cover them all.",
            sqlstate="42501",
            hint=SEE_ALL,
        )


def usual_width(definition: Definition, source: Source) -> Operation[int]:
    """The number of dimensions, or bits, that most of the first rows have."""
    text = definition.sql(
        "rows.batch", relation=by_name(definition, source), columns=(), condition="true", resume=False
    )
    fetched = yield Query(text, (201,), binary=True)
    width = commonest_width(definition, [row[1] for row in fetched])
    if isinstance(width, str):
        Rows([], None, [], [(fetched[0], width)]).raise_on_fault(source.described.sql)
    return int(width)


def commonest_width(definition: Definition, raws: Sequence[bytes]) -> int | str:
    """Of values in their binary form. If none can be used, the reason for the first."""
    widths = [_WIDTHS[definition.value_kind](raw) for raw in raws]
    limit, noun = (MAX_DIMENSIONS, "dimensions") if definition.learned else (MAX_BITS, "bits")
    usable = Counter(width for width in widths if isinstance(width, int) and 1 <= width <= limit)
    if not usable:
        return widths[0] if isinstance(widths[0], str) else f"it has {widths[0]:,} {noun}, not 1 to {limit:,}"
    return usable.most_common(1)[0][0]


def _array_width(raw: bytes) -> int | str:
    if raw[3] > 1:
        return "it is an array of more than one dimension"
    return "it holds a NULL" if raw[7] else int.from_bytes(raw[12:16])


def _hex_width(raw: bytes) -> int | str:
    return 4 * len(raw) if re.fullmatch(b"[0-9a-fA-F]*", raw) else "it is not hexadecimal"


# From a value's binary form to its width, or to the reason that it has none.
_WIDTHS: dict[str, Callable[[bytes], int | str]] = {
    "real[]": _array_width,
    "float8[]": _array_width,
    "vector": lambda raw: int.from_bytes(raw[:2]),
    "halfvec": lambda raw: int.from_bytes(raw[:2]),
    "bit": lambda raw: int.from_bytes(raw[:4]),
    "int8": lambda raw: 64,
    "bytea": lambda raw: 8 * len(raw),
    "hex": _hex_width,
}
