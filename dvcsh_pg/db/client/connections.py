"""Where connections come from: a DSN, the caller's connection, a pool or a SQLAlchemy engine."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from os import getpid
from typing import Any

import psycopg

from ...errors import Error
from . import forks, targets
from .driver import Connection, Session
from .failures import translate
from .session import is_idle, keep_session, kept_session
from .steps import Operation, Stream, T

# A session, and the function that takes it back.
Loan = tuple[Session, Callable[[Session], None]]


class Connections:
    """Lends a connection to each operation."""

    def __init__(self, target: Any) -> None:
        self.target = target
        self.closed = False

    def run(self, operation: Operation[T]) -> T:
        session, give_back = self._lend()
        try:
            return session.run(operation, True)
        finally:
            give_back(session)

    def stream(self, stream: Stream) -> Iterator[Any]:
        """Yield a stream's items, keeping one connection for as long as that takes."""
        session, give_back = self._lend()
        try:
            session.run(stream.open(shared_connection=isinstance(self, Callers)), True)
            while items := session.run(stream.fetch()):
                yield from items
                self._check_still_ours(session)
        finally:
            if session.pid == getpid():
                with suppress(Error):  # after an error, that error is the one to see
                    self._check_still_ours(session)
                    session.run(stream.close())
                give_back(session)

    def _check_still_ours(self, session: Session) -> None:
        forks.claim(vars(session.connection))

    def _lend(self) -> Loan:
        if self.closed:
            raise Error("This database handle is closed.")
        try:
            return self.borrow()
        except psycopg.Error as error:
            raise translate(error) from error

    def borrow(self) -> Loan:
        raise NotImplementedError

    def close(self) -> None:
        self.closed = True


class Own(Connections):
    """Opens connections as threads need them, and replaces any that break."""

    def __init__(self, dsn: str) -> None:
        super().__init__(dsn)
        self._idle_by_process: defaultdict[int, list[Session]] = defaultdict(list)

    def borrow(self) -> Loan:
        try:
            return self._idle_by_process[getpid()].pop(), self._give_back
        except IndexError:
            return Session(self._connect(), self._connect), self._give_back

    def _connect(self) -> Connection:
        connection = psycopg.connect(self.target, autocommit=True, **targets.connection_options(self.target))
        forks.claim(vars(connection))
        forks.held.add(connection)
        return connection

    def _give_back(self, session: Session) -> None:
        if is_idle(session.connection) and not self.closed:
            self._idle_by_process[session.pid].append(session)
        else:
            session.connection.close()

    def close(self) -> None:
        super().close()
        idle = self._idle_by_process[getpid()]
        while idle:
            idle.pop().connection.close()


class Callers(Connections):
    """The caller's one connection, with whatever transaction it is in."""

    def __init__(self, target: Any) -> None:
        super().__init__(target)
        self._notes: dict[str, Any] = {}
        forks.claim(self._notes)

    def connection(self) -> Connection:
        return self.target

    def borrow(self) -> Loan:
        forks.claim(self._notes)
        return _session_of(self.connection()), lambda _: None


class EngineConnection(Callers):
    def connection(self) -> Connection:
        return targets.in_transaction_of(self.target)

    def _check_still_ours(self, session: Session) -> None:
        super()._check_still_ours(session)
        targets.require_open(self.target)


class Pool(Connections):
    """Borrows from the caller's pool, in autocommit mode."""

    def __init__(self, target: Any) -> None:
        super().__init__(target)
        self.claim()

    def claim(self) -> None:
        targets.claim_pool(self.target)

    def check_out(self) -> tuple[Connection, Callable[[], None]]:
        connection = self.target.getconn()
        return connection, lambda: self.target.putconn(connection)

    def borrow(self) -> Loan:
        self.claim()
        connection, release = self.check_out()
        before = connection.autocommit

        def give_back(_: object) -> None:
            forks.held.discard(connection)
            if is_idle(connection):
                connection.autocommit = before
            release()

        try:
            forks.claim(vars(connection), connection.pgconn)
            forks.held.add(connection)
            connection.commit()  # a pool's check-out hook may have run SET, which began a transaction
            connection.autocommit = True
            return _session_of(connection), give_back
        except BaseException:
            give_back(None)
            raise


class Engine(Pool):
    def claim(self) -> None:
        targets.claim_engine(self.target)

    def check_out(self) -> tuple[Connection, Callable[[], None]]:
        pooled = self.target.raw_connection()
        connection = pooled.driver_connection
        return connection, lambda: pooled.invalidate() if connection.closed else pooled.close()


def connections_of(target: Any) -> Connections:
    if isinstance(target, Connections):  # a framework's own way of lending them
        return target
    kinds = {"dsn": Own, "connection": Callers, "pool": Pool, "engine": Engine, "engine connection": EngineConnection}
    return kinds[targets.kind_of(target, asynchronous=False)](target)


def _session_of(connection: Connection) -> Session:
    return kept_session(connection) or keep_session(Session(connection))
