"""Pages cover every row once."""

import itertools
from functools import partial

import numpy as np
import oracle
import psycopg
import pytest
from oracle import bit_text, hamming, ranked
from search_checks import all_pages, keys, weighted_distances

import dvcsh_pg as dv


@pytest.mark.partly_long
def test_exact_pages_add_up_to_the_whole_answer(hashes):
    query, distances = bit_text(hashes.rows[0]), hamming(hashes.rows[0], hashes.rows)
    assert all_pages(partial(hashes.knn, query, 900), 4000) == ranked(distances)
    assert all_pages(partial(hashes.within, query, 6, 7), 4000) == ranked(distances, radius=6)
    filtered = partial(hashes.knn, query, 7, where={"lot": {"lt": 50}})
    assert all_pages(filtered, 4000) == ranked(distances, keep=hashes.lot < 50)


def test_exact_weighted_pages_are_in_order(learned):
    search = partial(learned.search, learned.Q[0], 700, exact=True, rerank=False)
    assert all_pages(search, 3000) == ranked(weighted_distances(learned, learned.Q[0]))


@pytest.mark.parametrize("options", [{}, {"probes": 1}, {"rerank": True}, {"where": {"lot": {"lt": 1500}}}], ids=str)
@pytest.mark.partly_long
def test_approximate_pages_have_no_gap_or_repeat(learned, options):
    expected = np.flatnonzero(learned.lot < (1500 if "where" in options else 3000)).tolist()
    assert sorted(keys(all_pages(partial(learned.index.search, learned.Q[0], 450, **options), 3000))) == expected


@pytest.mark.parametrize("probes", [None, 1])
@pytest.mark.partly_long
def test_small_pages_repeat_nothing_and_miss_no_near_row(learned, probes):
    query = learned.Q[2]
    found = keys(all_pages(partial(learned.search, query, 10, probes=probes), 150))
    assert len(set(found)) == len(found) == 160
    assert set(keys(learned.search(query, 5, exact=True))) <= set(found)


def test_pages_of_neighbors_leave_the_row_out(learned):
    found = keys(all_pages(partial(learned.neighbors, 3, 6, ids=range(20)), 20))
    assert sorted(found) == [key for key in range(20) if key != 3]


def test_a_page_follows_a_row_that_has_been_deleted(site):
    index = site.of_codes(oracle.clustered_codes(200, 16))
    query, expected = bit_text(index.rows[0]), ranked(hamming(index.rows[0], index.rows))
    site.db.execute(f"DELETE FROM {index.table} WHERE id = $1", expected[29][0])
    assert index.knn(query, 10, after=expected[29]) == expected[30:40]


def test_after_takes_a_hit_that_went_through_json_or_numpy(hashes):
    first, second = hashes.knn("0" * 64, 2)
    for after in (list(first), (np.int64(first.id), np.int32(first.distance))):
        assert hashes.index.knn("0" * 64, 1, after=after) == [second]


@pytest.mark.parametrize("after", [5, (5,), (5, None), (None, 5), (5, "far"), [(5, 1), (6, 2)]])
def test_a_bad_after_is_an_error(site, after):
    with pytest.raises(dv.InputError, match="after"):
        site.hashes("cells").index.knn("0" * 64, after=after)


CHANGES = {
    "deleted": "DELETE FROM {} WHERE id = $1",
    "stops matching": "UPDATE {} SET lot = -1 WHERE id = $1",
    "moved": "UPDATE {0} SET embedding = (SELECT embedding FROM {0} WHERE id = ($1 + 1) % 3000) WHERE id = $1",
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("options", [{"rerank": True}, {"candidates": 30}, {"probes": 1}], ids=str)
@pytest.mark.partly_long
def test_a_page_carries_on_when_the_cursors_row_changes(site, options, change):
    learned = site.labelled
    with psycopg.connect(site.db.dsn) as connection, dv.connect(connection) as db:
        index = db.index(learned.name)
        for query, count in itertools.product(learned.Q[:4], (20, 40, 60)):
            search = partial(index.search, query, 20, where={"lot": {"ge": 0}}, **options)
            shown = all_pages(search, count - 1)
            expected = search(after=shown[-1])
            db.execute(CHANGES[change].format(learned.table), shown[-1].id)
            # Rows may come again, but none is passed over.
            later = search(after=shown[-1])
            while not set(keys(expected)) <= set(keys(later)) and (page := search(after=later[-1])):
                later += page
            connection.rollback()
            assert set(keys(expected)) <= set(keys(later))
