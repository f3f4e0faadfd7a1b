"""The part of the trial that tunes a search through cells of vectors. It works out what `estimate_near` would find."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ... import bits
from ...layers import unit_length
from ...limits import BEAM
from ...model.encoder import MAX_WEIGHT
from ...vectors import Floats
from .layout import Ints
from .routes import Mask, first
from .vector_cells import VectorCells
from .vector_rules import RULES

_RECALL = 0.925
# The trial is a sample, so it has to clear the target by this many standard errors.
_MARGIN = 2.0
_CANDIDATES = (20, 22, 25, 28, 32, 36, 42, 50, 60, 70, 85, 100, 130, 160, 200, 250, 300, 400, 550, 750, 1000)
_BEAMS = (BEAM, 6, 8, 11, 15, 20, 28, 40, 56, 80, 112, 160, 224, 320, 450, 640)
_PROBES_A_BEAM = (0.75, 1, 1.2, 1.4, 1.6, 1.8, 2, 2.3, 2.6, 3, 3.5, 4, 5, 6, 8)
_POWERS = (0.0, 2.0, 4.0, 6.0)
# What other work costs, in rows read. PostgreSQL keeps a vector of more than 500 dimensions out of line.
_CENTRE_COST, _LEAF_COST, _INLINE_RERANK_COST, _WIDE_RERANK_COST = 2.5, 12, 25, 60
_MAX_INLINE = 500


class Effort(NamedTuple):
    """See the table `generations`."""

    vector_probes: int
    vector_beam: int
    vector_candidates: int
    crowding_power: float
    usual_crowding: float


class Outcome(NamedTuple):
    effort: Effort
    # The share of the wanted entries that it finds, and the entries that it reranks.
    recall: float
    candidates: Mask


class Estimates:
    """The trial's queries, as a search through `layout` sees them."""

    def __init__(self, layout: VectorCells, vectors: Floats) -> None:
        self._layout, self._by_product = layout, layout.frame.metric == "ip"
        self._points = layout.frame.turned(vectors, as_queries=True)
        self._rerank_cost = _WIDE_RERANK_COST if vectors.shape[1] > _MAX_INLINE else _INLINE_RERANK_COST
        self._sizes = np.linalg.norm(self._points, axis=1, keepdims=True) / layout.frame.width**0.5
        steps = np.rint(unit_length(self._points, RULES.weight_scale * layout.frame.width**0.5))
        self._rounded = steps.clip(-MAX_WEIGHT, MAX_WEIGHT) * self._sizes / RULES.weight_scale

    def of(self, places: list[Any]) -> tuple[Floats, list[Any]]:
        """Each query's estimate for each row, and the values of a row that `effort` needs of a shortlist."""
        cells, _, scales, shifts, residuals = places
        signs = bits.unpack(residuals, self._layout.frame.width) * (2 * scales[:, None]) - scales[:, None]
        estimates = self._terms[cells] + shifts[:, None] - signs @ self._rounded.T
        return estimates.T, [scales, shifts, residuals.view(f"V{residuals.shape[1]}").ravel()]

    def effort(
        self, shortlist: list[Any], wanted: Mask, needed: Ints, leaf_sizes: Ints, target: float = _RECALL
    ) -> Outcome | None:
        """The least effort that finds the `target` share of the `wanted` entries."""
        estimates, cells = shortlist[:2]
        real, rough = np.isfinite(estimates), self._rough(*shortlist[1:])

        def is_enough(found: Ints) -> bool:
            shares = np.minimum(found / needed, 1)
            return bool(shares.mean() - _MARGIN * shares.std() / len(shares) ** 0.5 >= target)

        best, least = None, np.inf
        for effort, turns, counts, cost in self._routes(cells, leaf_sizes):
            if effort.vector_beam * _PROBES_A_BEAM[0] * leaf_sizes.mean() >= least:
                break
            if cost >= least or not is_enough((wanted & (turns < counts[:, None])).sum(axis=1)):
                continue
            read = real & (turns < counts[:, None])
            ranks = np.where(read & wanted, read.cumsum(axis=1), np.inf)
            for count in _CANDIDATES:
                if cost + count * self._rerank_cost >= least or count > real.shape[1]:
                    break
                if not is_enough((ranks <= count).sum(axis=1)):
                    continue
                firsts = np.maximum(RULES.first_leaves + 2 * count // RULES.leaf_rows, counts // RULES.first_share)
                early = read & (turns < firsts[:, None])
                # Where the shortlist ends too soon, the true bound is looser than this.
                last = np.minimum((early.cumsum(axis=1) < RULES.bounding_share * count).sum(axis=1), real.shape[1] - 1)
                found = first(early | read & (rough <= np.take_along_axis(estimates, last[:, None], axis=1)), count)
                if is_enough(hits := (found & wanted).sum(axis=1)):
                    recall = float(np.minimum(hits / needed, 1).mean())
                    best = Outcome(effort._replace(vector_candidates=count), recall, found)
                    least = cost + count * self._rerank_cost
        return best

    def _routes(self, cells: Ints, leaf_sizes: Ints) -> Iterator[tuple[Effort, Ints, Ints, float]]:
        """Efforts by rising beam, with each entry's turn, each query's number of leaves, and the cost."""
        tree, queries = self._layout.vectors, np.arange(len(cells))
        distances = -self._products
        if not self._by_product:
            distances += (np.vecdot(tree.centres, tree.centres) + np.vecdot(self._points, self._points)[:, None]) / 2
        for beam in _BEAMS:
            if beam * _PROBES_A_BEAM[0] > tree.leaves:
                return
            reached, centres = tree.within_beam(distances, beam)
            most = min(tree.leaves, int(beam * _PROBES_A_BEAM[-1] * RULES.most_share))
            order = np.argpartition(reached, most - 1, axis=1)[:, :most]
            order = np.take_along_axis(order, np.take_along_axis(reached, order, axis=1).argsort(axis=1), axis=1)
            nearest = np.take_along_axis(reached, order, axis=1)
            available = np.isfinite(nearest).sum(axis=1)
            turns = np.full(reached.shape, most, np.int32)
            np.put_along_axis(turns, order, np.arange(most), axis=1)
            turns, rows = np.take_along_axis(turns, cells, axis=1), (leaf_sizes[order] + _LEAF_COST).cumsum(axis=1)
            compared = nearest[queries, np.minimum(RULES.crowding_rank, available) - 1]
            crowding = np.maximum(nearest[:, 0], 1e-9) / np.maximum(compared, 1e-9)
            for power in _POWERS[:1] if self._by_product else _POWERS:
                usual = float(np.mean(crowding.astype(np.float64) ** power) ** (1 / power)) if power else 1.0
                shares = ((crowding / usual) ** power).clip(RULES.least_share, RULES.most_share)
                for probes in sorted({round(beam * share) for share in _PROBES_A_BEAM} & set(range(tree.leaves))):
                    counts = np.minimum(np.maximum(np.rint(probes * shares), RULES.least_leaves), available).astype(int)
                    cost = _CENTRE_COST * centres + float(rows[queries, counts - 1].mean())
                    yield Effort(probes, beam, 0, power, usual), turns, counts, cost

    def _rough(self, cells: Ints, scales: Floats, shifts: Floats, residuals: Any) -> Floats:
        """The estimates of shortlisted entries from the signs of the query alone."""
        differing = residuals.view(np.uint8).reshape(*cells.shape, -1) ^ bits.pack(self._points > 0)[:, None]
        excess = 2 * np.bitwise_count(differing).sum(axis=2, dtype=np.int32) - self._layout.frame.width
        return (
            np.take_along_axis(self._terms.T, cells, axis=1)
            + shifts
            + scales * excess * RULES.rough_scale * self._sizes
        )

    @property
    def _products(self) -> Floats:
        return self._points @ self._layout.vectors.centres.T

    @cached_property
    def _terms(self) -> Floats:
        """The part of an estimate that all rows of a leaf share: shape (nodes, queries)."""
        centres, shrinks = self._layout.vectors.centres, self._layout.shrinks
        squares = 0 if self._by_product else shrinks**2 * np.vecdot(centres, centres) / 2
        return np.ascontiguousarray((squares - shrinks * self._products).T)
