"""A query space lives on the coordinator, and so do its examples."""

import pytest
from spread import ROWS, X, deal_vectors, sharded_index

import dvcsh_pg as dv


@pytest.mark.long
def test_a_space_on_a_coordinator(head, shards, monkeypatch):
    monkeypatch.setattr("dvcsh_pg.learn.spaces._ATTEMPTS", 0)
    deal_vectors(shards)
    index, queries = sharded_index(head, shards[:2], labels=None, model="lsh"), X[:ROWS, :0:-1]
    head.ingest("clicks", queries[:600], ids=range(600))
    head.execute("ALTER TABLE clicks RENAME embedding TO query")
    assert index.learn_space("text", "clicks").skipped == {"unknown_key": 200}
    unseen = [key for key in range(600, 630) if key % 3 < 2]
    for rebuilds in (False, True):
        if rebuilds:
            index.rebuild(n_bits=32, force=True)
        assert index.status().spaces[0].quality["hit_rate"] > 0.9
        assert [hits[0].id for hits in index.search_many(queries[unseen], 3, space="text")] == unseen
    with dv.connect(shards[0].dsn()) as shard, pytest.raises(dv.InputError, match="Use the coordinator"):
        shard.index("ix").learn_space("text", "items")


def test_a_coordinator_is_called_damaged_only_if_it_is(head, shards, brief_calibration):
    deal_vectors(shards[:1])
    index = sharded_index(head, shards[:1], labels=None, model="lsh")
    with pytest.raises(dv.InputError, match='no table or view "clicks"'):
        index.learn_space("text", "clicks")
    head.execute("DROP FUNCTION ix.space_for")
    assert "has lost space_for. Run db.upgrade()" in index.status().advice[0]
    assert index.maintain().advice == index.status().advice
    head.upgrade()
    assert index.status().advice == []
