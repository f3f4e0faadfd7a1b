"""The trial of a query space: the effort at which its searches find nearly all that an exact scan would.

A mapped query is no row. It lies between cells, and its nearest rows are hardly nearer than many others.
"""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from ... import bits
from ...bits import Codes
from ...limits import DEPTHS
from ...model.encoder import MAX_WEIGHT, Encoder
from ...vectors import Floats
from ..catalog.definition import Definition
from .candidates import COUNTS
from .cells import Cells
from .layout import Layout, whole_codes
from .narrowed_trial import reranked
from .routes import FOLLOWED_LEAVES, Mask, Route, Routes, reading_order, route_settings
from .shortlist import Shortlist
from .vector_cells import VectorCells
from .vector_trial import Effort, Estimates
from .yardstick import Yardstick

_K = DEPTHS[0]
_ROWS_AT_ONCE = 4096
# A search that misses some of the nearest rows returns the next ones, so the trial keeps more than it wants.
_NEAREST = 4 * _K
_ESTIMATED = 1000
# Higher than for a row's neighbours: a query wants one particular row, and no near miss makes up for it.
_ESTIMATED_RECALL = 0.95
# The share of the nearest rows that a search by codes has among its candidates, if that takes no more than so many.
_RECALL, _MOST_CANDIDATES = 0.97, 5000


class SpaceTrial:
    """`vectors` are mapped queries, which `encoder` codes.

    Each has the `keys` of the rows that it should find, unless learning saw it.
    """

    def __init__(
        self, definition: Definition, encoder: Encoder, layout: Layout, vectors: Floats, keys: Sequence[Sequence[str]]
    ) -> None:
        assert isinstance(layout, Cells)
        self._tree, self._reranks = layout.tree, definition.reranks
        self._wanted = [frozenset(own) for own in keys]
        self._all_wanted = frozenset().union(*self._wanted)
        self._codes, self._weights = encoder.queries(vectors)
        self._farthest = MAX_WEIGHT * encoder.n_bits
        self._yardstick = Yardstick(definition.metric, vectors)
        self._estimates = Estimates(layout, vectors) if isinstance(layout, VectorCells) else None
        self._forget()

    def blank(self) -> "SpaceTrial":
        other = copy(self)
        other._forget()
        return other

    def merge(self, other: "SpaceTrial") -> None:
        self._by_vector.merge(other._by_vector)
        self._by_estimate.merge(other._by_estimate)
        self._at_distance += other._at_distance
        self._cell_sizes += other._cell_sizes
        self._present |= other._present

    def see(self, keys: list[str], vectors: Floats, codes: Codes, places: list[Any]) -> None:
        for start in range(0, len(keys), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            own_keys, cells, true = np.array(keys[part], object), places[0][part], self._yardstick.scores(vectors[part])
            distances = bits.weighted_hamming(self._codes, codes[part], self._weights)
            for counts, own in zip(self._at_distance, distances, strict=True):
                counts += np.bincount(own, minlength=len(counts))
            self._by_vector.add(true, own_keys, distances, cells, whole_codes(codes[part]))
            if self._estimates:
                estimates, further = self._estimates.of([column[part] for column in places])
                self._by_estimate.add(estimates, own_keys, true, cells, *further)
        self._cell_sizes += np.bincount(places[0], minlength=self._tree.leaves)
        self._present |= self._all_wanted.intersection(keys)

    def outcome(self) -> tuple[dict[str, Any], dict[str, Any]] | None:
        """The columns of `generations` for the space's searches, and a report. None if the trial has seen no row."""
        if not self._cell_sizes.any():
            return None
        true, keys, distances, cells, codes = self._by_vector.tables()
        real = np.isfinite(true)
        nearest = real & (np.arange(_NEAREST) < _K)
        needed, tenth = np.maximum(nearest.sum(axis=1), 1), true[:, _K - 1 : _K]
        exact_hit_rate = self._hit_rate(keys, nearest)

        ranks = np.take_along_axis(self._at_distance.cumsum(axis=1), distances, axis=1)
        candidates = _rounded_up(np.clip(np.quantile(ranks[nearest], _RECALL), COUNTS[0], _MOST_CANDIDATES))
        order = reading_order(self._tree, self._codes, FOLLOWED_LEAVES)
        routes = Routes(self._codes, order, self._cell_sizes, cells, codes.view(np.uint8).reshape(*cells.shape, -1))
        route = routes.cheapest([nearest & (ranks <= candidates)], _K, np.inf)
        settings = {
            **route_settings(self._for_each_depth(routes, route, candidates)),
            **dict.fromkeys(("thinning", *Effort._fields)),
            "candidates": candidates,
        }
        probes, found = route.probes, real & routes.read(route) & (ranks <= candidates)

        if self._estimates:
            estimates, estimated_keys, estimated_true, *further = self._by_estimate.tables()
            wanted = (estimated_true <= tenth) & np.isfinite(estimates)
            if least := self._estimates.effort(
                [estimates, *further], wanted, needed, self._cell_sizes, _ESTIMATED_RECALL
            ):
                settings |= least.effort._asdict()
                probes, candidates = least.effort.vector_probes, least.effort.vector_candidates
                true, keys, found = estimated_true, estimated_keys, least.candidates
        hits = reranked(found, true, found.shape[1])
        quality = {
            "hit_rate": self._hit_rate(keys, hits),
            "hit_rate_exact": exact_hit_rate,
            "neighbour_recall": float(np.minimum((hits & (true <= tenth)).sum(axis=1) / needed, 1).mean()),
        }
        held_back = sum(not own.isdisjoint(self._present) for own in self._wanted)
        return settings, {"probes": probes, "candidates": candidates, "held_back": held_back, "quality": quality}

    def _forget(self) -> None:
        self._by_vector = Shortlist(len(self._codes), _NEAREST)
        self._by_estimate = Shortlist(len(self._codes), _ESTIMATED)
        # For each query, the number of rows at each weighted distance.
        self._at_distance = np.zeros((len(self._codes), self._farthest + 1), np.int64)
        self._cell_sizes = np.zeros(self._tree.leaves, np.int64)
        # The rows to find that the table still has.
        self._present: set[str] = set()

    def _for_each_depth(self, routes: Routes, route: Route, candidates: int) -> list[Route]:
        """An index with labels picks the route by the number of candidates, and any other by that of results."""
        tuned = _K if self._reranks else min(depth for depth in DEPTHS if depth >= candidates)
        return [route if depth <= tuned else routes.deeper(route, tuned, depth) for depth in DEPTHS]

    def _hit_rate(self, keys: Any, hits: Mask) -> float | None:
        verdicts = [
            not wanted.isdisjoint(own[mask])
            for wanted, own, mask in zip(self._wanted, keys, hits, strict=True)
            if not wanted.isdisjoint(self._present)
        ]
        return float(np.mean(verdicts)) if verdicts else None


def _rounded_up(count: float) -> int:
    """Searchers can read it, so it is rounded too much to tell the number of rows."""
    step = 10 if count <= 100 else 50 if count <= 1000 else 500
    return step * int(np.ceil(count / step))
