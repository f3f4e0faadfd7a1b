"""Runs operations on a blocking psycopg connection."""

import threading
import time
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from ...errors import Error, InputError
from . import wire
from .prepared import PreparedStatements
from .steps import Atomic, Compute, ConnectionState, Copy, Operation, Query, Sleep, Step, T

# Data exceptions, constraint violations, and names or types that don't fit: the caller's values are at fault.
_INPUT_STATES = (
    "22",
    "23",
    "3F",
    "42602",
    "427",
    "42804",
    "42809",
    "42846",
    "42883",
    "42P01",
    "42P06",
    "42P07",
    "P0002",
)

# A pooler hands out process ids of its own. Behind one, a prepared statement may vanish.
BACKEND_PID = "SELECT pg_catalog.pg_backend_pid()"
# Our writes rely on a new snapshot for each statement, whatever the server's default.
READ_COMMITTED = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"


def translate(error: psycopg.Error) -> Error:
    """Our error for psycopg's, with the server's fields kept."""
    diag, state = error.diag, error.sqlstate
    kind = InputError if (state or "").startswith(_INPUT_STATES) or isinstance(error, psycopg.DataError) else Error
    message = (diag.message_primary or " ".join(str(error).split())).rstrip(".")
    if diag.context and diag.context.startswith("COPY"):
        message += f" ({diag.context.splitlines()[0]})"
    return kind(message + ".", sqlstate=state, detail=diag.message_detail, hint=diag.message_hint)


class Session:
    """What we keep with a connection: one cursor that knows our values, and whether a pooler is in between."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection
        self._lock = threading.RLock()
        self._cursor = psycopg.RawCursor(connection, row_factory=tuple_row)
        wire.register(self._cursor.adapters)
        self._prepared = PreparedStatements(connection)
        rows = self._cursor.execute(BACKEND_PID, prepare=False).fetchall()
        self._direct = rows[0][0] == connection.info.backend_pid

    @classmethod
    def of(cls, connection: psycopg.Connection[Any]) -> "Session":
        # Kept on the connection, so that it lives exactly as long, whichever pool holds that.
        kept = vars(connection)
        if "_dvcsh_session" not in kept:
            kept["_dvcsh_session"] = cls(connection)
        return kept["_dvcsh_session"]

    def run(self, operation: Operation[T]) -> T:
        with self._lock:
            resume: Any = operation.send
            result = None
            while True:
                try:
                    step = resume(result)
                except StopIteration as stop:
                    return stop.value
                try:
                    result, resume = self._perform(step), operation.send
                except psycopg.Error as error:
                    result, resume = translate(error), operation.throw
                    result.__cause__ = error
                except BaseException as error:  # an interrupt too: the operation gets to clean up
                    result, resume = error, operation.throw

    def _perform(self, step: Step) -> Any:
        cursor, connection = self._cursor, self.connection
        if type(step) is Query:
            text, params, prepare, binary, ready = step
            if ready and params and self._direct and (rows := self._prepared.run(text, params)) is not None:
                return rows
            cursor.execute(text, params, prepare=prepare and self._direct, binary=binary)
            return cursor.fetchall() if cursor.rownumber is not None else []
        idle = connection.info.transaction_status == TransactionStatus.IDLE
        match step:
            case Atomic(operation):
                if idle and not connection.autocommit:
                    cursor.execute("SELECT", prepare=False)  # begins the caller's transaction, which they end
                with connection.transaction():
                    if idle and connection.autocommit:
                        cursor.execute(READ_COMMITTED, prepare=False)
                    return self.run(operation)
            case Copy(text, blocks):
                with cursor.copy(text) as copy:
                    for block in blocks:
                        copy.write(block)
                return None
            case Compute(function):
                return function()
            case Sleep(seconds):
                return time.sleep(seconds)
        return ConnectionState(may_commit=idle and connection.autocommit, direct=self._direct)
