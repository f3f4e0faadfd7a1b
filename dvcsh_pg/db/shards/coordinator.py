"""The coordinator's links to its shards: foreign servers, user mappings and foreign tables."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ...errors import Error, InputError
from ..catalog import stored
from ..catalog.definition import Definition, Source, trigger_prefix
from ..catalog.generation import Generation
from ..catalog.keys import Key
from ..catalog.tables import Column
from ..catalog.templates import ident, literal
from ..client.failures import translate
from ..client.nodes import Node, Shard, on_each
from ..client.steps import Compute, ConnectionState, Copy, Operation, Query, run, value
from ..store.generations import set_state
from ..store.locks import outlast_snapshots
from ..store.rows import with_reading_settings
from ..store.sites import Site

MAX_SHARDS = 256

_SERVER_OPTIONS = (
    *("host", "hostaddr", "port", "dbname", "target_session_attrs", "connect_timeout", "tcp_user_timeout"),
    *("sslmode", "sslrootcert", "sslcrl", "ssl_min_protocol_version", "channel_binding", "require_auth"),
)
_LOGIN_OPTIONS = ("user", "password", "sslcert", "sslkey", "sslpassword")
_TLS_FILES = ("sslrootcert", "sslcrl", "sslcert", "sslkey")
# Every join that a shard is sent looks rows up by an index, and no plan is used twice.
_PLANNING = "-c enable_hashjoin=off -c enable_mergejoin=off -c jit=off"
_STAND_IN = "On the shards: "


def checked_dsns(dsns: Any) -> Sequence[str]:
    if isinstance(dsns, str) or not isinstance(dsns, Sequence) or not all(isinstance(dsn, str) for dsn in dsns):
        raise InputError("shards must be a list of DSNs.")
    return dsns


def new_shards(dsns: Sequence[str], timeout: float, first: int = 1) -> Operation[list[Shard]]:
    if not 1 <= len(checked_dsns(dsns)) <= MAX_SHARDS + 1 - first:
        raise InputError(f"An index has 1 to {MAX_SHARDS} shards.")
    if not isinstance(timeout, Real) or not 0.01 <= timeout <= 86_400:
        raise InputError(f"shard_timeout must be from 0.01 to 86,400 seconds, not {timeout!r}.")
    usable = "SELECT has_foreign_data_wrapper_privilege(oid, 'USAGE') FROM pg_foreign_data_wrapper WHERE fdwname = $1"
    if not (yield from value(usable, "postgres_fdw")):
        raise Error(
            "A coordinator needs postgres_fdw.",
            hint="As a superuser, run CREATE EXTENSION postgres_fdw, and grant USAGE on that foreign data wrapper.",
        )
    shards = [Shard.at(dsn, number, timeout) for number, dsn in enumerate(dsns, first)]
    yield from require_distinct(shards)
    return shards


def require_distinct(shards: Sequence[Shard]) -> Operation[None]:
    """Two DSNs can name one database, whose rows would then be found twice."""
    identity = "SELECT (current_database(), extract(epoch FROM pg_postmaster_start_time()))::text"
    seen = {(yield from value(identity)): "the coordinator"}
    for shard, found in zip(shards, (yield from on_each((shard, value(identity)) for shard in shards)), strict=True):
        if found in seen:
            raise InputError(f"Shard {shard.number} ({shard.address}) is the same database as {seen[found]}.")
        seen[found] = f"shard {shard.number}"


def require_own_keys(shards: Sequence[Site], newcomers: Sequence[Site]) -> Operation[None]:
    """Look for some of each newcomer's keys on the others. That finds tables which each number their own rows."""

    def ask(site: Site, macro: str, params: Any = None) -> tuple[Node, Operation[list[Any]]]:
        text = getattr(site.definition.queries("rows"), macro)(site.source)
        return site.server, with_reading_settings(site.definition, run(Query(text, params)))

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
    default = ("pg_catalog", "default")
    key = Key(
        [replace(part, collation=part.collation and default) for part in definition.key.parts], definition.key.composite
    )
    table = replace(source.described, oid=0, schema=definition.name, name="rows", columns=columns)
    head = replace(
        definition,
        key=key,
        value_type=columns[source.value].type,
        rows_can_vanish=False,
        shard=0,
        shard_timeout=timeout,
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


def attach(head: Definition, generation: Generation, shards: Sequence[Site]) -> Operation[None]:
    """Make `shards` known to the coordinator, and check that it can reach them."""
    s, owner = head.schema, (yield from value("SELECT current_user"))
    for site in shards:
        shard = site.server
        assert isinstance(shard, Shard)
        server, table = server_name(head, shard.number), site.source.described
        found = yield from _connection_options(shard)
        options = {name: found[name] for name in _SERVER_OPTIONS if found.get(name)}
        settings = f"{_PLANNING} -c statement_timeout={int(1000 * (head.shard_timeout or 0))}"
        if (yield from _takes_settings(shard, settings)):
            options["options"] = settings
        options |= {"async_capable": "true", "fetch_size": "10000"}
        # At the default of PostgreSQL 16 and older, sending a LIMIT seems to save too little.
        options["fdw_tuple_cost"] = "100"
        listed = ", ".join(f"{name} {literal(setting)}" for name, setting in options.items())
        yield Query(f"CREATE SERVER {ident(server)} FOREIGN DATA WRAPPER postgres_fdw OPTIONS ({listed})")
        yield from map_role(head, owner, shard)
        address = Shard(make_conninfo(**found)).address
        yield Query(f"INSERT INTO {s}.shards VALUES ($1, $2)", (shard.number, address))
        yield Query(
            f"CREATE FOREIGN TABLE {s}.shard_{shard.number}_rows () INHERITS ({s}.rows) SERVER {ident(server)} "
            f"OPTIONS (schema_name {literal(table.schema)}, table_name {literal(table.name)})"
        )
        try:
            yield Query(f"SELECT FROM {s}.shard_{shard.number}_rows LIMIT 1")
        except Error as error:
            files = ", ".join(f"{name}={found[name]}" for name in _TLS_FILES if found.get(name, "system") != "system")
            raise Error(
                f"The coordinator cannot reach shard {shard.number} ({address}): {error}",
                hint=f"Its server looks for {files} on its own machine." if files else None,
            ) from error
    yield from link(head, generation, shards)


def link(head: Definition, generation: Generation, shards: Sequence[Site]) -> Operation[None]:
    """Add the foreign tables of a generation, and any column that the shards have gained."""
    known = (yield from stored.read_source(head)).described.columns
    for name, column in shards[0].source.described.columns.items():
        if name not in known:
            yield Query(f"ALTER TABLE {head.schema}.rows ADD {ident(name)} {ident(_portable(column).type)}")
        if column != _portable(column):
            # index/filter.sql knows such a column by its comment.
            yield Query(f"COMMENT ON COLUMN {head.schema}.rows.{ident(name)} IS {literal(_STAND_IN + column.declared)}")
    for number in (site.definition.shard or 0 for site in shards):
        yield Query(
            head.render("shards/foreign_tables.sql", g=generation, shard=number, server=server_name(head, number))
        )
    yield Query(head.render("index/privileges.sql", fresh=False))


def map_role(head: Definition, role: str, shard: Shard) -> Operation[None]:
    """Let `role` reach the shard as the user in its DSN. This has to run in a transaction."""
    found = yield from _connection_options(shard)
    login = json.dumps({name: found[name] for name in _LOGIN_OPTIONS if found.get(name)})
    yield Query("CREATE TEMPORARY TABLE dvcsh_login (options bytea)")
    yield Copy("COPY pg_temp.dvcsh_login FROM STDIN", [b"\\\\x%s\n" % login.encode().hex().encode()])
    yield Query(head.render("shards/mapping.sql", role=role, server=server_name(head, shard.number)))


def unmap_role(head: Definition, role: str) -> Operation[None]:
    for server in (yield from _servers(head.name)):
        yield Query(f"DROP USER MAPPING IF EXISTS FOR {ident(role)} SERVER {ident(server)}")


def drop_servers(name: str) -> Operation[None]:
    for server in (yield from _servers(name)):
        for (role,) in (yield Query("SELECT usename FROM pg_user_mappings WHERE srvname = $1", (server,))):
            yield Query(f"DROP USER MAPPING FOR {ident(role)} SERVER {ident(server)}")
        yield Query(f"DROP SERVER {ident(server)}")


def shards_of(stored: stored.Stored, *, settle: bool = True) -> Operation[list[Shard]]:
    """A coordinator's shards, with the owner's credentials from the user mappings. Other indexes have none.

    With `settle`, a shard that an interrupted build left one step behind the coordinator catches up.
    """
    head, shards = stored.definition, []
    for (number,) in (yield Query(f"SELECT number FROM {head.schema}.shards ORDER BY 1")) if head.coordinates else ():
        rows = yield Query(
            "SELECT s.srvoptions, m.umoptions FROM pg_foreign_server AS s "
            "JOIN pg_user_mappings AS m ON m.srvid = s.oid "
            "WHERE s.srvname = $1 AND m.usename = $2 AND m.umoptions IS NOT NULL",
            (server_name(head, number), stored.schema.owner),
        )
        if not rows:
            raise Error(f"Only role {ident(stored.schema.owner)} itself can read its user mapping for shard {number}.")
        options = dict(option.split("=", 1) for option in [*rows[0][0], *rows[0][1]])
        kept = {name: setting for name, setting in options.items() if name in _SERVER_OPTIONS + _LOGIN_OPTIONS}
        shards.append(Shard(make_conninfo(**kept), number))
    if settle and shards:
        yield from _catch_up(head.name, stored.current, shards)
    return shards


def server_name(head: Definition, number: int) -> str:
    return f"{head.trigger_prefix}_{number}"


def _servers(name: str) -> Operation[list[str]]:
    rows = yield Query(
        "SELECT srvname FROM pg_foreign_server WHERE srvname ~ $1", (f"^{trigger_prefix(name)}_[0-9]+$",)
    )
    return [row[0] for row in rows]


def _catch_up(name: str, current: Generation, shards: Sequence[Shard]) -> Operation[None]:
    each = yield from on_each((shard, stored.read(name, to_maintain=True)) for shard in shards)
    behind = [
        shard
        for shard, stored in zip(shards, each, strict=True)
        if current.number in [generation.number for generation in stored.in_state("ready")]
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


def known_shards(schema: stored.Schema) -> Operation[list[Shard]]:
    yield from ()
    return []
