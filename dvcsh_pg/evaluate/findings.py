"""What an experiment's figures say, in plain words."""

from collections.abc import Iterable, Sequence
from typing import Any

from .dvc_study import SIGNIFICANCE
from .methods import OURS, PAPER, SH, SHL, SUPERVISED_PEERS, UNSUPERVISED_PEERS, title
from .noise import compare, leaders, mean
from .summary import Row, Summary

# The ranking that an index uses.
_WEIGHTED = "weighted_map"
_GOOD_ENOUGH = 0.98
_PAPER_LEAD = 0.085
# With fewer values than this on each side, the test misses even a gap of 0.4 between two distributions.
_FEWEST_DIMENSIONS = 30
_AGAINST_EXACT = {
    1: "so the codes find rows of the same label better",
    0: "which is too close to call",
    -1: "so the codes save space and time here, but find worse rows",
}


def recommend(summary: Summary, main_bits: int) -> dict[str, Any] | None:
    """The shortest length within 2% of the best weighted mAP, and the method or methods that lead there.

    `tied` lists the methods that are too close to call, if any are. `method` is then the default, or else their best.
    """
    candidates = [row for row in summary.rows() if _WEIGHTED in row]
    if not candidates:
        return None
    best = max(candidates, key=_index_map)
    n_bits = min(row["n_bits"] for row in candidates if _index_map(row) >= _GOOD_ENOUGH * _index_map(best))
    leading = leaders(summary.rows(n_bits=n_bits), _WEIGHTED)
    chosen = next((row for row in leading if row["method"] == OURS), leading[0])
    name, is_tie = title(chosen["method"]), len(leading) > 1
    reasons = [
        *_on_rivals(leading, [row for row in candidates if row["n_bits"] == n_bits]),
        f"{name} reaches a weighted mAP of {_index_map(chosen):.3f}, and "
        f"{mean(chosen, 'weighted_precision_at_10'):.0%} of its top 10 share a label with the query.",
        *_on_lengths(summary, chosen, leading[0], best),
    ]
    if exact := summary.row("float"):
        verdict = _AGAINST_EXACT[compare(chosen, exact, _WEIGHTED)]
        reasons.append(f"Exact search on the vectors gives {_index_map(exact):.3f}, {verdict}.")
    reasons.append(
        f"The codes' top 10 hold {mean(chosen, 'weighted_neighbor_recall_at_10'):.0%} of the 10 nearest vectors. "
        f"If those are what you want, {'index without labels and ' if chosen['supervised'] else ''}rerank."
    )
    return {
        "method": chosen["method"],
        "n_bits": n_bits,
        "tied": [row["method"] for row in leading] if is_tie else [],
        "headline": f"No method is clearly best at {n_bits} bits." if is_tie else f"Use {name} with {n_bits} bits.",
        "reasons": [*reasons, *_on_unseen_classes(summary, chosen["method"], main_bits)],
    }


def check_claims(summary: Summary, dvc: list[dict[str, Any]]) -> list[dict[str, str]]:
    """The paper's claims as "held", "not held" or "unclear", each cut down to the methods that were run."""
    claims = [
        _distribution_claim("The DVC keep their distribution's shape at every size of the data.", dvc, "shape"),
        _distribution_claim("The weights keep their distribution at every size of the data.", dvc, "weights"),
        _lead_claim("DVC-SH beats {}.", summary, UNSUPERVISED_PEERS),
        _lead_claim("DVC weights help: DVC-SH beats {}.", summary, [SH]),
        _lead_claim("The consensus helps: DVC-SH beats {}.", summary, [SHL]),
        _lead_claim("DVC-SH leads {} by 8.5% or more.", summary, SUPERVISED_PEERS, _PAPER_LEAD),
    ]
    return [claim for claim in claims if claim]


def _index_map(row: Row) -> float:
    return mean(row, _WEIGHTED)


def _scored(row: Row) -> str:
    return f"{title(row['method'])} with {_index_map(row):.3f}"


def _listed(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last


def _on_rivals(leading: list[Row], entrants: list[Row]) -> list[str]:
    if len(leading) > 1:
        return [f"{_listed(map(_scored, leading))} are too close to call. More runs or queries may tell them apart."]
    rival = max((row for row in entrants if row is not leading[0]), key=_index_map, default=None)
    return [f"It is clearly ahead of the next method at that length, {_scored(rival)}."] if rival else []


def _on_lengths(summary: Summary, chosen: Row, leader: Row, best: Row) -> list[str]:
    reasons, n_bits = [], chosen["n_bits"]
    shorter = [row for row in summary.rows(method=chosen["method"]) if row["n_bits"] < n_bits]
    if close := next((row for row in shorter if compare(chosen, row, _WEIGHTED) < 1), None):
        reasons.append(f"{close['n_bits']} bits give {_index_map(close):.3f}, which is not clearly worse.")
    if best["n_bits"] > n_bits:
        reasons.append(f"{best['n_bits']} bits add only {_index_map(best) - _index_map(leader):.3f} to the best.")
    elif not any((row["n_bits"] or 0) > n_bits for row in summary.rows()):
        reasons.append("No longer code was tried, and one may do better.")
    return reasons


def _on_unseen_classes(summary: Summary, method: str, n_bits: int) -> list[str]:
    own, exact = summary.row(method, n_bits, "unseen"), summary.row("float", classes="unseen")
    if not (own and exact):
        return []
    best = leaders(summary.rows(classes="unseen"), _WEIGHTED)[0]
    rival = "" if best is own else f"{_index_map(best):.3f} for {title(best['method'])} and "
    suffers = own["supervised"] and compare(own, exact, _WEIGHTED) < 0
    advice = " Rebuild the index when new classes arrive." if suffers else ""
    return [
        f"Among classes that training never saw it gets {_index_map(own):.3f} at {n_bits} bits, "
        f"against {rival}{_index_map(exact):.3f} for exact search.{advice}"
    ]


def _distribution_claim(claim: str, dvc: list[dict[str, Any]], test: str) -> dict[str, str]:
    differing = [f"{sample['percent']}%" for sample in dvc[:-1] if sample["tests"][test]["differs"]]
    evidence = f"Samples that differ from the whole at p ≤ {SIGNIFICANCE}: {', '.join(differing) or 'none'}."
    if not differing and len(dvc[-1]["dvc"]) < _FEWEST_DIMENSIONS:
        return {"claim": claim, "verdict": "unclear", "evidence": "There are too few dimensions to show a difference."}
    return {"claim": claim, "verdict": "not held" if differing else "held", "evidence": evidence}


def _lead_claim(claim: str, summary: Summary, rivals: Sequence[str], margin: float = 0) -> dict[str, str] | None:
    """It holds if the solver is clearly ahead of each rival at every length, and fails if it is ever clearly behind."""
    ours = summary.rows(method=PAPER)
    pairs = [(own, theirs) for rival in rivals for own in ours if (theirs := summary.row(rival, own["n_bits"]))]
    if not pairs:
        return None
    met = list(dict.fromkeys(title(theirs["method"]) for _, theirs in pairs))
    lengths = {row["n_bits"] for row in summary.rows() if row["n_bits"]}
    is_complete = len(pairs) == len(met) * len(lengths)
    if any(compare(*pair, "map", factor=1 + margin, comparisons=len(pairs)) < 0 for pair in pairs):
        verdict = "not held"
    elif is_complete and all(compare(*pair, "map", factor=1 + margin) > 0 for pair in pairs):
        verdict = "held"
    else:
        verdict = "unclear"
    leads: dict[int, float] = {}
    for own, theirs in pairs:
        lead = mean(own, "map") / mean(theirs, "map") - 1
        leads[own["n_bits"]] = min(lead, leads.get(own["n_bits"], lead))
    ends = (min(leads.values()), max(leads.values()))
    span = " to ".join(dict.fromkeys(f"{lead:+.1%}".replace("-", "−") for lead in ends))
    evidence = f"Its lead in plain mAP over {'the best of them' if len(met) > 1 else met[0]} is {span}."
    if not is_complete:
        evidence += " A method failed at some length."
    elif verdict == "unclear":
        evidence += " The noise is too large to tell."
    if len(met) < len(rivals):
        evidence += " The paper's claim covers more methods, which have no results here."
    return {"claim": claim.format(_listed(met)), "verdict": verdict, "evidence": evidence}
