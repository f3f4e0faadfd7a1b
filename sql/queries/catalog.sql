{# What Python asks the system catalogs. #}

{# $1 and $2 list the schemas and names that the user's text can mean. A NULL schema is the search path. #}
{% macro find_table() %}
SELECT c.oid, n.nspname, c.relname, c.relkind::text, c.relpersistence::text, pg_has_role(c.relowner, 'USAGE'),
    c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)
FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS wanted (schema, name, place)
JOIN pg_class AS c ON c.relname = wanted.name::name AND c.relname::text = wanted.name
JOIN pg_namespace AS n ON n.oid = c.relnamespace
WHERE coalesce(n.nspname::text = wanted.schema, pg_table_is_visible(c.oid))
ORDER BY wanted.place LIMIT 1
{% endmacro %}

{# The columns of table $1, with domains resolved to their base types. #}
{% macro columns() %}
WITH RECURSIVE typed AS (
    SELECT a.attnum, a.atttypid AS type, a.atttypmod AS modifier
    FROM pg_attribute AS a WHERE a.attrelid = $1::oid AND a.attnum > 0 AND NOT a.attisdropped
    UNION ALL
    SELECT typed.attnum, t.typbasetype, t.typtypmod FROM typed JOIN pg_type AS t ON t.oid = typed.type AND t.typtype = 'd'
)
SELECT a.attname, a.attnum, n.nspname, t.typname, format_type(a.atttypid, a.atttypmod), typed.modifier,
    t.typcategory::text, a.attnotnull, a.atthasdef OR a.attidentity <> '', NULLIF(t.typsend, 0)::regproc::text
FROM typed
JOIN pg_attribute AS a ON a.attrelid = $1::oid AND a.attnum = typed.attnum
JOIN pg_type AS t ON t.oid = typed.type AND t.typtype <> 'd'
JOIN pg_namespace AS n ON n.oid = t.typnamespace
ORDER BY a.attnum
{% endmacro %}

{# The unique indexes of table $1 that hold for every row at every moment, the primary key first. Each is a list of
   [column, schema of its operators, collation], and whether it is WITHOUT OVERLAPS. #}
{% macro unique_keys() %}
SELECT jsonb_agg(jsonb_build_array(a.attname, operators.nspname, (
        SELECT ARRAY[n.nspname, c.collname] FROM pg_collation AS c JOIN pg_namespace AS n ON n.oid = c.collnamespace
        WHERE c.oid = i.indcollation[place])) ORDER BY place), i.indisexclusion
FROM pg_index AS i
CROSS JOIN generate_series(0, i.indnkeyatts - 1) AS place
JOIN pg_attribute AS a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[place]
JOIN pg_opclass AS class ON class.oid = i.indclass[place]
JOIN pg_namespace AS operators ON operators.oid = class.opcnamespace
WHERE i.indrelid = $1::oid AND i.indisunique AND i.indimmediate AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
GROUP BY i.indexrelid, i.indisprimary, i.indnkeyatts, i.indisexclusion
HAVING bool_and(a.attnotnull)
ORDER BY i.indisprimary DESC, i.indnkeyatts, i.indexrelid
{% endmacro %}

{# pgvector's schema, and whether it has the functions of version 0.7, which encoding needs. Vendors number their
   builds as they like, so the version itself is not read. #}
{% macro pgvector() %}
SELECT n.nspname, ARRAY(SELECT p.proname FROM pg_proc AS p WHERE p.pronamespace = n.oid AND p.proname = ANY (needed)) @> needed
FROM pg_extension AS e JOIN pg_namespace AS n ON n.oid = e.extnamespace,
    CAST('{binary_quantize, hamming_distance, l2_normalize, vector_concat}' AS name[]) AS needed
WHERE e.extname = 'vector' AND has_schema_privilege(n.oid, 'USAGE')
{% endmacro %}

{# Schema $1, or all: name, owner, whether it is an index, and whether the caller may search and maintain it. #}
{% macro schemas() %}
SELECT n.nspname, pg_get_userbyid(n.nspowner),
    EXISTS (SELECT FROM pg_class AS c WHERE c.relnamespace = n.oid AND c.relname = 'generations')
        AND EXISTS (SELECT FROM pg_proc AS p WHERE p.pronamespace = n.oid AND p.proname = 'current_generation'),
    has_schema_privilege(n.oid, 'USAGE'), pg_has_role(n.nspowner, 'USAGE')
FROM pg_namespace AS n WHERE coalesce(n.nspname::text = $1::text, true) ORDER BY 1
{% endmacro %}

{# The indexes on table $1 that the caller may maintain. #}
{% macro own_indexes() %}
SELECT DISTINCT n.nspname
FROM pg_trigger AS t JOIN pg_proc AS p ON p.oid = t.tgfoid JOIN pg_namespace AS n ON n.oid = p.pronamespace
WHERE t.tgrelid = $1::oid AND t.tgname ~ '^dvcsh_' AND p.proname = 'on_write' AND pg_has_role(n.nspowner, 'USAGE')
{% endmacro %}

{# Other transactions that have written to table $1. A prepared one has no process. #}
{% macro writers() %}
SELECT DISTINCT l.virtualtransaction, l.pid FROM pg_locks AS l
WHERE l.pid IS DISTINCT FROM pg_backend_pid() AND l.granted AND l.mode = 'RowExclusiveLock'
  AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND l.relation IN (
    WITH RECURSIVE tree (relation) AS (
        SELECT $1::oid UNION ALL SELECT i.inhrelid FROM tree JOIN pg_inherits AS i ON i.inhparent = tree.relation)
    SELECT relation FROM tree)
{% endmacro %}

{# Other transactions here with a snapshot; if $1 is given, one that may not see that transaction. Autovacuum has
   no user. #}
{% macro snapshots() %}
SELECT l.virtualtransaction, l.pid FROM pg_locks AS l JOIN pg_stat_activity AS a ON a.pid = l.pid
WHERE l.pid <> pg_backend_pid() AND l.granted AND l.locktype = 'virtualxid' AND a.datname = current_database()
  AND a.usesysid IS NOT NULL AND a.backend_xmin IS NOT NULL AND coalesce(age(a.backend_xmin) >= age($1::xid), true)
{% endmacro %}

{# Whether row-level security can hide a row of `table` from the caller: not if a policy plainly shows them all. #}
{% macro hides_rows(table) %}
SELECT row_security_active({{ table }}) AND (
    SELECT bool_or(p.polpermissive AND shown.all_rows) AND bool_and(p.polpermissive OR shown.all_rows)
    FROM pg_policy AS p, LATERAL (SELECT pg_get_expr(p.polqual, p.polrelid) = 'true') AS shown (all_rows)
    WHERE p.polrelid = {{ table }} AND p.polcmd IN ('r', '*')
      AND EXISTS (SELECT FROM unnest(p.polroles) AS role WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END)
) IS NOT TRUE
{% endmacro %}
