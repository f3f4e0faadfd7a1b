"""Streams an index's near pairs, or the groups that they form."""

import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...limits import whole_number
from ..catalog.definition import Definition
from ..client.steps import ConnectionState, Operation, Query

_FETCH_ROWS = 10_000


class Pair(NamedTuple):
    """Two keys, the lower first, and the Hamming distance of their codes."""

    id: Any
    other: Any
    distance: int


class DuplicateCursor:
    """A server-side cursor over the pairs or groups. Call `open`, `fetch` until it gives None, and `close`."""

    def __init__(self, definition: Definition, radius: int, groups: bool) -> None:
        self._definition, self._groups = definition, groups
        self._radius = whole_number("radius", radius, 0, 2**31 - 1)
        self._name = f"dvcsh_{uuid.uuid4().hex}"
        self._own_transaction = False
        self._all_rows: list[Any] | None = None
        self._group: list[Any] = []

    def open(self, shared_connection: bool) -> Operation[None]:
        query = self._definition.sql("search.groups" if self._groups else "search.pairs", radius=self._radius)
        idle, direct, _ = yield ConnectionState
        if idle and shared_connection and not direct:
            # Behind a pooler, a cursor lasts only as long as a transaction, and we may not keep one open here.
            self._all_rows = yield Query(query)
            return
        # On the caller's connection, a transaction of ours would swallow whatever they run between two rows.
        self._own_transaction = idle and not shared_connection
        if self._own_transaction:
            yield Query("BEGIN READ ONLY")
        hold = "WITH HOLD" if idle and shared_connection else ""
        yield Query(f"DECLARE {self._name} NO SCROLL CURSOR {hold} FOR {query}")

    def fetch(self) -> Operation[Iterator[Any] | None]:
        if self._all_rows is None:
            rows = yield Query(f"FETCH {_FETCH_ROWS} FROM {self._name}")
        else:
            rows, self._all_rows = self._all_rows, []
        return self._convert(rows) if rows else None

    def close(self) -> Operation[None]:
        if self._own_transaction:
            yield Query("COMMIT")
        elif self._all_rows is None and (yield Query("SELECT FROM pg_cursors WHERE name = $1", (self._name,))):
            yield Query(f"CLOSE {self._name}")

    def _convert(self, rows: list[Any]) -> Iterator[Any]:
        key = self._definition.key
        for row in rows:
            if not self._groups:
                yield Pair(key.of(row), key.of(row[len(key.parts) :]), row[-1])
                continue
            self._group.append(key.of(row))
            if row[-1]:
                group, self._group = self._group, []
                yield group
