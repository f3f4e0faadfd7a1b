"""Searches with a filter, by `scope` and by `include`, beside pgvector's plans.

python benchmarks/filtered.py DATA --rows 1000000 [--granted] [--change]
python benchmarks/filtered.py DATA --set wordnet --metadata
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import corpus as corpora
import numpy as np
import psycopg
from arena import TIMING_HEADS, Arena, K, arena, parser_for, race, show
from corpus import QUERIES, Corpus

import dvcsh_pg as dv

# The lots that a filter keeps, and the first lot and the number of the tenants of that size. See corpus.tenant_of.
SHARES = {"0.1%": (1, 0, 100), "1%": (10, 100, 30), "10%": (100, 400, 6)}
NAME, ROLE = "filtered", "filtered_reader"
HEADS = ["by", "keeps", "", *TIMING_HEADS, "× our time", "precision@10", "ours", "rows"]


@dataclass(frozen=True)
class Case:
    """A filter on a tenant, or on the same rows by their lots. Its operand is the first lot."""

    by: str
    share: str

    def lot(self, query: Any) -> str:
        """The operand for the query with this number, as an expression of SQL."""
        lots, first, tenants = SHARES[self.share]
        return f"({first} + {query} % {tenants} * {lots})"

    def lots(self) -> list[int]:
        lots, first, tenants = SHARES[self.share]
        return [first + query % tenants * lots for query in range(QUERIES)]

    def where(self, lot: int) -> dict[str, Any]:
        return {"tenant": lot} if self.by == "scope" else {"lot": {"ge": lot, "lt": lot + SHARES[self.share][0]}}

    def filter(self, lot: str) -> str:
        bounds = f"jsonb_build_object('ge', {lot}, 'lt', {lot} + {SHARES[self.share][0]})"
        return f"jsonb_build_object('tenant', {lot})" if self.by == "scope" else f"jsonb_build_object('lot', {bounds})"

    def statement(self, table: str, vector: str, lot: str) -> str:
        kept = f"tenant = {lot}" if self.by == "scope" else f"lot >= {lot} AND lot < {lot} + {SHARES[self.share][0]}"
        return f"SELECT id FROM {table} WHERE {kept} ORDER BY embedding <=> {vector} LIMIT {K}"


@dataclass(frozen=True)
class MetadataCase:
    """A filter of the table that `metadata_table` makes. Its operand counts from 0 to `values`."""

    by: str
    share: str
    values: int
    where: Callable[[int], dict[str, Any]]
    condition: str

    def lots(self) -> list[int]:
        return [query % self.values for query in range(QUERIES)]

    def statement(self, table: str, vector: str, lot: str) -> str:
        kept = self.condition.format(f"{lot}::int")
        return f"SELECT id FROM {table} WHERE {kept} ORDER BY embedding <=> {vector} LIMIT {K}"


METADATA = [
    MetadataCase("soft delete", "90%", 1, lambda _: {"deleted_at": {"is_null": True}}, "deleted_at IS NULL AND {} = 0"),
    MetadataCase("JSON field", "10%", 10, lambda n: {"attrs.kind": n}, "attrs @> jsonb_build_object('kind', {})"),
    MetadataCase("JSON field", "1%", 100, lambda n: {"attrs.shop": n}, "attrs @> jsonb_build_object('shop', {})"),
    MetadataCase("JSON field", "0.1%", 1000, lambda n: {"attrs.lot": n}, "attrs @> jsonb_build_object('lot', {})"),
]


def plans() -> dict[str, dict[str, Any]]:
    """pgvector's ways to answer. Its HNSW scans on until it has K matching rows."""
    iterative = {"hnsw__iterative_scan": "relaxed_order"}
    return {
        "planner's choice": iterative,
        "HNSW forced": {"expect": "hnsw", "enable_sort": "off", **iterative},
        "filter's index and sort": {"expect": "Bitmap", "enable_indexscan": "off", "enable_seqscan": "off"},
    }


def one_client(
    place: Arena, corpus: Corpus, table: str, ours: dict[str, dv.Index], case: Case | MetadataCase
) -> list[list[Any]]:
    runners = {
        name: lambda query, index=index: index.search(query[0], K, where=case.where(query[1]))
        for name, index in ours.items()
    }
    for name, settings in plans().items():
        if case.by == "soft delete" and settings.get("expect") == "Bitmap":
            continue  # no index helps with nine rows in ten
        peer = place.peer(case.statement(table, "$1", "$2"), **settings)
        runners[f"pgvector, {name}"] = lambda query, peer=peer: peer(*query)
    timings = race(runners, list(zip(corpus.queries, case.lots(), strict=True)), seconds=1.0)
    return [
        [
            *(case.by, case.share, name, *timing.cells(), f"{timing.mean / timings['ours'].mean:.2f}"),
            # A slow runner gets only the first queries, so ours is scored on the same ones.
            *(corpus.precision(own.results[: len(timing.results)]) for own in (timing, timings["ours"])),
            float(np.mean([len(result) for result in timing.results])),
        ]
        for name, timing in timings.items()
    ]


def four_clients(place: Arena, corpus: Corpus, table: str, case: Case, role: dict[str, str]) -> list[Any]:
    vector, lot = f"(SELECT embedding FROM {corpus.table}_queries WHERE id = :q)", case.lot(":q")
    ours = place.pgbench(
        f"SELECT * FROM {NAME}.search({vector}, {K}, filter => {case.filter(lot)})", QUERIES, 2, **role
    )
    theirs = [
        place.pgbench(case.statement(table, vector, lot), QUERIES, 2, **settings)
        for settings in ({name: value for name, value in plan.items() if name != "expect"} for plan in plans().values())
    ]
    best = min((timing for timing in theirs if len(timing.milliseconds)), key=lambda timing: timing.mean)
    return [case.by, case.share, *ours.cells(), *best.cells(), f"{best.mean / ours.mean:.2f}"]


def own_copy(place: Arena, corpus: Corpus) -> str:
    """A table to change, with the same indexes."""
    table = f"{corpus.table}_changing"
    place.db.execute(f"""
        DROP TABLE IF EXISTS {table} CASCADE; CREATE TABLE {table} AS TABLE {corpus.table};
        ALTER TABLE {table} ADD PRIMARY KEY (id); CREATE INDEX ON {table} (lot); CREATE INDEX ON {table} (tenant);
        CREATE INDEX {table}_hnsw ON {table} USING hnsw (embedding vector_cosine_ops)""")
    return table


def change_a_tenth(place: Arena, corpus: Corpus, table: str, index: dv.Index) -> None:
    """New vectors for a tenth of the rows, and then the vacuum that autovacuum would bring."""
    ids = np.arange(0, corpus.size, 10)
    place.db.ingest(table, corpus.mixed(ids, seed=1), ids=ids)
    index.sync()
    place.db.execute(
        f"VACUUM ANALYZE {table}, {place.slot_table(index, 'codes')}, {place.slot_table(index, 'pending')}"
    )


def metadata_table(place: Arena, corpus: Corpus) -> str:
    """The same rows with a jsonb column that has a GIN index. A tenth of them are marked as deleted."""
    table = f"{corpus.table}_metadata"
    fill = f"""
        CREATE TABLE {table} AS SELECT id, embedding, label, CASE WHEN lot >= 900 THEN now() END AS deleted_at,
            jsonb_build_object('kind', lot % 10, 'shop', lot % 100, 'lot', lot, 'title', 'Row ' || id) AS attrs
        FROM {corpus.table};
        ALTER TABLE {table} ADD PRIMARY KEY (id); CREATE INDEX ON {table} USING gin (attrs jsonb_path_ops);
        CREATE INDEX {table}_hnsw ON {table} USING hnsw (embedding vector_cosine_ops)"""
    place.once(table, fill)
    place.db.execute(f"VACUUM ANALYZE {table}")
    return table


def report_metadata(place: Arena, corpus: Corpus) -> None:
    table, labels, ours = metadata_table(place, corpus), "label" if corpus.labelled else None, {}
    for title, name, include in (("ours", "plain", None), ("ours, with include", "copied", ["deleted_at", "attrs"])):
        ours[title], _ = place.fresh_index(
            f"{NAME}_{name}", table=table, vector="embedding", labels=labels, include=include
        )
    show(corpus.title, HEADS, [row for case in METADATA for row in one_client(place, corpus, table, ours, case)])


def main() -> None:
    parser = parser_for(__doc__)
    corpora.add_arguments(parser)
    parser.add_argument("--granted", action="store_true", help="search as a role that does not own the index")
    parser.add_argument(
        "--change", action="store_true", help="first change a tenth of the rows, in a copy of the table"
    )
    parser.add_argument("--metadata", action="store_true", help="time soft deletes and fields of JSON instead")
    arguments = parser.parse_args()
    corpus = corpora.from_arguments(arguments)
    with arena(arguments.keep) as place:
        corpus.load(place)
        if arguments.metadata:
            return report_metadata(place, corpus)
        corpus.hnsw(place)
        table = own_copy(place, corpus) if arguments.change else corpus.table
        labels = "label" if corpus.labelled else None
        index, _ = place.fresh_index(
            NAME, table=table, vector="embedding", labels=labels, scope="tenant", include="lot"
        )
        if arguments.change:
            change_a_tenth(place, corpus, table, index)
        role = {"role": ROLE} if arguments.granted else {}
        if role:
            place.db.execute(f"CREATE ROLE {ROLE}; GRANT SELECT ON {table}, {corpus.table}_queries TO {ROLE}")
            index.grant(ROLE)
        try:
            report(place, corpus, table, role)
        finally:
            index.drop()
            if role:
                place.db.execute(f"DROP OWNED BY {ROLE}; DROP ROLE {ROLE}")
            if arguments.change:
                place.db.execute(f"DROP TABLE {table}")


def report(place: Arena, corpus: Corpus, table: str, role: dict[str, str]) -> None:
    cases = [Case(by, share) for by in ("scope", "include") for share in SHARES]
    dsn = psycopg.conninfo.make_conninfo(place.server.dsn, options=f"-c role={role.get('role', 'none')}")
    with dv.connect(dsn) as db:
        rows = [row for case in cases for row in one_client(place, corpus, table, {"ours": db.index(NAME)}, case)]
    show(corpus.title, HEADS, rows)
    show(
        "pgbench with four clients: our SQL search(vector), then pgvector's best plan",
        ["by", "keeps", *TIMING_HEADS * 2, "× our time"],
        [four_clients(place, corpus, table, case, role) for case in cases],
    )


if __name__ == "__main__":
    main()
