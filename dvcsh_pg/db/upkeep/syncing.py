"""One round of a sync worker."""

from dataclasses import replace

from ..catalog import stored
from ..catalog.definition import Source
from ..catalog.stored import Stored
from ..client.steps import ConnectionState, Operation, Query, value
from ..store import health, partitions, queue, schemas
from ..store.coder import Coder, load_coder
from ..store.generations import discard, on_current
from ..store.locks import SNAPSHOT_PATIENCE_SECONDS, outlast_writers, with_brief_locks
from . import verify

# A worker comes round again soon, so it hardly waits for an old generation's last readers.
_DISCARD_PATIENCE_SECONDS = 0.1


def sync(name: str, known: dict[int, Coder]) -> Operation[int]:
    """`known` keeps the models from one round to the next."""
    counts = []

    def attempt(index: Stored) -> Operation[None]:
        counts.append((yield from _turn(index, known)))

    yield from on_current(name, attempt)
    return sum(counts)


def discard_old(index: Stored) -> Operation[None]:
    if index.in_state("retired") and (yield ConnectionState).may_commit:
        yield from discard(index.definition.name, patience=_DISCARD_PATIENCE_SECONDS)


def _turn(index: Stored, known: dict[int, Coder]) -> Operation[int]:
    definition, current = index.definition, index.current
    source = yield from stored.read_source(definition)
    may_commit = (yield ConnectionState).may_commit
    if current and may_commit and not (yield from schemas.codes_view_fits(definition, current.n_bits)):
        yield from with_brief_locks(lambda: schemas.as_owner(index, _fit_codes_view(index, source)), "the view codes")
    if (yield from value(definition.sql("checks.is_mirror"))):
        return 0
    found = yield from health.require_workable(definition)
    coders = []
    for generation in [*index.in_state("current"), *index.in_state("ready")]:
        coder = known.get(generation.number) or (yield from load_coder(definition, source, generation))
        coders.append(replace(coder, definition=definition, source=source, generation=generation))
    known.clear()
    known.update({coder.generation.number: coder for coder in coders})
    counts = []
    for coder in coders:
        last = (yield from queue.newest_entry(coder)) if coder.generation.writes_at_once and may_commit else None
        if last:
            # A writer that has not seen a repair's entry would write the code without claiming it.
            yield from outlast_writers(source.described.oid, SNAPSHOT_PATIENCE_SECONDS)
        counts.append((yield from queue.drain(coder, last)))
    done = counts[0] if current else 0
    if current and may_commit:
        done += yield from _mend(coders[0], found)
    if definition.partitioned and not (yield from value(definition.sql("status.owner_may_add_partitions"))):
        yield from schemas.as_owner(index, schemas.renew_privileges(definition, source))
    yield Query(definition.sql("generations.clear_idle_queues"))
    yield from discard_old(index)
    return done


def _fit_codes_view(index: Stored, source: Source) -> Operation[None]:
    """A restore of data, or a subscription, brings codes without the view that fits them."""
    if n_bits := (yield from value(index.definition.sql("generations.current_bits"))):
        yield from schemas.fit_codes_view(index.definition, source, n_bits)


def _mend(coder: Coder, found: health.Health) -> Operation[int]:
    """Make up for whatever has happened to the table without firing a trigger. Returns the number of rows mended."""
    if found.fault in health.MENDABLE and found.fault != "partition":
        return (yield from verify.compare_all(coder, repair=True)).faults
    changes = yield from partitions.changes(coder.definition, coder.generation)
    if changes:
        return (yield from verify.follow_partitions(coder, changes, found.fault == "partition")).faults
    return 0 if found.intact or found.fault else (yield from verify.compare_keys(coder)).faults
