"""Turns the arguments of a search into a call of one of the index's SQL functions."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from psycopg.sql import Composable

from ...errors import InputError
from ...limits import MAX_K, whole_number
from ..catalog import schema
from ..catalog.definition import Definition
from ..catalog.templates import ident
from ..client.steps import Operation
from .filters import filter_json
from .keys import key_text, key_texts

Where = Mapping[str, Any] | Composable | None


class Hit(NamedTuple):
    """A row's key, a tuple if the key has several columns, and its distance from the query."""

    id: Any
    distance: float


class Call:
    """The named arguments of a search function, and their parameters."""

    def __init__(self, definition: Definition, first_parameter: int) -> None:
        self.definition = definition
        self.prefix = ""
        self.arguments = ""
        self.params: list[Any] = []
        self._first = first_parameter

    def add(self, name: str, value: Any) -> None:
        if value is not None:
            self.arguments += f", {name} => {self._parameter(value)}"

    def narrow(self, where: Where, ids: Iterable[Any] | None) -> Operation[None]:
        if isinstance(ids, str | bytes) or not isinstance(ids, Iterable | None):
            raise InputError(f"ids must be a collection of keys, not {ids!r}.")
        keys = None if ids is None else key_texts(self.definition.key, ids)
        if isinstance(where, Composable):
            yield from self._narrow_by_condition(where, keys)
            return
        if where is not None and not (isinstance(where, Mapping) and all(isinstance(name, str) for name in where)):
            raise InputError(
                f"where must be a dict of column names, or a composed psycopg.sql condition, not {where!r}."
            )
        self.add("filter", None if where is None else filter_json(where))
        self.add("ids", keys)

    def set_effort(self, probes: int | None, rerank: bool | None, exact: bool, candidates: int | None) -> None:
        for name, flag in (("rerank", rerank), ("exact", exact)):
            if not isinstance(flag, bool | np.bool_ | None):
                raise InputError(f"{name} must be True or False, not {flag!r}.")
        if not self.definition.learned:
            if rerank or candidates is not None:
                raise InputError(
                    f"Index {self.definition.schema} holds ready codes, so it has no vectors to rerank by."
                )
            return
        self.add("probes", None if probes is None else whole_number("probes", probes, 1, 2**31 - 1))
        self.add("rerank", None if rerank is None else bool(rerank))
        self.add("exact", True if exact else None)
        self.add("candidates", None if candidates is None else whole_number("candidates", candidates, 1, MAX_K))

    def resume(self, after: Hit | None) -> None:
        if after is not None:
            if (
                not isinstance(after, tuple | list)
                or len(after) != 2
                or after[0] is None
                or not isinstance(after[1], Real)
            ):
                raise InputError(f"after must be the last hit of the page before, not {str(after)[:80]}.")
            self.add("after_id", self.key(after[0]))
            self.add("after_distance", float(after[1]))

    def key(self, key: Any) -> str:
        return key_text(self.definition.key, key)

    def _narrow_by_condition(self, condition: Composable, keys: list[str] | None) -> Operation[None]:
        source = yield from schema.read_source(self.definition)
        key = self.definition.queries("rows").key_in(source, ident(source.described.name))
        among = f" AND {key} = ANY ({self._parameter(keys)}::{self.definition.key_type}[])" if keys is not None else ""
        # In a CTE, a misspelt column cannot be taken for one of the outer query's.
        self.prefix = (
            f"WITH matching (ids) AS MATERIALIZED (SELECT ARRAY(SELECT {key} FROM {source.table} "
            f"WHERE ({condition.as_string()}\n){among})) "
        )
        self.arguments += ", ids => (SELECT ids FROM matching)"

    def _parameter(self, value: Any) -> str:
        self.params.append(value)
        return f"${self._first + len(self.params) - 1}"
