"""Translates LangChain's metadata filters into the `where` of an index."""

from collections.abc import Mapping
from typing import Any

from ..db.search.filters import native
from ..errors import InputError
from ..limits import MAX_FILTER_DEPTH
from .layout import Layout

Where = dict[str, Any]

_AS_OURS = ("$eq", "$ne", "$lt", "$lte", "$gt", "$gte", "$in", "$nin", "$like", "$ilike", "$contains")
_OPERATORS = (*_AS_OURS, "$between", "$exists")


def where_for(layout: Layout, given: Any, depth: int = 0) -> Where:
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise InputError(f"A filter must be a dict of metadata keys, not {given!r:.200}.")
    if depth > MAX_FILTER_DEPTH:
        raise InputError(f"A filter may nest $and, $or and $not at most {MAX_FILTER_DEPTH} deep.")
    parts = []
    for key, wanted in given.items():
        if key.startswith("$"):
            parts.append(_combined(layout, key.lower(), native(wanted), depth + 1))
        else:
            conditions = wanted if isinstance(wanted, Mapping) and wanted else {"$eq": wanted}
            parts += [_condition(layout, key, operator, native(value)) for operator, value in conditions.items()]
    return {"$and": parts} if len(parts) > 1 else parts[0] if parts else {}


def names_a_key(given: Any) -> bool:
    """False for a filter that is empty but for its $and, $or and $not, as one built from an empty list is."""
    if isinstance(given, Mapping):
        return any(not str(key).startswith("$") or names_a_key(part) for key, part in given.items())
    return isinstance(given, list | tuple) and any(map(names_a_key, given))


def _combined(layout: Layout, operator: str, wanted: Any, depth: int) -> Where:
    if operator not in ("$and", "$or", "$not"):
        raise InputError(f"A filter has the key {operator}, where a metadata key, $and, $or or $not must stand.")
    if not isinstance(wanted, list):
        if operator != "$not":
            raise InputError(f"{operator} takes a list of filters, not {wanted!r:.200}.")
        return {"$not": where_for(layout, wanted, depth)}
    parts = [where_for(layout, part, depth) for part in wanted]
    return {"$not": {"$or": parts}} if operator == "$not" else {operator: parts}


def _condition(layout: Layout, key: str, operator: Any, value: Any) -> Where:
    # PGVectorStore lets a filter name the columns of the id and the text. In PGVector, those names are metadata.
    is_own_column = layout.collection is None and key in (layout.id.name, layout.content)
    column, path = (key, []) if is_own_column else layout.place_of(key)

    def where(**conditions: Any) -> Where:
        return {column: {"path": path, **conditions} if path else conditions}

    if operator not in _OPERATORS:
        raise InputError(
            f"The filter on {key!r} has the unknown operator {operator!r}.",
            hint=f"The operators are {', '.join(_OPERATORS)}.",
        )
    if operator == "$between":
        if not (isinstance(value, list) and len(value) == 2):
            raise InputError(f"$between on {key!r} takes the two bounds, not {value!r:.200}.")
        return where(ge=value[0], le=value[1])
    if operator == "$exists":
        if not isinstance(value, bool):
            raise InputError(f"$exists on {key!r} takes True or False, not {value!r:.200}.")
        return where(exists=value) if path else where(is_null=not value)
    if value is None and operator == "$ne":
        return where(is_null=False)
    if value is None and operator == "$eq":
        # A value that the caller failed to set must not match all the documents that lack the key.
        return where(is_null=True, exists=True) if path else where(is_null=True)
    if operator == "$eq" and path and layout.collection is not None and not isinstance(value, list | Mapping):
        return where(contains=value)  # as in PGVector, a list matches if it holds the value
    return where(**{operator[1:]: value})
