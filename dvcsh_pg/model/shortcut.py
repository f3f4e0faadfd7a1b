"""One query through the default learner's classifier, in fewer calls of NumPy than its layers would make.

Those calls cost more than the arithmetic, above all when a round trip to the database has left the caches cold.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..layers import ACTIVATIONS, EXPONENT_LIMIT, Layer
from ..vectors import Floats

# Each later layer's inputs, activation, and whether it has unit length.
_SHAPE = [((1,), "relu", False), ((2,), "open_exp", False), ((3, 1), "identity", False), ((3,), "identity", False)]
_ZERO, _HIGH = (np.array(value, np.float32) for value in (0, EXPONENT_LIMIT))
# Between these squared lengths no exponent was clipped, and no square that matters left the range of float32.
_LEAST, _MOST = math.exp(-EXPONENT_LIMIT), math.exp(2 * EXPONENT_LIMIT - 1)


def fits(layers: Sequence[Layer]) -> bool:
    first, *later = layers
    return (
        all(layer.kind == "plain" for layer in layers)
        and (first.inputs, first.weights is None, first.unit) == ((0,), True, True)
        and [(layer.inputs, layer.activation, layer.unit) for layer in later] == _SHAPE
        and all(np.asarray(layer.weights).ndim == 2 for layer in later)
    )


class Shortcut:
    """The layers' inputs lie in one array, as [hidden, 1, vector, 1, chances]. Each bias is the weight of a 1."""

    def __init__(self, layers: Sequence[Layer], guide_share: float, guide_slack: float, length: float) -> None:
        self._first, self._length = ACTIVATIONS[layers[0].activation], length
        self._guide_share, self._slack_square = guide_share, guide_slack**2
        hidden, classes, projection, guide = (np.asarray(layer.weights).T for layer in layers[1:])
        biases = [np.asarray(layer.bias) for layer in layers[1:]]
        self._hidden = _stacked(hidden, biases[0])
        self._classes = _stacked(classes, biases[1])
        self._projection = _stacked(projection[len(guide) :], biases[2], projection[: len(guide)])
        self._guide = _stacked(biases[3], guide)
        self._starts = len(self._classes), len(self._classes) + len(self._hidden)
        self._ones = np.ones(self._starts[1] + len(guide), np.float32)

    def __call__(self, vector: Floats) -> tuple[Floats, Floats] | None:
        """The projection, and the emphasis scaled to `length`. None if some value is too extreme for this route."""
        vector = self._first(vector)
        if not _LEAST < (square := float(np.vdot(vector, vector))) < _MOST:
            return None
        inputs, (vector_at, chances_at) = self._ones.copy(), self._starts
        np.multiply(vector, square**-0.5, inputs[vector_at : chances_at - 1])
        np.maximum(inputs[vector_at:chances_at].dot(self._hidden), _ZERO, out=inputs[: vector_at - 1])
        # Unit length makes up for not shifting the exponents.
        odds = np.exp(np.minimum(inputs[:vector_at].dot(self._classes), _HIGH))
        if not _LEAST < (square := float(np.vdot(odds, odds))) < _MOST:
            return None
        np.multiply(odds, (square + 1) ** -0.5, inputs[chances_at:])
        projected, emphasis = inputs[vector_at:].dot(self._projection), inputs[chances_at - 1 :].dot(self._guide)
        square, guide_square = float(np.vdot(projected, projected)), float(np.vdot(emphasis, emphasis))
        if not (_LEAST < square < _MOST and _LEAST < guide_square < _MOST):
            return None
        emphasis *= self._guide_share * (square / (guide_square + self._slack_square)) ** 0.5
        emphasis += projected
        if not _LEAST < (square := float(np.vdot(emphasis, emphasis))) < _MOST:
            return None
        emphasis *= self._length * square**-0.5
        return projected, emphasis


def _stacked(*rows: Floats) -> Floats:
    """One matrix that starts on a cache line, which makes products with it a tenth faster."""
    matrix = np.vstack(rows)
    room = np.empty(matrix.size + 16, np.float32)
    aligned = room[-room.ctypes.data % 64 // 4 :][: matrix.size].reshape(matrix.shape)
    aligned[:] = matrix
    return aligned
