"""Builds and loads on Dask workers."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import distributed
import numpy as np
import oracle
import pandas as pd
import psycopg
import pytest

import dvcsh_pg as dv
from dvcsh_pg.db.workers import Workers
from dvcsh_pg.files import load_parts

pytestmark = pytest.mark.usefixtures("brief_calibration")
X, Y = oracle.labelled_vectors(6000)


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def model():
    return dv.DVCSH(n_bits=64, n_hidden=16, random_state=0).fit(X[:500], Y[:500])


def codes_of(db, name):
    return db.execute(f"SELECT id::text, code::text FROM {name}.codes ORDER BY 1")


@pytest.mark.long
def test_workers_write_what_one_process_writes(db, client, model):
    db.ingest("items", X, columns={"shop": [f"it's\t{row % 7}" for row in range(len(X))]})
    db.execute("ALTER TABLE items ALTER shop SET NOT NULL, ADD UNIQUE (shop, id)")
    options = {"table": "items", "vector": "embedding", "model": model, "key": ("shop", "id")}
    alone = db.create_index("alone", **options)
    spread = db.create_index("spread", workers=client.scheduler.address, **options)
    assert codes_of(db, "spread") == codes_of(db, "alone")
    assert spread.status().quality == pytest.approx(alone.status().quality, abs=0.02)
    spread.rebuild(workers=client)
    assert codes_of(db, "spread") == codes_of(db, "alone")


@pytest.mark.no_pgvector
def test_a_task_that_runs_again_writes_no_row_twice(db, client, model, monkeypatch):
    run = Workers.map
    monkeypatch.setattr(Workers, "map", lambda self, task, shared, items: run(self, task, shared, 2 * list(items)))
    db.ingest("items", X)
    index = db.create_index("ix", table="items", vector="embedding", model=model, workers=client)
    assert index.status().rows == len(X) and index.verify().ok


@pytest.mark.no_pgvector
@pytest.mark.long
def test_a_killed_worker_loses_nothing(db, dsn, client, model, monkeypatch):
    db.ingest("items", X)
    pids, run = list(client.run(os.getpid).values()), Workers.map

    def kill_a_waiting_worker(blocker):
        while not db.execute("SELECT FROM pg_locks WHERE NOT granted OFFSET 1"):
            pass
        os.kill(pids[0], signal.SIGKILL)
        blocker.rollback()

    def with_a_kill(self, task, shared, items):
        with psycopg.connect(dsn) as blocker, ThreadPoolExecutor(1) as thread:
            blocker.execute("LOCK TABLE ix.codes_a")
            killed = thread.submit(kill_a_waiting_worker, blocker)
            yield from run(self, task, shared, items)
            killed.result()

    monkeypatch.setattr(Workers, "map", with_a_kill)
    index = db.create_index("ix", table="items", vector="embedding", model=model, workers=client)
    assert index.status().rows == len(X) and index.verify().ok
    assert pids[0] not in client.run(os.getpid).values()


@pytest.mark.no_pgvector
@pytest.mark.long
def test_a_local_cluster_names_a_bad_row_and_leaves_nothing(db, model):
    db.ingest("items", X)
    # Only the workers' pass is sure to read every row.
    last = db.execute("SELECT id FROM items ORDER BY hashtextextended(id::text, 0) & 2147483647 DESC LIMIT 1")[0][0]
    db.execute("UPDATE items SET embedding[2] = 'NaN' WHERE id = $1", last)
    with pytest.raises(dv.InputError, match=f"key {last} .*NaN"):
        db.create_index("ix", table="items", vector="embedding", model=model, workers=1)
    assert not db.execute("SELECT FROM pg_namespace WHERE nspname = 'ix'")


@pytest.mark.no_pgvector
@pytest.mark.parametrize("workers", [0, 2.5, True, np.array([1])])
def test_bad_workers_are_refused(db, workers):
    db.ingest("items", X[:50])
    with pytest.raises(dv.InputError, match="workers must be"):
        db.create_index("ix", table="items", vector="embedding", workers=workers)


@pytest.mark.no_pgvector
def test_workers_need_a_dsn(dsn):
    with psycopg.connect(dsn, autocommit=True) as connection, dv.connect(connection) as db:
        db.ingest("items", X[:50])
        with pytest.raises(dv.InputError, match="by its DSN"):
            db.create_index("ix", table="items", vector="embedding", workers=1)


@pytest.fixture
def parts(tmp_path):
    for number in range(4):
        rows = np.arange(100 * number, 100 * number + 100)
        pd.DataFrame({"id": rows, "embedding": list(X[rows]), "label": Y[rows]}).to_parquet(
            tmp_path / f"{number}.parquet"
        )
    return tmp_path


@pytest.mark.partly_long(runs=1)
def test_parts_load_once_though_their_tasks_run_again(db, client, model, parts, monkeypatch):
    assert load_parts(db, "items", parts, workers=client) == 400
    index = db.create_index("ix", table="items", vector="embedding", model=model)
    db.execute("DELETE FROM items WHERE id >= 150")
    run = Workers.map
    monkeypatch.setattr(Workers, "map", lambda self, task, shared, items: run(self, task, shared, 2 * list(items)))
    load_parts(db, "items", parts, workers=client)
    rows = db.execute("SELECT id, embedding::real[], label FROM items ORDER BY id")
    assert [(row[0], row[2]) for row in rows] == list(enumerate(Y[:400]))
    assert np.array_equal(np.array([row[1] for row in rows], np.float32), X[:400])
    index.sync()
    assert index.status().rows == 400 and index.verify().ok


@pytest.mark.no_pgvector
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": [900], "embedding": [X[0] * np.nan], "label": [1]}, "Row 0 of 9.parquet holds"),
        ({"id": [900], "embedding": [X[0, :5]], "label": [1]}, "9.parquet differ"),
        ({"embedding": [X[0]], "label": [1]}, "9.parquet has no keys"),
        ({"id": [7], "embedding": [X[0]], "label": [1]}, "1 rows have a key that another file has"),
    ],
)
def test_a_bad_part_loads_nothing(db, client, parts, columns, message):
    pd.DataFrame(columns).to_parquet(parts / "9.parquet")
    with pytest.raises(dv.InputError, match=message):
        load_parts(db, "items", parts, workers=client)
    assert db.execute("SELECT to_regclass('items')") == [(None,)]


@pytest.mark.no_pgvector
def test_an_empty_part_is_passed_over(db, client, parts):
    pd.read_parquet(parts / "0.parquet")[:0].to_parquet(parts / "0.parquet")
    with pytest.raises(dv.InputError, match="no file has rows"):
        load_parts(db, "items", parts / "0.parquet", workers=client)
    assert load_parts(db, "items", parts, workers=client) == 300


@pytest.mark.no_pgvector
def test_a_task_that_outlasts_a_failed_load_makes_no_table(db, client, parts, monkeypatch):
    pd.read_parquet(parts / "0.parquet").to_parquet(parts / "9.parquet")
    run, calls = Workers.map, []
    monkeypatch.setattr(Workers, "map", lambda self, *call: calls.append(call) or run(self, *call))
    with pytest.raises(dv.InputError, match="another file has"):
        load_parts(db, "items", parts, workers=client)
    task, shared, paths = calls[-1]
    with pytest.raises(dv.InputError, match="does not exist"):
        task(shared, paths[0])


def test_a_lost_scheduler_is_an_error_of_ours():
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, set_as_default=False) as client:

        def items():
            yield 1
            client.close()

        with pytest.raises(dv.Error, match="scheduler is gone"):
            list(Workers(client).map(max, 0, items()))
