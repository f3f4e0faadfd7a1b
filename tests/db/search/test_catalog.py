"""Servers and tables that the catalogs describe in less usual ways."""

import oracle
import pytest

import dvcsh_pg as dv


@pytest.mark.pgvector
def test_a_vendors_own_version_of_pgvector(db, superuser_dsn):
    if oracle.pgvector_version(db) < (0, 7):
        pytest.skip("This pgvector cannot encode.")
    with dv.connect(superuser_dsn) as admin:
        admin.execute("UPDATE pg_extension SET extversion = '0.8.0.google-3' WHERE extname = 'vector'")
    X, _ = oracle.labelled_vectors(50)
    db.ingest("items", X)
    db.create_index("ix", table="items", vector="embedding", model="lsh", n_bits=16)
    assert db.execute("SELECT id FROM ix.search($1, 1)", str(X[7].tolist())) == [(7,)]


@pytest.mark.no_pgvector
def test_a_key_without_overlaps_is_refused_by_name_and_another_serves(db):
    if db.execute("SELECT current_setting('server_version_num')::int < 180000")[0][0]:
        pytest.skip("WITHOUT OVERLAPS came with PostgreSQL 18.")
    db.execute(
        "CREATE TABLE stays (room int4range, during int4range, code bit(8),"
        " PRIMARY KEY (room, during WITHOUT OVERLAPS));"
        "INSERT INTO stays VALUES ('[1,2)', '[1,5)', '00000000'), ('[1,2)', '[5,9)', '00000001')"
    )
    for key in (None, ["during", "room"]):
        with pytest.raises(dv.InputError, match=r'"room", "during".* WITHOUT OVERLAPS'):
            db.create_index("ix", table="stays", code="code", key=key)
    db.execute("ALTER TABLE stays ADD UNIQUE (room, during)")
    assert [hit.distance for hit in db.create_index("same", table="stays", code="code").knn("0" * 8)] == [0, 1]
    db.execute("ALTER TABLE stays ADD number serial UNIQUE")
    assert db.create_index("ix", table="stays", code="code").knn("0" * 8) == [(1, 0), (2, 1)]
