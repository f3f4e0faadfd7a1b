"""Logical replication between two servers, and a standby."""

import subprocess
from itertools import count

import psycopg
import pytest
from administration import advice, answers, write_in_every_way
from live_table import VECTOR, Items, check, model, vector, wait_until
from psycopg.conninfo import make_conninfo
from servers import NOT_DURABLE

import dvcsh_pg as dv
from dvcsh_pg.db.embedded import Server

SETTINGS = {
    **NOT_DURABLE,
    "synchronous_commit": True,
    "wal_level": "logical",
    "wal_retrieve_retry_interval": "10ms",
    "max_sync_workers_per_subscription": 4,
    "max_logical_replication_workers": 6,
    "shared_buffers": "32MB",
}
NUMBERS = count()


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with (
        Server(tmp_path_factory.mktemp("publisher"), settings=SETTINGS) as publisher,
        Server(tmp_path_factory.mktemp("subscriber"), settings=SETTINGS) as subscriber,
    ):
        with dv.connect(publisher.dsn) as db:
            if not db.execute("SELECT FROM pg_available_extensions WHERE name = 'vector'"):
                pytest.skip("This server has no pgvector.")
        yield publisher, subscriber


class Pair:
    """A new database on each server. The publisher's has the table `items`."""

    def __init__(self, servers):
        self.name, self.bin, handles = f"pair_{next(NUMBERS)}", servers[0].bin, []
        for server in servers:
            with dv.connect(server.dsn) as db:
                db.execute(f"CREATE DATABASE {self.name}")
            handles.append(dv.connect(make_conninfo(server.dsn, dbname=self.name)))
            handles[-1].execute("CREATE EXTENSION vector")
        self.publisher, self.subscriber = handles
        self.items = Items(self.publisher)

    def seed(self, *options):
        dump = subprocess.run([self.bin / "pg_dump", *options, self.publisher.dsn], check=True, capture_output=True)
        load = [self.bin / "psql", "-Xq1", "-vON_ERROR_STOP=1", "-f-", self.subscriber.dsn]
        subprocess.run(load, input=dump.stdout, check=True, stdout=subprocess.DEVNULL)

    def subscribe(self, tables="ALL TABLES", copy_data=True):
        self.publisher.execute(f"CREATE PUBLICATION everything FOR {tables}")
        self.subscriber.execute(
            f"CREATE SUBSCRIPTION {self.name} CONNECTION $${self.publisher.dsn}$$ PUBLICATION everything "
            f"WITH (copy_data = {copy_data})"
        )
        self.catch_up()

    def catch_up(self):
        """Returns once a change that follows all others has arrived."""
        mark = f"mark {next(NUMBERS)}"

        def has_arrived():
            # A change also wakes the worker that ends the first copy of each table.
            self.publisher.execute(
                "INSERT INTO items (id, tenant) VALUES (0, $1) ON CONFLICT (id) DO UPDATE SET tenant = $1", mark
            )
            return not self.subscriber.execute(
                "SELECT FROM pg_subscription_rel WHERE srsubstate <> 'r'"
            ) and self.subscriber.execute("SELECT FROM items WHERE tenant = $1", mark)

        wait_until(has_arrived)
        mark += " again"
        wait_until(has_arrived)

    def write(self, first, to=None):
        with psycopg.connect((to or self.publisher).dsn, autocommit=True) as connection:
            write_in_every_way(connection, first)

    def close(self):
        self.subscriber.execute(f"DROP SUBSCRIPTION IF EXISTS {self.name}")
        self.publisher.close()
        self.subscriber.close()


@pytest.fixture
def pair(servers):
    pair = Pair(servers)
    yield pair
    pair.close()


def test_a_publication_that_would_take_our_tables_is_refused_beforehand(pair):
    db = pair.publisher
    publications = ["ALL TABLES"]
    if db.execute("SELECT to_regclass('pg_publication_namespace')")[0][0]:
        publications.append("TABLES IN SCHEMA public, ix")
    db.execute("CREATE SCHEMA ix")
    for tables in publications:
        db.execute(f"CREATE PUBLICATION wide FOR {tables}")
        for create in (pair.items.index, lambda: db.execute(db.index_sql("ix", table="items", vector="v"))):
            with pytest.raises(dv.Error, match=r"publication wide .*subscribers_ready=True"):
                create()
        assert not db.execute("SELECT FROM pg_tables WHERE schemaname = 'ix' UNION ALL SELECT FROM pg_trigger")
        db.execute("DROP PUBLICATION wide")


@pytest.mark.parametrize("seed", ["schema", "everything"])
@pytest.mark.long
def test_a_seeded_subscriber_mirrors_the_index_and_takes_over(pair, seed):
    index = pair.items.index(queue=seed == "everything")
    pair.seed(*["--schema-only"] * (seed == "schema"))
    pair.subscribe(copy_data=seed == "schema")
    mirror = pair.subscriber.index("ix")
    for number, step in enumerate(
        (index.sync, lambda: index.rebuild(model=model(1)), lambda: index.rebuild(model=model(2, 32))), 1
    ):
        pair.write(1000 * number)
        step()
        pair.catch_up()
        assert answers(mirror) == answers(index)
    assert mirror.sync() == 0 and advice(mirror) == []
    for refused in (mirror.rebuild, mirror.drop):
        with pytest.raises(dv.Error, match="on the publisher"):
            refused()
    pair.publisher.execute("TRUNCATE items")
    pair.items.insert(1, 40)
    pair.catch_up()

    pair.subscriber.execute(f"DROP SUBSCRIPTION {pair.name}")
    pair.write(5000, pair.subscriber)
    check(pair.subscriber, mirror)
    mirror.rebuild()
    check(pair.subscriber, mirror)


@pytest.mark.long
def test_the_steps_of_the_refusal_work_and_so_does_dropping(pair):
    pair.seed("--schema-only")
    pair.subscribe()
    refresh = f"ALTER SUBSCRIPTION {pair.name} REFRESH PUBLICATION"
    pair.subscriber.execute(pair.subscriber.index_sql("ix", table="items", vector="v", model=model()))
    index, mirror = pair.items.index(subscribers_ready=True), pair.subscriber.index("ix")
    pair.write(1000)
    pair.catch_up()
    assert mirror.search(vector(1001), 1)[0].id == 1501
    pair.subscriber.execute(refresh)
    index.sync()
    pair.catch_up()
    assert answers(mirror) == answers(index)

    index.drop()
    pair.write(2000)
    pair.catch_up()
    assert mirror.search(vector(2001), 1)[0].id == 2501
    pair.subscriber.execute(refresh)
    mirror.drop()
    pair.catch_up()


def test_a_subscriber_of_the_table_alone_keeps_its_own_index(pair):
    pair.items.index()
    pair.seed("--schema-only")
    pair.subscribe("TABLE items")
    index = pair.subscriber.index("ix")
    index.rebuild(model=model(1))
    pair.items.index("second")
    pair.write(1000)
    pair.catch_up()
    check(pair.subscriber, index)
    # As pg_restore --disable-triggers leaves them.
    pair.subscriber.execute("ALTER TABLE items ENABLE TRIGGER ALL")
    pair.write(2000)
    pair.catch_up()
    assert index.search(vector(2001), 1)[0].id == 2501
    assert any("ENABLE ALWAYS" in line for line in advice(index))


@pytest.mark.long
def test_a_standbys_old_snapshot_outlives_its_slot(servers, pair, tmp_path):
    db, index = pair.publisher, pair.items.index(queue=True)
    db.execute("CREATE TABLE files AS SELECT i AS id, md5(i::text) AS hash FROM generate_series(1, 200) AS i")
    db.execute("ALTER TABLE files ADD PRIMARY KEY (id)")
    hashes = db.create_index("hashes", table="files", code="hash", queue=True)
    db.execute(f"UPDATE files SET hash = md5('') WHERE id = 1; UPDATE items SET v = {VECTOR} WHERE id = 1")
    standby = Server(tmp_path, settings={**SETTINGS, "hot_standby_feedback": True})
    copy = [pair.bin / "pg_basebackup", "-d", servers[0].dsn, "-D", standby.data, "-R", "-c", "fast", "-N"]
    subprocess.run(copy, check=True)
    with standby, psycopg.connect(standby.dsn, dbname=pair.name) as old, dv.connect(standby.dsn) as watcher:
        old.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT")
        wait_until(lambda: db.execute("SELECT FROM pg_stat_replication WHERE backend_xmin IS NOT NULL"))
        index.rebuild(model=model(1))
        hashes.rebuild()
        assert not db.execute("SELECT FROM ix.codes_a UNION ALL SELECT FROM hashes.codes_a")
        [(position,)] = db.execute("SELECT pg_current_wal_lsn()::text")
        wait_until(lambda: watcher.execute("SELECT pg_last_wal_replay_lsn() >= $1", position)[0][0])
        assert len(dv.connect(old).index("ix").search(vector(1), 100)) == 60
        assert dv.connect(old).index("hashes").knn("0" * 128) == hashes.knn("0" * 128)
