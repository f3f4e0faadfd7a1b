"""Searches for some of the table's own rows while the build streams past, to set defaults and to report quality."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ... import bits
from ...bits import Codes
from ...limits import DEPTHS, THINNING
from ...model.encoder import Encoder
from ...vectors import Floats
from ..catalog.definition import Definition
from . import effort
from .candidates import COUNTS, LEAST_RECALL, least_listed, past_the_list
from .cells import Cells
from .effort import NEAR_CELLS, Entries
from .layout import Ints, Layout, whole_codes
from .narrowed_trial import NarrowedSearches, Sightings, reranked
from .near_copies import COPY_RANK, EarlyCopies, copy_limits, without
from .routes import FOLLOWED_LEAVES, Mask, Route, Routes, first, reading_order, route_settings
from .shortlist import Shortlist
from .space_trial import SpaceTrial
from .tree import NO_NODE, node_of
from .vector_cells import VectorCells
from .vector_trial import Estimates
from .yardstick import Yardstick

TRIAL_ROWS = 600

_DEPTHS = DEPTHS[:4]
_K = _DEPTHS[0]
_LABELLED_CANDIDATES = 50


@dataclass(frozen=True)
class Tuning:
    """The columns of `generations` that tune a search, and a report on what such a search finds."""

    settings: dict[str, Any] = field(default_factory=dict)
    report: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def untried(cls, definition: Definition) -> "Tuning":
        """For a table with no rows to try: a search reads every cell."""
        candidates = COUNTS[-1] if definition.reranks else _LABELLED_CANDIDATES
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
        self._definition, self._reranks = definition, definition.reranks
        # Reranking many candidates would undo what a supervised model has learned.
        self._seeks_neighbours = self._reranks and not encoder.supervised
        self._drops_copies = self._seeks_neighbours and definition.metric != "ip"
        self._places = {key: place for place, key in enumerate(keys)}
        self._codes, self._weights = encoder.queries(vectors)
        self._yardstick = Yardstick(definition.metric, vectors)
        takes_copies = not self._reranks and definition.metric != "ip" and len(keys) > 1
        self._early_limits = EarlyCopies.limits_of(self._yardstick, vectors) if takes_copies else None
        # For each cell, the queries that have it among their nearest, and 1 for the nearest, 2 for the next and so on.
        order = reading_order(self._tree, self._codes, NEAR_CELLS)
        queries, turns = np.nonzero(order != NO_NODE)
        shape = (self._tree.leaves, len(keys))
        self._readers = sparse.csr_array((turns + 1, (node_of(order[queries, turns]), queries)), shape)
        self._estimates = Estimates(layout, vectors) if isinstance(layout, VectorCells) else None
        # The trials of the index's query spaces, which see the same rows.
        self.spaces: dict[Any, SpaceTrial] = {}
        self._forget()

    def blank(self) -> "Trial":
        """The same queries with no row seen, for a part of the table."""
        other = copy(self)
        other._forget()
        other.spaces = {space: trial.blank() for space, trial in self.spaces.items()}
        return other

    def merge(self, other: "Trial") -> None:
        self._by_code.merge(other._by_code)
        self._by_cell.merge(other._by_cell)
        if self._copies and other._copies:
            self._copies.seen.merge(other._copies.seen)
        self._by_estimate.merge(other._by_estimate)
        self._by_vector.merge(other._by_vector)
        self._cell_sizes += other._cell_sizes
        for own, seen in zip(self._sightings, other._sightings, strict=True):
            own.merge(seen)
        for space, trial in self.spaces.items():
            trial.merge(other.spaces[space])

    def see(self, keys: list[str], vectors: Floats, codes: Codes, places: list[Any], scopes: list[Any]) -> None:
        cells = places[0]
        for start in range(0, len(keys), 4096):
            part = slice(start, start + 4096)
            distances = bits.weighted_hamming(self._codes, codes[part], self._weights).astype(np.float32)
            true = self._yardstick.scores(vectors[part])
            for row, key in enumerate(keys[part]):
                if key in self._places:
                    distances[self._places[key], row] = true[self._places[key], row] = np.inf
            own_codes, key_array = whole_codes(codes[part]), np.array(keys[part], object)
            if self._copies:
                self._copies.take(distances, cells[part], true, key_array, own_codes)
            self._by_code.add(distances, cells[part], true, key_array, own_codes)
            if not self._reranks:
                readers = self._readers[cells[part]].tocoo()
                near, queries = readers.row, readers.col
                self._by_cell.add_entries(
                    queries * NEAR_CELLS + readers.data - 1,
                    distances[queries, near],
                    cells[part][near],
                    true[queries, near],
                    key_array[near],
                    own_codes[near],
                )
            if self._estimates:
                estimates, further = self._estimates.of([column[part] for column in places])
                self._by_estimate.add(np.where(distances < np.inf, estimates, np.inf), cells[part], true, *further)
            self._by_vector.add(true, distances, cells[part], own_codes)
            for seen in self._sightings:
                seen.see(scopes[part], distances, true, cells[part], key_array)
        self._cell_sizes += np.bincount(cells, minlength=self._tree.leaves)
        for trial in self.spaces.values():
            trial.see(keys, vectors, codes, places)

    def keys_found(self) -> list[str]:
        """The rows whose labels `tuning` needs: those that any search for a labelled query could return."""
        if not any(self.labels) or not self._cell_sizes.any():
            return []
        self._readmit_copies()
        labelled = np.array([bool(label) for label in self.labels])
        distances, _, _, keys, _ = self._by_code.tables()
        found = set(keys[labelled, : self._most_reranked][np.isfinite(distances)[labelled, : self._most_reranked]])
        if not self._reranks:
            near, routes = self._near_entries
            found.update(near.keys[labelled][effort.findable(routes, near, _K)[labelled]])
        if self._narrowed:
            found |= self._narrowed[0].findable_keys(labelled, self._most_reranked)
        return list(found)

    def tuning(self, labels_by_key: Mapping[str, Sequence[str]]) -> Tuning:
        if not self._cell_sizes.any():
            return Tuning.untried(self._definition)
        self._readmit_copies()
        labels = effort.Labels(self.labels, labels_by_key)
        nearest, *of_nearest = (table[:, :_K] for table in self._tables(self._by_vector, 0))
        distances, cells, true, keys, codes = self._tables(self._by_code)
        real = np.isfinite(distances)
        true[~real] = np.inf
        best, routes = Entries(keys, self._yardstick.distances(true), real), self._routes(cells, codes)
        # Each query's tenth nearest row, and how many rows it can find at most.
        tenth = self._yardstick.distances(nearest[:, -1:])
        neighbours = np.maximum(np.isfinite(nearest).sum(axis=1), 1)

        def recall(among: Mask, entries: Entries = best) -> float:
            return float(np.minimum((among & (entries.true_distances <= tenth)).sum(axis=1) / neighbours, 1).mean())

        candidates = _LABELLED_CANDIDATES
        if self._seeks_neighbours:
            candidates = least_listed(lambda count: recall(first(real, count)))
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
            near, near_routes = self._near_entries
            for route, found in effort.options(near_routes, near, _K, self._tree.levels, routes.cost(chosen[0])):
                if effort.is_enough(near, found, best, first(real, _K), labels, self._yardstick.limit):
                    chosen[0], results[""] = route, (near, found)
                    break
        chosen += [routes.deeper(chosen[-1], DEPTHS[len(chosen) - 1], depth) for depth in DEPTHS[len(chosen) :]]
        results["_reranked"] = (best, reranked(real & routes.read(chosen[0 if self._reranks else 2]), true, candidates))
        report: dict[str, Any] = {"trial_queries": len(keys), "seeks_neighbours": self._seeks_neighbours}
        for suffix, (entries, found) in results.items():
            report[f"neighbour_recall{suffix}"] = recall(found, entries)
            if any(self.labels):
                report[f"label_precision{suffix}"] = labels.precision(entries.keys_of(found))
        if self._seeks_neighbours and np.isfinite(nearest).any() and recall(real) < LEAST_RECALL:
            candidates, probes, report["neighbour_recall_reranked"] = self._widest(np.isfinite(nearest), *of_nearest)
            chosen = [Route(max(route.probes, probes)) for route in chosen]
        settings = {**route_settings(chosen), "candidates": candidates}
        if self._estimates:
            estimates, cells, true, *further = self._tables(self._by_estimate)
            is_near = true <= nearest[:, -1:]
            if least := self._estimates.effort([estimates, cells, *further], is_near, neighbours, self._cell_sizes):
                settings |= least.effort._asdict()
                report["neighbour_recall_reranked"] = least.recall
        return self._with_filters(Tuning(settings, report), labels)

    def _forget(self) -> None:
        self._by_code = Shortlist(len(self._codes), _DEPTHS[-1])
        self._by_estimate = Shortlist(len(self._codes), _DEPTHS[-1])
        self._by_cell = Shortlist(len(self._codes) * NEAR_CELLS, _K)
        self._copies: EarlyCopies | None = None if self._early_limits is None else EarlyCopies(self._early_limits)
        self._by_vector = Shortlist(len(self._codes), COPY_RANK if self._drops_copies else _K)
        filters = [self._scopes, None] if self._definition.scope else [None] if self._definition.include else []
        self._sightings = [Sightings(len(self._codes), scopes) for scopes in filters]
        self._cell_sizes = np.zeros(self._tree.leaves, np.int64)

    def _widest(self, real: Mask, distances: Floats, cells: Ints, codes: Any) -> tuple[int, int, float]:
        """The candidates and probes that take in these true neighbours, wherever they rank, and the recall of that."""
        rows, routes = int(self._cell_sizes.sum()), self._routes(cells, codes)
        candidates, found = past_the_list(self._codes, self._weights, np.where(real, distances, np.inf), rows)
        probes = routes.cheapest([real], _K, np.inf).probes
        return candidates, probes, float((found & routes.read(Route(probes)))[real].mean())

    def _with_filters(self, plain: Tuning, labels: effort.Labels) -> Tuning:
        """Adds the effort of filters on copied columns. With a scope, the report tells of searches within one."""
        if not self._narrowed:
            return plain
        probes, candidates, report = plain.settings["probes"], plain.settings["candidates"], dict(plain.report)
        # A made-up filter keeps rows of all scopes, whose labels do not compare.
        each_labels = [labels, labels._replace(by_key={})]
        thinning = max(
            searches.thinning(probes[0], candidates if self._reranks else None, own_labels, self._yardstick.limit)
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
        return [NarrowedSearches(seen, self._tree, self._codes, self._yardstick.distances) for seen in self._sightings]

    @property
    def _most_reranked(self) -> int:
        return COUNTS[-1] if self._seeks_neighbours else _LABELLED_CANDIDATES

    def _routes(self, cells: Ints, codes: Any, leaves: int = FOLLOWED_LEAVES) -> Routes:
        order = reading_order(self._tree, self._codes, leaves)
        return Routes(self._codes, order, self._cell_sizes, cells, codes.view(np.uint8).reshape(*cells.shape, -1))

    @cached_property
    def _near_entries(self) -> tuple[Entries, Routes]:
        """The best rows in each of a query's nearest cells."""
        tables = [table.reshape(len(self._codes), -1) for table in self._by_cell.tables()]
        order = np.argsort(tables[0], axis=1, kind="stable")
        distances, cells, true, keys, codes = (np.take_along_axis(table, order, axis=1) for table in tables)
        return Entries(keys, self._yardstick.distances(true), np.isfinite(distances)), self._routes(
            cells, codes, NEAR_CELLS
        )

    def _readmit_copies(self) -> None:
        if not self._copies:
            return
        (queries, entries), self._copies = self._copies.few(), None
        if len(queries):
            distances, cells, true, _, codes = entries
            self._by_code.add_entries(queries, *entries)
            self._by_vector.add_entries(queries, true, distances, cells, codes)
            turns = np.ravel(self._readers[cells, queries])
            read = turns > 0
            self._by_cell.add_entries((queries * NEAR_CELLS + turns - 1)[read], *(column[read] for column in entries))

    def _tables(self, shortlist: Shortlist, true_column: int = 2) -> list[Any]:
        """A shortlist's tables, less the near copies where the true neighbours are what counts."""
        tables = shortlist.tables()
        if not self._drops_copies:
            return tables
        return without(tables[true_column] < copy_limits(self._yardstick, self._by_vector.tables()[0]), tables)
