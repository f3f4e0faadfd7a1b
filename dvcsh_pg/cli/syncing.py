"""`dvcsh sync`: the worker that encodes queued rows."""

import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import Error
from .connection import Dsn, located, perform
from .output import Json, counted, note, print_json, say

if TYPE_CHECKING:
    from ..db.database import Database
    from ..db.embedded import Server
    from ..db.index import Index


def sync(
    names: Annotated[list[str] | None, typer.Argument(metavar="[INDEX]...", help="By default all of yours.")] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Keep running, until SIGINT or SIGTERM.")] = False,
    interval: Annotated[float, typer.Option(min=0.01, max=86400, metavar="SECONDS", help="Between looks.")] = 1.0,
    dsn: Dsn = None,
    as_json: Json = False,
) -> None:
    """Encode the rows that wait for their codes."""
    from ..db.database import Database

    with located(dsn) as (found, server), Database(found) as db:
        worker = _Worker(db, names, as_json)
        if follow:
            with suppress(KeyboardInterrupt):
                worker.follow(interval, server)
            return
        if not (owned := worker.names()):
            note("This role owns no index here.")
        for name in owned:
            worker.report(name, worker.sync(name))


class _Worker:
    def __init__(self, db: "Database", names: list[str] | None, as_json: bool) -> None:
        self._db, self._names, self._as_json = db, names, as_json
        # A handle keeps its model between rounds.
        self._indexes: dict[str, Index] = {}
        self._troubles: dict[str, str] = {}

    def names(self) -> list[str]:
        from ..db.catalog import stored

        if self._names:
            return self._names
        found = perform(self._db, stored.find_schemas())
        return [one.name for one in found if one.is_index and one.may_maintain]

    def sync(self, name: str) -> int:
        self._indexes[name] = self._indexes.get(name) or self._db.index(name)
        return self._indexes[name].sync()

    def report(self, name: str, rows: int) -> None:
        if self._as_json:
            print_json({"index": name, "rows": rows})
        else:
            say(f"{name}: synced {counted(rows, 'row')}.")

    def follow(self, interval: float, server: "Server | None") -> None:
        """Runs until a signal raises KeyboardInterrupt. That rolls back the batch in hand, which stays queued."""
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.default_int_handler)
        note("Following. Stop with Ctrl-C.")
        while True:
            try:
                if server and "" in self._troubles:
                    server.start()
                self._db.execute("SELECT")
                self._note_trouble("", None)
                busy = sum(map(self._try, self.names()))
            except Error as error:
                self._note_trouble("", error)
                busy = 0
            time.sleep(0 if busy else interval)

    def _try(self, name: str) -> int:
        """One index's trouble does not hold up the others."""
        try:
            rows = self.sync(name)
        except Error as error:
            self._note_trouble(name, error)
            return 0
        self._note_trouble(name, None)
        if rows:
            self.report(name, rows)
        return rows

    def _note_trouble(self, name: str, error: Error | None) -> None:
        """Report an error when it first appears and when it clears, not in every round. "" names the database."""
        before = self._troubles.pop(name, None)
        if error:
            self._troubles[name] = str(error)
        if before != self._troubles.get(name):
            note(f"{name or 'The database'}: " + (f"{error} Trying again." if error else "working again."))
