"""Time and peak memory of a fit at the size of the paper's NUS-WIDE experiment, and at a tenth of it.

    python benchmarks/scale.py dvcsh dvcsh-paper --bits 64

The data is synthetic: bag-of-words counts with 21 labels in thousands of combinations. Each fit runs in a fresh
process, whose peak memory includes the data.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from numpy.typing import NDArray

import dvcsh_pg as dv
from dvcsh_pg.evaluate import Task, standard_split

PAPER_ROWS = 269_648
WORDS = 500
LABELS = 21
QUERIES = 200
DATABASE_ROWS = 5000


def synthetic(n_rows: int, label_rate: float | None) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Word counts (n_rows, 500) and labels (n_rows, 21). Each label of a row makes some words more frequent."""
    rng = np.random.default_rng(0)
    word_rates = rng.normal(-0.7, 0.8, WORDS)
    label_effects = rng.normal(0, 0.15, (LABELS, WORDS))
    style_effects = rng.normal(0, 0.1, (16, WORDS))
    label_rates = np.full(LABELS, label_rate) if label_rate else 0.35 / np.arange(1, LABELS + 1) ** 0.75
    X, y = np.empty((n_rows, WORDS), np.float32), np.empty((n_rows, LABELS), bool)
    for start in range(0, n_rows, 4096):
        labels = y[start : start + 4096]
        labels[:] = rng.random(labels.shape) < label_rates
        labels[np.arange(len(labels)), rng.choice(LABELS, len(labels), p=label_rates / label_rates.sum())] = True
        styles = rng.standard_normal((len(labels), len(style_effects)))
        X[start : start + 4096] = rng.poisson(np.exp(word_rates + labels @ label_effects + styles @ style_effects))
    return X, y


def measure(method: str, n_bits: int, n_rows: int, label_rate: float | None) -> tuple[float, float, int, float]:
    """Seconds to fit, peak gigabytes, distinct label sets, and mAP among rows that the fit did not see."""
    X, y = synthetic(n_rows + QUERIES + DATABASE_ROWS, label_rate)
    train = slice(QUERIES, QUERIES + n_rows)
    model = dv.METHODS[method](n_bits=n_bits, random_state=0)
    start = time.perf_counter()
    model.fit(X[train], y[train])
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    scores = Task(X, y, standard_split(len(X), QUERIES, n_rows)).score(model, weighted=False)
    return seconds, peak / 1e9, len(np.unique(y[train] @ (1 << np.arange(LABELS)))), scores.map


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("methods", nargs="+", choices=list(dv.METHODS))
    parser.add_argument("--bits", type=int, default=64)
    parser.add_argument("--rows", type=int, nargs="+", default=[PAPER_ROWS // 10, PAPER_ROWS])
    parser.add_argument("--label-rate", type=float, help="each label's chance; by default some are rare, as tags are")
    options = parser.parse_args()
    print("| Method | Rows | Label sets | Fit (s) | Against the first | Peak (GB) | mAP |\n" + "|---" * 7 + "|")
    for method in options.methods:
        times = []
        for n_rows in options.rows:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                measured = process.submit(measure, method, options.bits, n_rows, options.label_rate)
                seconds, peak, label_sets, quality = measured.result()
            times.append(seconds)
            print(
                f"| {method} | {n_rows:,} | {label_sets:,} | {seconds:.1f} | {seconds / times[0]:.1f}× "
                f"| {peak:.2f} | {quality:.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
