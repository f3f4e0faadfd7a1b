"""A labelled data set with its split, on which methods are fitted and scored."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from .. import bits
from ..bits import Codes
from ..errors import InputError
from ..learn.base import Hasher
from ..learn.labels import Rows, parse_labels
from ..limits import MAX_K, whole_number
from ..model.encoder import Encoder
from ..vectors import as_table
from .ranking import Nearest, Ranking
from .scores import N_NEIGHBORS, RADIUS, RECALL_PERCENTS, Scores
from .splits import Split, checked_split, count_rows
from .yardsticks import FloatSearch

# Gives the distances from the queries in a slice to every database row.
Distances = Callable[[slice], NDArray[Any]]

_BLOCK_DISTANCES = 1 << 23


class Task:
    """Search `split.database` with `split.queries`. A row is relevant to a query when they share a label.

    Parameters
    ----------
    X : the vectors (n, D). None will do for `score_codes` and `score_distances`.
    y : labels in any form that `fit` takes.
    split : row numbers, as from `standard_split`.
    ks : the depths at which precision and recall are measured.
    unlabelled : a label that stands for "no label", besides None and NaN.
    """

    def __init__(
        self, X: Any, y: Any, split: Split, *, ks: Iterable[int] = (1, 10, 100, 1000), unlabelled: Hashable = None
    ) -> None:
        self.X = X if X is None or hasattr(X, "iloc") else as_table(X)
        self.y = y.tocsr() if hasattr(y, "tocsr") else y
        n_rows = count_rows(y if X is None else self.X)
        labels = parse_labels(y, n_rows, unlabelled).matrix
        self.split = checked_split(split, n_rows)
        self.ks = [whole_number("k", k, 1, MAX_K) for k in ks]
        self._query_labels = labels[self.split.queries]
        self._rows_by_label = labels[self.split.database].T.tocsr()
        self._answerable = self._query_labels @ np.diff(self._rows_by_label.indptr) > 0
        if not self._answerable.any():
            raise InputError(
                "No query shares a label with a database row.", hint="If the rows are sorted by class, shuffle them."
            )

    def fit(self, estimator: Any) -> Any:
        """A copy of `estimator`, fitted to the training rows and their labels."""
        model = clone(estimator, safe=False)
        model.fit(self._vectors(self.split.train), _safe_indexing(self.y, self.split.train))
        return model

    def score(self, model: Any, weighted: bool = True) -> Scores:
        """Score a fitted model, which sees no label here.

        Our own models rank as SQL search does, or by plain Hamming if not `weighted`. Any other needs `transform`.
        If it also has `distances(Q, transformed_rows)` it ranks by those; else `transform` must give codes.
        """
        queries, database = self._vectors(self.split.queries), self._vectors(self.split.database)
        while isinstance(model, Pipeline):
            if len(model) > 1:
                queries, database = model[:-1].transform(queries), model[:-1].transform(database)
            model = model[-1]
        stored = model.transform(database)
        if isinstance(model, Hasher | Encoder):
            plain = self._hamming(model.transform(queries), stored)
            if not weighted:
                return self._score(plain, plain)
            return self._score(lambda part: model.distances(_safe_indexing(queries, part), stored), plain)
        if hasattr(model, "distances"):
            return self._score(lambda part: model.distances(_safe_indexing(queries, part), stored))
        return self.score_codes(model.transform(queries), stored)

    def score_codes(self, query_codes: Any, database_codes: Any) -> Scores:
        """Score ready codes by plain Hamming distance.

        Codes are packed (uint8) or have one column a bit: booleans, 0/1, ±1, or reals whose signs are the bits.
        """
        plain = self._hamming(query_codes, database_codes)
        return self._score(plain, plain)

    def score_distances(self, distances: Any) -> Scores:
        """Score any ranking, given as distances of shape (queries, database rows)."""
        matrix = np.asarray(distances)
        _check_distances(matrix, (len(self.split.queries), len(self.split.database)), 0)
        return self._score(matrix.__getitem__)

    def _vectors(self, rows: Rows) -> Any:
        if self.X is None:
            raise InputError("This task has no vectors.", hint="Pass X, or use score_codes.")
        return _safe_indexing(self.X, rows)

    def _hamming(self, query_codes: Any, database_codes: Any) -> Distances:
        queries = _packed("query", query_codes, len(self.split.queries))
        database = _packed("database", database_codes, len(self.split.database))
        if np.shape(query_codes)[1] != np.shape(database_codes)[1]:
            raise InputError(
                f"Query codes have {np.shape(query_codes)[1]} columns and database codes {np.shape(database_codes)[1]}."
            )
        return lambda part: bits.hamming(queries[part], database)

    def _each_query(self, distances: Distances) -> Iterator[tuple[NDArray[Any], NDArray[np.bool_]]]:
        """Yield the distances and the relevance of the database rows, for each query that has a relevant row."""
        n_rows = len(self.split.database)
        step = max(1, _BLOCK_DISTANCES // n_rows)
        for start in range(0, len(self.split.queries), step):
            part = slice(start, start + step)
            relevant = (self._query_labels[part] @ self._rows_by_label).astype(bool).toarray()
            block = np.asarray(distances(part))
            _check_distances(block, relevant.shape, start)
            yield from ((block[i], relevant[i]) for i in np.flatnonzero(self._answerable[part]))

    @cached_property
    def _true_neighbors(self) -> list[tuple[Nearest, Nearest]]:
        """Each query's nearest rows by cosine: among all, and among the relevant."""
        if self.X is None:
            return []
        search = FloatSearch()
        queries, database = self._vectors(self.split.queries), search.transform(self._vectors(self.split.database))
        every_row = np.arange(len(self.split.database))
        return [
            (Nearest(cosine, every_row, N_NEIGHBORS), Nearest(cosine, np.flatnonzero(relevant), N_NEIGHBORS))
            for cosine, relevant in self._each_query(
                lambda part: search.distances(_safe_indexing(queries, part), database)
            )
        ]

    def _score(self, distances: Distances, plain: Distances | None = None) -> Scores:
        neighbors, ks = self._true_neighbors, np.array(self.ks, np.intp)
        averages, precisions, curves, recalls = [], [], [], []
        for number, (row, relevant) in enumerate(self._each_query(distances)):
            ranking = Ranking(row, relevant)
            averages.append(ranking.average_precision())
            precisions.append(ranking.precision_at(ks))
            curves.append(ranking.precision_at_recall(RECALL_PERCENTS))
            if neighbors:
                recalls.append([nearest.recall(ranking, ks) for nearest in neighbors[number]])
        overall, within_class = [self._by_k(means) for means in np.mean(recalls, axis=0)] if recalls else ({}, {})
        return Scores(
            map=float(np.mean(averages)),
            precision=self._by_k(np.mean(precisions, axis=0)),
            precision_recall=list(zip((RECALL_PERCENTS / 100).tolist(), np.mean(curves, axis=0).tolist(), strict=True)),
            radius_precision=self._radius_precision(plain) if plain else None,
            neighbor_recall=overall,
            class_neighbor_recall=within_class,
            n_queries=len(averages),
            average_precisions=list(map(float, averages)),
        )

    def _by_k(self, values: NDArray[np.float64]) -> dict[int, float]:
        return dict(zip(self.ks, values.tolist(), strict=True))

    def _radius_precision(self, plain: Distances) -> float:
        balls = (relevant[row <= RADIUS] for row, relevant in self._each_query(plain))
        return float(np.mean([ball.mean() if len(ball) else 0 for ball in balls]))


def _packed(side: str, codes: Any, n_rows: int) -> Codes:
    values = np.asarray(codes)
    if values.ndim != 2 or len(values) != n_rows or not values.size or values.dtype.kind not in "biuf":
        raise InputError(f"Expected {n_rows:,} {side} codes, one a row, got {values.dtype} of shape {values.shape}.")
    # Bytes that are all 0 or 1 give the same Hamming distances whether they are read as packed or not.
    if values.dtype == np.uint8:
        return values
    wrong = np.isnan(values) if values.dtype.kind == "f" else (values > 1) | (values < -1)
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"Row {row} of the {side} codes holds {values[row, column]}, which is no bit.",
            hint="Packed codes must be uint8.",
        )
    return bits.pack(values > 0)


def _check_distances(block: NDArray[Any], shape: tuple[int, int], first_query: int) -> None:
    if block.shape != shape or block.dtype.kind not in "iuf":
        raise InputError(f"Expected distances of shape {shape}, got {block.dtype} of shape {block.shape}.")
    if block.dtype.kind == "f" and np.isnan(block).any():
        raise InputError(f"The distances of query {first_query + np.argwhere(np.isnan(block))[0, 0]} hold NaN.")
