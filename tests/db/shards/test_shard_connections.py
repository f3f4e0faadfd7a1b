"""Shards behind a pooler, and TLS files that only the client has."""

import pytest
from pooler import pgbouncer
from psycopg.conninfo import make_conninfo
from spread import QUERIES, ROWS, deal_vectors

pytestmark = [pytest.mark.usefixtures("brief_calibration"), pytest.mark.long]
OPTIONS = {"table": "items", "vector": "embedding", "labels": "label", "n_bits": 32}


@pytest.mark.tools
@pytest.mark.parametrize("forgetful", [True, False])
def test_a_shard_behind_a_pooler(head, shards, forgetful):
    deal_vectors(shards[:2], parts=2)
    with pgbouncer(shards[0].dsn(), forgetful) as pooled:
        index = head.create_index("ix", shards=[pooled, shards[1].dsn()], **OPTIONS)
        assert len(index.search(QUERIES[0], ROWS + 1, exact=True)) == ROWS
        with_settings = "SELECT srvoptions::text LIKE '%statement_timeout%' FROM pg_foreign_server ORDER BY srvname"
        assert head.execute(with_settings) == [(False,), (True,)]
        index.rebuild()
        assert len(index.knn("0" * 32, ROWS + 1)) == ROWS and index.verify().ok
        index.drop()


def test_tls_files_are_not_kept_for_a_shard_without_tls(head, shards):
    deal_vectors(shards[:1], parts=1)
    files = {"sslrootcert": "/client/root.crt", "sslcert": "/client/me.crt", "sslkey": "/client/me.key"}
    index = head.create_index("ix", shards=[make_conninfo(shards[0].dsn(), **files)], **OPTIONS)
    assert len(index.search(QUERIES[0])) == 10
    assert head.execute("SELECT FROM pg_foreign_server WHERE srvoptions::text LIKE '%/client/%'") == []
