"""Keeps Alembic's autogenerate away from the schemas of indexes."""

from functools import cache
from typing import Any

from sqlalchemy import Connection

from ..db.catalog import stored
from .code import Code
from .drivers import Driver


def alembic_options(connection: Connection) -> dict[str, Any]:
    """`include_name` and `render_item`, for `context.configure` in env.py."""

    # Asked only while comparing: a query before a migration would begin a transaction that Alembic never commits.
    @cache
    def index_schemas() -> set[str]:
        return {found.name for found in Driver(connection).run(stored.find_schemas()) if found.is_index}

    def include_name(name: str | None, kind: str, parent_names: Any) -> bool:
        return kind != "schema" or name not in index_schemas()

    def render_item(kind: str, item: Any, context: Any) -> str | bool:
        if kind != "type" or not isinstance(item, Code):
            return False
        context.imports.add("from dvcsh_pg.sqlalchemy import Code")
        return f"Code({item.n_bits})"

    return {"include_name": include_name, "render_item": render_item}
