-- What `maintain` and `status` judge an index by. Only `labelled_rows` reads the whole table.

-- name: labelled_rows
-- The $1 labelled rows with the lowest lots.
SELECT concat(t.id), t.scope, t.labels, t.lot FROM {{ relation }} AS t
WHERE t.value IS NOT NULL AND t.labels IS NOT NULL ORDER BY t.lot LIMIT $1

-- name: labels_of
SELECT wanted.key, t.scope, t.labels FROM unnest($1::text[]) AS wanted (key), LATERAL (
    SELECT t.scope, t.labels FROM {{ relation }} AS t
    WHERE ix.same_row({{ index.key_again("t.id") }}, wanted.key::{{ key }}) AND t.value IS NOT NULL LIMIT 1) AS t
WHERE t.labels IS NOT NULL

-- name: places
-- Cuts the places in the table of codes into about $1 runs, and tries one place in each. Returns the share that was
-- tried, and the places that hold a row. TABLESAMPLE would take whole pages, whose rows came in together.
WITH room AS (
    SELECT per_page, pages * per_page AS places, greatest(1, round(pages * per_page / $1::float8))::bigint AS run
    FROM (SELECT current_setting('block_size')::bigint) AS block (bytes), LATERAL (
        -- A row takes at least 28 bytes.
        SELECT bytes / 28, pg_relation_size({{ ("codes_" ~ slot) | own }}) / bytes) AS size (per_page, pages)
)
SELECT 1 / run::float8, ARRAY(
    SELECT c.ctid::text FROM ix.codes_x AS c WHERE c.ctid = ANY (ARRAY(
        SELECT concat('(', place / per_page, ',', place % per_page + 1, ')')::tid
        FROM generate_series(0, places - 1, run) AS start,
            LATERAL (SELECT start + abs(hashint8extended(start, 0) % run)) AS tried (place))))
FROM room

-- name: rows_at
-- For each code at the places $1: whether it has lost its row, and that row's scope and labels.
SELECT t.found IS NULL AND NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, c.id) OFFSET 0), t.scope, t.labels
FROM ix.codes_x AS c LEFT JOIN LATERAL (
    SELECT true AS found, t.scope, t.labels FROM {{ relation }} AS t
    WHERE ix.same_row({{ index.key_again("t.id") }}, c.id) AND t.value IS NOT NULL LIMIT 1) AS t ON true
WHERE c.ctid = ANY ($1::text[]::tid[]) ORDER BY c.ctid

-- name: lacks_codes
-- Whether a row that could have a code of width $1 has none: among the highest keys, or on $2 percent of the pages.
SELECT EXISTS (
    SELECT FROM (
        SELECT t.id, t.value FROM (
            (SELECT * FROM ix.source() AS t ORDER BY {{ index.key.columns("t.id", " DESC") }} LIMIT 32)
            UNION ALL
            (SELECT {{ index.key_in(source, "t") }}, t.{{ source.value | ident }}
            FROM {{ source.table }} AS t TABLESAMPLE SYSTEM ($2) REPEATABLE (0) LIMIT 1000)
        ) AS t
        WHERE t.value IS NOT NULL
          AND NOT EXISTS (SELECT FROM ix.codes_x AS c WHERE ix.same_key(c.id, t.id) OFFSET 0)
          AND NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, t.id) OFFSET 0)
        OFFSET 0
    ) AS t WHERE ix.is_usable(t.value, $1) AND ix.key_fits(t.id))

-- name: first_usable
-- How many of the table's first $1 values could have a code.
SELECT count(*) FROM (SELECT * FROM ix.source() AS t WHERE t.value IS NOT NULL LIMIT $1) AS t
WHERE ix.is_usable(t.value, (SELECT ix.usual_width())) AND ix.key_fits(t.id)

-- name: writes
-- The rows written to table $1, by PostgreSQL's statistics. Those of other sessions show a few seconds late.
SELECT sum(pg_stat_get_tuples_inserted(t.relid) + pg_stat_get_xact_tuples_inserted(t.relid)
    + pg_stat_get_tuples_updated(t.relid) + pg_stat_get_xact_tuples_updated(t.relid)
    + pg_stat_get_tuples_deleted(t.relid) + pg_stat_get_xact_tuples_deleted(t.relid))::bigint
FROM (SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid)) AS t (relid)

-- name: trigger_switches
-- A number that changes whenever one of our triggers is switched off or on, or NULL if none ever was. A trigger's
-- dependency is written only as it is made.
SELECT sum(t.xmin::text::bigint)::bigint FROM pg_trigger AS t
JOIN pg_depend AS d ON d.classid = 'pg_trigger'::regclass AND d.objid = t.oid AND d.refclassid = 'pg_proc'::regclass AND d.refobjid = t.tgfoid
WHERE t.tgfoid = to_regproc({{ "on_write" | own_name }}) AND NOT t.xmin = d.xmin

-- name: now
SELECT date_part('epoch', clock_timestamp())

-- name: is_read_only
SELECT current_setting('transaction_read_only')::boolean

-- name: note
-- A report that was lost begins anew, or `maintain` would do the same work in every call.
INSERT INTO ix.reports AS r (generation, report, partitions) SELECT generation, $2::jsonb, '{}' FROM ix.generations WHERE generation = $1
ON CONFLICT (generation) DO UPDATE SET report = r.report || excluded.report
