"""Query spaces, as users meet them."""

import asyncio
import json

import numpy as np
import pytest
import sqlalchemy as sa
from formats.thawing import frozen, restore
from oracle import pgvector_version
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import dvcsh_pg as dv
from dvcsh_pg.cli import main
from dvcsh_pg.db.build import learning_spaces, space_examples
from dvcsh_pg.layers import unit_length
from dvcsh_pg.sqlalchemy import SearchIndex

ROWS, TAUGHT = 1200, 900
_rng = np.random.default_rng(0)
X = (_rng.normal(size=(ROWS, 16)) * _rng.uniform(0.7, 1.4, (ROWS, 1)) + 0.5).astype(np.float32)
# Row i as another model sees it.
Q = (X @ _rng.normal(size=(16, 20)) + _rng.normal(size=(ROWS, 20)) + 3).astype(np.float32)
UNSEEN = range(TAUGHT, TAUGHT + 60)
NAMED = r'query spaces are "text" \(20 dimensions\)'


@pytest.fixture(autouse=True)
def _brief(monkeypatch, token_training, brief_calibration):
    monkeypatch.setattr("dvcsh_pg.learn.spaces._LEAST_STEPS", 1)
    monkeypatch.setattr("dvcsh_pg.learn.spaces._EPOCHS", 0.5)
    monkeypatch.setattr("dvcsh_pg.learn.spaces._ATTEMPTS", 1)
    monkeypatch.setattr(learning_spaces, "_FEWEST_TRIED", 100)


def add_clicks(db, table="clicks", found=range(TAUGHT)):
    db.ingest(f"{table}_log", Q[:TAUGHT], columns={"item": list(found)})
    db.execute(f"CREATE VIEW {table} AS SELECT embedding AS query, item AS id FROM {table}_log")


def indexed(db, **options):
    db.ingest("items", X, ids=range(ROWS), labels=(X[:, 0] > 0.5).astype(int), columns={"shop": np.arange(ROWS) % 3})
    add_clicks(db)
    return db.create_index("ix", table="items", vector="embedding", n_bits=64, **options)


def hit_rate(index, **options):
    results = index.search_many(Q[UNSEEN], space="text", **options)
    return np.mean([row in keys(hits) for row, hits in zip(UNSEEN, results, strict=True)])


def keys(hits):
    return [hit[0] for hit in hits]


def true_distances(index, query, metric="cosine"):
    index.search(query, space="text")
    mapped = index._cache.index.maps["text"](query)
    if metric == "l2":
        return np.linalg.norm(X - mapped, axis=1)
    return -X @ mapped if metric == "ip" else 1 - unit_length(X) @ unit_length(mapped)


def in_sql(db, query, arguments="10", cast=""):
    return db.execute(f"SELECT * FROM ix.search($1{cast}, {arguments}, space => 'text')", str(query.tolist()))


def can_map(db):
    return pgvector_version(db) >= (0, 7)


def test_a_space_through_python_and_sql(db):
    index = indexed(db, model="itq")
    codes = db.execute("SELECT * FROM ix.codes ORDER BY id")
    space = index.learn_space("text", examples="clicks")
    assert (space.name, space.dimensions, space.examples, space.skipped, space.held_back) == (
        "text",
        20,
        TAUGHT,
        {},
        90,
    )
    assert min(space.quality.values()) > 0.85 and hit_rate(index) > 0.9
    assert index.spaces() == index.status().spaces == [space]
    assert db.execute("SELECT * FROM ix.codes ORDER BY id") == codes

    query, true = Q[-1], true_distances(index, Q[-1])
    hits = index.search(query, space="text")
    assert [hit.distance for hit in hits] == pytest.approx(true[keys(hits)], abs=1e-5)
    assert index.search_many([query], space="text") == [hits]
    assert keys(index.search(query, space="text", exact=True, candidates=ROWS)) == np.argsort(true)[:10].tolist()
    assert not set(keys(index.search(query, space="text", after=hits[-1]))) & set(keys(hits))
    assert {key % 3 for key in keys(index.search(query, space="text", where={"shop": 1}))} == {1}
    assert len(index.search(query, space="text", rerank=False)) == 10
    assert index.search(None, space="text") == []

    for wrong in (lambda: index.search(query), lambda: index.search_many([X[0]], space="text")):
        with pytest.raises(dv.InputError, match=rf"dimensions, got \d+\. The {NAMED}"):
            wrong()
    with pytest.raises(dv.InputError, match=f'no space "txet". The {NAMED}'):
        index.search(query, space="txet")
    if not can_map(db):
        with pytest.raises(dv.Error, match="needs pgvector"):
            in_sql(db, query)
        return
    for cast in ("", "::vector", "::vector::real[]", "::vector::real[]::numeric[]"):
        assert keys(in_sql(db, query, cast=cast)) == keys(hits)
    assert {key % 3 for key in keys(in_sql(db, query, """5, '{"shop": 1}'"""))} == {1}
    plain = str(X[0].tolist())
    assert db.execute("SELECT * FROM ix.search($1, space => NULL)", plain) == index.search(X[0])
    for call, vector in (("$1", query), ("$1, space => 'text'", X[0]), ("$1, space => 'txet'", query)):
        with pytest.raises(dv.Error, match=NAMED):
            db.execute(f"SELECT * FROM ix.search({call})", str(vector.tolist()))


@pytest.mark.partly_long(runs=1)
@pytest.mark.pgvector
@pytest.mark.parametrize("options", [{"metric": "l2"}, {"metric": "ip"}, {"labels": "label", "scope": "shop"}], ids=str)
def test_other_kinds_of_index(db, options):
    index = indexed(db, **options)
    assert index.learn_space("text", "clicks").quality["neighbour_recall"] > 0.85
    # By inner product, no query finds a short row first.
    assert hit_rate(index) > 0.8
    where = {"shop": (ROWS - 1) % 3}
    assert not can_map(db) or db.execute("SELECT * FROM ix.search(NULL::real[], space => 'text')") == []
    hits, true = index.search(Q[-1], space="text", where=where), true_distances(index, Q[-1], options.get("metric"))
    assert ROWS - 1 in keys(hits)
    assert [hit.distance for hit in hits] == pytest.approx(true[keys(hits)], abs=1e-3)
    # The codes alone find the row too, and SQL weighs their bits as Python does.
    by_code = index.search(Q[-1], 100, space="text", rerank=False, exact=True)
    assert ROWS - 1 in keys(by_code)
    if can_map(db):
        assert keys(in_sql(db, Q[-1], f"10, '{json.dumps(where)}'")) == keys(hits)
        assert in_sql(db, Q[-1], "100, rerank => false, exact => true") == by_code


@pytest.mark.pgvector
def test_its_life(db, dsn, cluster, superuser_dsn, run, tmp_path):
    db.ingest("items", X, ids=range(ROWS))
    add_clicks(db)
    db.execute(db.index_sql("ix", table="items", vector="embedding"))
    index = db.index("ix")
    assert index.learn_space("text", "clicks").quality == {}
    with dv.connect(dsn) as other_db:
        other = other_db.index("ix")
        assert hit_rate(other) > 0.9
        db.execute("DROP TABLE clicks_log CASCADE")
        for n_bits in (128, 32):
            index.rebuild(model="itq", n_bits=n_bits, force=True)
            assert index.spaces()[0].quality["hit_rate"] > 0.85 and hit_rate(other) > 0.9
        assert index.status().generation in keys(db.execute("SELECT generation FROM ix.space_efforts"))

        with cluster.database("template0") as database:
            run("pg_dump", "--no-sync", "-f", tmp_path / "dump", dsn)
            target = make_conninfo(superuser_dsn, dbname=database)
            run("psql", "-Xq", "-vON_ERROR_STOP=1", "-o/dev/null", "-f", tmp_path / "dump", target)
            with dv.connect(target) as restored:
                assert restored.index("ix").spaces() == index.spaces()
                assert restored.index("ix").search(Q[0], 1, space="text") == index.search(Q[0], 1, space="text")

        add_clicks(db, "mirrored", range(TAUGHT)[::-1])
        index.learn_space("text", "mirrored")
        assert hit_rate(other) < 0.2
        index.learn_space("second", "mirrored")
        assert other.search(Q[0], space="second") == other.search(Q[0], space="text")
        index.drop_space("text")
        for call in (lambda: other.search(Q[0], space="text"), lambda: index.drop_space("text")):
            with pytest.raises(dv.InputError, match=r'no space "text". The query spaces are "second"'):
                call()
    index.drop()
    assert db.execute("SELECT to_regnamespace('ix')") == [(None,)]


@pytest.mark.pgvector
def test_an_upgraded_index_learns_a_space_that_outlives_pgvector(db, dsn, superuser_dsn):
    if not can_map(db):
        pytest.skip("This server's pgvector cannot encode.")
    restore(dsn, frozen()["queued_by_choice"]["dump"])
    db.upgrade()
    db.index("ix").sync()
    db.execute("CREATE VIEW clicks AS SELECT v || v AS query, id FROM items")
    index, [(query, key)] = db.index("ix"), db.execute("SELECT * FROM clicks ORDER BY id LIMIT 1")
    index.learn_space("text", "clicks")
    assert key in keys(in_sql(db, np.array(query)))
    for statement in ("DROP EXTENSION vector CASCADE", "CREATE EXTENSION vector"):
        with dv.connect(superuser_dsn) as administrator:
            administrator.execute(statement)
        index.rebuild(force=True)
        assert key in keys(index.search(query, space="text"))
    assert key in keys(in_sql(db, np.array(query)))


@pytest.mark.pgvector
def test_a_searcher_gets_its_own_rows_and_no_example(db, make_role):
    index, (role, role_dsn) = indexed(db, model="itq"), make_role()
    db.execute(f"GRANT SELECT ON items TO {role}; ALTER TABLE items ENABLE ROW LEVEL SECURITY")
    db.execute("CREATE POLICY own ON items USING (shop = 2)")
    index.grant(role)
    index.learn_space("text", "clicks")
    with dv.connect(role_dsn) as theirs:
        granted = theirs.index("ix")
        hits = granted.search(Q[-1], space="text")
        assert ROWS - 1 in keys(hits) and {key % 3 for key in keys(hits)} == {2}
        assert not can_map(db) or keys(in_sql(theirs, Q[-1])) == keys(hits)
        assert granted.spaces() == [dv.Space("text", 20)]
        for table in ("space_queries", "space_reports"):
            with pytest.raises(dv.Error, match="permission denied"):
                theirs.execute(f"TABLE ix.{table}")
            db.execute(f"GRANT SELECT ON ix.{table} TO {role}")
            assert theirs.execute(f"TABLE ix.{table}") == []
        for call in (lambda: granted.learn_space("mine", "clicks"), lambda: granted.drop_space("text")):
            with pytest.raises(dv.Error, match="Only its owner"):
                call()


@pytest.mark.no_pgvector
def test_a_read_only_connection_is_refused_before_any_training(db, dsn):
    indexed(db, model="lsh")
    with dv.connect(make_conninfo(dsn, options="-c default_transaction_read_only=on")) as reader:
        index = reader.index("ix")
        for call in (
            lambda: index.learn_space("text", "clicks"),
            index.rebuild,
            lambda: reader.create_index("other", table="items", vector="embedding"),
        ):
            with pytest.raises(dv.Error, match="has to write, but this connection is read-only"):
                call()


@pytest.mark.no_pgvector
def test_a_snapshot_from_before_a_rebuild_changes_no_space(db, session, monkeypatch):
    monkeypatch.setattr("dvcsh_pg.db.store.locks.SNAPSHOT_PATIENCE_SECONDS", 0)
    index, old = indexed(db, model="lsh"), session()
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    index.rebuild(force=True)
    with pytest.raises(dv.Error, match="could not serialize"):
        dv.connect(old).index("ix").learn_space("text", "clicks")


@pytest.mark.no_pgvector
def test_faulty_examples_are_counted_and_a_large_table_is_sampled(db, caplog, monkeypatch):
    index = indexed(db, model="lsh")
    db.execute("""
        CREATE TABLE dirty AS SELECT query::float8[], id, NULL::numeric AS weight FROM clicks;
        UPDATE dirty SET id = NULL WHERE id = 0; UPDATE dirty SET query = NULL WHERE id = 1;
        UPDATE dirty SET id = -id WHERE id IN (2, 3, 4); UPDATE dirty SET weight = 6 - id WHERE id IN (5, 6, 7);
        UPDATE dirty SET query[2] = 'NaN' WHERE id = 8; UPDATE dirty SET query = query[:3] WHERE id = 9;
        UPDATE dirty SET query[1] = 1e30 WHERE id = 11; UPDATE items SET embedding = '{1}' WHERE id = 10""")
    space = index.learn_space("text", "dirty")
    assert space.skipped == {"null": 2, "unknown_key": 3, "bad_weight": 2, "bad_query": 2, "bad_row": 1}
    assert (space.source, space.source_rows, space.examples) == ("public.dirty", TAUGHT, TAUGHT - 10)
    assert "no row with key '-2'" in caplog.text and hit_rate(index) > 0.9

    db.execute("CREATE VIEW typed AS SELECT query, (ARRAY['n/a', '1e30', id || '.0'])[least(id + 1, 3)] id FROM clicks")
    assert (space := index.learn_space("text", "typed")).skipped == {"unknown_key": 2, "bad_row": 1}

    refused = {
        "SELECT query, gen_random_uuid() AS id FROM clicks": "0 different examples.*no row with key",
        "SELECT query, id + 5000 AS id FROM clicks": "0 different examples.*Skipped 900, as .* no row with key '5000'",
        "SELECT * FROM clicks WHERE false": "has no example",
        "SELECT query FROM clicks": 'need "query", "id"',
        "SELECT query::text, id FROM clicks": "must be real",
        "SELECT *, 'a' AS weight FROM clicks": "must hold numbers",
    }
    for select, message in refused.items():
        db.execute(f"DROP VIEW IF EXISTS bad; CREATE VIEW bad AS {select}")
        with pytest.raises(dv.InputError, match=message):
            index.learn_space("text", "bad")
    assert index.spaces() == [space]

    monkeypatch.setattr(space_examples, "_MOST_EXAMPLES", 300)
    monkeypatch.setattr(space_examples, "_MOST_RIVALS", 300)
    assert 250 < index.learn_space("text", "clicks").examples < 350 and hit_rate(index) > 0.9


@pytest.mark.no_pgvector
def test_a_key_of_two_columns_and_rows_that_change_their_width(db):
    db.ingest("plain", X, ids=range(ROWS))
    add_clicks(db)
    db.execute("""
        CREATE TABLE items AS SELECT 'a b' AS shop, id, embedding FROM plain;
        ALTER TABLE items ADD PRIMARY KEY (shop, id); CREATE VIEW "it's $1" AS SELECT 'a b' AS shop, * FROM clicks""")
    index, name = db.create_index("ix", table="items", vector="embedding", model="lsh", n_bits=32), 'it\'s "%s"'
    assert index.learn_space(name, "it's $1").quality["hit_rate_exact"] > 0.9
    assert ("a b", ROWS - 1) in keys(index.search(Q[-1], space=name))
    db.execute("UPDATE items SET embedding = embedding[:12]")
    index.rebuild(force=True)
    assert "learned for rows of 16 dimensions, but they now have 12" in index.status().advice[-1]
    with pytest.raises(dv.InputError, match="Learn it again"):
        index.search(Q[-1], space=name)


@pytest.mark.no_pgvector
def test_asyncio_the_command_and_sqlalchemy(db, dsn, capfd):
    index = indexed(db, model="lsh")

    def command(*words):
        with pytest.raises(SystemExit) as stop:
            main([*words, "--dsn", dsn])
        assert stop.value.code == 0
        return capfd.readouterr().out

    async def learned_and_searched():
        async with dv.connect_async(dsn) as async_db:
            own = await async_db.index("ix")
            assert [await own.learn_space("text", "clicks")] == await own.spaces()
            return await own.search(Q[0], space="text")

    hits = asyncio.run(learned_and_searched())
    assert hits == index.search(Q[0], space="text")
    found = json.loads(command("search", "ix", "--space", "text", "--vector", str(Q[0].tolist()), "--json"))
    assert [row["id"] for row in found] == keys(hits)
    assert "held-back queries find their row" in command("index", "status", "ix")
    assert json.loads(command("index", "status", "ix", "--json"))["spaces"] == json.loads(
        command("space", "list", "ix", "--json")
    )

    engine = sa.create_engine("postgresql+psycopg://", connect_args=conninfo_to_dict(dsn), poolclass=sa.NullPool)
    items = sa.Table("items", sa.MetaData(), sa.Column("id", sa.BigInteger, primary_key=True))
    statement = sa.select(SearchIndex("ix", items).search(sa.bindparam("q"), space="text").c.id)
    with engine.connect() as connection:
        assert connection.scalars(statement, {"q": Q[0]}).all() == keys(hits)
        add_clicks(db, "mirrored", range(TAUGHT)[::-1])
        assert "20 dimensions, 900 examples" in command("space", "learn", "ix", "text", "--examples", "mirrored")
        assert connection.scalars(statement, {"q": Q[0]}).all() == keys(index.search(Q[0], space="text")) != keys(hits)
    command("space", "drop", "ix", "text")
    assert "no query space" in command("space", "list", "ix")
