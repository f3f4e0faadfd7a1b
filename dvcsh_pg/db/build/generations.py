"""Moves generations from one state to the next, and drops those that have served."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from ...errors import Error
from ..catalog import schema
from ..catalog.definition import Generation, Source
from ..catalog.templates import ident
from ..client.steps import ConnectionState, Operation, Query, Sleep, T, value
from . import waiting
from .waiting import LockTimeoutError, outlast_snapshots, outlast_writers, with_brief_locks

_BUILD_LOCK = "hashtextextended('dvcsh_pg build ' || $1, 0)"
_BUILD_LOCK_TRIES = 50


def building_alone(name: str, operation: Operation[T]) -> Operation[T]:
    """Keep a second build of the same index out. Behind a pooler no lock lasts: there, the later build wins."""
    connection = yield ConnectionState
    if connection.may_commit and not connection.direct:
        return (yield from operation)
    scope = "" if connection.may_commit else "xact_"
    # The session of a build that was just killed takes a moment to end.
    for _ in range(_BUILD_LOCK_TRIES):
        if (yield from value(f"SELECT pg_try_advisory_{scope}lock({_BUILD_LOCK})", name)):
            break
        yield Sleep(0.1)
    else:
        raise Error(f"Another session is building index {ident(name)}.", sqlstate="55006")
    try:
        return (yield from operation)
    finally:
        if connection.may_commit:
            with suppress(Error):  # a lost connection has given the lock up already
                yield from value(f"SELECT pg_advisory_unlock({_BUILD_LOCK})", name)


def set_state(name: str, generation: Generation, state: str) -> Operation[None]:
    stored = yield from schema.read(name, to_maintain=True)
    definition, s = stored.definition, stored.definition.schema
    before = {"ready": ["filling"], "current": ["ready"], "retired": ["filling", "ready"], "unused": ["retired"]}

    def change() -> Operation[None]:
        if state == "current":
            # A shard may be there already: any upkeep on its coordinator brings it along.
            current = yield from value(f"SELECT generation FROM {s}.generations WHERE state = 'current'")
            if current == generation.number:
                return
            yield Query(f"UPDATE {s}.generations SET state = 'retired' WHERE state = 'current'")
        changed = yield Query(
            f"UPDATE {s}.generations SET state = $1 WHERE generation = $2 AND state = ANY ($3) RETURNING 1",
            (state, generation.number, before[state]),
        )
        if not changed and state in ("ready", "current"):
            raise Error(f"A later build of index {s} has taken this one's place.")
        if state == "current" and [old.n_bits for old in stored.in_state("current")] != [generation.n_bits]:
            yield from schema.install_shared()
            yield Query(definition.render("index/codes_view.sql", g=generation))
            yield Query(definition.render("index/privileges.sql", fresh=False))
        elif changed and state in ("ready", "unused"):
            yield from schema.install_functions(definition, (yield from schema.read(name)).generations, renewed=[])

    yield from with_brief_locks(lambda: schema.as_owner(stored, change()), f"index {s}")


def discard(
    name: str, source: Source, unfinished: Sequence[Generation] = (), patience: float | None = None
) -> Operation[None]:
    """Retire `unfinished`, and drop each retired generation that nothing uses. The rest wait for the next call."""
    patience = waiting.SNAPSHOT_PATIENCE_SECONDS if patience is None else patience
    for generation in unfinished:
        yield from set_state(name, generation, "retired")
    stored = yield from schema.read(name)
    retiring = f"SELECT xmin::text FROM {stored.definition.schema}.generations WHERE generation = $1"
    for generation in stored.in_state("retired"):
        if (yield from outlast_snapshots(patience, (yield from value(retiring, generation.number)))):
            yield from set_state(name, generation, "unused")
        else:
            patience = 0
    stored = yield from schema.read(name)
    # Writers that began before that may still call the generation's functions.
    if stored.in_state("unused") and (yield from outlast_writers(source.described.oid, patience)):
        for generation in stored.in_state("unused"):
            with suppress(LockTimeoutError):
                attempt = partial(_drop, stored, generation)
                yield from with_brief_locks(attempt, f"index {ident(name)}", patience / 5)


def _drop(stored: schema.Stored, generation: Generation) -> Operation[None]:
    return schema.as_owner(stored, schema.drop_objects(stored.definition, generation))
