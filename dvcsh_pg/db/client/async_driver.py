"""Runs operations on an asyncio psycopg connection."""

import asyncio
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from . import wire
from .driver import BACKEND_PID, READ_COMMITTED, translate
from .steps import Atomic, Compute, ConnectionState, Copy, Operation, Query, Sleep, Step, T


class AsyncSession:
    """The asyncio twin of `driver.Session`."""

    def __init__(self, connection: psycopg.AsyncConnection[Any]) -> None:
        self.connection = connection
        self._lock = asyncio.Lock()
        self._cursor = psycopg.AsyncRawCursor(connection, row_factory=tuple_row)
        wire.register(self._cursor.adapters)
        self._direct = False

    @classmethod
    async def of(cls, connection: psycopg.AsyncConnection[Any]) -> "AsyncSession":
        kept = vars(connection)
        if "_dvcsh_session" not in kept:
            session = cls(connection)
            rows = await session._perform(Query(BACKEND_PID))
            session._direct = rows[0][0] == connection.info.backend_pid
            kept.setdefault("_dvcsh_session", session)  # another task may have been quicker
        return kept["_dvcsh_session"]

    async def run(self, operation: Operation[T]) -> T:
        async with self._lock:
            return await self._drive(operation)

    async def _drive(self, operation: Operation[T]) -> T:
        resume: Any = operation.send
        result = None
        while True:
            try:
                step = resume(result)
            except StopIteration as stop:
                return stop.value
            try:
                result, resume = await self._perform(step), operation.send
            except psycopg.Error as error:
                result, resume = translate(error), operation.throw
                result.__cause__ = error
            except BaseException as error:  # a cancellation too: the operation gets to clean up
                result, resume = error, operation.throw

    async def _perform(self, step: Step) -> Any:
        cursor, connection = self._cursor, self.connection
        if type(step) is Query:
            await cursor.execute(step.text, step.params, prepare=step.prepare and self._direct, binary=step.binary)
            return await cursor.fetchall() if cursor.rownumber is not None else []
        idle = connection.info.transaction_status == TransactionStatus.IDLE
        match step:
            case Atomic(operation):
                if idle and not connection.autocommit:
                    await cursor.execute("SELECT", prepare=False)  # begins the caller's transaction, which they end
                async with connection.transaction():
                    if idle and connection.autocommit:
                        await cursor.execute(READ_COMMITTED, prepare=False)
                    return await self._drive(operation)
            case Copy(text, blocks):
                async with cursor.copy(text) as copy:
                    for block in blocks:
                        await copy.write(block)
                        await asyncio.sleep(0)  # a write suspends only once the socket is full
                return None
            case Compute(function):
                return await asyncio.to_thread(function)
            case Sleep(seconds):
                return await asyncio.sleep(seconds)
        return ConnectionState(may_commit=idle and connection.autocommit, direct=self._direct)
