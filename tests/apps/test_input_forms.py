"""Tensors and unpacked codes, through every call that takes a vector or a code."""

import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlalchemy as sa
from imagehash import ImageHash

import dvcsh_pg as dv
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
]


def test_every_search_takes_every_form_of_a_code(db):
    db.ingest("t", codes=[str(code) for code in CODE_FORMS[-1]])
    index = db.create_index("idx", table="t", code="code")
    for codes in CODE_FORMS:
        assert index.knn(codes[3], 1) == index.within(codes[3], 0) == index.search(codes[3], 1) == [(3, 0)]
        assert index.search_many(codes[3:5], 1) == [[(3, 0)], [(4, 0)]]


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
