"""Vectors that are written as text, such as [1, 2], {1,2}, 1;2 or 0,5 1,5."""

import re
from typing import Any

import numpy as np

from ..errors import InputError

NUMBER = re.compile(r"[+-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|nan|inf(inity)?)", re.ASCII | re.IGNORECASE)

# What repr() puts around a NumPy array or a tensor, and around each NumPy number in a list.
_ARRAY_REPR = re.compile(r"(?:array|tensor)\((\[.*\])[^\]]*\)", re.DOTALL)
_NUMBER_REPR = re.compile(r"np\.\w+\(([^()]*)\)")
_NUMBER_START = re.compile(r"[-+.\d]")
_CUT_OFF = re.compile(r"\[[-+.,eE\d\s]+(\.\.\.|…)")
_SEPARATING_COMMA = re.compile(r",\s+")
_SPACED_NUMBERS = re.compile(r"[^,\s]\s+[^,\s]")
_TIGHT_COMMA = re.compile(r"\d,\d")
_ELLIPSES = ("...", "…")


def is_whole(number: str) -> bool:
    return number.strip().lstrip("+-").isdigit()


def is_vector_text(text: str) -> bool:
    """Whether `text` is numbers in brackets, which nothing else is written as."""
    if text[:1] + text[-1:] in ("[]", "{}") or _ARRAY_REPR.fullmatch(text):
        inside = _inside(text)
        return bool(_NUMBER_START.match(inside)) and "[" not in inside
    return bool(_CUT_OFF.fullmatch(text))


def listed_numbers(text: str) -> list[str]:
    """The numbers, if `text` is several of them without brackets. That may be a vector, a position or some tags."""
    parts = _parts(_inside(text)) if text[-1:].isdigit() or text.endswith((".", ",", ";", "|", ")")) else []
    is_list = len(parts) > 1 and all(NUMBER.fullmatch(part.strip()) or part.strip() in _ELLIPSES for part in parts)
    return parts if is_list and not NUMBER.fullmatch(text) else []


def vector_from_text(text: str, subject: int | str) -> Any:
    """`subject` is the row's number, or what else to call the text in an error."""

    def error(fault: str, hint: str | None = None) -> InputError:
        if isinstance(subject, int):
            return InputError.in_row(subject, fault, hint=hint)
        return InputError(f"{subject} {fault}", hint=hint)

    inside = _inside(text.strip())
    if not inside:
        raise error("has no vector.")
    parts = _parts(inside)
    if "." not in inside and "," in inside:
        parts = [part.replace(",", ".") for part in parts]
    try:
        return np.array(parts, np.float64)
    except ValueError as cause:
        if any(ellipsis in inside for ellipsis in _ELLIPSES):
            raise error(
                "holds a vector that was shortened with '...' when it was printed, so most of its numbers are lost.",
                hint="NumPy, PyTorch and pandas print long arrays so. Save the vectors again: as lists, from tolist(), "
                "or as .npy or Parquet.",
            ) from None
        raise error(f"holds no vector: {cause!s:.120}.") from None


def _inside(text: str) -> str:
    if printed := _ARRAY_REPR.fullmatch(text):
        text = printed[1]
    if ")" in text:
        text = _NUMBER_REPR.sub(r"\1", text)
    for _ in range(2):  # a matrix of one row has two pairs
        if text[:1] + text[-1:] in ("[]", "{}", "()"):
            text = text[1:-1].strip()
    return text


def _parts(text: str) -> list[str]:
    """A comma separates numbers only if nothing else does. Otherwise it marks decimals."""
    for separator in ";|":
        if separator in text:
            return text.removesuffix(separator).split(separator)
    if "," not in text:
        return text.split()
    if "." not in text and _TIGHT_COMMA.search(text):
        if _SPACED_NUMBERS.search(text):
            return text.split()
        if len(parts := _SEPARATING_COMMA.split(text)) > 1 and all(map(NUMBER.fullmatch, parts)):
            return parts
    return text.removesuffix(",").split(",")
