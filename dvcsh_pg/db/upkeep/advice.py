"""Turns what `status` has found into things to do."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..catalog.definition import Source
from ..catalog.stored import Stored
from ..catalog.templates import ident
from ..layouts import Balance
from ..store.health import ADVICE, MENDABLE, Health

# A trial that reaches its targets finds about nine in ten true neighbours, or more.
_POOR_RECALL = 0.85
_TRIGGERS = 4


class TableCounts(NamedTuple):
    """What only a full read of the user's table tells."""

    usable: int
    labelled: int
    nulls: int
    missing: int
    orphaned: int
    refused: int
    refused_rows: dict[Any, str]


@dataclass
class Findings:
    # The report of the current generation's build.
    built: dict[str, Any]
    rows: int = 0
    pending: int = 0
    balance: Balance = field(default_factory=Balance)
    health: Health = field(default_factory=lambda: Health(None, True, False))
    # None if the index's owner cannot read every row.
    table: TableCounts | None = None
    readable: bool = True
    # The table's owner, and the state of each of our triggers as pg_trigger has it.
    owner: str = ""
    triggers: dict[str, str] = field(default_factory=dict)
    lapse: str | None = None
    may_add_partitions: bool = True
    partitions_changed: bool = False
    lags_behind_pgvector: bool = False
    codes_view_fits: bool = True
    # The roles that were given the tables of codes whole, and the number of the first copy that a long value lacks.
    copy_readers: str | None = None
    first_long: int | None = None

    @property
    def growth(self) -> float:
        return self.rows / max(self.built["rows"], 1) if "rows" in self.built else 1.0

    @property
    def needs_repair(self) -> bool:
        """Whether rows and codes do not match, for a reason that a sync would not find."""
        if self.health.fault or (self.partitions_changed and not self.health.mirror):
            return False
        return bool(self.table and (self.table.missing or self.table.orphaned))

    @property
    def drift(self) -> float | None:
        return self.balance.drift(self.built)


def reasons_to_sync(index: Stored, found: Findings) -> list[str]:
    """The first is that of the fault, if a sync mends it."""
    fault = found.health.fault
    reasons = [MENDABLE[fault]] if fault in MENDABLE else []
    if not found.codes_view_fits:
        reasons.append("the view codes has another width than the codes that a restore or a subscription brought")
    if found.pending:
        rows = "1 row is" if found.pending == 1 else f"{found.pending:,} rows are"
        reasons.append(f"{rows} left out of searches until then")
    if found.partitions_changed and not found.health.mirror and fault != "partition":
        reasons.append("partitions have been added, removed or truncated")
    if not found.may_add_partitions:
        reasons.append(f"the table's owner, {ident(found.owner)}, has lost a right that adding a partition needs")
    if index.in_state("retired"):
        reasons.append("an old generation is left to drop, once no transaction uses it")
    return reasons


def advice_for(index: Stored, source: Source, found: Findings) -> list[str]:
    """All but the reasons to rebuild."""
    advice, table, fault = [], found.table, found.health.fault
    if not found.readable:
        advice.append(
            f"The index's owner can no longer read the table, so it cannot sync or rebuild. "
            f"As {ident(found.owner)}, run the following: "
            f"GRANT SELECT, TRIGGER ON {source.described.sql} TO {ident(index.schema.owner)};"
        )
    advice += _trigger_advice(source, found)
    if fault:
        advice.append(ADVICE[fault] + (f" The cause was: {found.lapse}." if fault == "lapse" else ""))
    if found.health.mirror and (fault or found.pending):
        advice.append("A subscription fills this index, so do that on the publisher, or wait for its copying to end.")
    advice += [f"Sync: {reason}." for reason in reasons_to_sync(index, found)[fault in MENDABLE :]]
    if table and found.needs_repair:
        if table.missing:
            advice.append(f"Verify and repair: {table.missing:,} rows came in without firing the triggers.")
        if table.orphaned:
            advice.append(
                f"Verify and repair: {table.orphaned:,} codes have no row, as after a crash of an unlogged table or a "
                "restore without the table's data."
            )
    if found.copy_readers:
        advice.append(
            f"Run db.upgrade(): a grant on the index's tables shows the copied columns to {found.copy_readers}."
        )
    if found.first_long and (column := source.copies[found.first_long - 1]):
        advice.append(f"Some values of column {ident(column)} are too long to copy, so filters on it read the table.")
    if found.built.get("seeks_neighbours") and (recall := found.built["neighbour_recall_reranked"]) < _POOR_RECALL:
        advice.append(
            f"Search with more candidates and probes: with the defaults, the build's trial found only {recall:.0%} of "
            "the true neighbours."
        )
    if index.in_state("filling", "ready"):
        advice.append(
            "A rebuild is running. If it was interrupted, maintain or run it again: its queue grows until then."
        )
    return advice


def _trigger_advice(source: Source, found: Findings) -> list[str]:
    if len(found.triggers) < _TRIGGERS:
        return ["Some of the index's triggers are gone. Run db.upgrade(), which makes them again, and then sync."]
    idle = {name: state for name, state in found.triggers.items() if state != "A"}
    if not idle:
        return []
    enabling = ", ".join(f"ENABLE ALWAYS TRIGGER {name}" for name in sorted(idle))
    state = "would miss rows from logical replication" if {*idle.values()} == {"O"} else "are disabled"
    return [
        f"The triggers {state}. As {ident(found.owner)}, run the following, and then verify and repair: "
        f"ALTER TABLE {source.described.sql} {enabling};"
    ]
