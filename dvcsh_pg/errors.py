"""The errors that the package raises."""

from typing import Self, SupportsInt


class Error(Exception):
    """Base of every error of ours. One that began in PostgreSQL keeps its SQLSTATE, detail and hint."""

    def __init__(
        self, message: str, *, sqlstate: str | None = None, detail: str | None = None, hint: str | None = None
    ) -> None:
        super().__init__(" ".join(part for part in (message, detail, hint) if part))
        self.sqlstate = sqlstate
        self.detail = detail
        self.hint = hint


class InputError(Error, ValueError):
    """A value, name or file that cannot be used. Where one row is at fault, `row` is its number, from 0."""

    row: int | None = None
    _fault = ""

    @classmethod
    def in_row(cls, row: SupportsInt, fault: str, **parts: str | None) -> Self:
        """`fault` goes on from the row's name, as "has no id." and ": the key is too long." do."""
        error = cls(fault, **parts)
        error._fault = str(error) if fault.startswith(":") else f" {error}"
        return error.locate(row)

    def locate(self, row: SupportsInt, name: str | None = None) -> Self:
        """Give the faulty row its number in a larger input, and perhaps a name such as "Line 7 of a.csv"."""
        self.row = int(row)
        self.args = ((name or f"Row {row}") + self._fault,)
        return self


class RebuildRejected(Error):
    """A rebuild's model was clearly worse than the serving one, which serves on. Nothing was changed."""
