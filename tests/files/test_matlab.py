"""MATLAB's classes of variables, before and from version 7.3."""

import struct

import h5py
import numpy as np
import pytest
from scipy import io, sparse

import dvcsh_pg as dv
from dvcsh_pg import files

X = np.arange(12).reshape(3, 4) + 0.5
NOTHING = np.empty((0, 0))


def cells(*values):
    return np.fromiter(values, object)[:, None]


def store(file, name, value):
    """One variable, laid out as MATLAB does it."""
    if isinstance(value, dict):
        item = file.create_group(name)
        for field, inner in value.items():
            store(file, f"{name}/{field}", inner)
        item.attrs["MATLAB_class"] = np.bytes_("struct")
        return item
    value = value if sparse.issparse(value) else np.asarray(value)
    kind = {"U": "char", "O": "cell", "b": "logical"}.get(value.dtype.kind, "double")
    if sparse.issparse(value):
        item = file.create_group(name)
        item.update(data=value.data * 1, ir=value.indices.astype("u8"), jc=value.indptr.astype("u8"))
        item.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
    elif not value.size or value.tolist() == "":
        item = file.create_dataset(name, data=np.zeros(2, "u8"))
        item.attrs["MATLAB_empty"] = np.uint8(1)
    elif kind == "char":
        item = file.create_dataset(name, data=np.array([list(map(ord, text)) for text in value.ravel()], "u2").T)
    elif kind == "cell":
        references = [store(file, f"#refs#/{name}_{n}", cell).ref for n, cell in enumerate(value.ravel())]
        item = file.create_dataset(name, data=np.array(references, h5py.ref_dtype).reshape(value.shape).T)
    else:
        item = file.create_dataset(name, data=np.atleast_2d(value).T.astype("u1" if kind == "logical" else "f8"))
    item.attrs["MATLAB_class"] = np.bytes_(kind)
    return item


def older_string(name):
    """A string array as versions 5 to 7 hold it: an opaque object, which refers to data elsewhere."""

    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    def variable(array_class, *parts):
        return element(14, element(6, struct.pack("<II", array_class, 0)) + b"".join(parts))

    reference = variable(13, element(5, struct.pack("<ii", 1, 1)), element(1, b""), element(6, bytes(4)))
    return variable(17, *(element(1, text.encode()) for text in (name, "MCOS", "string")), reference)


@pytest.fixture(params=["7", "7.3"])
def save(request, tmp_path):
    def save(strings=(), **variables):
        path = tmp_path / "a.mat"
        if request.param == "7":
            io.savemat(path, variables)
            path.write_bytes(path.read_bytes() + b"".join(map(older_string, strings)))
            return path
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, value in variables.items():
                store(file, name, value)
            for name in strings:
                file[name] = np.ones((1, 6), "u4")
                file[name].attrs.update(MATLAB_class=np.bytes_("string"), MATLAB_object_decode=3)
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
        return path

    return save


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["A", "B", "A"], ["A", "B", "A"]),
        ("ABA", ["A", "B", "A"]),
        (["cat", "é  ", "   "], ["cat", "é", None]),
        (cells("cat", "", "B"), ["cat", None, "B"]),
        (cells([1.0, 2.0], 3.0, NOTHING), [{1, 2}, 3, None]),
        (cells(cells("a", "b"), cells("a"), NOTHING), [{"a", "b"}, {"a"}, None]),
        (np.array([True, False, True]), [1, 0, 1]),
        (np.eye(3, 2, dtype=bool), [{0}, {1}, None]),
        (sparse.csc_array(np.eye(3, 2, dtype=bool)), [{0}, {1}, None]),
    ],
)
def test_each_class_of_labels(save, labels, expected):
    for stored in (X, X.T, sparse.csc_array(X)):
        vectors, found = files.read_arrays(save(X=stored, y=labels))
        assert (vectors.tolist(), found) == (X.tolist(), expected)


@pytest.mark.no_pgvector
def test_keys_columns_and_logical_codes(db, save):
    path = save(B=np.eye(3, 8, dtype=bool), ids=cells("a.jpg", "b", "c"), shop=["x ", "yz", "x "])
    db.ingest("t", files.read(path, codes="B"))
    assert db.execute("SELECT id, code::text, shop FROM t ORDER BY id")[0] == ("a.jpg", "10000000", "x")


@pytest.mark.parametrize("name", ["labels", "ids", "species"])
def test_what_only_matlab_can_read_is_refused_under_any_name(save, name):
    path = save(X=X, strings=[name])
    with pytest.raises(dv.InputError, match=rf"'{name}' in a\.mat .* a string array.*cellstr.*skip="):
        files.read_arrays(path)
    assert files.read_arrays(path, skip=name)[0].tolist() == X.tolist()
    with pytest.raises(dv.InputError, match=r"'T' in a\.mat .* a table"):
        files.read_arrays(save(strings=["T"]))


@pytest.mark.parametrize(
    ("value", "what"),
    [
        ({"inner": {"labels": [1.0, 2.0, 3.0]}}, "a struct"),
        (cells({"a": 1.0}, {"a": 2.0}, {"a": 3.0}), "a cell array of strings, structs"),
        (np.full((3, 2), "a", object), "a cell array of several rows and columns"),
        (cells(cells("a", "b", "c"), [1.0, 2.0, 3.0]), "a cell array of whole columns"),
        (np.ones((2, 2, 3)), "an array of shape"),
        (sparse.csc_array(np.eye(3)), "a sparse matrix"),
    ],
)
def test_nothing_with_an_entry_for_each_row_is_dropped(save, value, what):
    path = save(X=X, more=value)
    with pytest.raises(dv.InputError, match=rf"'more' in a\.mat cannot be loaded: it is {what}.*skip="):
        files.read_arrays(path)
    assert files.read_arrays(path, skip="more")[0].tolist() == X.tolist()


def test_settings_are_passed_over_and_matrices_come_along(save):
    boxes = np.arange(6.0).reshape(3, 2)
    path = save(X=X.T, y=[1.0, 2.0, 1.0], boxes=boxes.T, classes=cells("a", "b"), options={"k": 5.0, "name": "abc"})
    (batch,) = files.read(path)
    assert {name: values.tolist() for name, values in batch.columns.items()} == {"boxes": boxes.tolist()}


def test_a_variable_that_fits_only_the_columns_leaves_the_samples_in_doubt(save):
    path = save(X=X.T, names=cells("a", "b", "c"))
    with pytest.raises(dv.InputError, match=r"'names' in a\.mat has an entry for each column of 'X'"):
        files.read_arrays(path)
    assert files.read_arrays(path, ids="names")[0].tolist() == X.tolist()
    assert files.read_arrays(path, skip="names")[0].tolist() == X.T.tolist()
