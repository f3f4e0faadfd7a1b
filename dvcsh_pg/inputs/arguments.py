"""The arguments of `Database.ingest`, as a stream of batches."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..extras import require
from .batches import Batch, block_rows
from .frames import Frame, Splitter, from_arrow, from_pandas
from .roles import Choice

_ARGUMENTS = ("X", "labels", "ids", "codes", "columns")


def batches(given: Batch, vector: str | Sequence[str] | None, skip: Sequence[str]) -> Iterator[Batch]:
    """`given` holds the arguments as they came: where X has named columns, a string names one of them."""
    names = {name: value for name in ("ids", "labels", "codes") if isinstance(value := getattr(given, name), str)}
    choice = Choice(vector, n_bits=given.n_bits, skip=[skip] if isinstance(skip, str) else skip, **names)
    whole = replace(given, **dict.fromkeys(names))  # type: ignore[arg-type]
    parts = [whole]
    if _is_stream(given.X):
        if any(getattr(whole, name) is not None for name in _ARGUMENTS[1:]):
            raise InputError("Each batch brings its own labels, ids, codes and columns.", hint="Yield dicts of them.")
        parts = (_as_batch(item, given.n_bits) for item in given.X)  # type: ignore[assignment]
    splitter = Splitter(choice)
    for part in parts:
        if _has_columns(part.X):
            yield from _with_values(part, map(splitter.batch, _frames(part.X)))
        elif names or vector is not None or skip:
            raise InputError(
                f"{next(iter(names), 'skip' if skip else 'vector')} names a column, but X has no named columns.",
                hint="Pass a data frame, or one value a row.",
            )
        else:
            yield part
    splitter.finish()


def _has_columns(X: Any) -> bool:
    return hasattr(X, "columns") or hasattr(X, "read_next_batch")


def _is_stream(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return bool(X) and (isinstance(X[0], Batch | Mapping) or len(getattr(X[0], "shape", ())) == 2)
    return hasattr(X, "__next__") and not _has_columns(X)


def _as_batch(item: Any, n_bits: int | None) -> Batch:
    if isinstance(item, Batch):
        return item
    if isinstance(item, Mapping):
        for name in item.keys() - _ARGUMENTS:
            raise InputError(f"A batch has the key {name!r}, but may have only {', '.join(_ARGUMENTS)}.")
        return Batch(**item, n_bits=n_bits)
    if isinstance(item, tuple) and len(item) == 2:
        return Batch(item[0], item[1], n_bits=n_bits)
    return Batch(item, n_bits=n_bits)


def _frames(X: Any) -> Iterator[Frame]:
    if hasattr(X, "iloc"):
        step = block_rows(max(X.shape[1], 256))
        return (from_pandas(X.iloc[start : start + step]) for start in range(0, len(X), step))
    reader = require("pyarrow", "files").RecordBatchReader.from_stream(X)
    step = block_rows(max(len(reader.schema), 256))
    return (from_arrow(batch.slice(start, step)) for batch in reader for start in range(0, len(batch), step))


def _with_values(given: Batch, parts: Iterator[Batch]) -> Iterator[Batch]:
    """Join the parts of a frame with the values that were passed beside it."""
    beside = {name: value for name in ("labels", "ids", "codes") if (value := getattr(given, name)) is not None}
    further = dict(given.columns or {})
    for values in (beside, further):
        values.update({name: list(value) for name, value in values.items() if hasattr(value, "__next__")})
    start = 0
    for part in parts:
        rows = slice(start, start + len(part.codes if part.X is None else part.X))
        columns = {**(part.columns or {}), **{name: _cut(values, rows) for name, values in further.items()}}
        yield replace(part, columns=columns, **{name: _cut(values, rows) for name, values in beside.items()})
        start = rows.stop
    for name, values in (beside | further).items():
        if (size := values.shape[0] if hasattr(values, "shape") else len(values)) != start:
            raise InputError(
                f"Every column needs one value a row, but there are {size:,} for {name} and {start:,} rows."
            )


def _cut(values: Any, rows: slice) -> Any:
    if not hasattr(values, "__getitem__"):
        raise InputError(f"Expected a column's name or one value a row, not {values!r:.80}.")
    return getattr(values, "iloc", values)[rows]
