"""A filtered search returns min(k, matching rows), and no mistake in a filter lets every row through."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import bit_text, hamming, ranked
from psycopg import sql
from search_checks import keys, seeded, weighted_distances

import dvcsh_pg as dv

ZERO = "0" * 8
AWKWARD = [
    "it's",
    'a "b"',
    "back\\slash",
    "end\\",
    "100%",
    "%s",
    "%I %1$L",
    "$1",
    "$body$",
    "x' OR 'a'='a",
    "{a,b}",
    "é;",
]
ranges = st.tuples(st.integers(0, 1000), st.sampled_from([0, 1, 9, 40, 900, 1100, 2500]))


@seeded
@given(key=st.integers(0, 400), span=ranges, k=st.integers(1, 60), radius=st.integers(0, 30))
@pytest.mark.partly_long
def test_filtered_exact_searches_match_brute_force(hashes, key, span, k, radius):
    low, size = span
    where, keep = {"lot": {"ge": low, "lt": low + size}}, (hashes.lot >= low) & (hashes.lot < low + size)
    query, distances = bit_text(hashes.rows[key]), hamming(hashes.rows[key], hashes.rows)
    assert hashes.knn(query, k, where=where) == ranked(distances, k, keep=keep)
    assert hashes.knn(query, k, ids=np.flatnonzero(keep)) == ranked(distances, k, keep=keep)
    assert hashes.within(query, radius, where=where) == ranked(distances, radius=radius, keep=keep)
    assert hashes.neighbors(key, k, where=where) == ranked(distances, k, keep=keep & (np.arange(4000) != key))


@seeded
@given(row=st.integers(0, 99), span=ranges, k=st.integers(1, 60), rerank=st.booleans())
@pytest.mark.partly_long
def test_filtered_weighted_searches_fill_k(learned, row, span, k, rerank):
    low, size = span
    where, keep = {"lot": {"ge": low, "lt": low + size}}, (learned.lot >= low) & (learned.lot < low + size)
    query = learned.Q[row]
    found = keys(learned.search(query, k, where=where, rerank=rerank))
    assert len(found) == len(set(found)) == min(k, keep.sum())
    assert keep[found].all()
    # A selective filter is exact without being asked.
    hits = learned.search(query, k, where=where, rerank=False, exact=size > 40)
    assert hits == ranked(weighted_distances(learned, query), k, keep=keep)


@pytest.mark.parametrize("count", [20, 1500])
def test_a_filter_that_keeps_only_the_farthest_rows(hashes, count):
    farthest = ranked(hamming(hashes.rows[0], hashes.rows))[-count:]
    for k in (10, 30):
        assert hashes.knn(bit_text(hashes.rows[0]), k, where={"id": keys(farthest)}) == farthest[:k]


def test_a_weighted_search_reaches_the_farthest_rows(learned):
    query = learned.Q[0]
    everything = ranked(weighted_distances(learned, query))
    farthest, far_half = everything[-20:], everything[1500:]
    for narrowing in ({"where": {"id": keys(farthest)}}, {"ids": keys(farthest)}):
        assert learned.search(query, 10, rerank=False, **narrowing) == farthest[:10]
        assert sorted(keys(learned.search(query, 30, **narrowing))) == sorted(keys(farthest))
    assert len(set(learned.search(query, 10, where={"id": keys(far_half)}, rerank=False)) & set(far_half)) == 10


def test_ids_and_filters_combine(hashes):
    query, distances = bit_text(hashes.rows[0]), hamming(hashes.rows[0], hashes.rows)
    expected = ranked(distances, 10, keep=(np.arange(4000) % 2 == 0) & (hashes.lot < 99))
    ids = [*range(0, 5000, 2), 0, 0]  # some repeat, and some are not in the table
    assert hashes.knn(query, 10, where={"lot": {"lt": 99}}, ids=ids) == expected
    assert hashes.index.knn(query, 10, where=sql.SQL("lot < 99"), ids=iter(ids)) == expected
    assert hashes.knn(query, 10, ids=[]) == hashes.index.knn(query, 10, where=sql.SQL("true"), ids=set()) == []


@pytest.fixture
def shop(site):
    if not site.db.execute("SELECT to_regclass('shop')")[0][0]:
        site.db.execute(
            """CREATE TABLE shop AS SELECT id, B'00000000'::bit(8) AS code, id * 10 AS stock, id / 10::real AS share,
                (id / 10.0)::real AS rating, (id * 1.25)::numeric(5, 2) AS price, id % 2 = 0 AS sold,
                date '2024-01-01' + id AS day, timestamp '2024-01-01' + id * interval '1 hour' AS seen,
                id * interval '1 minute' AS length, NULLIF(id, 2)::text AS note, ARRAY[id, id + 1] AS tags,
                to_jsonb(id) AS extra, lpad(id::text, 32, '0')::uuid AS token, int2send(id::int2) AS raw
            FROM generate_series(1, 4) AS id"""
        )
        site.db.execute("ALTER TABLE shop ADD PRIMARY KEY (id)")
        site.shop = site.keep(site.create_index("shop", code="code"))
    return site.shop


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({}, [1, 2, 3, 4]),
        ({"stock": 20}, [2]),
        ({"stock": [10, 30, 50]}, [1, 3]),
        ({"stock": []}, []),
        ({"stock": {"in": [10, 40], "ne": 10}}, [4]),
        ({"stock": {"gt": 10, "le": 30}}, [2, 3]),
        ({"stock": {"gte": 20, "lte": 20, "eq": 20}}, [2]),
        ({"stock": {"lt": 20.5, "gt": -(10**30)}}, [1, 2]),
        ({"rating": 0.1}, []),  # as in SQL, where the real nearest to 0.1 is not 0.1
        ({"rating": "0.1"}, [1]),
        ({"share": {"ge": 0.3}, "sold": True}, [4]),
        ({"price": Decimal("2.50")}, [2]),
        ({"day": {"ge": date(2024, 1, 4)}}, [3, 4]),
        ({"seen": {"lt": datetime(2024, 1, 1, 2)}}, [1]),
        ({"note": {"ne": "1"}}, [3, 4]),
        ({"tags": {"has": 3}}, [2, 3]),
        ({"extra": 3}, [3]),
        ({"token": [UUID(int=1), UUID(int=4)]}, [1, 4]),
    ],
    ids=str,
)
@pytest.mark.no_pgvector
def test_operators_and_column_types(shop, where, expected):
    assert keys(shop.knn(ZERO, 10, where=where)) == expected


@pytest.mark.parametrize(
    "where",
    [
        {"stock": np.int16(20)},
        {"stock": np.array([20, 21])},
        {"stock": {20: "twenty"}.keys()},
        {"stock": range(15, 25)},
        {"rating": np.float32(0.2)},
        {"rating": np.array([0.2], np.float32)},
        {"share": {"lt": np.inf}, "id": {2}},
        {"sold": np.True_, "id": (1, 2)},
        {"seen": np.datetime64("2024-01-01T02", "ns")},
        {"day": np.array(["2024-01-03"], "datetime64[D]")},
        {"length": timedelta(minutes=2)},
        {"length": np.timedelta64(120 * 10**9, "ns")},
        {"raw": b"\x00\x02"},
    ],
    ids=str,
)
@pytest.mark.no_pgvector
def test_python_and_numpy_values(shop, where):
    assert keys(shop.index.knn(ZERO, where=where)) == [2]


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ({"stok": 1}, "stok"),
        ({"STOCK": 1}, "STOCK"),
        ({"ctid": "(0,1)"}, "ctid"),
        ({"stok": []}, "stok"),
        ({"stock": {"like": 1}}, "like"),
        ({"stock": {}}, "stock"),
        ({"stock": {"in": 10}}, "stock"),
        ({"stock": {"lt": [10]}}, "single value"),
        ({"stock": None}, "null"),
        ({"stock": [10, None]}, "null"),
        ({"stock": {"lt": None}}, "null"),
        ({"stock": "many"}, "many"),
        ({"stock": {"has": 1}}, "stock.*needs an array"),
        (["stock"], "dict|object"),
        ("stock = 10", "dict|object"),
    ],
    ids=str,
)
@pytest.mark.no_pgvector
def test_a_wrong_filter_is_an_error(shop, where, cause):
    shop.refuses(cause, "knn", ZERO, 10, where=where)
    shop.refuses(cause, "within", ZERO, 0, where=where)


def test_a_wrong_filter_is_an_error_in_every_search(learned):
    for k in (0, 10):
        learned.refuses("colour", "search", learned.Q[0], k, where={"colour": 1})
        learned.refuses("colour", "neighbors", 0, k, where={"colour": 1})
    with pytest.raises(dv.InputError, match="colour"):
        learned.index.search_many(learned.Q[:2], where={"colour": 1})


@pytest.mark.parametrize(
    "narrowing",
    [
        {"where": {"share": np.nan}},
        {"where": {"share": {"lt": Decimal("NaN")}}},
        {"where": {"seen": np.datetime64("NaT", "s")}},
        {"where": {"note": "a\0b"}},
        {"where": {"note": object()}},
        {"where": sql.SQL("stok = 1")},
        {"where": sql.SQL("distance = 0")},
        {"where": sql.SQL("true"), "ids": [1, None]},
        {"ids": [1, None]},
        {"ids": "12"},
        {"ids": 1},
        {"ids": ["one"]},
    ],
)
@pytest.mark.no_pgvector
def test_bad_python_values_are_errors(shop, narrowing):
    with pytest.raises(dv.InputError):
        shop.index.knn(ZERO, **narrowing)


@pytest.mark.no_pgvector
def test_a_null_among_the_ids_is_an_error(shop):
    shop.refuses("null", "knn", ZERO, 10, ids=[1, None])


@pytest.mark.no_pgvector
def test_names_and_values_stay_text(site):
    table = site.new_name()
    site.db.ingest(table, codes=np.zeros((len(AWKWARD), 1), np.uint8), columns=dict.fromkeys(AWKWARD, AWKWARD))
    index = site.create_index(table, code="code")
    for key, text in enumerate(AWKWARD):
        for value in (text, [text, "other"], {"ge": text, "le": text}):
            assert index.knn(ZERO, 20, where={text: value}) == [(key, 0)]
        condition = sql.SQL("{} = {}").format(sql.Identifier(text), text)
        assert index.index.knn(ZERO, where=condition) == [(key, 0)]
        index.refuses("does not have", "knn", ZERO, 20, where={text + "x": 1})


@pytest.mark.no_pgvector
def test_awkward_keys_stay_text(site):
    table, ids = site.new_name(), [*AWKWARD, "NULL", "", " "]
    site.db.ingest(table, codes=np.zeros((len(ids), 1), np.uint8), ids=ids)
    index = site.create_index(table, code="code")
    for key in ids:
        assert index.knn(ZERO, 20, ids=[key]) == [(key, 0)]
        assert keys(index.knn(ZERO, 20, after=(key, 0))) == sorted(other for other in ids if other > key)


def test_a_composed_condition_serves_every_search(learned):
    condition = sql.SQL("lot % {} = 0 OR label IN (SELECT -1) -- a comment").format(100)
    ids, index, query = np.flatnonzero(learned.lot % 100 == 0), learned.index, learned.Q[0]
    searches = [
        (index.search, query),
        (index.search_many, learned.Q[:3]),
        (index.neighbors, 5),
        (index.knn, oracle.bit_text(learned.rows[0])),
    ]
    for search, argument in searches:
        assert search(argument, 10, where=condition) == search(argument, 10, ids=ids) != search(argument, 10)
