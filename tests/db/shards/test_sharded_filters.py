"""Filters and long lists of keys on a coordinator."""

from contextlib import ExitStack

import filter_cases
import filter_trees
import numpy as np
import oracle
import psycopg
import pytest
from filter_cases import ZERO
from filter_trees import CODES
from spread import QUERIES, deal_vectors, sharded_index

import dvcsh_pg as dv
from dvcsh_pg.db.search.filters import filter_json

pytestmark = pytest.mark.usefixtures("brief_calibration")


@pytest.mark.long
def test_filters_match_what_postgresql_matches(nodes, shards):
    with ExitStack() as stack:
        head, *connections = (stack.enter_context(psycopg.connect(node.dsn(), autocommit=True)) for node in nodes[:3])
        for place, connection in enumerate(connections):
            filter_cases.create_table(connection, range(place, 4, 2))
        head.execute(f"SET TimeZone = '{filter_cases.ZONE}'")
        index = dv.connect(head).create_index("ix", table="typed", code="code", shards=[s.dsn() for s in shards[:2]])
        # Types that are not built in take only text, and nothing on version 14.
        skipped = ["day[]", *(["mood", "mood[]"] if head.info.server_version < 150000 else [])]
        columns = [column for column in filter_cases.COLUMNS if column not in skipped]
        moments = [(column, "ge", [value]) for column in ("date", "timestamp") for value in filter_cases.MOMENTS]
        for case in [*moments, *filter_cases.cases(10, columns)]:
            filter_cases.check(connections, lambda where: [hit.id for hit in index.knn(ZERO, where=where)], *case)


@pytest.mark.long
def test_thousands_of_composite_keys(head, shards):
    X, _ = oracle.labelled_vectors(2400)
    for place, shard in enumerate(shards[:2]):
        rows = np.arange(place, len(X), 2)
        shard.ingest("items", X[rows], ids=rows, columns={"lot": rows % 7})
        shard.run("ALTER TABLE items ALTER lot SET NOT NULL, ADD UNIQUE (id, lot)")
    dsns = [shard.dsn() for shard in shards[:2]]
    index = head.create_index("ix", table="items", vector="embedding", key=["id", "lot"], model="lsh", shards=dsns)
    rows = [*range(100, 2600), 100, 2000]  # some repeat, and some are not in the table
    ids = [(row, row % 7) for row in rows] + [(0, 1)]
    hits = index.search(X[0], 2400, ids=ids)
    assert sorted(hit.id for hit in hits) == ids[:2300]
    code = index.model.transform(X[:1])[0]
    assert index.knn(code, 30, ids=ids) == index.knn(code, 30, where={"id": {"ge": 100}})


@pytest.mark.long
def test_a_scope_on_shards(head, shards):
    deal_vectors(shards)
    index = sharded_index(head, shards[:2], scope="lot", include="label")
    index.add_shard(shards[2].dsn())
    shards[2].run("UPDATE items SET lot = 77 WHERE id < 9")
    assert sorted(hit.id for hit in index.search(QUERIES[0], where={"lot": 77})) == [2, 5, 8]
    index.rebuild()
    assert {(shard.scope, *shard.include) for shard in index.status().shards} == {("lot", "label")}
    assert len(index.search(QUERIES[0], 100, where={"lot": 20})) == 30 and index.verify().ok


@pytest.mark.long
def test_random_filters_are_tested_on_the_shards(nodes, head, shards):
    for place, shard in enumerate(shards[:2]):
        with psycopg.connect(shard.dsn(), autocommit=True) as connection:
            filter_trees.create_table(connection, range(place, len(CODES), 2))
    index = head.create_index("ix", table="things", code="code", shards=[shard.dsn() for shard in shards[:2]])
    distances = oracle.hamming(CODES[0], CODES)
    for where in filter_trees.filters(100, "shards"):
        expected = oracle.ranked(distances, keep=np.array(filter_trees.kept(where)))
        assert index.within(oracle.bit_text(CODES[0]), 32, where=where) == expected, where
        # A condition that postgres_fdw cannot send has all rows cross the wire. It sends no cast of an array.
        [(condition,)] = head.execute("SELECT ix.filter_condition($1)", filter_json(where))
        plan = head.execute(f"EXPLAIN SELECT FROM ix.shard_1_rows AS t WHERE {condition}")
        local = [line for (line,) in plan if line.strip().startswith("Filter:")]
        assert all("(sizes)::double precision[]" in line for line in local), where

    for first, second in (({"id": 0}, {}), ({"tenant": 1}, {"attrs.n": {"is_null": False}})):
        masks = np.arange(len(CODES)) == 0 if "id" in first else filter_trees.kept(first), filter_trees.kept(second)
        assert (
            sorted(index.duplicates(6, where=first, against=second)) == oracle.pairs_between(CODES, 6, *masks)[0] != []
        )

    shards[1].run("DROP TABLE things CASCADE")
    for search in (lambda: index.knn("0" * 32), lambda: list(index.duplicates(1, where={"tenant": 1}))):
        with pytest.raises(dv.Error, match=r"shard.* failed: its table .*was dropped"):
            search()
