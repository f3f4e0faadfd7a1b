"""One round of a sync worker."""

from ..build.coder import Coder, load_coder
from ..build.generations import discard
from ..build.waiting import SNAPSHOT_PATIENCE_SECONDS, outlast_writers
from ..catalog import schema
from ..client.steps import ConnectionState, Operation, value
from . import queue
from .verify import follow_partitions

# A worker comes round again soon, so it hardly waits for an old generation's last users.
_DISCARD_PATIENCE_SECONDS = 0.1


def sync(name: str, known: dict[int, Coder]) -> Operation[int]:
    """`known` keeps the models from one round to the next."""
    counts = []

    def attempt(stored: schema.Stored) -> Operation[None]:
        counts.append((yield from _turn(stored, known)))

    yield from schema.on_current(name, attempt)
    return sum(counts)


def _turn(stored: schema.Stored, known: dict[int, Coder]) -> Operation[int]:
    definition, current = stored.definition, stored.current
    may_commit = (yield ConnectionState).may_commit
    coders = {}
    for generation in [current, *stored.in_state("ready")]:
        number = generation.number
        coders[number] = known.get(number) or (yield from load_coder(definition, generation))
    known.clear()
    known.update(coders)
    counts = []
    for coder in coders.values():
        newest = f"SELECT max(entry) FROM {coder.generation.pending}"
        last = (yield from value(newest)) if coder.generation.writes_at_once and may_commit else None
        if last:
            # A writer that has not seen a repair's entry would write the code without claiming it.
            table = yield from value(f"SELECT {definition.schema}.source_table()::oid")
            yield from outlast_writers(table, SNAPSHOT_PATIENCE_SECONDS)
        counts.append((yield from queue.drain(coder, last)))
    if may_commit:
        counts[0] += yield from follow_partitions(coders[current.number])
    yield from discard_old(stored)
    return counts[0]


def discard_old(stored: schema.Stored) -> Operation[None]:
    if stored.in_state("retired", "unused") and (yield ConnectionState).may_commit:
        source = yield from schema.read_source(stored.definition)
        yield from discard(stored.definition.name, source, patience=_DISCARD_PATIENCE_SECONDS)
