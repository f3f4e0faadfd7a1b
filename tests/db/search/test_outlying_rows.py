"""An index of a table with outliers is as good, and reads about as little, as one of the clean table."""

import numpy as np
import oracle
import pytest

import dvcsh_pg as dv

pytestmark = pytest.mark.usefixtures("brief_calibration")
X, y = oracle.labelled_vectors(2200, 24, classes=20, spread=0.9)
ROWS, LABELS, QUERIES, QUERY_LABELS = X[:2000], y[:2000], X[2000:], y[2000:]


def quality_and_status(site, rows, metric, labelled):
    model = dv.DVCSH(64, normalize=metric != "l2", n_hidden=32, random_state=0)
    index = site.of_vectors(rows, LABELS, metric=metric, model=model, labels="label" if labelled else None).index
    found = np.array([[hit.id for hit in hits] for hits in index.search_many(QUERIES)])
    if labelled:
        return np.mean(LABELS[found] == QUERY_LABELS[:, None]), index.status()
    best = [[key for key, _ in oracle.ranked(oracle.true_distances(query, rows, metric), 10)] for query in QUERIES]
    return np.mean([np.isin(keys, hits) for keys, hits in zip(best, found, strict=True)]), index.status()


@pytest.mark.pgvector
@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("metric", "spoilers"),
    [("l2", ["one huge", "huge", "vast", "spikes"]), ("ip", ["one huge", "huge"]), ("cosine", ["spikes"])],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.long
def test_outliers_cost_neither_quality_nor_effort(site, brief_training, metric, spoilers, labelled):
    if not site.can_encode:
        return
    clean, usual = quality_and_status(site, ROWS, metric, labelled)
    assert clean > 0.88
    for spoiler in spoilers:
        found, status = quality_and_status(site, oracle.spoiled(ROWS, spoiler), metric, labelled)
        assert found > clean - 0.03, spoiler
        assert (
            status.probes <= (1 if labelled else 3) * usual.probes and status.largest_cell <= 2 * usual.largest_cell
        ), spoiler
        reported = status.quality["label_precision" if labelled else "neighbour_recall_reranked"]
        assert reported == pytest.approx(found, abs=0.06), spoiler
