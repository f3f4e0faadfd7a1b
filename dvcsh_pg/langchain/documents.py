"""The operations on a store's documents. The blocking and the asyncio methods both run these."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
from langchain_core.documents import Document

from ..db.catalog.definition import Definition
from ..db.client.steps import Compute, Operation, Query, atomic, value
from ..db.search.filters import filter_json
from ..db.search.request import Request, checked_k
from ..db.store.coder import Coder
from ..db.upkeep import syncing
from ..errors import Error, InputError
from ..vectors import Floats, as_table, as_vector, blocks
from .filters import names_a_key, where_for
from .layout import Layout
from .searching import Found, Searcher

_VALUES_A_STATEMENT = 1 << 18


class Documents:
    """The documents of one table, or of one collection in it. Threads and tasks may share this."""

    def __init__(self, layout: Layout, definition: Definition, may_maintain: bool) -> None:
        self.layout, self.definition, self.may_maintain = layout, definition, may_maintain
        self._searcher = Searcher(layout, definition)
        self.coders: dict[int, dict[int, Coder]] = defaultdict(dict)
        self._width: int | None = None
        self._by_ids = self._sql("by_ids", with_vectors=False, measures=False)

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
        vector, k = as_vector(query, None), checked_k(k)
        # The statement adds the collection to the filter, so there has to be one.
        is_narrowed = filter is not None or self.layout.collection is not None
        where = where_for(self.layout, {} if filter is None else filter) if is_narrowed else None
        request = Request("search", vector, k, None, where, None, None, probes, rerank, exact, candidates)
        found = yield from self._searcher.search(request, with_vectors)
        if not found:
            yield from self._require_width(len(vector))
        return found

    def get(self, ids: Iterable[Any]) -> Operation[list[Document]]:
        rows = yield Query(self._by_ids, (self._keys(ids),), prepare=True)
        return [self.layout.document(row) for row in rows]

    def delete(self, ids: Iterable[Any] | None, filter: Any) -> Operation[bool]:
        where = None if filter is None else where_for(self.layout, filter)
        if ids is None and not names_a_key(filter):
            return False
        condition = "true" if where is None else (yield from value(self._sql("condition"), filter_json(where)))
        keys = None if ids is None else (self._keys(ids),)
        yield Query(self._sql("delete", condition=condition, by_ids=keys is not None), keys)
        return True

    def upsert(
        self, texts: Sequence[str], vectors: Any, metadatas: Sequence[Any] | None, ids: Sequence[Any] | None
    ) -> Operation[list[str]]:
        """Whole or not at all. Of several documents with one id, the last is kept."""
        metadatas, ids = (None if given is None or not len(given) else given for given in (metadatas, ids))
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
        return bool((yield from self._searcher.cache.current()).version.generation)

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
