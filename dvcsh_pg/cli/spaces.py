"""`dvcsh space ...`: query spaces."""

from typing import Annotated

import typer

from .connection import Dsn, database
from .indexes import Name
from .output import Json, print_json, print_table, say
from .status_text import space_summary

app = typer.Typer(help="Learn to search by vectors of another kind, such as text for photos.", no_args_is_help=True)

SpaceName = Annotated[str, typer.Argument(metavar="SPACE")]


@app.command()
def learn(
    name: Name,
    space: SpaceName,
    examples: Annotated[str, typer.Option(metavar="NAME", help="A table or view (query, id[, weight]).")],
    dsn: Dsn = None,
    as_json: Json = False,
) -> None:
    """Learn a space, or replace it, from queries and the rows that they should find."""
    with database(dsn) as db:
        learned = db.index(name).learn_space(space, examples)
    print_json(vars(learned)) if as_json else say(f"Learned {space}: {space_summary(learned)}.")


@app.command("list")
def list_(name: Name, dsn: Dsn = None, as_json: Json = False) -> None:
    """List the spaces of an index."""
    with database(dsn) as db:
        spaces = db.index(name).spaces()
    if as_json:
        print_json(list(map(vars, spaces)))
    elif spaces:
        print_table(["", ""], [(space.name, space_summary(space)) for space in spaces])
    else:
        say(f"{name} has no query space. Make one with: dvcsh space learn")


@app.command()
def drop(name: Name, space: SpaceName, dsn: Dsn = None, as_json: Json = False) -> None:
    """Remove a space. Its table of examples stays as it is."""
    with database(dsn) as db:
        db.index(name).drop_space(space)
    print_json({"index": name, "dropped": space}) if as_json else say(f"Dropped space {space} of {name}.")
