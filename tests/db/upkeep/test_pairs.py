"""An index that learns from a table of pairs."""

import json

import numpy as np
import pytest
from tickets import CENTRES, kinds, settles
from typer.testing import CliRunner

import dvcsh_pg as dv
from dvcsh_pg.cli.app import app
from dvcsh_pg.db.build import recipes, training
from dvcsh_pg.db.store import pairs as stored_pairs
from dvcsh_pg.db.upkeep import pair_watch

pytestmark = [pytest.mark.usefixtures("brief_training"), pytest.mark.no_pgvector]

ROWS = 720
# The classes show in half of the dimensions, and louder noise fills the others.
CLASSES = np.arange(ROWS) % 6
X = CENTRES[CLASSES] + np.repeat([0.3, 4], 8) * np.random.default_rng(0).normal(size=(ROWS, 16))


@pytest.fixture
def db(db):
    db.ingest("items", X)
    db.execute("CREATE TABLE liked (id bigint, other integer, weight real)")
    return db


def like(db, *steps):
    """Pairs each row with those that are `steps` further. A multiple of 6 stays in the class."""
    db.execute(f"INSERT INTO liked SELECT id, (id + step) % {ROWS}, 1 FROM items, unnest(ARRAY{list(steps)}) AS step")


def create(db, **options):
    defaults = {"table": "items", "vector": "embedding", "pairs": "liked", "n_bits": 32}
    return db.create_index("ix", **defaults | options)


def precision(index):
    return np.mean([hit.id % 6 == CLASSES[row] for row in range(30) for hit in index.search(X[row])])


@pytest.fixture
def taught(monkeypatch):
    """The vectors and pairs that the last training got. It trains without them, which is quicker."""
    seen, fit = {}, recipes.fit

    def spy(definition, model, n_bits, X, y, scopes, links):
        seen.update(X=X, y=y, links=links)
        return fit(definition, model, n_bits, X, None, scopes)

    monkeypatch.setattr(recipes, "fit", spy)
    return seen


@pytest.mark.long
def test_maintain_trains_an_index_that_waited_and_keeps_a_model_that_is_better(db):
    index = create(db, n_bits=64)
    assert "waiting for pairs" in index.status().advice[0] and not index.maintain()
    assert precision(index) < 0.6
    like(db, 6, 60)
    assert "pairs are new" in settles(index, "train")
    assert precision(index) > 0.9 and index.status().advice == []
    like(db, 120)
    assert not index.maintain()
    with pytest.raises(dv.RebuildRejected, match="ranking paired rows"):
        index.rebuild(model=dv.DVCSH(64, random_state=0).fit(X * np.repeat([0, 1], 8), np.arange(ROWS) % 5))
    index.rebuild()
    assert precision(index) > 0.9 and index.status().pair_counts["must_links"] == 3 * ROWS


def test_faulty_pairs_are_counted_and_weighed(db, dsn, taught):
    db.execute("UPDATE items SET embedding = NULL WHERE id = 9")
    db.execute(
        "INSERT INTO liked VALUES (1, 2, 1), (2, 1, 2), (3, 4, 1), (4, 3, -3), (5, 6, 1), (5, 6, -1), (7, 8, NULL), "
        "(1, 1, 1), (NULL, 1, 1), (1, NULL, 1), (1, 3, 'NaN'), (1, 4, 'Infinity'), (1e15, 1, 1), (9, 1, 1), (1, 5, 0)"
    )
    done = CliRunner().invoke(app, ["index", "create", "ix", "--table=items", "--pairs=liked", "--dsn", dsn, "--json"])
    assert json.loads(done.stdout)["pair_counts"] == {
        **{"rows": 15, "nulls": 4, "self_pairs": 1, "repeats": 3, "contradictions": 2, "unknown": 2},
        **{"must_links": 2, "cannot_links": 1, "sampled": 3},
    }
    assert sorted(taught["links"].weights) == [-2, 1, 3]
    assert "2 with an unknown key" in CliRunner().invoke(app, ["index", "status", "ix", "--dsn", dsn]).stdout


def test_pairs_of_another_table_are_pointed_out(db, taught, caplog):
    db.execute("INSERT INTO liked SELECT id + 5000, id FROM items")
    index = create(db)
    assert f"left out {ROWS} of {ROWS} pairs" in caplog.text and index.status().advice[0] in caplog.text


def test_a_small_sample_of_many_pairs_keeps_partners_together(db, taught, monkeypatch):
    monkeypatch.setattr(training, "_MAX_SAMPLE_ROWS", 200)
    monkeypatch.setattr(training, "TRIAL_ROWS", 20)
    monkeypatch.setattr(stored_pairs, "_MOST_READ", 1500)
    like(db, 6, 60, 126, 252)
    counts = create(db).status().pair_counts
    assert counts["must_links"] == 4 * ROWS and 140 < counts["sampled"] < 400
    keys = np.abs(taught["X"][:, :1] - X[:, 0]).argmin(axis=1)
    first, second = keys[taught["links"].pairs].T
    assert len(keys) < 220 and len(first) > 120 and (CLASSES[first] == CLASSES[second]).all()


@pytest.mark.parametrize(
    ("key", "values", "pairs"),
    [
        ("id uuid", "md5(id::text)::uuid", "md5(id::text)::uuid AS a, md5(other::text)::uuid::text AS b"),
        ("id numeric(9, 2)", "id", "id, other::numeric"),
        ("sku char(9)", "id", "id::text AS sku, other::varchar AS other_sku, id AS extra"),
        ("id int[]", "ARRAY[id]", "ARRAY[id::int] AS id, ARRAY[other] AS other"),
        ("shop text, id int", "'a \"b', id", "'a \"b' AS shop, id, other"),
        ("shop text, id int", "'a', id", "ROW('a', id)::whole AS id, ROW('a', other)::whole AS other"),
        ("day date, n int", "date '2020-01-01', id", "date '2020-01-01' a, id b, date '2020-01-01' c, other d"),
    ],
)
def test_keys_of_any_type(db, taught, key, values, pairs):
    names = ", ".join(column.split()[0] for column in key.replace("9, 2", "").split(","))
    db.execute(f"CREATE TYPE whole AS (shop text, id int); CREATE TABLE keyed ({key}, v real[], PRIMARY KEY ({names}))")
    db.execute(f"INSERT INTO keyed SELECT {values}, embedding FROM items WHERE id < 30")
    db.execute(f"""CREATE VIEW "odd % $1 'name'" AS SELECT {pairs} FROM liked""")
    db.execute("INSERT INTO liked VALUES (1, 2), (2, 1), (3, 4), (5, 99)")
    counts = create(db, table="keyed", vector="v", pairs="odd % $1 'name'").status().pair_counts
    assert (counts["must_links"], counts["repeats"], counts["unknown"], len(taught["links"])) == (2, 1, 1, 2)


def test_two_foreign_keys_make_a_pair_whatever_their_names(db, taught):
    db.execute(
        "CREATE TABLE links (id serial, seen bigint REFERENCES items, other bigint REFERENCES items, day date);"
        "INSERT INTO links (seen, other) VALUES (700, 6), (700, 12), (6, 700)"
    )
    counts = create(db, pairs="links").status().pair_counts
    assert (counts["must_links"], counts["repeats"]) == (2, 1)


def test_pairs_with_labels_and_a_scope(db):
    db.execute("ALTER TABLE items ADD shop int, ADD kind text")
    db.execute("UPDATE items SET shop = id / 360, kind = CASE WHEN id % 360 < 24 THEN id % 6 END")
    like(db, 6, 60)
    index = create(db, labels="kind", scope="shop")
    assert precision(index) > 0.9
    assert [index.predict(X[row], where={"shop": 0})[0].label for row in range(60, 66)] == list("012345")


def test_the_relation_may_be_renamed_dropped_or_hidden(db, taught):
    like(db, 6)
    index = create(db)
    for change, message, undo in [
        ("ALTER TABLE liked RENAME TO loved", "create a view or a table", "CREATE VIEW liked AS TABLE loved"),
        ("ALTER VIEW liked RENAME other TO x; ALTER VIEW liked RENAME weight TO y", "no pair of keys", "SELECT"),
        ("DROP VIEW liked; CREATE VIEW liked AS SELECT id, id / 0 AS other FROM loved", "division by zero", "SELECT"),
        ("DROP VIEW liked", "no table or view", "ALTER TABLE loved RENAME TO liked"),
        ("REVOKE ALL ON liked FROM current_user", "permission denied", "GRANT ALL ON liked TO current_user"),
        (
            "ALTER TABLE liked ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            "Row-level security may hide",
            "CREATE POLICY upkeep ON liked FOR SELECT TO current_user USING (true)",
        ),
    ]:
        db.execute(change)
        with pytest.raises(dv.InputError, match=f"cannot read its pairs.*{message}"):
            index.rebuild()
        assert message in index.status().advice[0]
        db.execute("UPDATE items SET embedding[1] = embedding[1] + 0.01 WHERE id = 1")
        assert kinds(index.maintain()) == ["sync"]
        db.execute(undo)
    assert index.status().advice == []


def test_a_migration_makes_the_index_and_pairs_may_come_before_their_rows(db, taught):
    script = db.index_sql("ix", table="items", vector="embedding", pairs="liked", n_bits=32, if_not_exists=True)
    like(db, 6)
    db.execute("DELETE FROM items WHERE id >= 400")
    db.execute(script + script)
    index = create(db, if_not_exists=True)
    settles(index, "train")
    db.ingest("items", X[400:], ids=range(400, ROWS))
    assert "had an unknown key" in settles(index, "train")
    with pytest.raises(dv.InputError, match="another relation of pairs"):
        create(db, pairs=None, if_not_exists=True)
    with pytest.raises(dv.Error, match="another relation of pairs"):
        db.execute(db.index_sql("ix", table="items", vector="embedding", if_not_exists=True))


def test_maintain_rests_after_a_slow_look_at_the_pairs(db, taught, monkeypatch):
    monkeypatch.setattr(pair_watch, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(pair_watch, "_REST", 1e9)
    index = create(db)
    assert not index.maintain()
    like(db, 6)
    assert not index.maintain() and index.status().needs_rebuild


def test_refusals(db):
    db.execute("CREATE TABLE texts (id int, other int, weight text); CREATE TABLE serials (id int, a int, b int)")
    db.execute("CREATE TABLE purchases (customer int, item bigint REFERENCES items)")
    for options, message in [
        ({"pairs": "purchases"}, "no pair of keys"),
        ({"pairs": "nothing"}, "no table or view"),
        ({"pairs": [(1, 2), (3, 4)]}, "must be text"),
        ({"pairs": "texts"}, "must hold numbers"),
        ({"pairs": "serials"}, 'needs "id", "other"'),
        ({"model": "itq"}, "cannot learn from pairs"),
        ({"vector": None, "code": "id"}, "no labels or pairs"),
    ]:
        with pytest.raises(dv.InputError, match=message):
            create(db, **options)
    assert db.indexes() == []
