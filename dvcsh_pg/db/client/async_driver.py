"""Runs operations on an asyncio psycopg connection."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Self

import psycopg
from psycopg.rows import tuple_row

from .adapters import AsyncCursor
from .failures import has_several_statements, not_in_a_pipeline, translate
from .loops import PerLoop
from .prepared import STALE, PreparedStatements
from .session import BACKEND_PID, NOTHING, READ_COMMITTED, SENT, BaseSession, is_idle, may_repeat
from .steps import Atomic, Compute, Copy, Operation, Query, Sleep, Step, T

Connection = psycopg.AsyncConnection[Any]
Reconnect = Callable[[], Awaitable[Connection]]


class AsyncSession(BaseSession):
    """The asyncio twin of `driver.Session`, whose comments apply here too. Call `attach` first."""

    connection: Connection

    def __init__(self, reconnect: Reconnect | None = None) -> None:
        self._lock = PerLoop(asyncio.Lock)
        self._reconnect = reconnect

    async def attach(self, connection: Connection) -> Self:
        self.connection = connection
        self._cursor = AsyncCursor(connection, row_factory=tuple_row)
        self._prepared = PreparedStatements(connection, self._cursor)
        self._direct = (await self._query(BACKEND_PID))[0][0] == connection.info.backend_pid
        return self

    async def run(self, operation: Operation[T], may_reconnect: bool = False) -> T:
        async with self._lock.get():
            return await self._drive(operation, may_reconnect)

    async def _drive(self, operation: Operation[T], may_reconnect: bool = False) -> T:
        resume: Any = operation.send
        result = None
        while True:
            try:
                step = resume(result)
            except StopIteration as stop:
                return stop.value
            try:
                if may_reconnect and self._reconnect and type(step) in SENT:
                    may_reconnect = False
                    result = await self._perform_first(step, self._reconnect)
                else:
                    result = await self._perform(step)
                resume = operation.send
            except psycopg.Error as error:
                result, resume = translate(error), operation.throw
                result.__cause__ = error
            except BaseException as error:  # a cancellation too: the operation gets to clean up
                result, resume = error, operation.throw

    async def _perform_first(self, step: Step, reconnect: Reconnect) -> Any:
        repeatable = may_repeat(step)
        try:
            if repeatable:
                return await self._perform(step)
            await self._query(NOTHING)
        except psycopg.Error:
            if not self.connection.broken or (repeatable and not may_repeat(step)):
                raise
            await self.connection.close()
            await self.attach(await reconnect())
        return await self._perform(step)

    async def _perform(self, step: Step) -> Any:
        if type(step) is Query:
            return await self._query(step)
        connection = self.connection
        if in_pipeline := connection.pgconn.pipeline_status:
            async with connection.pipeline() as pipeline:
                await pipeline.sync()
        match step:
            case Atomic(operation):
                if is_idle(connection) and not connection.autocommit:
                    await self._query(NOTHING)
                outermost = is_idle(connection)
                async with connection.transaction():
                    if outermost:
                        await self._query(READ_COMMITTED)
                    self._atomic_depth += 1
                    try:
                        return await self._drive(operation)
                    finally:
                        self._atomic_depth -= 1
            case Copy(text, blocks):
                if in_pipeline:
                    raise not_in_a_pipeline("COPY")
                async with self._cursor.copy(text) as copy:
                    for block in blocks:
                        await copy.write(block)
                        await asyncio.sleep(0)  # a write suspends only once the socket is full
                return None
            case Compute(function):
                return await asyncio.to_thread(function)
            case Sleep(seconds):
                return await asyncio.sleep(seconds)
        return self._state()

    async def _query(self, query: Query) -> list[Any]:
        connection = self.connection
        if query.prepare:
            async with connection.lock:
                if self._needs_no_cursor():
                    return await connection.wait(self._prepared.rows(query, self._may_prepare))
        cursor = psycopg.AsyncRawCursor(connection, row_factory=tuple_row) if query.callers_adapters else self._cursor
        if connection.pgconn.pipeline_status:
            try:
                async with connection.pipeline():
                    await cursor.execute(query.text, query.params, prepare=False, binary=query.binary)
            except psycopg.Error as error:
                if has_several_statements(error):
                    raise not_in_a_pipeline("several statements in one text") from error
                raise
        else:
            prepare = query.prepare and self._direct and is_idle(connection)
            try:
                await cursor.execute(query.text, query.params, prepare=prepare, binary=query.binary)
            except STALE:
                if not prepare:
                    raise
                await connection.rollback()
                await cursor.execute(query.text, query.params, prepare=False, binary=query.binary)
        return await cursor.fetchall() if cursor.rownumber is not None else []
