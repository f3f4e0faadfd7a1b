"""Search with labels, beside pgvector's indexes in the same server.

python benchmarks/labelled.py DATA --set banking77
python benchmarks/labelled.py DATA --rows 1000000 --change
"""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import corpus as corpora
import numpy as np
import psycopg
from arena import TIMING_HEADS, Arena, K, arena, parser_for, race, show
from corpus import QUERIES, Corpus
from pgvector.utils import Bit, HalfVector

import dvcsh_pg as dv
from dvcsh_pg.evaluate import ClassifierRanking

OURS, HNSW = "ours, Python", "HNSW"


def compact_peers(place: Arena, corpus: Corpus) -> dict[str, Any]:
    """pgvector's fastest settings, on a table of their own where nothing is stored out of line."""
    table, width = f"{corpus.table}_compact", corpus.width
    place.once(
        table,
        f"CREATE TABLE {table} (id bigint PRIMARY KEY, half halfvec({width}) STORAGE PLAIN, signs bit({width}));"
        f"INSERT INTO {table} SELECT id, embedding, binary_quantize(embedding) FROM {corpus.table}",
    )
    for column, operators in (("half", "halfvec_cosine_ops"), ("signs", "bit_hamming_ops")):
        place.once(f"{table}_{column}", f"CREATE INDEX {table}_{column} ON {table} USING hnsw ({column} {operators})")
    place.db.execute(f"VACUUM ANALYZE {table}")
    by_half = f"SELECT id FROM {table} ORDER BY half <=> $1 LIMIT {K}"
    by_signs = f"SELECT id, half FROM {table} ORDER BY signs <~> $1 LIMIT "
    half = place.peer(by_half, expect=f"{table}_half", hnsw__ef_search=K)
    signs = place.peer(f"SELECT id FROM ({by_signs} {K}) AS c", expect=f"{table}_signs", hnsw__ef_search=K)
    reranked = place.peer(
        f"SELECT id FROM ({by_signs} 40) AS c ORDER BY half <=> $2 LIMIT {K}", expect=f"{table}_signs"
    )
    return {
        "HNSW on halfvec, ef_search 10": lambda q: half(HalfVector(q)),
        "HNSW on binary_quantize, 40 reranked": lambda q: reranked(Bit(q > 0), HalfVector(q)),
        "HNSW on binary_quantize, ef_search 10": lambda q: signs(Bit(q > 0)),
    }


def classifier_peers(place: Arena, corpus: Corpus) -> dict[str, Any]:
    """The label-aware peer: HNSW over a classifier's probabilities, with the classifier's time included."""
    table = f"{corpus.table}_probabilities"
    X = np.concatenate([vectors for _, vectors in corpus.blocks()])
    ranking = ClassifierRanking(random_state=0).fit(X[: corpus.labelled], corpus.labels[: corpus.labelled])
    place.once(table, lambda: place.db.ingest(table, ranking.transform(X)))
    mean, spread = ranking.scaling_.mean.astype(np.float32), ranking.scaling_.spread

    def probabilities(q: np.ndarray) -> np.ndarray:
        # Without the checks of `transform`, which would slow the peer down.
        logits = ranking.classifier_.logits((ranking.first_layer_([q]) - mean) / spread)
        odds = np.exp(logits - logits.max())
        return odds / odds.sum()

    peers = {}
    for metric, operator in (("cosine", "<=>"), ("ip", "<#>")):
        name = f"{table}_{metric}"
        place.once(name, f"CREATE INDEX {name} ON {table} USING hnsw (embedding vector_{metric}_ops)")
        peer = place.peer(f"SELECT id FROM {table} ORDER BY embedding {operator} $1 LIMIT {K}", expect=name)
        peers[f"HNSW on class probabilities, {metric}"] = lambda q, peer=peer: peer(probabilities(q))
    place.db.execute(f"VACUUM ANALYZE {table}")
    return peers


def one_client(corpus: Corpus, title: str, runners: dict[str, Any], with_recall: bool) -> dict[str, Any]:
    timings = race(runners, corpus.queries)
    rows = [
        [name, *timing.cells(), f"{timings[HNSW].mean / timing.mean:.2f}", corpus.precision(timing.results)]
        + [corpus.recall(timing.results)] * with_recall
        for name, timing in timings.items()
    ]
    show(title, ["", *TIMING_HEADS, "× HNSW", "precision@10"] + ["true neighbours"] * with_recall, rows)
    return timings


def four_clients(place: Arena, corpus: Corpus, index: dv.Index, title: str) -> None:
    table, model = corpus.table, index.model
    place.db.execute(
        "DROP TABLE IF EXISTS coded; CREATE TABLE coded (id integer PRIMARY KEY, code varbit, weights varbit)"
    )
    codes, weights = map(list, zip(*map(model.query, corpus.queries), strict=True))
    place.db.execute(
        "INSERT INTO coded SELECT n - 1, c, w FROM unnest($1::varbit[], $2::varbit[]) WITH ORDINALITY AS q (c, w, n)",
        codes,
        weights,
    )
    vector = f"(SELECT embedding FROM {table}_queries WHERE id = :q)"
    statements = {
        "ours, search_code (encoded before)": f"SELECT h.* FROM coded, {index.name}.search_code(code, weights, "
        f"{K}) AS h WHERE coded.id = :q",
        "ours, SQL search(vector)": f"SELECT * FROM {index.name}.search({vector}, {K})",
        HNSW: f"SELECT id FROM {table} ORDER BY embedding <=> {vector} LIMIT {K}",
    }
    timings = {name: place.pgbench(statement, QUERIES) for name, statement in statements.items()}
    rows = [[name, *timing.cells(), f"{timings[HNSW].mean / timing.mean:.2f}"] for name, timing in timings.items()]
    show(f"{title}, pgbench with four clients", ["", *TIMING_HEADS, "× HNSW"], rows)


def agreement(place: Arena, corpus: Corpus, index: dv.Index, results: list[Any]) -> None:
    model, sample = index.model, slice(0, 200 if corpus.size > 200_000 else QUERIES)
    stored = dict(place.db.execute(f"SELECT id, code::text FROM {index.name}.codes"))
    queries, results = corpus.queries[sample], results[sample]
    gaps = np.concatenate(
        [
            model.distances(q[None], np.array([dv.bits.from_string(stored[hit.id]) for hit in hits]))[0]
            - [hit.distance for hit in hits]
            for q, hits in zip(queries, results, strict=True)
        ]
    )
    exact = index.search_many(queries, K, exact=True)
    found = [
        sum(hit.distance <= best[-1].distance for hit in hits) / K for hits, best in zip(results, exact, strict=True)
    ]
    own_vectors = next(corpus.blocks())[1][:QUERIES]
    own = [
        index.search(vector, 1, ids=[row])[0].distance == index.search(vector, 1)[0].distance == 0
        for row, vector in enumerate(own_vectors)
    ]
    print(
        f"Distinct codes: {len(set(stored.values())):,}. "
        f"Default search finds {np.mean(found):.1%} of what exact=True finds."
    )
    print(f"SQL distances equal to model.distances: {np.mean(gaps == 0):.2%}, largest gap {np.abs(gaps).max():.0f}.")
    print(f"Stored rows at distance 0 from their own vector: {np.mean(own):.1%}.")


def batch_gain(corpus: Corpus, index: dv.Index) -> None:
    queries = np.array(corpus.queries)
    runners = {
        "loop": lambda _: [index.search(q, K) for q in queries],
        "batch": lambda _: index.search_many(queries, K),
    }
    timings = race(runners, [None] * 2)
    print(
        f"search_many: {timings['batch'].mean / QUERIES:.3f} ms a query, "
        f"{timings['loop'].mean / timings['batch'].mean:.2f}× a loop.\n"
    )


def change_a_tenth(place: Arena, corpus: Corpus, index: dv.Index) -> None:
    """Give a tenth of the rows new vectors. Our codes are not vacuumed until the caller says so."""
    place.db.execute(f"ALTER TABLE {place.slot_table(index, 'codes')} SET (autovacuum_enabled = false)")
    ids = np.sort(np.random.default_rng(2).choice(corpus.size, corpus.size // 10, replace=False))
    start = time.perf_counter()

    def update(part: np.ndarray) -> None:
        # Inside a transaction of ours, ingest cannot vacuum afterwards.
        with psycopg.connect(place.server.dsn) as connection:
            dv.connect(connection).ingest(corpus.table, corpus.mixed(part, 1), ids=part)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(update, np.array_split(ids, 2)))
    print(f"Changed {len(ids):,} rows in {time.perf_counter() - start:.0f} s.")


def main() -> None:
    parser = parser_for(__doc__)
    corpora.add_arguments(parser)
    parser.add_argument("--change", action="store_true", help="measure again after a tenth of the rows has changed")
    parser.add_argument("--default-peer", action="store_true", help="build no peer but the default HNSW")
    arguments = parser.parse_args()
    corpus = corpora.from_arguments(arguments)
    with arena(arguments.keep) as place:
        corpus.load(place)
        table, their_seconds = corpus.table, corpus.hnsw(place)
        index, our_seconds = place.fresh_index(f"{table}_ours", table=table, vector="embedding", labels="label")
        status, their_bytes = index.status(), place.size(f"{table}_hnsw")
        print(f"{corpus.title}. {status.n_bits} bits, {status.cells} cells, at most {status.probes} probes.")
        print(f"Build: {our_seconds:.1f} s against {their_seconds:.1f} s, {their_seconds / our_seconds:.1f}× as fast.")
        print(
            f"Bytes a row: {status.size_bytes / corpus.size:.0f} against {their_bytes / corpus.size:.0f}, "
            f"{status.size_bytes / their_bytes:.1%}."
        )

        by_vector = f"SELECT id FROM {table} ORDER BY embedding <=> $1 LIMIT {K}"
        runners = {
            OURS: partial(index.search, k=K),
            "ours, SQL search(vector)": place.peer(f"SELECT id, distance FROM {index.name}.search($1, {K})"),
            HNSW: place.peer(by_vector, expect=f"{table}_hnsw"),
        }
        others = {
            "ours, Python, granted role": partial(place.granted(index, corpus.table).search, k=K),
            "ours, Python, 6 probes": partial(index.search, k=K, probes=6),
            "ours, Python, rerank": partial(index.search, k=K, rerank=True),
            "ours, Python, 400 reranked": partial(index.search, k=K, candidates=400),
            "HNSW, ef_search 10": place.peer(by_vector, expect=f"{table}_hnsw", hnsw__ef_search=K),
        }
        if not arguments.default_peer:
            others |= compact_peers(place, corpus)
            if not arguments.rows:
                others |= classifier_peers(place, corpus)
        timings = one_client(corpus, "Fresh, one client", runners | others, with_recall=True)
        agreement(place, corpus, index, timings[OURS].results)
        batch_gain(corpus, index)
        four_clients(place, corpus, index, "Fresh")
        if arguments.change:
            change_a_tenth(place, corpus, index)
            one_client(corpus, "Changed, before any vacuum, one client", runners, with_recall=False)
            # Autovacuum does this within a minute. It leaves the table and HNSW alone until a fifth has changed.
            place.db.execute(f"VACUUM {place.slot_table(index, 'codes')}, {place.slot_table(index, 'pending')}")
            one_client(corpus, "Changed, our codes vacuumed, one client", runners, with_recall=False)
            four_clients(place, corpus, index, "Changed")
        index.drop()


if __name__ == "__main__":
    main()
