-- Making and removing schemas.

-- name: lock_shared
SELECT pg_advisory_xact_lock(hashtextextended('dvcsh_pg shared schema', 0))

-- name: create_shared
CREATE SCHEMA dvcsh

-- name: shared
-- Whether the shared schema exists, whether its functions do, and whether the caller may make what is missing.
SELECT n.oid IS NOT NULL, EXISTS (SELECT FROM pg_proc AS p WHERE p.pronamespace = n.oid AND p.proname = 'weighted_hamming'),
    coalesce(has_schema_privilege(n.oid, 'CREATE'), has_database_privilege(current_database(), 'CREATE'))
FROM (SELECT) AS once LEFT JOIN pg_namespace AS n ON n.nspname = 'dvcsh'

-- name: drop_shared
DROP EXTENSION IF EXISTS dvcsh;
DROP FUNCTION IF EXISTS dvcsh.weighted_hamming(varbit, varbit, float8[]), dvcsh.hamming(varbit, varbit)

-- name: may_drop
-- A schema that an administrator made for a role that could not make it again stays.
SELECT pg_has_role(n.nspowner, 'USAGE') AND has_database_privilege(current_database(), 'CREATE')
FROM pg_namespace AS n WHERE n.nspname = $1

-- name: owned_table
-- The table that has trigger $1, if the caller owns it.
SELECT c.oid::regclass::text FROM pg_trigger AS t JOIN pg_class AS c ON c.oid = t.tgrelid
WHERE t.tgname = $1 AND pg_has_role(c.relowner, 'USAGE')

-- name: drop_policies
DROP POLICY IF EXISTS readable_rows ON ix.codes_x;
DROP POLICY IF EXISTS readable_rows ON ix.pending_x;
DROP POLICY IF EXISTS readable_rows ON ix.units_x;
DROP POLICY IF EXISTS readable_rows ON ix.centres_x;
DROP POLICY IF EXISTS readable_rows ON ix.space_units;

-- name: drop_codes_view
DROP VIEW IF EXISTS ix.codes

-- name: lock_table
-- Writers lock the user's table before ours, and so must we.
SELECT FROM ix.source() WHERE false

-- name: lock_index
LOCK TABLE ix.generations IN SHARE ROW EXCLUSIVE MODE

-- name: uses_pgvector
SELECT to_regtype({{ "floats" | own_name }}) IS NOT NULL

-- name: pgvector_in_use
-- Whether the index's functions call pgvector, or NULL if they were dropped with it; and whether it is installed.
SELECT (SELECT prorettype = 'float8'::regtype FROM pg_proc WHERE oid = to_regprocedure({{ "hamming(varbit, varbit)" | own_name }})),
    EXISTS (SELECT FROM pg_extension WHERE extname = 'vector')

-- name: forget_emptied_models
-- A model that lost its weights with pgvector must not look whole once their column is back.
WITH emptied AS (SELECT slot FROM ix.generations WHERE encodes_in_sql),
    a AS (DELETE FROM ix.units_a WHERE 'a' IN (TABLE emptied))
DELETE FROM ix.units_b WHERE 'b' IN (TABLE emptied)

-- name: codes_width
SELECT a.atttypmod FROM pg_attribute AS a WHERE a.attrelid = to_regclass({{ "codes" | own_name }}) AND a.attname = 'code'

-- name: may_create
SELECT has_schema_privilege({{ name | literal }}, 'CREATE')

-- name: isolation
SELECT current_setting('transaction_isolation')

-- name: current_schema
SELECT current_schema()

-- name: current_user
SELECT current_user

-- name: grant_usage
GRANT USAGE ON SCHEMA {{ schema }} TO {{ role | ident }}

-- name: revoke_usage
REVOKE USAGE ON SCHEMA {{ schema }} FROM {{ role | ident }}

-- name: usage
-- Whether role $1 may use schema $2, and whether the caller may grant that.
SELECT has_schema_privilege($1::name, $2::text, 'USAGE'), has_schema_privilege($2::text, 'USAGE WITH GRANT OPTION')

-- name: lacks_triggers
SELECT count(*) < 4 FROM pg_trigger AS t WHERE t.tgrelid = ix.source_table() AND starts_with(t.tgname, '{{ trigger }}')

-- name: replicated
-- The tables of the index that a publication sends, and a subscription that fills one of them.
WITH ours AS (SELECT o.name FROM ({% include "index/objects.sql" %}) AS o WHERE o.kind = 'TABLE')
SELECT (
        SELECT string_agg(ours.name, ', ') FROM ours JOIN pg_class AS c ON c.oid::regclass::text = ours.name
        WHERE c.relnamespace = {{ name | quoted | literal }}::regnamespace
          AND c.relname IN (SELECT t.tablename FROM pg_publication_tables AS t WHERE t.schemaname = {{ name | literal }})), (
        SELECT min(s.subname::text) FROM pg_subscription_rel AS r JOIN pg_subscription AS s ON s.oid = r.srsubid
        JOIN ours ON ours.name = r.srrelid::regclass::text WHERE s.subenabled)
