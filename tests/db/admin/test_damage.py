"""Nothing that happens to an index, or to its owner's rights, fails a write or makes a search lie."""

import numpy as np
import oracle
import psycopg
import pytest
from administration import advice, assert_right_or_refused, follow_advice, write_in_every_way
from live_table import VECTOR, Items, check, model, vector

import dvcsh_pg as dv

pytestmark = pytest.mark.pgvector

REFUSE = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN ASSERT NEW.id < 2008; RETURN NEW; END';"
DAMAGE = {
    "table given away": "ALTER TABLE items OWNER TO {other}",
    "table's rights revoked": "REVOKE ALL ON items FROM {owner}",
    "our tables' rights revoked": "REVOKE ALL ON ALL TABLES IN SCHEMA ix FROM {owner}",
    "one right revoked": "REVOKE DELETE ON ix.codes_a FROM {owner}",
    "functions' rights revoked": "REVOKE ALL ON ALL FUNCTIONS IN SCHEMA ix FROM {owner}",
    "schema closed": "REVOKE ALL ON SCHEMA ix FROM {owner}",
    "our tables given away": "ALTER TABLE ix.codes_a OWNER TO {other}; ALTER TABLE ix.lapses OWNER TO {other}",
    "pgvector dropped": "DROP EXTENSION vector CASCADE",
    "column dropped": "ALTER TABLE ix.codes_a DROP code CASCADE",
    "codes dropped": "DROP TABLE ix.codes_a CASCADE",
    "lapses dropped": "DROP TABLE ix.lapses CASCADE",
    "trigger function dropped": "DROP FUNCTION ix.on_write CASCADE",
    "writing function dropped": "DROP FUNCTION ix.store_a CASCADE",
    "reports truncated": "TRUNCATE ix.reports, ix.pending_a",
    "definition dropped": "DROP FUNCTION ix.definition, ix.checked_code CASCADE",
    "codes truncated": "TRUNCATE ix.codes_a",
    "check added": "ALTER TABLE ix.codes_a ADD CHECK (id < 2008); ALTER TABLE ix.pending_a ADD CHECK (id < 2010)",
    "trigger added": REFUSE + "CREATE TRIGGER t BEFORE INSERT ON ix.codes_a FOR EACH ROW EXECUTE FUNCTION refuse()",
    "security forced": "ALTER TABLE ix.codes_a FORCE ROW LEVEL SECURITY",
    "triggers disabled": "ALTER TABLE items DISABLE TRIGGER USER",
}


@pytest.fixture
def roles(db, make_role):
    return {"owner": db.execute("SELECT current_user")[0][0], "other": make_role()[0]}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.partly_long(runs=5)
def test_writes_go_on_and_the_advice_mends(db, items, index, administrator, roles, damage):
    assert len(index.search(vector(1))) == 10
    with administrator.transaction():
        write_in_every_way(administrator, 1000)
        administrator.execute(DAMAGE[damage].format(**roles))
        write_in_every_way(administrator, 2000)
    write_in_every_way(administrator, 3000)
    with administrator.transaction(force_rollback=True):
        administrator.execute("TRUNCATE items")
    assert_right_or_refused(dv.connect(administrator), index)
    assert advice(index)
    if damage == "pgvector dropped":
        # The model's weights were in a column of its type.
        index.rebuild(model=model())
    follow_advice(db, administrator, items.index)


@pytest.mark.parametrize("rerank", [False, True])
@pytest.mark.partly_long(runs=1)
def test_searches_scan_the_table_once_pgvector_is_dropped(db, index, administrator, rerank):
    if index.status().encoding != "database":
        pytest.skip("This pgvector is too old to hold the weights.")
    best = [hit.id for hit in index.search(vector(1), 5, rerank=True, exact=True)]
    administrator.execute("DROP EXTENSION vector CASCADE")
    assert [hit.id for hit in index.search(vector(1), 5, rerank=rerank)] == best
    assert db.execute("SELECT id FROM ix.search($1::text, 5)", str(vector(1))) == [(key,) for key in best]


@pytest.mark.parametrize("make", [oracle.clustered_codes, oracle.uniform_codes])
@pytest.mark.partly_long(runs=1)
def test_ready_codes_are_searched_and_written_once_pgvector_is_dropped(db, administrator, make):
    rows = make(600, 64)
    db.ingest("hashes", codes=np.packbits(rows[1:], axis=1), ids=range(1, 600), columns={"lot": [1] * 599})
    index, text = db.create_index("ix", table="hashes", code="code", include=["lot"]), oracle.bit_text(rows[0])
    assert len(index.knn(text, 5)) == 5
    administrator.execute("DROP EXTENSION vector CASCADE")
    db.execute("INSERT INTO hashes (id, code, lot) VALUES (0, $1::text::bit(64), 1)", text)
    for mend in (index.status, db.upgrade):
        mend()
        for where in (None, {"lot": 1}):
            assert index.knn(text, 5, where=where) == oracle.ranked(oracle.hamming(rows[0], rows), 5)
        assert sorted(map(tuple, index.duplicates(2))) == oracle.near_pairs(rows, 2)
    assert index.status().advice == []


@pytest.mark.parametrize("afterwards", ["SELECT", "CREATE EXTENSION vector"])
@pytest.mark.partly_long(runs=1)
def test_an_upgrade_does_not_hide_that_the_weights_went_with_pgvector(db, index, administrator, afterwards):
    if index.status().encoding != "database":
        pytest.skip("This pgvector is too old to hold the weights.")
    administrator.execute(f"DROP EXTENSION vector CASCADE; {afterwards}")
    db.upgrade()
    index = db.index("ix")
    assert len(index.search(vector(1), 100)) == 60
    assert advice(index)[0].startswith("Rebuild")
    index.rebuild(model=model())
    follow_advice(db, administrator)


@pytest.mark.parametrize("queue", [False, True], ids=["at once", "queued"])
@pytest.mark.long
def test_any_one_object_can_go(db, items, administrator, queue):
    items.index(queue=queue)
    theirs = dv.connect(administrator)
    administrator.execute("SET track_functions = pl")
    with administrator.transaction(force_rollback=True):
        write_in_every_way(administrator)
        called = theirs.execute("SELECT funcid::regprocedure::text FROM pg_stat_xact_user_functions")
    tables = theirs.execute("SELECT 'ix.' || tablename FROM pg_tables WHERE schemaname = 'ix' AND tablename !~ '_b$'")
    statements = [f"DROP FUNCTION {name} CASCADE" for (name,) in ([] if queue else called)]
    statements += [f"{verb} {name} CASCADE" for (name,) in tables for verb in ("TRUNCATE", "DROP TABLE")[: 2 - queue]]
    assert len(called) > 4
    for statement in statements:
        with administrator.transaction(force_rollback=True):
            items.insert(100, 110, administrator)
            administrator.execute(statement)
            write_in_every_way(administrator)
            with administrator.transaction(force_rollback=True):
                assert_right_or_refused(theirs, theirs.index("ix"))
            administrator.execute("TRUNCATE items")
            if statement.startswith("DROP TABLE"):
                theirs.index("ix").drop()
                assert not theirs.execute("SELECT FROM pg_namespace WHERE nspname = 'ix'")


def test_reassigning_all_that_a_role_owns(db, index, administrator, roles, make_role, session):
    heir, dsn = make_role()
    administrator.execute(f"REASSIGN OWNED BY {roles['owner']} TO {heir}")
    try:
        theirs = dv.connect(session(to=dsn))
        write_in_every_way(session(to=dsn))
        theirs.index("ix").rebuild()
        assert advice(theirs.index("ix")) == []
        check(theirs, theirs.index("ix"))
    finally:
        administrator.execute(f"REASSIGN OWNED BY {heir} TO {roles['owner']}")


@pytest.mark.long
def test_extensions_move_and_types_are_renamed(db, administrator):
    administrator.execute("CREATE EXTENSION citext; CREATE SCHEMA extras; GRANT USAGE ON SCHEMA extras TO PUBLIC")
    db.execute("CREATE TYPE shop AS ENUM ('north')")
    columns = "id int, v vector, tenant text, name citext NOT NULL UNIQUE DEFAULT gen_random_uuid()"
    columns += ", shop shop DEFAULT 'north'"
    items = Items(db, create=f"CREATE TABLE items ({columns}, PRIMARY KEY (shop, id))")
    indexes = {"(shop, id)": items.index(), "name": items.index("names", key="name", queue=True)}
    for index in indexes.values():
        index.search(vector(1))
    # A function's text does not follow a move.
    assert not db.execute("SELECT oid::regproc::text FROM pg_proc WHERE prosrc LIKE '%\"public\".%'")
    with administrator.transaction():
        items.insert(61, 70, administrator)
        administrator.execute("""
            ALTER EXTENSION vector SET SCHEMA extras; ALTER EXTENSION citext SET SCHEMA extras;
            ALTER TYPE shop RENAME TO store; ALTER TYPE store SET SCHEMA extras""")
        items.insert(71, 80, administrator)
    db.execute(f"UPDATE items SET v = {VECTOR} WHERE id < 9; DELETE FROM items WHERE id > 75")
    for key, index in indexes.items():
        for _ in range(2):
            check(db, index, f"SELECT {key}::text, v::real[] FROM items", index.name)
            last = index.search(vector(1), rerank=True, where={"tenant": "t1"})[-1]
            assert index.neighbors(last.id) and index.search(vector(1), ids=[last.id]) and list(index.duplicates(8))
            index.rebuild()
        assert advice(index) == []
        index.drop()


def test_our_schema_is_renamed(db, items, index, administrator):
    with administrator.transaction():
        write_in_every_way(administrator, 1000)
        administrator.execute("ALTER SCHEMA ix RENAME TO old")
        write_in_every_way(administrator, 2000)
    assert "Rename its schema back" in advice(db.index("old"))[0]
    db.execute("CREATE TABLE others (LIKE items INCLUDING ALL); DELETE FROM old.lapses")
    namesake = db.create_index("ix", table="others", vector="v", model=model())
    write_in_every_way(administrator, 3000)
    assert namesake.status().rows == 0 and advice(namesake) == []
    namesake.drop()
    db.execute("ALTER SCHEMA old RENAME TO ix")
    assert_right_or_refused(db, index)
    follow_advice(db, administrator)
    db.execute("ALTER SCHEMA ix RENAME TO old")
    db.index("old").drop()
    assert not db.execute("SELECT FROM pg_trigger UNION ALL SELECT FROM pg_namespace WHERE nspname = 'old'")


def test_a_load_outlives_a_constraint(db):
    X = np.array([vector(key) for key in range(40)])
    db.ingest("items", X)
    index = db.create_index("ix", table="items", vector="embedding", model=model())
    db.execute("ALTER TABLE ix.codes_a ADD CHECK (id < 50)")
    assert db.ingest("items", X, ids=range(40, 80)) == 40
    assert index.status().pending == 40


@pytest.mark.parametrize("queue", [False, True], ids=["at once", "queued"])
@pytest.mark.partly_long(runs=1)
def test_the_longest_keys_fail_no_write(db, session, queue):
    db.execute("CREATE TABLE items (id text PRIMARY KEY, v real[])")
    db.execute(f"INSERT INTO items SELECT i, {VECTOR} FROM generate_series(1, 30) AS i")
    index = db.create_index("ix", table="items", vector="v", model=model(n_bits=4096), queue=queue)
    letters = "".join(map(chr, np.random.default_rng(0).integers(48, 123, 2692)))
    with session().transaction() as transaction:
        for length in (*range(50, 56), 2100, 2101, 2690, 2692):
            transaction.connection.execute(f"INSERT INTO items VALUES ($1, {VECTOR})", [letters[:length]])
    db.execute(f"UPDATE items SET v = {VECTOR}")
    check(db, index, "SELECT id, v FROM items WHERE length(id) <= 2100")
    assert index.status().refused == 3
    db.execute("DELETE FROM items")


@pytest.mark.parametrize("state", ["at once", "queued", "pgvector dropped", "schema renamed", "keys already queued"])
@pytest.mark.partly_long(runs=1)
def test_a_bulk_load_takes_few_transaction_ids(db, items, administrator, state):
    items.index(queue=state == "queued")
    setup = {
        "pgvector dropped": "DROP EXTENSION vector CASCADE",
        "schema renamed": "ALTER SCHEMA ix RENAME TO old",
        "keys already queued": "INSERT INTO ix.pending_a SELECT generate_series(1000, 1200)",
    }
    administrator.execute(setup.get(state, "SELECT"))
    with administrator.transaction():
        write_in_every_way(administrator, rows=150)
        administrator.cursor().executemany(f"INSERT INTO items VALUES ($1, {VECTOR})", [[-key] for key in range(100)])
        [(first,)] = administrator.execute("SELECT pg_current_xact_id()::text::bigint")
    assert db.execute("SELECT pg_current_xact_id()::text::bigint")[0][0] - first < 40


def test_no_role_spoils_the_index_through_its_trigger_or_settings(db, index, make_role, session):
    name, dsn = make_role()
    index.grant(name)
    db.execute(f"GRANT ALL ON items TO {name}; GRANT EXECUTE ON FUNCTION ix.on_write TO {name}")
    theirs = session(to=dsn)
    theirs.execute("CREATE TEMP TABLE mine AS SELECT * FROM items")
    for trigger, event in db.execute(
        "SELECT tgname, split_part(tgname, '_', 3) FROM pg_trigger WHERE tgname ~ '^dvcsh'"
    ):
        level = "STATEMENT" if event == "truncate" else "ROW"
        for table, called in (("mine", trigger), ("items", f"my_{event}")):
            when = "AFTER" if table == "mine" or event != "truncate" else "BEFORE"
            theirs.execute(
                f"CREATE TRIGGER {called} {when} {event} ON {table} FOR EACH {level} EXECUTE FUNCTION ix.on_write()"
            )
    theirs.execute(
        f"UPDATE mine SET v = {VECTOR}; DELETE FROM mine; TRUNCATE mine; INSERT INTO mine VALUES (99, {VECTOR})"
    )
    assert advice(index) == []
    for kind in ("ac", "ad", "aq"):
        theirs.execute(f"SET dvcsh.{trigger[:22]}_{kind} = '0'")
    theirs.execute("SET row_security = off")
    write_in_every_way(theirs, 1000)
    check(db, index)
    theirs.execute(f"SET dvcsh.batched = ' {index.status().generation} '")
    write_in_every_way(theirs, 2000)
    assert_right_or_refused(db, index)
    follow_advice(db, None)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        theirs.execute("SELECT ix.truncated()")
