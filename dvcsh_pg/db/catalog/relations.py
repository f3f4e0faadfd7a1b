"""A user's table or view to learn from."""

from typing import NamedTuple

from ...errors import InputError
from ..client.steps import Operation, Query
from .tables import Column, TableName, readings
from .templates import ident, sql

NUMBER_TYPES = ("int2", "int4", "int8", "float4", "float8", "numeric")
# Tables, partitioned tables, views, materialized views and foreign tables.
_KINDS = "rpvmf"


class Relation(NamedTuple):
    oid: int
    name: tuple[str, str]
    is_temporary: bool
    # All but "weight".
    columns: dict[str, Column]
    has_weights: bool


def find_relation(name: TableName, contents: str) -> Operation[Relation]:
    """`contents` says what it holds, for the error."""
    schemas, names = zip(*readings(name), strict=True)
    found = yield Query(sql("catalog.find_table"), (list(schemas), list(names)))
    if not found or found[0][3] not in _KINDS:
        raise InputError(f"There is no table or view {ident(name)} to read {contents} from.", sqlstate="42P01")
    oid, schema, relation, _, persistence, *_ = found[0]
    columns = {row[0]: Column(*row) for row in (yield Query(sql("catalog.columns"), (oid,)))}
    weight = columns.pop("weight", None)
    if weight and weight.type_name not in NUMBER_TYPES:
        shown = ident((schema, relation))
        raise InputError(f'Column "weight" of {shown} has type {weight.declared}, but must hold numbers.')
    return Relation(oid, (schema, relation), persistence == "t", columns, weight is not None)
