"""`predict` and `novelty` on one server."""

import asyncio
import datetime
import json
from functools import cache

import numpy as np
import oracle
import pytest
from psycopg import sql

import dvcsh_pg as dv

once = pytest.mark.no_pgvector
ROWS = 400
# Class 6 is in no table.
_X, _Y = oracle.labelled_vectors(4000, classes=7)
X, Y, STRANGERS = _X[_Y < 6][:ROWS], _Y[_Y < 6][:ROWS], _X[_Y == 6][:30]
QUERIES, TRUTH = _X[_Y < 6][-30:], _Y[_Y < 6][-30:]


@cache
def model():
    return dv.DVCSH(n_bits=64, n_hidden=32, random_state=0).fit(X, Y)


def indexed(db, y=Y, **options):
    db.ingest("items", X, labels=y, columns={"shop": np.arange(ROWS) % 2})
    return db.create_index("ix", table="items", vector="embedding", **{"labels": "label", "model": model(), **options})


def first_labels(index, **options):
    return [index.predict(query, **options)[0].label for query in QUERIES]


def accuracy(index, truth=TRUTH, **options):
    return np.mean(np.array(first_labels(index, **options)) == truth)


def test_python_asyncio_and_sql_agree(db, dsn):
    index, query = indexed(db), (QUERIES[0] + QUERIES[1] + QUERIES[2]) / 3
    guesses, share = index.predict(query, where={"shop": 1}), index.novelty(query, where={"shop": 1})
    assert accuracy(index) > 0.9 and type(guesses[0]) is dv.Guess and type(guesses[0].label) is int
    assert index.predict(query, 1, {"shop": 1}) == guesses[:1] and index.predict(query, 0) == []
    assert index.predict(query, where=sql.SQL("shop = 1")) == guesses
    assert index.novelty(query, where=sql.SQL("shop = 1")) == share
    assert index.predict(query, where={"shop": 9}) == [] and index.novelty(query, where={"shop": 9}) == 1

    async def awaited():
        async with dv.connect_async(dsn) as other:
            handle = await other.index("ix")
            return await handle.predict(query, where={"shop": 1}), await handle.novelty(query, where={"shop": 1})

    assert asyncio.run(awaited()) == (guesses, share)
    code, narrowing, text = index.model.query(query), json.dumps({"shop": 1}), str(query.tolist())
    assert (
        db.execute(
            "SELECT * FROM ix.predict_code($1, $2, 3, $3, vector => $4::float8[]::real[])",
            *code,
            narrowing,
            query.tolist(),
        )
        == guesses
    )
    if oracle.pgvector_version(db) < (0, 7):
        with pytest.raises(dv.Error, match="cannot encode"):
            db.execute("SELECT * FROM ix.predict($1)", text)
        return
    for given in ("$1", "$1::vector", "$1::vector::real[]"):
        assert db.execute(f"SELECT * FROM ix.predict({given}, 3, $2)", text, narrowing) == guesses
        assert db.execute(f"SELECT ix.novelty({given}, $2)", text, narrowing) == [(pytest.approx(share, abs=1e-3),)]
    assert db.execute("SELECT ix.novelty(NULL), (SELECT count(*) FROM ix.predict(NULL))") == [(None, 0)]


@pytest.mark.parametrize("options", [{}, {"labels": None, "model": "itq", "n_bits": 16}], ids=["labels", "none"])
@pytest.mark.partly_long(runs=1)
def test_novelty_is_the_share_of_rows_that_look_more_familiar(db, options):
    index = indexed(db, **options)
    shares = np.array([index.novelty(query) for query in QUERIES])
    assert 0.3 < shares.mean() < 0.75 and shares.min() >= 0 and shares.max() <= 1
    assert np.mean([index.novelty(query) for query in STRANGERS]) > 0.9
    assert index.novelty(X[0]) < 0.1 and 0 <= index.novelty(np.zeros(16)) <= 1
    if options:
        with pytest.raises(dv.InputError, match="no label column"):
            index.predict(X[0])


@once
@pytest.mark.long
def test_probabilities_come_true_where_classes_overlap_also_with_a_kept_model(db):
    vectors, labels = oracle.labelled_vectors(4400, classes=6, spread=2.2)
    db.ingest("items", vectors[:4000], labels=labels[:4000])
    index = db.create_index(
        "ix", table="items", vector="embedding", labels="label", model=dv.DVCSH(64, n_hidden=32, random_state=0)
    )
    for keeps_model in (False, True):
        if keeps_model:
            index.rebuild(model=index.model)
        guesses = [index.predict(query, 6) for query in vectors[4000:]]
        chances = np.array([found[0].probability for found in guesses])
        is_right = np.array([found[0].label for found in guesses]) == labels[4000:]
        is_sure = chances > np.median(chances)
        assert chances.mean() == pytest.approx(is_right.mean(), abs=0.12)
        assert is_right[is_sure].mean() > is_right[~is_sure].mean() + 0.15
        for found in guesses:
            each = [guess.probability for guess in found]
            assert each == sorted(each, reverse=True) and sum(each) <= 1 + 1e-9 and each[-1] > 0


@once
def test_labels_count_as_they_are_now(db):
    index = indexed(db)
    db.execute("UPDATE items SET label = label + 10")
    assert accuracy(index, TRUTH + 10) > 0.9
    db.execute("UPDATE items SET label = NULL WHERE id % 20 <> 0")
    assert accuracy(index, TRUTH + 10) > 0.8
    db.execute("UPDATE items SET label = CASE id WHEN 7 THEN 99 END")
    assert set(first_labels(index)) == {99}
    db.execute("UPDATE items SET label = NULL")
    assert index.predict(QUERIES[0]) == []


@once
def test_a_row_may_have_several_labels(db):
    index = indexed(
        db,
        [
            {f"class {label}", "even" if label % 2 == 0 else "it's, odd"} if row % 3 else set()
            for row, label in enumerate(Y)
        ],
    )
    for query, label in zip(X[:10], Y, strict=False):
        guesses = index.predict(query, 2)
        assert {guess.label for guess in guesses} == {f"class {label}", "even" if label % 2 == 0 else "it's, odd"}
        assert guesses[1].probability > 0.5


@once
def test_a_label_that_a_row_repeats_votes_once(db):
    index = indexed(db, [{f"class {label}"} for label in Y])
    guesses = index.predict(STRANGERS[0])
    for change in ("UPDATE items SET label = ARRAY[label, label]", "ALTER TABLE items RENAME label TO tags"):
        db.execute(change)
        assert index.predict(STRANGERS[0]) == guesses


@once
def test_an_array_of_labels_may_have_several_dimensions(db):
    db.ingest("items", X, labels=[{int(label)} for label in Y])
    db.execute("UPDATE items SET label = ARRAY[label, label] WHERE id % 2 = 0")
    index = db.create_index("ix", table="items", vector="embedding", labels="label", model=model())
    assert accuracy(index) > 0.9


@pytest.mark.partly_long(runs=1)
def test_the_only_labelled_row_is_found_however_far_it_is(db):
    index = indexed(db)
    farthest = index.search(X[0], ROWS, exact=True)[-1].id
    db.execute('ALTER TABLE items RENAME label TO "$or"')
    for kind, label, blank in (
        ("float8", "1", "NULL"),
        ("float8", "1", "'NaN'"),
        ("float8[]", "'{1}'", "'{}'"),
        ("float8[]", "'{1}'", "'{NULL}'"),
    ):
        labels = f"CASE id WHEN {farthest} THEN {label}::{kind} ELSE {blank} END"
        db.execute(f'ALTER TABLE items ALTER "$or" TYPE {kind} USING {labels}')
        for where in (None, {"$$or": {"nin": []}}, {"$or": [{"shop": 0}, {"shop": 1}]}):
            assert [guess.label for guess in index.predict(X[0], where=where)] == [1]
        assert index.predict(X[0], where={"$$or": {"is_null": True}}) == []


@once
def test_values_that_stand_for_no_label_are_not_named(db, brief_training):
    labels = np.where(np.arange(ROWS) % 4, -1, Y)
    index = indexed(db, labels, model=dv.DVCSH(64, n_hidden=32, random_state=0, unlabelled=-1))
    assert accuracy(index) > 0.9
    db.execute("ALTER TABLE items ALTER label TYPE float8 USING CASE label WHEN -1 THEN 'NaN'::float8 ELSE label END")
    assert accuracy(index) > 0.9


@pytest.mark.partly_long(runs=1)
def test_predict_follows_changes_to_the_table(db):
    index = indexed(db)
    guesses = index.predict(X[0])
    db.execute("ALTER TABLE items RENAME label TO kind; ALTER TABLE items RENAME shop TO label")
    assert index.predict(X[0]) == guesses
    db.execute('ALTER TABLE items RENAME id TO "100%"; ALTER TABLE items RENAME TO "it\'s"')
    assert index.predict(X[0]) == guesses
    db.execute("""ALTER TABLE "it's" ALTER kind TYPE date USING date '2020-01-01' + kind::integer""")
    with pytest.raises(dv.Error, match=r"changed their type to date(.|\n)*upgrade"):
        index.predict(X[0])
    db.upgrade()
    assert index.predict(X[0])[0].label == datetime.date(2020, 1, 1 + Y[0])
    db.execute("""CREATE TYPE mood AS ENUM ('calm'); ALTER TABLE "it's" ALTER kind TYPE mood[] USING '{calm}'""")
    db.upgrade()
    assert index.predict(X[0])[0].label == "calm"
    db.execute("""ALTER TABLE "it's" DROP kind, DROP label; DROP TYPE mood""")
    with pytest.raises(dv.Error, match=r"label column .* was dropped"):
        index.predict(X[0])
    assert index.novelty(X[0]) < 0.1


@pytest.mark.parametrize("scope", [None, "shop"])
@pytest.mark.partly_long(runs=1)
def test_a_role_is_told_only_labels_that_it_can_read(db, make_role, scope):
    index, (role, dsn) = indexed(db, Y + 10 * (np.arange(ROWS) % 2), scope=scope), make_role()
    assert accuracy(index, TRUTH + 10, where={"shop": 1}) > 0.9
    db.execute(
        f"GRANT SELECT (id, embedding, shop) ON items TO {role}; ALTER TABLE items ENABLE ROW LEVEL SECURITY;"
        f"CREATE POLICY own ON items TO {role} USING (shop = 1 AND label <> 10)"
    )
    index.grant(role)
    with dv.connect(dsn) as theirs:
        granted = theirs.index("ix")
        with pytest.raises(dv.Error, match="permission denied for column label"):
            granted.predict(X[0])
        assert granted.novelty(X[Y == 0][0]) > 0.9
        db.execute(f"GRANT SELECT (label) ON items TO {role}")
        for where in (None, {"shop": 1}):
            named = {guess.label for query in QUERIES[:25] for guess in granted.predict(query, 20, where)}
            assert named == {11, 12, 13, 14, 15}
        assert granted.predict(X[0], where={"shop": 0}) == []


@once
def test_a_scope_named_like_an_operator_is_calibrated(db):
    db.ingest("items", X, labels=Y, columns={"$not": np.arange(ROWS) % 2})
    index = db.create_index("ix", table="items", vector="embedding", labels="label", model=model(), scope="$not")
    assert index.novelty(STRANGERS[0], where={"$$not": 1}) > 0.9


@pytest.mark.partly_long(runs=1)
def test_untrained_and_tiny_tables(db, token_training):
    db.execute("CREATE TABLE items (id integer PRIMARY KEY, embedding real[], label text)")
    index = db.create_index("ix", table="items", vector="embedding", labels="label", n_bits=16)
    assert index.predict(X[0]) == []
    for count, refusal in ((1, "no model yet"), (2, "has not measured"), (3, None)):
        db.execute("INSERT INTO items VALUES ($1, $2::float8[], $3)", count, X[count].tolist(), f"label {count}")
        index.sync()
        label, probability = index.predict(X[count])[0]
        assert label == f"label {count}" and 0 < probability < 1
        if refusal:
            with pytest.raises(dv.Error, match=refusal):
                index.novelty(X[0])
        index.rebuild()
    assert 0 <= index.novelty(X[1]) <= index.novelty(-X[1]) <= 1


@once
def test_a_handle_follows_a_rebuild_and_refuses_bad_input(db):
    index, handles = indexed(db), [db.index("ix") for _ in range(2)]
    assert handles[0].predict(X[0]) and handles[1].novelty(X[0]) < 0.1
    index.rebuild(model=model())
    assert handles[0].predict(X[0]) == index.predict(X[0]) and handles[1].novelty(X[0]) == index.novelty(X[0])
    db.execute("CREATE TABLE hashes (id integer PRIMARY KEY, hash bigint)")
    ready = db.create_index("hx", table="hashes", code="hash")
    for method in ("predict", "novelty"):
        for handle, query, where, cause in (
            (index, X[0, :5], None, "16"),
            (index, np.full(16, np.nan), None, "NaN"),
            (index, None, None, "vector|None"),
            (index, X[0], {"colour": 1}, "colour"),
            (ready, X[0], None, "ready codes"),
        ):
            with pytest.raises(dv.InputError, match=cause):
                getattr(handle, method)(query, where=where)
    with pytest.raises(dv.InputError, match="k must"):
        index.predict(X[0], -1)
