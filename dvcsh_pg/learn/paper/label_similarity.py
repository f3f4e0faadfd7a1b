"""S_label of the paper's Section III, as a product with it and never as an N × N matrix."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import sparse

from ...errors import InputError
from ...vectors import Floats
from ..labels import Labels, Rows

# A set of s labels has 2^s − 1 subsets. Larger sets than this are compared with every other set instead.
_SMALL_SET = 8
# With few labels in all, the sets share most of their subsets, and so may be larger.
_FEW_LABELS, _SMALL_SET_OF_FEW = 22, 12
MAX_SET_COMPARISONS = 1 << 28

# Gives some rows of a matrix product.
Product = Callable[[slice], Floats]


class LabelSimilarity:
    """1 for two rows that share a label, −1 for two labelled rows that share none, and 0 otherwise.

    A must-link pair is 1 and a cannot-link pair −1, whatever the labels say. Rows with the same labels behave
    alike, so the work is done on the distinct label sets.

    Attributes
    ----------
    entries : for each row, how many of its entries are not 0. That is also its squared norm.
    """

    def __init__(self, labels: Labels) -> None:
        n_rows = labels.matrix.shape[0]
        sets, set_numbers = distinct_sets(labels.matrix[labels.labelled])
        ones = np.ones(len(set_numbers), np.float32)
        self._members = sparse.csc_array((ones, (set_numbers, labels.labelled)), (sets.shape[0], n_rows))
        self._set_of_row = np.full(n_rows, sets.shape[0])
        self._set_of_row[labels.labelled] = set_numbers
        largest_small = _SMALL_SET_OF_FEW if sets.shape[1] <= _FEW_LABELS else _SMALL_SET
        self._n_small = int(np.count_nonzero(np.diff(sets.indptr) <= largest_small))
        self._large_overlaps = _overlaps(sets[self._n_small :], sets, largest_small)
        self._stages, self._subset_signs = _subset_stages(sets[: self._n_small])

        pairs = np.concatenate([labels.must_link, labels.cannot_link])
        wanted = np.repeat([1, -1], [len(labels.must_link), len(labels.cannot_link)])
        labelled = np.diff(labels.matrix.indptr) > 0
        known = labelled[pairs].all(axis=1)
        shared = labels.matrix[pairs[:, 0]].multiply(labels.matrix[pairs[:, 1]]).sum(axis=1) > 0
        change = (wanted - known * np.where(shared, 1, -1)).astype(np.float32)
        upper = sparse.csr_array((change, pairs.T), (n_rows, n_rows))
        self._pairs = upper + upper.T
        self.entries = labelled * len(labels.labelled) + np.bincount(pairs[~known].ravel(), minlength=n_rows)

    def __matmul__(self, values: Floats) -> Floats:
        """S_label · values, for values of shape (N, k)."""
        return self.times(values)(slice(None))

    def times(self, values: Floats) -> Product:
        """The same, for the caller to take a block of rows at a time."""
        totals = self._members @ values
        by_set = np.zeros((len(totals) + 1, values.shape[1]), np.float32)  # the last is for rows without a label
        small, large = np.split(by_set[:-1], [self._n_small])
        small[:] = self._among_small(totals[: self._n_small])
        if len(large):
            small += self._large_overlaps[:, : self._n_small].T @ totals[self._n_small :]
            large[:] = self._large_overlaps @ totals
        by_set *= 2
        by_set[:-1] -= totals.sum(axis=0, dtype=np.float64).astype(np.float32)
        if not self._pairs.nnz:
            return lambda rows: by_set[self._set_of_row[rows]]
        by_pairs = self._pairs @ values
        return lambda rows: by_set[self._set_of_row[rows]] + by_pairs[rows]

    def _among_small(self, totals: Floats) -> Floats:
        """Two sets overlap exactly when their common subsets of odd size outnumber those of even size by one."""
        for stage in self._stages:
            totals = stage.T @ totals
        totals *= self._subset_signs
        for stage in reversed(self._stages):
            totals = stage @ totals
        return totals

    def cannot_link_share(self) -> float:
        """The share of the entries that are −1."""
        n_rows = len(self.entries)
        return float((self.entries - (self @ np.ones((n_rows, 1), np.float32))[:, 0]).sum() / 2 / n_rows**2)


def distinct_sets(matrix: sparse.csr_array) -> tuple[sparse.csr_array, Rows]:
    """The distinct rows of `matrix`, shortest first, and each row's number among them."""
    matrix.sort_indices()
    columns = matrix.indices.tolist()
    keys = [tuple(columns[start:end]) for start, end in pairwise(matrix.indptr.tolist())]
    examples = {key: row for row, key in enumerate(keys)}
    numbers = {key: number for number, key in enumerate(sorted(examples, key=len))}
    return matrix[np.array([examples[key] for key in numbers], np.intp)], np.array([numbers[k] for k in keys], np.intp)


def _overlaps(large: sparse.csr_array, sets: sparse.csr_array, largest_small: int) -> Floats:
    if large.shape[0] * sets.shape[0] > MAX_SET_COMPARISONS:
        raise InputError(
            f"{large.shape[0]:,} of the {sets.shape[0]:,} distinct label sets have more than {largest_small} labels, "
            f"and the paper's solver compares at most {MAX_SET_COMPARISONS:,} such pairs.",
            hint='Fit on fewer rows, or use "dvcsh".',
        )
    overlaps = np.empty((large.shape[0], sets.shape[0]), np.float32)
    for start in range(0, len(overlaps), 256):
        overlaps[start : start + 256] = (large[start : start + 256] @ sets.T).toarray() > 0
    return overlaps


def _subset_stages(sets: sparse.csr_array) -> tuple[list[sparse.csr_array], Floats]:
    """Matrices whose product says which subsets each set has, and a column with each subset's sign.

    Stage by stage, from the last place to the first, a set keeps or loses the label at that place. Sets that have
    become equal are merged, so a subset that many sets share is worked on once (Yates's algorithm).
    """
    sizes, nothing = np.diff(sets.indptr), sets.shape[1]
    longest = int(sizes.max(initial=1))
    states = np.full((len(sizes), longest + 1), nothing, np.min_scalar_type(nothing))
    states[np.arange(longest + 1) < sizes[:, None]] = sets.indices
    stages = []
    for place in reversed(range(longest)):
        losers = np.flatnonzero(states[:, place] != nothing)
        both = np.vstack([states, states[losers][:, np.r_[:place, place + 1 : longest + 1, longest]]])
        owners = np.concatenate([np.arange(len(states)), losers])
        distinct, numbers = np.unique(both.view(f"V{both.itemsize * (longest + 1)}").ravel(), return_inverse=True)
        ones = np.ones(len(owners), np.float32)
        stages.append(sparse.csr_array((ones, (owners, numbers)), (len(states), len(distinct))))
        states = distinct.view(states.dtype).reshape(-1, longest + 1)
    sizes = (states != nothing).sum(axis=1, keepdims=True)
    return stages, ((sizes % 2 * 2 - 1) * (sizes > 0)).astype(np.float32)
