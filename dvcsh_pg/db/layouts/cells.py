"""Codes that cluster are kept in the leaves of a tree. sql/layouts/cells.sql searches them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isqrt
from typing import Any

import numpy as np

from ...bits import Codes
from ...limits import BEAM
from ..catalog.definition import Definition
from ..catalog.generation import Generation
from ..client.steps import Copy, Operation, Query
from ..client.wire import bit_texts
from .blending import blended_centres
from .layout import Balance, Ints, Layout, distinct
from .tree import LEAF_ROWS, ROOT, Tree

_SAMPLE_A_LEAF = 16
_LEAST_SAMPLE = 20_000
_LEAST_LEAF_ROWS = 8


@dataclass(frozen=True)
class Cells(Layout):
    n_bits: int
    tree: Tree
    # The largest ring that the build put in each leaf. None until it has written its codes.
    radii: Ints | None = None
    is_blended: bool = False

    @classmethod
    def fit(cls, sample: Codes, n_bits: int, leaves: int) -> "Cells":
        """With no sample there is one cell, which holds any code."""
        if not len(sample):
            return cls(n_bits, Tree(np.zeros((1, (n_bits + 7) // 8), np.uint8), np.array([ROOT])))
        return cls(n_bits, Tree.fit(sample, leaves))

    @classmethod
    def blended(cls, sample: Codes, n_bits: int, leaves: int) -> "Cells":
        """As `fit`, with centres that any searcher may know."""
        different = distinct(sample)
        tree = cls.fit(different, n_bits, max(1, min(leaves, len(different) // _LEAST_LEAF_ROWS))).tree
        if len(different):
            tree = Tree(blended_centres(tree, different, tree.place(different), n_bits), tree.parents)
        return cls(n_bits, tree.with_leaves(tree.centres[: tree.leaves], tree.parents[: tree.leaves]), is_blended=True)

    @classmethod
    def load(cls, definition: Definition, generation: Generation) -> Operation["Cells"]:
        slot, n_bits = generation.slot, generation.n_bits
        [(centres, numbers)] = yield Query(definition.sql("layouts/queries.centres", slot=slot), binary=True)
        parents, radii = np.frombuffer(numbers, ">i4").astype(np.int64).reshape(-1, 2).T
        tree = Tree(np.frombuffer(centres, np.uint8).reshape(-1, (n_bits + 7) // 8), parents)
        return cls(n_bits, tree, radii, bool(generation.settings.get("blended")))

    @property
    def columns(self) -> list[str]:
        return ["cell", "ring"]

    def place(self, codes: Codes, values: Any) -> list[Any]:
        cells = self.tree.place(codes)
        return [cells, self.rings(codes, cells)]

    def rings(self, codes: Codes, cells: Ints) -> Ints:
        rings = np.bitwise_count(codes ^ self.tree.centres[cells]).sum(axis=1, dtype=np.int64)
        return rings if self.radii is None else np.where(rings > self.radii[cells], -rings, rings)

    def settings(self) -> dict[str, Any]:
        levels = self.tree.levels
        own = {"cells": self.tree.leaves, "levels": levels, "top_choices": BEAM if levels > 1 else 1}
        return {**super().settings(), **own, "blended": self.is_blended}

    def survey(self, definition: Definition, slot: str) -> Operation[Any]:
        return (yield Query(definition.sql("layouts/queries.radii", slot=slot), binary=True))

    def completed(self, surveys: Sequence[Any]) -> "Cells":
        if self.radii is not None:
            return self
        found = np.array([row for survey in surveys for row in survey], np.int64).reshape(-1, 2)
        radii = np.full(self.tree.leaves, 0 if len(found) else self.n_bits)
        np.maximum.at(radii, *found.T)
        return replace(self, radii=radii)

    def store(self, definition: Definition, slot: str) -> Operation[None]:
        rows = zip(*self.node_columns(), strict=True)
        text = "".join("{}\t{}\t{}\t{}\t{}\n".format(cell, *row) for cell, row in enumerate(rows))
        yield Copy(definition.sql("layouts/queries.copy_centres", slot=slot), [text.encode()])

    def node_columns(self) -> list[list[Any]]:
        """Each node's centre, parent, extent and radius."""
        assert self.radii is not None
        tree = self.tree
        columns = (tree.parents, *tree.bounds(self.radii[: tree.leaves]))
        return [bit_texts(tree.centres, self.n_bits), *(column.tolist() for column in columns)]


def leaf_rows(definition: Definition) -> int:
    """A search with labels reads only a few leaves, and gains from small ones. Others pay for each that they enter."""
    return LEAF_ROWS // 2 if definition.learned and not (definition.reranks or definition.copies) else LEAF_ROWS


def leaf_count(definition: Definition, rows: int) -> int:
    """A small table gets smaller leaves, which tell better when its rows drift."""
    return max(1, round(rows / leaf_rows(definition)), min(isqrt(rows), rows // _LEAST_LEAF_ROWS))


def sample_size(definition: Definition, rows: int) -> int:
    return max(_LEAST_SAMPLE, _SAMPLE_A_LEAF * leaf_count(definition, rows))


def balance(
    definition: Definition, slot: str, cells: int, has_scales: bool, sample: list[str] | None
) -> Operation[Balance]:
    query = definition.sql("layouts/queries.cell_sizes", slot=slot, has_scales=has_scales, sampled=sample is not None)
    return Balance(*(yield Query(query, (cells,) if sample is None else (cells, sample)))[0])
