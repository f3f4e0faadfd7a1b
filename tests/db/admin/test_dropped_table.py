"""Once the table or a column that the index reads is gone, every call says so."""

import oracle
import psycopg
import pytest
from live_table import vector

import dvcsh_pg as dv

CODE = "0" * 24
TEXT = str([1.0] * 8)
CALLS = [
    *(f"search('{TEXT}')", f"encode('{TEXT}')", f"search_many(ARRAY['{TEXT}'::vector])", "search_code(NULL, NULL)"),
    *("neighbors(1)", f"knn('{CODE}')", f"within('{CODE}', 1)", "codes"),
    *("duplicates(1)", """duplicates(1, '{"id": 1}', '{}')""", "duplicate_groups(1)"),
    *(f"predict('{TEXT}', ids => '{{1}}')", f"novelty('{TEXT}', ids => '{{1}}')"),
]


def searches(index):
    return [
        lambda: index.search(vector(1)),
        lambda: index.search(vector(1), where={"tenant": "t0"}),
        lambda: index.search(vector(1), where=psycopg.sql.SQL("true")),
        lambda: index.search_many([vector(1)]),
        lambda: index.neighbors(1),
        lambda: index.knn(CODE),
        lambda: index.within(CODE, 1),
        lambda: list(index.duplicates(1)),
    ]


@pytest.mark.pgvector
@pytest.mark.parametrize("dropping", ["DROP TABLE items", "ALTER TABLE items DROP v", "ALTER TABLE items DROP id"])
@pytest.mark.partly_long(runs=1)
def test_every_call_names_the_cause(db, items, session, make_role, dropping):
    if oracle.pgvector_version(db) < (0, 7):
        pytest.skip("this pgvector cannot encode")
    db.execute("ALTER TABLE items ADD label int; UPDATE items SET label = id % 2")
    index = items.index(scope="tenant", labels="label")
    role, _ = make_role()
    connection, handles = session(), [db.index("ix") for _ in searches(index)]
    for call in CALLS:
        connection.execute(f"SELECT * FROM ix.{call}", prepare=True)
    for place, handle in enumerate(handles):
        searches(handle)[place]()
    index.predict(vector(1), where={"tenant": "t0"})
    db.execute(f"{dropping} CASCADE")

    for used in (connection, session()):
        for call in CALLS:
            with pytest.raises(psycopg.errors.UndefinedTable, match=r'table of index "ix".*was dropped') as raised:
                used.execute(f"SELECT * FROM ix.{call}", prepare=True)
            assert "Drop the index" in raised.value.diag.message_hint
    for method in [
        *(searches(handle)[place] for place, handle in enumerate(handles)),
        *searches(db.index("ix")),
        *(lambda: index.predict(vector(1)), lambda: index.novelty(vector(1))),
        *(index.status, index.sync, index.maintain, index.verify, index.rebuild, db.upgrade, lambda: index.model),
        *(lambda: index.grant(role), lambda: index.revoke(role)),
    ]:
        with pytest.raises(dv.Error, match=r'table of index "ix".*was dropped.*Drop the index'):
            method()
    index.drop()


@pytest.mark.pgvector
@pytest.mark.parametrize(
    "dropping",
    [
        "ALTER TABLE ix.codes_a DROP code",
        "ALTER TABLE ix.generations DROP cells",
        "DROP TABLE ix.pending_a",
        "DROP FUNCTION ix.hamming",
    ],
)
@pytest.mark.partly_long(runs=1)
def test_a_search_says_that_its_index_is_damaged(db, index, dropping):
    index.search(vector(1))
    db.execute(f"{dropping} CASCADE")
    for search in searches(index):
        with pytest.raises(dv.Error, match='Index "ix" is damaged'):
            search()


@pytest.mark.pgvector
@pytest.mark.parametrize(
    ("dropping", "methods", "remedy"),
    [
        ("ALTER TABLE items DROP tenant", ["verify", "rebuild"], "db.upgrade"),
        ("ALTER TABLE ix.codes_a DROP code", ["status", "verify"], "create it again"),
        ("DROP TABLE ix.pending_a", ["sync", "verify", "maintain", "rebuild"], "create it again"),
    ],
)
@pytest.mark.partly_long(runs=1)
def test_upkeep_says_that_its_index_is_damaged(db, items, dropping, methods, remedy):
    index = items.index(scope="tenant")
    db.execute(f"{dropping} CASCADE")
    for method in methods:
        with pytest.raises(dv.Error, match=f'Index "ix" is damaged.*{remedy}'):
            getattr(index, method)()
