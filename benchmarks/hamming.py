"""Exact Hamming search, beside a scan and pgvector's bit indexes in the same server.

python benchmarks/hamming.py DATA --rows 1000000
"""

import time
from functools import partial
from typing import Any

import numpy as np
from arena import TIMING_HEADS, Arena, K, Timing, arena, parser_for, race, show
from corpus import QUERIES, Corpus
from pgvector import Bit

import dvcsh_pg as dv

OURS, SCAN = "ours", "scan"
IVFFLAT_RECALL = 0.99


def as_bit(code: np.ndarray) -> Bit:
    return Bit(code.tobytes())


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


def check_exact(timings: dict[str, Timing]) -> None:
    if any(ours != scanned for ours, scanned in zip(timings[OURS].results, timings[SCAN].results, strict=False)):
        raise RuntimeError("Our results differ from the scan's.")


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
    scan = place.peer(f"SELECT id, hamming_distance(code, $1) FROM {table} ORDER BY 2, 1 LIMIT {K}")
    peer_name = f"IVFFlat, {probes} probes"
    runners = {OURS: partial(index.knn, k=K), SCAN: lambda code: scan(as_bit(code)), peer_name: ivfflat}
    query = f"(SELECT code FROM {table}_queries WHERE id = :q)"
    for state, others in (("fresh", {"HNSW": by_pgvector("hnsw")}), ("a tenth changed", {})):
        timings = race(runners | others, queries)
        check_exact(timings)
        report(
            f"Top {K}, {state}, one client",
            timings,
            {name: recall(timing, timings[OURS].results) for name, timing in timings.items()},
        )
        report(
            f"Top {K}, {state}, pgbench with four clients",
            {
                OURS: place.pgbench(f"SELECT * FROM {index.name}.knn({query}, {K})", QUERIES),
                SCAN: place.pgbench(
                    f"SELECT id FROM {table} ORDER BY hamming_distance(code, {query}), id LIMIT {K}", QUERIES
                ),
                peer_name: place.pgbench(
                    f"SELECT id FROM ivfflat ORDER BY code <~> {query} LIMIT {K}", QUERIES, ivfflat__probes=probes
                ),
            },
        )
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
    scan_text = (
        f"SELECT id, hamming_distance(code, $1) FROM {table} WHERE hamming_distance(code, $1) <= $2 ORDER BY 2, 1"
    )
    query = f"(SELECT code FROM {table}_queries WHERE id = :q)"
    for state in ("fresh", "a tenth changed"):
        for radius in radii:
            scan = place.peer(scan_text.replace("$2", str(radius)))
            timings = race(
                {OURS: partial(index.within, radius=radius), SCAN: lambda code, scan=scan: scan(as_bit(code))},
                queries,
                seconds=1,
            )
            check_exact(timings)
            report(f"Radius {radius}, {state}, one client", timings)
            report(
                f"Radius {radius}, {state}, pgbench with four clients",
                {
                    OURS: place.pgbench(f"SELECT * FROM {index.name}.within({query}, {radius})", QUERIES, 2),
                    SCAN: place.pgbench(scan_text.replace("$1", query).replace("$2", str(radius)), QUERIES, 2),
                },
            )
        if state == "fresh":
            scan = place.peer(f"SELECT id, hamming_distance(code, $1) FROM {table} ORDER BY 2, 1 LIMIT {K}")
            timings = race(
                {OURS: partial(index.knn, k=K), SCAN: lambda code, scan=scan: scan(as_bit(code))}, queries, seconds=1
            )
            check_exact(timings)
            report(f"Top {K}, fresh, one client", timings)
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
