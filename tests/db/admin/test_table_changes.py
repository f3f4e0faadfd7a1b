"""Changes to the user's table that fire no trigger, and triggers of the user's own."""

import os
import signal
from contextlib import suppress

import psycopg
import pytest
from administration import advice, assert_right_or_refused, follow_advice, write_in_every_way
from live_table import VECTOR, Items, check, model, vector
from servers import NOT_DURABLE

import dvcsh_pg as dv
from dvcsh_pg.db.embedded import Server


@pytest.mark.pgvector
@pytest.mark.parametrize(("kind", "since"), [("STORED", 170000), ("VIRTUAL", 180000)])
def test_a_generated_vector(db, administrator, kind, since):
    if administrator.info.server_version < since:
        pytest.skip("The server is too old.")
    db.execute(f"CREATE TABLE items (id int PRIMARY KEY, raw real[], v real[] GENERATED ALWAYS AS (raw[:8]) {kind})")
    insert = f"INSERT INTO items SELECT i, {VECTOR} || {VECTOR} FROM generate_series($1::int, $2) AS i"
    db.execute(insert, 1, 40)
    index = db.create_index("ix", table="items", vector="v", model=model())
    db.execute(insert + " ON CONFLICT (id) DO UPDATE SET raw = excluded.raw", 35, 50)
    db.execute(f"UPDATE items SET raw = {VECTOR} || {VECTOR} WHERE id < 9; DELETE FROM items WHERE id = 9")
    check(db, index)
    db.execute("ALTER TABLE items ALTER v SET EXPRESSION AS (raw[9:])")
    [(moved,)] = db.execute("SELECT v FROM items WHERE id = 20")
    assert index.search(moved, 1)[0].id == 20
    with pytest.raises(dv.Error, match="out of step"):
        index.knn("0" * 24)
    follow_advice(db, administrator)
    db.execute(f"UPDATE items SET raw[9:] = {VECTOR} WHERE id < 9")
    check(db, index)


def test_a_widened_key(db, items, index, administrator):
    db.execute("ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (id, tenant)")
    db.execute(f"INSERT INTO items SELECT i, {VECTOR}, 'twin' FROM generate_series(20, 40) AS i")
    [(twin,)] = db.execute("SELECT v FROM items WHERE id = 25 AND tenant <> 'twin'")
    assert index.search(twin, 1)[0].id == 25
    assert "no longer unique" in advice(index)[0]
    with pytest.raises(dv.Error, match="no longer unique"):
        index.rebuild()
    db.execute("DELETE FROM items WHERE tenant = 'twin'; CREATE UNIQUE INDEX ON items (id)")
    index.sync()
    check(db, index)
    assert advice(index) == []


@pytest.mark.pgvector
@pytest.mark.parametrize("altered", ["items", "part"])
def test_a_vector_that_is_generated_again_by_the_same_text(db, administrator, altered):
    if administrator.info.server_version < 170000:
        pytest.skip("The server is too old.")
    function = "CREATE OR REPLACE FUNCTION half(raw real[]) RETURNS real[] IMMUTABLE RETURN raw[{}]"
    db.execute(function.format(":8"))
    table = "CREATE TABLE items (id int PRIMARY KEY, raw real[], v real[] GENERATED ALWAYS AS (half(raw)) STORED)"
    db.execute(table + " PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF items DEFAULT" * (altered == "part"))
    db.execute(f"INSERT INTO items SELECT i, {VECTOR} || {VECTOR} FROM generate_series(1, 40) AS i")
    index = db.create_index("ix", table="items", vector="v", model=model())
    db.execute(function.format("9:") + f"; ALTER TABLE {altered} ALTER v SET EXPRESSION AS (half(raw))")
    if altered == "items":
        assert all(index.search(moved, 1)[0].id == key for key, moved in db.execute("SELECT id, v FROM items"))
    assert advice(index)[0].startswith("Sync")
    follow_advice(db, administrator)


@pytest.mark.pgvector
def test_twins_that_come_and_go_while_there_is_no_key(db, items, index, administrator):
    items.insert(61, 62)
    db.execute("ALTER TABLE items DROP CONSTRAINT items_pkey")
    items.insert(30, 40)
    db.execute("DELETE FROM items AS a USING items AS b WHERE a.id = b.id AND a.ctid > b.ctid")
    db.execute("ALTER TABLE items ADD PRIMARY KEY (id)")
    assert len(index.search(vector(1), 100)) == 62
    assert "was not unique" in advice(index)[0]
    follow_advice(db, administrator)


@pytest.mark.pgvector
def test_a_reindexed_key_needs_no_sync(db, index, session):
    db.execute("REINDEX TABLE CONCURRENTLY items")
    write_in_every_way(session())
    check(db, index)


@pytest.mark.pgvector
def test_an_inheritance_child(db, items, index):
    index.search(vector(1))
    db.execute("CREATE TABLE child () INHERITS (items)")
    db.execute("INSERT INTO child VALUES (99, $1)", vector(99))
    assert index.search(vector(99), 1)[0].id == 99
    assert "NO INHERIT" in advice(index)[0]
    db.execute(f"UPDATE items SET v = {VECTOR}; ALTER TABLE child NO INHERIT items")
    check(db, index)
    assert advice(index) == []


@pytest.mark.long
def test_a_crash_empties_an_unlogged_table(tmp_path):
    with Server(tmp_path, settings={**NOT_DURABLE, "synchronous_commit": True}) as server:
        with dv.connect(server.dsn) as db:
            Items(db, create="CREATE UNLOGGED TABLE items (id int PRIMARY KEY, v real[], tenant text)").index()
        os.kill(server.pid, signal.SIGKILL)
        with suppress(psycopg.Error):
            while True:
                psycopg.connect(server.dsn).close()
        with dv.connect(server.start().dsn) as db, psycopg.connect(server.dsn, autocommit=True) as connection:
            index = db.index("ix")
            assert index.search(vector(1), rerank=True) == index.knn("0" * 24) == db.execute("TABLE ix.codes") == []
            assert "unlogged" in advice(index)[0]
            write_in_every_way(connection, 50)
            assert_right_or_refused(db, index)
            follow_advice(db, connection)


@pytest.mark.pgvector
def test_the_label_column_changes_its_type_and_name(db):
    items = Items(db, create="CREATE TABLE items (id int PRIMARY KEY, v real[], tenant varchar(2))")
    index = items.index(labels="tenant")
    db.execute("ALTER TABLE items ALTER tenant TYPE varchar(50); ALTER TABLE items ALTER tenant TYPE text")
    db.execute("ALTER TABLE items RENAME tenant TO shop")
    index.rebuild()
    assert db.execute("SELECT report -> 'labelled' FROM ix.reports") == [(60,)]
    check(db, index)


@pytest.mark.pgvector
def test_rewrites_leave_the_index_right(db, index, administrator):
    before = index.search(vector(1))
    for rewrite in (
        "VACUUM FULL",
        "REINDEX TABLE CONCURRENTLY items",
        "ALTER TABLE items ADD r float DEFAULT random()",
    ):
        db.execute(f"{rewrite} items, ix.codes_a, ix.pending_a" if rewrite == "VACUUM FULL" else rewrite)
        assert index.search(vector(1)) == before and index.knn("0" * 24) and advice(index) == []


REACTIONS = {
    "INSERT": ["UPDATE items SET v = {v} WHERE id = NEW.id", "DELETE FROM items WHERE id = NEW.id", "{again}"],
    "UPDATE": ["UPDATE items SET id = -id WHERE id = NEW.id", "DELETE FROM items WHERE id = NEW.id", "{again}"],
    "DELETE": ["INSERT INTO items VALUES (OLD.id, {v})", "INSERT INTO items VALUES (OLD.id, NULL)"],
}


def test_user_triggers_that_change_delete_or_bring_back_the_row(db, items, index, session):
    connection = session()
    again = f"DELETE FROM items WHERE id = NEW.id; INSERT INTO items VALUES (NEW.id, {VECTOR})"
    for event, reactions in REACTIONS.items():
        row = "OLD" if event == "DELETE" else "NEW"
        cases = " ".join(f"WHEN {number} THEN {reaction};" for number, reaction in enumerate(reactions))
        db.execute(f"""CREATE FUNCTION on_{event}() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
            CASE {row}.id / 2 % 4 {cases.format(v=VECTOR, again=again)} ELSE NULL; END CASE; RETURN NULL; END$$""")
        # Triggers fire in the order of their names: one before ours, and one after.
        for parity, name in enumerate(("a", "z")):
            db.execute(f"""CREATE TRIGGER {name}_{event} AFTER {event} ON items FOR EACH ROW
                WHEN (pg_trigger_depth() = 0 AND {row}.id > 0 AND {row}.id % 2 = {parity})
                EXECUTE FUNCTION on_{event}()""")
    for number, level in enumerate(("READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"), 1):
        db.execute("TRUNCATE items")
        items.insert(1, 60)
        connection.execute(f"SET default_transaction_isolation = '{level}'")
        write_in_every_way(connection, 1000 * number, rows=20)
        check(db, index)


def test_a_view_on_the_codes_outlives_the_first_build_of_hex_codes(db):
    db.execute("CREATE TABLE hashes (id int PRIMARY KEY, hash text)")
    index = db.create_index("ix", table="hashes", code="hash")
    db.execute("CREATE VIEW mine AS SELECT * FROM ix.codes; INSERT INTO hashes VALUES (1, '0f')")
    index.rebuild()
    assert db.execute("SELECT id, code::text FROM mine") == [(1, "00001111")]
    assert advice(index) == []
