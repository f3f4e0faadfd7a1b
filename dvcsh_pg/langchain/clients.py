"""The blocking and the asyncio client behind one `connection` argument."""

import asyncio
import re
from typing import Any

from ..db.asynchronous import AsyncDatabase
from ..db.client.steps import Operation, T
from ..db.client.targets import is_asynchronous
from ..db.database import Database
from ..errors import InputError


class Clients:
    """A DSN serves both clients. Anything else is either blocking or asynchronous."""

    def __init__(self, connection: Any) -> None:
        if isinstance(connection, str):
            connection = re.sub(r"^postgresql\+\w+://", "postgresql://", connection)  # SQLAlchemy's form of a URL
        self._given = connection
        self.blocking: Database | None = None
        self.awaiting: AsyncDatabase | None = None
        if isinstance(connection, Database):
            self.blocking = connection
        elif isinstance(connection, AsyncDatabase):
            self.awaiting = connection
        elif is_asynchronous(connection):
            self.awaiting = AsyncDatabase(connection)
        else:
            self.blocking = Database(connection)
        self.dsn = dsn = self.blocking.dsn if self.blocking else self.awaiting.dsn if self.awaiting else None
        if dsn is not None:
            self.blocking, self.awaiting = self.blocking or Database(dsn), self.awaiting or AsyncDatabase(dsn)

    def run(self, operation: Operation[T]) -> T:
        if self.blocking is None:
            raise InputError(
                "This store has an asyncio connection, which cannot serve a blocking call.",
                hint="Await the method whose name begins with 'a', or connect with a DSN, which serves both.",
            )
        return self.blocking._connections.run(operation)

    async def arun(self, operation: Operation[T]) -> T:
        if self.awaiting is None:
            return await asyncio.to_thread(self.run, operation)
        return await self.awaiting._connections.run(operation)

    def close(self) -> None:
        if self.blocking and self.blocking is not self._given:
            self.blocking.close()

    async def aclose(self) -> None:
        self.close()
        if self.awaiting and self.awaiting is not self._given:
            await self.awaiting.close()
