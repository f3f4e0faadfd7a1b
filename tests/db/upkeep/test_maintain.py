import asyncio
import time
from functools import cache

import numpy as np
import oracle
import pytest
from live_table import before_state, generations
from pooler import pgbouncer
from tickets import Tickets, kinds, rows_of, settles

import dvcsh_pg as dv
from dvcsh_pg.db.build import recipes, training
from dvcsh_pg.db.upkeep import judgement, rules
from dvcsh_pg.errors import RebuildRejected

pytestmark = pytest.mark.usefixtures("token_training", "brief_calibration")
once = pytest.mark.no_pgvector


@pytest.fixture
def tickets(db):
    return Tickets(db)


def digest(db):
    return db.execute("SELECT model ->> 'digest' FROM ix.generations WHERE state = 'current'")


@cache
def given_model():
    labels = np.arange(300) % 6
    return dv.DVCSH(n_bits=32, n_hidden=16, random_state=0).fit(rows_of(labels), labels)


def await_statistics(db):
    """PostgreSQL 14 sends a session's counts at most twice a second, and shows them up to half a second later."""
    if db.execute("SELECT current_setting('server_version_num')::int < 150000")[0][0]:
        for _ in range(2):
            time.sleep(0.6)
            db.execute("SELECT")


def rows_read(db):
    """How many rows one idle `maintain` reads from the table, its key's index and the indexes of the codes."""
    count = (
        "SELECT sum(pg_stat_get_tuples_returned(oid) + pg_stat_get_xact_tuples_returned(oid)) FROM pg_class "
        "WHERE relname ~ '^(tickets|codes_)'"
    )
    await_statistics(db)
    [(before,)] = db.execute(count)
    assert not db.index("ix").maintain()
    await_statistics(db)
    return db.execute(count)[0][0] - before


@once
def test_it_follows_a_table_from_empty_through_each_change_of_its_labels(db, tickets):
    index = tickets.index()
    settles(index)
    tickets.add(30)
    settles(index)
    assert "100 rows" in index.maintain().advice[0] and not index.status().trained
    tickets.add(170, labelled=False)
    assert "untrained" in settles(index, "train")
    tickets.add(200)
    assert "230 rows have labels, and the model saw 30" in settles(index, "train")
    tickets.add(20)
    settles(index)

    tickets.add(40, classes=[6, 7])
    assert "2 classes that the model hardly knows, on 40 rows" in settles(index, "train")
    db.execute("UPDATE tickets SET label = (embedding[1] > 0)::int + 2 * (embedding[2] > 0)::int WHERE label >= 0")
    assert "labels have been replaced" in settles(index, "train")
    db.execute("DELETE FROM tickets")
    tickets.add(460, classes=range(4))
    index.sync()
    assert "the model saw 0 of them" in settles(index, "train")


@once
def test_a_grown_table_gets_new_cells_and_keeps_its_model_and_its_recipe(db, tickets):
    index = tickets.add(200).index()
    model, cells = digest(db), index.status().cells
    tickets.add(1000, labelled=False)
    assert "grown 6-fold" in settles(index, "regroup")
    assert digest(db) == model and index.status().cells > 2 * cells
    tickets.add(200)
    assert "the model saw 200" in settles(index, "train")


@once
@pytest.mark.long
def test_a_model_without_labels_learns_again_from_more_rows_or_other_ones(tickets):
    index = tickets.add(100).index(labels=None, metric="l2", n_bits=64)
    tickets.add(400)
    assert "since the model was trained" in settles(index, "train")
    tickets.add(500, classes=range(6, 20))
    assert "differ" in settles(index, "train")


@once
def test_ready_codes_are_taken_in_and_regrouped(db):
    db.execute("CREATE TABLE hashes (id bigint PRIMARY KEY, code bit(32))")
    index = db.create_index("ix", table="hashes", code="code")
    for first, last, expected in ((1, 150, []), (151, 5000, ["regroup"])):
        db.execute(
            "INSERT INTO hashes SELECT i, (i % 7 * 99999999)::bit(32) FROM generate_series($1::int, $2) AS i",
            first,
            last,
        )
        settles(index, *expected)


@once
@pytest.mark.long
def test_a_given_model_stays_and_so_does_the_advice_to_train(db, tickets):
    index = tickets.add(300).index(model=given_model())
    model = digest(db)
    tickets.add(1200, classes=range(12))
    done = index.maintain()
    assert kinds(done) == ["regroup"] and done.advice[0].startswith("Train a new model: the labels have 6 classes")
    for options in ({}, {"model": index.model}):
        index.rebuild(**options)
        assert index.status().needs_rebuild and index.status().advice == done.advice
    assert not index.maintain() and digest(db) == model
    index.rebuild(model="dvcsh")
    settles(index)


@once
@pytest.mark.long
def test_new_cells_do_not_hide_that_rows_have_drifted_from_a_given_model(tickets):
    index = tickets.add(300).index(model=given_model(), labels=None)
    tickets.add(600, classes=range(6, 20))
    assert kinds(index.maintain()) == ["regroup"]
    [advice] = index.status().advice
    assert advice.startswith("Train a new model: newer rows differ") and not index.maintain()


@once
def test_a_method_that_ignores_labels_is_not_trained_for_them(db, tickets):
    index = tickets.add(200).index(model="itq", n_bits=16)
    db.execute("UPDATE tickets SET label = id % 11")
    settles(index)


@once
def test_labels_belong_to_their_scope(db, tickets):
    db.execute("ALTER TABLE tickets ADD tenant integer NOT NULL DEFAULT 1")
    index = tickets.add(300).index(scope="tenant")
    db.execute("ALTER TABLE tickets ALTER tenant SET DEFAULT 2")
    tickets.add(60)
    assert "6 classes" in settles(index, "train")


@once
@pytest.mark.long
def test_a_partitioned_table_with_a_key_of_two_columns(db):
    db.execute(
        "CREATE TABLE tickets (id bigint, day date, embedding real[], label text[], "
        "PRIMARY KEY (id, day)) PARTITION BY RANGE (id); "
        "CREATE TABLE old PARTITION OF tickets FOR VALUES FROM (0) TO (200); "
        "CREATE TABLE new (LIKE tickets INCLUDING ALL)"
    )
    for table, keys, labels in (("old", range(200), np.arange(200) % 6), ("new", range(200, 240), np.full(40, 7))):
        for key, row, label in zip(keys, rows_of(labels).tolist(), labels, strict=True):
            db.execute(f"INSERT INTO {table} VALUES ({key}, '2020-01-02', ARRAY{row}, '{{{label}, all}}')")
    index = db.create_index("ix", table="tickets", vector="embedding", labels="label", n_bits=32)
    settles(index)
    db.execute("ALTER TABLE tickets ATTACH PARTITION new FOR VALUES FROM (200) TO (400)")
    assert kinds(index.maintain()) == ["sync", "train"]
    db.execute("UPDATE tickets SET label = ARRAY['all', (embedding[1] > 0)::text]; SET DateStyle = 'SQL, DMY'")
    assert "replaced" in settles(index, "train")


@once
@pytest.mark.long
def test_a_large_table_is_judged_by_a_sample(db, tickets):
    index = tickets.add(20_000).index(model=dv.DVCSH(n_bits=32, n_hidden=16, random_state=0))
    assert rows_read(db) < 5000
    tickets.add(3000).add(600, classes=[6, 7])
    assert "2 classes that the model hardly knows, on about" in settles(index, "train")


@once
@pytest.mark.long
def test_a_few_labels_in_a_large_table_are_counted_only_after_writes(db, tickets):
    index = tickets.add(120).add(12_000, labelled=False).index(model=given_model())
    db.execute("UPDATE tickets SET label = 6 + id % 6 WHERE id BETWEEN 5000 AND 5035")
    await_statistics(db)
    [advice] = index.maintain().advice
    assert "6 classes that the model hardly knows, on 36 rows" in advice and index.status().advice == [advice]
    assert rows_read(db) < 10_000 and index.maintain().advice == [advice]


@once
@pytest.mark.long
def test_a_very_large_table_rests_between_counts_of_its_few_labels(db, tickets, monkeypatch):
    monkeypatch.setattr(judgement, "_RESTING_TABLE", 10_000)
    monkeypatch.setattr(judgement, "_ROWS_A_SECOND_OF_REST", 1)
    index = tickets.add(120).add(12_000, labelled=False).index(model=given_model())
    tickets.add(30, labelled=False)
    index.maintain()
    db.execute("UPDATE tickets SET label = 6 + id % 6 WHERE id BETWEEN 5000 AND 5035")
    assert rows_read(db) < 10_000 and index.status().needs_rebuild
    monkeypatch.setattr(judgement, "_ROWS_A_SECOND_OF_REST", 1e9)
    assert "6 classes" in index.maintain().advice[0]


@once
@pytest.mark.long
def test_labels_that_no_build_recorded_are_recorded_once(db, tickets):
    index = tickets.add(200).index()
    tickets.add(40)
    db.execute("UPDATE ix.reports SET report = report - 'lesson'")
    settles(index)
    tickets.add(160)
    assert "the model saw 200" in settles(index, "train")
    db.execute("DELETE FROM ix.reports")
    settles(index)
    tickets.add(60, classes=[6, 7])
    assert "2 classes" in index.maintain().advice[0]


@once
@pytest.mark.long
def test_a_given_model_that_came_before_the_labels(db, tickets):
    index = tickets.add(360, labelled=False).index(model=given_model())
    db.execute("UPDATE tickets SET label = id % 6")
    settles(index)
    db.execute("UPDATE tickets SET label = id % 11")
    [advice] = index.maintain().advice
    assert "5 classes" in advice and "replaced" in advice


@once
@pytest.mark.long
def test_a_key_whose_text_has_changed_stops_nothing(db, tickets):
    tickets.add(200)
    db.execute("CREATE TYPE shop AS ENUM ('north'); ALTER TABLE tickets ADD shop shop NOT NULL DEFAULT 'north'")
    db.execute("CREATE UNIQUE INDEX ON tickets (shop, id)")
    index = tickets.index(key=["shop", "id"], model=given_model())
    db.execute("ALTER TYPE shop RENAME VALUE 'north' TO 'south'")
    settles(index)


@once
@pytest.mark.long
def test_a_column_renamed_during_a_build_does_not_put_the_next_off(db, tickets, monkeypatch):
    index = tickets.add(200).index()
    tickets.add(60, classes=[6, 7])
    plan = training.plan
    with monkeypatch.context() as patch, pytest.raises(dv.Error, match="label"):
        rename = "ALTER TABLE tickets RENAME label TO topic"
        patch.setattr(training, "plan", lambda *given, **named: db.execute(rename) or plan(*given, **named))
        index.maintain()
    settles(index, "train")


@once
def test_it_tells_of_damage_as_status_does(db, tickets):
    index = tickets.add(200).index(model=given_model())
    db.execute("DROP FUNCTION ix.search_code CASCADE")
    assert "lost search_code" in index.maintain().advice[0]
    db.upgrade()
    for damage, remedy, cause in (
        ("REVOKE ALL ON ix.codes_b FROM CURRENT_USER", "GRANT ALL ON ix.codes_b TO CURRENT_USER", "lost rights"),
        (
            "ALTER TABLE ix.codes_a ADD CONSTRAINT few CHECK (id < 200); UPDATE tickets SET id = 200 WHERE id = 0",
            "ALTER TABLE ix.codes_a DROP CONSTRAINT few",
            "DROP CONSTRAINT few",
        ),
    ):
        db.execute(damage)
        with pytest.raises(dv.Error, match=cause):
            index.maintain()
        db.execute(remedy)
    settles(index, "sync")
    db.execute("ALTER TABLE ix.codes_a DROP code CASCADE")
    with pytest.raises(dv.Error, match="is damaged"):
        index.maintain()


@pytest.mark.pgvector
def test_it_rebuilds_once_pgvector_is_dropped(db, tickets, session, superuser_dsn):
    if oracle.pgvector_version(db) < (0, 7):
        pytest.skip("This pgvector is too old to hold the weights.")
    index = tickets.add(200).index(model="itq", n_bits=16)
    session(to=superuser_dsn).execute("DROP EXTENSION vector CASCADE")
    done = index.maintain()
    assert done.actions and not done.advice and index.verify().ok


@pytest.mark.partly_long(runs=1)
def test_it_syncs_and_repairs(db, tickets):
    index = tickets.add(3000).index(model=given_model())
    db.execute("UPDATE tickets SET embedding[1] = 0 WHERE id < 3")
    settles(index, *[] if oracle.pgvector_version(db) >= (0, 7) else ["sync"])
    db.execute("TRUNCATE ix.codes_a")
    settles(index, "sync")

    # No sample would meet these rows.
    db.execute("ALTER TABLE tickets DISABLE TRIGGER USER; UPDATE tickets SET embedding[2] = 99 WHERE id = 1234")
    assert not index.maintain() and "disabled" in index.maintain().advice[0]
    db.execute("ALTER TABLE tickets ENABLE TRIGGER USER")
    assert "1 stale" in settles(index, "repair")
    db.execute("DELETE FROM ix.codes_a WHERE id = 1777")
    assert "1 missing" in settles(index, "repair")

    db.execute("DELETE FROM ix.codes_a WHERE id > 2000")
    assert kinds(index.maintain()) == ["repair"]
    db.execute("VACUUM FULL tickets")
    assert kinds(index.maintain()) == ["sync"] and index.verify().ok
    db.execute("DELETE FROM ix.centres_a")
    settles(index, "regroup")


@once
@pytest.mark.long
def test_a_rejected_model_is_not_trained_again_until_the_table_changes(db, tickets, monkeypatch):
    index = tickets.add(200).index()
    tickets.add(60, classes=[6, 7])
    trainings = []

    def reject(*_):
        trainings.append(None)
        raise RebuildRejected("The new model is worse.")

    with monkeypatch.context() as patch:
        patch.setattr(recipes, "fit", reject)
        done = index.maintain()
        assert kinds(done) == ["rejected"] and "is worse" in done.actions[0].reason
        tickets.add(10)
        settles(db.index("ix"))
        assert "is worse" in index.status().advice[0] and len(trainings) == 1
        tickets.add(800, labelled=False)
        assert kinds(index.maintain()) == ["rejected", "regroup"]
        settles(index)
    tickets.add(60, classes=[8, 9])
    settles(index, "train")


@once
def test_a_rebuild_that_does_not_clear_its_reason_is_not_repeated(tickets, monkeypatch):
    index = tickets.add(200).index(model=given_model())
    monkeypatch.setattr(rules, "outgrown_cells", lambda _: ["rows have piled up in a few cells"])
    settles(index, "regroup")
    assert "did not change that" in index.status().advice[0]


@once
def test_two_at_once_train_once(dsn, tickets, monkeypatch):
    index = tickets.index()
    tickets.add(200)
    others = []
    with dv.connect(dsn) as other:
        before_state(monkeypatch, "ready", lambda: others.append(other.index("ix").maintain()))
        assert kinds(index.maintain()) == ["train"]
    assert not others[0] and others[0].advice == ["Another session is building the index."]


@pytest.mark.tools
@once
def test_behind_a_pooler_it_gives_way_to_other_builds(db, dsn, tickets, monkeypatch):
    index = tickets.add(200).index()
    tickets.add(60, classes=[6, 7])
    model, fit, others = given_model(), recipes.fit, []
    with pgbouncer(dsn) as pooled, dv.connect(pooled) as other:
        before_state(monkeypatch, "ready", lambda: others.append(other.index("ix").maintain()))
        monkeypatch.setattr(recipes, "fit", lambda *arguments: index.rebuild(model=model) or fit(*arguments))
        with dv.connect(pooled) as first:
            others.append(first.index("ix").maintain())
    assert [done.advice for done in others] == [["Another session is building the index."]] * 2
    assert np.array_equal(index.model.transform(rows_of(range(6))), model.transform(rows_of(range(6))))


@once
@pytest.mark.long
def test_a_killed_one_loses_nothing(db, tickets, session, monkeypatch):
    index = tickets.add(200).index()
    tickets.add(60, classes=[6, 7])
    doomed = session()
    kill = "SELECT pg_terminate_backend($1, 10000)"
    before_state(monkeypatch, "ready", lambda: db.execute(kill, doomed.info.backend_pid))
    with pytest.raises(dv.Error):
        dv.connect(doomed).index("ix").maintain()
    assert generations(db) == ["current", "filling"] and len(index.search(rows_of([0])[0], 300)) == 260
    settles(index, "discard", "train")
    assert generations(db) == ["current"] and index.verify().ok


@once
def test_one_index_failing_stops_no_other(db, dsn, tickets, make_role):
    for name in ("broken", "sound"):
        tickets.index(name)
    tickets.add(200)
    db.execute("DROP TABLE broken.reports")

    async def maintain():
        async with dv.connect_async(dsn) as awaited:
            return await awaited.maintain(), await (await awaited.index("sound")).maintain()

    (broken, sound), again = asyncio.run(maintain())
    assert "damaged" in str(broken.error) and kinds(sound) == ["train"] and not sound.error and not again

    role, role_dsn = make_role()
    db.execute(f"GRANT SELECT ON tickets TO {role}")
    db.index("sound").grant(role)
    with dv.connect(role_dsn) as searcher:
        assert searcher.maintain() == []
        with pytest.raises(dv.Error, match="Only its owner"):
            searcher.index("sound").maintain()


@once
def test_it_says_so_when_it_cannot_work(db, tickets, session):
    index = tickets.add(200).index(model=given_model())
    inside = session("READ_COMMITTED")
    inside.execute("SELECT")
    with pytest.raises(dv.Error, match="commits as it goes"):
        dv.connect(inside).maintain()
    inside.rollback()
    db.execute("SET default_transaction_read_only = on")
    with pytest.raises(dv.Error, match="this connection is read-only"):
        index.maintain()
    db.execute("RESET default_transaction_read_only")
    db.execute("ALTER TABLE tickets ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    done = index.maintain()
    assert not done and "Row-level security" in done.advice[0]
