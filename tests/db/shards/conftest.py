"""Real servers for a coordinator and its shards. Roles log in by password, as postgres_fdw demands."""

import secrets
from contextlib import ExitStack
from dataclasses import dataclass

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from servers import NOT_DURABLE, quick_strategy

import dvcsh_pg as dv
from dvcsh_pg.db.embedded import Server

PASSWORDS = {"owner": f"it's {secrets.token_hex(8)}", "tenant": secrets.token_hex(8)}


@dataclass
class Node:
    server: Server
    database: str

    def dsn(self, user="owner"):
        return make_conninfo(self.server.dsn, dbname=self.database, user=user, password=PASSWORDS.get(user))

    def run(self, statement, *params, user="owner"):
        with dv.connect(self.dsn(user)) as db:
            return db.execute(statement, *params)

    def ingest(self, *args, **options):
        with dv.connect(self.dsn()) as db:
            return db.ingest(*args, **options)


@pytest.fixture(scope="session")
def shard_servers(tmp_path_factory):
    with ExitStack() as stack:
        settings = {**NOT_DURABLE, "log_statement": "all", "shared_buffers": "32MB"}
        servers = [stack.enter_context(Server(tmp_path_factory.mktemp("node"), settings=settings)) for _ in range(4)]
        for server in servers:
            (server.data / "pg_hba.conf").write_text("local all postgres trust\nlocal all all scram-sha-256\n")
            with psycopg.connect(server.dsn, autocommit=True) as admin:
                admin.execute("SELECT pg_reload_conf()")
                # Every login would hash its password 4,096 times. PostgreSQL 16 has the first setting for that.
                admin.execute("SELECT set_config(name, '1', false) FROM pg_settings WHERE name = 'scram_iterations'")
                for role, password in PASSWORDS.items():
                    verifier = admin.pgconn.encrypt_password(password.encode(), role.encode(), b"scram-sha-256")
                    admin.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{verifier.decode()}'")
            make_template(server, pgvector=server is not servers[-1], coordinates=server is servers[0])
        yield servers


def make_template(server, pgvector, coordinates):
    with dv.connect(make_conninfo(server.dsn, dbname="template1")) as db:
        if pgvector and db.execute("SELECT FROM pg_available_extensions WHERE name = 'vector'"):
            db.execute("CREATE EXTENSION vector")
        if coordinates:
            db.execute("CREATE EXTENSION postgres_fdw; GRANT USAGE ON FOREIGN DATA WRAPPER postgres_fdw TO owner")


@pytest.fixture
def nodes(shard_servers, token_training):
    """A coordinator and three shards, each a new database. The last shard has no pgvector."""
    name = f"db_{secrets.token_hex(4)}"
    nodes = [Node(server.start(), name) for server in shard_servers]
    for node in nodes:
        with psycopg.connect(node.server.dsn, autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name} OWNER owner {quick_strategy(admin)}")
    return nodes


@pytest.fixture
def head(nodes):
    with dv.connect(nodes[0].dsn()) as db:
        yield db


@pytest.fixture
def shards(nodes):
    return nodes[1:]
