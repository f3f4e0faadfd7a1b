-- Comparing an index with its table.

-- name: health
-- Why the codes must not be searched, or NULL, and whether the table is as it was at the last check.
SELECT ix.fault((SELECT g FROM ix.generations AS g WHERE g.state = 'current')), EXISTS (SELECT FROM ix.intact), ix.is_mirror()

-- name: is_mirror
SELECT ix.is_mirror()

-- name: observe
-- The state of the table, as `generations` records it for the codes in slot $1, and the lapses so far.
SELECT jsonb_build_object(
        'files', ix.files($1), 'key_index', ix.key_index(), 'expression_id', e.id, 'expression_digest', e.digest,
        'rows_can_vanish', c.relkind = 'p' OR c.relpersistence = 'u')::text,
    ARRAY(SELECT writer FROM ix.lapses)
FROM ix.expression() AS e, pg_class AS c WHERE c.oid = ix.source_table()

-- name: record
-- A dump takes the sequence's value later than the rows, so after a restore it may be ahead of them.
UPDATE ix.generations AS g SET (files, key_index, expression_id, expression_digest, rows_can_vanish) = (
    SELECT files, key_index, expression_id, expression_digest, rows_can_vanish FROM jsonb_populate_record(g, $2::jsonb)),
    builds = greatest(g.builds, (SELECT b.last_value FROM ix.builds AS b))
WHERE g.generation IN (SELECT generation FROM ix.generations WHERE generation = $1 FOR NO KEY UPDATE SKIP LOCKED)

-- name: add_lapse
INSERT INTO ix.lapses (reason) VALUES ($1) ON CONFLICT DO NOTHING RETURNING writer

-- name: clear_lapses
-- Generation $1 has made up for the lapses $2. An unfinished build may not have.
DELETE FROM ix.lapses
WHERE writer = ANY ($2) AND NOT EXISTS (SELECT FROM ix.generations WHERE generation <> $1 AND state <> 'retired')

-- name: with_codes
-- Each row of `relation` that is not queued, beside its place and its code, and whether its copies differ from it.
(
    SELECT t.id, t.value, (
        SELECT concat_ws(' ', {{ columns | join(", ") }}, c.code) FROM ix.codes_x AS c
        WHERE ix.same_key(c.id, {{ index.key_again("t.id") }})) AS stored,
        {% if index.copies %}
        EXISTS (
            SELECT FROM ix.codes_x AS c, ix.copied_rows() AS fresh
            WHERE ix.same_key(c.id, {{ index.key_again("t.id") }}) AND ix.same_row(fresh.id, {{ index.key_again("t.id") }})
              AND ROW(c.{{ index.copy_columns | join(", c.") }})::text <> fresh.copies::text OFFSET 0) AS miscopied
        {% else %}
        false AS miscopied
        {% endif %}
    FROM {{ relation }} AS t
    WHERE NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, {{ index.key_again("t.id") }}) OFFSET 0)
)

-- name: orphans
-- Keys that have a code, but no row or no value.
SELECT c.id FROM ix.codes_x AS c
WHERE NOT EXISTS (SELECT FROM ix.source() AS t WHERE ix.same_row(t.id, c.id) AND t.value IS NOT NULL)
  AND NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, c.id))

-- name: uncoded
-- Rows with a value but no code, and whether they could have one among values of width $1. OFFSET 0 keeps the other
-- rows' values unread.
SELECT t.id, t.value, ix.is_usable(t.value, $1) AND ix.key_fits(t.id) AS usable FROM (
    SELECT t.id, t.value FROM ix.source() AS t WHERE t.value IS NOT NULL
    {% if slot %}
      AND NOT EXISTS (SELECT FROM ix.codes_x AS c WHERE ix.same_key(c.id, t.id))
      AND NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, t.id))
    {% endif %}
    OFFSET 0
) AS t

-- name: missing
SELECT t.id FROM ({{ uncoded }}) AS t WHERE t.usable

-- name: listed
SELECT key::{{ key }} FROM unnest($1::text[]) AS key

-- name: note
-- The first of the keys that the query `keys` selects, each with their number. With `repair`, it queues them all.
WITH faulty (id) AS ({{ keys }})
{% if repair %}
, queued AS (INSERT INTO ix.pending_x (id) SELECT id FROM faulty)
{% endif %}
SELECT {{ index.key.fields("f.id") }}, count(*) OVER () FROM faulty AS f LIMIT {{ limit }}

-- name: partitions
-- Attaching, detaching and truncating a partition fire no trigger of ours, but each leaves a trace: an attached
-- partition gets a new copy of the triggers, and a truncated one a new file.
SELECT t.oid::text, c.relfilenode, c.oid FROM pg_trigger AS t JOIN pg_class AS c ON c.oid = t.tgrelid
WHERE t.tgname = '{{ trigger }}_insert' AND t.tgparentid <> 0 AND c.relkind = 'r'
  AND pg_partition_root(c.oid) = pg_partition_root(ix.source_table())

-- name: partition_bounds
SELECT pg_get_partition_constraintdef($1::oid)

-- name: record_partitions
INSERT INTO ix.reports (generation, report, partitions) SELECT generation, '{}', $2::jsonb FROM ix.generations WHERE generation = $1
ON CONFLICT (generation) DO UPDATE SET partitions = excluded.partitions
