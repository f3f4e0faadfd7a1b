"""Parquet and JSON Lines, whose values have types of their own."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ...errors import InputError
from ...extras import require
from ..batches import Batch, block_rows
from ..frames import Frame, Splitter, from_arrow
from .input_file import InputFile
from .text import column_names, in_blocks

_INDEX = "__index_level_"


def parquet(source: InputFile) -> Iterator[Batch]:
    return Splitter(source.choice).batches(_parquet_frames(source))


def json_lines(source: InputFile) -> Iterator[Batch]:
    return Splitter(source.choice).batches(_json_frames(source))


def _parquet_frames(source: InputFile) -> Iterator[Frame]:
    types = require("pyarrow.types", "files")
    # Without these options, a whole row group is read at once.
    with require("pyarrow.parquet", "files").ParquetFile(source.path, buffer_size=1 << 16, pre_buffer=False) as file:
        about = file.metadata
        if not about.num_rows:
            return
        group = max(map(about.row_group, range(about.num_row_groups)), key=lambda group: group.num_rows)
        width = sum(group.column(place).num_values for place in range(group.num_columns)) // group.num_rows
        # pandas keeps an index that has no name under such a name. One of numbers only counts the rows.
        numeric = {c.name for c in file.schema_arrow if types.is_integer(c.type) or types.is_floating(c.type)}
        kept = [name for name in file.schema_arrow.names if not (name.startswith(_INDEX) and name in numeric)]
        names = column_names(name.strip("_") if name.startswith(_INDEX) else name for name in kept)
        start = 0
        for batch in file.iter_batches(block_rows(2 * width), columns=kept, use_threads=False):
            frame = from_arrow(batch.rename_columns(names))
            yield replace(frame, place=source.by_row(start))
            start += len(batch)


def _json_frames(source: InputFile) -> Iterator[Frame]:
    names = dict.fromkeys(_label_key(source))
    for numbers, lines in in_blocks((number, line) for number, line in source.lines() if not line.isspace()):
        rows = [_json_row(line, source.line(number)) for number, line in zip(numbers, lines, strict=True)]
        names |= dict.fromkeys(name for row in rows for name in row)
        yield Frame({name: [row.get(name) for row in rows] for name in names}, source.by_line(numbers))


def _label_key(source: InputFile) -> Iterable[str]:
    """The JSON key that holds the labels. The whole file is searched, since the first rows may be unlabelled."""
    wanted = {source.choice.labels.lower()} if source.choice.labels else {"label", "labels"}
    for number, line in source.lines():
        mentioned = any(f'"{name}"' in line.lower() for name in wanted)
        if mentioned and (found := wanted & _json_row(line, source.line(number)).keys()):
            return sorted(found)
    return []


def _json_row(line: str, place: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} is not JSON: {getattr(error, 'msg', error)}.") from None
    if isinstance(row, list):
        return {"embedding": row}
    if not isinstance(row, dict):
        raise InputError(f"{place} holds neither an object nor a list.")
    folded = {name.strip().lower(): value for name, value in row.items()}
    if len(folded) < len(row):
        raise InputError(f"{place} has two keys that differ only in letter case.")
    return folded
