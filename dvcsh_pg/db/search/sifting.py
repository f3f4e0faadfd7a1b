"""Searches among the rows that a framework's own SQL lists, without listing them all if they are many."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from ...limits import MAX_K
from ..client import wire
from ..client.steps import Operation

# Up to this many matching rows are ranked directly, and more if that costs less than sifting the next candidates.
_FEW_MATCHES = 1000
_MATCHES_A_CANDIDATE = 8
_FIRST_CANDIDATES_A_HIT = 3
_ALL_MATCHES = 2**31 - 1
_USES_BEFORE_PREPARING = 5
_LONGEST_PREPARED = 10_000


class Listed(NamedTuple):
    """A `where` whose `statement` selects the columns of the matching rows' keys."""

    statement: str
    # Those of the statement's conditions that the index can test, to narrow the candidates.
    filter: Mapping[str, Any] | None


def best_rows(listed: Listed, k: int, call: Callable[..., Operation[list[Any]]]) -> Operation[list[Any]]:
    """Rank the matching rows if they are few, and else sift the nearest rows. Both widen until one gives k.

    `call` runs the query search.sifted, with further arguments and after a prefix.
    """
    wanted, too_few = _FIRST_CANDIDATES_A_HIT * k, 0
    while True:
        few = max(_FEW_MATCHES, _MATCHES_A_CANDIDATE * wanted) if wanted <= MAX_K else _ALL_MATCHES
        if few < 2 * too_few:
            few = -1  # listing again would hardly get further, and even its first row can be slow
        # The limit is no parameter, so that a prepared plan is made for it.
        prefix = (
            f"WITH matching AS NOT MATERIALIZED ({listed.statement}\n), listed AS (TABLE matching LIMIT {few + 1}),"
        )
        counts = {"few": wire.integer(few), "wanted": wire.integer(min(wanted, MAX_K))}
        rows = yield from call(counts, prefix)
        kept = [row for row in rows if row[-1] is not None]
        if len(kept) >= k or len(rows) < wanted:
            return kept[:k]
        wanted *= max(2, min(10, 2 * k // (len(kept) + 1)))
        too_few = max(too_few, few)


def is_worth_preparing(prefix: str) -> bool:
    """A prefix holds its condition's values, so many never come again. Preparing those would only cost time."""
    return len(prefix) <= _LONGEST_PREPARED and next(_uses(hash(prefix))) >= _USES_BEFORE_PREPARING


@lru_cache(maxsize=50)  # well below the number of statements that a connection keeps
def _uses(digest: int) -> Iterator[int]:
    return count()
