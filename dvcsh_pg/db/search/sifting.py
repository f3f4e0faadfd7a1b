"""Searches among the rows that a framework's own SQL lists, without listing them all if they are many."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from ...limits import MAX_K
from ..catalog.definition import Definition
from ..catalog.templates import literal
from ..client import wire
from ..client.steps import Operation
from .keys import key_text
from .request import Arguments, Request

# Runs the query search.sifted for a request, with further arguments and after a prefix.
Round = Callable[[Request, Arguments, str], Operation[list[Any]]]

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


def page(listed: Listed, request: Request, definition: Definition, call: Round) -> Operation[list[Any]]:
    """The request's rows, among those that are listed.

    The index finds a cursor's place by replaying the pages before it, which takes the same rows and k each time.
    Sifting varies both, so only the first page is sifted. The later ones are the pages of the other matching rows.
    """
    request = request._replace(where=listed.filter)
    is_approximate = definition.learned and request.function in ("search", "neighbors")
    if request.after is None or not is_approximate or (request.exact and not request.reranks(definition)):
        return (yield from best_rows(listed.statement, request, call))[0]
    given, key = request.option_arguments(definition), definition.key
    cursor, distance, from_start = given["after_id"], given["after_distance"], request._replace(after=None)

    def combined(operator: str, keys: list[str]) -> str:
        array = f"{literal(wire.literal(keys))}::{definition.key_type}[]"
        return f"({listed.statement}\n) {operator} SELECT * FROM unnest({array})"

    first, was_sifted = yield from best_rows(listed.statement, from_start, call)
    keys = [key_text(key, key.of(row)) for row in first]
    if was_sifted and (keys[-1], first[-1][-1]) == (cursor, distance):
        return (yield from _ranked(combined("EXCEPT", keys), from_start, call))
    # Leaving the first page out is safe only if all of it was shown. Changes to the table can move it past the cursor.
    was_shown = was_sifted and cursor not in keys
    if was_shown and distance <= first[-1][-1]:
        own = yield from _ranked(combined("INTERSECT", [cursor]), from_start, call)
        was_shown = [row[-1] for row in own] == [distance]  # the cursor is a late row, which the first page missed
    return (yield from _ranked(combined("EXCEPT", keys) if was_shown else listed.statement, request, call))


def best_rows(statement: str, request: Request, call: Round) -> Operation[tuple[list[Any], bool]]:
    """Rank the matching rows if they are few, and else sift the nearest rows. Both widen until one gives k.

    The second result says whether k rows came from sifting.
    """
    k = request.k
    assert k
    wanted, too_few = _FIRST_CANDIDATES_A_HIT * k, 0
    while True:
        few = max(_FEW_MATCHES, _MATCHES_A_CANDIDATE * wanted) if wanted <= MAX_K else _ALL_MATCHES
        if few < 2 * too_few:
            few = -1  # listing again would hardly get further, and even its first row can be slow
        rows = yield from _round(statement, request, call, few, min(wanted, MAX_K))
        kept = [row for row in rows if row[-1] is not None]
        if len(kept) >= k or len(rows) < wanted:
            return kept[:k], len(rows) > k and len(kept) >= k
        wanted *= max(2, min(10, 2 * k // (len(kept) + 1)))
        too_few = max(too_few, few)


def _ranked(statement: str, request: Request, call: Round) -> Operation[list[Any]]:
    return _round(statement, request, call, _ALL_MATCHES, 0)


def _round(statement: str, request: Request, call: Round, few: int, wanted: int) -> Operation[list[Any]]:
    # The limit is no parameter, so that a prepared plan is made for it.
    prefix = f"WITH matching AS NOT MATERIALIZED ({statement}\n), listed AS (TABLE matching LIMIT {few + 1}),"
    return call(request, {"few": wire.integer(few), "wanted": wire.integer(wanted)}, prefix)


def is_worth_preparing(prefix: str) -> bool:
    """A prefix holds its condition's values, so many never come again. Preparing those would only cost time."""
    return len(prefix) <= _LONGEST_PREPARED and next(_uses(hash(prefix))) >= _USES_BEFORE_PREPARING


@lru_cache(maxsize=50)  # well below the number of statements that a connection keeps
def _uses(digest: int) -> Iterator[int]:
    return count()
