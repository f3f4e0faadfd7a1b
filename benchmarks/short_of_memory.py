"""Searches of a table that has outgrown memory: 512 MB of buffers, and direct I/O past the system's cache.

python benchmarks/short_of_memory.py DATA --rows 1000000
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import corpus as corpora
import numpy as np
from arena import TIMING_HEADS, K, Timing, arena, parser_for, show
from unlabelled import STEPS, least, our_settings, pgvector_peer

SHORT = {"shared_buffers": "512MB", "debug_io_direct": "data"}
WARM_UP_SECONDS = 10
TIMED_QUERIES = 500


def measure(corpus: corpora.Corpus, folder: Path) -> None:
    table = corpus.table
    with arena(folder) as place:
        corpus.load(place)
        corpus.hnsw(place)
        for name, labels in ((f"{table}_with", "label"), (f"{table}_without", None)):
            place.once(name, partial(place.fresh_index, name, table=table, vector="embedding", labels=labels))
        hnsw = partial(pgvector_peer, place, table, "hnsw", "ef_search")
        ef = least(corpus, [step for step in STEPS if K <= step <= 200], hnsw) or 200
        settings = our_settings(corpus, place.db.index(f"{table}_without"))
    rows = []
    with arena(folder, SHORT) as place:
        unlabelled = partial(place.db.index(f"{table}_without").search, k=K)
        runners = {
            "ours, with labels": partial(place.db.index(f"{table}_with").search, k=K),
            "HNSW": pgvector_peer(place, table, "hnsw", "ef_search", 40),
            **{f"ours, without labels, {setting}": partial(unlabelled, **setting) for setting in settings},
            "ours, without labels, default": unlabelled,
            f"HNSW, ef_search {ef}, for recall 0.9": pgvector_peer(place, table, "hnsw", "ef_search", ef),
        }
        # Each has the buffers to itself, so they take no turns.
        for name, run in runners.items():
            rows.append([name, *once_each(run, corpus)])
    show(f"{corpus.title}, in 512 MB", ["", *TIMING_HEADS, "precision@10", "true neighbours"], rows)


def once_each(run: Callable[[Any], Any], corpus: corpora.Corpus) -> list[Any]:
    """Warm up for a while on the table's own rows, and then time each query once."""
    deadline = time.perf_counter() + WARM_UP_SECONDS
    for vector in next(corpus.blocks())[1]:
        run(vector)
        if time.perf_counter() > deadline:
            break
    results, ends = [], [time.perf_counter()]
    for query in corpus.queries[:TIMED_QUERIES]:
        results.append(run(query))
        ends.append(time.perf_counter())
    return [*Timing(1000 * np.diff(ends), results).cells(), corpus.precision(results), corpus.recall(results)]


def main() -> None:
    parser = parser_for(__doc__)
    corpora.add_arguments(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(corpora.from_arguments(arguments), arguments.keep or Path(folder))


if __name__ == "__main__":
    main()
