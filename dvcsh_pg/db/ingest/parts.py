"""Loads many files into one table, on Dask workers."""

from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...inputs.batches import KEY, Block, Checker, EmptyFileError, FileReader
from ..catalog.tables import Table, TableName, existing_table, find_table
from ..catalog.templates import sql
from ..client.nodes import run_at
from ..client.steps import Operation, Query, atomic, run, value
from ..progress import progress
from ..workers import Workers, check_workers, connect_workers
from .copying import plain_texts
from .destination import Destination
from .loader import ingest


class _Load(NamedTuple):
    dsn: str
    table: TableName
    read: FileReader
    existing: Table | None
    may_create: bool = False


def load_parts(dsn: str | None, table: TableName, paths: list[Path], read: FileReader, workers: Any) -> int:
    """Check every file, and then load each in a transaction of its own. Returns the number of rows."""
    check_workers(workers, dsn)
    load = _Load(dsn or "", table, read, run_at(dsn or "", find_table(table)))
    with connect_workers(workers) as pool:
        with progress("Checking", len(paths)) as advance:
            shape_of, digests_of = {}, {}
            for path, shape, digests in pool.map(_check, load, paths):
                shape_of[path], digests_of[path] = shape, digests
                advance(1)
        if not (paths := [path for path in paths if shape_of[path]]):
            raise InputError("There is nothing to load: no file has rows.")
        shapes = {shape_of[path]: path for path in reversed(paths)}
        if len(shapes) > 1:
            first, second = sorted(shapes.values())[:2]
            raise InputError(f"{first} and {second} differ in their columns or in the width of their vectors.")
        if load.existing is None:
            return _load_new(pool, load, paths)
        _require_distinct_keys(load, {path: digests_of[path] for path in paths})
        return _load(pool, load, paths)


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


def _check(load: _Load, path: Path) -> tuple[Path, Any, Any]:
    """A file's shape, and for an existing table a digest of each of its keys."""
    checker, shape, digests = Checker(), None, bytearray()
    with suppress(EmptyFileError):  # Spark and Dask write a file for an empty partition too
        for block in (block for batch in load.read(path) for block in checker.blocks(batch)):
            if KEY not in block.plain:
                raise InputError(f"{path} has no keys.", hint="Workers need them: name the column with --ids.")
            shape = frozenset(block.plain), block.n_bits, None if block.vectors is None else block.vectors.shape[1]
            digests += b"".join(map(_digest, _keys(load, block)))
    return path, shape, np.frombuffer(digests, np.uint64)


def _keys(load: _Load, block: Block) -> list[str]:
    """The rows' keys in the existing table, where they may have several columns."""
    if load.existing is None:
        return []
    columns = Destination(load.existing, {}).key_columns(block)
    texts = [plain_texts(block.plain[name], column) for name, column in columns.items()]
    return [repr(key)[1:-1].rstrip(",") for key in zip(*texts, strict=True)]


def _digest(key: str) -> bytes:
    return blake2b(key.encode(), digest_size=8).digest()


def _require_distinct_keys(load: _Load, digests_of: dict[Path, Any]) -> None:
    """Whichever row came last would replace the other. Equal digests only tell which files to read again."""
    digests = np.concatenate(list(digests_of.values()))
    digests.sort()
    for digest in np.unique(digests[1:][digests[1:] == digests[:-1]]):
        first_in: dict[str, Path] = {}
        for path in (path for path, own in digests_of.items() if digest in own):
            checker = Checker()
            for key in (
                key for batch in load.read(path) for block in checker.blocks(batch) for key in _keys(load, block)
            ):
                if key in first_in:
                    raise InputError(f"The key {key:.200} occurs in {first_in[key]} and again in {path}.")
                if _digest(key) == digest.tobytes():
                    first_in[key] = path


def _load_part(load: _Load, path: Path) -> int:
    def into_the_table() -> Operation[int]:
        if not load.may_create:
            # A running task cannot be cancelled. It must not make the table again after a failed load has dropped it.
            yield Query(sql("ingest.lock", table=(yield from existing_table(load.table)).sql))
        return (yield from ingest(load.table, load.read(path)))

    return run_at(load.dsn, atomic(into_the_table()))
