"""Which coordinator a shard obeys. A restored copy of one has the original's logins, so only this keeps it out."""

from collections.abc import Sequence
from typing import NamedTuple

from ...errors import Error, InputError
from ..catalog import stored
from ..catalog.definition import names_of
from ..catalog.templates import ident, sql
from ..client.nodes import Shard, on_each
from ..client.steps import Operation, Query, atomic, run, value

# What a shard of release 0.1.0 obeys. Nothing tells its coordinator from a copy.
NOBODY = ""


class Objection(NamedTuple):
    """Why a coordinator may not change its shards."""

    reason: str
    remedy: str
    sqlstate: str = "55000"

    def error(self) -> Error:
        return Error(self.reason, hint=self.remedy, sqlstate=self.sqlstate)


_UNIDENTIFIED = Objection(
    "This role may not call pg_control_system(), by which shards tell their coordinator from a copy of it.",
    "Have an administrator of this database run GRANT EXECUTE ON FUNCTION pg_control_system() TO the index's owner.",
    "42501",
)


def own_identity(name: str) -> Operation[str]:
    """That of this database as the coordinator of index `name`. While it has no such schema, only the start."""
    if not (yield from value(sql("shards/queries.may_identify"))):
        raise _UNIDENTIFIED.error()
    return (yield from value(sql("shards/queries.coordinator_identity"), name))


def obeyed(name: str) -> Operation[str | None]:
    """On a shard, its coordinator's identity. None if the index is not there."""
    if not any(schema.is_index for schema in (yield from stored.find_schemas(name))):
        return None
    if not (yield from value(sql("shards/queries.knows_coordinator", **names_of(name)))):
        return NOBODY
    return (yield from value(sql("shards/queries.obeyed", **names_of(name))))


def objection(name: str, shards: Sequence[Shard]) -> Operation[Objection | None]:
    if not (yield from value(sql("shards/queries.may_identify"))):
        return _UNIDENTIFIED
    own = yield from own_identity(name)
    found = yield from on_each((shard, obeyed(name)) for shard in shards)
    others = {shard: identity for shard, identity in zip(shards, found, strict=True) if identity not in (own, None)}
    if not others:
        return None
    places = ", ".join(f"shard {shard.number} ({shard.address})" for shard in others)
    if set(others.values()) == {NOBODY}:
        reason = (
            f"Index {ident(name)} has no coordinator on record on {places}, as release 0.1.0 kept none. "
            "So this database could be a copy of the one that is in use."
        )
    else:
        reason = (
            f"Index {ident(name)} obeys another coordinator on {places}. "
            "This database is a restored or upgraded copy of that one, or has been replaced by it."
        )
    return Objection(
        reason,
        f"If this database is to be the only one that changes those shards, run adopt (dvcsh index adopt) on index "
        f"{ident(name)}. In a copy for staging, first point each foreign server at a copy of its shard.",
    )


def require_obeyed(name: str, shards: Sequence[Shard]) -> Operation[None]:
    if found := (yield from objection(name, shards)):
        raise found.error()


def require_unclaimed(name: str, shards: Sequence[Shard]) -> Operation[None]:
    """Another coordinator's shard can look just like what an interrupted run has left."""
    own = yield from own_identity(name)
    for shard, identity in zip(shards, (yield from on_each((shard, obeyed(name)) for shard in shards)), strict=True):
        if identity and not f"{identity}/".startswith(f"{own}/"):
            raise InputError(
                f"Shard {shard.number} ({shard.address}) already has index {ident(name)}, "
                "and obeys another coordinator.",
                hint="If that one no longer needs it, drop the index on the shard.",
                sqlstate="42P06",
            )


def take_over(name: str, shards: Sequence[Shard]) -> Operation[int]:
    """Make `shards` obey this coordinator, whatever their format. None changes unless all answer.

    Returns how many shards the index has had.
    """
    own = yield from own_identity(name)
    count = max((yield from on_each((shard, _count(name, shard.number)) for shard in shards)))
    yield from on_each((shard, _record(name, own, count)) for shard in shards)
    return count


def tell_count(name: str, count: int) -> Operation[None]:
    """On a shard, record that the index has `count` shards now."""
    if identity := (yield from obeyed(name)):
        yield from _record(name, identity, count)


def _record(name: str, identity: str, count: int) -> Operation[None]:
    record = Query(sql("shards/queries.obey", identity=identity, shards=count, **names_of(name)))
    yield from atomic(run(record), role=(yield from stored.find_index(name, to_maintain=True)).owner)


def _count(name: str, number: int) -> Operation[int]:
    """How many shards this one knows of, if it is shard `number`."""
    schema = yield from stored.find_index(name, to_maintain=True)
    if (yield from stored.read_format(schema))[1].get("shard") != number:
        raise InputError(f"Its index {ident(name)} is not shard {number}.", hint="Check the foreign server's address.")
    if not (yield from obeyed(name)):
        return number
    return int((yield from value(sql("shards/queries.shard_count", **names_of(name)))))
