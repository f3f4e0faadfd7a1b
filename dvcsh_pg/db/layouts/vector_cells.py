"""Where true neighbours are what counts, cells are made of vectors. sql/layouts/vector_cells.sql searches them.

A row keeps the signs of its residual, which is what remains of its vector once its leaf's anchor is taken away, with a
scale and an offset. From those a search estimates its true distance (RaBitQ: Gao and Long 2024). Each node also has
the commonest bits of its rows' codes as a centre, so all that works on a tree of codes works here too.
"""

from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import bits
from ...bits import Codes
from ...outliers import Bulk
from ...vectors import Floats
from ..catalog.definition import Definition
from ..catalog.generation import Generation
from ..client import wire
from ..client.steps import Operation, Query, value
from .blending import blended_centres
from .cells import Cells
from .clustering import pieces
from .frame import Frame
from .layout import Ints
from .tree import Tree
from .vector_rules import RULES
from .vector_tree import VectorTree

COLUMNS = {"scale": "real", "shift": "real", "residual": "varbit"}

_LEAST_ROWS = 1000
_LEAST_DIMENSIONS = 16
_SAMPLE_A_LEAF = 100
_LEAST_SAMPLE_A_LEAF = 8
_MAX_SAMPLE_VALUES = 1 << 27
_NODES_AT_ONCE = 2000
# NumPy and SQL round differently. This is the share of a row's length by which their residuals may differ.
_ROUNDING = 1e-4


@dataclass(frozen=True, kw_only=True)
class VectorCells(Cells):
    is_blended: bool = True
    frame: Frame
    vectors: VectorTree
    # A leaf's anchor is its centre times this, which brings it nearest to the leaf's rows.
    shrinks: Floats

    @classmethod
    def of_sample(cls, frame: Frame, points: Floats, codes: Codes, n_bits: int, rows: int) -> "VectorCells":
        """`points` are vectors that `frame` has turned, and `codes` are theirs."""
        leaves = max(1, min(_leaf_count(rows), len(points) // _LEAST_SAMPLE_A_LEAF))
        bulk = Bulk.of(points)
        far = bulk.outliers(points)
        vectors = VectorTree.fit(points, leaves, frame.on_sphere, bulk, far)
        centres, nodes = vectors.centres, vectors.place(points)
        averages, _ = vectors.leaf_means(points, nodes, far, bulk)
        shrinks = np.vecdot(averages, centres) / (np.vecdot(centres, centres) + 1e-9)
        tree = Tree(blended_centres(vectors, codes, nodes, n_bits), vectors.parents)
        return cls(n_bits, tree, frame=frame, vectors=vectors, shrinks=shrinks.clip(0, 1).round(3))

    @classmethod
    def of_generation(cls, definition: Definition, generation: Generation) -> Operation["VectorCells"]:
        cells, in_sql = (yield from Cells.load(definition, generation)), generation.encodes_in_sql
        query = definition.sql("layouts/queries.midpoints", slot=generation.slot, in_sql=in_sql)
        [(root, midpoints, shrinks)] = yield Query(query, binary=True)
        origin, signs = np.split(np.array(root, np.float32), [generation.width])
        frame = Frame(definition.metric, origin, signs, generation.settings["spread"])
        # In an array, each value follows its length.
        values = np.frombuffer(midpoints, ">f2") if in_sql else np.frombuffer(midpoints, ">f4")[1::2]
        vectors = VectorTree(values.astype(np.float32).reshape(-1, frame.width), cells.tree.parents)
        factors = np.frombuffer(shrinks, ">f4").astype(np.float32)
        return cls(cells.n_bits, cells.tree, cells.radii, frame=frame, vectors=vectors, shrinks=factors)

    @property
    def columns(self) -> list[str]:
        return [*super().columns, *COLUMNS]

    def place(self, codes: Codes, values: Any) -> list[Any]:
        points = self.frame.turned(values)
        cells = self.vectors.place(points)
        scales, shifts = np.empty((2, len(points)), np.float32)
        residuals = np.empty((len(points), (self.frame.width + 7) // 8), np.uint8)
        for part in pieces(len(points), 16 * self.frame.width):
            anchors = self._anchors(cells[part])
            rests = points[part] - anchors
            signs = rests > 0
            scales[part], shifts[part] = self._scales_and_shifts(rests, signs, anchors)
            residuals[part] = bits.pack(signs)
        return [cells, self.rings(codes, cells), scales, shifts, residuals]

    def texts(self, places: list[Any]) -> list[list[Any]]:
        return [*super().texts(places[:-1]), wire.bit_texts(places[-1], self.frame.width)]

    def misplaced(self, codes: Codes, values: Any, stored: list[list[str]]) -> NDArray[np.bool_]:
        """Rounding can send a row to another leaf, so this asks only that all else fits the leaf that it is in."""
        width = self.frame.width
        whole = np.array([len(row) == len(self.columns) and len(row[-1]) == width for row in stored])
        rows = [row if fits else ["0"] * 4 + ["0" * width] for row, fits in zip(stored, whole, strict=True)]
        cells, rings, scales, shifts = np.array([row[:-1] for row in rows], np.float64).T
        leaves = cells.astype(np.int64).clip(0, self.tree.leaves - 1)
        signs = bits.unpack(np.array([bits.from_string(row[-1]) for row in rows]), width).astype(bool)
        points, anchors = self.frame.turned(values), self._anchors(leaves)
        rests = points - anchors
        lengths = 1 + np.linalg.norm(points, axis=1) + np.linalg.norm(anchors, axis=1) + self.frame.noise
        own_scales, own_shifts = self._scales_and_shifts(rests, signs, anchors)
        return ~(
            whole
            & (cells == leaves)
            & (rings == self.rings(codes, leaves))
            & ((signs == (rests > 0)) | (np.abs(rests) <= _ROUNDING * lengths[:, None])).all(axis=1)
            & (np.abs(scales - own_scales) <= _ROUNDING * lengths)
            & (np.abs(shifts - own_shifts) <= _ROUNDING * lengths**2)
        )

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "top_choices": 0, "spread": self.frame.spread}

    def store(self, definition: Definition, slot: str) -> Operation[None]:
        in_sql = yield from value(definition.sql("schema.uses_pgvector"))
        root = wire.reals(np.concatenate([self.frame.origin, self.frame.signs]))
        yield Query(definition.sql("layouts/queries.store_root", slot=slot), (root,))
        insert = definition.sql("layouts/queries.store_nodes", slot=slot, in_sql=in_sql)
        columns, centres = self.node_columns(), self.vectors.centres
        for start in range(0, len(centres), _NODES_AT_ONCE):
            part = slice(start, start + _NODES_AT_ONCE)
            floats = (np.vecdot(centres[part], centres[part]) / 2, self.shrinks[part], centres[part].ravel())
            lists = (*(column[part] for column in columns), *map(wire.reals, floats))
            yield Query(insert, (*lists, start, self.frame.width))

    def _anchors(self, cells: Ints) -> Floats:
        return self.shrinks[cells, None] * self.vectors.centres[cells]

    def _scales_and_shifts(self, rests: Floats, signs: NDArray[np.bool_], anchors: Floats) -> tuple[Floats, Floats]:
        """Half a query q's squared distance from a row is about |q - anchor|²/2 + shift - scale · ⟨q, ±1⟩."""
        squares = np.vecdot(rests, rests)
        scales = squares / (np.abs(rests).sum(axis=1) + 1e-20)
        if self.frame.metric == "ip":
            return scales, np.zeros_like(scales)
        return scales, squares / 2 + scales * np.vecdot(anchors, 2 * signs.astype(np.float32) - 1)


def suit(rows: int, dimensions: int) -> bool:
    """A few rows are read whole anyway, and a few dimensions have too few signs."""
    return rows >= _LEAST_ROWS and dimensions >= _LEAST_DIMENSIONS


def sample_size(rows: int, dimensions: int) -> int:
    return min(_SAMPLE_A_LEAF * _leaf_count(rows), _MAX_SAMPLE_VALUES // dimensions)


def _leaf_count(rows: int) -> int:
    return max(round(rows / RULES.leaf_rows), isqrt(rows))
