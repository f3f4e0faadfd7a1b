"""The vector store. Each method embeds its text, and then runs one operation on the blocking or the asyncio client."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import VectorStore
from langchain_core.vectorstores.utils import maximal_marginal_relevance

from ..db.catalog.tables import TableName
from ..db.client.nodes import Node
from ..db.client.steps import ConnectionState, Operation, T
from ..db.upkeep import maintaining
from ..db.upkeep.maintaining import Maintenance
from ..errors import Error, InputError
from .clients import Clients
from .documents import Documents
from .layout import Names
from .opening import Wanted, open_documents
from .searching import Found

Filter = dict[str, Any] | None
Metadatas = list[dict[str, Any]] | None
Scored = list[tuple[Document, float]]
Vector = Sequence[float]

# LangChain's own rules, by metric. They take vectors to have length 1, but for the cosine.
_RELEVANCE: dict[str, Callable[[float], float]] = {
    "cosine": VectorStore._cosine_relevance_score_fn,
    "l2": VectorStore._euclidean_relevance_score_fn,
    "ip": lambda distance: -distance,
}


class DVCSHVectorStore(VectorStore):
    """Documents in a PostgreSQL table, searched through an index of learned codes.

    `table` is a table in the layout of langchain-postgres's PGVectorStore, and `collection_name` a collection in that
    of its PGVector. The first call makes the table and the index if they are missing, and indexes the rows that are
    there. `labels` is the metadata key to learn from. `index` names the index, which is otherwise the table's name
    with `_idx`. `tsv_lang` is the language of a column for hybrid search, by default that of the rows already there.
    `metric` and `n_bits` are as in `create_index`.

    The arguments that end in `_column` are for names other than those of langchain-postgres. `metadata_columns` each
    hold one metadata key, and are by default all other columns that have no default.

    `connection` is a DSN, which serves blocking and asyncio calls, a database handle, or whatever `dvcsh_pg.connect`
    or `connect_async` takes. Searches also take `probes`, `rerank`, `candidates` and `exact`, as `Index.search` does.
    """

    def __init__(
        self,
        embeddings: Embeddings,
        connection: Any,
        *,
        table: TableName | None = None,
        collection_name: str | None = None,
        labels: str | None = None,
        metric: str | None = None,
        index: str | None = None,
        n_bits: int | None = None,
        id_column: str | None = None,
        content_column: str | None = None,
        embedding_column: str | None = None,
        metadata_json_column: str | None = None,
        metadata_columns: Sequence[str] | None = None,
        tsv_lang: str | None = None,
        relevance_score_fn: Callable[[float], float] | None = None,
    ) -> None:
        if not isinstance(collection_name, str | None) or "\0" in (collection_name or ""):
            raise InputError(f"collection_name must be text, not {collection_name!r}.")
        if metric not in (None, *_RELEVANCE):
            raise InputError(f"metric must be one of {', '.join(_RELEVANCE)}, not {metric!r}.")
        names = Names(id_column, content_column, embedding_column, metadata_json_column, metadata_columns)
        self._wanted = Wanted(table, collection_name, names, index, labels, metric, n_bits, tsv_lang)
        self._embeddings = embeddings
        self._relevance_score_fn = relevance_score_fn
        self._clients = Clients(connection)
        self._documents: Documents | None = None
        self._metric = metric or "cosine"

    @property
    def embeddings(self) -> Embeddings:
        return self._embeddings

    # Making and keeping a store

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: Metadatas = None,
        *,
        ids: list[str] | None = None,
        **arguments: Any,
    ) -> Self:
        """Make a store, add the texts, and train the index if they are its first. `arguments` are the constructor's."""
        store = cls(embedding, **arguments)
        store.add_texts(texts, metadatas, ids=ids)
        store._run(store._train_if_new)
        return store

    @classmethod
    async def afrom_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: Metadatas = None,
        *,
        ids: list[str] | None = None,
        **arguments: Any,
    ) -> Self:
        store = cls(embedding, **arguments)
        await store.aadd_texts(texts, metadatas, ids=ids)
        await store._arun(store._train_if_new)
        return store

    def maintain(self) -> Maintenance:
        """`Index.maintain`: train the index once it has rows, and again when they call for it."""
        return self._run(self._maintain)

    async def amaintain(self) -> Maintenance:
        return await self._arun(self._maintain)

    def close(self) -> None:
        """Close the blocking connections that the store has opened."""
        self._clients.close()

    async def aclose(self) -> None:
        """Close all connections that the store has opened."""
        await self._clients.aclose()

    # Writing and reading by id

    def add_texts(
        self, texts: Iterable[str], metadatas: Metadatas = None, *, ids: list[str] | None = None, **options: Any
    ) -> list[str]:
        """Add documents, or replace those that have these ids. All are written, or none."""
        texts = _texts(texts, **options)
        return self.add_embeddings(texts, self._embeddings.embed_documents(texts) if texts else [], metadatas, ids)

    async def aadd_texts(
        self, texts: Iterable[str], metadatas: Metadatas = None, *, ids: list[str] | None = None, **options: Any
    ) -> list[str]:
        texts = _texts(texts, **options)
        vectors = await self._embeddings.aembed_documents(texts) if texts else []
        return await self.aadd_embeddings(texts, vectors, metadatas, ids)

    def add_embeddings(
        self, texts: Iterable[str], embeddings: Any, metadatas: Metadatas = None, ids: list[str] | None = None
    ) -> list[str]:
        """`add_texts` with ready vectors."""
        return self._run(Documents.upsert, _texts(texts), embeddings, metadatas, ids)

    async def aadd_embeddings(
        self, texts: Iterable[str], embeddings: Any, metadatas: Metadatas = None, ids: list[str] | None = None
    ) -> list[str]:
        return await self._arun(Documents.upsert, _texts(texts), embeddings, metadatas, ids)

    def delete(self, ids: list[str] | None = None, **options: Any) -> bool:
        """Delete the documents that have one of `ids` and match `filter`. With neither, do nothing and return False."""
        return self._run(Documents.delete, ids, _filter_of(**options))

    async def adelete(self, ids: list[str] | None = None, **options: Any) -> bool:
        return await self._arun(Documents.delete, ids, _filter_of(**options))

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        """The documents that exist, in the order of `ids`."""
        return self._run(Documents.get, ids)

    async def aget_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        return await self._arun(Documents.get, ids)

    # Searching

    def similarity_search(self, query: str, k: int = 4, filter: Filter = None, **options: Any) -> list[Document]:
        return self.similarity_search_by_vector(self._embeddings.embed_query(query), k, filter, **options)

    async def asimilarity_search(self, query: str, k: int = 4, filter: Filter = None, **options: Any) -> list[Document]:
        return await self.asimilarity_search_by_vector(await self._embeddings.aembed_query(query), k, filter, **options)

    def similarity_search_by_vector(
        self, embedding: Vector, k: int = 4, filter: Filter = None, **options: Any
    ) -> list[Document]:
        return [found.document for found in self._run(Documents.search, embedding, k, filter, **options)]

    async def asimilarity_search_by_vector(
        self, embedding: Vector, k: int = 4, filter: Filter = None, **options: Any
    ) -> list[Document]:
        return [found.document for found in await self._arun(Documents.search, embedding, k, filter, **options)]

    def similarity_search_with_score(self, query: str, k: int = 4, filter: Filter = None, **options: Any) -> Scored:
        """Each score is the true distance in the index's metric, so the lowest comes first."""
        return self.similarity_search_with_score_by_vector(self._embeddings.embed_query(query), k, filter, **options)

    async def asimilarity_search_with_score(
        self, query: str, k: int = 4, filter: Filter = None, **options: Any
    ) -> Scored:
        embedding = await self._embeddings.aembed_query(query)
        return await self.asimilarity_search_with_score_by_vector(embedding, k, filter, **options)

    def similarity_search_with_score_by_vector(
        self, embedding: Vector, k: int = 4, filter: Filter = None, **options: Any
    ) -> Scored:
        return [found[:2] for found in self._run(Documents.search, embedding, k, filter, **options)]

    async def asimilarity_search_with_score_by_vector(
        self, embedding: Vector, k: int = 4, filter: Filter = None, **options: Any
    ) -> Scored:
        return [found[:2] for found in await self._arun(Documents.search, embedding, k, filter, **options)]

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Any
    ) -> list[Document]:
        """`k` of the `fetch_k` nearest documents that are also unlike each other."""
        embedding = self._embeddings.embed_query(query)
        return self.max_marginal_relevance_search_by_vector(embedding, k, fetch_k, lambda_mult, **options)

    async def amax_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Any
    ) -> list[Document]:
        embedding = await self._embeddings.aembed_query(query)
        return await self.amax_marginal_relevance_search_by_vector(embedding, k, fetch_k, lambda_mult, **options)

    def max_marginal_relevance_search_by_vector(
        self, embedding: Vector, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Any
    ) -> list[Document]:
        found = self._run(Documents.search, embedding, max(k, fetch_k), with_vectors=True, **options)
        return _diverse(embedding, found, k, lambda_mult)

    async def amax_marginal_relevance_search_by_vector(
        self, embedding: Vector, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **options: Any
    ) -> list[Document]:
        found = await self._arun(Documents.search, embedding, max(k, fetch_k), with_vectors=True, **options)
        return _diverse(embedding, found, k, lambda_mult)

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        return self._relevance_score_fn or self._relevance

    def _relevance(self, distance: float) -> float:
        # A zero vector has no cosine.
        return 0.0 if math.isnan(distance) else min(max(_RELEVANCE[self._metric](distance), 0.0), 1.0)

    # Running operations

    def _run(self, operation: Callable[..., Operation[T]], /, *arguments: Any, **options: Any) -> T:
        return self._clients.run(self._on_documents(operation, arguments, options))

    async def _arun(self, operation: Callable[..., Operation[T]], /, *arguments: Any, **options: Any) -> T:
        return await self._clients.arun(self._on_documents(operation, arguments, options))

    def _on_documents(self, operation: Callable[..., Operation[T]], arguments: Any, options: Any) -> Operation[T]:
        if not (documents := self._documents):
            documents = self._documents = yield from open_documents(self._wanted, Node(self._clients.dsn))
            self._metric = documents.definition.metric
        try:
            return (yield from operation(documents, *arguments, **options))
        except Error:
            self._documents = None  # the table may have changed or gone, so the next call looks again
            raise

    def _maintain(self, documents: Documents) -> Operation[Maintenance]:
        return maintaining.maintain(documents.definition.name, Node(self._clients.dsn), documents.coders)

    def _train_if_new(self, documents: Documents) -> Operation[None]:
        if documents.may_maintain and (yield ConnectionState).may_commit and not (yield from documents.is_trained()):
            yield from self._maintain(documents)


def _texts(texts: Iterable[str], batch_size: int | None = None) -> list[str]:
    """LangChain's indexing API passes `batch_size`, of which we have no need."""
    if isinstance(texts, str):
        raise InputError("texts must be a list of strings, not one string.")
    return list(texts)


def _filter_of(filter: Filter = None, collection_only: bool = True) -> Filter:
    """PGVector's callers pass `collection_only`. We never delete from another collection."""
    return filter


def _diverse(query: Vector, found: list[Found], k: int, lambda_mult: float) -> list[Document]:
    vectors: list[Any] = [each.vector for each in found]
    return [found[at].document for at in maximal_marginal_relevance(np.asarray(query), vectors, lambda_mult, k)]
