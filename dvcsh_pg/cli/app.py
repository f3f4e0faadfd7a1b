"""The list of commands, and how the program ends."""

import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import typer

from ..errors import Error
from . import (
    comparing,
    demo,
    evaluate,
    images,
    indexes,
    loading,
    models,
    predicting,
    searching,
    server,
    spaces,
    syncing,
)
from .connection import Dsn, without_passwords
from .output import note

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def _root(dsn: Dsn = None) -> None:
    """Learned binary codes and Hamming search on PostgreSQL. Start with: dvcsh demo"""
    if dsn:
        os.environ["DVCSH_DSN"] = dsn  # the default of each command's own --dsn


app.command()(demo.demo)
app.command()(loading.ingest)
app.add_typer(indexes.app, name="index")
app.add_typer(spaces.app, name="space")
app.command()(searching.search)
app.command()(searching.duplicates)
app.command()(predicting.predict)
app.command()(predicting.novelty)
app.command()(models.train)
app.command()(models.encode)
app.command()(evaluate.evaluate)
app.command()(comparing.compare)
app.command()(syncing.maintain)
app.command()(syncing.sync)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(server.psql)
app.command()(server.sql)
app.command()(server.upgrade)
app.add_typer(images.app, name="images")


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. A failure is one line on standard error, with status 1, or 2 for wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a key may not fit the terminal's encoding
    try:
        status = app(arguments, prog_name="dvcsh", standalone_mode=False)
    except typer.TyperException as error:
        message = error.format_message()
        if not message.startswith("Usage:"):
            _fail(f"{message.rstrip('.')}. See --help.", error.exit_code)
        print(message, file=sys.stderr)
        status = error.exit_code
    except typer.Abort:
        _fail("Cancelled.")
    except (Error, OSError) as error:
        _fail(str(error))
    sys.exit(status or 0)


def _fail(message: str, status: int = 1) -> NoReturn:
    note("Error: " + " ".join(without_passwords(message).splitlines()))
    sys.exit(status)
