"""What create_index accepts, and that a refusal names its cause and leaves nothing behind."""

import numpy as np
import oracle
import pytest
from search_checks import keys

import dvcsh_pg as dv
from dvcsh_pg.layers import Layer

pytestmark = pytest.mark.usefixtures("token_training")
X = oracle.labelled_vectors(60, 4)[0].astype(np.float16).astype(np.float32)
OBJECTS = """
    SELECT nspname::text FROM pg_namespace WHERE nspname !~ '^pg_' UNION ALL SELECT relname FROM pg_class
    UNION ALL SELECT proname FROM pg_proc WHERE oid > 16383 UNION ALL SELECT tgname FROM pg_trigger ORDER BY 1
"""


def make_table(site, column_type="real[]", key="PRIMARY KEY"):
    table = site.new_name()
    site.db.execute(f"CREATE TABLE {table} (id int {key}, v {column_type}, label int)")
    brackets = "{%s}" if column_type.endswith("[]") else "[%s]"
    site.db.execute(
        f"INSERT INTO {table} SELECT n - 1, v::{column_type}, n % 2 "
        "FROM unnest($1::text[]) WITH ORDINALITY AS r (v, n)",
        [brackets % ",".join(map(str, row)) for row in X.tolist()],
    )
    return table


def check_refused(db, cause, name="refused", **arguments):
    before = db.execute(OBJECTS)
    with pytest.raises(dv.InputError, match=cause):
        db.create_index(name, **arguments)
    assert db.execute(OBJECTS) == before


@pytest.mark.partly_long(runs=1)
def test_column_types_give_the_same_answers_and_count_nulls(site):
    version, model = oracle.pgvector_version(site.db), dv.METHODS["lsh"](n_bits=32, random_state=0).fit(X)
    types = ["real[]", "float8[]", *(["vector(4)", "vector"] if version else [])]
    keep = np.arange(60) % 10 != 9
    for column_type in types + (["halfvec(4)"] if version >= (0, 7) else []):
        table = make_table(site, column_type)
        site.db.execute(f"UPDATE {table} SET v = NULL WHERE id % 10 = 9")
        index = site.create_index(table, vector="v", model=model)
        status = index.index.status()
        assert (status.rows, status.nulls) == (54, 6)
        by_code = oracle.ranked(model.distances(X[:1], model.transform(X))[0], keep=keep)
        assert index.search(X[0], 60, rerank=False) == by_code
        by_vector = oracle.ranked(oracle.true_distances(X[0], X, "cosine"), keep=keep)
        assert keys(index.neighbors(0, 60)) == keys(by_vector)[1:]
        index.refuses("no row with key 9", "neighbors", 9, 5)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("{1,2,3}", "expected 4 dimensions, got 3"),
        ("{}", "expected 4 dimensions, got 0"),
        ("{1,2,3,NaN}", "NaN"),
        ("{1,2,3,-Infinity}", "infinity"),
        ("{1,2,3,1e300}", "too large"),
        ("{1,2,3,NULL}", "NULL"),
        ("{{1,2},{3,4}}", "more than one dimension"),
    ],
)
def test_a_bad_vector_is_named_by_its_key(site, value, cause):
    table = make_table(site, "float8[]")
    site.db.execute(f"UPDATE {table} SET v = $1 WHERE id = 37", value)
    check_refused(site.db, f"key 37 .*{cause}", table=table, vector="v", labels="label")


@pytest.mark.no_pgvector
def test_a_bad_row_outside_the_sample_leaves_nothing_in_a_new_database(db):
    db.execute("CREATE TABLE t AS SELECT id, lpad(to_hex(id), 8, '0') AS hash FROM generate_series(1, 30000) AS id")
    db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    db.execute("UPDATE t SET hash = 'ffff' WHERE id = 29999")
    db.install()
    check_refused(db, "key 29999 .*32 bits, got 16", table="t", code="hash")
    db.execute("UPDATE t SET hash = 'ffffffff' WHERE id = 29999")
    assert db.create_index("refused", table="t", code="hash").within("ffffffff", 0) == [(29999, 0)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"table": "absent"}, '"absent" does not exist'),
        ({"vector": "absent"}, 'no column "absent"'),
        ({"labels": "absent"}, 'no column "absent"'),
        ({"key": "absent"}, 'no column "absent"'),
        ({"key": "label"}, "not a usable key"),
        ({"vector": "label"}, "has type integer"),
        ({"vector": None}, "either"),
        ({"code": "v"}, "either"),
        ({"vector": None, "code": "v"}, r"has type real\[\]"),
        ({"metric": "manhattan"}, "manhattan"),
        ({"n_bits": 0}, "n_bits"),
        ({"n_bits": 4097}, "n_bits"),
        ({"model": "magic"}, "magic"),
        ({"model": 5}, "model must"),
        ({"model": dv.Encoder(5, [Layer((0,))], 1)}, "takes 5 dimensions.*holds 4"),
        ({"model": dv.Encoder(4, [Layer((0,))], 1), "n_bits": 8}, "n_bits is 8"),
        ({"name": "public"}, "already taken"),
        ({"name": "dvcsh"}, "already taken"),
        ({"name": "pg_mine"}, "pg_mine"),
        ({"name": ""}, "name"),
        ({"name": "x" * 64}, "63 bytes"),
    ],
)
@pytest.mark.no_pgvector
def test_bad_arguments(site, arguments, cause):
    check_refused(site.db, cause, **{"table": make_table(site), "vector": "v", "model": "lsh", **arguments})


@pytest.mark.parametrize("change", ["DELETE FROM {}", "UPDATE {} SET v = NULL"])
@pytest.mark.partly_long
def test_a_table_with_no_vectors_gets_an_untrained_index(site, change):
    table = make_table(site)
    site.db.execute(change.format(table))
    index = site.create_index(table, vector="v").index
    assert not index.status().trained and index.search(X[0]) == []


@pytest.mark.parametrize("key", ["", "NOT NULL", "UNIQUE"])
@pytest.mark.no_pgvector
def test_a_table_with_no_usable_key(site, key):
    table = make_table(site, key=key)
    check_refused(site.db, f"{table}.* has no usable key", table=table, vector="v")


@pytest.mark.no_pgvector
def test_the_name_of_an_index_stays_taken(site):
    learned = site.labelled
    check_refused(site.db, "already taken by an index", learned.name, table=make_table(site), vector="v")
    assert len(learned.search(learned.Q[0], 10)) == 10


@pytest.mark.parametrize(("value", "cause"), [("'0g'", "key 2 .*hexadecimal"), ("'0ff'", "key 2 .*8 bits, got 12")])
@pytest.mark.no_pgvector
def test_a_bad_code_is_named_by_its_key(site, value, cause):
    table = site.new_name()
    site.db.execute(f"CREATE TABLE {table} (id serial PRIMARY KEY, hash text)")
    site.db.execute(f"INSERT INTO {table} (hash) VALUES ('00'), ({value}), ('ff')")
    check_refused(site.db, cause, table=table, code="hash")


@pytest.mark.no_pgvector
def test_codes_wider_than_the_limit(site):
    table = site.new_name()
    site.db.execute(f"CREATE TABLE {table} (id serial PRIMARY KEY, hash varbit)")
    site.db.execute(f"INSERT INTO {table} (hash) VALUES ($1)", "1" * 4097)
    check_refused(site.db, "4,097 bits", table=table, code="hash")


@pytest.mark.parametrize("rows", [1, 2, 9])
@pytest.mark.partly_long
def test_tiny_tables(site, rows):
    index = site.of_vectors(X[:rows], np.arange(rows) % 2, labels="label")
    assert sorted(keys(index.search(X[0], 10))) == list(range(rows))


def test_names_are_always_quoted(db):
    name = """Odd "n" it's 100% %s \\ $1 $body$ {{x}}"""
    quoted = name.replace('"', '""')
    db.execute(f'CREATE TABLE "{quoted}" ("{quoted}k" serial PRIMARY KEY, "{quoted}v" real[], "{quoted}" int)')
    for key, row in enumerate(X[:20].tolist()):
        db.execute(f'INSERT INTO "{quoted}" VALUES ($1, $2, $3)', key, row, key % 2)
    db.install()
    before = db.execute(OBJECTS)
    index = db.create_index(name, table=name, vector=name + "v", labels=name, n_bits=16)
    assert sorted(keys(index.search(X[0], 20, where={name: 1}, rerank=True))) == list(range(1, 20, 2))
    assert len(index.neighbors(0)) == len(index.search_many(X[:1])[0]) == 10
    assert list(index.duplicates(16, groups=True)) == [list(range(20))]
    index.drop()
    assert db.execute(OBJECTS) == before
    with pytest.raises(dv.InputError, match="Odd"):
        db.index(name)
