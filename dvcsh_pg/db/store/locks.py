"""Waiting for other sessions without holding them up."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from math import inf

from ...errors import Error
from ..catalog.templates import ident, sql
from ..client.steps import ConnectionState, Operation, Query, Sleep, T, atomic, value

# Whoever waits for a strong lock makes every later statement wait too, so each attempt is short.
LOCK_TIMEOUT = "200ms"
LOCK_PATIENCE_SECONDS = 30.0
# A READ COMMITTED transaction that idles after a query looks just like one that keeps its snapshot, so snapshots
# are waited for only this long. Those that last longer stay correct; they only put off some clearing up.
SNAPSHOT_PATIENCE_SECONDS = 5.0
_LOCK_FAILURES = ("55P03", "40P01")
_QUIET_SECONDS = 6.0
_BUILD_LOCK_TRIES = 50

log = logging.getLogger("dvcsh_pg")


class LockTimeoutError(Error):
    """Other transactions held a lock for as long as we kept trying."""


class BuildRunningError(Error):
    def __init__(self, name: str) -> None:
        super().__init__(f"Another session is building index {ident(name)}.", sqlstate="55006")


def with_brief_locks(
    attempt: Callable[[], Operation[T]], what: str, patience: float | None = None, own_table: str | None = None
) -> Operation[T]:
    """Run `attempt` as a transaction that gives way to others, and repeat it until it gets its locks."""
    patience = LOCK_PATIENCE_SECONDS if patience is None else patience
    deadline, pause = time.monotonic() + patience, 0.05

    def past_autovacuum() -> Operation[T]:
        if own_table:
            # Waiting for this lock holds up no reader or writer, so it may last until autovacuum gives way.
            yield Query(sql("locks.outwait_autovacuum"))
            yield Query(f"LOCK TABLE {own_table} IN SHARE UPDATE EXCLUSIVE MODE")
            yield Query("SELECT set_config('lock_timeout', $1, true)", (LOCK_TIMEOUT,))
        return (yield from attempt())

    while True:
        try:
            return (yield from atomic(past_autovacuum(), lock_timeout=LOCK_TIMEOUT))
        except Error as error:
            if error.sqlstate not in _LOCK_FAILURES:
                raise
            if time.monotonic() > deadline:
                raise LockTimeoutError(
                    f"Could not lock {what} within {patience:g} seconds.",
                    sqlstate=error.sqlstate,
                    hint="End the transactions that are using it, then try again.",
                ) from error
        yield Sleep(pause)
        pause = min(2 * pause, 1.0)


def require_writable(what: str) -> Operation[None]:
    """Long work asks first, so that it does not fail only at its end."""
    if (yield from value(sql("upkeep.is_read_only"))):
        raise Error(
            f"{what} has to write, but this connection is read-only.",
            hint="Run it on the primary server, without default_transaction_read_only. Searches and status work here.",
            sqlstate="25006",
        )


def building_alone(name: str, operation: Operation[T], *, wait: bool = False, tries: int | None = None) -> Operation[T]:
    """Keep a second build of the same index out. Behind a pooler no lock lasts: there, the later build wins."""
    yield from require_writable("A build")
    connection = yield ConnectionState
    if connection.may_commit and not connection.direct:
        return (yield from operation)
    may_hold = False
    try:
        # Even without `wait`, the session of a build that was just killed takes a moment to end.
        for tried in count(1):
            may_hold = True  # a cancellation can arrive after the server has granted the lock
            if may_hold := (yield from value(sql("locks.lock_build"), name, connection.may_commit)):
                break
            if tried >= (tries or _BUILD_LOCK_TRIES) and not wait:
                raise BuildRunningError(name)
            yield Sleep(0.1)
        return (yield from operation)
    finally:
        if may_hold and connection.may_commit:
            with suppress(Error):  # a lost connection has given the lock up already
                yield from value(sql("locks.unlock_build"), name)


def outlast_writers(table_oid: int, patience: float = inf) -> Operation[bool]:
    """Wait for the transactions that have written to the table so far. False if one lasts."""
    if not (yield from _outlast(Query(sql("locks.writers"), (table_oid, False)), patience)):
        return False
    # PREPARE TRANSACTION renames a transaction, but does not end it.
    return (yield from _outlast(Query(sql("locks.writers"), (table_oid, True)), patience))


def outlast_snapshots(patience: float | None = None, before: str | None = None) -> Operation[bool]:
    """Wait for the snapshots that exist now, or that are older than the transaction `before`. False if one lasts."""
    patience = SNAPSHOT_PATIENCE_SECONDS if patience is None else patience
    return _outlast(Query(sql("locks.snapshots"), (before,)), patience)


def _outlast(query: Query, patience: float) -> Operation[bool]:
    start, pause, told = time.monotonic(), 0.005, False
    older = set((yield query))
    while older:
        waited = time.monotonic() - start
        if waited > patience:
            return False
        if waited > _QUIET_SECONDS and not told:
            told = True
            log.warning("Waiting for older transactions to end (process ids %s).", sorted(pid or 0 for _, pid in older))
        yield Sleep(pause)
        pause = min(2 * pause, 0.25)
        older &= set((yield query))
    return True
