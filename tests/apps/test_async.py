import asyncio
import inspect
import threading
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import numpy as np
import psycopg
import pytest
from psycopg_pool import AsyncConnectionPool
from sqlalchemy.ext.asyncio import create_async_engine

import dvcsh_pg as dv
from dvcsh_pg.db.client.async_connections import MAX_OWN_OPERATIONS

pytestmark = [pytest.mark.no_pgvector, pytest.mark.usefixtures("token_training")]

X = np.random.default_rng(0).normal(size=(200, 12)).astype(np.float32)
KINDS = ["dsn", "connection", "pool", "engine"]
ADVISORY_LOCKS = "SELECT FROM pg_locks WHERE locktype = 'advisory'"
SESSIONS = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND usename = current_user"


@pytest.fixture(scope="module")
def model():
    return dv.METHODS["itq"](n_bits=12, random_state=0).fit(X)


@asynccontextmanager
async def connected(kind, dsn):
    """Pools hold one connection, so one that is not given back shows."""
    async with AsyncExitStack() as stack:
        target = dsn
        if kind == "connection":
            target = await stack.enter_async_context(await psycopg.AsyncConnection.connect(dsn, autocommit=True))
        elif kind == "pool":
            target = await stack.enter_async_context(AsyncConnectionPool(dsn, min_size=1, timeout=5, open=False))
        elif kind == "engine":
            options = {"pool_size": 1, "max_overflow": 0, "pool_timeout": 5}
            target = create_async_engine(
                "postgresql+psycopg://", connect_args=psycopg.conninfo.conninfo_to_dict(dsn), **options
            )
            stack.push_async_callback(target.dispose)
        yield await stack.enter_async_context(dv.connect_async(target))


async def life_of_an_index(db, model):
    """Every operation, through either interface."""
    seen = []

    async def do(result):
        if inspect.isasyncgen(result):
            result = [item async for item in result]
        elif inspect.isgenerator(result):
            result = list(result)
        seen.append(await result if inspect.isawaitable(result) else result)
        return seen[-1]

    await do(db.ingest("items", X, columns={"shop": np.arange(200) % 4}))
    await do(db.create_index("items_idx", table="items", vector="embedding", model=model))
    index = await do(db.index("items_idx"))
    code = (await do(index.model)).transform(X[:1])[0]
    del seen[1:]
    await do(index.search(X[3], 5, where={"shop": 1}))
    await do(index.search_many(X[:3], 4))
    await do(index.neighbors(7, 5, rerank=True))
    await do(index.knn(code, 5))
    await do(index.within(code, 2))
    await do(index.duplicates(1))
    await do(index.duplicates(3, where={"$not": {"id": {"ge": 20}}}, against={}))
    await do(db.execute("UPDATE items SET embedding = $1::real[] WHERE id = 0", X[1].tolist()))
    await do(index.sync())
    await do(index.rebuild(model=model))
    await do(index.search(X[1], 2))
    await do(index.verify())
    with pytest.raises(dv.InputError, match="dimensions"):
        await do(index.search(X[0, :5]))
    with pytest.raises(dv.InputError) as missing:
        await do(db.execute("SELECT FROM nowhere"))
    await do(missing.value.sqlstate)
    await do(index.drop())
    await do(db.indexes())
    await do(db.execute("DROP TABLE items"))
    return seen


def test_every_operation_gives_what_the_blocking_client_gives(db, model):
    async def main():
        expected = await life_of_an_index(db, model)
        assert len(expected[1]) == 5
        for kind in KINDS:
            async with connected(kind, db.dsn) as adb:
                assert await life_of_an_index(adb, model) == expected, kind

    asyncio.run(main())


def test_many_tasks_share_few_connections(db, model):
    db.ingest("items", X)
    expected = db.create_index("items_idx", table="items", vector="embedding", model=model).search_many(X[:60], 3)

    async def main():
        for kind in KINDS:
            async with connected(kind, db.dsn) as adb:
                index = await adb.index("items_idx")
                assert await asyncio.gather(*(index.search(row, 3) for row in X[:60])) == expected
                assert kind != "dsn" or db.execute(SESSIONS)[0][0] <= MAX_OWN_OPERATIONS + 1
                async with aclosing(index.duplicates(3)) as pairs:
                    assert (await anext(pairs)).distance <= 3
                assert await adb.execute("SELECT name FROM pg_cursors WHERE name <> ''") == []

    asyncio.run(main())


@pytest.mark.parametrize("kind", KINDS)
def test_a_cancelled_build_leaves_nothing_behind(db, model, kind):
    db.ingest("items", X)

    async def main():
        async with connected(kind, db.dsn) as adb:
            for turns in (3, 10, 30, 90, 150):
                task = asyncio.create_task(adb.create_index("idx", table="items", vector="embedding", model=model))
                for _ in range(turns):
                    await asyncio.sleep(0)
                task.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await task
                assert await adb.execute(f"{ADVISORY_LOCKS} AND pid = pg_backend_pid()") == []
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(adb.execute("SELECT pg_sleep(30)"), 0.05)
            index = await adb.create_index("idx", table="items", vector="embedding", model=model)
            assert (await index.search(X[5], 1))[0].id == 5

    asyncio.run(main())


@pytest.mark.parametrize("kind", ["dsn", "pool", "engine"])
def test_training_runs_off_the_loop_and_survives_repeated_cancellation(db, model, kind):
    db.ingest("items", X)
    started, finish = threading.Event(), threading.Event()

    class Slow(dv.METHODS["itq"]):
        def fit(self, *args, **options):
            started.set()
            assert finish.wait(10)
            return super().fit(*args, **options)

    async def main():
        async with connected(kind, db.dsn) as adb:
            task = asyncio.create_task(adb.create_index("idx", table="items", vector="embedding", model=Slow(n_bits=8)))
            assert await asyncio.to_thread(started.wait, 10)
            while task.cancel():  # as anyio's cancel scopes do
                await asyncio.sleep(0)
            finish.set()
            assert task.cancelled()
            # Another session can build at once, so the first has let go of its lock.
            await asyncio.to_thread(db.create_index, "idx", table="items", vector="embedding", model=model)
            assert await adb.indexes() == ["idx"]

    asyncio.run(main())


def test_the_callers_transaction_stays_the_callers(dsn):
    async def main():
        async with await psycopg.AsyncConnection.connect(dsn) as connection:
            db = await dv.connect_async(connection)
            await db.ingest("items", X)
            with pytest.raises(dv.InputError):
                await db.ingest("items", X[:, :3])
            assert await db.execute("SELECT count(*) FROM items") == [(200,)]
            await connection.rollback()
            assert await db.execute("SELECT to_regclass('items')") == [(None,)]
            with pytest.raises(dv.InputError, match="connect_async"):
                dv.connect(connection)
            await db.close()
            assert not connection.closed
            with pytest.raises(dv.Error, match="closed"):
                await db.indexes()

    asyncio.run(main())


def test_targets_that_cannot_work_are_named():
    with pytest.raises(dv.InputError, match="asyncpg"):
        dv.connect_async(create_async_engine("postgresql+asyncpg://"))
    with pytest.raises(dv.InputError, match="not a int"):
        dv.connect_async(5)


@pytest.mark.parametrize("kind", ["dsn", "connection"])
def test_a_handle_serves_one_event_loop_after_another(db, dsn, model, kind):
    db.ingest("items", X)
    expected = db.create_index("items_idx", table="items", vector="embedding", model=model).search_many(X[:30], 3)
    target = dsn if kind == "dsn" else asyncio.run(psycopg.AsyncConnection.connect(dsn, autocommit=True))
    handle = dv.connect_async(target)
    index = asyncio.run(handle.index("items_idx"))

    async def searches():
        return await asyncio.gather(*(index.search(query, 3) for query in X[:30]))

    assert asyncio.run(searches()) == asyncio.run(searches()) == expected
    asyncio.run((handle if kind == "dsn" else target).close())
