"""Cuts a text file into records, and a record into cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain

from ...errors import InputError
from ..vector_text import NUMBER
from .input_file import InputFile

# Two delimiters stand for runs: of any white space, and of spaces alone, which leaves tabs to a vector.
WHITE_SPACE, SPACES = " \t", " "

_MAX_RECORD_CHARACTERS = 1 << 24
_BRACKETED = r'\[\s*[-+.\d][^\[\]"]*\]|\{\s*[-+.\d][^{}"]*\}|\(\s*[-+.\d][-+.,;|eE\d\s]*\)'
_OPENINGS = {bracket: re.compile(rf'\{bracket}(?<!".)\s*[-+.\d]') for bracket in "[{("}
_SPACED_CELLS = {
    spaces: re.compile(rf'"((?:[^"]|"")*+)"(?![^{spaces}\n])|((?:{_BRACKETED})(?![^{spaces}\n])|[^{spaces}\n]+)')
    for spaces in (WHITE_SPACE, SPACES)
}


def records(source: InputFile, delimiter: str, first_line: int = 1) -> Iterator[tuple[int, str]]:
    """Each row that is not empty, with the number of its first line. Quotes may hold line breaks."""
    lines = source.lines()
    blank, mark = delimiter + ' \t\n"', re.escape(delimiter)
    opens_quote = re.compile(f'((?:"[^"]*")*+(?!")[^{mark}]*{mark})*+(?:"[^"]*")*+"')
    # Quoted cells are matched only so that brackets inside them are passed over.
    enclosed = re.compile(rf'(?<![^{mark}]) *(?:(?P<quoted>(?:"[^"]*")++)|(?P<bare>{_BRACKETED}) *(?![^{mark}\n]))')
    for number, line in lines:
        if delimiter not in _SPACED_CELLS:
            if '"' in line and line.count('"') % 2 and opens_quote.match(line):
                line = "".join(_until_closed(line, lines, source.line(number)))
            if _has_bare_bracket(line):
                line = enclosed.sub(lambda cell: cell["quoted"] or f'"{cell["bare"]}"', line)
        if number >= first_line and line.strip(blank):
            yield number, line if line.endswith("\n") else line + "\n"


def cells(record: str, delimiter: str) -> list[str]:
    if delimiter in _SPACED_CELLS:
        if delimiter == WHITE_SPACE and '"' not in record and not _has_bare_bracket(record):
            return record.split()
        return [quoted.replace('""', '"') or bare for quoted, bare in _SPACED_CELLS[delimiter].findall(record)]
    if '"' not in record:
        return [cell.strip() for cell in record.split(delimiter)]
    csv.field_size_limit(max(csv.field_size_limit(), len(record)))
    return [cell.strip() for cell in next(csv.reader(io.StringIO(record), delimiter=delimiter))]


def word_and_numbers(record: str, dimensions: int) -> list[str]:
    """A word may be any text: a quote, a no-break space, or several words that do not end in a number."""
    parts = record.rsplit(None, dimensions)
    if len(parts) == dimensions and record[0].isspace() and record[0] not in WHITE_SPACE:
        return [record.partition(" ")[0], *parts]
    word = parts[0].lstrip(WHITE_SPACE) if parts else ""
    if len(pieces := word.split()) > 1 and NUMBER.fullmatch(pieces[-1]):
        return record.split()
    return [word, *parts[1:]]


def _has_bare_bracket(text: str) -> bool:
    """Whether a bracket, with no quote before it, opens some numbers."""
    return any(bracket in text and pattern.search(text) for bracket, pattern in _OPENINGS.items())


def _until_closed(line: str, lines: Iterator[tuple[int, str]], place: str) -> Iterator[str]:
    quotes = size = 0
    for part in chain([line], (text for _, text in lines)):
        yield part
        quotes, size = quotes + part.count('"'), size + len(part)
        if not quotes % 2:
            return
        if size > _MAX_RECORD_CHARACTERS:
            break
    raise InputError(f"{place} opens a quote that is never closed.")
