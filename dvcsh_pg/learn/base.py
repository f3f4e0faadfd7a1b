"""The scikit-learn base class of every hashing method."""

import os
from abc import ABC, abstractmethod
from collections.abc import Hashable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import exceptions
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data

from ..bits import Codes
from ..errors import InputError
from ..limits import MAX_BITS, whole_number
from ..model.encoder import Encoder
from ..vectors import Floats, as_table, blocks, from_tensor
from .labels import Labels, Rows, parse_labels


class NotFittedError(InputError, exceptions.NotFittedError):
    """A model was used before `fit`."""


class InputTypeError(InputError, TypeError):
    """Vectors hold something that is no number; scikit-learn expects a TypeError for that."""


class Hasher(TransformerMixin, BaseEstimator, ABC):
    """Learns binary codes. A subclass implements `_learn`, and repeats these parameters if it adds its own.

    Parameters
    ----------
    n_bits : the length of a code.
    random_state : an int gives the same codes on every fit.
    unlabelled : a label that stands for "no label", besides None and NaN; -1 is scikit-learn's convention.

    Attributes
    ----------
    encoder_ : the trained `Encoder`.
    n_features_in_ : the number of dimensions.
    """

    takes_pairs: ClassVar[bool] = False

    def __init__(self, n_bits: int = 256, *, random_state: Any = None, unlabelled: Hashable = None) -> None:
        self.n_bits = n_bits
        self.random_state = random_state
        self.unlabelled = unlabelled

    @abstractmethod
    def _learn(self, X: Floats, labels: Labels, rng: np.random.Generator) -> Encoder:
        """Train on dense, finite rows. `X` is a copy that the method may overwrite."""

    def _training_rows(self, labels: Labels, dimensions: int, rng: np.random.Generator) -> Rows:
        """The rows that `_learn` gets, in ascending order. A method that needs only a sample overrides this."""
        return np.arange(labels.matrix.shape[0])

    def fit(self, X: Any, y: Any = None, *, must_link: Any = None, cannot_link: Any = None) -> Self:
        """Learn from the rows of `X` (n, D): an array, a data frame or a sparse matrix.

        `y` is one label a row, a set or list of labels a row, a 0/1 matrix, or None. `must_link` and `cannot_link`
        are pairs of row numbers that do, or do not, mean the same; a third column holds weights. A pair that is in both
        counts with the difference of its weights.
        """
        self.__dict__.pop("encoder_", None)  # a failed fit must not leave an older model behind
        whole_number("n_bits", self.n_bits, 1, MAX_BITS)
        rng = _generator(self.random_state)
        table = self._table(X, reset=True)
        labels = parse_labels(y, table.shape[0], self.unlabelled, must_link, cannot_link)
        if labels.has_pairs and not self.takes_pairs:
            raise InputError(f"{type(self).__name__} cannot learn from must_link or cannot_link.")
        rows = self._training_rows(labels, table.shape[1], rng)
        self.encoder_ = self._learn(_gather(table, rows), labels.take(rows), rng)
        return self

    def transform(self, X: Any) -> Codes:
        """Packed codes of the rows of `X`: uint8, shape (n, ceil(n_bits/8))."""
        return self._fitted().transform(self._table(X))

    def distances(self, Q: Any, codes: ArrayLike, weighted: bool = True) -> NDArray[np.int32]:
        """The distance that SQL search ranks by, or plain Hamming: shape (len(Q), len(codes))."""
        return self._fitted().distances(self._table(Q), codes, weighted)

    def query(self, q: Any) -> tuple[str, str]:
        """The `code` and `weights` arguments of SQL's `search_code` for one vector, as 0/1 strings."""
        return self._fitted().query(q)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the trained encoder to `path`, for `dv.load`."""
        self._fitted().save(path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "encoder_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _fitted(self) -> Encoder:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet.", hint="Call fit first.")
        return self.encoder_

    def _table(self, X: Any, reset: bool = False) -> Any:
        X = from_tensor(X)
        if isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 1 and X.dtype == object):
            X = as_table(X)  # names the row whose length is wrong
        try:
            # `blocks` checks for NaN and infinity, and names the row.
            checked = validate_data(
                self, X, reset=reset, accept_sparse="csr", ensure_all_finite=False, ensure_min_samples=int(reset)
            )
        except ValueError as error:
            raise InputError(str(error)) from None
        except TypeError as error:
            raise InputTypeError(str(error)) from None
        return as_table(checked)


def real_number(name: str, value: Any, low: float, high: float) -> float:
    """Return `value` as a float, or refuse it by `name` if it is not a number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)


def one_of(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    """Refuse `value` by `name` if it is not among `choices`."""
    if not isinstance(value, Hashable) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    try:
        return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))
    except ValueError:
        raise InputError(
            f"random_state must be None, a NumPy generator or a whole number from 0 to 2³² − 1, not {random_state!r}."
        ) from None


def _gather(table: Any, rows: Rows) -> Floats:
    """Check every row of `table`, and copy out `rows`."""
    gathered = np.empty((len(rows), table.shape[1]), np.float32)
    start = 0
    for block in blocks(table):
        first, last = np.searchsorted(rows, [start, start + len(block)])
        gathered[first:last] = block[rows[first:last] - start]
        start += len(block)
    return gathered
