"""MATLAB files: SciPy reads those before version 7.3, and later ones are HDF5."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np

from ...errors import InputError
from ...extras import require
from ..batches import CODE, KEY, LABEL, VECTOR, Batch
from . import arrays
from .arrays import Array
from .input_file import InputFile

# Stands for a variable that only MATLAB can read: a string array, a categorical, a table, a struct or another object.
_UNREADABLE = np.empty((0, 0), "V1")


def read(source: InputFile) -> Iterator[Batch]:
    from scipy.io import matlab

    with ExitStack() as files:
        try:
            if matlab.matfile_version(source.path)[0] == 2:
                file = files.enter_context(require("h5py", "files").File(source.path, "r"))
                variables = {name: _from_hdf5(item) for name, item in file.items() if not name.startswith("#")}
            else:
                variables = dict(_older_variables(source))
        except (matlab.MatReadError, TypeError) as error:
            raise ValueError(str(error)) from error
        yield from arrays.batches(source, _by_row(source, variables))


def _by_row(source: InputFile, variables: dict[str, Any]) -> dict[str, Array]:
    """MATLAB files hold a sample a row or a sample a column. The labels, or else the keys, tell which."""
    found = {name: value.T if value.shape[0] == 1 else value for name, value in variables.items()}
    named = arrays.choose(source, {name: Array.of(value) for name, value in found.items()}).named
    for name in named.values():
        if found[name] is _UNREADABLE:
            raise InputError(
                f"{name!r} in {source.path.name} is a string array, a categorical, a struct or another object, "
                "which only MATLAB can read.",
                hint=f"Save it as numbers or as cellstr({name}), or leave it out with --skip.",
            )
    main = named.get(VECTOR) or named[CODE]
    if guide := named.get(LABEL) or named.get(KEY):
        if found[guide].dtype.kind == "U" and found[guide].shape == (1,) and 1 not in found[main].shape:
            found[guide] = np.array(list(found[guide][0]))  # 'ABBA' has a letter for each sample
        for name, other in ((guide, main), (main, guide)):
            if found[name].shape[0] != found[other].shape[0] == found[name].shape[-1]:
                found[name] = found[name].T
        if found[main].shape[0] != found[guide].shape[0] and found[main].shape[-1] == found[guide].shape[-1]:
            found |= {main: found[main].T, guide: found[guide].T}
    return {name: _array(value) for name, value in found.items()}


def _array(value: Any) -> Array:
    if value.dtype.kind == "U":  # the rows of a char matrix are padded, and a blank one has no value
        return Array.of(np.array([text.rstrip() or None for text in value.ravel().tolist()], object))
    return Array.of(value.tocsr() if hasattr(value, "tocsr") else value)


def _older_variables(source: InputFile) -> Iterator[tuple[str, Any]]:
    from scipy.io import loadmat, matlab, whosmat

    with source.path.open("rb") as file:
        # SciPy calls every object "None", so each variable is read as a file of its own.
        is_version_4 = matlab.matfile_version(file)[0] == 0
        for part in [file] if is_version_4 else [part for _, part in matlab.varmats_from_mat(file)]:
            for name, value in loadmat(part).items():
                if isinstance(value, matlab.MatlabOpaque):
                    yield value["s0"][0].decode() if name == "None" else name, _UNREADABLE
                elif not name.startswith("__"):
                    if value.dtype == object:
                        value = np.fromiter(map(_cell_value, value.ravel()), object, value.size)
                    elif value.dtype == np.uint8 and min(value.shape) > 1 and whosmat(part)[0][2] == "logical":
                        value = value.astype(bool)
                    if hasattr(value, "tocsr"):  # older releases of SciPy cannot index the COO form that it comes in
                        value = value.tocsr()
                    yield name, _UNREADABLE if value.dtype.names else value


def _cell_value(cell: Any) -> Any:
    """What a cell holds, which is an array itself: one value, a list of them, or None."""
    values = (cell.toarray() if hasattr(cell, "toarray") else cell).ravel().tolist()
    if cell.dtype == object:
        return [_cell_value(value) for value in values] or None
    if cell.dtype.kind == "f" and all(value.is_integer() for value in values):
        values = list(map(int, values))
    return (values[0] if values[0] != "" else None) if len(values) == 1 else values or None


def _from_hdf5(item: Any) -> Any:
    """The attributes tell what a variable is: text, for one, is stored as numbers."""
    from scipy import sparse

    kind = np.asarray(item.attrs.get("MATLAB_class", ""), str).item()
    if "MATLAB_sparse" in item.attrs:
        starts = item["jc"][()]
        parts = (item["data"][()], item["ir"][()], starts) if "data" in item else ([], [], starts)
        matrix = sparse.csc_array(parts, shape=(int(item.attrs["MATLAB_sparse"]), len(starts) - 1))
        matrix.check_format()
        return matrix.astype(bool) if kind == "logical" else matrix
    if "MATLAB_object_decode" in item.attrs or not getattr(item, "shape", ()) or item.dtype.names:
        return _UNREADABLE
    if item.attrs.get("MATLAB_empty"):
        return np.empty((0, 0))
    if kind == "char":
        encoding = {1: "utf-8", 2: "utf-16-le", 4: "utf-32-le"}[item.dtype.itemsize]
        return np.array([row.tobytes().decode(encoding) for row in item[()].T.astype(item.dtype.newbyteorder("<"))])
    if item.dtype == object:
        return _StoredCells(item)
    return _StoredMatrix(item, np.dtype(bool) if kind == "logical" and min(item.shape) > 1 else item.dtype)


class _StoredMatrix:
    """MATLAB writes a matrix to HDF5 column by column."""

    def __init__(self, stored: Any, dtype: Any, flipped: bool = True) -> None:
        self._stored, self._flipped, self.dtype = stored, flipped, dtype
        self.shape = stored.shape[::-1] if flipped else stored.shape

    def __getitem__(self, rows: slice) -> Any:
        return (self._stored[..., rows].T if self._flipped else self._stored[rows]).astype(self.dtype, copy=False)

    @property
    def T(self) -> Any:
        return _StoredMatrix(self._stored, self.dtype, not self._flipped)


class _StoredCells:
    """A cell array refers to a variable for each cell. Reading those is slow, so it waits until they are needed."""

    dtype = np.dtype(object)

    def __init__(self, stored: Any) -> None:
        self._stored, self.shape = stored, (stored.size,)

    def __getitem__(self, rows: slice) -> Any:
        return np.fromiter(map(self._value, self._references[rows]), object)

    @cached_property
    def _references(self) -> Any:
        return self._stored[()].T.ravel()

    def _value(self, reference: Any) -> Any:
        cell = _from_hdf5(self._stored.file[reference])
        if cell is _UNREADABLE:
            raise ValueError(f"a cell of {self._stored.name[1:]!r} holds an object, and neither numbers nor char text")
        if isinstance(cell, _StoredCells):
            return cell[:].tolist() or None
        return _cell_value(cell[:])

    @property
    def T(self) -> Any:
        return self
