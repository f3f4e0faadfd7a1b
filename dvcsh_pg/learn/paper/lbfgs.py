"""Projected L-BFGS for a quadratic on the box [0, 1].

SciPy's L-BFGS-B keeps 25 float64 values a variable, which is 3.5 GB for the codes at the paper's size.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from ...vectors import Floats
from .passes import add_multiple, dot, row_blocks

_MEMORY = 4
_HALVINGS = 20
_SUFFICIENT_DECREASE = 1e-4


def minimise_in_box(gradient_at: Callable[[Floats], Floats], point: Floats, least_gain: float, steps: int) -> Floats:
    """Descend from `point`, which is overwritten, until a step gains no more than `least_gain`.

    The curvature should be about 1. The quadratic need not be convex. Its gradients at both ends of a step give the
    gain exactly.
    """
    gradient = gradient_at(point)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    reach = 1.0
    free, direction, trial = np.empty(point.shape, bool), np.empty_like(point), np.empty_like(point)
    for _ in range(steps):
        for rows in row_blocks(point):
            free[rows] = ((point[rows] > 0) | (gradient[rows] < 0)) & ((point[rows] < 1) | (gradient[rows] > 0))
            np.multiply(gradient[rows], free[rows], out=direction[rows])
        _apply_inverse_hessian(direction, history, reach)
        # The oldest step is about to be forgotten, so its matrices can hold the new one.
        move, change = history.popleft()[:2] if len(history) == _MEMORY else np.empty((2, *point.shape), point.dtype)
        for _ in range(_HALVINGS):
            for rows in row_blocks(point):
                np.clip(point[rows] - direction[rows] * free[rows], 0, 1, out=trial[rows])
                np.subtract(trial[rows], point[rows], out=move[rows])
            if not move.any():
                return point
            trial_gradient = gradient_at(trial)
            np.subtract(trial_gradient, gradient, out=change)
            slope, curvature = dot(move, gradient), dot(move, change)
            gain = -slope - curvature / 2
            if gain > _SUFFICIENT_DECREASE * abs(slope):
                break
            direction /= 2
        else:
            return point
        point, trial, gradient = trial, point, trial_gradient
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


def _apply_inverse_hessian(vector: Floats, history: deque[tuple[Floats, Floats, float]], reach: float) -> None:
    """The two-loop recursion, in place."""
    shares = []
    for move, change, curvature in reversed(history):
        shares.append(dot(move, vector) / curvature)
        add_multiple(vector, -shares[-1], change)
    vector *= reach
    for (move, change, curvature), share in zip(history, reversed(shares), strict=True):
        add_multiple(vector, share - dot(change, vector) / curvature, move)
