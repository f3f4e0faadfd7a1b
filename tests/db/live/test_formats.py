"""The formats that must keep opening, and the upgrade of indexes that release 2588a66 made."""

import gzip
import json
from dataclasses import replace
from threading import Event

import psycopg
import pytest
from formats.kinds import HERE, KINDS, SEARCHER, answers
from formats.thawing import frozen, restore, shape
from live_table import VECTOR, check, code_texts, vector, wait_until
from psycopg.conninfo import make_conninfo
from servers import NOT_DURABLE

import dvcsh_pg as dv
from dvcsh_pg.db.build import creating
from dvcsh_pg.db.catalog.definition import FORMAT_VERSION
from dvcsh_pg.db.catalog.templates import SQL_FOLDER, ident
from dvcsh_pg.db.embedded import Server

pytestmark = pytest.mark.usefixtures("token_training")
WAITING = "SELECT count(*) FROM pg_locks WHERE NOT granted"


@pytest.fixture
def thaw(dsn, db):
    """`thaw(name)` restores a kind of index in format 1, and gives what it answered then."""

    def thaw(name, searcher=SEARCHER):
        if KINDS[name].pgvector and not db.execute("SELECT to_regtype('halfvec')")[0][0]:
            pytest.skip("This server's pgvector cannot encode.")
        restore(dsn, frozen()[name]["dump"].replace(SEARCHER, searcher))
        return frozen()[name].get("answers")

    return thaw


def each(*names):
    """Run a test for these kinds, each in a database like the one it was made in."""

    def decorate(test):
        marks = {True: pytest.mark.pgvector, False: pytest.mark.no_pgvector}
        return pytest.mark.parametrize("name", [pytest.param(n, marks=marks[KINDS[n].pgvector]) for n in names])(test)

    return decorate


def definition(db, name="ix"):
    return db.execute(f"SELECT {ident(name)}.definition()")[0][0]


def redefine(db, stored):
    """Give a fresh index a definition that only an upgrade leads to, and the functions that follow from it."""
    header = f"CREATE OR REPLACE FUNCTION {ident(stored['name'])}.definition() RETURNS jsonb"
    db.execute(f"{header} RETURN $j${json.dumps(stored)}$j$::jsonb")
    db.upgrade()


def keep_reranking(monkeypatch, stored):
    """Have new indexes rerank as an upgraded one does, since their tables follow from that."""
    define = creating.define

    def patched(*arguments):
        definition, source = define(*arguments)
        return replace(definition, reranks=stored["reranks"]), source

    monkeypatch.setattr(creating, "define", patched)


def is_format_1(db):
    return db.execute("SELECT to_regclass('ix.settings') IS NOT NULL") == [(True,)]


def test_every_format_is_frozen():
    assert {path.name for path in HERE.glob("index-*")} == {f"index-{n}.sql.gz" for n in range(1, FORMAT_VERSION + 1)}
    assert len(list(SQL_FOLDER.glob("migrations/*.sql"))) == FORMAT_VERSION - 1


@pytest.mark.parametrize("path", sorted(HERE.glob("model-*.npz")), ids=lambda path: path.name)
def test_a_frozen_model_gives_its_codes(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    assert code_texts(dv.load(path), expected["vectors"]) == expected["codes"]


@pytest.mark.parametrize("path", sorted(HERE.glob("index-*.sql.gz")), ids=lambda path: path.name)
@pytest.mark.partly_long(runs=2)
def test_a_frozen_index_gets_a_fresh_ones_schema_even_if_pgvector_came_later(db, dsn, monkeypatch, path):
    restore(dsn, gzip.decompress(path.read_bytes()).decode())
    assert db.upgrade() == db.upgrade() == ["ix"]
    index = db.index("ix")
    db.execute(f"UPDATE items SET v = {VECTOR} WHERE id < 5")
    check(db, index)
    upgraded, stored, encoder = shape(db), definition(db), index.model
    index.drop()
    keep_reranking(monkeypatch, stored)
    db.create_index("ix", table="items", vector="v", model=encoder)
    redefine(db, stored)
    assert upgraded == shape(db)


@pytest.mark.no_pgvector
def test_an_older_or_newer_format_is_refused(db, thaw):
    thaw("cells")
    with pytest.raises(dv.Error, match=r"older format 1.*upgrade"):
        db.index("ix").knn("0" * 64)
    db.upgrade()
    db.execute("""CREATE OR REPLACE FUNCTION ix.definition() RETURNS jsonb RETURN '{"format": 99}'::jsonb""")
    for call in (lambda: db.index("ix"), db.upgrade):
        with pytest.raises(dv.Error, match="newer than this release"):
            call()


@each(*(name for name in KINDS if name != "unfinished"))
@pytest.mark.partly_long(runs=4)
def test_each_kind_answers_as_before_and_is_like_a_fresh_one(db, thaw, make_role, monkeypatch, name):
    kind, searcher = KINDS[name], make_role()[0] if KINDS[name].granted else SEARCHER
    before = thaw(name, searcher)
    if name == "partitioned":
        # The restore has given the partitions other triggers and files than those on record.
        db.execute(
            f"DELETE FROM ix.partitions_{before['generation']}; INSERT INTO ix.partitions_{before['generation']} "
            "SELECT t.oid, c.relfilenode FROM pg_trigger AS t JOIN pg_class AS c ON c.oid = t.tgrelid "
            "WHERE t.tgname LIKE '%insert' AND t.tgparentid <> 0"
        )
    if name in ("rebuilding", "retired"):
        assert before["advice"]
        before = {**before, "advice": []}
    assert db.upgrade() == [kind.name]
    assert db.execute(f"SELECT count(*) FROM {ident(kind.name)}.intact") == [(1,)]
    after = answers(db, kind)
    if name == "granted":
        # Its cells are made anew, so that they tell nothing of hidden rows.
        assert after["generation"] > before["generation"]
        renewed = ("generation", "cells", "largest_cell", "probes", "candidates", "quality")
        after |= {field: before[field] for field in renewed}
    assert after == before

    index = db.index(kind.name)
    if model := index.model:
        assert 0 <= index.novelty([1] * model.dimensions) <= 1
    kind.insert(db, range(1000, 1010))
    index.sync()
    assert index.verify().ok and index.status().rows >= before["rows"] + 10
    upgraded = shape(db, kind.name), definition(db, kind.name)
    index.rebuild()
    assert (index.status().method, index.status().n_bits) == (before["method"], before["n_bits"])

    index.drop()
    db.execute("DROP TABLE items")
    kind.make_table(db)
    # Format 1 chose the kind of distance by the model, and this one was trained with labels.
    if kind.arguments.get("model") == "file" and name != "retired":
        keep_reranking(monkeypatch, {"reranks": False})
    fresh = kind.make_index(
        db, **{"model": ("lsh", {"n_bits": 20})} if name == "retired" else {"n_bits": before["n_bits"]}
    )
    if kind.granted:
        fresh.grant(searcher)
    db.execute(kind.later or "SELECT")
    # The label column is known by its name at the upgrade.
    labels = {"renamed": {"labels": "t"}, "labels_dropped": {"labels": None}}.get(name, {})
    assert upgraded[1] == {**definition(db, kind.name), **labels}
    if labels:
        redefine(db, upgraded[1])
    assert upgraded[0] == shape(db, kind.name)


@each("labelled")
def test_a_users_views_survive_and_the_label_column_can_be_widened(db, thaw, name):
    thaw(name)
    views = {
        "a": "SELECT * FROM ix.search('[1,2,3,4,5,6,7,8]'::vector) UNION ALL SELECT * FROM ix.neighbors(3)",
        "b": "SELECT h FROM ix.codes AS c, ix.knn(c.code, 2) AS h",
        "e": "SELECT * FROM ix.within(ix.encode('{1,2,3,4,5,6,7,8}'), 5)",
        "c": "SELECT ROW(id, distance)::ix.hit FROM ix.search_many(ARRAY['[1,2,3,4,5,6,7,8]'::vector])",
        "d": "SELECT count(*), (SELECT count(*) FROM ix.duplicate_groups(1)) AS groups FROM ix.duplicates(1)",
    }
    for view, query in views.items():
        db.execute(f"CREATE VIEW {view} AS SELECT q::text FROM ({query}) AS q ORDER BY 1")
    db.execute("CREATE TABLE ix.notes AS SELECT 'mine'")
    before = [db.execute(f"TABLE {relation}") for relation in (*views, "ix.notes")]
    db.upgrade()
    assert [db.execute(f"TABLE {relation}") for relation in (*views, "ix.notes")] == before
    db.execute("ALTER TABLE items ALTER tag TYPE varchar(30)")


@each("labelled")
def test_status_notices_labels_that_are_replaced_after_the_upgrade(db, thaw, name):
    thaw(name)
    db.upgrade()
    db.execute("UPDATE items SET tag = id % 2")
    assert "labels have been replaced" in db.index("ix").status().advice[0]


@each("labelled", "unlabelled")
@pytest.mark.partly_long(runs=1)
def test_pgvector_may_have_moved(db, thaw, superuser_dsn, name):
    before = thaw(name)
    restore(
        superuser_dsn, "CREATE SCHEMA far; GRANT USAGE ON SCHEMA far TO PUBLIC; ALTER EXTENSION vector SET SCHEMA far"
    )
    db.upgrade()
    assert answers(db, KINDS[name]) == before
    db.execute("INSERT INTO items SELECT 900, v FROM items WHERE id = 1")
    assert db.index("ix").status().rows == before["rows"] + 1


@each("labels_unseen")
def test_labels_give_whole_distances_though_the_model_saw_none(db, thaw, name):
    thaw(name)
    db.upgrade()
    assert db.index("ix").search(vector(0)) == db.index("ix").search(vector(0), rerank=False)


@each("granted")
def test_a_searcher_sees_only_its_rows_and_nobody_gains_a_right(db, thaw, make_role, name):
    (searcher, searchers_dsn), (stranger, _) = make_role(), make_role()
    thaw(name, searcher)
    db.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {stranger}")
    db.upgrade()
    assert db.index("ix").status().searchers == [searcher]
    assert not db.execute("SELECT FROM information_schema.table_privileges WHERE grantee = $1", stranger)
    with dv.connect(searchers_dsn) as theirs:
        assert theirs.upgrade() == []
        assert sorted(hit.id for hit in theirs.index("ix").search(vector(0), 100)) == list(range(1, 91, 2))


@each("unfinished")
def test_an_unfinished_first_build_scans_and_can_be_run_again(db, thaw, name):
    thaw(name)
    db.upgrade()
    assert not db.index("ix").status().trained
    assert len(db.index("ix").search(vector(0), 1000)) == KINDS[name].rows
    assert KINDS[name].make_index(db).status().rows == KINDS[name].rows


@each("cells")
def test_codes_that_have_lost_their_rows_are_not_returned(db, thaw, name):
    thaw(name)
    db.execute(
        "ALTER TABLE items DISABLE TRIGGER USER; DELETE FROM items WHERE id > 5; ALTER TABLE items ENABLE TRIGGER USER"
    )
    db.upgrade()
    assert sorted(hit.id for hit in db.index("ix").knn("0" * 64, 10)) == [1, 2, 3, 4, 5]


DAMAGES = {
    "DROP TABLE items CASCADE": "was dropped",
    "ALTER TABLE items DROP v CASCADE": "was dropped",
    "DELETE FROM ix.settings; DELETE FROM ix.generations": "restore of the schema alone",
    "DROP TABLE ix.settings": "does not exist",
    "DROP TABLE ix.codes_{}": "lost its settings or its codes",
    "DROP TABLE ix.centres_{}": "does not exist",
}


@each("cells")
@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.partly_long(runs=2)
def test_a_damaged_index_holds_up_no_other_and_can_be_dropped(db, dsn, thaw, name, damage):
    other = frozen()["hex"]["dump"].replace("items", "others").replace("SCHEMA ix", "SCHEMA iy")
    for old, new in (("ix.", "iy."), ('"ix"', '"iy"'), ("dvcsh.", "spare."), ("SCHEMA dvcsh", "SCHEMA spare")):
        other = other.replace(old, new)
    db.execute(damage.format(thaw(name)["generation"]))
    restore(dsn, other)
    damaged = shape(db)
    with pytest.raises(dv.Error, match=f'(?s)"ix" failed.*{DAMAGES[damage]}.*Up to date: "iy"'):
        db.upgrade()
    assert shape(db) == damaged and db.index("iy").verify().ok
    db.index("ix").drop()
    assert db.execute("SELECT to_regnamespace('ix')") == [(None,)]


@each("queued")
def test_an_upgrade_is_part_of_the_callers_transaction(db, thaw, session, name):
    before = thaw(name)
    with pytest.raises(dv.Error, match="REPEATABLE READ"), session("REPEATABLE_READ") as connection:
        dv.connect(connection).upgrade()
    connection = session("READ_COMMITTED")
    settings = "SELECT current_setting('search_path'), current_setting('role'), current_setting('lock_timeout')"
    for end in (connection.rollback, connection.commit):
        assert is_format_1(db)
        callers = connection.execute(settings).fetchall()
        assert dv.connect(connection).upgrade() == ["ix"]
        assert connection.execute(settings).fetchall() == callers
        end()
    assert answers(db, KINDS[name]) == before


@each("cells")
def test_a_second_upgrade_waits_for_the_first(db, thaw, session, superuser_dsn, background, name):
    thaw(name)
    first, watcher = session("READ_COMMITTED"), session(to=superuser_dsn)
    first.execute("SELECT")
    dv.connect(first).upgrade()
    second = background(db.upgrade)
    asking = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query ~ 'try_advisor[y]'"
    wait_until(lambda: watcher.execute(asking).fetchone() == (1,))
    first.commit()
    assert second.result() == ["ix"]


@each("cells", "partitioned")
@pytest.mark.parametrize("rights", ["owner", "trigger", "always"])
@pytest.mark.partly_long(runs=2)
def test_writers_wait_and_none_is_missed(db, thaw, session, superuser_dsn, make_role, background, name, rights):
    thaw(name)
    writer, writers_dsn = make_role()
    me = db.execute("SELECT current_user")[0][0]
    tables = ["items", "low", "high"] if name == "partitioned" else ["items"]
    admin = session(to=superuser_dsn)
    if rights == "trigger":
        admin.execute("ALTER TABLE items ENABLE TRIGGER USER")
    for table in tables:
        if rights != "owner":
            admin.execute(f"ALTER TABLE {table} OWNER TO {writer}; GRANT SELECT, TRIGGER ON {table} TO {me}")
        admin.execute(f"GRANT ALL ON {table} TO {writer}")
    triggers = "SELECT oid, tgenabled FROM pg_trigger WHERE tgname ~ '^dvcsh' ORDER BY 1"
    before = db.execute(triggers)

    def write(connection, key):
        connection.execute(f"INSERT INTO {tables[-1]} SELECT {1000 + key}, v FROM items WHERE id = {key}")
        connection.execute(f"UPDATE items SET v = (SELECT v FROM items WHERE id = 50) WHERE id = {key}")
        connection.execute(f"DELETE FROM items WHERE id = {key + 60}")
        connection.commit()

    writers = [session(isolation, writers_dsn) for isolation in ("READ_COMMITTED", "REPEATABLE_READ", "SERIALIZABLE")]
    for key, connection in enumerate(writers, 1):
        write(connection, key)  # so that its session has compiled the old functions
    upgrader = session("READ_COMMITTED")
    upgrader.execute("SELECT")
    dv.connect(upgrader).upgrade()
    waiting = [background(write, connection, key) for key, connection in enumerate(writers, 11)]
    wait_until(lambda: db.execute(WAITING) == [(len(writers),)])
    upgrader.commit()
    for future in waiting:
        future.result()
    index = db.index("ix")
    assert index.status().pending == 6  # the three keys of each writer whose snapshot is older than the upgrade
    index.sync()
    assert index.verify().ok and index.status().rows == KINDS[name].rows
    assert db.execute(triggers) == before


@each("cells")
@pytest.mark.parametrize("searches_first", [False, True])
@pytest.mark.partly_long(runs=1)
def test_no_write_fails_or_stays_queued_under_load(db, dsn, thaw, session, background, name, searches_first):
    thaw(name)
    stop, rounds = Event(), []

    def write(connection, first):
        while not stop.is_set():
            if searches_first:
                connection.execute("SELECT FROM ix.codes LIMIT 1")
            connection.execute(f"UPDATE items SET v = ~v WHERE id = {first + len(rounds) % 50}")
            connection.commit()
            rounds.append(first)

    futures = [background(write, session("READ_COMMITTED"), 1), background(write, session("REPEATABLE_READ"), 101)]
    try:
        wait_until(lambda: len(rounds) > 10)
        with dv.connect(dsn) as other:
            second = background(other.upgrade)
            assert db.upgrade() == second.result() == ["ix"]
        upgraded = len(rounds)
        wait_until(lambda: len(rounds) > upgraded + 10 or any(future.done() for future in futures))
    finally:
        stop.set()
    for future in futures:
        future.result()
    assert db.index("ix").verify().ok and db.index("ix").status().pending == 0


@each("queued_by_choice")
def test_an_index_whose_pgvector_was_dropped_asks_for_a_rebuild(db, thaw, superuser_dsn, name):
    thaw(name)
    restore(superuser_dsn, "DROP EXTENSION vector CASCADE")
    db.upgrade()
    index = db.index("ix")
    assert "Rebuild" in index.status().advice[0] and len(index.search(vector(0))) == 10
    index.rebuild()
    assert index.verify().ok and not index.status().advice


@pytest.mark.long
def test_a_publisher_and_its_subscriber_are_upgraded_in_turn(tmp_path):
    settings = {**NOT_DURABLE, "wal_level": "logical", "wal_retrieve_retry_interval": "50ms"}
    with Server(tmp_path, settings=settings) as server:
        dsns = [make_conninfo(server.dsn, dbname=name) for name in ("publisher", "subscriber")]
        with psycopg.connect(server.dsn, autocommit=True) as admin:
            admin.execute("CREATE DATABASE publisher")
            admin.execute("CREATE DATABASE subscriber")
        for dsn in dsns:
            restore(dsn, frozen()["cells"]["dump"])
        with dv.connect(dsns[0]) as publisher, dv.connect(dsns[1]) as subscriber:

            def flip(key):
                [(code,)] = publisher.execute(f"UPDATE items SET v = ~v WHERE id = {key} RETURNING v::text")
                return lambda: subscriber.execute(f"SELECT v::text FROM items WHERE id = {key}") == [(code,)]

            # In format 1, only a subscriber whose triggers rest can take the publisher's codes.
            subscriber.execute("ALTER TABLE items ENABLE TRIGGER USER")
            publisher.execute("CREATE PUBLICATION everything FOR ALL TABLES")
            publisher.execute("SELECT pg_create_logical_replication_slot('copy', 'pgoutput')")
            subscriber.execute(
                f"CREATE SUBSCRIPTION copy CONNECTION $c${dsns[0]}$c$ PUBLICATION everything "
                "WITH (create_slot = false, copy_data = false)"
            )
            for db, reason in ((publisher, "publication everything"), (subscriber, "publisher first")):
                with pytest.raises(dv.Error, match=reason):
                    db.upgrade()
                assert is_format_1(db)
            wait_until(flip(1))

            publisher.upgrade(subscribers_ready=True)
            meanwhile = flip(2)
            subscriber.upgrade(subscribers_ready=True)
            wait_until(meanwhile)
            assert subscriber.index("ix").knn("0" * 64) == publisher.index("ix").knn("0" * 64)
            subscriber.execute("ALTER SUBSCRIPTION copy REFRESH PUBLICATION")
            wait_until(
                lambda: subscriber.execute("SELECT DISTINCT srsubstate::text FROM pg_subscription_rel") == [("r",)]
            )
            wait_until(flip(3))
            stored = "SELECT id, code::text FROM ix.codes_a ORDER BY id"
            assert subscriber.execute(stored) == publisher.execute(stored)
            assert subscriber.index("ix").knn("0" * 64) == publisher.index("ix").knn("0" * 64)
            assert subscriber.index("ix").status().trained and subscriber.index("ix").verify().ok
