"""Chooses a layout for new codes, and finds out which one a generation has."""

from dataclasses import dataclass
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from ... import bits
from ...bits import Codes
from ...model.encoder import Encoder
from ...vectors import Floats
from ..catalog.definition import Definition
from ..catalog.generation import Generation
from ..client.steps import Operation
from . import cells, vector_cells
from .cells import Cells
from .clustering import k_majority
from .frame import Frame
from .layout import Balance, Layout, distinct
from .parts import PARITY_PARTS, PartColumns, Parts
from .vector_cells import VectorCells
from .vector_rules import RULES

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
    # Whether there is room for cells of vectors.
    for_vectors: bool = False
    parity_parts = PARITY_PARTS
    rules = RULES
    # The highest ring by which a coordinator narrows down a shard's cells.
    sent_rings = 127

    @classmethod
    def of(cls, definition: Definition) -> "Places":
        leaf_rows = cells.leaf_rows(definition)
        if definition.learned:
            return cls([], [], [], leaf_rows, definition.reranks)
        room = PartColumns(definition.n_bits)
        branch_counts = [len(room.names)] if definition.n_bits else [4, 8, len(room.names)]
        return cls(room.names, room.covering, branch_counts, leaf_rows)

    @property
    def columns(self) -> dict[str, str]:
        of_parts = {**dict.fromkeys(self.parts, "integer"), "parities": "smallint"} if self.parts else {}
        return {"cell": "integer", "ring": "smallint", **(vector_cells.COLUMNS if self.for_vectors else of_parts)}

    def shared_scripts(self, with_pgvector: bool) -> list[str]:
        return ["layouts/ranks", *self._further("part_functions", "vector_functions", with_pgvector)]

    def slot_scripts(self, with_pgvector: bool) -> list[str]:
        return ["layouts/cells", *self._further("parts", "vector_cells", with_pgvector), "layouts/seam"]

    def _further(self, for_parts: str, for_vectors: str, with_pgvector: bool) -> list[str]:
        wanted = {for_parts: self.parts, for_vectors: self.for_vectors and with_pgvector}
        return [f"layouts/{name}" for name, is_wanted in wanted.items() if is_wanted]


class Figures(NamedTuple):
    """The fields of a status that tell of the layout."""

    cells: int = 0
    parts: int = 0
    probes: int | None = None
    candidates: int | None = None


class Sample:
    """Takes `share` of the table's rows, batch by batch, and fits a layout to them.

    `first_vectors` are a few rows drawn beforehand, if every server that holds rows can run the model.
    """

    def __init__(
        self, definition: Definition, encoder: Encoder | None, n_bits: int, rows: int, first_vectors: Floats | None
    ) -> None:
        self._definition, self._encoder, self._n_bits, self._rows = definition, encoder, n_bits, rows
        self._codes: list[Codes] = [np.empty((0, (n_bits + 7) // 8), np.uint8)]
        self._points: list[Any] = []
        self._frame, size = None, cells.sample_size(definition, rows)
        # A search within a scope finds its leaves by the query's code.
        seeks_neighbours = definition.reranks and encoder and not encoder.supervised and not definition.scope
        if seeks_neighbours and first_vectors is not None and vector_cells.suit(rows, first_vectors.shape[1]):
            self._frame = Frame.fit(first_vectors, definition.metric)
            size = vector_cells.sample_size(rows, self._frame.width)
        self.share = min(1.0, size / max(rows, 1))

    def __len__(self) -> int:
        return sum(map(len, self._codes))

    def add(self, values: Any) -> None:
        self._codes.append(self._encoder.transform(values) if self._encoder else values)
        if self._frame:
            self._points.append(self._frame.turned(values).astype(np.float16))

    def layout(self, secured: bool) -> Layout:
        """`secured` says that the table has row-level security."""
        sample, n_bits, rows = np.concatenate(self._codes), self._n_bits, self._rows
        if self._frame:
            points, self._points = np.concatenate(self._points), []
            return VectorCells.of_sample(self._frame, points, sample, n_bits, rows)
        leaves = cells.leaf_count(self._definition, rows)
        if self._definition.learned:
            return Cells.blended(sample, n_bits, leaves)
        different, count = distinct(sample), min(leaves, isqrt(rows))
        parts = Parts.fit(different, n_bits, PartColumns(self._definition.n_bits))
        if secured:
            # A ready code is the user's own value, so it is best to have no centre at all.
            return parts or Cells.blended(sample, n_bits, leaves)
        if parts and (not rows or (len(different) > 2 * count and not _cluster(different, count))):
            return parts
        # Any searcher can read a coordinator's centres, and it does not notice when a shard gets row-level security.
        return (Cells.blended if self._definition.shard else Cells.fit)(sample, n_bits, leaves)


def load(definition: Definition, generation: Generation) -> Operation[Layout]:
    settings = generation.settings
    if settings["parts"]:
        return Parts(settings["parts"], settings["part_bits"], settings["break_even_pages"])
    if settings.get("spread"):
        return (yield from VectorCells.of_generation(definition, generation))
    return (yield from Cells.load(definition, generation))


def balance(definition: Definition, generation: Generation, sample: list[str] | None = None) -> Operation[Balance]:
    """Of all codes, or of those whose ctid is in `sample`."""
    if count := generation.settings["cells"]:
        has_scales = bool(generation.settings.get("spread"))
        return (yield from cells.balance(definition, generation.slot, count, has_scales, sample))
    return Balance()


def figures(generation: Generation) -> Figures:
    settings = generation.settings
    if generation.searches_by_vector:
        return Figures(settings["cells"], 0, settings["vector_probes"], settings["vector_candidates"])
    return Figures(settings["cells"], len(settings["parts"]), (settings["probes"] or [None])[0], settings["candidates"])


def _cluster(different: Codes, count: int) -> bool:
    """A quick clustering, judged on codes that it has not seen."""
    centres, _ = k_majority(different[:-1:2][:8000], min(count, 256))
    rings = bits.hamming(different[1::2][:2000], centres).min(axis=1)
    return bool(rings.mean() <= _CLUSTERED * bits.hamming(different[:200], different[-200:]).mean())
