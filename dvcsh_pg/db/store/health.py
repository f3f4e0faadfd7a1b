"""Whether an index's codes can be trusted. sql/index/health.sql finds out, and this says what to do if not."""

from typing import NamedTuple

from ...errors import Error
from ..catalog.definition import Definition
from ..catalog.generation import Generation
from ..client.steps import Operation, Query

SCANNING = "Until then, searches scan the table."
ADVICE = {
    "children": "The table has inheritance children, whose writes fire no trigger of ours. Detach them with "
    f"ALTER TABLE ... NO INHERIT, or use a partitioned table. {SCANNING}",
    "key": "The index's key is no longer unique in the table. Add a unique index on it and sync, or drop the index "
    f"and create it again with the new key. {SCANNING}",
    "model": f"Rebuild: rows of the model or of its cells are gone. {SCANNING}",
    "triggers": f"Once the triggers follow every write again, verify and repair. {SCANNING}",
    "lapse": f"Sync: the triggers could not follow some writes. {SCANNING}",
    "expression": f"Sync: the expression that generates the indexed column, or a copied one, has changed. {SCANNING}",
    "codes": f"Sync: the index lacks the codes of its table's rows. {SCANNING}",
}
# The faults that comparing every code with its row mends, and those that only a change to the table does.
MENDABLE = ("lapse", "expression", "codes")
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


def clear_lapses(definition: Definition, generation: Generation, observed: Observation) -> Operation[None]:
    if observed.lapses:
        yield Query(definition.sql("checks.clear_lapses"), (generation.number, observed.lapses))
