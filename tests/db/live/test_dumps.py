"""pg_dump and pg_restore."""

import pytest
from live_table import VECTOR, Items, check, vector
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import dvcsh_pg as dv

SHAPE = """
SELECT regexp_replace(line, '_[0-9]{3,}', '_N', 'g') FROM (
    SELECT concat_ws(' ', c.relname, c.relkind, c.reloptions, c.relrowsecurity, c.relreplident,
        NULLIF(c.relacl, acldefault(CASE c.relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", c.relowner)), a.attnum,
        a.attname, format_type(a.atttypid, a.atttypmod), a.attnotnull, a.attstorage, pg_get_indexdef(c.oid))
    FROM pg_class AS c JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attnum > 0
    WHERE c.relnamespace = 'ix'::regnamespace
    UNION ALL SELECT concat(pg_get_constraintdef(oid)) FROM pg_constraint WHERE connamespace = 'ix'::regnamespace
    UNION ALL SELECT concat(oid::regprocedure, pg_get_function_result(oid), prosecdef, proconfig, proacl)
    FROM pg_proc WHERE pronamespace = 'ix'::regnamespace
    UNION ALL SELECT concat(tablename, qual) FROM pg_policies WHERE schemaname = 'ix'
    UNION ALL SELECT concat(pg_get_triggerdef(oid), tgenabled) FROM pg_trigger
) AS shape (line) ORDER BY 1"""


@pytest.mark.parametrize("parallel", [False, True], ids=["script", "parallel"])
@pytest.mark.partly_long(runs=1)
def test_a_restored_index_answers_and_follows(db, cluster, dsn, superuser_dsn, make_role, run, tmp_path, parallel):
    items = Items(db, create="CREATE TABLE items (gone int, id int PRIMARY KEY, v real[], tenant text NOT NULL)")
    db.execute("CREATE UNIQUE INDEX ON items (tenant, id)")
    index, pairs = items.index(), items.index("pairs", key=["tenant", "id"], queue=True)
    name, _ = make_role()
    index.grant(name)
    db.execute("ALTER TABLE items DROP gone; ALTER TABLE items RENAME tenant TO shop")
    db.execute(f"UPDATE items SET v = {VECTOR} WHERE id < 5")
    with cluster.database("template0") as database:
        target = make_conninfo(superuser_dsn, dbname=database)
        if parallel:
            run("pg_dump", "-Fd", "-j2", "--no-sync", "-f", tmp_path / "dump", superuser_dsn)
            run("pg_restore", "-j4", "--exit-on-error", "-d", target, tmp_path / "dump")
        else:
            run("pg_dump", "--no-sync", "-f", tmp_path / "dump", dsn)
            run("psql", "-Xq", "-vON_ERROR_STOP=1", "-o/dev/null", "-f", tmp_path / "dump", target)
        with dv.connect(make_conninfo(target, **{**conninfo_to_dict(dsn), "dbname": database})) as restored:
            for original in (index, pairs):
                copy = restored.index(original.name)
                assert copy.search(vector(1), where={"shop": "t1"}) == original.search(vector(1), where={"shop": "t1"})
            assert restored.execute(SHAPE) == db.execute(SHAPE)
            restored.execute(f"UPDATE items SET v = {VECTOR} WHERE id > 50; DELETE FROM items WHERE id = 1")
            check(restored, copy, "SELECT (shop, id)::text, v FROM items", "pairs")
            check(restored, restored.index("ix"))
            copy.rebuild()
