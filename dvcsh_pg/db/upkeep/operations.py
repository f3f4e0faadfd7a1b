"""What the owner of an index does with it, besides searching. A coordinator passes each on to its shards."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..build import lifecycle
from ..build.coder import Coder
from ..catalog import schema
from ..client.handle import Runner, operation
from ..client.nodes import node_of, on_each
from ..client.steps import Operation, require_own_transactions, value
from ..shards import coordinator, joining
from ..shards.summary import combined_status, combined_verification
from . import access
from .status import Status, status
from .syncing import discard_old, sync
from .verify import Verification, verify


class Upkeep:
    def __init__(self, connections: Runner, name: str) -> None:
        self._connections = connections
        self.name = name
        # By shard, 0 for this server, and then by generation.
        self._coders: dict[int, dict[int, Coder]] = defaultdict(dict)

    @operation
    def status(self) -> Operation[Status]:
        """Counts, size, quality and advice. It reads the whole table once."""
        stored = yield from schema.read(self.name, to_maintain=True)
        if shards := (yield from coordinator.shards_of(stored)):
            each = yield from on_each((shard, status(self.name)) for shard in shards)
            return combined_status(each, (yield from schema.searchers(stored.definition)))
        return (yield from status(self.name))

    @operation
    def sync(self) -> Operation[int]:
        """Encode the rows that are queued now, and return their number. Several workers may do so at once."""
        stored = yield from schema.read(self.name, to_maintain=True)
        if shards := (yield from coordinator.shards_of(stored)):
            yield from discard_old(stored)
            return sum((yield from on_each((shard, sync(self.name, self._coders[shard.number])) for shard in shards)))
        return (yield from sync(self.name, self._coders[0]))

    @operation
    def verify(self, repair: bool = False) -> Operation[Verification]:
        """Compare every code with a fresh encoding of its row. `repair` mends what differs."""
        if shards := (yield from coordinator.shards_of((yield from schema.read(self.name, to_maintain=True)))):
            return combined_verification((yield from on_each((shard, verify(self.name, repair)) for shard in shards)))
        return (yield from verify(self.name, repair))

    @operation
    def rebuild(self, *, model: Any = None, n_bits: int | None = None, workers: Any = None) -> Operation[None]:
        """Train again, or take `model`, and replace all codes. Searches and writes go on meanwhile."""
        return lifecycle.rebuild(self.name, lifecycle.Order(node_of(self._connections), model, n_bits, workers))

    @operation
    def add_shard(self, dsn: str, *, workers: Any = None) -> Operation[None]:
        """Index the same table on one more server, with the present model, and include it in searches."""
        return joining.add_shard(self.name, dsn, workers)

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
        """Remove the index. The table stays as it is."""
        stored = yield from schema.read(self.name, to_maintain=True, any_older_format=True)
        if shards := (yield from coordinator.shards_of(stored, settle=False)):
            yield from require_own_transactions("Dropping an index from its shards")
            # Nothing is dropped unless all shards answer. The coordinator goes last: only it knows how to reach them.
            yield from on_each((shard, value("SELECT 1")) for shard in shards)
            yield from on_each((shard, _drop_if_there(self.name)) for shard in shards)
        yield from lifecycle.drop(stored.definition)


def _drop_if_there(name: str) -> Operation[None]:
    if any(found.is_index for found in (yield from schema.find_schemas(name))):
        definition = (yield from schema.read(name, to_maintain=True, any_older_format=True)).definition
        if definition.shard:
            yield from lifecycle.drop(definition)
