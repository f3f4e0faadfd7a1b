"""A condition that is tested on a copy matches what PostgreSQL's own comparison matches."""

import psycopg
import pytest
from filter_cases import COLUMNS, ZERO, cases, check, create_table

import dvcsh_pg as dv

SCOPES = ["smallint", "bigint", "real", "numeric(20, 2)", "day", "timestamptz", "char(3)", "varchar(3)", "uuid", "mood"]


@pytest.fixture(scope="module")
def connection(cluster):
    with cluster.fresh_dsn(False) as dsn, psycopg.connect(dsn, autocommit=True) as connection:
        create_table(connection)
        yield connection


def compare(connection, columns, **copying):
    index = dv.connect(connection).create_index("ix", table="typed", code="code", **copying)
    try:
        for column in columns:
            operator = "has" if "[]" in column else "eq" if "scope" in copying else "ge"
            for case in [*((column, operator, [value]) for value in COLUMNS[column][1]), *cases(25, [column])]:
                check([connection], lambda where: [hit.id for hit in index.knn(ZERO, where=where)], *case)
    finally:
        index.drop()


@pytest.mark.parametrize("half", [0, 1])
@pytest.mark.partly_long(runs=1)
def test_included_columns(connection, half):
    compare(connection, list(COLUMNS)[half::2], include=list(COLUMNS)[half::2])


@pytest.mark.parametrize("column", SCOPES)
@pytest.mark.partly_long(runs=2)
def test_a_scope(connection, column):
    compare(connection, [column], scope=column)
