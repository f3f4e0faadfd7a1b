"""LIBSVM and SVMlight text: a line holds its labels, and then index:value for each dimension that is not 0."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from ...errors import InputError
from ...limits import MAX_DIMENSIONS
from ..batches import KEY, LABEL, Batch
from ..roles import Roles, named_columns, option
from ..vector_text import NUMBER
from .input_file import InputFile
from .text import in_blocks

_ROW = re.compile(r"([-+.,\deE]+\s+)?(qid:\d+\s+)?\d+:[-+.\deE]+(\s+\d+:\S+)*", re.ASCII)
_SAMPLE_ROWS = 20
_SAME_RANGE = (
    f"Read every file of the data set with the same {option('vector')}: for 300 dimensions, that is 1:300, or 0:299 "
    "if the indices count from 0, as scikit-learn writes them."
)
_WIDTH_HINT = f"A LIBSVM file does not state its dimensions, so they end at its highest index. {_SAME_RANGE}"


def recognises(source: InputFile) -> bool:
    # LIBSVM writes a row of zeros as just its label. Such a line could be of any format, so it is not counted.
    lines = [line for _, line in islice(_rows(source), _SAMPLE_ROWS) if not NUMBER.fullmatch(line)]
    return bool(lines) and 2 * sum(bool(_ROW.fullmatch(line)) for line in lines) >= len(lines)


def read(source: InputFile) -> Iterator[Batch]:
    # The format counts from 1. A file that counts from 0 need not use that index, so its contents must not move the
    # start: two files of one data set would then be shifted against each other.
    stated = _stated_range(source)
    first, last = stated or (1, _highest_index(source))
    for numbers, table, labels, queries in _blocks(source, first, last):
        columns = {LABEL: [set(row) if len(row) > 1 else row[0] if row else None for row in labels]}
        columns |= {"qid": queries} if len(queries) else {}
        named, skipped = named_columns(columns, source.choice)
        table.resize(len(numbers), last + 1)
        yield Batch(
            table[:, first:],
            columns.get(named.get(LABEL, "")),
            columns.get(named.get(KEY, "")),
            columns={name: columns[name] for name in Roles(named, [], skipped, []).others(columns)},
            origins=Roles(named, [str(first), str(last)], skipped, []).origins,
            place=source.by_line(numbers),
            width_hint=None if stated else _WIDTH_HINT,
        )


def _stated_range(source: InputFile) -> tuple[int, int] | None:
    if source.choice.codes is not None:
        raise InputError(f"{source.path.name} is a LIBSVM file, which holds no codes.")
    if source.choice.vector in (None, "*"):
        return None
    stated = re.fullmatch(r"(\d{1,9}):(\d{1,9})", str(source.choice.vector))
    if not stated or not 0 <= int(stated[2]) - int(stated[1]) < MAX_DIMENSIONS:
        raise InputError(
            f"For a LIBSVM file, {option('vector')} takes the first and last index of at most {MAX_DIMENSIONS:,} "
            "dimensions, such as 1:300."
        )
    return int(stated[1]), int(stated[2])


def _highest_index(source: InputFile) -> int:
    return max((int(table.indices.max(initial=1)) for _, table, _, _ in _blocks(source, 1, MAX_DIMENSIONS)), default=1)


def _check_indices(source: InputFile, numbers: list[int], table: Any, first: int, last: int) -> None:
    for place in np.flatnonzero((table.indices < first) | (table.indices > last))[:1]:
        index, line = table.indices[place], source.line(numbers[np.searchsorted(table.indptr, place, "right") - 1])
        if index - first >= MAX_DIMENSIONS:
            raise InputError(f"{line} has the index {index:,}, but a vector has at most {MAX_DIMENSIONS:,} dimensions.")
        bound = f"begin at {first}" if index < first else f"end at {last}"
        raise InputError(f"{line} has the index {index}, but the dimensions {bound}.", hint=_SAME_RANGE)


def _rows(source: InputFile) -> Iterator[tuple[int, str]]:
    return ((number, text) for number, line in source.lines() if (text := line.partition("#")[0].strip()))


def _blocks(source: InputFile, first: int, last: int) -> Iterator[tuple[list[int], Any, list[Any], Any]]:
    """Each block's line numbers, sparse rows, labels and query ids. The indices must lie from `first` to `last`."""
    for numbers, lines in in_blocks(_rows(source)):
        try:
            table, labels, queries = _parse(lines)
        except (ValueError, OverflowError):
            for number, line in zip(numbers, lines, strict=True):
                try:
                    _parse([line])
                except (ValueError, OverflowError) as error:
                    raise InputError(
                        f"{source.line(number)} is not a LIBSVM row: {str(error).rstrip('.'):.120}.",
                        hint="A row is a numeric label and index:value pairs, and a comment begins with #.",
                    ) from None
            raise
        _check_indices(source, numbers, table, first, last)
        if 0 < len(queries) < len(lines):
            number = next(number for number, line in zip(numbers, lines, strict=True) if "qid:" not in line)
            raise InputError(f"{source.line(number)} has no qid, unlike other rows.")
        yield (
            numbers,
            table,
            [[int(label) if label.is_integer() else label for label in row] for row in labels],
            queries,
        )


def _parse(lines: list[str]) -> Any:
    from sklearn.datasets import load_svmlight_file

    text = io.BytesIO("\n".join(lines).encode())
    return load_svmlight_file(text, dtype=np.float32, multilabel=True, zero_based=True, query_id=True)
