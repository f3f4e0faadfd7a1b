"""The copies of the scope and the included columns follow the table."""

import random

import psycopg
import pytest
from copied_table import COPYING, TABLE, check_copies, found, matching, priced
from live_table import VECTOR, Items, before_state, current_slot, model, vector
from schema_checks import check_objects

import dvcsh_pg as dv

NOISE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, {}) AS n)"


@pytest.mark.parametrize("queue", [False, True])
@pytest.mark.partly_long(runs=1)
def test_a_random_history(db, queue):
    items, rng = priced(db), random.Random(0)
    index = items.index(queue=queue, **COPYING)
    check_objects(db)
    for turn in range(30):
        some = f"id % 7 = {rng.randrange(7)}"
        db.execute(
            rng.choice(
                [
                    f"UPDATE items SET price = NULLIF({rng.randrange(3)}, 0) WHERE {some}",
                    f"UPDATE items SET tenant = NULLIF(E'a\\t\\\\{rng.randrange(3)}', E'a\\t\\\\0') WHERE {some}",
                    f"UPDATE items SET v = CASE WHEN id % 3 > 0 THEN {VECTOR} END, price = price + 1 WHERE {some}",
                    f"UPDATE items SET id = id + {1000 * 2**turn % 999_983 + 100} WHERE id = {turn + 1}",
                    f"DELETE FROM items WHERE id % 29 = {turn}",
                    f"INSERT INTO items (id) SELECT generate_series({2 * turn}, {2 * turn + 9}) "
                    "ON CONFLICT (id) DO UPDATE SET price = -1",
                ]
            )
        )
        if turn % 10 == 9:
            check_copies(db, index)
            index.rebuild(model=model(turn))
    check_copies(db, index)


@pytest.mark.parametrize("isolation", ["READ_COMMITTED", "SERIALIZABLE"])
@pytest.mark.partly_long(runs=1)
def test_an_update_of_a_copy_neither_encodes_nor_hides_the_row(db, session, isolation):
    index = priced(db).index(queue=True, **COPYING)
    with session(isolation) as writer:
        writer.execute("UPDATE items SET price = 77, tenant = 'new' WHERE id <= 20")
    assert index.status().pending == 0
    assert found(index, {"tenant": "new", "price": 77}) == list(range(1, 21))


@pytest.mark.partly_long(runs=1)
def test_an_update_of_a_copy_while_a_worker_has_the_row(db, session):
    index = priced(db).index(queue=True, **COPYING)
    db.execute(f"UPDATE items SET v = {VECTOR} WHERE id = 1")
    with session("READ_COMMITTED") as worker:
        worker.execute("SELECT")
        assert dv.connect(worker).index("ix").sync() == 1
        db.execute("SET lock_timeout = '2s'; UPDATE items SET price = 77 WHERE id = 1")
    check_copies(db, index)


@pytest.mark.partly_long(runs=1)
def test_writes_during_a_rebuild_and_by_ingest(db, monkeypatch):
    index = priced(db).index(**COPYING)
    before_state(monkeypatch, "ready", lambda: db.execute("UPDATE items SET price = 70 WHERE id < 9"))
    index.rebuild(model=model(1))
    before_state(monkeypatch, "current", lambda: db.execute("UPDATE items SET price = 71 WHERE id < 5"))
    index.rebuild(model=model(2))
    db.ingest("items", [vector(1), vector(2)], ids=[1, 500], columns={"tenant": ["x", None], "price": [None, 3]})
    assert index.status().pending == 0
    check_copies(db, index)


@pytest.mark.partly_long(runs=1)
def test_a_trigger_of_the_users_that_changes_the_row_again(db):
    index = priced(db).index(**COPYING)
    db.execute("""
        CREATE FUNCTION again() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE public.items SET price = 100 WHERE id = NEW.id AND price = 99;
            DELETE FROM public.items WHERE id = NEW.id AND price = 98;
            RETURN NULL;
        END $$;
        CREATE TRIGGER again AFTER INSERT OR UPDATE ON items FOR EACH ROW EXECUTE FUNCTION again();
        UPDATE items SET price = 98 + id % 2 WHERE id < 20;
        INSERT INTO items (id, price) VALUES (100, 99), (101, 98)""")
    index.sync()
    check_copies(db, index)


@pytest.mark.parametrize("queue", [False, True])
@pytest.mark.partly_long(runs=1)
def test_values_too_long_to_copy(db, queue):
    items = Items(
        db, create=f"CREATE TABLE items (id text PRIMARY KEY, v real[] DEFAULT {VECTOR}, tenant text, tags int8[])"
    )
    db.execute("UPDATE items SET tags = array_fill(1, '{5000}') WHERE id = '1'")
    index = items.index(scope="tenant", include="tags", queue=queue)
    db.execute("UPDATE items SET tags = array_fill(1, ARRAY[10 * id::int]) WHERE id::int > 20")
    assert any('"tags" are too long' in line for line in index.status().advice)
    assert found(index, {"tenant": "t1", "tags": {"has": 1}}) == matching(db, "tenant = 't1' AND 1 = ANY (tags)")
    db.execute(
        f"INSERT INTO items (id, tenant) SELECT i, left({NOISE.format(400)}, 100 * i) FROM generate_series(61, 99) AS i"
    )
    db.execute(f"INSERT INTO items (id, tenant) VALUES ({NOISE.format(65)}, 't1'), ('a', repeat('a', 100000))")
    index.sync()
    assert found(index, {"tenant": "a" * 100_000}) == ["a"]
    assert found(index, {"tenant": "t1"}) == sorted(matching(db, "tenant = 't1'"))
    assert index.verify().ok and index.status().rows == 101


@pytest.mark.partly_long(runs=1)
def test_verify_finds_and_mends_a_wrong_copy(db):
    index = priced(db).index(**COPYING)
    db.execute("ALTER TABLE items DISABLE TRIGGER USER; UPDATE items SET price = NULL WHERE id = 3")
    db.execute("UPDATE items SET tenant = 'x' WHERE id = 4; ALTER TABLE items ENABLE TRIGGER USER")
    result = index.verify(repair=True)
    assert (result.stale, result.examples) == (2, [3, 4])
    check_copies(db, index)


@pytest.mark.partly_long(runs=1)
def test_renaming_and_dropping_a_copied_column(db):
    index = priced(db).index(**COPYING)
    db.execute("ALTER TABLE items RENAME price TO cost; ALTER TABLE items ADD price int DEFAULT 3")
    db.execute("UPDATE items SET cost = 77 WHERE id < 5")
    assert (index.status().scope, index.status().include) == ("tenant", ["cost"])
    assert (found(index, {"cost": 77}), len(found(index, {"price": 3}))) == ([1, 2, 3, 4], 60)
    for refused in ("DROP cost", "ALTER cost TYPE text"):
        with pytest.raises(dv.Error, match=r"depend|cannot alter"):
            db.execute(f"ALTER TABLE items {refused}")

    db.execute("ALTER TABLE items DROP cost CASCADE; ALTER TABLE items ADD cost int DEFAULT 1")
    db.execute("INSERT INTO items (id, tenant) SELECT generate_series(61, 70), 't1'")
    db.execute("UPDATE items SET tenant = 't1' WHERE id < 9")
    assert found(index, {"tenant": "t1", "cost": 1}) == matching(db, "tenant = 't1'")
    assert "db.upgrade()" in index.status().advice[0]
    db.upgrade()
    index.sync()
    assert index.status().include == []
    assert found(index, {"tenant": "t1", "cost": 1}) == matching(db, "tenant = 't1'")
    check_copies(db, index, "tenant, NULL::int")
    index.drop()
    assert db.execute("SELECT to_regnamespace('ix')") == [(None,)]


@pytest.mark.parametrize("kind", ["STORED", "VIRTUAL"])
@pytest.mark.partly_long(runs=1)
def test_a_generated_column(db, session, kind):
    version = session().info.server_version
    if kind == "VIRTUAL" and version < 180_000:
        pytest.skip("PostgreSQL 18 has the first virtual columns.")
    items = priced(db, create=f"{TABLE[:-1]}, twice int GENERATED ALWAYS AS (2 * price) {kind})")
    index = items.index(include=["twice"])
    db.execute("UPDATE items SET price = 50 WHERE id < 9; INSERT INTO items (id) SELECT generate_series(61, 70)")
    check_copies(db, index, "twice")
    if version >= 170_000:
        assert found(index, {"twice": 100}) == matching(db, "price = 50")
        db.execute("ALTER TABLE items ALTER twice SET EXPRESSION AS (3 * price)")
        assert found(index, {"twice": 150}) == matching(db, "price = 50")
        index.sync()
        check_copies(db, index, "twice")


@pytest.mark.partly_long(runs=1)
def test_partitions(db):
    items = priced(
        db,
        create=f"""{TABLE} PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (30);
        CREATE TABLE high (price int, tenant text, v real[], id int NOT NULL);
        ALTER TABLE items ATTACH PARTITION high FOR VALUES FROM (30) TO (999)""",
    )
    index = items.index(**COPYING)
    db.execute("UPDATE high SET price = 77; UPDATE items SET id = id + 100, tenant = 'moved' WHERE id < 9")
    check_copies(db, index)
    db.execute("ALTER TABLE items DETACH PARTITION high; UPDATE high SET tenant = 'away'")
    db.execute("ALTER TABLE items ATTACH PARTITION high FOR VALUES FROM (30) TO (999)")
    assert found(index, {"tenant": "moved"}) == []
    index.sync()
    check_copies(db, index)


@pytest.mark.no_pgvector
def test_a_restore_renumbers_the_columns(db, run, superuser_dsn, tmp_path):
    items = priced(db, create=TABLE.replace("(id", "(gone int, id") + "; ALTER TABLE items DROP gone")
    items.index(**COPYING)
    run("pg_dump", "-Fc", "-f", tmp_path / "dump", superuser_dsn)
    run("pg_restore", "--clean", "--single-transaction", "-d", superuser_dsn, tmp_path / "dump")
    index = db.index("ix")
    db.execute("UPDATE items SET price = 77 WHERE id < 5")
    check_copies(db, index)
    assert found(index, {"tenant": "t1", "price": 77}) == [1, 4]


@pytest.mark.partly_long(runs=1)
def test_a_domains_constraints_stay_with_the_table(db):
    db.execute("CREATE DOMAIN short AS varchar(5) NOT NULL")
    index = priced(db, create=TABLE.replace("tenant text", "tenant short")).index(**COPYING)
    db.execute("ALTER DOMAIN short ADD CHECK (VALUE <> 't1') NOT VALID")
    index.rebuild(model=model(1))
    with psycopg.connect(db.dsn) as writer:
        writer.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        writer.execute("DELETE FROM items WHERE id < 20")
    check_copies(db, index)
    assert db.execute(f"SELECT count(*) FROM ix.pending_{current_slot(db)}") == [(0,)]


@pytest.mark.partly_long(runs=1)
def test_a_session_that_reads_only_whole_xml_documents(db):
    items = priced(db, create=f"{TABLE[:-1]}, note xml DEFAULT 'a<b/>')")
    db.execute("SET xmloption = document")
    index = items.index(include="note", queue=True)
    items.insert(61, 70)
    check_copies(db, index, "note")


@pytest.mark.no_pgvector
def test_arguments(db):
    items = priced(db, create=f"CREATE TYPE pair AS (a int); {TABLE[:-1]}, doc json, tags text[], pairs pair[])")
    for wrong, message in (
        ({"scope": "doc"}, "cannot be a scope"),
        ({"scope": "tags"}, "cannot be a scope"),
        ({"scope": ["tenant"]}, "name of a column"),
        ({"scope": ""}, "name of a column"),
        ({"include": ["pairs"]}, "composite"),
        ({"include": ["v"]}, "indexed one"),
        ({"include": ["cost"]}, "no column"),
        ({"include": 3}, "list of column names"),
        ({"include": list("abcdefghijklmnopq")}, "at most 16"),
    ):
        with pytest.raises(dv.InputError, match=message):
            items.index(**wrong)
    index = items.index(scope="tenant", include=iter(["price", "doc", "tenant", "price"]))
    db.execute("""UPDATE items SET doc = '{"a":  1}'""")
    check_copies(db, index, "tenant, price, doc")
    same = {"table": "items", "vector": "v", "if_not_exists": True, "scope": "tenant", "include": ["doc", "price"]}
    for create in (db.create_index, lambda name, **given: db.execute(db.index_sql(name, **given))):
        create("ix", **same)
        for other, message in (({"scope": None}, "another scope"), ({"include": "price"}, "included columns")):
            with pytest.raises(dv.Error, match=message):
                create("ix", **same | other)
