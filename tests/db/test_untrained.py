"""An index that was made on an empty table: it scans exactly, in every client, until a rebuild trains it."""

import asyncio
import json

import numpy as np
import oracle
import psycopg
import pytest
import sqlalchemy as sa
from psycopg import sql

import dvcsh_pg as dv
from dvcsh_pg.sqlalchemy import SearchIndex

pytestmark = pytest.mark.usefixtures("token_training")
# Every column type holds these values exactly.
X, Y = oracle.labelled_vectors(130, 8, classes=4)
X = X.astype(np.float16).astype(np.float32)
X, Y, Q = X[:120], Y[:120], X[120:]
KEYS = np.arange(len(X))
EITHER = pytest.mark.parametrize("labels", ["label", None])


def untrained(db, labels, column="real[]", name="ix", **options):
    db.execute(f"CREATE TABLE {name}_t (id int PRIMARY KEY, v {column}, label int)")
    return db.create_index(name, table=f"{name}_t", vector="v", labels=labels, **options)


def fill(db, column="real[]", name="ix"):
    db.execute(
        f"INSERT INTO {name}_t SELECT n - 1, v::real[]::{column}, label"
        " FROM unnest($1::text[], $2::int[]) WITH ORDINALITY AS r (v, label, n)",
        ["{" + ",".join(map(str, row)) + "}" for row in X.tolist()],
        Y.tolist(),
    )


def keys(hits):
    return [hit[0] for hit in hits]


def check(hits, query, k, *, whole, metric="cosine", keep=True):
    """The order is that of the true distances. They are also what is reported, unless `whole`."""
    best = oracle.ranked(oracle.true_distances(query, X, metric), k, keep=keep)
    assert keys(hits) == keys(best)
    distances = [hit[1] for hit in hits]
    if whole:
        assert distances == sorted(map(round, distances))
    else:
        assert distances == pytest.approx([distance for _, distance in best], abs=1e-4)


@EITHER
@pytest.mark.partly_long
def test_each_metric_and_column_type(db, labels):
    version, whole = oracle.pgvector_version(db), bool(labels)
    cases = [("cosine", "real[]"), ("l2", "float8[]"), ("ip", "vector(8)" if version else "real[]")]
    for number, (metric, column) in enumerate(cases + [("l2", "halfvec")] * (version >= (0, 7))):
        name = f"ix{number}"
        index = untrained(db, labels, column, name, metric=metric)
        assert index.search(Q[0]) == [] and index.search_many(Q[:2]) == [[], []]
        fill(db, column, name)
        check(index.search(Q[0], 200), Q[0], 200, whole=whole, metric=metric)
        check(index.search(Q[0], rerank=True), Q[0], 10, whole=False, metric=metric)
        check(index.search(Q[0], rerank=False, probes=1), Q[0], 10, whole=True, metric=metric)
        check(index.neighbors(7), X[7], 10, whole=whole, metric=metric, keep=KEYS != 7)
        assert index.search_many(Q) == [index.search(query) for query in Q]
        assert db.execute(f"SELECT * FROM {name}.search($1)", str(Q[0].tolist())) == index.search(Q[0])
        assert db.execute(f"SELECT * FROM {name}.neighbors(7)") == index.neighbors(7)
        if version >= (0, 7):
            batch = db.execute(f"SELECT id, distance FROM {name}.search_many(ARRAY[$1::vector])", str(Q[0].tolist()))
            assert batch == index.search(Q[0])


@EITHER
@pytest.mark.partly_long
def test_filters_and_pages(db, labels):
    index, whole = untrained(db, labels), bool(labels)
    fill(db)
    narrowings = [
        ({"where": {"label": [1, 2], "id": {"ge": 30}}}, np.isin(Y, [1, 2]) & (KEYS >= 30)),
        ({"ids": [3, 4, 5, 999]}, np.isin(KEYS, [3, 4, 5])),
        ({"ids": []}, False),
        ({"where": sql.SQL("id % 3 = {}").format(1), "ids": range(60)}, (KEYS % 3 == 1) & (KEYS < 60)),
    ]
    for options, keep in narrowings:
        check(index.search(Q[0], **options), Q[0], 10, whole=whole, keep=keep)
        check(index.search_many(Q[:2], **options)[1], Q[1], 10, whole=whole, keep=keep)
        check(index.neighbors(4, **options), X[4], 10, whole=whole, keep=keep & (KEYS != 4))
    in_sql = db.execute("SELECT * FROM ix.neighbors(4, filter => $1)", json.dumps({"label": 1}))
    assert in_sql == index.neighbors(4, where={"label": 1})

    for search, query in ((index.search, Q[0]), (index.neighbors, 4)):
        hits = search(query, 7)
        while page := search(query, 7, after=hits[-1]):
            hits += page
        assert hits == search(query, 200)


@EITHER
@pytest.mark.partly_long
def test_a_page_carries_on_when_the_row_before_it_is_deleted(db, labels):
    index = untrained(db, labels)
    fill(db)
    everything = index.search(Q[0], 200)
    for end in range(3, 60, 4):
        last = everything[end]
        db.execute("DELETE FROM ix_t WHERE id = $1", last.id)
        # A whole distance does not tell which of the rows that share it were shown.
        gone = everything[3 : end + 1 : 4]
        rest = [hit for hit in everything if hit.distance >= last.distance and hit not in gone]
        assert index.search(Q[0], 3, after=last) == rest[:3]


@pytest.mark.no_pgvector
def test_whole_distances_are_near_those_of_random_bits(db):
    index = untrained(db, "label")
    fill(db)
    before = dict(index.search(Q[0], 200))
    index.rebuild(model="lsh")
    after = dict(index.search(Q[0], 200, exact=True))
    assert np.median([before[key] / after[key] for key in before]) == pytest.approx(1, abs=0.3)


@pytest.mark.partly_long(runs=1)
def test_a_key_of_several_columns(db):
    db.execute("CREATE TABLE t (shop text, n int, v real[], label int, PRIMARY KEY (shop, n))")
    index = db.create_index("ix", table="t", vector="v", labels="label")
    ids = [("aB"[key % 2], key) for key in range(20)]
    for key, row in zip(ids, X[np.arange(20) % 5].tolist(), strict=True):
        db.execute("INSERT INTO t VALUES ($1, $2, $3)", *key, row)
    best = keys(oracle.ranked(oracle.true_distances(Q[0], X[:5], "cosine")[np.arange(20) % 5], ids=ids))
    first = index.search(Q[0], 6)
    assert keys(first + index.search(Q[0], 20, after=first[-1])) == best
    assert keys(index.neighbors(("a", 0), 3)) == [("B", 5), ("B", 15), ("a", 10)]
    assert keys(index.search_many(Q[:1], ids=[("a", 2)])[0]) == [("a", 2)]


@pytest.mark.partly_long(runs=1)
def test_bad_rows_are_left_out_and_bad_queries_refused(db):
    index = untrained(db, None, "float8[]")
    bad = [None, "{}", "{1,2}", "{1,2,3,4,5,6,7,NaN}", "{1,2,3,4,5,6,7,NULL}", "{1,2,3,4,5,6,7,1e300}"]
    bad.append("{{1,2,3,4},{5,6,7,8}}")
    for key, value in enumerate(bad, 1000):
        db.execute("INSERT INTO ix_t VALUES ($1, $2)", key, value)
    fill(db, "float8[]")
    check(index.search(Q[0], 200), Q[0], 200, whole=False)
    status = index.status()
    assert (status.trained, status.rows, status.nulls, status.refused) == (False, 120, 1, 6)
    for query, cause in (([1, 2, 3], "8 dimensions"), ([*Q[0, :7].tolist(), float("nan")], "NaN")):
        with pytest.raises(dv.InputError, match=cause):
            index.search(query)
        with pytest.raises(dv.InputError, match=cause):
            db.execute("SELECT * FROM ix.search($1)", str(query))
    for key in (1000, 1003, 5000):
        with pytest.raises(dv.InputError, match=f"no row with key {key}"):
            index.neighbors(key)
    index.rebuild(model="lsh", n_bits=32)
    assert (index.status().rows, index.status().refused) == (120, 6)


@pytest.mark.partly_long(runs=1)
def test_a_granted_role_finds_only_the_rows_that_it_may_read(db, make_role):
    index, (role, role_dsn) = untrained(db, "label"), make_role()
    fill(db)
    db.execute(f"ALTER TABLE ix_t ENABLE ROW LEVEL SECURITY; CREATE POLICY ones ON ix_t TO {role} USING (label = 1)")
    index.grant(role)
    with dv.connect(role_dsn) as theirs:
        with pytest.raises(dv.Error, match="permission denied"):
            theirs.index("ix").search(Q[0])
        db.execute(f"GRANT SELECT ON ix_t TO {role}")
        handle = theirs.index("ix")
        check(handle.search(Q[0]), Q[0], 10, whole=True, keep=Y == 1)
        with pytest.raises(dv.InputError, match="no row with key"):
            handle.neighbors(KEYS[Y != 1][0])
        index.rebuild(model="lsh")
        assert sorted(keys(handle.search(Q[0], 200))) == KEYS[Y == 1].tolist()


@pytest.mark.partly_long(runs=1)
def test_what_needs_a_model_says_that_there_is_none_yet(db):
    index, code = untrained(db, "label", n_bits=8), "00001111"
    calls = [
        lambda: index.knn(code),
        lambda: index.within(code, 1),
        lambda: list(index.duplicates(1)),
        lambda: list(index.duplicates(1, groups=True)),
        lambda: db.execute("SELECT ix.encode($1)", str(Q[0].tolist())),
        lambda: db.execute("SELECT * FROM ix.search_code($1, $2)", code, code * 3),
        lambda: db.execute("SELECT * FROM ix.knn($1)", code),
        lambda: index.knn("0101"),
        lambda: db.execute("SELECT * FROM ix.knn('0101')"),
    ]
    for change in (lambda: None, lambda: fill(db)):
        change()
        for call in calls:
            with pytest.raises(dv.Error, match="no model yet"):
                call()
        assert index.model is None and index.sync() == 0 and index.verify().ok
    db.index("ix").rebuild(model="lsh")
    assert len(index.knn(code)) == 10


@EITHER
@pytest.mark.partly_long(runs=1)
def test_every_client_follows_the_first_training_and_keeps_its_kind_of_distance(db, dsn, labels):
    index, whole = untrained(db, labels), bool(labels)
    engine = sa.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(dsn), poolclass=sa.NullPool)
    table = sa.Table("ix_t", sa.MetaData(), sa.Column("id", sa.Integer, primary_key=True))
    mapped = SearchIndex("ix", table)

    async def main():
        async with dv.connect_async(dsn) as async_db:
            async_index = await async_db.index("ix")

            async def search():
                hits = index.search(Q[0], exact=True)
                assert await async_index.search(Q[0], exact=True) == hits
                found = mapped.search(Q[0], exact=True, where=table.c.id >= 0)
                with engine.connect() as connection:
                    assert connection.execute(sa.select(found.c.id, found.c.distance)).all() == hits
                return hits

            assert await search() == []
            fill(db)
            check(await search(), Q[0], 10, whole=whole)
            # First with no label to learn from, and then with a model that has seen labels.
            db.execute("UPDATE ix_t SET label = NULL")
            for model in (None, dv.METHODS["sdh"](n_bits=32, random_state=0).fit(X, Y)):
                index.rebuild(model=model, n_bits=32)
                assert index.status().trained and (await async_index.model).n_bits == 32
                weighted = index.model.distances(Q[:1], index.model.transform(X))[0]
                expected = weighted if whole else oracle.true_distances(Q[0], X, "cosine")
                hits = await search()
                assert [hit.distance for hit in hits] == pytest.approx(expected[keys(hits)], abs=1e-4)
                assert {hit.distance % 1 == 0 for hit in hits + index.neighbors(3)} == {whole}

    asyncio.run(main())


CODES = oracle.clustered_codes(30, 64, clusters=5, noise=0.02)
CODE_FORMS = {
    "bit(64)": oracle.bit_text,
    "bigint": lambda row: int.from_bytes(np.packbits(row), signed=True),
    "bytea": lambda row: np.packbits(row).tobytes(),
    "text": lambda row: np.packbits(row).tobytes().hex(),
}


@pytest.mark.no_pgvector
@pytest.mark.parametrize("by_script", [False, True])
@pytest.mark.partly_long(runs=1)
def test_ready_codes_work_from_the_first_row(db, by_script):
    for number, (column, form) in enumerate(CODE_FORMS.items()):
        name, query = f"ix{number}", form(CODES[0])
        db.execute(f"CREATE TABLE {name}_t (id int PRIMARY KEY, hash {column})")
        arguments = {"table": f"{name}_t", "code": "hash"}
        db.execute(db.index_sql(name, **arguments)) if by_script else db.create_index(name, **arguments)
        index = db.index(name)
        assert index.knn(query) == index.within(query, 3) == list(index.duplicates(3)) == []
        assert db.execute(f"SELECT * FROM {name}.knn($1)", query) == []
        for key, row in enumerate(CODES):
            db.execute(f"INSERT INTO {name}_t VALUES ($1, $2)", key, form(row))
            if key == 0:
                assert index.search_many([query]) == [index.knn(query)] == [[(0, 0)]]
        distances = oracle.hamming(CODES[0], CODES)
        for change in (lambda: None, index.rebuild):
            change()
            best = oracle.ranked(distances)
            assert index.knn(query) == db.execute(f"SELECT * FROM {name}.knn($1)", query) == best[:10]
            assert index.knn(query, after=best[9]) == best[10:20]
            assert index.within(query, 3) == oracle.ranked(distances, radius=3)
            assert index.neighbors(0, where={"id": {"lt": 9}}) == [hit for hit in best if 0 < hit[0] < 9]
            assert sorted(index.duplicates(3)) == oracle.near_pairs(CODES, 3)
            assert sorted(index.duplicates(3, groups=True)) == oracle.near_groups(CODES, 3)
            assert len(db.execute(f"SELECT * FROM {name}.codes")) == len(CODES)


@pytest.mark.partly_long(runs=1)
def test_a_trained_model_works_from_the_first_row(db):
    model = dv.METHODS["lsh"](n_bits=32, random_state=0).fit(X)
    index = untrained(db, "label", model=model)
    assert index.status().trained and index.search(Q[0]) == []
    fill(db)
    index.sync()
    codes = model.transform(X)
    assert index.search(Q[0], 200) == oracle.ranked(model.distances(Q[:1], codes)[0])
    assert index.knn(codes[5], 1)[0].distance == 0


@pytest.mark.partly_long(runs=1)
def test_a_refused_row_has_no_neighbors_before_or_after_training(db):
    db.execute("CREATE TABLE odd (id int PRIMARY KEY, embedding float8[])")
    index = db.create_index("odd_idx", table="odd", vector="embedding", n_bits=16)
    db.ingest("odd", np.random.default_rng(0).normal(size=(50, 3)), ids=range(50))
    refused = dict(enumerate(["{1e300,1,1}", "{NaN,1,1}", "{1,NULL,1}", "{1,1}", "{{1,1,1}}", "{}"], 50))
    for key, value in refused.items():
        db.execute("INSERT INTO odd VALUES ($1, $2::text::float8[])", key, value)
    for step in (index.status, index.rebuild):
        step()
        for key in refused:
            with pytest.raises(dv.Error, match=f"no row with key {key}"):
                index.neighbors(key)
