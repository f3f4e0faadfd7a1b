"""The health of an index."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ...errors import Error
from .. import layouts
from ..build.comparing import PAIR_COUNTS
from ..catalog import stored
from ..catalog.definition import FORMAT_VERSION, Source, scope_and_include
from ..catalog.stored import Stored
from ..client.steps import Operation, Query, atomic, value
from ..store import damage, health, lessons
from ..store.generations import on_current
from ..store.locks import LOCK_TIMEOUT
from ..store.rows import Reader, count_rows, hides_rows
from ..store.spaces import Space
from .advice import Findings, TableCounts, advice_for
from .examining import examine

_NAMED_ROWS = 100


@dataclass(frozen=True)
class Status:
    """What an index is, what it holds, and what it needs.

    Attributes
    ----------
    trained : False until the first build. Searches scan the table until then.
    generation : the number of the serving model and codes, or 0. Numbers rise, with gaps.
    encoding : "database" if a writer encodes its own rows, or "queue" if they wait for a sync.
    rows, pending : the rows that a search can find, and the keys that wait for a sync.
    refused, refused_rows : the rows that cannot be encoded, and the reasons for the first 100.
    nulls, missing : the rows that have no vector, and those that came in without firing the triggers. Both are None
        if a policy hides rows from you.
    size_bytes : all tables and B-trees of the index, with the model.
    cells, parts : how the codes are arranged: in cells if they cluster, and otherwise by parts.
    probes, candidates : the defaults of a search.
    largest_cell, imbalance : the rows of the largest cell, and the size of the average row's cell against the average.
    growth : `rows` against the rows at the build. Searches slow down as it rises, until the cells are regrouped.
    drift : how far the rows lie from their cells' centres, against that at the build.
    quality : label precision and neighbour recall, as the build measured them on the table's own rows.
    searchers : the roles that were granted search.
    needs_rebuild : whether a rebuild is due. After one that was rejected or did not help, it stays False until the
        table has changed again.
    advice : what to do, in sentences.
    shards : on a coordinator, each shard's own status.
    pairs : the relation of pairs that the index learns from.
    pair_counts : what the last training found there. `must_links` and `cannot_links` are the distinct usable pairs, by
        the sign of their summed weight, and `sampled` those that it trained on. Of the `rows`, `repeats` name a pair
        again, and `contradictions` are pairs with weights of both signs. Left out are `unknown` pairs, whose key has no
        row with a vector, `nulls`, which have a NULL key or an unusable weight, and `self_pairs`. Past two million
        pairs, `unknown` and the links are estimates.
    spaces : the query spaces.
    """

    name: str
    table: str
    scope: str | None
    include: list[str]
    trained: bool
    generation: int
    format_version: int
    method: str | None
    n_bits: int | None
    encoding: str
    rows: int
    pending: int
    refused: int
    refused_rows: dict[Any, str]
    nulls: int | None
    missing: int | None
    size_bytes: int
    cells: int
    parts: int
    probes: int | None
    candidates: int | None
    largest_cell: int | None
    imbalance: float | None
    growth: float
    drift: float | None
    quality: dict[str, float | None]
    searchers: list[str]
    needs_rebuild: bool
    advice: list[str]
    shards: list["Status"] = field(default_factory=list)
    pairs: str | None = None
    pair_counts: dict[str, int] = field(default_factory=dict)
    spaces: list[Space] = field(default_factory=list)


def status(name: str) -> Operation[Status]:
    """Of one server, and without the verdict on a rebuild, which is for all servers together."""
    return on_current(name, _despite_damage)


def _despite_damage(index: Stored) -> Operation[Status]:
    """If the index is too damaged to be examined, the error says what to do."""
    source = yield from stored.read_source(index.definition)
    advice = yield from damage.altered_objects(index.definition, source)
    try:
        found = yield from atomic(_status(index, source), row_security="on", jit="off")
    except Error as error:
        if not advice:
            with stored.damage_explained(index.definition.name):
                raise
        raise stored.DamagedError(f"Index {index.definition.schema} is damaged.", hint=" ".join(advice)) from error
    return replace(found, advice=advice + found.advice)


def _status(index: Stored, source: Source) -> Operation[Status]:
    definition, generation = index.definition, index.current
    found = yield from _examine(index, source)
    table, built = found.table, generation.report if generation else {}
    at_once = (
        generation.writes_at_once
        if generation
        else not definition.queue
        and (not definition.learned or (yield from value(definition.sql("schema.uses_pgvector"))))
    )
    scope, include = scope_and_include(definition, source)
    return Status(
        name=definition.name,
        table=f"{source.described.schema}.{source.described.name}",
        scope=scope,
        include=include,
        trained=generation is not None,
        generation=generation.number if generation else 0,
        format_version=FORMAT_VERSION,
        method=generation.model["method"] if generation and generation.model else None,
        n_bits=generation.n_bits if generation else definition.default_bits,
        encoding="database" if at_once else "queue",
        rows=found.rows,
        pending=found.pending,
        refused=table.refused if table else 0,
        refused_rows=table.refused_rows if table else {},
        nulls=table.nulls if table else None,
        missing=table.missing if table else None,
        size_bytes=(yield from value(definition.sql("status.size"))),
        **(layouts.figures(generation) if generation else layouts.Figures())._asdict(),
        largest_cell=found.balance.largest_cell,
        imbalance=found.balance.imbalance,
        growth=found.growth,
        drift=found.drift,
        quality={name: figure for name, figure in built.items() if name.startswith(("label_", "neighbour_"))},
        searchers=(yield from stored.searchers(definition.name)),
        pairs=".".join(definition.pairs) if definition.pairs else None,
        pair_counts=built.get(PAIR_COUNTS, {}),
        needs_rebuild=False,
        advice=advice_for(index, source, found),
    )


def _examine(index: Stored, source: Source) -> Operation[Findings]:
    definition, generation = index.definition, index.current
    found = yield from examine(index, source)
    if generation:
        found.rows = yield from value(definition.sql("status.codes", slot=generation.slot))
        found.balance = yield from layouts.balance(definition, generation)
    if not found.readable:
        return found
    if not (yield from hides_rows(source)):
        observed = generation and (yield from health.observe(definition, generation))
        table = found.table = yield from _count_table(index, source)
        found.rows = found.rows - table.orphaned if generation and not found.health.fault else table.usable
        if generation and observed and found.health == (None, False, False) and not (table.missing or table.orphaned):
            # This spares searches their checks after a restore. A standby cannot record it.
            with suppress(Error):
                yield from atomic(health.record(definition, generation, observed))
        if generation and found.needs_repair and not found.health.mirror:
            # A few such rows would escape the sample that `maintain` looks at.
            with suppress(Error):
                yield from atomic(lessons.note(definition, generation, mismatched=True), lock_timeout=LOCK_TIMEOUT)
    return found


def _count_table(index: Stored, source: Source) -> Operation[TableCounts]:
    definition, generation = index.definition, index.current
    counts = yield from count_rows(definition, source)
    width = generation.width if generation else (yield from value(definition.sql("status.usual_width"))) or 1
    uncoded = definition.sql("checks.uncoded", slot=generation and generation.slot)
    [(missing, refused)] = yield Query(definition.sql("status.uncoded_counts", uncoded=uncoded), (width,))
    reasons, orphaned = {}, 0
    if refused:
        fetched = yield Query(definition.sql("status.refused", uncoded=uncoded), (width, _NAMED_ROWS))
        faults = {row[0]: reason for row, reason in Reader(definition, width).decode(fetched).faults}
        reasons = {definition.key.of(row[2:]): faults[row[0]] for row in fetched if row[0] in faults}
    if generation:
        orphans = definition.sql("checks.orphans", slot=generation.slot)
        orphaned = yield from value(definition.sql("status.count", rows=orphans))
    usable = counts.rows - refused
    return TableCounts(usable, counts.labelled, counts.nulls, missing if generation else 0, orphaned, refused, reasons)
