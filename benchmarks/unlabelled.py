"""Search without labels, beside HNSW and IVFFlat, each at its fastest setting that finds 90% of the true neighbours.

python benchmarks/unlabelled.py DATA --set wordnet
python benchmarks/unlabelled.py DATA --rows 1000000 --change
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import corpus as corpora
from arena import TIMING_HEADS, Arena, K, arena, parser_for, race, show
from corpus import QUERIES, Corpus
from labelled import change_a_tenth

import dvcsh_pg as dv

RECALL = 0.90
STEPS = sorted({round(1.08**power) for power in range(90)})
HNSW = "HNSW"


def least(corpus: Corpus, settings: Iterable[int], runner: Callable[[int], Any]) -> int | None:
    """The lowest of `settings` that reaches the recall, by bisection."""
    settings, best = list(settings), None
    while settings:
        middle = len(settings) // 2
        if corpus.recall(list(map(runner(settings[middle]), corpus.queries))) >= RECALL:
            best, settings = settings[middle], settings[:middle]
        else:
            settings = settings[middle + 1 :]
    return best


def our_settings(corpus: Corpus, index: dv.Index) -> list[dict[str, int]]:
    """Fewer candidates need more probes. These are the pairs that just reach the recall."""
    status, settings = index.status(), []
    for candidates in sorted({round(share * status.candidates) for share in (0.2, 0.3, 0.45, 0.6, 0.8, 1)}):
        if candidates < 1.5 * K or (len(settings) > 1 and settings[-1]["probes"] > 0.85 * settings[-2]["probes"]):
            continue
        search = partial(index.search, k=K, candidates=candidates)
        steps = [step for step in STEPS if step <= (settings[-1]["probes"] if settings else 1.5 * status.probes)]
        if probes := least(corpus, steps, lambda probes, search=search: partial(search, probes=probes)):
            settings.append({"probes": probes, "candidates": candidates})
    return settings or [{"probes": status.probes, "candidates": status.candidates}]


def our_setting(corpus: Corpus, index: dv.Index) -> dict[str, int]:
    """The quickest of `our_settings`."""
    settings = {str(setting): setting for setting in our_settings(corpus, index)}
    timings = race({name: partial(index.search, k=K, **own) for name, own in settings.items()}, corpus.queries, 1, 1)
    return settings[min(timings, key=lambda name: timings[name].mean)]


def pgvector_peer(place: Arena, table: str, kind: str, setting: str, value: int) -> Any:
    statement = f"SELECT id FROM {table} ORDER BY embedding <=> $1 LIMIT {K}"
    return place.peer(statement, expect=f"_{kind}", enable_seqscan="off", **{f"{kind}__{setting}": value})


def ivfflat_peer(place: Arena, corpus: Corpus) -> dict[str, Any]:
    """On a copy of the table, since the planner would take HNSW."""
    copy, lists = f"{corpus.table}_copy", round(corpus.size**0.5)
    place.once(copy, f"CREATE TABLE {copy} AS SELECT id, embedding FROM {corpus.table}; ANALYZE {copy}")
    place.once(
        f"{copy}_ivfflat",
        f"CREATE INDEX {copy}_ivfflat ON {copy} USING ivfflat (embedding vector_cosine_ops) WITH (lists = {lists})",
    )
    peer = partial(pgvector_peer, place, copy, "ivfflat", "probes")
    probes = least(corpus, [step for step in STEPS if step <= 100], peer) or 100
    return {f"IVFFlat, {probes} probes": peer(probes)}


def one_client(corpus: Corpus, title: str, runners: dict[str, Any], with_recall: bool) -> None:
    timings = race(runners, corpus.queries)
    rows = [
        [name, *timing.cells(), f"{timing.mean / timings[HNSW].mean:.2f}"]
        + [corpus.recall(timing.results)] * with_recall
        for name, timing in timings.items()
    ]
    show(f"{title}, one client", ["", *TIMING_HEADS, "× HNSW's time"] + ["true neighbours"] * with_recall, rows)


def four_clients(place: Arena, corpus: Corpus, title: str, our_statement: str, ef: int) -> None:
    vector = f"(SELECT embedding FROM {corpus.table}_queries WHERE id = :q)"
    timings = {
        "ours, SQL search(vector)": place.pgbench(our_statement.replace("$1", vector), QUERIES),
        HNSW: place.pgbench(
            f"SELECT id FROM {corpus.table} ORDER BY embedding <=> {vector} LIMIT {K}", QUERIES, hnsw__ef_search=ef
        ),
    }
    rows = [[name, *timing.cells(), f"{timing.mean / timings[HNSW].mean:.2f}"] for name, timing in timings.items()]
    show(f"{title}, pgbench with four clients", ["", *TIMING_HEADS, "× HNSW's time"], rows)


def compare(place: Arena, corpus: Corpus, index: dv.Index, *, change: bool, default_peer: bool) -> None:
    hnsw = partial(pgvector_peer, place, corpus.table, "hnsw", "ef_search")
    ef = least(corpus, [step for step in STEPS if K <= step <= 200], hnsw) or 200
    setting = our_setting(corpus, index)
    probes, candidates = setting.values()
    print(f"For a recall of {RECALL}: {probes} probes and {candidates} candidates, against ef_search {ef}.")
    statement = f"SELECT * FROM {index.name}.search($1, {K}, probes => {probes}, candidates => {candidates})"
    runners = {
        "ours, Python": partial(index.search, k=K, **setting),
        "ours, SQL search(vector)": place.peer(statement),
        HNSW: hnsw(ef),
    }
    others = {
        "ours, Python, granted role": partial(place.granted(index, corpus.table).search, k=K, **setting),
        "ours, Python, default": partial(index.search, k=K),
    }
    one_client(corpus, "Fresh", runners | others | ({} if default_peer else ivfflat_peer(place, corpus)), True)
    four_clients(place, corpus, "Fresh", statement, ef)
    if change:
        change_a_tenth(place, corpus, index)
        one_client(corpus, "Changed, before any vacuum", runners, with_recall=False)
        place.db.execute(f"VACUUM {place.slot_table(index, 'codes')}, {place.slot_table(index, 'pending')}")
        one_client(corpus, "Changed, our codes vacuumed", runners, with_recall=False)
        four_clients(place, corpus, "Changed", statement, ef)


def main() -> None:
    parser = parser_for(__doc__)
    corpora.add_arguments(parser)
    parser.add_argument("--bits", type=int)
    parser.add_argument("--change", action="store_true", help="measure again after a tenth of the rows has changed")
    parser.add_argument("--default-peer", action="store_true", help="build no peer but the default HNSW")
    arguments = parser.parse_args()
    corpus = corpora.from_arguments(arguments)
    with arena(arguments.keep) as place:
        corpus.load(place)
        table, their_seconds = corpus.table, corpus.hnsw(place)
        index, seconds = place.fresh_index(
            f"{table}_unlabelled", table=table, vector="embedding", n_bits=arguments.bits
        )
        status, their_bytes = index.status(), place.size(f"{table}_hnsw")
        print(
            f"{corpus.title}. {status.n_bits} bits, {status.cells} cells, {status.probes} probes, "
            f"{status.candidates} candidates. Build: {seconds:.1f} s against {their_seconds:.1f} s.\n"
            f"Bytes a row: {status.size_bytes / corpus.size:.0f} against {their_bytes / corpus.size:.0f}, "
            f"{status.size_bytes / their_bytes:.1%}."
        )
        compare(place, corpus, index, change=arguments.change, default_peer=arguments.default_peer)
        index.drop()


if __name__ == "__main__":
    main()
