"""The caller's connection, pools, a pooler and a standby."""

import subprocess

import psycopg
import pytest
import sqlalchemy
from live_table import VECTOR, Items, check, generations, model, vector, wait_until
from pooler import pgbouncer
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool
from servers import NOT_DURABLE

import dvcsh_pg as dv
from dvcsh_pg.db.embedded import Server


def answers(index):
    return index.search(vector(1)), index.neighbors(1), index.knn("0" * 24), index.search(vector(2), where={"id": 7})


def whole_life(db):
    items = Items(db)
    index = items.index()
    items.insert(61, 70)
    check(db, index)
    index.rebuild(model=model(1))
    first = answers(index)
    assert all(answers(index) == first for _ in range(7))
    assert generations(db) == ["current"]
    index.drop()


@pytest.mark.partly_long(runs=1)
def test_the_callers_transaction_stays_theirs(db, items, session):
    connection = session("READ_COMMITTED")
    connection.row_factory = dict_row
    theirs = dv.connect(connection)
    settings = "SELECT name, setting FROM pg_settings UNION ALL SELECT 'role', current_user"
    before = set(theirs.execute(settings))
    items.insert(61, 65, connection)
    index = theirs.create_index("ix", table="items", vector="v", model=model())
    items.insert(66, 70, connection)
    check(theirs, index)
    for commits in (index.rebuild, lambda: index.verify(repair=True)):
        with pytest.raises(dv.Error, match="commits as it goes"):
            commits()
    with pytest.raises(dv.Error):
        index.grant("nobody of this name")
    assert before <= set(theirs.execute(settings))
    theirs.close()
    assert db.indexes() == [] and db.execute("SELECT count(*) FROM items") == [(60,)]
    connection.commit()
    check(db, db.index("ix"))
    dv.connect(connection).index("ix").drop()
    connection.rollback()
    check(db, db.index("ix"))


@pytest.mark.partly_long(runs=1)
def test_read_only_and_without_a_search_path(index, session):
    connection = session("SERIALIZABLE")
    connection.read_only = True
    connection.execute("SET search_path = ''")
    assert answers(dv.connect(connection).index("ix")) == answers(index)


@pytest.mark.no_pgvector
def test_a_pool_gets_its_connections_back_as_they_were(dsn):
    options = {"options": "-c default_transaction_isolation=serializable"}
    with ConnectionPool(dsn, min_size=1, kwargs=options) as pool:
        whole_life(dv.connect(pool))
        with pool.connection() as connection:
            assert not connection.autocommit
            assert not connection.execute(
                "SELECT 1 FROM pg_locks WHERE pid = pg_backend_pid() AND objid > 0"
            ).fetchall()


@pytest.mark.no_pgvector
def test_an_engine(dsn):
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(dsn))
    whole_life(dv.connect(engine))
    assert engine.pool.checkedout() == 0
    engine.dispose()


@pytest.mark.tools
def test_pgbouncer_in_transaction_mode(dsn):
    with pgbouncer(dsn) as pooled, dv.connect(pooled) as db:
        whole_life(db)


def test_a_hot_standby(tmp_path):
    settings = {**NOT_DURABLE, "synchronous_commit": True}
    with Server(tmp_path / "primary", settings=settings) as primary, dv.connect(primary.dsn) as db:
        items = Items(db)
        index = items.index()
        standby = Server(tmp_path / "standby", settings=settings)
        copy = [primary.bin / "pg_basebackup", "-d", primary.dsn, "-D", standby.data, "-R", "-c", "fast", "-N"]
        subprocess.run(copy, check=True)
        with standby, dv.connect(standby.dsn) as replica:
            assert replica.execute("SELECT pg_is_in_recovery()") == [(True,)]
            follower = replica.index("ix")
            assert answers(follower) == answers(index)
            db.execute(f"UPDATE items SET v = {VECTOR}")
            index.rebuild(model=model(1))
            [(position,)] = db.execute("SELECT pg_current_wal_lsn()::text")
            wait_until(lambda: replica.execute("SELECT pg_last_wal_replay_lsn() >= $1", position)[0][0])
            assert answers(follower) == answers(index)
            assert follower.status().rows == 60 and follower.verify().ok
