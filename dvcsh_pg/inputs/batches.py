"""What `ingest` is given, checked and cut into blocks of bounded size."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .. import vectors
from ..bits import Codes
from ..errors import InputError
from ..label_forms import is_missing, label_rows
from ..vectors import Floats
from .codes import packed

KEY, VECTOR, CODE, LABEL = "id", "embedding", "code", "label"

# An array of whole numbers, or Python values with None for NULL.
Values = Any

_BLOCK_VALUES = 1 << 21
_MAX_BLOCK_ROWS = 16_384


@dataclass(frozen=True)
class Batch:
    """Some rows, in the forms that `Database.ingest` takes, and what their reader knows of them."""

    X: Any = None
    labels: Any = None
    ids: Iterable[Any] | None = None
    codes: Any = None
    n_bits: int | None = None
    columns: Mapping[str, Any] | None = None
    # The SQL types of columns whose values come as text.
    types: Mapping[str, str] = field(default_factory=dict)
    # What the source calls the columns that became KEY, VECTOR, CODE and LABEL.
    origins: Mapping[str, str] = field(default_factory=dict)
    # Names a row of this batch, as in "Line 7 of a.csv".
    place: Callable[[int], str] | None = None
    # What to do if the vectors have another width than expected, where the reader had to guess it.
    width_hint: str | None = None


FileReader = Callable[[Path], Iterable[Batch]]


class EmptyFileError(InputError):
    """A file has no rows."""


@dataclass(frozen=True)
class Block:
    """Checked rows."""

    batch: Batch
    # Each row's number in the batch.
    rows: Any
    # The number of the batch's first row in the whole load.
    first: int
    vectors: Floats | None
    codes: Codes | None
    n_bits: int
    # The key, the labels and further columns.
    plain: dict[str, Values]

    def __len__(self) -> int:
        return len(self.rows)

    def error(self, row: int, fault: str, **parts: str | None) -> InputError:
        """As `InputError.in_row`, for a position in this block."""
        in_batch, place = int(self.rows[row]), self.batch.place
        return InputError.in_row(in_batch, fault, **parts).locate(
            self.first + in_batch, place(in_batch) if place else None
        )

    def take(self, rows: Any) -> "Block":
        """The rows of a list of positions."""

        def part(values: Any) -> Any:
            return None if values is None else [values[row] for row in rows] if type(values) is list else values[rows]

        plain = {name: part(values) for name, values in self.plain.items()}
        return Block(self.batch, self.rows[rows], self.first, part(self.vectors), part(self.codes), self.n_bits, plain)


class Checker:
    """Turns the batches of one load into blocks. Later batches must have the first one's widths and forms."""

    def __init__(self) -> None:
        self.rows = 0
        self.n_bits: int | None = None
        self.codes_may_be_decimal = False
        self._dimensions: int | None = None
        self._has_ids: bool | None = None
        self._lists_are_matrix: bool | None = None

    def blocks(self, batch: Batch) -> Iterator[Block]:
        first = self.rows
        with locating_rows(first, batch.place):
            table, codes, plain = self._columns(batch)
        size = _common_size({**plain, CODE: codes, VECTOR: table} if codes is not None else {**plain, VECTOR: table})
        step = block_rows(len(plain) + (0 if table is None else table.shape[1]))
        for start in range(0, size or 1, step):
            rows = slice(start, min(size, start + step))
            with locating_rows(first, batch.place, start):
                block = Block(
                    batch,
                    np.arange(rows.start, rows.stop),
                    first,
                    None if table is None else _dense(table[rows]),
                    None if codes is None else codes[rows],
                    self.n_bits or 0,
                    {name: _values(name, values[rows]) for name, values in plain.items()},
                )
                if type(keys := block.plain.get(KEY)) is list and None in keys:
                    raise InputError.in_row(keys.index(None), "has no id.")
            self.rows += len(block)
            yield block

    def _columns(self, batch: Batch) -> tuple[Any, Codes | None, dict[str, Any]]:
        if batch.X is None and batch.codes is None:
            raise InputError("There is nothing to ingest: give vectors or codes.")
        if self._has_ids == (batch.ids is None):
            raise InputError.in_row(0, f"has {'no' if self._has_ids else 'an'} id, unlike the rows before it.")
        self._has_ids = batch.ids is not None
        plain = {KEY: _sliceable(KEY, batch.ids)} if self._has_ids else {}
        if batch.labels is not None:
            plain[LABEL] = self._labels(batch.labels)
        if not isinstance(batch.columns, Mapping | None):
            raise InputError(f"columns must map names to one value a row, not {batch.columns!r:.80}.")
        for name, values in (batch.columns or {}).items():
            if name in (KEY, VECTOR, LABEL) or (name == CODE and batch.codes is not None):
                raise InputError(f"Column {name!r} has an argument of its own: X, codes, ids or labels.")
            plain[name] = _sliceable(name, values)
        table = codes = None
        if batch.X is not None:
            table = vectors.as_table(batch.X)
            self._dimensions = self._dimensions or table.shape[1]
            if table.shape[1] != self._dimensions:
                raise InputError.in_row(
                    0,
                    f"has {table.shape[1]} dimensions, but earlier rows have {self._dimensions}.",
                    hint=batch.width_hint,
                )
        if batch.codes is not None:
            codes, self.n_bits = packed(batch.codes, batch.n_bits, self.n_bits, self.codes_may_be_decimal)
        return table, codes, plain

    def _labels(self, labels: Any) -> Any:
        if hasattr(labels, "tocsr"):
            return labels.tocsr()
        if hasattr(labels, "__array__"):
            labels = _array(labels)
            if labels.ndim and labels.dtype != object:
                return labels
        if not (isinstance(labels, list) or getattr(labels, "ndim", 0) > 0 or hasattr(labels, "__next__")):
            return label_rows(labels)
        given = labels.ravel().tolist() if getattr(labels, "shape", ())[1:] == (1,) else list(labels)
        # [0, 1] is a row of a 0/1 matrix or the labels 0 and 1, and all batches of a load must be read alike.
        # The added None keeps `label_rows` from seeing a matrix.
        as_sets = label_rows([*given, None])[:-1]
        if self._lists_are_matrix is False or not any(isinstance(row, list) for row in as_sets):
            return as_sets
        rows = label_rows(given)
        if self._lists_are_matrix and rows == as_sets:
            raise InputError.in_row(
                0, "or one after it has labels that are no row of a 0/1 matrix, unlike earlier rows."
            )
        self._lists_are_matrix = rows != as_sets
        return rows


def block_rows(width: int) -> int:
    """How many rows of `width` values to handle at once."""
    return max(1, min(_MAX_BLOCK_ROWS, _BLOCK_VALUES // max(width, 1)))


@contextmanager
def locating_rows(first: int, place: Callable[[int], str] | None, skipped: int = 0) -> Iterator[None]:
    """A check counts only the rows that it is given. Make its error name the row as the user knows it.

    The batch begins at row `first` of the load, and the check at row `skipped` of the batch.
    """
    try:
        yield
    except InputError as error:
        if error.row is not None:
            in_batch = skipped + error.row
            error.locate(first + in_batch, place(in_batch) if place else None)
        raise


@contextmanager
def hinting_width(batch: Batch) -> Iterator[None]:
    """Adds the reader's hint to an error about the width of the batch's vectors."""
    try:
        yield
    except vectors.WidthError as error:
        raise vectors.WidthError(str(error), hint=batch.width_hint) from None


def _common_size(columns: dict[str, Any]) -> int:
    sizes = {name: len(v) if type(v) is list else v.shape[0] for name, v in columns.items() if v is not None}
    if len(set(sizes.values())) > 1:
        found = ", ".join(f"{size:,} for {name!r}" for name, size in sizes.items())
        raise InputError(f"Every column needs one value a row, but there are {found}.")
    return sizes.popitem()[1]


def _dense(table: Any) -> Floats:
    try:
        parts = list(vectors.blocks(table))
    except InputError as error:
        for row in range(table.shape[0] if table.dtype.kind in "OUS" else 0):
            try:
                vectors.as_vector(table[row], table.shape[1])
            except InputError:
                raise InputError.in_row(row, f"holds a value that is no finite number: {_odd(table[row])}.") from error
        raise
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, table.shape[1]), np.float32), *parts])


def _odd(row: Any) -> str:
    for value in row.tolist():
        try:
            vectors.as_vector([value], 1)
        except InputError:
            break
    return f"{value!r:.80}"


def _array(values: Any) -> Any:
    """pandas and Arrow would turn whole numbers beside a missing one into floats, and round them."""
    values = vectors.from_tensor(values)
    if hasattr(values, "to_pylist"):
        return np.fromiter(values.to_pylist(), object, len(values))
    return np.asarray(values, None if isinstance(getattr(values, "dtype", None), np.dtype | None) else object)


def _sliceable(name: str, values: Any) -> Any:
    if hasattr(values, "__array__"):
        values = _array(values)
    if isinstance(values, str | bytes | Mapping | set) or not np.iterable(values):
        raise InputError(f"Column {name!r} needs one value a row, not {values!r:.80}.")
    if isinstance(values, range):
        return np.arange(values.start, values.stop, values.step)
    if isinstance(values, np.ndarray):
        return values.ravel() if values.shape[1:] == (1,) else values
    return list(values)


def _values(name: str, values: Any) -> Values:
    if isinstance(values, np.ndarray) and values.ndim == 1:
        if values.dtype.kind in "iu" and values.max(initial=0) < 1 << 63:
            return values.astype(np.int64, copy=False)
        if values.dtype.kind in "Mm":
            values = values.astype(f"{values.dtype.kind}8[us]")
        elif values.dtype == np.float32:
            values = values.astype(str).astype(np.float64)  # 0.1 stays 0.1
    if name == LABEL:
        values = values if type(values) is list else label_rows(values)
    else:
        values = [_python_value(value) for value in (values.tolist() if isinstance(values, np.ndarray) else values)]
    if name not in (KEY, LABEL):
        return values
    # MATLAB keeps whole numbers as floats, and so does NumPy beside a NaN.
    return [int(value) if type(value) is float and value.is_integer() else value for value in values]


def _python_value(value: Any) -> Any:
    value = vectors.from_tensor(value)
    if isinstance(value, np.ndarray | np.generic):
        value = (value.astype("M8[us]") if value.dtype.kind == "M" else value).tolist()
    elif isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    return None if is_missing(value) else value
