"""An index is dropped and made again with another key, under connections that have searched the old one."""

from contextlib import suppress

import pytest
from hash_table import code, make_index, nearest

import dvcsh_pg as dv

pytestmark = [pytest.mark.no_pgvector, pytest.mark.usefixtures("token_training"), pytest.mark.partly_long(runs=1)]
# The type of id, the key's columns, and the key of row i.
KEYS = [
    ("int", "id", int),
    ("text", "id", str),
    ("bigint", "id", int),
    ("int", "id, shelf", lambda i: (i, 7)),
    ("text", "shelf, id", lambda i: (7, str(i))),
    ("int", "id", int),
]


@pytest.mark.parametrize("place", ["own connection", "first in a transaction", "later in a transaction"])
def test_old_and_new_handles_find_the_new_keys(client, db, place):
    connection = client.connection()
    theirs = client.connect(client.dsn if place == "own connection" else connection)
    handles, was_composite = [], False
    for id_type, columns, key_of in KEYS:
        made = make_index(db, id_type, columns)
        if was_composite and "," not in columns and place != "own connection":
            # The one change that a transaction cannot hide: an old handle's first statement asks for the key's fields.
            for index in handles:
                with suppress(dv.Error):
                    client(index.knn(code(5)))
                client(connection.rollback())
        handles.append(client(theirs.index("ix")))
        client(connection.commit())
        for index in handles:
            for method, arguments, options in [
                (index.knn, (code(5), 1), {}),
                (index.within, (code(5), 0), {"where": {"shelf": 7}}),
                (index.search, (code(5), 1), {}),
            ]:
                if place == "later in a transaction":
                    client(connection.execute("UPDATE hashes SET shelf = 7 WHERE code = '00000000'"))
                assert client(method(*arguments, **options)) == [(key_of(5), 0)]
                if place == "later in a transaction":
                    assert client(theirs.execute("SELECT pg_current_xact_id_if_assigned() IS NOT NULL")) == [(True,)]
                client(connection.commit())  # a rollback would make psycopg forget the statements
            assert set(client(index.neighbors(key_of(0), 6))) == {(key_of(i), 1) for i, _ in nearest(0, 7)[1:]}
            client(connection.commit())
        made.drop()
        db.execute("DROP TABLE hashes")
        was_composite = "," in columns


def test_a_learned_index_gives_way_to_another(client, db):
    own, handles = client.connect(client.dsn), []
    for id_type, columns, key_of in KEYS:
        db.execute(f"CREATE TABLE points (id {id_type}, shelf int DEFAULT 7, v real[], PRIMARY KEY ({columns}))")
        db.execute("INSERT INTO points (id, v) SELECT i, ARRAY[sin(i), cos(i), 1] FROM generate_series(0, 29) AS i")
        made = db.create_index("ix", table="points", vector="v", n_bits=8)
        handles.append(client(own.index("ix")))
        for index in handles:
            assert client(index.search([0, 1, 1], 1))[0].id == key_of(0)
        made.drop()
        db.execute("DROP TABLE points")
