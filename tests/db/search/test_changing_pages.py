"""Pages lose no row when the table or the model changes between them."""

from functools import partial

import numpy as np
import oracle
import psycopg
import pytest
from live_table import Items, model, vector
from search_checks import keys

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
