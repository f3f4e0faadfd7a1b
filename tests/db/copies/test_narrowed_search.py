"""Searches whose filter is tested on the copies, against brute force."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import oracle
import psycopg
import pytest

import dvcsh_pg as dv

ROWS = 12_000
# Tenant 0 has half of the rows, 1 a tenth and 2 a hundredth. 3 has one class and 4 three rows. Some have none.
FILTERS = [
    *({"tenant": tenant} for tenant in range(6)),
    {"tenant": [1, 2, 4]},
    {"tenant": 0, "price": {"ge": 10, "lt": 20.5}},
    {"tenant": 1, "colour": 2},
    {"tenant": 0, "price": [3, 4], "colour": {"ne": 2}},
    {"price": {"lt": 10}},
    {"price": 7},
    {"price": {"gt": 99}},
    {"tenant": {"gt": 1}, "price": {"le": 50}},
]
TESTS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


@dataclass
class Shop:
    dsn: str
    db: dv.Database
    X: Any
    queries: Any
    columns: dict[str, Any]

    def keeps(self, where):
        keep = np.ones(ROWS, bool)
        for name, wanted in where.items():
            if isinstance(wanted, dict):
                keep &= np.all([TESTS[operator](self.columns[name], value) for operator, value in wanted.items()], 0)
            else:
                keep &= np.isin(self.columns[name], wanted)
        return keep


@pytest.fixture(scope="module")
def shop(cluster):
    X, y = oracle.labelled_vectors(ROWS + 20, classes=12)
    rng, y = np.random.default_rng(1), y[:ROWS]
    tenants = rng.choice([0, 1, 2, -1], ROWS, p=[0.5, 0.1, 0.01, 0.39])
    tenants[(y == 5) & (tenants == -1)] = 3
    tenants[:3] = 4
    columns = {"tenant": tenants, "price": rng.integers(0, 100, ROWS), "colour": rng.integers(0, 5, ROWS)}
    with cluster.fresh_dsn(cluster.has_pgvector) as dsn, dv.connect(dsn) as db:
        db.ingest("items", X[:ROWS], ids=range(ROWS), labels=y, columns=columns)
        db.execute("UPDATE items SET tenant = NULL WHERE tenant = -1; CREATE INDEX ON items (price)")
        for name, labels in (("labelled", "label"), ("unlabelled", None)):
            db.create_index(
                name, table="items", vector="embedding", labels=labels, scope="tenant", include="price", n_bits=64
            )
        yield Shop(dsn, db, X[:ROWS], X[ROWS:], columns)


def stored_codes(shop, name):
    return np.array(
        [oracle.bit_row(code) for (code,) in shop.db.execute(f"SELECT code::text FROM {name}.codes ORDER BY id")]
    )


@pytest.mark.partly_long(runs=1)
@pytest.mark.parametrize("name", ["labelled", "unlabelled"])
def test_knn_and_within_are_exact(shop, name):
    index, codes = shop.db.index(name), stored_codes(shop, name)
    for where in FILTERS:
        for code in codes[:4]:
            distances, keep, text = oracle.hamming(code, codes), shop.keeps(where), oracle.bit_text(code)
            best = oracle.ranked(distances, 30, keep=keep)
            assert index.knn(text, 15, where=where) == best[:15], where
            assert not best[15:] or index.knn(text, 15, where=where, after=best[14]) == best[15:]
            assert index.within(text, 9, where=where) == oracle.ranked(distances, radius=9, keep=keep)
            assert index.within(text, 9, k=5, where=where) == oracle.ranked(distances, 5, radius=9, keep=keep)


@pytest.mark.parametrize("where", FILTERS, ids=str)
def test_searches_find_what_an_exact_one_finds(shop, where):
    keep = shop.keeps(where)
    labelled, unlabelled = shop.db.index("labelled"), shop.db.index("unlabelled")
    stretches, recalls = [], []
    for query in shop.queries:
        true = oracle.true_distances(query, shop.X, "cosine")
        hits, exact = (labelled.search(query, where=where, exact=exact) for exact in (False, True))
        assert exact == labelled.search(query, ids=np.flatnonzero(keep), exact=True)
        nearest = unlabelled.search(query, where=where)
        for found in (hits, nearest):
            assert len(found) == min(10, keep.sum()) and keep[[hit.id for hit in found]].all()
        if hits:
            stretches.append(true[[hit.id for hit in hits]].mean() / true[[hit.id for hit in exact]].mean())
            recalls.append(
                oracle.recall([(hit.id, true[hit.id]) for hit in nearest], oracle.ranked(true, 10, keep=keep))
            )
    assert not stretches or (np.mean(stretches) < 1.08 and np.mean(recalls) > 0.85)


def test_pages_neighbours_and_batches(shop):
    index, where, seen = shop.db.index("labelled"), {"tenant": 2}, []
    while page := index.search(shop.queries[0], 25, where=where, after=seen[-1] if seen else None):
        seen += page
    assert sorted(hit.id for hit in seen) == np.flatnonzero(shop.keeps(where)).tolist()
    assert sorted(hit.id for hit in index.neighbors(0, where={"tenant": 4})) == [1, 2]
    assert index.search_many(shop.queries[:3], where=where) == [index.search(q, where=where) for q in shop.queries[:3]]


def entries_read(connection, search):
    """How many entries `search` takes from each B-tree or table of the codes, and from the user's table."""
    counts = """
        SELECT relname::text, pg_stat_get_xact_tuples_returned(oid) FROM pg_class
        WHERE relnamespace = 'labelled'::regnamespace AND relname ~ '^codes_a' OR relname ~ '^items'"""
    search()
    with connection.transaction():
        before = dict(connection.execute(counts).fetchall())
        search()
        return {name: count - before[name] for name, count in connection.execute(counts) if count > before[name]}


def test_a_search_reads_only_its_scope_and_no_row(shop):
    with psycopg.connect(shop.dsn, autocommit=True) as connection:
        index = dv.connect(connection).index("labelled")
        for where in ({"tenant": 0}, {"tenant": 2}, {"tenant": [1, 3], "price": {"lt": 50.5}}):
            read = entries_read(connection, lambda where=where: index.search(shop.queries[0], where=where))
            assert list(read) == ["codes_a_by_scope"] and read["codes_a_by_scope"] < ROWS / 5
        read = entries_read(connection, lambda: index.search(shop.queries[0], where={"price": {"lt": 30}}))
        assert list(read) == ["codes_a_by_cell"]


@pytest.mark.parametrize(
    ("where", "alike", "tree"),
    [
        (
            {"$and": [{"tenant": 1}, {"price": {"is_null": False, "nin": [3]}}]},
            {"tenant": 1, "price": {"ne": 3}},
            "scope",
        ),
        ({"tenant": 0, "$not": {"price": {"ge": 30}}}, {"tenant": 0, "price": {"lt": 30}}, "scope"),
        ({"$or": [{"tenant": 1}, {"tenant": 2, "price": {"ge": 0}}]}, {"tenant": [1, 2]}, "scope"),
        ({"$or": [{"price": {"lt": 20}}, {"price": {"lt": 30}}]}, {"price": {"lt": 30}}, "cell"),
    ],
    ids=str,
)
def test_trees_of_conditions_on_the_copies_read_no_row(shop, where, alike, tree):
    with psycopg.connect(shop.dsn, autocommit=True) as connection:
        index = dv.connect(connection).index("labelled")
        read = entries_read(connection, lambda: index.search(shop.queries[0], where=where))
        assert f"codes_a_by_{tree}" in read and all(name.startswith("codes") for name in read)
    for name in ("labelled", "unlabelled"):
        index = shop.db.index(name)
        assert index.search_many(shop.queries[:3], where=where) == index.search_many(shop.queries[:3], where=alike)


def test_a_wide_filter_on_the_table_lists_no_rows_and_a_wrong_estimate_loses_none(shop):
    with psycopg.connect(shop.dsn, autocommit=True) as connection:
        index, query, where = dv.connect(connection).index("labelled"), shop.queries[0], {"colour": {"nin": [2]}}
        connection.execute("ANALYZE items")
        assert (
            sum(
                entries_read(connection, lambda: index.search(query, where=where)).get(name, 0)
                for name in ("items", "items_pkey")
            )
            < 100
        )
        with connection.transaction(force_rollback=True):
            connection.execute("UPDATE items SET colour = CASE WHEN id < 25 THEN 1 ELSE 2 END")
            assert index.search(query, where=where) == index.search(query, ids=range(25))


def test_row_level_security_beside_the_scope(shop):
    with psycopg.connect(shop.dsn) as connection:
        connection.execute("ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
        connection.execute("CREATE POLICY own ON items USING (tenant < 3 AND colour > 0)")
        index = dv.connect(connection).index("labelled")
        for where in FILTERS:
            keep = shop.keeps(where) & shop.keeps({"tenant": [0, 1, 2], "colour": {"gt": 0}})
            hits = index.search(shop.queries[0], where=where)
            assert len(hits) == min(10, keep.sum()) and keep[[hit.id for hit in hits]].all()
        read = entries_read(connection, lambda: index.search(shop.queries[0], where={"tenant": 1}))
        assert sorted(read) == ["codes_a_by_scope", "items_pkey"] and max(read.values()) < ROWS / 10
        connection.rollback()


@pytest.mark.parametrize("make", [oracle.uniform_codes, oracle.clustered_codes])
@pytest.mark.partly_long
def test_ready_codes_and_those_that_came_later(db, make):
    codes = np.vstack([make(3000, 64), oracle.uniform_codes(60, 64, seed=5)])
    insert = """
        INSERT INTO items SELECT id, code::bit(64), id % 2, id % 50 / 49
        FROM ROWS FROM (unnest($1::text[]), generate_series($2::int, $2 + cardinality($1) - 1)) AS c (code, id)"""
    db.execute("CREATE TABLE items (id int PRIMARY KEY, code bit(64), half int, tenant int)")
    db.execute(insert, [oracle.bit_text(code) for code in codes[:3000]], 0)
    index = db.create_index("ix", table="items", code="code", scope="tenant", include="half")
    db.execute(insert, [oracle.bit_text(code) for code in codes[3000:]], 3000)
    ids = np.arange(len(codes))
    for where, keep in (({"tenant": 0}, ids % 50 < 49), ({"tenant": 1}, ids % 50 == 49), ({"half": 1}, ids % 2 == 1)):
        for code in codes[[0, 49, 3001, 3049]]:
            distances = oracle.hamming(code, codes)
            assert index.knn(oracle.bit_text(code), where=where) == oracle.ranked(distances, 10, keep=keep)
            assert index.within(oracle.bit_text(code), 4, where=where) == oracle.ranked(distances, radius=4, keep=keep)
