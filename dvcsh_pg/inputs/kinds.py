"""What each column holds, judged by its first values."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ..label_forms import is_missing
from ..vectors import from_tensor
from .roles import NO_DIMENSION, VECTOR_NAMES, Kind
from .vector_text import NUMBER, is_vector_text, is_whole, listed_numbers

_SAMPLE_ROWS = 100
_BITS = re.compile("[01]{8,}")
_HEX = re.compile(r"(0x|\\x)?[0-9a-f]{8,}", re.IGNORECASE)
# A cell with this many numbers is a vector. With fewer it could be a position, a size or a date.
_SURELY_A_VECTOR = 8


def kinds_of(columns: Mapping[str, Any]) -> dict[str, Kind]:
    """For the columns of a data frame, or of a file whose values have types."""
    kinds = {name: _column_kind(values) for name, values in columns.items()}
    texts = {
        name: [value.strip() for value in columns[name][:_SAMPLE_ROWS] if isinstance(value, str)]
        for name, kind in kinds.items()
        if kind == "other"
    }
    return refined(kinds, texts)


def refined(kinds: dict[str, Kind], texts: Mapping[str, Sequence[str]]) -> dict[str, Kind]:
    """Find the columns of codes, and of vectors without brackets, which no single cell gives away.

    Numbers without brackets may also be a position or some tags. They count as the vector only if they are many, if
    their name says so, or if they outnumber the columns that could otherwise be its dimensions.
    """
    kinds = {name: _code_kind(texts.get(name, ())) or kind for name, kind in kinds.items()}
    numbers = [name for name, kind in kinds.items() if kind == "number" and not NO_DIMENSION.search(name.lower())]
    # With no names to tell, two columns of whole numbers may be the key and the label.
    whole = [name for name in numbers if name.isdigit() and texts.get(name) and all(map(is_whole, texts[name]))]
    rivals = len(numbers) - min(len(whole), 2)
    has_brackets = "vector" in kinds.values()
    for name in [name for name, kind in kinds.items() if kind == "other" and texts.get(name)]:
        lengths = Counter(len(listed_numbers(text)) for text in texts[name])
        length, count = lengths.most_common(1)[0]
        is_likely = not has_brackets and 2 * count >= lengths.total() and length > min(rivals, _SURELY_A_VECTOR - 1)
        if length and (is_likely or is_vector_name(name)):
            kinds[name] = "vector"
    return kinds


def is_vector_name(name: str) -> bool:
    return name.lower() in (*VECTOR_NAMES, "vec")


def is_pgvector(value: Any) -> bool:
    """Whether this is a vector of the pgvector package, which we do not depend on."""
    return hasattr(value, "dimensions") and hasattr(value, "to_numpy")


def is_hash(text: str) -> bool:
    """Whether `text` is a string of hex digits that is neither an everyday number nor a word."""
    return bool(_HEX.fullmatch(text)) and (len(text) >= 16 or not (NUMBER.fullmatch(text) or text.isalpha()))


def _code_kind(texts: Sequence[str]) -> Kind | None:
    if len(set(map(len, texts))) == 1 and all(map(_BITS.fullmatch, texts)):
        return "bits" if len(texts[0]) >= 16 or any(text[0] == "0" for text in texts) else None
    return "hex" if 2 * sum(map(is_hash, texts)) > len(texts) else None


def _column_kind(values: Any) -> Kind:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return "number" if values.ndim == 1 else "vector"
    given = (value for value in values[:_SAMPLE_ROWS] if hasattr(value, "__len__") or not is_missing(value))
    kinds = Counter(_kind(from_tensor(value)) for value in given)
    return kinds.most_common(1)[0][0] if kinds else "other"


def _kind(value: Any) -> Kind:
    if isinstance(value, str):
        return "vector" if is_vector_text(value.strip()) else "other"
    if isinstance(value, list | tuple | np.ndarray):
        first = value[0] if np.iterable(value) and len(value) else None
        return "vector" if isinstance(first, Real) else "bits" if isinstance(first, np.bool_) else "other"
    if is_pgvector(value):
        return "vector"
    # An ImageHash, or pgvector's Bit.
    if isinstance(getattr(value, "hash", None), np.ndarray) or (
        hasattr(value, "to_numpy") and hasattr(value, "to_text")
    ):
        return "bits"
    return "number" if isinstance(value, Real) and not isinstance(value, np.timedelta64) else "other"
