"""DVCSH with more classes than its classifier holds, beside one linear map and exact cosine, as a Markdown table.

    python benchmarks/many_classes.py DATA --wordnet /usr/share/wordnet

The rows are WordNet's definitions in DATA/wordnet_minilm.npz. A row's class is its hypernym, its hypernym's hypernym,
or the word that it defines. Queries whose class has no other row in the database are left out.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import dvcsh_pg as dv
from dvcsh_pg.evaluate.ranking import Ranking
from dvcsh_pg.layers import Layer
from dvcsh_pg.learn.geometry import class_hyperplanes
from dvcsh_pg.learn.labels import parse_labels

TRAINING_ROWS, MOST_QUERIES, QUERY_ROWS = 30_000, 1500, 5000


def senses(folder: Path) -> list[tuple[str, str, str]]:
    """Each sense's name, its first word, and the name of the sense above it, in the order of the embedded rows."""
    found = []
    for part, letter in (("noun", "n"), ("verb", "v"), ("adj", "a"), ("adv", "r")):
        for line in (folder / f"data.{part}").read_text("latin1").splitlines():
            if not line.startswith(" "):
                fields = line.split(" | ")[0].split()
                # An adjective has no hypernym, but most are satellites of a head.
                marks = ("&",) if fields[2] == "s" else ("@", "@i")
                above = next((fields[at + 1] for at, field in enumerate(fields) if field in marks), fields[0])
                found.append((letter + fields[0], fields[4].split("(")[0], letter + above))
    return [found[number] for number in np.random.default_rng(0).permutation(len(found))]


def classes(folder: Path) -> dict[str, NDArray[np.intp]]:
    names, words, parents = zip(*senses(folder), strict=True)
    parent_of = dict(zip(names, parents, strict=True))
    kinds = {"Hypernyms": parents, "Second hypernyms": [parent_of[name] for name in parents], "Words": words}
    return {kind: np.unique(labels, return_inverse=True)[1] for kind, labels in kinds.items()}


def quality(distances: NDArray[np.number], relevant: NDArray[np.bool_]) -> list[str]:
    rankings = [Ranking(*row) for row in zip(distances, relevant, strict=True)]
    figures = [(ranking.average_precision(), *ranking.precision_at(np.array([10]))) for ranking in rankings]
    return [f"{mean:.4f}" for mean in np.mean(figures, axis=0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--wordnet", type=Path, required=True, help="the folder of WordNet's data.noun and the like")
    parser.add_argument("--bits", type=int, default=256)
    options = parser.parse_args()
    X = np.load(options.data / "wordnet_minilm.npz")["x"].astype(np.float32)
    # The last rows are the queries. There are many, since most words have a single sense.
    train, stored, held = np.split(X, [TRAINING_ROWS, -QUERY_ROWS])
    print("| Classes | In training | Queries | Ranking | mAP | P@10 | Fit (s) |\n" + "|---" * 7 + "|")
    for kind, y in classes(options.wordnet).items():
        of_train, of_stored, of_queries = np.split(y, [TRAINING_ROWS, -QUERY_ROWS])
        asked = np.flatnonzero(np.isin(of_queries, of_stored))[:MOST_QUERIES]
        queries, relevant = held[asked], of_queries[asked, None] == of_stored
        start = time.perf_counter()
        model = dv.DVCSH(options.bits, random_state=0).fit(train, of_train)
        seconds = f"{time.perf_counter() - start:.1f}"
        mean, matrix = train.mean(axis=0), parse_labels(of_train, len(train)).matrix
        planes = class_hyperplanes(train - mean, matrix, options.bits, np.random.default_rng(0))
        linear = dv.Encoder(X.shape[1], [Layer((0,), planes.T, -mean @ planes)], 1, weight_scale=3.5)
        for name, distances, fit in (
            ("Exact cosine", lambda queries: -queries @ stored.T, ""),
            ("One linear map", partial(linear.distances, codes=linear.transform(stored)), ""),
            ("DVCSH", partial(model.distances, codes=model.transform(stored)), seconds),
        ):
            cells = [kind, f"{matrix.shape[1]:,}", len(asked), name, *quality(distances(queries), relevant), fit]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
