"""`dvcsh images`: search a folder of photos."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from .connection import Dsn, database
from .output import Json, note, print_json, print_table, say
from .status_text import say_maintenance

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Index and search a folder of photos.")

Table = Annotated[str, typer.Option(help="The table that holds the images' vectors.")]


@app.command()
def index(
    folder: Path,
    features: Annotated[
        str | None, typer.Option(help="sift, or a network's name or folder. At first, facebook/dinov2-small.")
    ] = None,
    table: Table = "images",
    fresh: Annotated[bool, typer.Option("--fresh", help="Drop what is indexed, and start over.")] = False,
    dsn: Dsn = None,
    as_json: Json = False,
) -> None:
    """Index the images in FOLDER, labelled by subfolder. A later run handles only what changed."""
    from ..db.upkeep.maintaining import Maintenance
    from ..images import index_folder

    upkeep: list[Maintenance] = []
    with database(dsn) as db:
        changes = index_folder(db, folder, table, features=features, fresh=fresh, on_upkeep=upkeep.append)
    for path, reason in changes.skipped.items():
        note(f"Skipped {path}. {reason}")
    if as_json:
        print_json(changes._asdict())
    else:
        counts = changes._asdict() | {"skipped": len(changes.skipped)}
        say("Images: " + ", ".join(f"{count:,} {what}" for what, count in counts.items()) + ".")
        for done in upkeep:
            say_maintenance(done)


@app.command()
def search(
    photo: Path,
    k: Annotated[int, typer.Option("-k", "--k", help="How many matches.")] = 10,
    table: Table = "images",
    dsn: Dsn = None,
    as_json: Json = False,
) -> None:
    """List the indexed images most like PHOTO."""
    from ..images import Collection

    with database(dsn) as db:
        matches = Collection(db, table).search(photo, k)
    if as_json:
        print_json([match._asdict() for match in matches])
    else:
        print_table(["Image", "Label", "Distance"], matches)


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8765,
    table: Table = "images",
    dsn: Dsn = None,
) -> None:
    """Serve a search page to this machine only, at an address that holds a secret."""
    from ..images import Collection
    from ..images.page import make_server

    with database(dsn) as db, make_server(Collection(db, table), port) as server, suppress(KeyboardInterrupt):
        print(f"Open {server.url} and stop with Ctrl-C.", flush=True)
        server.serve_forever()
