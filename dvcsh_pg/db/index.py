"""The handle on an index."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..limits import whole_number
from ..model.encoder import Encoder
from .build import dropping, joining, learning_spaces, rebuilding
from .build.assembly import BuildOptions
from .catalog.tables import TableName
from .client.connections import Connections
from .client.handle import Blocking, Runner, operation
from .client.nodes import node_of
from .client.steps import Operation
from .search import predicting, running
from .search.cache import ModelCache
from .search.duplicates import Side, cursor_for
from .search.predicting import Guess
from .search.request import MAX_INTEGER, Hit, Request, Where, checked_k, listed
from .shards import coordinator
from .store import spaces
from .store.coder import Coder
from .store.damage import explained
from .store.spaces import Space
from .upkeep import access, maintaining, operations
from .upkeep.maintaining import Maintenance
from .upkeep.status import Status
from .upkeep.verify import Verification


class IndexOperations:
    """The methods that `Index` and `AsyncIndex` share."""

    def __init__(self, connections: Runner, name: str) -> None:
        self._connections = connections
        self.name = name
        self._cache = ModelCache(name)
        self._coders: dict[int, dict[int, Coder]] = defaultdict(dict)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @operation
    def search(
        self,
        query: Any,
        k: int = 10,
        *,
        where: Where = None,
        ids: Iterable[Any] | None = None,
        probes: int | None = None,
        rerank: bool | None = None,
        exact: bool = False,
        candidates: int | None = None,
        after: Hit | None = None,
        space: str | None = None,
    ) -> Operation[list[Hit]]:
        """The `k` rows nearest to a vector, nearest first. On an index of ready codes, `query` is a code.

        `where` and `ids` narrow the rows. `probes` sets how many cells are read, and `exact` reads them all.
        `rerank` orders the best `candidates` by true distance. `after` is the last hit of the page before.
        `space` names the query space that the vector belongs to: see `learn_space`.
        """
        request = Request(
            "search", query, checked_k(k), None, where, listed(ids), after, probes, rerank, exact, candidates, space
        )
        return running.search(self._cache, request)

    @operation
    def search_many(
        self,
        queries: Any,
        k: int = 10,
        *,
        where: Where = None,
        ids: Iterable[Any] | None = None,
        probes: int | None = None,
        rerank: bool | None = None,
        exact: bool = False,
        candidates: int | None = None,
        space: str | None = None,
    ) -> Operation[list[list[Hit]]]:
        """`search` for each of `queries`, in one round trip and under one snapshot."""
        request = Request(
            "search", queries, checked_k(k), None, where, listed(ids), None, probes, rerank, exact, candidates, space
        )
        return running.search_many(self._cache, request)

    @operation
    def neighbors(
        self,
        key: Any,
        k: int = 10,
        *,
        where: Where = None,
        ids: Iterable[Any] | None = None,
        probes: int | None = None,
        rerank: bool | None = None,
        exact: bool = False,
        candidates: int | None = None,
        after: Hit | None = None,
    ) -> Operation[list[Hit]]:
        """The `k` rows nearest to the stored row `key`, which is left out. The options are those of `search`."""
        request = Request(
            "neighbors", key, checked_k(k), None, where, listed(ids), after, probes, rerank, exact, candidates
        )
        return running.search(self._cache, request)

    @operation
    def knn(
        self, code: Any, k: int = 10, *, where: Where = None, ids: Iterable[Any] | None = None, after: Hit | None = None
    ) -> Operation[list[Hit]]:
        """Exactly the `k` rows of least Hamming distance from `code`, by distance and then key."""
        return running.search(self._cache, Request("knn", code, checked_k(k), None, where, listed(ids), after))

    @operation
    def within(
        self,
        code: Any,
        radius: int,
        k: int | None = None,
        *,
        where: Where = None,
        ids: Iterable[Any] | None = None,
        after: Hit | None = None,
    ) -> Operation[list[Hit]]:
        """All rows, or the first `k`, at Hamming distance `radius` or less from `code`, by distance and then key."""
        k, radius = None if k is None else checked_k(k), whole_number("radius", radius, 0, MAX_INTEGER)
        return running.search(self._cache, Request("within", code, k, radius, where, listed(ids), after))

    @operation
    def predict(self, query: Any, k: int = 3, where: Where = None) -> Operation[list[Guess]]:
        """Up to `k` labels for a vector, likeliest first. They come from the nearest rows that meet `where`."""
        return predicting.predict(self._cache, query, k, where)

    @operation
    def novelty(self, query: Any, where: Where = None) -> Operation[float]:
        """From 0 to 1: the share of the table's own rows that look more familiar than a vector."""
        return predicting.novelty(self._cache, query, where)

    @operation
    def learn_space(self, name: str, examples: TableName) -> Operation[Space]:
        """Learn to search by vectors of another kind, from a table or view (query, id[, weight]) of rows to find.

        The stored codes stay as they are. A space of the same name is replaced in one step.
        """
        return explained(self.name, learning_spaces.learn(self.name, name, examples))

    @operation
    def spaces(self) -> Operation[list[Space]]:
        """The query spaces, by name. Only the index's owner gets their counts and figures."""
        return spaces.described(self.name)

    @operation
    def drop_space(self, name: str) -> Operation[None]:
        return spaces.drop(self.name, name)

    @operation
    def status(self) -> Operation[Status]:
        """Counts, size, quality and advice. It reads the whole table."""
        return operations.status(self.name)

    @operation
    def maintain(self) -> Operation[Maintenance]:
        """Sync, repair, train or regroup the cells as needed, and tell what was done. If nothing is, it is cheap."""
        return maintaining.maintain(self.name, node_of(self._connections), self._coders)

    @operation
    def sync(self) -> Operation[int]:
        """Encode the rows that are queued now, and return their number. Several workers may do so at once."""
        return explained(self.name, operations.sync(self.name, self._coders))

    @operation
    def verify(self, repair: bool = False) -> Operation[Verification]:
        """Compare every code with a fresh encoding of its row. `repair` mends what differs."""
        return explained(self.name, operations.verify(self.name, repair))

    @operation
    def rebuild(
        self, *, model: Any = None, n_bits: int | None = None, workers: Any = None, force: bool = False
    ) -> Operation[None]:
        """Train, or take `model`, and replace all codes. Searches and writes go on meanwhile.

        A model that is clearly worse than the serving one raises `RebuildRejected`, unless you `force` it.
        """
        return explained(
            self.name,
            rebuilding.rebuild(self.name, BuildOptions(node_of(self._connections), model, n_bits, workers, force)),
        )

    @operation
    def add_shard(self, dsn: str, *, workers: Any = None, subscribers_ready: bool = False) -> Operation[None]:
        """Index the same table on one more server, with the present model, and include it in searches."""
        return joining.add_shard(self.name, dsn, workers, subscribers_ready)

    @operation
    def adopt(self) -> Operation[list[str]]:
        """Make this database the one coordinator that may change the shards, and return their addresses.

        A coordinator needs this after a restore from a dump, or pg_upgrade. The former one is refused from then on.
        """
        return coordinator.adopt(self.name)

    @operation
    def grant(self, role: str, *, shards: Sequence[str] | None = None) -> Operation[None]:
        """Let `role` search. It also needs SELECT on the table, and finds only the rows that it can read there.

        On a coordinator, `shards` has the DSN that the role is to use on each shard.
        """
        return access.grant(self.name, role, shards)

    @operation
    def revoke(self, role: str) -> Operation[None]:
        return access.revoke(self.name, role)

    @operation
    def drop(self) -> Operation[None]:
        """Remove the index. The table stays as it is, and so do shards that obey another coordinator."""
        return dropping.drop(self.name)

    def _model(self) -> Operation[Encoder | None]:
        return (yield from self._cache.current()).encoder


class Index(IndexOperations, Blocking):
    """An index in the database. It follows rebuilds by itself, and threads may share it."""

    _connections: Connections

    @property
    def model(self) -> Encoder | None:
        """The current model. An untrained index has none, nor has one of ready codes."""
        return self._connections.run(self._model())

    def duplicates(
        self,
        radius: int,
        *,
        where: Where = None,
        ids: Iterable[Any] | None = None,
        against: Where = None,
        against_ids: Iterable[Any] | None = None,
        groups: bool = False,
    ) -> Iterator[Any]:
        """Yield each `Pair` of rows within `radius` once, or with `groups` the lists of keys that pairs connect.

        `where` and `ids` narrow the rows. With `against` or `against_ids`, they choose only each pair's `id`, and those
        choose its `other`. `against={}` is the whole table.
        """
        cursor = cursor_for(self.name, radius, groups, Side(where, ids), Side(against, against_ids))
        return self._connections.stream(self._connections.run(cursor))
