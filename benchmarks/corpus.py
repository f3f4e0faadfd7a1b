"""The tables that the search benchmarks run on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from arena import Arena, K

from dvcsh_pg.layers import unit_length

# Each set's file, and the number of its rows that show a label.
SETS = {
    "cifar100": ("cifar100_r18.npz", 20_000),
    "banking77": ("banking77_minilm.npz", 5000),
    "wordnet": ("wordnet_minilm.npz", 30_000),
    "fashion": ("fashion_mnist.npz", 20_000),
    "words": ("spacy_words.npz", 0),
}
QUERIES = 1000
_BLOCK_ROWS = 20_000


@dataclass
class Corpus:
    """The first rows of a set are the queries, and the others fill the table. Only the training rows show a label.

    Rows past the set's end are synthetic: each mixes two real rows of one class, in random shares.
    `dimensions` turns all vectors into a wider space, by a rotation and a little noise, or keeps their main axes.
    """

    folder: Path
    name: str
    rows: int | None = None
    dimensions: int | None = None

    def __post_init__(self) -> None:
        file, self.labelled = SETS[self.name]
        with np.load(self.folder / file) as data:
            X = data["x"].astype(np.float32)
            y = data["y"].astype(np.int64) if self.labelled else np.zeros(len(X), np.int64)
        rng = np.random.default_rng(0)
        if self.dimensions and self.dimensions < X.shape[1]:
            X = X @ np.linalg.eigh(X.T @ X)[1][:, -self.dimensions :]
        elif self.dimensions:
            rotation = np.linalg.qr(rng.standard_normal((self.dimensions, X.shape[1])))[0].astype(np.float32)
            X = X @ rotation.T
            X += 0.1 * X.std(axis=0).mean() * rng.standard_normal(X.shape, np.float32)
        self.queries, self.query_labels = list(X[:QUERIES]), y[:QUERIES]
        self._real, real_labels = X[QUERIES:], y[QUERIES:]
        self.size, self.width = self.rows or len(self._real), X.shape[1]
        self.table = f"{self.name}_{self.size}x{self.width}"
        self._first = np.concatenate([np.arange(len(self._real)), rng.integers(len(self._real), size=self.size)])[
            : self.size
        ]
        self.labels = real_labels[self._first]
        self._by_label = np.argsort(real_labels, kind="stable")
        self._label_starts = np.searchsorted(real_labels[self._by_label], np.arange(y.max() + 2))

    @property
    def title(self) -> str:
        synthetic = f", {self.size - len(self._real):,} of them synthetic" if self.size > len(self._real) else ""
        return f"{self.name}: {self.size:,} rows of {self.width} dimensions{synthetic}"

    def mixed(self, ids: np.ndarray, seed: int) -> np.ndarray:
        """New vectors for rows `ids`, each of its row's class."""
        rng = np.random.default_rng(seed)
        labels = self.labels[ids]
        second = self._by_label[rng.integers(self._label_starts[labels], self._label_starts[labels + 1])]
        share = rng.random((len(ids), 1), np.float32)
        return share * self._real[self._first[ids]] + (1 - share) * self._real[second]

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, self.size, _BLOCK_ROWS):
            ids = np.arange(start, min(start + _BLOCK_ROWS, self.size))
            vectors = self.mixed(ids, start)
            real = ids[ids < len(self._real)]
            vectors[: len(real)] = self._real[real]
            yield ids, vectors

    def load(self, arena: Arena) -> None:
        """Fill the table, with the columns `lot` and `tenant` to filter on, and a table of the queries."""

        def fill() -> None:
            for ids, vectors in self.blocks():
                labels = [int(self.labels[row]) if row < self.labelled else None for row in ids]
                columns = {"lot": self.lots[ids], "tenant": tenant_of(self.lots[ids])}
                arena.db.ingest(self.table, vectors, labels=labels, columns=columns)
            arena.db.execute(f"CREATE INDEX ON {self.table} (lot); CREATE INDEX ON {self.table} (tenant)")
            arena.db.execute(
                f"CREATE TABLE {self.table}_queries (id integer PRIMARY KEY, embedding vector STORAGE PLAIN)"
            )
            arena.db.ingest(f"{self.table}_queries", self.queries, ids=range(QUERIES))
            arena.db.execute(f"VACUUM ANALYZE {self.table}, {self.table}_queries")

        arena.once(self.table, fill)

    def hnsw(self, arena: Arena) -> float:
        """Build pgvector's default index, and return the seconds that took."""
        name = f"{self.table}_hnsw"
        seconds = arena.once(name, f"CREATE INDEX {name} ON {self.table} USING hnsw (embedding vector_cosine_ops)")
        # Other tables of a kept server may have pushed these out of memory.
        arena.db.execute("CREATE EXTENSION IF NOT EXISTS pg_prewarm")
        arena.db.execute(
            "SELECT pg_prewarm(relation) FROM pg_class AS t, unnest(ARRAY[t.oid, t.reltoastrelid, $2::regclass::oid]) "
            "AS relation WHERE t.oid = $1::regclass AND relation <> 0",
            self.table,
            name,
        )
        return seconds

    @cached_property
    def lots(self) -> np.ndarray:
        """A random number from 0 to 999 for each row."""
        return np.random.default_rng(1).permutation(self.size) % 1000

    @cached_property
    def neighbours(self) -> np.ndarray:
        """Each query's true nearest rows by cosine."""
        queries = unit_length(np.array(self.queries))
        scores, found = [], []
        for ids, vectors in self.blocks():
            similar = queries @ unit_length(vectors).T
            best = np.argpartition(similar, -K, axis=1)[:, -K:]
            scores.append(np.take_along_axis(similar, best, axis=1))
            found.append(ids[best])
        return np.take_along_axis(np.hstack(found), np.argsort(-np.hstack(scores), axis=1)[:, :K], axis=1)

    def precision(self, results: list[Any]) -> float:
        """The share of the K places that hold a row of the query's class, by the hidden labels too."""
        right = [
            sum(self.labels[row[0]] == label for row in rows)
            for rows, label in zip(results, self.query_labels, strict=False)
        ]
        return float(np.mean(right)) / K

    def recall(self, results: list[Any]) -> float:
        found = [
            len({row[0] for row in rows} & set(true))
            for rows, true in zip(results, self.neighbours.tolist(), strict=False)
        ]
        return float(np.mean(found)) / K


def tenant_of(lots: np.ndarray) -> np.ndarray:
    """A tenant is named by its first lot. Those below 100 have one lot, those below 400 ten, and the rest a hundred."""
    return lots - lots % np.select([lots < 100, lots < 400], [1, 10], 100)


def add_arguments(parser: Any) -> None:
    parser.add_argument("--set", choices=SETS, default="cifar100")
    parser.add_argument("--rows", type=int, help="fill the table up to this size with synthetic rows")
    parser.add_argument("--dimensions", type=int, help="widen or narrow the vectors")


def from_arguments(arguments: Any) -> Corpus:
    return Corpus(arguments.data, arguments.set, arguments.rows, arguments.dimensions)
