"""A file, and what the user has said about it."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile

from ...errors import Error, InputError
from ..roles import Choice, option

COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (OSError, ValueError, LookupError, EOFError, NotImplementedError, BadZipFile, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class InputFile:
    path: Path
    # The usual suffix of its format.
    format: str
    choice: Choice
    encoding: str
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    has_label_file: bool = False

    def open(self, mode: str = "rb", encoding: str | None = None) -> IO[Any]:
        return COMPRESSIONS.get(self.path.suffix.lower(), open)(self.path, mode, encoding=encoding)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number."""
        with self.explained(), self.open("rt", self.encoding) as file:
            yield from enumerate(file, 1)

    def line(self, number: int) -> str:
        return f"Line {number} of {self.path.name}"

    def by_line(self, numbers: Sequence[int]) -> Callable[[int], str]:
        return lambda row: self.line(numbers[row])

    def by_row(self, first: int) -> Callable[[int], str]:
        return lambda row: f"Row {first + row} of {self.path.name}"

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns what the libraries raise for a damaged file into our error."""
        try:
            yield
        except Error:
            raise
        except UnicodeError as error:
            raise InputError(
                f"{self.path} is not text in {self.encoding.removesuffix('-sig')}.",
                hint=f"Name its encoding, such as cp1252 or utf-16, with {option('encoding')}.",
            ) from error
        except _DAMAGE as error:
            raise InputError(f"Cannot read {self.path}: {str(error).rstrip('.')}.") from error
