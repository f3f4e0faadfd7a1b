"""The forms that labels come in, brought to one: for each row a label, a list of labels, or None."""

from collections.abc import Hashable, Iterable, Mapping, Set
from typing import Any

import numpy as np

from .errors import InputError
from .vectors import from_tensor


def label_rows(y: Any, unlabelled: Hashable = None) -> list[Any]:
    """Read one label a row, a set or list of labels a row, or a 0/1 matrix, whose labels are its column numbers.

    None, NaN, `unlabelled`, an empty set and a zero row mean that a row has no label. A tuple is one label.
    """
    return read_labels(y, unlabelled)[0]


def read_labels(y: Any, unlabelled: Hashable) -> tuple[list[Any], bool]:
    """`label_rows`, and whether `y` was a matrix."""
    if hasattr(y, "tocoo"):
        return _from_matrix(y, unlabelled), True
    if hasattr(y, "__array__"):
        y = np.asarray(from_tensor(y))
        if y.ndim not in (1, 2):
            raise InputError(f"Labels must have one entry a row, got shape {y.shape}.")
        if y.ndim == 2 and y.shape[1] != 1 and y.dtype.kind in "biuf":
            return _from_matrix(y, unlabelled), True
        y = y.ravel() if y.shape[1:] == (1,) else y
        y = (y.astype("datetime64[us]") if y.dtype.kind == "M" else y).tolist()
    if isinstance(y, str | bytes | Set | Mapping) or not isinstance(y, Iterable):
        raise InputError(f"Labels must be a sequence with one entry a row, not {type(y).__name__}.")
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in y]
    if _is_matrix(rows):
        return _from_matrix(np.array(rows, np.float32), unlabelled), True
    return [_cleaned(number, row, unlabelled) for number, row in enumerate(rows)], False


def is_missing(value: Any) -> bool:
    same = value == value  # False for NaN and NaT; pandas' NA answers with itself
    return value is None or not (same is True or same is np.True_)


def _cleaned(number: int, row: Any, unlabelled: Hashable) -> Any:
    several = isinstance(row, Set | list)
    # A set of strings has another order in every process.
    names = sorted(row, key=repr) if isinstance(row, Set) else row if several else [row]
    try:
        known = [name for name in dict.fromkeys(names) if not is_missing(name) and name not in (unlabelled,)]
    except TypeError:
        raise InputError.in_row(number, f"has a label that is not hashable: {row!r:.80}.") from None
    return (known if several else known[0]) if known else None


def _is_matrix(rows: list[Any]) -> bool:
    return bool(rows) and all(
        isinstance(row, list)
        and len(row) == len(rows[0]) > 1
        and all(isinstance(value, int | float | np.number | np.bool_) and value in (0, 1) for value in row)
        for row in rows
    )


def _from_matrix(matrix: Any, unlabelled: Hashable) -> list[Any]:
    if matrix.ndim != 2:
        raise InputError(f"A label matrix must be 2-D, got shape {matrix.shape}.")
    matrix = matrix.tocsr() if hasattr(matrix, "tocsr") else matrix
    rows, columns = matrix.nonzero()
    values = np.asarray(matrix[rows, columns], np.float64).ravel() if len(rows) else np.empty(0)
    given = ~np.isnan(values) & np.not_equal(values, np.array(unlabelled, object))
    for place in np.flatnonzero(given & (values != 1)):
        raise InputError.in_row(
            rows[place],
            f"has {values[place]:g}, but a label matrix holds only 0 and 1.",
            hint="To name several labels a row, pass a list of sets.",
        )
    ends = np.searchsorted(rows[given], np.arange(matrix.shape[0] + 1)).tolist()
    listed = columns[given].tolist()
    return [sorted(listed[ends[row] : ends[row + 1]]) or None for row in range(matrix.shape[0])]
