"""A tree whose centres are vectors. sql/layouts/vector_cells.sql descends it in the same way."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...limits import BEAM
from ...outliers import Bulk
from ...vectors import Floats
from .clustering import k_means, means, members, pieces, remoteness
from .layout import Ints
from .tree import ROOT, Nodes

_REFINEMENTS = 3
# By inner product, huge rows are every query's neighbours. A single centre would hide them from half of the queries.
_LEAST_FAR_CENTRES = 12


class VectorTree(Nodes):
    centres: Floats

    @classmethod
    def fit(
        cls, sample: Floats, leaves: int, moved: Callable[[Floats], Floats], bulk: Bulk, far: NDArray[np.bool_]
    ) -> "VectorTree":
        """`moved` turns means into centres. They are rounded to half precision, as the database keeps them.

        `far` marks the sample's outliers from `bulk`.
        """
        cluster = partial(_k_means_apart, bulk=bulk) if far.any() else k_means
        tree = cls.grown(sample, leaves, partial(cluster, moved=moved))
        for _ in range(_REFINEMENTS if tree.levels > 1 else 0):
            averages, used = tree.leaf_means(sample, tree.place(sample), far, bulk)
            tree.centres[used] = moved(averages[used])
        return cls(tree.centres.astype(np.float16).astype(np.float32), tree.parents)

    def leaf_means(self, points: Floats, cells: Ints, far: NDArray[np.bool_], bulk: Bulk) -> tuple[Floats, Ints]:
        """A mean for each node, and the leaves that have one. A `far` point counts only in a leaf of outliers."""
        nowhere = len(self.centres)
        cells = np.where(far & ~bulk.outliers(self.centres)[cells], nowhere, cells)
        return means(points, cells, nowhere + 1)[:-1], np.setdiff1d(cells, nowhere)

    def place(self, points: Floats) -> Ints:
        """Each point's nearest leaf, among the children of its `BEAM` nearest nodes on each level."""
        tops = np.flatnonzero(self.parents == ROOT)
        cells = np.empty(len(points), np.int64)
        for part in pieces(len(points), 64):
            rows = points[part].astype(np.float32, copy=False)
            scores = remoteness(rows, self.centres[tops])
            nodes: Ints = np.broadcast_to(tops, scores.shape)
            for _ in range(self.levels - 1):
                best = np.argpartition(scores, min(BEAM, scores.shape[1]) - 1, axis=1)[:, :BEAM]
                nodes, scores = self._children(rows, np.take_along_axis(nodes, best, axis=1))
            cells[part] = nodes[np.arange(len(rows)), scores.argmin(axis=1)]
        return cells

    def within_beam(self, scores: Floats, beam: int) -> tuple[Floats, float]:
        """From scores for all nodes: those of the leaves, infinite if a descent misses them, and the centres ranked."""
        level, *below = self._levels_downwards()
        reached, ranked = scores[:, level], float(level.stop - level.start)
        for children in below:
            last = min(beam, reached.shape[1]) - 1
            kept = (reached <= np.partition(reached, last, axis=1)[:, last, None]) & np.isfinite(reached)
            seen = kept[:, self.parents[children] - level.start]
            level, reached, ranked = children, np.where(seen, scores[:, children], np.inf), ranked + seen.sum(1).mean()
        return reached, ranked

    def _levels_downwards(self) -> Iterator[slice]:
        level = slice(int((self.parents != ROOT).sum()), len(self.parents))
        while level.stop:
            yield level
            level = slice(int(self.families[0][level.start]), level.start)

    def _children(self, rows: Floats, parents: Ints) -> tuple[Ints, Floats]:
        """The children of each row's `parents`, with their remoteness. Padding is node 0, infinitely remote."""
        firsts, fanouts = self.families
        shape = (parents.size, fanouts[parents].max())
        nodes, scores = np.zeros(shape, np.int64), np.full(shape, np.inf, np.float32)
        different, which = np.unique(parents, return_inverse=True)
        for parent, places in zip(different, members(which.ravel(), len(different)), strict=True):
            first, count = firsts[parent], fanouts[parent]
            nodes[places, :count] = np.arange(first, first + count)
            scores[places, :count] = remoteness(rows[places // parents.shape[1]], self.centres[first : first + count])
        return nodes.reshape(len(rows), -1), scores.reshape(len(rows), -1)


def _k_means_apart(sample: Floats, count: int, moved: Callable[[Floats], Floats], bulk: Bulk) -> tuple[Floats, Ints]:
    """Outliers get their share of the centres. Among the other rows, each would drag a centre away with it."""
    far = bulk.outliers(sample)
    if far.all() or not far.any():
        return k_means(sample, count, moved)
    centres, cells = np.empty((0, sample.shape[1]), np.float32), np.empty(len(sample), np.int64)
    for own, least in ((~far, 1), (far, _LEAST_FAR_CENTRES)):
        found, places = k_means(sample[own], max(least, round(count * own.mean())), moved)
        centres, cells[own] = np.concatenate([centres, found]), len(centres) + places
    return centres, cells
