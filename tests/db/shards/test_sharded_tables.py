"""Shards whose tables, names and logins are not the plainest."""

import asyncio
import datetime
import subprocess
import uuid

import numpy as np
import oracle
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from spread import QUERIES, ROWS, X, deal_vectors, sharded_index

import dvcsh_pg as dv
from dvcsh_pg.db.shards.coordinator import with_given_hosts

pytestmark = pytest.mark.usefixtures("brief_calibration")
CODES = oracle.clustered_codes(300, 64)
CODES[:40] = CODES[0]
DAY = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)


def deal_codes(shards, key_type, keys, column="bit(64)", cast="c::bit(64)"):
    for place, shard in enumerate(shards):
        rows = list(range(place, len(CODES), len(shards)))
        shard.run(f"CREATE TABLE files (id {key_type} PRIMARY KEY, hash {column})")
        shard.run(
            f"INSERT INTO files SELECT k::{key_type}, {cast} FROM unnest($1::text[], $2::text[]) AS given (k, c)",
            [str(keys[row]) for row in rows],
            [oracle.bit_text(CODES[row]) for row in rows],
        )


@pytest.mark.parametrize(
    ("name", "key_type", "key", "column", "cast"),
    [
        ('It\'s "%s" $1 \\ é', "varchar(9)", lambda n: "aB'\\é%"[n % 6] + str(n), "bigint", "c::bit(64)::bigint"),
        ("x" * 63, "uuid", lambda n: uuid.UUID(int=n * 7919 % 1009), "bytea", "int8send(c::bit(64)::bigint)"),
        (
            "ix",
            "timestamptz",
            lambda n: DAY + datetime.timedelta(seconds=n / 8),
            "text",
            "lpad(to_hex(c::bit(64)::bigint), 16, '0')",
        ),
    ],
    ids=["text", "uuid", "time"],
)
@pytest.mark.long
def test_names_keys_and_code_columns(head, shards, name, key_type, key, column, cast):
    keys = [key(n) for n in range(len(CODES))]
    deal_codes(shards[:2], key_type, keys, column, cast)
    index = head.create_index(name, table="files", code="hash", shards=[shard.dsn() for shard in shards[:2]])
    distances, text = oracle.hamming(CODES[0], CODES), oracle.bit_text(CODES[0])
    best = oracle.ranked(distances, 60, ids=keys)
    first = index.knn(text, 7)
    assert first + index.knn(text, 7, after=first[-1]) == best[:14]
    assert index.search_many([text, text], 60) == [best, best]
    assert index.knn(text, 5, ids=keys[:9]) == oracle.ranked(distances[:9], 5, ids=keys)
    assert index.knn(text, 5, where={"id": keys[:9]}) == oracle.ranked(distances[:9], 5, ids=keys)
    assert index.neighbors(keys[0], 5) == [hit for hit in best if hit[0] != keys[0]][:5]
    assert len(list(index.duplicates(3))) == len(oracle.near_pairs(CODES, 3))
    index.rebuild()
    assert head.upgrade() == [name]
    assert index.knn(text, 60) == best
    index.drop()
    assert not head.indexes()


def test_filters_compare_in_the_shards_own_types(head, shards):
    deal_codes(shards[:2], "int", range(len(CODES)))
    for shard in shards[:2]:
        shard.run(
            "CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');"
            "ALTER TABLE files ADD mood mood, ADD moods mood[], ADD day date, ADD tags varchar[], ADD note jsonb;"
            "UPDATE files SET mood = (enum_range(mood))[id % 3 + 1], day = date '2020-01-01' + id,"
            " note = to_jsonb(id % 2);"
            "UPDATE files SET moods = ARRAY[mood], tags = ARRAY[mood::text]"
        )
    index = head.create_index("ix", table="files", code="hash", shards=[shard.dsn() for shard in shards[:2]])
    rows, distances = np.arange(len(CODES)), oracle.hamming(CODES[50], CODES)
    filters = [
        ({"day": {"lt": datetime.date(2020, 1, 31)}}, rows < 30),
        ({"tags": {"has": "calm"}}, rows % 3 == 1),
        ({"note": 1, "id": {"lt": 49.5}}, (rows % 2 == 1) & (rows < 50)),
    ]
    if head.execute("SELECT current_setting('server_version_num')::int >= 150000")[0][0]:
        filters += [
            ({"mood": "calm"}, rows % 3 == 1),
            ({"mood": {"lt": "glad"}}, rows % 3 < 2),
            ({"mood": ["sad", "glad"], "id": {"lt": 99}}, (rows % 3 != 1) & (rows < 99)),
            ({"moods": {"has": "calm"}}, rows % 3 == 1),
        ]
    for where, keep in filters:
        assert index.knn(oracle.bit_text(CODES[50]), 20, where=where) == oracle.ranked(distances, 20, keep=keep)


@pytest.mark.long
def test_rerank_without_labels_on_a_coordinator_without_pgvector(nodes, head, shards):
    nodes[0].run("DROP EXTENSION IF EXISTS vector", user="postgres")
    deal_vectors(shards)
    index = sharded_index(head, shards, labels=None, model="itq", n_bits=16, metric="l2")
    best = oracle.ranked(oracle.true_distances(QUERIES[0], X[:ROWS], "l2"), 10)
    first = index.search(QUERIES[0], 5, candidates=ROWS)
    both = first + index.search(QUERIES[0], 5, candidates=ROWS, after=first[-1])
    assert [hit.id for hit in both] == [row[0] for row in best]
    assert len(index.neighbors(4, 5, where={"lot": 3})) == 5

    async def search_many():
        async with dv.connect_async(nodes[0].dsn()) as db:
            theirs = await db.index("ix")
            assert (await theirs.status()).rows == ROWS
            return await theirs.search_many(QUERIES[:2])

    assert asyncio.run(search_many()) == [index.search(query) for query in QUERIES[:2]]


@pytest.mark.long
def test_shards_that_share_a_key_are_refused(head, shards):
    for shard, first in zip(shards, (0, 1000, 1050), strict=True):
        shard.ingest("files", codes=np.packbits(CODES, axis=1), ids=range(first, first + len(CODES)))
    dsns = [shard.dsn() for shard in shards]
    with pytest.raises(dv.InputError, match="Shard 2 and shard 3 both have a row with key 1050"):
        head.create_index("ix", table="files", code="code", shards=dsns)
    index = head.create_index("ix", table="files", code="code", shards=dsns[:2])
    with pytest.raises(dv.InputError, match="Shard 2 and shard 3 both have a row with key 1050"):
        index.add_shard(dsns[2])
    assert not shards[2].run("SELECT FROM pg_namespace WHERE nspname = 'ix'")


@pytest.mark.long
def test_the_coordinator_connects_as_the_dsn_says(head, shards, tmp_path, monkeypatch):
    deal_codes(shards[:1], "int", range(len(CODES)))
    given = conninfo_to_dict(shards[0].dsn())
    (tmp_path / "passwords").write_text(f"*:*:*:*:{given.pop('password')}")
    (tmp_path / "passwords").chmod(0o600)
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "passwords"))
    given |= {"host": f"{tmp_path},{given['host']}", "target_session_attrs": "read-write"}
    index = head.create_index("ix", table="files", code="hash", shards=[make_conninfo(**given)])
    assert len(index.neighbors(0)) == 10
    [(kept,)] = head.execute("SELECT srvoptions FROM pg_foreign_server")
    assert {f"host={given['host']}", "target_session_attrs=read-write"} <= set(kept)

    with pytest.raises(dv.InputError, match="cannot keep a DSN's options"):
        index.grant("tenant", shards=[make_conninfo(shards[0].dsn(), options="-c role=owner")])
    for dsns in (2, iter([shards[0].dsn()]), shards[0].dsn()):
        with pytest.raises(dv.InputError, match="list of DSNs"):
            index.grant("tenant", shards=dsns)
        with pytest.raises(dv.InputError, match="list of DSNs"):
            head.create_index("other", table="files", code="hash", shards=dsns)


def test_a_host_is_kept_by_name_and_not_by_its_present_address():
    found = {"host": "shard", "hostaddr": "127.0.0.2", "port": "5432"}
    assert with_given_hosts(found, "host=shard port=5432") == {"host": "shard", "port": "5432"}
    assert with_given_hosts(found, "host=shard hostaddr=127.0.0.2 port=5432") == found


@pytest.mark.long
def test_a_restored_coordinator_gives_the_same_answers(nodes, head, shards):
    deal_codes(shards[:2], "int", range(len(CODES)))
    index = head.create_index("ix", table="files", code="hash", shards=[shard.dsn() for shard in shards[:2]])
    before, programs, copy = index.neighbors(50, where={"id": {"gt": 4}}), nodes[0].server.bin, f"{nodes[0].database}_2"
    dump = subprocess.check_output([programs / "pg_dump", nodes[0].dsn("postgres")])
    nodes[0].run(f"CREATE DATABASE {copy} OWNER owner TEMPLATE template0", user="postgres")
    # The dump holds passwords, and another test looks for those in this server's log.
    unlogged = make_conninfo(nodes[0].dsn("postgres"), dbname=copy, options="-c log_statement=none")
    subprocess.run([programs / "psql", "-qX", "-v", "ON_ERROR_STOP=1", unlogged], input=dump, check=True)
    with dv.connect(make_conninfo(nodes[0].dsn(), dbname=copy)) as db:
        assert db.index("ix").neighbors(50, where={"id": {"gt": 4}}) == before
        db.index("ix").adopt()
        db.index("ix").rebuild()
        assert db.index("ix").neighbors(50, where={"id": {"gt": 4}}) == before


@pytest.mark.long
def test_extreme_vectors_rerank_to_their_true_distances(head, shards):
    rows = (X[:12] * np.tile([1, 1e20, 1e-25, 1e-21], 3)[:, None]).astype(np.float32).astype(float)
    rows[:, 0] = 1e-60
    for key, row in enumerate(rows.tolist()):
        shards[key % 3].run("CREATE TABLE IF NOT EXISTS items (id int PRIMARY KEY, embedding float8[])")
        shards[key % 3].run("INSERT INTO items VALUES ($1, $2)", key, row)
    index = sharded_index(head, shards, labels=None, model="lsh", n_bits=16)
    for key in range(4):
        expected = dict(enumerate(oracle.true_distances(rows[key], rows, "cosine")))
        assert dict(index.search(rows[key], 12)) == pytest.approx(expected, abs=1e-6)
        del expected[key]
        assert dict(index.neighbors(key, 12)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.long
def test_a_reranked_page_follows_a_row_that_has_been_deleted(head, shards):
    deal_vectors(shards)
    index = sharded_index(head, shards)
    for query in QUERIES[:4]:
        shown = index.search(query, 20, candidates=30)
        shown += index.search(query, 20, candidates=30, after=shown[-1])
        expected = index.search(query, 20, candidates=30, after=shown[-1])
        shards[shown[-1].id % 3].run("DELETE FROM items WHERE id = $1", shown[-1].id)
        later = shown[-1:]
        while not set(expected) <= set(later) and (page := index.search(query, 20, candidates=30, after=later[-1])):
            later += page
        assert {hit.id for hit in expected} <= {hit.id for hit in later}
