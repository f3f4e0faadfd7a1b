"""The field of a binary code."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from .. import bits
from ..errors import InputError
from ..limits import MAX_BITS, whole_number


class CodeField(models.Field):
    """`bit(n_bits)`. It takes a code in any form that `Index.knn` takes, and gives a 0/1 string."""

    description = "Binary code of %(n_bits)s bits"
    empty_strings_allowed = False

    def __init__(self, *args: Any, n_bits: int, **options: Any) -> None:
        self.n_bits = whole_number("n_bits", n_bits, 1, MAX_BITS)
        super().__init__(*args, **options)

    def deconstruct(self) -> tuple[Any, ...]:
        name, path, args, options = super().deconstruct()
        return name, path.replace(__name__, __package__), args, {**options, "n_bits": self.n_bits}

    def db_type(self, connection: Any) -> str:
        return f"bit({self.n_bits})"

    def get_prep_value(self, value: Any) -> str | None:
        return bits.as_text(value, self.n_bits)

    def to_python(self, value: Any) -> str | None:
        try:
            return self.get_prep_value(value)
        except InputError as error:
            raise ValidationError(str(error), code="invalid") from error

    def formfield(self, **options: Any) -> Any:
        return super().formfield(**{"empty_value": None, **options})


class HammingDistance(models.Func):
    """The number of bits in which a CodeField differs from a code or from another expression. It reads every row."""

    template = "bit_count(%(expressions)s)"
    arg_joiner = " # "
    output_field = models.IntegerField()

    def __init__(self, field: Any, other: Any) -> None:
        super().__init__(field, other if hasattr(other, "resolve_expression") else models.Value(other))

    def as_sql(self, compiler: Any, connection: Any, **context: Any) -> Any:
        # Only now is the field known, whose length the code must have.
        field, other = self.get_source_expressions()
        typed = self.copy()
        if isinstance(other, models.Value):
            typed.set_source_expressions([field, models.Value(other.value, field.output_field)])
        return models.Func.as_sql(typed, compiler, connection, **context)
