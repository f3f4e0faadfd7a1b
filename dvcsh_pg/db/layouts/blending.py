"""Makes centres that do not give a row's code away.

A role under row-level security is routed by a learned index's centres, so it can work each of them out: from the order
of the cells, or from the rings of rows that it inserts. So a centre has to be a blend of rows, and unlike each of them.
"""

import numpy as np

from ...bits import Codes
from .clustering import majorities
from .layout import Ints, whole_codes
from .tree import ROOT, Nodes

# A centre is the majority of at least this many different codes.
LEAST_BLENDED = 5
# A centre gives away a code that is this many times nearer to it than the usual leaf's nearest code is.
_TOO_NEAR = 4
# In a crowd, a code can be that near by chance: one in this many may be. Hiding the centre of every such crowd would
# send its codes into a few huge leaves.
_BY_CHANCE = 100


def blended_centres(nodes: Nodes, codes: Codes, cells: Ints, n_bits: int) -> Codes:
    """A centre for each node, from the `codes` in its leaves. Copies of a code count once.

    A node of too few codes, or of one code and its near copies, takes the centre of its parent.
    """
    in_leaves = np.column_stack([cells.astype(np.uint32)[:, None].view(np.uint8), codes])
    _, kept = np.unique(whole_codes(in_leaves), return_index=True)
    codes, owners = codes[kept], cells[kept]
    # The whole table stands last, where the number ROOT finds it.
    parents = np.append(nodes.parents, ROOT)
    centres = np.zeros((len(parents), codes.shape[1]), np.uint8)
    sizes, too_near = np.zeros((2, len(parents)), np.int64)
    for level in range(nodes.levels + 1):
        centres[np.unique(owners)] = majorities(codes, owners)
        distances = np.bitwise_count(codes ^ centres[owners]).sum(axis=1, dtype=np.int64)
        if level == 0:
            nearest = np.full(nodes.leaves, n_bits)
            np.minimum.at(nearest, owners, distances)
            usual = np.median(nearest[owners])
        np.add.at(sizes, owners, 1)
        np.add.at(too_near, owners[_TOO_NEAR * (distances + 1) <= usual], 1)
        owners = parents[owners]

    telling = (sizes < LEAST_BLENDED) | (_BY_CHANCE * too_near >= sizes)
    if telling[ROOT]:
        centres[ROOT] = 0
    for node in np.flatnonzero(telling[:-1])[::-1]:
        centres[node] = centres[parents[node]]
    return _unlike(codes, centres[:-1], n_bits)


def _unlike(codes: Codes, centres: Codes, n_bits: int) -> Codes:
    """Where all codes crowd closely, a majority often equals one of them. Such a centre moves on, a bit at a time."""
    taken, rng = np.sort(whole_codes(codes)), np.random.default_rng(0)
    moving = np.arange(len(centres))
    # Codes that are very short can take up every value.
    for _ in range(n_bits):
        own = whole_codes(centres[moving])
        moving = moving[taken.searchsorted(own, "right") > taken.searchsorted(own)]
        if not len(moving):
            break
        flips = rng.integers(n_bits, size=len(moving))
        centres[moving, flips // 8] ^= (128 >> flips % 8).astype(np.uint8)
    return centres
