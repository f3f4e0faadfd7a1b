"""Exact Hamming search, beside a scan and pgvector's bit indexes in the same server.

python benchmarks/hamming.py DATA --rows 1000000
"""

import time
from functools import partial
from typing import Any

import numpy as np
from arena import TIMING_HEADS, Arena, K, Timing, arena, parser_for, race, show
from corpus import QUERIES, Corpus
from pgvector.utils import Bit

import dvcsh_pg as dv

OURS, GRANTED, SCAN = "ours", "ours, granted role", "scan"
IVFFLAT_RECALL = 0.99
ONE_CORE = {"max_parallel_workers_per_gather": 0}


def as_bit(code: np.ndarray) -> Bit:
    return Bit(np.unpackbits(code).astype(bool))


def load(place: Arena, table: str, codes: np.ndarray, queries: np.ndarray) -> None:
    for name, rows in ((table, codes), (f"{table}_queries", queries)):
        place.db.execute(f"DROP TABLE IF EXISTS {name} CASCADE")
        place.db.ingest(name, codes=rows)
        place.db.execute(f"VACUUM ANALYZE {name}")


def recall(timing: Timing, truth: list[Any]) -> float:
    """Ties count."""
    return float(
        np.mean(
            [sum(row[1] <= best[-1][1] for row in rows) / K for rows, best in zip(timing.results, truth, strict=False)]
        )
    )


def report(title: str, timings: dict[str, Timing], extra: dict[str, Any] | None = None) -> None:
    rows = [
        [name, *timing.cells(), f"{timing.mean / timings[OURS].mean:.1f}", (extra or {}).get(name, "")]
        for name, timing in timings.items()
    ]
    show(title, ["", *TIMING_HEADS, "× our time", "recall" if extra else ""], rows)


def stored_query(table: str) -> str:
    return f"(SELECT code FROM {table}_queries WHERE id = :q)"


def against_scan(
    place: Arena, index: dv.Index, table: str, queries: np.ndarray, state: str, radius: int | None = None
) -> None:
    """Time a search within `radius`, or else for the top K, and fail unless it finds what a scan on one core does."""
    function, size, title = ("knn", K, f"Top {K}") if radius is None else ("within", radius, f"Radius {radius}")
    rest = f"ORDER BY 2, 1 LIMIT {K}" if radius is None else f"WHERE hamming_distance(code, $1) <= {size} ORDER BY 2, 1"
    scan_text = f"SELECT id, hamming_distance(code, $1) FROM {table} {rest}"
    scan, granted = place.peer(scan_text, **ONE_CORE), place.granted(index, table)
    runners = {
        OURS: lambda code: getattr(index, function)(code, size),
        GRANTED: lambda code: getattr(granted, function)(code, size),
    }
    timings = race(runners | {SCAN: lambda code: scan(as_bit(code))}, queries, seconds=1 if radius else 4)
    for name in runners:
        if any(ours != scanned for ours, scanned in zip(timings[name].results, timings[SCAN].results, strict=False)):
            raise RuntimeError("Our results differ from the scan's.")
    report(f"{title}, {state}, one client", timings)
    query = stored_query(table)
    report(
        f"{title}, {state}, pgbench with four clients",
        {
            OURS: place.pgbench(f"SELECT * FROM {index.name}.{function}({query}, {size})", QUERIES, 2),
            SCAN: place.pgbench(scan_text.replace("$1", query), QUERIES, **ONE_CORE),
        },
    )


def change_a_tenth(place: Arena, table: str, index: dv.Index, codes: np.ndarray) -> None:
    """Move a tenth of the codes to other rows, and vacuum as autovacuum would."""
    ids = np.random.default_rng(2).permutation(len(codes))[: len(codes) // 10]
    place.db.ingest(table, codes=codes[np.roll(ids, 1)], ids=ids)
    place.db.execute(f"VACUUM {place.slot_table(index, 'codes')}")


def nearest(place: Arena, corpus: Corpus) -> None:
    model = dv.DVCSH(n_bits=128, random_state=0).fit(next(corpus.blocks())[1], corpus.labels[: corpus.labelled])
    codes = np.concatenate([model.transform(vectors) for _, vectors in corpus.blocks()])
    queries, table, lists = model.transform(corpus.queries), "learned", round(corpus.size**0.5)
    load(place, table, codes, queries)
    index, our_seconds = place.fresh_index(f"{table}_ours", table=table, code="code")
    builds = {}
    for method, options in (("ivfflat", f"WITH (lists = {lists})"), ("hnsw", "")):
        load(place, method, codes, queries[:1])
        start = time.perf_counter()
        place.db.execute(f"CREATE INDEX {method}_index ON {method} USING {method} (code bit_hamming_ops) {options}")
        builds[method] = time.perf_counter() - start
    print(f"{corpus.title}, as learned codes of 128 bits, {len(np.unique(codes.view('V16'))):,} of them distinct.")
    print(
        f"Build: {our_seconds:.1f} s. HNSW {builds['hnsw']:.1f} s, {builds['hnsw'] / our_seconds:.1f}× that. "
        f"IVFFlat {builds['ivfflat']:.1f} s."
    )

    def by_pgvector(method: str, **settings: Any) -> Any:
        peer = place.peer(
            f"SELECT id, code <~> $1 FROM {method} ORDER BY 2 LIMIT {K}", expect=f"{method}_index", **settings
        )
        return lambda code: peer(as_bit(code))

    truth = [index.knn(code, K) for code in queries]
    for probes in (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, lists):
        ivfflat = by_pgvector("ivfflat", ivfflat__probes=probes)
        if recall(Timing(np.empty(0), [ivfflat(code) for code in queries]), truth) >= IVFFLAT_RECALL:
            break
    peer_name = f"IVFFlat, {probes} probes"
    for state, others in (("fresh", {"HNSW": by_pgvector("hnsw")}), ("a tenth changed", {})):
        against_scan(place, index, table, queries, state)
        timings = race({OURS: partial(index.knn, k=K), peer_name: ivfflat} | others, queries)
        timings[f"{peer_name}, four clients"] = place.pgbench(
            f"SELECT id FROM ivfflat ORDER BY code <~> {stored_query(table)} LIMIT {K}", QUERIES, ivfflat__probes=probes
        )
        recalls = {name: recall(timing, timings[OURS].results) for name, timing in timings.items() if timing.results}
        report(f"Top {K}, {state}, beside pgvector's indexes", timings, recalls)
        if others:
            for changed in (table, "ivfflat"):
                change_a_tenth(place, changed, index, codes)
    index.drop()


def within(place: Arena, rows: int, n_bits: int, radii: tuple[int, ...]) -> None:
    """Uniform hashes. Each query is a stored one with three bits flipped, and one row in 200 has such a twin."""
    rng = np.random.default_rng(0)
    codes = rng.integers(256, size=(rows, n_bits // 8), dtype=np.uint8)

    def near(originals: np.ndarray) -> np.ndarray:
        return originals ^ np.packbits(
            rng.permuted(np.tile(np.arange(n_bits) < 3, (len(originals), 1)), axis=1), axis=1
        )

    codes[: rows // 200] = near(codes[-(rows // 200) :])
    queries, table = near(codes[rng.integers(rows, size=QUERIES)]), f"uniform_{n_bits}"
    load(place, table, codes, queries)
    index, seconds = place.fresh_index(f"{table}_ours", table=table, code="code")
    print(
        f"{rows:,} uniform hashes of {n_bits} bits. Build: {seconds:.1f} s, "
        f"{index.status().size_bytes / rows:.0f} bytes a row."
    )
    for state in ("fresh", "a tenth changed"):
        for radius in radii:
            against_scan(place, index, table, queries, state, radius)
        if state == "fresh":
            against_scan(place, index, table, queries, state)
            if n_bits == 64:
                all_pairs(index, codes, radii[0])
            change_a_tenth(place, table, index, codes)
    index.drop()


def all_pairs(index: dv.Index, codes: np.ndarray, radius: int) -> None:
    start = time.perf_counter()
    pairs = sum(1 for _ in index.duplicates(radius))
    seconds = time.perf_counter() - start
    loop = (
        race({OURS: partial(index.within, radius=radius)}, codes[:: len(codes) // 10_000], rounds=1)[OURS].mean
        * len(codes)
        / 1000
    )
    print(
        f"duplicates({radius}): {pairs:,} pairs in {seconds:.1f} s. A loop of within, "
        f"from 10,000 calls: {loop:.0f} s, {loop / seconds:.1f}× that.\n"
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", choices=("learned", "64", "256"))
    arguments = parser.parse_args()
    with arena(arguments.keep) as place:
        if arguments.only in (None, "learned"):
            nearest(place, Corpus(arguments.data, "cifar100", arguments.rows))
        for n_bits, radii in ((64, (4, 8)), (256, (31,))):
            if arguments.only in (None, str(n_bits)):
                within(place, arguments.rows, n_bits, radii)


if __name__ == "__main__":
    main()
