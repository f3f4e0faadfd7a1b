"""Keeps a forked process off its parent's connections. Two processes on one socket would read each other's answers."""

import os
from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import psycopg

from ...errors import Error

# Our own connections, and those that we have borrowed from a pool just now.
held: WeakSet[psycopg.BaseConnection[Any]] = WeakSet()
_inherited_files: set[tuple[int, int]] = set()


def claim(notes: MutableMapping[str, Any], pgconn: Any = None, what: str = "connection") -> None:
    """Refuse a connection or pool of another process. `notes` is a dict that lives as long as it does.

    Process ids are compared because some servers, such as uWSGI, fork without running Python's fork hooks.
    """
    pid, owner = os.getpid(), notes.get("_dvcsh_pid")
    if owner is None and not (_inherited_files and pgconn and _identity(pgconn.socket) in _inherited_files):
        notes["_dvcsh_pid"] = pid
    elif owner != pid:
        raise Error(
            f"This {what} was opened before the process forked, so it belongs to the parent.",
            hint="Connect with a DSN, or open it after the fork. For an engine, call engine.dispose(close=False).",
        )


def _identity(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def _after_fork_in_child() -> None:
    # Whatever was under way cleans up as it is collected, and would send ROLLBACK down the parent's socket.
    with open(os.devnull, "rb") as nowhere:
        for connection in held:
            if not connection.closed:
                os.dup2(nowhere.fileno(), connection.fileno(), inheritable=False)
    held.clear()
    # A pool may hold connections that we have not seen yet. Their sockets are among the files that are open now.
    _inherited_files.clear()
    for name in os.listdir("/dev/fd"):
        with suppress(OSError):  # the listing's own descriptor is closed again
            if (identity := _identity(int(name)))[1]:  # macOS gives TCP sockets no number
                _inherited_files.add(identity)


if os.path.isdir("/dev/fd"):  # not on Windows, which cannot fork
    os.register_at_fork(after_in_child=_after_fork_in_child)
