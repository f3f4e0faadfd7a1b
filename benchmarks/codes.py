"""The quality of DVCSH's codes beside SDH's and ITQ's, as Markdown tables.

    python benchmarks/codes.py DATA --fashion /usr/share/datasets/fashion-mnist --tables lengths unseen

DATA holds the .npz sets. "plain" ranks by Hamming distance and "weighted" as SQL search does.
Choose the learner's constants with --held-back, which never sees a query of the published figures.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from paper import load_tasks

import dvcsh_pg as dv
from dvcsh_pg.evaluate import Scores, Task, standard_split, unseen_class_split

Tasks = dict[str, Task]
Table = Iterator[list[Any]]

DRAWS = (0, 1)


@cache
def fitted(task: Task, method: str, n_bits: int, **options: Any) -> Any:
    return task.fit(dv.METHODS[method](n_bits, random_state=0, **options))


@cache
def scores(task: Task, method: str, n_bits: int, weighted: bool = False, **options: Any) -> Scores:
    return task.score(fitted(task, method, n_bits, **options), weighted)


def lengths(tasks: Tasks) -> Table:
    yield ["Set", "Bits", "SDH", "Plain", "Weighted", "Gain", "P@10, SDH", "P@10", "Order, SDH", "Order"]
    for name, task in tasks.items():
        for n_bits in (32, 64, 128, 256):
            sdh, ours = scores(task, "sdh", n_bits), scores(task, "dvcsh", n_bits, True)
            maps = [sdh.map, scores(task, "dvcsh", n_bits).map, ours.map, f"{ours.map / sdh.map - 1:+.1%}"]
            order = [sdh.class_neighbor_recall[100], ours.class_neighbor_recall[100]]
            yield [name, n_bits, *maps, sdh.precision[10], ours.precision[10], *order]


def unseen_task(seen: Task, seed: int) -> Task:
    # A small set has only a few hundred rows of unseen classes.
    n_queries = len(seen.split.queries) if len(seen.X) > 5000 else 100
    return Task(seen.X, seen.y, unseen_class_split(seen.y, n_queries, len(seen.split.train), seed=seed))


def unseen(tasks: Tasks) -> Table:
    yield ["Set", "Draw of classes", "Bits", "ITQ", "Plain", "Weighted"]
    for (name, seen), seed in product(tasks.items(), DRAWS):
        task = unseen_task(seen, seed)
        for n_bits in (64, 256):
            ours = [scores(task, "dvcsh", n_bits, weighted).map for weighted in (False, True)]
            yield [name, seed, n_bits, scores(task, "itq", n_bits).map, *ours]


def held_back(task: Task) -> Task:
    """The set without any row that is a query in the published figures, and backwards, so that other rows train."""
    queries = [task.split.queries, *(unseen_task(task, seed).split.queries for seed in DRAWS)]
    rows = np.setdiff1d(np.arange(len(task.X)), np.concatenate(queries))[::-1]
    return Task(task.X[rows], task.y[rows], standard_split(len(rows), len(task.split.queries), len(task.split.train)))


def one_percent(Y: Any, rng: np.random.Generator) -> dict[str, Any]:
    return {"y": Y * (np.arange(len(Y)) < len(Y) // 100)[:, None]}


def classes_never_labelled(Y: Any, rng: np.random.Generator) -> dict[str, Any]:
    return {"y": Y * (rng.permutation(Y.shape[1]) >= Y.shape[1] / 4)}


def wrong_labels(Y: Any, rng: np.random.Generator) -> dict[str, Any]:
    wrong = [np.roll(row, rng.integers(1, len(row))) for row in Y[: len(Y) // 5]]
    return {"y": np.vstack([wrong, Y[len(wrong) :]])}


def pairs_only(Y: Any, rng: np.random.Generator) -> dict[str, Any]:
    """As many must-links, and as many cannot-links, as there are rows."""
    first = rng.integers(len(Y), size=len(Y))
    shared = (Y @ Y[row] > 0 for row in first)
    others = np.array([[rng.choice(np.flatnonzero(side)) for side in (same, ~same)] for same in shared])
    return {"must_link": np.c_[first, others[:, 0]], "cannot_link": np.c_[first, others[:, 1]]}


def poor_labels(tasks: Tasks) -> Table:
    yield ["64 bits, plain / weighted", *tasks]
    yield ["ITQ", *(scores(task, "itq", 64).map for task in tasks.values())]
    for title, spoil in {
        "1% of the rows labelled": one_percent,
        "A quarter of the classes never labelled": classes_never_labelled,
        "20% of the labels wrong": wrong_labels,
        "Pairs in place of labels": pairs_only,
    }.items():
        cells = []
        for task in tasks.values():
            y = task.y[task.split.train]
            known = spoil(y if y.ndim == 2 else np.eye(y.max() + 1, dtype=np.float32)[y], np.random.default_rng(0))
            model = dv.DVCSH(64, random_state=0).fit(task.X[task.split.train], **known)
            cells.append(" / ".join(f"{task.score(model, weighted).map:.3f}" for weighted in (False, True)))
        yield [title, *cells]


def parts(tasks: Tasks) -> Table:
    yield ["64 bits, weighted: mAP / order", *tasks]
    for title, options in {"Default": {}, '`dvc="uniform"`': {"dvc": "uniform"}, "`beta=1`": {"beta": 1}}.items():
        results = [scores(task, "dvcsh", 64, True, **options) for task in tasks.values()]
        yield [title, *(f"{result.map:.3f} / {result.class_neighbor_recall[100]:.3f}" for result in results)]


def no_labels(tasks: Tasks) -> Table:
    yield ["Set", "Bits", "ITQ", "Plain", "Weighted"]
    for name in ("CIFAR-100", "BANKING77"):
        task = Task(tasks[name].X, tasks[name].y, tasks[name].split, ks=[40])
        for n_bits in (64, 256, 1024):
            model = dv.DVCSH(n_bits, random_state=0).fit(task.X[task.split.train])
            # ITQ is defined for at most one bit a dimension.
            itq = scores(task, "itq", n_bits).neighbor_recall[40] if n_bits <= task.X.shape[1] else ""
            yield [name, n_bits, itq, *(task.score(model, weighted).neighbor_recall[40] for weighted in (False, True))]


def cost(tasks: Tasks) -> Table:
    yield ["CIFAR-100, 20,000 × 512", "Bits", "Fit (s)", "A query (µs)", "Model (MB)"]
    task = tasks["CIFAR-100"]
    X, y = task.X[task.split.train], task.y[task.split.train]
    for labels, n_bits in ((y, 64), (y, 256), (None, 256), (None, 1024)):
        model = dv.DVCSH(n_bits, random_state=0)
        start = time.perf_counter()
        encoder = model.fit(X, labels).encoder_
        middle = time.perf_counter()
        for row in X[:1000]:
            encoder.packed_query(row)
        timings = [f"{middle - start:.1f}", f"{(time.perf_counter() - middle) * 1000:.0f}"]
        size = sum(array.nbytes for array in encoder.to_parts()[1].values())
        yield ["No labels" if labels is None else "Labels", n_bits, *timings, f"{size / 1e6:.2f}"]


TABLES: dict[str, Callable[[Tasks], Table]] = {
    table.__name__: table for table in (lengths, unseen, poor_labels, parts, no_labels, cost)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fashion", type=Path, help="the folder of Fashion-MNIST's four .gz files")
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--sets", nargs="+", help="names as the tables print them; by default all")
    parser.add_argument("--held-back", action="store_true")
    options = parser.parse_args()
    tasks = load_tasks(options.data, options.fashion)
    if (large := options.data / "wordnet_minilm.npz").exists():
        with np.load(large) as data:
            X, y = data["x"].astype(np.float32), data["y"]
        tasks["WordNet"] = Task(X, y, standard_split(len(X), 1000, 30_000))
    tasks = {name: held_back(tasks[name]) if options.held_back else tasks[name] for name in options.sets or tasks}
    for name in options.tables:
        for number, row in enumerate(TABLES[name](tasks)):
            print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row), "|")
            print(end="" if number else "|---" * len(row) + "|\n", flush=True)
        print()


if __name__ == "__main__":
    main()
