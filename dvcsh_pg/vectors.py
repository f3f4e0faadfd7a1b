"""Checks that turn what users pass as vectors into finite float32 rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .limits import MAX_DIMENSIONS

Floats = NDArray[np.float32]

_BLOCK_VALUES = 1 << 21


class WidthError(InputError):
    """Vectors have another number of dimensions than expected."""


def as_table(X: Any, dimensions: int | None = None) -> Any:
    """Return `X` as a 2-D array or CSR matrix of checked shape, copying only where it has to."""
    if hasattr(X, "tocsr"):
        table = X.tocsr()
    else:
        try:
            table = np.asarray([_unwrap(row) for row in X] if isinstance(X, list | tuple) else from_tensor(X))
            if table.dtype == object and table.ndim == 1:
                table = np.asarray([_unwrap(row) for row in table])
        except ValueError:
            raise _ragged(X, dimensions) from None
    if table.ndim != 2:
        raise InputError(f"Expected a 2-D array with one vector a row, got shape {table.shape}.")
    _check_width(table.shape[1], dimensions)
    return table


def blocks(table: Any, first_row: int = 0) -> Iterator[Floats]:
    """Yield the rows of an `as_table` result as dense, finite float32 blocks of bounded size."""
    step = max(1, _BLOCK_VALUES // max(table.shape[1], 512))
    for start in range(0, table.shape[0], step):
        part = table[start : start + step]
        block = _floats(part.toarray() if hasattr(part, "toarray") else part)
        if not np.isfinite(block).all():
            row, column = np.argwhere(~np.isfinite(block))[0]
            raise InputError.in_row(first_row + start + row, _not_finite(column))
        yield block


def as_vector(vector: Any, dimensions: int | None) -> Floats:
    """Return one query as a finite float32 vector of the given length."""
    # The usual case, in one step: a finite sum of squares has only finite terms.
    is_ready = type(vector) is np.ndarray and vector.dtype == np.float32 and vector.shape == (dimensions,)
    if is_ready and np.vdot(vector, vector) < np.inf:
        return vector
    values = _floats(vector.toarray() if hasattr(vector, "toarray") else _unwrap(vector))
    if values.ndim == 2 and len(values) == 1:
        values = values[0]
    if values.ndim != 1:
        raise InputError(f"Expected one vector, got shape {values.shape}.")
    _check_width(len(values), dimensions)
    if not np.isfinite(values).all():
        raise InputError(f"The query {_not_finite(np.flatnonzero(~np.isfinite(values))[0])}")
    return values


def from_tensor(values: Any) -> Any:
    """Return a PyTorch tensor as an array, and anything else as it is."""
    if not hasattr(values, "requires_grad"):
        return values
    tensor = values.detach().cpu().to_dense()
    # NumPy has no bfloat16 and no 8-bit floats.
    return (tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor).numpy()


def _unwrap(vector: Any) -> Any:
    if isinstance(vector, list | tuple):
        return list(map(from_tensor, vector)) if vector and hasattr(vector[0], "requires_grad") else vector
    return vector.to_numpy() if hasattr(vector, "to_numpy") else from_tensor(vector)


def _floats(values: Any) -> Floats:
    if type(values) is np.ndarray and values.dtype == np.float32:
        return values
    try:
        if np.iscomplexobj(values):
            raise TypeError("complex values are not supported")
        with np.errstate(over="ignore"):  # an overflow becomes infinity, which the callers report
            return np.asarray(values, dtype=np.float32)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Vectors must hold real numbers: {error!s:.200}.") from None


def _check_width(width: int, dimensions: int | None) -> None:
    if dimensions is not None and width != dimensions:
        raise WidthError(f"Expected vectors of {dimensions} dimensions, got {width}.")
    if not 1 <= width <= MAX_DIMENSIONS:
        raise InputError(f"Vectors must have 1 to {MAX_DIMENSIONS:,} dimensions, got {width:,}.")


def _not_finite(column: int) -> str:
    return f"holds NaN, infinity or a value too large for float32 in dimension {column}."


def _ragged(rows: Any, dimensions: int | None) -> InputError:
    """Blames a row that is no vector before any other, since its length would mislead the count."""
    sizes = []
    for row, values in enumerate(map(_unwrap, rows)):
        try:
            [size] = np.shape(values)
        except ValueError:
            return InputError.in_row(row, "is not a flat list of numbers.")
        sizes.append(size)
    usual = dimensions if dimensions in sizes else int(np.bincount(sizes).argmax())
    for row, size in enumerate(sizes):
        if size != usual:
            others = "it should have" if usual == dimensions else "most rows have"
            return InputError.in_row(row, f"has {size} dimensions, but {others} {usual}.")
    return InputError("Each row must be a flat list of numbers.")
