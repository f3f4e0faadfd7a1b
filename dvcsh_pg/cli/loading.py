"""`dvcsh ingest`."""

import shlex
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from .connection import Dsn, Workers, count_or_address, database, perform
from .file_options import Bits, File, reads_file
from .output import Json, counted, print_json, print_table, say


@reads_file
def ingest(
    file: File,
    table: Annotated[str, typer.Option(metavar="NAME", help="The table to create, or to add to.")],
    codes: Annotated[str | None, typer.Option(metavar="COLUMN", help="Ready codes, such as hashes.")] = None,
    n_bits: Bits = None,
    workers: Workers = None,
    dsn: Dsn = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Load a file into a table, whole or not at all. Rows whose keys are there already are updated.

    With --workers, FILE may be a folder of Parquet files, and each commits on its own.
    """
    from .. import files
    from ..db.catalog.tables import existing_table, find_table
    from ..inputs.batches import CODE, LABEL, VECTOR, Batch

    if workers:
        with database(dsn) as db:
            rows = files.load_parts(
                db, table, file, workers=count_or_address(workers), codes=codes, n_bits=n_bits, **reading
            )
        print_json({"table": table, "rows": rows}) if as_json else say(f"Loaded {counted(rows, 'row')} into {table}.")
        return

    batches = files.read(file, codes=codes, n_bits=n_bits, **reading)
    origins: dict[str, str] = {}

    def noted() -> Iterator[Batch]:
        for batch in batches:
            origins.update({**batch.origins, **{name: name for name in batch.columns or ()}})
            yield batch

    with database(dsn) as db:
        is_new = perform(db, find_table(table)) is None
        rows = db.ingest(table, noted())
        types = {name: column.declared for name, column in perform(db, existing_table(table)).columns.items()}
    if as_json:
        print_json({"table": table, "rows": rows, "columns": origins})
        return
    say(f"Loaded {counted(rows, 'row')} into {table}.")
    print_table(["In the file", "As", "Type"], ((origin, name, types.get(name)) for name, origin in origins.items()))
    if is_new:
        options = [] if VECTOR in origins else ["--code", CODE]
        options += ["--labels", LABEL] if LABEL in origins and VECTOR in origins else []
        name = table.replace(".", "_") + "_idx"
        say("Next: " + shlex.join(["dvcsh", "index", "create", name, "--table", table, *options]))
