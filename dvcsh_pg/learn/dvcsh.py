"""The default learner. docs/internals.md explains its steps."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ..layers import Layer, unit_length
from ..limits import whole_number
from ..model.encoder import Encoder
from ..outliers import Bulk
from ..vectors import Floats
from .base import Hasher, one_of, real_number
from .classifier import LabelLesson, fit_classifier
from .consensus import consensus_encoder
from .contrast import contrast_layers
from .dvc import READINGS, dvc_weights
from .geometry import neighbor_hyperplanes
from .inputs import prepare_in_place, roots_help
from .labels import Labels, Rows
from .pairs import from_pairs

_MAX_HIDDEN = 4096
_MOST_CLASSES = 1024
_MOST_TAUGHT_ROWS = 100_000
_MOST_OTHER_ROWS = 20_000
_MOST_VALUES = 1 << 27
_UNGUIDED_WEIGHT_SCALE = 3.5
# With this many rows a class, labels and similarity count the same.
_EVEN_ROWS = 6


class DVCSH(Hasher):
    """Codes from a consensus of the labels and a DVC-weighted similarity, after Rafailidis's DVC-SH.

    With labels or pairs, near codes mean the same. Without, they are near in the vectors' own space.

    Parameters
    ----------
    n_bits, random_state, unlabelled : as for every `Hasher`.
    normalize : scale each row to length 1, as cosine distance does. Pass False where a row's length matters.
    beta : the labels' share, from 0 to 1, of the consensus that the projection starts from. At 1 the codes depend on
        the class probabilities alone.
    dvc : how to weigh the dimensions in the similarity: "cardinality", "idf" or "uniform".
    n_hidden : the width of the hidden layer. Fewer units make a smaller, faster model.
    """

    takes_pairs = True

    def __init__(
        self,
        n_bits: int = 256,
        *,
        normalize: bool = True,
        beta: float = 0.5,
        dvc: str = "cardinality",
        n_hidden: int = 384,
        random_state: Any = None,
        unlabelled: Hashable = None,
    ) -> None:
        super().__init__(n_bits, random_state=random_state, unlabelled=unlabelled)
        self.normalize = normalize
        self.beta = beta
        self.dvc = dvc
        self.n_hidden = n_hidden

    def _training_rows(self, labels: Labels, dimensions: int, rng: np.random.Generator) -> Rows:
        others = np.setdiff1d(np.arange(labels.n_rows), np.union1d(labels.labelled, labels.links.pairs))
        room = _MOST_VALUES // dimensions
        taught = labels.taught_rows(min(room, _MOST_TAUGHT_ROWS), rng)
        others = rng.permutation(others)[: min(room, _MOST_OTHER_ROWS)]
        return np.sort(np.concatenate([taught, others]))

    def _learn(self, X: Floats, labels: Labels, rng: np.random.Generator) -> Encoder:
        one_of("normalize", self.normalize, (True, False))
        one_of("dvc", self.dvc, READINGS)
        beta = real_number("beta", self.beta, 0, 1)
        whole_number("n_hidden", self.n_hidden, 1, _MAX_HIDDEN)
        normalize = bool(self.normalize)
        if labels.has_pairs:
            labels, metric = from_pairs(X, Layer((0,), unit=normalize), labels, rng)
            if metric is not None:
                return self._learn_linear(X, rng, metric)
        if not labels.informative or labels.matrix.nnz == labels.n_classes > _MOST_CLASSES:
            return self._learn_linear(X, rng)

        weights, activation = self._read_values(X, labels, rng)
        first = Layer((0,), activation=activation, unit=normalize)
        scaling = prepare_in_place(first, X)
        if labels.n_classes > _MOST_CLASSES:
            layers = [first, *contrast_layers(X, scaling, labels.matrix, self.n_bits, self.n_hidden, rng)]
            return _unguided(X.shape[1], layers, supervised=True)
        lesson = LabelLesson(labels.matrix, labels.labelled, labels.multilabel)
        classifier = fit_classifier(X, lesson, self.n_hidden, rng)
        return consensus_encoder(X, first, scaling, weights, classifier, self.n_bits, beta, _trust(labels), rng)

    def _read_values(self, X: Floats, labels: Labels, rng: np.random.Generator) -> tuple[Floats, str]:
        """The DVC weights and the first layer's activation, from the raw values of the rows that are no outliers."""
        usual = np.flatnonzero(~Bulk.of(X).outliers(X))
        if len(usual) < len(X):
            X, labels = X[usual], labels.take(usual)
        weights = dvc_weights(X, self.dvc)
        return weights, "signed_sqrt" if roots_help(X, labels, bool(self.normalize), rng) else "identity"

    def _learn_linear(self, X: Floats, rng: np.random.Generator, metric: Floats | None = None) -> Encoder:
        """One projection that keeps the rows' neighbours, under the `metric` that pairs taught if there is one."""
        first = Layer((0,), unit=bool(self.normalize))
        scaling = prepare_in_place(first, X)
        if metric is None:
            weights, bias = neighbor_hyperplanes(X, self.n_bits, rng)
        else:
            weights, bias = neighbor_hyperplanes(unit_length(X @ metric), self.n_bits, rng)
            weights = metric @ weights
        return _unguided(X.shape[1], [first, Layer((1,), *scaling.fold(weights, bias))], metric is not None)


def _unguided(dimensions: int, layers: list[Layer], supervised: bool) -> Encoder:
    """A model whose last layer is the projection, which alone gives a query's weights."""
    return Encoder(
        dimensions, layers, len(layers), weight_scale=_UNGUIDED_WEIGHT_SCALE, method="dvcsh", supervised=supervised
    )


def _trust(labels: Labels) -> float:
    """From 0 to 1: how far the classifier may overrule the similarity.

    It follows from the number of labels. Where those are few, too few rows could be held back to measure it.
    """
    evidence = labels.matrix.nnz / labels.n_classes / _EVEN_ROWS
    # Where most rows have a label, remembering those labels is worth as much as predicting others.
    return max(evidence**2 / (1 + evidence**2), len(labels.labelled) / labels.matrix.shape[0] / 2)
