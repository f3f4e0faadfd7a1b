"""Adds a shard to an index, with the model and the cells that the others have."""

from contextlib import suppress
from typing import Any

from ...errors import Error, InputError
from ..build import assembly, lifecycle, training
from ..build.coder import load_coder
from ..build.filling import Filling
from ..build.generations import building_alone, set_state
from ..build.trial import Outcome
from ..build.waiting import with_brief_locks
from ..catalog import schema
from ..catalog.definition import Definition
from ..client.nodes import on_each
from ..client.steps import Operation, Query, require_own_transactions
from ..workers import check_workers
from . import coordinator


def add_shard(name: str, dsn: str, workers: Any) -> Operation[None]:
    yield from require_own_transactions("Adding a shard")
    yield from building_alone(name, _add_shard(name, dsn, workers))


def _add_shard(name: str, dsn: str, workers: Any) -> Operation[None]:
    stored = yield from schema.read(name, to_maintain=True)
    head, generation = stored.definition, stored.current
    if not head.coordinates:
        raise InputError(f"Index {head.schema} was not created with shards.")
    check_workers(workers, dsn)
    others = yield from coordinator.shards_of(stored)
    [shard] = yield from coordinator.new_shards([dsn], head.shard_timeout or 0, first=others[-1].number + 1)
    yield from coordinator.require_distinct([*others, shard])
    sites = yield from on_each((other, lifecycle.existing_site(other, name)) for other in others)
    model = sites[0].source
    column = {"vector": None, "code": None, "vector" if head.learned else "code": model.value}
    columns = {**column, "labels": model.labels, "key": model.key_columns, "metric": head.metric, "queue": head.queue}
    site = yield from shard.run(lifecycle.inspect(shard, name, (model.described.schema, model.described.name), columns))
    coordinator.require_alike(head, site)
    yield from coordinator.require_own_keys(sites, [site])
    [tuning] = yield Query(
        f"SELECT probes, reaches, slacks, candidates FROM {head.schema}.generations WHERE state = 'current'"
    )
    coder = yield from load_coder(head, generation)
    yield from shard.run(_drop_leftover(site.definition, generation.number))
    coder = yield from shard.run(lifecycle.install(site, coder))
    try:
        counts = yield from shard.run(training.count(site))
        yield from assembly.fill([Filling(site, coder, strict=True)], [counts], None, workers)
        outcome = Outcome(tuning[0], tuning[1], tuning[2], tuning[3], generation.report)
        yield from shard.run(assembly.make_ready(site, coder, counts, outcome, live=True))
        yield from shard.run(set_state(name, generation, "current"))
        yield from with_brief_locks(
            lambda: schema.as_owner(stored, coordinator.attach(head, generation, [site])), f"index {head.schema}"
        )
    except Exception:
        with suppress(Error):  # a rerun cleans up whatever this cannot
            yield from shard.run(lifecycle.abandon(site.definition, generation.number))
        raise


def _drop_leftover(definition: Definition, number: int) -> Operation[None]:
    """An interrupted run may have finished the shard, but not told the coordinator."""
    with suppress(InputError):
        if (yield from schema.read(definition.name, to_maintain=True)).definition.shard == definition.shard:
            yield from lifecycle.abandon(definition, number)
