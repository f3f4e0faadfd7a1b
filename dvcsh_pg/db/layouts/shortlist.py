"""The nearest entries for many queries, kept while rows stream past."""

from typing import Any

import numpy as np

from ...vectors import Floats
from .layout import Ints


class Shortlist:
    """For each query, the `size` entries of least distance seen so far, each with some further values."""

    def __init__(self, queries: int, size: int) -> None:
        self._queries, self._size = queries, size
        self._cutoffs = np.full(queries, np.inf, np.float32)
        # The first part is sorted, and `_ranks` has the place of each of its entries among those of its query.
        self._parts: list[list[Any]] = []
        self._ranks = np.zeros(0, np.intp)

    def add(self, distances: Floats, *values: Any) -> None:
        """Each of `values` has the shape of `distances`, or of one row of it."""
        keep = distances < self._cutoffs[:, None]
        if not self._parts and distances.shape[1] > self._size:
            keep &= distances <= np.partition(distances, self._size, axis=1)[:, self._size, None]
        query, row = np.divmod(np.flatnonzero(keep), distances.shape[1])
        self.add_entries(query, *(a[query, row] if a.ndim == 2 else a[row] for a in (distances, *values)))

    def add_entries(self, queries: Ints, distances: Floats, *values: Any) -> None:
        """The same, for single entries, each with the number of its query."""
        keep = distances < self._cutoffs[queries]
        self._parts.append([column[keep] for column in (queries, distances, *values)])
        if len(self._parts) == 1 or sum(len(part[0]) for part in self._parts) > 2 * self._queries * self._size:
            self._prune()

    def merge(self, other: "Shortlist") -> None:
        if other._parts:
            self._parts += other._parts
            self._prune()

    def tables(self) -> list[Any]:
        """The distances and each further value, nearest first: shape (queries, size), padded with infinity."""
        if len(self._parts) > 1:
            self._prune()
        query, *columns = self._parts[0]
        tables = [np.zeros((self._queries, self._size), column.dtype) for column in columns]
        tables[0][:] = np.inf
        for table, column in zip(tables, columns, strict=True):
            table[query, self._ranks] = column
        return tables

    def _prune(self) -> None:
        columns = [np.concatenate(pieces) for pieces in zip(*self._parts, strict=True)]
        order = np.argsort(columns[1])
        order = order[np.argsort(columns[0][order].astype(np.int16), kind="stable")]
        query = columns[0][order]
        rank = np.arange(len(order)) - np.searchsorted(query, np.arange(self._queries))[query]
        last = rank == self._size - 1
        self._cutoffs[query[last]] = columns[1][order[last]]
        kept, self._ranks = order[rank < self._size], rank[rank < self._size]
        self._parts = [[column[kept] for column in columns]]
