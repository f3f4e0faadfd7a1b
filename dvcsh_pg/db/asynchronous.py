"""The asyncio handles. They run the same operations as `Database` and `Index`."""

from collections.abc import AsyncIterator, Awaitable, Generator, Iterable
from contextlib import aclosing
from typing import Any, Self

from ..model.encoder import Encoder
from .client.async_connections import AsyncConnections, async_connections_of
from .client.handle import Awaiting
from .database import DatabaseOperations
from .index import IndexOperations
from .search.duplicates import Side, cursor_for
from .search.request import Where


class AsyncIndex(IndexOperations, Awaiting):
    """An index whose methods are awaited. It follows rebuilds by itself, and tasks may share it."""

    _connections: AsyncConnections

    @property
    def model(self) -> Awaitable[Encoder | None]:
        """`await index.model` is the current model, as `Index.model`."""
        return self._connections.run(self._model())

    async def duplicates(
        self,
        radius: int,
        *,
        where: Where = None,
        ids: Iterable[Any] | None = None,
        against: Where = None,
        against_ids: Iterable[Any] | None = None,
        groups: bool = False,
    ) -> AsyncIterator[Any]:
        """`Index.duplicates`, for `async for`."""
        sides = Side(where, ids), Side(against, against_ids)
        cursor = await self._connections.run(cursor_for(self.name, radius, groups, *sides))
        async with aclosing(self._connections.stream(cursor)) as items:
            async for item in items:
                yield item


class AsyncDatabase(DatabaseOperations[AsyncIndex], Awaiting):
    """A database whose methods are awaited. Awaiting or entering it checks that a DSN connects."""

    _index_type = AsyncIndex
    _connections: AsyncConnections

    def __init__(self, target: Any) -> None:
        self._connections = async_connections_of(target)
        self.dsn = target if isinstance(target, str) else None

    async def close(self) -> None:
        """Close our own connections. One that the caller gave us stays open."""
        await self._connections.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        if self.dsn is not None:
            await self.execute("SELECT")
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def connect_async(target: Any) -> AsyncDatabase:
    """Open a database by DSN, or use an asyncio psycopg connection or pool, or SQLAlchemy engine or connection.

    Write `db = await connect_async(...)` or `async with connect_async(...) as db`.
    """
    return AsyncDatabase(target)
