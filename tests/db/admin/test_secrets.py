"""What a tenant and pg_read_all_data can get out of each table, view and function of an index."""

import re

import psycopg
import pytest
from live_table import VECTOR, Items, model, vector

ROWS = 137
RELATIONS = (
    "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'ix'::regnamespace AND relkind IN ('r', 'v', 'S')"
)
FUNCTIONS = """
SELECT proname, proargtypes::regtype[]::text[] FROM pg_proc
WHERE pronamespace = 'ix'::regnamespace AND has_function_privilege(oid, 'EXECUTE')"""
ARGUMENTS = {
    "text": "'hidden-1'",
    "text[]": "'{hidden-1, own-3}'",
    "integer": "24",
    "bigint": "500",
    "double precision": "500",
    "boolean": "true",
    "bit varying": "0::bit(24)",
    "real[]": f"ARRAY{vector(1)}",
    "ix.generations": "ix.current_generation()",
}


def argument(kind):
    return f"({ARGUMENTS.get(kind, 'NULL')})::{kind}"


def readable(connection, queries):
    """All that the queries give, as text. One that fails gives nothing."""
    texts = []
    for query in queries:
        try:
            texts += [text or "" for (text,) in connection.execute(f"SELECT t::text FROM ({query}) AS t")]
        except psycopg.Error:
            continue
    return "\n".join(texts)


@pytest.fixture
def secured(db):
    Items(db, ROWS, "CREATE TABLE items (id text PRIMARY KEY, v real[], tenant text)")
    db.execute("UPDATE items SET id = CASE tenant WHEN 't0' THEN 'own-' ELSE 'hidden-' END || id")
    db.execute("ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON items USING (tenant = 't0')")


def test_no_hidden_key_and_no_row_count(db, secured, make_role, session, superuser_dsn):
    index = db.create_index("ix", table="items", vector="v", model=model())
    db.execute(f"INSERT INTO items VALUES ('hidden-refused', '{{1}}', 't1'), ('hidden-new', {VECTOR}, 't1')")
    assert index.status().refused + index.status().pending
    (tenant, tenants_dsn), (auditor, auditors_dsn) = make_role(), make_role()
    db.execute(f"GRANT SELECT ON items TO {tenant}")
    index.grant(tenant)
    session(to=superuser_dsn).execute(f"GRANT pg_read_all_data TO {auditor}")
    tables = [f"SELECT * FROM {name}" for (name,) in db.execute(RELATIONS)]
    tables.append("SELECT histogram_bounds::text, most_common_vals::text FROM pg_stats WHERE schemaname = 'ix'")
    assert re.search(rf": {ROWS}\b", readable(session(), tables))
    for dsn, finds_own in ((tenants_dsn, True), (auditors_dsn, False)):
        connection = session(to=dsn)
        functions = connection.execute(FUNCTIONS).fetchall()
        calls = [
            f"SELECT ix.{name}({', '.join(map(argument, kinds))})"
            for name, kinds in functions
            if name != "listed_ids"  # it gives its argument back
        ]
        stored, computed = readable(connection, tables), readable(connection, calls)
        assert "hidden" not in stored and "hidden" not in computed.replace("hidden-1", "")
        assert not re.search(rf"[(,: ]{ROWS}[,)}}]", stored)
        assert ("own-3" in stored, "own-6" in computed, bool(functions)) == (finds_own,) * 3


@pytest.mark.no_pgvector
def test_a_model_that_keeps_rows_is_hidden_from_pg_read_all_data(db, secured, make_role, session, superuser_dsn):
    db.create_index("ix", table="items", vector="v", labels="tenant", model="sdh", n_bits=8)
    name, dsn = make_role()
    session(to=superuser_dsn).execute(f"GRANT pg_read_all_data TO {name}")
    units = ["SELECT * FROM ix.units_a", "SELECT * FROM pg_stats WHERE schemaname = 'ix' AND tablename = 'units_a'"]
    assert readable(session(), units) and not readable(session(to=dsn), units)
