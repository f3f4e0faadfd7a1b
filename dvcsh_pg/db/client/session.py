"""What the blocking and the asyncio driver share: all that they decide without waiting for the server."""

from inspect import GEN_CREATED, getgeneratorstate
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from . import forks
from .steps import Atomic, ConnectionState, Copy, Query, Step

IDLE, IN_TRANSACTION = int(TransactionStatus.IDLE), int(TransactionStatus.INTRANS)

# A pooler hands out process ids of its own. Behind one, a prepared statement may vanish.
BACKEND_PID = Query("SELECT pg_catalog.pg_backend_pid()")
# Our writes rely on a new snapshot for each statement, whatever the server's default.
READ_COMMITTED = Query("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
NOTHING = Query("SELECT")
# The steps that reach the server.
SENT = (Query, Atomic, Copy)


class BaseSession:
    """What we keep with a connection: cursors, prepared statements, and whether a pooler is in between."""

    connection: Any
    _direct = False
    _atomic_depth = 0

    @property
    def _may_prepare(self) -> bool:
        """Only sharded searches run inside an Atomic. A prepared one's savepoint would be sent on to every shard."""
        return self._direct and not self._atomic_depth

    def _state(self) -> ConnectionState:
        may_commit = is_idle(self.connection) and self.connection.autocommit
        return ConnectionState(may_commit, self._direct, may_commit and self._needs_no_cursor())

    def _needs_no_cursor(self) -> bool:
        """Pipelines, and the start of the caller's transaction, are left to psycopg."""
        pgconn = self.connection.pgconn
        status = pgconn.transaction_status
        ready = status == IN_TRANSACTION or (status == IDLE and self.connection.autocommit)
        return ready and not pgconn.pipeline_status


def is_idle(connection: psycopg.BaseConnection[Any]) -> bool:
    return connection.pgconn.transaction_status == IDLE


def may_repeat(step: Step) -> bool:
    """Whether nothing is done twice if `step` is sent again: it is a search, or a transaction with nothing run yet."""
    if isinstance(step, Atomic):
        return getgeneratorstate(step.operation) == GEN_CREATED
    return isinstance(step, Query) and step.prepare


def kept_session(connection: psycopg.BaseConnection[Any]) -> Any:
    """The session that `keep_session` left with the caller's connection, or None. An inherited one is refused."""
    notes = vars(connection)
    forks.claim(notes, connection.pgconn)
    return notes.get("_dvcsh_session")


def keep_session(session: BaseSession) -> Any:
    """Kept on its connection, a session lives exactly as long, whichever pool holds that. The first to arrive stays."""
    return vars(session.connection).setdefault("_dvcsh_session", session)
