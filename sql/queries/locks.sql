-- Finding out who has to be waited for.

-- name: writers
-- Other transactions that have written to table $1; with $2, only prepared ones, which have no process.
SELECT DISTINCT l.virtualtransaction, l.pid FROM pg_locks AS l
WHERE l.pid IS DISTINCT FROM pg_backend_pid() AND l.granted AND l.mode = 'RowExclusiveLock' AND (l.pid IS NULL OR NOT $2)
  AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND l.relation IN (
    WITH RECURSIVE tree (relation) AS (
        SELECT $1::oid UNION ALL SELECT i.inhrelid FROM tree JOIN pg_inherits AS i ON i.inhparent = tree.relation)
    SELECT relation FROM tree)

-- name: snapshots
-- Other transactions here with a snapshot; if $1 is given, one that may not see that transaction. Autovacuum has no user.
SELECT l.virtualtransaction, l.pid FROM pg_locks AS l JOIN pg_stat_activity AS a ON a.pid = l.pid
WHERE l.pid <> pg_backend_pid() AND l.granted AND l.locktype = 'virtualxid' AND a.datname = current_database()
  AND a.usesysid IS NOT NULL AND a.backend_xmin IS NOT NULL AND coalesce(age(a.backend_xmin) >= age($1::xid), true)

-- name: outwait_autovacuum
-- Autovacuum gives way only to a wait that is longer than deadlock_timeout.
SELECT set_config('lock_timeout', (2 * setting::bigint)::text, true) FROM pg_settings WHERE name = 'deadlock_timeout'

-- name: lock_build
SELECT CASE WHEN $2 THEN pg_try_advisory_lock(build.key) ELSE pg_try_advisory_xact_lock(build.key) END
FROM hashtextextended('dvcsh_pg build ' || $1, 0) AS build (key)

-- name: unlock_build
SELECT pg_advisory_unlock(hashtextextended('dvcsh_pg build ' || $1, 0))
