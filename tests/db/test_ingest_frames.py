"""Data frames, Arrow tables and iterators of batches."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from imagehash import ImageHash
from pgvector.utils import HalfVector, Vector

import dvcsh_pg as dv

pytestmark = pytest.mark.no_pgvector

X = np.arange(12).reshape(4, 3) / 4 + 0.125
WIDE = pd.DataFrame(X, columns=["x0", "x1", "x2"])
BIG = 2**62 + 1
ABOUT = {"ID": [7, 5, 3, 1], "label": ["a", None, "b", "a"], "stock": pd.array([BIG, None, 0, 1], "Int64")}


def rows(db, table, columns="embedding"):
    return db.execute(f"SELECT {columns} FROM {table} ORDER BY embedding")


def test_frames_bring_keys_labels_and_other_columns(db):
    nested = pd.DataFrame({**ABOUT, "vec": list(X)})
    arrow = pa.Table.from_pandas(nested)
    forms = [
        nested,
        nested.set_index("ID"),
        nested.assign(vec=[str(row) for row in X.tolist()]),
        nested.assign(vec=[",".join(map(str, row)) for row in X]),
        nested.assign(vec=list(map(repr, X))),
        nested.assign(vec=[str(list(row)) for row in X]),
        WIDE[["x2", "x0", "x1"]].assign(**ABOUT),
        arrow,
        arrow.to_reader(3),
        arrow.to_batches(3),
        (nested[:1], nested[1:]),
        iter([nested[:0], nested[:3], nested[3:]]),
    ]
    expected = list(zip([7, 5, 3, 1], X.tolist(), ["a", None, "b", "a"], [BIG, None, 0, 1], strict=True))
    for number, form in enumerate(forms):
        assert db.ingest(f"t{number}", form) == 4
        assert rows(db, f"t{number}", "*") == expected


def test_columns_can_be_named_or_passed_beside(db):
    frame = WIDE.assign(sku=list("abcd"), kind=[1, 2, 1, 2], junk=0)
    for vector in ("x*", "x0:x2", "x0,x1,x2", ["x0", "x1", "x2"], "*"):
        db.ingest("t", frame, vector=vector, ids="sku", labels="kind", skip=["junk"])
        assert rows(db, "t", "*") == list(zip("abcd", X.tolist(), [1, 2, 1, 2], strict=True))
    db.ingest("u", pd.DataFrame(X), labels=frame.kind, ids=iter("abcd"))
    assert rows(db, "u", "*") == rows(db, "t", "*")
    db.ingest("h", pd.DataFrame({"hash": np.array([2**64 - 1], np.uint64), "size": [3]}), codes="hash")
    assert db.execute("SELECT code::text, size FROM h") == [("1" * 64, 3)]


def test_the_only_column_of_bits_holds_the_codes(db):
    flags = np.eye(16, dtype=bool)[:2]
    texts = [dv.bits.to_string(row) for row in flags]
    for number, form in enumerate([texts, list(flags), [ImageHash(row.reshape(4, 4)) for row in flags]]):
        db.ingest(f"t{number}", pd.DataFrame({"width": [3, 4], "height": [5, 6], "phash": form}))
        assert db.execute(f"SELECT code::text FROM t{number} ORDER BY width") == [(text,) for text in texts]


def test_times_are_neither_vectors_nor_dimensions(db):
    at = pd.to_datetime(["2020-01-02 03:04", None, None, None], utc=True)
    db.ingest("t", pd.DataFrame({"vec": list(X), "at": at, "took": pd.to_timedelta([1, 2, 3, 4], "s")}))
    assert rows(db, "t", "at, took")[:2] == [(at[0], pd.Timedelta("1s")), (None, pd.Timedelta("2s"))]


def test_batches_come_as_arrays_pairs_or_dicts(db):
    assert db.ingest("t", iter([X[:1], (X[1:2], [5]), {"X": X[2:], "columns": {"shop": [1, 2]}}])) == 4
    assert rows(db, "t", "id, label, shop") == [(0, None, None), (1, 5, None), (2, None, 1), (3, None, 2)]
    assert db.ingest("t", iter([])) == 0
    db.ingest("sets", iter([(X[:2], [[3], [4, 5]]), (X[2:], [[0, 1], [1, 0]])]))
    assert rows(db, "sets", "label") == [([3],), ([4, 5],), ([0, 1],), ([1, 0],)]


def test_doubtful_and_bad_frames_are_refused(db):
    named = pd.DataFrame(X, columns=["height", "width", "depth"])
    cases = [
        (named.assign(species=[0, 1, 1, 0]), {}, "species holds only whole numbers"),
        (named.assign(user_id=[0.5, 1, 1, 0]), {}, "not clear"),
        (pd.DataFrame(np.c_[X, [0, 1, 1, 0]]), {}, "3 holds only whole numbers"),
        (pd.DataFrame({"text": list(X), "image": list(X)}), {}, "not clear"),
        (WIDE.assign(x1=[1, 2, "n/a", 4]), {}, "Row 2: column 'x1' holds 'n/a'"),
        (pd.DataFrame({"vec": [[1, 2], None]}), {}, "Row 1 has no vector"),
        (WIDE, {"labels": "kind"}, "no column 'kind'"),
        (WIDE, {"labels": [1] * 5}, "5 for labels"),
        (WIDE.assign(id=1, sku=2), {"ids": "sku"}, "'id' would take the place of 'sku'"),
        (iter([WIDE, WIDE.assign(x2=[1, np.inf, 1, 1])]), {}, "Row 5 holds NaN"),
        (iter([X, X[:, :2]]), {}, "Row 4 has 2 dimensions"),
        (iter([X, {"X": X, "ids": range(4)}]), {}, "Row 4 has an id"),
        (iter([X]), {"labels": [1] * 4}, "brings its own"),
        (iter([]), {}, "no rows"),
    ]
    for source, options, message in cases:
        with pytest.raises(dv.InputError, match=message):
            db.ingest("t", source, **options)
    assert db.execute("SELECT to_regclass('t')") == [(None,)]
    assert db.ingest("t", named) == 4


def test_a_column_of_pgvectors_own_objects_is_the_vector(db):
    for kind in (Vector, HalfVector):
        db.ingest(kind.__name__.lower() + "s", pd.DataFrame({"id": range(4), "v": [kind(row) for row in X]}))
        assert rows(db, kind.__name__.lower() + "s") == [(row,) for row in X.tolist()]
