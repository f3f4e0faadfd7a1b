"""Turns pairs of rows into what codes are learned from: classes, or a metric if there are none behind the pairs.

Every choice is made on held-back rows, by how near the top of a ranking each finds its partners.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..layers import Layer, unit_length
from ..vectors import Floats
from . import pair_clusters
from .classifier import probabilities
from .inputs import prepare_in_place
from .labels import Labels
from .linalg import principal_axes
from .links import Links, Rows
from .pair_beliefs import refined
from .pair_clusters import class_logits
from .pair_metrics import SHAPES, PairMetrics, Shape

_MOST_PAIRS = 400_000
_MOST_AXES = 512
_AXES_ROWS = 10_000
_CLUSTER_AXES = 128
_CLUSTER_SHAPE = Shape(shrinkage=0.5, focus=0.5)
_CLUSTER_COUNTS = (4, 8, 16, 32, 64, 128, 256, 512)
_ROWS_A_CLUSTER = 8
_HELD_SHARE, _MOST_HELD_ROWS, _MOST_HELD_PAIRS = 0.15, 1000, 2000
_FEWEST_HELD_PAIRS = 10
_RANKED_ROWS = 2000
# The weight of the rows' own likeness beside that of their classes, as in the codes.
_LIKENESS = 0.3
_SHARPNESS = 0.4
# In standard errors: how far a score must be above that of chance, and below the best, to count as such.
_BEYOND_CHANCE, _CLOSE_CALL = 2.5, 2


class Taught(NamedTuple):
    """`labels` has no pairs. If there is a `metric` (dimensions, width), codes should keep the neighbours under it."""

    labels: Labels
    metric: Floats | None = None


def from_pairs(X: Floats, first: Layer, labels: Labels, rng: np.random.Generator) -> Taught:
    """What the pairs of `labels` teach, with its labels. A metric is for `X` after `prepare_in_place(first, X)`."""
    X = X.copy()
    prepare_in_place(first, X)
    axes = principal_axes(X[rng.permutation(len(X))[:_AXES_ROWS]], _MOST_AXES, rng)[0]
    V = X @ axes
    del X
    given = _without_hubs(labels.links.at_most(_MOST_PAIRS, rng).damped())
    implied = _within_classes(labels, rng)
    if not (given.must or implied):
        implied = _nearest_rows(V, given, rng)
    links, plain = given + implied, Labels(labels.matrix)
    if not links.must:
        return Taught(plain)

    way: Shape | _Clustering | None = _Clustering(2 * labels.n_classes) if labels.informative else SHAPES[0]
    if trial := _Trial.draw(len(V), given, implied, rng):
        way = _choose(V, plain, trial, bool(given.must), rng)
    if way is None:
        return Taught(plain)
    metrics = PairMetrics(V, links, rng)
    if isinstance(way, _Clustering):
        return Taught(Labels(_Clusterer(V, metrics, links, rng).classes(way, plain)))
    metric = next(metrics.each([way]))
    return Taught(plain, axes @ metric / (float(np.linalg.norm(V[:_AXES_ROWS] @ metric, axis=1).mean()) or 1.0))


@dataclass(frozen=True, eq=False)
class _Trial:
    """Pairs of which one row, the query, is in none of the pairs that are `kept` to learn from."""

    kept: Links
    queries: Rows
    partners: Rows
    weights: Floats
    rivals: Rows

    @classmethod
    def draw(cls, n_rows: int, given: Links, implied: Links, rng: np.random.Generator) -> "_Trial | None":
        """None if too few pairs can be spared."""
        paired = rng.permutation(np.unique(given.pairs))
        is_held = np.zeros(n_rows, bool)
        is_held[paired[: min(int(_HELD_SHARE * len(paired)), _MOST_HELD_ROWS)]] = True
        links = given + implied
        kept = links[~is_held[links.pairs].any(axis=1)]
        # Without must-links of the caller's, the score would reward any map that scatters the rows.
        tested = given if given.must else links
        held = tested[is_held[tested.pairs].any(axis=1)]
        held = held[rng.permutation(len(held))[:_MOST_HELD_PAIRS]]
        if min(len(held.must), len(kept.must)) < _FEWEST_HELD_PAIRS:
            return None
        queries, partners = np.where(is_held[held.pairs[:, 0]], held.pairs.T, held.pairs.T[::-1])
        return cls(kept, queries, partners, held.weights, rng.permutation(np.unique(links.pairs))[:_RANKED_ROWS])

    @property
    def rows(self) -> Rows:
        return np.concatenate([self.queries, self.partners, self.rivals])

    def score(self, points: Floats) -> Floats:
        """For each pair, the weighted log of how much better than by chance the `points` of `rows` rank it."""
        queries, partners, rivals = np.split(points, [len(self.queries), 2 * len(self.queries)])
        ahead = queries @ rivals.T >= np.vecdot(queries, partners)[:, None]
        ahead &= (self.rivals != self.queries[:, None]) & (self.rivals != self.partners[:, None])
        return self.weights * (np.log(len(rivals) / (1 + ahead.sum(axis=1))) - 1)


class _Clustering(NamedTuple):
    size: int
    is_refined: bool = True
    splits_labels: bool = False


class _Clusterer:
    """Clusters the rows that have a must-link, in the directions `Z` in which partners agree."""

    def __init__(self, V: Floats, metrics: PairMetrics, links: Links, rng: np.random.Generator) -> None:
        self.Z = unit_length(V @ next(metrics.each([_CLUSTER_SHAPE]))[:, :_CLUSTER_AXES])
        self._rows, self._rng = np.unique(links.must.pairs), rng
        self._links = links.within(self._rows, len(V))
        self._smoothed = pair_clusters.smoothed(self.Z, links)[self._rows]
        self._known: dict[tuple[int, bool], sparse.csr_array] = {}
        self.most_clusters = min(max(len(self._rows) // _ROWS_A_CLUSTER, 1), _CLUSTER_COUNTS[-1])

    def classes(self, way: _Clustering, labels: Labels) -> sparse.csr_array:
        key = count, _ = min(way.size, self.most_clusters), way.is_refined
        if key not in self._known:
            rows, numbers = self._rows, pair_clusters.spherical_k_means(self._smoothed, count, self._rng)
            if way.is_refined:
                numbers, is_sure = refined(self.Z[rows], self._links, numbers, self._rng)
                rows, numbers = rows[is_sure], numbers[is_sure]
            self._known[key] = pair_clusters.membership(numbers, count, rows, len(self.Z))
        combine = pair_clusters.split_labels if way.splits_labels else pair_clusters.spread_labels
        return combine(labels, self._known[key])


def _choose(
    V: Floats, labels: Labels, trial: _Trial, may_cluster: bool, rng: np.random.Generator
) -> Shape | _Clustering | None:
    """None if the pairs have nothing to add."""
    metrics = PairMetrics(V, trial.kept, rng)
    by_shape = [trial.score(unit_length(V[trial.rows] @ metric)) for metric in metrics.each(SHAPES)]
    shape, scores = max(zip(SHAPES, by_shape, strict=True), key=lambda tried: tried[1].mean())
    if may_cluster:
        clustering, by_clusters = _best_clustering(_Clusterer(V, metrics, trial.kept, rng), V, labels, trial)
        if labels.informative or by_clusters.mean() >= scores.mean():
            return clustering if _is_positive(by_clusters, _BEYOND_CHANCE) else None
    return shape if _is_positive(scores, _BEYOND_CHANCE) and not labels.informative else None


def _best_clustering(clusterer: _Clusterer, V: Floats, labels: Labels, trial: _Trial) -> tuple[_Clustering, Floats]:
    """With its scores. Discriminant analysis stands in for the classifier, which would take too long."""
    likeness = _LIKENESS**0.5 * unit_length(V[trial.rows])

    def tried(counts: set[int], is_refined: bool) -> dict[_Clustering, Floats]:
        scores = {}
        for count, splits_labels in product(sorted(counts), (False, True) if labels.n_classes else (False,)):
            way = _Clustering(count, is_refined, splits_labels)
            logits = class_logits(clusterer.Z, clusterer.classes(way, labels), clusterer.Z[trial.rows], _SHARPNESS)
            scores[way] = trial.score(np.hstack([np.sqrt(probabilities(logits)), likeness]))
        return scores

    scores = tried({min(count, clusterer.most_clusters) for count in _CLUSTER_COUNTS}, is_refined=False)
    enough = min(way.size for way in _near_the_best(scores, _CLOSE_CALL / 2))
    scores |= tried({enough, 2 * enough}, is_refined=True)
    close = _near_the_best(scores, _CLOSE_CALL)
    # In a close call the labels stay whole, and clusters that are refined or smaller win for being purer.
    way = max(close, key=lambda way: (not way.splits_labels, way.is_refined, way.size))
    return way, scores[way]


def _near_the_best(scores: dict[_Clustering, Floats], standard_errors: float) -> list[_Clustering]:
    best = max(scores.values(), key=np.mean)
    return [way for way, own in scores.items() if not _is_positive(best - own, standard_errors)]


def _is_positive(values: Floats, standard_errors: float) -> bool:
    return bool(values.mean() > standard_errors * values.std() / len(values) ** 0.5)


def _without_hubs(links: Links) -> Links:
    """A row that is paired with far more rows than others are, as a bestseller is, says little about each."""
    degrees = np.bincount(links.pairs.ravel())
    excess = np.maximum(degrees / (4 * degrees[degrees > 0].mean()), 1)
    return Links(links.pairs, (links.weights / excess[links.pairs].prod(axis=1)).astype(np.float32))


def _within_classes(labels: Labels, rng: np.random.Generator) -> Links:
    """Must-links that chain the rows of each class in a random order."""
    if not labels.informative:
        return Links()
    members = labels.matrix.tocoo()
    order = np.lexsort((rng.random(members.nnz), members.col))
    starts = np.flatnonzero(np.diff(members.col[order]) == 0)
    pairs = members.row[order].astype(np.intp)[starts[:, None] + [0, 1]]
    return Links(pairs, np.ones(len(pairs), np.float32))


def _nearest_rows(V: Floats, cannot: Links, rng: np.random.Generator) -> Links:
    """Cannot-links alone do not say what to keep. So rows are must-linked to their nearest that they may be."""
    paired = rng.permutation(np.unique(cannot.pairs))
    rows = np.concatenate([paired, rng.permutation(np.setdiff1d(np.arange(len(V)), paired))])[: 2 * _RANKED_ROWS]
    points = V[rows]
    scores = points @ points.T - np.vecdot(points, points) / 2
    np.fill_diagonal(scores, -np.inf)
    first, second = cannot.within(rows, len(V)).pairs.T
    scores[first, second] = scores[second, first] = -np.inf
    nearest = Links(np.stack([rows, rows[scores.argmax(axis=1)]], axis=1), np.ones(len(rows), np.float32))
    return nearest[scores.max(axis=1) > -np.inf]
