"""The consensus matrix S of the paper's Section IV-B and its Laplacian, as products with them."""

import numpy as np

from ...vectors import Floats
from .label_similarity import LabelSimilarity, Product
from .passes import row_blocks

_BLOCK_COLUMNS = 32


class Consensus:
    """Eq. 7, made symmetric, for M = S_label + F Fᵀ. A `factor` F with no columns leaves S_DVC out of Eq. 5.

    K in Eq. 7 depends on S. Solved for S, each row is that of M times max(0, 1 − λ / (2‖M_i‖)) / (terms in M).
    """

    def __init__(self, labels: LabelSimilarity, factor: Floats, sparsity: float) -> None:
        self._labels, self._factor = labels, factor
        norms = np.sqrt(np.maximum(self._squared_row_norms(), np.finfo(np.float32).tiny))
        shrinkage = np.maximum(0, 1 - sparsity / (2 * norms)) / (2 if factor.shape[1] else 1)
        self._half_shrinkage = (shrinkage / 2).astype(np.float32)[:, None]
        self._room = np.empty((len(factor), 0), np.float32)
        self.degrees = self @ np.ones((len(factor), 1), np.float32)

    def __matmul__(self, values: Floats) -> Floats:
        """S · values, for values of shape (N, k)."""
        return self._times(values, np.float32(0))(slice(None))

    def laplacian_times(self, values: Floats) -> Floats:
        """(D − S) · values."""
        # L maps a constant to 0. Taking it out first spares float32 the difference of two large sums.
        mean = np.ones(len(values), np.float32) @ values / len(values)
        product, result = self._times(values, mean), np.empty(values.shape, np.float32)
        for rows in row_blocks(values):
            result[rows] = self.degrees[rows] * (values[rows] - mean) - product(rows)
        return result

    def _times(self, values: Floats, offset: Floats | np.float32) -> Product:
        """S · (values − offset). One pass over the factor serves S and its transpose."""
        k = values.shape[1]
        if self._room.shape[1] != 2 * k:
            self._room = np.empty((len(values), 2 * k), np.float32)
        for rows in row_blocks(values):
            self._room[rows, :k] = shifted = values[rows] - offset
            self._room[rows, k:] = self._half_shrinkage[rows] * shifted
        by_labels, by_factor = self._labels.times(self._room), self._factor.T @ self._room

        def product(rows: slice) -> Floats:
            both = by_labels(rows) + self._factor[rows] @ by_factor
            return both[:, :k] * self._half_shrinkage[rows] + both[:, k:]

        return product

    def _squared_row_norms(self) -> Floats:
        """‖M_i‖² = ‖S_label,i‖² + F_i · ((2 S_label + F Fᵀ) F)_i."""
        squares = self._labels.entries.astype(np.float32)
        for start in range(0, self._factor.shape[1], _BLOCK_COLUMNS):
            part = np.ascontiguousarray(self._factor[:, start : start + _BLOCK_COLUMNS])
            squares += np.vecdot(part, 2 * (self._labels @ part) + self._factor @ (self._factor.T @ part))
        return squares
