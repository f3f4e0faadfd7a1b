"""Runs our own short reads on the psycopg or asyncpg connection under a SQLAlchemy one."""

import asyncio
from typing import Any

from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from sqlalchemy import Connection

from ..db.client import forks
from ..db.client.adapters import AsyncCursor, Cursor
from ..db.client.prepared import command
from ..db.client.steps import Compute, ConnectionState, Operation, Query, Step, T
from ..errors import Error, InputError


class Driver:
    """Under asyncio, SQLAlchemy calls this in a greenlet, from which `run_async` awaits."""

    def __init__(self, connection: Connection) -> None:
        self._name = connection.dialect.driver
        if self._name not in ("psycopg", "asyncpg"):
            raise InputError(f"The engine uses {self._name}. Create it with postgresql+psycopg or postgresql+asyncpg.")
        self._is_async = connection.dialect.is_async
        self._dbapi: Any = connection.connection.dbapi_connection
        self._native: Any = connection.connection.driver_connection
        forks.claim(connection.info, getattr(self._native, "pgconn", None))

    @property
    def in_transaction(self) -> bool:
        if self._name == "asyncpg":
            return self._native.is_in_transaction()
        return self._native.pgconn.transaction_status != TransactionStatus.IDLE

    def rollback(self) -> None:
        self._dbapi.rollback()

    def command(self, text: str) -> None:
        """Run a statement that has no result. A psycopg cursor would take longer than the round trip."""
        if self._name == "asyncpg":
            self._dbapi.cursor().execute(text)
        elif self._is_async:
            self._dbapi.run_async(lambda native: native.wait(command(native, text.encode())))
        else:
            self._native.wait(command(self._native, text.encode()))

    def run(self, operation: Operation[T]) -> T:
        """Run an operation whose statements only read."""
        resume: Any = operation.send
        result = None
        while True:
            try:
                step = resume(result)
            except StopIteration as stop:
                return stop.value
            try:
                result, resume = self._perform(step), operation.send
            except Error as error:
                result, resume = error, operation.throw

    def _perform(self, step: Step) -> Any:
        if isinstance(step, Query):
            return self._rows(step)
        if not isinstance(step, Compute):
            return ConnectionState(may_commit=False, direct=False, takes_timeout=False)
        if not self._is_async:
            return step.function()
        # Unpacking a model would stall the loop, and NumPy's stack walk on large arrays can crash in a greenlet.
        return self._dbapi.run_async(lambda _: asyncio.to_thread(step.function))

    def _rows(self, query: Query) -> Any:
        if self._name == "asyncpg":
            adapted = self._dbapi.cursor()
            adapted.execute(query.text, query.params)
            return adapted.fetchall()
        cursor_type = AsyncCursor if self._is_async else Cursor
        cursor = cursor_type(self._native, row_factory=tuple_row)
        done: Any = cursor.execute(query.text, query.params, prepare=False, binary=query.binary)
        if not self._is_async:
            return done.fetchall()
        self._dbapi.run_async(lambda _: done)
        return self._dbapi.run_async(lambda _: cursor.fetchall())
