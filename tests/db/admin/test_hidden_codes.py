"""The cells of an index give no hidden row's code away."""

import numpy as np
import oracle
import psycopg
import pytest
from oracle import hamming, ranked

import dvcsh_pg as dv
from dvcsh_pg.db.layouts.cells import Cells

SECURE = "ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON items USING (lot = 1)"
ROUTES = """
SELECT ix.route_a($1::varbit, 10, NULL, g), ix.route_a($1::varbit, NULL, 3, g), ix.cells_within_a($1::varbit, 9, g)
FROM ix.generations AS g"""


@pytest.fixture
def searcher(db, make_role, session):
    """`searcher(index)` gives the name and a session of a role that may search it and read the table."""

    def make(index):
        name, dsn = make_role()
        db.execute(f"GRANT SELECT ON items TO {name}")
        index.grant(name)
        return name, session(to=dsn)

    return make


def bit_rows(answer):
    return np.array([oracle.bit_row(code) for (code,) in answer])


@pytest.mark.no_pgvector
@pytest.mark.parametrize(("clusters", "then"), [(70, "parts"), (20, "cells")])
@pytest.mark.partly_long(runs=1)
def test_a_restricted_role_searches_ready_codes_without_their_centres(db, searcher, clusters, then):
    rows, lots = oracle.clustered_codes(2000, 64, clusters=clusters), np.arange(2000) % 2
    rows[:600:2] = rows[0]
    db.ingest("items", codes=np.packbits(rows, axis=1), n_bits=64, columns={"lot": lots})
    index = db.create_index("ix", table="items", code="code", include=["lot"])
    (_, theirs), texts = searcher(index), [oracle.bit_text(row) for row in rows[:4]]
    assert hamming(rows[0], bit_rows(theirs.execute("SELECT centre FROM ix.nodes_a"))).min() == 0
    db.execute(SECURE)
    assert theirs.execute("SELECT FROM ix.nodes_a UNION ALL SELECT FROM ix.centres_a").fetchall() == []
    # The cells and rings of its own rows would tell it the centres too.
    assert theirs.execute("SELECT cell FROM ix.codes_a UNION SELECT cell FROM ix.guarded_copies_a").fetchall() == []
    assert len({str(theirs.execute(ROUTES, [text]).fetchall()) for text in texts}) == 1

    def check_searches():
        own = dv.connect(theirs).index("ix")
        for row, text in zip(rows, texts, strict=False):
            for where in (None, {"lot": 1}):
                assert own.knn(text, 9, where=where) == ranked(hamming(row, rows), 9, keep=lots == 1)
                assert own.within(text, 12, where=where) == ranked(hamming(row, rows), radius=12, keep=lots == 1)
        assert own.knn(texts[0], 1100) == ranked(hamming(rows[0], rows), keep=lots == 1)

    check_searches()
    assert index.status().needs_rebuild and "row-level security" in index.status().advice[0]
    index.maintain()
    assert getattr(index.status(), then) and not index.status().advice
    centres = bit_rows(theirs.execute("SELECT centre FROM ix.nodes_b"))
    assert len(centres) == index.status().cells and all(hamming(centre, rows).all() for centre in centres)
    check_searches()


@pytest.mark.parametrize("labels", [None, "label"])
@pytest.mark.partly_long(runs=1)
def test_no_centre_is_near_a_row_that_has_many_copies(db, searcher, labels):
    rng = np.random.default_rng(0)
    X, y = oracle.labelled_vectors(3000, spread=1.5)
    X[:300] = X[0]
    X[300:400] = X[300] + 0.05 * rng.normal(size=X[300:400].shape)
    db.ingest("items", X, labels=y, columns={"lot": (np.arange(3000) >= 400).astype(int)})
    index = db.create_index("ix", table="items", vector="embedding", labels=labels, model="lsh", n_bits=128)
    name, theirs = searcher(index)
    db.execute(SECURE)
    centres = bit_rows(theirs.execute("SELECT centre FROM ix.nodes_a WHERE cell >= 0"))
    codes = bit_rows(db.execute("SELECT code::text FROM ix.codes ORDER BY id"))
    assert len(centres) > 20 and min(hamming(centre, codes).min() for centre in centres) >= 4
    assert {hit.id for hit in index.search(X[300], 20)} <= set(range(300, 400))
    assert [hits[0].id for hits in dv.connect(theirs).index("ix").search_many(X[400::90], 1)] == [*range(400, 3000, 90)]

    db.execute(f"REVOKE SELECT ON items FROM {name}")
    for query, values in ((ROUTES, ["0" * 128]), ("SELECT FROM ix.nodes_a", None)):
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="table items"):
            theirs.execute(query, values)


@pytest.mark.parametrize(("rows", "noise"), [(1, 0.1), (4, 0.1), (40, 0.1), (20_000, 0.005)])
def test_no_centre_equals_a_code_however_few_or_close_the_codes_are(rows, noise):
    codes = np.packbits(oracle.clustered_codes(rows, 70, noise=noise), axis=1).repeat(3, axis=0)
    centres = Cells.blended(codes, 70, 400).tree.centres
    assert set(map(bytes, centres)).isdisjoint(map(bytes, codes))


def test_no_centre_is_near_a_code_that_has_thousands_of_near_copies():
    rng, others = np.random.default_rng(0), oracle.clustered_codes(12_000, 256, noise=0.2)
    secret = oracle.uniform_codes(1, 256, seed=9)[0]
    codes = np.vstack([others, [oracle.flipped(secret, 3, rng) for _ in range(2000)]])
    centres = Cells.blended(np.packbits(codes, axis=1), 256, 400).tree.centres
    assert hamming(secret, np.unpackbits(centres, axis=1)).min() > 20


def test_a_crowd_keeps_its_centre_when_one_code_happens_to_lie_there():
    middles = oracle.uniform_codes(20, 256)
    codes = np.vstack([oracle.clustered_codes(12_000, 256, noise=0.2), middles])
    tree = Cells.blended(np.packbits(codes, axis=1), 256, 400).tree
    tops = np.unpackbits(tree.centres[tree.leaves :], axis=1)
    assert max(hamming(middle, tops).min() for middle in middles) < 20
