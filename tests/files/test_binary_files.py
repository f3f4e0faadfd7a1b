"""NumPy, Parquet, MATLAB, HDF5 and .fvecs files."""

import gzip
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import dvcsh_pg as dv
from dvcsh_pg import files
from dvcsh_pg.inputs import batches

X = np.random.default_rng(0).integers(0, 255, (7, 5)).astype(np.float32)
Y = np.array([3, 1, 2, 3, 1, 2, 0])
NAMES = [f"class {label}" for label in Y]


def hdf5(path, matlab=False, **arrays):
    with h5py.File(path, "w", userblock_size=512 * matlab) as file:
        file.update(arrays)
    if matlab:
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def vecs(path, dtype):
    data = b"".join(np.int32(5).tobytes() + row.astype(dtype).tobytes() for row in X)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


WRITERS = {
    "plain.npy": (lambda path: np.save(path, X.astype(">f8")), None),
    "by_column.npy": (lambda path: np.save(path, np.asfortranarray(X)), None),
    "plain.npz": (lambda path: np.savez(path, x=X, y=Y, classes=np.array(["a", None])), Y),
    "packed.npz": (lambda path: np.savez_compressed(path, any=np.asfortranarray(X), Labels=NAMES), NAMES),
    "matrix.npz": (lambda path: np.savez(path, X=X, Y=np.eye(4)[Y]), [{label} for label in Y]),
    "sparse.npz": (lambda path: sparse.save_npz(path, sparse.csc_array(X)), None),
    "lists.parquet": (lambda path: pd.DataFrame({"v": list(X), "Label": Y}, Y).to_parquet(path, row_group_size=4), Y),
    "wide.parquet": (lambda path: pd.DataFrame(X).add_prefix("d").assign(label=NAMES).to_parquet(path), NAMES),
    "rows.mat": (lambda path: io.savemat(path, {"fea": X, "gnd": Y.astype(float)}), Y),
    "columns.mat": (lambda path: io.savemat(path, {"X": sparse.csc_array(X.T), "Y": Y}), Y),
    "cells.mat": (lambda path: io.savemat(path, {"X": X, "labels": np.array(NAMES, object)}), NAMES),
    "v73.mat": (lambda path: hdf5(path, matlab=True, X=X.T, y=Y[None].astype(float)), Y),
    "ann.hdf5": (lambda path: hdf5(path, train=X, test=X[:2], neighbors=np.eye(2), distances=np.eye(2)), None),
    "named.h5": (lambda path: hdf5(path, embeddings=X, labels=NAMES), NAMES),
    "base.fvecs": (lambda path: vecs(path, "<f4"), None),
    "base.bvecs": (lambda path: vecs(path, "u1"), None),
    "base.fvecs.gz": (lambda path: vecs(path, "<f4"), None),
    "base.bvecs.gz": (lambda path: vecs(path, "u1"), None),
    "base.ivecs.gz": (lambda path: vecs(path, "<i4"), None),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(batches, "_MAX_BLOCK_ROWS", 3)


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_is_read_in_blocks_and_refused_if_damaged(tmp_path, name):
    path, (write, expected) = tmp_path / name, WRITERS[name]
    write(path)
    vectors, labels = files.read_arrays(path)
    assert np.array_equal(vectors, X)
    assert labels == (None if expected is None else list(expected))
    assert max(batch.X.shape[0] for batch in files.read(path)) == 3
    for damaged in (path.read_bytes()[:-11], b"not what its name says " * 20, b""):
        path.write_bytes(damaged)
        with pytest.raises(dv.InputError, match=name):
            files.read_arrays(path)


@pytest.mark.no_pgvector
def test_keys_columns_and_codes_come_along(db, tmp_path):
    hashes = np.full(7, 2**64 - 1, np.uint64)
    np.savez(tmp_path / "a.npz", x=X, ids=np.array(list("abcdefg"), "S"), Price=Y / 2, hash=hashes)
    db.ingest("t", files.read(tmp_path / "a.npz", vector="x", codes="hash"))
    assert db.execute("SELECT embedding, price, code::text FROM t WHERE id = 'b'") == [(X[1].tolist(), 0.5, "1" * 64)]


@pytest.mark.no_pgvector
def test_further_matrices_come_along(db, tmp_path):
    np.savez(tmp_path / "a.npz", x=X, box=np.c_[Y, Y], tags=np.c_[NAMES, NAMES].astype("S"))
    db.ingest("t", files.read(tmp_path / "a.npz"))
    assert db.execute("SELECT box, tags FROM t WHERE id = 0") == [([3, 3], ["class 3", "class 3"])]
    hdf5(tmp_path / "a.h5", embedding=X, hash=Y)
    db.ingest("u", files.read(tmp_path / "a.h5", codes="hash", n_bits=8))
    assert db.execute("SELECT embedding, code::text FROM u WHERE id = 0") == [(X[0].tolist(), "00000011")]


def test_labels_beside_a_sparse_matrix(tmp_path):
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_array(X))
    with np.load(tmp_path / "a.npz") as parts:
        np.savez(tmp_path / "b.npz", **parts, y=Y)
    vectors, labels = files.read_arrays(tmp_path / "b.npz")
    assert (vectors.tolist(), labels) == (X.tolist(), Y.tolist())


def test_an_unnamed_index_of_text_comes_along_from_parquet(tmp_path):
    pd.DataFrame({"v": list(X)}, NAMES).to_parquet(tmp_path / "a.parquet")
    assert [name for batch in files.read(tmp_path / "a.parquet") for name in batch.columns["index_level_0"]] == NAMES


def test_nothing_with_an_entry_for_each_row_is_dropped(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, images=np.ones((7, 2, 2)), flat=Y[None], meta={"labels": Y}, title="any")
    hdf5(tmp_path / "a.h5", x=X, labels=h5py.ExternalLink("b.h5", "y"))
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file.attrs.update(ids=Y, metric="l2", sizes=[7, 5])
        file["x"].attrs["names"] = NAMES
    for name, unfit in {"a.npz": {"images", "flat", "meta"}, "a.h5": {"labels", "@ids", "x@names"}}.items():
        for one in unfit:
            with pytest.raises(dv.InputError, match=f"'{one}' in {name} cannot be loaded.*skip="):
                files.read_arrays(tmp_path / name, skip=list(unfit - {one}))
        assert np.array_equal(files.read_arrays(tmp_path / name, skip=list(unfit))[0], X)


def test_faults_and_doubts_are_named(tmp_path):
    path, spoilt = tmp_path / "a.npz", X.copy()
    spoilt[5, 2] = np.inf
    cases = [
        ({"x": spoilt}, r"Row 5 of a\.npz holds NaN"),
        ({"x": X, "y": Y[:6]}, "'y' in a.npz has 6 rows"),
        ({"image": X, "text": X}, "not clear which"),
        ({"x": X, "y": np.array(NAMES, object)}, "pickled"),
        ({"x": X, "X": X}, "not clear which"),
        ({"x": X, "shop": Y, "Shop": Y}, "Two columns are called 'shop'"),
        ({"x": X[:0]}, "no rows"),
    ]
    for arrays, message in cases:
        np.savez(path, **arrays)
        with pytest.raises(dv.InputError, match=message):
            files.read_arrays(path)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    hdf5(tmp_path / "a.h5", x=X)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(dv.Error, match=r"pip install .*h5py>="):
        files.read_arrays(tmp_path / "a.h5")
