"""A trained model: a small graph of layers that gives codes and query weights."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import bits
from ..bits import Codes
from ..errors import InputError
from ..layers import Layer, unit_length
from ..limits import MAX_BITS, MAX_DIMENSIONS, whole_number
from ..vectors import Floats, as_table, as_vector, blocks
from . import model_file, shortcut
from .numpy_layers import KINDS

WEIGHT_PLANES = 3
MAX_WEIGHT = 2**WEIGHT_PLANES - 1

_MAX_LAYERS = 32
_MAX_WIDTH = 1 << 17
_ZERO, _HALF = np.array(0, np.float32), np.array(0.5, np.float32)
_WEIGHTS = np.arange(MAX_WEIGHT + 1, dtype=np.uint8)
_PLANE_MASKS = 1 << np.arange(WEIGHT_PLANES, dtype=np.uint8)[:, None]
_PLANES_OF_WEIGHTS = _WEIGHTS & _PLANE_MASKS


@dataclass(frozen=True, eq=False, repr=False)
class Encoder:
    """What every method compiles to, and what NumPy and SQL both run.

    Bit i of a code is 1 where value i of layer `projection` (z) is above 0. Later layers serve queries alone.
    A query weighs bit i by sign(z_i) · e_i, where e = z/‖z‖ + guide_share · g/√(‖g‖² + guide_slack²) and g is the
    output of layer `guide`, if there is one. e is scaled to a root mean square of `weight_scale`, and the weights are
    then rounded to 0..7. A `weight_scale` of 0 weighs every bit 1.
    """

    dimensions: int
    layers: Sequence[Layer]
    projection: int
    guide: int | None = None
    guide_share: float = 1.0
    weight_scale: float = 3.0
    method: str = "custom"
    supervised: bool = False
    keeps_training_rows: bool = False
    guide_slack: float = 0.0

    def __post_init__(self) -> None:
        whole_number("The number of dimensions", self.dimensions, 1, MAX_DIMENSIONS)
        whole_number("The number of layers", len(self.layers), 1, _MAX_LAYERS)
        whole_number("projection", self.projection, 1, len(self.layers))
        whole_number("n_bits", self.n_bits, 1, MAX_BITS)
        if self.guide is not None:
            whole_number("guide", self.guide, 1, len(self.layers))
            if self.widths[self.guide] != self.n_bits:
                raise InputError("The guide layer must have one value a bit.")
        for name in ("guide_share", "guide_slack", "weight_scale"):
            object.__setattr__(self, name, float(getattr(self, name)))
            if not 0 <= getattr(self, name) < np.inf:
                raise InputError(f"{name} must be finite and not negative.")

    def __repr__(self) -> str:
        return f"<Encoder {self.method}: {self.dimensions} dimensions to {self.n_bits} bits>"

    @cached_property
    def widths(self) -> list[int]:
        """The length of the input, then of each layer's output."""
        widths = [self.dimensions]
        for layer in self.layers:
            joined = sum(widths[whole_number("A layer's input", i, 0, len(widths) - 1)] for i in layer.inputs)
            widths.append(layer.output_width(whole_number("A layer's width", joined, 1, _MAX_WIDTH)))
        return widths

    @cached_property
    def n_bits(self) -> int:
        return self.widths[self.projection]

    def project(self, X: Any) -> Floats:
        """The real values whose signs are the bits: shape (n, C)."""
        parts = [values[-1] for values in self._run_blocks(X, self.projection)]
        return np.concatenate([np.empty((0, self.n_bits), np.float32), *parts])

    def transform(self, X: Any) -> Codes:
        """Packed codes of the rows of `X`: shape (n, ceil(C/8))."""
        parts = [bits.pack(values[-1] > 0) for values in self._run_blocks(X, self.projection)]
        return np.concatenate([self._no_codes(), *parts])

    def queries(self, Q: Any) -> tuple[Codes, Codes]:
        """Packed codes (n, ceil(C/8)) and bit weights from 0 to 7 (n, C) of the rows of `Q`."""
        codes, weights = [self._no_codes()], [np.empty((0, self.n_bits), np.uint8)]
        for values in self._run_blocks(Q, len(self.layers)):
            signs, block_weights = self._signs_and_weights(*self._emphasised(values))
            codes.append(bits.pack(signs))
            weights.append(_WEIGHTS.take(block_weights, mode="clip"))
        return np.concatenate(codes), np.concatenate(weights)

    def query(self, q: Any) -> tuple[str, str]:
        """The `code` and `weights` arguments of SQL's `search_code` for one vector, as 0/1 strings."""
        code, planes = self.packed_query(as_vector(q, self.dimensions))
        return bits.to_string(code, self.n_bits), bits.to_string(planes, WEIGHT_PLANES * self.n_bits)

    def packed_query(self, vector: Floats) -> tuple[Codes, Codes]:
        """As `query`, packed, for a vector that `as_vector` has checked."""
        found = self._shortcut and self._shortcut(vector)
        signs, weights = self._signs_and_weights(*found or self._emphasised(self._run(vector, len(self.layers))))
        return np.packbits(signs), np.packbits(_PLANES_OF_WEIGHTS.take(weights, 1, mode="clip"))

    def distances(self, Q: Any, codes: ArrayLike, weighted: bool = True) -> NDArray[np.int32]:
        """The distance that SQL search ranks by, or plain Hamming: shape (len(Q), len(codes))."""
        if not weighted:
            return bits.hamming(self.transform(Q), bits.as_packed(codes, self.n_bits))
        query_codes, weights = self.queries(Q)
        return bits.weighted_hamming(query_codes, codes, weights)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path`, for `load`."""
        model_file.write(path, *self.to_parts())

    def to_parts(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        """Split into a JSON-ready description and named arrays."""
        arrays = {
            f"{name}_{number}": array
            for number, layer in enumerate(self.layers, 1)
            for name, array in (("weights", layer.weights), ("bias", layer.bias))
            if array is not None
        }
        description = {name: getattr(self, name) for name in self.__dataclass_fields__}
        description["layers"] = [
            {"inputs": layer.inputs, "activation": layer.activation, "unit": layer.unit, "kind": layer.kind}
            for layer in self.layers
        ]
        return description, arrays

    @classmethod
    def from_parts(cls, description: dict[str, Any], arrays: dict[str, Floats]) -> "Encoder":
        layers = [
            KINDS[layer.get("kind", Layer.kind)](
                tuple(layer["inputs"]),
                arrays.get(f"weights_{number}"),
                arrays.get(f"bias_{number}"),
                layer["activation"],
                layer["unit"],
            )
            for number, layer in enumerate(description["layers"], 1)
        ]
        return cls(**{**description, "layers": layers})

    def _no_codes(self) -> Codes:
        return np.empty((0, (self.n_bits + 7) // 8), np.uint8)

    def _run_blocks(self, X: Any, depth: int) -> Iterator[list[Floats]]:
        return (self._run(block, depth) for block in blocks(as_table(X, self.dimensions)))

    def _run(self, block: Floats, depth: int) -> list[Floats]:
        values = [block]
        for layer in self.layers[:depth]:
            values.append(layer(values))
        return values

    @cached_property
    def _shortcut(self) -> shortcut.Shortcut | None:
        if (self.projection, self.guide) != (4, 5) or not shortcut.fits(self.layers):
            return None
        return shortcut.Shortcut(self.layers, self.guide_share, self.guide_slack, self._emphasis_length)

    @property
    def _emphasis_length(self) -> float:
        """Twice that of the weights, since `_signs_and_weights` multiplies by ±½."""
        return 2 * self.weight_scale * math.sqrt(self.n_bits)

    def _emphasised(self, values: list[Floats]) -> tuple[Floats, Floats]:
        emphasis = projected = values[self.projection]
        if self.guide is not None:
            emphasis = unit_length(projected) + unit_length(values[self.guide], self.guide_share, self.guide_slack)
        return projected, unit_length(emphasis, self._emphasis_length)

    def _signs_and_weights(self, projected: Floats, emphasis: Floats) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        """The weights are still to be clipped."""
        signs = projected > _ZERO
        if not self.weight_scale:
            return signs, np.ones(signs.shape, np.intp)
        return signs, np.rint(emphasis * (signs - _HALF)).astype(np.intp)


def weight_planes(weights: Codes) -> Codes:
    """Pack weights of shape (n, C) as SQL takes them: every weight's ones bit, then its twos, then its fours."""
    planes = weights[:, None] & _PLANE_MASKS
    return np.packbits(planes.reshape(len(weights), WEIGHT_PLANES * weights.shape[1]), axis=1)


def load(path: str | os.PathLike[str]) -> Encoder:
    """Read a model that `save` wrote."""
    return model_file.read(path, Encoder.from_parts)
