"""Compares the stored codes with the table, and mends the differences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import bits
from ..catalog import stored
from ..catalog.stored import Stored
from ..client.steps import Compute, Operation, Query, atomic, require_own_transactions
from ..progress import progress
from ..store import health, lessons, partitions, queue
from ..store.coder import Coder, load_coder
from ..store.generations import on_current
from ..store.rows import Rows, by_name, require_every_row

_NAMED_ROWS = 100
# NumPy and SQL round differently, so a bit may differ where its value is this near 0, against the code's typical one.
_ROUNDING = 1e-3


@dataclass
class Verification:
    """Counts of rows, and the keys of the first faulty ones. Rows that wait for `sync` are not checked."""

    checked: int
    missing: int
    stale: int
    orphaned: int
    examples: list[Any]
    repaired: bool

    @property
    def faults(self) -> int:
        return self.missing + self.stale + self.orphaned

    @property
    def ok(self) -> bool:
        """Whether the check found no fault."""
        return not self.faults

    def __bool__(self) -> bool:
        return self.ok


def verify(name: str, repair: bool) -> Operation[Verification]:
    if repair:
        yield from require_own_transactions("A repair")

    def attempt(index: Stored) -> Operation[Verification]:
        source = yield from stored.read_source(index.definition)
        if not index.current:
            return Verification(0, 0, 0, 0, [], False)
        if repair:
            yield from health.require_workable(index.definition)
        return (yield from compare_all((yield from load_coder(index.definition, source, index.current)), repair))

    return (yield from on_current(name, attempt))


def compare_all(coder: Coder, repair: bool) -> Operation[Verification]:
    """Encode every row afresh."""
    definition, relations = coder.definition, [coder.sql("rows.source")]
    if not repair:
        return (yield from _compare(coder, relations, repair=False))
    if (yield from health.check(definition)).fault in ("codes", "partition"):
        # Searches have to go on scanning the table while only some of the codes are back.
        yield Query(coder.sql("checks.add_lapse"), ("the index had no codes",))
    observed, present = (
        (yield from health.observe(definition, coder.generation)),
        (yield from partitions.present(definition)),
    )
    checked = yield from health.checked_now(definition)
    result = yield from _compare(coder, relations, repair=True)
    yield from lessons.note(definition, coder.generation, **checked)
    yield from partitions.record(coder, present)
    yield from health.record(definition, coder.generation, observed)
    yield from health.clear_lapses(definition, coder.generation, observed)
    return result


def compare_keys(coder: Coder) -> Operation[Verification]:
    """Give every row a code and every code a row, without encoding the rest again. That is all a restore calls for."""
    observed = yield from health.observe(coder.definition, coder.generation)
    result = yield from _compare(coder, [], repair=True, with_missing=True)
    yield from health.record(coder.definition, coder.generation, observed)
    return result


def follow_partitions(coder: Coder, changes: partitions.Changes, is_scanning: bool) -> Operation[Verification]:
    """Mend the codes of the partitions that came or went. Searches that scan the table go on with that meanwhile."""
    lapses = (yield Query(coder.sql("checks.add_lapse"), ("a partition had no codes",))) if is_scanning else []
    attached = []
    # SET EXPRESSION on one partition leaves no trace but the rewrite.
    for partition in changes.attached + (changes.rewritten if coder.source.generated else []):
        bounds = yield from partitions.bounds(coder.definition, partition)
        attached.append(by_name(coder.definition, coder.source, bounds))
    result = yield from _compare(coder, attached, repair=True)
    yield from partitions.record(coder, changes.present)
    yield from health.clear_lapses(coder.definition, coder.generation, health.Observation("{}", [w for (w,) in lapses]))
    return result


def _compare(
    coder: Coder, relations: Sequence[str], repair: bool, with_missing: bool = False
) -> Operation[Verification]:
    """Check the rows of `relations` against their codes, and all codes for having a row."""
    yield from require_every_row(coder.source)
    result = Verification(0, 0, 0, 0, [], False)

    def note(keys: str, params: Any = None) -> Operation[int]:
        """Count the keys that the query `keys` selects, name some, and queue them all if asked to repair."""
        rows = yield Query(coder.sql("checks.note", keys=keys, repair=repair, limit=_NAMED_ROWS), params)
        yield from require_every_row(coder.source)
        result.examples = [*result.examples, *map(coder.definition.key.of, rows)][:_NAMED_ROWS]
        return rows[0][-1] if rows else 0

    with progress("Verifying", coder.generation.report.get("rows")) as advance:

        def check(rows: Rows) -> Operation[None]:
            yield from require_every_row(coder.source)
            missing, stale = yield Compute(lambda: _faults(coder, rows))
            if missing or stale:
                yield from note(coder.sql("checks.listed"), (missing + stale,))
            result.checked += len(rows.keys) + len(rows.faults)
            result.missing += len(missing)
            result.stale += len(stale)
            advance(len(rows.keys))

        for relation in relations:
            with_codes = coder.sql("checks.with_codes", relation=relation, columns=coder.layout.columns)
            yield from coder.reader.each_batch(check, with_codes, ("t.stored", "t.miscopied"))

    if with_missing:
        keys = coder.sql("checks.missing", uncoded=coder.sql("checks.uncoded"))
        result.missing += yield from atomic(note(keys, (coder.generation.width,)), row_security="on")
    result.orphaned = yield from atomic(note(coder.sql("checks.orphans")), row_security="on")
    if repair and not result.ok:
        yield from queue.settle(coder)
        yield queue.tidy(coder)
        result.repaired = True
    return result


def _faults(coder: Coder, rows: Rows) -> tuple[list[str], list[str]]:
    """The keys that have no code, and those with a wrong code or copy. A row is (key, value, stored, miscopied)."""
    n_bits = coder.generation.n_bits
    missing = [row[0] for row in rows.fetched if row[2] is None]
    stale = [row[0] for row, _ in rows.faults if row[2] is not None]
    present = [place for place, row in enumerate(rows.fetched) if row[2] is not None]
    if present:
        fields = [rows.fetched[place][2].split() for place in present]
        codes = np.array([bits.from_string(row[-1]) for row in fields])
        wrong = coder.layout.misplaced(codes, rows.values[present], [row[:-1] for row in fields])
        wrong |= np.array([rows.fetched[place][3] for place in present])
        if coder.encoder:
            values = coder.encoder.project(rows.values[present])
            clear = np.abs(values) > _ROUNDING * np.abs(values).mean(axis=1, keepdims=True)
            wrong |= (clear & ((values > 0) != bits.unpack(codes, n_bits))).any(axis=1)
        else:
            wrong |= (codes != rows.values[present]).any(axis=1)
        stale += [rows.keys[present[place]] for place in np.flatnonzero(wrong)]
    return missing, stale
