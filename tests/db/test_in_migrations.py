"""An index enters an application through a migration: by create_index, or as the text of index_sql."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations
from oracle import pgvector_version

import dvcsh_pg as dv

pytestmark = pytest.mark.usefixtures("token_training")
TABLE = "CREATE TABLE t (id bigint PRIMARY KEY, v real[], w real[], label text)"
ROWS = "INSERT INTO t SELECT n, ARRAY[1, n, n % 3], NULL, n % 2 FROM generate_series(1, 30) AS n"
ARGUMENTS = {"table": "t", "vector": "v", "labels": "label"}


def schema_dump(cluster, dsn):
    dumped = subprocess.run([cluster.program("pg_dump"), "-s", dsn], check=True, capture_output=True, text=True).stdout
    return [line for line in dumped.splitlines() if not re.match(r"\\(un)?restrict", line)]


def nearest(db):
    return db.index("ix").search([1, 4, 1], 1)[0].id


@pytest.mark.partly_long(runs=1)
def test_the_script_makes_what_create_index_makes_whatever_the_table_holds(cluster, db, dsn):
    db.execute(TABLE)
    db.install()
    bare, script = schema_dump(cluster, dsn), db.index_sql("ix", **ARGUMENTS)
    assert schema_dump(cluster, dsn) == bare
    db.execute(ROWS)
    assert db.index_sql("ix", **ARGUMENTS) == script
    index = db.create_index("ix", **ARGUMENTS)
    created = schema_dump(cluster, dsn)

    def by_psql(text):
        command = [cluster.program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", dsn]
        assert subprocess.run(command, input=text, capture_output=True, text=True).stderr == ""

    # node-postgres, Prisma and Rails send a migration as one string, as db.execute does.
    guarded = db.index_sql("ix", **ARGUMENTS, if_not_exists=True)
    for run, text in ((by_psql, script), (db.execute, script), (by_psql, guarded * 2)):
        index.drop()
        run(text)
        assert schema_dump(cluster, dsn) == created
        assert nearest(db) == 4
    index.rebuild()
    db.execute(guarded)
    assert index.status().trained and schema_dump(cluster, dsn) == created


@pytest.mark.partly_long(runs=1)
def test_the_script_holds_no_placeholder_of_flyway_whatever_the_names(db):
    odd = "${a} $statements$ $index$ 'b' %s\n\\q"
    db.execute(
        f'CREATE TABLE "{odd}" (id int, "{odd}" real[], "{odd}2" bit(8), "{odd}3" text, PRIMARY KEY (id, "{odd}3"))'
    )
    for name, arguments in ((odd, {"vector": odd, "labels": odd + "3"}), (odd + "2", {"code": odd + "2"})):
        script = db.index_sql(name, table=odd, if_not_exists=True, **arguments)
        assert "${" not in script
        db.execute(script * 2)
        assert db.index(name).status().rows == 0


@pytest.mark.no_pgvector
@pytest.mark.parametrize(("way", "has_rows"), [("create_index", False), ("create_index", True), ("script", False)])
def test_if_not_exists_from_several_sessions_at_once(db, dsn, way, has_rows):
    db.execute(f"{TABLE}; {ROWS}" if has_rows else TABLE)

    def create(**changes):
        arguments = {**ARGUMENTS, "if_not_exists": True, **changes}
        with dv.connect(dsn) as own:
            own.execute(own.index_sql("ix", **arguments)) if way == "script" else own.create_index("ix", **arguments)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: create(), range(4)))
    assert db.index("ix").status().trained == has_rows
    db.execute("CREATE TABLE other (LIKE t INCLUDING ALL)")
    for changes in ({"table": "other"}, {"vector": "w"}, {"labels": None}, {"metric": "l2"}):
        with pytest.raises(dv.Error, match="exists with another") as caught:
            create(**changes)
        assert caught.value.sqlstate == "42P06"
    with pytest.raises(dv.Error, match="already"):
        create(if_not_exists=False)


@pytest.mark.parametrize("rows", ["SELECT", ROWS], ids=["empty", "full"])
@pytest.mark.partly_long
def test_a_migrations_transaction_commits_or_rolls_back_the_index(db, dsn, rows):
    # Django's connection: it binds parameters in the client, and leaves autocommit for the length of a migration.
    with psycopg.connect(dsn, cursor_factory=psycopg.ClientCursor, prepare_threshold=None) as connection:
        for end, expected in ((connection.rollback, []), (connection.commit, ["ix"])):
            connection.execute(f"{TABLE}; {rows}")
            dv.connect(connection).create_index("ix", **ARGUMENTS, model="lsh", if_not_exists=True)
            connection.execute("INSERT INTO t VALUES (0, '{0, 0, 1}')")
            assert db.indexes() == []
            end()
            assert db.indexes() == expected
        dv.connect(connection).index("ix").drop()
        connection.rollback()
    db.index("ix").sync()
    assert db.index("ix").search([0, 0, 1], 1) == [(0, 0)]
    assert db.execute("SELECT FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()") == []


@pytest.mark.no_pgvector
def test_alembic(db, dsn):
    engine = sa.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(dsn), poolclass=sa.NullPool)
    for fails in (True, False):
        with suppress(ZeroDivisionError), engine.connect() as connection:
            context = MigrationContext.configure(connection)
            with context.begin_transaction():
                op = Operations(context)
                op.execute(TABLE)
                dv.connect(op.get_bind()).create_index("ix", **ARGUMENTS)
                if fails:
                    raise ZeroDivisionError
        assert db.indexes() == ([] if fails else ["ix"])


@pytest.mark.parametrize(
    "schema", ["CREATE SCHEMA ix AUTHORIZATION {}", "CREATE SCHEMA ix; GRANT ALL ON SCHEMA ix TO {}"]
)
@pytest.mark.parametrize("way", ["create_index", "script"])
@pytest.mark.no_pgvector
@pytest.mark.partly_long
def test_a_schema_made_beforehand_for_a_role_that_cannot_create_one(superuser_dsn, make_role, schema, way):
    (role, role_dsn), (reader, reader_dsn) = make_role(), make_role()
    owns = "AUTHORIZATION" in schema
    with dv.connect(superuser_dsn) as admin, dv.connect(role_dsn) as db, dv.connect(reader_dsn) as theirs:
        admin.execute(f"{TABLE}; ALTER TABLE t OWNER TO {role}; GRANT SELECT ON t TO {reader}; {schema.format(role)}")
        for _ in range(2):
            db.execute(db.index_sql("ix", **ARGUMENTS)) if way == "script" else db.create_index("ix", **ARGUMENTS)
            index = db.index("ix")
            db.execute(ROWS)
            if not owns:
                with pytest.raises(dv.Error, match=f'GRANT USAGE ON SCHEMA "ix" TO "{reader}"'):
                    index.grant(reader)
                admin.execute(f"GRANT USAGE ON SCHEMA ix TO {reader}")
            index.grant(reader)
            index.rebuild(model="lsh")
            assert nearest(db) == nearest(theirs) == 4
            assert index.status().searchers == [reader]
            index.revoke(reader)
            assert index.status().searchers == [] and theirs.indexes() == []
            # The role could not make the schema again, so it stays.
            index.drop()
            assert db.indexes() == []
            db.execute("DELETE FROM t")
            admin.execute(f"REVOKE USAGE ON SCHEMA ix FROM {reader}")


@pytest.mark.pgvector
@pytest.mark.parametrize("if_not_exists", [False, True])
def test_the_script_says_when_pgvector_is_elsewhere(db, superuser_dsn, if_not_exists):
    if pgvector_version(db) < (0, 7):
        pytest.skip("An index does not use this pgvector.")
    db.execute(f"{TABLE}; {ROWS}")
    script = db.index_sql("ix", **ARGUMENTS, if_not_exists=if_not_exists)
    with dv.connect(superuser_dsn) as admin:
        admin.execute("CREATE SCHEMA extensions; GRANT USAGE ON SCHEMA extensions TO PUBLIC")
        admin.execute("DROP EXTENSION vector")
        with pytest.raises(dv.Error, match=r"needs pgvector in schema .* not installed"):
            db.execute(script)
        admin.execute("CREATE EXTENSION vector SCHEMA extensions")
    with pytest.raises(dv.Error, match="here it is in schema extensions"):
        db.execute(script)
    db.execute(db.index_sql("ix", **ARGUMENTS, if_not_exists=if_not_exists))
    assert nearest(db) == 4
