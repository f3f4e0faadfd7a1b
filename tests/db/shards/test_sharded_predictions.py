import numpy as np
import pytest
from spread import QUERIES, ROWS, Y, deal_vectors, sharded_index

import dvcsh_pg as dv


@pytest.mark.long
def test_predict_and_novelty_ask_the_shards(head, shards, nodes):
    deal_vectors(shards)
    index, queries, truth = sharded_index(head, shards), QUERIES[:20], Y[ROWS:][:20]
    assert np.mean([index.predict(query)[0].label for query in queries] == truth) >= 0.9
    assert 0.25 < np.mean([index.novelty(query) for query in queries]) < 0.75
    assert index.novelty(np.sign(np.arange(16) % 3 - 1)) > 0.9
    assert index.predict(queries[0], where={"lot": []}) == [] and index.novelty(queries[0], where={"lot": []}) == 1

    for shard in shards:
        shard.run("UPDATE items SET label = label + 100 WHERE lot = 3")
        shard.run("GRANT SELECT (id, embedding, lot) ON items TO tenant; ALTER TABLE items ENABLE ROW LEVEL SECURITY")
        shard.run("CREATE POLICY own ON items TO tenant USING (lot = 3)")
    assert index.predict(queries[0], where={"lot": 3})[0].label >= 100
    index.grant("tenant", shards=[shard.dsn("tenant") for shard in shards])
    with dv.connect(nodes[0].dsn("tenant")) as theirs:
        with pytest.raises(dv.Error, match=r"permission denied"):
            theirs.index("ix").predict(queries[0])
        for shard in shards:
            shard.run("GRANT SELECT (label) ON items TO tenant")
        assert min(guess.label for query in queries[:5] for guess in theirs.index("ix").predict(query, 20)) >= 100


@pytest.mark.long
def test_the_shards_find_the_only_row_whose_array_holds_a_label(head, shards):
    deal_vectors(shards)
    for shard in shards:
        shard.run("CREATE TYPE mood AS ENUM ('calm')")
        shard.run(
            "ALTER TABLE items ALTER label TYPE mood[] USING CASE id WHEN 7 THEN '{calm,calm}'::mood[] ELSE '{}' END"
        )
    index = sharded_index(head, shards, model="lsh")
    assert [[guess.label for guess in index.predict(query)] for query in QUERIES[:5]] == [["calm"]] * 5
