"""The coordinator's links to its shards: foreign servers, user mappings and foreign tables."""

import json
import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, cast

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ...errors import Error, InputError
from ..catalog import stored
from ..catalog.definition import Definition, Source, trigger_prefix
from ..catalog.generation import Generation
from ..catalog.keys import Key
from ..catalog.tables import Column
from ..catalog.templates import ident, sql
from ..client.failures import translate
from ..client.nodes import Node, Shard, on_each
from ..client.steps import Compute, ConnectionState, Copy, Operation, Query, require_own_transactions, run, value
from ..store import schemas
from ..store.ddl import Scripts
from ..store.generations import set_state
from ..store.locks import outlast_snapshots, require_writable
from ..store.rows import with_reading_settings
from ..store.sites import Site
from . import obedience

log = logging.getLogger("dvcsh_pg")

MAX_SHARDS = 256

_SERVER_OPTIONS = (
    *("host", "hostaddr", "port", "dbname", "target_session_attrs", "connect_timeout", "tcp_user_timeout"),
    *("sslmode", "sslrootcert", "sslcrl", "ssl_min_protocol_version", "channel_binding", "require_auth"),
)
_LOGIN_OPTIONS = ("user", "password", "sslcert", "sslkey", "sslpassword")
_TLS_FILES = ("sslrootcert", "sslcrl", "sslcert", "sslkey")
# Every join that a shard is sent looks rows up by an index, and no plan is used twice.
_PLANNING = "-c enable_hashjoin=off -c enable_mergejoin=off -c jit=off"


def checked_dsns(dsns: Any) -> Sequence[str]:
    if isinstance(dsns, str) or not isinstance(dsns, Sequence) or not all(isinstance(dsn, str) for dsn in dsns):
        raise InputError("shards must be a list of DSNs.")
    return dsns


def new_shards(dsns: Sequence[str], timeout: float, first: int = 1) -> Operation[list[Shard]]:
    if not 1 <= len(checked_dsns(dsns)) <= MAX_SHARDS + 1 - first:
        raise InputError(f"An index has 1 to {MAX_SHARDS} shards.")
    if not isinstance(timeout, Real) or not 0.01 <= timeout <= 86_400:
        raise InputError(f"shard_timeout must be from 0.01 to 86,400 seconds, not {timeout!r}.")
    if not (yield from value(sql("shards/queries.may_use_fdw"))):
        raise Error(
            "A coordinator needs postgres_fdw.",
            hint="As a superuser, run CREATE EXTENSION postgres_fdw, and grant USAGE on that foreign data wrapper.",
        )
    shards = [Shard.at(dsn, number, timeout) for number, dsn in enumerate(dsns, first)]
    yield from require_distinct(shards)
    return shards


def require_distinct(shards: Sequence[Shard]) -> Operation[None]:
    """Two DSNs can name one database, whose rows would then be found twice."""
    identity = sql("shards/queries.identity")
    seen = {(yield from value(identity)): "the coordinator"}
    for shard, found in zip(shards, (yield from on_each((shard, value(identity)) for shard in shards)), strict=True):
        if found in seen:
            raise InputError(f"Shard {shard.number} ({shard.address}) is the same database as {seen[found]}.")
        seen[found] = f"shard {shard.number}"


def require_own_keys(shards: Sequence[Site], newcomers: Sequence[Site]) -> Operation[None]:
    """Look for some of each newcomer's keys on the others. That finds tables which each number their own rows."""

    def ask(site: Site, query: str, params: Any = None) -> tuple[Node, Operation[list[Any]]]:
        text = site.definition.sql(f"shards/queries.{query}", source=site.source)
        return site.node, with_reading_settings(site.definition, run(Query(text, params)))

    samples = yield from on_each(ask(site, "some_keys") for site in newcomers)
    drawn = [(site.definition.shard, key) for site, keys in zip(newcomers, samples, strict=True) for key in keys]
    if not drawn:
        return
    parts = [list(part) for part in zip(*(key for _, key in drawn), strict=True)]
    for site, places in zip(shards, (yield from on_each(ask(site, "holding", parts) for site in shards)), strict=True):
        for number, key in (drawn[place - 1] for (place,) in places):
            if number != site.definition.shard:
                raise InputError(
                    f"Shard {site.definition.shard} and shard {number} both have a row with key {', '.join(key):.200}.",
                    hint="Keys must be unique across the shards.",
                )


def site_for(here: Node, shards: Sequence[Site], timeout: float) -> Site:
    """The coordinator, with an empty table in the shape of the shards' own."""
    definition, source = shards[0].definition, shards[0].source
    columns = {name: _portable(column) for name, column in source.described.columns.items()}
    # If some shards keep their vectors in arrays and others in a type of pgvector, only text can hold both.
    widest = next((shard for shard in shards if not shard.definition.value_is_array), shards[0])
    if definition.learned:
        columns[source.value] = _portable(widest.source.described.column(source.value))
    default = ("pg_catalog", "default")
    key = Key(
        [replace(part, collation=part.collation and default) for part in definition.key.parts], definition.key.composite
    )
    table = replace(source.described, oid=0, schema=definition.name, name="rows", columns=columns)
    head = replace(
        definition,
        key=key,
        value_type=columns[source.value].type,
        value_kind=widest.definition.value_kind,
        partitioned=False,
        shard=0,
        shard_timeout=timeout,
        copies=(),
    )
    for shard in shards:
        require_alike(head, shard)
    return Site(here, head, Source(table, source.key_columns, source.value, None))


def require_alike(head: Definition, shard: Site) -> None:
    def key_of(definition: Definition) -> list[Any]:
        return [(part.name, *part.type) for part in definition.key.parts]

    number = shard.definition.shard
    if any(part.type[0] != "pg_catalog" for part in shard.definition.key.parts):
        raise InputError(f"The key of shard {number} has a type that is not built in, so it cannot be sent there.")
    if key_of(shard.definition) != key_of(head) or (
        not head.learned and shard.definition.value_kind != head.value_kind
    ):
        raise InputError(f"The table of shard {number} differs from the first shard's in its key or its code column.")


def require_scannable(head: Definition, shard: Site) -> None:
    """An untrained index reads the vectors of all shards as one column."""
    if head.value_is_array and not shard.definition.value_is_array:
        raise InputError(
            f"Shard {shard.definition.shard} keeps its vectors as {shard.definition.value_kind}, the others in arrays.",
            hint="Train the index with rebuild before adding this shard, or create it again with all shards.",
        )


def attach(head: Definition, shards: Sequence[Site]) -> Operation[None]:
    """Make `shards` known to the coordinator, check that it can reach them, and make them obey it."""
    listed = list((yield Query(head.sql("shards/queries.listed"))))
    for site in shards:
        listed.append((site.definition.shard, (yield from _link(head, site))))
    yield Query(head.sql("shards/queries.list", shards=listed))
    yield from add_columns(head, shards)
    source = yield from stored.read_source(head)
    yield Query(Scripts(head, source, None).once("shards/foreign_tables", "shards/planned"))
    yield from schemas.renew_privileges(head, source)
    yield from obedience.take_over(head.name, [cast(Shard, site.node) for site in shards])
    yield from on_each((site.node, schemas.renew_privileges(site.definition, site.source)) for site in shards)


def adopt(name: str) -> Operation[list[str]]:
    """Make the shards obey this database instead of any other. Returns their addresses."""
    shards = yield from known_shards((yield from stored.find_index(name, to_maintain=True)))
    if not shards:
        raise InputError(f"Index {ident(name)} has no shards to adopt.", hint="Only a coordinator has any.")
    yield from require_own_transactions("Adopting shards")
    yield from require_writable("adopt")
    if (count := (yield from obedience.take_over(name, shards))) > len(shards):
        log.warning(
            "Index %s has had %d shards, but this database knows only %d, so its searches miss the others' rows. "
            "Drop the index on each of those, and add them again with add_shard (dvcsh index add-shard).",
            ident(name),
            count,
            len(shards),
        )
    return [shard.address for shard in shards]


def add_columns(head: Definition, shards: Sequence[Site]) -> Operation[None]:
    """Give the coordinator's table any column that the shards have gained."""
    known = (yield from stored.read_source(head)).described.columns
    for name, column in shards[0].source.described.columns.items():
        if name not in known:
            yield Query(head.sql("shards/queries.add_column", column=_portable(column)))
        if column != _portable(column):
            yield Query(head.sql("shards/queries.mark_stand_in", column=column))


def map_role(head: Definition, role: str, shard: Shard) -> Operation[None]:
    """Let `role` reach the shard as the user in its DSN. This has to run in a transaction."""
    found = yield from _connection_options(shard)
    login = json.dumps({name: found[name] for name in _LOGIN_OPTIONS if found.get(name)})
    yield Query(sql("shards/queries.create_login"))
    yield Copy(sql("shards/queries.copy_login"), [b"\\\\x%s\n" % login.encode().hex().encode()])
    yield Query(sql("shards/queries.map_role", role=role, server=_server_name(head.name, shard.number)))


def unmap_role(head: Definition, role: str) -> Operation[None]:
    for _, server in (yield from _servers(head.name)):
        yield Query(sql("shards/queries.unmap_role", role=role, server=server))


def server_names(name: str) -> Operation[list[str]]:
    return [server for _, server in (yield from _servers(name))]


def drop_servers(name: str) -> Operation[None]:
    for _, server in (yield from _servers(name)):
        for (role,) in (yield Query(sql("shards/queries.mapped_roles"), (server,))):
            yield Query(sql("shards/queries.unmap_role", role=role, server=server))
        yield Query(sql("shards/queries.drop_server", server=server))


def shards_of(index: stored.Stored) -> Operation[list[Shard]]:
    """A coordinator's shards, which have to obey it. Other indexes have none."""
    shards, objection = yield from shards_to_read(index)
    if objection:
        raise objection.error()
    return shards


def shards_to_read(index: stored.Stored) -> Operation[tuple[list[Shard], obedience.Objection | None]]:
    """The shards, and the reason if this coordinator may not change them. Then they are read-only.

    Otherwise, a shard that an interrupted build left one step behind the coordinator catches up.
    """
    if not index.definition.coordinates:
        return [], None
    # The servers are read first, so that a shard which is added meanwhile does not seem forgotten.
    servers = yield from _servers(index.schema.name)
    listed = [number for number, _ in (yield Query(index.definition.sql("shards/queries.listed")))]
    shards = yield from _as_owner(index.schema, listed)
    objection = yield from obedience.objection(index.schema.name, shards)
    if forgotten := [server for number, server in servers if number not in listed]:
        objection = obedience.Objection(
            f"Searches of index {ident(index.schema.name)} miss the shards after number {listed[-1]}, "
            "as happens when a dump from before add_shard is restored with --clean.",
            f"Run DROP SERVER {', '.join(forgotten)} CASCADE, drop the index on those shards, and add them again.",
        )
    if objection:
        return [replace(shard, read_only=True) for shard in shards], objection
    if index.current:
        yield from _catch_up(index.schema.name, index.current, shards)
    return shards, None


def known_shards(schema: stored.Schema) -> Operation[list[Shard]]:
    """The shards that an index has foreign servers for, whatever its format and the state of its schema.

    They may obey another coordinator.
    """
    return (yield from _as_owner(schema, [number for number, _ in (yield from _servers(schema.name))]))


def _as_owner(schema: stored.Schema, numbers: Sequence[int]) -> Operation[list[Shard]]:
    """Shards with the owner's credentials from the user mappings."""
    shards = []
    for number in numbers:
        found = yield from value(sql("shards/queries.login"), _server_name(schema.name, number), schema.owner)
        if not found:
            raise Error(
                f"Only role {ident(schema.owner)} itself can read its user mapping for shard {number}.",
                hint="If a restore or a change of owner left it none, run CREATE USER MAPPING for it on server "
                f"{_server_name(schema.name, number)}.",
            )
        options = dict(option.split("=", 1) for option in found)
        kept = {name: setting for name, setting in options.items() if name in _SERVER_OPTIONS + _LOGIN_OPTIONS}
        shards.append(Shard(make_conninfo(**kept), number))
    return shards


def _link(head: Definition, site: Site) -> Operation[str]:
    """Make a shard's foreign server, the owner's mapping and the foreign table of its rows. Returns its address."""
    shard = site.node
    assert isinstance(shard, Shard)
    server, found = _server_name(head.name, shard.number), (yield from _connection_options(shard))
    options = {name: found[name] for name in _SERVER_OPTIONS if found.get(name)}
    settings = f"{_PLANNING} -c statement_timeout={int(1000 * (head.shard_timeout or 0))}"
    if (yield from _takes_settings(shard, settings)):
        options["options"] = settings
    if (yield from value(sql("shards/queries.commits_in_parallel"))):
        options["parallel_commit"] = "true"
    yield Query(sql("shards/queries.create_server", server=server, options=options))
    yield from map_role(head, (yield from value(sql("schema.current_user"))), shard)
    yield Query(head.sql("shards/queries.create_rows", number=shard.number, server=server, table=site.source.described))
    address = Shard(make_conninfo(**found)).address
    try:
        yield Query(head.sql("shards/queries.try_rows", number=shard.number))
    except Error as error:
        files = ", ".join(f"{name}={found[name]}" for name in _TLS_FILES if found.get(name, "system") != "system")
        raise Error(
            f"The coordinator cannot reach shard {shard.number} ({address}): {error}",
            hint=f"Its server looks for {files} on its own machine." if files else None,
        ) from error
    return address


def _server_name(name: str, number: int) -> str:
    return f"{trigger_prefix(name)}_{number}"


def _servers(name: str) -> Operation[list[tuple[int, str]]]:
    return run(Query(sql("shards/queries.servers"), (trigger_prefix(name),)))


def _catch_up(name: str, current: Generation, shards: Sequence[Shard]) -> Operation[None]:
    each = yield from on_each((shard, stored.read(name, to_maintain=True)) for shard in shards)
    behind = [
        shard
        for shard, index in zip(shards, each, strict=True)
        if current.number in [generation.number for generation in index.in_state("ready")]
    ]
    if behind:
        # The build may still be running, and waiting for the searches that ask for the old generation.
        yield from outlast_snapshots()
        yield from on_each((shard, set_state(name, current, "current")) for shard in behind)


def _connection_options(shard: Shard) -> Operation[dict[str, str]]:
    """What libpq ends up using, with all that the environment and the password file add."""

    def connect() -> dict[str, str]:
        try:
            with psycopg.connect(shard.dsn or "") as connection:
                found = {option.keyword.decode(): (option.val or b"").decode() for option in connection.pgconn.info}
                found["password"] = connection.info.password  # that of a password file is not among the options
                if not connection.pgconn.ssl_in_use:
                    # These are meant for other servers, and only a superuser may put sslcert in a user mapping.
                    found |= dict.fromkeys(_TLS_FILES, "")
        except psycopg.Error as error:
            raise Error(f"Shard {shard.number} ({shard.address}): {translate(error)}") from error
        return with_given_hosts(found, shard.dsn or "")

    return (yield Compute(connect))


def _takes_settings(shard: Shard, settings: str) -> Operation[bool]:
    """Whether a connection may begin with `settings`. PgBouncer refuses them, but not every proxy does."""
    if (yield from shard.run(run(ConnectionState))).direct:
        return True
    try:
        yield from Shard(make_conninfo(shard.dsn or "", options=settings)).run(value("SELECT"))
    except Error:
        return False
    return True


def with_given_hosts(found: dict[str, str], dsn: str) -> dict[str, str]:
    """psycopg hands libpq one host at a time, with its present IP address. Neither may be kept: servers fail over."""
    given, options = conninfo_to_dict(dsn), found | ({"hostaddr": ""} if found["host"] else {})
    for name in ("host", "hostaddr", "port"):
        options[name] = str(given.get(name) or os.environ.get(f"PG{name.upper()}") or options[name])
    return {name: setting for name, setting in options.items() if setting}


def _portable(column: Column) -> Column:
    """The coordinator may lack a type that is not built in. As text, its values still compare on the shard."""
    if column.type_schema == "pg_catalog":
        return column
    return column._replace(type_schema="pg_catalog", type_name="_text" if column.category == "A" else "text")
