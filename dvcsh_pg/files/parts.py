"""Loads many files into one table, on Dask workers."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ..db.catalog.tables import TableName, existing_table, find_table
from ..db.client.nodes import run_at
from ..db.client.steps import Operation, Query, atomic
from ..db.database import Database
from ..db.ingest.batches import KEY, Checker
from ..db.ingest.loader import ingest
from ..db.progress import progress
from ..db.workers import Workers, check_workers, connect_workers
from ..errors import InputError
from .reading import read


class _Load(NamedTuple):
    dsn: str
    table: TableName
    reading: dict[str, Any]
    may_create: bool = False


def load_parts(
    db: Database,
    table: TableName,
    parts: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    workers: Any,
    **reading: Any,
) -> int:
    """Load some files, or the Parquet files under a folder, with the options of `read`. Returns the number of rows.

    All files are checked before any is loaded. Each then commits on its own. Rows need keys, which is why a task or a
    whole load can run again and write no row twice.
    """
    check_workers(workers, db.dsn)
    paths, load = _paths(parts), _Load(db.dsn or "", table, reading)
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
        return _load_new(db, pool, load, paths) if is_new else _load(pool, load, paths)


def _paths(parts: Any) -> list[Path]:
    if not isinstance(parts, str | os.PathLike):
        paths = list(map(Path, parts))
    elif Path(parts).is_dir():
        # Writers keep unfinished and bookkeeping files under names that begin with _ or a dot.
        found = (
            path.relative_to(parts) for path in Path(parts).rglob("*") if path.suffix.lower() in (".parquet", ".pq")
        )
        paths = sorted(Path(parts, path) for path in found if not any(name[0] in "_." for name in path.parts))
    else:
        paths = [Path(parts)]
    if not paths:
        raise InputError(f"There is no Parquet file in {parts}.")
    return [path.absolute() for path in paths]


def _load_new(db: Database, pool: Workers, load: _Load, paths: list[Path]) -> int:
    """The first file makes the table, and a failure takes it away again."""
    rows = _load(pool, load._replace(may_create=True), paths[:1])
    name = run_at(load.dsn, existing_table(load.table)).sql
    try:
        rows += _load(pool, load, paths[1:])
        if repeated := rows - db.execute(f"SELECT count(*) FROM {name}")[0][0]:
            raise InputError(f"{repeated:,} rows have a key that another file has too.")
    except BaseException:
        db.execute(f"DROP TABLE {name}")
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
    try:
        for block in (block for batch in read(path, **load.reading) for block in checker.blocks(batch)):
            if KEY not in block.plain:
                raise InputError(f"{path} has no keys.", hint="Workers need them: name the column with --ids.")
            shape = frozenset(block.plain), block.n_bits, None if block.vectors is None else block.vectors.shape[1]
    except InputError as error:
        # Spark and Dask write a file for an empty partition too.
        if str(error) != f"{path} has no rows.":
            raise
    return path, shape


def _load_part(load: _Load, path: Path) -> int:
    def into_the_table() -> Operation[int]:
        if not load.may_create:
            # A running task cannot be cancelled. It must not make the table again after a failed load has dropped it.
            yield Query(f"LOCK TABLE {(yield from existing_table(load.table)).sql} IN ROW EXCLUSIVE MODE")
        return (yield from ingest(load.table, read(path, **load.reading)))

    return run_at(load.dsn, atomic(into_the_table()))
