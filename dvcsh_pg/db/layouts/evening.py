"""Evens out the leaves of a tree of codes.

A query lands in a large leaf more often, and pays more there. After plain k-means it reads twice the average leaf.
"""

import numpy as np
from numpy.typing import NDArray

from ...bits import Codes
from .clustering import majorities
from .layout import Ints

# In shares of the average leaf.
_LARGEST, _SMALLEST = 1.5, 0.4
_MOST_HALVINGS = 3
_ROUNDS = 3


def even_leaves(sample: Codes, cells: Ints, parents: Ints) -> tuple[Codes, Ints]:
    """The centres and parents of new leaves, from each code's leaf and each leaf's parent.

    Large leaves are halved, and small ones given up. Every parent keeps a leaf.
    """
    average, cells = len(sample) / len(parents), cells.copy()
    for _ in range(_MOST_HALVINGS):
        rows = np.flatnonzero(np.bincount(cells)[cells] > max(1, _LARGEST * average))
        if not len(rows):
            break
        large, among_large = np.unique(cells[rows], return_inverse=True)
        moves = _in_second_half(sample[rows], among_large)
        cells[rows[moves]] = len(parents) + among_large[moves]
        parents = np.concatenate([parents, parents[large]])

    sizes = np.bincount(cells, minlength=len(parents))
    centres = np.zeros((len(parents), sample.shape[1]), np.uint8)
    centres[sizes > 0] = majorities(sample, cells)
    by_size = np.argsort(-sizes, kind="stable")
    kept = sizes >= _SMALLEST * average
    kept[by_size[np.unique(parents[by_size], return_index=True)[1]]] = True
    return centres[kept], parents[kept]


def _in_second_half(codes: Codes, cells: Ints) -> NDArray[np.bool_]:
    """Splits every cell at once, by 2-means with halves of one size."""
    sizes = np.bincount(cells)
    starts, order = sizes.cumsum() - sizes, np.argsort(cells, kind="stable")
    poles = codes[order[np.column_stack([starts, starts + sizes - 1])]]
    places = np.empty(len(codes), np.int64)
    for _ in range(_ROUNDS):
        to_first, to_second = np.bitwise_count(codes[:, None] ^ poles[cells]).sum(axis=2, dtype=np.int64).T
        places[np.lexsort((to_first - to_second, cells))] = np.arange(len(codes))
        second = places >= (starts + sizes // 2)[cells]
        poles = majorities(codes, 2 * cells + second).reshape(poles.shape)
    return second
