"""Upkeep of a whole index. A coordinator passes each operation on to its shards."""

from dataclasses import replace

from ...errors import Error
from ..catalog import stored
from ..client.nodes import on_each
from ..client.steps import Operation, atomic
from ..shards import coordinator
from ..store import damage, spaces
from ..store.coder import Coder
from . import status as statuses
from . import syncing
from . import verify as verifying
from .judgement import judge
from .status import Status
from .summary import combined_status, combined_verification
from .verify import Verification


def status(name: str) -> Operation[Status]:
    yield from damage.require_rights(name)
    index = yield from stored.read(name, to_maintain=True)
    shards, objection = yield from coordinator.shards_to_read(index)
    adopting = [str(objection.error())] if objection else []
    if shards:
        each = yield from on_each((shard, statuses.status(name)) for shard in shards)
        found = combined_status(each, (yield from stored.searchers(name)), index.current.number if index.current else 0)
        found = replace(found, advice=(yield from damage.of_coordinator(index.definition)) + found.advice)
    else:
        found = yield from statuses.status(name)
    try:
        verdict = yield from atomic(judge(index, shards, thorough=True))
    except Error as error:
        # An object or a right is missing, and the advice says what to do about that.
        if not (found.advice and (error.sqlstate or "").startswith("42")):
            raise
        return replace(found, advice=adopting + found.advice)
    query_spaces = yield from damage.explained(name, spaces.described(name))
    wanting = {reason.shard for reason in verdict.reasons}
    return replace(
        found,
        needs_rebuild=bool(verdict.reasons),
        advice=adopting + verdict.advice(found.advice) + [space.advice for space in query_spaces if space.advice],
        spaces=query_spaces,
        shards=[replace(own, needs_rebuild=number in wanting) for number, own in enumerate(found.shards, 1)],
    )


def sync(name: str, coders: dict[int, dict[int, Coder]]) -> Operation[int]:
    """`coders` keeps the models between calls: by shard, 0 for this server, and then by generation."""
    index = yield from stored.read(name, to_maintain=True)
    if shards := (yield from coordinator.shards_of(index)):
        yield from syncing.discard_old(index)
        return sum((yield from on_each((shard, syncing.sync(name, coders[shard.number])) for shard in shards)))
    return (yield from syncing.sync(name, coders[0]))


def verify(name: str, repair: bool) -> Operation[Verification]:
    index = yield from stored.read(name, to_maintain=True)
    shards = (yield from coordinator.shards_of(index)) if repair else (yield from coordinator.shards_to_read(index))[0]
    if shards:
        return combined_verification((yield from on_each((shard, verifying.verify(name, repair)) for shard in shards)))
    return (yield from verifying.verify(name, repair))
