"""Chooses the rows and pairs that a model learns from, and counts what was wrong with the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..catalog.templates import sql
from ..client.steps import Compute, Operation
from ..store import pairs
from ..store.locks import log
from ..store.pairs import Digests
from ..store.sites import Site

if TYPE_CHECKING:
    from ...learn.links import Links

_MOST_PAIRS = 400_000
# Weights that cancel leave a rounding error.
_NO_WEIGHT = 1e-12


@dataclass(frozen=True)
class PairSample:
    # Of the rows, ascending. `links` numbers the rows in this order.
    digests: Digests
    links: "Links"
    # What `status` shows as `pair_counts`.
    counts: dict[str, int]

    @property
    def condition(self) -> str:
        """SQL that is true for these rows of `rows.table`."""
        return f"{sql('pairs.digest')} = ANY ('{{{','.join(map(str, self.digests.tolist()))}}}'::bigint[])"

    def among(self, digests: Digests) -> "Links":
        """The pairs by the places of their rows in `digests`. A row that has gone meanwhile takes its pairs along."""
        _, own, places = np.intersect1d(self.digests, digests, return_indices=True)
        found = self.links.within(own, len(self.digests))
        return type(found)(places[found.pairs], found.weights)


def unknown_keys_warning(counts: Mapping[str, int]) -> str | None:
    """For pairs that mostly name no rows, as those of another table do."""
    unknown, used = counts.get("unknown", 0), counts.get("must_links", 0) + counts.get("cannot_links", 0)
    if unknown <= used:
        return None
    return (
        f"Training left out {unknown:,} of {unknown + used:,} pairs for a key that had no row with a vector. "
        "Check that both columns of the pairs hold the table's keys, in the same type."
    )


def draw(sites: Sequence[Site], most_rows: int) -> Operation[PairSample]:
    from ...learn.links import Links

    totals, ends, weights = yield from pairs.read(sites)
    digests = yield Compute(lambda: np.unique(ends))
    is_known = np.zeros(len(digests), bool)

    def mark_known(found: Digests) -> None:
        places = np.minimum(np.searchsorted(digests, found), len(digests) - 1)
        is_known[places[digests[places] == found]] = True

    for site in sites if len(digests) else ():
        yield from pairs.each_row_digest(site, mark_known)

    def choose() -> PairSample:
        links = Links(np.searchsorted(digests, ends), weights.astype(np.float32))
        known = links[is_known[links.pairs].all(axis=1)]
        sizes = np.abs(known.weights)
        usable = known[sizes > _NO_WEIGHT * (np.median(sizes) if known else 0)]
        # The same lots as the rows have in the table, so that one build holds back much the same rows as the last.
        rows = usable.connected_rows(most_rows, digests & (2**31 - 1))
        chosen = usable.within(rows, len(digests)).at_most(_MOST_PAIRS, np.random.default_rng(0))
        drawn = {"unknown": len(links) - len(known), "must_links": len(usable.must), "cannot_links": len(usable.cannot)}
        counts = {
            "rows": totals.rows,
            "nulls": totals.nulls,
            "self_pairs": totals.self_pairs,
            "repeats": totals.rows - totals.nulls - totals.self_pairs - totals.distinct,
            "contradictions": totals.contradictions,
            **{name: round(count * totals.distinct / max(len(links), 1)) for name, count in drawn.items()},
            "sampled": len(chosen),
        }
        return PairSample(digests[rows], chosen, counts)

    sample = yield Compute(choose)
    if warning := unknown_keys_warning(sample.counts):
        log.warning(warning)
    return sample
