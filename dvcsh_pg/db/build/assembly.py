"""Takes a planned generation from an empty slot to being searched, on one server or on shards.

While a generation is filling, writers only queue their keys. Once it is ready they keep it in step themselves, if they
can. A coordinator moves to it only once every shard has it ready, and shards keep the old one until then, so no answer
mixes two.
"""

import json
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from threading import Event
from typing import Any

from .. import layouts
from ..client.nodes import Node, on_each
from ..client.steps import Compute, Operation, Query, atomic, run
from ..layouts import Trial, Tuning
from ..progress import progress
from ..store import health, queue, slot_indexes
from ..store.coder import Coder
from ..store.generations import discard, holding, open_slot, set_state
from ..store.rows import Counts, by_name
from ..store.sites import Site
from ..workers import connect_workers
from . import space_trials
from .calibrating import calibrate
from .filling import Filling
from .training import Plan, total


@dataclass(frozen=True)
class BuildOptions:
    """What the caller asks of a build, and the server that they ask."""

    here: Node
    model: Any = None
    n_bits: int | None = None
    workers: Any = None
    # Serve the new model even if it is clearly worse than the old.
    force: bool = False


class _StoppedError(Exception):
    """Ends one shard's share of a build that has failed elsewhere."""


def fill_and_serve(
    plan: Plan, nodes: Sequence[Node], coders: Sequence[Coder], workers: Any, *, live: bool, strict: bool
) -> Operation[list[Coder]]:
    """A coordinator is the last of `nodes`. Unless `live`, all this happens inside the caller's transaction.

    Returns `coders` with the completed layout, which all later codes must be written with.
    """
    name, generation = plan.coder.definition.name, plan.coder.generation
    pairs = list(zip(nodes, coders, strict=True))
    observations = yield from on_each((node, open_slot(coder, live=live)) for node, coder in pairs)
    fillings = [Filling(node, coder, strict) for node, coder in pairs if not coder.definition.coordinates]
    if plan.trial:
        sites = [Site(filling.node, filling.coder.definition, filling.coder.source) for filling in fillings]
        plan.trial.spaces = yield from space_trials.begin(coders[-1], sites, total(plan.counts).rows)
    yield from fill(fillings, plan.counts, plan.trial, workers)
    with progress("Indexing the codes"):
        tuning = yield from _tune(fillings, plan.trial)
        surveys = yield from on_each(
            (filling.node, plan.coder.layout.survey(filling.coder.definition, generation.slot)) for filling in fillings
        )
        layout = plan.coder.layout.completed(surveys)
        yield from on_each(
            (filling.node, make_ready(replace(filling.coder, layout=layout), counts, tuning, live=live))
            for filling, counts in zip(fillings, plan.counts, strict=True)
        )
    for _, coder in pairs[len(fillings) :]:
        yield from make_ready(replace(coder, layout=layout), total(plan.counts), tuning, live=live)
    if plan.trial:
        yield from space_trials.record(coders[-1], plan.trial.spaces)
    if plan.queries:
        with progress("Calibrating"):
            yield from calibrate(coders[-1], coders[0].source, plan.queries, total(plan.counts))
    if coders[-1].definition.coordinates:
        yield from set_state(name, generation, "current")
        # This waits for the searches that still ask the shards for the old generation.
        yield from discard(name)
    for filling, observed in zip(fillings, observations, strict=False):
        yield from filling.node.run(set_state(name, generation, "current"))
        yield from filling.node.run(health.clear_lapses(filling.coder.definition, generation, observed))
    return [replace(coder, layout=layout) for coder in coders]


def fill(
    fillings: Sequence[Filling], counts: Sequence[Counts], trial: Trial | None, given_workers: Any
) -> Operation[None]:
    with ExitStack() as stack, progress("Writing the codes", sum(count.rows for count in counts)) as advance:
        workers, stop_early = None, Event()
        if given_workers is not None:
            workers = yield Compute(lambda: stack.enter_context(connect_workers(given_workers)))

        def step(rows: int) -> None:
            if stop_early.is_set():
                raise _StoppedError
            advance(rows)

        def fill_one(filling: Filling, rows: int, seen: Trial | None) -> Operation[None]:
            coder = filling.coder
            yield from slot_indexes.set_aside(coder.definition, coder.generation.slot, rows, holding(coder, run()))
            with suppress(_StoppedError):
                yield from filling.on_workers(workers, rows, seen, step) if workers else filling.here(seen, step)

        trials = [trial and trial.blank() for _ in fillings]
        shares = zip(fillings, counts, trials, strict=True)
        yield from on_each(((f.node, fill_one(f, count.rows, seen)) for f, count, seen in shares), stop_early)
    for seen in trials:
        if trial and seen:
            trial.merge(seen)


def make_ready(coder: Coder, counts: Counts, tuning: Tuning, *, live: bool) -> Operation[None]:
    """Record the layout and the tuning, and catch up with the writers."""
    definition, generation = coder.definition, coder.generation
    yield from slot_indexes.finish(definition, generation.slot)
    balance = yield from layouts.balance(definition, generation)
    report = {**tuning.report, **counts._asdict(), **balance._asdict()}
    save = Query(
        coder.sql("generations.save_tuning", columns=list(tuning.settings)),
        (generation.number, json.dumps(tuning.settings), json.dumps(report)),
    )
    yield from atomic(holding(coder, coder.layout.store(definition, generation.slot)))
    yield from atomic(holding(coder, run(save)))
    yield from queue.drain(coder)
    yield from set_state(definition.name, generation, "ready")
    yield Query(coder.sql("generations.analyze", vacuum=live))
    if not definition.coordinates:
        yield from (queue.settle(coder) if live else queue.drain(coder))


def _tune(fillings: Sequence[Filling], trial: Trial | None) -> Operation[Tuning]:
    """The defaults for searches, with a report on what they find."""
    if trial is None:
        return Tuning.untried(fillings[0].coder.definition)
    keys = yield Compute(trial.keys_found)
    answers = yield from on_each((filling.node, _labels(filling.coder, keys)) for filling in fillings if keys)
    labels = {key: label for rows in answers for key, label in rows if label}
    return (yield Compute(lambda: trial.tuning(labels)))


def _labels(coder: Coder, keys: list[str]) -> Operation[list[Any]]:
    return run(Query(coder.sql("rows.labels", relation=by_name(coder.definition, coder.source)), (keys,)))
