"""Results go to standard output, as tables for people or as JSON. Everything else goes to standard error."""

import json
import shutil
import sys
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]


def plain(value: Any) -> str:
    """`value` as text that a terminal only shows: control characters are spelt out."""
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(line: str = "") -> None:
    print(plain(line), flush=True)


def note(line: str) -> None:
    print(plain(line), file=sys.stderr)


def print_json(value: Any) -> None:
    """One document on one line. Values that JSON lacks, such as UUIDs and dates, become strings."""
    print(json.dumps(value, default=lambda odd: "\\x" + odd.hex() if isinstance(odd, bytes) else str(odd)), flush=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """No cell is cut short, and none is read as markup."""
    from rich.cells import cell_len

    rows = list(rows)
    numeric = [all(isinstance(row[place], Real | None) for row in rows) for place in range(len(headers))]
    lines = [list(map(_cell, row)) for row in ([headers, *rows] if any(headers) else rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    if sys.stdout.isatty() and sum(widths) + 2 * len(widths) > shutil.get_terminal_size().columns:
        _print_folded(headers, rows, numeric)
        return
    # rich takes a quarter of a millisecond for each row.
    for line in lines:
        paddings = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = zip(line, paddings, numeric, strict=True)
        print("  ".join(padding + cell if is_number else cell + padding for cell, padding, is_number in cells))


def _print_folded(headers: Sequence[str], rows: Iterable[Sequence[Any]], numeric: Sequence[bool]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(Text(plain(header)), justify="right" if is_number else "left", overflow="fold")
        for header, is_number in zip(headers, numeric, strict=True)
    ]
    table = Table(*columns, box=None, pad_edge=False, show_header=any(headers))
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    Console().print(table)


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.7g}" if isinstance(value, float) else plain(value)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
