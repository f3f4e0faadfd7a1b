"""Tries a rebuild's model against the serving one, on the training sample, before any code is written.

Both rank the same rows for the same queries, and are judged by today's labels and pairs, or by the true distances.
"""

import logging
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ... import bits
from ...errors import RebuildRejected
from ...layers import unit_length
from ...model.encoder import Encoder
from ...vectors import Floats
from ..catalog.definition import Definition
from ..catalog.stored import Stored
from ..client.nodes import on_each
from ..client.steps import Operation
from ..layouts import Ints
from ..store import health
from ..store.models import DamagedModelError, describe, load_encoder
from ..store.sites import Site

log = logging.getLogger("dvcsh_pg")

# The key under which a generation's report has the `fingerprints` of the rows that its model was not trained on.
HELD_BACK = "held_back"
# And the key of what its training found in the relation of pairs.
PAIR_COUNTS = "pair_counts"
RANKED_ROWS = 4000

_K = 10
# True neighbours count if they are among this many, which is the least that a search reranks.
_CANDIDATES = 20
# The share of the serving model's score that a new one may lose. A caller who names a method has reasons other than
# the score, and may lose most. So has one who gives a trained model, but that may also be the wrong file.
_TOLERATED, _TOLERATED_IF_GIVEN, _MOST_TOLERATED = 0.05, 0.25, 0.5
_STANDARD_ERRORS = 3
_ENOUGH_QUERIES = 20

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Serving:
    """The model that a rebuild would replace."""

    definition: Definition
    encoder: Encoder
    # Of its generation.
    report: dict[str, Any]
    # Whether the caller chose the new model, and whether they want it however it compares.
    chosen: bool
    force: bool

    def has(self, encoder: Encoder) -> bool:
        return describe(encoder) == describe(self.encoder)


def serving(index: Stored, sites: Sequence[Site], *, chosen: bool, force: bool) -> Operation[Serving | None]:
    """None if the index has no model, or a damaged one, which any other is better than."""
    states = yield from on_each((site.node, health.check(site.definition)) for site in sites)
    if index.current and all(state.fault != "model" for state in states):
        with suppress(DamagedModelError):
            if encoder := (yield from load_encoder(index.definition, index.current)):
                return Serving(index.definition, encoder, index.current.report, chosen, force)
    return None


def fingerprints(vectors: Floats) -> list[int]:
    """These go by the vector, since a table that is loaded again may give its rows other keys."""
    return [crc32(vector.tobytes()) for vector in vectors]


class _Scores(NamedTuple):
    """From 0 to 1 for each query: the serving model's, and the new one's."""

    old: Floats
    new: Floats

    def of(self, queries: Mask) -> "_Scores":
        return _Scores(self.old[queries], self.new[queries])

    def lose_more_than(self, share: float) -> bool:
        """Beyond doubt. One more unit of variance keeps a few queries that happen to agree from looking certain."""
        losses, count = self.old - self.new, len(self.old)
        if not count:
            return False
        error = (count * losses.var() + 1) ** 0.5 / count
        return bool(losses.mean() - _STANDARD_ERRORS * error > share * self.old.mean())


@dataclass(frozen=True)
class Comparison:
    """Rows of the sample, in an order that favours no label. They are both the queries and the rows to find."""

    serving: Serving
    vectors: Floats
    labels: list[frozenset[str]]
    scopes: Ints
    # Which rows the new model is not trained on.
    held: Mask
    # The must-links among the rows, if those are what the models are judged by.
    pairs: Ints | None = None

    @classmethod
    def draw(
        cls, serving: Serving, X: Floats, labels: list[Any], scopes: list[str | None], held_back: Ints
    ) -> "Comparison":
        """The held-back rows, and then those that say most about them: labelled rows of their scopes."""
        held, numbers = np.isin(np.arange(len(X)), held_back), np.array(_numbered(scopes))
        elsewhere, unlabelled = ~np.isin(numbers, numbers[held]), np.array([not label for label in labels])
        rows = np.lexsort((np.random.default_rng(0).random(len(X)), unlabelled, elsewhere, ~held))[:RANKED_ROWS]
        return cls(serving, X[rows], [labels[row] or frozenset() for row in rows], numbers[rows], held[rows])

    @classmethod
    def of_pairs(
        cls, serving: Serving, X: Floats, pairs: Ints, scopes: list[str | None], held_back: Ints
    ) -> "Comparison":
        """The held-back rows, the rows of as many other pairs, the held-back rows' partners, and then any."""
        rng, held = np.random.default_rng(0), np.isin(np.arange(len(X)), held_back)
        touches_held = held[pairs].any(axis=1)
        groups = rng.permutation(pairs[~touches_held])[: len(held_back) // 2], pairs[touches_held]
        is_not_in = [~np.isin(np.arange(len(X)), group) for group in groups]
        rows = np.lexsort((rng.random(len(X)), *is_not_in[::-1], ~held))[:RANKED_ROWS]
        places = np.full(len(X), -1)
        places[rows] = np.arange(len(rows))
        among = places[pairs][(places[pairs] >= 0).all(axis=1)]
        return cls(serving, X[rows], [], np.array(_numbered(scopes))[rows], held[rows], among)

    def judge(self, encoder: Encoder, recipe: dict[str, Any] | None) -> None:
        """Raise if `encoder` is clearly worse, and warn of a loss that the caller has asked for.

        `recipe` is None for a model that came trained.
        """
        serving = self.serving
        if serving.has(encoder):
            return
        no_label = {recipe and recipe["parameters"].get("unlabelled")}
        rows = replace(self, labels=[label - no_label for label in self.labels])
        # A model is judged by what it is made for, and also by the labels if it gives those up.
        for by_labels in {encoder.supervised, encoder.supervised or serving.encoder.supervised}:
            if self.pairs is not None and not by_labels:
                continue
            tolerated = _TOLERATED
            if serving.chosen:
                tolerated = _MOST_TOLERATED if recipe or by_labels != encoder.supervised else _TOLERATED_IF_GIVEN
            _Contest(rows, encoder, bool(recipe), by_labels).decide(tolerated)

    def share_a_label(self, queries: Ints) -> Mask:
        from scipy import sparse

        columns = _numbered(name for label in self.labels for name in label)
        ends = np.cumsum([0, *map(len, self.labels)])
        members = sparse.csr_array((np.ones(len(columns), bool), columns, ends), (len(self.labels), len(columns) + 1))
        return (members[queries] @ members.T).toarray()

    def are_paired(self, queries: Ints) -> Mask:
        """For a query that the new model is trained on, only the pairs that it is trained on count."""
        assert self.pairs is not None
        paired = np.zeros((len(self.held),) * 2, bool)
        paired[*self.pairs.T] = paired[*self.pairs.T[::-1]] = True
        return paired[queries] & (self.held[queries, None] | ~self.held)

    def true_order(self, queries: Ints) -> NDArray[np.float64]:
        """For each query and each row, a number that rises with their true distance."""
        metric = self.serving.definition.metric
        rows = (unit_length(self.vectors) if metric == "cosine" else self.vectors).astype(np.float64)
        return (np.vecdot(rows, rows) / 2 if metric == "l2" else 0) - rows[queries] @ rows.T


@dataclass(frozen=True)
class _Contest:
    """The two models on one measure: label precision, the rank of partners, or recall of the true neighbours."""

    rows: Comparison
    encoder: Encoder
    trained_here: bool
    by_labels: bool

    def decide(self, tolerated: float) -> None:
        serving = self.rows.serving
        name, old_bits = serving.definition.schema, serving.encoder.n_bits
        if not (loss := self._loss(old_bits, _TOLERATED)):
            return
        # Fewer bits are always asked for, so they only have to match as many of the serving model's.
        n_bits = min(self.encoder.n_bits, old_bits)
        if (n_bits, tolerated) == (old_bits, _TOLERATED) or self._loss(n_bits, tolerated):
            raise RebuildRejected(
                f"The new model is clearly worse than the one that index {name} has, which serves on.",
                detail=loss,
                hint=f"Check {'the model' if serving.chosen else 'what has changed in the vectors and labels'}. "
                "To use the new model anyway, rebuild with force=True, or --force.",
            )
        log.warning("The model that you asked for is worse than the one that index %s had. %s", name, loss)

    def _loss(self, old_bits: int, tolerated: float) -> str | None:
        """The figures, if the new model loses more than is `tolerated` against the serving one's first `old_bits`."""
        queries, scores = self._scores(np.flatnonzero(self.rows.held), old_bits)
        if not (scores.lose_more_than(tolerated) and self._loses_fairly(queries, scores, old_bits, tolerated)):
            return None
        measure = "label precision" if self.by_labels else "recall of true neighbours"
        measure = measure if self.rows.pairs is None else "score for ranking paired rows"
        old, new = (side.mean() for side in scores)
        return f"On {len(queries)} held-back rows its {measure} is {new:.2f}, against {old:.2f}."

    def _loses_fairly(self, queries: Ints, scores: _Scores, old_bits: int, tolerated: float) -> bool:
        """The serving model may just remember the `queries`. So a loss must also show where it has no such edge."""
        rows = self.rows
        new_to_both = np.isin(fingerprints(rows.vectors[queries]), rows.serving.report.get(HELD_BACK, []))
        if scores.of(new_to_both).lose_more_than(tolerated):
            return True
        if self.trained_here:
            trained_on = np.flatnonzero(~rows.held)[: rows.held.sum()]
            return self._scores(trained_on, old_bits)[1].lose_more_than(tolerated)
        # Nobody knows what a given model has seen. Without a fair test, only a collapse counts.
        return new_to_both.sum() < _ENOUGH_QUERIES and scores.lose_more_than(_MOST_TOLERATED)

    def _scores(self, queries: Ints, old_bits: int) -> tuple[Ints, _Scores]:
        """The `queries` that have a row to find, and how well each model does on them."""
        rows = self.rows
        allowed = rows.scopes[queries, None] == rows.scopes
        allowed[np.arange(len(queries)), queries] = False
        if rows.pairs is not None:
            wanted = allowed & rows.are_paired(queries)
        elif self.by_labels:
            allowed &= [bool(label) for label in rows.labels]
            wanted = allowed & rows.share_a_label(queries)
        else:
            wanted = _first(rows.true_order(queries), allowed, _K)
        counts = np.minimum(wanted.sum(axis=1), _K)
        queries, allowed, wanted, counts = (values[counts > 0] for values in (queries, allowed, wanted, counts))

        def score(model: Encoder, n_bits: int) -> Floats:
            codes, weights = model.queries(rows.vectors[queries])
            weights[:, n_bits:] = 0
            distances = bits.weighted_hamming(codes, model.transform(rows.vectors), weights)
            if rows.pairs is not None:
                return _rank_scores(distances, allowed, wanted)
            found = _first(distances, allowed, counts if self.by_labels else _CANDIDATES)
            return (found & wanted).sum(axis=1) / counts

        return queries, _Scores(score(rows.serving.encoder, old_bits), score(self.encoder, self.encoder.n_bits))


def _first(distances: NDArray[Any], allowed: Mask, counts: Ints | int) -> Mask:
    """Each query's nearest `counts` rows, of those that are `allowed`."""
    most = min(_CANDIDATES, distances.shape[1])
    distances = np.where(allowed, distances, np.inf)
    nearest = np.argpartition(distances, most - 1, axis=1)[:, :most]
    ranks = np.take_along_axis(distances, nearest, axis=1).argsort(axis=1).argsort(axis=1)
    chosen = np.zeros_like(allowed)
    np.put_along_axis(chosen, nearest, ranks < np.reshape(counts, (-1, 1)), axis=1)
    return chosen & allowed


def _rank_scores(distances: NDArray[Any], allowed: Mask, wanted: Mask) -> Floats:
    """Each query's mean over the rows `wanted`: 1 for the first place and 0 for the last, on a logarithmic scale.

    A row's partner may be any one of a large class, so it is seldom among the first ten even under a good model.
    """
    scores = np.empty(len(distances), np.float32)
    for query, own in enumerate(distances):
        rivals = np.sort(own[allowed[query] & ~wanted[query]])
        ahead = np.searchsorted(rivals, own[wanted[query]], side="right")
        scores[query] = 1 - np.log1p(ahead).mean() / np.log(len(rivals) + 2)
    return scores


def _numbered(values: Iterable[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]
