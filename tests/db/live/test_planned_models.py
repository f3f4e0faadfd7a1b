"""A session keeps the default learner's weights in a plan. It must never encode with a model that has been replaced."""

from contextlib import ExitStack
from functools import cache

import oracle
import psycopg
import pytest

import dvcsh_pg as dv

pytestmark = [pytest.mark.pgvector, pytest.mark.usefixtures("token_training")]
X, LABELS = oracle.labelled_vectors(200)


@cache
def model(seed, labelled=True, **options):
    return dv.DVCSH(32, n_hidden=16, random_state=seed, **options).fit(X, LABELS if labelled else None)


@pytest.fixture
def index(db):
    if oracle.pgvector_version(db) < (0, 7):
        pytest.skip("this pgvector cannot encode")
    db.ingest("items", X)
    return db.create_index("ix", table="items", vector="embedding", model=model(0))


@pytest.fixture
def connect(dsn):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(psycopg.connect(dsn, autocommit=True))


def check(session, expected):
    for row in X[:3]:
        assert session.execute("SELECT ix.encode(%s)", [str(row.tolist())]).fetchone() == expected.query(row)[:1]


def check_from_plan(session, expected):
    scans = """SELECT sum(pg_stat_get_xact_numscans(oid)) FROM pg_class
        WHERE relnamespace = 'ix'::regnamespace AND relname LIKE 'units%'"""
    check(session, expected)
    with session.transaction():
        before = session.execute(scans).fetchone()
        check(session, expected)
        assert session.execute(scans).fetchone() == before


def test_a_session_follows_rebuilds_through_both_slots(index, connect):
    session = connect()
    check_from_plan(session, model(0))
    for later in (model(1), model(2, labelled=False), model(3, normalize=False)):
        index.rebuild(model=later)
        check_from_plan(session, later)


def test_an_old_snapshot_keeps_its_model_though_the_slot_is_reused(index, connect, monkeypatch):
    monkeypatch.setattr("dvcsh_pg.db.store.locks.SNAPSHOT_PATIENCE_SECONDS", 0.1)
    session = connect()
    with session.transaction():
        session.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        session.execute("SELECT FROM items")
        index.rebuild(model=model(1))
        index.rebuild(model=model(2))
        check(session, model(0))
    check(session, model(2))
    session.execute("INSERT INTO items (id, embedding) SELECT -1, embedding FROM items WHERE id = 0")
    assert session.execute("SELECT code FROM ix.codes WHERE id = -1").fetchone() == model(2).query(X[0])[:1]


def test_restored_rows_can_bring_another_model_under_the_same_number(db, index, connect):
    db.create_index("other", table="items", vector="embedding", model=model(1))
    session = connect()
    check_from_plan(session, model(0))
    with session.transaction(force_rollback=True):
        session.execute("""
            DELETE FROM ix.units_a;
            INSERT INTO ix.units_a SELECT * FROM other.units_a;
            UPDATE ix.generations SET model = (SELECT model FROM other.generations)""")
        check(session, model(1))
        session.execute("DISCARD PLANS")
        check(session, model(1))
    check(session, model(0))
