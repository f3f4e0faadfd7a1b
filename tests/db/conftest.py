import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
from live_table import Items

from dvcsh_pg.db.store import locks


@pytest.fixture
def items(db):
    return Items(db)


@pytest.fixture
def index(items):
    return items.index()


@pytest.fixture
def session(dsn):
    """`session()` opens a further connection; with an isolation level, one that is not in autocommit mode."""
    with ExitStack() as connections:

        def connect(isolation=None, to=dsn):
            connection = psycopg.connect(to, autocommit=not isolation, cursor_factory=psycopg.RawCursor)
            connections.callback(connection.close)
            if isolation:
                connection.isolation_level = psycopg.IsolationLevel[isolation]
            return connection

        yield connect


@pytest.fixture
def background():
    pool = ThreadPoolExecutor(8)
    yield pool.submit
    pool.shutdown(wait=False)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(locks, "SNAPSHOT_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(locks, "LOCK_PATIENCE_SECONDS", 0.5)


@pytest.fixture
def run(cluster):
    """Runs one of PostgreSQL's programs, which must succeed, and gives its output."""

    def run(program, *arguments):
        done = subprocess.run([cluster.program(program), *arguments], capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return done.stdout

    return run
