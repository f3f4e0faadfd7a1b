"""Dumps of every kind, restored in every way."""

import re

import numpy as np
import pytest
from administration import advice, answers, assert_right_or_refused, follow_advice, write_in_every_way
from live_table import VECTOR, before_state, check, model, vector

pytestmark = pytest.mark.pgvector


@pytest.fixture
def dump(run, superuser_dsn, tmp_path):
    def dump(*options):
        path = tmp_path / f"dump{len(list(tmp_path.iterdir()))}"
        run("pg_dump", "-Fc", "-Z0", "--no-sync", "-f", path, *options, superuser_dsn)
        return path

    return dump


@pytest.fixture
def restore(run):
    return lambda path, target, *options: run("pg_restore", "--exit-on-error", "-d", target, *options, path)


def test_a_clean_restore_undoes_a_rebuild(db, index, dump, restore, superuser_dsn, session):
    before, path = answers(index), dump()
    index.rebuild(model=model(1, n_bits=32))
    write_in_every_way(session())
    restore(path, superuser_dsn, "--clean", "--if-exists")
    assert db.execute("SELECT count(*) FROM items") == [(60,)]
    assert db.execute("SELECT FROM pg_constraint WHERE conname = 'items_pkey'")
    assert answers(index) == before and advice(index) == []
    write_in_every_way(session())
    check(db, index)


def test_every_operation_works_on_a_schema_alone(index, dump, restore, empty_database, make_role):
    copy, target = empty_database()
    restore(dump("--schema-only"), target)
    index = copy.index("ix")
    assert not index.status().trained and index.search(vector(1)) == [] and index.sync() == 0 and index.verify().ok
    copy.execute(f"INSERT INTO items SELECT i, {VECTOR} FROM generate_series(1, 40) AS i")
    assert len(index.search(vector(1), 100)) == 40
    index.grant(make_role()[0])
    assert copy.upgrade() == ["ix"]
    copy.create_index("ix", table="items", vector="v", if_not_exists=True)
    index.rebuild(model=model())
    check(copy, index)
    index.drop()
    check(copy, copy.create_index("ix", table="items", vector="v", model=model()))


def test_a_load_works_on_a_schema_alone(db, dump, restore, empty_database):
    X = np.array([vector(key) for key in range(40)])
    db.ingest("items", X)
    db.create_index("ix", table="items", vector="embedding", model=model())
    copy, target = empty_database()
    restore(dump("--schema-only"), target)
    assert copy.ingest("items", X) == 40 and copy.index("ix").search(X[3], 1)[0].id == 3


@pytest.mark.parametrize("options", ["", "--disable-triggers", "-j4", "every order"])
@pytest.mark.partly_long(runs=1)
def test_data_goes_on_top_of_a_schema(db, items, dump, restore, run, empty_database, session, tmp_path, options):
    # pg_dump sorts tables by their schema's name, and the user's is in public.
    indexes = [
        items.index(name, queue=queue) for name, queue in (("a1", False), ("a2", True), ("z1", False), ("z2", True))
    ]
    db.execute(f"UPDATE items SET v = {VECTOR} WHERE id < 5")
    path, (copy, target) = dump(), empty_database()
    restore(path, target, "--schema-only")
    if options == "every order":
        # As a parallel restore may have it: each index has another part of its data when the table's rows come.
        early = "a1 (generations|codes)|a2 (generations|pending)|z1 (generations|units|centres)|z2 (generations|codes)"
        entries = run("pg_restore", "-l", path).splitlines()
        entries.sort(key=lambda entry: 0 if re.search(f"DATA ({early})", entry) else 1 if "DATA public" in entry else 2)
        (tmp_path / "order").write_text("\n".join(entries))
        options = f"--use-list={tmp_path / 'order'}"
    restore(path, target, "--data-only", *options.split())
    for index in indexes:
        assert answers(copy.index(index.name)) == answers(index)
    write_in_every_way(session(to=copy.dsn))
    for index in indexes:
        check(copy, copy.index(index.name), schema=index.name)


@pytest.mark.long
def test_data_of_another_width_gets_its_view_from_a_sync(db, index, dump, restore, empty_database, session):
    copy, target = empty_database()
    restore(dump("--schema-only"), target)
    index.rebuild(model=model(1, n_bits=32))
    restore(dump("--data-only"), target, "--disable-triggers")
    assert answers(copy.index("ix")) == answers(index)
    follow_advice(copy, session(to=target))


@pytest.mark.long
def test_data_goes_into_a_trained_index(db, items, index, dump, run, restore, empty_database):
    index.rebuild(model=model(1))
    path, (copy, target) = dump(), empty_database()
    restore(path, target, "--schema-only")
    copy.execute(f"INSERT INTO items SELECT -i, {VECTOR} FROM generate_series(1, 30) AS i")
    trained = copy.index("ix")
    trained.rebuild(model=model(2))
    with pytest.raises(AssertionError, match="one_current_generation"):
        run("pg_restore", "--data-only", "-d", target, path)
    assert copy.execute("SELECT count(*) FROM items") == [(90,)]
    check(copy, trained)


@pytest.mark.parametrize("left_out", ["items", "ix.*", "ix.codes_*", "ix.units_*"])
@pytest.mark.partly_long(runs=1)
def test_a_dump_without_some_data(db, items, dump, restore, empty_database, session, left_out):
    items.index(queue=left_out == "ix.codes_*")
    items.insert(61, 62)
    copy, target = empty_database()
    restore(dump(f"--exclude-table-data={left_out}"), target)
    index = copy.index("ix")
    assert_right_or_refused(copy, index)
    assert advice(index)
    write_in_every_way(session(to=copy.dsn))
    assert_right_or_refused(copy, index)
    assert all(hit.distance is not None for hit in index.search(vector(1), rerank=True))
    if left_out in ("ix.*", "ix.units_*"):
        # The model came from outside, and is gone.
        assert advice(index)[0].startswith("Rebuild")
        index.rebuild(model=model())
    follow_advice(copy, session(to=target))


@pytest.mark.parametrize("head", ["UPDATE items SET v = NULL WHERE id < 30", "DELETE FROM items WHERE id < 30"])
@pytest.mark.partly_long(runs=1)
def test_new_rows_do_not_hide_that_a_dump_had_no_codes(db, index, dump, restore, empty_database, head):
    copy, target = empty_database()
    restore(dump("--exclude-table-data=ix.codes_*"), target)
    copy.execute(head)
    copy.execute("VACUUM items")
    copy.execute(f"INSERT INTO items SELECT i, {VECTOR} FROM generate_series(100, 129) AS i")
    assert len(copy.index("ix").search(vector(1), 100)) == 61


def test_a_table_that_is_reloaded_without_its_triggers(db, index, dump, restore, superuser_dsn, administrator):
    path = dump()
    db.execute("TRUNCATE items")
    assert index.search(vector(1)) == []
    restore(path, superuser_dsn, "--data-only", "--table=items", "--disable-triggers")
    assert len(index.search(vector(1), 100)) == 60
    follow_advice(db, administrator)


@pytest.mark.long
def test_a_rebuild_shows_in_no_schema_and_spoils_no_dump(
    db, items, index, dump, restore, run, empty_database, superuser_dsn, session, monkeypatch
):
    def schema():
        return re.sub(r"(?m)^\\(un)?restrict.*", "", run("pg_dump", "--schema-only", superuser_dsn))

    def midway():
        items.insert(61, 65)
        seen.extend([schema(), dump(), answers(index)])
        raise KeyboardInterrupt

    before, seen = schema(), []
    before_state(monkeypatch, "ready", midway)
    with pytest.raises(KeyboardInterrupt):
        index.rebuild(model=model(1))
    assert schema() == seen[0] == before
    index.rebuild(model=model(2))
    assert schema() == before

    copy, target = empty_database()
    restore(seen[1], target)
    assert answers(copy.index("ix")) == seen[2]
    write_in_every_way(session(to=copy.dsn))
    follow_advice(copy, session(to=target))
