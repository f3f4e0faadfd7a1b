import asyncio
from contextlib import AbstractContextManager, ExitStack, contextmanager
from inspect import isawaitable

import psycopg
import psycopg_pool
import pytest
import sqlalchemy
from hash_table import make_index
from sqlalchemy.ext.asyncio import create_async_engine

import dvcsh_pg as dv


class Client:
    """Lets one test drive the blocking or the asyncio interface: `client(call)` is the result under either."""

    def __init__(self, dsn, is_async, cleanup):
        self.dsn, self.is_async, self._cleanup = dsn, is_async, cleanup
        self.new_loop()
        cleanup.callback(self._loop.close)

    def new_loop(self):
        self._loop = asyncio.new_event_loop()

    def __call__(self, result):
        return self._loop.run_until_complete(result) if isawaitable(result) else result

    def connect(self, target):
        return self._closing(self((dv.connect_async if self.is_async else dv.connect)(target)))

    def index(self, target):
        return self(self.connect(target).index("ix"))

    def connection(self, dsn=None, **options):
        kind = psycopg.AsyncConnection if self.is_async else psycopg.Connection
        return self._closing(self(kind.connect(dsn or self.dsn, **options)))

    def closed_pool(self):
        kind = psycopg_pool.AsyncConnectionPool if self.is_async else psycopg_pool.ConnectionPool
        return self._closing(kind(self.dsn, min_size=1, open=False))

    def pool(self):
        pool = self.closed_pool()
        self(pool.open(wait=True))
        return pool

    def engine(self):
        create = create_async_engine if self.is_async else sqlalchemy.create_engine
        engine = create("postgresql+psycopg://", connect_args=psycopg.conninfo.conninfo_to_dict(self.dsn))
        self._cleanup.callback(lambda: self(engine.dispose()))
        return engine

    def engine_connection(self):
        return self._closing(self(self.engine().connect()))

    def target(self, kind):
        return self.dsn if kind == "dsn" else getattr(self, kind)()

    def next(self, stream):
        return self(anext(stream, None)) if self.is_async else next(stream, None)

    def rest(self, stream):
        return list(iter(lambda: self.next(stream), None))

    @contextmanager
    def within(self, manager):
        if isinstance(manager, AbstractContextManager) and not self.is_async:
            with manager:
                yield
        else:
            self(manager.__aenter__())
            try:
                yield
            finally:
                self(manager.__aexit__(None, None, None))

    def _closing(self, thing):
        self._cleanup.callback(lambda: self(thing.close()))
        return thing


@pytest.fixture(params=["blocking", "asyncio"])
def client(request, dsn):
    with ExitStack() as cleanup:
        yield Client(dsn, request.param == "asyncio", cleanup)


@pytest.fixture
def index(db):
    return make_index(db)
