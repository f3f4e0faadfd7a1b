"""`dvcsh predict` and `dvcsh novelty`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import InputError
from .connection import Dsn, database
from .indexes import Name
from .models import keyed_blocks
from .output import Json, note, print_json, print_table
from .searching import Filter, parsed_filter

Vector = Annotated[str | None, typer.Option(metavar="NUMBERS", help="Such as '[0.1, 0.2]'.")]
File = Annotated[Path | None, typer.Option(metavar="PATH", help="A file of vectors, each a query.")]


def predict(
    name: Name,
    vector: Vector = None,
    file: File = None,
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many labels.")] = 3,
    where: Filter = None,
    dsn: Dsn = None,
    as_json: Json = False,
) -> None:
    """Suggest labels for a vector, each with its probability."""
    queries, narrowing = _queries(vector, file), parsed_filter(where)
    with database(dsn) as db:
        index = db.index(name)
        rows = [named | guess._asdict() for named, query in queries for guess in index.predict(query, k, narrowing)]
    _show(rows, as_json, "No labelled row was found.")


def novelty(
    name: Name, vector: Vector = None, file: File = None, where: Filter = None, dsn: Dsn = None, as_json: Json = False
) -> None:
    """Tell, from 0 to 1, how unlike the table's rows a vector is."""
    queries, narrowing = _queries(vector, file), parsed_filter(where)
    with database(dsn) as db:
        index = db.index(name)
        rows = [named | {"novelty": index.novelty(query, narrowing)} for named, query in queries]
    _show(rows, as_json, "The file holds no vector.")


def _queries(vector: str | None, file: Path | None) -> Iterator[tuple[dict[str, Any], Any]]:
    """Each query, after the column that names it if they come from a file."""
    from ..inputs.vector_text import vector_from_text

    if vector is not None and file is None:
        return iter([({}, vector_from_text(vector, "--vector"))])
    if vector is not None or file is None:
        raise typer.BadParameter("Give one of --vector and --file")
    return _file_queries(file)


def _file_queries(file: Path) -> Iterator[tuple[dict[str, Any], Any]]:
    for keys, block in keyed_blocks(file, {}):
        if block.vectors is None:
            raise InputError(f"The file {file} holds no vectors.")
        yield from (({"query": key}, vector) for key, vector in zip(keys, block.vectors, strict=True))


def _show(rows: list[dict[str, Any]], as_json: bool, if_none: str) -> None:
    if as_json:
        print_json(rows)
    elif rows:
        print_table(list(rows[0]), [list(row.values()) for row in rows])
    else:
        note(if_none)
