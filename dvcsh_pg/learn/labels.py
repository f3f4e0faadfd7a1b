"""Every form of `y`, and pairs, parsed into one `Labels`."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..errors import InputError
from ..label_forms import read_labels
from .links import Links, parse_links
from .links import Rows as Rows


@dataclass(frozen=True, eq=False)
class Labels:
    """What is known about the training rows.

    `matrix` is a 0/1 float32 CSR array (rows, classes) with no empty column; an empty row is unlabelled.
    `links` has each pair once, with the lower row first.
    """

    matrix: sparse.csr_array
    links: Links = field(default_factory=Links)

    @property
    def must_link(self) -> Rows:
        return self.links.must.pairs

    @property
    def cannot_link(self) -> Rows:
        return self.links.cannot.pairs

    @property
    def n_rows(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def n_classes(self) -> int:
        return int(self.matrix.shape[1])

    @cached_property
    def labelled(self) -> Rows:
        """The numbers of the rows that have a label."""
        return np.flatnonzero(np.diff(self.matrix.indptr))

    @property
    def multilabel(self) -> bool:
        return bool(self.matrix.nnz > len(self.labelled))

    @property
    def has_pairs(self) -> bool:
        return bool(self.links)

    @property
    def informative(self) -> bool:
        """Whether the labels tell any two labelled rows apart."""
        return bool(self.matrix.nnz < len(self.labelled) * self.n_classes)

    def taught_rows(self, count: int, rng: np.random.Generator) -> Rows:
        """At most `count` of the rows that have a label or a pair. Labels and pairs each get half, or what is left."""
        paired = np.empty(0, np.intp)
        if self.links:
            paired = self.links.connected_rows(max(count // 2, count - len(self.labelled)), rng.random(self.n_rows))
        return np.concatenate([paired, rng.permutation(np.setdiff1d(self.labelled, paired))[: count - len(paired)]])

    def take(self, rows: Rows) -> "Labels":
        """The labels of `rows` (distinct, ascending), and the pairs that lie within them."""
        return Labels(without_empty_columns(self.matrix[rows]), self.links.within(rows, self.n_rows))


def parse_labels(
    y: Any, n_rows: int, unlabelled: Hashable = None, must_link: Any = None, cannot_link: Any = None
) -> Labels:
    """`y` is None, or in one of the forms that `label_rows` reads."""
    matrix = sparse.csr_array((n_rows, 0), dtype=np.float32) if y is None else _label_matrix(y, unlabelled)
    if matrix.shape[0] != n_rows:
        raise InputError(f"Got {n_rows:,} vectors but labels for {matrix.shape[0]:,} rows.")
    return Labels(without_empty_columns(matrix), parse_links(must_link, cannot_link, n_rows))


def _label_matrix(y: Any, unlabelled: Hashable) -> sparse.csr_array:
    """A matrix keeps its order of classes. Others are numbered as they appear, so names never change the codes."""
    rows, is_matrix = read_labels(y, unlabelled)
    classes: dict[Hashable, int] = {}
    columns: list[int] = []
    ends = [0]
    for row in rows:
        names = row if isinstance(row, list) else [] if row is None else [row]
        columns += names if is_matrix else sorted(classes.setdefault(name, len(classes)) for name in names)
        ends.append(len(columns))
    shape = len(rows), max(columns, default=-1) + 1
    return sparse.csr_array((np.ones(len(columns), np.float32), np.array(columns, np.intp), ends), shape=shape)


def without_empty_columns(matrix: sparse.csr_array) -> sparse.csr_array:
    used, columns = np.unique(matrix.indices, return_inverse=True)
    return sparse.csr_array((matrix.data, columns, matrix.indptr), shape=(matrix.shape[0], len(used)))
