"""A comparison as figures, and in words."""

from typing import Any

import numpy as np

from .comparison import Comparison, Entry
from .scoring import clearly_differ

# Times and sizes that are closer than this count as level.
_LEVEL_RATIO = 1.1
_BEST_FIRST = ("wins", "level", "loses")
_METHODS = {"hnsw": "HNSW", "ivfflat": "IVFFlat"}


def report(comparison: Comparison) -> dict[str, Any]:
    peer = comparison.peer
    return {
        "table": comparison.table,
        "index": peer.name,
        "metric": peer.metric,
        "rows": comparison.rows,
        "dimensions": peer.dimensions,
        "queries": comparison.queries,
        "k": comparison.k,
        "build_seconds": comparison.build_seconds,
        "results": [_figures(comparison, entry) for entry in comparison.entries],
        **_verdict(comparison),
        "notes": _notes(comparison),
    }


def _figures(comparison: Comparison, entry: Entry) -> dict[str, Any]:
    judged = entry.scores.precision[~np.isnan(entry.scores.precision)]
    return {
        "index": "dvcsh_pg" if entry.is_ours else f"pgvector {_METHODS[comparison.peer.method]}",
        "setting": entry.setting,
        "milliseconds": entry.milliseconds,
        "precision": float(judged.mean()) if comparison.labels and len(judged) else None,
        "recall": float(entry.scores.recall.mean()),
        "bytes": entry.size_bytes,
        "bytes_a_row": entry.size_bytes / entry.rows,
    }


def _verdict(comparison: Comparison) -> dict[str, list[str]]:
    """Our default against pgvector's first setting, and against any other where we fare worse."""
    ours = next(entry for entry in comparison.entries if entry.is_ours)
    first, *others = (entry for entry in comparison.entries if not entry.is_ours)
    verdict: dict[str, list[str]] = {outcome: [] for outcome in _BEST_FIRST}
    for measure, (outcome, figures) in _outcomes(comparison, ours, first).items():
        verdict[outcome].append(f"{measure} ({figures})")
        for other in others:
            there, figures = _outcomes(comparison, ours, other)[measure]
            if _BEST_FIRST.index(there) > _BEST_FIRST.index(outcome):
                verdict[there].append(f"{measure} if pgvector has {other.setting} ({figures})")
    return verdict


def _outcomes(comparison: Comparison, ours: Entry, theirs: Entry) -> dict[str, tuple[str, str]]:
    mine, other = _figures(comparison, ours), _figures(comparison, theirs)

    def cost(figure: str, form: str, unit: str) -> tuple[str, str]:
        a, b = mine[figure], other[figure]
        outcome = "level" if max(a, b) < _LEVEL_RATIO * min(a, b) else "wins" if a < b else "loses"
        return outcome, f"{a:{form}} against {b:{form}} {unit}"

    def share(figure: str) -> tuple[str, str]:
        a, b = mine[figure], other[figure]
        differ = clearly_differ(getattr(ours.scores, figure), getattr(theirs.scores, figure))
        return "level" if not differ else "wins" if a > b else "loses", f"{a:.1%} against {b:.1%}"

    has_precision = None not in (mine["precision"], other["precision"])
    return {
        "time": cost("milliseconds", ".2f", "ms"),
        **({"precision": share("precision")} if has_precision else {}),
        "recall": share("recall"),
        "size": cost("bytes_a_row", ",.0f", "bytes a row"),
    }


def _notes(comparison: Comparison) -> list[str]:
    k = comparison.k
    notes = [f"Recall is the share of the {k} nearest vectors that were found."]
    if comparison.labels:
        notes += [
            "Precision is the share of the hits that have a label in common with the query.",
            "With labels, dvcsh_pg finds rows of the same meaning. For the nearest vectors, compare without --labels.",
        ]
        if (labelled := min(entry.scores.labelled for entry in comparison.entries)) < 0.9:
            notes.append(
                f"Precision counts only hits with a label, as few as {labelled:.0%} of them. "
                "dvcsh_pg learned from those rows, so expect less of it on the others."
            )
    if comparison.forced:
        notes.append("PostgreSQL prefers a scan of this table to the pgvector index, which was forced here.")
    notes.append("Times are medians for one client with warm caches and no filter. Ours include encoding the query.")
    return notes
