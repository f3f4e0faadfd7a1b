"""Runs requests. Each is one statement, and all ranking happens in the database."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from psycopg.sql import Composable

from ...errors import Error, InputError
from ...limits import MAX_BATCH, MAX_BATCH_HITS
from ...model.encoder import WEIGHT_PLANES, weight_planes
from ...vectors import WidthError, as_table, blocks
from ..catalog import stored
from ..client import wire
from ..client.steps import Atomic, Compute, ConnectionState, Operation, Query, run, with_settings
from . import sifting
from .cache import CachedIndex, MaybeOutdated, ModelCache, with_current
from .request import Arguments, Hit, Request, listed, packed

# The name of a query that calls `function` with `arguments`, or what renders one from those two.
Form = str | Callable[..., str]

_ONE = "search.one"
_as_hit = partial(tuple.__new__, Hit)
# What a statement meets if its index was dropped, or made again in another shape: no such field, function, cast, table
# or schema.
_OUTDATED_STATES = ("42703", "42809", "42846", "42883", "42P01", "3F000")


def search(cache: ModelCache, request: Request) -> Operation[list[Hit]]:
    return with_current((cache,), partial(_search, cache, request))


def _search(cache: ModelCache, request: Request, index: CachedIndex) -> Operation[list[Hit]]:
    if request.space is not None:
        yield from index.load_map(request.space)
        request = request.mapped(index)
    function, arguments = request.sql_function(index.definition), request.query_arguments(index)
    if isinstance(request.where, sifting.Listed):

        def one_round(narrowed: Request, counts: Arguments, prefix: str) -> Operation[list[Any]]:
            return call(cache, index, narrowed, function, arguments | counts, "search.sifted", prefix=prefix)

        rows = yield from sifting.page(request.where, request, index.definition, one_round)
    else:
        rows = yield from call(cache, index, request, function, arguments)
    return _checked(index, function, rows, _hits(index, rows))


def call(
    cache: ModelCache,
    index: CachedIndex,
    request: Request,
    function: str,
    arguments: Arguments,
    form: Form = _ONE,
    binary: bool = False,
    prefix: str = "",
) -> Operation[list[Any]]:
    """The rows of one call of `function` by the named query `form`. `arguments` stand for the request's query.

    `prefix` is SQL that goes before the named query, and may differ from call to call.
    """
    options = request.option_arguments(index.definition)
    arguments = arguments | request.count_arguments() | options
    if request.where is not None and isinstance(request.where, Composable):
        query = yield from _statement(index, request, function, arguments, form=form)
    else:
        shape, values = (function, form, *arguments), tuple(arguments.values())
        if not (text := index.statements.get(shape)):
            query = yield from _statement(index, request, function, arguments, form=form)
            text = index.statements[shape] = query.text
        prepare = not prefix or sifting.is_worth_preparing(prefix)
        query = Query(prefix + text, values, prepare, binary, not options and type(values[0]) is wire.BitString)
    return (yield from _rows(cache, index, query))


def search_many(cache: ModelCache, request: Request) -> Operation[list[list[Hit]]]:
    """`request.query` is the batch."""
    queries = listed(request.query)
    if type(queries) in (str, bytes) or not hasattr(queries, "__len__") or getattr(queries, "shape", None) == ():
        raise InputError(f"Expected a batch of queries, not {queries!r:.80}.")
    count = queries.shape[0] if hasattr(queries, "shape") else len(queries)
    if count > MAX_BATCH or count * (request.k or 0) > MAX_BATCH_HITS:
        raise InputError(f"A batch holds at most {MAX_BATCH:,} queries and {MAX_BATCH_HITS:,} results.")

    def attempt(index: CachedIndex) -> Operation[list[list[Hit]]]:
        batch = request._replace(query=queries)
        if batch.space is not None:
            yield from index.load_map(batch.space)
            with _naming_the_row(queries, lambda query: request._replace(query=query).mapped(index)):
                batch = yield Compute(partial(batch.mapped, index, batch=True))
        options = batch.option_arguments(index.definition)
        with _naming_the_row(batch.query, lambda query: batch._replace(query=query).query_arguments(index)):
            lists, dimensions = yield Compute(lambda: _batch_arguments(index, batch))
        arguments = {**lists, **batch.count_arguments(), **options}
        function = batch.sql_function(index.definition)
        query = yield from _statement(index, batch, function, arguments, count, dimensions)
        rows = yield from _rows(cache, index, query, count)
        results: list[list[Hit]] = [[] for _ in range(count)]
        for row, hit in zip(rows, _hits(index, [row[:-1] for row in rows]), strict=True):
            results[row[-1] - 1].append(hit)
        return _checked(index, function, rows, results)

    return (yield from with_current((cache,), attempt)) if count else []


@contextmanager
def _naming_the_row(queries: Any, check: Callable[[Any], object]) -> Iterator[None]:
    """A batch is checked as a whole, which cannot tell the faulty query. So on a failure, `check` tries each."""
    try:
        yield
    except (InputError, TypeError) as error:
        is_flat = isinstance(queries, Sequence) or getattr(queries, "ndim", None) == 1
        if isinstance(error, WidthError) or not is_flat or all(isinstance(q, float | np.floating) for q in queries):
            raise  # the batch itself is wrong, as a single vector is, or the error has its row already
        for row, query in enumerate(queries):
            if query is None:
                raise InputError.in_row(row, "of the batch is None.", hint="Leave missing queries out.") from None
            try:
                check(query)
            except InputError as fault:
                raise InputError.in_row(row, f": {fault}") from None
        raise


def _batch_arguments(index: CachedIndex, request: Request) -> tuple[Arguments, int]:
    """An array for each argument that stands for a query, and the queries' dimensions. Vectors go end to end."""
    queries, encoder, (generation, n_bits, dimensions, *_) = request.query, request.encoder(index), index.version
    if not index.definition.learned:
        if not n_bits:
            return {"code": None}, 0
        return {"code": wire.bit_strings(np.array([packed(index, code) for code in queries]), n_bits)}, 0
    table = as_table(queries, dimensions)
    arguments: Arguments = {"code": None, "weights": None}
    if encoder and request.needs_code(index):
        codes, weights = encoder.queries(table)
        arguments["code"] = wire.bit_strings(codes, encoder.n_bits)
        arguments["weights"] = wire.bit_strings(weight_planes(weights), WEIGHT_PLANES * encoder.n_bits)
    if not generation or request.reranks(index.definition):
        arguments["vector"] = wire.reals(np.concatenate(list(blocks(table))).ravel())
    return arguments, table.shape[1]


def _statement(
    index: CachedIndex,
    request: Request,
    function: str,
    arguments: Arguments,
    count: int = 0,
    dimensions: int = 0,
    form: Form = _ONE,
) -> Operation[Query]:
    """The statement of one search, or of a batch of `count`."""
    definition = index.definition
    given = {name: f"${place}" for place, name in enumerate(arguments, 1)}
    prefix = ""
    if isinstance(request.where, Composable):
        source, condition = (yield from stored.read_source(definition)), request.where.as_string()
        prefix = definition.sql("rows.matching", source=source, condition=condition, among=given.get("ids")) + " "
        given["ids"] = definition.sql("rows.matching_ids")
    if function.endswith("_code"):
        # To a query that was encoded for another generation, the function then gives no rows.
        given |= {"generation": str(index.version.generation), "quiet": "true"}
    params = tuple(arguments.values())
    render = partial(definition.sql, form) if isinstance(form, str) else form
    if not count:
        return Query(prefix + render(function=function, arguments=given), params, not prefix)
    lists = {name: given[name] for name in ("code", "weights") if name in given}
    given |= {name: f"q.{name}" for name in lists}
    if "vector" in given:
        given["vector"] = definition.sql("search.vector_of_batch", vectors=given["vector"], dimensions=dimensions)
    one = render(function=function, arguments=given)
    many = definition.sql("search.many", lists=lists, count=f"${len(params) + 1}", one=one)
    return Query(prefix + many, (*params, wire.integer(count)), not prefix)


def _rows(cache: ModelCache, index: CachedIndex, query: Query, searches: int = 1) -> Operation[list[Any]]:
    try:
        if not (seconds := index.definition.shard_timeout):
            return (yield query)
        # A shard gives up on a slow statement by itself, but one that has frozen has to be given up on here.
        milliseconds = int(1000 * (seconds + 1) * (1 + searches // 100))
        if query.prepare and (yield ConnectionState).takes_timeout:
            return (yield query._replace(timeout_ms=milliseconds))
        return (yield Atomic(with_settings(run(query), {"statement_timeout": str(milliseconds)})))
    except Error as error:
        explained = stored.as_damage(error, cache.name)
        if explained is error and error.sqlstate not in _OUTDATED_STATES:
            raise
        if not (yield ConnectionState).may_commit:
            cache.index = None  # the transaction takes no more statements, so the next search has to look
            raise explained from explained.__cause__
        raise MaybeOutdated(error=explained) from error


def _hits(index: CachedIndex, rows: list[Any]) -> list[Hit]:
    if index.definition.key.composite:
        return [Hit(row[:-1], row[-1]) for row in rows]
    return list(map(_as_hit, rows))


def _checked(index: CachedIndex, function: str, rows: list[Any], result: Any) -> Any:
    """`result`, unless the rows look like those that an outdated statement gets."""
    if not rows:
        suspect = function in ("search_code", "search_space_code") or not index.version.generation
    else:
        # A key of several columns arrives as text in brackets if it was read as one column.
        key = rows[0][0]
        suspect = type(key) is str and key.startswith("(") and not index.definition.key.composite
    if suspect:
        raise MaybeOutdated(result)
    return result
