"""Fits what turns distances into the probabilities of `predict` and the shares of `novelty`.

Rows that the model never saw act as queries of the very functions that will serve, each with itself left out.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...layers import unit_length
from ...model.certainty import has_classifier, top_logit
from ...model.encoder import WEIGHT_PLANES, Encoder, weight_planes
from ...vectors import Floats
from ..catalog import stored, votes
from ..catalog.definition import Source
from ..client import wire
from ..client.nodes import Node, on_each
from ..client.steps import Compute, Operation, Query, atomic, run
from ..shards import coordinator
from ..store.coder import Coder, load_coder
from ..store.generations import holding
from ..store.rows import Counts
from ..store.sites import existing_site
from . import training
from .comparing import HELD_BACK, fingerprints
from .training import TrialQueries

_Numbers = NDArray[np.float64]

# Each row costs a search, so a small table tries only this share of its rows.
_TRIED_SHARE = 0.05
_FEWEST_ROWS = 30
_MOST_NOVELTY_ROWS = 300
_ROWS_AT_ONCE = 100
_QUANTILES = 41
# The weights of the nearest true distance, the hits' mean distance, the distance to the table's mean and the top logit.
# No row of an unknown class is at hand to fit them on. These did well on even the hardest of several choices of such
# classes, in text and in images.
_SIGNS, _SIGNS_WITH_LOGIT = np.array([1, 0.5, 0, 0]), np.array([1, 0.15, 0.3, -1])
# Searchers can read the mean, so it has to blend this many rows.
_ROWS_OF_A_MEAN = 100
# How firmly each weight is held to its usual value: one over the square of how far it differs from table to table.
_FIRMNESS = np.array([10.0, 10.0, 4.0, 15.0])
# The usual weights are those of tables with one label a row, and say less of others.
_FIRMNESS_OF_SEVERAL = 0.1
# A fit to a few hundred rows gains a little log-likelihood over the usual weights by chance alone. So a second fit is
# held so many times as firmly if the first gained nothing, half of that if it gained this much, and so on.
_FIRMER, _TELLING_GAIN = 4, 12


def catch_up(name: str) -> Operation[None]:
    """Calibrate the current generation if no build has, as in an index of an older format."""
    index = yield from stored.read(name, to_maintain=True)
    definition, generation = index.definition, index.current
    if definition.shard or not (generation and generation.model) or generation.settings["usual_strangeness"]:
        return
    nodes: Sequence[Node] = (yield from coordinator.shards_of(index)) or [Node()]
    sites = yield from on_each((node, existing_site(node, name)) for node in nodes)
    coder = yield from load_coder(definition, (yield from stored.read_source(definition)), generation)
    counts = training.total((yield from training.count(sites)))
    if coder.encoder and counts.rows:
        queries = yield from training.trial_queries(sites, counts, coder.encoder)
        yield from calibrate(coder, sites[0].source, queries, counts)


def calibrate(coder: Coder, source: Source, queries: TrialQueries, counts: Counts) -> Operation[None]:
    """`coder` is for a generation that can be searched from here. `source` is the table, or that of a shard."""
    scope = source.copies[0] if coder.definition.scope else None
    trial = _Trial(coder, queries, scope, counts)
    settings = dict(trial.settings)
    # A coordinator cannot read a scope or labels whose column has changed on its shards. Its searches still work.
    with suppress(InputError):
        settings |= yield from trial.novelty_settings()
        settings |= yield from trial.vote_settings()
    save = coder.sql("predict/queries.save", columns=list(settings))
    yield Query(save, (coder.generation.number, json.dumps(settings)))


class _Trial:
    def __init__(self, coder: Coder, queries: TrialQueries, scope: str | None, counts: Counts) -> None:
        assert coder.encoder
        self._coder, self._encoder, self._queries, self._scope = coder, coder.encoder, queries, scope
        self.settings = _untried_settings(coder, counts)
        self._affordable = max(_FEWEST_ROWS, int(_TRIED_SHARE * counts.rows))
        held_back = set(coder.generation.report.get(HELD_BACK, ()))
        self._is_held_back = np.array([mark in held_back for mark in fingerprints(queries.vectors)])

    def novelty_settings(self) -> Operation[dict[str, Any]]:
        coder, vectors = self._coder, self._queries.vectors
        if coder.definition.metric == "cosine" and has_classifier(self._encoder) and len(vectors) >= _ROWS_OF_A_MEAN:
            save = Query(coder.sql("predict/queries.save_mean"), (wire.reals(unit_length(vectors).mean(axis=0)),))
            yield from atomic(holding(coder, run(save)))
        held_back_first = np.argsort(~self._is_held_back, kind="stable")
        count = self._is_held_back.sum() if self._is_held_back.sum() >= _FEWEST_ROWS else len(held_back_first)
        found = yield from self._ask(
            "trial_strangeness", held_back_first[: min(count, self._affordable, _MOST_NOVELTY_ROWS)]
        )
        vectors = self._queries.vectors[[row for row, _ in found]]
        return _usual_strangeness(self._encoder, vectors, [distances for _, (distances,) in found])

    def vote_settings(self) -> Operation[dict[str, Any]]:
        labels = self._queries.labels
        is_labelled = np.array([bool(own) for own in labels])
        # Which rows a given model was trained on is not known.
        may_be_seen = bool((is_labelled & self._is_held_back).sum() < min(_FEWEST_ROWS, is_labelled.sum()))
        rows = np.flatnonzero(is_labelled & (self._is_held_back | may_be_seen))[: self._affordable]
        if not (found := (yield from self._ask("trial_evidence", rows))):
            return {}
        share, remoteness = np.array([columns for _, (_, *columns) in found]).T
        evidence = np.column_stack([np.ones(len(found)), np.log(share), share - 1, share * remoteness])
        is_right = np.array([label in (labels[row] or ()) for row, (label, *_) in found])
        may_flatter = may_be_seen and self._encoder.supervised
        has_several = any(len(labels[row] or ()) > 1 for row in rows)
        firmness = _FIRMNESS * (_FIRMNESS_OF_SEVERAL if has_several else 1)
        weights = yield Compute(lambda: vote_weights(evidence, is_right, firmness, may_flatter))
        return {"vote_weights": weights.tolist()}

    def _ask(self, statement: str, rows: Any) -> Operation[list[tuple[int, Sequence[Any]]]]:
        """What the statement gives for `rows`, each result with the number of its row."""
        found = []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = rows[start : start + _ROWS_AT_ONCE]
            query = Query(self._coder.sql(f"predict/queries.{statement}"), self._parameters(part))
            answers = yield from atomic(run(query), row_security="on", plan_cache_mode="force_generic_plan", jit="off")
            found += [(part[place - 1], columns) for place, *columns in answers]
        return found

    def _parameters(self, rows: Any) -> tuple[Any, ...]:
        encoder, (keys, vectors, _, scopes) = self._encoder, self._queries
        codes, weights = encoder.queries(vectors[rows])
        return (
            self._coder.generation.number,
            json.dumps(self.settings),
            [keys[row] for row in rows],
            wire.bit_strings(codes, encoder.n_bits),
            wire.bit_strings(weight_planes(weights), WEIGHT_PLANES * encoder.n_bits),
            [scopes[row] if self._scope else None for row in rows],
            wire.reals(vectors[rows].ravel()),
            self._scope,
        )


def _untried_settings(coder: Coder, counts: Counts) -> dict[str, Any]:
    """The depth comes in coarse steps, since searchers can read it."""
    enough = (depth for depth in votes.DEPTHS if depth * counts.labelled >= votes.USUAL * counts.rows)
    parameters = (coder.generation.recipe or {}).get("parameters") or {}
    return {"vote_depth": next(enough, votes.DEPTHS[-1]), "blank_label": parameters.get("unlabelled")}


def _usual_strangeness(encoder: Encoder, vectors: Floats, distances: list[Any]) -> dict[str, Any]:
    """Each sign of strangeness counts in units of its spread, which a few far rows must not set."""
    classifies = has_classifier(encoder)
    logits = top_logit(encoder, vectors) if classifies else np.zeros(len(vectors))
    signs = np.column_stack([np.array([found or [None] * 3 for found in distances], np.float64), logits])
    signs = signs[np.isfinite(signs).all(axis=1)]
    if not len(signs):
        return {}
    spreads = np.ptp(np.percentile(signs, [10, 90], axis=0), axis=0)
    spreads = np.where(spreads > 0, spreads, np.abs(signs).max(axis=0))
    weights = (_SIGNS_WITH_LOGIT if classifies else _SIGNS) / np.where(spreads > 0, spreads, 1)
    quantiles = np.quantile(signs @ weights, np.linspace(0, 1, _QUANTILES))
    return {"strangeness_weights": weights.tolist(), "usual_strangeness": quantiles.tolist()}


def vote_weights(evidence: _Numbers, is_right: NDArray[np.bool_], firmness: _Numbers, may_flatter: bool) -> _Numbers:
    """Logistic regression, drawn towards the usual weights, so that a few rows do no harm.

    A model is too often right about rows that it was trained on. So rows that `may_flatter` it can only make it
    less sure.
    """
    from scipy.special import expit, log_expit

    usual, signed = np.array(votes.USUAL_WEIGHTS), evidence * np.where(is_right, 1, -1)[:, None]
    weights = _by_newton(evidence, is_right, usual, firmness)
    gain = max(0, np.sum(log_expit(signed @ weights) - log_expit(signed @ usual)))
    weights = _by_newton(evidence, is_right, usual, firmness * _FIRMER / (1 + gain / _TELLING_GAIN))
    is_surer = np.sum(expit(evidence @ weights) ** 2) > np.sum(expit(evidence @ usual) ** 2)
    return usual if may_flatter and is_surer else weights


def _by_newton(evidence: _Numbers, is_right: NDArray[np.bool_], usual: _Numbers, firmness: _Numbers) -> _Numbers:
    from scipy.special import expit

    weights = usual.copy()
    for _ in range(30):
        chances = expit(evidence @ weights)
        slope = evidence.T @ (chances - is_right) + firmness * (weights - usual)
        step = np.linalg.solve((evidence.T * (chances * (1 - chances))) @ evidence + np.diag(firmness), slope)
        weights -= step / max(1, 2 * np.abs(step).max())
    return weights
