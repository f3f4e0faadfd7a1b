"""A table fills up from empty, with new classes in its later batches, and only `maintain` looks after its index.

After each batch, a fresh index of the same table is the yardstick for precision and for the time of a search.

python benchmarks/upkeep.py DATA
"""

import json
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from arena import Arena, K, arena, parser_for, race, show
from corpus import SETS, Corpus

MOST_LOSS, MOST_SLOWDOWN, MOST_TRAININGS = 0.05, 1.5, 8
OPTIONS = {"table": "arriving", "vector": "embedding", "labels": "label"}


def arrivals(labels: np.ndarray, batches: int, waves: int, seed: int) -> list[np.ndarray]:
    """The rows of each batch. A third of the classes begin in `waves`, evenly spaced over the second half."""
    rng = np.random.default_rng(seed)
    classes = rng.permutation(np.unique(labels))
    first_batch = np.zeros(labels.max() + 1, int)
    for wave, late in enumerate(np.array_split(classes[: len(classes) // 3], waves)):
        first_batch[late] = batches // 2 + wave * (batches // 2) // waves
    # Filling the last batch first spreads each class evenly over the batches that are open to it.
    left, dealt = rng.permutation(len(labels)), []
    for batch in reversed(range(batches)):
        first = first_batch[labels[left]]
        turn = np.zeros(len(left))
        for start in np.unique(first[first > 0]):
            late = np.flatnonzero(first == start)
            turn[late] = np.where(np.arange(len(late)) < len(late) / (batch - start + 1), -1, 1)
        order = np.argsort(turn, kind="stable")
        size = max(len(left) // (batch + 1), int((turn < 0).sum()))
        dealt.append(rng.permutation(left[order[:size]]))
        left = left[np.sort(order[size:])]
    return dealt[::-1]


def follow(
    place: Arena, corpus: Corpus, batches: list[np.ndarray], labelled: float, kept: dict[str, float] | None
) -> None:
    """`kept` has the precision of fresh builds by batch. Those in it are not made again, and so not timed."""
    db, X = place.db, np.concatenate([vectors for _, vectors in corpus.blocks()])
    db.execute("CREATE EXTENSION IF NOT EXISTS vector")
    db.execute(f"CREATE TABLE arriving (id bigint PRIMARY KEY, embedding vector({corpus.width}), label integer)")
    index = db.create_index("maintained", **OPTIONS)
    shows_label = np.random.default_rng(0).random(corpus.size) < labelled
    rows, kinds, present, losses, slowdowns = [], Counter[str](), np.empty(0, int), [], [np.nan]
    for number, ids in enumerate(batches, 1):
        db.ingest("arriving", X[ids], ids=ids, labels=np.where(shows_label[ids], corpus.labels[ids], None))
        start = time.perf_counter()
        done = index.maintain()
        between = time.perf_counter()
        assert not index.maintain(), "a second call found something to do"
        idle = time.perf_counter() - between
        kinds.update(action.kind for action in done.actions)

        present = np.union1d(present, corpus.labels[ids])
        asked = np.flatnonzero(np.isin(corpus.query_labels, present))
        runners = {"maintained": partial(index.search, k=K)}
        if kept is None or str(number) not in kept:
            fresh, _ = place.fresh_index("fresh", **OPTIONS)
            runners["fresh"] = partial(fresh.search, k=K)
        timings = race(runners, [corpus.queries[query] for query in asked], rounds=1)
        precision = {
            name: np.mean([
                sum(corpus.labels[hit.id] == corpus.query_labels[query] for hit in hits) / K
                for query, hits in zip(asked, timing.results, strict=False)
            ])
            for name, timing in timings.items()
        }  # fmt: skip
        slowdown = np.nan
        if "fresh" in runners:
            fresh.drop()
            slowdown = timings["maintained"].mean / timings["fresh"].mean
        if kept is not None:
            precision["fresh"] = kept.setdefault(str(number), precision.get("fresh", 0.0))
        losses.append(1 - precision["maintained"] / precision["fresh"])
        slowdowns.append(slowdown)
        actions = ", ".join(action.kind for action in done.actions)
        rows.append([number, len(present), actions, between - start, 1000 * idle, *precision.values()])
        rows[-1] += [f"{losses[-1]:.1%}", timings["maintained"].mean, f"{slowdown:.2f}"]
        print(
            f"Batch {number}: loss {losses[-1]:.1%}, time {slowdown:.2f}×.", *map(": ".join, done.actions), flush=True
        )
    heads = ["batch", "classes", "maintain did", "in s", "idle ms", "precision@10", "fresh", "loss", "ms", "× fresh"]
    show(f"{corpus.title}, {labelled:.0%} of them labelled", heads, rows)
    print(
        f"Worst loss of precision: {max(losses):.1%} (target {MOST_LOSS:.0%}). "
        f"Worst time: {np.nanmax([0, *slowdowns]):.2f}× (target {MOST_SLOWDOWN}×). "
        f"Trainings: {kinds['train'] + kinds['rejected']} (target {MOST_TRAININGS}). Regroupings: {kinds['regroup']}."
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--set", choices=[name for name, (_, labelled) in SETS.items() if labelled], default="wordnet")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--batches", type=int, default=20)
    parser.add_argument("--labelled", type=float, default=1.0, help="the share of the rows that show their label")
    parser.add_argument("--waves", type=int, default=3, help="how many of the later batches bring new classes")
    parser.add_argument("--seed", type=int, default=0, help="chooses the late classes")
    parser.add_argument(
        "--fresh", type=Path, help="a file for the fresh builds' precision, which spares them next time"
    )
    arguments = parser.parse_args()
    corpus = Corpus(arguments.data, arguments.set, arguments.rows)
    batches = arrivals(corpus.labels, arguments.batches, arguments.waves, arguments.seed)
    runs = json.loads(arguments.fresh.read_text()) if arguments.fresh and arguments.fresh.exists() else {}
    run = f"{corpus.table} {arguments.batches} {arguments.labelled} {arguments.waves} {arguments.seed}"
    with arena(None) as place:
        try:
            follow(place, corpus, batches, arguments.labelled, runs.setdefault(run, {}) if arguments.fresh else None)
        finally:
            if arguments.fresh:
                arguments.fresh.write_text(json.dumps(runs))


if __name__ == "__main__":
    main()
