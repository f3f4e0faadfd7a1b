"""What pages promise when the table or the model changes between them."""

from functools import partial

import numpy as np
import oracle
import psycopg
import pytest
from live_table import Items, model, vector
from search_checks import all_pages, keys

import dvcsh_pg as dv

pytestmark = pytest.mark.no_pgvector

X, _ = oracle.labelled_vectors(620)


def test_rows_come_and_go_between_reranked_pages(db, dsn, brief_calibration):
    db.ingest("items", X[:600], ids=range(600))
    db.create_index("ix", table="items", vector="embedding", model="lsh", n_bits=48)
    with psycopg.connect(dsn) as connection, dv.connect(connection) as own:
        index, passed_over = own.index("ix"), 0
        for query in X[600:603]:
            search = partial(index.search, query, 10, candidates=20)
            first = search()
            second = search(after=first[-1])
            passed_over += second[0].distance < first[-1].distance
            for change in ("cursor", "page", "arrival"):
                if change == "arrival":
                    own.ingest("items", query[None], ids=[600])
                else:
                    own.execute("DELETE FROM items WHERE id = ANY ($1)", keys(first[-1 if change == "cursor" else 0 :]))
                later = search(after=first[-1])
                while len(later) < 60 and not set(keys(second)) <= set(keys(later)):
                    later += search(after=later[-1])
                connection.rollback()
                assert set(keys(second)) <= set(keys(later)), change
    assert passed_over


@pytest.mark.partly_long
@pytest.mark.parametrize("options", [{"rerank": False, "probes": 1}, {"candidates": 8}], ids=str)
def test_no_row_beyond_a_cursor_is_lost(db, dsn, brief_calibration, options):
    # Short codes and little effort, so that each search misses many rows.
    db.ingest("items", X[:150], ids=range(150))
    db.create_index("ix", table="items", vector="embedding", model="lsh", n_bits=16)
    rng = np.random.default_rng(0)
    with psycopg.connect(dsn) as connection, dv.connect(connection) as own:
        index = own.index("ix")
        for k in (1, 2, 3):
            assert sorted(keys(all_pages(partial(index.search, X[600], k, ids=range(40), **options), 40))) == [
                *range(40)
            ]
        for query, (arrivals, departures) in zip(
            X[600:], [(0, 3), (0, 6), (1, 0), (3, 0), (9, 0), (2, 2)] * 2, strict=False
        ):
            search = partial(index.search, query, 6, **options)
            unchanged = all_pages(search, 150)
            assert sorted(keys(unchanged)) == [*range(150)]
            shown = unchanged[:12]
            gone = rng.choice(keys(shown), departures, replace=False).tolist()
            own.execute("DELETE FROM items WHERE id = ANY ($1)", gone)
            if arrivals:
                own.ingest("items", X[keys(shown[:arrivals])], ids=range(1000, 1000 + arrivals))
                index.sync()
            later = search(after=shown[-1])
            while len(later) < 300 and (page := search(after=later[-1])):
                later += page
            connection.rollback()
            assert len(later) < 200
            beyond = [hit for hit in unchanged[12:] if hit[::-1] > shown[-1][::-1]]
            assert set(keys(beyond)) <= set(keys(later))
            assert shown[-1][::-1] == max(hit[::-1] for hit in shown)


def test_pages_go_on_while_a_near_row_arrives_before_each(db, brief_calibration):
    db.ingest("items", X[:150], ids=range(150))
    index = db.create_index("ix", table="items", vector="embedding", model="lsh", n_bits=16)
    search = partial(index.search, X[600], 6, candidates=8)
    page = search()
    for key in range(1000, 1012):
        db.ingest("items", X[[page[0].id % 1000]], ids=[key])
        cursor, page = page[-1], search(after=page[-1])
        assert len(page) == 6 and page[-1][::-1] > cursor[::-1]


def test_a_cursor_of_another_model_is_refused(db):
    index = Items(db).index()
    search = partial(index.search, vector(1), 10, rerank=False, exact=True)
    first = search()
    rest = search(after=first[-1])
    # A row that has changed keeps its cursor's place.
    db.execute("UPDATE items SET v = $1 WHERE id = $2", (-np.array(vector(1))).tolist(), first[-1].id)
    index.sync()
    assert search(after=first[-1]) == rest
    index.rebuild(model=model(1, n_bits=200), force=True)
    with pytest.raises(dv.Error, match="after a rebuild"):
        search(after=rest[-1])
