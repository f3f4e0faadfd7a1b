"""`dvcsh sync` and `dvcsh maintain`: the workers that look after indexes."""

import re
import signal
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import Error
from .connection import Dsn, located, perform, without_passwords
from .output import Json, counted, note, print_json, say
from .status_text import say_maintenance

if TYPE_CHECKING:
    from ..db.database import Database
    from ..db.embedded import Server
    from ..db.index import Index

Names = Annotated[list[str] | None, typer.Argument(metavar="[INDEX]...", help="By default all of yours.")]
Follow = Annotated[bool, typer.Option("--follow", help="Keep running, until SIGINT or SIGTERM.")]
Interval = Annotated[float, typer.Option(min=0.01, max=86400, metavar="SECONDS", help="Between looks.")]

# After a failure an index is only synced, for so many times as long as the attempt took, which may have been a build.
_REST_AFTER_FAILURE = 10


def sync(
    names: Names = None, follow: Follow = False, interval: Interval = 1.0, dsn: Dsn = None, as_json: Json = False
) -> None:
    """Encode the rows that wait for their codes."""
    _work(_Syncer, names, interval if follow else None, dsn, as_json)


def maintain(
    names: Names = None, follow: Follow = False, interval: Interval = 5.0, dsn: Dsn = None, as_json: Json = False
) -> None:
    """Sync, repair, train and regroup, as far as each is needed."""
    _work(Maintainer, names, interval if follow else None, dsn, as_json)


def _work(
    kind: type["_Worker"], names: list[str] | None, interval: float | None, dsn: str | None, as_json: bool
) -> None:
    from ..db.database import Database

    with located(dsn) as (found, server), Database(found) as db:
        kind(db, names, as_json).work(interval, server)


class _Worker(ABC):
    def __init__(self, db: "Database", names: list[str] | None, as_json: bool) -> None:
        self._db, self._names, self._as_json = db, names, as_json
        # A handle keeps its model between rounds.
        self._indexes: dict[str, Index] = {}
        self._troubles: dict[str, str] = {}
        self._resting_until: dict[str, float] = {}

    @abstractmethod
    def turn(self, name: str, only_news: bool) -> bool:
        """Work on an index, and report. True if the next round is to begin at once."""

    def work(self, interval: float | None, server: "Server | None" = None) -> None:
        """One round, or with an `interval` as many as there is time for."""
        if interval is not None:
            with suppress(KeyboardInterrupt):
                self.follow(interval, server)
            return
        if not (owned := self.names()):
            note("This role owns no index here.")
        self.once(owned)

    def once(self, names: list[str]) -> None:
        failed = False
        for name in names:
            try:
                self.turn(name, only_news=False)
            except Exception as error:
                failed = True
                note(f"Error: {name}: " + " ".join(without_passwords(str(error)).splitlines()))
        if failed:
            raise typer.Exit(1)

    def names(self) -> list[str]:
        from ..db.catalog import stored

        return self._names or perform(self._db, stored.owned_indexes())

    def index(self, name: str) -> "Index":
        self._indexes[name] = self._indexes.get(name) or self._db.index(name)
        return self._indexes[name]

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

    def _try(self, name: str) -> bool:
        """One index's trouble does not hold up the others."""
        start = time.monotonic()
        if start < self._resting_until.get(name, start):
            # New rows are not to wait for the next try at a build.
            with suppress(Exception):
                self.index(name).sync()
            return False
        try:
            busy = self.turn(name, only_news=True)
        except Exception as error:
            self._resting_until[name] = self._end_of_rest(start, error)
            self._note_trouble(name, error)
            return False
        self._note_trouble(name, None)
        return busy

    def _end_of_rest(self, start: float, error: Exception) -> float:
        return start

    def _note_trouble(self, name: str, error: Exception | None) -> None:
        """Report an error when it first appears and when it clears, not in every round. "" names the database."""
        before = self._troubles.pop(name, None)
        if error:
            self._troubles[name] = str(error)
        if before != self._troubles.get(name):
            note(f"{name or 'The database'}: " + (f"{error} Trying again." if error else "working again."))


class _Syncer(_Worker):
    def turn(self, name: str, only_news: bool) -> bool:
        rows = self.index(name).sync()
        if self._as_json and (rows or not only_news):
            print_json({"index": name, "rows": rows})
        elif rows or not only_news:
            say(f"{name}: synced {counted(rows, 'row')}.")
        return bool(rows)


class Maintainer(_Worker):
    def __init__(self, db: "Database", names: list[str] | None, as_json: bool) -> None:
        super().__init__(db, names, as_json)
        self._advice: dict[str, list[str]] = {}

    def turn(self, name: str, only_news: bool) -> bool:
        done = self.index(name).maintain()
        # Advice is news unless only its figures have changed.
        before, self._advice[name] = self._advice.get(name, []), [re.sub(r"[\d,.]+", "", line) for line in done.advice]
        if only_news and not done.actions and self._advice[name] == before:
            return False
        if self._as_json:
            print_json({"index": name, "actions": [own._asdict() for own in done.actions], "advice": done.advice})
        else:
            say_maintenance(done)
        return False

    def _end_of_rest(self, start: float, error: Exception) -> float:
        from ..db.client.failures import lost_connection

        now = time.monotonic()
        return now if lost_connection(error) else now + _REST_AFTER_FAILURE * (now - start)
