"""What an evaluation reports."""

from dataclasses import dataclass, field

import numpy as np

RECALL_PERCENTS = np.arange(5, 101, 5)
RADIUS = 2
N_NEIGHBORS = 10


@dataclass(frozen=True)
class Scores:
    """Means over the queries that have a relevant row. `dataclasses.asdict` of it is ready for JSON.

    Attributes
    ----------
    map : mean average precision over the whole ranking.
    precision : for each k, the relevant share of the top k.
    precision_recall : (recall, precision) at recalls of 0.05, 0.1, ... 1.
    radius_precision : the relevant share of the rows within plain Hamming distance 2, counting 0 for a query that
        finds none. None for a ranking that is not made of codes.
    neighbor_recall : for each k, the share of a query's 10 nearest rows by cosine that the top k hold.
    class_neighbor_recall : the same for its 10 nearest relevant rows, which measures the order within a class.
        Both are empty when the task has no vectors.
    n_queries : how many queries the means cover.
    average_precisions : that of each of those queries. Their mean is `map`.
    """

    map: float
    precision: dict[int, float]
    precision_recall: list[tuple[float, float]] = field(repr=False)
    radius_precision: float | None
    neighbor_recall: dict[int, float]
    class_neighbor_recall: dict[int, float]
    n_queries: int
    average_precisions: list[float] = field(repr=False)
