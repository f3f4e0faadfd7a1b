"""Files that hold named arrays: which is the vectors, the labels and the keys."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InputError
from ..batches import CODE, KEY, LABEL, VECTOR, Batch, block_rows
from ..frames import distinct
from ..roles import VECTOR_NAMES, Roles, find, listed, named_columns, option
from .input_file import InputFile

# "train" is ann-benchmarks' name for the rows to index; "fea" and "gnd" are usual in MATLAB files.
_VECTOR_NAMES = ("x", "train", "data", "fea", "fts", *VECTOR_NAMES)
_LABEL_NAMES = ("y", "gnd", "target")


@dataclass(frozen=True)
class Array:
    """An array that is read a slice of rows at a time, in order."""

    shape: tuple[int, ...]
    kind: str
    rows: Callable[[slice], Any]
    is_sparse: bool = False

    @classmethod
    def of(cls, values: Any) -> "Array":
        return cls(values.shape, values.dtype.kind, values.__getitem__, hasattr(values, "tocsr"))

    @property
    def is_matrix(self) -> bool:
        return len(self.shape) == 2 and self.kind in "biuf"


@dataclass(frozen=True)
class Unreadable:
    """Something in a file that we cannot load. If it may have an entry for each row, the user must skip it."""

    what: str
    remedy: str
    # The lengths of the arrays in it, along any axis, or None if those are unknown.
    lengths: Collection[int] | None = None

    def error(self, source: InputFile, name: str) -> InputError:
        return InputError(
            f"{name!r} in {source.path.name} cannot be loaded: it is {self.what}.",
            hint=f"{self.remedy}, or leave it out with {option('skip')}.",
        )


Contents = Mapping[str, Array | Unreadable]


def batches(source: InputFile, contents: Contents, first_row: int = 0) -> Iterator[Batch]:
    """`first_row` is the place of the arrays in their file, if they are only a part of it."""
    contents = {name: item for name, item in contents.items() if isinstance(item, Unreadable) or item.shape}
    roles = choose(source, contents)
    arrays = _readable(contents)
    main = roles.named.get(VECTOR) or roles.named[CODE]
    size = arrays[main].shape[0]
    for name in roles.named.values():
        if arrays[name].shape[0] != size:
            raise InputError(f"{name!r} in {source.path.name} has {arrays[name].shape[0]:,} rows, not {size:,}.")
    for name, item in contents.items():
        if name not in (*roles.named.values(), *roles.skipped) and (unfit := _unfit_for_column(item, size)):
            raise unfit.error(source, name)
    columns = roles.others(name for name, array in arrays.items() if array.shape[0] == size)
    distinct(name.lower() for name in columns)
    step = block_rows(sum(math.prod(arrays[name].shape[1:]) for name in (main, *columns)))
    for start in range(0, size, step):
        rows = slice(start, min(size, start + step))
        given = {role: arrays[name].rows(rows) for role, name in roles.named.items()}
        yield Batch(
            given.get(VECTOR),
            decoded(given.get(LABEL)),
            decoded(given.get(KEY)),
            given.get(CODE),
            source.choice.n_bits,
            {name.lower(): decoded(arrays[name].rows(rows)) for name in columns},
            origins=roles.named,
            place=source.by_row(first_row + start),
        )


def choose(source: InputFile, contents: Contents) -> Roles:
    named, skipped = named_columns(contents, source.choice)
    if source.choice.vector is not None:
        named[VECTOR] = find(source.choice.vector, contents)
    free = [name for name in contents if name not in (*named.values(), *skipped)]
    labels = (name for usual in _LABEL_NAMES for name in reversed(free) if name.lower() == usual)
    if LABEL not in named and (label := next(labels, None)):
        named[LABEL] = label
        free.remove(label)
    for name, item in contents.items():
        if isinstance(item, Unreadable) and (name in named.values() or (name in free and item.lengths is None)):
            raise item.error(source, name)
    arrays = _readable(contents)
    matrices = [name for name in free if name in arrays and arrays[name].is_matrix and arrays[name].shape[1] > 1]
    if VECTOR not in named and CODE in named:
        if embedding := next((name for name in matrices if name.lower() == VECTOR), None):
            named[VECTOR] = embedding
    elif VECTOR not in named:
        usual = [name for name in matrices if name.lower() in _VECTOR_NAMES] or matrices
        if len(usual) != 1:
            found = listed([f"{name} {array.shape}" for name, array in arrays.items()]) or "no array that can be read"
            raise InputError(
                f"It is not clear which 2-D array holds the vectors: {source.path.name} has {found}.",
                hint=f"Name it with {option('vector')}, or name ready codes with --codes.",
            )
        named[VECTOR] = usual[0]
    return Roles(named, [], skipped, [])


def _readable(contents: Contents) -> dict[str, Array]:
    return {name: item for name, item in contents.items() if isinstance(item, Array)}


def _unfit_for_column(item: Array | Unreadable, size: int) -> Unreadable | None:
    """Why something with an entry for each of `size` rows cannot come along as a column."""
    if isinstance(item, Unreadable):
        return item if size in (item.lengths or ()) else None
    if item.is_sparse and size in item.shape:
        return Unreadable("a sparse matrix beside the vectors", f"Name it with {option('labels')}, save it dense")
    if (len(item.shape) > 2 and size in (item.shape[0], item.shape[-1])) or (item.shape == (1, size) and size > 1):
        return Unreadable(f"an array of shape {item.shape}", f"Save it with {size:,} rows and one or two axes")
    return None


def decoded(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.dtype.kind == "S":
        return np.char.decode(values, "utf-8")
    return values
