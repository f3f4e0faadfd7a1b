"""Encodes the rows that the triggers have queued."""

from ...errors import Error
from ..client.steps import Compute, ConnectionState, Operation, Query
from .coder import Coder
from .generations import holding
from .locks import outlast_snapshots, outlast_writers
from .rows import require_every_row, with_reading_settings

# A writer of a claimed key may have to wait for its batch.
_BATCH_ROWS = 2000


def newest_entry(coder: Coder) -> Operation[int | None]:
    return (yield Query(coder.sql("queue.span")))[0][1]


def drain(coder: Coder, last: int | None = None) -> Operation[int]:
    """Work off what is queued now, or up to entry `last`, but for what another worker has claimed.

    Returns the number of keys done.
    """
    [(first, newest)] = yield Query(coder.sql("queue.span"))
    if first is None:
        return 0
    yield from require_every_row(coder.source)
    reader = coder.reader
    claim, clear, uncode = (coder.sql(f"queue.{name}") for name in ("claim", "clear", "uncode"))
    take = coder.sql("queue.take", relation=coder.sql("rows.source"), columns=coder.copies)

    def one_batch(start: int) -> Operation[tuple[int, int]]:
        [(keys, count, end)] = yield Query(claim, (start, last or newest, min(_BATCH_ROWS, reader.batch_rows)))
        if count:
            yield from require_every_row(coder.source)
            yield Query(clear, (keys,))
            yield Query(uncode, (keys,))
            fetched = yield Query(take, (keys,), binary=True)
            yield from coder.write((yield Compute(lambda: reader.decode(fetched))))
        return count, end

    done = 0
    while True:
        try:
            count, end = yield from with_reading_settings(coder.definition, holding(coder, one_batch(first)))
        except Error as error:
            # A repair queues keys without locking their rows, so two workers can meet on one key.
            if error.sqlstate == "40P01" and (yield ConnectionState).may_commit:
                continue
            raise
        if not count:
            break
        done, first = done + count, end
    if done >= _BATCH_ROWS and (yield ConnectionState).may_commit:
        yield tidy(coder)
    return done


def settle(coder: Coder, patience: float | None = None) -> Operation[int]:
    """`drain`, and if no worker is expected later, outlast those who could still queue a key.

    Writers that encode at once queue a key only if their snapshot is older than the generation, or than the work on
    that key. A snapshot that outlasts our `patience` leaves its keys to `sync`.
    """
    if not coder.generation.writes_at_once:
        return (yield from drain(coder))
    done = 0
    while True:
        last = yield from newest_entry(coder)
        if not (yield from outlast_snapshots(patience)):
            patience = 0
        # A writer that has not seen an entry would write the code without claiming it.
        yield from outlast_writers(coder.source.described.oid)
        if (yield from newest_entry(coder)) is None:
            return done
        if last is not None:
            done += yield from drain(coder, last)


def tidy(coder: Coder) -> Query:
    return Query(coder.sql("queue.tidy"))
