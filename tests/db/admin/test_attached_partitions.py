"""Searches are right as soon as a partition brings values that no trigger has seen."""

import numpy as np
import pytest
from administration import advice
from live_table import VECTOR, check, model, vector

import dvcsh_pg as dv
from dvcsh_pg.db.store import queue

QUERY = vector(1)


def table(db, column="v real[]"):
    db.execute(f"""
        CREATE TABLE items (id int PRIMARY KEY, raw real[] DEFAULT {VECTOR}, {column}) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (30);
        CREATE TABLE high PARTITION OF items FOR VALUES FROM (30) TO (200) PARTITION BY RANGE (id);
        CREATE TABLE deep PARTITION OF high FOR VALUES FROM (30) TO (60);
        SELECT setseed(0); INSERT INTO items (id) SELECT generate_series(0, 59)""")


def assert_true_order(db, index):
    ids, vectors = zip(*db.execute("SELECT id, v FROM items"), strict=True)
    distances = np.linalg.norm(np.array(vectors) - QUERY, axis=1)
    # The few candidates of earlier vectors would not hold the nearest rows.
    assert [hit.distance for hit in index.search(QUERY, 5, candidates=5)] == pytest.approx(np.sort(distances)[:5])
    assert sorted(hit.id for hit in index.search(QUERY, 200)) == sorted(ids)


@pytest.mark.partly_long(runs=1)
def test_attaching(db, make_role, monkeypatch):
    table(db)
    db.execute("UPDATE items SET v = raw")
    index, (role, dsn) = db.create_index("ix", table="items", vector="v", model=model(), metric="l2"), make_role()
    db.execute(f"GRANT SELECT ON items TO {role}")
    index.grant(role)
    with dv.connect(dsn) as theirs:
        granted = theirs.index("ix")
        # Partitions that come empty leave the codes in use.
        db.execute("""
            CREATE TABLE made PARTITION OF items FOR VALUES FROM (200) TO (210);
            CREATE TABLE empty (LIKE items); ALTER TABLE items ATTACH PARTITION empty FOR VALUES FROM (210) TO (220)""")
        db.execute(f"INSERT INTO items (id, v) SELECT generate_series(205, 215), {VECTOR}")
        assert len(granted.knn("0" * 24, 100)) + index.status().pending == 71
        index.sync()

        settle = queue.settle
        monkeypatch.setattr(queue, "settle", lambda coder: assert_true_order(theirs, granted) or settle(coder))
        for change in (
            f"""CREATE TABLE new (LIKE items); INSERT INTO new (id, v) SELECT generate_series(60, 99), {VECTOR};
                ALTER TABLE high ATTACH PARTITION new FOR VALUES FROM (60) TO (100)""",
            f"""ALTER TABLE items DETACH PARTITION low; UPDATE low SET v = {VECTOR};
                ALTER TABLE items ATTACH PARTITION low FOR VALUES FROM (0) TO (30)""",
        ):
            granted.search(QUERY)
            db.execute(change)
            assert_true_order(theirs, granted)
            assert index.sync() >= 30 and advice(index) == []
            assert granted.knn("0" * 24)
    check(db, index)


@pytest.mark.no_pgvector
def test_a_new_expression_on_one_partition(db):
    if db.execute("SELECT current_setting('server_version_num')::int < 170000")[0][0]:
        pytest.skip("SET EXPRESSION came with PostgreSQL 17")
    table(db, "v real[] GENERATED ALWAYS AS (raw) STORED")
    index = db.create_index("ix", table="items", vector="v", model=model(), metric="l2")
    db.execute("VACUUM FULL low")
    assert index.knn("0" * 24)
    db.execute("ALTER TABLE deep ALTER v SET EXPRESSION AS (raw[5:] || raw[:4])")
    assert_true_order(db, index)
    assert index.sync() == 30
    check(db, index)
