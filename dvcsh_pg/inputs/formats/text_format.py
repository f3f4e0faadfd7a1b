"""Finds a text table's header and decimal mark from its first rows."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from ...errors import InputError
from ..kinds import is_hash, is_vector_name, refined
from ..roles import Kind, option
from ..vector_text import NUMBER, listed_numbers
from .cell_types import MISSING
from .delimiters import cell_kind, find_delimiter, holds_data, usual_width
from .fields import SPACES, WHITE_SPACE, cells, records, word_and_numbers
from .input_file import InputFile
from .text import column_names

_SAMPLE_ROWS = 100
_MIN_SAMPLE_ROWS = 20
_SAMPLE_CHARACTERS = 1 << 18
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_MAYBE_DECIMAL_PAIRS = re.compile(r"-?\d,\d+(,-?\d,\d+)+")
_COUNT_LINE = re.compile(r"\s*(\d{1,18})\s+(\d{1,5})\s*", re.ASCII)

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class TextFormat:
    delimiter: str
    decimal: str
    has_header: bool
    first_line: int
    # Without a header, the columns are called 1, 2, ...
    kinds: dict[str, Kind]
    # Whether each row is a word and its vector, as word2vec and GloVe write them.
    has_words: bool = False
    # The number of rows that word2vec's first line states.
    stated_rows: int | None = None

    def cells(self, record: str) -> list[str]:
        return word_and_numbers(record, len(self.kinds) - 1) if self.has_words else cells(record, self.delimiter)


def detect(source: InputFile) -> TextFormat | None:
    """None for a file without rows."""
    if source.decimal not in (None, ".", ","):
        raise InputError("The decimal mark must be . or a comma.")
    delimiter = find_delimiter(source)
    if word2vec := _word2vec(source):
        return word2vec
    # NumPy puts "# " before a header.
    rows = [(n, cells(text.removeprefix("# "), delimiter)) for n, text in _sample(records(source, delimiter))]
    if not rows:
        return None
    width = usual_width(row for _, row in rows)
    start = _start(rows, width)
    (number, first), body = rows[start], [row for row in rows[start + 1 :] if len(row[1]) == width]
    has_header = _is_header(source, rows[start], body) if source.header is None else source.header
    if len(first) != width and (len(first) > width or any(any(row[len(first) :]) for _, row in body)):
        raise InputError(f"{source.line(number)} has {len(first):,} fields, but most rows have {width:,}.")
    if not has_header:
        body = [rows[start], *body]
    elif start + 1 == len(rows):
        return None
    names = column_names([*first, *[""] * width][:width]) if has_header else [str(n + 1) for n in range(width)]
    columns = {name: _column(body, place) for place, name in enumerate(names)}
    kinds = refined({name: _column_kind(column, source.decimal) for name, column in columns.items()}, columns)
    decimal = source.decimal or _decimal(source, body, kinds, delimiter)
    has_words = delimiter in (WHITE_SPACE, SPACES) and not has_header and _is_glove(kinds, [row[0] for _, row in body])
    return TextFormat(delimiter, decimal, has_header, rows[start + has_header][0], kinds, has_words)


def _word2vec(source: InputFile) -> TextFormat | None:
    """Such a file begins with its numbers of words and of dimensions."""
    lines = records(source, WHITE_SPACE)
    first = next((line for _, line in islice(lines, _MIN_SAMPLE_ROWS) if holds_data(line.split())), "")
    if source.header or not (stated := _COUNT_LINE.fullmatch(first)) or not (body := _sample(lines)):
        return None
    count, dimensions = map(int, stated.groups())
    rows = [(number, line.split()) for number, line in body]
    if dimensions < 2 or usual_width(row for _, row in rows) != dimensions + 1:
        return None
    kinds: dict[str, Kind] = {str(n + 1): "number" if n else "other" for n in range(dimensions + 1)}
    decimal = source.decimal or _decimal(source, rows, kinds, WHITE_SPACE)
    return TextFormat(WHITE_SPACE, decimal, False, rows[0][0], kinds, has_words=True, stated_rows=count)


def _is_glove(kinds: dict[str, Kind], words: list[str]) -> bool:
    """Text before the numbers is a vocabulary unless it repeats, as labels do."""
    first, *rest = kinds.values()
    return first == "other" and len(rest) > 1 and set(rest) == {"number"} and len(set(words)) == len(words)


def _sample(lines: Iterator[tuple[int, str]]) -> list[tuple[int, str]]:
    sample, size = [], 0
    for number, line in lines:
        sample.append((number, line))
        size += len(line)
        if len(sample) >= (_SAMPLE_ROWS if size < _SAMPLE_CHARACTERS else _MIN_SAMPLE_ROWS):
            break
    return sample


def _column(rows: list[Row], place: int) -> list[str]:
    """The cells that are not missing."""
    return [cell for _, row in rows for cell in row[place : place + 1] if cell.lower() not in MISSING]


def _column_kind(column: list[str], decimal: str | None = None) -> Kind:
    """What most of the cells are."""
    counts = Counter(
        "other" if decimal == "." and "," in cell and NUMBER.fullmatch(cell) else cell_kind(cell) for cell in column
    )
    return counts.most_common(1)[0][0] if counts else "other"


def _start(rows: list[Row], width: int) -> int:
    """The place of the header or the first row, after any title."""

    def is_full(row: list[str]) -> bool:
        # A header may leave its first name out.
        return 2 * (1 + sum(map(bool, row[1:]))) > most_filled

    most_filled = max(sum(map(bool, row)) for _, row in rows if len(row) == width)
    place = next(n for n, (_, row) in enumerate(rows) if holds_data(row) or (len(row) == width and is_full(row)))
    # A well-filled row right above the data is the header even if its width differs, which `detect` then reports.
    is_data = any(cell_kind(cell) != "other" or listed_numbers(cell) for cell in rows[place][1])
    return place - 1 if place and is_data and is_full(rows[place - 1][1]) else place


def _is_header(source: InputFile, first: Row, body: list[Row]) -> bool:
    number, row = first
    kinds = list(map(cell_kind, row))
    if any(listed_numbers(cell) or is_hash(cell) for cell in row):  # these are data, never names
        return False
    if "vector" in kinds or "number" not in kinds:
        return "vector" not in kinds
    below = [_column_kind(_column(body, place)) for place in range(len(row))]
    names_a_number = any(
        cell.lower() not in MISSING and kind == "other" != under
        for cell, kind, under in zip(row, kinds, below, strict=True)
    )
    # pandas numbers the columns from 0.
    numbers = [cell for cell, kind in zip(row, kinds, strict=True) if kind == "number"]
    counts_up = len(numbers) > 1 and any(numbers == [str(n + base) for n in range(len(numbers))] for base in (0, 1))
    if not (counts_up or names_a_number):
        return False
    if counts_up and (names_a_number or not row[0] or len(numbers) >= 8):
        return True
    raise InputError(
        f"{source.line(number)} may be a header or a row of data.",
        hint=f"Say which with --no-header or {option('header')}.",
    )


def _decimal(source: InputFile, body: list[Row], kinds: dict[str, Kind], delimiter: str) -> str:
    _refuse_doubtful_commas(source, body, kinds)
    numbers = [
        (number, cell)
        for number, row in body
        for cell, kind in zip(row, kinds.values(), strict=False)
        if kind == "number" and NUMBER.fullmatch(cell)
    ]
    commas = [(number, cell) for number, cell in numbers if "," in cell]
    points = sum("." in cell for _, cell in numbers)
    if len(commas) <= points:
        return "," if delimiter == ";" and not points else "."
    if all(_MAYBE_THOUSANDS.fullmatch(cell) for _, cell in commas):
        number, cell = commas[0]
        raise InputError(
            f"{source.line(number)} holds {cell}, whose comma may mark decimals or thousands.",
            hint=f"For decimals, give a comma as {option('decimal')}. Thousands separators must be removed.",
        )
    return ","


def _refuse_doubtful_commas(source: InputFile, body: list[Row], kinds: dict[str, Kind]) -> None:
    """In a vector, 0,5,1,25 is four whole numbers or two fractions, and 3,4 is two numbers or one."""
    for place, (name, kind) in enumerate(kinds.items()):
        if kind != "vector" and not is_vector_name(name):
            continue
        column = [cell.strip("[]{}()") for cell in _column(body, place)]
        if kind == "number":
            is_doubtful = all("," in cell for cell in column)
        elif is_doubtful := all(map(_MAYBE_DECIMAL_PAIRS.fullmatch, column)):
            fractions = [part for cell in column for part in cell.split(",")[1::2]]
            is_doubtful = 3 * sum(len(part) > 1 for part in fractions) >= len(fractions)
        if is_doubtful and column:
            raise InputError(
                f"Column {name!r} of {source.path.name} holds {column[0]:.40}, whose commas may mark decimals or "
                "separate whole numbers.",
                hint=f"For whole numbers, give a point as {option('decimal')}. "
                "Numbers with decimal commas need another separator between them.",
            )
