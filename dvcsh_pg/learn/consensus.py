"""Codes from the consensus of a classifier's probabilities and the DVC-weighted similarity."""

from dataclasses import dataclass

import numpy as np

from ..layers import Layer, unit_length
from ..model.encoder import Encoder
from ..vectors import Floats
from .classifier import Classifier, probabilities
from .inputs import Scaling
from .labels import Rows
from .likeness import likeness_axes
from .linalg import principal_axes, quantizing_rotation, ridge, signs
from .ranking import tune

_GUIDE_SHARE = 1.8
_GUIDE_SLACK = 1.5
_LEAST_FOCUS = 0.5
_POOL_ROWS = 10_000
_POOL_REPEATS = 10
_START_ROWS = 4000
_MIXING = 0.5
_CONSTANT = 0.3
_NEAR_SHARE = 0.005
_NEAR_BONUS = 0.5
_ROUNDS = 3
_LIKENESS_SHARPNESS = 1.5
_MOST_DEVIATIONS = 3


@dataclass(frozen=True, eq=False)
class _Consensus:
    """How much a query wants a row: the chance that they share a label, and more if the row is also near."""

    chances: Floats
    multilabel: bool
    directions: Floats
    n_bits: int
    trust: float
    rng: np.random.Generator

    def relevance(self, queries: Rows, rows: Rows) -> Floats:
        own = self.chances[queries]
        if self.multilabel:
            # Draw one label for each query. In a sum over all its labels, the frequent ones would outweigh the rest.
            drawn = (own / self.rng.exponential(size=own.shape)).argmax(axis=1)
            shared = self.chances[rows][:, drawn].T
        else:
            shared = own @ self.chances[rows].T
        cosines = self.directions[queries] @ self.directions[rows].T
        cutoff = int((1 - _NEAR_SHARE) * len(rows))
        near = cosines >= np.partition(cosines, cutoff, axis=1)[:, cutoff, None]
        # Near rows get a smaller bonus below 256 bits, since a short code needs its bits for the labels.
        bonus = np.float32(_NEAR_BONUS * min(self.n_bits / 256, 1) ** 0.5)
        likeness = np.exp(_LIKENESS_SHARPNESS * np.minimum(cosines / (cosines.std() + 1e-6), _MOST_DEVIATIONS))
        return shared**self.trust * likeness ** (1 - self.trust) * (1 + bonus * near)


def consensus_encoder(
    X: Floats,
    first: Layer,
    scaling: Scaling,
    weights: Floats,
    classifier: Classifier,
    n_bits: int,
    beta: float,
    trust: float,
    rng: np.random.Generator,
) -> Encoder:
    """The model. After the `first` layer come the hidden one, the label factor L, the projection and the guide.

    `X` is the first layer's output after `scaling`, and `weights` are the DVC weights. `beta` is the labels' share of
    the consensus factor J. As `trust` falls from 1 to 0, the similarity takes over from the classifier.

    L fades for a row that looks like no known class, and the guide with it. Such a row's code and such a query's
    weights then follow the similarity.
    """
    pool = _blends(X, rng)
    output_layer = _label_layer(classifier, n_bits)
    hidden = classifier.activations(pool)
    chances = probabilities(hidden @ classifier.output + classifier.output_bias, classifier.multilabel)
    L = output_layer([pool, pool, hidden])
    label_scale = len(L) ** 0.5 / max(float(np.linalg.norm(L)), 1e-6)
    L *= label_scale

    axes = likeness_axes(pool, chances, weights, trust, rng)
    V = pool @ axes
    consensus = _Consensus(chances, classifier.multilabel, unit_length(V), n_bits, trust, rng)

    beta *= trust
    on_labels, on_likeness = beta**0.5, (1 - beta) ** 0.5
    constant = np.full((len(pool), 1), _CONSTANT, np.float32)  # the weights of this column become the biases
    J = np.hstack([on_labels * L, on_likeness * V, constant])
    projection, guide = _starting_point(J[:_START_ROWS], L[:_START_ROWS], n_bits, rng)
    guide_share, guide_slack = _guidance(n_bits, trust, classifier.multilabel)
    tune(J, L, projection, guide, consensus.relevance, guide_share, guide_slack, rng)

    from_labels, from_axes, bias = np.split(projection, [L.shape[1], -1])
    from_vector, bias = scaling.fold(on_likeness * axes @ from_axes, _CONSTANT * bias[0])
    layers = [
        first,
        Layer((1,), *scaling.fold(classifier.hidden, classifier.hidden_bias), "relu"),
        output_layer,
        Layer((3, 1), np.hstack([on_labels * label_scale * from_labels.T, from_vector]), bias),
        Layer((3,), label_scale * guide.T),
    ]
    return Encoder(
        X.shape[1],
        layers,
        projection=4,
        guide=5,
        guide_share=guide_share,
        guide_slack=guide_slack,
        method="dvcsh",
        supervised=True,
    )


def _guidance(n_bits: int, trust: float, multilabel: bool) -> tuple[float, float]:
    """How much the guide counts in a query's weights, and the length below which it counts for less and less.

    A guide starts with a mean square of 1 a bit. With several labels a row, a short one says nothing of strangeness.
    """
    share = _GUIDE_SHARE * _focus(n_bits) * trust
    return (share, 0.0) if multilabel else (share * _focus(n_bits) / _focus(64), _GUIDE_SLACK * n_bits**0.5)


def _focus(n_bits: int) -> float:
    """The power of the probabilities in the label factor.

    A short code must spend its bits on the likeliest class. A long one has room for the less likely classes, which
    are all that describes a row of a class that training never saw.
    """
    return min(max((20 / n_bits) ** 0.35, _LEAST_FOCUS), 1)


def _blends(X: Floats, rng: np.random.Generator) -> Floats:
    """Rows moved part of the way to a random other row.

    The classifier is overconfident on the rows that it trained on. On blends it is about as unsure as on new rows.
    """
    count = min(_POOL_ROWS, _POOL_REPEATS * len(X))
    pool = X[np.resize(rng.permutation(len(X)), count)]
    pool += _MIXING * rng.random((count, 1), np.float32) * (X[rng.integers(len(X), size=count)] - pool)
    return pool


def _label_layer(classifier: Classifier, n_bits: int) -> Layer:
    if classifier.multilabel:
        return Layer((2,), classifier.output.T, classifier.output_bias, "sigmoid")
    power = _focus(n_bits)
    return Layer((2,), power * classifier.output.T, power * classifier.output_bias, "open_exp")


def _starting_point(J: Floats, L: Floats, n_bits: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A rotation of J's principal axes, and the ridge decoder from its codes back to L (the form of Eq. 12)."""
    axes, _ = principal_axes(J - J.mean(axis=0), n_bits, rng)
    projection = axes @ quantizing_rotation(J @ axes, n_bits, rng, _ROUNDS)
    projection[-1] = 0
    return projection, ridge(signs(J @ projection), L, 0.1 * len(J)).T.copy()
