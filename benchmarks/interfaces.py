"""What a search costs through SQLAlchemy and asyncio, beyond the plain search and that client's own SELECT 1.

python benchmarks/interfaces.py DATA_FOLDER
"""

import argparse
import asyncio
import inspect
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy.ext.asyncio import create_async_engine

import dvcsh_pg as dv
from dvcsh_pg.sqlalchemy import SearchIndex

QUERIES, ROUNDS = 200, 5
PHOTOS = sa.Table("photos", sa.MetaData(), sa.Column("id", sa.BigInteger, primary_key=True))


async def settled(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


def cases_of(name: str, connection: Any) -> dict[tuple[str, str], Callable[[Any], Any]]:
    photos = SearchIndex("photos_idx", PHOTOS)
    one, kept = sa.select(sa.literal_column("1")), sa.select(photos.search(sa.bindparam("q")))

    def case(statement: Callable[[Any], tuple[Any, ...]], own_transaction: bool) -> Callable[[Any], Any]:
        async def run(query: Any) -> None:
            (await settled(connection.execute(*statement(query)))).all()
            if own_transaction:
                await settled(connection.commit())

        return run

    cases = {}
    for where, own in (("later in a transaction", False), ("first in its transaction", True)):
        client = f"SQLAlchemy, {name}, {where}"
        cases[client, "SELECT 1"] = case(lambda _: (one,), own)
        cases[client, "statement built once"] = case(lambda query: (kept, {"q": query}), own)
        cases[client, "built for each search"] = case(lambda query: (sa.select(photos.search(query)),), own)
    return cases


async def measure(db: dv.Database, queries: Any) -> None:
    options = conninfo_to_dict(db.dsn or "")
    options = {("database" if name == "dbname" else name): value for name, value in options.items()}
    blocking = sa.create_engine("postgresql+psycopg://", connect_args=conninfo_to_dict(db.dsn or ""))
    awaiting = create_async_engine("postgresql+asyncpg://", connect_args=options)
    async with dv.connect_async(db.dsn) as adb, awaiting.connect() as async_connection:
        with blocking.connect() as connection:
            cases = {
                ("plain", "search"): db.index("photos_idx").search,
                ("connect_async", "SELECT 1"): lambda _: adb.execute("SELECT 1"),
                ("connect_async", "search"): (await adb.index("photos_idx")).search,
                **cases_of("psycopg", connection),
                **cases_of("asyncpg", async_connection),
            }
            times = defaultdict(list)
            for _ in range(ROUNDS):
                for name, run in cases.items():
                    for query in queries:
                        start = time.perf_counter()
                        await settled(run(query))
                        times[name].append(time.perf_counter() - start)
    await awaiting.dispose()
    ms = {name: 1000 * float(np.median(seconds)) for name, seconds in times.items()}
    plain = ms.pop(("plain", "search"))
    print(f"Plain search: {plain:.3f} ms\n\n| Client | Search | SELECT 1, ms | Search, ms | Extra, ms |\n{'|---' * 5}|")
    for (client, case), taken in ms.items():
        if case != "SELECT 1":
            one = ms[client, "SELECT 1"]
            print(f"| {client} | {case} | {one:.3f} | {taken:.3f} | {taken - one - plain:+.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds cifar100_r18.npz")
    parser.add_argument("--rows", type=int, default=10_000)
    arguments = parser.parse_args()
    data = np.load(arguments.data / "cifar100_r18.npz")
    X, y = data["x"][: QUERIES + arguments.rows].astype(np.float32), data["y"][: QUERIES + arguments.rows]
    with tempfile.TemporaryDirectory() as folder, dv.embedded(folder) as db:
        db.ingest("photos", X[QUERIES:], labels=y[QUERIES:])
        model = dv.DVCSH(n_bits=256, random_state=0).fit(X[QUERIES:][:2000], y[QUERIES:][:2000])
        db.create_index("photos_idx", table="photos", vector="embedding", labels="label", model=model)
        asyncio.run(measure(db, X[:QUERIES]))


if __name__ == "__main__":
    main()
