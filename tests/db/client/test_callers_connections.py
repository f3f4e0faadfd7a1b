"""Answers do not depend on how the caller has set a connection up, or on what it is in the middle of."""

import asyncio

import numpy as np
import psycopg
import pytest
from hash_table import check_answers, code, nearest
from pooler import pgbouncer
from psycopg.adapt import Dumper
from psycopg.rows import dict_row
from psycopg.types.string import TextLoader
from sqlalchemy import URL, Column, Integer, MetaData, NullPool, Table, select, text
from sqlalchemy.ext.asyncio import create_async_engine

import dvcsh_pg as dv
from dvcsh_pg.sqlalchemy import SearchIndex

pytestmark = [pytest.mark.no_pgvector, pytest.mark.usefixtures("token_training"), pytest.mark.partly_long]
X = np.random.default_rng(0).normal(size=(60, 8))


@pytest.mark.parametrize("autocommit", [True, False])
def test_searches_in_a_pipeline(client, db, index, autocommit):
    db.ingest("points", X)
    expected = db.create_index("learned", table="points", vector="embedding", n_bits=16).search(X[3])
    connection = client.connection(autocommit=autocommit)
    theirs = client.connect(connection)
    with client.within(connection.pipeline()):
        queued = client(connection.execute("SELECT 41"))
        index, learned = client(theirs.index("ix")), client(theirs.index("learned"))
        check_answers(client, index)
        assert client(learned.search(X[3])) == client(learned.search(X[3])) == expected
        client(connection.execute("DELETE FROM hashes WHERE id = 5"))
        assert client(index.knn(code(5))) == nearest(5, 11)[1:]
        assert client(theirs.execute("SELECT $1::int", 2)) == [(2,)]
        assert client(theirs.execute("DELETE FROM hashes WHERE id = 6")) == []
        assert client(queued.fetchall()) == [(41,)]
    client(connection.rollback())
    assert db.execute("SELECT count(*) FROM hashes") == [(38 if autocommit else 40,)]


@pytest.mark.parametrize("autocommit", [True, False])
def test_what_a_pipeline_cannot_run_is_refused_and_leaves_nothing(client, db, index, autocommit):
    connection = client.connection(autocommit=autocommit)
    theirs = client.connect(connection)
    with client.within(connection.pipeline()):
        for call in (lambda: theirs.ingest("points", X), lambda: theirs.create_index("b", table="hashes", code="code")):
            with pytest.raises(dv.Error, match=r"outside connection\.pipeline"):
                client(call())
        check_answers(client, client(theirs.index("ix")))
    client(connection.commit())
    assert db.execute("SELECT to_regclass('points'), to_regnamespace('b')") == [(None, None)]


class Zero(Dumper):
    def dump(self, obj):
        return b"0"


def test_the_callers_adapters_apply_to_execute_alone(client, index):
    factory = psycopg.AsyncClientCursor if client.is_async else psycopg.ClientCursor
    connection = client.connection(autocommit=True, row_factory=dict_row, cursor_factory=factory)
    for name in ("jsonb", "json", "int2", "int4", "int8", "float8", "bool", "oid"):
        connection.adapters.register_loader(name, TextLoader)
    for kind in (int, str, list):
        connection.adapters.register_dumper(kind, Zero)
    db = client.connect(connection)
    check_answers(client, client(db.create_index("second", table="hashes", code="code")))
    assert client(db.ingest("points", X)) == len(X)
    learned = client(db.create_index("learned", table="points", vector="embedding", n_bits=16))
    assert client(learned.search(X[3]))[0].id == 3 and client(learned.verify()).ok
    assert client(db.execute("SELECT '[]'::jsonb, $1::int", 5)) == [("[]", "0")]


@pytest.mark.parametrize("ending", ["commit", "rollback"])
def test_a_sqlalchemy_connection_ends_our_work_with_its_own(client, db, index, ending):
    connection = client.engine_connection()
    theirs = client.connect(connection)
    second = client(theirs.create_index("second", table="hashes", code="code"))
    check_answers(client, second)
    client(connection.execute(text("DELETE FROM hashes WHERE id = 5")))
    assert client(second.knn(code(5))) == nearest(5, 11)[1:]
    assert db.indexes() == ["ix"]
    client(getattr(connection, ending)())
    assert db.indexes() == (["ix", "second"] if ending == "commit" else ["ix"])
    client(theirs.execute("DELETE FROM hashes"))  # SQLAlchemy itself runs nothing in this transaction
    client(getattr(connection, ending)())
    assert client(theirs.execute("SELECT count(*) FROM hashes")) == db.execute("SELECT count(*) FROM hashes")
    assert len(index.knn(code(5))) == (0 if ending == "commit" else 10)
    client(connection.close())
    with pytest.raises(dv.Error, match="not open"):
        client(theirs.indexes())


@pytest.mark.tools
@pytest.mark.parametrize("autocommit", [True, False])
def test_a_connection_through_a_pooler(client, index, autocommit):
    with pgbouncer(client.dsn) as pooled:
        for target in (pooled, client.connection(pooled, autocommit=autocommit)):
            check_answers(client, client.index(target))


def test_a_search_that_fails_in_a_transaction_leaves_the_connection_usable(client, db, index):
    connection = client.connection()
    index = client.index(connection)
    check_answers(client, index)
    client(connection.commit())
    client(connection.execute("SET LOCAL lock_timeout = 1"))
    with psycopg.connect(client.dsn) as blocker:
        for (table,) in db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'ix'"):
            blocker.execute(f"LOCK ix.{table}")
        with pytest.raises(dv.Error, match="lock timeout"):
            client(index.knn(code(5)))
        client(connection.rollback())
        if client.is_async:
            client(connection.execute("SELECT"))
            with pytest.raises(TimeoutError):
                client(asyncio.wait_for(index.knn(code(5)), 0.05))
            client(connection.rollback())
    check_answers(client, index)


@pytest.mark.parametrize("driver", ["psycopg", "asyncpg"])
def test_search_index_does_not_use_the_engines_json_reader(dsn, index, driver):
    hits = SearchIndex("ix", Table("hashes", MetaData(), Column("id", Integer, primary_key=True))).knn(code(5))
    options = psycopg.conninfo.conninfo_to_dict(dsn)
    address = {"host": options["host"], "port": options["port"]}
    url = URL.create(
        f"postgresql+{driver}", options["user"], options["password"], None, None, options["dbname"], address
    )

    async def search():
        engine = create_async_engine(url, json_deserializer=str, poolclass=NullPool)
        async with engine.connect() as connection:
            return (await connection.execute(select(hits.c.id, hits.c.distance))).all()

    assert asyncio.run(search()) == nearest(5)
