"""The user's pgvector index, and the statement that searches it."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isqrt
from typing import Any

from ..db.catalog.definition import Source
from ..db.catalog.tables import Table
from ..db.catalog.templates import ident, sql
from ..db.client import wire
from ..db.client.steps import Operation, Query, T, atomic, run, value, with_settings
from ..errors import InputError
from ..vectors import Floats

MAX_EF_SEARCH = 1000

_METRICS = {"<=>": "cosine", "<->": "l2", "<#>": "ip"}
_ELEMENTS = {"vector": ">f4", "halfvec": ">f2"}
_EFFORTS = {"hnsw": "hnsw.ef_search", "ivfflat": "ivfflat.probes"}
_DEFAULT_LISTS = 100


@dataclass(frozen=True)
class Peer:
    name: str
    method: str
    # None if the index is on anything but a column or a cast of one.
    column: str | None
    # SQL for what is indexed, and for the rows that a partial index holds.
    expression: str
    condition: str | None
    type_name: str
    dimensions: int
    pgvector: str
    operator: str
    lists: int | None
    size_bytes: int
    # Its own name and those of its partitions, as a plan shows them.
    names_in_plans: list[str]

    @property
    def metric(self) -> str:
        return _METRICS[self.operator]

    @property
    def setting(self) -> str:
        """The server setting that trades time for recall."""
        return _EFFORTS[self.method]

    def statement(self, source: Source, k: int) -> str:
        return sql("compare.search_peer", peer=self, source=source, pgvector=ident(self.pgvector), k=k)

    def parameter(self, query: Floats) -> wire.Untyped:
        """In pgvector's binary form, which is the quickest for it to read."""
        return wire.Untyped(struct.pack(">hh", len(query), 0) + query.astype(_ELEMENTS[self.type_name]).tobytes())

    def efforts(self, asked: Sequence[int], k: int) -> Operation[list[int]]:
        """The values of `setting` to measure. By default, the role's own and then others that are usual."""
        if not asked:
            own = int((yield from self.having({}, value("SELECT current_setting($1)", self.setting))))
            lists = self.lists or _DEFAULT_LISTS
            usual = [k, min(max(100, 4 * k), MAX_EF_SEARCH)] if self.method == "hnsw" else [isqrt(lists)]
            asked = [own, *usual]
        # HNSW gives at most ef_search rows, and one of them is the query's own.
        least = k + 1 if self.method == "hnsw" else 1
        return list(dict.fromkeys(max(effort, least) for effort in asked))

    def having(self, settings: dict[str, str], operation: Operation[T]) -> Operation[T]:
        """Run `operation` in a transaction of its own, so that no setting outlasts it behind a pooler."""

        def loaded() -> Operation[T]:
            yield Query(sql("compare.load_pgvector", pgvector=ident(self.pgvector)))
            return (yield from with_settings(operation, settings))

        return atomic(loaded())

    def is_used(self, statement: str, query: Floats, settings: dict[str, str]) -> Operation[bool]:
        explain = Query(f"EXPLAIN (FORMAT JSON) {statement}", (self.parameter(query),))
        [([plan],)] = yield from self.having(settings, run(explain))
        used = set(_indexes_in(plan["Plan"]))
        return bool(used) and used <= set(self.names_in_plans)


def find_peer(table: Table, name: str | None, column: str | None) -> Operation[Peer]:
    """The index of that name, or on that column, or else the only one."""
    # With this search path, an expression names the schema of each type in it.
    rows = yield from atomic(run(Query(sql("compare.peers"), (table.oid,))), search_path="pg_catalog")
    if column is not None:
        table.column(column)
    found = [
        peer for peer in (Peer(*row) for row in rows) if name in (None, peer.name) and column in (None, peer.column)
    ]
    if not found:
        which = (f" named {ident(name)}" if name else "") + (f" on column {ident(column)}" if column else "")
        raise InputError(
            f"Table {table.sql} has no pgvector index{which} to compare with.",
            hint=f"Its pgvector indexes are {', '.join(ident(row[0]) for row in rows)}."
            if rows
            else "Make one first, as with CREATE INDEX ON the_table USING hnsw (embedding vector_cosine_ops).",
        )
    usable = [peer for peer in found if peer.column and peer.type_name in _ELEMENTS and peer.operator in _METRICS]
    if not usable:
        raise InputError(
            f"Index {ident(found[0].name)} cannot be compared.",
            hint="It must be on a column of vector or halfvec, or a cast to one, by cosine, l2 or inner product.",
        )
    if len(usable) > 1:
        names = ", ".join(ident(peer.name) for peer in usable)
        raise InputError(f"Table {table.sql} has several pgvector indexes: {names}.", hint="Choose one with --index.")
    return usable[0]


def _indexes_in(node: dict[str, Any]) -> Iterator[str]:
    if "Index Name" in node:
        yield node["Index Name"]
    for child in node.get("Plans", ()):
        yield from _indexes_in(child)
