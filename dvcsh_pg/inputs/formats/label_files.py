"""Labels that lie beside the vectors: a text file, a .npy file, or a folder with a file for each label."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from ...errors import InputError
from ..batches import LABEL, Batch, block_rows
from .arrays import decoded
from .cell_types import CellType
from .containers import npy_array
from .input_file import InputFile
from .text import in_blocks

_NUMBERS = re.compile(r"\d+([\s,;]+\d+)+[,;]?", re.ASCII)


def joined(batches: Iterator[Batch], source: InputFile) -> Iterator[Batch]:
    """Give each row of `batches` the labels in the same place of `source`."""
    with source.explained():
        labels = (_folder if source.path.is_dir() else _npy if source.path.suffix.lower() == ".npy" else _text)(source)
        rows = 0
        for batch in batches:
            if batch.labels is not None:
                raise InputError(
                    f"The vectors have labels of their own, in {batch.origins[LABEL]!r}.",
                    hint="Leave those out with --skip.",
                )
            size = np.shape(batch.codes if batch.X is None else batch.X)[0]
            part = list(islice(labels, size))
            rows += len(part)
            if len(part) < size:
                raise InputError(f"{source.path.name} has labels for {rows:,} rows, but there are more vectors.")
            given = np.array(part) if isinstance(part[0], np.ndarray) else part
            yield replace(batch, labels=given, origins={**batch.origins, LABEL: source.path.name})
        if surplus := sum(1 for _ in labels):
            raise InputError(f"{source.path.name} has labels for {rows + surplus:,} rows, but there are {rows:,}.")


def _npy(source: InputFile) -> Iterator[Any]:
    with source.path.open("rb") as file:
        array = npy_array(file, source.path.name)
        size, step = array.shape[0], block_rows(1)
        for start in range(0, size, step):
            yield from decoded(array.rows(slice(start, min(size, start + step))))


def _filled(source: InputFile) -> Iterator[tuple[int, str]]:
    return ((number, text) for number, line in source.lines() if (text := line.strip()))


def _text(source: InputFile) -> Iterator[Any]:
    """A line is a row of a 0/1 matrix, several numbers, or one label."""
    cell_type, widths, binary, numeric = CellType(LABEL, "."), set(), True, True
    for _, lines in in_blocks(_filled(source)):
        cell_type.see(lines)
        for line in set(lines):
            numeric = numeric and bool(line.isdecimal() or _NUMBERS.fullmatch(line))
            if numeric:
                widths.add(len(numbers := re.findall(r"\d+", line)))
                binary &= {*numbers} <= {"0", "1"}
    several = numeric and max(widths, default=1) > 1
    for numbers, lines in in_blocks(_filled(source)):
        if not several:
            yield from cell_type.values(lines)
            continue
        for number, line in zip(numbers, lines, strict=True):
            row = list(map(int, re.findall(r"\d+", line)))
            is_matrix = binary and max(widths) > 2
            if is_matrix and len(row) != max(widths):
                raise InputError(f"{source.line(number)} has {len(row)} fields, but other rows have {max(widths)}.")
            yield np.array(row) if is_matrix or (binary and len(widths) == 1) else set(row)


def _folder(source: InputFile) -> Iterator[set[str]]:
    """Each file, such as Labels_sky.txt, has a 0 or 1 for each row."""
    files = [replace(source, path=path) for path in sorted(source.path.glob("*.txt"))]
    if not files:
        raise InputError(f"{source.path} holds no .txt file.")
    names = [file.path.stem.removeprefix("Labels_") for file in files]
    for lines in zip_longest(*map(_filled, files)):
        for file, line in zip(files, lines, strict=True):
            if line is None:
                raise InputError(f"{file.path.name} has fewer rows than the other files in {source.path}.")
            if line[1] not in ("0", "1"):
                raise InputError(f"{file.line(line[0])} holds {line[1]!r:.80}, not 0 or 1.")
        yield {name for name, (_, flag) in zip(names, lines, strict=True) if flag == "1"}
