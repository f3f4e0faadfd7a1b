"""Drops an index, whatever its format and whatever has happened to its table."""

import logging
from contextlib import suppress

from ...errors import Error
from ..catalog import stored
from ..catalog.definition import trigger_prefix
from ..catalog.templates import ident, sql
from ..client.nodes import on_each
from ..client.steps import Operation, atomic, require_own_transactions, value
from ..shards import coordinator, obedience
from ..store import migrations, schemas
from ..store.locks import require_writable, with_brief_locks

log = logging.getLogger("dvcsh_pg")


def drop(name: str) -> Operation[None]:
    schema = yield from stored.find_index(name, to_maintain=True)
    objection = None
    if servers := (yield from coordinator.server_names(name)):
        yield from require_own_transactions("Dropping an index from its shards")
        yield from require_writable("drop")
        # Nothing is dropped unless all shards answer. The coordinator goes last: only it knows how to reach them.
        try:
            shards = yield from coordinator.known_shards(schema)
            objection = yield from obedience.objection(name, shards)
        except Error as error:
            # A copy for staging is often cut off from the shards for good.
            hint = f"To drop only this database's part, first run DROP SERVER {', '.join(servers)} CASCADE."
            raise Error(str(error), hint=hint, sqlstate=error.sqlstate) from error
        if not objection:
            yield from on_each((shard, _drop_shard(name)) for shard in shards)
    yield from drop_here(name)
    if objection:
        log.warning(
            "The shards keep the index. %s If no coordinator needs it, drop it on each shard.", objection.reason
        )


def drop_here(name: str) -> Operation[None]:
    """Drop this server's part of an index."""
    schema = yield from stored.find_index(name, to_maintain=True)

    def remove() -> Operation[None]:
        # The list of our objects is that of the present format.
        with suppress(stored.DamagedError):
            yield from atomic(migrations.drop_outdated(schema))
        yield from schemas.remove(name)
        yield from coordinator.drop_servers(name)

    own_table = yield from value(sql("schema.owned_table"), f"{trigger_prefix(name)}_truncate")
    yield from with_brief_locks(remove, f"index {ident(name)} and its table", own_table=own_table)


def _drop_shard(name: str) -> Operation[None]:
    for schema in (yield from stored.find_schemas(name)):
        if schema.is_index and (yield from stored.read_format(schema))[1].get("shard"):
            yield from drop_here(name)
