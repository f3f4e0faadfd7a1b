"""Tensors and unpacked codes, through every call that takes a vector or a code."""

import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlalchemy as sa
from imagehash import ImageHash

import dvcsh_pg as dv
from dvcsh_pg import files
from dvcsh_pg.sqlalchemy import Code, SearchIndex

pytestmark = pytest.mark.no_pgvector

FLAGS = np.random.default_rng(0).random((20, 64)) < 0.5
CODE_FORMS = [
    FLAGS,
    FLAGS.tolist(),
    FLAGS.astype(np.uint8),
    FLAGS * 2 - 1,
    FLAGS * 2.0 - 1,
    [ImageHash(row.reshape(8, 8)) for row in FLAGS],
    *([mark + dv.bits.to_hex(row) for row in FLAGS] for mark in ("", "0x", "0X", "\\x", "x")),
    ["b" + dv.bits.to_string(row) for row in FLAGS],
]


def test_every_search_takes_every_form_of_a_code(db):
    db.ingest("t", codes=["0x" + dv.bits.to_hex(row) for row in FLAGS])
    index = db.create_index("idx", table="t", code="code")
    for codes in CODE_FORMS:
        assert index.knn(codes[3], 1) == index.within(codes[3], 0) == index.search(codes[3], 1) == [(3, 0)]
        assert index.search_many(codes[3:5], 1) == [[(3, 0)], [(4, 0)]]


def test_a_bad_query_of_a_batch_is_named(db):
    X = np.random.default_rng(0).normal(size=(20, 8))
    db.ingest("t", X, codes=[f"{row:08b}" for row in range(20)])
    vectors = db.create_index("idx", table="t", vector="embedding", model=dv.METHODS["lsh"](16).fit(X))
    codes = db.create_index("codes_idx", table="t", code="code")
    for index, batch, row, cause in (
        (vectors, [None, X[0]], 0, "is None"),
        (vectors, pd.Series([X[0], None]), 1, "is None"),
        (vectors, [X[0, :3], X[0, :3], X[0]], 0, "8 dimensions, got 3"),
        (vectors, [X[0], "abc"], 1, "real numbers"),
        (vectors, np.array([X[0], X[0] * np.nan]), 1, "NaN"),
        (vectors, X[0], None, "one vector a row"),
        (codes, ["11110000", None], 1, "is None"),
        (codes, ["11110000", "111"], 1, "8 bits"),
    ):
        with pytest.raises(dv.InputError, match=cause) as raised:
            index.search_many(batch)
        assert raised.value.row == row


def test_sqlalchemy_takes_every_form_of_a_code(db, dsn):
    table = sa.Table("t", sa.MetaData(), sa.Column("id", sa.Integer, primary_key=True), sa.Column("phash", Code(64)))
    engine = sa.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(dsn), poolclass=sa.NullPool)
    with engine.begin() as connection:
        table.create(connection)
        connection.execute(table.insert(), [{"id": n, "phash": codes[n]} for n, codes in enumerate(CODE_FORMS)])
    db.create_index("idx", table="t", code="phash")
    with engine.connect() as connection:
        for code in (codes[3] for codes in CODE_FORMS):
            assert connection.scalar(sa.select(SearchIndex("idx", table).knn(code, 1).c.id)) == 3
            for condition in (table.c.phash == code, table.c.phash.hamming_distance(code) == 0):
                assert connection.scalar(sa.select(table.c.id).where(condition)) == 3


def test_a_text_means_one_code_in_a_load_and_in_a_search(db, tmp_path):
    digits, path = "1234567890123456", tmp_path / "codes.csv"
    db.execute("CREATE TABLE t (id int PRIMARY KEY, code bigint)")
    index = db.create_index("idx", table="t", code="code")

    def in_a_list(texts):
        db.ingest("t", codes=texts, ids=range(len(texts)))

    def in_a_file(texts):
        path.write_text("id,code\n" + "".join(f"{key},{text}\n" for key, text in enumerate(texts)))
        db.ingest("t", files.read(path, codes="code"))

    meanings = {"-42": -42, f"+{digits}": int(digits), f"+{2**64 - 1}": -1, "f" * 16: -1, f"{5:064b}": 5}
    meanings |= {mark + digits: int(digits, 16) for mark in ("0x", "0X", "\\x", "x")}
    for load in (in_a_list, in_a_file):
        for text, number in meanings.items():
            load([text])
            assert db.execute("SELECT code FROM t WHERE id = 0") == [(number,)]
            assert index.knn(text, 1) == [(0, 0)]
        with pytest.raises(dv.InputError, match=r"hex or decimal|base is not clear"):
            load([digits])
        with pytest.raises(dv.InputError, match="64 bits"):
            load(["f" * 16, "123"])
        load([digits, "f" * 16])
        assert db.execute("SELECT code FROM t ORDER BY id") == [(int(digits, 16),), (-1,)]


@pytest.mark.tools
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_tensors_give_what_their_values_give(db, dtype):
    import torch

    tensor = torch.tensor(np.random.default_rng(0).normal(size=(20, 8)), dtype=getattr(torch, dtype)).requires_grad_()
    X, y = tensor.detach().float().numpy(), torch.arange(20) % 2
    model = dv.METHODS["lsh"](16, random_state=0).fit(X)
    db.ingest("t", X)
    index = db.create_index("idx", table="t", vector="embedding", model=model)
    for form in (tensor, list(tensor)):
        assert np.array_equal(dv.METHODS["lsh"](16, random_state=0).fit(form).transform(form), model.transform(X))
        assert np.array_equal(index.model.transform(form), model.transform(X))
        assert index.search_many(form, 3) == index.search_many(X, 3)
    for query in (tensor[0], tensor[:1], list(tensor[0])):
        assert index.search(query, 3) == index.search(X[0], 3)
    frame = pd.DataFrame({"v": np.fromiter(tensor, object)})
    for number, (form, labels) in enumerate([(tensor, y), (list(tensor), list(y)), (frame, y)]):
        db.ingest(f"t{number}", form, labels=labels, ids=list(torch.arange(20)), codes=tensor.sign())
        found = db.execute(f"SELECT embedding::float8[], label, code::text FROM t{number} ORDER BY id")
        assert found == list(zip(X.tolist(), y.tolist(), map(dv.bits.to_string, X > 0), strict=True))


@pytest.mark.tools
def test_a_key_may_be_a_tensor_or_an_array(db):
    import torch

    db.execute("CREATE TABLE t (id int UNIQUE NOT NULL, part int, code bit(8), PRIMARY KEY (id, part))")
    db.execute("INSERT INTO t SELECT n, 7, n::bit(8) FROM generate_series(0, 9) AS n")
    db.execute("CREATE TABLE u (id int PRIMARY KEY, code bit(8)); INSERT INTO u SELECT id, code FROM t")
    pairs, single = (db.create_index(f"{table}_idx", table=table, code="code") for table in "tu")
    for form in (torch.tensor, np.array):
        assert single.neighbors(form(1), 2) == [(0, 1), (3, 1)]
        assert single.neighbors(1, 1, after=(form(0), form(1))) == [(3, 1)]
        for key in (form([1, 7]), (form(1), form(7))):
            assert pairs.neighbors(key, 1) == pairs.knn(1, 1, ids=[form([0, 7])]) == [((0, 7), 1)]
