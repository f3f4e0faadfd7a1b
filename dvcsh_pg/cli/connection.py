"""Which database a command works on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import InputError
from .output import note

if TYPE_CHECKING:
    from ..db.client.steps import Operation, T
    from ..db.database import Database
    from ..db.embedded import Server

Dsn = Annotated[
    str | None,
    typer.Option(
        "--dsn", envvar="DVCSH_DSN", metavar="DSN", help="A PostgreSQL URL or key=value list. Else the embedded server."
    ),
]
Workers = Annotated[
    str | None, typer.Option(metavar="N|ADDRESS", help="Work on Dask: a number of local processes, or a scheduler.")
]
SubscribersReady = Annotated[
    bool,
    typer.Option("--subscribers-ready", help="The subscribers of a publication of all tables have the index already."),
]


def count_or_address(workers: str | None) -> int | str | None:
    return int(workers) if workers and workers.isdecimal() else workers


@contextmanager
def database(dsn: str | None) -> Iterator["Database"]:
    """Connect to `dsn`, or else to the embedded server, and say which on standard error."""
    from ..db.database import connect

    with located(dsn) as (found, _), connect(found) as db:
        yield db


@contextmanager
def located(dsn: str | None) -> Iterator[tuple[str, "Server | None"]]:
    """The DSN to use, and the embedded server if it is that one's."""
    if dsn:
        note(f"Using {_described(dsn)}.")
        yield dsn, None
        return
    from ..db.embedded import Server

    server = Server()
    note(f"Using the embedded server in {server.path}.")
    with server:
        yield server.dsn, server


def perform(db: "Database", operation: "Operation[T]") -> "T":
    """Run an operation that has no method on the handle, such as a look at the catalogs."""
    return db._connections.run(operation)


def without_passwords(message: str) -> str:
    """Mask the passwords in a message, which may quote a DSN that was typed in the wrong place."""
    message = re.sub(r"(:/+[^\s:/@]*:)\S*@", r"\1***@", message)
    return re.sub(r"(?i)(password\s*=\s*)('(\\.|[^'])*'|\S+)", r"\1***", message)


def _described(dsn: str) -> str:
    from psycopg.conninfo import conninfo_to_dict

    from ..db.client.targets import connection_options

    connection_options(dsn)
    parts = conninfo_to_dict(dsn)
    # libpq would take a piece of such a password for the host, port or database, and quote it in its errors.
    if re.match(r"postgres(ql)?://([^/?]*@[^/]*@|[^@]*:[^@]*/[^?]*@|[^/]*@[^?]*@)", dsn):
        raise InputError("The URL has an @ or a / in an unexpected place.", hint="Write them as %40 and %2F.")
    shown = [f"{name}={parts[name]}" for name in ("service", "host", "port", "dbname", "user") if parts.get(name)]
    return " ".join(shown) or "libpq's default database"
