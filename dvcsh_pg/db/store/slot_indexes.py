"""The B-trees of a slot that is being filled.

Growing them row by row takes several times as long as making them at the end, and far longer once they outgrow the
memory. So a large build drops them for its duration. Nothing searches that slot meanwhile.
"""

from contextlib import suppress

from ...errors import Error
from ..catalog.definition import Definition
from ..client.steps import Operation, Query, atomic, run, value
from ..layouts import Places
from .locks import LockTimeoutError, with_brief_locks

_LARGE_BUILD_ROWS = 100_000
# Neither dropping nor compacting is needed, so a reader that holds a lock is not waited for long.
_PATIENCE_SECONDS = 1.0


def set_aside(definition: Definition, slot: str, rows: int, hold: Operation[None]) -> Operation[None]:
    """`hold` makes sure, in the same transaction, that the slot is still the caller's."""

    def drop() -> Operation[None]:
        yield from hold
        yield Query(definition.sql("layouts/queries.drop_indexes", slot=slot, places=Places.of(definition)))

    if rows >= _LARGE_BUILD_ROWS and (yield from value(definition.sql("schema.may_create"))):
        with suppress(Error):
            yield from with_brief_locks(drop, "its slot", patience=0)


def restore(definition: Definition, slot: str) -> Operation[bool]:
    """Make the indexes that a build has dropped, and tell whether there were any."""
    if (yield from value(definition.sql("layouts/queries.has_indexes", slot=slot))):
        return False
    yield from atomic(run(Query(definition.script("layouts/indexes", slot=slot, places=Places.of(definition)))))
    return True


def finish(definition: Definition, slot: str) -> Operation[None]:
    sorts = Places.of(definition).for_vectors and not definition.coordinates
    if not (yield from restore(definition, slot)) or sorts:
        with suppress(LockTimeoutError):
            compact = Query(definition.sql("layouts/queries.sort_codes" if sorts else "generations.compact", slot=slot))
            yield from with_brief_locks(lambda: run(compact), "its slot", _PATIENCE_SECONDS)
