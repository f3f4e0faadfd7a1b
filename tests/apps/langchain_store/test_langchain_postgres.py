"""The vector store on the tables of langchain-postgres, which goes on writing to them."""

import datetime
from uuid import UUID

import pytest
from langchain_core.documents import Document
from langchain_postgres import Column, PGEngine, PGVector, PGVectorStore
from langchain_postgres.v2.hybrid_search_config import HybridSearchConfig
from oracle import pgvector_version
from sqlalchemy import create_engine
from sqlalchemy.ext.asyncio import create_async_engine
from topics import TopicEmbeddings, documents, nearest, url_of

import dvcsh_pg as dv
from dvcsh_pg.langchain import DVCSHVectorStore

pytestmark = pytest.mark.pgvector

EMBEDDINGS = TopicEmbeddings()
FILTERS = [
    {"topic": "cats"},
    {"n": {"$between": [10, 20]}},
    {"$or": [{"title": {"$ilike": "part 1%"}}, {"topic": {"$in": ["boats"]}}]},
    {"$and": [{"draft": {"$exists": True}}, {"$not": {"topic": {"$nin": ["taxes"]}}}]},
    {"draft": {"$ne": True}, "n": {"$lt": 50}},
]


@pytest.fixture(autouse=True)
def _recent_pgvector(db):
    if pgvector_version(db) < (0, 7):
        pytest.skip("The embedded PostgreSQL 14 has a build of pgvector 0.3 that crashes on some processors.")


def assert_same_answers(ours, theirs, filters=(None,)):
    for given in filters:
        found, expected = (store.similarity_search_with_score("cats", k=500, filter=given) for store in (ours, theirs))
        assert expected and [each for each, _ in found] == [each for each, _ in expected], given
        assert [score for _, score in found] == pytest.approx([score for _, score in expected], abs=1e-6)


def test_collections_stay_apart_in_the_table_of_pgvector(dsn, db, brief_training):
    engine = create_engine(url_of(dsn))
    models = {"a": EMBEDDINGS, "b's": EMBEDDINGS, "narrow": TopicEmbeddings(5)}
    theirs = {name: PGVector(model, connection=engine, collection_name=name) for name, model in models.items()}
    for name, count in {"a": 120, "b's": 40, "narrow": 12}.items():
        theirs[name].add_documents(documents(count, name))
    ours = {
        name: DVCSHVectorStore(model, engine, collection_name=name, labels="topic", n_bits=32)
        for name, model in models.items()
    }

    assert_same_answers(ours["a"], theirs["a"], [*FILTERS, {"tags": "t1"}])
    status = db.index("langchain_pg_embedding_idx").status()
    assert (status.trained, status.rows, status.scope) == (True, 160, "collection_id")
    for name in models:
        theirs[name].add_texts(["whales"], ids=[f"{name}1"])
        theirs[name].delete([f"{name}2"])
        ours[name].add_texts(["geese"], [{"collection_id": 1}])
        assert_same_answers(ours[name], theirs[name], [None, {"topic": "cats"}, {"collection_id": 1}])
    assert ours["a"].maintain().error is None

    other = ours["b's"]
    assert other.get_by_ids(["a0"]) == []
    other.delete(["a0"])
    other.delete(filter={"topic": "cats"})
    with pytest.raises(dv.InputError, match="Row 1 has the id 'a0', which another collection has"):
        other.add_texts(["x", "y"], ids=["new", "a0"])
    assert other.get_by_ids(["new"]) == []
    assert ours["a"].get_by_ids(["a0"]) == documents(1, "a")
    with pytest.raises(dv.InputError, match="5 dimensions, not 16"):
        DVCSHVectorStore(EMBEDDINGS, engine, collection_name="narrow").similarity_search("cats")
    assert DVCSHVectorStore(EMBEDDINGS, engine, table="langchain_pg_embedding").similarity_search("cats") == []

    # An open store goes by the collection's name, whichever collection has it now.
    db.execute("UPDATE langchain_pg_collection SET name = 'old' WHERE name = 'a'")
    assert ours["a"].similarity_search("cats") == []
    PGVector(EMBEDDINGS, connection=engine, collection_name="a").add_texts(["fresh"])
    assert [each.page_content for each in ours["a"].similarity_search("cats")] == ["fresh"]
    engine.dispose()


async def test_the_table_of_pgvectorstore_keeps_its_columns_and_its_json(dsn, db, brief_training):
    engine = create_async_engine(url_of(dsn))
    pool = PGEngine.from_engine(engine)
    await pool.ainit_vectorstore_table("docs", 16, metadata_columns=[Column("topic", "text"), Column("day", "date")])
    theirs = await PGVectorStore.create(pool, EMBEDDINGS, "docs", metadata_columns=["topic", "day"])
    made = documents(104)
    for n, document in enumerate(made):
        document.id = str(UUID(int=n))
        document.metadata |= {"day": datetime.date(2024, 1, 1 + n % 9), "about": {"kind": document.metadata["topic"]}}
    await theirs.aadd_documents(made[:100])

    ours = DVCSHVectorStore(EMBEDDINGS, engine, table="docs", labels="about.kind", n_bits=32)
    await ours.aadd_documents(made[100:102])
    await theirs.aadd_documents(made[102:])
    assert db.index("docs_idx").predict(EMBEDDINGS.embed_query("stars"))[0].label == "stars"
    assert await ours.asimilarity_search("cats", k=200) == nearest(EMBEDDINGS, "cats", made, 200)
    for given in [*FILTERS, {"day": {"$gt": datetime.date(2024, 1, 7)}}, {"about.kind": "boats"}]:
        expected = await theirs.asimilarity_search("cats", k=200, filter=given)
        assert expected and await ours.asimilarity_search("cats", k=200, filter=given) == expected, given

    assert await ours.aget_by_ids(["no uuid", made[1].id.upper()]) == [made[1]]
    with pytest.raises(dv.InputError, match="Row 0 has the id 'no uuid', which is no uuid"):
        await ours.aadd_texts(["x"], ids=["no uuid"])
    await engine.dispose()


@pytest.mark.parametrize("language", ["english", "german"])
async def test_writes_fill_the_column_of_a_hybrid_search(dsn, db, language):
    engine = create_async_engine(url_of(dsn))
    pool, hybrid = PGEngine.from_engine(engine), HybridSearchConfig(tsv_lang=language)
    await pool.ainit_vectorstore_table("docs", 16, hybrid_search_config=hybrid)
    told = DVCSHVectorStore(EMBEDDINGS, db, table="docs", tsv_lang=None if language == "english" else language)
    (replaced,) = told.add_texts(["Die Katzen are sleeping"])
    theirs = await PGVectorStore.create(pool, EMBEDDINGS, "docs", hybrid_search_config=hybrid)
    await theirs.aadd_texts(["Die Boote are floating"])
    told.add_texts(["Die Sterne are shining"], ids=[replaced])
    DVCSHVectorStore(EMBEDDINGS, db, table="docs").add_texts(["Die Steuern are rising"])
    assert db.execute(f"SELECT content_tsv = to_tsvector('{language}', content) FROM docs") == [(True,)] * 3
    await engine.dispose()


def test_a_table_without_json_refuses_metadata_that_it_would_lose(db):
    db.execute(
        "CREATE TABLE faq (n int PRIMARY KEY, body text, v halfvec(16), topic text, added date DEFAULT '2024-01-01')"
    )
    store = DVCSHVectorStore(EMBEDDINGS, db, table="faq", id_column="n", content_column="body", embedding_column="v")
    store.add_texts(["cats"], [{"topic": "cats"}], ids=["07"])
    assert store.max_marginal_relevance_search("cats") == [Document("cats", id="7", metadata={"topic": "cats"})]
    assert db.execute("SELECT added::text FROM faq") == [("2024-01-01",)]
    with pytest.raises(dv.InputError, match=r"Row 0: Table .* has no column for the metadata key 'page'"):
        store.add_texts(["cats"], [{"page": 1}], ids=["8"])
