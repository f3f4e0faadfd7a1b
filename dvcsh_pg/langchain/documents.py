"""The operations on a store's documents. The blocking and the asyncio methods both run these."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from langchain_core.documents import Document

from ..db.catalog.definition import Definition
from ..db.client import wire
from ..db.client.steps import Compute, ConnectionState, Operation, Query, atomic, value
from ..db.search import running
from ..db.search.cache import CachedIndex, MaybeOutdated, ModelCache, with_current
from ..db.search.filters import filter_json
from ..db.search.request import Request, checked_k, filter_argument
from ..db.store.coder import Coder
from ..db.store.rows import Reader
from ..db.upkeep import syncing
from ..errors import Error, InputError
from ..vectors import Floats, as_table, as_vector, blocks
from .filters import where_for
from .layout import Layout

_VALUES_A_STATEMENT = 1 << 18


class Found(NamedTuple):
    document: Document
    # The true distance, in the index's metric.
    distance: float
    vector: Floats | None


class Documents:
    """The documents of one table, or of one collection in it. Threads and tasks may share this."""

    def __init__(self, layout: Layout, definition: Definition, may_maintain: bool) -> None:
        self.layout, self.definition, self.may_maintain = layout, definition, may_maintain
        self._cache = ModelCache(definition.name)
        self.coders: dict[int, dict[int, Coder]] = defaultdict(dict)
        self._width: int | None = None
        self._searches = {flag: partial(self._sql, "search", with_vectors=flag) for flag in (False, True)}
        self._by_ids = self._sql("by_ids", with_vectors=False)

    def search(
        self,
        query: Any,
        k: int,
        filter: Any = None,
        with_vectors: bool = False,
        *,
        probes: int | None = None,
        rerank: bool | None = None,
        exact: bool = False,
        candidates: int | None = None,
    ) -> Operation[list[Found]]:
        """One statement finds the rows and reads them, so a document always matches the filter that found it."""
        vector, k = as_vector(query, None), checked_k(k)
        # The statement adds the collection to the filter, so there has to be one.
        is_narrowed = filter is not None or self.layout.collection is not None
        where = where_for(self.layout, {} if filter is None else filter) if is_narrowed else None
        request = Request("search", vector, k, None, where, None, None, probes, rerank, exact, candidates)
        # Where the codes alone choose the rows, their true distances are worked out here. SQL is slower at that.
        reranks = request.reranks(self.definition)
        with_vectors |= not reranks
        rows = yield from with_current((self._cache,), partial(self._attempt, request, self._searches[with_vectors]))
        if not rows:
            yield from self._require_width(len(vector))
            return []
        distances, vectors = [row[-2] for row in rows], None
        if with_vectors:
            read = Reader(self.definition, len(vector)).decode([(row[0], row[-3], row) for row in rows])
            rows, vectors = [each[2] for each in read.fetched], read.values
            distances = [row[-2] for row in rows] if reranks else _distances(vector, vectors, self.definition.metric)
        # A zero vector's cosine is NaN, and comes last.
        order = sorted(range(len(rows)), key=lambda at: math.inf if math.isnan(distances[at]) else distances[at])[:k]
        return [
            Found(self.layout.document(rows[at]), distances[at], None if vectors is None else vectors[at])
            for at in order
        ]

    def _attempt(self, request: Request, statement: Any, index: CachedIndex) -> Operation[list[Any]]:
        if index.version.dimensions in (None, len(request.query)):
            arguments = request.query_arguments(index)
            if "vector" not in arguments:
                arguments["vector"] = wire.reals(request.query)
            # Vectors come faster in binary form, but psycopg cannot read that of every type of column.
            binary = not self.layout.metadata_columns
            try:
                rows = yield from running.call(self._cache, index, request, "search_code", arguments, statement, binary)
            except InputError as error:
                if index.version.generation or not (yield ConnectionState).may_commit:
                    raise
                raise MaybeOutdated(error=error) from error  # an untrained index goes by most of today's rows
        else:
            text = statement(function=None, arguments={"vector": "$1", "k": "$2", "filter": "$3"})
            params = wire.reals(request.query), wire.integer(request.k or 0), filter_argument("filter", request.where)
            rows = yield Query(text, params, prepare=True)
        # A query that was encoded for an earlier model gets no rows from the codes.
        if not any(row[-1] for row in rows):
            raise MaybeOutdated(rows)
        return rows

    def get(self, ids: Iterable[Any]) -> Operation[list[Document]]:
        rows = yield Query(self._by_ids, (self._keys(ids),), prepare=True)
        return [self.layout.document(row) for row in rows]

    def delete(self, ids: Iterable[Any] | None, filter: Any) -> Operation[bool]:
        if ids is None and not filter:
            return False
        condition = "true"
        if filter is not None:
            condition = yield from value(self._sql("condition"), filter_json(where_for(self.layout, filter)))
        keys = None if ids is None else (self._keys(ids),)
        yield Query(self._sql("delete", condition=condition, by_ids=keys is not None), keys)
        return True

    def upsert(
        self, texts: Sequence[str], vectors: Any, metadatas: Sequence[Any] | None, ids: Sequence[Any] | None
    ) -> Operation[list[str]]:
        """Whole or not at all. Of several documents with one id, the last is kept."""
        for name, given in (("embeddings", vectors), ("metadatas", metadatas), ("ids", ids)):
            if given is not None and (isinstance(given, str | Mapping) or len(given) != len(texts)):
                raise InputError(f"{name} must be a list with one item for each of the {len(texts):,} texts.")
        if not texts:
            return []
        rows, matrix = yield Compute(lambda: (self._rows(texts, metadatas, ids), _matrix(vectors)))
        yield from self._require_width(matrix.shape[1])
        keys = [row[self.layout.id.name] for row in rows]
        yield from atomic(self._write(rows, matrix, keys))
        if self.may_maintain and not self.definition.queue:
            # Searches find queued rows too, but slowly. Whatever ails the index must not fail the write.
            with suppress(Error):
                yield from atomic(self._encode_queued())
        return keys

    def is_trained(self) -> Operation[bool]:
        return bool((yield from self._cache.current()).version.generation)

    def _rows(self, texts: Sequence[str], metadatas: Any, ids: Any) -> list[dict[str, Any]]:
        missing = [None] * len(texts)
        documents = zip(
            missing if ids is None else ids, texts, missing if metadatas is None else metadatas, strict=True
        )
        return [
            self.layout.row(place, uuid4() if key is None else key, text, metadata or {})
            for place, (key, text, metadata) in enumerate(documents)
        ]

    def _write(self, rows: list[dict[str, Any]], matrix: Floats, keys: list[str]) -> Operation[None]:
        def as_json(places: list[int]) -> str:
            return json.dumps([rows[at] | {self.layout.embedding: matrix[at].tolist()} for at in places])

        if self.layout.collection is not None and not (yield from value(self._sql("collection"))):
            yield Query(self._sql("add_collection"))
        # Writers that take their rows in one order cannot deadlock.
        places = [place for _, place in sorted({key: place for place, key in enumerate(keys)}.items())]
        statement, step = self._sql("upsert"), 1 + _VALUES_A_STATEMENT // matrix.shape[1]
        for start in range(0, len(places), step):
            batch = places[start : start + step]
            written = {row[0] for row in (yield Query(statement, ((yield Compute(partial(as_json, batch))),)))}
            for place in batch if self.layout.collection is not None else ():
                if keys[place] not in written:
                    raise InputError.in_row(place, f"has the id {keys[place]!r:.80}, which another collection has.")

    def _encode_queued(self) -> Operation[None]:
        if (yield from value(self._sql("has_queue"))):
            yield from syncing.sync(self.definition.name, self.coders[0])

    def _require_width(self, width: int) -> Operation[None]:
        """Vectors of another length than the store's could never be compared with its documents."""
        if width != self._width:
            self._width = yield from value(self._sql("width"))
        if self._width not in (None, width):
            raise InputError(
                f"The store's vectors have {self._width} dimensions, not {width}.",
                hint="Use the embedding model that its documents were added with.",
            )

    def _keys(self, ids: Iterable[Any]) -> list[str]:
        if isinstance(ids, str | bytes):
            raise InputError(f"ids must be a list of ids, not {ids!r:.80}.")
        return [key for key in dict.fromkeys(map(self.layout.key_text, ids)) if key is not None]

    def _sql(self, query: str, /, **context: Any) -> str:
        return self.definition.sql(f"documents.{query}", layout=self.layout, **context)


def _matrix(vectors: Any) -> Floats:
    return np.concatenate(list(blocks(as_table(vectors))))


def _distances(query: Floats, vectors: Floats, metric: str) -> list[float]:
    """As a rerank gives them."""
    q, X = query.astype(np.float64), vectors.astype(np.float64)
    if metric == "l2":
        return np.linalg.norm(X - q, axis=1).tolist()
    if metric == "ip":
        return (-(X @ q)).tolist()
    products, lengths = (X @ q).tolist(), np.sqrt(np.einsum("ij,ij->i", X, X) * (q @ q)).tolist()
    return [max(0.0, 1 - dot / length) if length else math.nan for dot, length in zip(products, lengths, strict=True)]
