from itertools import islice

import numpy as np
import oracle
import psycopg
import pytest
from psycopg import sql

import dvcsh_pg as dv


def with_near_copies(rows):
    rng = np.random.default_rng(0)
    for key in range(1, len(rows), 3):
        rows[key] = oracle.flipped(rows[rng.integers(key)], rng.integers(7), rng)
    return rows


@pytest.mark.parametrize(
    ("rows", "radii"),
    [
        (oracle.uniform_codes(600, 64), (0, 1, 4, 9)),
        (oracle.clustered_codes(400, 65), (0, 4)),
        (oracle.uniform_codes(500, 64) | (np.arange(64) < 40), (2, 5)),
        (oracle.uniform_codes(600, 12), (1, 2)),
        (oracle.uniform_codes(200, 576), (3, 31)),
        (oracle.uniform_codes(20, 4), (3, 4, 2**31 - 1)),
        (oracle.uniform_codes(1, 64), (0, 64)),
    ],
    ids=["uniform", "clustered", "constant bits", "narrow", "wide", "all pairs", "one row"],
)
@pytest.mark.partly_long(runs=4)
def test_pairs_and_groups_match_brute_force(site, rows, radii):
    rows = with_near_copies(rows.copy())
    index = site.of_codes(rows).index
    for radius in radii:
        pairs, groups = oracle.near_pairs(rows, radius), oracle.near_groups(rows, radius)
        assert sorted(index.duplicates(radius)) == pairs
        assert list(index.duplicates(radius, groups=True)) == groups
        assert site.db.execute(f"SELECT * FROM {index.name}.duplicates({radius}) ORDER BY 1, 2") == pairs
        assert [ids for (ids,) in site.db.execute(f"SELECT * FROM {index.name}.duplicate_groups({radius})")] == groups


@pytest.mark.no_pgvector
@pytest.mark.parametrize("radius", [0, 3, 12])
@pytest.mark.partly_long(runs=1)
def test_pairs_among_some_rows_and_between_two_sets(site, radius):
    rows = with_near_copies(oracle.clustered_codes(500, 64))
    lot = np.random.default_rng(1).permutation(500)
    rows[lot % 50 < 3] = rows[lot == 0]  # equal codes, on either side and on both
    index = site.of_codes(rows, lot=lot).index
    for first, second in [
        *(((0, 300), None), ((0, 0), None), ((0, 250), (250, 500)), ((0, 300), (200, 500)), ((0, 500), (0, 2))),
        *(((0, 3), (0, 500)), ((0, 3), (2, 450)), ((1, 3), (50, 52)), ((0, 9), (0, 0))),
    ]:
        masks = [(lot >= low) & (lot < high) for low, high in (first, second or first)]
        pairs, groups = oracle.pairs_between(rows, radius, *masks)
        spans = dict(zip(("where", "against"), filter(None, (first, second)), strict=False))
        for options in (
            {name: {"lot": {"ge": low, "lt": high}} for name, (low, high) in spans.items()},
            {name: sql.SQL("lot >= {} AND lot < {}").format(*span) for name, span in spans.items()},
            {name: np.flatnonzero(mask) for name, mask, _ in zip(("ids", "against_ids"), masks, spans, strict=False)},
        ):
            assert sorted(index.duplicates(radius, **options)) == pairs, options
            assert list(index.duplicates(radius, groups=True, **options)) == groups, options
    assert sorted(index.duplicates(radius, against={})) == oracle.near_pairs(rows, radius)
    even = np.arange(500) % 2 == 0
    options = {"where": {"lot": [0, 1, 2]}, "against": {"lot": {"ge": 1}}, "against_ids": np.flatnonzero(even)}
    assert (
        sorted(index.duplicates(radius, **options)) == oracle.pairs_between(rows, radius, lot < 3, even & (lot > 0))[0]
    )


@pytest.mark.no_pgvector
def test_a_few_rows_find_their_partners_through_the_index(site):
    name = site.hashes("parts").name
    read = f"""SELECT sum(pg_stat_get_xact_tuples_returned(oid))::int FROM pg_class
        WHERE relnamespace = '{name}'::regnamespace AND relname ~ '^codes'"""
    with psycopg.connect(site.db.dsn) as connection:
        assert connection.execute(f"""SELECT FROM {name}.duplicates(2, '{{"id": [0, 1]}}', '{{}}')""").fetchall()
        assert connection.execute(read).fetchone()[0] < 400


@pytest.mark.no_pgvector
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": {"colour": 1}}, "colour"),
        ({"where": {"lot": []}, "against": {"colour": 1}}, "colour"),
        ({"against": "lot = 1"}, "against must be a dict"),
        ({"against_ids": 1}, "against_ids must be a collection"),
        ({"ids": [None]}, "null"),
    ],
    ids=str,
)
def test_a_wrong_choice_of_rows_is_an_error(site, options, cause):
    with pytest.raises(dv.InputError, match=cause):
        list(site.hashes("parts").index.duplicates(1, **options))


@pytest.mark.partly_long(runs=1)
def test_learned_codes_have_duplicates_too(site):
    learned = site.unlabelled
    pairs = sorted(pair for pair in learned.index.duplicates(5) if pair.other < 1000)
    assert pairs == oracle.near_pairs(learned.rows[:1000], 5) != []


@pytest.mark.no_pgvector
@pytest.mark.long
def test_blank_photos_are_one_group_and_their_pairs_stream(site):
    rows, rng = np.zeros((100_000, 64), np.uint8), np.random.default_rng(0)
    rows[:2000] = [oracle.flipped(rows[-1], 2, rng) for _ in range(2000)]
    index = site.of_codes(rows).index
    assert list(index.duplicates(2, groups=True)) == [list(range(100_000))]
    assert len(set(islice(index.duplicates(0), 15_000))) == 15_000


@pytest.mark.parametrize("autocommit", [True, False])
def test_the_callers_connection_stays_usable_between_pairs(site, autocommit):
    hashes = site.hashes("parts")
    with psycopg.connect(site.db.dsn, autocommit=autocommit) as connection:
        index = dv.connect(connection).index(hashes.name)
        pairs = index.duplicates(2)
        for pair in islice(pairs, 3):
            assert (pair.other, pair.distance) in index.within(oracle.bit_text(hashes.rows[pair.id]), 2)
        pairs.close()
        assert connection.execute("SELECT name FROM pg_cursors WHERE name <> ''").fetchall() == []


@pytest.mark.no_pgvector
def test_keys_of_several_columns(site):
    table = site.new_name()
    site.db.execute(f"CREATE TABLE {table} (shelf text, place int, code bit(4), PRIMARY KEY (shelf, place))")
    site.db.execute(
        f"INSERT INTO {table} VALUES ('b', 1, '0000'), ('a', 2, '0001'), ('a', 1, '0001'), ('c', 1, '1110')"
    )
    index = site.create_index(table, code="code").index
    a1, a2, b1 = ("a", 1), ("a", 2), ("b", 1)
    assert sorted(index.duplicates(1)) == [(a1, a2, 0), (a1, b1, 1), (a2, b1, 1)]
    assert list(index.duplicates(1, groups=True)) == [[a1, a2, b1]]
    assert sorted(index.duplicates(1, where={"shelf": "b"}, against={})) == [(b1, a1, 1), (b1, a2, 1)]
    assert list(index.duplicates(1, where={"place": 1}, ids=[a1, a2, b1])) == [(a1, b1, 1)]


@pytest.mark.parametrize("radius", [-1, None])
def test_a_bad_radius_is_an_error(site, radius):
    index = site.hashes("parts").index
    with pytest.raises(dv.InputError, match="radius"):
        index.duplicates(radius)
    for function in ("duplicates", "duplicate_groups"):
        with pytest.raises(dv.InputError, match="radius"):
            site.db.execute(f"SELECT * FROM {index.name}.{function}($1)", radius)
