"""What holds for an index's whole life. It follows from `create_index`'s arguments and the table's definition."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from ...errors import InputError
from ...limits import MAX_BITS, whole_number
from . import templates
from .copies import Check, checks_of, copies_of, included
from .keys import Key, KeyPart
from .tables import CODE_KINDS, VECTOR_KINDS, Column, Table
from .templates import checked_name, ident, inert_ident

FORMAT_VERSION = 2
METRICS = ("cosine", "l2", "ip")

_LABELLED_BITS = 256
_UNLABELLED_BITS = 512
_SHORT_BYTES = 64
_SEND_FUNCTIONS = {"bit": "varbit_send", "int8": "int8send", "bytea": "byteasend", "hex": "textsend"}


@dataclass(frozen=True)
class Source:
    """The table and columns that an index reads, by their present names."""

    described: Table
    key_columns: list[str]
    value: str
    labels: str | None
    # The copied columns, the scope first. One that was dropped is None.
    copies: Sequence[str | None] = ()

    @property
    def table(self) -> str:
        return inert_ident((self.described.schema, self.described.name))

    @property
    def label_sets(self) -> bool:
        column = self.described.column(self.labels) if self.labels else None
        return bool(column and (column.category == "A" or column.holds_json))

    @property
    def numeric_labels(self) -> bool:
        kind = self.described.column(self.labels).type_name if self.labels else ""
        return kind.lstrip("_") in ("float4", "float8", "numeric")

    @property
    def generated(self) -> bool:
        """Whether an expression gives the indexed column, or a copied one."""
        return any(self.described.column(name).generated for name in (self.value, *self._present_copies))

    @property
    def copies_virtual(self) -> bool:
        return any(self.described.column(name).generated == "v" for name in self._present_copies)

    @property
    def virtual(self) -> bool:
        """Whether the indexed column is computed as it is read, so that a trigger's row lacks it."""
        return self.described.column(self.value).generated == "v"

    def watched(self, row: str) -> str:
        names = (*self.key_columns, self.value, *self._present_copies)
        return ", ".join(f"{row}.{inert_ident(name)}" for name in names)

    def copied(self, row: str) -> str:
        return ", ".join(f"{row}.{inert_ident(name)}" if name else "NULL" for name in self.copies)

    @property
    def _present_copies(self) -> list[str]:
        return [name for name in self.copies if name]


@dataclass(frozen=True)
class Definition:
    name: str
    key: Key
    value_kind: str
    value_type: Sequence[str]
    metric: str
    queue: bool
    # The label column's name when the index was created.
    labels: str | None
    # Whether searches rerank by default, and so give true distances. No build changes that.
    reranks: bool
    # The width that was asked for, or that the column of ready codes declares.
    n_bits: int | None
    # The method and parameters of the first training, or None for the default.
    recipe: dict[str, Any] | None
    partitioned: bool
    # A shard's number from 1, or 0 for a coordinator, which holds no rows. None on a single server.
    shard: int | None = None
    # The seconds that a coordinator gives a shard for one statement.
    shard_timeout: float | None = None
    # The names of the scope column and of the included ones when the index was created.
    scope: str | None = None
    include: Sequence[str] = ()
    # Their copies in the tables of codes, the scope first. A coordinator has none.
    copies: Sequence[Column] = ()
    # The keys that lead to the labels, if their column holds JSON.
    label_path: Sequence[str] = ()
    # The schema and name of the table or view of pairs.
    pairs: str | Sequence[str] | None = None

    @property
    def coordinates(self) -> bool:
        return self.shard == 0

    @property
    def schema(self) -> str:
        return ident(self.name)

    @property
    def key_type(self) -> str:
        return inert_ident((self.name, "key") if self.key.composite else self.key.parts[0].type)

    @property
    def key_declaration(self) -> str:
        return self.key_type if self.key.composite else self.key.parts[0].declaration

    @cached_property
    def learned(self) -> bool:
        return self.value_kind in VECTOR_KINDS.values()

    @property
    def value_is_array(self) -> bool:
        return self.value_kind.endswith("[]")

    @property
    def default_bits(self) -> int | None:
        """The width of the first build's codes, if that is known beforehand."""
        if self.n_bits or not self.learned:
            return self.n_bits
        return _UNLABELLED_BITS if self.reranks else _LABELLED_BITS

    @property
    def scope_copy(self) -> Column | None:
        return self.copies[0] if self.scope and self.copies else None

    @property
    def included_copies(self) -> Sequence[Column]:
        return self.copies[bool(self.scope) :]

    @property
    def checks(self) -> dict[str, list[Check]]:
        """What a search can test on each copy, by the copy's name."""
        return {copy.name: checks_of(copy, copy is self.scope_copy) for copy in self.copies}

    @property
    def copy_columns(self) -> dict[str, str]:
        """The fields of the type `copies`, which are also columns of the tables of codes, and their types."""
        return {copy.name: copy.declaration for copy in self.copies} | {"first_long": "smallint"} if self.copies else {}

    @property
    def long_copies(self) -> list[str]:
        """The copies for which a B-tree's entry may have no room."""
        return [copy.name for copy in self.copies if self.key.can_be_long or not 0 < copy.length <= _SHORT_BYTES]

    @property
    def trigger_prefix(self) -> str:
        return trigger_prefix(self.name)

    def label_column(self, source: Source) -> Column | None:
        """A coordinator's source names none, but its table has the column."""
        return source.described.columns.get(source.labels or self.labels or "")

    def labels_argument(self, column: str | None) -> str | None:
        """What `create_index` takes as `labels`, if the label column has this name."""
        return column and ".".join([column, *self.label_path])

    def label_type(self, source: Source) -> str:
        """The type in which `predict` gives a label. Text stands in for a user's type, which can then be dropped."""
        column = self.label_column(source)
        is_built_in = column and column.type_schema == "pg_catalog" and not self.label_path
        return ident(("pg_catalog", column.type_name.removeprefix("_") if column and is_built_in else "text"))

    def key_in(self, source: Source, row: str) -> str:
        """SQL for the key of a row of the user's table."""
        columns = ", ".join(f"{row}.{inert_ident(column)}" for column in source.key_columns)
        return f"{'ROW' if self.key.composite else ''}({columns})::{self.key_type}"

    def key_again(self, key: str) -> str:
        """SQL for a key in the index's own type, from any record with the same fields."""
        return f"ROW({self.key.fields(key)})::{self.key_type}" if self.key.composite else key

    def sent(self, value: str) -> str:
        """SQL for a value of the indexed column in its binary form."""
        if self.value_kind in ("vector", "halfvec"):
            return f"{inert_ident(self.value_type[0])}.{self.value_kind}_send({value})"
        return f"{_SEND_FUNCTIONS.get(self.value_kind, 'array_send')}({value})"

    def script(self, path: str, /, **context: Any) -> str:
        return templates.script(path, **self._context(), **context)

    def sql(self, query: str, /, **context: Any) -> str:
        return templates.sql(query, **self._context(), **context)

    def _context(self) -> dict[str, Any]:
        return {
            **names_of(self.name),
            "index": self,
            "key": self.key_type,
            "by_key": self.key.order,
            "value_type": inert_ident(self.value_type),
            "trigger": self.trigger_prefix,
            # What ends the fields of a `change` that has no copies to store.
            "no_copies": ", NULL" if self.copies else "",
        }

    def to_json(self) -> str:
        """All but the types, which can be renamed or moved, and are read from the catalogs."""
        stored = {field.name: getattr(self, field.name) for field in fields(self)}
        del stored["value_type"], stored["copies"]
        if not self.label_path:
            del stored["label_path"]
        if self.pairs is None:
            del stored["pairs"]
        parts = [{"name": part.name, "place": part.place} for part in self.key.parts]
        stored |= {"format": FORMAT_VERSION, "key": {"parts": parts, "composite": self.key.composite}}
        return json.dumps(stored, sort_keys=True, ensure_ascii=False)

    @classmethod
    def from_json(cls, stored: dict[str, Any], types: Sequence[Any], copies: Sequence[Column]) -> "Definition":
        """`types` has (type, schema of its operators, collation) for each part of the key, and then for the value."""
        *key_types, (value_type, _, _) = types
        parts = [
            KeyPart(p["name"], p["place"], *found) for p, found in zip(stored["key"]["parts"], key_types, strict=True)
        ]
        given = {name: setting for name, setting in stored.items() if name not in ("format", "key")}
        return cls(key=Key(parts, stored["key"]["composite"]), value_type=value_type, copies=copies, **given)


@dataclass(frozen=True)
class Arguments:
    """The arguments of `create_index` that define an index."""

    vector: str | None = None
    code: str | None = None
    labels: str | None = None
    key: str | Sequence[str] | None = None
    metric: str = "cosine"
    queue: bool = False
    scope: str | None = None
    include: str | Sequence[str] | None = None
    n_bits: int | None = None
    recipe: dict[str, Any] | None = None
    has_model: bool = False
    pairs: str | Sequence[str] | None = None


def trigger_prefix(index: str) -> str:
    # The index's own name may fill all 63 bytes.
    return "dvcsh_" + hashlib.sha256(index.encode()).hexdigest()[:16]


def names_of(index: str) -> dict[str, str]:
    """What a template needs if it only has to name the index's objects."""
    return {"name": index, "schema": inert_ident(index)}


def define(name: str, table: Table, given: Arguments) -> tuple[Definition, Source]:
    """Check the arguments against the table."""
    if (given.vector is None) == (given.code is None):
        raise InputError("Name either a vector column (vector=) or a column of ready codes (code=).")
    if given.metric not in METRICS:
        raise InputError(f"metric must be one of {', '.join(METRICS)}, not {given.metric!r}.")
    if table.persistence == "t" or table.inherited_from:
        raise InputError(
            f"Table {table.sql} is temporary or has inheritance children, so its writes cannot be followed."
        )
    value = table.column(given.vector or given.code or "")
    kind = value.kind(CODE_KINDS if given.vector is None else VECTOR_KINDS)
    labels, label_path = (None, []) if given.labels is None else _labels_in(table, given.labels)
    if given.vector is None and (given.has_model or given.labels or given.pairs):
        raise InputError("An index of ready codes takes no model and no labels or pairs.")
    n_bits = None if given.n_bits is None else whole_number("n_bits", given.n_bits, 1, MAX_BITS)
    declared = 64 if kind == "int8" else value.modifier if value.type_name == "bit" and value.modifier > 0 else None
    if declared and declared > MAX_BITS:
        raise InputError(f"Column {ident(value.name)} has {declared:,} bits, not 1 to {MAX_BITS:,}.")
    if declared and n_bits not in (None, declared):
        raise InputError(f"n_bits is {n_bits}, but the codes have {declared} bits.")
    include = included(given.include, given.scope)
    unique = table.unique_key(given.key)
    columns = [table.column(part[0]) for part in unique]
    numbers = sorted(column.number for column in columns)
    parts = [
        KeyPart(column.name, numbers.index(column.number) + 1, column.type, operators, collation)
        for column, (_, operators, collation) in zip(columns, unique, strict=True)
    ]
    # There are no arrays of arrays, and a query spreads a row over columns, so such keys are wrapped as well.
    composite = len(parts) > 1 or columns[0].category in "AC"
    definition = Definition(
        name=checked_name("an index", name),
        key=Key(parts, composite),
        value_kind=kind,
        value_type=value.type,
        metric=given.metric,
        queue=bool(given.queue),
        labels=labels,
        label_path=label_path,
        reranks=given.vector is not None and given.labels is None and given.pairs is None,
        n_bits=declared or n_bits,
        recipe=given.recipe,
        partitioned=table.kind == "p",
        scope=given.scope,
        include=include,
        copies=copies_of(table, given.scope, include, value),
        pairs=given.pairs,
    )
    copied = [given.scope, *include] if given.scope else include
    return definition, Source(table, [column.name for column in columns], value.name, labels, copied)


def _labels_in(table: Table, given: str) -> tuple[str, list[str]]:
    """The label column, and the keys after its name that lead to a field. As in a filter, the longest name wins."""
    parts = given.split(".") if isinstance(given, str) and "\0" not in given else []
    for end in range(len(parts), 0, -1):
        column, path = table.columns.get(".".join(parts[:end])), parts[end:]
        if column and column.holds_json == bool(path):
            return column.name, path
    raise InputError(
        f"Column {ident(table.column(given).name)} holds JSON, but labels must be scalars or arrays.",
        hint=f'Name a field of it, as in "{given}.topic".',
    )


def scope_and_include(definition: Definition, source: Source) -> tuple[str | None, list[str]]:
    """Those arguments of `create_index`, by the columns' present names. A dropped column is left out."""
    if definition.coordinates:
        return definition.scope, list(definition.include)
    scope, *include = source.copies if definition.scope else (None, *source.copies)
    return scope, [name for name in include if name]
