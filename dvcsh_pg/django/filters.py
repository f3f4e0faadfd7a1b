"""Writes a query's simple conditions as the index's own filter, which can use its scope and its included columns."""

import datetime
from collections import defaultdict
from decimal import Decimal
from functools import cache
from math import isfinite
from typing import Any
from uuid import UUID

from django.core.exceptions import FullResultSet
from django.db.models import ForeignKey
from django.db.models.expressions import Col
from django.db.models.lookups import Lookup
from django.db.models.sql.constants import INNER
from django.db.models.sql.where import AND, OR, WhereNode

from ..db.catalog.declared import base_type

Filter = dict[str, Any]

# The index tests a longer list on the table, and no longer on its copied columns.
_FEW_RELATED = 100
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


def split(conditions: list[Any], owner: Any, compiler: Any) -> tuple[Filter | None, bool]:
    """The filter for those conditions that the index on the table of `owner` can test, and whether any are left."""
    if not conditions:
        return None, False
    translator = _Translator(owner, compiler)
    filters, by_join = [], defaultdict(list)
    for condition in conditions:
        if join := translator.join_of(condition):
            by_join[join].append(condition)
        else:
            filters.append(translator.filter(condition, negated=False))
    filters += [translator.related(compiler.query.alias_map[alias], lookups) for alias, lookups in by_join.items()]
    known = [each for each in filters if each]
    return _joined("$and", known) if known else None, len(known) < len(filters)


class _Translator:
    def __init__(self, owner: Any, compiler: Any) -> None:
        self._owner, self._compiler = owner, compiler
        self._query, self._connection = compiler.query, compiler.connection

    def join_of(self, lookup: Any) -> str | None:
        """The alias of the table that a lookup tests, if one of the searched row's foreign keys leads there."""
        join = self._query.alias_map.get(lookup.lhs.alias) if _compares_a_column(lookup) else None
        if not (join and join.join_type == INNER) or join.filtered_relation:
            return None
        key = join.join_field
        if not isinstance(key, ForeignKey) or key.remote_field.parent_link or key.column.startswith("$"):
            return None
        is_plain = _kind_of(key.db_type(self._connection) or "") in (int, str, UUID)
        return join.table_alias if is_plain and self._is_own(key.get_col(join.parent_alias)) else None

    def related(self, join: Any, lookups: list[Any]) -> Filter | None:
        """The lookups as a list of the foreign key's values, unless that is long.

        The planner cannot tell how many rows a join keeps, and the index's scope or copies may hold the foreign key.
        """
        try:
            test, params = self._compiler.compile(WhereNode(lookups))
        except FullResultSet:
            return None
        key, quoted = join.join_field, self._compiler.quote_name_unless_alias
        column = self._compiler.compile(key.target_field.get_col(join.table_alias))[0]
        table = f"{quoted(join.table_name)} {quoted(join.table_alias) if join.table_alias != join.table_name else ''}"
        with self._connection.cursor() as cursor:
            cursor.execute(f"SELECT {column} FROM {table} WHERE {test} LIMIT {_FEW_RELATED + 1}", params)
            rows = cursor.fetchall()
        values = [value for (value,) in rows if value is not None]
        return {key.column: values[0] if len(values) == 1 else values} if len(rows) <= _FEW_RELATED else None

    def filter(self, node: Any, negated: bool) -> Filter | None:
        if not isinstance(node, WhereNode):
            return self._lookup(node, negated)
        parts: list[Any] = [self.filter(child, negated or node.negated) for child in node.children]
        if not parts or not all(parts) or node.connector not in (AND, OR):
            return None
        joined = _joined("$and" if node.connector == AND else "$or", parts)
        return {"$not": joined} if node.negated else joined

    def _lookup(self, lookup: Any, negated: bool) -> Filter | None:
        if not (_compares_a_column(lookup) and self._is_own(lookup.lhs)):
            return None
        field, name, given = lookup.lhs.target, lookup.lookup_name, lookup.rhs
        kind = _kind_of(field.db_type(self._connection) or "")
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
        if column.target.model._meta.concrete_model is not self._owner:
            return False
        table = self._query.alias_map.get(column.alias)
        while table and table.parent_alias and getattr(table.join_field.remote_field, "parent_link", False):
            table = self._query.alias_map[table.parent_alias]
        return table is not None and table.parent_alias is None


def _compares_a_column(lookup: Any) -> bool:
    """Whether this is one of Django's own lookups, with a column on one side and only values on the other."""
    if not (isinstance(lookup, Lookup) and type(lookup).__module__.startswith("django.db.models.")):
        return False
    values = lookup.rhs if isinstance(lookup.rhs, list | tuple) else ()
    is_direct = lookup.rhs_is_direct_value() and not any(hasattr(value, "as_sql") for value in values)
    return type(lookup.lhs) is Col and is_direct


@cache
def _kind_of(db_type: str) -> Any:
    return _VALUES.get(base_type(db_type))


def _is_plain(value: Any, field: Any, connection: Any) -> bool:
    """Whether the value reaches the database as it is, and is one that a filter takes."""
    if isinstance(value, float | Decimal) and not isfinite(value):
        return False
    return not hasattr(field, "get_placeholder") and field.get_db_prep_value(value, connection, prepared=True) == value


def _joined(operator: str, filters: list[Filter]) -> Filter:
    return filters[0] if len(filters) == 1 else {operator: filters}
