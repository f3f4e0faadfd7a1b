"""Builds beside other transactions."""

import threading

import pytest
from live_table import VECTOR, before_state, check, generations, model, vector, wait_until

import dvcsh_pg as dv
from dvcsh_pg.db.build import assembly
from dvcsh_pg.db.store import locks, slot_indexes


@pytest.mark.partly_long(runs=1)
def test_builds_under_writes_miss_no_row(db, items, session, background):
    stop = threading.Event()

    def write(connection):
        key = 60
        while not stop.wait(0.002):
            key += 1
            connection.execute(f"INSERT INTO items VALUES ({key}, {VECTOR}); DELETE FROM items WHERE id = {key - 50}")
            connection.execute(f"UPDATE items SET v = {VECTOR} WHERE id = {key - 20}")
        return key

    writer = background(write, session())
    try:
        index = items.index()
        other = db.index("ix")
        other.search(vector(1))
        index.rebuild(model=model(1, n_bits=40))
    finally:
        stop.set()
    assert writer.result() > 60
    check(db, other)
    assert other.model.n_bits == 40 and generations(db) == ["current"]


@pytest.mark.partly_long(runs=1)
def test_a_rebuild_waits_for_an_open_writer(db, items, index, session, background):
    writer = session("READ_COMMITTED")
    items.insert(61, 65, writer)
    rebuild = background(index.rebuild, model=model(1))
    wait_until(lambda: len(db.execute("SELECT 1 FROM ix.generations")) == 2)
    items.insert(66, 70, writer)
    assert len(index.search(vector(1))) == 10
    assert not rebuild.done()
    writer.commit()
    rebuild.result()
    check(db, index)


@pytest.mark.partly_long(runs=1)
def test_an_idle_reader_holds_up_no_rebuild_and_follows_it(db, index, session, impatient):
    reader = session("READ_COMMITTED")
    theirs = dv.connect(reader).index("ix")
    listing = "SELECT id, code::text FROM ix.codes WHERE id > $1 ORDER BY id"
    reader.execute("SET plan_cache_mode = force_generic_plan")
    reader.execute(listing, [0], prepare=True)
    theirs.neighbors(1), theirs.search(vector(1))
    index.rebuild(model=model(1))
    assert reader.execute(listing, [0], prepare=True).fetchall() == db.execute(listing, 0)
    assert theirs.neighbors(1) == index.neighbors(1)
    assert theirs.search(vector(1)) == index.search(vector(1))
    reader.commit()
    index.sync()
    assert generations(db) == ["current"]


@pytest.mark.partly_long(runs=1)
def test_an_old_snapshot_keeps_its_answers_and_its_writes_count(db, index, session, impatient):
    old = session("REPEATABLE_READ")
    old.execute("SELECT 1")
    before = index.search(vector(1), rerank=False)
    index.rebuild(model=model(1))
    assert (
        dv.connect(old).index("ix").search(vector(1), rerank=False) == before != index.search(vector(1), rerank=False)
    )
    old.execute(f"UPDATE items SET v = {VECTOR} WHERE id < 5; DELETE FROM items WHERE id = 5")
    old.commit()
    assert index.sync() == 5
    check(db, index)
    assert generations(db) == ["current"]


@pytest.mark.partly_long(runs=1)
def test_a_snapshot_that_ends_in_time_needs_no_sync(db, index, session, background):
    old = session("REPEATABLE_READ")
    old.execute("SELECT 1")
    rebuild = background(index.rebuild, model=model(1))
    wait_until(lambda: db.execute("SELECT 1 FROM ix.generations WHERE state IN ('ready', 'retired')"))
    old.execute(f"UPDATE items SET v = {VECTOR} WHERE id < 5")
    old.commit()
    rebuild.result()
    check(db, index)


@pytest.mark.parametrize("state", ["ready", "current"])
@pytest.mark.partly_long(runs=1)
def test_killed_builds_are_finished_by_a_rerun(db, items, session, monkeypatch, state):
    def killed(build):
        builder = session()
        pid = builder.info.backend_pid
        before_state(monkeypatch, state, lambda: db.execute("SELECT pg_terminate_backend($1, 10000)", pid))
        with pytest.raises(dv.Error):
            build(dv.connect(builder))

    killed(lambda other: other.create_index("ix", table="items", vector="v", model=model()))
    items.insert(61, 65)
    assert not db.index("ix").status().trained and len(db.index("ix").search(vector(1), 100)) == 65
    index = items.index()
    before = index.search(vector(1))
    killed(lambda other: other.index("ix").rebuild(model=model(1)))
    assert index.search(vector(1)) == before
    assert any("interrupted" in line for line in index.status().advice)
    items.insert(66, 70)
    check(db, index)
    index.rebuild(model=model(2))
    check(db, index)
    assert generations(db) == ["current"]


@pytest.mark.no_pgvector
def test_a_worker_forgets_the_model_of_a_failed_rebuild(db, items, index, monkeypatch):
    worker = db.index("ix")

    def fail():
        worker.sync()
        raise KeyboardInterrupt

    before_state(monkeypatch, "current", fail)
    with pytest.raises(KeyboardInterrupt):
        index.rebuild(model=model(1))
    assert generations(db) == ["current"]
    index.rebuild(model=model(2))
    items.insert(61, 70)
    worker.sync()
    check(db, index)


@pytest.mark.no_pgvector
def test_a_second_build_is_kept_out(db, index, monkeypatch):
    monkeypatch.setattr(locks, "_BUILD_LOCK_TRIES", 1)

    def second():
        with pytest.raises(dv.Error, match="Another session is building"):
            db.index("ix").rebuild()

    before_state(monkeypatch, "ready", second)
    index.rebuild(model=model(1))
    check(db, index)


@pytest.mark.no_pgvector
def test_a_client_follows_a_namesake_index(db, items, index):
    before = index.search(vector(1), rerank=False)
    db.index("ix").drop()
    namesake = items.index(model=model(1))
    assert index.search(vector(1), rerank=False) == namesake.search(vector(1), rerank=False) != before


@pytest.mark.no_pgvector
@pytest.mark.long
def test_waiting_for_a_lock_stalls_no_writer_and_ends(db, items, session, background, impatient):
    blocker, writer = session("READ_COMMITTED"), session()
    writer.execute("SET lock_timeout = '2s'")

    def gives_up(work):
        blocker.execute("UPDATE items SET tenant = 'x' WHERE id = 1")
        attempt = background(work)
        while not attempt.done():
            writer.execute("UPDATE items SET tenant = 'y' WHERE id = 2")
        with pytest.raises(dv.Error, match="Could not lock"):
            attempt.result()
        blocker.commit()

    gives_up(items.index)
    assert db.indexes() == []
    index = items.index()
    gives_up(index.drop)
    check(db, index)


@pytest.mark.no_pgvector
@pytest.mark.parametrize("ready_codes", [False, True])
@pytest.mark.partly_long(runs=1)
def test_a_large_build_gives_its_slot_the_indexes_back(db, items, session, monkeypatch, ready_codes):
    monkeypatch.setattr(slot_indexes, "_LARGE_BUILD_ROWS", 10)
    db.execute("ALTER TABLE items ADD hash bigint; UPDATE items SET hash = hashint8extended(id, 0)")
    index = db.create_index("ix", table="items", code="hash") if ready_codes else items.index()
    listing = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'ix' ORDER BY 1"
    before, builder, tune = db.execute(listing), session(), assembly._tune
    terminate = f"SELECT pg_terminate_backend({builder.info.backend_pid}, 10000)"
    for handle, interruption in ((db, "SELECT 1 / 0"), (dv.connect(builder), terminate)):

        def interrupted(*arguments, statement=interruption):
            assert len(db.execute(listing)) < len(before)
            db.execute(statement)
            return tune(*arguments)

        monkeypatch.setattr(assembly, "_tune", interrupted)
        with pytest.raises(dv.Error):
            handle.index("ix").rebuild()
        assert (db.execute(listing) == before) == (handle is db)
    monkeypatch.setattr(assembly, "_tune", tune)
    index.rebuild()
    assert db.execute(listing) == before and index.verify().ok
