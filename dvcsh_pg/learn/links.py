"""Weighted pairs of rows, and samples of them that hang together."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..vectors import Floats

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

# A sample starts from few rows, and grows each into a tree of about this size.
_TREE_ROWS = 16
_BRANCHES = 2
# Weights above this quantile do not set the scale of the others.
_USUAL_WEIGHTS = 0.95


@dataclass(frozen=True, eq=False)
class Links:
    """`pairs` holds row numbers, shape (n, 2). A positive weight is a must-link, and a negative one a cannot-link."""

    pairs: Rows = field(default_factory=lambda: np.empty((0, 2), np.intp))
    weights: Floats = field(default_factory=lambda: np.empty(0, np.float32))

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, which: Any) -> Self:
        return type(self)(self.pairs[which], self.weights[which])

    def __add__(self, other: Self) -> Self:
        return type(self)(np.concatenate([self.pairs, other.pairs]), np.concatenate([self.weights, other.weights]))

    @property
    def must(self) -> Self:
        return self[self.weights > 0]

    @property
    def cannot(self) -> Self:
        return self[self.weights < 0]

    def as_arguments(self) -> dict[str, NDArray[np.float64]]:
        """For an estimator's `fit`."""
        parts = {"must_link": self.must, "cannot_link": self.cannot}
        return {name: np.column_stack([part.pairs, np.abs(part.weights)]) for name, part in parts.items()}

    def within(self, rows: Rows, n_rows: int) -> Self:
        """The pairs that lie within `rows`, by the places that their rows have there."""
        places = np.full(n_rows, -1)
        places[rows] = np.arange(len(rows))
        inside = self[(places >= 0)[self.pairs].all(axis=1)]
        return type(self)(places[inside.pairs], inside.weights)

    def damped(self) -> Self:
        """Weights of about 1 in any unit, since a thousand clicks are not a thousand times as sure as one."""
        if not len(self):
            return self
        sizes = np.abs(self.weights).astype(np.float64)
        usual = np.minimum(sizes, np.quantile(sizes, _USUAL_WEIGHTS, method="lower")).mean()
        damped = np.maximum(np.log2(1 + sizes / usual), 1e-6)
        return type(self)(self.pairs, np.copysign(damped, self.weights).astype(np.float32))

    def at_most(self, count: int, rng: np.random.Generator) -> Self:
        """A draw that favours heavy pairs, and those of rows that have few."""
        if len(self) <= count:
            return self
        fewest = np.bincount(self.pairs.ravel())[self.pairs].min(axis=1)
        waits = rng.exponential(size=len(self)) * fewest / np.abs(self.damped().weights)
        return self[np.sort(np.argpartition(waits, count)[:count])]

    def connected_rows(self, count: int, lots: NDArray[Any]) -> Rows:
        """At most `count` rows, ascending, each with a partner among them. Rows with low `lots` are the seeds.

        An even draw of rows would part nearly all pairs, and one of pairs would leave each row a single partner.
        """
        taken = np.zeros(len(lots), bool)
        taken[self.pairs] = True
        if taken.sum() <= count:
            return np.flatnonzero(taken)
        taken[:] = False
        pairs = self.pairs[np.argsort(lots[self.pairs[:, 0]] + lots[self.pairs[:, 1]], kind="stable")]
        seeds, newest = max(count // _TREE_ROWS // 2, 1), taken.copy()
        while (room := count - int(taken.sum())) > 1:
            inside = taken[pairs]
            added = _branches(pairs[newest[pairs].any(axis=1) & ~inside.all(axis=1)], taken)[:room]
            if len(added) < min(seeds, room):
                # The trees have stopped growing, so more are planted.
                unused = np.flatnonzero(~inside.all(axis=1))
                fresh = pairs[unused[np.argsort(lots[pairs[unused]].min(axis=1), kind="stable")]]
                added = np.concatenate([added, fresh[: min(seeds, (room - len(added)) // 2)].ravel()])
                seeds *= 2
            newest[:] = False
            newest[added] = taken[added] = True
        return np.flatnonzero(taken)


def _branches(pairs: Rows, taken: Mask) -> Rows:
    """The other rows of `pairs`, which each have one row that is `taken`: the first few for each such row."""
    first_is_taken = taken[pairs[:, 0]]
    stems, tips = np.where(first_is_taken, pairs.T, pairs.T[::-1])
    order = np.argsort(stems, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(stems[order], stems[order])
    return np.concatenate([tips[order[turns == turn]] for turn in range(_BRANCHES)])


def parse_links(must_link: Any, cannot_link: Any, n_rows: int) -> Links:
    """Each pair once, with the lower row first. The weights of repeats add up, and those of contradictions cancel."""
    (must, pulls), (cannot, pushes) = _read("must_link", must_link, n_rows), _read("cannot_link", cannot_link, n_rows)
    codes, places = np.unique(np.sort(np.concatenate([must, cannot]), axis=1) @ [n_rows, 1], return_inverse=True)
    weights = np.concatenate([pulls, -pushes])
    # Sums of the largest floats must stay finite.
    weights /= max(np.abs(weights).max(initial=0) / 1e20, 1)
    net, gross = (np.bincount(places, values, len(codes)) for values in (weights, np.abs(weights)))
    links = Links(np.stack(np.divmod(codes, max(n_rows, 1)), axis=1), net.astype(np.float32))
    return links[(np.abs(links.weights) > 1e-6 * gross) & (links.pairs[:, 0] != links.pairs[:, 1])]


def _read(name: str, given: Any, n_rows: int) -> tuple[Rows, NDArray[np.float64]]:
    malformed = InputError(
        f"{name} must hold pairs of row numbers, such as [(0, 1), (2, 5)], or all with a weight, such as [(0, 1, 2.5)]."
    )
    try:
        table = np.asarray(() if given is None else given if hasattr(given, "__array__") else list(given))
    except (TypeError, ValueError):
        raise malformed from None
    if not table.size:
        return np.empty((0, 2), np.intp), np.empty(0)
    if table.ndim != 2 or table.shape[1] not in (2, 3) or table.dtype.kind not in "iuf":
        raise malformed
    pairs = table[:, :2]
    if (pairs != np.floor(pairs)).any():
        raise malformed
    if len(outside := pairs[(pairs < 0) | (pairs >= n_rows)]):
        raise InputError(f"{name} names row {outside[0]:.0f}, but the rows are numbered 0 to {n_rows - 1}.")
    weights = table[:, 2].astype(np.float64) if table.shape[1] == 3 else np.ones(len(table))
    if len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise InputError(f"Pair {bad[0]} of {name} has the weight {weights[bad[0]]}, but it must be 0 or more.")
    return pairs.astype(np.intp), weights
