"""Codes that don't cluster are indexed by their parts. sql/layouts/parts.sql searches them."""

from dataclasses import dataclass
from itertools import accumulate
from math import comb
from typing import Any

import numpy as np

from ... import bits
from ...bits import Codes
from .layout import Ints, Layout

# The first part's index also holds the parities of this many parts after it.
PARITY_PARTS = 3

_MAX_PARTS = 16
_PART_BITS = 16
_MAX_FLIPS = 4
# A part's index holds a copy of each code up to this width. Beyond it, the copies would take too much space.
_COVERED_BITS = 128
# Costs, in rows of a plain scan: one descent of a B-tree, and a row that has to be fetched from the table.
_DESCENT_COST = 20
_FETCH_COST = 22


@dataclass(frozen=True)
class PartColumns:
    """The part columns of an index of ready codes. If their width is not declared, there is room for any."""

    n_bits: int | None

    @property
    def names(self) -> list[str]:
        count = min(_MAX_PARTS, _part_count(self.n_bits)) if self.n_bits else _MAX_PARTS
        return [f"part_{number}" for number in range(1, count + 1)]

    @property
    def covering(self) -> list[str]:
        """Those whose index holds the code."""
        return self.names[: _COVERED_BITS // _PART_BITS] if (self.n_bits or 0) <= _COVERED_BITS else []


@dataclass(frozen=True)
class Parts(Layout):
    # The first bit of each part.
    starts: list[int]
    part_bits: int
    # For each radius from 0, the size of the codes' table from which look-ups beat a scan, while they ever do.
    break_even_pages: list[int]

    @classmethod
    def fit(cls, sample: Codes, n_bits: int, room: PartColumns) -> "Parts | None":
        """The stretches of the code that tell the distinct codes of `sample` apart best, if any do."""
        count = _part_count(n_bits)
        width = min(_PART_BITS, n_bits // count)
        starts = [j * (n_bits // count) for j in range(count)]
        sample = sample[:8000]
        pairs = max(1, len(sample) * (len(sample) - 1))
        collisions = {}
        for start, values in zip(starts, _part_values(sample, starts, width), strict=True):
            sizes = np.bincount(values)
            collisions[start] = max(float(sizes @ (sizes - 1)) / pairs, 2.0**-width)
        useful = sorted((start for start in starts if collisions[start] <= 1 / 200), key=collisions.__getitem__)
        chosen = sorted(useful[: len(room.names)])
        if not chosen:
            return None
        # The share of the table that one look-up reads, in rows of a plain scan.
        share = np.mean([collisions[start] for start in chosen]) * (
            2 if len(room.covering) >= len(chosen) else _FETCH_COST
        )
        return cls(chosen, width, _break_even_pages(len(chosen), width, float(share), n_bits))

    @property
    def columns(self) -> list[str]:
        return [*(f"part_{number}" for number in range(1, len(self.starts) + 1)), "parities"]

    def place(self, codes: Codes, values: Any) -> list[Ints]:
        parts = _part_values(codes, self.starts, self.part_bits)
        parities = np.zeros(len(codes), np.int32)
        for place, value in enumerate(parts[1 : 1 + PARITY_PARTS]):
            parities |= (np.bitwise_count(value) & 1) << place
        return [*parts, parities]

    def settings(self) -> dict[str, Any]:
        own = {"parts": self.starts, "part_bits": self.part_bits, "break_even_pages": self.break_even_pages}
        return {**super().settings(), **own}


def rows_a_page(parts: int, n_bits: int) -> int:
    return 8192 // (48 + 4 * parts + n_bits // 8)


def _part_count(n_bits: int) -> int:
    return max(1, round(n_bits / _PART_BITS))


def _break_even_pages(parts: int, part_bits: int, share_read: float, n_bits: int) -> list[int]:
    # How many values lie within 0, 1, ... bits of a part.
    balls = list(accumulate(comb(part_bits, flips) for flips in range(_MAX_FLIPS + 1)))
    pages = []
    for radius in range(parts * len(balls)):
        look_ups = sum(balls[(radius - j) // parts] for j in range(min(radius + 1, parts)))
        saving = 1 - look_ups * share_read
        if saving < 0.3:
            break
        pages.append(int(look_ups * _DESCENT_COST / saving / rows_a_page(parts, n_bits)))
    return pages


def _part_values(codes: Codes, starts: list[int], width: int) -> list[Ints]:
    unpacked, place_values = bits.unpack(codes), (1 << np.arange(width, dtype=np.int32))[::-1]
    return [unpacked[:, start : start + width] @ place_values for start in starts]
