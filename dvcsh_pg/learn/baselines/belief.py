"""A stack of restricted Boltzmann machines (Hinton and Salakhutdinov 2006), which two methods fine-tune."""

from dataclasses import dataclass

import numpy as np

from ...layers import Layer
from ...model.encoder import Encoder
from ...vectors import Floats
from ..adam import Adam
from ..inputs import Scaling

_HIDDEN = (256, 256)
_BATCH = 128
_MOST_STEPS = 200
_RATE = 0.005


def count_steps(n_rows: int, most: int) -> int:
    """A step for every fourth row, and more for a small table, which would else stay near its random start."""
    return min(max(n_rows // 4 + 1, min(n_rows, 180)), most)


def sigmoid(values: Floats) -> Floats:
    # Through tanh, which neither overflows nor gives subnormal numbers.
    return 0.5 + 0.5 * np.tanh(0.5 * values)


@dataclass(eq=False)
class Machine:
    """Binary hidden units over visible ones that are binary, or Gaussian with a variance of 1."""

    weights: Floats
    hidden_bias: Floats
    visible_bias: Floats
    gaussian: bool

    def up(self, visible: Floats) -> Floats:
        return sigmoid(visible @ self.weights + self.hidden_bias)

    def down(self, hidden: Floats) -> Floats:
        sums = hidden @ self.weights.T + self.visible_bias
        return sums if self.gaussian else sigmoid(sums)


def contrastive_divergence(rows: Floats, n_hidden: int, gaussian: bool, rng: np.random.Generator) -> Machine:
    """Train one machine: lower the energy of the rows, and raise that of their reconstructions after one step."""
    mean = rows.mean(axis=0)
    weights = rng.standard_normal((rows.shape[1], n_hidden), np.float32) * 0.01
    visible_bias = mean if gaussian else np.log((mean + 1e-3) / (1 - mean + 1e-3))
    machine = Machine(weights, np.zeros(n_hidden, np.float32), visible_bias, gaussian)
    steps = count_steps(len(rows), _MOST_STEPS)
    optimiser = Adam([weights, machine.hidden_bias, visible_bias], steps, _RATE if gaussian else 4 * _RATE)
    for _ in range(steps):
        visible = rows[rng.integers(len(rows), size=min(_BATCH, len(rows)))]
        hidden = machine.up(visible)
        dream = machine.down((rng.random(hidden.shape, np.float32) < hidden).astype(np.float32))
        echo = machine.up(dream)
        optimiser.step([dream.T @ echo - visible.T @ hidden, (echo - hidden).sum(0), (dream - visible).sum(0)])
    return machine


class BeliefNetwork:
    """Machines that are trained in turn, each on the hidden probabilities of the one below.

    It scales unit rows `X` in place, to a mean variance of 1 a dimension.
    """

    def __init__(self, X: Floats, n_bits: int, rng: np.random.Generator) -> None:
        self._scaling, self._gain = Scaling.fit_in_place(X), X.shape[1] ** 0.5
        X *= self._gain
        self.machines: list[Machine] = []
        rows = X[rng.permutation(len(X))[: _BATCH * _MOST_STEPS]]
        for n_hidden in (*_HIDDEN, n_bits):
            self.machines.append(contrastive_divergence(rows, n_hidden, not self.machines, rng))
            rows = self.machines[-1].up(rows)
        self.layers = [(machine.weights, machine.hidden_bias) for machine in self.machines]

    def encoder(self, method: str, supervised: bool) -> Encoder:
        """A bit is 1 where its top unit is more likely on than off."""
        (weights, bias), *middle, (top, top_bias) = self.layers
        layers = [Layer((0,), unit=True), Layer((1,), *self._scaling.fold(self._gain * weights, bias), "sigmoid")]
        layers += [Layer((number,), W.T, b, "sigmoid") for number, (W, b) in enumerate(middle, 2)]
        layers.append(Layer((len(layers),), top.T, top_bias))
        return Encoder(len(weights), layers, projection=len(layers), method=method, supervised=supervised)


def forward(layers: list[tuple[Floats, Floats]], rows: Floats) -> list[Floats]:
    """`rows`, the output of each sigmoid layer, and the last layer's sums before any sigmoid."""
    values = [rows]
    for number, (weights, bias) in enumerate(layers, 1):
        sums = values[-1] @ weights + bias
        values.append(sigmoid(sums) if number < len(layers) else sums)
    return values


def backward(layers: list[tuple[Floats, Floats]], values: list[Floats], by_sums: Floats) -> tuple[list[Floats], Floats]:
    """The gradients of each layer's weights and bias, and of the first layer's sums, given that of the last's."""
    gradients: list[Floats] = []
    for number in reversed(range(len(layers))):
        below = values[number]
        gradients[:0] = [below.T @ by_sums, by_sums.sum(axis=0)]
        if number:
            by_sums = by_sums @ layers[number][0].T * (below * (1 - below))
    return gradients, by_sums
