import numpy as np
import pytest
from spread import LOTS, ROWS, X, Y, sharded_index

import dvcsh_pg as dv

pytestmark = [pytest.mark.usefixtures("brief_calibration"), pytest.mark.long]


def kinds(results):
    [done] = results
    assert done.error is None
    return [action.kind for action in done.actions]


def test_a_coordinator_maintains_its_shards_as_one_table(head, shards):
    shards = shards[1:]  # one with pgvector, and one without

    def add(ids):
        for place, shard in enumerate(shards):
            own = ids[place::2]
            shard.ingest("items", X[own], labels=Y[own], ids=own, columns={"lot": LOTS[own]})

    add(np.arange(2))
    for shard in shards:
        shard.run("DELETE FROM items")
    index = sharded_index(head, shards)
    is_late = Y[:ROWS] == Y.max()
    early = np.flatnonzero(~is_late)
    assert kinds(head.maintain()) == []
    add(early[:120])
    assert kinds(head.maintain()) == ["train"] and kinds(head.maintain()) == []

    add(np.flatnonzero(is_late)[:20])
    assert "1 class that the model hardly knows, on 20 rows" in index.status().advice[0]
    with dv.connect(shards[0].dsn()) as shard:
        assert kinds(shard.maintain()) == []
    shards[1].run("UPDATE items SET embedding[1] = 0 WHERE id = $1", int(early[1]))
    assert kinds(head.maintain()) == ["sync", "train"]

    shards[1].ingest("items", X[early[120:500]], ids=early[120:500], labels=[None] * 380)
    assert [shard.needs_rebuild for shard in index.status().shards] == [False, True]
    shards[0].run("DELETE FROM ix.codes_b WHERE id = $1", int(early[60]))
    repair, regroup = index.maintain().actions
    assert repair.reason.startswith("on shard 1, of the codes, 1 missing") and regroup.kind == "regroup"
    assert not index.maintain() and index.status().advice == [] and len(index.knn("0" * 64, 1000)) == 520
