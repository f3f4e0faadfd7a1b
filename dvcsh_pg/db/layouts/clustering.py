"""k-means for bits."""

import numpy as np
from numpy.typing import NDArray

from ...bits import Codes
from .layout import Ints, distinct

_ROUNDS = 6
# A cell of this many times the size of the smallest is split, and the smallest given up.
_UNEVEN = 4
_BITS_AT_ONCE = 1 << 22


def k_majority(sample: Codes, count: int) -> tuple[Codes, Ints]:
    """Up to `count` centres, each the majority of its members and none without one, and each code's centre."""
    rng = np.random.default_rng(0)
    centres = distinct(sample[rng.permutation(len(sample))[: 4 * count]])[:count]
    for turn in range(_ROUNDS):
        cells = nearest_centres(sample, centres)
        sizes = np.bincount(cells, minlength=len(centres))
        centres[sizes > 0] = majorities(sample, cells)
        if turn < _ROUNDS - 2:
            # A query lands in a large cell more often, and pays more there. Move idle centres into those.
            by_size = np.argsort(sizes)
            for small, large in zip(by_size, by_size[::-1], strict=True):
                if sizes[large] < _UNEVEN * max(sizes[small], 1):
                    break
                own = sample[cells == large]
                if len(off_centre := own[(own != centres[large]).any(axis=1)]):
                    centres[small] = off_centre[rng.integers(len(off_centre))]
    used, cells = np.unique(nearest_centres(sample, centres), return_inverse=True)
    return centres[used], cells


def nearest_centres(codes: Codes, centres: Codes) -> Ints:
    columns = signs(centres).T
    step = max(64, _BITS_AT_ONCE // 4 // max(columns.shape))
    parts = (codes[start : start + step] for start in range(0, len(codes), step))
    return np.concatenate([(signs(part) @ columns).argmax(axis=1) for part in parts])


def majorities(codes: Codes, cells: Ints) -> Codes:
    """The commoner value of each bit, for each cell that has a code, in order."""
    order = np.argsort(cells)
    _, starts, sizes = np.unique(cells[order], return_index=True, return_counts=True)
    result = np.empty((len(starts), codes.shape[1]), np.uint8)
    step = max(1, _BITS_AT_ONCE // 8 // len(codes))
    for byte in range(0, codes.shape[1], step):
        columns = np.unpackbits(np.ascontiguousarray(codes[order, byte : byte + step].T), axis=0)
        ones = np.add.reduceat(columns, starts, axis=1, dtype=np.int32)
        result[:, byte : byte + step] = np.packbits(2 * ones > sizes, axis=0).T
    return result


def members(cells: Ints, count: int) -> list[Ints]:
    """For each of `count` cells, the places at which `cells` names it."""
    return list(np.split(np.argsort(cells), np.bincount(cells, minlength=count).cumsum()[:-1]))


def signs(codes: Codes) -> NDArray[np.float32]:
    """Each bit as -0.5 or 0.5."""
    return np.unpackbits(codes, axis=1) - np.float32(0.5)
