"""The arguments of a search that depend on the index's model. They get their values as the statement runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import BindParameter, Column, Dialect

from ..db.catalog import stored
from ..db.catalog.definition import Definition
from ..db.client import wire
from ..db.client.steps import Operation
from ..db.search import predicting
from ..db.search.cache import CachedIndex, ModelCache
from ..db.search.request import Request
from ..errors import InputError


class Caches:
    """An index's model, as each engine last saw it. A dialect stands for its engine."""

    def __init__(self, name: str, key: Sequence[Column[Any]]) -> None:
        self.name, self._key = name, key
        self._caches: WeakKeyDictionary[Dialect, ModelCache] = WeakKeyDictionary()

    def of(self, dialect: Dialect) -> ModelCache:
        return self._caches.get(dialect) or self._caches.setdefault(dialect, ModelCache(self.name, self._check_key))

    def _check_key(self, definition: Definition) -> Operation[None]:
        """Hits joined on any other column would be wrong, with no sign of it."""
        source = yield from stored.read_source(definition)
        actual = [f"{source.described.name}.{name}" for name in source.key_columns]
        given = [f"{column.table.name}.{column.name}" for column in self._key]
        if actual != given:
            raise InputError(
                f"The key of index {definition.schema} is ({', '.join(actual)}), not ({', '.join(given)})."
            )


@dataclass(eq=False, repr=False)
class BoundRequest:
    """A request within a statement. Its query may be a bindparam. The statement itself holds k, keys and pages."""

    caches: Caches
    request: Request
    # "predict_code" or "novelty_code", if the search is for one of those.
    prediction: str | None = None

    def __repr__(self) -> str:
        return f"<{self.caches.name}.{self.request.function}>"

    @property
    def effort(self) -> list[str]:
        """The effort options that differ from their defaults."""
        names = ("probes", "rerank", "exact", "candidates")
        return [name for name in names if getattr(self.request, name) is not Request._field_defaults[name]]

    def arguments(self, index: CachedIndex, bound: Mapping[str, Any]) -> dict[str, Any]:
        """The value of each slot, by the name of its SQL argument."""
        request, definition = self.request, index.definition
        if not definition.learned and (self.effort or request.function == "search"):
            raise InputError(
                f"Index {definition.schema} holds ready codes.", hint="Use knn, within or plain neighbors."
            )
        if isinstance(request.query, BindParameter):
            request = request._replace(query=bound[request.query.key])
        if request.space is not None:
            request = request.mapped(index)
        arguments = {**request.option_arguments(definition), "generation": index.version.generation}
        if self.prediction:
            encoded = predicting.query_arguments(index, self.prediction, request)
        else:
            encoded = request.query_arguments(index)
        # Text is the one form of bits and vectors that every driver sends alike.
        return arguments | {name: given and wire.as_text(given) for name, given in encoded.items()}


class Slot(NamedTuple):
    """Stands among a statement's parameters for one argument of a request."""

    request: BoundRequest
    argument: str
