"""Chooses a layout for new codes, and finds out which one a generation has."""

from dataclasses import dataclass
from math import isqrt
from typing import NamedTuple

from ... import bits
from ...bits import Codes
from ..catalog.definition import Definition
from ..catalog.generation import Generation
from ..client.steps import Operation
from . import cells
from .cells import Cells
from .clustering import k_majority
from .layout import Balance, Layout, distinct
from .parts import PARITY_PARTS, PartColumns, Parts

# Codes count as clustered if they lie this much nearer to their centre than to each other.
_CLUSTERED = 0.4


@dataclass(frozen=True)
class Places:
    """What the layouts that an index may come to use need in its schema."""

    parts: list[str]
    covering: list[str]
    # The numbers of parts for which there is a statement of look-ups.
    branch_counts: list[int]
    leaf_rows: int
    parity_parts = PARITY_PARTS
    # The highest ring by which a coordinator narrows down a shard's cells.
    sent_rings = 127

    @classmethod
    def of(cls, definition: Definition) -> "Places":
        leaf_rows = cells.leaf_rows(definition)
        if definition.learned:
            return cls([], [], [], leaf_rows)
        room = PartColumns(definition.n_bits)
        branch_counts = [len(room.names)] if definition.n_bits else [4, 8, len(room.names)]
        return cls(room.names, room.covering, branch_counts, leaf_rows)

    @property
    def columns(self) -> dict[str, str]:
        of_parts = {**dict.fromkeys(self.parts, "integer"), "parities": "smallint"} if self.parts else {}
        return {"cell": "integer", "ring": "smallint", **of_parts}

    @property
    def shared_scripts(self) -> list[str]:
        return ["layouts/ranks", *(["layouts/part_functions"] if self.parts else [])]

    @property
    def slot_scripts(self) -> list[str]:
        return ["layouts/cells", *(["layouts/parts"] if self.parts else []), "layouts/seam"]


class Figures(NamedTuple):
    """The fields of a status that tell of the layout."""

    cells: int = 0
    parts: int = 0
    probes: int | None = None
    candidates: int | None = None


def sample_share(definition: Definition, rows: int) -> float:
    """The share of the table's codes that `fit` wants to see."""
    return min(1.0, cells.sample_size(definition, rows) / max(rows, 1))


def fit(definition: Definition, sample: Codes, n_bits: int, rows: int) -> Layout:
    leaves = cells.leaf_count(definition, rows)
    if not definition.learned:
        different, count = distinct(sample), min(leaves, isqrt(rows))
        parts = Parts.fit(different, n_bits, PartColumns(definition.n_bits))
        if parts and (not rows or (len(different) > 2 * count and not _cluster(different, count))):
            return parts
    return Cells.fit(sample, n_bits, leaves)


def load(definition: Definition, generation: Generation) -> Operation[Layout]:
    settings = generation.settings
    if settings["parts"]:
        return Parts(settings["parts"], settings["part_bits"], settings["break_even_pages"])
    return (yield from Cells.load(definition, generation.slot, generation.n_bits))


def balance(definition: Definition, generation: Generation) -> Operation[Balance]:
    if count := generation.settings["cells"]:
        return (yield from cells.balance(definition, generation.slot, count))
    return Balance()


def figures(generation: Generation) -> Figures:
    settings = generation.settings
    return Figures(settings["cells"], len(settings["parts"]), (settings["probes"] or [None])[0], settings["candidates"])


def _cluster(different: Codes, count: int) -> bool:
    """A quick clustering, judged on codes that it has not seen."""
    centres, _ = k_majority(different[:-1:2][:8000], min(count, 256))
    rings = bits.hamming(different[1::2][:2000], centres).min(axis=1)
    return bool(rings.mean() <= _CLUSTERED * bits.hamming(different[:200], different[-200:]).mean())
