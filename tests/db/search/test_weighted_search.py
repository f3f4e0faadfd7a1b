"""search, neighbors and search_many on an index that has a model."""

import subprocess
import sys

import numpy as np
import oracle
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import ranked, recall, true_distances
from search_checks import keys, seeded, weighted_distances

import dvcsh_pg as dv


@seeded
@given(row=st.integers(0, 99), k=st.integers(0, 200))
@pytest.mark.partly_long
def test_exact_search_matches_brute_force(learned, row, k):
    query = learned.Q[row]
    assert learned.search(query, k, exact=True, rerank=False) == ranked(weighted_distances(learned, query), k)


@seeded
@given(row=st.integers(0, 99), k=st.integers(0, 400), probes=st.none() | st.integers(1, 9))
@pytest.mark.partly_long
def test_any_search_gives_k_rows_in_order_with_their_distances(learned, row, k, probes):
    hits = learned.search(learned.Q[row], k, probes=probes, rerank=False)
    assert len(hits) == k
    assert hits == ranked(weighted_distances(learned, learned.Q[row]), keep=np.isin(np.arange(3000), keys(hits)))


def test_k_beyond_the_table_or_all_probes_read_everything(learned):
    query, expected = learned.Q[0], ranked(weighted_distances(learned, learned.Q[0]))
    assert learned.search(query, 10_000, rerank=False) == expected
    assert learned.search(query, 1001, probes=2**31 - 1, rerank=False) == expected[:1001]
    assert sorted(keys(learned.search(query, 10_000, rerank=True))) == list(range(3000))


def test_distances_equal_the_models(learned):
    expected = learned.model.distances(learned.Q[:100], learned.model.transform(learned.X))
    found = learned.index.search_many(learned.Q[:100], 10, rerank=False)
    agree = [all(row[key] == distance for key, distance in hits) for row, hits in zip(expected, found, strict=True)]
    assert sum(agree) >= 99  # a bit or a weight may lie at a threshold


def test_a_stored_row_is_at_distance_zero_from_its_own_vector(learned):
    for key in range(0, 3000, 60):
        hits = dict(learned.search(learned.X[key], 10, rerank=False))
        assert hits.get(key, max(hits.values())) == 0  # it is missing only if ten others tie with it


# The fewer rows a query has, the more queries it takes to measure their share.
@pytest.mark.parametrize(
    ("kind", "k", "queries"),
    [("unlabelled", 1, 600), ("unlabelled", 10, 300), ("unlabelled", 100, 30), ("labelled", 100, 30)],
)
@pytest.mark.partly_long
def test_the_default_finds_95_percent_of_what_exact_finds(site, kind, k, queries):
    learned = getattr(site, kind)
    found, best = (learned.index.search_many(learned.Q[:queries], k, exact=exact) for exact in (False, True))
    assert np.mean([recall(*pair) for pair in zip(found, best, strict=True)]) >= 0.95


@pytest.mark.no_pgvector
@pytest.mark.parametrize("metric", ["cosine", "l2"])
@pytest.mark.long
def test_with_labels_the_default_keeps_the_precision_and_the_distances_of_exact(site, metric):
    X, y = oracle.labelled_vectors(9000, spread=0.9)
    index = site.of_vectors(X[:8000], y[:8000], labels="label", n_bits=64, metric=metric).index
    precisions, distances = [], []
    for exact in (False, True):
        found = np.array([keys(hits) for hits in index.search_many(X[8000:], exact=exact)])
        precisions.append((y[found] == y[8000:, None]).mean())
        distances.append(np.mean([true_distances(q, X[rows], metric) for q, rows in zip(X[8000:], found, strict=True)]))
    assert precisions[0] >= 0.985 * precisions[1] and distances[0] <= 1.03 * distances[1]


@pytest.mark.no_pgvector
@pytest.mark.long
def test_status_reports_the_probes_and_the_kind_of_similarity(site):
    X, y = oracle.labelled_vectors(3100, spread=0.9)
    index = site.of_vectors(X[:3000], y[:3000], labels="label", n_bits=64).index
    status = index.status()
    assert 1 <= status.probes < status.cells
    for suffix, rerank in (("", False), ("_reranked", True)):
        found = [keys(hits) for hits in index.search_many(X[3000:], rerank=rerank)]
        nearest = [keys(ranked(true_distances(query, X[:3000], "cosine"), 10)) for query in X[3000:]]
        shared = np.mean([np.isin(*pair) for pair in zip(found, nearest, strict=True)])
        assert status.quality[f"neighbour_recall{suffix}"] == pytest.approx(shared, abs=0.1)
        assert status.quality[f"label_precision{suffix}"] == pytest.approx((y[found] == y[3000:, None]).mean(), abs=0.1)


def test_rerank_is_the_default_only_without_labels(site):
    for learned, default in ((site.labelled, False), (site.unlabelled, True)):
        for function, query in ((learned.search, learned.Q[0]), (learned.neighbors, 7)):
            assert function(query, 10) == function(query, 10, rerank=default) != function(query, 10, rerank=not default)


def test_rerank_orders_the_best_candidates(learned):
    query = learned.Q[1]
    candidates = np.isin(np.arange(3000), keys(ranked(weighted_distances(learned, query), 25)))
    expected = ranked(true_distances(query, learned.X, "cosine"), 10, keep=candidates)
    assert keys(learned.search(query, 10, exact=True, candidates=25)) == keys(expected)


@pytest.mark.parametrize("metric", ["cosine", "l2", "ip"])
@pytest.mark.partly_long
def test_metrics(site, metric):
    X = oracle.labelled_vectors(1050)[0] * np.random.default_rng(0).uniform(0.5, 2, (1050, 1)).astype(np.float32)
    index, found = site.of_vectors(X[:1000], metric=metric, n_bits=128), []
    for query in X[1000:]:
        hits, distances = index.search(query, 10), true_distances(query, index.X, metric)
        np.testing.assert_allclose([hit.distance for hit in hits], np.sort(distances[keys(hits)]), rtol=1e-4, atol=1e-5)
        found.append(np.isin(keys(hits), keys(ranked(distances, 10))))
    assert np.mean(found) >= 0.85
    assert keys(index.search(query, 10, candidates=1000)) == keys(ranked(distances, 10))


def test_a_zero_vector_comes_last_by_cosine(site):
    X = oracle.labelled_vectors(30)[0]
    X[3] = 0
    index = site.of_vectors(X, model="lsh", n_bits=16).index
    assert index.search(X[0], 30)[-1].id == 3
    assert len(index.search(X[3], 5)) == 5


@pytest.mark.parametrize("rerank", [False, True])
def test_neighbors_is_a_search_for_the_rows_vector_without_the_row(learned, rerank):
    for key in (0, 1234):
        options = {"exact": True, "rerank": rerank, "candidates": 3000 if rerank else None}
        expected = [hit for hit in learned.search(learned.X[key], 11, **options) if hit.id != key]
        assert learned.neighbors(key, 10, **options) == expected[:10]
        assert len({key, *keys(learned.neighbors(key, 10, rerank=rerank))}) == 11
    learned.refuses("no row with key -1", "neighbors", -1, 10)


@pytest.mark.parametrize(
    "options", [{}, {"rerank": True}, {"exact": True}, {"probes": 2}, {"where": {"label": 3}}, {"ids": [5, 6, 7]}]
)
@pytest.mark.partly_long
def test_search_many_equals_a_loop(learned, options):
    queries = learned.Q[[0, 1, 2, 1]]
    assert learned.index.search_many(queries, 5, **options) == [learned.search(q, 5, **options) for q in queries]


def test_empty_and_oversized_batches(learned):
    assert learned.index.search_many([]) == []
    assert learned.index.search_many(learned.Q[:2], 0) == [[], []]
    with pytest.raises(dv.InputError, match="at most"):
        learned.index.search_many(np.zeros((10_001, 16)))


@pytest.mark.parametrize("queries", [None, 5, "text", np.float32(1), np.zeros(16), [[0] * 16, [0] * 15]])
def test_a_bad_batch_is_refused(site, queries):
    with pytest.raises(dv.InputError):
        site.labelled.index.search_many(queries)


def test_bad_queries_are_refused(learned):
    for query, cause in ((np.ones(15), "16 dimensions, got 15"), ([np.nan] * 16, "NaN"), ([np.inf] * 16, "infinity")):
        with pytest.raises(dv.InputError, match=cause):
            learned.index.search(query)
    assert learned.index.search(None) == learned.neighbors(None, 10) == []


@pytest.mark.parametrize(
    ("name", "value"), [("k", -1), ("k", None), ("k", 1_000_001), ("probes", 0), ("candidates", 0), ("exact", "maybe")]
)
def test_bad_options_are_refused(learned, name, value):
    cause = "maybe" if name == "exact" else f"{name} must"
    learned.refuses(cause, "search", learned.Q[0], **{name: value})
    learned.refuses(cause, "neighbors", 0, **{name: value})


@pytest.mark.usefixtures("token_training")
@pytest.mark.parametrize("method", dv.METHODS)
@pytest.mark.pgvector
@pytest.mark.partly_long(runs=3)
def test_every_method_can_back_an_index(site, method):
    X, y = oracle.labelled_vectors(150, classes=3)
    index = site.of_vectors(X, y, labels="label", model=method, n_bits=12)
    assert (index.model.method, index.model.n_bits) == (method, 12)
    expected = ranked(index.model.distances(X[:1], index.model.transform(X))[0], 20)
    assert index.search(X[0], 20, exact=True, rerank=False) == expected
    if site.can_encode and method not in ("agh", "fasth"):  # SQL cannot run their layers
        call = f"SELECT * FROM {index.name}.search($1, 20, exact => true, rerank => false)"
        assert site.db.execute(call, X[0].tolist()) == expected


def test_a_search_is_one_statement(learned, tmp_path):
    with psycopg.connect(learned.db.dsn, autocommit=True) as connection, open(tmp_path / "trace", "w") as trace:
        index = dv.connect(connection).index(learned.name)
        searches = [lambda: index.search(learned.Q[0]), lambda: index.search_many(learned.Q[:9])]
        for search in 2 * searches:  # the first calls load the model and prepare the statements
            search()
        connection.pgconn.trace(trace.fileno())
        for search in searches:
            search()
        connection.pgconn.untrace()
    messages = (tmp_path / "trace").read_text(errors="replace")
    assert [messages.count(f"\t{kind}") for kind in ("Parse", "Execute", "ReadyForQuery")] == [0, 2, 2]


def test_the_default_search_is_an_index_only_scan(site, admin_dsn):
    learned, plans = site.labelled, []
    dbname = psycopg.conninfo.conninfo_to_dict(site.db.dsn)["dbname"]
    with psycopg.connect(admin_dsn, dbname=dbname, autocommit=True) as connection:
        connection.execute("VACUUM")
        index = dv.connect(connection).index(learned.name)
        index.search(learned.Q[0])
        connection.execute(
            "LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0; SET auto_explain.log_level = notice;"
            "SET auto_explain.log_nested_statements = on; SET auto_explain.log_analyze = on"
        )
        connection.add_notice_handler(lambda notice: plans.extend(notice.message_primary.splitlines()))
        index.search(learned.Q[1])
    scans = [line for line in plans if " Scan " in line and " on codes_" in line and "never executed" not in line]
    assert scans
    assert all("Index Only Scan" in line for line in scans)
    assert not any(f" on {learned.table} " in line and "never executed" not in line for line in plans)


@pytest.mark.no_pgvector
def test_searching_imports_neither_scikit_learn_nor_scipy(site, tmp_path):
    site.labelled.model.save(tmp_path / "model.npz")
    program = """
import sys
import dvcsh_pg as dv

dsn, name, path = sys.argv[1:]
with dv.connect(dsn) as db:
    index, query = db.index(name), [1.0] * 16
    code = dv.load(path).transform([query])[0]
    assert index.search(query) and index.search_many([query], rerank=True) and index.neighbors(1) and index.knn(code)
print(sorted({"sklearn", "scipy"} & set(sys.modules)))
"""
    command = [sys.executable, "-c", program, site.db.dsn, site.labelled.name, tmp_path / "model.npz"]
    assert subprocess.check_output(command, text=True).strip() == "[]"
