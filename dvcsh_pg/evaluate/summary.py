"""Means and spreads over the runs of an experiment."""

from collections import defaultdict
from typing import Any

import numpy as np

# One method at one length in one run: these keys, `run`, and either `error` or the measures.
Trial = dict[str, Any]
# The same over all runs: these keys, `runs`, and the `mean` and `sd` of each measure.
Row = dict[str, Any]
_KEYS = ("classes", "method", "n_bits")


def summarise(trials: list[Trial]) -> list[Row]:
    """Each measure as its `mean` and its sample standard deviation `sd`, which is None for a single run."""
    groups = defaultdict(list)
    for trial in trials:
        if "error" not in trial:
            groups[tuple(trial[key] for key in _KEYS)].append(trial)
    rows = []
    for group in groups.values():
        row = {key: group[0][key] for key in _KEYS} | {"runs": len(group), "supervised": group[0].get("supervised")}
        for measure in (name for name, value in group[0].items() if isinstance(value, float)):
            values = [trial[measure] for trial in group]
            row[measure] = {"mean": float(np.mean(values)), "sd": float(np.std(values, ddof=1)) if group[1:] else None}
        for name in (name for name in group[0] if name.endswith("_by_group")):
            row[name] = {str(trial["run"]): trial[name] for trial in group}
        row["precision_recall"] = np.mean([trial["precision_recall"] for trial in group], axis=0).round(6).tolist()
        rows.append(row)
    return rows


class Summary:
    """Looks things up in the rows that `summarise` gave."""

    def __init__(self, rows: list[Row]) -> None:
        self._rows = rows

    def rows(self, **wanted: Any) -> list[Row]:
        """The rows with these values, which are of the seen classes unless `classes` says otherwise."""
        wanted = {"classes": "seen", **wanted}
        return [row for row in self._rows if all(row[key] == value for key, value in wanted.items())]

    def row(self, method: str, n_bits: int | None = None, classes: str = "seen") -> Row | None:
        return next(iter(self.rows(method=method, n_bits=n_bits, classes=classes)), None)
