"""What holds for the schema of every kind of index."""

from dvcsh_pg.db.catalog import templates
from dvcsh_pg.db.catalog.definition import names_of

PUBLIC_FUNCTIONS = "{search, search_many, search_code, encode, neighbors, knn, within, duplicates, duplicate_groups}"
# What depends on a schema directly is what it holds, but for B-trees, row types and array types. The statistics
# belong to the table's owner, and have no privileges.
CONTENTS = """
    SELECT CASE d.classid
        WHEN 'pg_proc'::regclass THEN d.objid::regprocedure::text
        WHEN 'pg_class'::regclass THEN d.objid::regclass::text
        WHEN 'pg_type'::regclass THEN d.objid::regtype::text
        ELSE pg_describe_object(d.classid, d.objid, 0) END
    FROM pg_depend AS d
    WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = 'ix'::regnamespace
      AND d.classid <> 'pg_statistic_ext'::regclass
"""
UNCOMMENTED = """
    SELECT oid::regprocedure::text FROM pg_proc
    WHERE (pronamespace = 'dvcsh'::regnamespace OR pronamespace = 'ix'::regnamespace AND proname = ANY ($1::name[]))
      AND obj_description(oid, 'pg_proc') IS NULL
"""


def check_objects(db):
    """sql/index/objects.sql, which privileges and drop go by, finds all of index ix. Public functions have comments."""
    listed = [name for _, name, *_ in db.execute(templates.script("index/objects", **names_of("ix")))]
    differing = set(listed) ^ {name for (name,) in db.execute(CONTENTS)}
    assert not differing, f"Not in sql/index/objects.sql: {differing}"
    uncommented = db.execute(UNCOMMENTED, PUBLIC_FUNCTIONS)
    assert not uncommented, f"These have no COMMENT: {uncommented}"
