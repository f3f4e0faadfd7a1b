"""MATLAB files: SciPy reads those before version 7.3, and later ones are HDF5."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ...errors import InputError
from ...extras import require
from ..batches import CODE, KEY, LABEL, VECTOR, Batch
from ..roles import option
from . import arrays
from .arrays import Array, Unreadable
from .input_file import InputFile

# The data of such an object, and even its size, lie in a part of the file that MathWorks does not document.
_OBJECT = Unreadable(
    "a string array, a categorical, a table or another object that only MATLAB can read",
    "Save text with cellstr, and each column of a table as a variable of its own",
)
_FUNCTION = Unreadable("a function handle", "Save its values", ())
_BUNDLE = Unreadable("a cell array of whole columns", "Save each cell as a variable of its own")
_MAX_BUNDLE_CELLS = 64


def read(source: InputFile) -> Iterator[Batch]:
    from scipy.io import matlab

    with ExitStack() as files:
        try:
            if matlab.matfile_version(source.path)[0] == 2:
                file = files.enter_context(require("h5py", "files").File(source.path, "r"))
                variables = {name: _from_hdf5(source, name, item) for name, item in file.items() if name[0] != "#"}
            else:
                variables = dict(_older_variables(source))
        except (matlab.MatReadError, TypeError) as error:
            raise ValueError(str(error)) from error
        yield from arrays.batches(source, _by_row(source, variables))


def _by_row(source: InputFile, variables: dict[str, Any]) -> arrays.Contents:
    """MATLAB files hold a sample a row or a sample a column. The labels, or else the keys, tell which."""
    unreadable = {name: value for name, value in variables.items() if isinstance(value, Unreadable)}
    found = {
        name: value.T if value.shape[0] == 1 else value for name, value in variables.items() if name not in unreadable
    }
    roles = arrays.choose(source, {name: Array.of(value) for name, value in found.items()} | unreadable)
    named = roles.named
    main = named.get(VECTOR) or named[CODE]
    if guide := named.get(LABEL) or named.get(KEY):
        if found[guide].dtype.kind == "U" and found[guide].shape == (1,) and 1 not in found[main].shape:
            found[guide] = np.array(list(found[guide][0]))  # 'ABBA' has a letter for each sample
        for name, other in ((guide, main), (main, guide)):
            if found[name].shape[0] != found[other].shape[0] == found[name].shape[-1]:
                found[name] = found[name].T
        if found[main].shape[0] != found[guide].shape[0] and found[main].shape[-1] == found[guide].shape[-1]:
            found |= {main: found[main].T, guide: found[guide].T}
    size, width = found[main].shape[0], found[main].shape[-1]
    others = [name for name in found if name not in (*named.values(), *roles.skipped)]
    if not guide:
        _require_rows(source, main, size, width, {name: found[name].shape for name in others})
    for name in others:
        value = found[name]
        if len(value.shape) == 2 and value.shape[0] != size == value.shape[1] != width:
            found[name] = value.T
        elif _bundles_rows(value, size):
            raise _BUNDLE.error(source, name)
    return {name: _array(value) for name, value in found.items()} | unreadable


def _require_rows(source: InputFile, main: str, size: int, width: int, others: dict[str, tuple[int, ...]]) -> None:
    """Without labels or keys, a sample is a row, unless all that comes with the matrix fits its columns."""
    if width > 1 and not any(size in shape for shape in others.values()):
        for name in (name for name, shape in others.items() if shape in ((width,), (width, 1))):
            raise InputError(
                f"{name!r} in {source.path.name} has an entry for each column of {main!r}, which may be the samples.",
                hint=f"If so, name it with {option('labels')} or --ids. If not, leave it out with --skip.",
            )


def _bundles_rows(value: Any, size: int) -> bool:
    """Whether it is a short cell array such as {ids, names}, whose cells have entries for `size` rows."""
    if value.dtype != object or not value.shape[0] < min(size, _MAX_BUNDLE_CELLS):
        return False
    return any(isinstance(cell, list) and len(cell) % size == 0 for cell in value[:])


def _array(value: Any) -> Array:
    if value.dtype.kind == "U":  # the rows of a char matrix are padded, and a blank one has no value
        return Array.of(np.array([text.rstrip() or None for text in value.ravel().tolist()], object))
    return Array.of(value.tocsr() if hasattr(value, "tocsr") else value)


def _struct(shape: tuple[int, ...], fields: Iterable[Any]) -> Unreadable:
    """A struct of settings can be passed over, but not one with an entry for each row."""
    lengths = set(shape)
    for field in fields:
        inner = field.lengths if isinstance(field, Unreadable) else field.shape
        if inner is None:
            return replace(_OBJECT, what=f"a struct that holds {_OBJECT.what}")
        lengths.update(inner)
    return Unreadable("a struct", "Save its fields as variables of their own", lengths)


def _cell_table(shape: tuple[int, ...]) -> Unreadable:
    return Unreadable("a cell array of several rows and columns", "Save each column as a variable of its own", shape)


def _older_variables(source: InputFile) -> Iterator[tuple[str, Any]]:
    from scipy.io import loadmat, matlab, whosmat

    with source.path.open("rb") as file:
        # SciPy calls every object "None", so each variable is read as a file of its own.
        is_version_4 = matlab.matfile_version(file)[0] == 0
        for part in [file] if is_version_4 else [part for _, part in matlab.varmats_from_mat(file)]:
            for name, value in loadmat(part).items():
                if isinstance(value, matlab.MatlabOpaque) and name == "None":
                    name = value["s0"][0].decode()
                if not name.startswith("__"):
                    if value.dtype == np.uint8 and min(value.shape) > 1 and whosmat(part)[0][2] == "logical":
                        value = value.astype(bool)
                    yield name, _from_scipy(value)


def _from_scipy(value: Any) -> Any:
    from scipy.io import matlab

    if value is None:  # how SciPy fills a struct that has no fields
        return np.empty((0, 0))
    if isinstance(value, matlab.MatlabOpaque | matlab.MatlabFunction):
        return _OBJECT if isinstance(value, matlab.MatlabOpaque) else _FUNCTION
    if value.dtype.names:
        return _struct(value.shape, map(_from_scipy, value.item() if value.size == 1 else ()))
    if value.dtype == object:
        if value.size > max(value.shape):
            return _cell_table(value.shape)
        cells = [_from_scipy(cell) for cell in value.ravel()]
        if any(isinstance(cell, Unreadable) for cell in cells):
            return _object_cells(value.size)
        return np.fromiter(map(_cell_value, cells), object, value.size)
    # Older releases of SciPy cannot index the COO form that a sparse matrix comes in.
    return value.tocsr() if hasattr(value, "tocsr") else value


def _object_cells(size: int) -> Unreadable:
    return Unreadable("a cell array of strings, structs or other objects", "Save its text with cellstr", (size,))


def _cell_value(cell: Any) -> Any:
    """What a cell holds, which is an array itself: one value, a list of them, or None."""
    values = (cell.toarray() if hasattr(cell, "toarray") else cell).ravel().tolist()
    if cell.dtype == object:
        return values or None
    if cell.dtype.kind == "f" and all(value.is_integer() for value in values):
        values = list(map(int, values))
    return (values[0] if values[0] != "" else None) if len(values) == 1 else values or None


def _from_hdf5(source: InputFile, name: str, item: Any) -> Any:
    """The attributes tell what a variable is: text, for one, is stored as numbers."""
    from scipy import sparse

    kind = np.asarray(item.attrs.get("MATLAB_class", ""), str).item()
    if "MATLAB_sparse" in item.attrs:
        starts = item["jc"][()]
        parts = (item["data"][()], item["ir"][()], starts) if "data" in item else ([], [], starts)
        matrix = sparse.csc_array(parts, shape=(int(item.attrs["MATLAB_sparse"]), len(starts) - 1))
        matrix.check_format()
        return matrix.astype(bool) if kind == "logical" else matrix
    if kind == "function_handle":
        return _FUNCTION
    if "MATLAB_object_decode" in item.attrs:
        return _OBJECT
    if hasattr(item, "values"):  # a group
        return _struct((), (_from_hdf5(source, name, field) for field in item.values()))
    if item.attrs.get("MATLAB_empty") or not item.shape:
        return np.empty((0, 0))
    if item.dtype.names:
        return Unreadable("complex", "Save its real and imaginary parts", item.shape)
    if kind == "char":
        encoding = {1: "utf-8", 2: "utf-16-le", 4: "utf-32-le"}[item.dtype.itemsize]
        return np.array([row.tobytes().decode(encoding) for row in item[()].T.astype(item.dtype.newbyteorder("<"))])
    if item.dtype == object:
        return _cell_table(item.shape) if item.size > max(item.shape) else _StoredCells(source, name, item)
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

    def __init__(self, source: InputFile, name: str, stored: Any) -> None:
        self._source, self._name, self._stored, self.shape = source, name, stored, (stored.size,)

    def __getitem__(self, rows: slice) -> Any:
        return np.fromiter(map(self._value, self._references[rows]), object)

    @cached_property
    def _references(self) -> Any:
        return self._stored[()].T.ravel()

    def _value(self, reference: Any) -> Any:
        cell = _from_hdf5(self._source, self._name, self._stored.file[reference])
        if isinstance(cell, Unreadable):
            raise _object_cells(self._stored.size).error(self._source, self._name)
        if isinstance(cell, _StoredCells):
            return cell[:].tolist() or None
        return _cell_value(cell[:])

    @property
    def T(self) -> Any:
        return self
