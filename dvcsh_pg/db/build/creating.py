"""Creates an index while its table is being written to, or gives the DDL for a migration to run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

from ...errors import Error, InputError
from ..catalog import stored
from ..catalog.copies import included
from ..catalog.declared import DeclaredTable
from ..catalog.definition import Arguments, Definition, Source, define, names_of, scope_and_include
from ..catalog.pairs import find_pairs
from ..catalog.tables import TableName, existing_table, readings
from ..catalog.templates import checked_name, ident, sql
from ..client.nodes import Node, Shard, on_each
from ..client.steps import ConnectionState, Operation, Query, atomic, require_own_transactions, value
from ..shards import coordinator, obedience
from ..store import generations, lessons, schemas
from ..store.coder import Coder, for_site
from ..store.ddl import Scripts, scripts_for
from ..store.locks import building_alone, with_brief_locks
from ..store.rows import require_every_row
from ..store.sites import Site
from ..workers import check_workers
from . import assembly, recipes, training
from .assembly import BuildOptions
from .dropping import drop_here

# Marks the first generation of an index that `create` has yet to finish.
_CREATING = "creating"


@dataclass(frozen=True)
class NewIndex:
    name: str
    table: TableName
    arguments: Arguments
    if_not_exists: bool = False
    subscribers_ready: bool = False
    # Whether a row that cannot be encoded stops the build. Otherwise it is left out, as in a rebuild.
    strict: bool = True
    # Installing the shared functions takes a lock that other builds wait for, until the transaction ends.
    installs_shared: bool = True

    @classmethod
    def asked(
        cls, name: str, table: TableName, arguments: Arguments, model: Any, n_bits: int | None, *flags: bool
    ) -> "NewIndex":
        recipe, n_bits = recipes.declared(model, n_bits)
        if arguments.pairs is not None and recipe:
            recipes.require_pairs_taken(recipe["method"])
        include = included(arguments.include, arguments.scope)
        return cls(
            checked_name("an index", name),
            table,
            replace(arguments, include=include, recipe=recipe, n_bits=n_bits, has_model=model is not None),
            *flags,
        )


def _define(new: NewIndex) -> Operation[tuple[Definition, Source]]:
    definition, source = define(new.name, (yield from existing_table(new.table)), new.arguments)
    if definition.pairs is None:
        return definition, source
    # With its schema, the name means the same under every search path.
    if isinstance(source.described, DeclaredTable):
        # There is no database to ask, so a name without a schema is taken to be beside the table.
        schema, name = readings(cast(TableName, definition.pairs))[-1]
        return replace(definition, pairs=(schema or source.described.schema, name)), source
    return replace(definition, pairs=(yield from find_pairs(definition, source)).name), source


def ddl(new: NewIndex) -> Operation[str]:
    """The statements that make the index, untrained. Of this database, they hold only where it has pgvector."""
    definition, source = yield from _define(new)
    schemas.require_allowed_name(new.name)
    scripts = yield from scripts_for(definition, source)
    checks = [_pgvector_check(scripts), "" if new.subscribers_ready else schemas.publication_check(new.name)]
    statements = "\n".join([*filter(None, checks), scripts.whole()])
    return definition.script("index/migration", source=source, statements=statements, if_not_exists=new.if_not_exists)


def _pgvector_check(scripts: Scripts) -> str:
    """A statement that fails if pgvector is not where the scripts name it."""
    definition = scripts.definition
    # A pgvector that is too old to encode is still named as the type of a column.
    wanted = scripts.pgvector or (definition.value_kind in ("vector", "halfvec") and definition.value_type[0])
    if not wanted:
        return ""
    return definition.script(
        "index/same_pgvector", wanted=wanted, encodes=bool(scripts.pgvector), find_pgvector=sql("catalog.pgvector")
    )


def create(new: NewIndex, options: BuildOptions, shards: Sequence[str] | None, timeout: float) -> Operation[None]:
    if new.if_not_exists and (yield from _exists(new)):
        return
    nodes: Sequence[Node] = [options.here] if shards is None else (yield from coordinator.new_shards(shards, timeout))
    sites = yield from on_each((node, inspect(node, new)) for node in nodes)
    head = None if shards is None else coordinator.site_for(options.here, sites, timeout)
    check_workers(options.workers, nodes[0].dsn)
    if head:
        yield from coordinator.require_own_keys(sites, sites)
    if head or options.workers is not None:
        yield from require_own_transactions("A build with shards or workers")
    live = (yield ConnectionState).may_commit
    work = building_alone(new.name, _create(new, sites, head, options, live), wait=new.if_not_exists)
    yield from work if live else atomic(work)


def inspect(node: Node, new: NewIndex) -> Operation[Site]:
    definition, source = yield from _define(new)
    yield from require_every_row(source)
    return Site(node, replace(definition, shard=getattr(node, "number", None)), source)


def make_room(new: NewIndex) -> Operation[None]:
    """Check that the index can be made on this server, and drop what an interrupted `create` has left of it."""
    if (yield from is_leftover(new.name)):
        yield from drop_here(new.name)
    yield from schemas.require_free_name(new.name)
    if not new.subscribers_ready:
        yield Query(schemas.publication_check(new.name))


def install(
    site: Site, coder: Coder | None, shards: Sequence[Site] = (), shared: bool = True
) -> Operation[Coder | None]:
    """Create the index's schema, and register its first generation. A coordinator also gets its `shards`."""
    definition, source = site.definition, site.source

    def attempt() -> Operation[Coder | None]:
        yield Query((yield from scripts_for(definition, source)).whole(coder.generation.n_bits if coder else None))
        if shared:
            yield from schemas.install_shared(if_allowed=True)
        if definition.coordinates:
            yield from coordinator.attach(definition, shards)
        if coder is None:
            return None
        first = yield from for_site(coder, definition, source)
        yield from generations.add(first.noting({_CREATING: True}))
        return first

    own_table = source.table if source.described.owned and not definition.coordinates else None
    return (yield from with_brief_locks(attempt, f"table {source.described.sql}", own_table=own_table))


def abandon(name: str, number: int) -> Operation[None]:
    """Drop an index whose first generation, `number`, has failed."""
    if [generation.number for generation in (yield from stored.read(name)).generations] == [number]:
        yield from drop_here(name)


def _create(
    new: NewIndex, sites: Sequence[Site], head: Site | None, options: BuildOptions, live: bool
) -> Operation[None]:
    if new.if_not_exists and (yield from _exists(new)):
        return
    everywhere = [*sites, head] if head else sites
    if head:
        # A coordinator begins to serve before its shards, which until then look like leftovers.
        yield from head.node.run(make_room(new))
        yield from obedience.require_unclaimed(new.name, [cast(Shard, site.node) for site in sites])
    for site in sites:
        yield from site.node.run(make_room(new))
    counts = yield from training.count(sites)
    number = yield from value(sql("generations.new_number", **names_of(new.name)))
    plan = None
    if live or (yield from value(sql("schema.isolation"))) == "read committed":
        lesson = yield from lessons.take(sites, training.total(counts).rows)
        plan = yield from training.plan(sites, counts, number, "a", options.model, options.n_bits, new.strict)
        plan = plan and replace(plan, coder=plan.coder.noting({"lesson": lesson.to_json()}))
    elif training.total(counts).rows or recipes.trained(options.model):
        raise Error("An index cannot be built under REPEATABLE READ or SERIALIZABLE: it could miss newer rows.")
    installed: list[Site] = []
    try:
        coders = []
        for site in everywhere:
            installing = install(site, plan.coder if plan else None, sites, new.installs_shared)
            coders.append((yield from site.node.run(installing)))
            installed.append(site)
        if plan:
            nodes = [site.node for site in everywhere]
            filled = [coder for coder in coders if coder]
            yield from assembly.fill_and_serve(plan, nodes, filled, options.workers, live=live, strict=new.strict)
    except GeneratorExit:
        raise
    except BaseException:
        for site in (everywhere if plan else installed) if live else ():
            with suppress(Error):  # a rerun cleans up whatever this cannot
                yield from site.node.run(abandon(new.name, number) if plan else drop_here(new.name))
        raise


def is_leftover(name: str) -> Operation[bool]:
    found = yield from stored.find_schemas(name)
    if not (found and found[0].is_index and found[0].may_maintain) or found[0].is_format_1:
        return False
    index = yield from stored.read(name, to_maintain=True)
    return not index.current and any(generation.report.get(_CREATING) for generation in index.generations)


def _exists(new: NewIndex) -> Operation[bool]:
    """Whether the index is there. One of that name that would give other answers is an error."""
    found = yield from stored.find_schemas(new.name)
    if not (found and found[0].is_index) or (yield from is_leftover(new.name)):
        return False
    definition = (yield from stored.read(new.name)).definition
    source, asked = (yield from stored.read_source(definition)), new.arguments
    scope, include = scope_and_include(definition, source)
    comparisons = {
        "column": source.value == (asked.vector or asked.code),
        "label column": asked.labels in map(definition.labels_argument, (source.labels, definition.labels)),
        "relation of pairs": _may_name(asked.pairs, definition.pairs),
        "scope": asked.scope in (scope, definition.scope),
        "set of included columns": set(asked.include or ()) in (set(include), set(definition.include)),
        "metric": definition.metric == asked.metric,
        "table": definition.coordinates or source.described.oid == (yield from existing_table(new.table)).oid,
    }
    for what in (what for what, same in comparisons.items() if not same):
        raise InputError(
            f"Index {ident(new.name)} exists with another {what}.",
            hint="Drop it, or choose another name.",
            sqlstate="42P06",
        )
    return True


def _may_name(asked: Any, stored: Sequence[str] | None) -> bool:
    """Whether the name that was `asked` for can mean the `stored` one. The relation need not be there any more."""
    if asked is None or stored is None:
        return asked is stored
    return not {(None, stored[-1]), tuple(stored)}.isdisjoint(readings(asked))
