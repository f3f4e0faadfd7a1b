"""What each bit of a row's code is worth to a mapped query.

An index's model codes rows, and a mapped query is unlike any row: a classifier makes nothing of it. So the rows'
vectors are regressed on their bits instead. A query's true score for a row is then about a sum over that row's bits.
"""

import numpy as np

from ..layers import Layer, unit_length
from ..model.encoder import Encoder
from ..outliers import Bulk
from ..vectors import Floats
from .linalg import ridge, signs

_PENALTY = 0.1


def fit_worths(encoder: Encoder, rows: Floats, metric: str) -> Layer:
    """A layer from a query to the gain in score, for each bit, of a row that has it set."""
    rows = rows if metric == "cosine" else rows[~Bulk.of(rows).outliers(rows)]
    bits = signs(encoder.project(rows))
    bits -= bits.mean(axis=0)
    points = (unit_length(rows) if metric == "cosine" else rows).astype(np.float64)
    middle = points.mean(axis=0)
    spread = np.abs(points - middle).max() or 1.0
    points = (points - middle) / spread
    # By Euclidean distance, a row scores ⟨query, point⟩ - ‖point‖²/2 with both measured from the middle.
    solved = ridge(bits, np.column_stack([points, np.vecdot(points, points) / 2]), _PENALTY * len(rows))
    weights = solved[:, :-1] / spread
    return Layer((0,), weights, -weights @ middle - solved[:, -1] if metric == "l2" else None)
