"""The map of a query space. sql/spaces/maps.sql runs the same."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..layers import Layer, unit_length
from ..vectors import Floats


@dataclass(frozen=True)
class QueryMap:
    """Takes a query to a vector of the table's own kind, whose nearest rows are those that the query should find.

    `layers` has the weights (units, inputs) and the bias of a hidden layer, if there is one, and then those of the
    output, whose inputs are the query followed by the hidden units.
    """

    normalizes: bool
    layers: list[tuple[Floats, Floats]]

    @property
    def dimensions(self) -> int:
        return self.layers[0][0].shape[1]

    @property
    def row_dimensions(self) -> int:
        return len(self.layers[-1][1])

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(bytes([self.normalizes]))
        for weights, bias in self.layers:
            digest.update(weights.tobytes() + bias.tobytes())
        return digest.hexdigest()[:32]

    def __call__(self, queries: Floats) -> Floats:
        """Map one float32 vector, or each row."""
        values = [unit_length(queries) if self.normalizes else queries]
        with np.errstate(over="ignore", invalid="ignore"):  # a search refuses what has overflowed
            for step in self._steps:
                values.append(step(values))
        return values[-1]

    @cached_property
    def _steps(self) -> list[Layer]:
        *hidden, output = self.layers
        return [*(Layer((0,), *layer, "relu") for layer in hidden), Layer((0, 1) if hidden else (0,), *output)]
