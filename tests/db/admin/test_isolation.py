"""SERIALIZABLE writers, old snapshots, and builds that meet other sessions."""

import pytest
from administration import advice, answers, write_in_every_way
from live_table import VECTOR, before_state, check, generations, model, vector
from pooler import pgbouncer

import dvcsh_pg as dv
from dvcsh_pg.db.store import generations as slots
from dvcsh_pg.db.store import locks, slot_indexes

pytestmark = pytest.mark.pgvector


@pytest.fixture
def hasty(impatient, monkeypatch):
    monkeypatch.setattr(slots, "_REUSE_PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(slot_indexes, "_PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(locks, "LOCK_TIMEOUT", "20ms")


@pytest.mark.parametrize("queue", [False, True], ids=["at once", "queued"])
@pytest.mark.partly_long(runs=1)
def test_serializable_writers_of_distinct_keys_never_fail(db, items, session, monkeypatch, queue):
    index, writers, keys = items.index(queue=queue), [session("SERIALIZABLE") for _ in range(3)], iter(range(100, 999))

    def overlapping():
        for value in (VECTOR, "NULL", "'{1}'"):
            for _ in range(6):
                for writer in writers:
                    writer.execute(f"INSERT INTO items VALUES ({next(keys)}, {value})")
            for writer in writers:
                writer.commit()
        upsert = f"INSERT INTO items VALUES ($1, {VECTOR}) ON CONFLICT (id) DO UPDATE SET v = excluded.v"
        for first in (1, 4):
            for key, writer in enumerate(writers, first):
                writer.execute(upsert, [key])
                writer.execute(upsert, [next(keys)])
        for writer in writers:
            writer.commit()

    overlapping()
    for seed, state in enumerate(("ready", "current"), 1):
        before_state(monkeypatch, state, overlapping)
        index.rebuild(model=model(seed))
    for key, writer in enumerate(writers, 20):
        writer.execute("SET LOCAL enable_seqscan = off")
        writer.execute("DELETE FROM items WHERE id = $1", [key])
    for writer in writers:
        writer.commit()
    check(db, index, "SELECT id::text, v FROM items WHERE cardinality(v) = 8")


@pytest.mark.long
def test_snapshots_outlast_one_two_and_three_rebuilds(db, index, session, hasty):
    snapshots = []
    for seed in (1, 2, 3):
        # One has searched, and so holds locks. The other has touched nothing yet.
        reader, idler = session("REPEATABLE_READ"), session("REPEATABLE_READ")
        idler.execute("SELECT")
        expected = answers(dv.connect(reader).index("ix"))
        snapshots += [(reader, expected), (idler, expected)]
        index.rebuild(model=model(seed))
    for number, (old, expected) in enumerate(snapshots):
        assert answers(dv.connect(old).index("ix")) == expected
        old.execute(f"""
            INSERT INTO items VALUES ({100 + number}, {VECTOR}); UPDATE items SET v = {VECTOR} WHERE id = {1 + number};
            DELETE FROM items WHERE id = {10 + number}""")
        old.commit()
        assert {(hit.id,) for hit in index.search(vector(1), 100)} <= set(db.execute("SELECT id FROM items"))
    assert advice(index)[0].startswith("Sync")
    index.sync()
    check(db, index)
    assert generations(db) == ["current"] and advice(index) == []


def test_a_snapshot_outlasts_the_first_training(db, items, session, hasty):
    session().execute(db.index_sql("ix", table="items", vector="v", model=model()))
    index, old = db.index("ix"), session("REPEATABLE_READ")
    expected = dv.connect(old).index("ix").search(vector(1))
    old.rollback()
    old.execute("SELECT")
    index.rebuild(model=model())
    assert dv.connect(old).index("ix").search(vector(1)) == expected
    write_in_every_way(old)
    old.commit()
    index.sync()
    check(db, index)


@pytest.mark.long
def test_rebuilds_pass_a_dump_that_holds_every_table(db, index, session, hasty):
    dump = session("REPEATABLE_READ")
    tables = [name for (name,) in db.execute("SELECT 'ix.' || tablename FROM pg_tables WHERE schemaname = 'ix'")]
    dump.execute(f"LOCK TABLE items, {', '.join(tables)} IN ACCESS SHARE MODE")
    before = [dump.execute(f"SELECT t::text FROM {table} AS t ORDER BY 1").fetchall() for table in tables]
    for seed in (1, 2):
        index.rebuild(model=model(seed))
        write_in_every_way(session(), 1000 * seed)
    assert [dump.execute(f"SELECT t::text FROM {table} AS t ORDER BY 1").fetchall() for table in tables] == before
    check(db, index)
    dump.commit()
    index.sync()
    assert generations(db) == ["current"]


@pytest.mark.tools
def test_behind_a_pooler_the_later_of_two_builds_wins(db, items, index, dsn, monkeypatch):
    with pgbouncer(dsn) as pooled, dv.connect(pooled) as first, dv.connect(pooled) as second:
        for seed, state in ((1, "ready"), (3, "current")):
            before_state(monkeypatch, state, lambda seed=seed: second.index("ix").rebuild(model=model(seed + 1)))
            with pytest.raises(dv.Error, match="later build"):
                first.index("ix").rebuild(model=model(seed))
            items.insert(100 * seed, 100 * seed + 9)
            check(db, index)
            assert (index.model.layers[0].weights == model(seed + 1).layers[0].weights).all()
    assert generations(db) == ["current"]
