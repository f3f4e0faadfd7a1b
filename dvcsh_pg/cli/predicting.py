"""`dvcsh predict` and `dvcsh novelty`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from .connection import Dsn, database
from .file_options import QueryFile, QueryVector, Skip
from .indexes import Name
from .models import per_block
from .output import Json, note, print_json, print_table
from .searching import Filter, parsed_filter


def predict(
    name: Name,
    vector: QueryVector = None,
    file: QueryFile = None,
    skip: Skip = None,
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many labels.")] = 3,
    where: Filter = None,
    dsn: Dsn = None,
    as_json: Json = False,
) -> None:
    """Suggest labels for a vector, each with its probability."""
    _require_query(vector, file)
    narrowing = parsed_filter(where)
    with database(dsn) as db:
        index = db.index(name)
        answers = _answers(vector, file, skip, lambda query: index.predict(query, k, narrowing))
    rows = [named | guess._asdict() for named, guesses in answers for guess in guesses]
    _show(rows, as_json, "No labelled row was found.")


def novelty(
    name: Name,
    vector: QueryVector = None,
    file: QueryFile = None,
    skip: Skip = None,
    where: Filter = None,
    dsn: Dsn = None,
    as_json: Json = False,
) -> None:
    """Tell, from 0 to 1, how unlike the table's rows a vector is."""
    _require_query(vector, file)
    narrowing = parsed_filter(where)
    with database(dsn) as db:
        index = db.index(name)
        answers = _answers(vector, file, skip, lambda query: index.novelty(query, narrowing))
    _show([named | {"novelty": answer} for named, answer in answers], as_json, "The file holds no vector.")


def _require_query(vector: str | None, file: Path | None) -> None:
    if vector is None and file is None:
        raise typer.BadParameter("Give one of --vector and --file")


def _answers(
    vector: str | None, file: Path | None, skip: list[str] | None, ask: Callable[[Any], Any]
) -> list[tuple[dict[str, Any], Any]]:
    """The answer to each query, after the column that names it if they come from a file."""
    from ..inputs.vector_text import vector_from_text

    if file is None:
        return [({}, ask(vector_from_text(vector or "", "--vector")))]
    blocks = per_block(file, {"vector": vector, "skip": skip or ()}, lambda vectors: list(map(ask, vectors)))
    return [({"query": key}, answer) for keys, answers in blocks for key, answer in zip(keys, answers, strict=True)]


def _show(rows: list[dict[str, Any]], as_json: bool, if_none: str) -> None:
    if as_json:
        print_json(rows)
    elif rows:
        print_table(list(rows[0]), [list(row.values()) for row in rows])
    else:
        note(if_none)
