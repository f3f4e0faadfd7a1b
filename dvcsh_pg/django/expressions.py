"""The parts of a query that stand for a search.

The search runs when the query is compiled, since only then are all its filters known. Its hits then go into the SQL as
arrays. So a search works wherever a query does: in count(), update(), iterator() or a subquery.
"""

from collections.abc import Iterator
from typing import Any, Self

from django.core.exceptions import EmptyResultSet
from django.db import models
from django.db.models.sql.where import AND, WhereNode

from ..errors import InputError
from .connections import djangos_errors
from .searching import Found, Search

# Up to this many hits, looking through them for each row takes less time than planning a map of them.
_FEW_HITS = 200
_WHOLE, _REAL = models.IntegerField(), models.FloatField()


class _OfSearch(models.Expression):
    # Django would work these out for each query, and convert each distance to the type that it already has.
    contains_aggregate = contains_over_clause = False
    convert_value = staticmethod(models.Expression._convert_value_noop)

    def __init__(self, search: Search) -> None:
        super().__init__()
        self.search = search
        self.identity = type(self), search  # Django would work that out from the signature, which is slow

    def resolve_expression(self, *args: Any, **options: Any) -> Self:
        """It names no field, and never changes, so it needs no copy."""
        return self

    def _found(self, compiler: Any) -> Found:
        """The parts of one statement share one run of the search."""
        runs = vars(compiler).setdefault("dvcsh_searches", {})
        if self.search not in runs:
            beside = _conditions_beside(compiler.query.where, self.search)
            if beside is None:
                raise InputError(
                    "A search's distance can be used only in the query that holds the search.",
                    hint="Evaluate the search first, and use the distances of its rows.",
                )
            with djangos_errors(compiler.connection):
                runs[self.search] = self.search.run(compiler, [part for part in beside if not _needs_hits(part)])
        return runs[self.search]


class IsHit(_OfSearch):
    output_field = models.BooleanField()

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[()]]:
        found = self._found(compiler)
        if not found.distances:
            raise EmptyResultSet
        if len(found.columns) == 1:
            return f"{found.columns[0]} = ANY ({found.arrays})", ()
        return f"({', '.join(found.columns)}) IN (SELECT * FROM unnest({found.arrays}))", ()


class Rank(_OfSearch):
    """A row's place among the hits, from 1. Distances may tie, and after a first page they need not even rise."""

    output_field = _WHOLE

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[()]]:
        return _place(self._found(compiler)), ()


class ByRank(models.OrderBy):
    """Like the parts of a search, it is spared the copies that resolving makes."""

    def resolve_expression(self, *args: Any, **options: Any) -> Self:
        return self


class Distance(_OfSearch):
    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self.output_field = _WHOLE if search.method in ("knn", "within") else _REAL

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[()]]:
        found = self._found(compiler)
        kind, text = ("integer", "%d") if isinstance(self.output_field, models.IntegerField) else ("float8", "%r")
        distances = ",".join([text % distance for distance in found.distances])
        return f"('{{{distances}}}'::{kind}[])[{_place(found)}]", ()


def _place(found: Found) -> str:
    if len(found.columns) == 1 and len(found.distances) <= _FEW_HITS:
        return f"array_position({found.arrays}, {found.columns[0]})"
    names = ", ".join(f"key_{number}" for number in range(len(found.columns)))
    hits = f"unnest({found.arrays}) WITH ORDINALITY AS hit ({names}, place)"
    places = f"(SELECT jsonb_object_agg(ROW({names})::text, place) FROM {hits})"
    return f"({places} ->> ROW({', '.join(found.columns)})::text)::integer"


def _conditions_beside(node: Any, search: Search) -> list[Any] | None:
    """The conditions that are joined to the search by AND, or None if `node` does not hold the search."""
    if not isinstance(node, WhereNode):
        return [] if isinstance(node, IsHit) and node.search is search else None
    for child in node.children:
        if (inner := _conditions_beside(child, search)) is not None:
            others = [other for other in node.children if other is not child]
            return inner + others if node.connector == AND and not node.negated else inner
    return None


def _needs_hits(condition: Any) -> bool:
    """Whether a condition can be tested only after the search, as one on the distance or on a window can."""
    return condition.contains_over_clause or holds_search(condition)


def holds_search(condition: Any) -> bool:
    return any(isinstance(part, _OfSearch) for part in _parts(condition))


def _parts(expression: Any) -> Iterator[Any]:
    yield expression
    for source in getattr(expression, "get_source_expressions", list)():
        yield from _parts(source)
