"""Creates, rebuilds and drops an index while its table is being written to.

The same steps serve one server and many shards. A coordinator moves to a new generation only once every shard has it
ready, and shards keep the old one until then, so no answer mixes two.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ...errors import Error, InputError
from ..catalog import schema
from ..catalog.definition import Definition, Generation, define
from ..catalog.tables import TableName, existing_table
from ..catalog.templates import checked_name, ident
from ..client.nodes import Node, on_each
from ..client.steps import ConnectionState, Operation, Query, atomic, require_own_transactions, value
from ..progress import progress
from ..shards import coordinator
from ..upkeep import queue
from ..workers import check_workers
from . import assembly, training
from .coder import Coder, adapted, load_encoder
from .filling import Filling
from .generations import building_alone, discard, set_state
from .rows import require_every_row
from .sites import Site
from .waiting import outlast_writers, with_brief_locks


@dataclass(frozen=True)
class Order:
    """What the caller asks of a build, and the server that they ask."""

    here: Node
    model: Any = None
    n_bits: int | None = None
    workers: Any = None


def create(
    name: str, table: TableName, columns: dict[str, Any], order: Order, shards: Sequence[str] | None, timeout: float
) -> Operation[None]:
    """`columns` are the keyword arguments of `define`."""
    servers: Sequence[Node] = [order.here] if shards is None else (yield from coordinator.new_shards(shards, timeout))
    sites = yield from on_each((server, inspect(server, name, table, columns)) for server in servers)
    if not sites[0].definition.learned and (order.model is not None or sites[0].source.labels):
        raise InputError("An index of ready codes takes no model and no labels.")
    head = None if shards is None else coordinator.site_for(order.here, sites, timeout)
    check_workers(order.workers, servers[0].dsn)
    if head:
        yield from coordinator.require_own_keys(sites, sites)
    if head or order.workers is not None:
        yield from require_own_transactions("A build with shards or workers")
    if (yield ConnectionState).may_commit:
        yield from building_alone(name, _create(sites, head, order, live=True))
    elif (yield from value("SHOW transaction_isolation")) != "read committed":
        raise Error("An index cannot be built under REPEATABLE READ or SERIALIZABLE: it could miss newer rows.")
    else:
        yield from atomic(building_alone(name, _create(sites, head, order, live=False)))


def rebuild(name: str, order: Order) -> Operation[None]:
    yield from require_own_transactions("A rebuild")
    yield from building_alone(name, _rebuild(name, order))


def drop(definition: Definition) -> Operation[None]:
    own_table = yield from value(
        "SELECT c.oid::regclass::text FROM pg_trigger AS t JOIN pg_class AS c ON c.oid = t.tgrelid "
        "WHERE t.tgname = $1 AND pg_has_role(c.relowner, 'USAGE')",
        f"{definition.trigger_prefix}_truncate",
    )
    what = f"index {definition.schema} and its table"

    def remove() -> Operation[None]:
        yield from schema.drop_objects(definition)
        if definition.coordinates:
            yield from coordinator.drop_servers(definition)

    yield from with_brief_locks(remove, what, own_table=own_table)


def inspect(server: Node, name: str, table: TableName, columns: dict[str, Any]) -> Operation[Site]:
    definition, source = define(checked_name("an index", name), (yield from existing_table(table)), **columns)
    yield from require_every_row(source.described.oid)
    return Site(server, replace(definition, shard=getattr(server, "number", None)), source)


def install(site: Site, coder: Coder, shards: Sequence[Site] = ()) -> Operation[Coder]:
    """Create the index's schema with its first generation. A coordinator also gets its `shards`."""
    definition, source = site.definition, site.source
    coder = yield from adapted(coder, definition)
    if unfinished := (yield from unfinished_build(definition.name)):
        yield from drop(unfinished)

    def attempt() -> Operation[None]:
        yield from schema.create(definition, source)
        yield from schema.add_generation(coder, [])
        if definition.coordinates:
            yield from coordinator.attach(definition, coder.generation, shards)
        else:
            yield Query(definition.render("index/triggers.sql", source=source))

    own_table = source.table if source.owned and not definition.coordinates else None
    yield from with_brief_locks(attempt, f"table {source.table}", own_table=own_table)
    return coder


def abandon(definition: Definition, number: int) -> Operation[None]:
    """Drop an index whose first generation, `number`, has failed."""
    stored = yield from schema.read(definition.name)
    if [generation.number for generation in stored.generations] == [number]:
        yield from drop(definition)


def _create(sites: Sequence[Site], head: Site | None, order: Order, live: bool) -> Operation[None]:
    everywhere = [*sites, head] if head else sites
    for site in everywhere:
        yield from site.server.run(unfinished_build(site.definition.name))
    number = yield from _unused_number()
    plan = yield from training.plan(sites, number, order.model, order.n_bits, strict=True)
    try:
        coders = yield from on_each((site.server, install(site, plan.coder, sites)) for site in everywhere)
        yield from _fill_and_serve(plan, everywhere, coders, order, live=live, strict=True)
    except GeneratorExit:
        raise
    except BaseException:
        for site in everywhere if live else ():
            with suppress(Error):  # a rerun cleans up whatever this cannot
                yield from site.server.run(abandon(site.definition, number))
        raise


def _unused_number() -> Operation[int]:
    """A transaction id is never used twice, so a client's model is never mistaken for that of a later build."""
    return value("SELECT pg_current_xact_id()::text::bigint")


def unfinished_build(name: str) -> Operation[Definition | None]:
    """What an interrupted build of ours left under `name`. Anything else there is an error."""
    if name.startswith("pg_"):
        raise InputError(f"An index cannot be named {ident(name)}: PostgreSQL reserves names that begin with pg_.")
    found = yield from schema.find_schemas(name)
    if not found and name != "dvcsh":
        return None
    if found and found[0].is_index and found[0].may_maintain:
        stored = yield from schema.read(name)
        if not stored.in_state("current"):
            return stored.definition
    what = "an index" if found and found[0].is_index else "a schema"
    raise InputError(f"The name {ident(name)} is already taken by {what}.", sqlstate="42P06")


def _rebuild(name: str, order: Order) -> Operation[None]:
    stored = yield from schema.read(name, to_maintain=True)
    definition, previous, model = stored.definition, stored.current, order.model
    if definition.shard:
        raise InputError(f"Index {definition.schema} is shard {definition.shard}.", hint="Rebuild on the coordinator.")
    if model is None:
        model = previous.recipe or (yield from load_encoder(previous))
    elif not definition.learned:
        raise InputError("An index of ready codes takes no model.")
    servers = [*(yield from coordinator.shards_of(stored)), order.here]
    check_workers(order.workers, servers[0].dsn)
    everywhere = yield from on_each((server, existing_site(server, name)) for server in servers)
    sites = [site for site in everywhere if not site.definition.coordinates]
    # A restored index may come from a server that was further on.
    number = max(stored.generations[-1].number + 1, (yield from _unused_number()))
    plan = yield from training.plan(sites, number, model, order.n_bits, strict=False)
    try:
        coders = yield from on_each((site.server, _add_generation(site, plan.coder, sites)) for site in everywhere)
        yield from _fill_and_serve(plan, everywhere, coders, order, live=True, strict=False)
    except GeneratorExit:
        raise
    except BaseException:
        with suppress(Error):
            if (yield from schema.read(name)).current.number != number:
                for site in reversed(everywhere):
                    with suppress(Error):
                        yield from site.server.run(discard(name, site.source, [plan.coder.generation], patience=0.5))
        raise
    for site, coder in zip(sites, coders, strict=False):
        yield from site.server.run(discard(name, site.source))
        yield from site.server.run(queue.settle(coder, site.source, patience=0))


def existing_site(server: Node, name: str) -> Operation[Site]:
    definition = (yield from schema.read(name, to_maintain=True)).definition
    source = yield from schema.read_source(definition)
    yield from require_every_row(definition)
    return Site(server, definition, source)


def _add_generation(site: Site, coder: Coder, shards: Sequence[Site]) -> Operation[Coder]:
    definition, name = site.definition, site.definition.name
    coder = yield from adapted(coder, definition)
    yield from _refuse_leak(definition, coder.generation)
    stored = yield from schema.read(name)
    yield from discard(name, site.source, stored.in_state("filling", "ready"), patience=0.5)

    def attempt() -> Operation[None]:
        yield from schema.add_generation(coder, (yield from schema.read(name)).generations)
        if definition.coordinates:
            yield from coordinator.link(definition, coder.generation, shards)

    yield from with_brief_locks(lambda: schema.as_owner(stored, attempt()), f"index {definition.schema}")
    yield from outlast_writers(site.source.described.oid)
    return coder


def _refuse_leak(definition: Definition, generation: Generation) -> Operation[None]:
    if generation.model and generation.model["keeps_training_rows"] and (yield from schema.searchers(definition)):
        raise InputError(
            f"This model keeps training rows, and other roles may search index {definition.schema}.",
            hint="Choose another method, or revoke their search first.",
        )


def _fill_and_serve(
    plan: training.Plan, sites: Sequence[Site], coders: Sequence[Coder], order: Order, *, live: bool, strict: bool
) -> Operation[None]:
    """If there is a coordinator, it is the last of `sites`."""
    name, generation = sites[0].definition.name, plan.coder.generation
    pairs = list(zip(sites, coders, strict=True))
    fillings = [Filling(site, coder, strict) for site, coder in pairs if not site.definition.coordinates]
    yield from assembly.fill(fillings, plan.counts, plan.trial, order.workers)
    with progress("Indexing the codes"):
        outcome = yield from assembly.tune(fillings, plan.trial)
        yield from on_each(
            (filling.site.server, assembly.make_ready(filling.site, filling.coder, counts, outcome, live=live))
            for filling, counts in zip(fillings, plan.counts, strict=True)
        )
    for site, coder in pairs[len(fillings) :]:
        yield from assembly.make_ready(site, coder, training.total(plan.counts), outcome, live=live)
        yield from set_state(name, generation, "current")
        # This waits for the searches that still ask the shards for the old generation.
        yield from discard(name, site.source)
    for filling in fillings:
        yield from filling.site.server.run(set_state(name, generation, "current"))
