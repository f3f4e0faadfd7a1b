"""What every way of arranging codes can do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...bits import Codes
from ..catalog.definition import Definition
from ..client.steps import Operation

Ints = NDArray[np.integer[Any]]

DRIFT_LIMIT = 1.25
# Adding these to the measures of drift keeps a build of equal rows from showing an endless one.
_DRIFT_FLOORS = {"mean_ring": 1, "mean_scale": 1e-4, "variety": 0.25}


class Layout(ABC):
    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """The columns of the codes' table that this layout fills."""

    @abstractmethod
    def place(self, codes: Codes, values: Any) -> list[Any]:
        """An array for each of `columns`, for rows with these codes and these values in the indexed column."""

    def texts(self, places: list[Any]) -> list[list[Any]]:
        """The result of `place`, as COPY takes it."""
        return [column.tolist() for column in places]

    def misplaced(self, codes: Codes, values: Any, stored: list[list[str]]) -> NDArray[np.bool_]:
        """Which rows have something wrong in `columns`, given as text."""
        return np.not_equal(np.array(stored, np.int64), np.column_stack(self.place(codes, values))).any(axis=1)

    def settings(self) -> dict[str, Any]:
        """The layout's columns of `generations`."""
        return {"cells": 0, "levels": 0, "top_choices": 0, "parts": [], "part_bits": 0, "break_even_pages": []}

    def survey(self, definition: Definition, slot: str) -> Operation[Any]:
        """What `completed` has to know of one server's codes, once a build has written them."""
        yield from ()

    def completed(self, surveys: Sequence[Any]) -> "Layout":
        """The layout as it is stored, and as it places all later codes."""
        return self

    def store(self, definition: Definition, slot: str) -> Operation[None]:
        """Write whatever else the database needs to place a code."""
        yield from ()


class Balance(NamedTuple):
    """How evenly the codes are spread. A layout that cannot become uneven has None for each."""

    largest_cell: int | None = None
    # The size of the average row's cell against the average cell.
    imbalance: float | None = None
    # The mean distance of a code from its cell's centre.
    mean_ring: float | None = None
    # In cells of vectors, the mean scale, which grows with a vector's distance from its cell's centre.
    mean_scale: float | None = None
    # Where there is only one cell, the share of its codes that are distinct. A table of placeholder vectors gets such a
    # cell, whose centre is far from all of them, so the rings would not show that real vectors have come.
    variety: float | None = None

    def drift(self, built: dict[str, Any]) -> float | None:
        """How much farther the rows lie from their cells' centres than in the report of their build."""
        ratios = [
            (now + floor) / (before + floor)
            for name, floor in _DRIFT_FLOORS.items()
            if (now := getattr(self, name)) is not None and (before := built.get(name)) is not None
        ]
        return max(ratios, default=None)


def whole_codes(codes: Codes) -> NDArray[np.void]:
    """Each code as one value, which NumPy can sort and compare."""
    return np.ascontiguousarray(codes).view(f"V{codes.shape[1]}").ravel()


def distinct(codes: Codes) -> Codes:
    """The different codes, in an order that is random but repeatable."""
    _, first = np.unique(whole_codes(codes), return_index=True)
    return codes[np.random.default_rng(0).permutation(first)]
