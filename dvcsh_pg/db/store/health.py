"""Whether an index's codes can be trusted. sql/index/health.sql finds out, and this says what to do if not."""

from typing import Any, NamedTuple

from ...errors import Error
from ..catalog.definition import Definition
from ..catalog.generation import Generation
from ..client.steps import Operation, Query, value

SCANNING = "Until then, searches scan the table."
LOST_MODEL = "rows of the model or of its cells are gone"
# The faults that comparing the codes with their rows mends.
MENDABLE = {
    "lapse": "the triggers could not follow some writes",
    "expression": "the expression that generates the indexed column, or a copied one, has changed",
    "partition": "partitions have been attached with rows in them, or given a new expression",
    "codes": "the index lacks the codes of its table's rows",
}
ADVICE = {
    "children": "The table has inheritance children, whose writes fire no trigger of ours. Detach them with "
    f"ALTER TABLE ... NO INHERIT, or use a partitioned table. {SCANNING}",
    "key": "The index's key is no longer unique in the table. Add a unique index on it and sync, or drop the index "
    f"and create it again with the new key. {SCANNING}",
    "model": f"Rebuild: {LOST_MODEL}. {SCANNING}",
    "triggers": f"Once the triggers follow every write again, verify and repair. {SCANNING}",
    **{fault: f"Sync: {reason}. {SCANNING}" for fault, reason in MENDABLE.items()},
}
# The faults that only a change to the table mends.
OF_THE_TABLE = ("children", "key")


class Health(NamedTuple):
    # A key of ADVICE, or None.
    fault: str | None
    # False if the table has been restored or rewritten since its keys were last compared with the codes.
    intact: bool
    # Whether a subscription fills the index's tables.
    mirror: bool


class Observation(NamedTuple):
    """The state of the table, as JSON for a row of `generations`, and the lapses that had happened by then."""

    state: str
    lapses: list[str]


def check(definition: Definition) -> Operation[Health]:
    if definition.coordinates:
        return Health(None, True, False)
    return Health(*(yield Query(definition.sql("checks.health")))[0])


def require_workable(definition: Definition) -> Operation[Health]:
    """Refuse to write codes where that cannot come right."""
    health = yield from check(definition)
    if health.mirror:
        raise Error(
            f"A subscription fills the tables of index {definition.schema}.",
            hint="Look after it on the publisher. If this server has taken over, drop the subscription.",
        )
    if health.fault in OF_THE_TABLE:
        raise Error(f"Index {definition.schema} cannot follow its table.", hint=ADVICE[health.fault], sqlstate="55000")
    return health


def observe(definition: Definition, generation: Generation) -> Operation[Observation]:
    """Call this before comparing the table with the codes, and `record` once they match."""
    if definition.coordinates:
        return Observation("{}", [])
    return Observation(*(yield Query(definition.sql("checks.observe"), (generation.slot,)))[0])


def record(definition: Definition, generation: Generation, observed: Observation) -> Operation[None]:
    yield Query(definition.sql("checks.record"), (generation.number, observed.state))


def checked_now(definition: Definition) -> Operation[dict[str, Any]]:
    """Call this before all codes are compared or written. It gives what their generation's report is to say then."""
    return {"trigger_switches": (yield from value(definition.sql("upkeep.trigger_switches"))), "mismatched": False}


def clear_lapses(definition: Definition, generation: Generation, observed: Observation) -> Operation[None]:
    if observed.lapses:
        yield Query(definition.sql("checks.clear_lapses"), (generation.number, observed.lapses))
