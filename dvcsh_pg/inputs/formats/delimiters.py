"""Finds what separates a text table's fields, where another character may separate a vector's numbers."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import islice
from statistics import median_high

from ...errors import InputError
from ..roles import Kind, option
from ..vector_text import NUMBER, is_vector_text, is_whole, listed_numbers
from .fields import SPACES, WHITE_SPACE, cells, records
from .input_file import InputFile

# In order of preference, for when two delimiters split a file equally well.
_NAMES = {"\t": "tab", ";": ";", ",": ",", "|": "|", WHITE_SPACE: "space", SPACES: "space"}
_GIVEN = {"tab": "\t", "\\t": "\t", "\t": "\t", "space": WHITE_SPACE, " ": WHITE_SPACE, ";": ";", ",": ",", "|": "|"}
_SAMPLE_ROWS = 20
_JUDGED_ROWS = 5
# If a cell still holds a fraction, a quote or a delimiter after a split at spaces, that split is probably wrong.
_LEFTOVER = re.compile(r'\d[.,]\d|[";|]')


def find_delimiter(source: InputFile) -> str:
    if source.delimiter is not None:
        if source.delimiter not in _GIVEN:
            raise InputError("The delimiter must be a comma, ; or |, 'tab' or 'space'.")
        return _GIVEN[source.delimiter]
    splits = [_Split(source, delimiter) for delimiter in _NAMES]
    most = max(split.evidence for split in splits)
    # Column names may hold spaces. So a header counts in favour of spaces only if no other delimiter fits it.
    headed = [split for split in splits if split.fits_header and 2 * split.evidence >= most]
    headed = [split for split in headed if not split.is_spaced] or [split for split in headed if split.evidence]

    def merit(split: _Split) -> tuple[float, ...]:
        return (
            split in headed,
            split.evidence,
            split.width > 1,
            not split.has_lists,
            # A wrong split leaves some of the vector's numbers outside it, as fields of their own.
            -split.loose_fractions * split.has_lists,
            -split.width * split.has_lists,
            split.delimiter == "\t",
        )

    best, *others = sorted(splits, key=merit, reverse=True)
    for other in others:
        if other.width > 1 and other.rows != best.rows and _is_as_likely(best, other, merit(best) == merit(other)):
            first, second = _NAMES[best.delimiter], _NAMES[other.delimiter]
            raise InputError(
                f"The fields of {source.path.name} may be separated by {first!r} or by {second!r}.",
                hint=f"Say which with {option('delimiter')}, or add a header.",
            )
    return best.delimiter


def cell_kind(cell: str) -> Kind:
    return "number" if NUMBER.fullmatch(cell) else "vector" if is_vector_text(cell) else "other"


def holds_data(row: list[str]) -> bool:
    kinds = Counter("vector" if listed_numbers(cell) else cell_kind(cell) for cell in row if cell)
    return bool(kinds["vector"]) or kinds["number"] > kinds["other"]


def usual_width(rows: Iterable[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


class _Split:
    """A file's first rows, as one delimiter splits them."""

    def __init__(self, source: InputFile, delimiter: str) -> None:
        self.delimiter, self.is_spaced = delimiter, delimiter in (WHITE_SPACE, SPACES)
        lines: list[str] = []
        with suppress(InputError):  # an unclosed quote is reported later, if the chosen delimiter has it too
            lines.extend(line for _, line in islice(records(source, delimiter), _SAMPLE_ROWS))
        rows = [cells(line.removeprefix("# "), delimiter) for line in lines]
        width, has_numbers = usual_width(rows[-_JUDGED_ROWS:]), [_has_numbers(row) for row in rows]
        data = [place for place, row in enumerate(rows) if has_numbers[place] and len(row) == width]
        below_header = [n for n in data if n and not has_numbers[n - 1] and len(rows[n - 1]) == width > 1]
        start = (below_header or data or [0])[0]
        self.fits_header = bool(below_header)
        self._lines, self.rows = lines[start:][-_JUDGED_ROWS:], rows[start:][-_JUDGED_ROWS:]
        self.width = usual_width(self.rows)
        self.columns = list(zip(*(row for row in self.rows if len(row) == self.width), strict=True))

    @cached_property
    def lists(self) -> dict[int, list[list[str]]]:
        """The columns that hold several numbers without brackets, by their places."""
        if self.width == 1 and not all(line.startswith('"') for line in self._lines):
            return {}  # the delimiter has split nothing
        found = {place: list(filter(None, map(listed_numbers, column))) for place, column in enumerate(self.columns)}
        found = {place: rows for place, rows in found.items() if 2 * len(rows) > len(self.columns[place])}
        if self.is_spaced and not self.fits_header:
            # In "photo 7,0.5,1.5" the 7 belongs to the name.
            return {place: rows for place, rows in found.items() if not _has_whole_end(rows)}
        return found

    @cached_property
    def share_read(self) -> float:
        """The share of a typical row's digits that end up in numbers and vectors."""
        shares = (1 - _digits(self._unread(row)) / _digits(row) if _digits(row) else 0 for row in self.rows)
        return median_high(shares) if self.rows else 0

    @cached_property
    def evidence(self) -> float:
        """`share_read`, but less for spaces where they may just be those of some text between other delimiters."""
        if not self.is_spaced or not self.rows:
            return self.share_read
        if self.share_read < 0.5:
            return 0
        has_leftovers = all(any(map(_LEFTOVER.search, self._unread(row))) for row in self.rows)
        has_both = median_high("\t" in (text := line.strip()) and " " in text for line in self._lines)
        return self.share_read / (2 if has_leftovers or (has_both and self.delimiter == WHITE_SPACE) else 1)

    @property
    def has_lists(self) -> bool:
        return bool(self.lists)

    def _unread(self, row: list[str]) -> list[str]:
        if len(row) != self.width:
            return row
        plain = ("number", "vector") if self.width > 1 else ("vector",)
        others = ((place, cell) for place, cell in enumerate(row) if cell_kind(cell) not in plain)
        return [cell for place, cell in others if not (place in self.lists and listed_numbers(cell))]

    @cached_property
    def loose_fractions(self) -> int:
        return sum(any(NUMBER.fullmatch(cell) and not is_whole(cell) for cell in column) for column in self.columns)


def _is_as_likely(best: _Split, other: _Split, has_equal_merit: bool) -> bool:
    if has_equal_merit:
        return best.has_lists
    if best.fits_header:
        return False
    if best.has_lists and best.loose_fractions and best.delimiter != "\t":
        # "48.1, 11.5;0.5;1.5" is a number and then three, or a position and then two.
        return other.evidence == best.evidence and not other.is_spaced and other.loose_fractions > 1
    if best.is_spaced and best.has_lists:
        # "cat 7,3,0" is a name and three numbers, or the name "cat 7" and two.
        are_whole = all(is_whole(part) for rows in best.lists.values() for row in rows for part in row)
        return are_whole and not other.is_spaced and best.share_read > other.share_read > 0
    # "1,7 3 0" is a key and three numbers, or begins with the number 1.7.
    has_one_comma = all("".join(row).count(",") == 1 for row in best.rows) and best.loose_fractions == 1
    is_rival = other.delimiter == "," and other.share_read == best.share_read and len(other.lists) == 1
    return has_one_comma and is_rival and not best.lists and best.width > 2


def _has_numbers(row: list[str]) -> bool:
    return any(cell_kind(cell) != "other" or listed_numbers(cell) for cell in row)


def _has_whole_end(rows: list[list[str]]) -> bool:
    """Whether the first or the last number is whole in every row, unlike most others."""
    numbers = [part for row in rows for part in row[1:-1] or row]
    has_fractions = 2 * sum(map(is_whole, numbers)) <= len(numbers)
    return has_fractions and any(all(is_whole(row[end]) for row in rows) for end in (0, -1))


def _digits(texts: Iterable[str]) -> int:
    return sum(map("".join(texts).count, "0123456789"))
