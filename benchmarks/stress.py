"""Four writers, two searchers and two sync workers, through rebuilds, a killed worker and a killed server.

    python benchmarks/stress.py --operations 100000

The table has two indexes, one of them queued. Half of the clients use REPEATABLE READ. The seed fixes each writer's
operations, though not how they interleave. It fails on a wrong answer, a wrong or lost code, or a deadlock.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import Any

import numpy as np
import psycopg
from psycopg import IsolationLevel, errors

import dvcsh_pg as dv
from dvcsh_pg import bits
from dvcsh_pg.db.embedded import Server
from dvcsh_pg.layers import Layer
from dvcsh_pg.model.encoder import Encoder

KEYS = 500  # few, so that writers and workers meet
QUIET_KEYS = 10  # never written, so that a search has rows to find however long the queue is
DIMENSIONS = 16
INDEXES = {"direct": False, "queued": True}
LEVELS = (IsolationLevel.READ_COMMITTED, IsolationLevel.REPEATABLE_READ)
WORKER = """
import sys, time, dvcsh_pg as dv
index = None
while True:
    try:
        index = index or dv.connect(sys.argv[1]).index("queued")
        index.sync()
    except dv.Error as error:
        if (error.sqlstate or "57P")[:3] != "57P":
            raise
    time.sleep(0.02)
"""


def model(seed: int) -> Encoder:
    """Whole weights and a bias of a half: on vectors of whole numbers, no rounding can flip a bit."""
    weights = np.random.default_rng(seed).integers(-9, 10, (32, DIMENSIONS)).astype(np.float32)
    layer = Layer((0,), weights, np.full(32, 0.5, np.float32), "identity", False)
    return Encoder(DIMENSIONS, [layer], projection=1, supervised=True)


def vector(rng: np.random.Generator) -> list[float]:
    return rng.integers(-9, 10, DIMENSIONS).astype(float).tolist()


class Stress:
    def __init__(self, server: Server, operations: int, seed: int) -> None:
        self.server, self.operations, self.seed = server, operations, seed
        self.events: list[str] = []
        self.writes = [0] * 4
        self.over, self.crashed = threading.Event(), threading.Event()

    def client(self, number: int, transaction: Callable[..., None]) -> None:
        rng = np.random.default_rng([self.seed, number])
        while not self.over.is_set():
            try:
                with closing(psycopg.connect(self.server.dsn)) as connection:
                    connection.isolation_level = LEVELS[number % 2]
                    indexes = [dv.connect(connection).index(name) for name in INDEXES]
                    while not self.over.is_set():
                        connection.commit()
                        transaction(connection, indexes, rng)
            except (psycopg.OperationalError, dv.Error) as error:
                if not self.crashed.is_set() or (error.sqlstate or "57P")[:3] != "57P":
                    raise
                time.sleep(0.05)

    def write(self, writer: int, connection: Any, _: Any, rng: np.random.Generator) -> None:
        # Keys are taken in ascending order, so any deadlock is the index's doing.
        keys = sorted(set(rng.integers(KEYS, size=3).tolist()))
        statements = []
        for key in keys:
            upsert = "INSERT INTO items VALUES (%s, %s) ON CONFLICT (id) DO UPDATE SET v = excluded.v"
            choices = [
                (upsert, (key, vector(rng))),
                (upsert, (key, [None, [1.0]][key % 2])),
                ("UPDATE items SET note = 'edited' WHERE id = %s", (key,)),
                ("DELETE FROM items WHERE id = %s", (key,)),
                ("UPDATE items SET id = id + %s WHERE id = %s", (int(key == keys[-1]), key)),
            ]
            statements.append(choices[rng.choice(5, p=[0.6, 0.05, 0.1, 0.15, 0.1])])
        commits = rng.random() < 0.95
        try:
            for statement in statements:
                connection.execute(*statement)
            connection.commit() if commits else connection.rollback()
            self.writes[writer] += len(statements)
        except (errors.SerializationFailure, errors.UniqueViolation) as error:
            assert error.diag.constraint_name in (None, "items_pkey"), error
            connection.rollback()
            self.events.append("conflicts between writers")

    def search(self, connection: Any, indexes: list[dv.Index], rng: np.random.Generator) -> None:
        for index in indexes:
            assert len(index.search(vector(rng), 5)) == 5
            self.events.append("searches")
            if connection.isolation_level == IsolationLevel.REPEATABLE_READ:
                hits = index.knn("0" * 32, 20)
                rows = dict(connection.execute("SELECT id, v FROM items WHERE id = ANY (%s)", [[h.id for h in hits]]))
                codes = index.model.transform([rows[hit.id] for hit in hits])
                assert np.bitwise_count(codes).sum(axis=1).tolist() == [hit.distance for hit in hits]
        time.sleep(0.002)

    def run(self) -> None:
        rng = np.random.default_rng(self.seed)
        with dv.connect(self.server.dsn) as db:
            db.execute("CREATE TABLE items (id int PRIMARY KEY, v real[], note text)")
            for key in range(-QUIET_KEYS, KEYS):
                db.execute("INSERT INTO items VALUES ($1, $2)", key, vector(rng))
            for name, queue in INDEXES.items():
                db.create_index(name, table="items", vector="v", model=model(0), queue=queue)
        workers = [self.worker(), self.worker()]
        with ThreadPoolExecutor(6) as pool:
            work = [partial(self.write, writer) for writer in range(4)] + [self.search] * 2
            clients = [pool.submit(self.client, number, transaction) for number, transaction in enumerate(work)]
            try:
                disturbances = [self.rebuild, lambda: self.kill_worker(workers), self.kill_server, self.rebuild]
                for step, disturb in enumerate([*disturbances, lambda: None], 1):
                    while sum(self.writes) < self.operations * step / 5 and not any(c.done() for c in clients):
                        time.sleep(0.01)
                    disturb()
                assert all(worker.poll() is None for worker in workers), "a worker failed"
            finally:
                self.over.set()
                for worker in workers:
                    worker.kill()
                    worker.wait()
                for client in clients:
                    client.result()

    def worker(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen([sys.executable, "-c", WORKER, self.server.dsn])

    def rebuild(self) -> None:
        with dv.connect(self.server.dsn) as db:
            for name in INDEXES:
                self.events.append("rebuilds")
                db.index(name).rebuild(model=model(self.events.count("rebuilds")))

    def kill_worker(self, workers: list[subprocess.Popen[bytes]]) -> None:
        assert workers[0].poll() is None, "a worker failed"
        workers[0].kill()
        workers[0].wait()
        workers[0] = self.worker()

    def kill_server(self) -> None:
        self.crashed.set()
        os.kill(self.server.pid, signal.SIGKILL)
        with suppress(psycopg.Error):
            while True:
                psycopg.connect(self.server.dsn).close()
        self.server.start()

    def check(self) -> None:
        with dv.connect(self.server.dsn) as db:
            rows = dict(db.execute(f"SELECT id, v FROM items WHERE cardinality(v) = {DIMENSIONS}"))
            for name in INDEXES:
                index = db.index(name)
                left = index.sync()
                fresh = [bits.to_string(code, 32) for code in index.model.transform(list(rows.values()))]
                stored = db.execute(f"SELECT id, code::text FROM {name}.codes")
                assert sorted(stored) == sorted(zip(rows, fresh, strict=True)), f"{name} differs from the table"
                assert index.verify().ok
                print(f"{name}: {len(stored)} codes equal a fresh encoding; {left} keys were left for the last sync")
        assert not any("deadlock" in log.read_text() for log in self.server.log.parent.glob("*.log*"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--operations", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    # Killing processes loses nothing that the operating system holds, so fsync is not needed.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Server(folder, settings={"fsync": False}) as server,
    ):
        stress = Stress(server, arguments.operations, arguments.seed)
        stress.run()
        stress.check()
    print(f"{sum(stress.writes):,} writes, no deadlock;", dict(Counter(stress.events)))


if __name__ == "__main__":
    main()
