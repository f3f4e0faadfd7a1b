"""Takes a planned generation from empty tables to ready, on one server or on each shard.

While a generation is filling, writers only queue their keys. Once it is ready they keep it in step themselves,
if they can.
"""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from threading import Event
from typing import Any

from psycopg.types.json import Jsonb

from ..client.nodes import on_each
from ..client.steps import Compute, Operation, Query, atomic, run
from ..progress import progress
from ..upkeep import partitions, queue
from ..workers import connect_workers
from .coder import Coder
from .filling import Filling
from .generations import set_state
from .sites import Site
from .training import Counts
from .trial import Outcome, Trial


class _FutileError(Exception):
    """Ends one shard's share of a build that has failed elsewhere."""


def fill(
    fillings: Sequence[Filling], counts: Sequence[Counts], trial: Trial | None, given_workers: Any
) -> Operation[None]:
    with ExitStack() as stack, progress("Writing the codes", sum(count.rows for count in counts)) as advance:
        workers, stop_early = None, Event()
        if given_workers is not None:
            workers = yield Compute(lambda: stack.enter_context(connect_workers(given_workers)))

        def step(rows: int) -> None:
            if stop_early.is_set():
                raise _FutileError
            advance(rows)

        def fill_one(filling: Filling, rows: int, seen: Trial | None) -> Operation[None]:
            yield from partitions.record(filling.coder, (yield from partitions.present(filling.site.definition)))
            with suppress(_FutileError):
                yield from filling.on_workers(workers, rows, seen, step) if workers else filling.here(seen, step)

        trials = [trial and trial.blank() for _ in fillings]
        shares = zip(fillings, counts, trials, strict=True)
        yield from on_each(((f.site.server, fill_one(f, count.rows, seen)) for f, count, seen in shares), stop_early)
    for seen in trials:
        if trial and seen:
            trial.merge(seen)


def tune(fillings: Sequence[Filling], trial: Trial | None) -> Operation[Outcome]:
    """The defaults for searches, with a report on what they find."""
    if trial is None:
        return Outcome()
    outcome: Outcome = yield Compute(lambda: trial.outcome(fillings[0].coder.centres))
    for suffix, found in outcome.found.items() if any(trial.labels) else ():
        keys = list({key for keys, label in zip(found, trial.labels, strict=True) if label for key in keys})
        answers = yield from on_each((filling.site.server, _labels(filling.site, keys)) for filling in fillings)
        labels = {key: label for rows in answers for key, label in rows if label}
        outcome.report[f"label_precision{suffix}"] = trial.label_precision(found, labels)
    return outcome


def make_ready(site: Site, coder: Coder, counts: Counts, outcome: Outcome, *, live: bool) -> Operation[None]:
    """Index the codes and catch up with the writers. Unless `live`, this is inside the caller's transaction."""
    definition, generation = coder.definition, coder.generation
    yield from atomic(run(Query(definition.render("generation/indexes.sql", g=generation))))
    report: dict[str, Any] = {**outcome.report, **counts._asdict(), "candidates": outcome.candidates}
    report["probes"] = outcome.probes[0] if outcome.probes else None
    if generation.layout.cells:
        [(_, report["imbalance"], report["mean_ring"])] = yield Query(definition.queries("status").cells(generation))
    yield Query(
        f"UPDATE {definition.schema}.generations SET probes = $1, reaches = $2, slacks = $3, candidates = $4, "
        "report = $5 WHERE generation = $6",
        (outcome.probes, outcome.reaches, outcome.slacks, outcome.candidates, Jsonb(report), generation.number),
    )
    yield from queue.drain(coder)
    yield from set_state(definition.name, generation, "ready")
    tables = ", ".join((generation.codes, generation.pending, generation.centres, generation.units))
    yield Query(f"{'VACUUM ANALYZE' if live else 'ANALYZE'} {tables}")
    if not definition.coordinates:
        yield from (queue.settle(coder, site.source) if live else queue.drain(coder))


def _labels(site: Site, keys: list[str]) -> Operation[list[Any]]:
    return run(Query(site.definition.queries("rows").labels(site.source), (keys,)))
