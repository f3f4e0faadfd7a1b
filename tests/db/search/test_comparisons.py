"""Filters and keys match what PostgreSQL's own comparison matches."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlalchemy as sa
from filter_cases import COLUMNS, OPERATORS, ZERO, cases, check, create_table
from search_checks import keys

import dvcsh_pg as dv
from dvcsh_pg.sqlalchemy import SearchIndex


@pytest.fixture(scope="module")
def connection(cluster):
    with cluster.fresh_dsn(False) as dsn, psycopg.connect(dsn, autocommit=True) as connection:
        create_table(connection)
        dv.connect(connection).create_index("ix", table="typed", code="code")
        yield connection


@pytest.fixture(scope="module")
def index(connection):
    return dv.connect(connection).index("ix")


@pytest.fixture(scope="module")
def orm(connection):
    engine = sa.create_engine(
        "postgresql+psycopg://", creator=lambda: connection, poolclass=sa.StaticPool, isolation_level="AUTOCOMMIT"
    )
    with engine.connect() as orm:
        yield orm


def in_sql(connection, where):
    return keys(dv.connect(connection).execute("SELECT * FROM ix.knn($1, filter => $2)", ZERO, json.dumps(where)))


def found_by(orm, hits):
    return list(orm.scalars(sa.select(hits.c.id).order_by(hits.c.rank)))


@pytest.mark.parametrize("column", COLUMNS)
def test_python_values(connection, index, column):
    every_value = [(column, "has" if "[]" in column else "ge", [value]) for value in COLUMNS[column][1]]
    for case in [*every_value, *cases(40, [column])]:
        check([connection], lambda where: keys(index.knn(ZERO, where=where)), *case)


def test_sqlalchemys_dicts(connection, orm):
    searches = SearchIndex("ix", sa.Table("typed", sa.MetaData(), sa.Column("id", sa.Integer, primary_key=True)))

    def find(where):
        try:
            return found_by(orm, searches.knn(ZERO, where=where))
        except sa.exc.DBAPIError as error:
            raise dv.InputError(str(error)) from error

    for case in cases(5):
        check([connection], find, *case)


@pytest.mark.parametrize("operator", [*OPERATORS, "in"])
@pytest.mark.parametrize(
    ("columns", "value", "literal"),
    [
        *[(["smallint", "bigint", "real", "float8", "numeric(20, 2)"], n, str(n)) for n in (2, 2.0, 0.1, 2.504, 2**64)],
        *[
            (["date", "day", "timestamp", "timestamptz"], text, f"{kind} '{text}'")
            for kind, text in [
                ("date", "2024-01-01"),
                ("timestamp", "2024-01-01T00:00:00"),
                ("timestamp", "2024-01-01T12:00:00"),
                ("timestamp", "Jan 1 2024 12:00"),
                ("timestamptz", "2024-01-01T23:00:00.000Z"),
                ("timestamptz", "2024-01-01 16:00+05"),
                ("timestamptz", "2024-10-27T00:30:00Z"),
            ]
        ],
        (["time"], "12:00-11", "timetz '12:00-11'"),
    ],
    ids=str,
)
def test_json_values_are_never_cut(connection, index, columns, value, literal, operator):
    for column in columns:
        query = f'SELECT id FROM typed WHERE "{column}" {OPERATORS.get(operator, "=")} {literal} ORDER BY id'
        where = {column: {operator: [value] if operator == "in" else value}}
        assert in_sql(connection, where) == [key for (key,) in connection.execute(query)], where
        if isinstance(value, str):
            assert keys(index.knn(ZERO, where=where)) == in_sql(connection, where)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"real": pd.Series([0.1, 2], dtype="float32")}, [0, 1]),
        ({"date": pd.to_datetime(["2024-01-01 12:00", "2024-01-02 00:00"])}, [2]),
        ({"timestamptz": pd.Series(pd.to_datetime(["2024-01-01 11:00"], utc=True))}, [1]),
        ({"bigint": {"lt": 10**5000}}, [0, 1, 2, 3]),
        ({"integer": list(range(3, 100_010)), "text": ["abc", "{2}", "2"]}, [2, 3]),
        ({"integer[]": ["{2}", "{}"]}, [0, 2]),
        ({"jsonb": {"ne": {"a": [1]}}}, [0, 1, 2, 3]),
    ],
    ids=range(7),
)
def test_collections_and_large_values(index, where, expected):
    assert keys(index.knn(ZERO, where=where)) == expected


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ({"text": {"lt": 10}}, '"text" cannot compare text with'),
        ({"date": [20240101]}, '"date" cannot compare'),
        ({"date": pd.NaT}, "null"),
        ({"integer": {"eq::int; SELECT 1": 1}}, "cannot use"),
        ({"integer": {"eq::int::date": 1}}, "cannot use"),
    ],
    ids=str,
)
def test_a_refused_comparison_names_its_column(index, where, cause):
    with pytest.raises(dv.InputError, match=cause):
        index.knn(ZERO, where=where)


def test_keys_are_never_cut(connection, index, orm):
    connection.execute('CREATE TABLE days AS SELECT "date" AS day, id, code FROM typed')
    connection.execute("ALTER TABLE days ADD PRIMARY KEY (day), ALTER id SET NOT NULL, ADD UNIQUE (id, day)")
    days = dv.connect(connection).create_index("by_day", table="days", code="code")
    pairs = dv.connect(connection).create_index("by_both", table="days", code="code", key=["id", "day"])
    searches = SearchIndex("by_day", sa.Table("days", sa.MetaData(), sa.Column("day", sa.Date, primary_key=True)))
    noon, second = datetime(2024, 1, 1, 12), date(2024, 1, 2)

    for ids in ([noon, datetime(2024, 1, 2)], [noon.isoformat(), "2024-01-02"], np.array([noon, second], "M8[ns]")):
        assert keys(days.knn(ZERO, ids=ids)) == [second]
    assert keys(pairs.knn(ZERO, ids=[(1, noon), [2.0, second]])) == [(2, second)]
    assert keys(index.knn(ZERO, ids=[1.0, 1.5, Decimal(2), 2**40, np.float32(3)])) == [1, 2, 3]
    assert found_by(orm, searches.neighbors(datetime(2024, 1, 2))) == keys(days.neighbors(second))
    for key in (noon, noon.isoformat(), datetime(2024, 1, 1, tzinfo=UTC)):
        for search in (days, searches):
            with pytest.raises(dv.InputError, match="type is date"):
                search.neighbors(key)
            with pytest.raises(dv.InputError, match="type is date"):
                search.knn(ZERO, after=(key, 0))
