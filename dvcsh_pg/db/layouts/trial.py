"""Searches for some of the table's own rows while the build streams past, to set defaults and to report quality."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ... import bits
from ...bits import Codes
from ...layers import unit_length
from ...limits import DEPTHS, THINNING
from ...model.encoder import Encoder
from ...vectors import Floats
from ..catalog.definition import Definition
from . import effort
from .cells import Cells
from .effort import NEAR_CELLS, Entries
from .layout import Ints, Layout
from .narrowed_trial import NarrowedSearches, Sightings, reranked
from .routes import FOLLOWED_LEAVES, Mask, Routes, first, reading_order, route_settings
from .shortlist import Shortlist
from .tree import NO_NODE, node_of
from .vector_cells import VectorCells
from .vector_trial import Estimates

TRIAL_ROWS = 600

_DEPTHS = DEPTHS[:4]
_K = _DEPTHS[0]
_CANDIDATES = (20, 25, 30, 40, 50, 65, 80, 100, 130, 160, 200, 250, 300)
_CANDIDATE_RECALL = 0.96
_LABELLED_CANDIDATES = 50
# A near copy of a query has less than this share of the squared distance of the row with this rank.
_COPY_SHARE, _COPY_RANK = 0.6, 100
# With labels they must be known before the rows stream past, so the share is of the nearest other query's.
_EARLY_COPY_SHARE = 0.5
# Fewer than these are ordinary close neighbours, which a new query has too.
_MANY_COPIES = _K


@dataclass(frozen=True)
class Tuning:
    """The columns of `generations` that tune a search, and a report on what such a search finds."""

    settings: dict[str, Any] = field(default_factory=dict)
    report: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def untried(cls, definition: Definition) -> "Tuning":
        """For a table with no rows to try: a search reads every cell."""
        candidates = _CANDIDATES[-1] if definition.reranks else _LABELLED_CANDIDATES
        return cls({"candidates": candidates if definition.learned else None})

    @classmethod
    def of(cls, settings: dict[str, Any], report: dict[str, Any]) -> "Tuning":
        """The tuning that a generation was given."""
        return cls({name: settings[name] for name in ("probes", "reaches", "slacks", "candidates", "thinning")}, report)


class Trial:
    def __init__(
        self,
        definition: Definition,
        encoder: Encoder,
        layout: Layout,
        keys: list[str],
        vectors: Floats,
        labels: list[Any],
        scopes: list[str | None],
    ) -> None:
        from scipy import sparse

        assert isinstance(layout, Cells)
        self.labels, self._scopes, self._tree = labels, scopes, layout.tree
        self._definition, self._metric, self._reranks = definition, definition.metric, definition.reranks
        # Reranking many candidates would undo what a supervised model has learned.
        self._seeks_neighbours = self._reranks and not encoder.supervised
        self._drops_copies = self._seeks_neighbours and self._metric != "ip"
        self._places = {key: place for place, key in enumerate(keys)}
        self._codes, self._weights = encoder.queries(vectors)
        # Only the order of true distances matters, so scale to where float32 neither overflows nor cancels.
        self._origin = vectors.mean(axis=0, dtype=np.float64).astype(np.float32) * (self._metric == "l2")
        self._scale = np.abs(vectors).max() or np.float32(1)
        self._vectors = self._comparable(vectors)
        self._copy_limits = None if self._reranks or self._metric == "ip" else self._early_copy_limits()
        # For each cell, the queries that have it among their nearest, and 1 for the nearest, 2 for the next and so on.
        order = reading_order(self._tree, self._codes, NEAR_CELLS)
        queries, turns = np.nonzero(order != NO_NODE)
        shape = (self._tree.leaves, len(keys))
        self._readers = sparse.csr_array((turns + 1, (node_of(order[queries, turns]), queries)), shape)
        self._estimates = Estimates(layout, vectors) if isinstance(layout, VectorCells) else None
        self._forget()

    def blank(self) -> "Trial":
        """The same queries with no row seen, for a part of the table."""
        other = copy(self)
        other._forget()
        return other

    def merge(self, other: "Trial") -> None:
        self._by_code.merge(other._by_code)
        self._by_cell.merge(other._by_cell)
        self._copies.merge(other._copies)
        self._by_estimate.merge(other._by_estimate)
        self._by_vector.merge(other._by_vector)
        self._cell_sizes += other._cell_sizes
        for own, seen in zip(self._sightings, other._sightings, strict=True):
            own.merge(seen)

    def see(self, keys: list[str], vectors: Floats, codes: Codes, places: list[Any], scopes: list[Any]) -> None:
        cells = places[0]
        for start in range(0, len(keys), 4096):
            part = slice(start, start + 4096)
            distances = bits.weighted_hamming(self._codes, codes[part], self._weights).astype(np.float32)
            with np.errstate(over="ignore", invalid="ignore"):
                true = self._scores(self._comparable(vectors[part]))
            for row, key in enumerate(keys[part]):
                if key in self._places:
                    distances[self._places[key], row] = true[self._places[key], row] = np.inf
            whole_codes = codes[part].view(f"V{codes.shape[1]}").ravel()
            key_array = np.array(keys[part], object)
            if self._copy_limits is not None:
                copies = queries, near = np.divmod(np.flatnonzero(true < self._copy_limits), true.shape[1])
                self._copies.add_entries(
                    queries, distances[copies], cells[part][near], true[copies], key_array[near], whole_codes[near]
                )
                distances[copies] = true[copies] = np.inf
            self._by_code.add(distances, cells[part], true, key_array, whole_codes)
            if not self._reranks:
                readers = self._readers[cells[part]].tocoo()
                near, queries = readers.row, readers.col
                self._by_cell.add_entries(
                    queries * NEAR_CELLS + readers.data - 1,
                    distances[queries, near],
                    cells[part][near],
                    true[queries, near],
                    key_array[near],
                    whole_codes[near],
                )
            if self._estimates:
                estimates, further = self._estimates.of([column[part] for column in places])
                self._by_estimate.add(np.where(distances < np.inf, estimates, np.inf), cells[part], true, *further)
            self._by_vector.add(true)
            for seen in self._sightings:
                seen.see(scopes[part], distances, true, cells[part], key_array)
        self._cell_sizes += np.bincount(cells, minlength=self._tree.leaves)

    def keys_found(self) -> list[str]:
        """The rows whose labels `tuning` needs: those that any search for a labelled query could return."""
        if not any(self.labels) or not self._cell_sizes.any():
            return []
        self._readmit_copies()
        labelled = np.array([bool(label) for label in self.labels])
        distances, _, _, keys, _ = self._by_code.tables()
        found = set(keys[labelled, : self._most_reranked][np.isfinite(distances)[labelled, : self._most_reranked]])
        if not self._reranks:
            near, routes = self._near_entries()
            found.update(near.keys[labelled][effort.findable(routes, near, _K)[labelled]])
        if self._narrowed:
            found |= self._narrowed[0].findable_keys(labelled, self._most_reranked)
        return list(found)

    def tuning(self, labels_by_key: Mapping[str, Sequence[str]]) -> Tuning:
        if not self._cell_sizes.any():
            return Tuning.untried(self._definition)
        self._readmit_copies()
        labels = effort.Labels(self.labels, labels_by_key)
        nearest, (distances, cells, true, keys, codes) = self._shortlists(self._by_code)
        real = np.isfinite(distances)
        true[~real] = np.inf
        best, routes = Entries(keys, self._true_distances(true), real), self._routes(cells, codes)
        # Each query's tenth nearest row, and how many rows it can find at most.
        tenth = self._true_distances(nearest[:, -1:])
        neighbours = np.maximum(np.isfinite(nearest).sum(axis=1), 1)

        def recall(among: Mask, entries: Entries = best) -> float:
            return float(np.minimum((among & (entries.true_distances <= tenth)).sum(axis=1) / neighbours, 1).mean())

        enough = (count for count in _CANDIDATES if recall(first(real, count)) >= _CANDIDATE_RECALL)
        candidates = next(enough, _CANDIDATES[-1]) if self._seeks_neighbours else _LABELLED_CANDIDATES
        chosen = []
        for depth in _DEPTHS if self._reranks else [_K]:
            wanted = [real & (distances <= distances[:, depth - 1 : depth])]
            if not self._reranks:
                slack = routes.slack(real, wanted, depth, depth)
            elif depth == _K:
                wanted.append(reranked(real, true, candidates))
                slack = routes.slack(real, wanted, depth, candidates)
            else:
                slack = np.inf  # such searches rerank more rows than the trial has kept
            chosen.append(routes.cheapest(wanted, depth, slack))

        results = {"": (best, first(real & routes.read(chosen[0]), _K))}
        if not self._reranks:
            near, near_routes = self._near_entries()
            for route, found in effort.options(near_routes, near, _K, self._tree.levels, routes.cost(chosen[0])):
                if effort.is_enough(near, found, best, first(real, _K), labels):
                    chosen[0], results[""] = route, (near, found)
                    break
        chosen += [routes.deeper(chosen[-1], DEPTHS[len(chosen) - 1], depth) for depth in DEPTHS[len(chosen) :]]
        results["_reranked"] = (best, reranked(real & routes.read(chosen[0 if self._reranks else 2]), true, candidates))
        report: dict[str, Any] = {"trial_queries": len(keys), "seeks_neighbours": self._seeks_neighbours}
        for suffix, (entries, found) in results.items():
            report[f"neighbour_recall{suffix}"] = recall(found, entries)
            if any(self.labels):
                report[f"label_precision{suffix}"] = labels.precision(entries.keys_of(found))
        settings = {**route_settings(chosen), "candidates": candidates}
        if self._estimates:
            estimates, cells, true, *further = self._shortlists(self._by_estimate)[1]
            is_near = true <= nearest[:, -1:]
            if least := self._estimates.effort([estimates, cells, *further], is_near, neighbours, self._cell_sizes):
                settings |= least[0]._asdict()
                report["neighbour_recall_reranked"] = least[1]
        return self._with_filters(Tuning(settings, report), labels)

    def _with_filters(self, plain: Tuning, labels: effort.Labels) -> Tuning:
        """Adds the effort of filters on copied columns. With a scope, the report tells of searches within one."""
        if not self._narrowed:
            return plain
        probes, candidates, report = plain.settings["probes"], plain.settings["candidates"], dict(plain.report)
        # A made-up filter keeps rows of all scopes, whose labels do not compare.
        each_labels = [labels, labels._replace(by_key={})]
        thinning = max(
            searches.thinning(probes[0], candidates if self._reranks else None, own_labels)
            for searches, own_labels in zip(self._narrowed, each_labels, strict=False)
        )
        if self._definition.scope:
            scoped = self._narrowed[0]
            for suffix, tier, count in (("", 0, None), ("_reranked", 0 if self._reranks else 2, candidates)):
                found = scoped.found(probes[tier], max(thinning, THINNING) if tier else thinning, count)
                report[f"neighbour_recall{suffix}"] = scoped.recall(found)
                if any(self.labels):
                    report[f"label_precision{suffix}"] = scoped.precision(found, labels)
        return Tuning({**plain.settings, "thinning": thinning}, report)

    @cached_property
    def _narrowed(self) -> list[NarrowedSearches]:
        return [NarrowedSearches(seen, self._tree, self._codes, self._true_distances) for seen in self._sightings]

    @property
    def _most_reranked(self) -> int:
        return _CANDIDATES[-1] if self._seeks_neighbours else _LABELLED_CANDIDATES

    def _routes(self, cells: Ints, codes: Any, leaves: int = FOLLOWED_LEAVES) -> Routes:
        order = reading_order(self._tree, self._codes, leaves)
        return Routes(self._codes, order, self._cell_sizes, cells, codes.view(np.uint8).reshape(*cells.shape, -1))

    def _near_entries(self) -> tuple[Entries, Routes]:
        """The best rows in each of a query's nearest cells."""
        tables = [table.reshape(len(self._codes), -1) for table in self._by_cell.tables()]
        order = np.argsort(tables[0], axis=1, kind="stable")
        distances, cells, true, keys, codes = (np.take_along_axis(table, order, axis=1) for table in tables)
        return Entries(keys, self._true_distances(true), np.isfinite(distances)), self._routes(cells, codes, NEAR_CELLS)

    def _scores(self, rows: Floats) -> Floats:
        """For each query and each of the comparable `rows`, a number that rises with their true distance."""
        scores = self._vectors @ -rows.T
        if self._metric == "l2":
            scores += np.vecdot(rows, rows) / 2
        return scores

    def _scaled(self, scores: Floats, share: float) -> Floats:
        """The scores at this share of the squared distances."""
        zero = -np.vecdot(self._vectors, self._vectors)[:, None] / (2 if self._metric == "l2" else 1)
        return zero + share * (scores - zero)

    def _early_copy_limits(self) -> Floats | None:
        """Beside a stored row's near copies, any other hit would look far. A new query has none."""
        if len(self._vectors) < 2:
            return None
        return self._scaled(np.sort(self._scores(self._vectors), axis=1)[:, 1:2], _EARLY_COPY_SHARE)

    def _readmit_copies(self) -> None:
        """Once all rows are seen, give their near copies back to the queries that have only a few."""
        if self._copy_limits is None:
            return
        self._copy_limits, tables = None, self._copies.tables()
        few = np.isfinite(tables[0]) & np.isinf(tables[0][:, -1:])
        if few.any():
            queries, entries = np.nonzero(few)[0], [table[few] for table in tables]
            self._by_code.add_entries(queries, *entries)
            self._by_vector.add_entries(queries, entries[2])
            turns = np.ravel(self._readers[entries[1], queries])
            read = turns > 0
            self._by_cell.add_entries((queries * NEAR_CELLS + turns - 1)[read], *(column[read] for column in entries))

    def _true_distances(self, scores: Floats) -> Floats:
        """The metric's distances, on the trial's scale, from the scores that `see` ranks by."""
        if self._metric == "l2":
            return np.sqrt(np.maximum(2 * scores + np.vecdot(self._vectors, self._vectors)[:, None], 0))
        return 1 + scores if self._metric == "cosine" else scores

    def _shortlists(self, shortlist: Shortlist) -> tuple[Floats, list[Any]]:
        """The true distances of each query's nearest rows, and the tables of the rows that `shortlist` ranks first.

        A stored row often has near copies in the table, which are easy to find. A new query has none, so where the
        true neighbours are what counts, the trial goes without them.
        """
        nearest, tables = self._by_vector.tables()[0], shortlist.tables()
        if self._drops_copies and np.isfinite(nearest).all():
            limit = np.minimum(self._scaled(nearest[:, -1:], _COPY_SHARE), nearest[:, -_K, None])
            nearest = np.sort(np.where(nearest < limit, np.inf, nearest), axis=1)
            tables[0][tables[2] < limit] = np.inf
            order = np.argsort(tables[0], axis=1, kind="stable")
            tables = [np.take_along_axis(table, order, axis=1) for table in tables]
        return nearest[:, :_K], tables

    def _forget(self) -> None:
        self._by_code = Shortlist(len(self._codes), _DEPTHS[-1])
        self._by_estimate = Shortlist(len(self._codes), _DEPTHS[-1])
        self._by_cell = Shortlist(len(self._codes) * NEAR_CELLS, _K)
        self._copies = Shortlist(len(self._codes), _MANY_COPIES)
        self._by_vector = Shortlist(len(self._codes), _COPY_RANK if self._drops_copies else _K)
        filters = [self._scopes, None] if self._definition.scope else [None] if self._definition.include else []
        self._sightings = [Sightings(len(self._codes), scopes) for scopes in filters]
        self._cell_sizes = np.zeros(self._tree.leaves, np.int64)

    def _comparable(self, vectors: Floats) -> Floats:
        return unit_length(vectors) if self._metric == "cosine" else (vectors - self._origin) / self._scale
