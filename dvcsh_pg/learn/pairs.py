"""Turns pairs of rows into what codes are learned from: classes, or a metric if there are none behind the pairs.

Every choice is made on held-back rows, by how near the top of a ranking each finds its partners.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..layers import Layer, unit_length
from ..vectors import Floats
from . import pair_clusters
from .inputs import prepare_in_place
from .labels import Labels
from .linalg import principal_axes
from .links import Links, Rows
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

    shape, clustering = SHAPES[0], _Clustering(2 * labels.n_classes, False) if labels.informative else None
    if trial := _Trial.draw(len(V), given, implied, rng):
        metrics = PairMetrics(V, trial.kept, rng)
        by_shape = [trial.score(unit_length(V[trial.rows] @ metric)).mean() for metric in metrics.each(SHAPES)]
        shape = SHAPES[int(np.argmax(by_shape))]
        if given.must:
            best, score = _best_clustering(V, metrics, plain, trial, rng)
            clustering = best if labels.informative or score >= max(by_shape) else None
    metrics = PairMetrics(V, links, rng)
    if clustering is None:
        metric = next(metrics.each([shape]))
        return Taught(plain, axes @ metric / (float(np.linalg.norm(V[:_AXES_ROWS] @ metric, axis=1).mean()) or 1.0))
    return Taught(Labels(clustering.classes(plain, _Smoothed(V, metrics, links).clusters(clustering.count, rng))))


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


@dataclass(frozen=True)
class _Clustering:
    count: int
    splits_labels: bool

    def classes(self, labels: Labels, clusters: sparse.csr_array) -> sparse.csr_array:
        return (pair_clusters.split_labels if self.splits_labels else pair_clusters.spread_labels)(labels, clusters)


class _Smoothed:
    """The rows in the directions in which partners agree, and those with a must-link averaged with their partners."""

    def __init__(self, V: Floats, metrics: PairMetrics, links: Links) -> None:
        self.Z = unit_length(V @ next(metrics.each([_CLUSTER_SHAPE]))[:, :_CLUSTER_AXES])
        self._rows = np.unique(links.must.pairs)
        self._points = pair_clusters.smoothed(self.Z, links)[self._rows]
        self.most_clusters = min(max(len(self._rows) // _ROWS_A_CLUSTER, 1), _CLUSTER_COUNTS[-1])

    def clusters(self, count: int, rng: np.random.Generator) -> sparse.csr_array:
        count = min(count, self.most_clusters)
        numbers = pair_clusters.spherical_k_means(self._points, count, rng)
        return pair_clusters.membership(numbers, count, self._rows, len(self.Z))


def _best_clustering(
    V: Floats, metrics: PairMetrics, labels: Labels, trial: _Trial, rng: np.random.Generator
) -> tuple[_Clustering, float]:
    """With its score. A class in two clusters costs far less than two classes in one, so a close call goes to more."""
    smoothed, likeness = _Smoothed(V, metrics, trial.kept), _LIKENESS**0.5 * unit_length(V[trial.rows])
    scores: dict[_Clustering, Floats] = {}
    for count in sorted({min(count, smoothed.most_clusters) for count in _CLUSTER_COUNTS}):
        clusters = smoothed.clusters(count, rng)
        for splits_labels in (False, True) if labels.n_classes else (False,):
            clustering = _Clustering(count, splits_labels)
            roots = pair_clusters.class_roots(smoothed.Z, clustering.classes(labels, clusters), trial.rows)
            scores[clustering] = trial.score(np.hstack([roots, likeness]))
    best = max(scores, key=lambda way: scores[way].mean())
    losses = {way: scores[best] - own for way, own in scores.items() if way.count <= 2 * best.count}
    close = [way for way, loss in losses.items() if loss.mean() <= loss.std() / len(loss) ** 0.5]
    return max(close, key=lambda way: (not way.splits_labels, way.count)), float(scores[best].mean())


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
