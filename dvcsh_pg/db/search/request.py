"""A search as the caller asks for it, and the arguments of the SQL function that answers it."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from psycopg.sql import Composable

from ... import bits
from ...errors import InputError
from ...limits import MAX_K, whole_number
from ...model.encoder import WEIGHT_PLANES, Encoder
from ...vectors import as_table, as_vector, blocks
from ..catalog.definition import Definition
from ..client import wire
from .cache import CachedIndex
from .filters import filter_json, native
from .keys import key_text, key_texts

Where = Mapping[str, Any] | Composable | None
Arguments = dict[str, Any]

MAX_INTEGER = 2**31 - 1


class Hit(NamedTuple):
    """A row's key, a tuple if the key has several columns, and its distance from the query."""

    id: Any
    distance: float


class Request(NamedTuple):
    """`function` is search, neighbors, knn or within, and `query` its vector, key or code. None leaves a field out."""

    function: str
    query: Any = None
    k: int | None = None
    radius: int | None = None
    where: Where = None
    ids: Any = None
    after: Hit | None = None
    probes: int | None = None
    rerank: bool | None = None
    exact: bool = False
    candidates: int | None = None
    space: str | None = None
    # That of the space's map, once `query` has gone through it.
    digest: str | None = None

    def mapped(self, index: CachedIndex, *, batch: bool = False) -> "Request":
        """The request with its query in the table's own space. The index must have loaded the map."""
        assert self.space is not None
        space, query_map, query = index.version.spaces[self.space], index.maps[self.space], self.query
        if index.version.dimensions not in (None, space.row_dimensions):
            raise InputError(space.misfit(index.version.dimensions))
        if batch:
            # One by one, since a product of matrices rounds otherwise, and the next page has to meet equal distances.
            query = np.array([query_map(row) for block in blocks(as_table(query, space.dimensions)) for row in block])
        elif query is not None:
            query = query_map(as_vector(query, space.dimensions))
        return self._replace(query=query, digest=space.digest)

    def sql_function(self, definition: Definition) -> str:
        if self.space is not None:
            return "search_space_code"
        return self.function if self.function != "search" else "search_code" if definition.learned else "knn"

    def query_arguments(self, index: CachedIndex) -> Arguments:
        """The arguments that stand for `query`."""
        query = self.query
        if self.function == "neighbors":
            return {"key": None if query is None else key_text(index.definition.key, query)}
        if self.function != "search" or not index.definition.learned:
            # With no model, the server says so whatever the code is.
            n_bits = index.version.n_bits if index.version.generation or not index.definition.learned else None
            return {"code": None if query is None or not n_bits else wire.bit_string(packed(index, query), n_bits)}
        encoder = self.encoder(index)
        if query is None:
            return {"code": None, "weights": None}
        if not (encoder and self.needs_code(index)):
            return {"code": None, "weights": None, "vector": wire.reals(as_vector(query, index.version.dimensions))}
        vector, n_bits = as_vector(query, encoder.dimensions), encoder.n_bits
        code, planes = encoder.packed_query(vector)
        arguments: Arguments = {
            "code": wire.bit_string(code, n_bits),
            "weights": wire.bit_string(planes, WEIGHT_PLANES * n_bits),
        }
        if self.reranks(index.definition):
            arguments["vector"] = wire.reals(vector)
        return arguments

    def encoder(self, index: CachedIndex) -> Encoder | None:
        return index.encoder if self.space is None else index.encoders[self.space]

    def needs_code(self, index: CachedIndex) -> bool:
        """Where this says no and a code is needed after all, the database encodes the vector."""
        is_plain = self.where is None and self.ids is None and self.exact is False and self.rerank in (None, True)
        return bool(index.version.generation) and not (index.searches_by_vector and is_plain)

    def reranks(self, definition: Definition) -> bool:
        return bool(definition.reranks or self.candidates or self.space if self.rerank is None else self.rerank)

    def count_arguments(self) -> Arguments:
        counts = {} if self.radius is None else {"radius": wire.integer(self.radius)}
        return counts if self.k is None else {**counts, "k": wire.integer(self.k)}

    def option_arguments(self, definition: Definition) -> Arguments:
        """The arguments for the options that are given. A composed `where` is not among them."""
        where, ids, after, probes, rerank, exact, candidates, space, digest = self[4:]
        if where is ids is after is probes is rerank is candidates is space is None and exact is False:
            return {}
        arguments = {**self._narrowing(definition), **self._effort(definition), **self._paging(definition)}
        arguments |= {"space": space, "digest": digest}
        return {name: given for name, given in arguments.items() if given is not None}

    def _narrowing(self, definition: Definition) -> Arguments:
        return {"filter": filter_argument("where", self.where), "ids": keys_argument("ids", definition, self.ids)}

    def _effort(self, definition: Definition) -> Arguments:
        for name, flag in (("rerank", self.rerank), ("exact", self.exact)):
            if not isinstance(flag, bool | np.bool_ | None):
                raise InputError(f"{name} must be True or False, not {flag!r}.")
        if not definition.learned:
            if self.rerank or self.candidates is not None:
                raise InputError(f"Index {definition.schema} holds ready codes, so it has no vectors to rerank by.")
            return {}
        return {
            "probes": None if self.probes is None else whole_number("probes", self.probes, 1, MAX_INTEGER),
            "rerank": None if self.rerank is None else bool(self.rerank),
            "exact": True if self.exact else None,
            "candidates": None if self.candidates is None else whole_number("candidates", self.candidates, 1, MAX_K),
        }

    def _paging(self, definition: Definition) -> Arguments:
        after = self.after
        if after is None:
            return {}
        is_pair = isinstance(after, tuple | list) and len(after) == 2
        if not is_pair or after[0] is None or not isinstance(native(after[1]), Real):
            raise InputError(f"after must be the last hit of the page before, not {str(after)[:80]}.")
        return {"after_id": key_text(definition.key, after[0]), "after_distance": float(after[1])}


def filter_argument(name: str, where: Where) -> str | None:
    """The JSON of a dict. A composed condition is no argument, but a part of the statement."""
    if isinstance(where, Mapping):
        return filter_json(where)
    if not isinstance(where, Composable | None):
        raise InputError(f"{name} must be a dict of column names, or a composed psycopg.sql condition, not {where!r}.")
    return None


def keys_argument(name: str, definition: Definition, ids: Any) -> list[str] | None:
    if isinstance(ids, str | bytes) or not (ids is None or hasattr(ids, "__iter__")):
        raise InputError(f"{name} must be a collection of keys, not {ids!r}.")
    return None if ids is None else key_texts(definition.key, ids)


def checked_k(k: Any) -> int:
    return whole_number("k", k, 0, MAX_K)


def listed(values: Any) -> Any:
    """An iterator as a list, since a search may have to be sent twice."""
    return list(values) if hasattr(values, "__next__") else values


def packed(index: CachedIndex, code: Any) -> bits.Codes:
    definition = index.definition
    return bits.as_code(code, index.version.n_bits or 0, not definition.learned, definition.value_kind == "int8")
