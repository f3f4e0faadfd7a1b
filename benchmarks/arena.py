"""One server that holds our index and its peers, and the clocks that time them side by side."""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
from pgvector.psycopg import register_vector
from rich.console import Console
from rich.table import Table

import dvcsh_pg as dv
from dvcsh_pg.db.embedded import Server

# Everything stays in memory, and pgvector builds in memory on every core.
SETTINGS = {"shared_buffers": "10GB", "maintenance_work_mem": "5GB", "max_wal_size": "16GB"}
K = 10
_TURN_SECONDS = 0.05


@dataclass
class Timing:
    milliseconds: np.ndarray
    results: list[Any]

    @property
    def mean(self) -> float:
        return float(self.milliseconds.mean())

    def cells(self) -> list[str]:
        return [f"{value:.3f}" for value in (self.mean, *np.percentile(self.milliseconds, [50, 99]))]


TIMING_HEADS = ["mean ms", "p50", "p99"]


class Arena:
    def __init__(self, server: Server, stack: ExitStack) -> None:
        self.server, self._stack = server, stack
        self.db = stack.enter_context(dv.connect(server.dsn))
        self.db.execute("CREATE TABLE IF NOT EXISTS built (name text PRIMARY KEY, seconds float8)")

    def once(self, name: str, build: Callable[[], Any] | str) -> float:
        """Seconds that `build` took. A kept server does not build again."""
        if kept := self.db.execute("SELECT seconds FROM built WHERE name = $1", name):
            return kept[0][0]
        start = time.perf_counter()
        self.db.execute(build) if isinstance(build, str) else build()
        seconds = time.perf_counter() - start
        self.db.execute("INSERT INTO built VALUES ($1, $2)", name, seconds)
        return seconds

    def fresh_index(self, name: str, **options: Any) -> tuple[dv.Index, float]:
        if name in self.db.indexes():
            self.db.index(name).drop()
        start = time.perf_counter()
        return self.db.create_index(name, **options), time.perf_counter() - start

    def slot_table(self, index: dv.Index, table: str) -> str:
        """The name of one of the tables that the index searches now."""
        [(slot,)] = self.db.execute(f"SELECT slot FROM {index.name}.generations WHERE state = 'current'")
        return f"{index.name}.{table}_{slot}"

    def granted(self, index: dv.Index, table: str) -> dv.Index:
        """The index of `table`, as a role that may only search it."""
        self.once("reader", "CREATE ROLE reader")
        self.db.execute(f"GRANT SELECT ON {table} TO reader")
        index.grant("reader")
        dsn = psycopg.conninfo.make_conninfo(self.server.dsn, options="-c role=reader")
        return self._stack.enter_context(dv.connect(dsn)).index(index.name)

    def size(self, relation: str) -> int:
        return self.db.execute("SELECT pg_relation_size($1)", relation)[0][0]

    def peer(self, statement: str, *, expect: str = "", **settings: Any) -> Callable[..., list[Any]]:
        """A prepared statement with binary parameters, through pgvector-python, on a connection of its own.

        Its plan has to mention `expect`. `hnsw__ef_search=10` sets hnsw.ef_search.
        """
        connection = self._stack.enter_context(psycopg.connect(self.server.dsn, autocommit=True))
        register_vector(connection)
        for name, setting in settings.items():
            connection.execute("SELECT set_config(%s, %s, false)", (name.replace("__", "."), str(setting)))
        cursor = psycopg.RawCursor(connection)
        unchecked = [expect]

        def run(*params: Any) -> list[Any]:
            if unchecked and unchecked.pop() not in (
                plan := str(cursor.execute(f"EXPLAIN {statement}", params).fetchall())
            ):
                raise RuntimeError(f"The peer does not use {expect}: {plan}")
            return cursor.execute(statement, params, prepare=True, binary=True).fetchall()

        return run

    def pgbench(self, statement: str, queries: int, seconds: int = 3, **settings: Any) -> Timing:
        """Four clients run `statement`, in which :q is the number of a random query."""
        options = " ".join(f"-c {name.replace('__', '.')}={setting}" for name, setting in settings.items())
        dsn = psycopg.conninfo.make_conninfo(self.server.dsn, options=options)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "script").write_text(f"\\set q random(0, {queries - 1})\n{statement};\n")
            command = [Path(self.server.bin, "pgbench"), "-n", "-M", "prepared", "-c", "4", "-l", "-f", "script"]
            subprocess.run([*command, "-T", str(seconds), dsn], cwd=folder, check=True, stdout=subprocess.DEVNULL)
            log = np.concatenate([np.loadtxt(path, ndmin=2) for path in Path(folder).glob("pgbench_log*")])
        return Timing(log[log[:, 1] > 5, 2] / 1000, [])  # a session's first calls make its plans


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of the .npz sets")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the server, so that later runs reuse the peers' indexes"
    )
    return parser


@contextmanager
def arena(folder: Path | None, settings: dict[str, str] = SETTINGS) -> Iterator[Arena]:
    with ExitStack() as stack:
        path = folder or stack.enter_context(tempfile.TemporaryDirectory())
        yield Arena(stack.enter_context(Server(path, settings=settings)), stack)


def race(
    runners: dict[str, Callable[[Any], Any]], queries: Sequence[Any], rounds: int = 2, seconds: float = 4.0
) -> dict[str, Timing]:
    """Time every runner on the queries, after one pass to warm up.

    Runners take short turns, so that a slow spell of the machine falls on all. One that would need more than
    `seconds` a pass gets only the first queries.
    """
    results: dict[str, list[Any]] = {}
    turns = {}
    for name, run in runners.items():
        run(queries[0])
        start, results[name] = time.perf_counter(), []
        for query in queries:
            results[name].append(run(query))
            if time.perf_counter() - start > seconds and len(results[name]) >= 20:
                break
        turns[name] = time.perf_counter() - start
    pieces = max(1, round(min(turns.values()) / _TURN_SECONDS))
    times: dict[str, list[float]] = {name: [] for name in runners}
    for piece in list(range(pieces)) * rounds:
        for name, run in runners.items():
            for query in queries[: len(results[name])][piece::pieces]:
                start = time.perf_counter()
                run(query)
                times[name].append(time.perf_counter() - start)
    return {name: Timing(1000 * np.array(times[name]), results[name]) for name in runners}


def show(title: str, heads: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    table = Table(*heads, title=title, title_justify="left", box=None)
    for row in rows:
        table.add_row(*(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row))
    Console(width=150, markup=False).print(table, "")
