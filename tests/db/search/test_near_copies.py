import numpy as np
import oracle
import pytest

pytestmark = [pytest.mark.usefixtures("brief_calibration"), pytest.mark.long]


@pytest.mark.no_pgvector
@pytest.mark.parametrize("metric", ["cosine", "l2"])
def test_near_copies_in_the_table_do_not_make_the_defaults_too_low(db, metric):
    rng = np.random.default_rng(0)
    originals, queries = np.split(rng.normal(size=(600, 32)).astype(np.float32), [300])
    X = np.repeat(originals, 20, axis=0) + 0.15 * rng.normal(size=(6000, 32)).astype(np.float32)
    db.ingest("items", X)
    index = db.create_index("ix", table="items", vector="embedding", n_bits=256, metric=metric)
    found = [
        len({hit.id for hit in hits} & set(np.argsort(oracle.true_distances(query, X, metric))[:10]))
        for query, hits in zip(queries, index.search_many(queries), strict=True)
    ]
    assert np.mean(found) >= 9


@pytest.mark.no_pgvector
def test_with_labels_near_copies_do_not_make_the_defaults_too_high(db):
    rng = np.random.default_rng(0)
    X, y = oracle.labelled_vectors(3000, spread=1.5)
    rows = np.arange(24_000) % 1000
    shares = rng.random((len(rows), 1), np.float32) / 4
    db.ingest("items", (1 - shares) * X[rows] + shares * X[rng.integers(3000, size=len(rows))], labels=y[rows])
    index = db.create_index("ix", table="items", vector="embedding", labels="label")
    assert index.status().probes <= 16


@pytest.mark.no_pgvector
def test_a_stored_row_finds_itself_among_more_rows_with_its_code_than_there_are_candidates(db):
    X, _ = oracle.labelled_vectors(5000)
    X[-120:] += 1000
    db.ingest("items", X)
    index = db.create_index("ix", table="items", vector="embedding", metric="l2", model="lsh", n_bits=256)
    assert index.status().candidates < 120
    assert [hits[0].id for hits in index.search_many(X[-120:], 1)] == list(range(4880, 5000))
