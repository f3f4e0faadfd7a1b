"""The base of the methods that fit hash functions to a kernel on anchor rows."""

from abc import abstractmethod
from collections.abc import Hashable
from functools import cached_property
from itertools import product
from typing import Any, ClassVar

import numpy as np
from scipy import linalg

from ...limits import whole_number
from ...model.encoder import Encoder
from ...vectors import Floats
from ..base import Hasher, real_number
from ..labels import Labels
from ..linalg import signs
from .kernel import AnchorKernel
from .linear import centre, normalise
from .tuning import FEWEST_ROWS_TO_TUNE, TRIAL_BITS, HeldBack

USUAL_RIDGE = 1e-2
_WIDTHS = (0.125, 0.25, 0.5, 1, 2, 4, 8)
_RIDGES = (1e-4, 1e-3, USUAL_RIDGE, 1e-1, 1, 10)
_MAX_ANCHORS = 10_000


class KernelRegression:
    """Ridge regression from fixed features, for many targets."""

    def __init__(self, features: Floats) -> None:
        self.mean = centre(features)
        self.features = features

    @cached_property
    def _gram(self) -> Any:
        # A wide kernel is nearly singular, and float32 would lose the small eigenvalues.
        parts = (part.astype(np.float64) for part in np.array_split(self.features, len(self.features) // 4096 + 1))
        return sum(part.T @ part for part in parts)

    def fit(self, targets: Floats, ridge: float) -> Floats:
        factor = linalg.cho_factor(self._gram + ridge * np.eye(len(self.mean)), check_finite=False)
        return linalg.cho_solve(factor, self.features.T @ targets, check_finite=False).astype(np.float32)

    def whitening(self, ridge: float) -> Floats:
        """The matrix T for which, with F = features · T, the regression predicts F Fᵀ targets."""
        upper = linalg.cholesky(self._gram + ridge * np.eye(len(self.mean)), check_finite=False)
        return linalg.solve_triangular(upper, np.eye(len(upper)), check_finite=False).astype(np.float32)


class KernelHasher(Hasher):
    """Bits are the signs of (φ(x) − mean) · P, where φ is a Gaussian kernel.

    Parameters
    ----------
    n_anchors : how many training rows the kernel compares with. The model keeps them.
    width : the kernel's width, in mean squared distances between rows. By default it and the ridge on P are the
        ones with which a regression onto trial codes has the best mAP on held-back training rows.

    Attributes
    ----------
    width_, ridge_ : the settings used.
    """

    method: ClassVar[str]

    def __init__(
        self,
        n_bits: int = 256,
        *,
        n_anchors: int = 1000,
        width: float | None = None,
        random_state: Any = None,
        unlabelled: Hashable = None,
    ) -> None:
        super().__init__(n_bits, random_state=random_state, unlabelled=unlabelled)
        self.n_anchors = n_anchors
        self.width = width

    @abstractmethod
    def _projection(self, X: Floats, labels: Labels, regression: KernelRegression, rng: np.random.Generator) -> Floats:
        """P, of shape (anchors, n_bits), for unit rows `X` whose kernel values `regression` holds."""

    def _trial_codes(self, described: Any, regression: KernelRegression, rng: np.random.Generator) -> Floats:
        """Codes that stand in for the method's own while tuning. `described` holds the labels, or else the rows."""
        projected = described @ rng.standard_normal((described.shape[1], min(self.n_bits, TRIAL_BITS)), np.float32)
        return signs(projected - projected.mean(axis=0))

    def _learn(self, X: Floats, labels: Labels, rng: np.random.Generator) -> Encoder:
        whole_number("n_anchors", self.n_anchors, 1, _MAX_ANCHORS)
        normalise(X)
        if self.width is None:
            self.width_, self.ridge_ = self._tune(X, labels, rng)
        else:
            self.width_, self.ridge_ = real_number("width", self.width, 1e-3, 1e3), USUAL_RIDGE
        kernel = AnchorKernel.sample(X, self.n_anchors, rng).widened(self.width_)
        regression = KernelRegression(kernel.features(X))
        projection = self._projection(X, labels, regression, rng)
        return kernel.encoder(self.method, regression.mean, projection, supervised=bool(len(labels.labelled)))

    def _tune(self, X: Floats, labels: Labels, rng: np.random.Generator) -> tuple[float, float]:
        if len(X) < FEWEST_ROWS_TO_TUNE:
            return 1.0, USUAL_RIDGE
        held = HeldBack(X, labels, rng)
        kept = X[held.kept]
        base = AnchorKernel.sample(kept, self.n_anchors, rng)
        scores, codes = [], None
        for width in _WIDTHS:
            kernel = base.widened(width)
            regression = KernelRegression(kernel.features(kept))
            if codes is None:
                codes = self._trial_codes(labels.matrix[held.kept] if held.supervised else kept, regression, rng)
            features = kernel.features(held.rows) - regression.mean
            scores += [held.score(features @ regression.fit(codes, ridge)) for ridge in _RIDGES]
        return list(product(_WIDTHS, _RIDGES))[np.argmax(scores)]
