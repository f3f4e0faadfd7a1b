"""What the readers of text share."""

from collections.abc import Iterable, Iterator

from ..batches import block_rows
from ..frames import distinct

_BLOCK_CHARACTERS = 1 << 22


def in_blocks(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[list[int], list[str]]]:
    """Numbered lines, in blocks of bounded size."""
    numbers, texts, size, most = [], [], 0, block_rows(1)
    for number, text in lines:
        numbers.append(number)
        texts.append(text)
        size += len(text)
        if size >= _BLOCK_CHARACTERS or len(texts) == most:
            yield numbers, texts
            numbers, texts, size = [], [], 0
    if texts:
        yield numbers, texts


def column_names(header: Iterable[str]) -> list[str]:
    """In lower case, as PostgreSQL reads a name without quotes."""
    return distinct(name.strip().lower() or f"unnamed_{place}" for place, name in enumerate(header, 1))
