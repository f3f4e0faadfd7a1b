"""A coordinator keeps to scopes too, though it has no copies of them."""

import pytest
from spread import LOTS, QUERIES, deal_vectors, sharded_index

import dvcsh_pg as dv


@pytest.mark.long
def test_scopes_through_a_coordinator(head, shards, brief_calibration):
    deal_vectors(shards[:2], parts=2)
    index = sharded_index(head, shards[:2], scope="lot")
    assert sorted(hit.id for hit in index.neighbors(7, 100)) == list(range(57, len(LOTS), 50))
    for ids in (None, range(200)):
        assert {LOTS[pair.id] == LOTS[pair.other] for pair in index.duplicates(8, ids=ids)} == {True}
    assert index.predict(QUERIES[0], where={"lot": 7})
    with pytest.raises(dv.Error, match="need one value of lot"):
        index.predict(QUERIES[0])
