"""A forked child opens its own connections, and leaves its parent's alone."""

import gc
import os
import signal
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import sqlalchemy
from hash_table import PAIRS, ROWS, check_answers, code, nearest
from sqlalchemy import Column, Integer, MetaData, Table, select

import dvcsh_pg as dv
from dvcsh_pg.db.client.steps import Compute, run
from dvcsh_pg.db.search import duplicates
from dvcsh_pg.sqlalchemy import SearchIndex

pytestmark = [
    pytest.mark.no_pgvector,
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
    pytest.mark.partly_long,
]
BACKEND = "SELECT pg_backend_pid()"


def in_children(client, work, count=1):
    pids = []
    for _ in range(count):
        if not (pid := os.fork()):
            try:
                signal.alarm(30)
                parents_loop = client._loop  # noqa: F841  collecting it would unregister the parent's descriptors
                client.new_loop()
                work()
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        pids.append(pid)
    assert [os.waitpid(pid, 0)[1] for pid in pids] == [0] * count


def refuses(client, call):
    with pytest.raises(dv.Error, match="before the process forked"):
        client(call())


@pytest.mark.parametrize("kind", ["dsn", "engine"])
@pytest.mark.partly_long(runs=1)
def test_children_get_their_own_answers(client, index, kind):
    db = client.connect(client.target(kind))
    index, backend = client(db.index("ix")), client(db.execute(BACKEND))
    check_answers(client, index)

    def work():
        assert client(db.execute(BACKEND)) != backend
        for number in range(ROWS):
            assert client(index.knn(code(number))) == nearest(number)
        client(db.close())
        gc.collect()

    in_children(client, work, 4)
    in_children(client, lambda: client(db.close()))
    assert client(db.execute(BACKEND)) == backend


@pytest.mark.parametrize("kind", ["connection", "engine_connection", "pool"])
def test_what_the_caller_opened_before_the_fork_is_refused(client, index, kind):
    target = client.target(kind)
    unused, unseen = client.connect(target), client.target(kind)

    def work():
        refuses(client, unused.indexes)
        refuses(client, lambda: client.connect(unseen).indexes())

    in_children(client, work)
    check_answers(client, client(unused.index("ix")))
    check_answers(client, client.index(unseen))


def test_a_pool_may_be_opened_and_an_engine_disposed_of_after_the_fork(client, index):
    pool, engine = client.closed_pool(), client.engine()
    through_pool, through_engine = client.connect(pool), client.index(engine)

    def work():
        client(pool.open(wait=True))
        check_answers(client, client(through_pool.index("ix")))
        client(engine.dispose(close=False))
        check_answers(client, through_engine)

    in_children(client, work)
    check_answers(client, through_engine)


@pytest.mark.parametrize("kind", ["dsn", "connection", "pool", "engine"])
@pytest.mark.partly_long(runs=2)
def test_a_half_read_stream_stays_the_parents(client, index, kind, monkeypatch):
    monkeypatch.setattr(duplicates, "_FETCH_ROWS", 1)
    streams = [client.index(client.target(kind)).duplicates(1)]
    first = client.next(streams[0])

    def drop():
        streams.clear()
        gc.collect()

    def read():
        refuses(client, lambda: client.next(streams[0]))
        drop()

    in_children(client, drop)
    in_children(client, read)
    assert sorted([first, *client.rest(streams[0])]) == PAIRS


@pytest.mark.parametrize("client", ["blocking"], indirect=True)
def test_another_thread_is_at_work_during_the_fork(client, index):
    own, theirs = client.index(client.dsn), client.index(client.connection())
    finish = Event()
    with ThreadPoolExecutor(2) as threads:
        for handle in (own, theirs):
            started = Event()
            threads.submit(handle._connections.run, run(Compute(started.set), Compute(finish.wait)))
            started.wait()
        try:
            in_children(client, lambda: (check_answers(client, own), refuses(client, theirs.status)))
        finally:
            finish.set()


@pytest.mark.parametrize("client", ["blocking"], indirect=True)
def test_search_index_refuses_an_inherited_connection(client, index):
    engine = client.engine()
    hits = SearchIndex("ix", Table("hashes", MetaData(), Column("id", Integer, primary_key=True))).knn(code(5))
    with engine.connect() as connection:
        connection.execute(sqlalchemy.text("SELECT 1"))

    def search():
        with engine.connect() as connection:
            assert connection.execute(select(hits.c.id, hits.c.distance)).all() == nearest(5)

    in_children(client, lambda: (refuses(client, search), engine.dispose(close=False), search()))
    search()


DAEMON = """
import os, sys, time
import dvcsh_pg as dv
from dvcsh_pg.db.embedded import Server

server = Server(sys.argv[1], settings={"fsync": False}).start()
db = dv.embedded(sys.argv[1])
backend, parent = db.execute("SELECT pg_backend_pid()"), os.getpid()
if not os.fork():
    with db:
        sys.exit()
os.wait()
print(db.execute("SELECT pg_backend_pid()") == backend, flush=True)
if os.fork():
    with db:
        sys.exit()
while os.getppid() == parent:
    time.sleep(0.01)
print(db.execute("SELECT 1"))
"""


@pytest.mark.long
def test_an_embedded_server_lasts_until_the_last_of_a_family_has_left(tmp_path):
    done = subprocess.run([sys.executable, "-c", DAEMON, tmp_path], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("True\n[(1,)]\n", "")
    assert not list(tmp_path.glob("*/data/postmaster.pid"))
