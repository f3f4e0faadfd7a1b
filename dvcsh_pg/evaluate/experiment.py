"""The paper's experiment: every chosen method at every code length, over repeated runs. See docs/evaluation.md."""

import os
import platform
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from time import perf_counter
from typing import Any

import numpy as np

from ..errors import Error, InputError
from ..limits import MAX_BITS, whole_number
from ..vectors import as_table, blocks
from .dvc_study import study_dvc
from .findings import check_claims, recommend
from .methods import YARDSTICKS, chosen_methods, estimator, title
from .noise import by_group
from .protocols import Protocol, row_limit, settings_of
from .scores import Scores
from .splits import Split
from .summary import Summary, Trial, summarise
from .task import Task

MAX_RUNS = 1000
_MAIN_BITS = 64
_TIMED_ROWS = 1000
_MOST_LABELS_LISTED = 21


class Experiment:
    """Compares methods on labelled vectors. The constructor checks everything, and `run` does the work.

    Parameters
    ----------
    X, y : the vectors (n, D), and labels in any form that `fit` takes.
    methods : keys of `dv.METHODS`, "msidx", "default" or "all".
    protocol : "standard" or "paper". It sets whichever of the next five are None.
    bits, runs : the code lengths, and how often to repeat with another seed and split.
    n_queries, n_train : the sizes of a split. The paper's protocol counts queries for each label.
    max_rows : more labelled rows than this are sampled.
    shuffle : False makes every run of the standard protocol split the rows in their order.
    name, notices : what the report calls the data, and what it should add about it.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        methods: Iterable[str] = ("default",),
        *,
        protocol: str = "standard",
        bits: Iterable[int] | None = None,
        runs: int | None = None,
        n_queries: int | None = None,
        n_train: int | None = None,
        max_rows: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        name: str = "the data",
        notices: Iterable[str] = (),
    ) -> None:
        usual = settings_of(protocol)
        self.methods = chosen_methods([methods] if isinstance(methods, str) else methods)
        self.bits = sorted({whole_number("A code length", n, 1, MAX_BITS) for n in bits or usual.bits})
        self.main_bits = min(self.bits, key=lambda n_bits: abs(n_bits - _MAIN_BITS))
        self.runs = whole_number("The number of runs", usual.runs if runs is None else runs, 1, MAX_RUNS)
        self.seed = whole_number("The seed", seed, 0, 2**31)
        if not shuffle and usual.labels:
            raise InputError("The paper's protocol draws its queries at random, so it cannot keep the rows' order.")
        self.name, self.protocol, self.shuffle = name, protocol, shuffle
        self.X = _dense(X)
        settings = usual._replace(max_rows=row_limit(protocol, max_rows))
        self._plan = Protocol(settings, [None] * len(self.X) if y is None else y, len(self.X), n_queries, n_train, seed)
        self.notices = [*notices, *self._plan.notices]
        if self.runs < usual.runs:
            self.notices.append(f"Scaled down from {usual.runs} runs to {self.runs}, as asked.")
        self._first_splits = {"seen": self._split("seen", 0)}
        try:
            self._first_splits["unseen"] = self._task(self._split("unseen", 0)).split
        except InputError as error:
            self.notices.append(f"Unseen classes were not tried. {error}")
        self._task(self._first_splits["seen"])  # refuses a split in which no query can find anything
        self._dvc = study_dvc(self.X, seed)

    @property
    def trials_per_run(self) -> int:
        return sum(len(self._entrants(classes)) for classes in self._first_splits)

    def run(self) -> dict[str, Any]:
        """Do every trial, and return the results, ready for JSON and for `render_report`."""
        return self.results(list(self.trials()))

    def trials(self) -> Iterator[Trial]:
        """Fit and score one method at one length at a time. One that refuses the data gives a trial with an `error`."""
        for run in range(self.runs):
            for classes in self._first_splits:
                task = None
                for method, n_bits in self._entrants(classes):
                    trial = {"run": run + 1, "classes": classes, "method": method, "n_bits": n_bits}
                    try:
                        task = task or self._task(self._split(classes, run))
                        trial |= _measure(task, estimator(method, n_bits, self.seed + run))
                    except Error as error:
                        trial["error"] = str(error)
                    yield trial

    def results(self, trials: list[Trial]) -> dict[str, Any]:
        """The results of the trials so far."""
        runs = max(trial["run"] for trial in trials)
        notices = [*self.notices, *_failures(trials)]
        if runs < self.runs:
            notices.append(f"Only {runs} of {self.runs} runs had finished when this was written.")
        rows = summarise(trials)
        summary = Summary(rows)
        return {
            "data": {
                "name": self.name,
                "rows": len(self.X),
                "dimensions": self.X.shape[1],
                "rows_used": len(self._plan.rows),
                "n_labels": self._plan.y.shape[1],
                "multilabel": self._plan.multilabel,
                "labels": [{"name": str(name), "rows": n} for name, n in self._plan.labels[:_MOST_LABELS_LISTED]],
            },
            "settings": {
                "protocol": self.protocol,
                "methods": self.methods,
                "bits": self.bits,
                "main_bits": self.main_bits,
                "runs": runs,
                "seed": self.seed,
                "shuffle": self.shuffle,
                "splits": {
                    classes: dict(zip(Split._fields, map(len, split), strict=True))
                    for classes, split in self._first_splits.items()
                },
            },
            "environment": {
                "date": datetime.now(UTC).date().isoformat(),
                "dvcsh_pg": version("dvcsh_pg"),
                "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
            },
            "notices": notices,
            "recommendation": recommend(summary, self.main_bits),
            "claims": check_claims(summary, self._dvc),
            "summary": rows,
            "trials": trials,
            "dvc": self._dvc,
        }

    def _entrants(self, classes: str) -> list[tuple[str, int | None]]:
        lengths = self.bits if classes == "seen" else [self.main_bits]
        return [*((name, None) for name in YARDSTICKS), *((name, n) for n in lengths for name in self.methods)]

    def _split(self, classes: str, run: int) -> Split:
        if classes == "seen":
            return self._plan.split(self.seed + run if self.shuffle else None)
        return self._plan.unseen_split(self.seed + run, len(self._first_splits["seen"].queries))

    def _task(self, split: Split) -> Task:
        return Task(self.X, self._plan.y, split, ks=(10, 100))


def _dense(X: Any) -> Any:
    table = as_table(X)
    parts = list(blocks(table))  # checks every value; of a float32 array these are views
    is_ready = isinstance(table, np.ndarray) and table.dtype == np.float32
    return table if is_ready or not parts else np.concatenate(parts)


def _measure(task: Task, unfitted: Any) -> Trial:
    start = perf_counter()
    model = task.fit(unfitted)
    measured: Trial = {"fit_seconds": perf_counter() - start}
    plain = task.score(model, weighted=False)
    measured |= _measures(plain, "") | {"precision_recall": [list(point) for point in plain.precision_recall]}
    if encoder := getattr(model, "encoder_", None):
        rows = task.X[task.split.database[:_TIMED_ROWS]]
        start = perf_counter()
        encoder.transform(rows)
        measured["encode_microseconds"] = (perf_counter() - start) / len(rows) * 1e6
        measured["supervised"] = bool(encoder.supervised)
        measured |= _measures(task.score(model) if encoder.weight_scale else plain, "weighted_")
    return measured


def _measures(scores: Scores, prefix: str) -> Trial:
    return {
        f"{prefix}map": scores.map,
        f"{prefix}map_by_group": by_group(scores.average_precisions),
        **{f"{prefix}precision_at_{k}": value for k, value in scores.precision.items()},
        **{f"{prefix}neighbor_recall_at_{k}": value for k, value in scores.neighbor_recall.items()},
    }


def _failures(trials: list[Trial]) -> Iterable[str]:
    return dict.fromkeys(
        f"{describe(trial)} failed, and is left out. {trial['error']}" for trial in trials if "error" in trial
    )


def describe(trial: Trial) -> str:
    length = f" at {trial['n_bits']} bits" if trial["n_bits"] else ""
    return title(trial["method"]) + length + (" among unseen classes" if trial["classes"] == "unseen" else "")
