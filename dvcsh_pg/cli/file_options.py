"""The options of every command that reads a file."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="CSV, TSV, text, word2vec, LIBSVM, Parquet, JSON Lines, .npy, .npz, .mat, HDF5, .fvecs or .bvecs.",
    ),
]
Bits = Annotated[int | None, typer.Option("--bits", metavar="N", help="The number of bits in a code.")]
Skip = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Leave out a column of the file. Repeatable.")]
QueryFile = Annotated[Path | None, typer.Option(metavar="PATH", help="A file of vectors, each a query.")]
QueryVector = Annotated[
    str | None, typer.Option(metavar="NUMBERS", help="Such as '[0.1, 0.2]'. With --file: the vector's columns.")
]


def _options(
    vector: Annotated[
        str | None,
        typer.Option(metavar="COLUMNS", help="The vector's column or array, or 'x*', 'a:z', 'a,b,c' or '*'."),
    ] = None,
    labels: Annotated[str | None, typer.Option(metavar="COLUMN", help="The labels. By default 'label'.")] = None,
    label_file: Annotated[Path | None, typer.Option(metavar="PATH", help="Labels in a file of their own.")] = None,
    ids: Annotated[str | None, typer.Option(metavar="COLUMN", help="The keys. By default 'id'.")] = None,
    skip: Skip = None,
    format: Annotated[str | None, typer.Option(metavar="SUFFIX", help="Such as csv. By default the file's.")] = None,
    delimiter: Annotated[str | None, typer.Option(metavar="CHAR", help="One of , ; | tab space.")] = None,
    decimal: Annotated[str | None, typer.Option(metavar="CHAR", help="The decimal mark: . or ,")] = None,
    header: Annotated[bool | None, typer.Option(help="Whether a row names the columns.", show_default=False)] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Of a text file. By default UTF-8.")] = None,
) -> None:
    """Never called: `reads_file` copies these parameters into a command."""


def reads_file(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options above to a command, which gets those that were given as `**reading`, for `files.read`."""
    own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
    added = inspect.signature(_options).parameters

    @wraps(command)
    def with_options(**given: Any) -> None:
        command(**{name: value for name, value in given.items() if name not in added or value is not None})

    with_options.__signature__ = inspect.Signature([*own, *added.values()])  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in (*own, *added.values())}
    return with_options
