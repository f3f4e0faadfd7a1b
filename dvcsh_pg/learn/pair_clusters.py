"""Finds the classes behind pairs, by clustering rows that were averaged with their partners."""

import numpy as np
from scipy import sparse
from sklearn.cluster import kmeans_plusplus

from ..layers import unit_length
from ..vectors import Floats
from .labels import Labels, without_empty_columns
from .links import Links, Rows

_SMOOTHING_ROUNDS = 4
_SEED_ROWS = 3000
_CLUSTERED_ROWS = 20_000
_ROUNDS = 6
_BLOCK = 8192
# A cannot-link pushes its rows apart with this share of a must-link's pull. It rules out only one class of many.
_PUSH = 0.25
# A cluster belongs to the labels that at least this share of its labelled rows have.
_MAJORITY = 0.5
_SHRINKAGE = 0.3


def smoothed(Z: Floats, links: Links) -> Floats:
    """Each row averaged with its partners, and so with theirs, at length 1. A few wrong partners are outvoted."""
    weights = np.where(links.weights > 0, links.weights, _PUSH * links.weights)
    graph = sparse.csr_array((weights, links.pairs.T), (len(Z), len(Z)))
    graph += graph.T
    # However many cannot-links a row has, they must not outweigh the row itself.
    pushes = graph.minimum(0)
    graph = graph - pushes + pushes * (_PUSH / np.maximum(-pushes.sum(axis=1), _PUSH))[:, None]
    for _ in range(_SMOOTHING_ROUNDS):
        Z = unit_length(Z + graph @ Z)
    return Z


def spherical_k_means(S: Floats, count: int, rng: np.random.Generator) -> Rows:
    """The cluster of each row of `S`, which have length 1."""
    sample = S[rng.permutation(len(S))[:_CLUSTERED_ROWS]]
    centres = kmeans_plusplus(sample[:_SEED_ROWS], count, random_state=rng.integers(2**31), n_local_trials=3)[0]
    for _ in range(_ROUNDS):
        centres = unit_length(membership(_nearest(sample, centres), count).T @ sample)
    return _nearest(S, centres)


def membership(classes: Rows, count: int, rows: Rows | None = None, n_rows: int = 0) -> sparse.csr_array:
    """A 0/1 matrix (rows, count). If only some `rows` have a class, there are `n_rows` in all."""
    places = np.arange(len(classes)) if rows is None else rows
    return sparse.csr_array((np.ones(len(classes), np.float32), (places, classes)), (n_rows or len(classes), count))


def spread_labels(labels: Labels, clusters: sparse.csr_array) -> sparse.csr_array:
    """Rows without a label get those of their cluster. A cluster that has none is a new class."""
    owners = _owners(labels, clusters)
    classes = sparse.hstack([owners, sparse.diags_array((owners.sum(axis=1) == 0).astype(np.float32))], "csr")
    given = sparse.hstack([labels.matrix, sparse.csr_array(clusters.shape, dtype=np.float32)], "csr")
    return _tidy(given + clusters * (labels.matrix.sum(axis=1) == 0)[:, None] @ classes)


def split_labels(labels: Labels, clusters: sparse.csr_array) -> sparse.csr_array:
    """The clusters are the classes, for pairs that tell more than the labels. No class mixes two labels."""
    if labels.multilabel:
        return _tidy(sparse.hstack([labels.matrix, clusters], "csr"))
    agrees = (clusters @ _owners(labels, clusters) * labels.matrix).sum(axis=1) > 0
    strays = (labels.matrix.sum(axis=1) > 0) & ~agrees
    return _tidy(sparse.hstack([labels.matrix * strays[:, None], clusters * ~strays[:, None]], "csr"))


def class_logits(Z: Floats, classes: sparse.csr_array, points: Floats, sharpness: float) -> Floats:
    """Linear discriminant analysis of the rows `Z`, applied to `points`. At a `sharpness` of 1 it is too sure."""
    sizes, weights = classes.sum(axis=0) + np.float32(0.01), classes.sum(axis=1)
    means = classes.T @ Z / sizes[:, None]
    within = ((Z.T * weights) @ Z - (means.T * sizes) @ means) / sizes.sum()
    within += (_SHRINKAGE * within.diagonal().mean() + 1e-6) * np.eye(len(within), dtype=np.float32)
    slopes = sharpness * np.linalg.solve(within, means.T)
    logits = (points @ slopes).astype(np.float32, copy=False)
    logits += np.log(sizes) - np.vecdot(means, slopes.T) / 2
    return logits


def _nearest(S: Floats, centres: Floats) -> Rows:
    return np.concatenate([(block @ centres.T).argmax(axis=1) for block in np.split(S, range(_BLOCK, len(S), _BLOCK))])


def _owners(labels: Labels, clusters: sparse.csr_array) -> sparse.csr_array:
    """A 0/1 matrix (clusters, labels)."""
    votes = (clusters.T @ labels.matrix).tocoo()
    voters = clusters[labels.labelled].sum(axis=0)
    won = votes.data > _MAJORITY * voters[votes.row]
    return membership(votes.col[won], labels.n_classes, votes.row[won], clusters.shape[1])


def _tidy(matrix: sparse.csr_array) -> sparse.csr_array:
    matrix = sparse.csr_array(matrix, dtype=np.float32)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return without_empty_columns(matrix)
