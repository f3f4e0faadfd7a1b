"""Columns of many types, values of many types, and PostgreSQL's own comparison of the two."""

import json
import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from ipaddress import ip_address
from uuid import UUID

import numpy as np
import pandas as pd
import psycopg
import pytest
from psycopg.types.json import Jsonb

import dvcsh_pg as dv

ZERO = "0" * 8
ZONE = "Europe/Oslo"  # its clocks went from 02:00 to 03:00 on 31 March 2024, and back on 27 October
EAST = timezone(timedelta(hours=5))
OPERATORS = {"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

NUMBERS = [0, 2, -3, 40_000, 2**53 + 1, 2**63, -(10**30), 2.0, 0.1, 2.5, 2.0**53, 1e300, float("inf"), "2", "2.5"]
NUMBERS += [Decimal(text) for text in ("0.1", "2.00", "2.504", "0.10000000000000000001")]
NUMBERS += [np.int16(2), np.uint64(2**64 - 1), np.float32(0.1), np.float64(0.1), np.float16(2.5)]
MOMENTS = [date(2024, 1, 1), date(2024, 1, 2), "2024-01-02", datetime(2024, 1, 1), datetime(2024, 1, 1, 12)]
MOMENTS += [datetime(2024, 1, 1, 12, 0, 0, 400_000), datetime(2024, 3, 31, 2, 30), pd.Timestamp("2024-01-01 12:00")]
MOMENTS += [datetime(2024, *parts, tzinfo=UTC) for parts in ((1, 1, 11), (1, 1, 23), (3, 31, 1, 30), (10, 27, 0, 30))]
MOMENTS += [
    pd.Timestamp("2024-01-01 16:00", tz=EAST),
    np.datetime64("2024-01-01T12", "ns"),
    np.datetime64("2024-01-02"),
]
TIMES = [time(12), time(12, 0, 0, 1), time(16, tzinfo=EAST), "12:00", timedelta(hours=12), timedelta(hours=-1)]
TIMES += [timedelta(days=30), pd.Timedelta("12h"), np.timedelta64(12, "h")]
TEXTS = ["a", "a ", "abc", "abcd", "", "NULL", 'a"{,}\\', "2"]
OTHERS = [True, np.False_, "true", UUID(int=2), str(UUID(int=2)), b"a", bytearray(b"\0"), ip_address("10.0.0.1")]
MOODS = ["sad", "calm", "glad"]
DOCUMENTS = [2, 2.0, 0.1, "2", "a", True, Decimal("0.1")]
EVERYTHING = NUMBERS + MOMENTS + TIMES + TEXTS + OTHERS

_STAMPS = ["2024-01-01", "2024-01-01 12:00", "2024-03-31 02:30", "2024-10-27 02:30"]
_FRACTIONS = ["0.1", "2", "2.5", "9007199254740993"]
_DAYS = ["2023-12-31", "2024-01-01", "2024-01-02", "2024-03-31"]
# Each type's four rows, and the values that suit it.
COLUMNS = {
    "smallint": ([-3, 0, 2, 3], NUMBERS),
    "integer": ([-3, 2, 3, 40_000], NUMBERS),
    "bigint": ([2, 2**53, 2**53 + 1, 2**63 - 1], NUMBERS),
    **dict.fromkeys(["real", "float8", "numeric", "numeric(20, 2)"], (_FRACTIONS, NUMBERS)),
    **dict.fromkeys(["date", "day"], (_DAYS, MOMENTS)),
    **dict.fromkeys(["timestamp", "timestamp(0)", "timestamptz"], (_STAMPS, MOMENTS)),
    "time": (["00:00", "11:00", "12:00", "16:00"], TIMES),
    "interval": (["-1 hour", "12 hours", "1 month", "1 day"], TIMES),
    **dict.fromkeys(["text", "varchar(3)", "char(3)"], (["a", "a ", "abc", "2"], TEXTS)),
    "boolean": ([True, False, True, None], OTHERS),
    "uuid": ([UUID(int=number) for number in range(4)], OTHERS),
    "bytea": (["a", "\\x00", "true", ""], OTHERS),
    "inet": (["10.0.0.1", "10.0.0.1/8", "10.0.0.2", "::1"], OTHERS),
    "mood": ([*MOODS, None], MOODS),
    "jsonb": (["2", '"2"', "0.1", "true"], DOCUMENTS),
    "mood[]": (["{sad}", "{sad,calm}", "{}", None], MOODS),
    "integer[]": (["{2}", "{0,3}", "{}", "{40000,NULL}"], NUMBERS),
    "real[]": (["{0.1}", "{2,2.5}", "{}", None], NUMBERS),
    "day[]": (["{2024-01-01}", "{2024-01-02}", "{}", None], MOMENTS),
    "varchar(3)[]": (["{a}", "{abc,2}", '{""}', "{NULL}"], TEXTS),
}


def create_table(connection, rows=range(4)):
    """The table `typed`, whose columns are named after their types."""
    connection.execute(f"SET TimeZone = '{ZONE}'")
    connection.execute("CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad'); CREATE DOMAIN day AS date")
    columns = ", ".join(f'"{name}" {name}' for name in COLUMNS)
    connection.execute(f"CREATE TABLE typed (id integer PRIMARY KEY, code bit(8), {columns})")
    for row in rows:
        texts = [None if stored[row] is None else str(stored[row]) for stored, _ in COLUMNS.values()]
        connection.execute(f"INSERT INTO typed VALUES (%s, %s{', %s' * len(texts)})", [row, ZERO, *texts])


def cases(count, columns=COLUMNS):
    """`count` seeded (column, operator, values) for each column. One value in ten is of any type."""
    rng = random.Random(0)
    for column in columns:
        for _ in range(count):
            operator = "has" if column.endswith("[]") else rng.choice([*OPERATORS, "in", "in"])
            pool = EVERYTHING if column != "jsonb" and rng.random() < 0.1 else COLUMNS[column][1]
            yield column, operator, rng.choices(pool, k=3 if operator == "in" else 1)


def parameter(column, value):
    if column == "jsonb":
        return Jsonb(value, lambda value: json.dumps(value, default=float))
    if isinstance(value, np.datetime64 | np.timedelta64):  # which psycopg does not take
        return value.astype(f"{value.dtype.kind}8[us]").item()
    return value


def check(connections, find, column, operator, values):
    """`find(where)` gives the keys that PostgreSQL's comparison gives on `connections`, or both refuse."""
    where = {column: {operator: values if operator == "in" else values[0]}}
    one = f'%s = ANY ("{column}")' if operator == "has" else f'"{column}" {OPERATORS.get(operator, "=")} %s'
    query = f"SELECT id FROM typed WHERE {' OR '.join([one] * len(values))}"
    parameters = [parameter(column, value) for value in values]
    try:
        expected = sorted(key for connection in connections for (key,) in connection.execute(query, parameters))
    except (psycopg.ProgrammingError, psycopg.DataError):
        with pytest.raises(dv.InputError):
            print(where, find(where))
    else:
        assert find(where) == expected, where
