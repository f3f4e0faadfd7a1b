"""A write touches only its own partition."""

import pytest
from live_table import VECTOR, check, model, vector

pytestmark = pytest.mark.pgvector

PARTITIONS = 40
LOCKED = """
SELECT DISTINCT c.relname FROM pg_locks AS l JOIN pg_class AS c ON c.oid = l.relation
WHERE l.pid = pg_backend_pid() AND c.relname ~ '^day_[0-9]+$'"""
MEMORY = "SELECT sum(total_bytes) FROM pg_backend_memory_contexts"


@pytest.fixture(params=["id", "day, id"])
def key(request):
    return request.param


@pytest.fixture
def index(db, key):
    db.execute(f"CREATE TABLE items (id int, v real[], day int, PRIMARY KEY ({key})) PARTITION BY RANGE ({key[:3]})")
    for day in range(PARTITIONS):
        db.execute(f"CREATE TABLE day_{day} PARTITION OF items FOR VALUES FROM ({day * 10}) TO ({day * 10 + 10})")
    db.execute(f"INSERT INTO items SELECT i, {VECTOR}, i FROM generate_series(0, {PARTITIONS * 10 - 1}, 5) AS i")
    return db.create_index("ix", table="items", vector="v", model=model())


@pytest.mark.partly_long(runs=1)
def test_locks_and_memory(db, index, key, administrator):
    upsert = f"ON CONFLICT ({key}) DO UPDATE SET v = excluded.v"
    statements = {
        f"INSERT INTO items VALUES (11, {VECTOR}, 11)": {1},
        f"INSERT INTO day_2 VALUES (21, {VECTOR}, 21)": {2},
        f"INSERT INTO items VALUES (30, {VECTOR}, 30), (31, NULL, 31) {upsert}": {3},
        f"INSERT INTO day_3 VALUES (30, {VECTOR}, 30) {upsert}; DELETE FROM day_3": {3},
        f"UPDATE items SET v = {VECTOR} WHERE id = 40 AND day = 40": {4},
        "UPDATE items SET id = 61, day = 61 WHERE id = 50 AND day = 50": {5, 6},
    }
    for statement, days in statements.items():
        with administrator.transaction():
            administrator.execute(statement)
            assert {name for (name,) in administrator.execute(LOCKED)} == {f"day_{day}" for day in days}
    [(before,)] = administrator.execute(MEMORY)
    administrator.execute(
        f"INSERT INTO items SELECT i, {VECTOR}, i FROM generate_series(2, {PARTITIONS * 10}, 10) AS i"
    )
    [(after,)] = administrator.execute(MEMORY)
    assert (after - before) / PARTITIONS < 150_000
    check(db, index, f"SELECT ({key})::text, v FROM items")


@pytest.mark.parametrize("key", ["id"])
def test_a_new_owner_adds_partitions(db, index, administrator, make_role, session):
    name, dsn = make_role()
    [(owner,)] = db.execute("SELECT current_user")
    administrator.execute(f"ALTER TABLE items OWNER TO {name}; GRANT CREATE ON SCHEMA public TO {name}")
    session(to=dsn).execute(f"""
        CREATE TABLE later PARTITION OF items FOR VALUES FROM (1000) TO (2000);
        INSERT INTO later VALUES (1000, {VECTOR}, 1000); GRANT SELECT ON items TO {owner}""")
    check(db, index)


@pytest.mark.partly_long(runs=1)
def test_searches_scan_while_one_partition_has_its_triggers_disabled(db, index):
    rows = len(index.search(vector(1), 1000))
    db.execute(f"ALTER TABLE day_9 DISABLE TRIGGER USER; INSERT INTO items VALUES (91, {VECTOR}, 91)")
    assert len(index.search(vector(1), 1000)) == rows + 1
