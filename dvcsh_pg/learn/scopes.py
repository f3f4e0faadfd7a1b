"""Labels belong to their scope. This finds out which labels of different scopes stand for one class.

Tenants may share one list of categories, number the same categories differently, or have nothing in common. Taking the
names at face value misleads a classifier in the last two cases. Telling all labels apart starves it in the first two.
So the scopes, largest first, match their labels to the classes so far, by where the labels' rows lie. The evidence is
the likelihood ratio of probabilistic linear discriminant analysis (Ioffe 2006).
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import linear_sum_assignment

from ..layers import unit_length
from ..vectors import Floats
from .labels import Rows
from .linalg import principal_axes

# Past this many classes a label joins the likeliest, since each class makes the encoder slower.
_MOST_CLASSES = 512
# A scope with more labels than a classifier holds gets the linear learner, which gains nothing by shared classes.
_MOST_MATCHED = 1024
_AXES = 64
# The variance of one class's mean from scope to scope, as a share of that between classes.
_DRIFT = 0.05
# Real rows stray far more often than normal ones. So a label of n rows speaks against its name by a log of odds of at
# most this times the root of n.
_DOUBT_A_ROW = 2.5


def classes_across(X: Floats, labels: Sequence[Collection[str]], scopes: Sequence[Hashable]) -> list[list[int]]:
    """The numbers of each row's classes. Two labels of one scope never get the same."""
    numbers: dict[tuple[Hashable, str], int] = {}
    groups = [
        [numbers.setdefault((scope, name), len(numbers)) for name in sorted(names)]
        for scope, names in zip(scopes, labels, strict=True)
    ]
    by_scope = defaultdict(list)
    for (scope, _), number in numbers.items():
        by_scope[scope].append(number)
    if len(by_scope) < 2 or max(map(len, by_scope.values())) > _MOST_MATCHED:
        return groups
    means, sizes, between = _group_means(X, groups)
    names, classes, class_of = [name for _, name in numbers], _Classes(between), np.empty(len(numbers), np.intp)
    for own in sorted(by_scope.values(), key=lambda own: -sizes[own].sum()):
        class_of[own] = classes.take_in([names[group] for group in own], means[own], sizes[own])
    return [class_of[own].tolist() for own in groups]


def _group_means(X: Floats, groups: list[list[int]]) -> tuple[Floats, Floats, Floats]:
    """Each group's mean and size, and the variance between groups, on axes along which that within a group is 1."""
    rows, members = np.repeat(np.arange(len(groups)), list(map(len, groups))), np.concatenate(groups).astype(np.intp)
    rng = np.random.default_rng(0)
    sample = unit_length(X[rng.choice(rows, min(len(rows), 5000), replace=False)])
    axes = principal_axes(sample - sample.mean(axis=0), _AXES, rng)[0]
    Z = np.vstack([unit_length(part) @ axes for part in np.split(X, range(4096, len(X), 4096))])[rows].astype(float)
    Z -= Z.mean(axis=0)
    sizes = np.bincount(members)
    means = sparse.csr_array((1 / sizes[members], (members, np.arange(len(rows))))) @ Z
    total, rest = Z.T @ Z / len(Z) + 1e-9 * np.eye(Z.shape[1]), Z - means[members]
    # With few rows to a group, the rows as a whole have to stand in for it.
    within = (rest.T @ rest + _AXES * total) / (len(Z) - len(sizes) + _AXES)
    ratios, directions = linalg.eigh(total, within)
    return (means @ directions).astype(np.float32), sizes.astype(np.float32), np.maximum(ratios - 1, 1e-3, dtype="f4")


class _Classes:
    def __init__(self, between: Floats) -> None:
        self._between = between
        self._sums, self._sizes = np.empty((0, len(between)), np.float32), np.empty((0, 1), np.float32)
        # The class of each name among the scopes that share their names, and how many do not and do.
        self._by_name: dict[str, int] = {}
        self._verdicts = [1, 1]
        self._labels_seen = 0

    def take_in(self, names: list[str], means: Floats, sizes: Floats) -> Rows:
        """The class of each label of one more scope."""
        known, labels = len(self._sizes), np.arange(len(names))
        evidence = self._evidence(means, sizes)
        # Without its name to go by, a label is as likely to be new as the labels before it were.
        novelty = np.log((known + 1) / (self._labels_seen + 1)) if known < _MOST_CLASSES else -1e6
        odds = np.hstack([evidence - np.log(max(known, 1)), np.full((len(names), len(names)), novelty)])
        self._labels_seen += len(names)
        matched = linear_sum_assignment(odds, maximize=True)[1]
        named = np.array([self._by_name.get(name, known) for name in names])
        is_named = named < known
        gain = evidence[is_named, named[is_named]] - odds[labels, matched][is_named]
        gain = np.maximum(gain, -_DOUBT_A_ROW * np.sqrt(sizes[is_named]))
        shares = bool(gain.sum() + np.log(self._verdicts[1] / self._verdicts[0]) >= 0)
        self._verdicts[shares] += bool(is_named.any())
        if shares:
            odds[is_named] = -1e9
            odds[:, named[is_named]] = -1e9
            odds[is_named, named[is_named]] = 0
            # A new name, in a list that is shared, is a new class.
            odds[~is_named, :known] -= 1e3 * is_named.any()
            matched = linear_sum_assignment(odds, maximize=True)[1]
        is_new = matched >= known
        matched[is_new] = known + np.arange(is_new.sum())
        if shares:
            self._by_name |= dict(zip(names, matched.tolist(), strict=True))
        self._sums, self._sizes = (np.pad(kept, ((0, is_new.sum()), (0, 0))) for kept in (self._sums, self._sizes))
        self._sums[matched] += sizes[:, None] * means
        self._sizes[matched, 0] += sizes
        return matched

    def _evidence(self, means: Floats, sizes: Floats) -> Floats:
        """For each label and class, the log of how much likelier its mean is in that class than in a new one."""
        doubts = self._between / (self._sizes * self._between + 1)
        centres, evidence = doubts * self._sums, np.empty((len(means), len(self._sizes)), np.float32)
        noises = 2 ** -np.log2(sizes).round()
        for noise in np.unique(noises):
            own, spread = means[noises == noise], self._between + noise
            precisions = 1 / (doubts + _DRIFT * self._between + noise)
            fixed = (np.log(precisions * spread) - precisions * centres**2).sum(axis=1)
            evidence[noises == noise] = (
                fixed + own**2 @ (1 / spread - precisions).T + 2 * own @ (precisions * centres).T
            )
        return evidence / np.float32(2)
