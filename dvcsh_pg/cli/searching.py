"""`dvcsh search` and `dvcsh duplicates`."""

import json
import re
from collections import Counter
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError
from .connection import Dsn, database, perform
from .file_options import QueryFile, QueryVector, Skip
from .indexes import Name
from .models import per_block
from .output import Json, note, plain, print_json, print_table

if TYPE_CHECKING:
    from ..db.database import Database
    from ..db.search.request import Hit

_QUERIES_AT_ONCE = 500

Filter = Annotated[str | None, typer.Option(metavar="JSON", help='Such as \'{"price": {"lt": 50}}\'.')]


def search(
    name: Name,
    key: Annotated[str | None, typer.Option("--id", metavar="KEY", help="Find rows like this stored row.")] = None,
    vector: QueryVector = None,
    code: Annotated[str | None, typer.Option(metavar="BITS", help="0 and 1, hex or a bigint; exact search.")] = None,
    file: QueryFile = None,
    skip: Skip = None,
    k: Annotated[int | None, typer.Option("-k", metavar="N", help="How many rows. By default 10.")] = None,
    radius: Annotated[int | None, typer.Option(metavar="N", help="With --code: all rows this near.")] = None,
    where: Filter = None,
    show: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Show a column too. Repeatable.")] = None,
    probes: Annotated[int | None, typer.Option(metavar="N", help="How many cells to read.")] = None,
    rerank: Annotated[bool | None, typer.Option(help="Order by true vector distance.", show_default=False)] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Read every cell.")] = False,
    space: Annotated[str | None, typer.Option(metavar="NAME", help="The query space of --vector or --file.")] = None,
    dsn: Dsn = None,
    as_json: Json = False,
) -> None:
    """Find the rows nearest to a stored row, a vector or a code."""
    from .. import bits
    from ..inputs.vector_text import vector_from_text

    if sum(query is not None for query in (key, code, file or vector)) != 1:
        raise typer.BadParameter("Give one of --id, --vector, --code and --file")
    if code is None and radius is not None:
        raise typer.BadParameter("--radius needs --code")
    if code is not None and (probes is not None or rerank):
        raise typer.BadParameter("--probes and --rerank do not go with --code")
    if space is not None and vector is file is None:
        raise typer.BadParameter("--space needs --vector or --file")
    narrowing, count = {"where": parsed_filter(where)}, 10 if k is None else k
    options: dict[str, Any] = {**narrowing, "probes": probes, "rerank": rerank, "exact": exact}
    with database(dsn) as db:
        index, queries = db.index(name), []
        if key is not None:
            hits = index.neighbors(key, count, **options)
        elif vector is not None and file is None:
            hits = index.search(vector_from_text(vector, "--vector"), count, space=space, **options)
        elif code is not None:
            # Only the command takes bare hex for a learned code.
            is_hex = index.model and code.strip("01") and re.fullmatch("(0x)?[0-9a-fA-F]+", code)
            query = bits.from_hex(code.removeprefix("0x")) if is_hex else code
            hits = (
                index.knn(query, count, **narrowing) if radius is None else index.within(query, radius, k, **narrowing)
            )
        elif file is not None:

            def search_all(vectors: Any) -> list[list["Hit"]]:
                parts = (vectors[at : at + _QUERIES_AT_ONCE] for at in range(0, len(vectors), _QUERIES_AT_ONCE))
                return [found for part in parts for found in index.search_many(part, count, space=space, **options)]

            hits = []
            for keys, results in per_block(file, {"vector": vector, "skip": skip or ()}, search_all):
                queries += [query for query, found in zip(keys, results, strict=True) for _ in found]
                hits += [hit for found in results for hit in found]
        columns = {"query": queries} if file else {}
        columns |= {"id": [hit.id for hit in hits], "distance": [hit.distance for hit in hits]}
        columns = {**columns, **_shown(db, name, hits, show or []), **columns}
    rows = list(zip(*columns.values(), strict=True))
    if as_json:
        print_json([dict(zip(columns, row, strict=True)) for row in rows])
    elif rows:
        print_table(list(columns), rows)
    else:
        note("No row was found.")


def duplicates(
    name: Name,
    radius: Annotated[int, typer.Option(metavar="N", help="The most bits in which two codes may differ.")] = 0,
    where: Filter = None,
    against: Annotated[
        str | None, typer.Option(metavar="JSON", help="Pair the rows of --where with these. '{}' is all rows.")
    ] = None,
    groups: Annotated[bool, typer.Option("--groups", help="Print the groups that the pairs form.")] = False,
    dsn: Dsn = None,
    as_json: Json = False,
) -> None:
    """Print each pair of rows with near codes, a line each."""
    found, filters = 0, {"where": parsed_filter(where), "against": parsed_filter(against, "--against")}
    with database(dsn) as db:
        for item in db.index(name).duplicates(radius, groups=groups, **filters):
            if as_json:
                print_json(item if groups else item._asdict())
            else:
                if not (found or groups):
                    print("id\tother\tdistance")
                print(*map(plain, item), sep="\t")
            found += 1
    note(f"{'Groups' if groups else 'Pairs'} within {radius} bits: {found:,}.")


def parsed_filter(text: str | None, option: str = "--where") -> Any:
    if text is None:
        return None
    hint = """Write it like '{"shop": 7}'."""

    def unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise InputError(f"{option} has the key {key!r} twice.", hint='Join the conditions with "$and".')
        return dict(pairs)

    try:
        parsed = json.loads(text, parse_float=Decimal, object_pairs_hook=unrepeated)
    except json.JSONDecodeError as error:
        raise InputError(f"{option} is not JSON: {error}.", hint=hint) from None
    # A script that prints null for a missing filter must not search every row.
    if not isinstance(parsed, dict):
        raise InputError(f"{option} must be a JSON object, not {text:.80}.", hint=hint)
    return parsed


def _shown(db: "Database", name: str, hits: list["Hit"], columns: list[str]) -> dict[str, list[Any]]:
    """Further columns of the rows that were found."""
    from ..db.catalog import stored
    from ..db.client import wire

    if not columns:
        return {}
    definition = perform(db, stored.read(name)).definition
    source = perform(db, stored.read_source(definition))
    names = [source.described.column(column).name for column in columns]
    rows = db.execute(
        definition.sql("search.shown", source=source, columns=names), wire.literals(hit.id for hit in hits)
    )
    return {column: [row[place] for row in rows] for place, column in enumerate(columns)}
