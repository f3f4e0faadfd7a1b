"""The searches of an index. Each is one statement, and all ranking happens in the database."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from ... import bits
from ...errors import Error, InputError
from ...limits import MAX_BATCH, MAX_BATCH_HITS, MAX_K, whole_number
from ...model.encoder import WEIGHT_PLANES, Encoder, weight_planes
from ...vectors import Floats, as_table, as_vector, blocks
from ..build.coder import load_encoder
from ..catalog import schema
from ..catalog.definition import Generation
from ..client import wire
from ..client.handle import operation
from ..client.steps import Atomic, Compute, ConnectionState, Operation, Query, Step, run, value, with_settings
from .calls import Call, Hit, Where
from .code_text import text_code

_as_hit = partial(tuple.__new__, Hit)
# No such field, function or cast: what a statement meets if its index was dropped and made again in another shape.
_OTHER_SHAPE = ("42703", "42809", "42846", "42883")


def _encoded(encoder: Encoder, vector: Floats) -> tuple[wire.Ready, wire.Ready]:
    code, planes = encoder.packed_query(vector)
    return wire.bit_string(code, encoder.n_bits), wire.bit_string(planes, WEIGHT_PLANES * encoder.n_bits)


def _encoded_rows(encoder: Encoder, table: Any) -> tuple[wire.Ready, wire.Ready]:
    codes, weights = encoder.queries(table)
    planes = wire.bit_strings(weight_planes(weights), WEIGHT_PLANES * encoder.n_bits)
    return wire.bit_strings(codes, encoder.n_bits), planes


class Loaded:
    """What a client keeps of the current generation."""

    def __init__(self, stored: schema.Stored, encoder: Encoder | None) -> None:
        self.definition = definition = stored.definition
        self.generation: Generation = stored.current
        self.encoder = encoder
        self.s = definition.schema
        self.columns = "(h.id).*, h.distance" if definition.key.composite else "h.id, h.distance"
        self.guard = f"generation => {self.generation.number}, quiet => true"
        vector = ", vector => $4" if self.generation.rerank_by_default else ""
        self._plain_search = f"SELECT {self.columns} FROM {self.s}.search_code($1, $2, $3{vector}, {self.guard}) AS h"
        self.plain_exact = {
            name: f"SELECT {self.columns} FROM {self.s}.{name}($1, $2) AS h" for name in ("knn", "within")
        }

    def plain_search(self, query: Any, k: int) -> Query | None:
        """The statement of a search with no options, if `query` suits the model."""
        if not (encoder := self.encoder) or self.definition.coordinates:
            return None
        try:
            vector = as_vector(query, encoder.dimensions)
        except InputError:
            return None
        params = [*_encoded(encoder, vector), wire.integer(k)]
        if not encoder.supervised:
            params.append(wire.reals(vector))
        return Query(self._plain_search, params, True, False, True)

    def hits(self, rows: list[Any]) -> list[Hit]:
        if self.definition.key.composite:
            return [Hit(row[:-1], row[-1]) for row in rows]
        return list(map(_as_hit, rows))

    def may_be_composite(self, rows: list[Any]) -> bool:
        """A key of several columns arrives as text in brackets if it was read as one column."""
        return type(key := rows[0][0]) is str and key.startswith("(") and not self.definition.key.composite

    def packed(self, code: Any) -> bits.Codes:
        if isinstance(code, str):
            return text_code(code, self.generation.n_bits, self.definition)
        return bits.as_code(code, self.generation.n_bits, hexadecimal=not self.encoder)

    def code(self, code: Any) -> wire.BitString:
        return wire.bit_string(self.packed(code), self.generation.n_bits)

    def select(self, function: str, call: Call, *params: Any) -> Step:
        positional = ", ".join(f"${place}" for place in range(1, len(params) + 1))
        text = f"{call.prefix}SELECT {self.columns} FROM {self.s}.{function}({positional}{call.arguments}) AS h"
        return self.timed(Query(text, (*params, *call.params), not call.prefix))

    def timed(self, query: Query, searches: int = 1) -> Step:
        """A shard gives up on a slow statement by itself, but one that has frozen has to be given up on here."""
        if not self.definition.shard_timeout:
            return query
        milliseconds = 1000 * (self.definition.shard_timeout + 1) * (1 + searches // 100)
        return Atomic(with_settings(run(query), {"statement_timeout": str(int(milliseconds))}))

    def needs_vector(self, rerank: bool | None, candidates: int | None) -> bool:
        return bool(self.generation.rerank_by_default or candidates) if rerank is None else rerank


class Searches:
    name: str
    _loaded: Loaded | None = None

    @operation
    def search(
        self,
        query: Any,
        k: int = 10,
        *,
        where: Where = None,
        ids: Iterable[Any] | None = None,
        probes: int | None = None,
        rerank: bool | None = None,
        exact: bool = False,
        candidates: int | None = None,
        after: Hit | None = None,
    ) -> Operation[list[Hit]]:
        """The `k` rows nearest to a vector, nearest first. On an index of ready codes, `query` is a code.

        `where` and `ids` narrow the rows. `probes` sets how many cells are read, and `exact` reads them all.
        `rerank` orders the best `candidates` by true distance. `after` is the last hit of the page before.
        """
        if type(k) is not int or not 0 <= k <= MAX_K:
            k = whole_number("k", k, 0, MAX_K)
        is_plain = where is ids is probes is rerank is candidates is after is None and exact is False
        # The usual case, with no step that it does not need. A stale model or a wrong query falls through.
        if is_plain and (loaded := self._loaded) and (usual := loaded.plain_search(query, k)):
            try:
                if rows := (yield usual):
                    return loaded.hits(rows)
            except InputError as error:
                self._loaded = None
                if error.sqlstate not in _OTHER_SHAPE or not (yield ConnectionState).may_commit:
                    raise
        ids = list(ids) if hasattr(ids, "__next__") else ids  # type: ignore[arg-type]

        def attempt(loaded: Loaded) -> Operation[list[Any]]:
            encoder = loaded.encoder
            call = Call(loaded.definition, 4 if encoder else 3)
            yield from call.narrow(where, ids)
            call.set_effort(probes, rerank, exact, candidates)
            call.resume(after)
            if not encoder:
                return (yield loaded.select("knn", call, None if query is None else loaded.code(query), k))
            if query is None:
                return []
            vector = as_vector(query, encoder.dimensions)
            call.add("vector", wire.reals(vector) if loaded.needs_vector(rerank, candidates) else None)
            call.arguments += ", " + loaded.guard
            return (yield loaded.select("search_code", call, *_encoded(encoder, vector), k))

        loaded, rows = yield from self._on_current(attempt)
        return loaded.hits(rows)

    @operation
    def search_many(
        self,
        queries: Any,
        k: int = 10,
        *,
        where: Where = None,
        ids: Iterable[Any] | None = None,
        probes: int | None = None,
        rerank: bool | None = None,
        exact: bool = False,
        candidates: int | None = None,
    ) -> Operation[list[list[Hit]]]:
        """`search` for each of `queries`, in one round trip and under one snapshot."""
        k = whole_number("k", k, 0, MAX_K)
        queries = list(queries) if hasattr(queries, "__next__") else queries
        if type(queries) in (str, bytes) or not hasattr(queries, "__len__") or getattr(queries, "shape", None) == ():
            raise InputError(f"Expected a batch of queries, not {queries!r:.80}.")
        count = queries.shape[0] if hasattr(queries, "shape") else len(queries)
        if count > MAX_BATCH or count * k > MAX_BATCH_HITS:
            raise InputError(f"A batch holds at most {MAX_BATCH:,} queries and {MAX_BATCH_HITS:,} results.")
        if not count:
            return []
        ids = list(ids) if hasattr(ids, "__next__") else ids  # type: ignore[arg-type]

        def attempt(loaded: Loaded) -> Operation[list[Any]]:
            encoder, n_bits = loaded.encoder, loaded.generation.n_bits
            call = Call(loaded.definition, 4 if encoder else 3)
            yield from call.narrow(where, ids)
            call.set_effort(probes, rerank, exact, candidates)
            if encoder:
                table = as_table(queries, encoder.dimensions)
                params = [k, *(yield Compute(lambda: _encoded_rows(encoder, table)))]
                if loaded.needs_vector(rerank, candidates):
                    call.add("vector", (yield Compute(lambda: wire.reals(np.concatenate(list(blocks(table))).ravel()))))
                    call.arguments += f"[(q.place - 1) * {encoder.dimensions} + 1 : q.place * {encoder.dimensions}]"
                inputs = "unnest($2, $3) WITH ORDINALITY AS q (code, weights, place)"
                function = f"search_code(q.code, q.weights, $1, {loaded.guard}"
            else:
                packed = np.array([loaded.packed(code) for code in queries])
                params = [k, wire.bit_strings(packed, n_bits)]
                inputs, function = "unnest($2) WITH ORDINALITY AS q (code, place)", "knn(q.code, $1"
            text = (
                f"SELECT {loaded.columns}, q.place FROM {inputs}, LATERAL {loaded.s}.{function}{call.arguments}) AS h"
            )
            return (yield loaded.timed(Query(call.prefix + text, (*params, *call.params), not call.prefix), count))

        loaded, rows = yield from self._on_current(attempt)
        results: list[list[Hit]] = [[] for _ in range(count)]
        for row, hit in zip(rows, loaded.hits([row[:-1] for row in rows]), strict=True):
            results[row[-1] - 1].append(hit)
        return results

    @operation
    def neighbors(
        self,
        key: Any,
        k: int = 10,
        *,
        where: Where = None,
        ids: Iterable[Any] | None = None,
        probes: int | None = None,
        rerank: bool | None = None,
        exact: bool = False,
        candidates: int | None = None,
        after: Hit | None = None,
    ) -> Operation[list[Hit]]:
        """The `k` rows nearest to the stored row `key`, which is left out. The options are those of `search`."""
        ids = list(ids) if hasattr(ids, "__next__") else ids  # type: ignore[arg-type]

        def attempt(loaded: Loaded) -> Operation[list[Any]]:
            call = Call(loaded.definition, 3)
            yield from call.narrow(where, ids)
            call.set_effort(probes, rerank, exact, candidates)
            call.resume(after)
            text = None if key is None else call.key(key)
            return (yield loaded.select("neighbors", call, text, whole_number("k", k, 0, MAX_K)))

        loaded, rows = yield from self._on_current(attempt, uses_model=False)
        return loaded.hits(rows)

    @operation
    def knn(
        self, code: Any, k: int = 10, *, where: Where = None, ids: Iterable[Any] | None = None, after: Hit | None = None
    ) -> Operation[list[Hit]]:
        """Exactly the `k` rows of least Hamming distance from `code`, by distance and then key."""
        return self._exact("knn", code, whole_number("k", k, 0, MAX_K), None, where, ids, after)

    @operation
    def within(
        self,
        code: Any,
        radius: int,
        k: int | None = None,
        *,
        where: Where = None,
        ids: Iterable[Any] | None = None,
        after: Hit | None = None,
    ) -> Operation[list[Hit]]:
        """All rows, or the first `k`, at Hamming distance `radius` or less from `code`, by distance and then key."""
        k = None if k is None else whole_number("k", k, 0, MAX_K)
        return self._exact("within", code, whole_number("radius", radius, 0, 2**31 - 1), k, where, ids, after)

    def _exact(
        self, function: str, code: Any, bound: int, k: int | None, where: Where, ids: Any, after: Hit | None
    ) -> Operation[list[Hit]]:
        ids = list(ids) if hasattr(ids, "__next__") else ids

        def attempt(loaded: Loaded) -> Operation[list[Any]]:
            bit_string = None if code is None else loaded.code(code)
            if bit_string and k is where is ids is after is None:
                usual = Query(loaded.plain_exact[function], (bit_string, wire.integer(bound)), True, False, True)
                return (yield loaded.timed(usual))
            call = Call(loaded.definition, 3)
            call.add("k", k)
            yield from call.narrow(where, ids)
            call.resume(after)
            return (yield loaded.select(function, call, bit_string, bound))

        loaded, rows = yield from self._on_current(attempt, uses_model=False)
        return loaded.hits(rows)

    def _on_current(
        self, attempt: Callable[[Loaded], Operation[list[Any]]], uses_model: bool = True
    ) -> Operation[tuple[Loaded, list[Any]]]:
        """Run `attempt`, and again if the index has changed. To a query encoded by an old model, it gives no rows."""
        while True:
            loaded = self._loaded or (yield from self._load())
            try:
                rows = yield from attempt(loaded)
            except InputError as error:
                if error.sqlstate not in (None, *_OTHER_SHAPE):
                    raise
                if error.sqlstate and not (yield ConnectionState).may_commit:
                    self._loaded = None  # the transaction takes no more queries, so the next call has to look
                    raise
                if not (yield from self._refresh(loaded)):
                    raise
            else:
                doubtful = loaded.may_be_composite(rows) if rows else uses_model
                if not doubtful or not (yield from self._refresh(loaded)):
                    return loaded, rows

    def _load(self) -> Operation[Loaded]:
        stored = yield from schema.read(self.name)
        try:
            encoder = yield from load_encoder(stored.current)
        except Error:
            # A rebuild may have dropped that generation just now.
            if not (yield ConnectionState).may_commit or (yield from schema.read(self.name)).current == stored.current:
                raise
            return (yield from self._load())
        loaded = self._loaded = Loaded(stored, encoder)
        return loaded

    def _refresh(self, loaded: Loaded) -> Operation[bool]:
        """Forget `loaded` if another generation is current, and tell whether it was."""
        current = yield from value(f"SELECT generation FROM {loaded.s}.generations WHERE state = 'current'")
        if current != loaded.generation.number:
            self._loaded = None
        return current != loaded.generation.number

    def _current_encoder(self) -> Operation[Encoder | None]:
        if self._loaded:
            yield from self._refresh(self._loaded)
        return (self._loaded or (yield from self._load())).encoder
