"""CSV, TSV and rows separated by white space, which includes the text of word2vec and GloVe."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...errors import InputError
from ...extras import require
from ..batches import CODE, LABEL, VECTOR, Batch
from ..frames import Frame, Splitter
from ..roles import Choice, choose, option
from .cell_types import CellType
from .fields import SPACES, WHITE_SPACE, records
from .input_file import InputFile
from .text import in_blocks
from .text_format import TextFormat, detect

_TOTALS = ("total", "totals", "grand total", "sum")


def read(source: InputFile) -> Iterator[Batch]:
    text_format = detect(source)
    if text_format is None:
        return
    roles = choose(
        text_format.kinds, _with_words(source.choice, text_format) if text_format.has_words else source.choice
    )
    role_of = {name: role for role, name in roles.named.items()}
    texts = [*role_of, *roles.others(text_format.kinds)]

    # A first pass settles the types, since the last line can still turn a column of numbers into text.
    types = {name: CellType(role_of.get(name), text_format.decimal) for name in texts if role_of.get(name) != VECTOR}
    for _, columns in _blocks(source, text_format, list(types), []) if types else ():
        for name, cell_type in types.items():
            cell_type.see(columns[name])
    # A delimiter at the end of each line makes a column that has neither name nor values.
    unnamed = (name for name in types if name.startswith("unnamed_") or not text_format.has_header)
    for name in [name for name in unnamed if types[name].is_empty and name not in role_of]:
        texts.remove(name)
        del types[name]

    unlabelled = LABEL not in roles.named and not source.has_label_file
    splitter = Splitter(source.choice, roles, may_hide_labels=unlabelled and not text_format.has_header)
    declared = {name: cell_type.sql for name, cell_type in types.items() if cell_type.sql}
    n_bits = source.choice.n_bits
    for numbers, columns in _blocks(source, text_format, texts, roles.dimensions):
        for name, cell_type in types.items():
            if role_of.get(name) == CODE:
                columns[name], n_bits = cell_type.codes(columns[name], n_bits)
            else:
                columns[name] = cell_type.values(columns[name])
        yield replace(splitter.batch(Frame(columns, source.by_line(numbers), declared)), n_bits=n_bits)
    splitter.finish()


def _with_words(choice: Choice, text_format: TextFormat) -> Choice:
    """The words are the keys, unless the user has another use for them."""
    if choice.ids is None and "1" not in map(str, (choice.labels, choice.codes, *choice.skip)):
        choice = replace(choice, ids="1")
    if choice.vector is None and text_format.stated_rows is not None:
        choice = replace(choice, vector="*")
    return choice


def _blocks(
    source: InputFile, text_format: TextFormat, texts: list[str], dimensions: list[str]
) -> Iterator[tuple[list[int], dict[str, Any]]]:
    """Each block's line numbers and columns: lists of strings for `texts`, and arrays for `dimensions`."""
    arrow, csv = require("pyarrow", "files"), require("pyarrow.csv", "files")
    # Arrow takes no run of characters as a delimiter, so such rows are joined anew by a control character.
    spaced = text_format.delimiter in (WHITE_SPACE, SPACES)
    delimiter, quote = ("\x1f", False) if spaced else (text_format.delimiter, '"')
    parsing = csv.ParseOptions(delimiter=delimiter, quote_char=quote, newlines_in_values=True)
    types = dict.fromkeys(texts, arrow.string()) | dict.fromkeys(dimensions, arrow.float32())
    converting = csv.ConvertOptions(
        column_types=types, include_columns=list(types), null_values=[], decimal_point=text_format.decimal
    )

    def parse(lines: list[str]) -> Any:
        data = "".join(delimiter.join(text_format.cells(line)) + "\n" for line in lines) if spaced else "".join(lines)
        raw = data.encode()
        reading = csv.ReadOptions(column_names=list(text_format.kinds), use_threads=False, block_size=len(raw) + 1)
        table = csv.read_csv(arrow.py_buffer(raw), reading, parsing, converting)
        if len(table) != len(lines):
            raise arrow.ArrowInvalid("its quotes do not pair up")
        return table

    count = 0
    for numbers, lines in in_blocks(records(source, text_format.delimiter, text_format.first_line)):
        try:
            table = parse(lines)
        except arrow.ArrowInvalid:
            for number, line in zip(numbers, lines, strict=True):
                try:
                    parse([line])
                except arrow.ArrowInvalid as error:
                    raise _fault(source.line(number), line, text_format, dimensions, error) from None
            raise
        columns = {name: [cell if spaced else cell.strip() for cell in table[name].to_pylist()] for name in texts}
        count += len(lines)
        yield numbers, columns | {name: table[name].to_numpy() for name in dimensions}
    if text_format.stated_rows not in (None, count):
        raise InputError(
            f"{source.path.name} has {count:,} words, but its first line states {text_format.stated_rows:,}.",
            hint="If it was cut on purpose, correct that line or remove it.",
        )
    last = text_format.cells(lines[-1])
    if last[0].lower() in _TOTALS and ("" in last or next(iter(text_format.kinds.values())) == "number"):
        raise InputError(f"{source.line(numbers[-1])} looks like a spreadsheet's total.", hint="Remove it.")


def _fault(place: str, line: str, text_format: TextFormat, dimensions: list[str], error: Exception) -> InputError:
    row = text_format.cells(line)
    if len(row) != len(text_format.kinds):
        return InputError(f"{place} has {len(row):,} fields, but the other rows have {len(text_format.kinds):,}.")
    by_name = dict(zip(text_format.kinds, row, strict=True))
    other_mark = "," if text_format.decimal == "." else "."
    for name in dimensions:
        cell = by_name[name]
        try:
            float(cell.replace(other_mark, "x").replace(text_format.decimal, "."))
        except ValueError:
            hint = f"The decimal mark is taken to be {text_format.decimal!r}: see {option('decimal')}."
            message = f"{place}: column {name!r} holds {cell!r:.80}, which is no number."
            return InputError(message, hint=hint if other_mark in cell else None)
    return InputError(f"{place} cannot be read: {error!s:.200}.")
