"""What the catalogs and an index's small tables tell of its health."""

from ..catalog.definition import Source
from ..catalog.stored import Stored
from ..client.steps import Operation, Query, value
from ..store import health, partitions, schemas
from .advice import Findings


def examine(index: Stored, source: Source) -> Operation[Findings]:
    """This has to run in a transaction. It counts no rows."""
    definition, generation = index.definition, index.current
    found = Findings(built=generation.report if generation else {})
    found.readable = yield from value(definition.sql("status.may_read"))
    if found.readable:
        yield Query(definition.sql("schema.lock_table"))
    [(found.triggers, found.lapse, found.owner)] = yield Query(definition.sql("status.objects"))
    found.may_add_partitions = yield from value(definition.sql("status.owner_may_add_partitions"))
    found.lags_behind_pgvector = yield from schemas.lags_behind_pgvector(definition, source)
    if definition.copies:
        found.copy_readers = yield from value(definition.sql("status.copy_readers"))
    if generation and definition.copies:
        found.first_long = yield from value(definition.sql("status.first_long", slot=generation.slot))
    if generation:
        found.pending = yield from value(definition.sql("status.pending", slot=generation.slot))
        found.codes_view_fits = yield from schemas.codes_view_fits(definition, generation.n_bits)
        found.partitions_changed = bool((yield from partitions.changes(definition, generation)))
    if found.readable:
        found.health = yield from health.check(definition)
    return found
