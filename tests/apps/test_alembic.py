from io import StringIO

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.operations import Operations
from oracle import pgvector_version
from pgvector.sqlalchemy import HALFVEC
from sqlalchemy.dialects import postgresql as pg
from test_sqlalchemy import in_session, url

import dvcsh_pg as dv
import dvcsh_pg.alembic
from dvcsh_pg.db.catalog.declared import _TYPES, Declaration, declared_table
from dvcsh_pg.db.catalog.tables import existing_table
from dvcsh_pg.sqlalchemy import Code

NAME = "notes :a %s $removal$"
ENV = """
import sqlalchemy as sa
from alembic import context

def run(**options):
    context.configure(**options)
    with context.begin_transaction():
        context.run_migrations()

url = context.config.attributes["url"]
if context.is_offline_mode():
    run(url=url, literal_binds=True)
else:
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        run(connection=connection)
"""
REVISION = """
import sqlalchemy as sa
from alembic import op
from pgvector.sqlalchemy import VECTOR

import dvcsh_pg.alembic

revision, down_revision = "one", None

def upgrade():
    key = sa.Column("id", sa.Integer, primary_key=True)
    notes = op.create_table("notes", key, sa.Column("v", {type}), sa.Column("team", sa.String(8)))
    op.create_search_index({name!r}, notes, vector="v", scope="team", metric="l2")

def downgrade():
    op.drop_search_index({name!r})
    op.drop_table("notes")
"""


def offline(operate, **options):
    printed = StringIO()
    options |= {"as_sql": True, "output_buffer": printed}
    operate(Operations(MigrationContext.configure(dialect_name="postgresql", opts=options)))
    return printed.getvalue()


def skip_old_pgvector(db):
    if () < pgvector_version(db) < (0, 7):
        pytest.skip("an offline script expects pgvector 0.7")


@pytest.mark.parametrize("is_offline", [False, True], ids=["online", "offline"])
def test_upgrade_and_downgrade(db, with_pgvector, tmp_path, is_offline):
    if is_offline:
        skip_old_pgvector(db)
    (tmp_path / "versions").mkdir()
    (tmp_path / "env.py").write_text(ENV)
    vector = "VECTOR(2)" if with_pgvector else "sa.ARRAY(sa.REAL)"
    (tmp_path / "versions" / "one.py").write_text(REVISION.format(name=NAME, type=vector))

    def run(step, revisions):
        config = Config(output_buffer=(printed := StringIO()), attributes={"url": url("psycopg", db.dsn)})
        config.set_main_option("script_location", str(tmp_path))
        step(config, revisions if is_offline else revisions.split(":")[1], sql=is_offline)
        if is_offline:
            db.execute(printed.getvalue())

    run(command.upgrade, "base:head")
    db.execute("INSERT INTO notes VALUES (1, ARRAY[0, 0], 'a'), (2, ARRAY[3, 4], 'b')")
    assert db.index(NAME).search([0, 0], where={"team": "b"}) == [(2, 5)]
    run(command.downgrade, "head:base")
    assert db.execute("SELECT to_regclass('notes'), count(*) FROM pg_namespace WHERE nspname = $1", NAME) == [(None, 0)]


@pytest.mark.no_pgvector
@pytest.mark.parametrize("driver", ["psycopg_async", "asyncpg"])
def test_asyncio_drivers(db, driver):
    db.execute("CREATE TABLE t (id integer PRIMARY KEY, v real[]); CREATE SCHEMA mine CREATE TABLE reports ()")

    def work(session):
        op = Operations(MigrationContext.configure(session.connection()))
        op.create_search_index(NAME, "t", vector="v")
        session.commit()
        assert db.indexes() == [NAME]
        op = Operations(MigrationContext.configure(session.connection()))
        op.drop_search_index("mine", if_exists=True)
        op.drop_table("t")
        session.commit()
        with pytest.raises(sa.exc.DBAPIError, match='there is no index "mine"'):
            Operations(MigrationContext.configure(session.connection())).drop_search_index("mine")

    in_session(driver, db.dsn, work)
    assert db.indexes() == [] and db.execute("TABLE mine.reports") == []


def test_offline_sql_is_that_of_the_real_table(db, with_pgvector):
    skip_old_pgvector(db)
    table = sa.Table(
        "t",
        sa.MetaData(),
        sa.Column("day", sa.Date),
        sa.Column("name", sa.String(9, collation="C")),
        sa.Column("sku", sa.Uuid, nullable=False, unique=True),
        sa.Column("v", HALFVEC(3) if with_pgvector else sa.ARRAY(sa.Float)),
        sa.Column("hash", Code(12)),
        sa.Column("tags", sa.ARRAY(sa.Text)),
        sa.Column("state", sa.Enum("new", "old", name="state")),
        sa.Column("price", sa.Numeric(6, 2)),
        sa.Column("twice", sa.Numeric, sa.Computed("2 * price", persisted=True)),
        sa.Column("attrs", pg.JSONB),
        sa.PrimaryKeyConstraint("name", "day"),
    )
    table.metadata.create_all(sa.create_engine(url("psycopg", db.dsn), poolclass=sa.NullPool))
    db.execute("CREATE TABLE links (id uuid, other uuid)")
    for options in (
        {"vector": "v", "labels": "tags", "scope": "state", "include": ["price", "twice", "attrs", "tags"]},
        {"vector": "v", "key": "sku", "pairs": "links"},
        {"code": "hash", "key": "sku", "scope": "name", "if_not_exists": True},
    ):
        script = offline(
            lambda op, options=options: op.create_search_index("ix", "t", **options), target_metadata=table.metadata
        )
        check, same, _ = script.partition(db.index_sql("ix", table="t", **options).rstrip())
        assert same
        db.execute(check)


@pytest.mark.no_pgvector
def test_declared_types_are_as_the_catalogs_have_them(db):
    types = [*_TYPES, "float(24)", "timestamp(3) with time zone", "varchar(5)[]", "double precision[3]"]
    db.execute(f"CREATE TABLE t ({', '.join(f'c{n} {each}' for n, each in enumerate(types))})")
    declared = declared_table(("public", "t"), [Declaration(f"c{n}", each) for n, each in enumerate(types)], [], None)

    def facts(table):
        return [(c.type, c.category, c.length, c.leakproof, list(c.collation or ())) for c in table.columns.values()]

    assert facts(declared) == facts(db._connections.run(existing_table("t")))


@pytest.mark.no_pgvector
def test_offline_mistakes_are_named(db):
    def script(key_type, names=("a", "b")):
        key = [sa.Column(name, key_type, primary_key=True) for name in names]
        table = sa.Table("t", sa.MetaData(), *key, sa.Column("v", sa.ARRAY(sa.REAL)))
        return offline(lambda op: op.create_search_index("ix", table, vector="v"))

    db.execute("CREATE TABLE t (a integer, b integer, v real[], PRIMARY KEY (a, b))")
    with pytest.raises(dv.Error, match="expects column a to be BIGINT"):
        db.execute(script(sa.BigInteger))
    with pytest.raises(dv.Error, match=r"key to be the columns \{b,a\}"):
        db.execute(script(sa.Integer, ("b", "a")))
    with pytest.raises(dv.InputError, match="type CITEXT"):
        script(pg.CITEXT)
    with pytest.raises(dv.InputError, match="Give a Table"):
        offline(lambda op: op.create_search_index("ix", "t", vector="v"))
    assert db.indexes() == []
