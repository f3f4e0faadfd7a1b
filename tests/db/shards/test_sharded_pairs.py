import numpy as np
import pytest
from spread import ROWS, Y, deal_vectors, sharded_index

import dvcsh_pg as dv


@pytest.mark.long
@pytest.mark.usefixtures("brief_training")
def test_each_shard_holds_some_pairs_and_a_pair_may_span_shards(head, shards):
    deal_vectors(shards)
    order = np.argsort(Y[:ROWS], kind="stable")
    pairs = np.c_[order[:-1], order[1:]][::3]
    for shard, own in zip(shards, np.array_split(pairs, 3), strict=True):
        shard.run("CREATE TABLE liked AS SELECT * FROM unnest($1::int[], $2::int[]) p (id, other)", *own.T.tolist())
    index = sharded_index(head, shards[:2], labels=None, pairs="liked")
    on_two_shards = int((pairs[: len(pairs) - len(own)] % 3 < 2).all(axis=1).sum())
    assert index.status().pair_counts["must_links"] == on_two_shards
    index.add_shard(shards[2].dsn())
    index.rebuild()
    status = index.status()
    assert (status.pair_counts["must_links"], status.pair_counts["unknown"], status.advice) == (len(pairs), 0, [])
    shards[1].run("DROP TABLE liked")
    assert "Shard 2" in index.status().advice[0] and "cannot read its pairs" in index.status().advice[0]
    with pytest.raises(dv.InputError, match=r"Shard 2 .* cannot read its pairs"):
        index.rebuild()
