"""Gives an index a new generation, while searches and writes go on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...errors import Error, InputError
from .. import layouts
from ..catalog import stored
from ..catalog.generation import Generation, next_slot
from ..catalog.stored import Stored
from ..catalog.templates import ident
from ..client.nodes import Node, on_each
from ..client.steps import Operation, require_own_transactions, value
from ..shards import coordinator
from ..store import generations, health, lessons, queue, schemas
from ..store.coder import Coder, for_site
from ..store.generations import discard
from ..store.lessons import TELLING_ROWS, Lesson
from ..store.locks import BuildRunningError, building_alone, with_brief_locks
from ..store.models import load_encoder
from ..store.rows import require_every_row
from ..store.sites import Site, existing_site
from ..workers import check_workers
from . import assembly, comparing, recipes, training
from .assembly import BuildOptions


def rebuild(name: str, options: BuildOptions, *, keep_model: bool = False, gives_way: bool = False) -> Operation[None]:
    """With `keep_model` it only regroups the cells, and a later rebuild trains as this one would have.

    Behind a pooler the later of two builds wins, unless it `gives_way`.
    """
    yield from require_own_transactions("A rebuild")
    yield from building_alone(name, _rebuild(name, options, keep_model, gives_way))


def _rebuild(name: str, options: BuildOptions, keep_model: bool, gives_way: bool) -> Operation[None]:
    index = yield from stored.read(name, to_maintain=True)
    definition = index.definition
    if definition.shard:
        raise InputError(f"Index {definition.schema} is shard {definition.shard}.", hint="Rebuild on the coordinator.")
    model, n_bits = yield from _model_and_width(index, options, keep_model)
    nodes = [*(yield from coordinator.shards_of(index)), options.here]
    check_workers(options.workers, nodes[0].dsn)
    everywhere = yield from on_each((node, _checked_site(node, name)) for node in nodes)
    sites = [site for site in everywhere if not site.definition.coordinates]
    # A restored index may come from a server that was further on.
    number = max(
        [(yield from value(definition.sql("generations.new_number"))), *(g.number + 1 for g in index.generations)]
    )
    counts = yield from training.count(sites)
    lesson = yield from lessons.take(sites, training.total(counts).rows)
    serving = yield from comparing.serving(index, sites, chosen=options.model is not None, force=options.force)
    slot = next_slot(index.current)
    plan = yield from training.plan(sites, counts, number, slot, model, n_bits, strict=False, serving=serving)
    if plan is None:
        source = sites[0].source
        cause = f"only NULL in column {ident(source.value)}" if training.total(counts).nulls else "no rows"
        raise InputError(
            f"Table {source.described.sql} is empty: it has {cause}.", hint="An index learns from the rows it finds."
        )
    previous, planned = index.current, plan.coder.generation
    if previous and not planned.recipe and (options.model is None or planned.model == previous.model):
        lesson = yield from _lesson_of_kept_model(previous, sites, lesson)
    noted = plan.coder.noting({"lesson": lesson.to_json()})
    plan = replace(plan, coder=noted.having(recipe=previous.recipe) if previous and keep_model else noted)
    if gives_way and _numbers((yield from stored.read(name))) - _numbers(index):
        raise BuildRunningError(name)
    try:
        coders = yield from on_each((site.node, _add_generation(site, plan.coder, sites)) for site in everywhere)
        coders = yield from assembly.fill_and_serve(plan, nodes, coders, options.workers, live=True, strict=False)
    except GeneratorExit:
        raise
    except BaseException:
        with suppress(Error):
            if (yield from value(definition.sql("generations.current"))) != number:
                for node in reversed(nodes):
                    with suppress(Error):
                        yield from node.run(discard(name, plan.coder.generation, patience=0.5))
        raise
    for site, coder in zip(sites, coders, strict=False):
        yield from site.node.run(discard(name))
        yield from site.node.run(queue.settle(coder, patience=0))


def _numbers(index: Stored) -> set[int]:
    return {generation.number for generation in index.generations}


def _model_and_width(index: Stored, options: BuildOptions, keep_model: bool) -> Operation[tuple[Any, int | None]]:
    """Without a model of the caller's, train as the last build did, or as `create_index` was asked to."""
    definition, previous = index.definition, index.current
    if not definition.learned and options.model is not None:
        raise InputError("An index of ready codes takes no model.")
    if definition.pairs and (recipe := recipes.declared(options.model, None)[0]):
        recipes.require_pairs_taken(recipe["method"])
    if options.model is not None or not definition.learned:
        return options.model, options.n_bits
    if previous is None:
        return definition.recipe, options.n_bits or definition.n_bits
    if previous.recipe and not keep_model:
        return previous.recipe, options.n_bits
    return (yield from load_encoder(definition, previous)), options.n_bits


def _lesson_of_kept_model(previous: Generation, sites: Sequence[Site], now: Lesson) -> Operation[Lesson]:
    """New cells teach the model nothing, so what called for a training still does."""
    lesson = Lesson.of(previous)
    if previous.recipe:
        return lesson
    if not lesson.classes and now.labelled >= TELLING_ROWS:
        lesson = replace(now, drifted=lesson.drifted)
    drifted = yield from on_each((site.node, _has_drifted(site.definition.name)) for site in sites)
    return replace(lesson, drifted=lesson.drifted or any(drifted))


def _has_drifted(name: str) -> Operation[bool]:
    index = yield from stored.read(name, to_maintain=True)
    if not index.current or index.current.report.get("rows", 0) < TELLING_ROWS:
        return False
    balance = yield from layouts.balance(index.definition, index.current)
    return (balance.drift(index.current.report) or 0) >= layouts.DRIFT_LIMIT


def _checked_site(node: Node, name: str) -> Operation[Site]:
    site = yield from existing_site(node, name)
    if (yield from schemas.lags_behind_pgvector(site.definition, site.source)):
        index = yield from stored.read(name, to_maintain=True)
        yield from with_brief_locks(
            lambda: schemas.as_owner(index, schemas.renew(site.definition, site.source)), f"index {ident(name)}"
        )
    yield from health.require_workable(site.definition)
    yield from require_every_row(site.source)
    return site


def _add_generation(site: Site, coder: Coder, shards: Sequence[Site]) -> Operation[Coder]:
    definition = site.definition
    # Every code is written anew, which makes up for whatever the triggers have missed so far.
    notes = {"started": (yield from value(definition.sql("upkeep.now"))), **(yield from health.checked_now(definition))}
    coder = (yield from for_site(coder, definition, site.source)).noting(notes)
    if coder.generation.keeps_training_rows and (yield from stored.searchers(definition.name)):
        raise InputError(
            f"This model keeps training rows, and other roles may search index {definition.schema}.",
            hint="Choose another method, or revoke their search first.",
        )
    index = yield from stored.read(definition.name, to_maintain=True)

    def attempt() -> Operation[None]:
        yield from generations.add(coder)
        if definition.coordinates:
            yield from coordinator.add_columns(definition, shards)

    yield from with_brief_locks(lambda: schemas.as_owner(index, attempt()), f"index {definition.schema}")
    return coder
