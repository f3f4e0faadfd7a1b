"""Layers that SQL cannot run. An index whose model has one gets its codes from Python, through the sync queue."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..layers import ACTIVATIONS, Layer
from ..vectors import Floats

TREE_DEPTH = 4
TREE_SPLITS = 2**TREE_DEPTH - 1
_TREE_SIZE = 3 * TREE_SPLITS + 1
_CHUNK_VALUES = 1 << 19


class ByRank(Layer):
    """After the activation, multiply the largest value by the first weight, the next by the second, and so on.

    The bias is not used.
    """

    kind = "by_rank"

    def output_width(self, input_width: int) -> int:
        if len(self.inputs) != 1 or np.asarray(self.weights).shape != (input_width,):
            raise InputError("A layer that weighs by rank needs one input, and one weight for each of its values.")
        return input_width

    def __call__(self, values: list[Floats]) -> Floats:
        activated = ACTIVATIONS[self.activation](values[self.inputs[0]])
        factors = np.empty_like(activated)
        np.put_along_axis(factors, np.argsort(-activated), np.asarray(self.weights), axis=-1)
        return activated * factors


class Forest(Layer):
    """Each unit is its bias plus a sum of full decision trees of depth 4.

    A row of `weights` holds a unit's trees end to end. A tree is the dimensions of its 15 splits, level by level, then
    their thresholds, then its 16 leaves. A value above the threshold goes to the right.
    """

    kind = "forest"

    def output_width(self, input_width: int) -> int:
        shape = np.asarray(self.weights).shape
        if len(self.inputs) != 1 or len(shape) != 2 or shape[1] % _TREE_SIZE:
            raise InputError(f"A forest needs one input, and {_TREE_SIZE} weights a tree.")
        dimensions = self._parts[0]
        if dimensions.min() < 0 or dimensions.max() >= input_width:
            raise InputError(f"A tree splits on a dimension that is not among its {input_width} inputs.")
        return len(dimensions)

    @cached_property
    def _parts(self) -> tuple[NDArray[np.intp], Floats, Floats]:
        trees = np.asarray(self.weights).reshape(len(np.asarray(self.bias)), -1, _TREE_SIZE)
        dimensions, thresholds, leaves = np.split(trees, [TREE_SPLITS, 2 * TREE_SPLITS], axis=2)
        return dimensions.clip(-1, 2**30).astype(np.intp), thresholds[..., None].copy(), leaves.copy()

    def __call__(self, values: list[Floats]) -> Floats:
        rows = values[self.inputs[0]]
        table = np.atleast_2d(rows)
        sums = np.concatenate([self._sums(part.T.copy()) for part in np.array_split(table, len(table) // 256 + 1)])
        return sums.reshape(*rows.shape[:-1], -1) + np.asarray(self.bias)

    def _sums(self, columns: Floats) -> Floats:
        dimensions, thresholds, leaves = self._parts
        step = max(1, _CHUNK_VALUES // (dimensions[0].size * columns.shape[1]))
        sums = []
        for start in range(0, len(leaves), step):
            units = slice(start, start + step)
            # Testing every split and then choosing among the answers is faster in NumPy than walking down the trees.
            right = (columns[dimensions[units]] > thresholds[units]).view(np.uint8)
            leaf = np.arange(TREE_SPLITS + 1, dtype=np.uint8)[None, None, :, None]
            for level in reversed(range(TREE_DEPTH)):
                left = leaf[:, :, ::2]
                leaf = left + right[:, :, 2**level - 1 : 2 ** (level + 1) - 1] * (leaf[:, :, 1::2] - left)
            firsts = np.arange(0, leaves[units].size, TREE_SPLITS + 1).reshape(len(leaf), -1, 1)
            sums.append(leaves[units].take(firsts + leaf[:, :, 0]).sum(axis=1))
        return np.concatenate(sums).T


KINDS: dict[str, type[Layer]] = {layer.kind: layer for layer in (Layer, ByRank, Forest)}
