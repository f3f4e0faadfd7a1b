"""Codes for more classes than a classifier holds: each row learns to pick out a classmate among other rows.

Nothing here grows with the number of classes, and a class of two rows teaches as well as a large one.
"""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..layers import Layer
from ..vectors import Floats
from .adam import Adam
from .classifier import probabilities
from .geometry import class_hyperplanes
from .inputs import Scaling
from .labels import Rows
from .linalg import row_lengths, signs

_BATCH = 512
_EPOCHS = 4
_MOST_STEPS = 400
_CHECKS = 5
_HELD_SHARE, _MOST_HELD = 0.05, 1024
_PLANE_RATE, _HIDDEN_RATE, _DECAY = 0.02, 0.004, 0.5
_INPUT_GAIN, _OUTPUT_GAIN = 8, 2
# Scores between −1 and 1 are multiplied by this before the softmax.
_SHARPNESS = 25


class Classmates:
    """Numbers each pair of a row and a class of its that has other rows too. Those of one class are adjacent."""

    def __init__(self, classes: sparse.csr_array) -> None:
        by_class = classes[:, classes.sum(axis=0) > 1].tocsc()
        self._classes, self._bounds, self.rows = classes, by_class.indptr, by_class.indices

    def draw(self, members: Rows, rng: np.random.Generator) -> Rows:
        """For each member, another row of the same class."""
        numbers = np.searchsorted(self._bounds, members, "right")
        starts, sizes = self._bounds[numbers - 1], self._bounds[numbers] - self._bounds[numbers - 1]
        return self.rows[starts + (members - starts + rng.integers(1, sizes)) % sizes]

    def penalties(self, queries: Rows, partners: Rows) -> Floats:
        """To add to scores, so that a query's other classmates are not its own partner's rivals."""
        shared = (self._classes[queries] @ self._classes[partners].T).toarray() > 0
        np.fill_diagonal(shared, False)
        return shared * np.float32(-4 * _SHARPNESS)


@dataclass(eq=False)
class _Network:
    """z = x · planes + relu(x · hidden + hidden_bias) · output, with the gains that suit Adam."""

    planes: Floats
    hidden: Floats
    hidden_bias: Floats
    output: Floats

    def forward(self, X: Floats) -> tuple[Floats, Floats]:
        activations = np.maximum(_INPUT_GAIN * (X @ self.hidden) + self.hidden_bias, 0)
        return activations, X @ self.planes + _OUTPUT_GAIN * (activations @ self.output)

    def layers(self, scaling: Scaling) -> list[Layer]:
        planes, bias = scaling.fold(self.planes)
        return [
            Layer((1,), *scaling.fold(_INPUT_GAIN * self.hidden, self.hidden_bias), "relu"),
            Layer((2, 1), np.hstack([_OUTPUT_GAIN * self.output.T, planes]), bias),
        ]


def contrast_layers(
    X: Floats, scaling: Scaling, classes: sparse.csr_array, n_bits: int, n_hidden: int, rng: np.random.Generator
) -> list[Layer]:
    """Layers 2 and 3 of the model: hidden and projection. `X` is layer 1's output after `scaling`.

    Training starts from one linear map. Held-back rows choose how far it goes, which may be nowhere.
    """
    everyone = Classmates(classes)
    held = rng.permutation(len(everyone.rows))[: min(int(_HELD_SHARE * len(everyone.rows)), _MOST_HELD)]
    is_kept = np.ones((len(X), 1), np.float32)
    is_kept[everyone.rows[held]] = 0
    kept = sparse.csr_array(classes.multiply(is_kept))
    kept.eliminate_zeros()
    mates = Classmates(kept)
    queries, partners = everyone.rows[held], everyone.draw(held, rng)
    penalties = everyone.penalties(queries, partners)

    def held_score(net: _Network) -> float:
        scores = net.forward(X[queries])[1] @ signs(net.forward(X[partners])[1]).T
        return float((1 / ((scores >= scores.diagonal()[:, None]) & (penalties == 0)).sum(axis=1)).sum())

    planes = class_hyperplanes(X, kept, n_bits, rng)
    planes /= float((X[: 4 * _BATCH] @ planes).std()) or 1.0
    hidden = rng.standard_normal((X.shape[1], n_hidden), np.float32) * (0.3 / _INPUT_GAIN)
    net = _Network(planes, hidden, np.zeros(n_hidden, np.float32), np.zeros((n_hidden, n_bits), np.float32))
    stretch = min(_EPOCHS * len(mates.rows) // _BATCH, _MOST_STEPS) // _CHECKS
    on_planes = Adam([net.planes], stretch * _CHECKS, _PLANE_RATE * float(planes.std()))
    on_hidden = Adam([net.hidden, net.hidden_bias, net.output], stretch * _CHECKS, _HIDDEN_RATE, _DECAY)
    stages = [deepcopy(net)]
    for _ in range(_CHECKS):
        for _ in range(stretch):
            members = rng.choice(len(mates.rows), _BATCH, replace=False)
            own, other = mates.rows[members], mates.draw(members, rng)
            rows = X[np.concatenate([own, other])]
            activations, z = net.forward(rows)
            by_z = contrast_gradient(z, mates.penalties(own, other))
            by_hidden = by_z @ net.output.T * (activations > 0)
            on_planes.step([rows.T @ by_z])
            on_hidden.step([rows.T @ by_hidden, by_hidden.sum(axis=0), activations.T @ by_z])
        stages.append(deepcopy(net))
    return max(reversed(stages), key=held_score).layers(scaling)


def contrast_gradient(z: Floats, penalties: Floats) -> Floats:
    """The gradient by `z` of the loss with which each row of its first half picks its partner from the second.

    This is InfoNCE (van den Oord et al. 2018), scored as a search is: a query's values against a row's signs, for
    which a tanh stands in.
    """
    lengths, root = row_lengths(z), z.shape[1] ** 0.5
    directions = z / lengths
    queries, partners = np.split(directions, 2)
    codes = np.tanh(root * partners)
    by_score = probabilities(_SHARPNESS / root * (queries @ codes.T) + penalties)
    by_score[np.diag_indices(len(queries))] -= 1
    by_direction = _SHARPNESS * np.concatenate([by_score @ codes / root, by_score.T @ queries * (1 - codes**2)])
    return (by_direction - directions * np.vecdot(directions, by_direction)[:, None]) / lengths
