"""Our own connections are replaced when the server has closed them, and no write is ever sent twice."""

import numpy as np
import pytest
from hash_table import PAIRS, code, nearest
from psycopg.conninfo import make_conninfo

import dvcsh_pg as dv

pytestmark = pytest.mark.no_pgvector
TERMINATE = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'doomed' AND datname = $1"


def test_each_kind_of_call_works_after_the_server_has_hung_up(client, db, index):
    [(database,)] = db.execute("SELECT current_database()")
    own = client.connect(make_conninfo(client.dsn, application_name="doomed"))
    index = client(own.index("ix"))
    stream = index.duplicates(1)
    calls = [
        (lambda: index.knn(code(5)), nearest(5)),
        (lambda: index.knn(code(6)), nearest(6)),
        (lambda: index.search_many([code(1)]), [nearest(1)]),
        (lambda: sorted(client.rest(stream)), PAIRS),
        (lambda: own.ingest("points", np.eye(3)), 3),
        (lambda: own.execute("UPDATE points SET id = id + 10 WHERE id % 10 = 0 RETURNING id"), [(10,)]),
        (own.install, None),
        (own.indexes, ["ix"]),
    ]
    for call, expected in calls:
        assert db.execute(TERMINATE, database)
        assert client(call()) == expected


def test_a_write_that_may_have_happened_is_not_repeated(client, db):
    db.execute("CREATE TABLE log (n int)")
    own = client.connect(client.dsn)
    write = "DO $$ BEGIN INSERT INTO log VALUES (1); COMMIT; PERFORM pg_terminate_backend(pg_backend_pid()); END $$"
    with pytest.raises(dv.Error, match="terminating connection"):
        client(own.execute(write))
    assert client(own.execute("SELECT n FROM log")) == [(1,)]


def test_a_server_that_stays_away_is_an_error_until_it_is_back(client, db, index, cluster):
    [(database,)] = db.execute("SELECT current_database()")
    index = client.index(make_conninfo(client.dsn, application_name="doomed"))
    assert client(index.knn(code(5))) == nearest(5)
    cluster.admin.execute(f"ALTER DATABASE {database} ALLOW_CONNECTIONS false")
    db.execute(TERMINATE, database)
    with pytest.raises(dv.Error, match="not currently accepting"):
        client(index.knn(code(5)))
    cluster.admin.execute(f"ALTER DATABASE {database} ALLOW_CONNECTIONS true")
    assert client(index.knn(code(5))) == nearest(5)
