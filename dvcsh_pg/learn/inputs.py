"""The model's first layer, and the scaling that later layers fold into their weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..layers import Layer
from ..outliers import Bulk
from ..vectors import Floats, blocks
from .labels import Labels

_TRIAL_ROWS = 1000
_FEWEST_TRIAL_ROWS = 200
# Square roots of the values change the order within a class, so they are used only if they cut the error by this share.
_ROOT_GAIN = 0.01
# Rows are counts if this share of them holds only whole numbers.
_WHOLE_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Scaling:
    """Maps rows x to (x − mean) / spread, which are centred and have a mean square length of 1."""

    mean: NDArray[np.float64]
    spread: float

    @classmethod
    def fit_in_place(cls, X: Floats) -> Self:
        # Scale the values to at most 1 first: squares and differences of large float32 values would overflow.
        size = max(float(X.max()), -float(X.min()), 1e-20)
        X /= size
        mean = X.mean(axis=0, dtype=np.float64)
        X -= mean.astype(np.float32)
        spread = float(np.vecdot(X, X).mean(dtype=np.float64)) ** 0.5
        spread = spread if spread > 1e-6 else 1.0  # rows that differ by rounding alone
        X /= spread
        return cls(mean * size, spread * size)

    def fold(self, weights: Floats, bias: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """Turn `weights` (width, units) and `bias` for scaled rows into a layer's weights and bias for raw rows."""
        folded = weights.T / np.float64(self.spread)
        return folded.astype(np.float32), (bias - folded @ self.mean).astype(np.float32)


def apply_in_place(layer: Layer, X: Floats) -> None:
    """Run a layer without weights on the rows of `X`."""
    for block in blocks(X):
        block[:] = layer([block])


def prepare_in_place(first: Layer, X: Floats) -> Scaling:
    """Turn `X` into the rows that later layers learn from: run the `first` layer, pull in outliers, and scale."""
    apply_in_place(first, X)
    Bulk.of(X).pull_in(X)
    return Scaling.fit_in_place(X)


def roots_help(X: Floats, labels: Labels, normalize: bool, rng: np.random.Generator) -> bool:
    """Whether square roots of the values predict held-back labels better, as they often do for counts.

    With too few labels to tell, counts get roots.
    """
    rows = rng.permutation(labels.labelled)[:_TRIAL_ROWS]
    few = len(rows) < _FEWEST_TRIAL_ROWS
    sample = X[:_TRIAL_ROWS] if few else X[rows]
    if sample.min() < 0 or np.isin(sample, (0, 1)).all():
        return False
    if few:
        return bool((sample == np.rint(sample)).all(axis=1).mean() >= _WHOLE_SHARE)
    agreement = (labels.matrix[rows] @ labels.matrix[rows].T).toarray()
    plain, rooted = (
        _leave_one_out_error(Layer((0,), activation=activation, unit=normalize)([sample.copy()]), agreement)
        for activation in ("identity", "signed_sqrt")
    )
    return rooted < (1 - _ROOT_GAIN) * plain


def _leave_one_out_error(X: Floats, agreement: Floats) -> float:
    """The squared error of Gaussian-kernel ridge regression onto labels Y, given `agreement` = Y Yᵀ."""
    Scaling.fit_in_place(X)
    lengths = np.vecdot(X, X)
    kernel = np.exp(np.clip(X @ X.T - (lengths + lengths[:, None]) / 2, -20, 0))
    inverse = np.linalg.inv(kernel + 0.3 * np.eye(len(X), dtype=np.float32))
    inverse /= inverse.diagonal()[:, None].copy()  # row i now maps Y to row i's residual when it is left out
    return float(np.vdot(inverse @ agreement, inverse))
