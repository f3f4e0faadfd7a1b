"""Renders the SQL templates of the top-level `sql` folder."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from ... import layers, limits
from ...errors import InputError
from ...model import encoder

SQL_FOLDER = Path(__file__).parents[2] / "sql"
MAX_NAME_BYTES = 63  # PostgreSQL cuts longer names silently
MAX_KEY_BYTES = 2100  # a B-tree entry holds 2,704 bytes, and ours add the code to the key


def ident(name: str | Sequence[str]) -> str:
    """Quote a name, or the parts of a qualified one."""
    if not isinstance(name, str):
        return ".".join(map(ident, name))
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def checked_name(what: str, name: Any) -> str:
    if not isinstance(name, str) or not name or "\0" in name or len(name.encode()) > MAX_NAME_BYTES:
        raise InputError(f"The name of {what} must be text of 1 to {MAX_NAME_BYTES} bytes, not {name!r}.")
    return name


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def macros(template: str, **context: Any) -> Any:
    """A template's macros, as functions that return SQL."""
    return _environment().get_template(template).make_module(context)


@cache
def catalog() -> Any:
    return macros("queries/catalog.sql")


def migrations() -> list[str]:
    """Template i brings an index from format i to i + 1."""
    return _environment().list_templates(filter_func=lambda name: name.startswith("migrations/"))


def _body(text: str) -> str:
    """Quote a function's body with a tag that no name inside it can end."""
    tag = "body"
    while f"${tag}$" in text:
        tag += "_"
    return f"${tag}$\n{text}${tag}$"


@cache
def _our_objects(generation: int | None) -> str:
    """A pattern for "KIND name" of all that the templates create in an index's schema, or for one generation."""
    text = "".join(path.read_text() for path in SQL_FOLDER.glob("*/*.sql"))
    made = re.findall(r"CREATE (?:OR REPLACE )?(FUNCTION|TABLE|TYPE|VIEW) {{ (?:s }}\.(\w+)|g\.(\w+))", text)
    names = {f"{kind} {name or table + '_'}" for kind, name, table in made}
    names |= {r"(VIEW|FOREIGN TABLE) shard_\d+_(by_code|by_key|once)_", r"FOREIGN TABLE shard_\d+_rows"}
    numbered = [name + (str(generation) if generation else r"\d+") for name in names if name.endswith("_")]
    lasting = [r"SEQUENCE pending_\d+_entry_seq", *(name for name in names if not name.endswith("_"))]
    return f"^({'|'.join(sorted(numbered if generation else numbered + lasting))})$"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(SQL_FOLDER),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(ident=ident, literal=literal, body=_body)
    environment.globals.update(
        our_objects=_our_objects,
        EXPONENT_LIMIT=layers.EXPONENT_LIMIT,
        MAX_WEIGHT=encoder.MAX_WEIGHT,
        DEPTHS=limits.DEPTHS,
        MAX_K=limits.MAX_K,
        MAX_KEY_BYTES=MAX_KEY_BYTES,
        MAX_BATCH=limits.MAX_BATCH,
        MAX_BATCH_HITS=limits.MAX_BATCH_HITS,
    )
    return environment
