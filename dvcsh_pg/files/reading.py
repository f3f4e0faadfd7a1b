"""Chooses the reader for a file."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..inputs.batches import LABEL, Batch, Checker, EmptyFileError
from ..inputs.formats import containers, delimited, label_files, libsvm, matlab, records
from ..inputs.formats.input_file import COMPRESSIONS, InputFile
from ..inputs.roles import Choice
from ..vectors import Floats


def _text(source: InputFile) -> Iterator[Batch]:
    yield from (libsvm if libsvm.recognises(source) else delimited).read(source)


FORMATS: dict[str, Callable[[InputFile], Iterator[Batch]]] = {
    ".npy": containers.npy,
    ".npz": containers.npz,
    ".mat": matlab.read,
    **dict.fromkeys((".h5", ".hdf5"), containers.hdf5),
    **dict.fromkeys((".fvecs", ".bvecs", ".ivecs"), containers.vecs),
    **dict.fromkeys((".parquet", ".pq"), records.parquet),
    **dict.fromkeys((".jsonl", ".ndjson"), records.json_lines),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat", ".vec", ".word2vec", ".glove"), _text),
    **dict.fromkeys((".libsvm", ".svm", ".svmlight"), libsvm.read),
}


def read(
    path: str | os.PathLike[str],
    *,
    vector: str | Sequence[str] | None = None,
    labels: str | None = None,
    ids: str | None = None,
    codes: str | None = None,
    n_bits: int | None = None,
    skip: Sequence[str] = (),
    label_file: str | os.PathLike[str] | None = None,
    format: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str = "utf-8-sig",
) -> Iterator[Batch]:
    """Stream a file as batches, for `db.ingest(table, read(path))`.

    `vector`, `labels`, `ids`, `codes` and `skip` name columns or arrays. `format` stands in for the suffix. An error
    counts the lines of a text file from 1, and the rows of a binary one from 0.

    Columns of text
    ---------------
    - The `delimiter` is a comma, a semicolon, a tab, | or white space, and the `decimal` mark a point or a comma.
      Thousands separators are not read.
    - Titles above the `header` and empty rows are skipped. A row of units or of totals is an error.
    - A vector in one cell needs brackets or quotes only if its separator is the delimiter too.
    - All cells of a column decide its type: bigint, numeric, double precision, boolean, or an ISO date or time.
      Anything else stays text, such as 01234 or $9.50. Keys and labels are bigint or text.
    - NA, NaN, null and the like are NULL, except in a column of text.
    - Codes are 0/1 strings, hex or decimal integers. Only the first kind is recognised without `codes`.

    Other formats
    -------------
    - Word vectors: a first line with the numbers of words and dimensions is checked. Without it, the words are the
      keys only if the first rows repeat none, and otherwise they come along as column 1.
    - LIBSVM: the dimensions run from index 1 to the highest in the file, unless `vector` is a range such as "1:300" or
      "0:299". An index outside them is an error, as 0 is by default. A qid comes along.
    - Parquet: a pandas index with no name comes along as index_level_0, unless it holds numbers.
    - Named arrays: among several matrices, the vectors are x, train, data, fea, fts, embedding or the like. The labels
      may also be called y, gnd or target. Other arrays come along if they have a value or a list of values a row.
    - Whatever else has an entry for each row is an error unless `skip` lists it: a further sparse matrix, an array of
      three or more axes, a MATLAB struct, or an HDF5 attribute, which is named as in "x@ids". So is what may have one:
      a MATLAB string array, categorical, table or other object, a link to another HDF5 file, or a pickled object.
    - A MATLAB file has a sample a row or a column, and the labels or keys tell which. Without them it is a row, and a
      variable that fits only the columns is an error.
    - Sparse matrices, arrays in Fortran order and MATLAB files before version 7.3 are read into memory whole.

    A `label_file` has a line for each vector, with one label, several whole numbers, or a row of 0 and 1. It may also
    be a .npy file, or a folder of files such as Labels_sky.txt with a 0 or 1 on each line.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a regular file." if path.exists() else f"There is no file {path}.")
    unpacked = Path(path.stem) if path.suffix.lower() in COMPRESSIONS else path
    suffix = "." + format.lower().lstrip(".") if format else unpacked.suffix.lower()
    if suffix not in FORMATS:
        raise InputError(
            f"The format of {path.name} is not known.", hint=f"Give --format with one of {', '.join(FORMATS)}."
        )
    if labels is not None and label_file is not None:
        raise InputError("The labels come from a column or from a file, not from both.")
    choice = Choice(vector, ids, labels, codes, n_bits, [skip] if isinstance(skip, str) else skip)
    source = InputFile(path, suffix, choice, encoding, delimiter, decimal, header, label_file is not None)
    batches = _one_ahead(source, FORMATS[suffix](source))
    return label_files.joined(batches, replace(source, path=Path(label_file))) if label_file else batches


def read_arrays(path: str | os.PathLike[str], **options: Any) -> tuple[Floats, list[Any] | None]:
    """A whole file in memory, with the options of `read`.

    Returns the vectors, and for each row a label, a set of labels or None. A file without labels gives None.
    """
    checker = Checker()
    parts, labels = [], []
    for batch in read(path, **options):
        for block in checker.blocks(replace(batch, columns=None)):
            if block.vectors is None:
                raise InputError(f"{path} holds no vectors.")
            parts.append(block.vectors)
            given = block.plain.get(LABEL, [None] * len(block))
            labels += given.tolist() if isinstance(given, np.ndarray) else given
    known = any(label is not None for label in labels)
    return np.concatenate(parts), [set(row) if isinstance(row, list) else row for row in labels] if known else None


def _one_ahead(source: InputFile, batches: Iterator[Batch]) -> Iterator[Batch]:
    """Reads the next batch while the caller works on this one."""
    reader = ThreadPoolExecutor(1)
    try:
        with source.explained():
            if (batch := reader.submit(next, batches, None).result()) is None:
                raise EmptyFileError(f"{source.path} has no rows.")
            while batch is not None:
                coming = reader.submit(next, batches, None)
                yield batch
                batch = coming.result()
    finally:
        # The garbage collector may close an abandoned reading while a thread starts, and a join there would deadlock.
        reader.shutdown(wait=False)
