"""Brings an index's tables to the present format, by the frozen scripts of sql/migrations."""

import json
from typing import Any

from ..catalog import stored
from ..catalog.definition import FORMAT_VERSION
from ..catalog.stored import Schema
from ..catalog.templates import SQL_FOLDER
from ..client.steps import Operation, Query, run, with_settings


def version(name: str) -> Operation[int]:
    schema = yield from stored.find_index(name, to_maintain=True)
    # Another session may be about to drop the table that holds a definition of format 1.
    return 1 if schema.is_format_1 else (yield from stored.read_format(schema))[0]


def migrate(
    schema: Schema, generation: int | None = None, first_shard: dict[str, Any] | None = None
) -> Operation[None]:
    """Apply the migrations that an index lacks, inside a transaction. Its functions have to be renewed afterwards.

    A shard is told which `generation` its coordinator searches, and a coordinator the definition of its `first_shard`.
    """
    shard = json.dumps(first_shard) if first_shard else ""
    return _apply(schema, {"dvcsh.generation": "" if generation is None else str(generation), "dvcsh.shard": shard})


def drop_outdated(schema: Schema) -> Operation[None]:
    """Remove the objects that only older formats have. This copies nothing, and works on a damaged index too."""
    return _apply(schema, {"dvcsh.dropping": "on"})


def _apply(schema: Schema, settings: dict[str, str]) -> Operation[None]:
    settings = {**settings, "dvcsh.index": schema.name, "search_path": "pg_catalog, pg_temp", "role": schema.owner}
    for target in range((yield from version(schema.name)) + 1, FORMAT_VERSION + 1):
        [path] = SQL_FOLDER.glob(f"migrations/{target:04}_*.sql")
        yield from with_settings(run(Query(path.read_text())), settings)
