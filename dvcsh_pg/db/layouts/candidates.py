"""How many rows a search by codes has to rerank, in order to find the true neighbours."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ... import bits
from ...bits import Codes
from ...limits import MAX_K
from ...vectors import Floats
from .routes import Mask

# The trial keeps as many rows for each query as the last of these.
COUNTS = (20, 25, 30, 40, 50, 65, 80, 100, 130, 160, 200, 250, 300)
# Below this recall, a search has to rerank more rows than the trial has kept.
LEAST_RECALL = 0.9

_RECALL = 0.96
# A count in a sample is raised by this many standard errors.
_MARGIN = 2


def least_listed(recall_of: Callable[[int], float]) -> int:
    return next((count for count in COUNTS if recall_of(count) >= _RECALL), COUNTS[-1])


def past_the_list(codes: Codes, weights: NDArray[np.uint8], neighbours: Floats, rows: int) -> tuple[int, Mask]:
    """The number of candidates where codes hardly rank a query's neighbours, as in a tight group far from the mean.

    `neighbours` are the weighted distances of each query's true neighbours, and the mask tells which are then found.
    The queries are a sample of the table's `rows`, and so show how many rows rank before each neighbour.
    """
    between = np.sort(bits.weighted_hamming(codes, codes, weights), axis=1)
    ahead = np.array([own.searchsorted([0, *wanted], "right") for own, wanted in zip(between, neighbours, strict=True)])
    ranks = (ahead + _MARGIN * np.sqrt(ahead)) * rows / len(codes)
    # A stored row ties with all that share its code, and has to find itself among them.
    count = max(COUNTS[-1], ranks[:, 0].max(), np.quantile(ranks[:, 1:][np.isfinite(neighbours)], _RECALL))
    # Searchers can read it, so it is rounded too much to tell the number of rows.
    return min(100 * int(np.ceil(count / 100)), MAX_K), ranks[:, 1:] <= count
