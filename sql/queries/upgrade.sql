-- What an upgrade has to know of an index, whatever its format.

-- name: has_format_1_settings
SELECT to_regclass($1 || '.settings') IS NOT NULL

-- name: is_subscribed
SELECT EXISTS (
    SELECT FROM pg_subscription_rel AS r JOIN pg_class AS c ON c.oid = r.srrelid
    WHERE c.relnamespace = $1::regnamespace AND c.relname = 'generations')

-- name: vacuumed_tables
-- The tables on which autovacuum may hold up the migration of index $1, whose triggers begin with $2.
SELECT string_agg(c.oid::regclass::text, ', ') FROM pg_class AS c
WHERE pg_has_role(c.relowner, 'USAGE') AND (
    c.relnamespace = $1::regnamespace AND c.relkind = 'r' AND c.relname ~ '^(codes|pending)_'
    OR c.oid IN (SELECT t.tgrelid FROM pg_trigger AS t WHERE t.tgname = $2 || '_truncate'))

-- name: has_orphans
SELECT EXISTS ({{ orphans }})
