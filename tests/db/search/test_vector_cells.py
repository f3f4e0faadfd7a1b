"""Cells of vectors, which an index without labels gets where the database can encode."""

import numpy as np
import oracle
import pytest
from oracle import hamming, ranked, true_distances

import dvcsh_pg as dv
from dvcsh_pg.db.layouts import tree

pytestmark = [pytest.mark.pgvector, pytest.mark.usefixtures("brief_calibration")]

ROWS = 4000


@pytest.fixture(autouse=True)
def _encodes(site):
    if not site.can_encode:
        pytest.skip("needs pgvector 0.7")


def vectors(rows=ROWS + 300, dimensions=41):
    """Rows of uneven length near a space of fewer dimensions, as embeddings are."""
    rng = np.random.default_rng(0)
    X = oracle.labelled_vectors(rows, 12, classes=20)[0] @ rng.normal(size=(12, dimensions))
    return ((X + 1 + 0.5 * rng.normal(size=X.shape)) * rng.uniform(0.7, 1.4, (rows, 1))).astype(np.float32)


def setting(built, name):
    return built.db.execute(f"SELECT {name} FROM {built.name}.generations WHERE state = 'current'")[0][0]


def recall(index, queries, X, k=10, metric="cosine", keep=True, **options):
    found = index.search_many(queries, k, **options)
    best = ([key for key, _ in ranked(true_distances(query, X, metric), k, keep=keep)] for query in queries)
    return np.mean([np.isin(keys, [hit.id for hit in hits]) for keys, hits in zip(best, found, strict=True)])


def insert(built, X, first_key):
    """Through the triggers, which place a row in SQL."""
    built.db.execute(
        f"INSERT INTO {built.table} (id, embedding) "
        "SELECT $2::integer + n - 1, v::vector FROM unnest($1::text[]) WITH ORDINALITY AS r (v, n)",
        [str(row.tolist()) for row in X],
        first_key,
    )


@pytest.mark.parametrize(
    ("metric", "fanout", "scale", "offset"),
    [("cosine", 64, 1, 0), ("cosine", 3, 1e-20, 0), ("l2", 5, 1e6, 1e9), ("ip", 5, 1, 0)],
)
@pytest.mark.partly_long(runs=1)
def test_the_default_finds_the_true_neighbours(site, monkeypatch, metric, fanout, scale, offset):
    monkeypatch.setattr(tree, "_MAX_FANOUT", fanout)
    X = vectors() * np.float32(scale) + np.float32(offset)
    X, queries = X[:ROWS], X[ROWS:]
    built = site.of_vectors(X[:3400], metric=metric, n_bits=64)
    insert(built, X[3400:], 3400)
    index, status = built.index, built.index.status()
    assert setting(built, "vector_probes") == status.probes < status.cells / 2 and not status.pending
    assert index.verify().ok
    found = recall(index, queries, X, metric=metric)
    assert found >= 0.9 and found == pytest.approx(status.quality["neighbour_recall_reranked"], abs=0.05)
    assert recall(index, queries[:40], X, 100, metric) >= 0.9
    assert recall(index, queries, X, metric=metric, probes=status.cells - 1, candidates=200) >= 0.99
    assert len(built.search(queries[0], 2 * ROWS)) == ROWS
    in_sql = site.db.execute(f"SELECT * FROM {built.name}.search($1::text::vector)", str(queries[0].tolist()))
    assert in_sql == built.search(queries[0], 10)


@pytest.mark.parametrize("metric", ["cosine", "l2"])
@pytest.mark.partly_long(runs=1)
def test_a_stored_row_finds_itself_and_its_near_copies(site, monkeypatch, metric):
    monkeypatch.setattr(tree, "_MAX_FANOUT", 5)
    rng = np.random.default_rng(1)
    X = vectors()
    X[ROWS:-50] = X[:250] + 0.02 * rng.normal(size=X[:250].shape)
    X[-50:] = 10.0 ** rng.integers(-3, 9, (50, 1)) * rng.normal(size=X[-50:].shape)
    built = site.of_vectors(X[:ROWS], metric=metric, n_bits=128)
    insert(built, X[ROWS:], ROWS)
    index, keys = built.index, [*range(0, ROWS, 9), *range(ROWS, len(X))]
    assert index.verify().ok
    for probes in (None, 1, 12):
        assert [hits[0].id for hits in index.search_many(X[keys], 1, probes=probes)] == keys
    assert [index.neighbors(key, 1)[0].id for key in range(250)] == list(range(ROWS, ROWS + 250))
    assert {hits[0].distance for hits in index.search_many(X[keys], 1, rerank=False)} == {0}


@pytest.mark.parametrize("metric", ["cosine", "l2"])
@pytest.mark.long
def test_a_tight_group_far_from_every_centre_gets_more_candidates(site, metric):
    X = vectors(ROWS + 500)
    X[ROWS:] += 8 * X.std()
    built = site.of_vectors(X[:ROWS], columns={"lot": np.ones(ROWS, int)}, metric=metric, n_bits=64)
    site.db.execute(f"ALTER TABLE {built.table} ALTER lot SET DEFAULT 1")
    insert(built, X[ROWS:], ROWS)
    index, keys = built.index, list(range(ROWS, len(X), 10))
    for options in ({}, {"where": {"lot": 1}}):
        assert [hits[0].id for hits in index.search_many(X[keys], 1, **options)] == keys
        assert recall(index, X[keys], X, metric=metric, **options) >= 0.9
    nearest = [ranked(true_distances(X[key], X, metric), 2)[1][0] for key in keys]
    assert np.mean([index.neighbors(key, 1)[0].id for key in keys] == np.array(nearest)) >= 0.9
    hits = built.search(X[ROWS], 10)
    for _ in range(3):
        hits += index.search(X[ROWS], 10, after=hits[-1])
    assert len({hit.id for hit in hits}) == 40

    # A number that the caller gives is kept, and the other rows' searches take the usual one.
    usual = index.status().candidates
    assert recall(index, X[keys], X, metric=metric, candidates=usual) < 0.8
    assert index.search_many(X[:200]) == index.search_many(X[:200], candidates=usual)


@pytest.mark.long
def test_vectors_that_drift_call_for_a_rebuild(site):
    X = vectors(ROWS + 900)
    X[ROWS] *= 1e6
    X[-500:] += 8 * X[:ROWS].std()
    built = site.of_vectors(X[:ROWS], metric="l2", n_bits=64)
    insert(built, X[ROWS:-500], ROWS)
    assert built.index.status().drift < 1.1 and built.index.status().advice == []
    insert(built, X[-500:], len(X) - 500)
    assert built.index.status().advice == ["Rebuild: newer rows differ from those that the build saw."]
    built.index.rebuild()
    assert not built.index.status().needs_rebuild


@pytest.mark.parametrize(("metric", "apart"), [("l2", 300), ("cosine", 100)])
@pytest.mark.long
def test_the_default_grows_until_it_serves_two_tight_groups_far_apart(site, metric, apart):
    X = vectors(2040)
    X += apart * X.std() * np.resize([1, -1], (len(X), 1))
    X, queries = X[:2000], X[2000:]
    index = site.of_vectors(X, metric=metric, n_bits=64).index
    status, keys = index.status(), list(range(0, len(X), 49))
    assert status.advice == [] and status.quality["neighbour_recall_reranked"] >= 0.9
    assert recall(index, queries, X, metric=metric) >= 0.9
    assert [hits[0].id for hits in index.search_many(X[keys], 1)] == keys


@pytest.mark.long
def test_a_small_tight_group_far_from_the_other_rows_is_ranked_by_its_leaves(site):
    X = vectors(12_000)
    X[-450:] += 40 * X.std()
    index, keys = site.of_vectors(X, metric="l2", model="lsh", n_bits=128).index, list(range(len(X) - 450, len(X), 11))
    assert index.status().candidates <= 300
    assert [hits[0].id for hits in index.search_many(X[keys], 1)] == keys
    assert recall(index, X[keys], X, metric="l2") >= 0.95


@pytest.mark.long
def test_a_stored_row_finds_itself_under_a_filter_on_an_included_column(site):
    X = vectors()
    X[ROWS:] = 3 * np.random.default_rng(1).normal(size=X[ROWS:].shape)
    built = site.of_vectors(X[:ROWS], columns={"lot": np.ones(ROWS, int)}, include=["lot"], n_bits=256)
    site.db.execute(f"ALTER TABLE {built.table} ALTER lot SET DEFAULT 1")
    insert(built, X[ROWS:], ROWS)
    keys = [*range(0, ROWS, 9), *range(ROWS, len(X))]
    for probes in (None, 1):
        assert [hits[0].id for hits in built.index.search_many(X[keys], 1, where={"lot": 1}, probes=probes)] == keys


@pytest.mark.long
def test_exact_search_reads_the_models_codes(site, monkeypatch):
    monkeypatch.setattr(tree, "_MAX_FANOUT", 3)
    X, rng = vectors(), np.random.default_rng(0)
    X[ROWS:] = 3 * rng.normal(size=X[ROWS:].shape)
    built = site.of_vectors(X[:ROWS], n_bits=48)
    insert(built, X[ROWS:], ROWS)
    stored = site.db.execute(f"SELECT code::text FROM {built.name}.codes ORDER BY id")
    rows = np.array([oracle.bit_row(code) for (code,) in stored])
    assert (rows != dv.bits.unpack(built.model.transform(X), 48)).mean() < 1e-4
    for key in range(0, len(X), 97):
        query = oracle.flipped(rows[key], key % 7, rng)
        distances, text = hamming(query, rows), oracle.bit_text(query)
        assert built.knn(text, 1 + key % 90) == ranked(distances, 1 + key % 90)
        assert built.within(text, key % 12) == ranked(distances, radius=key % 12)


@pytest.mark.parametrize("options", [{}, {"include": ["lot"]}, {"scope": "lot"}, {"queue": True}])
@pytest.mark.long
def test_filters_pages_writes_and_rebuilds(site, options):
    X, lots = vectors(), np.arange(ROWS) % 20
    X, queries = X[:ROWS], X[ROWS : ROWS + 60]
    built = site.of_vectors(X, columns={"lot": lots}, n_bits=256, **options)
    index = built.index
    for where, keep in (({"lot": 3}, lots == 3), ({"lot": {"ge": 8}}, lots >= 8)):
        assert recall(index, queries, X, keep=keep, where=where) >= 0.9
    hits = index.search(queries[0], 10)
    for _ in range(8):
        hits += index.search(queries[0], 10, after=hits[-1])
    assert len({hit.id for hit in hits}) == 90

    X[:400] = X[-400:] + np.float32(0.3)
    site.db.execute(
        f"UPDATE {built.table} AS t SET embedding = v::vector "
        "FROM unnest($1::text[]) WITH ORDINALITY AS r (v, n) WHERE t.id = n - 1",
        [str(row.tolist()) for row in X[:400]],
    )
    assert recall(index, queries, X, keep=np.arange(ROWS) >= index.status().pending) >= 0.9
    for upkeep in (index.sync, index.rebuild, index.rebuild):
        upkeep()
        assert index.verify().ok and recall(index, queries, X) >= 0.9
        assert site.db.execute(f"SELECT settled FROM {built.name}.intact") == [(True,)]


def test_verify_mends_each_wrong_column(site):
    built = site.of_vectors(vectors(1500), n_bits=32)
    faults = ["cell = (cell + 1) % 5", "cell = -7", "ring = ring + 1", "scale = 2 * scale", "shift = shift + 0.1"]
    for key, fault in enumerate([*faults, "residual = ~residual", "residual = NULL"]):
        site.db.execute(f"UPDATE {built.name}.codes_a SET {fault} WHERE id = {key}")
    assert built.index.verify(repair=True).stale == 7
    assert built.index.verify().ok


def test_a_role_under_row_security_reads_no_midpoint_and_still_finds_its_rows(db, make_role):
    X, lots = vectors(), np.arange(ROWS) % 2
    X, queries = X[:ROWS], X[ROWS : ROWS + 60]
    db.ingest("items", X, columns={"lot": lots})
    index = db.create_index("ix", table="items", vector="embedding", n_bits=256)
    name, dsn = make_role()
    index.grant(name)
    with dv.connect(dsn) as reader:
        with pytest.raises(dv.Error, match="permission denied"):
            reader.execute("SELECT midpoint FROM ix.centres_a")
        db.execute(f"GRANT SELECT ON items TO {name}")
        assert reader.index("ix").search_many(queries) == index.search_many(queries)
        db.execute("ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON items USING (lot = 1)")
        assert reader.execute("SELECT FROM ix.centres_a") == []
        assert recall(reader.index("ix"), queries, X, keep=lots == 1) >= 0.9
