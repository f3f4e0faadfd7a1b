"""`dvcsh compare`, on a table that others go on using."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from oracle import pgvector_version

import dvcsh_pg as dv
from dvcsh_pg.cli import main
from dvcsh_pg.compare import comparison
from dvcsh_pg.compare.scoring import Judge, Row
from dvcsh_pg.compare.scratch import Scratch

ROWS = 1100
LABELS = np.arange(ROWS) % 4
# The label shows in few dimensions, so that the nearest vectors often have another.
X = (np.random.default_rng(0).normal(size=(ROWS, 16)) + np.eye(16)[LABELS] * 2).astype(np.float32)
X[:, 4:] *= 3
CATALOG = (
    "SELECT ARRAY["
    + ", ".join(
        f"(SELECT count(*) FROM pg_{name})"
        for name in ("class", "namespace", "proc", "type", "trigger", "statistic_ext")
    )
    + "]"
)


@pytest.fixture(scope="module")
def db(cluster):
    if not cluster.has_pgvector:
        pytest.skip("The server has no pgvector.")
    with cluster.fresh_dsn(True) as dsn, dv.connect(dsn) as db:
        if pgvector_version(db) < (0, 7):
            pytest.skip("The server's pgvector has no halfvec.")
        db.ingest("items", X, labels=LABELS)
        db.execute("CREATE INDEX items_hnsw ON items USING hnsw (embedding vector_cosine_ops); ANALYZE items")
        yield db


@pytest.fixture
def compare(db, capfd, brief_training):
    """Runs the command, checks that it left nothing, and returns its output, or its messages if it is to fail."""

    def run(words, status=0):
        before = db.execute(CATALOG)
        with pytest.raises(SystemExit) as stop:
            main(["compare", "--dsn", db.dsn, "--bits", "32", *words.split()])
        out, err = capfd.readouterr()
        assert stop.value.code == status, err
        assert db.execute(CATALOG) == before
        wait_until(lambda: not open_transactions(db))
        return json.loads(out) if "--json" in words else err if status else out

    return run


def open_transactions(db):
    return db.execute(
        "SELECT pid FROM pg_stat_activity "
        "WHERE datname = current_database() AND usename = user AND backend_xid IS NOT NULL"
    )


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_both_indexes_are_scored_on_rows_that_ours_never_saw(compare, db, monkeypatch):
    seen = {}
    race = comparison._race

    def watched_race(searches, queries):
        [(pid,)] = open_transactions(db)
        seen["locks"] = db.execute(
            "SELECT mode FROM pg_locks WHERE relation = 'items'::regclass OR locktype = 'advisory' AND pid <> $1", pid
        )
        seen["triggers"] = db.execute("SELECT tgname FROM pg_trigger WHERE tgrelid = 'items'::regclass")
        seen["queries"], seen["results"] = [int(query.key) for query in queries], race(searches, queries)
        return seen["results"]

    monkeypatch.setattr(comparison, "_race", watched_race)
    found = compare("--table items --labels label --ef-search 5 --ef-search 400 --json")
    assert seen["locks"] == seen["triggers"] == []
    assert (found["rows"], found["queries"], found["metric"]) == (ROWS, 110, "cosine")
    assert [result["setting"] for result in found["results"]] == ["ef_search 11", "ef_search 400", "default", "rerank"]

    queries, unit = seen["queries"], X / np.linalg.norm(X, axis=1, keepdims=True)
    for result, (_, answers) in zip(found["results"], seen["results"], strict=True):
        hits, similarity = np.array(answers, int), unit[queries] @ unit.T
        similarity[np.arange(110), queries] = -2
        if result["index"] == "dvcsh_pg":
            assert not np.isin(hits, queries).any()
            similarity[:, queries] = -2
        assert hits.shape == (110, 10) and (hits != np.array(queries)[:, None]).all()
        true = np.argsort(-similarity)[:, :10]
        assert result["recall"] == pytest.approx((hits[:, :, None] == true[:, None]).any(axis=2).mean(), abs=0.002)
        assert result["precision"] == pytest.approx((LABELS[hits] == LABELS[queries, None]).mean())
    assert found["results"][0]["bytes"] == db.execute("SELECT pg_relation_size('items_hnsw')")[0][0]
    assert found["results"][1]["recall"] > 0.99
    assert any(line.startswith("precision") for line in found["wins"])
    assert any(line.startswith("recall") for line in found["loses"])


def test_a_partial_ivfflat_index_on_a_cast_of_a_partitioned_table(compare, db):
    db.execute("""
        CREATE TABLE "Odd's" (day date, n int, "v (1)" real[], PRIMARY KEY (day, n)) PARTITION BY HASH (n);
        CREATE TABLE odd_0 PARTITION OF "Odd's" FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE odd_1 PARTITION OF "Odd's" FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO "Odd's" SELECT '2024-01-01', id, CASE WHEN id < 50 THEN '{1}' ELSE embedding::real[] END FROM items;
        CREATE INDEX ON "Odd's" USING ivfflat (("v (1)"::halfvec(16)) halfvec_l2_ops) WITH (lists = 9) WHERE n >= 50""")
    text = compare("--table Odd's -k 5")
    assert "1,050 rows of 16 dimensions" in text and "by l2" in text and "Precision" not in text
    lines = [line.split() for line in text.splitlines() if line.startswith(("pgvector IVFFlat", "dvcsh_pg  "))]
    assert [line[-5] for line in lines] == ["1", "3", "default"]
    recalls = [float(line[-2].rstrip("%")) for line in lines]
    assert recalls[0] < recalls[1] < 100 and recalls[2] > 80


def test_what_cannot_be_compared_is_refused(compare, db):
    db.execute("CREATE TABLE few AS SELECT * FROM items WHERE id < 30; ALTER TABLE few ADD PRIMARY KEY (id)")
    assert "has no pgvector index to compare with" in compare("--table few", 1)
    db.execute("CREATE INDEX signs ON few USING hnsw ((binary_quantize(embedding)::bit(16)) bit_hamming_ops)")
    assert 'Index "signs" cannot be compared' in compare("--table few", 1)
    db.execute("CREATE INDEX one ON few USING hnsw (embedding vector_ip_ops)")
    assert "needs 1,000 rows with a vector" in compare("--table few", 1)
    db.execute("CREATE INDEX two ON few USING hnsw (embedding vector_l2_ops)")
    assert 'several pgvector indexes: "one", "two"' in compare("--table few", 1)
    assert 'no pgvector index named "three"' in compare("--table few --index three", 1)
    assert "set with --ef-search" in compare("--table items --ivfflat-probes 3", 1)
    assert 'no column "kind"' in compare("--table items --labels kind", 1)
    db.execute("ALTER TABLE items ADD rare int")
    assert "needs 200 rows that have one" in compare("--table items --labels rare", 1)


@pytest.mark.parametrize("failure, status", [(KeyboardInterrupt, 130), (dv.Error("It broke."), 1)])
def test_an_interrupt_or_an_error_leaves_nothing(compare, monkeypatch, failure, status):
    def fail(*_):
        raise failure

    monkeypatch.setattr(Scratch, "build", fail)
    compare("--table items", status)


@pytest.mark.long
def test_a_killed_process_leaves_nothing(db):
    before = db.execute(CATALOG)
    halting = (
        "import os, signal; from dvcsh_pg.cli import main; from dvcsh_pg.compare import scratch;"
        "scratch.Scratch.build = lambda *_: os.kill(os.getpid(), signal.SIGKILL); main()"
    )
    done = subprocess.run([sys.executable, "-c", halting, "compare", "--dsn", db.dsn, "--table", "items"])
    assert done.returncode == -signal.SIGKILL
    wait_until(lambda: not open_transactions(db))
    assert db.execute(CATALOG) == before


def test_ties_count_and_empty_places_do_not():
    vectors = np.array([[1, 0], [1, 0], [1, 0], [0, 1]], np.float32)
    rows = {str(n): Row(str(n), vector, frozenset("aab"[n : n + 1])) for n, vector in enumerate(vectors)}
    judge = Judge([Row("q", vectors[0], frozenset("a"))] * 3, "l2", 2)
    judge.see(vectors)
    scores = judge.scores([["2", "1"], ["0", "3"], ["0"]], rows, finds_queries=False)
    assert scores.recall.tolist() == [1, 0.5, 0.5]
    assert scores.precision.tolist() == [0.5, 1, 0.5]
