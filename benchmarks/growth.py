"""How an index grows: ten times the rows or codes on one server, two Dask workers against one, and three shards.

python benchmarks/growth.py DATA --only codes
"""

import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np
from arena import TIMING_HEADS, Arena, K, arena, parser_for, race, show
from corpus import Corpus

import dvcsh_pg as dv
from dvcsh_pg.db.embedded import Server
from dvcsh_pg.db.workers import connect_workers

PAUSE_SECONDS = 0.05


def trained(corpus: Corpus, n_bits: int) -> dv.DVCSH:
    return dv.DVCSH(n_bits=n_bits, random_state=0).fit(next(corpus.blocks())[1], corpus.labels[: corpus.labelled])


def ten_times_the_rows(place: Arena, corpus: Corpus) -> None:
    """Narrow vectors keep the table small. They make only the encoding cheaper, which no size changes."""
    corpora = [replace(corpus, rows=corpus.size // share, dimensions=64) for share in (100, 10, 1)]
    indexes, rows = {}, []
    for own in corpora:
        own.load(place)
        name = f"{own.table}_ours"
        seconds = place.once(
            name, partial(place.fresh_index, name, table=own.table, vector="embedding", labels="label")
        )
        indexes[own.table] = place.db.index(name)
        status = indexes[own.table].status()
        rows.append([f"{own.size:,}", status.cells, status.probes, seconds, status.size_bytes // own.size])
    timings = race({table: partial(index.search, k=K) for table, index in indexes.items()}, corpora[0].queries)
    for row, own, timing in zip(rows, corpora, timings.values(), strict=True):
        row += [*timing.cells(), own.precision(timing.results)]
    show("Search with labels", ["rows", "cells", "probes", "build s", "bytes a row", *TIMING_HEADS, "precision"], rows)


def ten_times_the_codes(place: Arena, corpus: Corpus) -> None:
    """`corpus` is the large table, and its first tenth the small one."""
    model, indexes, rows = trained(corpus, 128), {}, []
    large, small = f"codes_{corpus.size}", f"codes_{corpus.size // 10}"
    place.once(large, lambda: [place.db.ingest(large, codes=model.transform(X)) for _, X in corpus.blocks()])
    place.once(
        small,
        f"CREATE TABLE {small} (LIKE {large} INCLUDING ALL); "
        f"INSERT INTO {small} SELECT * FROM {large} ORDER BY id LIMIT {corpus.size // 10}",
    )
    for table in (small, large):
        place.db.execute(f"VACUUM ANALYZE {table}")
        place.db.execute("CHECKPOINT")
        indexes[table], seconds = place.fresh_index(f"{table}_ours", table=table, code="code")
        status = indexes[table].status()
        [(distinct,)] = place.db.execute(f"SELECT count(*) FROM (SELECT DISTINCT varbit_send(code) FROM {table}) AS t")
        rows.append([f"{status.rows:,}", f"{distinct:,}", status.cells, seconds, status.size_bytes // status.rows])
    timings = race(
        {table: partial(index.knn, k=K) for table, index in indexes.items()}, model.transform(corpus.queries)
    )
    rows = [row + timing.cells() for row, timing in zip(rows, timings.values(), strict=True)]
    show(
        f"Exact top {K} among learned codes of 128 bits",
        ["rows", "distinct", "cells", "build s", "bytes a row", *TIMING_HEADS],
        rows,
    )
    print(
        f"Build: {rows[1][3] / rows[0][3]:.1f}× the time. Search: {timings[large].mean / timings[small].mean:.1f}×.\n"
    )
    for index in indexes.values():
        index.drop()


def two_workers(place: Arena, corpus: Corpus) -> None:
    corpus.load(place)
    model, rows = trained(corpus, 256), []
    for count in (1, 2):
        with connect_workers(count) as workers:
            # Only what the workers do is timed apart; sampling and indexing stay in this process and the server.
            spans, run = [], type(workers).map

            def timed(*arguments, spans=spans, run=run):
                start = time.perf_counter()
                yield from run(*arguments)
                spans.append(time.perf_counter() - start)

            type(workers).map = timed
            index, seconds = place.fresh_index(
                "on_workers",
                table=corpus.table,
                vector="embedding",
                labels="label",
                model=model,
                workers=workers.client,
            )
            type(workers).map = run
        index.drop()
        rows.append([count, spans[0], seconds])
    show(corpus.title, ["workers", "encoding s", "whole build s"], rows)
    print(f"Two workers encode {rows[0][1] / rows[1][1]:.2f}× as fast as one.\n")


def three_shards(place: Arena, corpus: Corpus) -> None:
    corpus.load(place)
    with ExitStack() as stack:
        folders = [stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(4)]
        head, *shards = (stack.enter_context(dv.connect(stack.enter_context(Server(folder)).dsn)) for folder in folders)
        for ids, X in corpus.blocks():
            labels = np.where(ids < corpus.labelled, corpus.labels[ids], None)
            for number, shard in enumerate(shards):
                part = ids % 3 == number
                shard.ingest(
                    "items", X[part], ids=ids[part], labels=labels[part], columns={"lot": corpus.lots[ids[part]]}
                )
        head.execute("CREATE EXTENSION postgres_fdw")
        spread = head.create_index(
            "spread", table="items", vector="embedding", labels="label", shards=[shard.dsn for shard in shards]
        )
        single, _ = place.fresh_index(
            "single", table=corpus.table, vector="embedding", labels="label", model=spread.model
        )
        runners = {}
        for name, index in (("one server", single), ("three shards", spread)):
            model = index.model
            runners[f"search, {name}"] = partial(index.search, k=K)
            runners[f"knn, {name}"] = lambda q, index=index, model=model: index.knn(model.transform(q[None])[0], K)
        timings = race(runners, corpus.queries)
        show(
            corpus.title,
            ["", *TIMING_HEADS, "precision@10"],
            [[name, *timing.cells(), corpus.precision(timing.results)] for name, timing in timings.items()],
        )

        for shard in shards:
            # Each shard calls this once in a round.
            shard.execute(
                "CREATE OR REPLACE FUNCTION spread.has_pending_a() RETURNS boolean LANGUAGE plpgsql STABLE "
                f"AS 'BEGIN PERFORM pg_sleep({PAUSE_SECONDS}); RETURN false; END'"
            )
        paused = race({"paused": partial(spread.search, k=K)}, corpus.queries[:20])["paused"]
        print(f"With a pause of {1000 * PAUSE_SECONDS:.0f} ms in each shard, a search takes {paused.mean:.0f} ms.\n")
        single.drop()


def main() -> None:
    parts = {
        "rows": (ten_times_the_rows, 10_000_000),
        "codes": (ten_times_the_codes, 10_000_000),
        "workers": (two_workers, 1_000_000),
        "shards": (three_shards, None),
    }
    parser = parser_for(__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rows", type=int)
    arguments = parser.parse_args()
    with arena(arguments.keep) as place:
        for name, (measure, rows) in parts.items():
            if arguments.only in (None, name):
                measure(place, Corpus(arguments.data, "cifar100", arguments.rows or rows))


if __name__ == "__main__":
    main()
