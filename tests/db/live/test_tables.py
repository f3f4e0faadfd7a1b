"""Keys, names and partitions, and changes to the table."""

import pytest
from live_table import VECTOR, Items, check, model, vector

import dvcsh_pg as dv
from dvcsh_pg.db.catalog.templates import ident
from dvcsh_pg.db.store import rows

ODD = r"""E'\\N\t\n\r"(,{\\. é''$1%' || i"""
KEYS = {
    "bigint": ("a bigint", "i - 2 ^ 40"),
    "uuid": ("a uuid", "md5(i::text)::uuid"),
    "text": ("a text", f"CASE i WHEN 1 THEN '' WHEN 2 THEN 'NULL' ELSE {ODD} END"),
    "collated": ('a varchar(20) COLLATE "POSIX"', "chr(65 + i % 2 * 32) || i"),
    "char": ("a char(9)", "i"),
    "citext": ("a extras.citext", "chr(65 + i % 2 * 32) || i"),
    "bytea": ("a bytea", "int4send(i)"),
    "domain": ("a positive", "i"),
    "float": ("a float8", "i / 7.0"),
    "time": ("a timestamptz", "timestamptz '2020-01-01' + i * interval '1.000001 day'"),
    "array": ("a int[]", "ARRAY[i, 1]"),
    "composite": ("a text, b positive", f"{ODD} % 4, i"),
    "composite citext": ("a int, b extras.citext", "i % 2, chr(65 + i % 3 * 16) || i"),
}
PARTITIONED = """
CREATE TABLE items (id int PRIMARY KEY, v real[], tenant text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (30);
CREATE TABLE high (tenant text, v real[], id int NOT NULL);
ALTER TABLE items ATTACH PARTITION high FOR VALUES FROM (30) TO (100)"""


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.partly_long(runs=7)
def test_keys(db, kind, superuser_dsn, session, monkeypatch):
    monkeypatch.setattr(rows, "_MAX_BATCH_ROWS", 7)
    columns, values = KEYS[kind]
    if "citext" in kind:
        session(to=superuser_dsn).execute(
            "CREATE SCHEMA extras; GRANT USAGE ON SCHEMA extras TO PUBLIC; CREATE EXTENSION citext SCHEMA extras"
        )
    key = "b, a" if "composite" in kind else "a"
    db.execute("CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0)")
    db.execute(f"CREATE TABLE items (n int, v real[], {columns}, PRIMARY KEY ({key}))")
    insert = f"INSERT INTO items SELECT i, {VECTOR}, {values} FROM generate_series($1::int, $2) AS i"
    db.execute(insert, 1, 30)
    index = db.create_index("ix", table="items", vector="v", model=model())
    db.execute(insert, 31, 35)
    db.execute(f"UPDATE items SET v = {VECTOR} WHERE n < 5; DELETE FROM items WHERE n = 5")
    if kind == "citext":
        db.execute("UPDATE items SET a = upper(a)")
    check(db, index, f"SELECT {'ROW' * (kind == 'array')}({key})::text, v FROM items")
    first = index.search(vector(1))[0].id
    assert first not in [hit.id for hit in index.neighbors(first, 40)]


@pytest.mark.partly_long(runs=1)
def test_a_unique_column_is_a_key_and_one_too_long_is_refused(db, items):
    db.execute("UPDATE items SET tenant = id; CREATE UNIQUE INDEX ON items (tenant)")
    with pytest.raises(dv.InputError, match="not a usable key"):
        items.index(key="tenant")
    db.execute("ALTER TABLE items ALTER tenant SET NOT NULL")
    index = items.index(key="tenant", model=model(n_bits=1024))
    long = "SELECT string_agg(md5(i::text), '') FROM generate_series(1, 82) AS i"
    db.execute(f"UPDATE items SET tenant = ({long}) WHERE id = 1")
    check(db, index, "SELECT tenant, v FROM items WHERE id > 1")
    assert list(index.status().refused_rows.values()) == ["its key is longer than 2100 bytes"]


@pytest.mark.parametrize("name", ["Mixed Case", """a"b'c\\ $body$ %s {{x}}.$1\n--""", "é" * 31 + "x", "value"])
@pytest.mark.partly_long(runs=2)
def test_names(db, name):
    column = name[:-1] + "_"
    n, c = ident(name), ident(column)
    db.execute(f"CREATE TABLE {n} ({n} int PRIMARY KEY, {c} real[])")
    db.execute(f"INSERT INTO {n} SELECT i, {VECTOR} FROM generate_series(1, 30) AS i")
    index = db.create_index(name, table=name, vector=column, model=model())
    db.execute(f"UPDATE {n} SET {c} = {VECTOR} WHERE {n} < 5")
    index.rebuild()
    check(db, index, f"SELECT {n}::text, {c} FROM {n}", n)
    assert [hit.id for hit in index.search(vector(1), where={name: 3})] == [3]
    index.drop()
    assert db.indexes() == []


@pytest.mark.partly_long(runs=1)
def test_renames(db, items, index):
    db.execute("""
        CREATE SCHEMA elsewhere; ALTER TABLE items SET SCHEMA elsewhere; ALTER TABLE elsewhere.items RENAME TO "New";
        ALTER TABLE elsewhere."New" RENAME id TO key; ALTER TABLE elsewhere."New" RENAME v TO id;
        CREATE TABLE items (id int, v real[])""")
    for _ in range(2):
        db.execute(f'UPDATE elsewhere."New" SET id = {VECTOR} WHERE key < 5')
        check(db, index, 'SELECT key::text, id FROM elsewhere."New"')
        index.rebuild()
    assert index.status().table == "elsewhere.New"


def test_partitions(db):
    items = Items(db, create=PARTITIONED)
    index = items.index()
    db.execute(f"INSERT INTO high VALUES ('t', {VECTOR}, 70); UPDATE items SET id = id + 80 WHERE id < 5")
    db.execute("CREATE TABLE later PARTITION OF items FOR VALUES FROM (100) TO (200)")
    items.insert(100, 105)
    check(db, index)
    for change in ("TRUNCATE later", "ALTER TABLE items DETACH PARTITION low"):
        db.execute(change)
        assert {(hit.id,) for hit in index.search(vector(1), 100)} == set(db.execute("SELECT id FROM items"))
    db.execute(f"UPDATE low SET v = {VECTOR}; INSERT INTO low VALUES (1, {VECTOR})")
    db.execute("ALTER TABLE items ATTACH PARTITION low FOR VALUES FROM (0) TO (30)")
    assert any("partitions" in line for line in index.status().advice)
    assert index.sync() > 6
    check(db, index)
    assert index.status().advice == []
    db.execute("DROP TABLE high")
    index.sync()
    check(db, index)


@pytest.mark.no_pgvector
def test_two_roles_each_own_an_index(db, make_role, session, superuser_dsn):
    items = Items(db, create=PARTITIONED)
    name, dsn = make_role()
    admin = session(to=superuser_dsn)
    admin.execute(f"GRANT CREATE ON DATABASE {admin.info.dbname} TO {name}")
    db.execute(f"GRANT SELECT, TRIGGER ON items, low, high TO {name}")
    other = dv.connect(session(to=dsn))
    mine, theirs = items.index(), other.create_index("theirs", table="items", vector="v", model=model(1))
    db.execute("CREATE TABLE later PARTITION OF items FOR VALUES FROM (100) TO (200)")
    items.insert(100, 105)
    theirs.sync()
    theirs.rebuild()
    check(other, theirs, schema="theirs")
    assert (db.indexes(), other.indexes()) == (["ix"], ["theirs"])
    theirs.drop()
    check(db, mine)


@pytest.mark.partly_long(runs=1)
def test_dropped_columns_and_tables(db, items):
    index = items.index(labels="tenant")
    db.execute("ALTER TABLE items DROP tenant CASCADE")
    check(db, index)
    db.execute("ALTER TABLE items DROP v CASCADE")
    db.execute("INSERT INTO items VALUES (99); DELETE FROM items WHERE id = 1; TRUNCATE items")
    db.execute("DROP TABLE items CASCADE")
    with pytest.raises(dv.Error, match="was dropped"):
        index.status()
    index.drop()
    assert not db.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'ix'")


@pytest.mark.partly_long(runs=1)
def test_drop_and_uninstall_remove_only_what_is_ours(db, items):
    objects = "SELECT (SELECT count(*) FROM pg_depend), (SELECT count(*) FROM pg_namespace)"
    before = db.execute(objects)
    index, second = items.index(), items.index("second", model=model(1))
    db.execute("CREATE TABLE ix.notes (a int); CREATE VIEW mine AS SELECT * FROM ix.codes")
    with pytest.raises(dv.Error, match="view mine depends"):
        index.drop()
    check(db, index)
    db.execute("DROP VIEW mine")
    index.drop()
    items.insert(61, 62)
    check(db, second, schema="second")
    with pytest.raises(dv.InputError, match="still has indexes"):
        db.uninstall()
    second.drop()
    db.uninstall()
    db.execute("DROP TABLE ix.notes; DROP SCHEMA ix")
    assert db.execute(objects) == before


@pytest.mark.no_pgvector
def test_attaching_under_a_key_of_several_columns(db):
    items = Items(
        db,
        create="""CREATE TABLE items (id int, v real[], tenant text, PRIMARY KEY (tenant, id))
        PARTITION BY LIST (tenant);
        CREATE TABLE rest PARTITION OF items DEFAULT""",
    )
    index = items.index()
    db.execute(f"CREATE TABLE loaded (LIKE items); INSERT INTO loaded VALUES (1, {VECTOR}, '5%')")
    db.execute("ALTER TABLE items ATTACH PARTITION loaded FOR VALUES IN ('5%')")
    assert index.sync() == 1
    check(db, index, "SELECT (tenant, id)::text, v FROM items")
