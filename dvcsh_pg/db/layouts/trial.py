"""Searches for some of the table's own rows while the build streams past, to set defaults and to report quality."""

from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ... import bits
from ...bits import Codes
from ...layers import unit_length
from ...limits import DEPTHS
from ...model.encoder import Encoder
from ...vectors import Floats
from ..catalog.definition import Definition
from .cells import MAX_CELLS, Cells
from .layout import Ints, Layout
from .routes import Mask, Routes
from .shortlist import Shortlist

TRIAL_ROWS = 600

_DEPTHS = DEPTHS[:4]
_K = _DEPTHS[0]
_CANDIDATES = (20, 25, 30, 40, 50, 65, 80, 100, 130, 160, 200, 250, 300)
_CANDIDATE_RECALL = 0.96
_LABELLED_CANDIDATES = 50
# A near copy of a query has less than this share of the squared distance of the row with this rank.
_COPY_SHARE, _COPY_RANK = 0.6, 100
_MIN_LABELLED_QUERIES = 20


@dataclass(frozen=True)
class Tuning:
    """The columns of `generations` that tune a search, and what such a search returned."""

    settings: dict[str, Any] = field(default_factory=dict)
    report: dict[str, Any] = field(default_factory=dict)
    # The keys found for each query, without and with rerank.
    found: dict[str, list[list[str]]] = field(default_factory=dict)

    @classmethod
    def untried(cls, definition: Definition) -> "Tuning":
        """For a table with no rows to try: a search reads every cell."""
        candidates = _CANDIDATES[-1] if definition.reranks else _LABELLED_CANDIDATES
        return cls({"candidates": candidates if definition.learned else None})

    @classmethod
    def of(cls, settings: dict[str, Any], report: dict[str, Any]) -> "Tuning":
        """The tuning that a generation was given."""
        return cls({name: settings[name] for name in ("probes", "reaches", "slacks", "candidates")}, report)


class Trial:
    def __init__(
        self, definition: Definition, encoder: Encoder, keys: list[str], vectors: Floats, labels: list[Any]
    ) -> None:
        self.labels = labels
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
        self._forget()

    def blank(self) -> "Trial":
        """The same queries with no row seen, for a part of the table."""
        other = copy(self)
        other._forget()
        return other

    def merge(self, other: "Trial") -> None:
        self._by_code.merge(other._by_code)
        self._by_vector.merge(other._by_vector)
        self._cell_sizes += other._cell_sizes

    def see(self, keys: list[str], vectors: Floats, codes: Codes, places: list[Ints]) -> None:
        cells = places[0]
        for start in range(0, len(keys), 4096):
            part = slice(start, start + 4096)
            distances = bits.weighted_hamming(self._codes, codes[part], self._weights).astype(np.float32)
            with np.errstate(over="ignore", invalid="ignore"):
                rows = self._comparable(vectors[part])
                true = self._vectors @ -rows.T
                if self._metric == "l2":
                    true += np.vecdot(rows, rows) / 2
            for row, key in enumerate(keys[part]):
                if key in self._places:
                    distances[self._places[key], row] = true[self._places[key], row] = np.inf
            whole_codes = codes[part].view(f"V{codes.shape[1]}").ravel()
            self._by_code.add(distances, cells[part], true, np.array(keys[part], object), whole_codes)
            self._by_vector.add(true)
        self._cell_sizes += np.bincount(cells, minlength=MAX_CELLS)

    def tuning(self, layout: Layout) -> Tuning:
        assert isinstance(layout, Cells)
        if not self._cell_sizes.any():
            return Tuning.untried(self._definition)
        centres = layout.centres
        nearest, (distances, cells, true, keys, codes) = self._shortlists()
        real = np.isfinite(distances)
        true[~real] = np.inf
        is_neighbour = real & (true <= nearest[:, -1:])
        neighbours = np.maximum(np.isfinite(nearest).sum(axis=1), 1)
        routes = Routes(self._codes, centres, self._cell_sizes, cells, codes.view(np.uint8).reshape(*cells.shape, -1))

        def recall(among: Mask) -> float:
            return float(np.minimum((is_neighbour & among).sum(axis=1) / neighbours, 1).mean())

        def reranked(among: Mask, candidates: int) -> Mask:
            order = np.argsort(np.where(_first(among, candidates), true, np.inf), axis=1)[:, :_K]
            chosen = np.zeros_like(among)
            np.put_along_axis(chosen, order, True, axis=1)
            return chosen & among

        enough = (count for count in _CANDIDATES if recall(_first(real, count)) >= _CANDIDATE_RECALL)
        candidates = next(enough, _CANDIDATES[-1]) if self._seeks_neighbours else _LABELLED_CANDIDATES
        chosen_routes = []
        for depth in _DEPTHS:
            wanted = [real & (distances <= distances[:, depth - 1 : depth])]
            if not self._reranks:
                slack = routes.slack(real, wanted, depth, depth)
            elif depth == _K:
                wanted.append(reranked(real, candidates))
                slack = routes.slack(real, wanted, depth, candidates)
            else:
                slack = np.inf  # such searches rerank more rows than the trial has kept
            chosen_routes.append(routes.cheapest(wanted, depth, slack))
        chosen_routes += [routes.deeper(chosen_routes[-1], _DEPTHS[-1], depth) for depth in DEPTHS[len(_DEPTHS) :]]

        read = real & routes.read(chosen_routes[0])
        read_deeper = read if self._reranks else real & routes.read(chosen_routes[2])
        results = {"": _first(read, _K), "_reranked": reranked(read_deeper, candidates)}
        report = {f"neighbour_recall{suffix}": recall(chosen) for suffix, chosen in results.items()}
        found = {
            suffix: [row[mask].tolist() for row, mask in zip(keys, chosen, strict=True)]
            for suffix, chosen in results.items()
        }

        probes = [route.probes for route in chosen_routes]
        reaches, slacks = (
            [x if np.isfinite(x) else None for x in column] for column in list(zip(*chosen_routes, strict=True))[1:]
        )
        whole_slacks = [slack if slack is None else int(slack) for slack in slacks]
        settings = {"probes": probes, "reaches": reaches, "slacks": whole_slacks, "candidates": candidates}
        return Tuning(settings, {**report, "trial_queries": len(keys)}, found)

    def label_precision(self, found: list[list[str]], labels_by_key: dict[str, Any]) -> float | None:
        """Of the labelled rows found for held-back labelled rows, the share that has a label in common."""
        verdicts = [
            [not wanted.isdisjoint(labels_by_key[key]) for key in keys if labels_by_key.get(key)]
            for wanted, keys in zip(self.labels, found, strict=True)
            if wanted
        ]
        shares = [np.mean(verdict) for verdict in verdicts if verdict]
        return float(np.mean(shares)) if len(shares) >= _MIN_LABELLED_QUERIES else None

    def _shortlists(self) -> tuple[Floats, list[Any]]:
        """The true distances of each query's nearest rows, and the tables of the rows whose codes are nearest.

        A stored row often has near copies in the table, which are easy to find. A new query has none, so where the
        true neighbours are what counts, the trial goes without them.
        """
        nearest, tables = self._by_vector.tables()[0], self._by_code.tables()
        if self._drops_copies and np.isfinite(nearest).all():
            zero = -np.vecdot(self._vectors, self._vectors)[:, None] / (2 if self._metric == "l2" else 1)
            limit = np.minimum(zero + _COPY_SHARE * (nearest[:, -1:] - zero), nearest[:, -_K, None])
            nearest = np.sort(np.where(nearest < limit, np.inf, nearest), axis=1)
            tables[0][tables[2] < limit] = np.inf
            order = np.argsort(tables[0], axis=1, kind="stable")
            tables = [np.take_along_axis(table, order, axis=1) for table in tables]
        return nearest[:, :_K], tables

    def _forget(self) -> None:
        self._by_code = Shortlist(len(self._codes), _DEPTHS[-1])
        self._by_vector = Shortlist(len(self._codes), _COPY_RANK if self._drops_copies else _K)
        self._cell_sizes = np.zeros(MAX_CELLS, np.int64)

    def _comparable(self, vectors: Floats) -> Floats:
        return unit_length(vectors) if self._metric == "cosine" else (vectors - self._origin) / self._scale


def _first(mask: Mask, count: int) -> Mask:
    return mask & (mask.cumsum(axis=1) <= count)
