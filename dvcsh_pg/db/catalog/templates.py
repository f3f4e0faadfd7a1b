"""Renders the files of the top-level `sql` folder. Its README says how they are written."""

import re
from collections.abc import Iterable, MutableMapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from ... import layers, limits
from ...errors import InputError
from . import votes

SQL_FOLDER = Path(__file__).parents[2] / "sql"
MAX_NAME_BYTES = 63  # PostgreSQL cuts longer names silently
MAX_KEY_BYTES = 2100  # a B-tree entry holds 2,704 bytes, and ours add the code to the key
MAX_COPIED_BYTES = 2000  # for the key and the copied columns together

_PLACEHOLDERS = {
    r"\bix\.(?=\w)": "{{ schema }}.",
    r"\bpgvector\.(?=\S)": "{{ pgvector }}.",
    r"(?<=\w)_x(?=\b|_)": "_{{ slot }}",
}
# What could end a dollar quote, a string, a comment or a format's text that a name stands in.
_AWKWARD = re.compile(r"[\x00-\x1f$'%\\]")


def ident(name: str | Sequence[str]) -> str:
    """Quote a name, or the parts of a qualified one."""
    if not isinstance(name, str):
        return ".".join(map(ident, name))
    return '"' + name.replace('"', '""') + '"'


def inert_ident(name: str | Sequence[str]) -> str:
    """Quote a name so that it is also safe inside a function's body, a string or a comment."""
    if not isinstance(name, str):
        return ".".join(map(inert_ident, name))
    escaped = _AWKWARD.sub(lambda found: f"\\{ord(found[0]):04X}", name)
    return ident(name) if escaped == name else "U&" + ident(escaped)


def literal(text: str) -> str:
    """Quote text so that it is also safe inside a function's body."""
    quoted = "'" + text.replace("'", "''") + "'"
    return "E" + quoted.replace("\\", "\\\\").replace("$", "\\x24") if "\\" in text or "$" in text else quoted


def checked_name(what: str, name: Any) -> str:
    if not isinstance(name, str) or not name or "\0" in name or len(name.encode()) > MAX_NAME_BYTES:
        raise InputError(f"The name of {what} must be text of 1 to {MAX_NAME_BYTES} bytes, not {name!r:.100}.")
    return name


def script(path: str, /, **context: Any) -> str:
    """A whole file, such as "index/tables"."""
    return _environment().get_template(f"{path}.sql").render(context)


def sql(query: str, /, **context: Any) -> str:
    """One named query. "queue.claim" is in queries/queue.sql, and "layouts/queries.centres" in that file."""
    file, _, name = query.rpartition(".")
    path = file if "/" in file else f"queries/{file}"
    return _environment().get_template(f"{path}.sql#{name}").render(context).strip()


def _source(template: str) -> str:
    path, _, name = template.partition("#")
    text = (SQL_FOLDER / path).read_text()
    if name:
        section = re.split(r"(?m)^-- name: ", text.partition(f"-- name: {name}\n")[2])[0]
        text = re.sub(r"(?m)^--.*\n", "", section)
        if not text:
            raise jinja2.TemplateNotFound(template)
    for placeholder, expression in _PLACEHOLDERS.items():
        text = re.sub(placeholder, expression, text)
    return text


@jinja2.pass_context
def _own_name(context: Any, name: str) -> str:
    """The full name of an object in the index's schema, as a literal for to_regclass and its kin."""
    return literal(ident(context["name"]) + "." + name)


@jinja2.pass_context
def _own(context: Any, name: str, kind: str = "regclass") -> str:
    """The oid of an object in the index's schema."""
    return f"{_own_name(context, name)}::{kind}"


def _array(values: Iterable[Any]) -> str:
    return "{" + ", ".join(map(str, values)) + "}"


class _Environment(jinja2.Environment):
    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        """Every rendering copies these. Jinja's own ChainMap makes that half of the cost of a short statement."""
        return {**self.globals, **(d or {})}


@cache
def _environment() -> jinja2.Environment:
    environment = _Environment(
        loader=jinja2.FunctionLoader(_source),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        cache_size=-1,
    )
    environment.filters.update(
        ident=inert_ident, quoted=ident, literal=literal, own=_own, own_name=_own_name, array=_array
    )
    environment.globals.update(
        EXPONENT_LIMIT=layers.EXPONENT_LIMIT,
        votes=votes,
        BEAM=limits.BEAM,
        WIDE_BEAM=limits.WIDE_BEAM,
        NARROWED_LEAVES=limits.NARROWED_LEAVES,
        THINNING=limits.THINNING,
        MATCHES_A_RESULT=limits.MATCHES_A_RESULT,
        ENOUGH_LEAVES=limits.ENOUGH_LEAVES,
        LEAF_COST=limits.LEAF_COST,
        DEPTHS=limits.DEPTHS,
        MAX_DIMENSIONS=limits.MAX_DIMENSIONS,
        PLANNED_LIMITS=limits.PLANNED_LIMITS,
        WORTH_SCALE=limits.WORTH_SCALE,
        MAX_K=limits.MAX_K,
        MAX_FILTER_DEPTH=limits.MAX_FILTER_DEPTH,
        MAX_KEY_BYTES=MAX_KEY_BYTES,
        MAX_COPIED_BYTES=MAX_COPIED_BYTES,
        MAX_BATCH=limits.MAX_BATCH,
        MAX_BATCH_HITS=limits.MAX_BATCH_HITS,
    )
    return environment
