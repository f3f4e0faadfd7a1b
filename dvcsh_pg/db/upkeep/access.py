"""Who may search an index."""

from collections.abc import Sequence

from psycopg.conninfo import conninfo_to_dict

from ...errors import Error, InputError
from ..build import rebuilding
from ..build.assembly import BuildOptions
from ..catalog import stored
from ..catalog.stored import Stored
from ..catalog.templates import checked_name, ident, sql
from ..client.nodes import Node, Shard
from ..client.steps import Operation, Query, value
from ..shards import coordinator
from ..store import schemas


def grant(name: str, role: str, dsns: Sequence[str] | None = None) -> Operation[None]:
    index = yield from _for_role(name, role)
    definition = index.definition
    if any(generation.keeps_training_rows for generation in index.generations):
        raise InputError(
            f"The model of index {ident(name)} keeps training rows, which {ident(role)} could read.",
            hint="Rebuild with the default method.",
        )
    shards = yield from coordinator.shards_of(index)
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
    if shards and index.current and index.current.centres_can_be_codes:
        # The role could read these centres of format 1 here, whatever the shards hide from it, now or later.
        yield from rebuilding.rebuild(name, BuildOptions(Node()), keep_model=True)
    for shard, login in zip(shards, logins, strict=True):
        yield from shard.run(grant(name, (yield from login.run(value(sql("schema.current_user"))))))

    def change() -> Operation[None]:
        [(may_use, may_grant)] = yield Query(sql("schema.usage"), (role, name))
        if may_grant:
            yield Query(definition.sql("schema.grant_usage", role=role))
        elif not may_use:
            raise Error(
                f"Role {ident(role)} may not use schema {ident(name)}, which belongs to another role.",
                hint=f"Have its owner run GRANT USAGE ON SCHEMA {ident(name)} TO {ident(role)}.",
                sqlstate="42501",
            )
        yield from _set_searchers(index, {*(yield from stored.searchers(name)), role})
        for login in logins:
            yield from coordinator.map_role(definition, role, login)

    yield from schemas.as_owner(index, change())


def revoke(name: str, role: str) -> Operation[None]:
    index = yield from _for_role(name, role)

    def change() -> Operation[None]:
        if (yield Query(sql("schema.usage"), (role, name)))[0][1]:
            yield Query(index.definition.sql("schema.revoke_usage", role=role))
        yield from _set_searchers(index, {*(yield from stored.searchers(name))} - {role})
        yield from coordinator.unmap_role(index.definition, role)

    if role != index.schema.owner:
        yield from schemas.as_owner(index, change())


def _for_role(name: str, role: str) -> Operation[Stored]:
    if checked_name("a role", role) == "public":
        raise InputError("An index is never open to PUBLIC.", hint="Grant it to a role, or to a group role.")
    return stored.read(name, to_maintain=True)


def _set_searchers(index: Stored, roles: set[str]) -> Operation[None]:
    source = yield from stored.read_source(index.definition)
    yield from schemas.set_searchers(index.definition, source, sorted(roles - {index.schema.owner}))
