"""`predict` against logistic regression, `novelty` against the nearest cosine, and the time of both against a search.

The queries are a set's first 1,000 rows and its last 2,000, since the calibration error of fewer is mostly noise. For
`novelty`, a fifth of the classes are left out of the table.
"""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from arena import SETTINGS, Arena, arena, parser_for, race, show
from corpus import QUERIES, SETS
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.multiclass import OneVsRestClassifier

import dvcsh_pg as dv
from dvcsh_pg.layers import unit_length

_SETS = {name: known for name, known in SETS.items() if known[1]} | {"corel5k": ("corel5k_tags.npz", 2000)}
_BINS = 15
_PENALTIES = (1, 3, 10, 30, 100)
_PARTS = ("predict", "novelty", "times")


@dataclass(frozen=True)
class Task:
    """`y` and `truth` say whether each row, and each query, has each label."""

    table: str
    X: np.ndarray
    y: np.ndarray
    labelled: np.ndarray
    queries: np.ndarray
    truth: np.ndarray

    @classmethod
    def of(cls, folder: Path, name: str, share: float | None) -> "Task":
        file, labelled = _SETS[name]
        with np.load(folder / file) as data:
            X, y = data["x"].astype(np.float32), data["y"]
        y = y > 0 if y.ndim == 2 else np.eye(y.max() + 1, dtype=bool)[y]
        count = min(QUERIES, len(X) // 12)
        is_query = np.ones(len(X), bool)
        is_query[count : -2 * count] = False
        rows = np.arange((~is_query).sum())
        labelled = round(share * len(rows)) if share else labelled
        return cls(f"{name}_{labelled}", X[~is_query], y[~is_query], rows < labelled, X[is_query], y[is_query])

    @cached_property
    def has_several(self) -> bool:
        return bool(self.y.sum(axis=1).max() > 1)

    def without(self, classes: np.ndarray) -> "Task":
        kept = ~self.y[:, classes].any(axis=1)
        return replace(self, table=f"{self.table}_seen", X=self.X[kept], y=self.y[kept], labelled=self.labelled[kept])

    def index(self, place: Arena, suffix: str = "index", **options: Any) -> dv.Index:
        def load() -> None:
            labels = [set(np.flatnonzero(row).tolist()) if self.has_several else int(row.argmax()) for row in self.y]
            shown = [label if is_shown else None for label, is_shown in zip(labels, self.labelled, strict=True)]
            place.db.ingest(self.table, self.X, labels=shown)
            place.db.execute(f"VACUUM ANALYZE {self.table}")

        name, options = f"{self.table}_{suffix}", {"labels": "label", **options}
        place.once(self.table, load)
        place.once(name, lambda: place.fresh_index(name, table=self.table, vector="embedding", **options))
        return place.db.index(name)


def calibration_error(chances: np.ndarray, is_right: np.ndarray) -> float:
    """The expected calibration error, over bins of equal width."""
    bins = np.minimum((chances * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, chances - is_right)).sum() / len(chances))


def regression(task: Task) -> tuple[float, float]:
    """Accuracy and calibration error. The penalty is the best one for the queries themselves, which favours it."""
    X, queries, y = unit_length(task.X[task.labelled]), unit_length(task.queries), task.y[task.labelled]
    mean = X.mean(axis=0)
    spread = np.linalg.norm(X - mean) / len(X) ** 0.5
    single, results = LogisticRegression(max_iter=100, warm_start=True), []
    model = OneVsRestClassifier(single) if task.has_several else single
    for penalty in _PENALTIES:
        single.set_params(C=penalty)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit((X - mean) / spread, y if task.has_several else y.argmax(axis=1))
        chances = model.predict_proba((queries - mean) / spread)
        is_right = task.truth[np.arange(len(queries)), model.classes_[chances.argmax(axis=1)]]
        results.append((float(is_right.mean()), calibration_error(chances.max(axis=1), is_right)))
        if results[-1] < max(results):
            break
    return max(results)


def guessed(task: Task, index: dv.Index) -> list[float]:
    guesses = [index.predict(query) for query in task.queries]
    ranked = [[row[guess.label] for guess in found] or [False] for found, row in zip(guesses, task.truth, strict=True)]
    is_right = np.array([rights[0] for rights in ranked])
    chances = np.array([found[0].probability if found else 0 for found in guesses])
    return [is_right.mean(), calibration_error(chances, is_right), chances.mean(), np.mean(list(map(any, ranked)))]


def measure_predict(place: Arena, task: Task, given: bool) -> None:
    index = task.index(place)
    rows = [["predict", *guessed(task, index)], ["logistic regression", *regression(task)]]
    if given:
        rows.append(
            ["predict, model= trained on these rows", *guessed(task, task.index(place, "given", model=index.model))]
        )
    heads = ["", "accuracy", "calibration error", "mean probability", "right in top 3"]
    show(f"{task.table}: {task.labelled.sum():,} of {len(task.X):,} rows have labels", heads, rows)


def measure_novelty(place: Arena, whole: Task, unlabelled: bool) -> None:
    classes = np.random.default_rng(0).permutation(whole.y.shape[1])[: whole.y.shape[1] // 5]
    task, is_unseen = whole.without(classes), whole.truth[:, classes].any(axis=1)
    X, parts = unit_length(task.X), np.array_split(unit_length(task.queries), 10)
    rows = [["nearest cosine", roc_auc_score(is_unseen, np.concatenate([-(part @ X.T).max(axis=1) for part in parts]))]]
    indexes = {"novelty": task.index(place)}
    if unlabelled:
        indexes["novelty, index without labels"] = task.index(place, "plain", labels=None)
    for name, index in indexes.items():
        shares = np.array([index.novelty(query) for query in task.queries])
        rows.append(
            [name, roc_auc_score(is_unseen, shares), *((shares[of] > 0.9).mean() for of in (~is_unseen, is_unseen))]
        )
    show(f"{task.table}: {len(classes)} classes unseen", ["", "AUC", "seen above 0.9", "unseen above 0.9"], rows)


def measure_times(place: Arena, task: Task) -> None:
    index, rows = task.index(place), []
    in_sql = {name: place.peer(f"SELECT * FROM {index.name}.{name}($1)") for name in ("search", "predict", "novelty")}
    for caller, runners in (("Python", {name: getattr(index, name) for name in in_sql}), ("SQL", in_sql)):
        timings = race(runners, list(task.queries[:QUERIES]))
        rows += [[caller, name, timing.mean, timing.mean / timings["search"].mean] for name, timing in timings.items()]
    show(f"{task.table}: times", ["from", "call", "mean ms", "against a search"], rows)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--set", choices=_SETS, default="cifar100")
    parser.add_argument("--labelled", type=float, help="the share of the rows that show their labels")
    parser.add_argument("--only", choices=_PARTS, nargs="+", default=_PARTS)
    parser.add_argument("--given", action="store_true", help="also an index that is given its model")
    parser.add_argument("--unlabelled", action="store_true", help="also the novelty of an index without labels")
    arguments = parser.parse_args()
    task = Task.of(arguments.data, arguments.set, arguments.labelled)
    with arena(arguments.keep, SETTINGS | {"shared_buffers": "2GB", "max_wal_size": "2GB"}) as place:
        if "predict" in arguments.only:
            measure_predict(place, task, arguments.given)
        if "novelty" in arguments.only:
            measure_novelty(place, task, arguments.unlabelled)
        if "times" in arguments.only:
            measure_times(place, task)


if __name__ == "__main__":
    main()
