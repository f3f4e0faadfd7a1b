"""Freezes each kind of index as format 1 held it, with what it answered.

Run it with release 2588a66 on the path: PYTHONPATH=<a checkout of it> python tests/formats/freeze_kinds.py
"""

import json
import lzma
import tempfile
from contextlib import contextmanager, suppress
from unittest.mock import patch

import psycopg
from dumping import dump
from kinds import HERE, KINDS, SEARCHER, SHARDED, answers
from psycopg.conninfo import make_conninfo

import dvcsh_pg as dv
from dvcsh_pg.db.build import assembly, lifecycle, waiting
from dvcsh_pg.db.embedded import Server, binaries


class Killed(BaseException):
    pass


@contextmanager
def killed_at(module, function, call=1):
    """End a build at a call of `function`, and let it clean nothing up."""
    original, calls = getattr(module, function), []

    def replacement(*arguments, **options):
        calls.append(arguments)
        if len(calls) == call:
            raise Killed
        return original(*arguments, **options)

    with (
        suppress(Killed),
        patch.object(module, function, replacement),
        patch.object(lifecycle, "abandon", lambda *_: iter(())),
        patch.object(lifecycle, "discard", lambda *_, **__: iter(())),
    ):
        yield


def database(server, name, *extensions):
    with psycopg.connect(server.dsn, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE template0")
    dsn = make_conninfo(server.dsn, dbname=name)
    with psycopg.connect(dsn, autocommit=True) as connection:
        for extension in extensions:
            connection.execute(f"CREATE EXTENSION {extension}")
    return dsn


def freeze(server, name, kind):
    dsn = database(server, name, *["vector"] * kind.pgvector)
    with dv.connect(dsn) as db:
        kind.make_table(db)
        kind.insert(db, range(1, kind.rows + 1))
        if name == "unfinished":
            with killed_at(assembly, "make_ready"):
                kind.make_index(db)
            return {"dump": dump(server, dsn)}
        index = kind.make_index(db)
        if kind.granted:
            db.execute(f"GRANT SELECT ON items TO {SEARCHER}")
            index.grant(SEARCHER)
        if kind.later:
            db.execute(kind.later)
        if name == "rebuilding":
            with killed_at(assembly, "make_ready"):
                index.rebuild(model="lsh", n_bits=20)
        if name == "retired":
            with psycopg.connect(dsn) as reader, patch.object(waiting, "SNAPSHOT_PATIENCE_SECONDS", 0.1):
                reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
                index.rebuild(model="lsh", n_bits=20)
        return {"dump": dump(server, dsn), "answers": answers(db, kind)}


def freeze_sharded(server, name, kind):
    head = database(server, f"head_{name}", "postgres_fdw")
    shards = [database(server, f"shard_{number}_{name}") for number in (1, 2)]
    for first, dsn in enumerate(shards, 1):
        with dv.connect(dsn) as db:
            kind.make_table(db)
            kind.insert(db, range(first, kind.rows + 1, 2))
    with dv.connect(head) as db:
        index = kind.make_index(db, shards=shards)
        if name == "switching":
            # The coordinator has moved to the new generation, and the shards have not.
            with killed_at(lifecycle, "set_state", call=2):
                index.rebuild(model="lsh", n_bits=20)
        dumps = [dump(server, dsn) for dsn in (head, *shards)]
        if name == "switching":
            index.sync()
        return {"dumps": dumps, "answers": answers(db, kind)}


if __name__ == "__main__":
    # The oldest server's dump loads into every later one, but its pgvector is too old to encode.
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(f"{folder}/oldest", postgres=binaries.OLDEST) as oldest,
        Server(f"{folder}/newest", postgres=binaries.NEWEST) as newest,
    ):
        with psycopg.connect(newest.dsn, autocommit=True) as admin:
            admin.execute(f"CREATE ROLE {SEARCHER}")
        frozen = {name: freeze(newest if kind.pgvector else oldest, name, kind) for name, kind in KINDS.items()}
        frozen |= {f"sharded {name}": freeze_sharded(oldest, name, kind) for name, kind in SHARDED.items()}
    (HERE / "kinds-1.json.xz").write_bytes(lzma.compress(json.dumps(frozen).replace(folder, "/frozen").encode()))
