"""Arrays, codes and labels into new and existing tables."""

import threading
import tracemalloc
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import psycopg
import pytest
from imagehash import ImageHash
from oracle import pgvector_version
from scipy import sparse

import dvcsh_pg as dv
from dvcsh_pg.inputs import batches

X = np.random.default_rng(0).standard_normal((10, 4)).astype(np.float32)
EDGES = [0, 2**63 - 1, 2**63, 2**64 - 1, -1]
EDGE_BITS = [f"{value % 2**64:064b}" for value in EDGES]
once = pytest.mark.no_pgvector


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(batches, "_MAX_BLOCK_ROWS", 4)


def column(db, expression, table="t"):
    return [row[0] for row in db.execute(f"SELECT {expression} FROM {table} ORDER BY id")]


def stored(db, table="t"):
    return np.array(column(db, "embedding::real[]", table), np.float32)


def test_every_form_of_vectors_is_stored_exactly(db):
    forms = [X, X.astype(np.float64), np.asfortranarray(X), X.astype(">f4"), X.tolist(), list(X), sparse.coo_array(X)]
    for form in forms:
        assert db.ingest("t", form) == 10
    assert np.array_equal(stored(db), np.tile(X, (len(forms), 1)))
    assert column(db, "id") == list(range(70))
    assert column(db, "pg_typeof(embedding)::text")[0] == ("vector" if pgvector_version(db) >= (0, 7) else "real[]")


@pytest.mark.pgvector
@pytest.mark.parametrize("kind", ["real[]", "float8[]", "vector", "halfvec(4)"])
def test_each_column_type_takes_inserts_and_updates(db, kind):
    if "half" in kind and pgvector_version(db) < (0, 7):
        pytest.skip("halfvec came with pgvector 0.7")
    db.execute(f"CREATE TABLE t (id int PRIMARY KEY, embedding {kind})")
    db.ingest("t", -X[:5], ids=range(5))
    db.ingest("t", X, ids=range(10))
    assert np.array_equal(stored(db), X.astype(np.float16) if "half" in kind else X)
    with pytest.raises(dv.InputError, match="Row 0 has 3 dimensions, but table"):
        db.ingest("t", X[:, :3], ids=range(10))
    if "half" in kind:
        with pytest.raises(dv.InputError, match=r"Row 1: .*halfvec"):
            db.ingest("t", X[:2] * [[1], [1e7]], ids=[20, 21])


@once
def test_every_form_of_codes_keeps_its_bits(db):
    packed = np.array([dv.bits.from_int(value) for value in EDGES])
    forms = [
        EDGES,
        EDGE_BITS,
        packed,
        list(packed),
        [code.tobytes() for code in packed],
        [code.tobytes().hex().upper() for code in packed],
        packed.view(">u8").ravel().astype(np.uint64),
        packed.view(">i8").ravel().astype(np.int64),
        dv.bits.unpack(packed).astype(bool),
        dv.bits.unpack(packed).tolist(),
        dv.bits.unpack(packed).astype(bool).tolist(),
        dv.bits.unpack(packed) * 2.0 - 1,
        list(dv.bits.unpack(packed).astype(np.int8) * 2 - 1),
        [ImageHash(row.reshape(8, 8) > 0) for row in dv.bits.unpack(packed)],
    ]
    for number, form in enumerate(forms):
        db.ingest(f"t{number}", codes=form)
        assert column(db, "code::text", f"t{number}") == EDGE_BITS
    db.ingest("odd", codes=["00f", "0a0"])
    db.ingest("odd", codes=["001"])
    db.ingest("odd", codes=[5])
    assert [int(code, 2) for code in column(db, "code::text", "odd")] == [15, 160, 1, 5]


@once
@pytest.mark.parametrize("width", [1, 2, 8, 16])
def test_bytes_of_0_and_1_need_a_width(db, width):
    rows = np.eye(width, dtype=np.uint8)
    for form in (rows, list(rows), rows[:1]):
        with pytest.raises(dv.InputError, match="packed or not"):
            db.ingest("t", codes=form)
    db.ingest("bits", codes=rows, n_bits=width)
    db.ingest("bits", codes=rows)
    assert column(db, "code::text", "bits") == ["".join(map(str, row)) for row in rows] * 2
    db.ingest("bytes", codes=rows, n_bits=8 * width)
    db.ingest("bytes", codes=rows[:1])
    assert column(db, "code::text", "bytes")[-1] == "00000001".ljust(8 * width, "0")
    if width > 1:
        with pytest.raises(dv.InputError, match="packed or not"):
            db.ingest("bytes", codes=rows)


@once
def test_codes_go_into_the_only_bit_column(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, phash bit(8), size bigint, name text)")
    db.ingest("t", codes=["f0"], ids=[1])
    assert column(db, "phash::text") == ["11110000"]
    db.execute("ALTER TABLE t ADD dhash bit(8)")
    with pytest.raises(dv.InputError, match='no column "code"'):
        db.ingest("t", codes=["f0"], ids=[1])


@once
def test_every_column_type_keeps_the_bits_of_codes(db):
    hexes = [f"{value % 2**64:016x}" for value in EDGES]
    expected = {
        "bit(64)": EDGE_BITS,
        "varbit": EDGE_BITS,
        "bigint": [0, 2**63 - 1, -(2**63), -1, -1],
        "bytea": [bytes.fromhex(text) for text in hexes],
        "text": hexes,
        "char(16)": hexes,
    }
    for kind, values in expected.items():
        db.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, code {kind})")
        db.ingest("t", codes=[7, 7, 7, 7, 7], ids=range(5))
        db.ingest("t", codes=EDGES * 2, ids=range(10))
        assert column(db, "code") == values * 2, kind


@once
def test_every_form_of_labels(db):
    matrix = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]])
    cases = [
        (np.array([-1, 0, 7]), [-1, 0, 7]),
        (["é", None, "a\tb\\"], ["é", None, "a\tb\\"]),
        (np.array([1, np.nan, 2]), [1, None, 2]),
        ([True, False, None], [True, False, None]),
        ([{"b", "a"}, set(), ["c,{", "NULL"]], [["a", "b"], None, ["c,{", "NULL"]]),
        ([3, [4, 5], None], [[3], [4, 5], None]),
        (iter("abc"), ["a", "b", "c"]),
        *((form, [[0, 2], None, [1]]) for form in (matrix, matrix.tolist(), sparse.csr_array(matrix))),
    ]
    for number, (labels, expected) in enumerate(cases):
        db.ingest(f"t{number}", X[:3], labels=labels)
        assert column(db, "label", f"t{number}") == expected


@once
def test_further_columns_keep_their_values(db):
    values = {
        'a "b"; --': ["'); DROP TABLE t; --", ""],
        "price": np.array([0.1, 2.5], np.float32),
        "exact": [Decimal("1.10"), 2**70],
        "day": [date(2020, 1, 2), None],
        "at": [datetime(2020, 1, 2, tzinfo=UTC), None],
        "raw": [b"\0\xff", None],
        "about": [{"k": [1]}, None],
        "tags": [["x"], []],
        "code": ["A-1", "B-2"],
    }
    ids = [UUID(int=1), UUID(int=2)]
    for _ in ("insert", "update"):
        db.ingest("t", X[:2], ids=ids, columns=values)
        for name, expected in (values | {"price": [0.1, 2.5], "id": ids}).items():
            assert column(db, '"' + name.replace('"', '""') + '"') == expected


@once
def test_a_new_table_follows_the_types_of_later_rows(db):
    db.ingest("t", X, labels=[None] * 4 + [1] * 4 + [[1, 2]] * 2, columns={"price": [1] * 9 + [1.5]})
    assert column(db, "label") == [None] * 4 + [[1]] * 4 + [[1, 2]] * 2
    assert column(db, "price") == [1] * 9 + [1.5]


def spoilt(value, row=6):
    rows = X.tolist()
    rows[row] = [*rows[row][:3], *value]
    return rows


BAD = [
    ({"X": spoilt([np.nan])}, "Row 6 holds NaN"),
    ({"X": spoilt([1e39])}, "Row 6 holds NaN, infinity"),
    ({"X": spoilt([])}, "Row 6 has 3 dimensions"),
    ({"X": spoilt(["many"])}, "Row 6 .*'many'"),
    ({"X": X[0]}, "2-D"),
    ({"X": None}, "nothing to ingest"),
    ({"labels": [1] * 9}, "9 for"),
    ({"labels": [1] * 6 + ["a"] * 4}, "Row 6: "),
    ({"labels": np.eye(10) * ([0] * 6 + [2] * 4)}, "Row 6 has 2"),
    ({"labels": np.array(5)}, "one entry a row"),
    ({"labels": "label"}, "no named columns"),
    ({"ids": [0, 1, 2, 3, 4, 5, None, 7, 8, 9]}, "Row 6 has no id"),
    ({"ids": [0, 1, 2, 3, 4, 5, 5, 7, 8, 9]}, "Row 6: The key 5 occurs twice"),
    ({"ids": [0, 1, 2, 3, 4, 5, 0, 7, 8, 9]}, "Row 6: The key 0 occurs twice"),
    ({"ids": [0, 1, 2, 3, 4, 5, 2, 7, 8, 9]}, "Row 6: The key 2 occurs twice"),
    ({"ids": [0, 1, 2, 3, 4, 5, 6.5, 7, 8, 9]}, "Row 6: "),
    ({"columns": {"note": ["a"] * 6 + ["a\0"] * 4}}, "Row 6: "),
    ({"columns": {"note": ["a"] * 6 + ["\ud800"] * 4}}, "Row 6: "),
    ({"columns": {"label": range(10)}}, "argument of its own"),
    ({"codes": ["ff"] * 6 + ["f"] * 4}, "Row 6: "),
    ({"codes": ["ff"] * 6 + ["fg"] * 4}, "Row 6: "),
    ({"codes": [1] * 6 + [2**64] * 4}, "Row 6: "),
    ({"codes": ["ff"] * 6 + [None] * 4}, "Row 6 has no code"),
]


@once
def test_bad_input_is_named_and_leaves_nothing(db):
    db.ingest("old", X[:2], labels=[0, 1], codes=["00", "ff"], columns={"note": ["a", "b"]})
    before = db.execute("TABLE old")
    for arguments, message in BAD:
        for table in ("new", "old"):
            with pytest.raises(dv.InputError, match=message) as caught:
                db.ingest(table, **{"X": X, "ids": range(10)} | arguments)
            assert caught.value.row == (6 if message.startswith("Row 6") else None)
    assert db.execute("SELECT to_regclass('new')") == [(None,)]
    assert db.execute("TABLE old") == before


@once
def test_a_table_made_by_hand_keeps_its_rules(db):
    db.execute("CREATE TABLE shops (id int PRIMARY KEY); INSERT INTO shops VALUES (1)")
    db.execute(
        'CREATE TABLE t (sku int PRIMARY KEY, vec real[], "Name" varchar(3) NOT NULL, shop int REFERENCES shops)'
    )
    db.ingest("t", X, ids=range(10), columns={"name": ["abc"] * 10})
    db.ingest("t", -X, ids=range(10))
    assert db.execute('SELECT "Name", vec[1] < 0 FROM t WHERE sku = 0') == [("abc", X[0, 0] > 0)]
    for first in (0, 100):
        for columns, cause in (
            ({"name": ["a"] * 7 + ["long"] * 3}, "too long"),
            ({"shop": [1] * 7 + [2] * 3}, "foreign"),
        ):
            with pytest.raises(dv.InputError, match=f"Row 7: .*{cause}"):
                db.ingest("t", X, ids=range(first, first + 10), columns={"name": ["a"] * 10} | columns)


@once
def test_the_same_keys_update_without_the_temp_privilege(db, superuser_dsn):
    with psycopg.connect(superuser_dsn, autocommit=True) as admin:
        admin.execute(f"REVOKE TEMP ON DATABASE {admin.info.dbname} FROM PUBLIC")
    rng, expected = np.random.default_rng(1), {}
    for turn in range(6):
        ids = rng.permutation(25)[:10]
        db.ingest("t", X + turn, ids=ids, labels=[turn] * 10)
        expected |= {key: (row, turn) for key, row in zip(ids.tolist(), (X + turn).tolist(), strict=True)}
    found = db.execute("SELECT id, embedding::float8[], label FROM t")
    assert {key: (row, label) for key, row, label in found} == expected
    db.ingest("t", X[:1])
    assert column(db, "id")[-1] == max(expected) + 1


@once
def test_partitions_and_row_security(db):
    db.execute("CREATE TABLE t (id int, shop int, embedding real[], PRIMARY KEY (id, shop)) PARTITION BY LIST (shop)")
    db.execute("CREATE TABLE t1 PARTITION OF t DEFAULT")
    db.ingest("t", -X[:5], ids=range(5), columns={"shop": [1] * 5})
    db.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    db.execute("CREATE POLICY own ON t USING (shop = 1)")
    db.ingest("t", X, ids=range(10), columns={"shop": [1] * 10})
    assert np.array_equal(stored(db), X)
    with pytest.raises(dv.Error, match="row-level security"):
        db.ingest("t", X, ids=range(10), columns={"shop": [2] * 10})


@once
def test_the_callers_transaction_stays_theirs(db, dsn):
    with psycopg.connect(dsn) as connection:
        theirs = dv.connect(connection)
        theirs.ingest("t", -X, ids=range(10))
        theirs.ingest("t", X, ids=range(10))
        with pytest.raises(dv.InputError):
            theirs.ingest("t", -X, ids=[1] * 10)
        assert np.array_equal(stored(theirs), X)
        connection.rollback()
    assert db.execute("SELECT to_regclass('t')") == [(None,)]


@once
def test_a_key_that_another_writer_adds_meanwhile_is_updated(db, dsn):
    db.ingest("t", X[:1])
    with psycopg.connect(dsn) as other:
        other.execute("INSERT INTO t (id, embedding) VALUES (2, '{0,0,0,0}')")
        loader = threading.Thread(target=lambda: db.ingest("t", X, ids=range(10)))
        loader.start()
        while loader.is_alive() and not db.execute("SELECT FROM pg_locks WHERE NOT granted"):
            pass
    loader.join()
    assert np.array_equal(stored(db), X)


def test_rows_of_an_indexed_table_are_encoded_at_once(db):
    db.ingest("t", X)
    index = db.create_index("idx", table="t", vector="embedding", model=dv.METHODS["lsh"](32, random_state=0))
    db.ingest("t", -X, ids=range(5, 15))
    expected = index.model.transform(np.vstack([X[:5], -X]))
    assert column(db, "code::text", "idx.codes") == [dv.bits.to_string(code) for code in expected]
    assert index.status().pending == 0
    db.execute("TRUNCATE t")
    with pytest.raises(dv.InputError, match="3 dimensions"):
        db.ingest("t", X[:, :3])


@once
def test_memory_does_not_grow_with_the_input(db, monkeypatch):
    monkeypatch.setattr(batches, "_MAX_BLOCK_ROWS", 500)

    def peak(count):
        parts = ({"X": np.ones((500, 16)), "ids": range(500 * n, 500 * n + 500)} for n in range(count))
        tracemalloc.start()
        db.ingest("t", parts)
        _, result = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return result

    peak(1), peak(2)
    assert peak(30) < 1.5 * peak(4)
