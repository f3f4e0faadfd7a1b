"""Brings an index's tables to the present format, by the frozen scripts of sql/migrations."""

from ..catalog import stored
from ..catalog.definition import FORMAT_VERSION
from ..catalog.stored import Schema
from ..catalog.templates import SQL_FOLDER
from ..client.steps import Operation, Query, run, with_settings


def migrate(schema: Schema) -> Operation[bool]:
    """Apply the migrations that an index lacks, inside a transaction. Its functions have to be renewed afterwards."""
    version, _ = yield from stored.read_format(schema)
    for target in range(version + 1, FORMAT_VERSION + 1):
        [path] = SQL_FOLDER.glob(f"migrations/{target:04}_*.sql")
        yield from with_settings(run(Query(path.read_text())), {"dvcsh.index": schema.name, "role": schema.owner})
    return version < FORMAT_VERSION
