"""The searches of an index, as methods of a QuerySet."""

from typing import Any, Self

from django.db import models

from ..db.catalog.templates import checked_name
from ..db.search.request import checked_k
from ..errors import InputError
from .expressions import ByRank, Distance, IsHit, Rank, holds_search
from .searching import Search


class SearchQuerySet(models.QuerySet):
    """Each search gives the nearest rows in order, annotated with their `distance`, or under the name `annotation`.

    Filters apply before the limit, whether they are written before the search or after it. The other options are those
    of `Index`. Like any QuerySet, a search runs when it is evaluated.
    """

    def search(self, index: str, query: Any, k: int = 10, **options: Any) -> Self:
        """The `k` rows nearest to a vector."""
        return self._nearest(index, "search", (query,), checked_k(k), **options)

    def neighbors(self, index: str, row: Any, k: int = 10, **options: Any) -> Self:
        """The `k` rows nearest to a stored one, which is left out. `row` is an instance or its key."""
        return self._nearest(index, "neighbors", (row,), checked_k(k), **options)

    def knn(self, index: str, code: Any, k: int = 10, **options: Any) -> Self:
        """Exactly the `k` rows of least Hamming distance from `code`."""
        return self._nearest(index, "knn", (code,), checked_k(k), **options)

    def within(self, index: str, code: Any, radius: int, k: int | None = None, **options: Any) -> Self:
        """All rows, or the first `k`, at Hamming distance `radius` or less from `code`."""
        return self._nearest(index, "within", (code, radius), None if k is None else checked_k(k), **options)

    def contains(self, obj: models.Model) -> bool:
        """Django would filter by the row's key, and a search among that one row always finds it."""
        if holds_search(self.query.where):
            self._fetch_all()
        return super().contains(obj)

    def _nearest(
        self,
        index: str,
        method: str,
        args: tuple[Any, ...],
        k: int | None,
        annotation: str = "distance",
        **options: Any,
    ) -> Self:
        self._not_support_combined_queries(method)
        if self.query.is_sliced:
            raise TypeError("Cannot search a query once a slice has been taken.")
        if "where" in options or "ids" in options:
            raise InputError("A QuerySet's search takes neither where nor ids.", hint="Use filter().")
        if hasattr(args[0], "resolve_expression"):
            raise InputError(f"A search needs a value, not the expression {args[0]!r}.")
        search = Search(checked_name("an index", index), method, args, k, options, annotation)
        found = self.annotate(**{annotation: Distance(search)})
        found.query.get_initial_alias()
        found.query.where.add(IsHit(search), "AND")
        found.query.clear_ordering(force=True, clear_default=False)
        found.query.add_ordering(ByRank(Rank(search)))
        found.query.standard_ordering = True
        return found
