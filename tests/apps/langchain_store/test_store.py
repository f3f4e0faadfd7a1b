"""The vector store on a table of its own."""

import asyncio

import numpy as np
import psycopg
import pytest
from langchain_core.documents import Document
from langchain_core.indexing import InMemoryRecordManager, index
from langchain_core.vectorstores import InMemoryVectorStore
from langsmith.utils import tracing_is_enabled
from topics import TopicEmbeddings, distance, documents, nearest

import dvcsh_pg as dv
from dvcsh_pg.langchain import DVCSHVectorStore

EMBEDDINGS = TopicEmbeddings()
DOCUMENTS = documents(160)


@pytest.fixture(scope="module")
def shared_db(cluster):
    with cluster.fresh_dsn(False) as dsn, dv.connect(dsn) as db:
        yield db


@pytest.fixture(scope="module")
def store(shared_db):
    """Trained on a metadata key. Tests leave it as it is."""
    return DVCSHVectorStore.from_documents(
        DOCUMENTS, EMBEDDINGS, connection=shared_db, table="notes", labels="topic", n_bits=32
    )


def test_nothing_is_traced():
    assert not tracing_is_enabled()


def test_the_index_learns_from_a_metadata_key(store, shared_db):
    index = shared_db.index("notes_idx")
    assert index.predict(EMBEDDINGS.embed_query("boats at sea"))[0].label == "boats"
    assert {found.metadata["topic"] for found in store.similarity_search("boats at sea", k=10)} == {"boats"}


def test_scores_are_true_distances_of_the_rows_that_the_codes_choose(store, shared_db):
    scored = store.similarity_search_with_score("cats purr", k=8)
    hits = shared_db.index("notes_idx").search(EMBEDDINGS.embed_query("cats purr"), k=8)
    assert {found.id for found, _ in scored} == {hit.id for hit in hits}
    expected = sorted(distance(EMBEDDINGS, "cats purr", found.page_content) for found, _ in scored)
    assert [score for _, score in scored] == pytest.approx(expected, abs=1e-6)
    assert store.similarity_search("cats purr", k=8) == [found for found, _ in scored]
    assert store.similarity_search("cats purr", candidates=160) == nearest(EMBEDDINGS, "cats purr", DOCUMENTS, 4)
    assert store.similarity_search("cats purr", k=0) == []


@pytest.mark.parametrize("metric", ["l2", "ip"])
def test_scores_and_relevance_follow_the_metric(db, metric):
    store = DVCSHVectorStore(EMBEDDINGS, db, table=metric, metric=metric)
    store.add_embeddings(["same", "near", "opposite"], [[1, 0], [0.8, 0.6], [-1, 0]])
    # A second store takes the index's metric.
    store = DVCSHVectorStore(EMBEDDINGS, db, table=metric)
    for rerank in (None, False):
        scores = [score for _, score in store.similarity_search_with_score_by_vector([1, 0], rerank=rerank)]
        assert scores == pytest.approx({"l2": [0, 0.4**0.5, 2], "ip": [-1, -0.8, 1]}[metric])
    relevance = list(map(store._select_relevance_score_fn(), scores))
    assert relevance == pytest.approx({"l2": [1, 1 - 0.2**0.5, 0], "ip": [1, 0.8, 0]}[metric])


FILTERS = [
    ({"topic": "cats"}, lambda m: m["topic"] == "cats"),
    ({"topic": {"$ne": "cats"}, "n": {"$gte": 10, "$lt": 30}}, lambda m: m["topic"] != "cats" and 10 <= m["n"] < 30),
    ({"n": {"$in": [3, 4.0, 999]}}, lambda m: m["n"] in (3, 4)),
    ({"topic": {"$nin": ["cats", "boats"]}}, lambda m: m["topic"] in ("taxes", "stars")),
    ({"n": {"$in": []}}, lambda m: False),
    ({"n": {"$between": (5, np.int64(9))}}, lambda m: 5 <= m["n"] <= 9),
    ({"title": {"$like": "Part 3%"}}, lambda m: m["title"] == "Part 3"),
    ({"title": {"$ilike": "part _"}}, lambda m: True),
    ({"draft": {"$exists": False}}, lambda m: "draft" not in m),
    ({"draft": False}, lambda m: m.get("draft") is False),
    ({"draft": None}, lambda m: False),
    ({"tags": {"$contains": "t1"}}, lambda m: "t1" in m["tags"]),
    (
        {"$or": [{"n": {"$lte": 2}}, {"$and": [{"n": {"$gt": 150}}, {"draft": True}]}]},
        lambda m: m["n"] in (0, 1, 2, 151, 156),
    ),
    ({"$not": {"draft": True}}, lambda m: not m.get("draft")),
    ({"$not": [{"topic": "cats"}, {"topic": "boats"}]}, lambda m: m["topic"] in ("taxes", "stars")),
    ({"langchain_id": {"$in": ["d1", "d2"]}}, lambda m: m["n"] in (1, 2)),
    ({'it\'s "odd"': "'; --"}, lambda m: False),
    ({}, lambda m: True),
]


def test_filters_match_what_they_say(store):
    for given, matches in FILTERS:
        found = store.similarity_search("cats", k=200, filter=given)
        assert {each.id for each in found} == {each.id for each in DOCUMENTS if matches(each.metadata)}, given


def test_a_wrong_filter_or_option_is_refused(store):
    deep = {"n": 1}
    for _ in range(2000):
        deep = {"$not": deep}
    for given, message in [
        ({"n": {"$near": 1}}, "unknown operator"),
        ({"$eq": 1}, "where a metadata key"),
        ({"$or": {"n": 1}}, "takes a list"),
        ({"n": {"$between": [1]}}, "two bounds"),
        ({"n": {"$exists": 1}}, "True or False"),
        ({"n": {"$in": 1}}, "cannot use"),
        ("n = 1", "must be a dict"),
        (deep, "at most 32 deep"),
    ]:
        with pytest.raises(dv.InputError, match=message):
            store.similarity_search("cats", filter=given)
    with pytest.raises(TypeError, match="filters"):
        store.similarity_search("cats", filters={"n": 1})
    with pytest.raises(dv.InputError, match="16 dimensions, not 3"):
        store.similarity_search_by_vector([1, 2, 3])


async def test_retrievers_agree_with_langchains_own_store(store):
    oracle = InMemoryVectorStore.from_documents(DOCUMENTS, EMBEDDINGS)
    exact = {"k": 5, "candidates": 160}
    diverse = store.as_retriever(search_type="mmr", search_kwargs=exact)
    expected = oracle.max_marginal_relevance_search("stars shine", k=5)
    assert diverse.invoke("stars shine") == await diverse.ainvoke("stars shine") == expected

    scored = oracle.similarity_search_with_score("stars shine", k=5)
    threshold = (scored[2][1] + scored[3][1]) / 2
    near = store.as_retriever(
        search_type="similarity_score_threshold", search_kwargs={"score_threshold": threshold, **exact}
    )
    assert near.invoke("stars shine") == await near.ainvoke("stars shine") == [each for each, _ in scored[:3]]
    assert all(0 <= score <= 1 for _, score in store.similarity_search_with_relevance_scores("stars", k=160))


def test_a_bad_document_is_named_and_nothing_is_written(store):
    good = [0.5] * 16
    for arguments, message in [
        ({"texts": ["a", "b\0"]}, "Row 1 holds a NUL"),
        ({"metadatas": [{}, {"x": float("nan")}]}, "Row 1 cannot be stored"),
        ({"metadatas": [{}, {"x": object()}]}, "Row 1 cannot be stored: JSON has no object"),
        ({"embeddings": [good, [np.nan] * 16]}, "Row 1 holds NaN"),
        ({"embeddings": [[1, 2], [3, 4]]}, "16 dimensions, not 2"),
        ({"metadatas": [{}]}, "one item for each of the 2 texts"),
    ]:
        with pytest.raises(dv.InputError, match=message):
            store.add_embeddings(**{"texts": ["a", "b"], "embeddings": [good, good], "ids": ["x", "y"]} | arguments)
    assert store.get_by_ids(["x", "y"]) == []


def test_an_index_that_differs_from_the_arguments_is_refused(store, shared_db):
    for arguments, message in [({"metric": "l2"}, "another metric"), ({"labels": "title"}, "another source of labels")]:
        with pytest.raises(dv.InputError, match=message):
            DVCSHVectorStore(EMBEDDINGS, shared_db, table="notes", **arguments).get_by_ids([])


def test_writes_join_the_callers_transaction(store, shared_db):
    with psycopg.connect(shared_db.dsn) as connection:
        inside = DVCSHVectorStore(EMBEDDINGS, connection, table="notes")
        text = "cats \\u0000 'é"
        assert inside.add_texts(["old", text], [{}, {"x": np.float32(1)}], ids=["new", "new"]) == ["new", "new"]
        assert inside.similarity_search(text, filter={"x": 1}) == [Document(text, id="new", metadata={"x": 1})]
        assert connection.execute("SELECT count(*) FROM notes_idx.codes").fetchone() == (161,)

        assert not inside.delete() and not inside.delete(filter={})
        assert not any(inside.delete(filter=empty) for empty in ({"$and": []}, {"$not": []}, {"$or": [{}]}))
        assert inside.delete(["d0", "d1"], filter={"topic": "cats"}) and inside.delete(filter={"n": {"$gt": 2}})
        assert [each.id for each in inside.get_by_ids(["d2", "d0", "d3", "d1"])] == ["d2", "d1"]

        records = InMemoryRecordManager("notes")
        index(documents(3, "i"), records, inside, cleanup="full", key_encoder="sha256")
        assert index(documents(2, "i"), records, inside, cleanup="full", key_encoder="sha256")["num_deleted"] == 1
        connection.rollback()
    assert store.get_by_ids(["new"]) == []


async def test_async_calls_use_no_thread_and_take_any_connection(store, shared_db):
    expected = store.similarity_search_by_vector(vector := EMBEDDINGS.embed_query("cats"))
    by_dsn = DVCSHVectorStore(EMBEDDINGS, shared_db.dsn, table="notes")
    await by_dsn.asimilarity_search_by_vector(vector)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(asyncio.get_running_loop(), "run_in_executor", None)
        assert await by_dsn.asimilarity_search_by_vector(vector) == expected
    await by_dsn.aclose()

    async with await psycopg.AsyncConnection.connect(shared_db.dsn) as connection:
        awaiting = DVCSHVectorStore(EMBEDDINGS, connection, table="notes")
        assert await awaiting.asimilarity_search("cats") == expected
        with pytest.raises(dv.InputError, match="cannot serve a blocking call"):
            awaiting.similarity_search("cats")
    with psycopg.connect(shared_db.dsn) as blocking:
        assert await DVCSHVectorStore(EMBEDDINGS, blocking, table="notes").asimilarity_search("cats") == expected


async def test_many_first_calls_make_one_table_and_one_index(shared_db):
    store = DVCSHVectorStore(EMBEDDINGS, shared_db.dsn, table="public.Raced")
    await asyncio.gather(*(store.aadd_documents([document]) for document in DOCUMENTS[:4]))
    assert len(await store.asimilarity_search("cats", k=9)) == 4
    await store.aclose()


def test_a_granted_role_finds_its_documents_at_once_and_only_its_own(db, make_role, token_training):
    owners = DVCSHVectorStore(EMBEDDINGS, db, table="notes", n_bits=32)
    owners.add_documents(DOCUMENTS)
    role, dsn = make_role()
    db.execute(f"""
        GRANT SELECT, INSERT, UPDATE ON notes TO {role}; ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
        CREATE POLICY cats ON notes USING (langchain_metadata ->> 'topic' = 'cats')""")
    db.index("notes_idx").grant(role)
    store = DVCSHVectorStore(EMBEDDINGS, dsn, table="notes")
    cats = DOCUMENTS[::4]
    assert store.similarity_search("boats", k=3) == nearest(EMBEDDINGS, "boats", cats, 3)

    # The open store follows the training. Without pgvector its role cannot encode, so these rows stay queued.
    assert [action.kind for action in owners.maintain().actions] == ["train"]
    added = [Document(f"whales {n}", id=f"d{4 * n}", metadata={"topic": "cats", "n": n}) for n in range(2)]
    store.add_documents(added)
    db.execute("INSERT INTO notes SELECT 'hidden', content, embedding, '{}' FROM notes WHERE langchain_id = 'd0'")
    assert store.similarity_search("whales 1", k=50) == nearest(EMBEDDINGS, "whales 1", added + cats[2:], 50)
    assert store.similarity_search("whales 1", k=1, filter={"n": 0}) == added[:1]
    store.close()
