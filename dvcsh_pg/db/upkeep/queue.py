"""Encodes the rows that the triggers have queued."""

from ...errors import Error
from ..build.coder import Coder
from ..build.rows import require_every_row, seeing_all
from ..build.waiting import outlast_snapshots, outlast_writers
from ..catalog.definition import Source
from ..client.steps import Compute, ConnectionState, Operation, Query, value

# A writer of a claimed key may have to wait for its batch.
_BATCH_ROWS = 2000


def drain(coder: Coder, last: int | None = None) -> Operation[int]:
    """Work off what is queued now, or up to entry `last`, but for what another worker has claimed.

    Returns the number of keys done.
    """
    definition, generation, reader = coder.definition, coder.generation, coder.reader
    [(first, newest)] = yield Query(f"SELECT min(entry), max(entry) FROM {generation.pending}")
    if first is None:
        return 0
    yield from require_every_row(definition)
    queries = definition.queries("queue")
    claim, clear, take = queries.claim(generation), queries.clear(generation), queries.take(generation)

    def one_batch(after: int) -> Operation[list[int]]:
        claimed = yield Query(claim, (after, last or newest, min(_BATCH_ROWS, reader.batch_rows)))
        if entries := [row[0] for row in claimed]:
            yield from require_every_row(definition)
            fetched = yield Query(take, ((yield from value(clear, entries)),), binary=True)
            yield from coder.write((yield Compute(lambda: reader.decode(fetched))))
        return entries

    done, after = 0, first - 1
    while True:
        try:
            entries = yield from seeing_all(definition, one_batch(after))
        except Error as error:
            # A repair queues keys without locking their rows, so two workers can meet on one key.
            if error.sqlstate == "40P01" and (yield ConnectionState).may_commit:
                continue
            raise
        if not entries:
            break
        done, after = done + len(entries), entries[-1]
    if done >= _BATCH_ROWS and (yield ConnectionState).may_commit:
        yield tidy(coder)
    return done


def settle(coder: Coder, source: Source, patience: float | None = None) -> Operation[int]:
    """`drain`, and if no worker is expected later, outlast those who could still queue a key.

    Writers that encode at once queue a key only if their snapshot is older than the generation, or than the work on
    that key. A snapshot that outlasts our `patience` leaves its keys to `sync`.
    """
    if not coder.generation.writes_at_once:
        return (yield from drain(coder))
    newest = f"SELECT max(entry) FROM {coder.generation.pending}"
    done = 0
    while True:
        last = yield from value(newest)
        if not (yield from outlast_snapshots(patience)):
            patience = 0
        # A writer that has not seen an entry would write the code without claiming it.
        yield from outlast_writers(source.described.oid)
        if (yield from value(newest)) is None:
            return done
        if last is not None:
            done += yield from drain(coder, last)


def tidy(coder: Coder) -> Query:
    """Searches step over dead queue entries, and read codes index-only only once those are vacuumed."""
    return Query(f"VACUUM (SKIP_LOCKED) {coder.generation.pending}, {coder.generation.codes}")
