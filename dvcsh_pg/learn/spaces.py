"""Learns the map of a query space from examples: queries, each with a row that it should find.

The start is ridge regression or CCA, or for queries of the table's own width perhaps the query plus a correction.
Then a linear map and a hidden layer learn to score each example's row above random rows, by a softmax in the table's
metric. Queries that neither step sees choose the start, and how far to train.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..layers import unit_length
from ..limits import MAX_DIMENSIONS
from ..model.query_map import QueryMap
from ..vectors import Floats
from .adam import Adam
from .linalg import principal_axes

Ints = NDArray[np.integer[Any]]

_MAX_AXES = 1024
_ROWS_FOR_AXES = 20_000
_HIDDEN_UNITS = 512
# Ridge penalties, against the summed squares of a typical input.
_PENALTIES = (1e-5, 1e-3, 1e-2, 0.1, 1.0, 10.0)
# The outputs of CCA have no length of their own. They get this share of a row's.
_CCA_PENALTIES, _CCA_POWERS, _CCA_LENGTH = (0.1, 1.0), (1, 2, 4), 0.5
_CHECKED_QUERIES, _CHECKED_ROWS, _CHECKS = 1000, 4096, 5
_EPOCHS, _BATCHES_AN_EPOCH = 3.5, 64
_LEAST_BATCH, _MOST_BATCH, _LEAST_STEPS = 64, 512, 100
# More rivals for each example raised the hit rate more than further steps or hidden units did.
_RIVALS = 4096
# Training takes no more steps than fit this many multiplications.
_MOST_PRODUCTS = 9e11
# The noise on the inputs and the rate of learning, where the start explains nothing. They shrink with what it leaves.
_NOISE, _RATE = 0.65, 0.22
# A smaller batch learns at a lower rate, down to this share.
_LEAST_RATE_SHARE = 0.25
# The scale of the scores is learned as a logarithm, this many times as fast as a weight.
_SCALE_SPEED = 10
# A row has to beat its rivals by this, in units of the spread of random scores. That works against overfitting, and
# keeps mapped queries nearer to the rows, where the index finds their neighbours sooner.
_MARGIN = 0.5
_ATTEMPTS = 3
# A vector counts as no farther from the middle than this many times the usual one.
_FARTHEST = 10
# A query with more than this many examples, and this share of them all, is never held back.
_RARE_EXAMPLES, _RARE_SHARE = 5, 0.001


@dataclass(frozen=True)
class Examples:
    """Example i says that `queries[asked[i]]` should find `rows[found[i]]`. It was given `counts[i]` times.

    `rivals` are the places in `rows` of an even sample of the table.
    """

    queries: Floats
    rows: Floats
    rivals: Ints
    asked: Ints
    found: Ints
    weights: NDArray[np.float64]
    counts: Ints

    def take(self, chosen: Any) -> "Examples":
        return replace(self, **{name: getattr(self, name)[chosen] for name in ("asked", "found", "weights", "counts")})

    def split(self, most: int, rng: np.random.Generator) -> tuple["Examples", "Examples"]:
        """Those to learn from, and those of up to `most` other queries: at most a tenth, and no frequent one."""
        counts = np.bincount(self.asked, self.counts)
        rare = np.flatnonzero((counts > 0) & (counts <= max(_RARE_EXAMPLES, _RARE_SHARE * counts.sum())))
        held_back = np.isin(self.asked, rng.permutation(rare)[: min(most, len(rare) // 10)])
        return self.take(~held_back), self.take(held_back)

    def for_choosing(self, most: int, rng: np.random.Generator) -> tuple["Examples", "Examples"]:
        """Those to learn from, and from 1 to `most` others by which to choose settings."""
        count, (kept, aside) = len(self.asked), self.split(most, rng)
        if len(aside.asked) < min(count / 20, most / 10):
            # There are only frequent queries, such as the names of classes. Other rows of the same have to do.
            is_aside = rng.permutation(count) < np.clip(count // 10, 1, most)
            kept, aside = self.take(~is_aside), self.take(is_aside)
        return kept, aside.take(rng.permutation(len(aside.asked))[:most])


def fit_map(examples: Examples, metric: str, rng: np.random.Generator) -> QueryMap:
    training, checking = examples.for_choosing(_CHECKED_QUERIES, rng)
    rows = _Rows(examples, metric, rng)
    judge = _Judge(rows, checking, rng)
    # Where a query's length tells nothing, it should not change the result either. The first of equals wins.
    starts = (start for normalizes in (True, False) for start in _starts(training, rows, normalizes, rng))
    start = max(starts, key=lambda start: judge.merit(start) * (1 + 0.01 * start.inputs.normalizes))
    return _improved(start, training, rows, judge, rng).as_map(rows)


def _middle_and_spread(vectors: Floats) -> tuple[Floats, float]:
    """The mean and the usual distance from it, whatever a few wild vectors do."""
    wide = vectors[:: 1 + len(vectors) // 2000].astype(np.float64)
    distances = np.linalg.norm(wide - np.median(wide[:1000], axis=0), axis=1)
    middle = wide[distances <= _FARTHEST * np.quantile(distances, 0.9)].mean(axis=0)
    return middle.astype(np.float32), float(np.median(np.linalg.norm(wide - middle, axis=1))) or 1.0


def _standardised(vectors: Floats, middle: Floats, spread: float, normalizes: bool) -> Floats:
    result = np.empty_like(vectors)
    for start in range(0, len(vectors), 2048):
        part = vectors[start : start + 2048]
        wide = (unit_length(part) if normalizes else part).astype(np.float64) - middle
        result[start : start + 2048] = wide / np.maximum(spread, np.linalg.norm(wide, axis=1)[:, None] / _FARTHEST)
    return result


class _Rows:
    """The rows, centred and scaled, which changes no ranking. A row scores ⟨aim, point⟩ - its handicap."""

    def __init__(self, examples: Examples, metric: str, rng: np.random.Generator) -> None:
        self.rivals, self.by_distance, is_cosine = examples.rivals, metric == "l2", metric == "cosine"
        sample = examples.rows[self.rivals[:_ROWS_FOR_AXES]]
        sample = unit_length(sample) if is_cosine else sample
        self.middle, self.spread = _middle_and_spread(sample)
        self.length = float(np.median(np.linalg.norm(sample.astype(np.float64), axis=1))) or 1.0
        self.points = _standardised(examples.rows, self.middle, self.spread, is_cosine)
        self.axes, self.variances = principal_axes(self.points[self.draw(_ROWS_FOR_AXES, rng)], _MAX_AXES, rng)
        self.handicaps = np.vecdot(self.points, self.points) / 2 * self.by_distance

    def aims(self, outputs: Floats) -> Floats:
        """But for the Euclidean distance, only the direction of a mapped query counts."""
        return outputs if self.by_distance else unit_length(outputs)

    def scores(self, aims: Floats, own: Ints, rivals: Ints) -> tuple[Floats, Floats]:
        """Each aim's score for its `own` row, and for all `rivals`."""
        scores = aims @ self.points[rivals].T
        if self.by_distance:
            scores -= self.handicaps[rivals]
        places = rivals.searchsorted(own).clip(max=len(rivals) - 1)
        is_rival = rivals[places] == own
        scores[is_rival, places[is_rival]] = -np.inf
        return np.vecdot(aims, self.points[own]) - self.handicaps[own], scores

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        return np.sort(rng.choice(self.rivals, min(count, len(self.rivals)), replace=False))


class _Inputs:
    """The queries on their principal axes, with variances that are more even and about 1."""

    def __init__(self, examples: Examples, normalizes: bool, rng: np.random.Generator) -> None:
        self.normalizes, self._queries = normalizes, examples.queries
        sample = self.plain(rng.permutation(np.unique(examples.asked))[:_ROWS_FOR_AXES])
        self.middle, self.spread = _middle_and_spread(sample)
        axes, variances = principal_axes(_standardised(sample, self.middle, self.spread, False), _MAX_AXES, rng)
        variances = variances + 0.01 * variances.mean() + 1e-12
        self.axes = (axes * variances**-0.25 / np.sqrt(variances).mean() ** 0.5).astype(np.float32)

    def plain(self, asked: Ints) -> Floats:
        return unit_length(self._queries[asked]) if self.normalizes else self._queries[asked]

    def __call__(self, asked: Ints) -> Floats:
        return _standardised(self._queries[asked], self.middle, self.spread, self.normalizes) @ self.axes

    def folded(self, weights: Floats, bias: Floats) -> tuple[Floats, Floats]:
        """A layer on these inputs as one on the queries."""
        weights = self.axes @ weights / self.spread
        return weights, bias - self.middle @ weights


class _Network(NamedTuple):
    """For inputs z, the output is `kept` times the query, plus z·linear + bias + relu(z·inner + inner_bias)·outer."""

    inputs: _Inputs
    kept: float
    linear: Floats
    bias: Floats
    inner: Floats
    inner_bias: Floats
    outer: Floats

    @classmethod
    def affine(cls, inputs: _Inputs, kept: float, linear: Floats, bias: Floats) -> "_Network":
        empty = (np.zeros(shape, np.float32) for shape in ((len(linear), 0), 0, (0, len(bias))))
        return cls(inputs, kept, linear, bias, *empty)

    def run(self, asked: Ints, z: Floats) -> tuple[Floats, Floats]:
        """The hidden units and the output."""
        hidden = np.maximum(z @ self.inner + self.inner_bias, 0)
        output = z @ self.linear + self.bias + hidden @ self.outer
        return hidden, output + self.kept * self.inputs.plain(asked) if self.kept else output

    def as_map(self, rows: _Rows) -> QueryMap:
        linear, bias = self.inputs.folded(self.linear, self.bias)
        if self.kept:
            linear[np.diag_indices_from(linear)] += self.kept
        # The index's model codes a mapped query as it does a row, so it should be about as long.
        some = np.arange(min(1000, len(self.inputs._queries)))
        usual = float(np.median(np.linalg.norm(self.run(some, self.inputs(some))[1], axis=1))) or 1.0
        factor, shift = (rows.spread, rows.middle) if rows.by_distance else (rows.length / usual, 0)
        layers = [self.inputs.folded(self.inner, self.inner_bias)] if len(self.outer) else []
        layers.append((np.vstack([linear, self.outer]) * factor, bias * factor + shift))
        arrays = [(np.ascontiguousarray(weights.T, np.float32), own.astype(np.float32)) for weights, own in layers]
        return QueryMap(self.inputs.normalizes, arrays)


class _Plan(NamedTuple):
    units: int
    batch: int
    steps: int
    margin: float


class _Judge:
    """Scores networks on examples that they have not learned from."""

    def __init__(self, rows: _Rows, examples: Examples, rng: np.random.Generator) -> None:
        self._rows, self._examples, self._rivals = rows, examples, rows.draw(_CHECKED_ROWS, rng)
        self._inputs: dict[_Inputs, Floats] = {}

    def merit(self, network: _Network) -> float:
        """The discounted gain of the examples' rows. A rival that ties counts as ahead."""
        own, scores = self._scores(network)
        return float(np.mean(1 / np.log2(2 + np.count_nonzero(~(scores < own[:, None]), axis=1))))

    def unexplained(self, network: _Network) -> float:
        """From 0 to 1: how much of the rows' spread the outputs leave, at their best scale."""
        outputs, points = (
            x - x.mean(axis=0) for x in (self._outputs(network), self._rows.points[self._examples.found])
        )
        cosine = float(np.vdot(unit_length(outputs.ravel()), unit_length(points.ravel())))
        return max(1 - cosine**2, 0.0025) ** 0.5

    def scale(self, network: _Network) -> float:
        """The factor on the scores with the least loss."""
        own, scores = self._scores(network)
        margins = np.column_stack([np.zeros_like(own), scores - own[:, None]])[:256]
        best = margins.max(axis=1, keepdims=True)

        def loss(scale: float) -> float:
            return float(np.mean(scale * best[:, 0] + np.log(_exp(scale * (margins - best)).sum(axis=1))))

        return min((2.0**power for power in range(-2, 13)), key=loss)

    def _outputs(self, network: _Network) -> Floats:
        if network.inputs not in self._inputs:
            self._inputs[network.inputs] = network.inputs(self._examples.asked)
        return network.run(self._examples.asked, self._inputs[network.inputs])[1]

    def _scores(self, network: _Network) -> tuple[Floats, Floats]:
        return self._rows.scores(self._rows.aims(self._outputs(network)), self._examples.found, self._rivals)


def _starts(examples: Examples, rows: _Rows, normalizes: bool, rng: np.random.Generator) -> Iterator[_Network]:
    """Ridge regressions of the rows, and for queries of their width, of what the query itself lacks."""
    inputs, width = _Inputs(examples, normalizes, rng), rows.points.shape[1]
    shares = (examples.weights / examples.weights.sum()).astype(np.float32)
    # Each query is scaled to be as long as a row, unless distances count.
    length = float(np.linalg.norm(inputs.middle.astype(np.float64))) ** 2 + inputs.spread**2
    scales = [(1 if rows.by_distance and not normalizes else rows.length / length**0.5) / rows.spread]
    keeps = [*(scales if examples.queries.shape[1] == width else []), 0.0]
    # The sums of products of the inputs and a constant: with themselves, and with the targets for each of `keeps`.
    gram = np.zeros((inputs.axes.shape[1] + 1,) * 2)
    crosses: list[Any] = [0.0] * len(keeps)
    origin = -rows.middle / rows.spread
    for start in range(0, len(shares), 4096):
        part = examples.take(slice(start, start + 4096))
        z = np.column_stack([inputs(part.asked), np.ones(len(part.asked), np.float32)])
        weighted = z.T * shares[start : start + 4096]
        gram += weighted @ z
        for place, kept in enumerate(keeps):
            targets = rows.points[part.found]
            if kept:
                targets = targets - (kept * inputs.plain(part.asked) + origin).clip(-_FARTHEST, _FARTHEST)
            crosses[place] += weighted @ targets
    variances, axes = np.linalg.eigh(gram)
    for kept, cross in zip(keeps, crosses, strict=True):
        turned = axes.T @ cross
        for penalty in (*([np.inf] if kept else []), *_PENALTIES):
            solved = (axes @ (turned / (variances + penalty)[:, None])).astype(np.float32)
            linear, bias = solved[:-1], solved[-1] + origin * bool(kept)
            yield from _with_other_origin(_Network.affine(inputs, kept, linear, bias), rows)
    for linear in _correlated(gram[:-1, :-1], crosses[-1][:-1], rows):
        yield from _with_other_origin(
            _Network.affine(inputs, 0.0, linear, -gram[-1, :-1].astype(np.float32) @ linear), rows
        )


def _with_other_origin(network: _Network, rows: _Rows) -> tuple[_Network, _Network]:
    """An output can aim at the expected row, or in the direction in which that stands out from the others."""
    shift = rows.middle / rows.spread * (-1 if rows.by_distance else 1)
    return network._replace(bias=network.bias + shift), network


def _correlated(gram: Any, cross: Any, rows: _Rows) -> Iterator[Floats]:
    """Linear maps by regularised CCA, which copes better with few examples. Weak correlations are played down."""
    variances, axes = np.linalg.eigh(gram)
    for penalty in _CCA_PENALTIES:
        left = axes / np.sqrt(variances.clip(0) + penalty)
        right = rows.axes / np.sqrt(rows.variances + penalty * rows.variances.mean() + 1e-12)
        u, correlations, vt = np.linalg.svd(np.float32(left.T @ cross @ right), full_matrices=False)
        for power in _CCA_POWERS:
            linear = (left @ u * (correlations / (correlations[0] or 1)) ** power) @ (vt @ right.T)
            yield (linear * _CCA_LENGTH / (np.sqrt(np.vdot(linear, gram @ linear)) or 1)).astype(np.float32)


def _improved(start: _Network, examples: Examples, rows: _Rows, judge: _Judge, rng: np.random.Generator) -> _Network:
    """Train, and while that gains and there is time, again: for longer, or with a wider margin if it has overfitted."""
    (inputs, width), count = start.linear.shape, len(examples.asked)
    # pgvector has to hold the query and the hidden units as one vector.
    units = min(_HIDDEN_UNITS, count // 8, MAX_DIMENSIONS - examples.queries.shape[1])
    batch = int(np.clip(count // _BATCHES_AN_EPOCH, _LEAST_BATCH, _MOST_BATCH))
    products = batch * (2 * min(_RIVALS, len(rows.rivals)) * width + 3 * (inputs * (width + units) + units * width))
    steps_left = max(_LEAST_STEPS, int(_MOST_PRODUCTS / products))
    plan = _Plan(units, batch, int(np.clip(_EPOCHS * count / batch, _LEAST_STEPS, steps_left)), _MARGIN)
    best, best_merit = start, judge.merit(start)
    for attempt in range(_ATTEMPTS):
        networks = list(_trained(start, plan, examples, rows, judge, rng))
        merits, steps_left = list(map(judge.merit, networks)), steps_left - plan.steps
        if max(merits) > best_merit:
            best, best_merit = networks[np.argmax(merits)], max(merits)
        elif attempt:
            break
        if merits[-1] < best_merit:
            plan = plan._replace(margin=3 * plan.margin)
        else:
            plan = plan._replace(steps=max(2 * plan.steps, min(3 * plan.steps, steps_left)))
        if plan.steps > steps_left:
            break
    return best


def _trained(
    start: _Network, plan: _Plan, examples: Examples, rows: _Rows, judge: _Judge, rng: np.random.Generator
) -> Iterator[_Network]:
    """The network at several points of its training."""
    (inputs, width), unexplained, first_scale = start.linear.shape, judge.unexplained(start), judge.scale(start)
    # The parameters are scaled so that one rate suits them all: an output of 1 in each coordinate is a usual row.
    gain = np.float32(width**-0.5)
    linear, bias, log_scale = start.linear / gain, start.bias / gain, np.zeros(1, np.float32)
    inner = rng.standard_normal((inputs, plan.units), np.float32) / np.float32(inputs**0.5)
    inner_bias, outer = np.zeros(plan.units, np.float32), np.zeros((plan.units, width), np.float32)
    rate = _RATE * unexplained * max(plan.batch / _MOST_BATCH, _LEAST_RATE_SHARE) / max(inputs, 64) ** 0.5
    margin = plan.margin * unexplained / width**0.5
    optimiser = Adam([linear, bias, inner, inner_bias, outer, log_scale], plan.steps, rate)
    for step, chosen in enumerate(_batches(examples.weights, plan.steps, plan.batch, rng), 1):
        asked = examples.asked[chosen]
        z = start.inputs(asked)
        z += (rng.random(z.shape, np.float32) - 0.5) * (12**0.5 * _NOISE * unexplained)
        network = _Network(start.inputs, start.kept, linear * gain, bias * gain, inner, inner_bias, outer * gain)
        hidden, outputs = network.run(asked, z)
        scale = first_scale * float(np.exp(_SCALE_SPEED * log_scale[0]))
        slopes, by_scale = _slopes(outputs, scale, margin, rows, examples.found[chosen], rows.draw(_RIVALS, rng))
        by_hidden = (slopes @ network.outer.T) * (hidden > 0)
        # Adam ignores the factors that are left out here.
        optimiser.step([z.T @ slopes, slopes.sum(0), z.T @ by_hidden, by_hidden.sum(0), hidden.T @ slopes, by_scale])
        if step * _CHECKS // plan.steps > (step - 1) * _CHECKS // plan.steps:
            yield network._replace(inner=inner.copy(), inner_bias=inner_bias.copy())


def _batches(weights: NDArray[np.float64], steps: int, batch: int, rng: np.random.Generator) -> Ints:
    """Shape (steps, batch). Each example comes up in proportion to its weight, and at even intervals."""
    bounds, epoch = np.cumsum(weights / weights.sum()), len(weights)
    draws = [rng.permutation(epoch) + rng.random() for _ in range(steps * batch // epoch + 1)]
    return bounds.searchsorted(np.concatenate(draws)[: steps * batch] / epoch).clip(max=epoch - 1).reshape(steps, batch)


def _slopes(
    outputs: Floats, scale: float, margin: float, rows: _Rows, own: Ints, rivals: Ints
) -> tuple[Floats, Floats]:
    """The gradient of the softmax loss: by the outputs, and by the logarithm of the scale."""
    aims = rows.aims(outputs)
    own_scores, odds = rows.scores(aims, own, rivals)
    own_scores -= margin
    best = np.maximum(odds.max(axis=1), own_scores)
    odds -= best[:, None]
    odds = _exp(np.multiply(odds, scale, out=odds))
    lost = odds.sum(axis=1)
    shares = scale / (lost + _exp(scale * (own_scores - best)))
    slopes = (odds @ rows.points[rivals] - lost[:, None] * rows.points[own]) * shares[:, None]
    along = np.vecdot(slopes, aims)
    by_scale = along + shares * (margin * lost)
    if rows.by_distance:
        by_scale -= shares * (odds @ rows.handicaps[rivals] - lost * rows.handicaps[own])
    else:
        slopes = (slopes - aims * along[:, None]) / (np.linalg.norm(outputs, axis=1, keepdims=True) + 1e-12)
    return slopes, by_scale.sum(keepdims=True)


def _exp(values: Floats) -> Floats:
    """In place. Arithmetic on subnormal results would be very slow."""
    return np.exp(np.maximum(values, -40, out=values), out=values)
