"""Passes over matrices with a row for each training row, taken in blocks that stay in the processor's cache.

At the paper's size a temporary matrix costs more to allocate and fetch than its arithmetic does.
"""

import numpy as np

from ...vectors import Floats

_BLOCK_ROWS = 2048


def row_blocks(matrix: Floats) -> list[slice]:
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, len(matrix), _BLOCK_ROWS)]


def dot(left: Floats, right: Floats) -> float:
    """The sum of the products of two matrices' entries. The blocks are added up in float64."""
    return sum(float(np.vdot(left[rows], right[rows])) for rows in row_blocks(left))


def add_multiple(target: Floats, factor: float, addend: Floats) -> None:
    for rows in row_blocks(target):
        target[rows] += factor * addend[rows]
