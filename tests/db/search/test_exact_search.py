"""knn and within equal brute force, whichever way the index is arranged."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import bit_text, hamming, ranked
from search_checks import seeded

import dvcsh_pg as dv


def check_queries(index, radii, count=4):
    rng, rows = np.random.default_rng(0), index.rows
    near = [oracle.flipped(rows[rng.integers(len(rows))], flips, rng) for flips in range(count)]
    for query in [*near, 1 - rows[0]]:
        distances = hamming(query, rows)
        for k in (1, 10):
            assert index.knn(bit_text(query), k) == ranked(distances, k)
        for radius in radii:
            assert index.within(bit_text(query), radius) == ranked(distances, radius=radius)


@seeded
@given(key=st.integers(0, 400), flips=st.integers(0, 32), k=st.integers(1, 300), radius=st.integers(0, 24))
@pytest.mark.partly_long
def test_any_query_matches_brute_force(hashes, key, flips, k, radius):
    query = oracle.flipped(hashes.rows[key], flips, np.random.default_rng(key))
    distances = hamming(query, hashes.rows)
    assert hashes.knn(bit_text(query), k) == ranked(distances, k)
    assert hashes.within(bit_text(query), radius) == ranked(distances, radius=radius)
    assert hashes.within(bit_text(query), radius, k) == ranked(distances, k, radius=radius)


@pytest.mark.partly_long(runs=1)
def test_learned_codes_are_searched_exactly_too(learned):
    check_queries(learned, (0, 5, 20))


@pytest.mark.partly_long(runs=1)
def test_many_rows_that_share_few_codes(site):
    index = site.of_codes(oracle.clustered_codes(20_000, 64, clusters=10, noise=0))
    query, expected = bit_text(index.rows[0]), ranked(hamming(index.rows[0], index.rows))
    for k in (0, 1, 1001, 10_000, 20_001):
        assert index.knn(query, k) == expected[:k]
    assert index.within(query, 0) == [hit for hit in expected if hit[1] == 0]


@pytest.mark.parametrize("k", [0, 1001, 10_000])
@pytest.mark.partly_long
def test_k_from_none_to_more_than_the_table(hashes, k):
    assert hashes.knn(bit_text(hashes.rows[0]), k) == ranked(hamming(hashes.rows[0], hashes.rows), k)


@pytest.mark.parametrize("layout", ["cells", "parts"])
@pytest.mark.partly_long
def test_a_radius_is_inclusive_and_has_no_cap(site, layout):
    rng = np.random.default_rng(0)
    rows = (oracle.clustered_codes if layout == "cells" else oracle.uniform_codes)(6001, 64)
    # The near rows come after the build, so that they have no say in the layout.
    index = site.of_codes(rows[:3000])
    assert getattr(index.index.status(), layout)
    query = 1 - rows[0]
    rows[3000:] = [oracle.flipped(query, flips, rng) for flips in [5, *rng.integers(0, 5, 3000)]]
    site.db.ingest(index.table, codes=dv.bits.pack(rows[3000:]), ids=range(3000, 6001))
    for radius, count in ((4, 3000), (5, 3001), (2**31 - 1, len(rows))):
        hits = index.within(bit_text(query), radius)
        assert len(hits) == count
        assert hits == ranked(hamming(query, rows), radius=radius)


@pytest.mark.parametrize("n_bits", [1, 12, 48, 65, 576, 4096])
@pytest.mark.parametrize("make", [oracle.uniform_codes, oracle.clustered_codes])
@pytest.mark.partly_long
def test_widths(site, make, n_bits):
    check_queries(site.of_codes(make(1500 if n_bits < 1000 else 200, n_bits)), (0, 3, n_bits // 8), count=3)


@pytest.mark.parametrize("skew", ["constant half", "constant alternate bits", "mostly zeros"])
@pytest.mark.partly_long
def test_skewed_hashes(site, skew):
    rows = oracle.uniform_codes(5000, 64)
    if skew == "mostly zeros":
        rows &= oracle.uniform_codes(5000, 64, seed=1) & oracle.uniform_codes(5000, 64, seed=2)
    else:
        rows[:, slice(32) if skew == "constant half" else slice(None, None, 2)] = 1
    check_queries(site.of_codes(rows), (0, 1, 3, 6, 9), count=7)


@pytest.mark.parametrize("n_bits", [64, 256])
@pytest.mark.partly_long(runs=1)
def test_differences_spread_evenly_over_the_parts(site, n_bits):
    """The hardest rows for multi-index hashing, in a table so large that look-ups beat a scan."""
    rows = oracle.uniform_codes(20_000, n_bits)
    query, parts = rows[0].copy(), n_bits // 16
    order = np.arange(n_bits).reshape(parts, 16).T.ravel()
    for key, (flips, first) in enumerate(np.ndindex(3 * parts, parts)):
        rows[key] = query ^ np.isin(np.arange(n_bits), order[first : first + flips])
    index, distances = site.of_codes(rows), hamming(query, rows)
    assert index.index.status().parts
    for radius in range(0, 3 * parts, n_bits // 64):
        assert index.within(bit_text(query), radius) == ranked(distances, radius=radius)
        assert index.knn(bit_text(query), parts * radius + 1) == ranked(distances, parts * radius + 1)


def test_a_single_row(site):
    index = site.of_codes(oracle.uniform_codes(1, 64))
    assert index.knn(bit_text(1 - index.rows[0]), 5) == [(0, 64)]
    assert index.neighbors(0, 5) == []


def test_neighbors_leaves_out_the_row_but_not_its_copies(hashes):
    expected = ranked(hamming(hashes.rows[0], hashes.rows), 10, keep=np.arange(4000) != 0)
    assert expected[0][1] == 0
    assert hashes.neighbors(0, 10) == expected
    hashes.refuses("no row with key 4000", "neighbors", 4000, 10)


def test_search_and_search_many_take_codes(hashes):
    expected = [ranked(hamming(row, hashes.rows), 7) for row in hashes.rows[:5]]
    assert hashes.index.search(bit_text(hashes.rows[0]), 7) == expected[0]
    assert hashes.index.search_many(dv.bits.pack(hashes.rows[:5]), 7) == expected
    assert hashes.index.search_many(map(bit_text, hashes.rows[:5]), 7) == expected
    with pytest.raises(dv.InputError, match="no vectors"):
        hashes.index.search(bit_text(hashes.rows[0]), rerank=True)


@pytest.mark.parametrize("length", [0, 1, 63, 65, 128])
@pytest.mark.parametrize("function", ["knn", "within"])
def test_a_query_is_never_padded_or_cut(hashes, function, length):
    hashes.refuses(f"64 bits, got .*{length}", function, "1" * length, 3)
    with pytest.raises(dv.InputError, match=f"64 bits, got {length}"):
        hashes.db.execute(f"SELECT * FROM {hashes.name}.{function}(B'{'1' * length}', 0)")


@pytest.mark.parametrize("function", ["knn", "within", "neighbors"])
def test_a_null_query_returns_no_rows(hashes, function):
    assert getattr(hashes, function)(None, 10) == []


def test_bad_bounds_are_errors(hashes):
    for k in (-1, None, 1_000_001):
        hashes.refuses("k must", "knn", "0" * 64, k)
    for radius in (-1, None):
        hashes.refuses("radius must", "within", "0" * 64, radius)
    hashes.refuses("k must", "within", "0" * 64, 3, -1)


def own_codes(site, column_type, values):
    table = site.new_name()
    site.db.execute(f"CREATE TABLE {table} (id serial PRIMARY KEY, hash {column_type})")
    for value in values:
        site.db.execute(f"INSERT INTO {table} (hash) VALUES ($1)", str(value))
    return site.create_index(table, code="hash")


def test_bigint_codes_keep_all_64_bits(site):
    stored = [0, 2**63 - 1, -(2**63), -1]
    index = own_codes(site, "bigint", stored)
    for query in (0, 2**63 - 1, 2**63, 2**64 - 1, -1, -(2**63)):
        expected = ranked(np.array([((query ^ code) % 2**64).bit_count() for code in stored]), ids=[1, 2, 3, 4])
        assert index.knn(query, 4) == expected
        assert index.knn(f"{query % 2**64:064b}", 4) == expected
        assert site.db.execute(f"SELECT * FROM {index.name}.knn({query})") == expected
    assert site.db.execute(f"SELECT h.* FROM {index.table}, {index.name}.within(hash, 0) AS h ORDER BY 1") == [
        (key, 0) for key in (1, 2, 3, 4)
    ]
    for query in (2**64, -(2**63) - 1):
        index.refuses("64 bits", "knn", query, 4)


@pytest.mark.no_pgvector
def test_hex_codes_keep_leading_zeros_in_either_case(site):
    index = own_codes(site, "text", ["00f", "00F", "f00", "000", "010"])
    for query in ("00f", "00F", "000000001111"):
        assert index.knn(query, 5) == [(1, 0), (2, 0), (4, 4), (5, 5), (3, 8)]
    assert index.within("010", 0) == [(5, 0)]
    for query in ("f", "000f"):
        index.refuses("12 bits", "knn", query, 5)
    index.refuses("hex", "knn", "00g", 5)


@pytest.mark.no_pgvector
def test_bytea_codes(site):
    index = own_codes(site, "bytea", [r"\x0001", r"\x8001", r"\xffff"])
    expected = [(1, 0), (2, 1), (3, 15)]
    assert index.index.knn(b"\x00\x01") == index.in_sql("knn", r"\x0001") == expected
    assert site.db.execute(f"SELECT * FROM {index.name}.knn($1)", b"\x00\x01") == expected
    with pytest.raises(dv.InputError, match="16 bits, got 8"):
        site.db.execute(f"SELECT * FROM {index.name}.knn($1)", b"\x01")


@pytest.mark.parametrize("column_type", ["bigint", "bytea", "text", "bit(64)"])
@pytest.mark.no_pgvector
@pytest.mark.partly_long
def test_text_means_the_same_code_in_python_and_sql(site, column_type):
    numbers = [0x1234567890123456, 1234567890123456, 0x1234567890123E45, 0xB000000000000001, 7]
    form = {"bytea": "\\x{:016x}", "text": "{:016x}", "bit(64)": "{:064b}"}.get(column_type)
    index = own_codes(site, column_type, [form.format(n) if form else (n + 2**63) % 2**64 - 2**63 for n in numbers])
    for key, number in enumerate(numbers, 1):
        texts = [f"{number:064b}", f"b{number:064b}", *(f"{mark}{number:016X}" for mark in ("0x", "\\x", "x"))]
        if form or key > 2:
            texts.append(f"{number:016x}")
        if not form:
            texts += [f"+{number}", *([str(number)] if key != 2 else [])]
        for text in texts:
            assert index.within(text, 0) == [(key, 0)], text
    for text in ("abcdefab", "0xff", "1e3", "", "0x", "2" * 64):
        index.refuses("64 bits|0 and 1", "knn", text, 1)
    if not form:
        assert index.within(str(numbers[3] - 2**64), 0) == [(4, 0)]
        index.refuses("hex or decimal", "knn", "1234567890123456", 1)


@pytest.mark.no_pgvector
def test_ties_between_text_keys_break_by_code_point(site):
    table, ids = site.new_name(), ["b", "B", "a", "é", "Z", "_", "10", "9"]
    site.db.ingest(table, codes=np.zeros((8, 1), np.uint8), ids=ids)
    assert site.create_index(table, code="code").knn("0" * 8, 8) == [(key, 0) for key in sorted(ids)]
