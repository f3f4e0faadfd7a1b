"""LangChain's own suite for vector stores, blocking and asyncio, in each state that an index can be in."""

import asyncio

import pytest
from langchain_tests.integration_tests import VectorStoreIntegrationTests

import dvcsh_pg as dv
from dvcsh_pg.langchain import DVCSHVectorStore


@pytest.fixture(scope="module", params=["untrained", "trained", "trained with pgvector"])
def shared_store(request, cluster):
    """The store, and a statement that empties it. The trained ones share their table with another collection."""
    with_pgvector = "pgvector" in request.param
    if with_pgvector and not cluster.has_pgvector:
        pytest.skip("The server has no pgvector.")
    embeddings = VectorStoreIntegrationTests.get_embeddings()
    with cluster.fresh_dsn(with_pgvector) as dsn, dv.connect(dsn) as db:
        if request.param == "untrained":
            store, emptying = DVCSHVectorStore(embeddings, dsn, table="documents"), "DELETE FROM documents"
        else:
            texts = [f"other {n}" for n in range(120)]
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr("dvcsh_pg.learn.ranking._STEPS", 3)
                DVCSHVectorStore.from_texts(texts, embeddings, connection=db, collection_name="other", n_bits=32)
            assert db.index("langchain_pg_embedding_idx").model
            store = DVCSHVectorStore(embeddings, dsn, collection_name="ours")
            emptying = "DELETE FROM langchain_pg_collection WHERE name = 'ours'"
        store.get_by_ids([])
        yield store, lambda: db.execute(emptying)
        asyncio.run(store.aclose())


class TestStandard(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, shared_store):
        store, empty = shared_store
        empty()
        return store
