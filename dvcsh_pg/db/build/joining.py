"""Adds a shard to an index, with the model and the layout that the others have."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...errors import Error, InputError
from ..catalog import stored
from ..catalog.definition import Arguments, Definition, scope_and_include
from ..client.nodes import Shard, on_each
from ..client.steps import Operation, require_own_transactions
from ..layouts import Tuning
from ..shards import coordinator, obedience
from ..store import generations, schemas
from ..store.coder import Coder, load_coder
from ..store.locks import building_alone, with_brief_locks
from ..store.sites import Site, existing_site
from ..workers import check_workers
from . import assembly, creating, training
from .creating import NewIndex
from .dropping import drop_here
from .filling import Filling


def add_shard(name: str, dsn: str, workers: Any, subscribers_ready: bool) -> Operation[None]:
    yield from require_own_transactions("Adding a shard")
    yield from building_alone(name, _add_shard(name, dsn, workers, subscribers_ready))


def _add_shard(name: str, dsn: str, workers: Any, subscribers_ready: bool) -> Operation[None]:
    index = yield from stored.read(name, to_maintain=True)
    head, generation = index.definition, index.current
    if not head.coordinates:
        raise InputError(f"Index {head.schema} was not created with shards.")
    check_workers(workers, dsn)
    others = yield from coordinator.shards_of(index)
    [shard] = yield from coordinator.new_shards([dsn], head.shard_timeout or 0, first=others[-1].number + 1)
    yield from coordinator.require_distinct([*others, shard])
    sites = yield from on_each((other, existing_site(other, name)) for other in others)
    new = replace(_like(sites[0]), subscribers_ready=subscribers_ready)
    site = yield from _inspect(head, shard, new, sites)
    yield from obedience.require_unclaimed(name, [shard])
    coder = None
    if generation:
        coder = yield from load_coder(head, site.source, generation)
        yield from shard.run(_drop_leftover(site.definition, generation.number))
    else:
        coordinator.require_scannable(head, site)
    yield from shard.run(creating.make_room(new))
    coder = yield from shard.run(creating.install(site, coder))
    try:
        if coder:
            yield from _fill(site, coder, workers)
        yield from with_brief_locks(
            lambda: schemas.as_owner(index, coordinator.attach(head, [site])), f"index {head.schema}"
        )
    except Exception:
        with suppress(Error):  # a rerun cleans up whatever this cannot
            yield from shard.run(drop_here(name))
        raise
    with suppress(Error):  # the shard is added, and one of the others is enough to tell a restored coordinator
        yield from on_each((other, obedience.tell_count(name, shard.number)) for other in others)


def _like(site: Site) -> NewIndex:
    """The index that `site` has, by the present names of its table and columns."""
    definition, source = site.definition, site.source
    scope, include = scope_and_include(definition, source)
    arguments = Arguments(
        vector=source.value if definition.learned else None,
        code=None if definition.learned else source.value,
        labels=definition.labels_argument(source.labels),
        pairs=definition.pairs,
        key=source.key_columns,
        metric=definition.metric,
        queue=definition.queue,
        scope=scope,
        include=include,
        n_bits=definition.n_bits,
        recipe=definition.recipe,
    )
    return NewIndex(definition.name, (source.described.schema, source.described.name), arguments)


def _inspect(head: Definition, shard: Shard, new: NewIndex, others: Sequence[Site]) -> Operation[Site]:
    site = yield from shard.run(creating.inspect(shard, new))
    # The label column may have been dropped since.
    site = replace(site, definition=replace(site.definition, reranks=head.reranks))
    coordinator.require_alike(head, site)
    yield from coordinator.require_own_keys(others, [site])
    return site


def _fill(site: Site, coder: Coder, workers: Any) -> Operation[None]:
    shard, generation = site.node, coder.generation
    [counts] = yield from training.count([site])
    yield from shard.run(generations.open_slot(coder, live=True))
    yield from assembly.fill([Filling(shard, coder, strict=True)], [counts], None, workers)
    tuning = Tuning.of(generation.settings, generation.report)
    yield from shard.run(assembly.make_ready(coder, counts, tuning, live=True))
    yield from shard.run(generations.set_state(site.definition.name, generation, "current"))


def _drop_leftover(definition: Definition, number: int) -> Operation[None]:
    """An interrupted run may have finished the shard, but not told the coordinator."""
    with suppress(InputError):
        if (yield from stored.read(definition.name, to_maintain=True)).definition.shard == definition.shard:
            yield from creating.abandon(definition.name, number)
