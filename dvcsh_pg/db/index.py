"""The handle on an index."""

from collections.abc import Iterator
from typing import Any

from ..model.encoder import Encoder
from .catalog import schema
from .client.connections import Connections
from .client.handle import Blocking
from .search.duplicates import DuplicateCursor
from .search.operations import Searches
from .upkeep.operations import Upkeep


class IndexOperations(Searches, Upkeep):
    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class Index(IndexOperations, Blocking):
    """An index in the database. It follows rebuilds by itself, and threads may share it."""

    _connections: Connections

    @property
    def model(self) -> Encoder | None:
        """The current model, or None for an index of ready codes."""
        return self._connections.run(self._current_encoder())

    def duplicates(self, radius: int, *, groups: bool = False) -> Iterator[Any]:
        """Yield each `Pair` of rows within `radius` once, or with `groups` the lists of keys that pairs connect."""
        definition = self._connections.run(schema.read(self.name)).definition
        return self._connections.stream(DuplicateCursor(definition, radius, groups))
