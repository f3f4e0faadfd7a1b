"""Loads many files into one table, on Dask workers."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import InputError
from ...inputs.batches import KEY, Checker, EmptyFileError, FileReader
from ..catalog.tables import TableName, existing_table, find_table
from ..catalog.templates import sql
from ..client.nodes import run_at
from ..client.steps import Operation, Query, atomic, run, value
from ..progress import progress
from ..workers import Workers, check_workers, connect_workers
from .loader import ingest


class _Load(NamedTuple):
    dsn: str
    table: TableName
    read: FileReader
    may_create: bool = False


def load_parts(dsn: str | None, table: TableName, paths: list[Path], read: FileReader, workers: Any) -> int:
    """Check every file, and then load each in a transaction of its own. Returns the number of rows."""
    check_workers(workers, dsn)
    load = _Load(dsn or "", table, read)
    is_new = run_at(load.dsn, find_table(table)) is None
    with connect_workers(workers) as pool:
        with progress("Checking", len(paths)) as advance:
            shape_of = {}
            for path, shape in pool.map(_check, load, paths):
                shape_of[path] = shape
                advance(1)
        if not (paths := [path for path in paths if shape_of[path]]):
            raise InputError("There is nothing to load: no file has rows.")
        shapes = {shape_of[path]: path for path in reversed(paths)}
        if len(shapes) > 1:
            first, second = sorted(shapes.values())[:2]
            raise InputError(f"{first} and {second} differ in their columns or in the width of their vectors.")
        return _load_new(pool, load, paths) if is_new else _load(pool, load, paths)


def _load_new(pool: Workers, load: _Load, paths: list[Path]) -> int:
    """The first file makes the table, and a failure takes it away again."""
    rows = _load(pool, load._replace(may_create=True), paths[:1])
    name = run_at(load.dsn, existing_table(load.table)).sql
    try:
        rows += _load(pool, load, paths[1:])
        if repeated := rows - run_at(load.dsn, value(f"SELECT count(*) FROM {name}")):
            raise InputError(f"{repeated:,} rows have a key that another file has too.")
    except BaseException:
        run_at(load.dsn, run(Query(f"DROP TABLE {name}")))
        raise
    return rows


def _load(pool: Workers, load: _Load, paths: list[Path]) -> int:
    rows = 0
    with progress("Loading", len(paths)) as advance:
        for count in pool.map(_load_part, load, paths):
            rows += count
            advance(1)
    return rows


def _check(load: _Load, path: Path) -> tuple[Path, Any]:
    checker, shape = Checker(), None
    with suppress(EmptyFileError):  # Spark and Dask write a file for an empty partition too
        for block in (block for batch in load.read(path) for block in checker.blocks(batch)):
            if KEY not in block.plain:
                raise InputError(f"{path} has no keys.", hint="Workers need them: name the column with --ids.")
            shape = frozenset(block.plain), block.n_bits, None if block.vectors is None else block.vectors.shape[1]
    return path, shape


def _load_part(load: _Load, path: Path) -> int:
    def into_the_table() -> Operation[int]:
        if not load.may_create:
            # A running task cannot be cancelled. It must not make the table again after a failed load has dropped it.
            yield Query(sql("ingest.lock", table=(yield from existing_table(load.table)).sql))
        return (yield from ingest(load.table, load.read(path)))

    return run_at(load.dsn, atomic(into_the_table()))
