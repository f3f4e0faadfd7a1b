"""Neighbours, pairs and predictions stay within a scope."""

import numpy as np
import oracle
import pytest
from live_table import Items, vector

import dvcsh_pg as dv

pytestmark = pytest.mark.usefixtures("brief_calibration")

CODES = oracle.clustered_codes(60, 16)
SCOPES = np.arange(60) % 3


@pytest.mark.no_pgvector
@pytest.mark.partly_long(runs=1)
@pytest.mark.parametrize("scope", ["NULLIF(id % 3 / 10.0, 0)::real", "repeat(md5((id % 3)::text), 200)"])
def test_neighbors_and_duplicates(db, scope):
    codes = [oracle.bit_text(code) for code in CODES]
    rows = "SELECT code::bit(16), place::int - 1 AS id FROM unnest($1::text[]) WITH ORDINALITY AS t (code, place)"
    db.execute(f"CREATE TABLE items AS SELECT *, {scope} AS shop FROM ({rows}) AS t", codes)
    db.execute("ALTER TABLE items ADD PRIMARY KEY (id)")
    index = db.create_index("ix", table="items", code="code", scope="shop")
    db.execute("ALTER TABLE items RENAME shop TO store")
    anywhere = {"$or": [{"store": {"is_null": True}}, {"store": {"is_null": False}}]}
    for row in range(3):
        distances, others = oracle.hamming(CODES[row], CODES), np.arange(60) != row
        own = oracle.ranked(distances, keep=others & (row == SCOPES))
        assert index.neighbors(row, 60) == index.neighbors(row, 60, where={"id": {"ge": 0}}, ids=range(60)) == own
        assert index.neighbors(row, 60, where=anywhere) == oracle.ranked(distances, keep=others)

    for first, options in ((np.arange(60) >= 0, {}), (np.arange(60) < 9, {"ids": range(9), "against": {}})):
        crossing = oracle.pairs_between(CODES, 3, first, np.arange(60) >= 0)[0]
        within = [pair for pair in crossing if SCOPES[pair[0]] == SCOPES[pair[1]]]
        assert sorted(index.duplicates(3, **options)) == within != crossing
        assert sorted(index.duplicates(3, **options | {"where": anywhere, "against": anywhere})) == crossing
    assert {len(set(SCOPES[group])) for group in index.duplicates(3, groups=True)} == {1}
    db.execute("ALTER TABLE items DROP store CASCADE")
    assert len(index.neighbors(0, 60)) == 59


@pytest.mark.pgvector
def test_predict_and_novelty_need_one_scope(db, make_role):
    if oracle.pgvector_version(db) < (0, 7):
        pytest.skip("This pgvector cannot encode.")
    items = Items(db, 90, "CREATE TABLE items (id int PRIMARY KEY, v real[], tenant text, label int)")
    db.execute("UPDATE items SET label = id % 3")
    index, query = items.index(labels="label", scope="tenant"), vector(1)

    def refused(index, where=None):
        for call in (index.predict, index.novelty):
            with pytest.raises(dv.Error, match="need one value of tenant"):
                call(query, where=where)

    for where in (None, {"label": 1}, {"tenant": ["t1", "t2"]}, {"tenant": {"ne": "t0"}}):
        refused(index, where)
    for where in ({"tenant": "t1"}, {"tenant": ["t1"]}, {"$and": [{"tenant": {"in": ["t1"]}}, {"id": {"gt": 0}}]}):
        assert [guess.label for guess in index.predict(query, where=where)] == [1]
    listed = "SELECT label FROM ix.predict($1::real[], ids => ARRAY(SELECT id FROM items WHERE label >= $2))"
    assert db.execute(listed, query, 2) == [(2,)]
    with pytest.raises(dv.Error, match="need one value of tenant"):
        db.execute(listed, query, 0)

    role, dsn = make_role()
    db.execute(f"""
        GRANT SELECT (id, v, label) ON items TO {role}; ALTER TABLE items ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON items USING (tenant <> 't0')""")
    index.grant(role)
    with dv.connect(dsn) as theirs:
        granted = theirs.index("ix")
        # Which rows share a scope is part of the column's secret.
        for call in (lambda: granted.neighbors(1), lambda: list(granted.duplicates(9)), lambda: granted.predict(query)):
            with pytest.raises(dv.Error, match="permission denied for column tenant"):
                call()
        db.execute(f"GRANT SELECT (tenant) ON items TO {role}")
        refused(granted)
        assert {hit.id % 3 for hit in granted.neighbors(1)} == {1}
        db.execute("ALTER POLICY own ON items USING (tenant = 't2')")
        assert [guess.label for guess in granted.predict(query)] == [2]
