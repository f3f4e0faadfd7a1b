"""True distances from the trial's queries."""

import numpy as np

from ...layers import unit_length
from ...vectors import Floats


class Yardstick:
    """A score rises with a row's true distance from a query, and is cheaper to work out."""

    def __init__(self, metric: str, queries: Floats) -> None:
        self._metric = metric
        # Only the order of true distances matters, so scale to where float32 neither overflows nor cancels.
        self._origin = queries.mean(axis=0, dtype=np.float64).astype(np.float32) * (metric == "l2")
        self._scale = np.abs(queries).max() or np.float32(1)
        self._queries = self._comparable(queries)
        # No distance between rows like the queries is larger in size.
        self.limit = 2 * float(np.linalg.norm(self._queries, axis=1).max()) ** (2 if metric == "ip" else 1)

    def scores(self, vectors: Floats) -> Floats:
        """Shape (queries, vectors)."""
        with np.errstate(over="ignore", invalid="ignore"):
            rows = self._comparable(vectors)
            scores = self._queries @ -rows.T
            if self._metric == "l2":
                scores += np.vecdot(rows, rows) / 2
        return scores

    def scaled(self, scores: Floats, share: float) -> Floats:
        """The scores at this share of the squared distances."""
        zero = -np.vecdot(self._queries, self._queries)[:, None] / (2 if self._metric == "l2" else 1)
        return zero + share * (scores - zero)

    def distances(self, scores: Floats) -> Floats:
        """The metric's distances, on the trial's scale."""
        if self._metric == "l2":
            return np.sqrt(np.maximum(2 * scores + np.vecdot(self._queries, self._queries)[:, None], 0))
        return 1 + scores if self._metric == "cosine" else scores

    def _comparable(self, vectors: Floats) -> Floats:
        return unit_length(vectors) if self._metric == "cosine" else (vectors - self._origin) / self._scale
