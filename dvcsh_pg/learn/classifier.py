"""The small network that turns a vector into class probabilities, and what it learns from."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import brentq

from ..layers import ACTIVATIONS
from ..vectors import Floats
from .adam import Adam
from .labels import Rows

_BATCH = 256
_STEPS = 600
_FEWEST_EPOCHS = 4
_MOST_EPOCHS = 150
_RATE = 0.008
_DECAY = 0.6
_INPUT_GAIN = 8
_NOISE = 30.0
_MOST_NOISE = 1.8
_HELD_BACK = 600
# With fewer examples than this, the classifier is fitted a second time, with the held-back ones included.
_PLENTY = 15_000
_SHARPNESS = (0.25, 2.0)
# The share of held-back rows whose largest logit is made negative. The codes treat such a row as strange, by degrees.
_STRANGE_SHARE = 0.45


class LabelLesson:
    """Cross-entropy on labelled rows: over the classes, or for each label apart if a row may have several."""

    def __init__(self, matrix: sparse.csr_array, labelled: Rows, multilabel: bool) -> None:
        self._matrix, self._labelled, self.multilabel = matrix, labelled, multilabel
        shares = (matrix.sum(axis=0) + 0.5) / (len(self) + 1)
        # The logits of a classifier that knows nothing.
        self.prior = np.log(shares / (1 - shares) if self.multilabel else shares).astype(np.float32)

    def __len__(self) -> int:
        return len(self._labelled)

    def rows(self, examples: Rows) -> Rows:
        return self._labelled[examples]

    def gradient(self, logits: Floats, examples: Rows) -> Floats:
        """The gradient of the summed loss by the `logits` of `rows(examples)`."""
        return probabilities(logits, self.multilabel) - self._matrix[self.rows(examples)].toarray()


@dataclass(eq=False)
class Classifier:
    """logits = relu(x · hidden + hidden_bias) · output + output_bias."""

    hidden: Floats
    hidden_bias: Floats
    output: Floats
    output_bias: Floats
    multilabel: bool

    def activations(self, X: Floats) -> Floats:
        values = X @ self.hidden
        values += self.hidden_bias
        return np.maximum(values, 0, out=values)

    def logits(self, X: Floats) -> Floats:
        return self.activations(X) @ self.output + self.output_bias


def probabilities(logits: Floats, multilabel: bool = False) -> Floats:
    if multilabel:
        return ACTIVATIONS["sigmoid"](np.maximum(logits, -20))
    # Smaller values would make subnormal products, which are very slow.
    odds = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -20))
    return odds / odds.sum(axis=1, keepdims=True)


def fit_classifier(X: Floats, lesson: LabelLesson, n_hidden: int, rng: np.random.Generator) -> Classifier:
    """Train on scaled rows `X`, and calibrate the probabilities and the logits' zero on held-back examples."""
    examples = rng.permutation(len(lesson))
    held, kept = np.split(examples, [min(_HELD_BACK, len(examples) // 5)])
    classifier = _train(X, lesson, kept, n_hidden, rng)
    if not len(held):
        return classifier
    logits = classifier.logits(X[lesson.rows(held)])
    sharpness = _best_sharpness(logits, lesson, held)
    if len(examples) < _PLENTY:
        classifier = _train(X, lesson, examples, n_hidden, rng)
    classifier.output *= sharpness
    classifier.output_bias = lesson.prior + sharpness * (classifier.output_bias - lesson.prior)
    if not lesson.multilabel:
        largest = (lesson.prior + sharpness * (logits - lesson.prior)).max(axis=1)
        classifier.output_bias -= np.quantile(largest, _STRANGE_SHARE)
    return classifier


def _best_sharpness(logits: Floats, lesson: LabelLesson, examples: Rows) -> float:
    """Temperature scaling (Guo et al. 2017): the factor on the evidence that gives the least loss."""
    evidence = logits - lesson.prior

    def slope(sharpness: float) -> float:
        return float(np.vdot(lesson.gradient(lesson.prior + sharpness * evidence, examples), evidence))

    low, high = _SHARPNESS
    return low if slope(low) >= 0 else high if slope(high) <= 0 else float(brentq(slope, low, high, xtol=0.01))


def _train(X: Floats, lesson: LabelLesson, examples: Rows, n_hidden: int, rng: np.random.Generator) -> Classifier:
    width, n_classes = X.shape[1], len(lesson.prior)
    batches = -(-len(examples) // _BATCH)
    epochs = min(max(round(_STEPS / batches), _FEWEST_EPOCHS), _MOST_EPOCHS)
    net = Classifier(
        rng.standard_normal((width, n_hidden), np.float32) * (0.3 / _INPUT_GAIN),
        np.zeros(n_hidden, np.float32),
        rng.standard_normal((n_hidden, n_classes), np.float32) * (0.3 / n_hidden**0.5),
        lesson.prior.copy(),
        lesson.multilabel,
    )
    # The fewer examples there are for each dimension, the more dropout and decay; a narrow vector has little to drop.
    noise = min(_NOISE * (width / len(examples)) ** 1.5, width / 128, _MOST_NOISE)
    parameters = [net.hidden, net.hidden_bias, net.output, net.output_bias]
    optimiser = Adam(parameters, epochs * batches, _RATE, _DECAY * (1 + 2 * noise))
    # Each batch takes a slice of these dropout factors, which is much cheaper than a fresh draw.
    masks = (rng.random(4 * _BATCH * width, np.float32) < 1 / (1 + noise)) * np.float32(_INPUT_GAIN * (1 + noise))
    for _ in range(epochs):
        for batch in np.array_split(rng.permutation(examples), batches):
            rows = X[lesson.rows(batch)]
            start = rng.integers(len(masks) - rows.size)
            rows *= masks[start : start + rows.size].reshape(rows.shape)
            hidden = net.activations(rows)
            by_logit = lesson.gradient(hidden @ net.output + net.output_bias, batch)
            by_hidden = by_logit @ net.output.T
            by_hidden *= hidden > 0
            optimiser.step([rows.T @ by_hidden, by_hidden.sum(axis=0), hidden.T @ by_logit, by_logit.sum(axis=0)])
    net.hidden *= _INPUT_GAIN
    return net
