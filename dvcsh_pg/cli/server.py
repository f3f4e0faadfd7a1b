"""Commands that concern the database as a whole."""

import os
import shutil
import signal
import subprocess

import typer

from ..errors import Error, InputError
from .connection import Dsn, SubscribersReady, database, located
from .output import Json, print_json, say


def psql(context: typer.Context, dsn: Dsn = None) -> None:
    """Open psql on the database. Further arguments go to psql."""
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    with located(dsn) as (found, server):
        program = server.bin / "psql" if server else shutil.which("psql") or _fetched_psql()
        # Any user of the machine can read a process's arguments, but not its environment.
        options = conninfo_to_dict(found)
        if "sslpassword" in options:
            raise InputError("psql would show sslpassword to other users.", hint="Leave it out, and psql will ask.")
        secret = {"PGPASSWORD": str(options.pop("password"))} if "password" in options else {}
        command = [program, "--dbname", make_conninfo("", **options), *context.args]
        # Ctrl-C is for psql, which cancels its query and goes on.
        before = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            status = subprocess.call(command, env=os.environ | secret)
        finally:
            signal.signal(signal.SIGINT, before)
    raise typer.Exit(status)


def sql() -> None:
    """Print the SQL that installs the shared dvcsh schema."""
    from ..db.catalog.templates import SQL_FOLDER

    print("CREATE SCHEMA dvcsh;\n\n" + (SQL_FOLDER / "dvcsh.sql").read_text(), end="")


def upgrade(subscribers_ready: SubscribersReady = False, dsn: Dsn = None, as_json: Json = False) -> None:
    """Bring your indexes to this release's format and functions."""
    with database(dsn) as db:
        names = db.upgrade(subscribers_ready=subscribers_ready)
    if as_json:
        print_json({"upgraded": names})
    else:
        say(f"Up to date: {', '.join(names)}." if names else "This role owns no index here.")


def _fetched_psql() -> os.PathLike[str]:
    from ..db.embedded import binaries

    try:
        return binaries.find(os.environ.get("DVCSH_POSTGRES") or binaries.NEWEST)[0] / "psql"
    except Error as error:
        raise Error("psql is not on the PATH, and could not be fetched.", detail=str(error)) from error
