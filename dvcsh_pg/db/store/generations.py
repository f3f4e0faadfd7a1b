"""Puts a generation into a slot, moves it from state to state, and empties the slot once it has served."""

import json
from collections.abc import Callable
from contextlib import suppress

from ...errors import Error
from ..catalog import stored
from ..catalog.definition import Definition
from ..catalog.generation import Generation
from ..catalog.stored import Stored
from ..client.steps import ConnectionState, Operation, Query, T, run, value
from . import health, locks, partitions, schemas, slot_indexes
from .coder import Coder
from .locks import LockTimeoutError, outlast_snapshots, outlast_writers, with_brief_locks
from .models import DamagedModelError, store_encoder

_EARLIER_STATES = {"ready": ["filling"], "current": ["ready"], "retired": ["filling", "ready"]}
# How long a build waits for the last readers of its slot. After that it deletes the rows, which they can still see.
_REUSE_PATIENCE_SECONDS = 0.5


class ReplacedError(Error):
    """A generation has been retired, or another build has taken its slot."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(f"A later build of index {definition.schema} has taken this one's place.")

    def __reduce__(self) -> tuple[type[Error], tuple[str]]:
        return Error, (str(self),)


def add(coder: Coder) -> Operation[None]:
    """Register a new generation, so that writers queue their keys for it. `open_slot` follows the commit."""
    yield Query(coder.sql("generations.vacate"), (coder.generation.slot,))
    yield Query(coder.sql("generations.add"), [json.dumps(row) for row in coder.generation.to_rows()])


def open_slot(coder: Coder, *, live: bool) -> Operation[health.Observation]:
    """Empty a new generation's slot, and store its model there. Returns the table's state before the first code."""
    definition, generation = coder.definition, coder.generation
    yield Query(coder.sql("generations.announce"))
    if live:
        # Whoever began to write before the announcement may not have queued their keys.
        yield from outlast_writers(coder.source.described.oid)
    used = yield from value(coder.sql("generations.slot_is_used"))
    truncated = False
    if used and (yield from outlast_snapshots(_REUSE_PATIENCE_SECONDS)):
        with suppress(LockTimeoutError):
            truncate = Query(coder.sql("generations.truncate_slot"))
            yield from with_brief_locks(lambda: holding(coder, run(truncate)), "its slot", _REUSE_PATIENCE_SECONDS)
            truncated = True

    def prepare() -> Operation[health.Observation]:
        if used and not truncated:
            yield Query(coder.sql("generations.delete_slot"))
        yield Query(coder.sql("generations.clear_queue"))
        if coder.encoder:
            yield from store_encoder(definition, generation, coder.encoder)
        yield from partitions.record(coder, (yield from partitions.present(definition)))
        observed = yield from health.observe(definition, generation)
        yield from health.record(definition, generation, observed)
        return observed

    return (yield from with_brief_locks(lambda: holding(coder, prepare()), f"index {definition.schema}"))


def holding(coder: Coder, operation: Operation[T]) -> Operation[T]:
    """Inside a transaction, run what writes to a generation's slot. No other build can take the slot meanwhile."""
    if not (yield from value(coder.sql("generations.hold"), coder.generation.number)):
        raise ReplacedError(coder.definition)
    return (yield from operation)


def set_state(name: str, generation: Generation, state: str) -> Operation[None]:
    index = yield from stored.read(name, to_maintain=True)
    definition = index.definition

    def change() -> Operation[None]:
        if state == "current":
            # A shard may be there already: any upkeep on its coordinator brings it along.
            if (yield from value(definition.sql("generations.current"))) == generation.number:
                return
            yield Query(definition.sql("generations.retire_current"))
        changed = yield from value(
            definition.sql("generations.set_state"), generation.number, state, _EARLIER_STATES[state]
        )
        if not changed and state != "retired":
            raise ReplacedError(definition)
        if state == "current":
            yield from schemas.fit_codes_view(
                definition, (yield from stored.read_source(definition)), generation.n_bits
            )

    yield from with_brief_locks(lambda: schemas.as_owner(index, change()), f"index {definition.schema}")


def discard(name: str, unfinished: Generation | None = None, patience: float | None = None) -> Operation[None]:
    """Retire `unfinished`, and empty the slot of a retired generation if nothing reads it. Else a later call will."""
    patience = locks.SNAPSHOT_PATIENCE_SECONDS if patience is None else patience
    if unfinished:
        yield from set_state(name, unfinished, "retired")
    index = yield from stored.read(name, to_maintain=True)
    definition = index.definition

    def empty(generation: Generation) -> Operation[None]:
        if (yield from value(definition.sql("generations.forget_retired"), generation.number)):
            yield Query(definition.sql("generations.truncate_slot", slot=generation.slot))
            yield from slot_indexes.restore(definition, generation.slot)
            yield Query(definition.sql("generations.clear_idle_queues"))

    for generation in index.in_state("retired"):
        # TRUNCATE would take the rows from older snapshots too.
        retired_by = yield from value(definition.sql("generations.retired_by"), generation.number)
        if (yield from outlast_snapshots(patience, retired_by)):
            with suppress(LockTimeoutError):
                yield from with_brief_locks(
                    lambda old=generation: schemas.as_owner(index, empty(old)),  # type: ignore[misc]
                    f"index {definition.schema}",
                    patience / 5,
                )


def on_current(name: str, attempt: Callable[[Stored], Operation[T]]) -> Operation[T]:
    """Run `attempt` as the index's owner, and again if a rebuild has replaced a generation meanwhile."""

    def numbers(index: Stored) -> list[tuple[int, str]]:
        return [(generation.number, generation.state) for generation in index.generations]

    index = yield from stored.read(name, to_maintain=True)
    while True:
        try:
            result = yield from attempt(index)
        except (ReplacedError, DamagedModelError):
            if not (yield ConnectionState).may_commit:
                raise
            before, index = index, (yield from stored.read(name, to_maintain=True))
            if numbers(index) == numbers(before):
                raise
        else:
            current = yield from value(index.definition.sql("generations.current"))
            if current == (index.current and index.current.number):
                return result
            index = yield from stored.read(name, to_maintain=True)
