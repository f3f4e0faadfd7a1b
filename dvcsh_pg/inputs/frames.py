"""Named columns, from pandas, Arrow or a file, turned into batches."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import InputError
from ..vectors import from_tensor
from .batches import CODE, KEY, LABEL, VECTOR, Batch, locating_rows
from .kinds import is_pgvector, kinds_of
from .roles import Choice, GuessCheck, Roles, choose
from .vector_text import vector_from_text


@dataclass(frozen=True)
class Frame:
    """Some rows. A column is a list or an array, which is 2-D if each row holds a vector."""

    columns: dict[str, Any]
    # As in `Batch`.
    place: Callable[[int], str] | None = None
    types: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return next((len(values) for values in self.columns.values()), 0)


class Splitter:
    """Gives the columns of one load's frames their roles. Without `roles`, they are chosen from the first frame."""

    def __init__(self, choice: Choice, roles: Roles | None = None, may_hide_labels: bool = False) -> None:
        self._choice, self._roles = choice, roles
        self._guess_check = roles and GuessCheck(roles, may_hide_labels)
        self._rows = 0

    def batches(self, frames: Iterable[Frame]) -> Iterator[Batch]:
        yield from map(self.batch, frames)
        self.finish()

    def finish(self) -> None:
        if self._guess_check:
            self._guess_check.settle()

    def batch(self, frame: Frame) -> Batch:
        columns, first = frame.columns, self._rows
        roles = self._roles = self._roles or choose(kinds_of(columns), self._choice)
        self._guess_check = self._guess_check or GuessCheck(roles, may_hide_labels=False)
        given: dict[str, Any] = {role: columns.get(name) for role, name in roles.named.items()}
        with locating_rows(first, frame.place):
            for name in (*roles.named.values(), *roles.dimensions):
                if name not in columns:
                    raise InputError.in_row(0, f"has no column {name!r}, unlike the rows before it.")
            X = _vectors(given[VECTOR]) if VECTOR in given else None
            if roles.dimensions:
                X = np.array([_numbers(name, columns[name]) for name in roles.dimensions]).T
                self._guess_check.see(X)
        if getattr(given.get(LABEL), "ndim", 1) == 2:
            given[LABEL] = list(given[LABEL])  # equally long lists of labels are not always a 0/1 matrix
        self._rows += len(frame)
        renamed = {name: role for role, name in roles.named.items()}
        return Batch(
            X,
            given.get(LABEL),
            given.get(KEY),
            given.get(CODE),
            self._choice.n_bits,
            {name: columns[name] for name in roles.others(columns)},
            {renamed.get(name, name): sql_type for name, sql_type in frame.types.items()},
            roles.origins,
            frame.place,
        )


def from_pandas(table: Any) -> Frame:
    named_index = [name for name in table.index.names if name is not None and name not in table.columns]
    table = table.reset_index(named_index) if named_index else table
    # pandas' own types keep their whole numbers exact only as objects.
    columns = (column.to_numpy(None if isinstance(column.dtype, np.dtype) else object) for _, column in table.items())
    return Frame(dict(zip(distinct(map(str, table.columns)), columns, strict=True)))


def from_arrow(batch: Any) -> Frame:
    return Frame(dict(zip(distinct(batch.schema.names), map(arrow_values, batch.columns), strict=True)))


def arrow_values(column: Any) -> Any:
    import pyarrow as pa

    def holds_numbers(values: Any) -> bool:
        return not values.null_count and (pa.types.is_floating(values.type) or pa.types.is_integer(values.type))

    if holds_numbers(column):
        return column.to_numpy()
    if hasattr(column, "value_lengths") and not pa.types.is_map(column.type) and not column.null_count:
        lengths, values = column.value_lengths().to_numpy(), column.flatten()
        if holds_numbers(values) and len(set(lengths.tolist())) == 1:
            return values.to_numpy().reshape(len(column), lengths[0])
    return column.to_pylist()


def distinct(names: Iterable[str]) -> list[str]:
    names = list(names)
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"Two columns are called {name!r}.")
    return names


def _numbers(name: str, values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf" and values.ndim == 1:
        return values
    numbers = np.empty(len(values))
    for row, value in enumerate(values):
        try:
            numbers[row] = float(value)
        except (TypeError, ValueError, OverflowError):
            raise InputError.in_row(row, f": column {name!r} holds {value!r:.80}, which is no number.") from None
    return numbers


def _vectors(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return values
    rows = np.empty(len(values), object)
    for row, value in enumerate(values):
        if isinstance(value, str):
            value = vector_from_text(value, row)
        elif not (isinstance(value := from_tensor(value), list | tuple | np.ndarray) or is_pgvector(value)):
            raise InputError.in_row(row, "has no vector.")
        rows[row] = value
    return rows
