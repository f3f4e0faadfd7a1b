"""Reads a code that is given as text. `text_code` in sql/search/code_forms.sql follows the same rules."""

import re

from ... import bits
from ...errors import InputError
from ..catalog.definition import Definition


def text_code(text: str, n_bits: int, definition: Definition) -> bits.Codes:
    if re.fullmatch(f"[bB]?[01]{{{n_bits}}}", text):
        return bits.from_string(text[-n_bits:])
    if marked := re.fullmatch(r"[0\\]?[xX](.*)", text):
        if 4 * len(marked[1]) != n_bits:
            raise InputError(f"Expected a code of {n_bits} bits, got {4 * len(marked[1])}.")
        return bits.from_hex(marked[1])
    if definition.value_kind == "int8" and re.fullmatch(r"\s*[+-]?[0-9]{1,99}\s*", text, re.ASCII):
        # Below 10, hex and decimal agree.
        if re.fullmatch("[0-9]{16}", text) and int(text) > 9:
            raise InputError(
                f"The code {text} could be hex or decimal.", hint=f"Write 0x{text} for hex, or +{text} for decimal."
            )
        return bits.from_int(int(text), n_bits)
    return bits.as_code(text, n_bits, hexadecimal=not definition.learned)
