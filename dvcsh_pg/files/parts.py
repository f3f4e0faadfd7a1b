"""Loads many files into one table, on Dask workers."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

from ..errors import InputError
from ..inputs.batches import FileReader
from .folder_columns import PartReader


class _Database(Protocol):
    def _load_parts(self, table: str | tuple[str, str], paths: list[Path], read: FileReader, workers: Any) -> int: ...


def load_parts(
    db: _Database,
    table: str | tuple[str, str],
    parts: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    workers: Any,
    **reading: Any,
) -> int:
    """Load some files, or the Parquet files under a folder, with the options of `read`. Returns the number of rows.

    All files are checked before any is loaded. Each then commits on its own. Rows need keys, which is why a task or a
    whole load can run again and write no row twice. Folders with names such as shop=7 give columns.
    """
    paths = _paths(parts)
    return db._load_parts(table, paths, PartReader(paths, reading), workers)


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
