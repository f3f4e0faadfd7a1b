"""k-means, for bits and for vectors."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from ...bits import Codes
from ...vectors import Floats
from .layout import Ints, distinct

_ROUNDS = 6
# More rows than these hardly move a centre.
_ROWS_A_CENTRE = 200
# A cell of this many times the size of the smallest is split, and the smallest given up.
_UNEVEN = 4
_BITS_AT_ONCE = 1 << 22


def k_majority(codes: Codes, count: int) -> tuple[Codes, Ints]:
    """Up to `count` centres, each the majority of its members and none without one, and each code's centre."""
    rng = np.random.default_rng(0)
    sample = codes[rng.permutation(len(codes))[: _ROWS_A_CENTRE * count]]
    centres = distinct(sample[: 4 * count])[:count]
    for turn in range(_ROUNDS):
        cells = nearest_centres(sample, centres)
        sizes = np.bincount(cells, minlength=len(centres))
        centres[sizes > 0] = majorities(sample, cells)
        if turn < _ROUNDS - 2:
            for small, large in _uneven(sizes):
                own = sample[cells == large]
                if len(off_centre := own[(own != centres[large]).any(axis=1)]):
                    centres[small] = off_centre[rng.integers(len(off_centre))]
    used, cells = np.unique(nearest_centres(codes, centres), return_inverse=True)
    return centres[used], cells


def k_means(sample: Floats, count: int, moved: Callable[[Floats], Floats]) -> tuple[Floats, Ints]:
    """As `k_majority`, for vectors. `moved` turns means into centres."""
    rng = np.random.default_rng(0)
    centres = sample[rng.permutation(len(sample))[:count]].astype(np.float32)
    for turn in range(_ROUNDS + 2):
        cells = nearest_vectors(sample, centres)[0]
        sizes = np.bincount(cells, minlength=len(centres))
        centres[sizes > 0] = moved(means(sample, cells, len(centres))[sizes > 0])
        if turn < _ROUNDS:
            for small, large in _uneven(sizes):
                centres[small] = 0.9 * centres[large] + 0.1 * sample[rng.choice(np.flatnonzero(cells == large))]
    used, cells = np.unique(nearest_vectors(sample, centres)[0], return_inverse=True)
    return centres[used], cells


def _uneven(sizes: Ints) -> Iterator[tuple[int, int]]:
    """A query lands in a large cell more often, and pays more there. So these idle centres should move into those."""
    by_size = np.argsort(sizes)
    for small, large in zip(by_size, by_size[::-1], strict=True):
        if sizes[large] < _UNEVEN * max(sizes[small], 1):
            return
        yield small, large


def nearest_vectors(rows: Floats, centres: Floats) -> tuple[Ints, Floats]:
    """Each row's nearest centre, and its `remoteness`."""
    cells, least = np.empty(len(rows), np.int64), np.empty(len(rows), np.float32)
    for part in pieces(len(rows), max(centres.shape)):
        scores = remoteness(rows[part], centres)
        cells[part], least[part] = scores.argmin(axis=1), scores.min(axis=1)
    return cells, least


def remoteness(rows: Floats, centres: Floats) -> Floats:
    """Half the squared distance of each row from each centre, less half the row's squared length."""
    return np.vecdot(centres, centres) / 2 - rows.astype(np.float32, copy=False) @ centres.T


def means(rows: Floats, cells: Ints, count: int) -> Floats:
    """The mean of each of `count` cells, or zeros for one that has no row."""
    sums = np.zeros((count, rows.shape[1]), np.float32)
    for own, places in zip(sums, members(cells, count), strict=True):
        rows[places].sum(axis=0, dtype=np.float32, out=own)
    return sums / np.maximum(np.bincount(cells, minlength=count), 1).astype(np.float32)[:, None]


def pieces(rows: int, width: int) -> Iterator[slice]:
    """Stretches of rows whose work fits in a few megabytes."""
    step = max(64, _BITS_AT_ONCE // 4 // width)
    return (slice(start, start + step) for start in range(0, rows, step))


def nearest_centres(codes: Codes, centres: Codes) -> Ints:
    columns = signs(centres).T
    parts = (codes[part] for part in pieces(len(codes), max(columns.shape)))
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
