"""Codes follow every kind of write."""

import psycopg
import pytest
from live_table import VECTOR, Items, check, model, vector
from oracle import pgvector_version

import dvcsh_pg as dv
from dvcsh_pg.db.store import queue


def test_every_statement(db, items, index, session):
    connection = session()
    statements = [
        f"UPDATE items SET v = {VECTOR} WHERE id < 10",
        "UPDATE items SET id = id + 1000 WHERE id < 5",
        "UPDATE items SET id = id - 1 WHERE id BETWEEN 5 AND 9",
        "UPDATE items SET v = NULL WHERE id = 20",
        f"INSERT INTO items VALUES (20, {VECTOR}), (99, {VECTOR}) ON CONFLICT (id) DO UPDATE SET v = excluded.v",
        f"WITH gone AS (DELETE FROM items WHERE id > 50 RETURNING id) INSERT INTO items SELECT id, {VECTOR} FROM gone",
        f"BEGIN; SAVEPOINT s; DELETE FROM items; ROLLBACK TO s; UPDATE items SET v = {VECTOR} WHERE id = 30; COMMIT",
        "DELETE FROM items WHERE id % 2 = 0",
        f"BEGIN; TRUNCATE items; INSERT INTO items VALUES (1, {VECTOR}), (2, {VECTOR}); COMMIT",
    ]
    if connection.info.server_version >= 150000:
        statements.append(
            "MERGE INTO items USING generate_series(1, 3) AS i ON id = i WHEN MATCHED AND id = 1 THEN DELETE "
            f"WHEN MATCHED THEN UPDATE SET v = {VECTOR} WHEN NOT MATCHED THEN INSERT VALUES (i, {VECTOR})"
        )
    for statement in statements:
        connection.execute(statement)
        check(db, index)
    with connection.cursor().copy("COPY items (id, v) FROM STDIN") as copy:
        for key in range(100, 120):
            copy.write_row((key, vector(key)))
    check(db, index)


def test_editing_another_column_encodes_nothing(db, index):
    codes = "SELECT id, xmin::text FROM ix.codes_a ORDER BY id"
    before = db.execute(codes)
    db.execute("UPDATE items SET tenant = 'x', v = v, id = id")
    assert index.status().pending == 0
    assert db.execute(codes) == before


@pytest.mark.partly_long(runs=1)
def test_writers_need_no_right_to_the_index(db, items, index, make_role, session, superuser_dsn):
    name, dsn = make_role()
    db.execute(f"GRANT INSERT, TRUNCATE ON items TO {name}")
    writer, replica = session(to=dsn), session(to=superuser_dsn)
    writer.execute("SET search_path = ''")
    writer.execute(f"TRUNCATE public.items; INSERT INTO public.items VALUES (1, {VECTOR})")
    replica.execute("SET session_replication_role = replica")
    items.insert(2, 5, replica)
    check(db, index)


@pytest.mark.parametrize("forced", [False, True])
@pytest.mark.partly_long
def test_user_triggers_that_rewrite_rows(db, items, index, forced):
    db.execute(f"""
        CREATE FUNCTION early() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v := {VECTOR}; RETURN NEW; END';
        CREATE TRIGGER early BEFORE UPDATE OF tenant ON items FOR EACH ROW EXECUTE FUNCTION early();
        CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN UPDATE items SET v = {VECTOR} WHERE id = NEW.id; RETURN NULL; END';
        CREATE TRIGGER a_first AFTER INSERT ON items FOR EACH ROW WHEN (NEW.id < 110) EXECUTE FUNCTION late();
        CREATE TRIGGER z_last AFTER INSERT ON items FOR EACH ROW WHEN (NEW.id > 105) EXECUTE FUNCTION late()""")
    if forced:
        db.execute("ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
        db.execute("CREATE POLICY everything ON items USING (true)")
    db.execute("UPDATE items SET tenant = 'x' WHERE id < 9")
    items.insert(100, 115)
    check(db, index)


def test_bad_vectors_are_refused_and_named(db):
    items = Items(db, create="CREATE TABLE items (id int PRIMARY KEY, v float8[], tenant text)")
    index = items.index()
    tail = ",1" * 7
    bad = ["{}", "{1,2}", "{{1,2,3,4},{1,2,3,4}}", *(f"{{{x}{tail}}}" for x in ("NaN", "-Infinity", "NULL", "1e300"))]
    for key, text in enumerate([*bad, f"{{1e-300{tail}}}", "{0,0,0,0,0,0,0,0}"], 1):
        db.execute("UPDATE items SET v = $1 WHERE id = $2", text, key)
    db.execute("UPDATE items SET v = array_fill(1, ARRAY[20000]) WHERE id = 10")
    index.sync()
    status = index.status()
    assert (status.rows, status.pending, list(status.refused_rows)) == (52, 0, [1, 2, 3, 4, 5, 6, 7, 10])
    assert "8 dimensions" in status.refused_rows[2]
    assert len(index.search(vector(1), 100)) == 52
    index.rebuild()
    assert index.status().refused == 8 and index.verify().ok
    db.execute("DELETE FROM items WHERE id < 3")
    db.execute(f"UPDATE items SET v = {VECTOR} WHERE id <= 10")
    assert index.status().refused == 0
    check(db, index)


@pytest.mark.no_pgvector
def test_ready_codes_follow_at_once(db):
    db.execute("CREATE TABLE files AS SELECT i AS id, md5(i::text) AS hash FROM generate_series(1, 200) AS i")
    db.execute("ALTER TABLE files ADD PRIMARY KEY (id)")
    index = db.create_index("ix", table="files", code="hash")
    db.execute("UPDATE files SET hash = CASE id WHEN 1 THEN 'zz' WHEN 2 THEN 'ab' ELSE md5('x') END WHERE id <= 3")
    [(code,)] = db.execute("SELECT ('x' || md5('x'))::varbit::text")
    assert index.within(code, 0) == [(3, 0)]
    assert list(index.status().refused_rows) == [1, 2] and index.verify().ok


@pytest.mark.no_pgvector
def test_several_workers_share_the_queue(db, items, index, background, monkeypatch):
    monkeypatch.setattr(queue, "_BATCH_ROWS", 50)
    items.insert(61, 1000)
    db.execute(f"UPDATE items SET v = {VECTOR}")
    workers = [background(db.index("ix").sync) for _ in range(4)]
    assert sum(worker.result() for worker in workers) == 1000
    check(db, index)


@pytest.mark.partly_long(runs=1)
def test_a_killed_worker_loses_nothing_and_blocks_nobody(db, items, session):
    index = items.index(queue=True)
    db.execute(f"UPDATE items SET v = {VECTOR} WHERE id <= 10")
    worker = session("READ_COMMITTED")
    assert dv.connect(worker).index("ix").sync() == 10
    writer = session()
    writer.execute(f"SET lock_timeout = '1s'; UPDATE items SET v = {VECTOR} WHERE id BETWEEN 6 AND 15")
    assert index.sync() == 5
    db.execute("SELECT pg_terminate_backend($1, 10000)", worker.info.backend_pid)
    assert index.status().pending == 10
    check(db, index)


@pytest.mark.partly_long(runs=1)
def test_verify_finds_and_repairs(db, items, index):
    db.execute("ALTER TABLE items DISABLE TRIGGER USER")
    db.execute("UPDATE items SET v = ARRAY(SELECT -x FROM unnest(v) AS x) WHERE id = 1; DELETE FROM items WHERE id = 2")
    items.insert(61, 63)
    status = index.status()
    assert status.missing == 3 and any("disabled" in line for line in status.advice)
    db.execute("ALTER TABLE items ENABLE TRIGGER USER")
    found = index.verify()
    assert (found.missing, found.stale, found.orphaned, sorted(found.examples)) == (3, 1, 1, [1, 2, 61, 62, 63])
    assert index.verify(repair=True).repaired
    check(db, index)


@pytest.mark.pgvector
def test_a_snapshot_older_than_a_repair_leaves_no_orphan(db, index, session, impatient):
    db.execute("DELETE FROM ix.codes_a WHERE id = 1")
    old = session("REPEATABLE_READ")
    old.execute("SELECT 1")
    index.verify(repair=True)
    try:
        old.execute("DELETE FROM items WHERE id = 1")
    except psycopg.errors.SerializationFailure:
        old.rollback()
    old.commit()
    check(db, index)


@pytest.mark.no_pgvector
@pytest.mark.long
def test_growth_keeps_the_index_right_and_calls_for_a_rebuild(db, items, index):
    assert index.status().advice == []
    items.insert(61, 6000)
    check(db, index)
    before = index.status()
    assert before.growth == 100 and before.needs_rebuild
    index.rebuild(model=model(1))
    after = index.status()
    assert after.cells > 5 * before.cells and not after.needs_rebuild


@pytest.mark.partly_long(runs=1)
def test_drift_calls_for_a_rebuild(db):
    items = Items(db)
    db.execute("UPDATE items SET v = array_fill(id % 2 * 2 - 1, ARRAY[8])")
    index = items.index()
    db.execute(f"UPDATE items SET v = {VECTOR}")
    index.sync()
    status = index.status()
    assert status.growth == 1 and status.drift > 2 and status.needs_rebuild


@pytest.mark.pgvector
def test_pgvector_columns(db):
    kinds = ["vector", "halfvec"] if pgvector_version(db) >= (0, 7) else ["vector"]
    for kind in kinds:
        items = Items(db, create=f"CREATE TABLE items (id int PRIMARY KEY, v {kind}, tenant text)")
        index = items.index()
        db.execute(f"UPDATE items SET v = CASE id WHEN 1 THEN '{{1, 2}}' ELSE {VECTOR} END WHERE id < 9")
        check(db, index, "SELECT id::text, v::real[] FROM items WHERE id > 1")
        assert list(index.status().refused_rows) == [1]
        index.drop()
        db.execute("DROP TABLE items")
