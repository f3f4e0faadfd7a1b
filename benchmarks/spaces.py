"""A query space: WordNet's definitions find the words that they define, among spaCy's word vectors.

python benchmarks/spaces.py DATA            # the index beside HNSW, with the same map
python benchmarks/spaces.py DATA --labels   # an index that has learned WordNet's classes
python benchmarks/spaces.py DATA --maps     # the map beside ridge regression and CCA, in both directions

With --keep, a later run learns nothing again, and only searches.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from arena import TIMING_HEADS, Arena, K, arena, parser_for, race, show
from unlabelled import pgvector_peer

import dvcsh_pg as dv
from dvcsh_pg.evaluate import compare_maps
from dvcsh_pg.layers import unit_length

QUERIES = 2000
TIMED_QUERIES = 500
SPACE = "definitions"
EF_SEARCH = (20, 40, 60, 100)


class Dictionary:
    """The first definitions are the queries, and the others the examples. A word's label is that of an example."""

    def __init__(self, folder: Path) -> None:
        with np.load(folder / "wordnet_minilm.npz") as wordnet, np.load(folder / "spacy_words.npz") as spacy:
            items = wordnet["item"]
            self.definitions, self.classes = wordnet["x"][items >= 0].astype(np.float32), wordnet["y"][items >= 0]
            named, self.defined = np.unique(items[items >= 0], return_inverse=True)
            self.words = spacy["x"][named].astype(np.float32)

    def load(self, db: dv.Database) -> None:
        labels = dict(zip(self.defined[QUERIES:].tolist(), self.classes[QUERIES:].tolist(), strict=True))
        db.ingest("words", self.words, ids=range(len(self.words)), labels=list(map(labels.get, range(len(self.words)))))
        db.ingest("definitions", self.definitions[QUERIES:], columns={"word": self.defined[QUERIES:]})
        db.execute("CREATE VIEW examples AS SELECT embedding AS query, word AS id FROM definitions")
        db.execute("VACUUM ANALYZE words, definitions")

    def hit_rate(self, results: list[Any]) -> float:
        return float(
            np.mean([word in [row[0] for row in rows] for word, rows in zip(self.defined, results, strict=False)])
        )


def prepare(place: Arena, task: Dictionary, labels: bool) -> dv.Index:
    name = "words_labelled" if labels else "words_idx"
    place.once("words", lambda: task.load(place.db))
    place.once("words_hnsw", "CREATE INDEX words_hnsw ON words USING hnsw (embedding vector_cosine_ops)")
    options = {"table": "words", "vector": "embedding", "labels": "label" if labels else None}
    place.once(name, lambda: place.db.create_index(name, **options))
    index = place.db.index(name)
    seconds = place.once(f"{name} space", lambda: index.learn_space(SPACE, "examples"))
    print(f"learn_space took {seconds:.1f} s: {index.spaces()}")
    return index


def searches(place: Arena, task: Dictionary, index: dv.Index, efforts: list[str]) -> dict[str, Callable[[Any], Any]]:
    """HNSW gets each query mapped in Python, and that time counts, as it does for the index."""
    index.search(task.definitions[0], space=SPACE)
    query_map = index._cache.index.maps[SPACE]
    runners = {
        "ours, Python": partial(index.search, space=SPACE),
        "ours, SQL": place.peer(f"SELECT * FROM {index.name}.search($1, {K}, space => '{SPACE}')"),
    }
    for effort in efforts:
        probes, candidates = map(int, effort.split(","))
        runners[f"ours, {probes} probes, {candidates} candidates"] = partial(
            index.search, space=SPACE, probes=probes, candidates=candidates
        )
    for ef in EF_SEARCH:
        peer = pgvector_peer(place, "words", "hnsw", "ef_search", ef)
        runners[f"HNSW, ef_search {ef}"] = lambda query, peer=peer: peer(query_map(query))
    return runners


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--labels", action="store_true")
    parser.add_argument("--maps", action="store_true")
    parser.add_argument("--effort", action="append", default=[], metavar="PROBES,CANDIDATES", help="a further setting")
    parser.add_argument("--only", choices=["build", "hits", "times"], help="one part, with --keep")
    arguments = parser.parse_args()
    task = Dictionary(arguments.data)
    if arguments.maps:
        scores = compare_maps(task.definitions, task.words, task.defined, n_queries=QUERIES)
        show("Exact scans", ["direction", "method", "hit@10", "mean reciprocal rank", "settings"], scores)
        return
    with arena(arguments.keep, {"shared_buffers": "1GB", "maintenance_work_mem": "1GB"}) as place:
        index, queries = prepare(place, task, arguments.labels), task.definitions[:QUERIES]
        runners = searches(place, task, index, arguments.effort)
        if arguments.only in (None, "hits"):
            scores = unit_length(task.words) @ index._cache.index.maps[SPACE](queries).T
            nearest = np.argpartition(-scores, K, axis=0)[:K].T
            rows = [["exact scan", task.hit_rate(nearest[..., None]), 1.0]]
            for name, search in runners.items():
                results = list(map(search, queries))
                found = [np.isin(true, [row[0] for row in own]) for true, own in zip(nearest, results, strict=True)]
                rows.append([name, f"{task.hit_rate(results):.4f}", float(np.mean(found))])
            show(f"{QUERIES:,} definitions, {len(task.words):,} words", ["", "hit@10", "of the exact top 10"], rows)
        if arguments.only in (None, "times"):
            timings = race(runners, queries[:TIMED_QUERIES], rounds=1)
            show("One client", ["", *TIMING_HEADS], [[name, *timing.cells()] for name, timing in timings.items()])


if __name__ == "__main__":
    main()
