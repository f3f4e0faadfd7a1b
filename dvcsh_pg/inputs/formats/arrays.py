"""Files that hold named arrays: which is the vectors, the labels and the keys."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InputError
from ..batches import CODE, KEY, LABEL, VECTOR, Batch, block_rows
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

    @classmethod
    def of(cls, values: Any) -> "Array":
        return cls(values.shape, values.dtype.kind, values.__getitem__)

    @property
    def is_matrix(self) -> bool:
        return len(self.shape) == 2 and self.kind in "biuf"


def batches(source: InputFile, arrays: Mapping[str, Array], first_row: int = 0) -> Iterator[Batch]:
    """`first_row` is the place of the arrays in their file, if they are only a part of it."""
    arrays = {name: array for name, array in arrays.items() if array.shape}
    roles = choose(source, arrays)
    main = arrays[roles.named.get(VECTOR) or roles.named[CODE]]
    size = main.shape[0]
    for name in roles.named.values():
        if arrays[name].shape[0] != size:
            raise InputError(f"{name!r} in {source.path.name} has {arrays[name].shape[0]:,} rows, not {size:,}.")
    columns = roles.others(name for name, array in arrays.items() if array.shape in ((size,), (size, 1)))
    step = block_rows(main.shape[-1] if len(main.shape) > 1 else 1)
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


def choose(source: InputFile, arrays: Mapping[str, Array]) -> Roles:
    named, skipped = named_columns(arrays, source.choice)
    free = {name.lower(): name for name in arrays if name not in (*named.values(), *skipped)}
    if LABEL not in named and (labels := next((free.pop(name) for name in _LABEL_NAMES if name in free), None)):
        named[LABEL] = labels
    if source.choice.vector is not None:
        named[VECTOR] = find(source.choice.vector, arrays)
    elif CODE not in named:
        matrices = [name for name in free.values() if arrays[name].is_matrix and arrays[name].shape[1] > 1]
        usual = [name for name in matrices if name.lower() in _VECTOR_NAMES] or matrices
        if len(usual) != 1:
            found = listed([f"{name} {array.shape}" for name, array in arrays.items()]) or "no array"
            raise InputError(
                f"It is not clear which 2-D array holds the vectors: {source.path.name} has {found}.",
                hint=f"Name it with {option('vector')}, or name ready codes with --codes.",
            )
        named[VECTOR] = usual[0]
    return Roles(named, [], skipped, [])


def decoded(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.dtype.kind == "S":
        return np.char.decode(values, "utf-8")
    return values
