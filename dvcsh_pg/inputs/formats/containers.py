"""Opens the binary formats as named arrays: NumPy, HDF5, and .fvecs with its kin."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from ...errors import InputError
from ...extras import require
from ...limits import MAX_DIMENSIONS
from ..batches import Batch, block_rows
from . import arrays
from .arrays import Array, Unreadable
from .input_file import InputFile

# The name of a file's only array.
_ONLY = "x"
_VECS_TYPES = {".fvecs": "<f4", ".bvecs": "u1", ".ivecs": "<i4"}
# The arrays in which SciPy saves a sparse matrix, in any of its formats.
_SPARSE_PARTS = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array"}
_PICKLED = Unreadable("a pickled object, which could run code when read", "Save its parts as arrays of their own")
_LINK = Unreadable("a link to another file", "Copy its data into this file")


def npy(source: InputFile) -> Iterator[Batch]:
    with source.open() as file:
        yield from arrays.batches(source, {_ONLY: npy_array(file, source.path.name)})


def npz(source: InputFile) -> Iterator[Batch]:
    with zipfile.ZipFile(source.path) as archive, ExitStack() as members:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        stored = {name[:-4]: npy_array(members.enter_context(archive.open(name)), name) for name in names}
        if {"format", "shape", "data"} <= stored.keys():
            from scipy import sparse

            stored = {name: array for name, array in stored.items() if name not in _SPARSE_PARTS}
            stored["data" if _ONLY in stored else _ONLY] = Array.of(sparse.load_npz(source.path).tocsr())
        # A dict or a sparse matrix that is given to np.savez becomes one pickled value, of any size.
        pickled = {name: _PICKLED for name, array in stored.items() if array.kind == "O" and not array.shape}
        yield from arrays.batches(source, {**stored, **pickled})


def npy_array(file: IO[bytes], name: str) -> Array:
    first_version = npy_format.read_magic(file) == (1, 0)
    read_header = npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0
    shape, by_column, dtype = read_header(file)
    offset = file.tell()

    @cache
    def whole() -> Any:
        file.seek(0)
        return npy_format.read_array(file, allow_pickle=False)

    def rows(wanted: slice) -> Any:
        if dtype.hasobject:
            raise InputError(
                f"{name} holds pickled objects, which could run code when read.",
                hint="Save it as numbers or strings, as astype(str) makes them, or leave it out with --skip.",
            )
        if by_column:  # its rows are scattered over the whole file
            return whole()[wanted]
        row_bytes, count = dtype.itemsize * math.prod(shape[1:]), wanted.stop - wanted.start
        file.seek(offset + wanted.start * row_bytes)
        data = file.read(count * row_bytes)
        if len(data) < count * row_bytes:
            raise InputError(f"{name} ends in row {wanted.start + len(data) // row_bytes} of {shape[0]:,}.")
        return np.frombuffer(data, dtype).reshape(count, *shape[1:])

    return Array(shape, dtype.kind, rows)


def vecs(source: InputFile) -> Iterator[Batch]:
    """Each row is its number of dimensions, and then its values."""
    name, start = source.path.name, 0
    with source.open() as file:
        head = file.read(4)
        dimensions = int.from_bytes(head, "little")
        if head and not 1 <= dimensions <= MAX_DIMENSIONS:
            raise InputError(f"Row 0 of {name} states {dimensions:,} dimensions, not 1 to {MAX_DIMENSIONS:,}.")
        record = np.dtype([("dimensions", "<i4"), ("values", _VECS_TYPES[source.format], (dimensions,))])
        file.seek(0)
        while data := file.read(block_rows(dimensions) * record.itemsize):
            found = np.frombuffer(data, record, len(data) // record.itemsize)
            for row in np.flatnonzero(found["dimensions"] != dimensions):
                stated = found["dimensions"][row]
                raise InputError(f"Row {start + row} of {name} has {stated} dimensions, not {dimensions}.")
            if len(data) % record.itemsize:
                raise InputError(f"{name} ends in the middle of row {start + len(found)}.")
            yield from arrays.batches(source, {_ONLY: Array.of(found["values"])}, start)
            start += len(found)


def hdf5(source: InputFile) -> Iterator[Batch]:
    h5py = require("h5py", "files")
    with h5py.File(source.path, "r") as file:
        found: dict[str, Array | Unreadable] = {}

        def add(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset) and item.shape:
                text = h5py.check_string_dtype(item.dtype)
                found[name] = Array.of(item.asstr("utf-8")) if text else Array.of(item)
            for key in item.attrs:
                # Attributes such as DIMENSION_LIST are HDF5's own notes on a dataset's axes.
                if not key.startswith(("DIMENSION_", "REFERENCE_")) and (shape := item.attrs.get_id(key).shape):
                    found[f"{name}@{key}"] = Unreadable("an attribute", "Save it as a dataset", shape[:1])

        def add_link(name: str, link: Any) -> None:
            if isinstance(link, h5py.ExternalLink):
                found[name] = _LINK

        add("", file)
        file.visititems(add)
        file.visititems_links(add_link)
        yield from arrays.batches(source, found)
