"""`dvcsh compare`."""

from typing import Annotated, Any

import typer

from .connection import Dsn, database
from .file_options import Bits
from .output import Json, print_json, print_table, say

_VERDICTS = {"wins": "dvcsh_pg wins on", "level": "They are level on", "loses": "dvcsh_pg loses on"}


def compare(
    table: Annotated[str, typer.Option(metavar="NAME", help="A table that has an HNSW or IVFFlat index.")],
    labels: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The labels to learn from, and to measure precision by.")
    ] = None,
    index: Annotated[str | None, typer.Option(metavar="NAME", help="The pgvector index, if there are several.")] = None,
    vector: Annotated[str | None, typer.Option(metavar="COLUMN", help="Or the column that it is on.")] = None,
    k: Annotated[int, typer.Option("-k", metavar="N", help="How many rows a search finds.")] = 10,
    queries: Annotated[int, typer.Option(metavar="N", help="How many rows to hold back as queries.")] = 500,
    ef_search: Annotated[
        list[int] | None, typer.Option(metavar="N", help="For HNSW. By default yours and two others. Repeatable.")
    ] = None,
    ivfflat_probes: Annotated[
        list[int] | None, typer.Option(metavar="N", help="For IVFFlat. By default yours and one other. Repeatable.")
    ] = None,
    n_bits: Bits = None,
    dsn: Dsn = None,
    as_json: Json = False,
) -> None:
    """Measure your pgvector index beside one of ours. Your table is only read, and nothing is left behind."""
    from ..compare import comparison
    from ..compare.report import report

    with database(dsn) as db:
        compared = comparison.compare(
            db,
            table,
            index=index,
            vector=vector,
            labels=labels,
            k=k,
            queries=queries,
            ef_search=ef_search or (),
            ivfflat_probes=ivfflat_probes or (),
            n_bits=n_bits,
        )
    (print_json if as_json else _print)(report(compared))


def _print(found: dict[str, Any]) -> None:
    say("Table {table}: {rows:,} rows of {dimensions:,} dimensions, with index {index} by {metric}.".format(**found))
    say("Top {k} for {queries:,} held-back rows. Our index took {build_seconds:.0f} s to build.".format(**found))
    say()
    shown = {
        "milliseconds": ("Time", "{:.2f} ms"),
        "precision": ("Precision", "{:.1%}"),
        "recall": ("Recall", "{:.1%}"),
    }
    shown |= {"bytes_a_row": ("Bytes a row", "{:,.0f}")}
    results = found["results"]
    shown = {name: form for name, form in shown.items() if all(result[name] is not None for result in results)}
    print_table(
        ["Index", "Setting", *(head for head, _ in shown.values())],
        [
            [
                result["index"],
                result["setting"],
                *(form.format(result[name]).rjust(len(head)) for name, (head, form) in shown.items()),
            ]
            for result in results
        ],
    )
    say()
    for outcome, opening in _VERDICTS.items():
        for measure in found[outcome]:
            say(f"{opening} {measure}.")
    say()
    for line in found["notes"]:
        say(line)
