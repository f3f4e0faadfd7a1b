"""The column type of a binary code."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnElement, Dialect, Integer, Text, cast, func
from sqlalchemy.dialects.postgresql import BIT
from sqlalchemy.types import UserDefinedType

from .. import bits
from ..limits import MAX_BITS, whole_number


class Code(UserDefinedType[str]):
    """`bit(n_bits)`. It takes a code in any form that `Index.knn` takes, and gives a 0/1 string."""

    cache_ok = True

    def __init__(self, n_bits: int) -> None:
        self.n_bits = whole_number("n_bits", n_bits, 1, MAX_BITS)

    class Comparator(UserDefinedType.Comparator[str]):
        def hamming_distance(self, other: Any) -> ColumnElement[int]:
            """The number of bits that differ from a code, or from another column."""
            return func.bit_count(self.op("#")(other), type_=Integer)

    comparator_factory = Comparator

    @property
    def python_type(self) -> type[str]:
        return str

    def get_col_spec(self, **_: Any) -> str:
        return f"BIT({self.n_bits})"

    def bind_expression(self, bindvalue: Any) -> ColumnElement[Any]:
        # Text is the one form that every driver sends alike. A cast to bit(n) would pad or cut.
        return cast(cast(bindvalue, Text), BIT(varying=True))

    def bind_processor(self, dialect: Dialect) -> Callable[[Any], str | None]:
        return self._text

    def literal_processor(self, dialect: Dialect) -> Callable[[Any], str]:
        return lambda code: f"'{self._text(code)}'"

    def result_processor(self, dialect: Dialect, coltype: object) -> Callable[[Any], str | None] | None:
        if dialect.driver != "asyncpg":
            return None
        return lambda code: None if code is None else code.as_string().replace(" ", "")

    def compare_values(self, x: Any, y: Any) -> bool:
        return self._text(x) == self._text(y)

    def _text(self, code: Any) -> str | None:
        return bits.as_text(code, self.n_bits)
