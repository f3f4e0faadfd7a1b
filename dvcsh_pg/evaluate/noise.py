"""Tells a real difference in mAP from chance."""

from collections.abc import Sequence
from math import inf, sqrt

import numpy as np
from scipy.stats import t

from .summary import Row

# The significance level: about how often a difference is reported between two methods that are equally good.
_RISK = 0.05
# A smaller difference in mAP decides nothing, however little the runs vary.
_SMALLEST_DIFFERENCE = 0.002
# One run cannot show how much mAP varies with training. On BANKING77, few methods vary by more than this.
_ASSUMED_TRAINING_SD = 0.03
_GROUPS = 30


def by_group(average_precisions: Sequence[float]) -> list[float]:
    """The mAP of each of a few groups of queries. It shows the noise as well as every query's would, in less space."""
    count = min(_GROUPS, len(average_precisions))
    return [round(float(np.mean(average_precisions[first::count])), 5) for first in range(count)]


def compare(first: Row, second: Row, measure: str, *, factor: float = 1, comparisons: int = 1) -> int:
    """1 if `first` is clearly above `factor` times `second`, -1 if it is clearly below, and else 0.

    This is a paired t-test. With several `comparisons` of which any one would decide, they share the risk.
    """
    ours, theirs = (row.get(f"{_available(row, measure)}_by_group", {}) for row in (first, second))
    runs = [np.subtract(ours[run], np.multiply(factor, theirs[run])) for run in ours if run in theirs]
    difference = mean(first, measure) - factor * mean(second, measure)
    return 0 if abs(difference) <= _noise(runs, _RISK / comparisons) else 1 if difference > 0 else -1


def leaders(rows: Sequence[Row], measure: str) -> list[Row]:
    """The best row, and then those that are not clearly behind it."""
    ranked = sorted((row for row in rows if measure in row), key=lambda row: -mean(row, measure))
    return [row for row in ranked if compare(ranked[0], row, measure) == 0]


def mean(row: Row, measure: str) -> float:
    return float(row[_available(row, measure)]["mean"])


def _available(row: Row, measure: str) -> str:
    """A ranking that is not made of codes has no weighted form, so its plain one stands in."""
    return measure if measure in row else measure.removeprefix("weighted_")


def _noise(runs: list[np.ndarray], risk: float) -> float:
    """The largest mean that chance explains, for differences that are given by run and by group of queries.

    The variance from the choice of queries shows within each run. What the runs vary beyond that comes from training.
    A few runs may agree by luck, so that second part has a floor, which falls as runs are added.
    """
    if min(map(len, runs), default=0) < 2:
        return inf
    from_queries = float(np.mean([groups.var(ddof=1) / len(groups) for groups in runs]))
    if len(runs) == 1:
        from_training, freedom = 2 * _ASSUMED_TRAINING_SD**2, inf
    else:
        between_runs = float(np.var([groups.mean() for groups in runs], ddof=1))
        from_training = max(between_runs - from_queries, from_queries / (len(runs) - 1))
        # Not the usual len(runs) - 1 degrees of freedom. With two runs that would demand a difference of 13 standard
        # errors, and call 0.85 against 0.50 a tie.
        freedom = len(runs)
    variance = from_queries + from_training
    # Satterthwaite's degrees of freedom for a sum of variances.
    instability = from_queries**2 / sum(len(groups) - 1 for groups in runs) + from_training**2 / freedom
    noise = t.isf(risk / 2, variance**2 / instability if instability else inf) * sqrt(variance / len(runs))
    return max(_SMALLEST_DIFFERENCE, float(noise))
