"""Where asyncio connections come from. These are the twins of the classes in `connections`."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from os import getpid
from typing import Any

import psycopg

from ...errors import Error
from . import forks, targets
from .async_driver import AsyncSession, Connection
from .failures import translate
from .loops import PerLoop
from .session import is_idle, keep_session, kept_session
from .steps import Operation, Stream, T

# Tasks come by the thousand, and a server takes about a hundred connections.
MAX_OWN_OPERATIONS = 10


class AsyncConnections:
    """Lends a connection to each operation."""

    def __init__(self, target: Any) -> None:
        self.target = target
        self.closed = False

    async def run(self, operation: Operation[T]) -> T:
        async with self._lend() as session:
            return await session.run(operation, True)

    async def stream(self, stream: Stream) -> AsyncGenerator[Any, None]:
        """Yield a stream's items, keeping one connection for as long as that takes."""
        async with self._lend() as session:
            try:
                await session.run(stream.open(shared_connection=isinstance(self, Callers)), True)
                while items := await session.run(stream.fetch()):
                    for item in items:
                        yield item
                    self._check_still_ours(session)
            finally:
                with suppress(Error):  # after an error, that error is the one to see
                    self._check_still_ours(session)
                    await session.run(stream.close())

    def _check_still_ours(self, session: AsyncSession) -> None:
        forks.claim(vars(session.connection))

    @asynccontextmanager
    async def _lend(self) -> AsyncIterator[AsyncSession]:
        if self.closed:
            raise Error("This database handle is closed.")
        try:
            async with self.borrow() as session:
                try:
                    yield session
                except asyncio.CancelledError:
                    # A second cancellation cuts the clean-up short, so the session may still hold a lock.
                    if not isinstance(self, Callers) and (task := asyncio.current_task()) and task.cancelling() > 1:
                        session.connection.pgconn.finish()
                    raise
        except psycopg.Error as error:
            raise translate(error) from error

    def borrow(self) -> AbstractAsyncContextManager[AsyncSession]:
        raise NotImplementedError

    async def close(self) -> None:
        self.closed = True


class Own(AsyncConnections):
    """Opens connections as tasks need them, and replaces any that break."""

    def __init__(self, dsn: str) -> None:
        super().__init__(dsn)
        self._options = targets.connection_options(dsn)
        self._idle_by_process: defaultdict[int, list[AsyncSession]] = defaultdict(list)
        self._turns = PerLoop(lambda: asyncio.Semaphore(MAX_OWN_OPERATIONS))

    async def run(self, operation: Operation[T]) -> T:
        # Streams take no turn: their readers may search between two items.
        async with self._turns.get():
            return await super().run(operation)

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[AsyncSession]:
        pid = getpid()
        idle = self._idle_by_process[pid]
        session = idle.pop() if idle else await AsyncSession(self._connect).attach(await self._connect())
        try:
            yield session
        finally:
            if is_idle(session.connection) and not self.closed:
                idle.append(session)
            elif pid == getpid():
                await session.connection.close()

    async def _connect(self) -> Connection:
        connection = await psycopg.AsyncConnection.connect(self.target, autocommit=True, **self._options)
        forks.claim(vars(connection))
        forks.held.add(connection)
        return connection

    async def close(self) -> None:
        await super().close()
        idle = self._idle_by_process[getpid()]
        while idle:
            await idle.pop().connection.close()


class Callers(AsyncConnections):
    """The caller's one connection, with whatever transaction it is in."""

    def __init__(self, target: Any) -> None:
        super().__init__(target)
        self._notes: dict[str, Any] = {}
        forks.claim(self._notes)

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[AsyncSession]:
        forks.claim(self._notes)
        yield await _session_of(self.target)


class EngineConnection(Callers):
    def _check_still_ours(self, session: AsyncSession) -> None:
        super()._check_still_ours(session)
        targets.require_open(self.target.sync_connection)

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[AsyncSession]:
        forks.claim(self._notes)
        targets.require_open(self.target.sync_connection)
        # The caller's "begin" listeners may run SQL, which needs SQLAlchemy's greenlet.
        yield await _session_of(await self.target.run_sync(targets.in_transaction_of))


class Pool(AsyncConnections):
    """Borrows from the caller's pool, in autocommit mode."""

    def __init__(self, target: Any) -> None:
        super().__init__(target)
        self.claim()

    def claim(self) -> None:
        targets.claim_pool(self.target)

    async def check_out(self) -> tuple[Connection, Callable[[], Awaitable[None]]]:
        connection = await self.target.getconn()
        return connection, lambda: self.target.putconn(connection)

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[AsyncSession]:
        self.claim()
        connection, release = await self.check_out()
        before, pid = connection.autocommit, getpid()
        try:
            forks.claim(vars(connection), connection.pgconn)
            forks.held.add(connection)
            await connection.commit()  # a pool's check-out hook may have run SET, which began a transaction
            await connection.set_autocommit(True)
            yield await _session_of(connection)
        finally:
            if pid == getpid():
                forks.held.discard(connection)
                if is_idle(connection):
                    await connection.set_autocommit(before)
                else:
                    await connection.close()  # the pool must not hand it on in autocommit mode
                await release()


class Engine(Pool):
    def claim(self) -> None:
        targets.claim_engine(self.target.sync_engine)

    async def check_out(self) -> tuple[Connection, Callable[[], Awaitable[None]]]:
        held = await self.target.connect()
        connection = held.sync_connection.connection.driver_connection

        async def release() -> None:
            if connection.closed:
                await held.invalidate()
            await held.close()

        return connection, release


def async_connections_of(target: Any) -> AsyncConnections:
    kinds = {"dsn": Own, "connection": Callers, "pool": Pool, "engine": Engine, "engine connection": EngineConnection}
    return kinds[targets.kind_of(target, asynchronous=True)](target)


async def _session_of(connection: Connection) -> AsyncSession:
    return kept_session(connection) or keep_session(await AsyncSession().attach(connection))
