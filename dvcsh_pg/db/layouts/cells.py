"""Codes that cluster are kept in cells, each around a centre. sql/layouts/cells.sql searches them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import bits
from ...bits import Codes
from ..catalog.definition import Definition
from ..client.steps import Copy, Operation, Query
from ..client.wire import bit_texts
from .layout import Balance, Ints, Layout, distinct

MAX_CELLS = 32_767  # a smallint
SAMPLE_PER_CELL = 48

_ROUNDS = 8
_MIN_PILOTS, _MAX_PILOTS = 100, 256


@dataclass(frozen=True)
class Cells(Layout):
    n_bits: int
    centres: Codes

    @classmethod
    def fit(cls, sample: Codes, n_bits: int, count: int) -> "Cells":
        """With no sample there is one cell, which holds any code."""
        return cls(n_bits, k_majority(sample, count) if len(sample) else np.zeros((1, (n_bits + 7) // 8), np.uint8))

    @classmethod
    def load(cls, definition: Definition, slot: str, n_bits: int) -> Operation["Cells"]:
        rows = yield Query(definition.sql("layouts/queries.centres", slot=slot))
        return cls(n_bits, np.frombuffer(b"".join(row[0] for row in rows), np.uint8).reshape(-1, (n_bits + 7) // 8))

    @property
    def columns(self) -> list[str]:
        return ["cell", "ring"]

    def place(self, codes: Codes) -> list[Ints]:
        return list(nearest_centres(codes, self.centres))

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "cells": len(self.centres)}

    def store(self, definition: Definition, slot: str) -> Operation[None]:
        lines = (f"{cell}\t{centre}\n" for cell, centre in enumerate(bit_texts(self.centres, self.n_bits)))
        yield Copy(definition.sql("layouts/queries.copy_centres", slot=slot), ["".join(lines).encode()])


def balance(definition: Definition, slot: str, cells: int) -> Operation[Balance]:
    return Balance(*(yield Query(definition.sql("layouts/queries.cell_sizes", slot=slot), (cells,)))[0])


def cell_count(rows: int, per_root: float = 1.0) -> int:
    return max(1, min(MAX_CELLS, round(per_root * rows**0.5), rows // 8))


def nearest_centres(codes: Codes, centres: Codes) -> tuple[Ints, Ints]:
    """Each code's nearest centre, the first if several tie, and the distance to it."""
    pilots = centres[: min(len(centres) // 8, len(codes) // 100, _MAX_PILOTS)]
    if len(pilots) < _MIN_PILOTS:
        return _nearest_of_all(codes, centres)
    # Try only the centres around each code's nearest pilot. The triangle inequality tells where that was enough.
    guides, to_guide = _nearest_of_all(codes, pilots)
    around = bits.hamming(pilots, centres)
    edges = np.partition(around, len(centres) // 8, axis=1)[:, len(centres) // 8]
    cells, rings = np.empty((2, len(codes)), np.int64)
    for guide, members in enumerate(_members(guides, len(pilots))):
        near = np.flatnonzero(around[guide] <= edges[guide])
        found, rings[members] = _nearest_of_all(codes[members], centres[near])
        cells[members] = near[found]
    unsure = np.flatnonzero(rings + to_guide > edges[guides])
    cells[unsure], rings[unsure] = _nearest_of_all(codes[unsure], centres)
    return cells, rings


def k_majority(sample: Codes, count: int) -> Codes:
    """k-means for bits: each centre takes the majority of its members."""
    rng = np.random.default_rng(0)
    centres = distinct(sample[rng.permutation(len(sample))[: 4 * count]])[:count]
    for turn in range(_ROUNDS):
        cells, rings = nearest_centres(sample, centres)
        sizes = np.bincount(cells, minlength=len(centres))
        members = _members(cells, len(centres))
        for cell in np.flatnonzero(sizes):
            centres[cell] = np.packbits(2 * bits.unpack(sample[members[cell]]).sum(axis=0) > sizes[cell])
        if turn < _ROUNDS - 2:
            # A query lands in a large cell more often, and pays more there. Move idle centres into those.
            by_size = np.argsort(sizes)
            for small, large in zip(by_size, by_size[::-1], strict=True):
                if sizes[large] < 5 * max(sizes[small], 1):
                    break
                if len(off_centre := members[large][rings[members[large]] > 0]):
                    centres[small] = sample[rng.choice(off_centre)]
    return distinct(centres)


def _nearest_of_all(codes: Codes, centres: Codes) -> tuple[Ints, Ints]:
    signs = _signs(centres).T
    cells = np.empty(len(codes), np.int64)
    step = max(64, (1 << 20) // max(signs.shape))
    for start in range(0, len(codes), step):
        cells[start : start + step] = (_signs(codes[start : start + step]) @ signs).argmax(axis=1)
    return cells, np.bitwise_count(codes ^ centres[cells]).sum(axis=1, dtype=np.int64)


def _members(groups: Ints, count: int) -> list[Ints]:
    return list(np.split(np.argsort(groups), np.bincount(groups, minlength=count).cumsum()[:-1]))


def _signs(codes: Codes) -> NDArray[np.float32]:
    return bits.unpack(codes).astype(np.float32) - np.float32(0.5)
