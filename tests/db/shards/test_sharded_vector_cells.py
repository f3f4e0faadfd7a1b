"""Cells of vectors over shards. The last shard, which has no pgvector, joins later."""

import numpy as np
import oracle
import pytest
from spread import LOTS, QUERIES, ROWS, X, deal_vectors, sharded_index, stored_codes

pytestmark = [pytest.mark.usefixtures("brief_calibration"), pytest.mark.long]


def recall(index, keep, **options):
    best = (
        [key for key, _ in oracle.ranked(oracle.true_distances(q, X[:ROWS], "cosine"), 10, keep=keep)] for q in QUERIES
    )
    found = index.search_many(QUERIES, **options)
    return np.mean([np.isin(keys, [hit.id for hit in hits]) for keys, hits in zip(best, found, strict=True)])


def test_shards_share_cells_of_vectors(head, shards):
    if oracle.pgvector_version(head) < (0, 7):
        pytest.skip("needs pgvector 0.7")
    deal_vectors(shards)
    index = sharded_index(head, shards[:2], labels=None)
    assert head.execute("SELECT vector_probes FROM ix.generations") == [(index.status().probes,)]
    assert recall(index, np.arange(ROWS) % 3 < 2) >= 0.9
    index.add_shard(shards[2].dsn())
    assert recall(index, True) >= 0.9 and recall(index, LOTS >= 5, where={"lot": {"ge": 5}}) >= 0.9
    assert len(index.search(QUERIES[0], 2 * ROWS)) == ROWS
    codes = stored_codes(shards)[1]
    assert index.knn(oracle.bit_text(codes[0]), 30) == oracle.ranked(oracle.hamming(codes[0], codes), 30)
    for place, shard in enumerate(shards):
        shard.run("INSERT INTO items (id, embedding) VALUES ($1, $2::real[])", ROWS + place, QUERIES[place].tolist())
    index.sync()
    assert [hits[0].id for hits in index.search_many(QUERIES[:3], 1)] == [ROWS, ROWS + 1, ROWS + 2]
    assert index.verify().ok


def test_a_tight_group_on_a_shard_gets_more_candidates(head, shards):
    if oracle.pgvector_version(head) < (0, 7):
        pytest.skip("needs pgvector 0.7")
    deal_vectors(shards)
    index = sharded_index(head, shards[:2], labels=None)
    group = X[:300] + 20 * X.std()
    for key, row in enumerate(group, ROWS):
        shards[key % 2].run("INSERT INTO items (id, embedding) VALUES ($1, $2::real[])", key, row.tolist())
    index.sync()
    assert [hits[0].id for hits in index.search_many(group[:30], 1)] == list(range(ROWS, ROWS + 30))
