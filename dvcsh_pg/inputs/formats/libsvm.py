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


def recognises(source: InputFile) -> bool:
    # LIBSVM writes a row of zeros as just its label. Such a line could be of any format, so it is not counted.
    lines = [line for _, line in islice(_rows(source), _SAMPLE_ROWS) if not NUMBER.fullmatch(line)]
    return bool(lines) and 2 * sum(bool(_ROW.fullmatch(line)) for line in lines) >= len(lines)


def read(source: InputFile) -> Iterator[Batch]:
    first, last = _stated_range(source) or _found_range(source)
    for numbers, table, labels, queries in _blocks(source):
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
        )


def _stated_range(source: InputFile) -> tuple[int, int] | None:
    if source.choice.codes is not None:
        raise InputError(f"{source.path.name} is a LIBSVM file, which holds no codes.")
    if source.choice.vector in (None, "*"):
        return None
    stated = re.fullmatch(r"(\d{1,9}):(\d{1,9})", str(source.choice.vector))
    if not stated or int(stated[1]) > int(stated[2]):
        raise InputError(f"For a LIBSVM file, {option('vector')} takes the first and last index, such as 1:300.")
    return int(stated[1]), int(stated[2])


def _found_range(source: InputFile) -> tuple[int, int]:
    """LIBSVM counts from 1, and scikit-learn from 0. Only the whole file tells which, and how far."""
    first = last = 1
    for numbers, table, _, _ in _blocks(source):
        first, last = int(table.indices.min(initial=first)), int(table.indices.max(initial=last))
        if last - first >= MAX_DIMENSIONS:
            row = np.searchsorted(table.indptr, table.indices.argmax(), side="right") - 1
            raise InputError(
                f"{source.line(numbers[row])} has the index {last:,}, but a vector has at most "
                f"{MAX_DIMENSIONS:,} dimensions."
            )
    return first, last


def _rows(source: InputFile) -> Iterator[tuple[int, str]]:
    return ((number, text) for number, line in source.lines() if (text := line.partition("#")[0].strip()))


def _blocks(source: InputFile) -> Iterator[tuple[list[int], Any, list[Any], Any]]:
    """Each block's line numbers, sparse rows, labels and query ids."""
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
