"""Reads a bounded sample of a table or view of examples, with the rows that they name and others to tell those from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import InputError
from ...limits import MAX_MAP_WEIGHTS
from ...vectors import Floats
from ..catalog.definition import Definition
from ..catalog.keys import as_stored
from ..catalog.relations import find_relation
from ..catalog.tables import VECTOR_KINDS, TableName
from ..catalog.templates import ident, inert_ident
from ..client.steps import Compute, Operation, Query, atomic, run, value
from ..store.rows import Reader, Rows, by_name, commonest_width, with_reading_settings
from ..store.sites import Site

if TYPE_CHECKING:
    from ...learn.spaces import Examples

_MOST_EXAMPLES, _MOST_EXAMPLE_VALUES = 200_000, 1 << 26
_MOST_RIVALS, _MOST_RIVAL_VALUES = 100_000, 1 << 24
_FEWEST_EXAMPLES = 10
_HEAVIEST = 1e30


@dataclass(frozen=True)
class ExampleRelation:
    """`reading` is the index's definition as if its column were the relation's `query`."""

    name: tuple[str, str]
    reading: Definition
    key_columns: list[str]
    weighted: bool

    def sql(self, query: str, **context: Any) -> str:
        names = {"examples": inert_ident(self.name), "key_columns": self.key_columns, "weighted": self.weighted}
        return self.reading.sql(f"spaces/queries.{query}", sent_query=self.reading.sent("e.query"), **names, **context)


def find_examples(name: TableName, site: Site) -> Operation[ExampleRelation]:
    """The relation is looked for on this server, and `site` tells the table's key."""
    _, relation, _, columns, has_weights = yield from find_relation(name, "examples")
    key = site.source.key_columns
    has_whole_key = "id" in columns and (len(key) == 1 or columns["id"].category == "C")
    key_columns = ["id"] if has_whole_key else key
    if not columns.keys() >= {"query", *key_columns}:
        needed = ", ".join(map(ident, ["query", *(key if len(key) > 1 else ["id"])]))
        raise InputError(
            f"{ident(relation)} has the columns {', '.join(map(ident, list(columns)[:30]))}.",
            hint=f'Examples need {needed}, and may have "weight". A view can rename columns.',
        )
    query = columns["query"]
    reading = replace(site.definition, value_kind=query.kind(VECTOR_KINDS), value_type=query.type)
    return ExampleRelation(relation, reading, key_columns, has_weights)


class Sample:
    """Equal queries are kept once, and so are equal examples and rows."""

    def __init__(self, relation: ExampleRelation, row_dimensions: int) -> None:
        self._relation, self._row_dimensions = relation, row_dimensions
        self.total = 0
        self.skipped: Counter[str] = Counter()
        self._first_faults: dict[str, str] = {}
        self._queries: list[Floats] = []
        self._query_places: dict[bytes, int] = {}
        # The summed weight and the count of each example, by its query's place and its key as the relation spells it.
        self._examples: dict[tuple[int, str], tuple[float, int]] = {}
        self._rows: list[Floats] = []
        # By the key as the table spells it.
        self.row_places: dict[str, int] = {}
        self._rivals: list[int] = []
        # By the key as the relation spells it: the row's place, or why its vector cannot be used.
        self._named: dict[str, int | str] = {}

    @property
    def faults(self) -> str:
        """A sentence for each reason to skip examples."""
        return " ".join(f"Skipped {self.skipped[kind]:,}, as {fault}." for kind, fault in self._first_faults.items())

    def read(self, sites: Sequence[Site], table_rows: int) -> Operation["Examples"]:
        yield from atomic(self._read_examples(), row_security="on", DateStyle="ISO", extra_float_digits="3")
        keys = list(dict.fromkeys(key for _, key in self._examples))
        share = min(_MOST_RIVALS, _MOST_RIVAL_VALUES // self._row_dimensions) / table_rows
        for site in sites:
            yield from site.node.run(self._read_rows(site, keys, share))
        return (yield Compute(self._joined))

    def _read_examples(self) -> Operation[None]:
        relation, shown = self._relation, ident(self._relation.name)
        if not (first := (yield Query(relation.sql("first_queries"), binary=True))):
            raise InputError(f"{shown} has no example with a query.")
        width = commonest_width(relation.reading, [raw for (raw,) in first])
        if isinstance(width, str):
            raise InputError(f"The first query of {shown} cannot be used: {width}.")
        if width * self._row_dimensions > MAX_MAP_WEIGHTS:
            raise InputError(
                f"A map from {width:,} to {self._row_dimensions:,} dimensions is too large.",
                hint=f"Their product can be {MAX_MAP_WEIGHTS:,}.",
            )
        self.total = yield from value(relation.sql("count_examples"))
        most = min(_MOST_EXAMPLES, _MOST_EXAMPLE_VALUES // (width + self._row_dimensions))
        reader = Reader(relation.reading, width)
        yield Query(relation.sql("open_examples", share=most / max(self.total, 1)))
        while fetched := (yield Query(relation.sql("fetch_examples", count=reader.batch_rows), binary=True)):
            yield Compute(partial(self._keep_examples, reader, fetched))
        yield Query(relation.sql("close_examples"))

    def _keep_examples(self, reader: Reader, fetched: list[Any]) -> None:
        whole, table_key = [], self._relation.reading.key
        for key, query, weight in fetched:
            if key is None or query is None:
                self._skip("null", "the key or the query is NULL")
            elif not 0 < weight <= _HEAVIEST:
                self._skip("bad_weight", f"the weight for key {key!r:.200} is {weight:g}, and no positive number")
            # A log may hold its keys as text, and one that cannot be cast would fail the look-up of all.
            elif (stored := key if table_key.composite else as_stored(table_key.parts[0].type[1], key)) is None:
                self._skip("unknown_key", f"the table has no row with key {key!r:.200}")
            else:
                whole.append((stored, query, weight))
        rows, new = reader.decode(whole), []
        for (key, *_), reason in rows.faults:
            self._skip("bad_query", f"a query for key {key!r:.200} cannot be used: {reason}")
        for number, (key, query, weight) in enumerate(rows.fetched):
            digest = blake2b(query, digest_size=16).digest()
            if digest not in self._query_places:
                self._query_places[digest] = len(self._query_places)
                new.append(number)
            example = self._query_places[digest], key
            summed, count = self._examples.get(example, (0.0, 0))
            self._examples[example] = summed + weight, count + 1
        self._queries.append(rows.values[new])

    def _read_rows(self, site: Site, keys: list[str], share: float) -> Operation[None]:
        definition = site.definition
        reader = Reader(definition, self._row_dimensions)

        def keep_rivals(rows: Rows) -> Operation[None]:
            self._rivals += yield Compute(lambda: self._places(rows))

        drawn = definition.sql("rows.sampled", labelled=share, others=share)
        yield from reader.each_batch(keep_rivals, by_name(definition, site.source), (), drawn)
        # If the whole table was drawn, only keys that are unknown or spelt in another way are left.
        self._named |= {key: self.row_places[key] for key in keys if key in self.row_places}
        keys = [key for key in keys if key not in self._named]
        for start in range(0, len(keys), reader.batch_rows):
            query = Query(
                definition.sql("spaces/queries.rows"), (keys[start : start + reader.batch_rows],), binary=True
            )
            fetched = yield from with_reading_settings(definition, run(query))
            yield Compute(partial(self._keep_named, reader, fetched))

    def _keep_named(self, reader: Reader, fetched: list[Any]) -> None:
        rows = reader.decode([row for row in fetched if row[1] is not None])
        self._named |= {given: "it is NULL" for _, raw, given in fetched if raw is None}
        self._named |= {row[2]: reason for row, reason in rows.faults}
        self._named |= zip((row[2] for row in rows.fetched), self._places(rows), strict=True)

    def _places(self, rows: Rows) -> list[int]:
        new = {key: number for number, key in enumerate(rows.keys) if key not in self.row_places}
        self.row_places |= {key: place for place, key in enumerate(new, len(self.row_places))}
        self._rows.append(rows.values[list(new.values())])
        return [self.row_places[key] for key in rows.keys]

    def _joined(self) -> "Examples":
        from ...learn.spaces import Examples

        usable = []
        for (asked, key), (weight, count) in self._examples.items():
            found = self._named.get(key)
            if found is None:
                self._skip("unknown_key", f"the table has no row with key {key!r:.200}", count)
            elif isinstance(found, str):
                self._skip("bad_row", f"the vector of the row with key {key!r:.200} cannot be used: {found}", count)
            else:
                usable.append((asked, found, weight, count))
        if len(usable) < _FEWEST_EXAMPLES or not self._rivals:
            raise InputError(
                f"{ident(self._relation.name)} has {len(usable)} different examples that can be used, "
                f"but a space needs {_FEWEST_EXAMPLES}.",
                detail=self.faults,
            )
        queries, self._queries = np.concatenate(self._queries), []
        rows, self._rows = np.concatenate(self._rows), []
        return Examples(queries, rows, np.unique(self._rivals), *map(np.array, zip(*usable, strict=True)))

    def _skip(self, kind: str, fault: str, count: int = 1) -> None:
        self.skipped[kind] += count
        self._first_faults.setdefault(kind, fault)
