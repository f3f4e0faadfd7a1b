"""The arguments of a search that depend on the index's model. They get their values as the statement runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import BindParameter, Column, Dialect

from .. import bits
from ..db.build.coder import load_encoder
from ..db.catalog import schema
from ..db.client.steps import Operation, value
from ..db.search.calls import Call
from ..db.search.operations import Loaded
from ..errors import InputError
from ..model.encoder import WEIGHT_PLANES
from ..vectors import as_vector


class Models:
    """An index's current generation, as each engine last saw it. A dialect stands for its engine."""

    def __init__(self, name: str, key: Sequence[Column[Any]]) -> None:
        self.name, self.key = name, key
        self.loaded: WeakKeyDictionary[Dialect, Loaded] = WeakKeyDictionary()

    def load(self, dialect: Dialect) -> Operation[Loaded]:
        stored = yield from schema.read(self.name)
        source = yield from schema.read_source(stored.definition)
        # Hits joined on any other column would be wrong, with no sign of it.
        actual = [f"{source.described.name}.{name}" for name in source.key_columns]
        given = [f"{column.table.name}.{column.name}" for column in self.key]
        if actual != given:
            raise InputError(
                f"The key of index {stored.definition.schema} is ({', '.join(actual)}), not ({', '.join(given)})."
            )
        loaded = self.loaded[dialect] = Loaded(stored, (yield from load_encoder(stored.current)))
        return loaded

    def forget_if_replaced(self, dialect: Dialect, loaded: Loaded) -> Operation[bool]:
        current = yield from value(f"SELECT generation FROM {loaded.s}.generations WHERE state = 'current'")
        if current != loaded.generation.number:
            self.loaded.pop(dialect, None)
        return current != loaded.generation.number


@dataclass(eq=False, repr=False)
class Request:
    models: Models
    function: str
    # A vector, a code, a bindparam that will hold either, or None.
    query: Any
    filter: Mapping[str, Any] | None
    effort: dict[str, Any]

    @cached_property
    def asked(self) -> list[str]:
        """The effort options that differ from their defaults."""
        return [name for name, given in self.effort.items() if given is not (False if name == "exact" else None)]

    def __repr__(self) -> str:
        return f"<{self.models.name}.{self.function}>"

    def arguments(self, loaded: Loaded, bound: Mapping[str, Any]) -> dict[str, Any]:
        """The value of each slot, by the name of its SQL argument."""
        if not loaded.encoder and (self.asked or self.function == "search_code"):
            raise InputError(f"Index {loaded.s} holds ready codes.", hint="Use knn, within or plain neighbors.")
        call = _NamedCall(loaded)
        if self.filter is not None:
            list(call.narrow(self.filter, None))  # a dict needs no query
        if self.asked:
            call.set_effort(**self.effort)
        query = bound[self.query.key] if isinstance(self.query, BindParameter) else self.query
        n_bits = loaded.generation.n_bits
        if query is None:
            return call.values
        if self.function != "search_code" or not loaded.encoder:
            return {**call.values, "code": bits.to_string(loaded.packed(query), n_bits)}
        vector = as_vector(query, loaded.encoder.dimensions)
        code, planes = loaded.encoder.packed_query(vector)
        call.add("code", bits.to_string(code, n_bits))
        call.add("weights", bits.to_string(planes, WEIGHT_PLANES * n_bits))
        call.add("generation", loaded.generation.number)
        if loaded.needs_vector(self.effort["rerank"], self.effort["candidates"]):
            # Nine digits tell every float32 from its neighbours.
            call.add("vector", "{" + ",".join(["%.9g"] * len(vector)) % tuple(vector.tolist()) + "}")
        return call.values


class Slot(NamedTuple):
    """Stands among a statement's parameters for one argument of a request."""

    request: Request
    argument: str


class _NamedCall(Call):
    def __init__(self, loaded: Loaded) -> None:
        super().__init__(loaded.definition, 1)
        self.values: dict[str, Any] = {}

    def add(self, name: str, value: Any) -> None:
        self.values[name] = value
