"""Streams an index's near pairs, or the groups that they form."""

import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

from psycopg.sql import Composable

from ...limits import whole_number
from ..catalog import stored
from ..catalog.definition import Definition
from ..client.steps import ConnectionState, Operation, Query
from .request import MAX_INTEGER, Where, filter_argument, keys_argument

_FETCH_ROWS = 10_000


class Pair(NamedTuple):
    """Two keys, and the Hamming distance of their codes. Where either could be `id`, the lower one is."""

    id: Any
    other: Any
    distance: int


class Side(NamedTuple):
    """The rows that may stand on one side of a pair."""

    where: Where
    ids: Any


def cursor_for(name: str, radius: int, groups: bool, rows: Side, against: Side) -> Operation["DuplicateCursor"]:
    definition = (yield from stored.read(name)).definition
    source = yield from stored.read_source(definition)
    arguments, params = [str(whole_number("radius", radius, 0, MAX_INTEGER))], list[Any]()

    def parameter(value: Any) -> str | None:
        if value is None:
            return None
        params.append(value)
        return f"${len(params)}"

    for side, option, filter_name, ids_name in (
        (rows, "where", "filter", "ids"),
        (against, "against", "against", "against_ids"),
    ):
        if condition := parameter(filter_argument(option, side.where)):
            arguments.append(f"{filter_name} => {condition}")
        ids = parameter(keys_argument(ids_name, definition, side.ids))
        if isinstance(side.where, Composable):
            matching = definition.sql("rows.matching", source=source, condition=side.where.as_string(), among=ids)
            ids = f"({matching} SELECT {definition.sql('rows.matching_ids')})"
        if ids:
            arguments.append(f"{ids_name} => {ids}")
    text = definition.sql("search.groups" if groups else "search.pairs", arguments=", ".join(arguments))
    return DuplicateCursor(definition, Query(text, tuple(params)), groups)


class DuplicateCursor:
    """A server-side cursor over the pairs or groups. Call `open`, `fetch` until it gives None, and `close`."""

    def __init__(self, definition: Definition, query: Query, groups: bool) -> None:
        self._definition, self._query, self._groups = definition, query, groups
        self._name = f"dvcsh_{uuid.uuid4().hex}"
        self._own_transaction = False
        self._all_rows: list[Any] | None = None
        self._group: list[Any] = []

    def open(self, shared_connection: bool) -> Operation[None]:
        idle, direct, _ = yield ConnectionState
        if idle and shared_connection and not direct:
            # Behind a pooler, a cursor lasts only as long as a transaction, and we may not keep one open here.
            self._all_rows = yield from stored.ask(self._definition, self._query)
            return
        # On the caller's connection, a transaction of ours would swallow whatever they run between two rows.
        self._own_transaction = idle and not shared_connection
        if self._own_transaction:
            yield Query("BEGIN READ ONLY")
        hold = "WITH HOLD" if idle and shared_connection else ""
        text = f"DECLARE {self._name} NO SCROLL CURSOR {hold} FOR {self._query.text}"
        yield from stored.ask(self._definition, self._query._replace(text=text))

    def fetch(self) -> Operation[Iterator[Any] | None]:
        if self._all_rows is None:
            rows = yield from stored.ask(self._definition, Query(f"FETCH {_FETCH_ROWS} FROM {self._name}"))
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
