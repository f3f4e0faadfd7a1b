import json
import re

import numpy as np
import oracle
import psycopg
import pytest
from psycopg import sql
from spread import LOTS, QUERIES, ROWS, X, Y, deal_vectors, sharded_index, stored_codes, weighted

import dvcsh_pg as dv

pytestmark = pytest.mark.usefixtures("brief_calibration")


def test_searches_equal_the_oracle(head, shards):
    deal_vectors(shards)
    index = sharded_index(head, shards)
    model, (ids, codes) = index.model, stored_codes(shards)
    assert ids == list(range(ROWS))
    assert head.execute("SELECT id FROM ix.codes ORDER BY 1") == [(key,) for key in ids]
    narrowings = [
        ({}, True),
        ({"where": {"lot": 3}}, LOTS == 3),
        ({"where": {"lot": {"ge": 1}}}, LOTS >= 1),
        ({"where": {"lot": []}}, False),
        ({"where": sql.SQL("lot % 7 = 0")}, LOTS % 7 == 0),
        ({"ids": range(40), "where": {"lot": {"lt": 30}}}, np.arange(ROWS) < 30),
    ]
    for query in QUERIES[:3]:
        distances = weighted(model, query, codes)
        code = model.query(query)[0]
        plain = oracle.hamming(oracle.bit_row(code), codes)
        for options, keep in narrowings:
            for k in (1, 10, 2000):
                assert index.search(query, k, exact=True, **options) == oracle.ranked(distances, k, keep=keep)
                assert len(index.search(query, k, **options)) == len(oracle.ranked(distances, k, keep=keep))
                assert index.knn(code, k, **options) == oracle.ranked(plain, k, keep=keep)
            assert index.within(code, 9, **options) == oracle.ranked(plain, radius=9, keep=keep)
        assert index.search(query, 10, where={"lot": 3}) == oracle.ranked(distances, 10, keep=LOTS == 3)
        assert head.execute("SELECT * FROM ix.knn($1, 10)", code) == oracle.ranked(plain, 10)
        first = index.knn(code, 5)
        assert first + index.knn(code, 5, after=first[-1]) == oracle.ranked(plain, 10)

    for key in (0, 1, 2):
        hits = index.neighbors(key, 5, rerank=True, candidates=ROWS)
        best = oracle.ranked(oracle.true_distances(X[key], X[:ROWS], "cosine"), 6)[1:]
        assert [hit.id for hit in hits] == [row[0] for row in best]
        assert [hit.distance for hit in hits] == pytest.approx([row[1] for row in best], abs=1e-5)
    assert sorted(index.duplicates(0)) == oracle.near_pairs(codes, 0)
    if oracle.pgvector_version(head) >= (0, 7):
        assert head.execute("SELECT * FROM ix.search($1, 1)", str(X[4].tolist()))[0][1] == 0
    with pytest.raises(dv.InputError, match='column "price"'):
        index.search(QUERIES[0], where={"price": 1})


@pytest.mark.long
def test_default_search_is_as_precise_as_on_one_server(head, shards, monkeypatch):
    monkeypatch.undo()  # this needs the full training
    deal_vectors(shards)
    index = sharded_index(head, shards)
    head.ingest("whole", X[:ROWS], labels=Y[:ROWS])
    single = head.create_index("single", table="whole", vector="embedding", labels="label", model=index.model)
    best = single.search_many(QUERIES, exact=True)
    recalls = [np.mean(list(map(oracle.recall, each.search_many(QUERIES), best))) for each in (index, single)]
    # Each index has cells of its own, and the default aims at precision. So the codes found differ by a few percent.
    assert recalls[0] >= recalls[1] - 0.06
    sharded, exact = (Y[[[hit.id for hit in hits] for hits in found]] for found in (index.search_many(QUERIES), best))
    assert (sharded == Y[ROWS:, None]).mean() >= 0.985 * (exact == Y[ROWS:, None]).mean()


@pytest.mark.parametrize("make", [oracle.uniform_codes, oracle.clustered_codes])
@pytest.mark.long
def test_ready_codes_with_a_key_of_two_columns(head, shards, make):
    codes = make(900, 64)
    codes[:90] = codes[0]
    keys = [("aBcZé'"[row % 6] + "x", row) for row in range(len(codes))]
    for place, shard in enumerate(shards):
        collation = "en-x-icu" if shard.run("SELECT FROM pg_collation WHERE collname = 'en-x-icu'") else "POSIX"
        shard.run(f'CREATE TABLE files (owner text COLLATE "{collation}", n int, hash bit(64), PRIMARY KEY (owner, n))')
        rows = list(range(place, len(codes), 2)) if place < 2 else []  # the last shard is empty
        owners, texts = [keys[row][0] for row in rows], [oracle.bit_text(codes[row]) for row in rows]
        shard.run("INSERT INTO files SELECT * FROM unnest($1::text[], $2::int[], $3::varbit[])", owners, rows, texts)
    index = head.create_index("ix", table="files", code="hash", shards=[shard.dsn() for shard in shards])
    assert bool(index.status().parts) == (make is oracle.uniform_codes)
    rng = np.random.default_rng(0)
    for row in (0, 100, 101):
        query = oracle.flipped(codes[row], 3, rng)
        distances, text = oracle.hamming(query, codes), oracle.bit_text(query)
        assert index.knn(text, 20) == oracle.ranked(distances, 20, ids=keys)
        for radius in (2, 3, 25):
            assert index.within(text, radius) == oracle.ranked(distances, radius=radius, ids=keys)
        assert index.knn(text, 5, ids=keys[:9]) == oracle.ranked(distances[:9], 5, ids=keys)
        keep = np.array([key[0] == "'x" for key in keys])
        assert index.knn(text, 5, where={"owner": "'x"}) == oracle.ranked(distances, 5, ids=keys, keep=keep)
    assert index.neighbors(keys[0], 3) == oracle.ranked(oracle.hamming(codes[0], codes)[1:], 3, ids=keys[1:])


@pytest.mark.long
def test_no_centre_on_a_coordinator_is_a_ready_code(head, shards):
    """A shard may get row-level security at any time, and every searcher can read these."""
    codes = oracle.clustered_codes(900, 64)
    codes[:300] = codes[0]
    shards[0].ingest("items", codes=np.packbits(codes, axis=1), n_bits=64)
    index = head.create_index("ix", table="items", code="code", shards=[shards[0].dsn()])
    centres = {centre for (centre,) in head.execute("SELECT centre::text FROM ix.nodes_a")}
    assert len(centres) > 1 and centres.isdisjoint(map(oracle.bit_text, codes))
    assert index.knn(oracle.bit_text(codes[400]), 20) == oracle.ranked(oracle.hamming(codes[400], codes), 20)


@pytest.mark.long
def test_shards_are_asked_together_for_at_most_k_rows(nodes, head, shards):
    deal_vectors(shards)
    code, weights = sharded_index(head, shards).model.query(QUERIES[0])
    for k in (10, 5000):
        for call in (
            f"knn('{code}', {k})",
            f"search_code('{code}', '{weights}', {k}, probes => 1000)",
            f"search_code('{code}', '{weights}', {k}, exact => true)",
            f"""search_code('{code}', '{weights}', {k}, filter => '{{"lot": {{"ge": 1, "lt": 99}}}}')""",
        ):
            rounds, concurrent = foreign_scans(nodes[0], call)
            assert 1 <= len(rounds) <= 2, (k, call[-60:])
            for scans in rounds:
                assert len(scans) == len(shards)
                assert all(scan["Actual Rows"] <= k and " LIMIT " in scan["Remote SQL"] for scan in scans), (
                    k,
                    scans[0],
                )
                assert all(scan["Async Capable"] for scan in scans) or not concurrent


def foreign_scans(node, call):
    """The plan nodes of each round, and whether this server can run them at once."""
    plans = []
    with psycopg.connect(node.dsn("postgres"), autocommit=True) as watcher:
        watcher.execute("LOAD 'auto_explain'")
        for name, setting in {
            "min_duration": 0,
            "nested_statements": "on",
            "analyze": "on",
            "verbose": "on",
            "format": "json",
        }.items():
            watcher.execute(f"SET auto_explain.log_{name} = {setting}")
        watcher.execute("SET auto_explain.log_level = notice; SET ROLE owner")
        watcher.add_notice_handler(lambda notice: plans.append(re.sub("^[^{]*", "", notice.message_primary)))
        watcher.execute(f"SELECT * FROM ix.{call}")
        concurrent = watcher.info.server_version >= 150000

    def scans(node):
        inner = [scan for child in node.get("Plans", ()) for scan in scans(child)]
        return [node, *inner] if node["Node Type"] == "Foreign Scan" else inner

    asking = [plan for plan in map(json.loads, plans) if plan["Query Text"].lstrip("(").startswith("WITH answers")]
    return [scans(plan["Plan"]) for plan in asking], concurrent
