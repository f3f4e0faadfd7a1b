"""Runs operations on a blocking psycopg connection."""

import os
import threading
import time
from collections.abc import Callable
from typing import Any

import psycopg
from psycopg.rows import tuple_row

from .adapters import Cursor
from .failures import has_several_statements, not_in_a_pipeline, translate
from .prepared import STALE, PreparedStatements
from .session import BACKEND_PID, NOTHING, READ_COMMITTED, SENT, BaseSession, is_idle, may_repeat
from .steps import Atomic, Compute, Copy, Operation, Query, Sleep, Step, T

Connection = psycopg.Connection[Any]


class Session(BaseSession):
    """A connection that is ready for operations. Ours come with `reconnect`, which opens another in its place."""

    connection: Connection

    def __init__(self, connection: Connection, reconnect: Callable[[], Connection] | None = None) -> None:
        self.pid = os.getpid()
        self._lock = threading.RLock()
        self._reconnect = reconnect
        self._attach(connection)

    def _attach(self, connection: Connection) -> None:
        self.connection = connection
        self._cursor = Cursor(connection, row_factory=tuple_row)
        self._prepared = PreparedStatements(connection, self._cursor)
        self._direct = self._query(BACKEND_PID)[0][0] == connection.info.backend_pid

    def prepare_anyway(self) -> None:
        """For a connection on which preparing is off only for fear of a pooler, which we can recognise."""
        self._prepared.heeds_threshold = False

    def run(self, operation: Operation[T], may_reconnect: bool = False) -> T:
        """`may_reconnect` is for an operation that relies on nothing from the earlier ones."""
        with self._lock:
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
                        result = self._perform_first(step, self._reconnect)
                    else:
                        result = self._perform(step)
                    resume = operation.send
                except psycopg.Error as error:
                    result, resume = translate(error), operation.throw
                    result.__cause__ = error
                except BaseException as error:  # an interrupt too: the operation gets to clean up
                    result, resume = error, operation.throw

    def _perform_first(self, step: Step, reconnect: Callable[[], Connection]) -> Any:
        """The server may have closed the connection while it lay idle. What may write is sent only after a test."""
        repeatable = may_repeat(step)
        try:
            if repeatable:
                return self._perform(step)
            self._query(NOTHING)
        except psycopg.Error:
            if not self.connection.broken or (repeatable and not may_repeat(step)):
                raise
            self.connection.close()
            self._attach(reconnect())
        return self._perform(step)

    def _perform(self, step: Step) -> Any:
        if type(step) is Query:
            return self._query(step)
        connection = self.connection
        if in_pipeline := connection.pgconn.pipeline_status:
            with connection.pipeline() as pipeline:
                pipeline.sync()  # the transaction's status is known only after that
        match step:
            case Atomic(operation):
                if is_idle(connection) and not connection.autocommit:
                    self._query(NOTHING)  # begins the caller's transaction, which they end
                outermost = is_idle(connection)
                with connection.transaction():
                    if outermost:
                        self._query(READ_COMMITTED)
                    self._atomic_depth += 1
                    try:
                        return self.run(operation)
                    finally:
                        self._atomic_depth -= 1
            case Copy(text, blocks):
                if in_pipeline:
                    raise not_in_a_pipeline("COPY")
                with self._cursor.copy(text) as copy:
                    for block in blocks:
                        copy.write(block)
                return None
            case Compute(function):
                return function()
            case Sleep(seconds):
                return time.sleep(seconds)
        return self._state()

    def _query(self, query: Query) -> list[Any]:
        connection = self.connection
        if query.prepare:
            with connection.lock:
                if self._needs_no_cursor():
                    return connection.wait(self._prepared.rows(query, self._may_prepare))
        cursor = psycopg.RawCursor(connection, row_factory=tuple_row) if query.callers_adapters else self._cursor
        if connection.pgconn.pipeline_status:
            try:
                with connection.pipeline():  # leaving a nested pipeline waits for its results
                    cursor.execute(query.text, query.params, prepare=False, binary=query.binary)
            except psycopg.Error as error:
                if has_several_statements(error):
                    raise not_in_a_pipeline("several statements in one text") from error
                raise
        else:
            prepare = query.prepare and self._direct and is_idle(connection)
            try:
                cursor.execute(query.text, query.params, prepare=prepare, binary=query.binary)
            except STALE:
                if not prepare:
                    raise
                # The transaction holds nothing else, and a rollback makes psycopg forget its prepared statements.
                connection.rollback()
                cursor.execute(query.text, query.params, prepare=False, binary=query.binary)
        return cursor.fetchall() if cursor.rownumber is not None else []
