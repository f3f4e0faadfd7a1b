"""`predict` and `novelty`. The client encodes the query, and SQL does the rest."""

from functools import partial
from typing import Any, NamedTuple

from ...errors import InputError
from ...model.certainty import has_classifier, top_logit
from ...vectors import as_vector
from ..client import wire
from ..client.steps import Operation
from . import running
from .cache import CachedIndex, MaybeOutdated, ModelCache, with_current
from .request import Arguments, Request, Where, checked_k


class Guess(NamedTuple):
    """A label, in the type of its column, and the chance that the query has it."""

    label: Any
    probability: float


def predict(cache: ModelCache, query: Any, k: int, where: Where) -> Operation[list[Guess]]:
    request = Request("search", query, checked_k(k), None, where)

    def attempt(index: CachedIndex) -> Operation[list[Guess]]:
        rows = yield from _call(cache, index, "predict_code", request)
        if not rows:
            raise MaybeOutdated([])
        return list(map(partial(tuple.__new__, Guess), rows))

    return with_current((cache,), attempt)


def novelty(cache: ModelCache, query: Any, where: Where) -> Operation[float]:
    def attempt(index: CachedIndex) -> Operation[float]:
        [(share,)] = yield from _call(cache, index, "novelty_code", Request("search", query, None, None, where))
        if share is None:
            raise MaybeOutdated
        return share

    return with_current((cache,), attempt)


def _call(cache: ModelCache, index: CachedIndex, function: str, request: Request) -> Operation[list[Any]]:
    arguments = query_arguments(index, function, request)
    return running.call(cache, index, request, function, arguments, "predict/queries.call")


def query_arguments(index: CachedIndex, function: str, request: Request) -> Arguments:
    """The arguments of predict_code or novelty_code that stand for the query."""
    if not index.definition.learned:
        raise InputError(f"Index {index.definition.schema} holds ready codes, but predict and novelty need vectors.")
    vector = as_vector(request.query, index.version.dimensions)
    arguments: Arguments = request._replace(query=vector).query_arguments(index)
    arguments["vector"] = wire.reals(vector)
    if function == "novelty_code" and index.encoder and has_classifier(index.encoder):
        arguments["top_logit"] = wire.double(float(top_logit(index.encoder, vector)))
    return arguments
