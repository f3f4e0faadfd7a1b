"""Brings indexes to this release's format and functions, without training again."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ...errors import Error
from ..catalog import stored
from ..catalog.definition import FORMAT_VERSION, names_of, trigger_prefix
from ..catalog.stored import Schema, Stored
from ..catalog.templates import ident, sql
from ..client.nodes import Node, on_each
from ..client.steps import ConnectionState, Operation, Query, atomic, require_own_transactions, value
from ..shards import coordinator, obedience
from ..store import health, lessons, migrations, queue, schemas
from ..store.coder import load_coder
from ..store.locks import building_alone, require_writable, with_brief_locks
from ..store.rows import hides_rows, require_every_row
from ..store.sites import existing_site
from . import calibrating, rebuilding
from .assembly import BuildOptions


def upgrade_all(subscribers_ready: bool) -> Operation[list[str]]:
    """An index that cannot be upgraded stays as it is, and its error is raised once the others are done."""
    done, failed = [], {}
    for schema in (yield from stored.find_schemas()):
        if schema.is_index and schema.may_maintain:
            try:
                work = _with_shards(schema, subscribers_ready)
                yield from work if (yield ConnectionState).may_commit else atomic(work)
                done.append(schema.name)
            except Error as error:
                failed[schema.name] = error
    if failed:
        reasons = [f"The upgrade of index {ident(name)} failed: {error}" for name, error in failed.items()]
        others = [f"Up to date: {', '.join(map(ident, done))}."] if done else []
        first = next(iter(failed.values()))
        raise Error("\n".join(reasons + others), sqlstate=first.sqlstate) from first
    return done


def _with_shards(schema: Schema, subscribers_ready: bool) -> Operation[None]:
    """The coordinator goes last, so that its format tells whether all is done."""
    name, first_shard = schema.name, None
    yield from _require_no_stopped_subscriber(name, subscribers_ready)
    if shards := (yield from coordinator.known_shards(schema)):
        yield from require_own_transactions("Upgrading an index with shards")
        yield from require_writable("upgrade")
        # Nothing changes unless all shards answer and agree.
        yield from obedience.require_obeyed(name, shards)
        yield from on_each((shard, _require_no_stopped_subscriber(name, subscribers_ready)) for shard in shards)
        generation = (yield from value(sql("generations.current", **names_of(name)))) or 0
        first_shard, *_ = yield from on_each((shard, _upgrade_here(name, generation)) for shard in shards)
    yield from _upgrade_here(name, first_shard=first_shard)
    # An index that cannot be searched now is upgraded all the same. Its novelty then asks for a rebuild.
    for work in (calibrating.catch_up(name), _record_labels(name, shards or [Node()])):
        with suppress(Error):
            yield from work if (yield ConnectionState).may_commit else atomic(work)
    if (yield ConnectionState).may_commit:
        with suppress(Error):
            yield from _hide_centres(name, shards or [Node()])


def _hide_centres(name: str, nodes: Sequence[Node]) -> Operation[None]:
    """Format 1's centres can be the codes of hidden rows. If this fails, `maintain` does it."""
    index = yield from stored.read(name, to_maintain=True)
    if index.current and index.current.centres_can_be_codes:
        sites = yield from on_each((node, existing_site(node, name)) for node in nodes)
        # A coordinator would not notice if its shards got row-level security later.
        shows_them = index.definition.coordinates and (yield from stored.searchers(name))
        if shows_them or any(site.source.described.secured for site in sites):
            yield from rebuilding.rebuild(name, BuildOptions(Node()), keep_model=True)


def _record_labels(name: str, nodes: Sequence[Node]) -> Operation[None]:
    """So that `status` notices when they change. If this fails, `maintain` does it."""
    index = yield from stored.read(name, to_maintain=True)
    if index.current and lessons.is_missing(index.definition, index.current):
        sites = yield from on_each((node, existing_site(node, name)) for node in nodes)
        yield from on_each((site.node, require_every_row(site.source)) for site in sites)
        yield from lessons.catch_up(index.definition, index.current, sites)


def _require_no_stopped_subscriber(name: str, subscribers_ready: bool) -> Operation[None]:
    if (yield from migrations.version(name)) == FORMAT_VERSION or subscribers_ready:
        return
    yield Query(schemas.publication_check(name))
    if (yield from value(sql("upgrade.is_subscribed"), ident(name))):
        raise Error(
            "A subscription fills its tables, and would stop for good at a change to one that the upgrade removes.",
            hint="Upgrade the publisher first. Once the subscription has come that far, pass subscribers_ready=True "
            "(--subscribers-ready) here, and then run ALTER SUBSCRIPTION ... REFRESH PUBLICATION.",
            sqlstate="55000",
        )


def _upgrade_here(
    name: str, generation: int | None = None, first_shard: dict[str, Any] | None = None
) -> Operation[dict[str, Any]]:
    """Upgrade this server's part of an index, whole or not at all. Returns its definition as stored."""
    schema = yield from stored.find_index(name, to_maintain=True)
    if (yield from migrations.version(name)) < FORMAT_VERSION:
        yield from _make_fast((yield from building_alone(name, _migrate(schema, generation, first_shard), wait=True)))
    else:
        yield from with_brief_locks(lambda: _renew(name), f"index {ident(name)}")
    return (yield from stored.read_format((yield from stored.find_index(name))))[1]


def _migrate(schema: Schema, generation: int | None, first_shard: dict[str, Any] | None) -> Operation[Stored]:
    def attempt() -> Operation[Stored]:
        yield from migrations.migrate(schema, generation, first_shard)
        index = yield from _renew(schema.name)
        if index.current:
            # Without the table's files on record, searches check each hit until `_make_fast` has compared the keys.
            observed = yield from health.observe(index.definition, index.current)
            unchecked = json.dumps({**json.loads(observed.state), "files": None})
            yield from health.record(index.definition, index.current, observed._replace(state=unchecked))
        return index

    tables = yield from value(sql("upgrade.vacuumed_tables"), ident(schema.name), trigger_prefix(schema.name))
    return (yield from with_brief_locks(attempt, f"index {ident(schema.name)} and its table", own_table=tables))


def _renew(name: str) -> Operation[Stored]:
    index = yield from stored.read(name, to_maintain=True)
    source = yield from stored.read_source(index.definition)
    yield from schemas.as_owner(index, schemas.renew(index.definition, source))
    return index


def _make_fast(index: Stored) -> Operation[None]:
    """What ends a build, and needs no lock: statistics, a record of the table, and the keys of late writers."""
    definition, generation = index.definition, index.current
    if generation is None:
        return
    may_commit = (yield ConnectionState).may_commit
    yield Query(definition.sql("generations.analyze", slot=generation.slot, vacuum=may_commit))
    if definition.coordinates or (yield from health.check(definition)).fault:
        return
    source, observed = (yield from stored.read_source(definition)), (yield from health.observe(definition, generation))
    is_hidden = yield from hides_rows(source)
    # Format 1 did not notice codes that had lost their rows, and an unchecked search would return them.
    has_orphans = definition.sql("upgrade.has_orphans", orphans=definition.sql("checks.orphans", slot=generation.slot))
    if is_hidden or not (yield from atomic(value(has_orphans), row_security="on")):
        yield from health.record(definition, generation, observed)
    if generation.writes_at_once and may_commit and not is_hidden:
        yield from queue.settle((yield from load_coder(definition, source, generation)))
