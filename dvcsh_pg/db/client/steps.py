"""Operations, written apart from any driver.

An operation is a generator. It yields steps and is sent their results, so a blocking and an asyncio driver
can run the same one.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from ...errors import Error

T = TypeVar("T")


class Query(NamedTuple):
    """A statement with $1-style parameters. Its result is the list of rows."""

    text: str
    params: Sequence[Any] | None = None
    # For searches: the statement is worth preparing, and it only reads, so it may be sent a second time.
    prepare: bool = False
    binary: bool = False
    # Whether every parameter is a `wire.Ready`.
    ready: bool = False
    # For the caller's own SQL: values are converted by the connection's loaders and dumpers, not by ours.
    callers_adapters: bool = False
    # A statement_timeout for this statement alone. It needs `prepare`, and a connection that `takes_timeout`.
    timeout_ms: int = 0


@dataclass(frozen=True)
class Copy:
    """COPY ... FROM STDIN, fed with ready blocks of bytes."""

    text: str
    blocks: Iterable[bytes | memoryview]


@dataclass(frozen=True)
class Atomic:
    """An operation that happens whole or not at all: a transaction, or a savepoint in the caller's."""

    operation: "Operation[Any]"


@dataclass(frozen=True)
class Compute:
    """Work in Python that is too long for an event loop."""

    function: Callable[[], Any]


@dataclass(frozen=True)
class Sleep:
    seconds: float


class ConnectionState(NamedTuple):
    """What an operation may do on its connection. Yield the class itself to learn it."""

    # False inside a transaction, which then is the caller's or an enclosing Atomic's.
    may_commit: bool
    # False behind a pooler, where session state does not last.
    direct: bool
    # False inside a transaction or the caller's pipeline, where a statement's own timeout would outlast it.
    takes_timeout: bool


Step: TypeAlias = Query | Copy | Atomic | Compute | Sleep | type[ConnectionState]
Operation: TypeAlias = Generator[Step, Any, T]


class Stream(Protocol):
    """A result that is read in pieces on one connection: `open`, `fetch` until it gives None, and `close`."""

    def open(self, shared_connection: bool) -> Operation[None]: ...
    def fetch(self) -> Operation[Iterator[Any] | None]: ...
    def close(self) -> Operation[None]: ...


def value(text: str, *params: Any) -> Operation[Any]:
    """The first column of the first row, or None."""
    rows = yield Query(text, params or None)
    return rows[0][0] if rows else None


def atomic(operation: Operation[T], **settings: str) -> Operation[T]:
    """Run `operation` whole or not at all, with server settings that hold for it alone."""
    result: T = yield Atomic(with_settings(operation, settings) if settings else operation)
    return result


def with_settings(operation: Operation[T], settings: dict[str, str]) -> Operation[T]:
    """For use inside an Atomic."""
    swap = (
        "SELECT current_setting(name, true), set_config(name, setting, true) "
        "FROM unnest($1::text[], $2::text[]) AS wanted(name, setting)"
    )
    before = yield Query(swap, (list(settings), list(settings.values())))
    result = yield from operation
    # A local setting outlives a savepoint, and the transaction around it may be the caller's.
    yield Query(swap, (list(settings), [row[0] or "" for row in before]))
    return result


def require_own_transactions(what: str) -> Operation[None]:
    if not (yield ConnectionState).may_commit:
        raise Error(f"{what} commits as it goes.", hint="Use a DSN, a pool or a connection in autocommit mode.")


def run(*steps: Step) -> Operation[Any]:
    """The given steps as one operation, whose result is the last step's."""
    result = None
    for step in steps:
        result = yield step
    return result
