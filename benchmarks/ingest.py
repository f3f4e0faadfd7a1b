"""Rows a second of `db.ingest`, beside pgvector-python's COPY loop and the server's raw rate, and memory for files.

    python benchmarks/ingest.py DATA_FOLDER

All three fill an empty copy of the table that `ingest` creates, key included. "Raw" sends bytes that were made
beforehand, so it is the server's own limit. Each figure is the best of the rounds, which take turns.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
import pyarrow as pa
from corpus import SETS
from pgvector.psycopg import register_vector
from psycopg.conninfo import make_conninfo
from pyarrow import csv, parquet

import dvcsh_pg as dv

LOAD_FILE = """
import sys, time
import dvcsh_pg as dv, dvcsh_pg.files
with dv.connect(sys.argv[1]) as db:
    start = time.perf_counter()
    rows = db.ingest("from_file", dv.files.read(sys.argv[2]))
    print(rows / (time.perf_counter() - start), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    db.execute("DROP TABLE from_file")
"""


def compare(dsn: str, X: Any, y: Any, rounds: int, with_pgvector: bool) -> dict[str, float]:
    with psycopg.connect(dsn, autocommit=True) as connection, dv.connect(dsn) as db:
        ids, cursor = np.arange(len(X)), connection.cursor()
        db.ingest("items", X, labels=y, ids=ids)
        with cursor.copy("COPY items TO STDOUT (FORMAT binary)") as copy:
            stream = b"".join(map(bytes, copy))
        if with_pgvector:
            register_vector(connection)

        def raw() -> None:
            with cursor.copy("COPY items FROM STDIN (FORMAT binary)") as copy:
                copy.write(stream)

        def loop() -> None:
            with connection.cursor().copy("COPY items FROM STDIN (FORMAT binary)") as copy:
                copy.set_types(["int8", "vector" if with_pgvector else "float4[]", "int8"])
                for key, (vector, label) in enumerate(zip(X, y.tolist(), strict=True)):
                    copy.write_row([key, vector if with_pgvector else vector.tolist(), label])

        def ours() -> None:
            db.ingest("items", X, labels=y, ids=ids)

        # What comes before each, and is not timed.
        ways: dict[str, tuple[str, Callable[[], None]]] = {
            "Raw": ("TRUNCATE items", raw),
            "Loop": ("TRUNCATE items", loop),
            "New table": ("DROP TABLE items", ours),
            "Append": ("TRUNCATE items", ours),
            "Update": ("SELECT", ours),
        }
        rates = dict.fromkeys(ways, 0.0)
        for _ in range(rounds):
            for name, (before, load) in ways.items():
                db.execute(f"{before}; CHECKPOINT")
                start = time.perf_counter()
                load()
                rates[name] = max(rates[name], len(X) / (time.perf_counter() - start))
        db.execute("DROP TABLE items")
        return rates


def loop_over_file(dsn: str, path: Path) -> float:
    """Rows a second of Arrow's streaming reader, or NumPy's, feeding pgvector-python's COPY loop."""

    def blocks() -> Iterator[tuple[Any, Any]]:
        if path.suffix == ".npy":
            X = np.load(path, mmap_mode="r")
            yield X, [None] * len(X)
        elif path.suffix == ".parquet":
            for batch in parquet.ParquetFile(path).iter_batches(2000):
                yield batch["embedding"].flatten().to_numpy().reshape(len(batch), -1), batch["label"].to_pylist()
        else:
            for batch in csv.open_csv(path, csv.ReadOptions(block_size=1 << 23)):
                yield np.array(batch.drop_columns("label").to_tensor(), np.float32), batch["label"].to_pylist()

    with psycopg.connect(dsn, autocommit=True) as connection:
        register_vector(connection)
        connection.execute("CREATE TABLE looped (id bigint PRIMARY KEY, embedding vector, label bigint)")
        start, rows = time.perf_counter(), 0
        with connection.cursor().copy("COPY looped FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["int8", "vector", "int8"])
            for vectors, labels in blocks():
                for vector, label in zip(vectors, labels, strict=True):
                    copy.write_row([rows := rows + 1, vector, label])
        seconds = time.perf_counter() - start
        connection.execute("DROP TABLE looped")
    return rows / seconds


def write_file(path: Path, X: Any, y: Any) -> None:
    if path.suffix == ".npy":
        np.save(path, X)
    elif path.suffix == ".parquet":
        vectors = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])
        parquet.write_table(pa.table({"label": y, "embedding": vectors}), path)
    else:
        csv.write_csv(pa.table({"label": y} | {f"x{n}": column for n, column in enumerate(X.T)}), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", choices=SETS, default="cifar100")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["arrays", "files"])
    options = parser.parse_args()
    with np.load(options.data / SETS[options.set][0]) as data:
        X, y = data["x"].astype(np.float32), data["y"].astype(np.int64)
    with tempfile.TemporaryDirectory() as folder, dv.embedded(Path(folder, "server")) as db:
        assert db.dsn
        db.execute("CREATE DATABASE plain TEMPLATE template0")
        if options.only != "files":
            print("| Column | Raw | Loop | New table | Append | Update |\n" + "|---" * 6 + "|")
            for width in (X.shape[1], 128):
                for kind, dsn in (("vector", db.dsn), ("real[]", make_conninfo(db.dsn, dbname="plain"))):
                    rates = compare(dsn, X[:, :width].copy(), y, options.rounds, kind == "vector")
                    print(f"| `{kind}`, {width} | {' | '.join(f'{round(r, -3):,.0f}' for r in rates.values())} |")
        if options.only != "arrays":
            print("| File | Rows | Size (MB) | Rows a second | Loop | Peak memory (MB) |\n" + "|---" * 6 + "|")
            for path in (Path(folder, f"rows.{suffix}") for suffix in ("npy", "parquet", "csv")):
                for rows in (len(X) // 3, len(X)):
                    write_file(path, X[:rows], y[:rows])
                    rate, peak = subprocess.check_output([sys.executable, "-c", LOAD_FILE, db.dsn, path]).split()
                    rates = (round(float(each), -3) for each in (rate, loop_over_file(db.dsn, path)))
                    figures = (rows, path.stat().st_size / 1e6, *rates, int(peak) / 1e3)
                    print(f"| {path.suffix} | {' | '.join(f'{figure:,.0f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()
