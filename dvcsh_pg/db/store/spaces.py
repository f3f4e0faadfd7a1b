"""Query spaces as rows, and back."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...layers import Layer
from ...limits import WORTH_SCALE
from ...model.encoder import Encoder
from ...model.query_map import QueryMap
from ...vectors import Floats
from ..catalog import stored
from ..catalog.definition import Definition
from ..catalog.generation import Generation
from ..catalog.stored import Stored
from ..catalog.templates import checked_name, ident
from ..client import wire
from ..client.steps import Compute, Operation, Query, T, value
from .locks import with_brief_locks
from .models import DamagedModelError, array_elements, store_layer
from .schemas import as_owner


@dataclass(frozen=True)
class Space:
    """A query space. Roles that may only search get its name and its dimensions.

    In `quality`, `hit_rate` is the share of the `held_back` queries with a right row in the top 10, `hit_rate_exact`
    the same for an exact scan, and `neighbour_recall` the overlap of the two. `advice` says why to learn it again.
    """

    name: str
    dimensions: int
    # The table or view that it was learned from, the examples there, and those that served.
    source: str | None = None
    source_rows: int | None = None
    examples: int | None = None
    # How many of the examples that were read could not serve, by the reason.
    skipped: dict[str, int] = field(default_factory=dict)
    # What the trial for the current generation set and measured.
    probes: int | None = None
    candidates: int | None = None
    held_back: int | None = None
    quality: dict[str, float | None] = field(default_factory=dict)
    advice: str | None = None


class StoredSpace(NamedTuple):
    """A row of the table `spaces`."""

    name: str
    digest: str
    dimensions: int
    row_dimensions: int
    normalizes: bool

    @classmethod
    def of(cls, name: str, query_map: QueryMap) -> "StoredSpace":
        return cls(name, query_map.digest, query_map.dimensions, query_map.row_dimensions, query_map.normalizes)

    def misfit(self, row_dimensions: int | None) -> str:
        return (
            f"Space {ident(self.name)} was learned for rows of {self.row_dimensions} dimensions, "
            f"but they now have {row_dimensions}. Learn it again."
        )


class TrialExamples(NamedTuple):
    """Queries, each with the keys of the rows that it should find. It has none if learning saw it."""

    queries: Floats
    keys: Sequence[Sequence[str]]


def named(spaces: Iterable[StoredSpace]) -> str:
    names = ", ".join(f"{ident(space.name)} ({space.dimensions} dimensions)" for space in spaces)
    return f"The query spaces are {names}." if names else "It has no query space."


def missing(definition: Definition, name: str, spaces: Iterable[StoredSpace]) -> InputError:
    return InputError(f"Index {definition.schema} has no space {ident(name)}.", hint=named(spaces))


def listed(definition: Definition) -> Operation[list[StoredSpace]]:
    rows = (yield Query(definition.sql("spaces/queries.all", with_reports=False))) if definition.learned else []
    return [StoredSpace(**json.loads(row)) for (row,) in rows]


def described(index_name: str) -> Operation[list[Space]]:
    index = yield from stored.read(index_name)
    definition, generation = index.definition, index.current
    if not (definition.learned and index.schema.may_maintain):
        return [Space(space.name, space.dimensions) for space in (yield from listed(definition))]
    rows = yield Query(definition.sql("spaces/queries.all", with_reports=True), (generation and generation.number,))
    spaces = []
    for row, learning, trial in rows:
        space, advice = StoredSpace(**json.loads(row)), None
        if generation and generation.dimensions != space.row_dimensions:
            advice = space.misfit(generation.dimensions)
        elif generation and not trial:
            advice = f"Space {ident(space.name)} has had no trial, so its searches read every cell. Learn it again."
        reports = json.loads(learning or "{}") | json.loads(trial or "{}")
        spaces.append(Space(space.name, space.dimensions, advice=advice, **reports))
    return spaces


def load_map(definition: Definition, space: StoredSpace) -> Operation[QueryMap]:
    """If the space has been replaced meanwhile, this raises as for a damaged one."""
    rows = yield Query(definition.sql("spaces/queries.layers"), (space.name,), binary=True)

    def unpacked() -> QueryMap:
        query_map = QueryMap(space.normalizes, [_layer(*row) for row in rows])
        if query_map.digest != space.digest:
            raise DamagedModelError(f"The map of space {ident(space.name)} is damaged.", hint="Learn it again.")
        return query_map

    return (yield Compute(unpacked))


def load_worths(definition: Definition, generation: Generation) -> Operation[Encoder | None]:
    """The generation's encoder of mapped queries, if it has one."""
    query = definition.sql("spaces/queries.worths", slot=generation.slot, in_sql=generation.encodes_in_sql)
    rows = yield Query(query, (generation.number,), binary=True)
    return Encoder(generation.width, [Layer((0,), *_layer(*rows[0]))], 1, weight_scale=WORTH_SCALE) if rows else None


def store_worths(definition: Definition, generation: Generation, worths: Layer) -> Operation[None]:
    return store_layer(definition, generation, -1, worths)


def _layer(biases: bytes, elements: bytes) -> tuple[Floats, Floats]:
    bias = np.frombuffer(biases, ">f4").astype(np.float32)
    return array_elements(elements).reshape(len(bias), -1), bias


def load_examples(definition: Definition, name: str) -> Operation[TrialExamples]:
    rows = yield Query(definition.sql("spaces/queries.queries"), (name,), binary=True)
    return TrialExamples(np.array([array_elements(query) for query, _ in rows]), [keys for _, keys in rows])


def replace(
    definition: Definition, name: str, query_map: QueryMap, examples: TrialExamples, report: dict[str, Any]
) -> Operation[None]:
    """For use inside `changing`."""
    row = json.dumps(StoredSpace.of(name, query_map)._asdict())
    yield Query(definition.sql("spaces/queries.remove"), (name,))
    yield Query(definition.sql("spaces/queries.add"), (name, row, json.dumps(report)))
    for number, (weights, bias) in enumerate(query_map.layers, 3 - len(query_map.layers)):
        layer = (name, number, wire.reals(bias), wire.reals(weights.ravel()), weights.shape[1])
        yield Query(definition.sql("spaces/queries.add_layer"), layer)
    queries = (name, json.dumps(examples.keys), wire.reals(examples.queries.ravel()), query_map.dimensions)
    yield Query(definition.sql("spaces/queries.add_queries"), queries)


def drop(index_name: str, name: str) -> Operation[None]:
    index = yield from stored.read(index_name, to_maintain=True)
    definition = index.definition

    def remove() -> Operation[None]:
        if not (definition.learned and (yield from value(definition.sql("spaces/queries.remove"), name))):
            raise missing(definition, name, (yield from listed(definition)))

    checked_name("a space", name)
    yield from changing(index, remove)


def changing(index: Stored, change: Callable[[], Operation[T]]) -> Operation[T]:
    """Change spaces in one transaction, and one such change at a time. Searches and writes go on."""

    def checked() -> Operation[T]:
        yield Query(index.definition.sql("spaces/queries.require_latest"))
        return (yield from change())

    return with_brief_locks(lambda: as_owner(index, checked()), f"index {index.definition.schema}")
