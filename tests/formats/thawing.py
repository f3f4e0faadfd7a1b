"""Loads the frozen kinds of index, and describes a schema so that two can be compared."""

import json
import lzma
from functools import cache

import psycopg

from .kinds import HERE

_SHAPE = """
WITH own AS (SELECT oid FROM pg_namespace WHERE nspname = $1)
SELECT concat_ws(' ', c.relname, c.relkind, c.relpersistence, c.reloptions, c.relrowsecurity, c.relreplident,
    NULLIF(c.relacl, acldefault(CASE c.relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", c.relowner)), c.relowner,
    a.attnum, a.attname, format_type(a.atttypid, a.atttypmod), a.attnotnull, a.attstorage, a.attcollation,
    pg_get_expr(d.adbin, c.oid), pg_get_indexdef(c.oid), pg_get_viewdef(c.oid), obj_description(c.oid, 'pg_class'),
    (SELECT f.ftoptions FROM pg_foreign_table AS f WHERE f.ftrelid = c.oid),
    (SELECT (s.seqmin, s.seqstart) FROM pg_sequence AS s WHERE s.seqrelid = c.oid))
FROM pg_class AS c JOIN own ON own.oid = c.relnamespace
LEFT JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attnum > 0
LEFT JOIN pg_attrdef AS d ON (d.adrelid, d.adnum) = (c.oid, a.attnum)
UNION ALL SELECT concat(conname, pg_get_constraintdef(oid)) FROM pg_constraint WHERE connamespace = (TABLE own)
UNION ALL SELECT concat(CASE proname WHEN 'definition' THEN proname ELSE pg_get_functiondef(oid) END, proowner, proacl,
    obj_description(oid, 'pg_proc')) FROM pg_proc WHERE pronamespace = (TABLE own)
UNION ALL SELECT concat(typname, typbasetype, typacl) FROM pg_type WHERE typnamespace = (TABLE own)
UNION ALL SELECT pg_get_statisticsobjdef(oid) FROM pg_statistic_ext WHERE stxnamespace = (TABLE own)
UNION ALL SELECT concat(tablename, policyname, qual) FROM pg_policies WHERE schemaname = $1
UNION ALL SELECT concat(pg_get_triggerdef(oid), tgenabled) FROM pg_trigger
WHERE tgfoid IN (SELECT oid FROM pg_proc WHERE pronamespace = quote_ident($1)::regnamespace)"""


@cache
def frozen():
    return json.loads(lzma.decompress((HERE / "kinds-1.json.xz").read_bytes()))


def restore(dsn, dump):
    # A dump changes its session's settings.
    with psycopg.connect(dsn) as connection:
        connection.execute(dump)


def shape(db, name="ix"):
    """All of an index's DDL, but for the text of its definition."""
    return {line for (line,) in db.execute(_SHAPE, name)}
