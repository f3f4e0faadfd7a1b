"""The servers that one operation can span: the one that it runs on, and shards."""

from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from math import ceil
from threading import Event
from typing import Any

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ...errors import Error
from .connections import Own
from .steps import Compute, Operation, Query, T, atomic
from .targets import connection_options


@dataclass(frozen=True)
class Node:
    """The server of the running operation. Its DSN is known if the connection is our own."""

    dsn: str | None = field(default=None, repr=False)

    def run(self, operation: Operation[T]) -> Operation[T]:
        return operation


@dataclass(frozen=True)
class Shard(Node):
    number: int = 0
    # Whether each operation runs in a transaction that cannot write.
    read_only: bool = False

    @classmethod
    def at(cls, dsn: str, number: int, timeout: float) -> "Shard":
        connection_options(dsn)
        seconds = conninfo_to_dict(dsn).get("connect_timeout", ceil(timeout))
        return cls(make_conninfo(dsn, connect_timeout=seconds), number)

    @property
    def address(self) -> str:
        """Where it is, without credentials."""
        options = conninfo_to_dict(self.dsn or "")
        host = options.get("host") or options.get("hostaddr") or "localhost"
        return f"{host}:{options.get('port') or 5432}/{options.get('dbname') or ''}"

    def run(self, operation: Operation[T]) -> Operation[T]:
        return (yield Compute(lambda: self.run_now(operation)))

    def run_now(self, operation: Operation[T]) -> T:
        try:
            return run_at(self.dsn or "", atomic(_reading(operation)) if self.read_only else operation)
        except Error as error:
            error.args = (f"Shard {self.number} ({self.address}): {error}",)
            raise


def _reading(operation: Operation[T]) -> Operation[T]:
    yield Query("SET TRANSACTION READ ONLY")
    return (yield from operation)


def node_of(connections: Any) -> Node:
    return Node(connections.target if isinstance(connections.target, str) else None)


def run_at(dsn: str, operation: Operation[T]) -> T:
    connections = Own(dsn)
    try:
        return connections.run(operation)
    finally:
        connections.close()


def on_each(work: Iterable[tuple[Node, Operation[T]]], stop_early: Event | None = None) -> Operation[list[T]]:
    """Run each operation on its server. Shards work at the same time, and all finish before an error is raised.

    A failure or an interrupt sets `stop_early`, which tells long operations to finish early.

    If the running server is among the servers, all go one by one, in order.
    """
    pairs: Sequence[tuple[Node, Operation[T]]] = list(work)
    remote = [(server, operation) for server, operation in pairs if isinstance(server, Shard)]
    if len(remote) < max(2, len(pairs)):
        results = []
        for server, operation in pairs:
            results.append((yield from server.run(operation)))
        return results

    def together() -> list[T]:
        with ThreadPoolExecutor(len(remote)) as threads:
            try:
                futures = [threads.submit(shard.run_now, operation) for shard, operation in remote]
                wait(futures, return_when=FIRST_EXCEPTION)
            finally:
                ended.set()
        return [future.result() for future in futures]

    ended = stop_early or Event()
    try:
        return (yield Compute(together))
    finally:
        ended.set()  # cancelling an asyncio task does not stop the threads, so tell them
