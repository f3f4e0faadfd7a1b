"""Vectors whose squares lie outside the range of float32."""

import numpy as np
import oracle
import pytest

import dvcsh_pg as dv

pytestmark = pytest.mark.usefixtures("token_training", "brief_calibration")
SCALES = np.repeat([1, 1e20, 1e-25, 1e-21, 1e30, 1e-36], 5)[:, None]
X = (oracle.labelled_vectors(len(SCALES))[0] * SCALES).astype(np.float32)
MODEL = dv.DVCSH(n_bits=32, random_state=0).fit(oracle.labelled_vectors(200)[0])


def indexed(site, column_type, rows, **options):
    table = site.new_name()
    site.db.execute(f"CREATE TABLE {table} (id integer PRIMARY KEY, embedding {column_type})")
    texts = ["{" + ",".join(map(repr, row)) + "}" for row in rows.tolist()]
    site.db.execute(
        f"INSERT INTO {table} SELECT n - 1, row::float8[] FROM unnest($1::text[]) WITH ORDINALITY AS t (row, n)",
        texts,
    )
    return site.create_index(table, vector="embedding", **{"model": MODEL, **options})


def assert_true_distances(hits, query, rows, metric):
    keys, distances = map(list, zip(*hits, strict=True))
    assert distances == sorted(distances)
    expected = oracle.true_distances(query, rows[keys], metric)
    assert distances == pytest.approx(expected, rel=1e-4, abs={"cosine": 1e-6, "l2": 1e-45, "ip": 0}[metric])


@pytest.mark.parametrize("metric", ["cosine", "l2", "ip"])
@pytest.mark.parametrize("column_type", ["real[]", "float8[]", "vector(16)", "halfvec(16)"])
@pytest.mark.partly_long
def test_extreme_rows_and_queries_get_their_true_distances(site, column_type, metric):
    if "vec" in column_type and not site.can_encode:
        return
    rows = oracle.labelled_vectors(len(X))[0].astype(np.float16) if "half" in column_type else X
    index, places = indexed(site, column_type, rows, metric=metric), range(0, len(X), 5)
    for place, batched in zip(places, index.index.search_many(X[places], len(X)), strict=True):
        hits = index.search(X[place], len(X))
        assert len(hits) == len(X)
        assert hits == batched
        assert_true_distances(hits, X[place], rows, metric)
        assert_true_distances(index.neighbors(place, len(X)), rows[place], rows, metric)


@pytest.mark.parametrize("metric", ["cosine", "l2", "ip"])
@pytest.mark.partly_long
def test_float8_values_too_small_for_real(site, metric):
    rows = X[:12].astype(float)
    rows[:, :3] = 1e-60, -1e-200, 5e-324
    index = indexed(site, "float8[]", rows, metric=metric)
    assert_true_distances(index.neighbors(0, 20), rows[0], rows, metric)
    assert_true_distances(index.index.search(rows[1], 20), rows[1], rows, metric)
    if site.can_encode:
        for cast in ("text", "float8[]", "numeric[]"):
            text = "{" + ",".join(map(repr, rows[1].tolist())) + "}"
            hits = site.db.execute(f"SELECT * FROM {index.name}.search($1::{cast}, 20)", text)
            assert_true_distances(hits, rows[1], rows, metric)


@pytest.mark.no_pgvector
def test_rows_can_be_added_to_a_table_with_tiny_values(site):
    table = site.new_name()
    site.db.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, embedding float8[])")
    site.db.execute(f"INSERT INTO {table} VALUES (0, '{{1e-60, 1}}')")
    site.db.ingest(table, [[1, 2]], ids=[1])
    assert site.db.execute(f"SELECT count(*) FROM {table}") == [(2,)]


@pytest.mark.pgvector
@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.partly_long
def test_sql_encodes_and_weighs_extreme_rows_as_numpy_does(site, labelled, normalize):
    if not site.can_encode:
        return
    vectors, labels = oracle.labelled_vectors(200)
    model = dv.DVCSH(n_bits=32, normalize=normalize, random_state=0).fit(vectors, labels if labelled else None)
    index = indexed(site, "real[]", X, model=model)
    for query, expected in zip(X, index.model.distances(X, index.model.transform(X)), strict=True):
        call = f"SELECT * FROM {index.name}.search($1, {len(X)}, rerank => false)"
        assert site.db.execute(call, str(query.tolist())) == oracle.ranked(expected)


@pytest.mark.parametrize("scale", [1e20, 1e-25])
@pytest.mark.parametrize("metric", ["cosine", "l2", "ip"])
@pytest.mark.pgvector
@pytest.mark.partly_long(runs=2)
def test_an_index_trained_on_extreme_rows_finds_the_nearest(site, metric, scale):
    rows = oracle.labelled_vectors(300)[0] * np.float32(scale)
    index = site.of_vectors(rows, metric=metric, n_bits=64)
    for query in rows[:5]:
        assert index.index.search(query, 1)[0].id == oracle.true_distances(query, rows, metric).argmin()
