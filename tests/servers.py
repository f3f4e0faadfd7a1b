"""The PostgreSQL server that the suite runs against, and databases and roles in it."""

import os
import secrets
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from dvcsh_pg.db.embedded import Server, binaries

NOT_DURABLE = {"fsync": False, "synchronous_commit": False, "full_page_writes": False}


def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except docker.errors.DockerException:
        return False


def unique_name():
    return f"dvcsh_test_{secrets.token_hex(6)}"


def quick_strategy(connection):
    """For CREATE DATABASE. Copying files is several times as fast as logging every page, the default since 15."""
    return "STRATEGY FILE_COPY" if connection.info.server_version >= 150000 else ""


class Cluster:
    """Starts its server on first use. `close` removes all that it made."""

    def __init__(self):
        self._cleanup = ExitStack()
        self._templates = {}

    def close(self):
        self._cleanup.close()

    @cached_property
    def admin_dsn(self):
        if dsn := os.environ.get("DVCSH_TEST_DSN"):
            return dsn
        if not os.environ.get("DVCSH_POSTGRES") and docker_answers():
            from testcontainers.postgres import PostgresContainer

            command = "postgres" + "".join(f" -c {name}=off" for name in NOT_DURABLE)
            container = PostgresContainer("pgvector/pgvector:pg18", driver=None).with_command(command)
            return self._cleanup.enter_context(container).get_connection_url()
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dvcsh-tests-"))
        # Each DROP and TRUNCATE looks through all the buffers.
        settings = {**NOT_DURABLE, "shared_buffers": "64MB"}
        return self._cleanup.enter_context(Server(folder, settings=settings)).dsn

    @cached_property
    def admin(self):
        return self._cleanup.enter_context(psycopg.connect(self.admin_dsn, autocommit=True))

    def program(self, name):
        """One of PostgreSQL's programs, in the server's version."""
        major = self.admin.info.server_version // 10_000
        system = Path(f"/usr/lib/postgresql/{major}/bin", name)
        return system if system.exists() else binaries.find(major)[0] / name

    @cached_property
    def has_pgvector(self):
        return bool(self.admin.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'").fetchone())

    @contextmanager
    def role(self):
        """An ordinary login role, as connection options."""
        name, password = unique_name(), secrets.token_hex(16)
        self.admin.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{password}'")
        try:
            yield {"user": name, "password": password}
        finally:
            self.admin.execute(f"DROP ROLE IF EXISTS {name}")

    @contextmanager
    def database(self, template):
        name = unique_name()
        self.admin.execute(f"CREATE DATABASE {name} TEMPLATE {template} ENCODING 'UTF8' {quick_strategy(self.admin)}")
        try:
            yield name
        finally:
            # DROP DATABASE sleeps a tenth of a second if it finds a session that is still on its way out.
            ending = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
            while self.admin.execute(f"{ending} AND backend_type = 'client backend'", [name]).fetchall():
                time.sleep(0.002)
            self.admin.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")

    @cached_property
    def _owner(self):
        return self._cleanup.enter_context(self.role())

    def _template(self, pgvector):
        if pgvector not in self._templates:
            user = self._owner["user"]
            name = self._cleanup.enter_context(self.database("template0"))
            with psycopg.connect(self.admin_dsn, dbname=name) as connection:
                # PostgreSQL 14 still lets everyone create in public.
                connection.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
                connection.execute(f"GRANT CREATE ON SCHEMA public TO {user}")
                if pgvector:
                    connection.execute("CREATE EXTENSION vector")
            self._templates[pgvector] = name
        return self._templates[pgvector]

    @contextmanager
    def fresh_dsn(self, pgvector):
        """A new database, and the DSN of a role that may only create in it and in its schema public."""
        with self.database(self._template(pgvector)) as name:
            self.admin.execute(f"GRANT CREATE ON DATABASE {name} TO {self._owner['user']}")
            yield make_conninfo(self.admin_dsn, dbname=name, **self._owner)
