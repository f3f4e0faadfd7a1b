"""$and, $or and $not, NULLs, patterns, arrays and JSON, against plain Python."""

import json
from datetime import datetime
from decimal import Decimal
from functools import reduce

import filter_trees
import numpy as np
import oracle
import psycopg
import pytest
from filter_trees import CODES, ROWS, filters, kept
from search_checks import keys

import dvcsh_pg as dv

QUERY, DISTANCES = oracle.bit_text(CODES[0]), oracle.hamming(CODES[0], CODES)
INCLUDED = ["price", "state", "deleted_at", "tags", "sizes", "attrs", "$or"]


@pytest.fixture(scope="module")
def connection(cluster):
    with cluster.fresh_dsn(False) as dsn, psycopg.connect(dsn, autocommit=True) as connection:
        filter_trees.create_table(connection)
        db = dv.connect(connection)
        db.create_index("plain", table="things", code="code")
        db.create_index("scoped", table="things", code="code", scope="tenant")
        assert db.create_index("copied", table="things", code="code", scope="tenant", include=INCLUDED).status().cells
        yield connection


@pytest.fixture(scope="module")
def plain(connection):
    return dv.connect(connection).index("plain")


def compare(index, cases, visible=True):
    for where in cases:
        expected = oracle.ranked(DISTANCES, keep=np.array(kept(where)) & visible)
        assert index.within(QUERY, 32, where=where) == expected, where
        assert index.knn(QUERY, 5, where=where) == expected[:5], where


@pytest.mark.parametrize(("name", "count"), [("plain", 200), ("scoped", 50), ("copied", 250)])
def test_random_filters(connection, name, count):
    compare(dv.connect(connection).index(name), filters(count, name))


def test_random_filters_on_an_index_that_scans_its_table(connection):
    with connection.transaction(force_rollback=True):
        connection.execute("DELETE FROM plain.generations")
        index = dv.connect(connection).index("plain")
        compare(index, filters(30, "scan"))
        masks = kept({"price": 1}), kept({"tenant": 1})
        pairs = sorted(index.duplicates(4, where={"price": 1}, against={"tenant": 1}))
        assert pairs == oracle.pairs_between(CODES, 4, *masks)[0] != []


def test_random_filters_as_json(connection):
    for where in filters(100, "json"):
        found = connection.execute(
            "SELECT * FROM copied.within(%s, 32, filter => %s)", (QUERY, json.dumps(where, default=str))
        )
        assert found.fetchall() == oracle.ranked(DISTANCES, keep=np.array(kept(where))), where


def test_random_filters_under_row_level_security_and_beside_an_expression_index(connection):
    with connection.transaction(force_rollback=True):
        connection.execute("""
            CREATE INDEX ON things ((attrs ->> 'n')); CREATE POLICY some_rows ON things USING (id % 3 > 0);
            ALTER TABLE things ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
        for name in ("plain", "copied"):
            index, visible = dv.connect(connection).index(name), np.arange(len(ROWS)) % 3 > 0
            compare(index, filters(80, "policy"), visible)
            expected, _ = oracle.pairs_between(CODES, 6, visible & (np.arange(len(ROWS)) < 3), visible)
            if name == "copied":  # it has a scope
                expected = [pair for pair in expected if ROWS[pair[0]]["tenant"] == ROWS[pair[1]]["tenant"]]
            assert sorted(index.duplicates(6, ids=range(3), against={})) == expected != []


@pytest.mark.parametrize(
    ("index", "where"),
    [
        ("USING gin (attrs)", {"attrs": {"contains": {"n": 2}}}),
        ("USING gin (attrs jsonb_path_ops)", {"attrs.n": "spam"}),
        ("USING gin (attrs)", {"$or": [{"attrs.n": [0, "spam"]}, {"attrs.0": {"has": 2}}]}),
        ("USING gin (attrs)", {"attrs.n": {"exists": True}}),
        ("USING gin (tags)", {"tags": {"overlaps": ["spam", "2"]}}),
        ("USING gin (sizes)", {"sizes": {"has": 2}}),
        ("((attrs ->> 'n'))", {"attrs.n": "spam"}),
        ("((attrs -> 'n'))", {"attrs.n": {"lt": 1.5}}),
        ("(state)", {"state": {"like": "sp%"}}),
        ("(price) WHERE deleted_at IS NULL", {"deleted_at": {"is_null": True}, "price": 2}),
        ("(price) WHERE deleted_at IS NULL", {"$not": {"deleted_at": {"is_null": False}}, "price": 2}),
        ("(price) WHERE attrs ->> 'n' IS NULL", {"attrs.n": {"is_null": True}, "price": 2}),
        ("(price) WHERE state <> 'spam'", {"state": {"nin": ["spam"]}, "price": 2}),
    ],
    ids=str,
)
def test_the_tables_own_indexes_serve(connection, plain, index, where):
    with connection.transaction(force_rollback=True):
        connection.execute(f"CREATE INDEX theirs ON things {index}; SET LOCAL enable_seqscan = off")
        assert plain.knn(QUERY, where=where)
        used = "SELECT pg_stat_get_xact_numscans('theirs'::regclass) > 0, plain.is_indexed(%s)"
        assert connection.execute(used, [json.dumps(where)]).fetchone() == (True, True)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ({"deleted_at": None}, '"is_null": true'),
        ({"attrs.n": None}, '"attrs.n" holds a null.*is_null'),
        ({"attrs.n": [1, None]}, "holds a null"),
        ({"state": {"nin": ["spam", None]}}, "holds a null"),
        ({"tags": {"overlaps": [None]}}, "holds a null"),
        ({"attrs": {"contains": None}}, "holds a null"),
        ({"attrs": {"contains": {"n": np.nan}}}, "JSON lacks"),
        ({"state": {"is_null": "yes"}}, "true or false"),
        ({"state": {"is_null": None}}, "true or false"),
        ({"state": {"nin": "spam"}}, "take a list"),
        ({"tags": {"contains": "spam"}}, "take a list"),
        *(({"tags": wanted}, "whole array.*overlaps") for wanted in ("spam", ["spam"], {"nin": ["spam"]})),
        ({"sizes": {"eq": [1, 2]}}, "whole array"),
        ({"state": {"contains": "sp"}}, "needs an array or jsonb"),
        ({"state": {"exists": True}}, "cannot use"),
        ({"price": {"like": "1%"}}, "needs text"),
        ({"state": {"like": 1}}, "needs text"),
        ({"state": {"like": "nothing\\"}}, "lone backslash"),
        ({"attrs": {"colour": "red"}}, "attrs.colour"),
        ({"attrs": {"path": ["n"]}}, "cannot use"),
        *(({"attrs": {"path": path, "eq": 1}}, "keys as its path") for path in ("n", [], [0], [["n"]], None)),
        ({"attrs.n": {"lt": True}}, "a number or text"),
        ({"attrs.n": {"lt": np.inf}}, "finite number"),
        ({"attrs.n": {"lt": datetime(2024, 1, 1)}}, "cannot compare JSON"),
        ({"state.n": 1}, "not jsonb"),
        ({"atrs.n": 1}, '"atrs.n", which table'),
        ({"$nor": []}, "does not have"),
        ({"$or": 1}, r"list of filters.*\$\$or"),
        ({"$and": {"price": 1}}, "list of filters"),
        ({"$or": [None]}, "must be a dict"),
        ({"$not": [{"price": 1}]}, "must be a dict"),
        ({"$or": [{}, {"prize": 1}]}, "prize"),
        ({"tenant": 1, "$and": [{"prize": 1}]}, "prize"),
    ],
    ids=str,
)
def test_a_wrong_filter_is_an_error(connection, where, cause):
    for name in ("plain", "copied"):
        with pytest.raises(dv.InputError, match=cause):
            dv.connect(connection).index(name).knn(QUERY, where=where)


@pytest.mark.parametrize(
    "text", ['{"$or": [1]}', '{"$not": null}', '{"$and": [{"tenant": 1}, []]}', '{"$or": [[{"price": 1}]]}']
)
def test_wrong_json_is_an_error(connection, text):
    for name in ("plain", "copied"):
        with pytest.raises(psycopg.DataError, match="must be a JSON object"):
            connection.execute(f"SELECT {name}.knn(%s, filter => %s)", (QUERY, text))


@pytest.mark.parametrize("wrap", [lambda where: {"$not": where}, lambda where: {"$and": [where]}])
def test_filters_nest_32_deep(connection, plain, wrap):
    deepest = reduce(lambda where, _: wrap(where), range(32), {"price": 1})
    assert plain.knn(QUERY, where=deepest) == plain.knn(QUERY, where={"price": 1})
    with pytest.raises(dv.InputError, match="32 deep"):
        plain.knn(QUERY, where=wrap(deepest))
    with pytest.raises(psycopg.DataError, match="32 deep"):
        connection.execute("SELECT copied.knn(%s, filter => %s)", (QUERY, json.dumps(wrap(deepest))))


def test_a_decimal_is_a_number_in_a_document(plain):
    expected = keys(plain.knn(QUERY, where={"attrs.n": -1.5}))
    for where in ({"attrs": {"contains": {"n": Decimal("-1.50")}}}, {"attrs.n": Decimal("-1.5")}):
        assert keys(plain.knn(QUERY, where=where)) == expected != []
    assert plain.knn(QUERY, where={"attrs": {"contains": {"n": Decimal("-1.50000000000000000001")}}}) == []
