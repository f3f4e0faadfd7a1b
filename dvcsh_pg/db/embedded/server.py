"""A PostgreSQL server that runs for as long as some process uses its folder."""

import atexit
import fcntl
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

import platformdirs
import psycopg
from psycopg import pq
from psycopg.conninfo import make_conninfo

from ...errors import Error, InputError
from . import binaries
from .folder import PATIENCE_SECONDS, POLL_SECONDS, Folder, is_locked, locked
from .launch import PORT, SUPERUSER, create_data, last_lines, launch

DEFAULT_SETTINGS = {
    "shared_buffers": "512MB",  # taken only as it is used
    "work_mem": "32MB",
    "maintenance_work_mem": "256MB",
    "max_wal_size": "2GB",
    "random_page_cost": "1.1",
    "jit": "off",  # compiling takes longer than a search
}
_ADDRESS_SETTINGS = ("listen_addresses", "port", "unix_socket_")
# The connection options that can redirect or fail a connection, each with a value that does neither.
_NEUTRAL_OPTIONS = {
    "channel_binding": "disable",
    "client_encoding": "UTF8",
    "gssencmode": "disable",
    "hostaddr": "",
    "min_protocol_version": "3.0",
    "options": "",
    "replication": "off",
    "require_auth": "",
    "requirepeer": "",
    "sslcertmode": "allow",
    "sslmode": "disable",
    "sslnegotiation": "postgres",
    "sslrootcert": "",
    "target_session_attrs": "any",
}


class Server:
    """A private PostgreSQL server that keeps its data in the folder `path`.

    `postgres` is a major version to fetch, or a folder of programs. It defaults to $DVCSH_POSTGRES, then to the version
    that made the data, then to the newest. `settings` are PostgreSQL's configuration parameters.

    The folder must be new, empty or an embedded server's, and data of another major version is refused. So are
    `settings` that a running server lacks, or that concern where it listens. Text sorts by code point, and the time
    zone is UTC. The extension `vector` is created if the programs have it, but those fetched for PostgreSQL 14 and 15
    have a release that is too old to run a model.

    Once started, it has `dsn` (a superuser's connection string) and `bin` (the folder of psql and its kin). `data`,
    `log` and `pid` are its data directory, its log file and its main process. `start` also revives a killed server.
    """

    dsn: str
    bin: Path

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        postgres: int | str | os.PathLike[str] | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        if path is None:
            path = platformdirs.user_data_path("dvcsh_pg") / "embedded"
        self.path = Path(path).expanduser().resolve()
        self._folder = Folder(self.path / "dvcsh-server")
        self.data = self._folder.data
        self.log = self._folder.log
        self._postgres = postgres if postgres is not None else os.environ.get("DVCSH_POSTGRES") or None
        self._settings = {_setting_name(name): _setting_text(value) for name, value in (settings or {}).items()}
        self._membership = ExitStack()
        self._joined = False
        self._depth = 0

    @property
    def pid(self) -> int:
        with self._explained("find"):
            return self._folder.pid()

    def start(self) -> Self:
        """Start the server or join it, and wait until it answers. After a crash, call this again."""
        with self._explained("start"):
            self._claim_folder()
            with locked(self._folder.gate):
                try:
                    self._join()
                    self._bring_up()
                except BaseException:
                    self._leave()
                    raise
        return self

    def stop(self) -> None:
        """Leave the server, and shut it down if nobody else uses it."""
        if self._joined:
            self._joined = False
            # If the folder has been deleted, PostgreSQL notices within a minute and stops by itself.
            with self._explained("stop"), suppress(FileNotFoundError), self._membership, locked(self._folder.gate):
                self._leave()

    def __enter__(self) -> Self:
        self.start()
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self.stop()

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (OSError, psycopg.Error) as error:
            raise Error(f"Could not {verb} the embedded server in {self.path}: {error}") from error

    def _claim_folder(self) -> None:
        ours = self._folder.path
        if self.path.exists() and (not self.path.is_dir() or (any(self.path.iterdir()) and not ours.is_dir())):
            raise InputError(
                f"{self.path} is neither an empty folder nor an embedded server's.", hint="Choose a new folder."
            )
        ours.mkdir(mode=0o700, parents=True, exist_ok=True)
        if ours.stat().st_uid != os.geteuid():
            raise InputError(f"The embedded server in {self.path} belongs to another user.")
        ours.chmod(0o700)  # a copy may have lost its mode

    def _join(self) -> None:
        if not self._joined:
            users = self._membership.enter_context(self._folder.users.open("a"))
            # Forked children share this lock. It is never unlocked, so it lasts until the last of them closes the file.
            fcntl.flock(users, fcntl.LOCK_SH)
            self._joined = True
            atexit.register(self.stop)

    def _leave(self) -> None:
        atexit.unregister(self.stop)
        self._joined = False
        self._membership.close()
        self._folder.stop_if_unused()

    def _bring_up(self) -> None:
        self._prepare_data()
        # Waiting also sees out the processes of a server that has just been killed.
        if not self._wait_until_ready():
            launch(self._folder, self.bin, DEFAULT_SETTINGS | self._settings)
            if not self._wait_until_ready():
                raise Error(f"PostgreSQL did not start in {self.path}.", detail=last_lines(self.log.read_bytes()))
        in_force = self._folder.last_launch()["settings"]
        for name, value in self._settings.items():
            if in_force.get(name) != value:
                raise InputError(
                    f"The server in {self.path} is already running without {name}={value}.",
                    hint="Close its other users first.",
                )
        _create_pgvector(self.dsn)

    def _prepare_data(self) -> None:
        made_by = None
        with suppress(FileNotFoundError):
            made_by = (self.data / "PG_VERSION").read_text().strip()
        self.bin, major = binaries.find(self._postgres if self._postgres is not None else made_by or binaries.NEWEST)
        if made_by is None:
            create_data(self._folder, self.bin, major, durable=self._settings.get("fsync") != "off")
        elif made_by != str(major):
            raise InputError(
                f"The data in {self.path} is PostgreSQL {made_by}'s, which PostgreSQL {major} cannot read.",
                hint=f"Use version {made_by}, or another folder.",
            )

    def _wait_until_ready(self) -> bool:
        """Wait until the server answers (True) or none of its processes is left (False)."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while is_locked(self._folder.running):
            if current := self._folder.last_launch():
                self.dsn = _dsn(current["host"])
                answer = pq.PGconn.ping(self.dsn.encode())
                if answer in (pq.Ping.OK, pq.Ping.NO_ATTEMPT):  # connecting will say why there was no attempt
                    return True
                if answer == pq.Ping.REJECT:  # replaying its log, which takes as long as it takes
                    deadline = time.monotonic() + PATIENCE_SECONDS
            if time.monotonic() > deadline:
                raise TimeoutError(f"its processes are alive but gave no answer in {PATIENCE_SECONDS} s")
            time.sleep(POLL_SECONDS)
        return False


def _setting_name(name: str) -> str:
    if not re.fullmatch(r"[\w.]+", name):
        raise InputError(f"{name!r} is not the name of a setting.")
    if name.lower().startswith(_ADDRESS_SETTINGS):
        raise InputError(f"{name} cannot be set: the embedded server listens only on its private socket.")
    return name.lower()


def _setting_text(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


def _dsn(host: str) -> str:
    """A connection string that also undoes what the PG* variables, meant for other servers, have changed."""
    changed = {option.keyword.decode() for option in pq.Conninfo.get_defaults() if option.val != option.compiled}
    undone = {name: value for name, value in _NEUTRAL_OPTIONS.items() if name in changed}
    return make_conninfo("", host=host, port=PORT, user=SUPERUSER, dbname="postgres", **undone)


def _create_pgvector(dsn: str) -> None:
    with psycopg.connect(dsn, autocommit=True) as connection:
        missing = "SELECT 1 FROM pg_available_extensions WHERE name = 'vector' AND installed_version IS NULL"
        if connection.execute(missing).fetchone():
            connection.execute("CREATE EXTENSION vector")
