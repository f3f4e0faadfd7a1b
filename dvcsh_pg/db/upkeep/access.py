"""Who may search an index."""

from collections.abc import Sequence

from psycopg.conninfo import conninfo_to_dict

from ...errors import InputError
from ..catalog import schema
from ..catalog.templates import checked_name, ident
from ..client.nodes import Shard
from ..client.steps import Operation, Query, value
from ..shards import coordinator


def grant(name: str, role: str, dsns: Sequence[str] | None = None) -> Operation[None]:
    stored = yield from _for_role(name, role)
    definition = stored.definition
    if any(generation.model and generation.model["keeps_training_rows"] for generation in stored.generations):
        raise InputError(
            f"The model of index {ident(name)} keeps training rows, which {ident(role)} could read.",
            hint="Rebuild with the default method.",
        )
    shards = yield from coordinator.shards_of(stored)
    dsns = coordinator.checked_dsns(() if dsns is None else dsns)
    if len(dsns) != len(shards):
        raise InputError(
            f"Index {ident(name)} has {len(shards)} shards, but got DSNs for {len(dsns)}.",
            hint="Give one for each shard, in order. Its user decides which rows the role finds there.",
        )
    logins = [Shard.at(dsn, number, definition.shard_timeout or 0) for number, dsn in enumerate(dsns, 1)]
    if any(conninfo_to_dict(dsn).get("options") for dsn in dsns):
        # Dropped in silence, `-c role=...` would leave the role with all the rights of the login.
        raise InputError("A user mapping cannot keep a DSN's options.", hint="Give the role a user of its own there.")
    for shard, login in zip(shards, logins, strict=True):
        yield from shard.run(grant(name, (yield from login.run(value("SELECT current_user")))))

    def change() -> Operation[None]:
        yield Query(f"GRANT USAGE ON SCHEMA {ident(name)} TO {ident(role)}")
        for login in logins:
            yield from coordinator.map_role(definition, role, login)

    yield from _change_privileges(stored, change())


def revoke(name: str, role: str) -> Operation[None]:
    stored = yield from _for_role(name, role)

    def change() -> Operation[None]:
        yield Query(f"REVOKE USAGE ON SCHEMA {ident(name)} FROM {ident(role)}")
        yield from coordinator.unmap_role(stored.definition, role)

    if role != stored.schema.owner:
        yield from _change_privileges(stored, change())


def _for_role(name: str, role: str) -> Operation[schema.Stored]:
    if checked_name("a role", role) == "public":
        raise InputError("An index is never open to PUBLIC.", hint="Grant it to a role, or to a group role.")
    return schema.read(name, to_maintain=True)


def _change_privileges(stored: schema.Stored, change: Operation[None]) -> Operation[None]:
    def whole() -> Operation[None]:
        yield from change
        yield Query(stored.definition.render("index/privileges.sql", fresh=False))

    return schema.as_owner(stored, whole())
