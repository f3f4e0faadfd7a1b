"""The fixed schema on several servers: empty tables, dumps, and shards that are out of step."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from spread import LOTS, QUERIES, ROWS, X, Y, deal_vectors, sharded_index

import dvcsh_pg as dv

pytestmark = pytest.mark.usefixtures("brief_calibration")
MODEL = dv.METHODS["lsh"](n_bits=32, random_state=0).fit(X).encoder_


def schema_of(node):
    dump = subprocess.check_output([node.server.bin / "pg_dump", "-s", node.dsn("postgres")], text=True)
    return re.sub(r"(?m)^\\(un)?restrict .*", "", dump)


def fill(shard, rows):
    shard.run(
        "INSERT INTO items SELECT k, v::real[], y, k % 50 FROM unnest($1::int[], $2::text[], $3::int[]) AS r (k, v, y)",
        rows.tolist(),
        ["{" + ",".join(map(str, row)) + "}" for row in X[rows]],
        Y[rows].tolist(),
    )


def assert_true_nearest(hits, query, keep=True, first=0):
    best = oracle.ranked(oracle.true_distances(query, X[:ROWS], "cosine"), first + 5, keep=keep)[first:]
    assert [hit.id for hit in hits] == [row[0] for row in best]
    assert [hit.distance for hit in hits] == pytest.approx([row[1] for row in best], abs=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("column", ["real[]", "vector"])
def test_an_index_of_empty_tables_scans_until_it_is_trained(head, shards, column):
    if column == "vector" and not oracle.pgvector_version(head):
        pytest.skip("needs pgvector")
    for shard, kind in zip(shards, ("real[]", column, "real[]"), strict=True):
        shard.run(f"CREATE TABLE items (id int PRIMARY KEY, embedding {kind}, label int, lot int)")
    index = sharded_index(head, shards[:2], labels=None, model="lsh")
    assert index.search(QUERIES[0]) == [] and not index.status().trained
    for place, shard in enumerate(shards):
        fill(shard, np.arange(place, ROWS, 3))
    index.add_shard(shards[2].dsn())
    shards[2].run("INSERT INTO items VALUES (-1, '{1, NULL}'), (-2, NULL)")

    first = index.search(QUERIES[0], 5)
    assert_true_nearest(first, QUERIES[0])
    assert_true_nearest(index.search(QUERIES[0], 5, after=first[-1]), QUERIES[0], first=5)
    assert_true_nearest(index.search(QUERIES[0], 5, where={"lot": 3}), QUERIES[0], keep=LOTS == 3)
    assert_true_nearest(index.neighbors(1, 5), X[1], first=1)
    assert index.status().needs_rebuild and head.execute("SELECT FROM ix.codes") == []

    index.rebuild()
    assert index.status().trained and len(head.execute("SELECT FROM ix.codes")) == ROWS
    assert_true_nearest(index.search(QUERIES[0], 5, candidates=ROWS), QUERIES[0])


@pytest.mark.parametrize("column", ["bit(64)", "varbit"])
@pytest.mark.long
def test_ready_codes_work_from_the_first_row(head, shards, column):
    codes = oracle.uniform_codes(200, 64)
    for shard in shards:
        shard.run(f"CREATE TABLE files (id int PRIMARY KEY, hash {column})")
    index = head.create_index("ix", table="files", code="hash", shards=[shard.dsn() for shard in shards[:2]])
    index.add_shard(shards[2].dsn())
    texts = [oracle.bit_text(code) for code in codes]
    for place, shard in enumerate(shards[1:]):  # the first stays empty
        rows = list(range(place, len(codes), 2))
        shard.run("INSERT INTO files SELECT * FROM unnest($1::int[], $2::varbit[])", rows, texts[place::2])
    best = oracle.ranked(oracle.hamming(codes[0], codes), 10)
    for _ in range(2):
        assert index.knn(texts[0]) == best and index.neighbors(0, 9) == best[1:]
        assert len(head.execute("SELECT FROM ix.codes")) == len(codes)
        index.rebuild()


@pytest.mark.long
def test_a_rebuild_changes_no_schema_and_a_schema_alone_can_be_rebuilt(nodes, head, shards):
    deal_vectors(shards[:2], parts=2)
    index = sharded_index(head, shards[:2], model=MODEL, n_bits=32)
    before = [schema_of(node) for node in nodes[:3]]
    index.rebuild()
    for node in nodes[:3]:
        with dv.connect(node.dsn()) as db:
            db.upgrade()
    assert [schema_of(node) for node in nodes[:3]] == before

    copy = f"{nodes[0].database}_2"
    nodes[0].run(f"CREATE DATABASE {copy} OWNER owner TEMPLATE template0", user="postgres")
    # The dump holds passwords, and another test looks for those in this server's log.
    unlogged = make_conninfo(nodes[0].dsn("postgres"), dbname=copy, options="-c log_statement=none")
    psql = [nodes[0].server.bin / "psql", "-qX", "-v", "ON_ERROR_STOP=1", unlogged]
    subprocess.run(psql, input=before[0], text=True, check=True)
    with dv.connect(make_conninfo(nodes[0].dsn(), dbname=copy)) as db:
        restored = db.index("ix")
        restored.adopt()
        assert "the coordinator is untrained" in restored.status().advice[0]
        assert_true_nearest(restored.search(QUERIES[0], 5, rerank=True), QUERIES[0])
        for _ in range(2):
            restored.rebuild(model=MODEL)
        assert len(restored.knn("0" * 32, ROWS)) == ROWS

    # The first coordinator's slot now holds another generation on the shards.
    for search in (lambda: index.knn("0" * 32), lambda: index.neighbors(-5), lambda: list(index.duplicates(0))):
        with pytest.raises(dv.Error, match=r"shard [12] \(.*does not serve the coordinator's generation"):
            search()
    index.adopt()
    assert "shard 1 does not have the coordinator's generation" in index.status().advice[0]
    index.rebuild()
    assert len(index.knn("0" * 32, ROWS)) == ROWS and index.status().advice == []


@pytest.mark.long
def test_a_shard_that_is_out_of_step_gives_no_wrong_answer(head, shards):
    deal_vectors(shards[:2], parts=2)
    index = sharded_index(head, shards[:2], model=MODEL, n_bits=32)
    shards[1].run("CREATE TABLE more () INHERITS (items)")
    with pytest.raises(dv.Error, match=r"shard 2 \(.*out of step"):
        index.search(QUERIES[0])
    [advice] = [line for line in index.status().advice if "inheritance" in line]
    assert advice.startswith("Shard 2") and advice.endswith("searches on the coordinator fail.")

    # After a rewrite, a code may have no row, as after a restore.
    shards[1].run(
        "DROP TABLE more; ALTER TABLE items DISABLE TRIGGER USER; DELETE FROM items WHERE id > 1;"
        "ALTER TABLE items ENABLE TRIGGER USER; CLUSTER items USING items_pkey"
    )
    assert sorted(hit.id for hit in index.knn("0" * 32, ROWS)) == sorted([1, *range(0, ROWS, 2)])

    # An empty slot must not pass for a shard without rows.
    shards[1].run("DELETE FROM ix.generations; TRUNCATE ix.codes_a")
    with pytest.raises(dv.Error, match=r"shard 2 \(.*does not serve"):
        index.search(QUERIES[0])


@pytest.mark.long
def test_a_search_does_not_deadlock_with_a_truncate(head, shards):
    deal_vectors(shards[:2], parts=2)
    index = sharded_index(head, shards[:2], model=MODEL, n_bits=32)
    with ThreadPoolExecutor(1) as thread, psycopg.connect(shards[1].dsn()) as writer:
        writer.execute("LOCK TABLE items")
        search = thread.submit(index.knn, "0" * 32, ROWS)
        while not shards[1].run("SELECT FROM pg_locks WHERE NOT granted") and not search.done():
            time.sleep(0.01)
        writer.execute("SET lock_timeout = '500ms'; TRUNCATE items")
        writer.rollback()
        assert len(search.result()) == ROWS
