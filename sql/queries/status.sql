-- What `status` counts.

-- name: codes
-- The codes that are not queued, and the keys that are.
SELECT (SELECT count(*) FROM ix.codes_x AS c WHERE NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, c.id))),
    (SELECT count(DISTINCT p.id) FROM ix.pending_x AS p)

-- name: objects
-- The index's bytes, the states of its triggers, the reason for a lapse, and the table's owner.
SELECT (
        SELECT sum(pg_total_relation_size(o.name::regclass))::bigint FROM ({% include "index/objects.sql" %}) AS o
        WHERE o.kind = 'TABLE'),
    ARRAY(SELECT t.tgenabled::text FROM pg_trigger AS t WHERE t.tgfoid = to_regproc({{ (name | quoted ~ ".on_write") | literal }})),
    (SELECT min(reason) FROM ix.lapses), pg_get_userbyid(c.relowner)
FROM pg_class AS c WHERE c.oid = ix.source_table()

-- name: may_read
SELECT bool_and(has_column_privilege(ix.source_table(), used, 'SELECT'))
FROM unnest((ix.columns_of('key_of') || ix.columns_of('value_of'))::text[]) AS used

-- name: owner_may_add_partitions
-- A new partition copies the triggers, which needs the right to their function.
SELECT c.relkind <> 'p' OR has_function_privilege(c.relowner, to_regproc({{ (name | quoted ~ ".on_write") | literal }}), 'EXECUTE') IS NOT FALSE
FROM pg_class AS c WHERE c.oid = ix.source_table()

-- name: usual_width
SELECT ix.usual_width()

-- name: count
SELECT count(*) FROM ({{ rows }}) AS counted

-- name: uncoded_counts
SELECT count(*) FILTER (WHERE t.usable), count(*) FILTER (WHERE NOT t.usable) FROM ({{ uncoded }}) AS t

-- name: refused
-- The first $2 rows that can have no code: each as a Reader takes it, and then its key's columns.
SELECT concat(t.id), {{ index.sent("t.value") }}, {{ index.key.fields("t.id") }} FROM ({{ uncoded }}) AS t
WHERE NOT t.usable ORDER BY {{ by_key("t.id") }} LIMIT $2
