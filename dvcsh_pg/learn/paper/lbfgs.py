"""Projected L-BFGS for a quadratic on the box [0, 1].

SciPy's L-BFGS-B keeps 25 float64 values a variable, which is 3.5 GB for the codes at the paper's size.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from ...vectors import Floats

_MEMORY = 4
_HALVINGS = 20
_SUFFICIENT_DECREASE = 1e-4


def minimise_in_box(gradient_at: Callable[[Floats], Floats], point: Floats, least_gain: float, steps: int) -> Floats:
    """Descend from `point` until a step gains no more than `least_gain`. The curvature should be about 1.

    The quadratic need not be convex. Its gradients at both ends of a step give the gain exactly.
    """
    gradient = gradient_at(point)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    reach = 1.0
    for _ in range(steps):
        free = ((point > 0) | (gradient < 0)) & ((point < 1) | (gradient > 0))
        direction = _inverse_hessian_times(gradient * free, history, reach)
        direction *= free
        for _ in range(_HALVINGS):
            trial = np.clip(point - direction, 0, 1)
            move = trial - point
            if not move.any():
                return point
            trial_gradient = gradient_at(trial)
            change = trial_gradient - gradient
            slope, curvature = dot(move, gradient), dot(move, change)
            gain = -slope - curvature / 2
            if gain > _SUFFICIENT_DECREASE * abs(slope):
                break
            direction /= 2
        else:
            return point
        point, gradient = trial, trial_gradient
        if curvature > 0:
            if gain <= least_gain:
                break
            change *= free
            history.append((move, change, curvature))
            reach = curvature / dot(change, change)
        else:  # the minimum along this line is at the box's edge, so take a longer step
            history.clear()
            reach *= 4
    return point


def dot(left: Floats, right: Floats) -> float:
    """The sum of the products of two matrices' entries, added up in float64."""
    return float(np.vecdot(left, right).sum(dtype=np.float64))


def _inverse_hessian_times(vector: Floats, history: deque[tuple[Floats, Floats, float]], reach: float) -> Floats:
    """The two-loop recursion. It overwrites `vector`."""
    shares = []
    for move, change, curvature in reversed(history):
        shares.append(dot(move, vector) / curvature)
        vector -= shares[-1] * change
    vector *= reach
    for (move, change, curvature), share in zip(history, reversed(shares), strict=True):
        vector += (share - dot(change, vector) / curvature) * move
    return vector
