"""Writes a query's simple conditions as the index's own filter, which can use its scope and its included columns."""

import datetime
from decimal import Decimal
from math import isfinite
from typing import Any
from uuid import UUID

from django.db.models.expressions import Col
from django.db.models.lookups import Lookup
from django.db.models.sql.where import AND, OR, WhereNode

from ..db.catalog.declared import base_type

Filter = dict[str, Any]

_COMPARISONS = {"exact": "eq", "lt": "lt", "lte": "le", "gt": "gt", "gte": "ge", "in": "in"}
# The columns that the index compares just as Django's SQL does, and the values that it does so with.
_VALUES: dict[str, Any] = {
    **dict.fromkeys(("smallint", "integer", "bigint"), int),
    **dict.fromkeys(("varchar", "text"), str),
    "boolean": bool,
    "double precision": float,
    "numeric": Decimal,
    "uuid": UUID,
    "date": datetime.date,
    "timestamp with time zone": datetime.datetime,
}


def split(conditions: list[Any], owner: Any, query: Any, connection: Any) -> tuple[Filter | None, bool]:
    """The filter for those conditions that the index on the table of `owner` can test, and whether any are left."""
    if not conditions:
        return None, False
    translator = _Translator(owner, query, connection)
    filters = [translator.filter(condition, negated=False) for condition in conditions]
    known = [each for each in filters if each]
    return _joined("$and", known) if known else None, len(known) < len(filters)


class _Translator:
    def __init__(self, owner: Any, query: Any, connection: Any) -> None:
        self._owner, self._query, self._connection = owner, query, connection

    def filter(self, node: Any, negated: bool) -> Filter | None:
        if not isinstance(node, WhereNode):
            return self._lookup(node, negated)
        parts: list[Any] = [self.filter(child, negated or node.negated) for child in node.children]
        if not parts or not all(parts) or node.connector not in (AND, OR):
            return None
        joined = _joined("$and" if node.connector == AND else "$or", parts)
        return {"$not": joined} if node.negated else joined

    def _lookup(self, lookup: Any, negated: bool) -> Filter | None:
        is_djangos = isinstance(lookup, Lookup) and type(lookup).__module__.startswith("django.db.models.")
        if not (is_djangos and self._is_own(lookup.lhs) and lookup.rhs_is_direct_value()):
            return None
        field, name, given = lookup.lhs.target, lookup.lookup_name, lookup.rhs
        kind = _VALUES.get(base_type(field.db_type(self._connection) or ""))
        if not kind or field.column.startswith("$"):
            return None
        if name == "isnull" and isinstance(given, bool):
            return {field.column: {"is_null": given}}
        # SQL's NOT and the filter's $not differ on NULL.
        if (name not in _COMPARISONS and name != "range") or (negated and field.null):
            return None
        values = list(given) if name in ("in", "range") else [given]
        if not all(isinstance(value, kind) and _is_plain(value, field, self._connection) for value in values):
            return None
        if name == "range":
            return {field.column: {"ge": values[0], "le": values[1]}}
        return {field.column: {_COMPARISONS[name]: values if name == "in" else given}}

    def _is_own(self, column: Any) -> bool:
        """Whether this is a column of the searched row itself. A join may lead to other rows of the same table."""
        if type(column) is not Col or column.target.model._meta.concrete_model is not self._owner:
            return False
        table = self._query.alias_map.get(column.alias)
        while table and table.parent_alias and getattr(table.join_field.remote_field, "parent_link", False):
            table = self._query.alias_map[table.parent_alias]
        return table is not None and table.parent_alias is None


def _is_plain(value: Any, field: Any, connection: Any) -> bool:
    """Whether the value reaches the database as it is, and is one that a filter takes."""
    if isinstance(value, float | Decimal) and not isfinite(value):
        return False
    return not hasattr(field, "get_placeholder") and field.get_db_prep_value(value, connection, prepared=True) == value


def _joined(operator: str, filters: list[Filter]) -> Filter:
    return filters[0] if len(filters) == 1 else {operator: filters}
