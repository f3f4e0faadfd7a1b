"""What a client keeps of an index between searches, and how it notices that this is out of date."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ...errors import Error, InputError
from ...model.encoder import Encoder
from ...model.query_map import QueryMap
from ...vectors import WidthError
from ..catalog import stored
from ..catalog.definition import Definition
from ..catalog.generation import Generation
from ..catalog.templates import checked_name
from ..client.steps import ConnectionState, Operation, Query, T
from ..store import spaces
from ..store.models import DamagedModelError, load_encoder
from ..store.spaces import StoredSpace


class Version(NamedTuple):
    """What the database searches at the moment. Generation 0 is the table itself, as in an untrained index."""

    generation: int
    # None while there is neither a row nor a model to tell.
    n_bits: int | None
    dimensions: int | None
    # An index that is dropped and made again gets another.
    identity: int
    spaces: dict[str, StoredSpace]


@dataclass(frozen=True)
class CachedIndex:
    definition: Definition
    version: Version
    # None for ready codes, and while the index is untrained.
    encoder: Encoder | None
    generation: Generation | None
    # The text of each statement so far, by its function, its form and the names of its arguments.
    statements: dict[tuple[Any, ...], str] = field(default_factory=dict)
    # For each query space that has been searched so far, its map, and what codes a mapped query.
    maps: dict[str, QueryMap] = field(default_factory=dict)
    encoders: dict[str, Encoder | None] = field(default_factory=dict)

    @cached_property
    def searches_by_vector(self) -> bool:
        return bool(self.generation and self.generation.searches_by_vector)

    def load_map(self, space: Any) -> Operation[None]:
        """Make sure that `maps` has the space that a search names."""
        if checked_name("a space", space) in self.maps:
            return
        if space not in self.version.spaces:
            raise spaces.missing(self.definition, space, self.version.spaces.values())
        searched = self.generation if self.version.generation else None
        worths = (yield from spaces.load_worths(self.definition, searched)) if searched else None
        self.encoders[space] = worths or self.encoder
        try:
            self.maps[space] = yield from spaces.load_map(self.definition, self.version.spaces[space])
        except DamagedModelError as error:
            raise MaybeOutdated(error=error) from error


class MaybeOutdated(Exception):
    """An attempt's outcome may be due to an outdated cache. If it is not, the outcome stands."""

    def __init__(self, result: Any = None, error: BaseException | None = None) -> None:
        self.result, self.error = result, error


class ModelCache:
    """Threads and tasks may share one. `check` can refuse an index as it is loaded."""

    def __init__(self, name: str, check: Callable[[Definition], Operation[None]] | None = None) -> None:
        self.name, self._check = name, check
        self.index: CachedIndex | None = None

    def load(self) -> Operation[CachedIndex]:
        while True:
            found = yield from stored.read(self.name)
            definition, current = found.definition, found.current
            yield from (self._check or stored.read_source)(definition)
            damage = encoder = None
            try:
                encoder = (yield from load_encoder(definition, current)) if current else None
            except DamagedModelError as error:
                damage = error
            # Read last, so that a rebuild which has emptied the slot meanwhile shows.
            version = yield from _version(definition)
            if version.generation in (0, current and current.number):
                if damage and version.generation:
                    raise damage
                index = self.index = CachedIndex(definition, version, encoder, current)
                return index

    def forget_if_outdated(self, index: CachedIndex) -> Operation[bool]:
        try:
            outdated = (yield from _version(index.definition)) != index.version
        except Error:
            # The index or its table may be gone. Loading it again says which, unless the error has ended a transaction.
            self.index = None
            if not (yield ConnectionState).may_commit:
                raise
            return True
        if outdated:
            self.index = None
        return outdated

    def current(self) -> Operation[CachedIndex]:
        if index := self.index:
            yield from self.forget_if_outdated(index)
        return self.index or (yield from self.load())


def with_current(caches: Sequence[ModelCache], attempt: Callable[..., Operation[T]]) -> Operation[T]:
    """Run `attempt` on the cached indexes, and again for as long as its outcome may be due to an outdated one."""
    while True:
        indexes = []
        for cache in caches:
            indexes.append(cache.index or (yield from cache.load()))
        try:
            return (yield from attempt(*indexes))
        except MaybeOutdated as raised:
            outcome = raised
        except InputError as error:
            if error.sqlstate:
                raise
            outcome = MaybeOutdated(error=error)  # the query may fit a newer model
        outdated = False
        for cache, index in zip(caches, indexes, strict=True):
            outdated |= yield from cache.forget_if_outdated(index)
        if not outdated:
            there = [space for index in indexes for space in index.version.spaces.values()]
            if isinstance(outcome.error, WidthError) and there:
                raise InputError(str(outcome.error), hint=spaces.named(there))
            if outcome.error:
                raise outcome.error
            return outcome.result


def _version(definition: Definition) -> Operation[Version]:
    [(*serving, listed)] = yield from stored.ask(definition, Query(definition.sql("generations.serving")))
    return Version._make([*serving, {row["name"]: StoredSpace(**row) for row in json.loads(listed or "[]")}])
