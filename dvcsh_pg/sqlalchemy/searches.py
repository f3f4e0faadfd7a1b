"""The searches of an index, as selectables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import (
    BindParameter,
    Column,
    ColumnElement,
    Date,
    DateTime,
    Double,
    Integer,
    Select,
    TableValuedAlias,
    Time,
    bindparam,
    column,
    inspect,
    select,
    type_coerce,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.sql.visitors import InternalTraversal
from sqlalchemy.types import NullType, UserDefinedType

from ..db.catalog.templates import checked_name
from ..db.search.filters import native
from ..db.search.keys import key_part
from ..db.search.request import MAX_INTEGER, Request
from ..errors import InputError
from ..limits import MAX_K, whole_number
from .execution import note_search
from .requests import BoundRequest, Caches, Slot

Where = ColumnElement[bool] | Select[Any] | Mapping[str, Any] | None

_UNTYPED = NullType()
_INTEGER, _DOUBLE = Integer(), Double[float]()
_DISTANCE, _WHOLE_DISTANCE, _RANK = column("distance", _DOUBLE), column("distance", _INTEGER), column("rank", _INTEGER)
_GROUP = column("group", _INTEGER)
# How each function's result is read. `fields` spreads a key of several columns.
_HITS = "SELECT (h.id){fields}, h.distance, h.ordinality FROM {call} WITH ORDINALITY AS h"
_QUERIES = {
    "duplicates": "SELECT (d.id){fields}, (d.other){fields}, d.distance FROM {call} AS d",
    "duplicate_groups": "SELECT g.ordinality, (m.id){fields} "
    "FROM {call} WITH ORDINALITY AS g, LATERAL (SELECT unnest(g.ids)) AS m (id)",
    "predict_code": "SELECT * FROM {call} WITH ORDINALITY",
    "novelty_code": "SELECT {call}",
}
# Bits and vectors travel as text, the one form that every driver sends alike.
_SLOT_CASTS = {
    "code": "text::varbit",
    "weights": "text::varbit",
    "vector": "text::real[]",
    "top_logit": "text::float8",
    "generation": "bigint",
    "filter": "text::jsonb",
    "against": "text::jsonb",
    "probes": "integer",
    "rerank": "boolean",
    "exact": "boolean",
    "candidates": "integer",
    "space": "text",
    "digest": "text",
}


class SearchIndex:
    """The index `name`, on the table of a mapped class or Table. `key` is needed if it is not the primary key.

    Each search gives a selectable with the columns `id` (or the key's own, if there are several), `distance` and
    `rank`, from 1. The object needs no connection, and threads, tasks and engines may share it.
    """

    def __init__(self, name: str, table: Any, key: Sequence[Any] | None = None) -> None:
        described = inspect(table, raiseerr=False)
        columns = [_column(part) for part in key or getattr(described, "primary_key", ())]
        if not columns or not all(isinstance(part, Column) for part in columns):
            raise InputError(f"Give a mapped class or a Table with a primary key, or key=[columns], not {table!r}.")
        self.name = checked_name("an index", name)
        self._key = columns
        names = [part.name for part in columns] if len(columns) > 1 else ["id"]
        self._key_columns = [column(name, part.type) for name, part in zip(names, columns, strict=True)]
        self._caches = Caches(name, columns)

    def search(
        self,
        query: Any,
        k: int | ColumnElement[int] = 10,
        *,
        where: Where = None,
        probes: int | None = None,
        rerank: bool | None = None,
        exact: bool = False,
        candidates: int | None = None,
        after: tuple[Any, float] | None = None,
        space: str | None = None,
    ) -> TableValuedAlias:
        """The `k` rows nearest to a vector, or to a `bindparam` that will hold one. The options are `Index.search`'s.

        `where` is a condition on the table, a SELECT of keys, or a filter dict.
        """
        effort = {"probes": probes, "rerank": rerank, "exact": exact, "candidates": candidates, "space": space}
        return self._hits("search", query, {"k": _count("k", k, MAX_K)}, where, after, effort)

    def neighbors(
        self,
        key: Any,
        k: int | ColumnElement[int] = 10,
        *,
        where: Where = None,
        probes: int | None = None,
        rerank: bool | None = None,
        exact: bool = False,
        candidates: int | None = None,
        after: tuple[Any, float] | None = None,
    ) -> TableValuedAlias:
        """The `k` rows nearest to the stored row `key`, which is left out."""
        given = {"key": self._key_values(key), "k": _count("k", k, MAX_K)}
        effort = {"probes": probes, "rerank": rerank, "exact": exact, "candidates": candidates}
        return self._hits("neighbors", None, given, where, after, effort)

    def knn(
        self, code: Any, k: int | ColumnElement[int] = 10, *, where: Where = None, after: tuple[Any, int] | None = None
    ) -> TableValuedAlias:
        """Exactly the `k` rows of least Hamming distance from `code`."""
        return self._hits("knn", code, {"k": _count("k", k, MAX_K)}, where, after, {})

    def within(
        self,
        code: Any,
        radius: int | ColumnElement[int],
        k: int | ColumnElement[int] | None = None,
        *,
        where: Where = None,
        after: tuple[Any, int] | None = None,
    ) -> TableValuedAlias:
        """All rows, or the first `k`, at Hamming distance `radius` or less from `code`."""
        given = {"radius": _count("radius", radius, MAX_INTEGER)} | ({} if k is None else {"k": _count("k", k, MAX_K)})
        return self._hits("within", code, given, where, after, {})

    def duplicates(
        self, radius: int | ColumnElement[int], *, where: Where = None, against: Where = None, groups: bool = False
    ) -> TableValuedAlias:
        """The pairs of `Index.duplicates`, with the columns `id`, `other` and `distance`.

        With `groups` there is a row for each member of a group, with the columns `group`, from 1, and `id`.
        A key of several columns has their names in place of `id`, and the same after `other_` in place of `other`.
        """
        given = {"radius": _count("radius", radius, MAX_INTEGER)}
        for rows, filter_name, ids_name in ((where, "filter", "ids"), (against, "against", "against_ids")):
            request = BoundRequest(self._caches, Request("duplicates", where=_as_dict(rows)))
            given[filter_name] = [bindparam(None, Slot(request, "filter"), _UNTYPED)]
            given |= self._keys_of(rows, ids_name)
        keys = self._key_columns
        if groups:
            columns = [_GROUP, *keys]
        else:
            others = [column(f"other_{key.name}" if len(keys) > 1 else "other", key.type) for key in keys]
            columns = [*keys, *others, _WHOLE_DISTANCE]
        return self._call("duplicate_groups" if groups else "duplicates", given, columns)

    def predict(self, query: Any, k: int | ColumnElement[int] = 3, *, where: Where = None) -> TableValuedAlias:
        """Up to `k` labels for a vector, with the columns `label`, `probability` and `rank`, the likeliest being 1."""
        given = {"k": _count("k", k, MAX_K)} | self._prediction("predict_code", query, where)
        return self._call("predict_code", given, [column("label"), column("probability", _DOUBLE), _RANK])

    def novelty(self, query: Any, *, where: Where = None) -> ColumnElement[float]:
        """An expression from 0 to 1: the share of the table's own rows that look more familiar than a vector."""
        given = self._prediction("novelty_code", query, where, "top_logit")
        return select(self._call("novelty_code", given, [column("novelty", _DOUBLE)])).scalar_subquery()

    def _prediction(self, function: str, query: Any, where: Where, *slots: str) -> dict[str, list[Any]]:
        request = BoundRequest(self._caches, Request("search", query, where=_as_dict(where)), function)
        given = _slots(request, [*slots, "code", "weights", "vector", "generation", "filter"])
        return given | self._keys_of(where, "ids")

    def _hits(
        self, function: str, query: Any, given: dict[str, list[Any]], where: Any, after: Any, effort: dict[str, Any]
    ) -> TableValuedAlias:
        """`given` holds the expressions of each SQL argument that needs no model."""
        plain = Request(function, query, where=_as_dict(where), **effort)
        request = BoundRequest(self._caches, plain)
        function = "search_code" if function == "search" else function
        slots = [*request.effort, *(["filter"] if isinstance(where, Mapping) else [])]
        if function != "neighbors":
            slots += ["code", "weights", "vector", "generation"] if function == "search_code" else ["code"]
        if plain.space is not None:
            function, slots = "search_space_code", [*slots, "space", "digest"]
        # Even with no other slot, one lets the key be checked against the index's.
        given |= _slots(request, slots or ["filter"])
        given |= self._keys_of(where, "ids")
        if after is not None:
            if not isinstance(after, Sequence) or len(after) != 2 or not isinstance(after[1], int | float):
                raise InputError(f"after must be the key and distance of the last hit, not {str(after)[:80]}.")
            given["after_id"] = self._key_values(after[0])
            given["after_distance"] = [bindparam(None, after[1], _DOUBLE)]
        distance = _WHOLE_DISTANCE if function in ("knn", "within") else _DISTANCE
        return self._call(function, given, [*self._key_columns, distance, _RANK])

    def _call(self, function: str, given: dict[str, list[Any]], columns: list[Any]) -> TableValuedAlias:
        names = tuple(each.name for each in columns)
        return _SearchCall(self.name, function, len(self._key) > 1, names, given).table_valued(*columns)

    def _keys_of(self, where: Where, argument: str) -> dict[str, list[Any]]:
        """The SQL argument that lists the keys of a condition or a SELECT. A dict needs none."""
        if isinstance(where, Mapping | None):
            return {}
        keys = where if isinstance(where, Select) else select(*self._key).where(where)
        return {argument: [keys.correlate(None).scalar_subquery()]}

    def _key_values(self, key: Any) -> list[Any]:
        values = key if len(self._key) > 1 else [key]
        if not isinstance(values, tuple | list) or len(values) != len(self._key):
            raise InputError(f"The key has {len(self._key)} columns, so give as many values, not {key!r:.80}.")
        return [
            type_coerce(_key_part(value, part.type), part.type) for value, part in zip(values, self._key, strict=True)
        ]


class _Withheld(UserDefinedType[Any]):
    """A statement keeps only the parameters that it names. So it names the query's, which is sent as NULL."""

    cache_ok = True

    def bind_processor(self, dialect: Any) -> Callable[[Any], None]:
        return lambda _: None


class _SearchCall(FunctionElement[Any]):
    inherit_cache = True
    name = "hits"
    _traverse_internals = [*FunctionElement._traverse_internals, ("shape", InternalTraversal.dp_plain_obj)]  # noqa: RUF012

    def __init__(
        self, index: str, function: str, composite: bool, names: tuple[str, ...], arguments: dict[str, list[Any]]
    ) -> None:
        """`composite` says that the key has several columns, and `names` are the result's columns."""
        super().__init__(*(part for parts in arguments.values() for part in parts))
        self.shape = index, function, composite, names, tuple((name, len(parts)) for name, parts in arguments.items())


@compiles(_SearchCall)
def _compile(call: _SearchCall, compiler: Any, **options: Any) -> str:
    note_search(compiler)
    index, function, composite, names, arguments = call.shape
    s = compiler.preparer.quote_identifier(index)
    compiled = (compiler.process(clause, **options) for clause in call.clauses)
    named = []
    for name, count in arguments:
        parts = [next(compiled) for _ in range(count)]
        text = ", ".join(parts)
        if name in _SLOT_CASTS:
            text = f"coalesce({', '.join(f'{part}::{_SLOT_CASTS[name]}' for part in parts)})"
        elif name in ("ids", "against_ids"):
            text = f"ARRAY(SELECT ROW(k.*)::{s}.key FROM {text} AS k)" if composite else f"ARRAY{text}"
        elif count > 1:
            text = f"ROW({text})::{s}.key"
        named.append(f"{name} => {text}")
    call_text = f"{s}.{function}({', '.join(named)})"
    columns = ", ".join(map(compiler.preparer.quote, names))
    query = _QUERIES.get(function, _HITS).format(call=call_text, fields=".*" if composite else "")
    return f"(SELECT * FROM ({query}) AS hits ({columns}))"


def _slots(request: BoundRequest, names: list[str]) -> dict[str, list[Any]]:
    given: dict[str, list[Any]] = {name: [bindparam(None, Slot(request, name), _UNTYPED)] for name in names}
    if isinstance(query := request.request.query, BindParameter):
        given["code"].append(type_coerce(query, _Withheld()))
    return given


def _as_dict(where: Where) -> Mapping[str, Any] | None:
    return where if isinstance(where, Mapping) else None


def _column(part: Any) -> Any:
    """The table's own column behind a mapped attribute."""
    return part.property.columns[0] if hasattr(part, "property") else part


def _key_part(value: Any, column_type: Any) -> Any:
    """SQLAlchemy casts a parameter to its column's type, which must not cut or round it."""
    value = native(value) if isinstance(value, np.datetime64 | np.timedelta64) else value
    for kind, name in ((Integer, "int8"), (Date, "date"), (DateTime, "timestamp"), (Time, "time")):
        if isinstance(column_type, kind) and not getattr(column_type, "timezone", False):
            value = key_part(name, value)
    return value.item() if isinstance(value, np.generic) else value


def _count(name: str, value: Any, most: int) -> list[Any]:
    if isinstance(value, ColumnElement):
        return [type_coerce(value, _INTEGER)]
    return [bindparam(None, whole_number(name, value, 0, most), _INTEGER)]
