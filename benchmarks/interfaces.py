"""Every kind of search through every interface, beside pgvector's HNSW; and what SQLAlchemy's transactions cost.

python benchmarks/interfaces.py DATA --set wordnet
"""

import asyncio
import inspect
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa
from arena import Arena, K, arena, parser_for, show
from corpus import QUERIES, Corpus, add_arguments, from_arguments
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy.ext.asyncio import create_async_engine

import dvcsh_pg as dv
from dvcsh_pg.sqlalchemy import SearchIndex

ROUNDS, TURN_SECONDS = 5, 0.06
DEPTHS, PAGES, BATCH = (K, 100, 1000), (2, 10), 50
PYTHON, ASYNCIO, SQL, SQLALCHEMY, HNSW = INTERFACES = ("Python", "asyncio", "SQL", "SQLAlchemy", "HNSW")
MANY = f"{BATCH} at once, for each"
DEFAULT_EF_SEARCH = 40

# Each takes the number of a query.
Cases = dict[tuple[str, str], Callable[[int], Any]]


async def settled(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


async def median_milliseconds(cases: Cases, queries: int) -> dict[tuple[str, str], float]:
    """The cases take short turns, and each goes on through the queries."""
    times = defaultdict(list)
    for _ in range(ROUNDS):
        for name, run in cases.items():
            end = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < end:
                await settled(run(len(times[name]) % queries))
                times[name].append(time.perf_counter() - start)
    return {name: 1000 * float(np.median(seconds)) for name, seconds in times.items()}


def by_methods(interface: str, index: Any, queries: Any, cursors: dict[int, list[Any]]) -> Cases:
    cases: Cases = {(f"top {k}", interface): lambda n, k=k: index.search(queries[n], k) for k in DEPTHS}
    for page, after in cursors.items():
        cases[f"page {page}", interface] = lambda n, after=after: index.search(queries[n], K, after=after[n])
    cases["neighbors", interface] = lambda n: index.neighbors(n, K)
    cases[MANY, interface] = lambda n: index.search_many(batch_of(queries, n), K)
    return cases


def batch_of(queries: Any, number: int) -> Any:
    return queries[number * BATCH % len(queries) :][:BATCH]


def stored_batch(table: str) -> str:
    """Batch number $1 as an array. pgvector-python would spend longer on writing a list than the search takes."""
    return f"ARRAY(SELECT embedding FROM {table}_queries WHERE id / {BATCH} = $1::integer % {QUERIES // BATCH})"


def by_sql(place: Arena, name: str, table: str, queries: Any, cursors: dict[int, list[Any]]) -> Cases:
    search = place.peer(f"SELECT * FROM {name}.search($1, $2::integer)")
    page_after = place.peer(f"SELECT * FROM {name}.search($1, {K}, after_id => $2::bigint, after_distance => $3)")
    cases: Cases = {(f"top {k}", SQL): lambda n, k=k: search(queries[n], k) for k in DEPTHS}
    for page, after in cursors.items():
        cases[f"page {page}", SQL] = lambda n, after=after: page_after(queries[n], *after[n])
    cases["neighbors", SQL] = place.peer(f"SELECT * FROM {name}.neighbors($1::bigint, {K})")
    cases[MANY, SQL] = place.peer(f"SELECT * FROM {name}.search_many({stored_batch(table)}, {K})")
    return cases


def by_sqlalchemy(connection: Any, index: SearchIndex, queries: Any, cursors: dict[int, list[Any]]) -> Cases:
    """A statement is built once where it can be. It has no form for a batch."""

    def rows(statement: Any, **values: Any) -> Any:
        return connection.execute(statement, values).all()

    cases: Cases = {}
    for k in DEPTHS:
        top = sa.select(index.search(sa.bindparam("q"), k))
        cases[f"top {k}", SQLALCHEMY] = lambda n, top=top: rows(top, q=queries[n])
    for page, after in cursors.items():
        cases[f"page {page}", SQLALCHEMY] = lambda n, after=after: rows(
            sa.select(index.search(queries[n], K, after=after[n]))
        )
    neighbors = sa.select(index.neighbors(sa.bindparam("key"), K))
    cases["neighbors", SQLALCHEMY] = lambda n: rows(neighbors, key=n)
    return cases


def by_hnsw(place: Arena, table: str, queries: Any) -> Cases:
    """`ef_search` is raised only as far as the last row needs."""

    def nearest(query: str, k: int = K, skipped: int = 0) -> str:
        return f"SELECT id, embedding <=> {query} FROM {table} ORDER BY 2 LIMIT {k} OFFSET {skipped}"

    def peer(statement: str, last: int = K) -> Callable[..., Any]:
        return place.peer(statement, expect=f"{table}_hnsw", hnsw__ef_search=max(DEFAULT_EF_SEARCH, last))

    peers = {f"top {k}": peer(nearest("$1", k), k) for k in DEPTHS}
    peers |= {f"page {page}": peer(nearest("$1", K, K * (page - 1)), K * page) for page in PAGES}
    cases: Cases = {(feature, HNSW): lambda n, run=run: run(queries[n]) for feature, run in peers.items()}
    cases["neighbors", HNSW] = peer(nearest(f"(SELECT embedding FROM {table} WHERE id = $1::bigint)", K, 1))
    cases[MANY, HNSW] = peer(f"SELECT h.* FROM unnest({stored_batch(table)}) AS q (v), LATERAL ({nearest('q.v')}) AS h")
    return cases


def last_hits(index: dv.Index, queries: Any) -> dict[int, list[Any]]:
    """For each of `PAGES`, each query's last hit on the page before."""
    after, cursors = [None] * len(queries), {}
    for page in range(2, max(PAGES) + 1):
        after = [index.search(query, K, after=hit)[-1] for query, hit in zip(queries, after, strict=True)]
        cursors[page] = after
    return {page: cursors[page] for page in PAGES}


def search_index(index: dv.Index, table: str) -> SearchIndex:
    return SearchIndex(index.name, sa.Table(table, sa.MetaData(), sa.Column("id", sa.BigInteger, primary_key=True)))


def blocking_engine(dsn: str) -> sa.Engine:
    return sa.create_engine("postgresql+psycopg://", connect_args=conninfo_to_dict(dsn))


async def features(place: Arena, corpus: Corpus, index: dv.Index) -> None:
    dsn, queries = place.server.dsn, np.array(corpus.queries[: QUERIES // 4])
    cursors = last_hits(index, queries)
    async with dv.connect_async(dsn) as awaiting:
        with blocking_engine(dsn).connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            cases = {
                **by_methods(PYTHON, index, queries, cursors),
                **by_methods(ASYNCIO, await awaiting.index(index.name), queries, cursors),
                **by_sql(place, index.name, corpus.table, queries, cursors),
                **by_sqlalchemy(connection, search_index(index, corpus.table), queries, cursors),
                **by_hnsw(place, corpus.table, queries),
            }
            ms = await median_milliseconds(cases, len(queries))
    ms = {name: taken / (BATCH if name[0] == MANY else 1) for name, taken in ms.items()}
    rows = [[feature, *(ms.get((feature, way), "") for way in INTERFACES)] for feature, by in ms if by == PYTHON]
    show(f"{corpus.title}: median ms", ["", *INTERFACES], rows)


def commands(place: Arena, corpus: Corpus, index: dv.Index) -> None:
    """Whole runs of `dvcsh search`, from the start of its process."""
    command = [Path(sys.executable).with_name("dvcsh"), "search", index.name, "--dsn", place.server.dsn]
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder, "queries.npy"), corpus.queries)
        ways = {
            "--id": ["--id", "1"],
            "--vector": ["--vector", str(corpus.queries[0].tolist())],
            f"--file of {QUERIES:,} queries": ["--file", file],
            f"--file of {QUERIES:,} queries, --json": ["--file", file, "--json"],
        }
        rows = []
        for name, options in ways.items():
            start = time.perf_counter()
            subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL)
            rows.append([name, time.perf_counter() - start])
    show("dvcsh search", ["", "seconds"], rows)


def in_transactions(driver: str, connection: Any, index: SearchIndex, queries: Any) -> Cases:
    one, kept = sa.select(sa.literal_column("1")), sa.select(index.search(sa.bindparam("q")))

    def case(statement: Callable[[Any], tuple[Any, ...]], own_transaction: bool) -> Callable[[int], Any]:
        async def run(number: int) -> None:
            (await settled(connection.execute(*statement(queries[number])))).all()
            if own_transaction:
                await settled(connection.commit())

        return run

    cases = {}
    for where, own in (("later in a transaction", False), ("first in its transaction", True)):
        client = f"SQLAlchemy, {driver}, {where}"
        cases[client, "SELECT 1"] = case(lambda _: (one,), own)
        cases[client, "statement built once"] = case(lambda query: (kept, {"q": query}), own)
        cases[client, "built for each search"] = case(lambda query: (sa.select(index.search(query)),), own)
    return cases


async def transactions(place: Arena, corpus: Corpus, index: dv.Index) -> None:
    """What a search costs beyond the plain search and that client's own SELECT 1."""
    dsn, queries, mapped = place.server.dsn, corpus.queries, search_index(index, corpus.table)
    options = {("database" if name == "dbname" else name): value for name, value in conninfo_to_dict(dsn).items()}
    engine = create_async_engine("postgresql+asyncpg://", connect_args=options)
    async with dv.connect_async(dsn) as awaiting, engine.connect() as async_connection:
        with blocking_engine(dsn).connect() as connection:
            async_index = await awaiting.index(index.name)
            cases = {
                ("plain", "search"): lambda n: index.search(queries[n]),
                ("connect_async", "SELECT 1"): lambda _: awaiting.execute("SELECT 1"),
                ("connect_async", "search"): lambda n: async_index.search(queries[n]),
                **in_transactions("psycopg", connection, mapped, queries),
                **in_transactions("asyncpg", async_connection, mapped, queries),
            }
            ms = await median_milliseconds(cases, len(queries))
    await engine.dispose()
    plain = ms.pop(("plain", "search"))
    rows = [
        [client, case, ms[client, "SELECT 1"], taken, taken - ms[client, "SELECT 1"] - plain]
        for (client, case), taken in ms.items()
        if case != "SELECT 1"
    ]
    show(f"Median ms; the plain search takes {plain:.3f}", ["client", "", "SELECT 1", "search", "extra"], rows)


def main() -> None:
    parser = parser_for(__doc__)
    add_arguments(parser)
    arguments = parser.parse_args()
    corpus = from_arguments(arguments)
    with arena(arguments.keep) as place:
        corpus.load(place)
        corpus.hnsw(place)
        labels = "label" if corpus.labelled else None
        index, _ = place.fresh_index("interfaces", table=corpus.table, vector="embedding", labels=labels)
        asyncio.run(features(place, corpus, index))
        commands(place, corpus, index)
        asyncio.run(transactions(place, corpus, index))
        index.drop()


if __name__ == "__main__":
    main()
