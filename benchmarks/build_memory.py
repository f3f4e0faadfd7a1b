"""The client's peak memory while it trains a model and builds an index.

    python benchmarks/build_memory.py DATA --rows 1000000

The build runs in a fresh process, so the figure includes Python and its libraries but not the loading.
"""

import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from arena import arena, parser_for
from corpus import add_arguments, from_arguments

import dvcsh_pg as dv


def build(dsn: str, table: str, labels: str | None = None, **options: str) -> str:
    with dv.connect(dsn) as db:
        start = time.perf_counter()
        index = db.create_index("memory_idx", table=table, vector="embedding", labels=labels, **options)
        seconds = time.perf_counter() - start
        index.drop()
    # getrusage would report the parent's peak, which a child inherits.
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return f"{int(kilobytes) * 1024 / 1e6:.0f} MB at the peak, {seconds:.0f} s"


def main() -> None:
    parser = parser_for(__doc__)
    add_arguments(parser)
    parser.add_argument("--unlabelled", action="store_true")
    parser.set_defaults(rows=1_000_000)
    arguments = parser.parse_args()
    corpus = from_arguments(arguments)
    with arena(arguments.keep) as place, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        corpus.load(place)
        labels = None if arguments.unlabelled else "label"
        print(f"{corpus.title}: {fresh.submit(build, place.server.dsn, corpus.table, labels).result()}")


if __name__ == "__main__":
    main()
