"""Searches a store. One statement finds the rows and reads them, so a document matches the filter that found it."""

import math
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from langchain_core.documents import Document

from ..db.catalog.definition import Definition
from ..db.client import wire
from ..db.client.steps import ConnectionState, Operation, Query
from ..db.search import running
from ..db.search.cache import CachedIndex, MaybeOutdated, ModelCache, with_current
from ..db.search.request import Request, filter_argument
from ..db.store.rows import Reader
from ..errors import InputError
from ..vectors import Floats
from .layout import Layout

# The last columns of a row of the statement.
_VECTOR, _DISTANCE, _IS_CODED = -3, -2, -1


class Found(NamedTuple):
    document: Document
    # The true distance, in the index's metric.
    distance: float
    vector: Floats | None


class Searcher:
    def __init__(self, layout: Layout, definition: Definition) -> None:
        self._layout, self._definition = layout, definition
        self.cache = ModelCache(definition.name)
        self._statements = {
            (vectors, measures): partial(
                definition.sql, "documents.search", layout=layout, with_vectors=vectors, measures=measures
            )
            for vectors, measures in product((False, True), repeat=2)
        }

    def search(self, request: Request, with_vectors: bool) -> Operation[list[Found]]:
        # Without a rerank, the true distances are still to be worked out. For arrays, NumPy is much faster than SQL.
        lacks_distances = not request.reranks(self._definition)
        measures_here = lacks_distances and self._definition.value_is_array
        with_vectors |= measures_here
        statement = self._statements[with_vectors, lacks_distances and not measures_here]
        rows = yield from with_current((self.cache,), partial(self._attempt, request, statement))
        vectors: Any = [None] * len(rows)
        if with_vectors:
            read = Reader(self._definition, len(request.query)).decode([(row[0], row[_VECTOR], row) for row in rows])
            rows, vectors = [row for _, _, row in read.fetched], read.values
        distances = [row[_DISTANCE] for row in rows]
        if measures_here:
            distances = _distances(request.query, vectors, self._definition.metric)
        # A zero vector's cosine is NaN, and comes last.
        order = sorted(range(len(rows)), key=lambda at: math.inf if math.isnan(distances[at]) else distances[at])
        return [Found(self._layout.document(rows[at]), distances[at], vectors[at]) for at in order[: request.k]]

    def _attempt(self, request: Request, statement: Callable[..., str], index: CachedIndex) -> Operation[list[Any]]:
        if index.version.dimensions in (None, len(request.query)):
            arguments = request.query_arguments(index)
            if "vector" not in arguments:
                arguments["vector"] = wire.reals(request.query)
            # Vectors come faster in binary form, but psycopg cannot read that of every type of column.
            binary = not self._layout.metadata_columns
            try:
                rows = yield from running.call(self.cache, index, request, "search_code", arguments, statement, binary)
            except InputError as error:
                if index.version.generation or not (yield ConnectionState).may_commit:
                    raise
                raise MaybeOutdated(error=error) from error  # an untrained index goes by most of today's rows
        else:
            text = statement(function=None, arguments={"vector": "$1", "k": "$2", "filter": "$3"})
            params = wire.reals(request.query), wire.integer(request.k or 0), filter_argument("filter", request.where)
            rows = yield Query(text, params, prepare=True)
        # A query that was encoded for an earlier model gets no rows from the codes.
        if not any(row[_IS_CODED] for row in rows):
            raise MaybeOutdated(rows)
        return rows


def _distances(query: Floats, vectors: Floats, metric: str) -> list[float]:
    """As a rerank gives them."""
    q, X = query.astype(np.float64), vectors.astype(np.float64)
    if metric == "l2":
        return np.linalg.norm(X - q, axis=1).tolist()
    if metric == "ip":
        return (-(X @ q)).tolist()
    products, lengths = (X @ q).tolist(), np.sqrt(np.einsum("ij,ij->i", X, X) * (q @ q)).tolist()
    return [max(0.0, 1 - dot / length) if length else math.nan for dot, length in zip(products, lengths, strict=True)]
