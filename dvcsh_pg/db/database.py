"""The handle on a database."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from ..errors import InputError
from ..inputs.arguments import batches
from ..inputs.batches import Batch, FileReader
from .build import creating, upgrading
from .build.assembly import BuildOptions
from .build.creating import NewIndex
from .catalog import stored
from .catalog.definition import Arguments
from .catalog.tables import TableName
from .catalog.templates import ident
from .client.connections import Connections, connections_of
from .client.handle import Blocking, Runner, operation
from .client.nodes import node_of
from .client.steps import Operation, Query, atomic, run
from .embedded import Server
from .index import Index, IndexOperations
from .ingest.loader import ingest
from .ingest.parts import load_parts
from .store import schemas
from .upkeep.maintaining import Maintenance, maintain_all

AnIndex = TypeVar("AnIndex", bound=IndexOperations)


class DatabaseOperations(Generic[AnIndex]):
    _connections: Runner
    _index_type: type[AnIndex]

    @operation
    def ingest(
        self,
        table: TableName,
        X: Any = None,
        *,
        labels: Any = None,
        ids: Iterable[Any] | None = None,
        codes: Any = None,
        n_bits: int | None = None,
        columns: Mapping[str, Any] | None = None,
        vector: str | Sequence[str] | None = None,
        skip: Sequence[str] = (),
    ) -> Operation[int]:
        """Create `table(id, embedding, label)` or append to it, whole or not at all. Returns the number of rows.

        Without `ids`, a new table numbers its rows from 0. A row whose id is already there is updated.
        `codes` fills a `code` column. `columns` maps further column names to one value a row.

        `X` is an array, a sparse matrix, a data frame, an Arrow table, or an iterator of batches. Where it has named
        columns, `vector`, `labels`, `ids` and `codes` may name them, and all others come along, but for `skip`.
        """
        return ingest(table, batches(Batch(X, labels, ids, codes, n_bits, columns), vector, skip))

    @operation
    def create_index(
        self,
        name: str,
        *,
        table: TableName,
        vector: str | None = None,
        labels: str | None = None,
        pairs: TableName | None = None,
        scope: str | None = None,
        include: str | Sequence[str] | None = None,
        code: str | None = None,
        model: Any = None,
        n_bits: int | None = None,
        metric: str = "cosine",
        key: str | Sequence[str] | None = None,
        queue: bool = False,
        if_not_exists: bool = False,
        subscribers_ready: bool = False,
        shards: Sequence[str] | None = None,
        shard_timeout: float = 10.0,
        workers: Any = None,
    ) -> Operation[AnIndex]:
        """Index the column `vector`, learning from the column `labels`, or index the ready codes in `code`.

        `pairs` names a table or view `(id, other[, weight])` of rows that belong together or, with a negative weight,
        apart. The model learns from those too, and each rebuild reads them again.

        Rows and their labels belong to one value of the column `scope`, and a search that is filtered on it reads only
        that value's codes. The columns in `include` are copied beside the codes, so that filters on them read no row.

        `model` is a trained model, or an estimator or method name to train. On an empty table the index stays untrained
        until `rebuild`. With `queue`, writers leave the encoding to `sync` even where the database could do it.
        `subscribers_ready` says that the subscribers of a publication of all tables have the index already.

        With `shards`, the table is on those servers, and this one coordinates them. `workers` encodes on Dask: a
        number of local processes, a scheduler's address or a client.
        """
        arguments = Arguments(vector, code, labels, key, metric, queue, scope, include, pairs=pairs)
        new = NewIndex.asked(name, table, arguments, model, n_bits, if_not_exists, subscribers_ready)
        options = BuildOptions(node_of(self._connections), model, n_bits, workers)
        yield from creating.create(new, options, shards, shard_timeout)
        return self._index_type(self._connections, name)

    @operation
    def index_sql(
        self,
        name: str,
        *,
        table: TableName,
        vector: str | None = None,
        labels: str | None = None,
        pairs: TableName | None = None,
        scope: str | None = None,
        include: str | Sequence[str] | None = None,
        code: str | None = None,
        model: Any = None,
        n_bits: int | None = None,
        metric: str = "cosine",
        key: str | Sequence[str] | None = None,
        queue: bool = False,
        if_not_exists: bool = False,
        subscribers_ready: bool = False,
    ) -> Operation[str]:
        """The DDL that `create_index` would run, for a migration. It makes an untrained index, and nothing is run here.

        A trained `model` only sets the number of bits: give it to `rebuild` afterwards.
        """
        arguments = Arguments(vector, code, labels, key, metric, queue, scope, include, pairs=pairs)
        return creating.ddl(NewIndex.asked(name, table, arguments, model, n_bits, if_not_exists, subscribers_ready))

    @operation
    def index(self, name: str) -> Operation[AnIndex]:
        yield from stored.require_index(name)
        return self._index_type(self._connections, name)

    @operation
    def indexes(self) -> Operation[list[str]]:
        """The names of the indexes that this role may search."""
        return [found.name for found in (yield from stored.find_schemas()) if found.is_index and found.may_search]

    @operation
    def maintain(self) -> Operation[list[Maintenance]]:
        """`Index.maintain` for each index that this role owns. A failure is in its result, and stops no other."""
        return maintain_all(node_of(self._connections))

    @operation
    def install(self) -> Operation[None]:
        """Install the shared `dvcsh` functions. `create_index` does this too, if its role may."""
        return atomic(schemas.install_shared())

    @operation
    def upgrade(self, *, subscribers_ready: bool = False) -> Operation[list[str]]:
        """Bring this role's indexes to this release's format and functions. Returns their names."""
        return upgrading.upgrade_all(subscribers_ready)

    @operation
    def uninstall(self) -> Operation[None]:
        """Remove the shared `dvcsh` functions. Indexes must be dropped first."""
        if names := [ident(found.name) for found in (yield from stored.find_schemas()) if found.is_index]:
            raise InputError(f"The database still has indexes: {', '.join(names)}.", hint="Drop them first.")
        yield from atomic(schemas.remove_shared())

    @operation
    def execute(self, statement: str, *params: Any) -> Operation[list[tuple[Any, ...]]]:
        """Run SQL with parameters $1, $2, ... and return its rows."""
        return run(Query(statement, params or None, callers_adapters=True))


class Database(DatabaseOperations[Index], Blocking):
    """A database, reached through a DSN, a psycopg connection or pool, or a SQLAlchemy engine or connection."""

    _index_type = Index
    _connections: Connections

    def __init__(self, target: Any, on_close: Callable[[], None] | None = None) -> None:
        self._on_close = on_close
        self._connections = connections_of(target)
        self.dsn = target if isinstance(target, str) else None

    def _load_parts(self, table: TableName, paths: list[Path], read: FileReader, workers: Any) -> int:
        """The database's half of `files.load_parts`."""
        return load_parts(self.dsn, table, paths, read, workers)

    def close(self) -> None:
        """Close our own connections. One that the caller gave us stays open."""
        self._connections.close()
        on_close, self._on_close = self._on_close, None
        if on_close:
            on_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(target: Any) -> Database:
    """Open a database by DSN, or use the caller's psycopg connection or pool, or SQLAlchemy engine or connection."""
    database = Database(target)
    if database.dsn is not None:
        database.execute("SELECT")
    return database


def embedded(path: str | os.PathLike[str] | None = None) -> Database:
    """Connect to the private server that keeps its data in `path`, starting it if need be.

    The default is a folder in the user's data directory. The server stops when its last user closes.
    """
    server = Server(path).start()
    with ExitStack() as on_failure:
        on_failure.callback(server.stop)
        database = Database(server.dsn, on_close=server.stop)
        on_failure.pop_all()
    return database
