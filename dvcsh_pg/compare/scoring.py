"""The true neighbours of the queries, and how well an index's answers do against them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import pairwise_distances

from ..vectors import Floats

Doubles = NDArray[np.float64]

# A row this near to the last true neighbour ties with it, as far as float32 can tell.
_TIE = 1e-6


class Row(NamedTuple):
    key: str
    vector: Floats
    labels: frozenset[str]


class Scores(NamedTuple):
    """One value for each query. Precision is NaN where no hit has a label."""

    recall: Doubles
    precision: Doubles
    # The share of all hits that have a label.
    labelled: float


class Judge:
    """Sees every row but the queries, and keeps each query's `k` least distances."""

    def __init__(self, queries: Sequence[Row], metric: str, k: int) -> None:
        self._queries, self._metric, self._k = queries, metric, k
        self._vectors = np.array([query.vector for query in queries])
        self._least = np.full((len(queries), k), np.inf)

    def see(self, vectors: Floats) -> None:
        self._least = self._least_with(self._distances(self._vectors, vectors))

    def scores(self, answers: Sequence[Sequence[str]], rows: Mapping[str, Row], finds_queries: bool) -> Scores:
        """`finds_queries` says that the index holds the query rows too, so that they can be each other's neighbours."""
        least = self._least
        if finds_queries:
            between = self._distances(self._vectors, self._vectors)
            np.fill_diagonal(between, np.inf)
            least = self._least_with(between)
        recall, precision, labelled = [], [], 0
        for query, keys, last in zip(self._queries, answers, least.max(axis=1), strict=True):
            hits = [rows[key] for key in keys if key in rows]
            distances = (
                self._distances(query.vector[None], np.array([hit.vector for hit in hits])) if hits else np.empty(0)
            )
            # A row that came after the copy was made cannot be judged, and gets the benefit of the doubt.
            near = np.sum(distances <= last + _TIE * max(abs(last), self._metric == "cosine")) + len(keys) - len(hits)
            recall.append(near / self._k)
            # A place that the index left empty counts as wrong.
            judged = [bool(hit.labels & query.labels) for hit in hits if hit.labels]
            labelled += len(judged)
            judged += [False] * (self._k - len(keys))
            precision.append(np.mean(judged) if judged else np.nan)
        return Scores(np.array(recall), np.array(precision), labelled / max(1, sum(map(len, answers))))

    def _least_with(self, distances: Doubles) -> Doubles:
        return np.partition(np.hstack([self._least, distances]), self._k - 1, axis=1)[:, : self._k]

    def _distances(self, queries: Floats, vectors: Floats) -> Doubles:
        a, b = queries.astype(np.float64), vectors.astype(np.float64)
        return -a @ b.T if self._metric == "ip" else pairwise_distances(a, b, metric=self._metric)


def clearly_differ(a: Doubles, b: Doubles) -> bool:
    """Whether the mean scores of the same queries are half a point and two standard errors apart."""
    differences = (a - b)[~np.isnan(a - b)]
    return len(differences) > 1 and abs(differences.mean()) > max(
        0.005, 2 * differences.std() / len(differences) ** 0.5
    )
