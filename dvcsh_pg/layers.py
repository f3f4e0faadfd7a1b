"""The plain layers that every trained model is made of. sql/index/encode.sql runs the same ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from .errors import InputError
from .vectors import Floats

# Both NumPy and SQL clip exponents here, since PostgreSQL's exp raises on underflow. Squares stay normal float32 too.
EXPONENT_LIMIT = 40.0

# A query's time goes into NumPy's cost for each call, which is lowest with operands that are arrays already.
_ZERO, _ONE, _LOW, _HIGH = (np.array(value, np.float32) for value in (0, 1, -EXPONENT_LIMIT, EXPONENT_LIMIT))


def _exp(values: Floats) -> Floats:
    return np.exp(np.minimum(np.maximum(values, _LOW), _HIGH))


def _shifted_exp(values: Floats) -> Floats:
    largest = values[values.argmax(), ...] if values.ndim == 1 else values.max(axis=1, keepdims=True)
    return np.exp(np.maximum(values - largest, _LOW))


def _open_exp(values: Floats) -> Floats:
    with_zero = np.concatenate([values, np.zeros_like(values[..., :1])], axis=-1)
    return unit_length(_shifted_exp(with_zero))[..., :-1]


ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda values: values,
    "relu": lambda values: np.maximum(values, _ZERO),
    "signed_sqrt": lambda values: np.copysign(np.sqrt(np.abs(values)), values),
    "exp": _exp,
    "sigmoid": lambda values: _ONE / (_ONE + _exp(-values)),
    "sine": np.sin,
    # Softmax without its division. Followed by `unit`, on halved logits, it gives the roots of probabilities.
    "shifted_exp": _shifted_exp,
    # The same with `unit`, but one more logit of 0 takes its share unseen. So all outputs fade when all logits are low.
    "open_exp": _open_exp,
}


def unit_length(values: Floats, length: float = 1.0, slack: float = 0.0) -> Floats:
    """Scale a vector, or each row, to the given length, as if `slack` were one more of its values. Zeros stay zeros."""
    if values.ndim == 1 and 1e-24 < (square := float(np.vdot(values, values)) + slack**2) < 1e24:
        return values * (length / square**0.5)
    wide = values.astype(np.float64)  # squares overflow float32 long before the values do
    lengths = np.sqrt(np.vecdot(wide, wide) + slack**2)[..., None]
    wide *= length / np.where(lengths, lengths, 1.0)
    return wide.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Layer:
    """Join the inputs end to end, apply weights and bias, then the activation, then unit length if asked.

    `inputs` name earlier values: 0 is the model's input and i is the output of its i-th layer, counted from 1.
    `weights` is a (units, width) matrix, a (width,) vector that scales each value, or None.
    `bias` has one value a unit, and is zeros if left out.
    """

    kind: ClassVar[str] = "plain"  # numpy_layers.py has the others

    inputs: tuple[int, ...]
    weights: Floats | None = None
    bias: Floats | None = None
    activation: str = "identity"
    unit: bool = False

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            raise InputError(f"Unknown activation {self.activation!r}.")
        if self.weights is None:
            if self.bias is not None:
                raise InputError("A layer with a bias needs weights.")
            return
        weights = np.ascontiguousarray(self.weights, np.float32)
        bias = np.ascontiguousarray(np.zeros(len(weights)) if self.bias is None else self.bias, np.float32)
        if weights.ndim > 2 or not weights.size or bias.shape != weights.shape[:1]:
            raise InputError(f"Weights of shape {weights.shape} do not fit a bias of shape {bias.shape}.")
        if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
            raise InputError("A layer holds NaN or infinity.")
        object.__setattr__(self, "weights", weights)
        object.__setattr__(self, "bias", bias)

    def output_width(self, input_width: int) -> int:
        if self.weights is None:
            return input_width
        if self.weights.shape[-1] != input_width:
            raise InputError(f"Weights of shape {self.weights.shape} do not fit {input_width} inputs.")
        return len(self.weights)

    @cached_property
    def _columns(self) -> Floats:
        return np.asarray(self.weights).T

    def __call__(self, values: list[Floats]) -> Floats:
        """Run on one vector or on rows, given all earlier values."""
        if len(self.inputs) == 1:
            result = values[self.inputs[0]]
        else:
            result = np.concatenate([values[i] for i in self.inputs], axis=-1)
        if self.weights is not None and self.bias is not None:
            result = result * self.weights if self.weights.ndim == 1 else result.dot(self._columns)
            result += self.bias
        result = ACTIVATIONS[self.activation](result)
        return unit_length(result) if self.unit else result
