"""The recommendation and the verdicts, from made-up figures."""

import numpy as np
import pytest

from dvcsh_pg.evaluate.dvc_study import study_dvc
from dvcsh_pg.evaluate.findings import check_claims, recommend
from dvcsh_pg.evaluate.noise import compare
from dvcsh_pg.evaluate.summary import Summary, summarise

DVC = study_dvc(np.random.default_rng(0).standard_normal((200, 8)).astype(np.float32), 0)


def summary_of(maps, error=0.005):
    """`maps` has each run's mAP, by method (at 64 bits) or by method and length. `error` is its standard error."""
    rng = np.random.default_rng(0)

    def trial(key, run, score):
        method, n_bits = (key, 64) if isinstance(key, str) else key
        groups = rng.normal(0, error * 30**0.5, 30)
        measures = dict.fromkeys(("map", "precision_at_10", "neighbor_recall_at_10"), score)
        measures["map_by_group"] = groups - groups.mean() + score
        weighted = {f"weighted_{name}": value for name, value in measures.items()} if n_bits else {}
        keys = {"run": run, "classes": "seen", "method": method, "n_bits": n_bits, "precision_recall": [[1, 1]]}
        return keys | measures | weighted

    return Summary(summarise([trial(key, *run) for key, scores in maps.items() for run in enumerate(scores)]))


def verdicts(maps):
    return {claim["claim"]: claim["verdict"] for claim in check_claims(summary_of(maps), DVC)[2:]}


def test_the_shortest_code_near_the_best_is_recommended():
    maps = {("sdh", 16): [0.7] * 2, ("sdh", 32): [0.79] * 2, "sdh": [0.8] * 2, ("ksh", 32): [0.75, 0.76]}
    advice = recommend(summary_of(maps), 64)
    assert (advice["headline"], advice["tied"]) == ("Use SDH with 32 bits.", [])
    assert "64 bits add only 0.010 to the best." in advice["reasons"]


def test_the_recommended_method_leads_at_the_recommended_length():
    maps = {("sdh", 32): [0.785] * 4, "sdh": [0.8] * 4, ("ksh", 32): [0.799] * 4, "ksh": [0.799] * 4}
    assert recommend(summary_of(maps), 64)["headline"] == "Use KSH with 32 bits."


@pytest.mark.parametrize(
    ("sdh", "ksh", "error"),
    [
        ([0.80], [0.76], 0.005),  # one run
        ([0.80, 0.80], [0.76, 0.76], 0.04),  # runs that agree, on few queries
        ([0.78, 0.82], [0.78, 0.74], 0.005),  # runs that differ
        ([1.0, 1.0], [1.0, 1.0], 0.0),
    ],
)
def test_nothing_is_decided_within_the_noise(sdh, ksh, error):
    summary = summary_of({"sdh": sdh, "ksh": ksh, "lsh": [0.3] * len(sdh), ("float", None): ksh}, error)
    advice = recommend(summary, 64)
    assert (advice["headline"], advice["tied"]) == ("No method is clearly best at 64 bits.", ["sdh", "ksh"])
    assert f"Exact search on the vectors gives {np.mean(ksh):.3f}, which is too close to call." in advice["reasons"]
    for ours, theirs in ((sdh, ksh), (ksh, sdh)):
        claims = check_claims(summary_of({"dvcsh-paper": ours, "dvcsh-paper-sh": theirs}, error), DVC)
        assert claims[-1]["verdict"] == "unclear"


def test_what_all_methods_share_is_no_noise():
    """An easy split lifts them all."""
    assert recommend(summary_of({"sdh": [0.6, 0.9], "ksh": [0.55, 0.85]}), 64)["headline"] == "Use SDH with 64 bits."


def test_a_tie_goes_to_the_default_and_names_a_shorter_code_that_may_do():
    advice = recommend(summary_of({"sdh": [0.8], "dvcsh": [0.79], ("dvcsh", 32): [0.76], ("dvcsh", 16): [0.5]}), 64)
    assert (advice["method"], advice["tied"]) == ("dvcsh", ["sdh", "dvcsh"])
    assert "32 bits give 0.760, which is not clearly worse." in advice["reasons"]


@pytest.mark.parametrize("runs", [1, 2, 5])
def test_equal_methods_are_seldom_told_apart_and_distant_ones_nearly_always(runs):
    rng = np.random.default_rng(0)

    def outcomes(gap):
        for first, second in rng.normal(0.5, 0.015, (200, 2, runs)):
            yield compare(*summary_of({"sdh": first + gap, "ksh": second}, 0.01).rows(), "map")

    assert np.count_nonzero(list(outcomes(0))) <= 12
    assert list(outcomes(0.2)).count(1) >= 195


def test_claims_are_judged_on_the_papers_solver_and_name_only_what_was_run():
    maps = {"dvcsh": [0.9] * 2, "dvcsh-paper": [0.5, 0.51], "lsh": [0.3] * 2, "sdh": [0.52] * 2, "ksh": [0.2] * 2}
    assert verdicts(maps) == {"DVC-SH beats LSH.": "held", "DVC-SH leads KSH and SDH by 8.5% or more.": "not held"}
    assert verdicts(maps | {"msidx": [0.1] * 2})["DVC-SH beats LSH and MSIDX."] == "held"
    assert verdicts({"dvcsh": [0.9], "lsh": [0.3]}) == {}


def test_a_claim_does_not_hold_where_a_method_failed():
    maps = {"dvcsh-paper": [0.8], ("dvcsh-paper", 32): [0.7], "lsh": [0.3]}
    assert verdicts(maps) == {"DVC-SH beats LSH.": "unclear"}


def test_a_few_dimensions_cannot_show_that_a_distribution_is_kept():
    counts = np.random.default_rng(0).geometric(np.linspace(0.2, 0.8, 100), (500, 100)).astype(np.float32)
    for dimensions, verdict in ((4, "unclear"), (100, "held")):
        assert check_claims(summary_of({}), study_dvc(counts[:, :dimensions], 0))[0]["verdict"] == verdict
