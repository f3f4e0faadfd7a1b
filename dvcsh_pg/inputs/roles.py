"""Which columns of a data frame or a file are the vector, the key, the labels and the code."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

import numpy as np

from ..errors import InputError
from .batches import CODE, KEY, LABEL, VECTOR

# "bits" are codes beyond doubt. "hex" may be codes, or just as well keys or checksums.
Kind = Literal["number", "vector", "bits", "hex", "other"]

VECTOR_NAMES = ("embedding", "embeddings", "vector", "vectors", "emb", "features")
_USUAL_NAMES = {KEY: ("id", "ids"), LABEL: ("label", "labels"), CODE: ()}
NO_DIMENSION = re.compile(r"(^|[\W_])(id|key|index|label|class|target|category|unnamed)s?($|[\W_\d])")
_MAX_RIVAL_COLUMNS = 8
_ENOUGH_ROWS = 1000


@dataclass(frozen=True)
class Choice:
    """The columns that the user has named. What is left open is found by name and kind."""

    vector: str | Sequence[str] | None = None
    ids: str | None = None
    labels: str | None = None
    codes: str | None = None
    n_bits: int | None = None
    skip: Sequence[str] = ()


@dataclass(frozen=True)
class Roles:
    # The source's column for KEY, LABEL, CODE, and for VECTOR where one column holds it.
    named: dict[str, str]
    # The columns that hold a dimension each.
    dimensions: list[str]
    skipped: list[str]
    # The guessed dimensions that might be an id or a label. `GuessCheck` looks at their values.
    doubtful: list[str]

    def others(self, names: Iterable[str]) -> list[str]:
        """The columns that come along under their own names."""
        taken = {*self.named.values(), *self.dimensions, *self.skipped}
        others = [name for name in names if name not in taken]
        for name in others:
            if name in (KEY, LABEL, VECTOR, *self.named):
                raise InputError(
                    f"Column {name!r} would take the place of {self.origins.get(name, 'our own')!r} in the table.",
                    hint=f"Rename it, or leave it out with {option('skip')}.",
                )
        return others

    @property
    def origins(self) -> dict[str, str]:
        return self.named | ({VECTOR: f"{self.dimensions[0]} to {self.dimensions[-1]}"} if self.dimensions else {})


def option(name: str) -> str:
    return f"--{name} ({name.replace('-', '_')}= in Python)"


def find(wanted: object, names: Iterable[str]) -> str:
    """The column of that name, in any letter case."""
    names = list(names)
    alike = [name for name in names if name.lower() == str(wanted).strip().lower()]
    if wanted in names or len(alike) == 1:
        return str(wanted) if wanted in names else alike[0]
    numbered = "There is no header, so the" if names[:1] == ["1"] and all(map(str.isdigit, names)) else "The"
    raise InputError(f"There is no column {wanted!r}.", hint=f"{numbered} columns are {listed(names)}.")


def listed(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= 12 else [*names[:6], "...", *names[-5:]])


def named_columns(names: Iterable[str], choice: Choice) -> tuple[dict[str, str], list[str]]:
    """The columns for KEY, LABEL and CODE, and those to leave out."""
    names = list(names)
    skipped = [find(name, names) for name in choice.skip]
    wanted = {KEY: choice.ids, LABEL: choice.labels, CODE: choice.codes}
    named = {role: find(name, names) for role, name in wanted.items() if name is not None}
    for role, usual in _USUAL_NAMES.items():
        free = (name for one in usual for name in names if name.lower() == one and name not in skipped)
        if role not in named and (found := next(free, None)) and found not in named.values():
            named[role] = found
    return named, skipped


def choose(kinds: Mapping[str, Kind], choice: Choice) -> Roles:
    named, skipped = named_columns(kinds, choice)
    free = {name: kind for name, kind in kinds.items() if name not in (*named.values(), *skipped)}
    doubtful: list[str] = []
    if choice.vector is not None:
        columns = _selected(choice.vector, kinds, free)
    elif CODE in named:
        columns = [name for name in free if free[name] == "vector" and name.lower() in VECTOR_NAMES][:1]
    elif code := _only_code(free):
        return Roles(named | {CODE: code}, [], skipped, [])
    else:
        columns, doubtful = _guessed(free)
    if len(columns) == 1 and kinds[columns[0]] != "number":
        return Roles(named | {VECTOR: columns[0]}, [], skipped, [])
    return Roles(named, columns, skipped, doubtful)


def _selected(vector: str | Sequence[str], kinds: Mapping[str, Kind], free: dict[str, Kind]) -> list[str]:
    if not isinstance(vector, str):
        return [find(name, kinds) for name in vector]
    if vector.lower() in map(str.lower, kinds):
        return [find(vector, kinds)]
    if vector == "*":
        columns = [name for name in free if free[name] == "number"]
    elif "," in vector:
        columns = [find(name, kinds) for name in vector.split(",")]
    elif ":" in vector:
        first, last = (list(kinds).index(find(name, kinds)) for name in vector.split(":", 1))
        columns = [name for name in list(kinds)[first : last + 1] if name in free]
    else:
        columns = sorted((name for name in free if fnmatchcase(name.lower(), vector.lower())), key=_numbers_in)
    return columns or [find(vector, kinds)]


def _guessed(free: dict[str, Kind]) -> tuple[list[str], list[str]]:
    """The vector's columns, and those among them that might instead be an id or a label."""
    vectors = [name for name in free if free[name] == "vector"]
    numbers = [name for name in free if free[name] == "number"]
    # A name such as "embedding" counts even if the first values are faulty, unless numeric columns compete with it.
    usual = [name for name in vectors or (() if len(numbers) > 1 else free) if name.lower() in VECTOR_NAMES]
    if len(usual) == 1:
        return usual, []
    family, rival = _families(free)
    if len(vectors) == 1 and len(family) <= _MAX_RIVAL_COLUMNS:
        return vectors, []
    if not vectors and 2 * len(family) >= len(numbers) and len(rival) < min(len(family), _MAX_RIVAL_COLUMNS):
        family = sorted(family, key=_numbers_in)
        return family, [family[0], family[-1]] if family[0].isdigit() else []
    if not (vectors or family) and len(numbers) > 1 and not any(NO_DIMENSION.search(n.lower()) for n in numbers):
        return numbers, numbers
    if not (vectors or family) and (hashes := [name for name in free if free[name] in ("bits", "hex")]):
        numbered = ", as the file has no header and its columns are numbered" if hashes[0].isdigit() else ""
        raise InputError(
            f"No column holds a vector, but column {hashes[0]} looks like hashes.",
            hint=f"To load them as ready codes, give --codes {hashes[0]} (codes={hashes[0]!r} in Python){numbered}. "
            "Name the keys with --ids.",
        )
    raise InputError(
        f"It is not clear which columns hold the vector, among {listed(list(free)) or 'none'}.",
        hint=f"Name them with {option('vector')}, or name a column of ready codes with {option('codes')}.",
    )


def _only_code(free: dict[str, Kind]) -> str | None:
    """The only column of bits, if nothing looks like a vector."""
    codes = [name for name in free if free[name] == "bits"]
    return codes[0] if len(codes) == 1 and "vector" not in free.values() and not _families(free)[0] else None


def _families(free: dict[str, Kind]) -> tuple[list[str], list[str]]:
    """The two largest groups of numeric columns whose names differ only in a number, such as x0 to x511."""
    families = defaultdict(list)
    for name in free:
        if re.search(r"\d", name) and free[name] != "vector" and not NO_DIMENSION.search(name.lower()):
            families[re.sub(r"\d+", "#", name.lower())].append(name)
    # With no header, text columns before or after the numbers are further columns. One between them is a dimension
    # with faulty values.
    if places := [place for place, name in enumerate(families["#"]) if free[name] == "number"]:
        families["#"] = families["#"][places[0] : places[-1] + 1]
    numeric = (names for names in families.values() if 2 * sum(free[n] == "number" for n in names) >= len(names) > 1)
    family, rival = [*sorted(numeric, key=len, reverse=True), [], []][:2]
    return family, rival


def _numbers_in(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)]


class GuessCheck:
    """Sees the values of the guessed dimensions, and refuses a column that looks like an id or a label."""

    def __init__(self, roles: Roles, may_hide_labels: bool) -> None:
        self._names = roles.doubtful
        self._places = [roles.dimensions.index(name) for name in roles.doubtful]
        # If strict, any column of whole numbers is refused. Otherwise only one that counts up, or is among fractions.
        self._strict = may_hide_labels or not all(map(str.isdigit, self._names))
        self._whole = np.ones(len(roles.dimensions), bool)
        self._start = np.empty((0, len(self._places)))
        self._varies = np.zeros(len(self._places), bool)

    def see(self, table: np.ndarray) -> None:
        if self._whole[self._places].any() and table.dtype.kind in "biuf":
            self._whole &= ~(table % 1 > 0).any(axis=0)
            values = table[:, self._places]
            self._start = np.concatenate([self._start, values[: _ENOUGH_ROWS - len(self._start)]])
            self._varies |= (values != self._start[:1]).any(axis=0)
            if len(self._start) == _ENOUGH_ROWS:
                self.settle(finished=False)

    def settle(self, finished: bool = True) -> None:
        for name, place, values, varies in zip(self._names, self._places, self._start.T, self._varies, strict=True):
            steps = np.diff(values)
            counts_up = (len(steps) >= 2 and (steps == 1).all()) or (len(steps) >= 20 and (steps > 0).all())
            stands_out = varies and (counts_up or self._whole.mean() <= 0.5)
            if len(values) and self._whole[place] and (stands_out or (self._strict and (varies or finished))):
                raise InputError(
                    f"Column {name} holds only whole numbers, so it may be an id or a label, and no dimension.",
                    hint=f"Say which with {option('ids')}, --labels or --skip, or name the dimensions with --vector: "
                    "'*' takes all other columns of numbers.",
                )
