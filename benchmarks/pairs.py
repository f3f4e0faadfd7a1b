"""How much of the gain that labels give comes from pairs alone.

    python benchmarks/pairs.py DATA --tables classes senses
    python benchmarks/pairs.py DATA --tables build --set wordnet --pairs 10000000

Codes have 256 bits and are ranked as SQL search ranks them. `build` gives the client's peak memory for an index.
"""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
from arena import K, arena, parser_for, show
from build_memory import build
from corpus import QUERIES, SETS, Corpus

import dvcsh_pg as dv
from dvcsh_pg.layers import unit_length

Table = Iterator[list[Any]]


def must_links(y: np.ndarray, count: int, wrong: float = 0.0) -> np.ndarray:
    """Random rows, each with a random row of its class. The share `wrong` gets a row of another class."""
    rng = np.random.default_rng(0)
    by_class = np.argsort(y, kind="stable")
    starts = np.searchsorted(y[by_class], np.arange(y.max() + 2))
    first = rng.integers(len(y), size=count)
    low, high = starts[y[first]], starts[y[first] + 1]
    places = np.where(rng.random(count) < wrong, rng.integers(high, len(y) + low) % len(y), rng.integers(low, high))
    return np.c_[first, by_class[places]]


def distances_by(model: Any, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Without a `model`, by exact cosine."""
    return model.distances(queries, model.transform(rows)) if model else -unit_length(queries) @ unit_length(rows).T


def nearest(distances: np.ndarray, count: int) -> np.ndarray:
    return np.concatenate([np.argpartition(part, count)[:, :count].copy() for part in np.array_split(distances, 10)])


def fitted(X: np.ndarray, **known: Any) -> Any:
    return dv.DVCSH(random_state=0).fit(X, **known)


def classes(options: Any) -> Table:
    """Precision@10 with as many must-links as training rows: in the whole table, and among the other rows alone."""
    yield ["Set", "Rows searched", "No supervision", "Labels", "Pairs", "A tenth wrong", "Its share of the gain"]
    for name in options.set or [name for name, (_, size) in SETS.items() if size]:
        file, size = SETS[name]
        with np.load(options.data / file) as data:
            queries, rows = np.split(data["x"].astype(np.float32), [QUERIES])
            asked, labels = np.split(data["y"].astype(np.intp), [QUERIES])
        y = labels[:size]
        ways = [{}, {"y": y}, {"must_link": must_links(y, size)}, {"must_link": must_links(y, size, wrong=0.1)}]
        found = []
        for known in ways:
            distances = distances_by(fitted(rows[:size], **known), queries, rows)
            found.append([(labels[at:][nearest(distances[:, at:], K)] == asked[:, None]).mean() for at in (0, size)])
        for searched, own in zip(("all", "unseen"), np.transpose(found), strict=True):
            yield [name, searched, *own, (own[3] - own[0]) / (own[1] - own[0])]


def senses(options: Any) -> Table:
    """A definition looks for another sense of its word. Half of the words give the pairs, and the others are asked."""
    with np.load(options.data / SETS["wordnet"][0]) as data:
        X, words = data["x"].astype(np.float32), data["item"]
    several = np.flatnonzero((words >= 0) & (np.bincount(words + 1)[words + 1] > 1))
    taught, rows = several[words[several] % 2 == 0], several[words[several] % 2 == 1]
    taught = taught[np.argsort(words[taught], kind="stable")]
    starts = np.flatnonzero(np.diff(words[taught]) == 0)
    queries = rows[: 4 * QUERIES]
    models = {
        "Exact cosine": None,
        "No supervision": fitted(X[taught]),
        f"{len(starts):,} pairs": fitted(X[taught], must_link=np.c_[starts, starts + 1]),
        "The words as labels": fitted(X[taught], y=words[taught]),
    }
    yield [f"WordNet senses, {len(rows):,} rows", "Hit@10"]
    for title, model in models.items():
        top = rows[nearest(distances_by(model, X[queries], X[rows]), K + 1)]
        yield [title, ((words[top] == words[queries, None]) & (top != queries[:, None])).any(axis=1).mean()]


def index_build(options: Any) -> Table:
    corpus = Corpus(options.data, (options.set or ["wordnet"])[0], options.rows)
    relation = f"{corpus.table}_{options.pairs}"
    with arena(options.keep) as place, ProcessPoolExecutor(1, get_context("spawn")) as fresh:

        def fill() -> None:
            pairs = must_links(corpus.labels, options.pairs, wrong=0.1)
            place.db.execute(f"CREATE TABLE {relation} (id bigint, other bigint)")
            for part in np.array_split(pairs, -(-len(pairs) // 500_000)):
                columns = (f"{{{','.join(map(str, column))}}}" for column in part.T.tolist())
                place.db.execute(f"INSERT INTO {relation} SELECT * FROM unnest($1::bigint[], $2::bigint[])", *columns)
            place.db.execute(f"ANALYZE {relation}")

        corpus.load(place)
        place.once(relation, fill)
        yield ["Table", "Pairs", "Build"]
        figures = fresh.submit(build, place.server.dsn, corpus.table, pairs=relation).result()
        yield [corpus.title, f"{options.pairs:,}", figures]


TABLES = {"classes": classes, "senses": senses, "build": index_build}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=["classes", "senses"])
    parser.add_argument("--set", nargs="+", choices=SETS)
    parser.add_argument("--rows", type=int, help="for build: fill the table up to this size with synthetic rows")
    parser.add_argument("--pairs", type=int, default=10_000_000, help="for build")
    options = parser.parse_args()
    for name in options.tables:
        heads, *rows = TABLES[name](options)
        show(name, heads, rows)


if __name__ == "__main__":
    main()
