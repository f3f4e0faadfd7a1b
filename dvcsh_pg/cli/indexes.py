"""`dvcsh index ...`: building and looking after indexes."""

import dataclasses
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import Error, InputError
from .connection import Dsn, SubscribersReady, Workers, count_or_address, database, perform
from .file_options import Bits
from .models import Method
from .output import Json, counted, note, print_json, print_table, say
from .status_text import print_build, print_status, size

if TYPE_CHECKING:
    from ..db.database import Database

app = typer.Typer(help="Build and look after indexes.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="INDEX")]
Role = Annotated[str, typer.Argument(metavar="ROLE")]
Model = Annotated[Path | None, typer.Option(metavar="MODEL.npz", help="A saved model, instead of training.")]
Shards = Annotated[
    list[str] | None,
    typer.Option("--shard", "--shards", metavar="DSN", help="A server that holds part of the table. Repeatable."),
]
Table = Annotated[str, typer.Option(metavar="NAME", help="The table to index.")]
Vector = Annotated[str | None, typer.Option(metavar="COLUMN", help="By default 'embedding', or the only one.")]
Labels = Annotated[str | None, typer.Option(metavar="COLUMN", help="The labels to learn from.")]
Pairs = Annotated[
    str | None, typer.Option(metavar="NAME", help="A table or view (id, other, weight) of rows that belong together.")
]
Scope = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Such as the tenant: rows and labels belong to one value.")
]
Include = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A column to copy for filters. Repeatable.")]
Code = Annotated[str | None, typer.Option(metavar="COLUMN", help="Ready codes, instead of vectors.")]
Key = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="By default the primary key.")]
Metric = Annotated[str, typer.Option(metavar="NAME", help="The true distance: cosine, l2 or ip.")]
Queue = Annotated[bool, typer.Option("--queue", help="Leave the encoding of writes to `dvcsh sync`.")]
IfNotExists = Annotated[bool, typer.Option("--if-not-exists", help="Leave the index as it is, if it is there.")]


@app.command()
def create(
    name: Name,
    table: Table,
    vector: Vector = None,
    labels: Labels = None,
    pairs: Pairs = None,
    scope: Scope = None,
    include: Include = None,
    code: Code = None,
    key: Key = None,
    n_bits: Bits = None,
    method: Method = None,
    model: Model = None,
    metric: Metric = "cosine",
    queue: Queue = False,
    if_not_exists: IfNotExists = False,
    subscribers_ready: SubscribersReady = False,
    shards: Shards = None,
    shard_timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long a shard may take.")] = 10.0,
    workers: Workers = None,
    dsn: Dsn = None,
    as_json: Json = False,
) -> None:
    """Train a model on a table, and write a code for each row. On an empty table the index stays untrained."""
    chosen = _model(method, model)
    with database(dsn) as db:
        if not (vector or code):
            vector, code = ("embedding", None) if shards else _default_column(db, table)
        status = db.create_index(
            name,
            table=table,
            vector=vector,
            labels=labels,
            pairs=pairs,
            scope=scope,
            include=include,
            code=code,
            key=key or None,
            n_bits=n_bits,
            model=chosen,
            metric=metric,
            queue=queue,
            if_not_exists=if_not_exists,
            subscribers_ready=subscribers_ready,
            shards=shards or None,
            shard_timeout=shard_timeout,
            workers=count_or_address(workers),
        ).status()
    print_build(status, as_json)
    if status.trained and not as_json:
        say(f"Next: dvcsh search {shlex.quote(name)} --id KEY")


@app.command()
def sql(
    name: Name,
    table: Table,
    vector: Vector = None,
    labels: Labels = None,
    pairs: Pairs = None,
    scope: Scope = None,
    include: Include = None,
    code: Code = None,
    key: Key = None,
    n_bits: Bits = None,
    method: Method = None,
    model: Model = None,
    metric: Metric = "cosine",
    queue: Queue = False,
    if_not_exists: IfNotExists = False,
    subscribers_ready: SubscribersReady = False,
    dsn: Dsn = None,
) -> None:
    """Print the SQL that makes an untrained index, for a migration. The database is only read."""
    with database(dsn) as db:
        if not (vector or code):
            vector, code = _default_column(db, table)
        script = db.index_sql(
            name,
            table=table,
            vector=vector,
            labels=labels,
            pairs=pairs,
            scope=scope,
            include=include,
            code=code,
            key=key or None,
            n_bits=n_bits,
            model=_model(method, model),
            metric=metric,
            queue=queue,
            if_not_exists=if_not_exists,
            subscribers_ready=subscribers_ready,
        )
    # As bytes, since the terminal's encoding must not change a name.
    typer.echo(script.encode(), nl=False)


@app.command("list")
def list_(dsn: Dsn = None, as_json: Json = False) -> None:
    """List the indexes that you may search."""
    fields = ("name", "table", "trained", "method", "n_bits", "rows", "pending", "size_bytes")
    found = []
    with database(dsn) as db:
        for name in db.indexes():
            try:
                found.append(
                    {field: getattr(status, field) for status in [db.index(name).status()] for field in fields}
                )
            except Error as error:  # another role's index, or an unfinished one
                note(f"{name}: {error}")
                found.append(dict.fromkeys(fields) | {"name": name})
    if as_json:
        print_json(found)
    elif found:
        for row in found:
            if row.pop("trained") is False:
                row["method"] = "untrained"
            row["size_bytes"] = size(row["size_bytes"])
        rows = (list(row.values()) for row in found)
        print_table(["Index", "Table", "Method", "Bits", "Rows", "Pending", "Size"], rows)
    else:
        say("There is no index. Make one with: dvcsh index create")


@app.command()
def status(name: Name, dsn: Dsn = None, as_json: Json = False) -> None:
    """Show an index's counts, size, quality and advice."""
    with database(dsn) as db:
        found = db.index(name).status()
    print_status(found, as_json)


@app.command()
def rebuild(
    name: Name,
    n_bits: Bits = None,
    method: Method = None,
    model: Model = None,
    workers: Workers = None,
    force: Annotated[bool, typer.Option("--force", help="Use the new model even if it is clearly worse.")] = False,
    dsn: Dsn = None,
    as_json: Json = False,
) -> None:
    """Train, or train again, and replace all codes. Searches and writes go on meanwhile."""
    chosen = _model(method, model)
    with database(dsn) as db:
        index = db.index(name)
        index.rebuild(model=chosen, n_bits=n_bits, workers=count_or_address(workers), force=force)
        print_build(index.status(), as_json)


@app.command()
def add_shard(
    name: Name,
    shard: Annotated[str, typer.Argument(metavar="DSN")],
    subscribers_ready: SubscribersReady = False,
    workers: Workers = None,
    dsn: Dsn = None,
    as_json: Json = False,
) -> None:
    """Index the same table on one more server, with the present model."""
    with database(dsn) as db:
        index = db.index(name)
        index.add_shard(shard, workers=count_or_address(workers), subscribers_ready=subscribers_ready)
        print_build(index.status(), as_json)


@app.command()
def adopt(name: Name, dsn: Dsn = None, as_json: Json = False) -> None:
    """Make this database the one coordinator that may change the shards, as after a restore."""
    with database(dsn) as db:
        shards = db.index(name).adopt()
    _done(
        f"These shards of {name} now obey this database: {', '.join(shards)}",
        {"index": name, "adopted": shards},
        as_json,
    )


@app.command()
def verify(
    name: Name,
    repair: Annotated[bool, typer.Option("--repair", help="Mend what differs.")] = False,
    dsn: Dsn = None,
    as_json: Json = False,
) -> None:
    """Compare every code with its row. The status is 1 if faults remain."""
    from ..db.catalog import stored

    with database(dsn) as db:
        result = db.index(name).verify(repair)
        trained = result.checked or perform(db, stored.read(name)).current
    if as_json:
        print_json({**dataclasses.asdict(result), "ok": result.ok})
    elif not trained:
        say(f"{name} is untrained, so it has no codes to check.")
    elif result.ok:
        say(f"Checked {counted(result.checked, 'row')}: every code is right.")
    else:
        say(f"Checked {counted(result.checked, 'row')}.")
        say(f"Codes missing: {result.missing:,}. Stale: {result.stale:,}. Without a row: {result.orphaned:,}.")
        say(f"The first keys: {', '.join(map(str, result.examples[:10]))}")
        say("All are mended." if result.repaired else "Mend them with --repair.")
    raise typer.Exit(0 if result.ok or result.repaired else 1)


@app.command()
def drop(name: Name, dsn: Dsn = None, as_json: Json = False) -> None:
    """Remove an index. The table stays as it is."""
    from ..db.index import Index

    with database(dsn) as db:
        # Not db.index, which refuses an index of an older format.
        Index(db._connections, name).drop()
    _done(f"Dropped {name}.", {"dropped": name}, as_json)


@app.command()
def grant(name: Name, role: Role, shards: Shards = None, dsn: Dsn = None, as_json: Json = False) -> None:
    """Let a role search an index. With shards, give the DSN that it is to use on each."""
    with database(dsn) as db:
        db.index(name).grant(role, shards=shards)
    _done(f"{role} may search {name}, if it also has SELECT on the table.", {"index": name, "granted": role}, as_json)


@app.command()
def revoke(name: Name, role: Role, dsn: Dsn = None, as_json: Json = False) -> None:
    """Take a role's search away again."""
    with database(dsn) as db:
        db.index(name).revoke(role)
    _done(f"{role} has no grant on {name}.", {"index": name, "revoked": role}, as_json)


def _default_column(db: "Database", table: str) -> tuple[str | None, str | None]:
    """The vector column or else the code column, for a user who names neither."""
    from ..db.catalog.tables import CODE_KINDS, VECTOR_KINDS, existing_table

    columns = perform(db, existing_table(table)).columns
    vectors = [name for name, column in columns.items() if column.type_name in VECTOR_KINDS]
    codes = [name for name, column in columns.items() if CODE_KINDS.get(column.type_name) == "bit"]
    if "embedding" in columns and "embedding" not in codes:
        return "embedding", None
    if len(vectors or codes) != 1:
        found = (
            f"several columns to index: {', '.join(vectors + codes)}" if vectors or codes else "no vector or bit column"
        )
        raise InputError(f"Table {table} has {found}.", hint="Name one with --vector, or ready codes with --code.")
    return (vectors[0], None) if vectors else (None, codes[0])


def _model(method: str | None, path: Path | None) -> Any:
    from ..model.encoder import load

    if method and path:
        raise InputError("Give --method or --model, not both.")
    return load(path) if path else method


def _done(message: str, result: dict[str, Any], as_json: bool) -> None:
    print_json(result) if as_json else say(message)
