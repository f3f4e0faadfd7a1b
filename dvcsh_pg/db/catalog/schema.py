"""Reads, installs, upgrades and removes an index's schema."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from psycopg.types.json import Jsonb

from ...errors import Error, InputError
from ..build.coder import Coder
from ..client.steps import ConnectionState, Operation, Query, T, atomic, value
from . import templates
from .definition import Definition, Generation, Source
from .tables import existing_table, find_pgvector
from .templates import SQL_FOLDER, catalog, checked_name, ident

_SHARED_FUNCTIONS = "dvcsh.weighted_hamming(varbit, varbit, float8[])", "dvcsh.hamming(varbit, varbit)"


class Schema(NamedTuple):
    name: str
    owner: str
    is_index: bool
    may_search: bool
    may_maintain: bool


@dataclass(frozen=True)
class Stored:
    """An index as the database describes it."""

    schema: Schema
    format_version: int
    definition: Definition
    generations: list[Generation]

    def in_state(self, *states: str) -> list[Generation]:
        return [generation for generation in self.generations if generation.state in states]

    @property
    def current(self) -> Generation:
        for generation in self.in_state("current"):
            return generation
        raise Error(
            f"The build of index {ident(self.schema.name)} has not finished.",
            hint="If it was interrupted, run it again or drop the index.",
        )


def find_schemas(name: str | None = None) -> Operation[list[Schema]]:
    return [Schema(*row) for row in (yield Query(catalog().schemas(), (name,)))]


def read(name: str, *, to_maintain: bool = False, any_older_format: bool = False) -> Operation[Stored]:
    found = yield from find_schemas(checked_name("an index", name))
    quoted = ident(name)
    if not found or not found[0].is_index:
        raise InputError(f"There is no index {quoted}.")
    schema = found[0]
    if not (schema.may_maintain if to_maintain else schema.may_search):
        needed = "Only its owner may do this" if to_maintain else "Its owner can grant search"
        raise Error(f"Index {quoted} belongs to role {ident(schema.owner)}.", hint=f"{needed}.", sqlstate="42501")
    versions = yield Query(f"SELECT format_version FROM {quoted}.settings")
    version, newest = versions[0][0] if len(versions) == 1 else 0, len(templates.migrations())
    if version > newest:
        raise Error(
            f"Index {quoted} has format {version}, newer than this release's {newest}.", hint="Upgrade dvcsh_pg."
        )
    if 0 < version < newest and not any_older_format:
        raise Error(f"Index {quoted} has the older format {version}.", hint="Run db.upgrade() as its owner.")
    rows = yield Query(
        f"SELECT s.definition::text, g.definition::text, g.state, g.report::text FROM {quoted}.settings AS s "
        f"LEFT JOIN {quoted}.generations AS g ON true ORDER BY g.generation"
    )
    try:
        definition = Definition.from_json(json.loads(rows[0][0]))
        generations = [
            Generation.from_json(json.loads(stored), state, report and json.loads(report))
            for _, stored, state, report in rows
            if state
        ]
    except (LookupError, TypeError) as error:
        raise Error(f"The settings of index {quoted} are damaged ({error!r}).") from error
    if definition.name != name:
        raise Error(f"Index {ident(definition.name)} was renamed to {quoted}.", hint="Rename its schema back.")
    return Stored(schema, version, definition, generations)


def read_source(definition: Definition) -> Operation[Source]:
    """The table and its columns under the names that they have now."""
    s = definition.schema
    accessors = [f"{s}.{name}" for name in ("key_of", "value_of", "labels_of")]
    # The index outlives its label column, as one without labels.
    if not (yield from value("SELECT to_regproc($1) IS NOT NULL AND to_regproc($2) IS NOT NULL", *accessors[:2])):
        raise Error(f"The table of index {s}, or one of its columns, was dropped.", hint="Drop the index.")
    [(schema, name, keys, values, labels)] = yield Query(
        f"SELECT n.nspname, c.relname, {s}.columns_of($1), {s}.columns_of($2), {s}.columns_of(to_regproc($3)) "
        f"FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace WHERE c.oid = {s}.source_table()",
        accessors,
    )
    table = yield from existing_table((schema, name))
    return Source(table, [keys[part.place - 1] for part in definition.key.parts], values[0], next(iter(labels), None))


def on_current(name: str, attempt: Callable[[Stored], Operation[T]]) -> Operation[T]:
    """Run `attempt` as a maintainer, and again if a rebuild has replaced or dropped a generation meanwhile."""
    stored = yield from read(name, to_maintain=True)
    while True:
        try:
            result = yield from attempt(stored)
        except Error as error:
            if error.sqlstate not in ("42P01", "42883") or not (yield ConnectionState).may_commit:
                raise
            before, stored = stored, (yield from read(name, to_maintain=True))
            if stored.generations == before.generations:
                raise
        else:
            current = yield from value(f"SELECT generation FROM {ident(name)}.generations WHERE state = 'current'")
            if current == stored.current.number:
                return result
            stored = yield from read(name, to_maintain=True)


def as_owner(stored: Stored, operation: Operation[T]) -> Operation[T]:
    """Change the schema: one change at a time, and with new objects owned by the index's owner."""

    def alone() -> Operation[T]:
        s = stored.definition.schema
        # Locking the table first keeps out TRUNCATE, which would clash with a GRANT on our tables.
        yield Query(f"SELECT FROM {s}.settings AS own LEFT JOIN {s}.source() ON false FOR UPDATE OF own")
        return (yield from operation)

    return atomic(alone(), role=stored.schema.owner)


def searchers(definition: Definition) -> Operation[list[str]]:
    """The roles that were granted search."""
    rows = yield Query(
        "SELECT pg_get_userbyid(a.grantee) FROM pg_namespace AS n, aclexplode(n.nspacl) AS a "
        "WHERE n.nspname = $1 AND a.privilege_type = 'USAGE' AND a.grantee NOT IN (0, n.nspowner) ORDER BY 1",
        (definition.name,),
    )
    return [row[0] for row in rows]


def install_shared() -> Operation[None]:
    yield Query("SELECT pg_advisory_xact_lock(hashtextextended('dvcsh_pg shared schema', 0))")
    if not (yield from find_schemas("dvcsh")):
        yield Query("CREATE SCHEMA dvcsh")
    if not (yield from value("SELECT to_regprocedure($1)", _SHARED_FUNCTIONS[0])):
        yield Query((SQL_FOLDER / "dvcsh.sql").read_text())


def remove_shared() -> Operation[None]:
    if (yield from find_schemas("dvcsh")):
        yield Query("DROP EXTENSION IF EXISTS dvcsh")
        yield Query(f"DROP FUNCTION IF EXISTS {', '.join(_SHARED_FUNCTIONS)}")
        yield from _drop_if_empty("dvcsh")


def create(definition: Definition, source: Source) -> Operation[None]:
    for migration in templates.migrations():
        yield Query(definition.render(migration, source=source, generations=[]))
    yield Query(
        f"INSERT INTO {definition.schema}.settings VALUES ($1, $2)",
        (len(templates.migrations()), Jsonb(definition.to_json())),
    )
    yield Query(definition.render("index/privileges.sql", fresh=True))


def upgrade(name: str) -> Operation[None]:
    """Apply the migrations that an index lacks, and give it this release's functions."""
    stored = yield from read(name, to_maintain=True, any_older_format=True)
    definition = stored.definition

    def migrate() -> Operation[None]:
        source = yield from read_source(definition)
        version = yield from value(f"SELECT format_version FROM {definition.schema}.settings")
        for migration in templates.migrations()[version:]:
            yield Query(definition.render(migration, source=source, generations=stored.generations))
        yield Query(f"UPDATE {definition.schema}.settings SET format_version = $1", (len(templates.migrations()),))
        yield from install_functions(definition, stored.generations)

    yield from as_owner(stored, migrate())


def add_generation(coder: Coder, others: Sequence[Generation]) -> Operation[None]:
    definition, generation = coder.definition, coder.generation
    yield Query(
        f"INSERT INTO {definition.schema}.generations "
        "(generation, state, n_bits, dimensions, rerank_by_default, definition) VALUES ($1, 'filling', $2, $3, $4, $5)",
        (
            generation.number,
            generation.n_bits,
            generation.dimensions,
            generation.rerank_by_default,
            Jsonb(generation.to_json()),
        ),
    )
    yield Query(definition.render("generation/tables.sql", g=generation, v=(yield from _pgvector_schema())))
    yield from coder.store()
    yield from install_functions(definition, [*others, generation], renewed=[generation])


def install_functions(
    definition: Definition, generations: Sequence[Generation], renewed: Sequence[Generation] | None = None
) -> Operation[None]:
    """Write the index's functions for `generations`, and the own functions of those `renewed` (default: all)."""
    v = yield from _pgvector_schema()
    used = [generation for generation in generations if generation.state != "unused"]
    scripts = []
    for generation in used if renewed is None else renewed:
        names = ["generation/parts" if generation.layout.parts else "generation/cells"]
        names += ["shards/find"] if definition.coordinates else ["generation/find", "generation/write"]
        names += ["generation/weighted"] * definition.learned + ["generation/encode"] * generation.runs_in_sql
        names += ["shards/member"] * bool(definition.shard)
        scripts += [definition.render(f"{name}.sql", g=generation, v=v) for name in names]
    names = ["shards/codes"] if definition.coordinates else ["index/codes", "index/on_write"]
    names += [f"index/{name}" for name in ("filter", "answer", "exact", "neighbors", "duplicates")]
    names += ["index/search"] * definition.learned
    searchable = [generation for generation in used if generation.state != "filling"]
    scripts += [definition.render(f"{name}.sql", v=v, generations=used, searchable=searchable) for name in names]
    yield Query("\n".join([*scripts, definition.render("index/privileges.sql", fresh=False)]))


def drop_objects(definition: Definition, generation: Generation | None = None) -> Operation[None]:
    """Drop one generation, or all of the index. Nothing cascades to what the user made."""
    s = definition.schema
    if generation is None:
        # This takes the triggers with it, for which DROP TRIGGER would need the table's owner.
        yield Query(f"DROP FUNCTION IF EXISTS {s}.on_write CASCADE")
    objects = yield Query(definition.render("queries/objects.sql", generation=generation and generation.number))
    # Policies depend on functions, and functions on the row types of `generations` and of a coordinator's `rows`.
    lasting = [row for row in objects if row[1].rpartition(".")[2] in ("generations", "rows") and row[0] == "TABLE"]
    others = [row for row in objects if row not in lasting]
    for kind, among in (
        ("VIEW", others),
        ("FOREIGN TABLE", others),
        ("TABLE", others),
        ("FUNCTION", others),
        ("TABLE", lasting),
        ("TYPE", others),
    ):
        if names := [name for found, name, *_ in among if found == kind]:
            yield Query(f"DROP {kind} {', '.join(names)}")
    if generation is None:
        yield from _drop_if_empty(definition.name)
    else:
        yield Query(f"DELETE FROM {s}.generations WHERE generation = $1", (generation.number,))


def _drop_if_empty(name: str) -> Operation[None]:
    holds_more = yield from value(
        "SELECT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass "
        "AND refobjid = $1::regnamespace AND deptype = 'n')",
        ident(name),
    )
    if not holds_more:
        yield Query(f"DROP SCHEMA {ident(name)}")


def _pgvector_schema() -> Operation[str | None]:
    pgvector = yield from find_pgvector()
    return ident(pgvector.schema) if pgvector and pgvector.can_encode else None
