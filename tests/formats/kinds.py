"""Kinds of index, as any release can make them, and the questions that each has to answer alike after an upgrade."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import dvcsh_pg as dv

HERE = Path(__file__).parent
# In a dump, this stands for a role that has been granted search.
SEARCHER = "frozen_searcher"

# Values of row i.
VECTOR = "ARRAY(SELECT (hashint4(8 * i + j) % 40) / 8.0 + (j = i % 3)::int * 5 FROM generate_series(0, 7) AS j)::real[]"
HEX = "md5(i::text)"
WIDE = "repeat(md5(i::text) || md5('x' || i), 2)"
CLUSTERED = "('x' || md5((i % 4)::text))::bit(64) # (1::bigint << i % 61 | 1::bigint << i % 7)::bit(64)"


@dataclass(frozen=True)
class Kind:
    """An index on the column v of a table items."""

    type: str = "real[]"
    value: str = VECTOR
    # Those of create_index. A model is "file", or a method with its parameters.
    arguments: dict = field(default_factory=lambda: {"vector": "v", "model": "file"})
    pgvector: bool = False
    name: str = "ix"
    table: str = "CREATE TABLE items (id int PRIMARY KEY, v {}, tenant text, tag varchar(3))"
    id: str = "i"
    rows: int = 90
    # What happens once the index is there.
    later: str = ""
    granted: bool = False

    def make_table(self, db):
        db.execute(self.table.format(self.type))

    def insert(self, db, numbers):
        row = f"{self.id}, ({self.value})::{self.type}, 't' || i % 2, i % 3"
        db.execute(f"INSERT INTO items SELECT {row} FROM unnest($1::int[]) AS i", list(numbers))

    def make_index(self, db, **options):
        arguments = {**self.arguments, **options}
        if arguments.get("model") == "file":
            arguments["model"] = dv.load(HERE / "model-1.npz")
        elif "model" in arguments:
            method, parameters = arguments["model"]
            arguments["model"] = dv.METHODS[method](random_state=0, **parameters)
        return db.create_index(self.name, table="items", **arguments)


def codes(type, value, **more):
    return Kind(type, value, {"code": "v"}, **more)


def trained(method="dvcsh", parameters=None, **arguments):
    return {"vector": "v", "model": (method, {"n_bits": 16, **(parameters or {})}), **arguments}


LABELLED = trained(parameters={"n_hidden": 8}, labels="tag")
UNLABELLED = trained("itq", {"n_bits": 8})
SOME_WRITES = "UPDATE items SET v = (SELECT v FROM items WHERE id = 9) WHERE id < 4; DELETE FROM items WHERE id = 5"
COMPOSITE = (
    'CREATE TABLE items ("it\'s $$ %s" int, v {}, "A b" text COLLATE "C", tag text, PRIMARY KEY ("A b", "it\'s $$ %s"))'
)
PARTITIONED = """
    CREATE TABLE items (id int PRIMARY KEY, v {}, tenant text, tag text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF items FOR VALUES FROM (MINVALUE) TO (40);
    CREATE TABLE high PARTITION OF items FOR VALUES FROM (40) TO (MAXVALUE)"""
RENAMES = "ALTER TABLE items RENAME id TO n; ALTER TABLE items RENAME v TO w; ALTER TABLE items RENAME tag TO t"
POLICY = "ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON items USING (tenant = 't1')"

KINDS = {
    "queued": Kind(later=SOME_WRITES),
    "queued_by_choice": Kind(arguments={**LABELLED, "queue": True}, pgvector=True, later=SOME_WRITES),
    "labelled": Kind("vector(8)", arguments=LABELLED, pgvector=True),
    "unlabelled": Kind("halfvec", arguments={**UNLABELLED, "metric": "l2"}, pgvector=True),
    "float8": Kind("float8[]", arguments={**UNLABELLED, "metric": "ip"}),
    "labels_unseen": Kind(arguments={**UNLABELLED, "labels": "tag"}),
    "labels_dropped": Kind(arguments=LABELLED, later="ALTER TABLE items DROP tag CASCADE, ADD other text"),
    "beyond_sql": Kind(arguments=trained("agh", {"n_bits": 8}), pgvector=True),
    "refused_row": Kind(pgvector=True, later="INSERT INTO items VALUES (500, '{1, 2}'), (501, NULL)"),
    "cells": codes("bit(64)", CLUSTERED, rows=300),
    "int8": codes("bigint", f"('x' || {HEX})::bit(64)", rows=300, pgvector=True),
    "narrow_parts": codes("varbit", f"('x' || {HEX})::bit(40)", rows=300),
    "hex": codes("text", HEX, rows=300),
    "wide_parts": codes("bytea", f"decode({WIDE}, 'hex')", rows=300),
    "odd_names": Kind(name='I\'x "$$" %s', table=COMPOSITE, pgvector=True),
    "collated": codes(
        "bit(64)", CLUSTERED, table=Kind.table.replace("id int", 'id varchar(9) COLLATE "C"'), id="'k' || i"
    ),
    "renamed": Kind(arguments=LABELLED, later=RENAMES),
    "partitioned": Kind(table=PARTITIONED, pgvector=True),
    "unlogged": codes("bit(64)", CLUSTERED, table=Kind.table.replace("TABLE", "UNLOGGED TABLE")),
    "granted": Kind(pgvector=True, granted=True, later=POLICY),
    # The script that freezes these interrupts a build, or holds a snapshot through one.
    "unfinished": Kind(),
    "rebuilding": Kind(pgvector=True),
    "retired": Kind(pgvector=True),
}
SHARDED = {"labelled": Kind(arguments=LABELLED), "parts": KINDS["hex"], "switching": Kind()}

STATUS = ("generation", "method", "n_bits", "encoding", "rows", "pending", "refused", "nulls", "cells", "parts")
TUNING = ("probes", "candidates", "largest_cell", "quality", "needs_rebuild", "advice")


def answers(db, kind):
    """What the index says, as JSON has it."""
    index, schema = db.index(kind.name), '"' + kind.name.replace('"', '""') + '"'
    status = index.status()
    stored = sorted(db.execute(f"SELECT id::text, code::text FROM {schema}.codes"))
    nearest = index.knn(stored[7][1], 12)
    hits = {
        "knn": nearest,
        "within": index.within(stored[7][1], nearest[5].distance),
        "filtered": index.knn(stored[3][1], 5, where={"A b" if kind.table == COMPOSITE else "tenant": "t1"}),
    }
    # An index with labels now gives whole distances even if its model saw none.
    options = {"rerank": False} if kind.arguments.get("labels") else {}
    hits["neighbors"] = index.neighbors(nearest[3].id, 8, **options)
    if "vector" in kind.arguments:
        for seed in range(3):
            query = np.random.default_rng(seed).integers(-9, 10, 8).astype(np.float32)
            hits[f"search {seed}"] = index.search(query, 8, **options)
        hits["reranked"] = index.search(query, 8, rerank=True)
    found = {name: [(hit.id, round(hit.distance, 4)) for hit in some] for name, some in hits.items()}
    return json.loads(
        json.dumps({"codes": stored, **found, **{name: getattr(status, name) for name in STATUS + TUNING}})
    )
