"""Runs a QuerySet's search through the client, among the rows that the QuerySet's filters keep."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from django.core.exceptions import EmptyResultSet
from django.db import models
from django.db.models.sql import Query
from django.db.models.sql.where import WhereNode

from ..db.catalog import stored
from ..db.catalog.definition import Definition
from ..db.catalog.templates import inert_ident, literal
from ..db.client import wire
from ..db.client.steps import Operation
from ..db.index import Index
from ..db.search.cache import ModelCache
from ..db.search.request import Hit
from ..db.search.sifting import Listed
from ..errors import InputError
from .connections import Aliased, conditions_errors, table_of
from .filters import Filter, split


class Found(NamedTuple):
    """The hits of a search, ready for SQL."""

    # The key's columns, as the query names them.
    columns: list[str]
    # An array of the hits' values for each of those. As parameters, two uses of it would not count as one expression,
    # which DISTINCT and GROUP BY need.
    arrays: str
    distances: list[float]


class _Key(NamedTuple):
    """An index's key, as a model has it."""

    fields: list[Any]
    types: list[str]
    # The model whose table is indexed. It may be a parent of the one that is searched.
    owner: Any


class _ModelIndex(Index):
    """An index as one model sees it in one database."""

    def __init__(self, alias: str, name: str, model: Any) -> None:
        super().__init__(Aliased(alias), name)
        self._cache, self._searched = ModelCache(name, self._find_key), model

    @property
    def key(self) -> _Key:
        if not self._cache.index:
            self._connections.run(self._cache.load())
        return self._key

    def _find_key(self, definition: Definition) -> Operation[None]:
        """Hits matched with any other column would be wrong, with no sign of it."""
        source, meta = (yield from stored.read_source(definition)), self._searched._meta
        table = source.described
        for owner in (self._searched, *meta.get_parent_list()):
            if table_of(owner) in (table.name, (table.schema, table.name)):
                break
        else:
            raise InputError(f"Index {definition.schema} is on table {table.sql}, not on that of {meta.label}.")
        own = {field.column: field for field in meta.local_concrete_fields}
        if owner is not self._searched:
            link = meta.get_ancestor_link(owner)
            own = {owner._meta.pk.column: link} if link.target_field.primary_key else {}
        if not own.keys() >= set(source.key_columns):
            raise InputError(
                f"The key of index {definition.schema} is ({', '.join(source.key_columns)}), "
                f"which is not among the own fields of {meta.label}."
            )
        types = [inert_ident(part.type) for part in definition.key.parts]
        self._key = _Key([own[column] for column in source.key_columns], types, owner)


# Each keeps its index's model. Migrations make model classes without end, so there is a limit.
_index = lru_cache(maxsize=256)(_ModelIndex)


@dataclass(frozen=True, eq=False)
class Search:
    """A call of one of `Index`'s methods. `args` are those that come before `k`."""

    index: str
    method: str
    args: tuple[Any, ...]
    k: int | None
    options: dict[str, Any]
    # The name that the rows' distance gets.
    annotation: str

    def run(self, compiler: Any, conditions: list[Any]) -> Found:
        query, connection = compiler.query, compiler.connection
        index = _index(connection.alias, self.index, query.model._meta.concrete_model)
        alias, key = next(iter(query.alias_map)), None
        while key != index.key:  # the index may have been made again, with another key
            key = index.key
            columns = [field.get_col(alias) for field in key.fields]
            args, options = self._with_keys(key, connection)
            try:
                where = self._where(compiler, key, columns, conditions)
            except EmptyResultSet:
                hits = []
                break
            with conditions_errors(connection, self.index) if isinstance(where, Listed) else nullcontext():
                hits = getattr(index, self.method)(*args, k=self.k, where=where, **options)
        arrays = zip(_arrays(hits, len(columns)), key.types, strict=True)
        return Found(
            [compiler.compile(column)[0] for column in columns],
            ", ".join(f"{literal(array)}::{type_name}[]" for array, type_name in arrays).replace("%", "%%"),
            [hit.distance for hit in hits],
        )

    def _where(self, compiler: Any, key: _Key, columns: list[Any], conditions: list[Any]) -> Filter | Listed | None:
        query, connection = compiler.query, compiler.connection
        where, rest = split(conditions, key.owner, compiler)
        # A child model has only some of the rows of its parent's table.
        if self.k and (rest or key.owner is not query.model._meta.concrete_model):
            return Listed(_listing(query, connection, columns, conditions), where)
        return where

    def _with_keys(self, key: _Key, connection: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments and options, with keys in place of model instances."""
        args, options = self.args, self.options
        if isinstance(args[0], models.Model):
            args = (self._key_of(args[0], key, connection),)
        if isinstance(last := options.get("after"), models.Model):
            if not hasattr(last, self.annotation):
                raise InputError(f"after must be the last row of the page before, which has a {self.annotation}.")
            options = options | {"after": (self._key_of(last, key, connection), getattr(last, self.annotation))}
        return args, options

    def _key_of(self, row: Any, key: _Key, connection: Any) -> Any:
        if not isinstance(row, key.owner):
            raise InputError(f"Index {self.index} holds rows of {key.owner._meta.label}, not of {row._meta.label}.")
        values = [field.get_db_prep_value(getattr(row, field.attname, row.pk), connection) for field in key.fields]
        if None in values:
            raise InputError(f"This {row._meta.label} has no key, so it has no neighbors.", hint="Save it first.")
        return tuple(values) if len(values) > 1 else values[0]


def _listing(query: Any, connection: Any, columns: list[Any], conditions: list[Any]) -> str:
    """The statement that lists the keys of the rows that meet the conditions."""
    keys = query.chain(Query)
    # A condition on an aggregate filters rows only if each row is a group of its own.
    row = [field.get_col(columns[0].alias) for field in query.model._meta.pk_fields]
    by_row = query.group_by is True or set(row) <= set(query.group_by or ())
    keys.where = WhereNode([part for part in conditions if by_row or not part.contains_aggregate])
    keys.group_by = (*row, *columns) if keys.where.contains_aggregate else None
    keys.clear_select_clause()
    keys.clear_ordering(force=True)
    keys.clear_limits()
    keys.select, keys.annotations = tuple(columns), {}
    keys.distinct, keys.distinct_fields, keys.select_for_update, keys.explain_info = False, (), False, None
    if keys.get_external_cols():
        raise InputError("A search runs once, so its filters cannot refer to an outer query.")
    with connection.wrap_database_errors:
        return connection.ops.compose_sql(*keys.get_compiler(connection=connection).as_sql())


def _arrays(hits: list[Hit], width: int) -> list[str]:
    """For each column of a key, the hits' values as the text of an array."""
    return [wire.literal([hit.id[place] if width > 1 else hit.id for hit in hits]) for place in range(width)]
