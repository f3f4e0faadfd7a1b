-- The rows of `generations` and `reports`.

-- name: definition
SELECT ix.definition()::text

-- name: format_1_definition
SELECT definition::text FROM ix.settings

-- name: all
SELECT to_jsonb(g)::text, {{ "to_jsonb(r)::text" if with_reports else "NULL" }} FROM ix.generations AS g
{% if with_reports %}
LEFT JOIN ix.reports AS r USING (generation)
{% endif %}
ORDER BY g.generation

-- name: current
SELECT generation FROM ix.generations WHERE state = 'current'

-- name: current_bits
SELECT n_bits FROM ix.generations WHERE state = 'current'

-- name: serving
-- What a client must know to search: the generation, its widths, the oid that tells this index from a namesake, and
-- its query spaces.
SELECT g.generation, g.n_bits, g.dimensions, {{ "definition" | own("regproc") }}::oid,
    {% if index.learned %}(SELECT jsonb_agg(s ORDER BY s.name)::text FROM ix.spaces AS s){% else %}NULL{% endif +%}
FROM ix.current_generation() AS g

-- name: new_number
-- A transaction id is never used twice, so a client's model is never mistaken for that of a later build.
SELECT pg_current_xact_id()::text::bigint

-- name: vacate
-- Frees slot $1 of whatever generation it holds, and removes any other that is not current.
WITH gone AS (DELETE FROM ix.generations WHERE state <> 'current' OR slot = $1)
DELETE FROM ix.reports WHERE generation NOT IN (SELECT generation FROM ix.generations WHERE state = 'current' AND slot <> $1)

-- name: add
-- $1 is the new row, and $2 that of its report.
WITH counted (builds) AS (
    SELECT 1 + greatest(b.last_value, (SELECT max(builds) FROM ix.generations)) FROM ix.builds AS b
), others AS (
    UPDATE ix.generations SET builds = counted.builds FROM counted
), report AS (
    INSERT INTO ix.reports SELECT * FROM jsonb_populate_record(NULL::ix.reports, $2::jsonb)
)
INSERT INTO ix.generations
SELECT g.* FROM counted, jsonb_populate_record(NULL::ix.generations, $1::jsonb || to_jsonb(counted)) AS g

-- name: announce
SELECT setval({{ "builds" | own }}, max(builds)) FROM ix.generations

-- name: hold
-- Keeps generation $1 in its slot until the transaction ends. The user's table is locked first, as by writers.
SELECT true FROM (SELECT FROM ix.source() WHERE false) AS locked
RIGHT JOIN ix.generations AS g ON true WHERE g.generation = $1 AND g.state <> 'retired' FOR KEY SHARE OF g

-- name: save_tuning
WITH report AS (UPDATE ix.reports SET report = report || $3::jsonb WHERE generation = $1)
UPDATE ix.generations AS g SET ({{ columns | join(", ") }}) = (
    SELECT {{ columns | join(", ") }} FROM jsonb_populate_record(g, $2::jsonb))
WHERE g.generation = $1

-- name: retire_current
UPDATE ix.generations SET state = 'retired' WHERE state = 'current'

-- name: set_state
UPDATE ix.generations SET state = $2 WHERE generation = $1 AND state = ANY ($3) RETURNING true

-- name: retired_by
SELECT xmin::text FROM ix.generations WHERE generation = $1

-- name: forget_retired
WITH report AS (DELETE FROM ix.reports WHERE generation = $1)
DELETE FROM ix.generations WHERE generation = $1 AND state = 'retired' RETURNING true

-- name: slot_is_used
SELECT pg_relation_size({{ ("codes_" ~ slot) | own }}) + pg_relation_size({{ ("units_" ~ slot) | own }})
    + pg_relation_size({{ ("centres_" ~ slot) | own }}) > 0

-- name: truncate_slot
TRUNCATE ix.codes_x, ix.units_x, ix.centres_x

-- name: delete_slot
DELETE FROM ix.codes_x;
DELETE FROM ix.units_x;
DELETE FROM ix.centres_x

-- name: clear_queue
DELETE FROM ix.pending_x;
DELETE FROM ix.filled_ranges

-- name: clear_idle_queues
-- A writer that cannot tell which slots are in use queues its key in both.
WITH a AS (DELETE FROM ix.pending_a WHERE NOT EXISTS (SELECT FROM ix.generations WHERE slot = 'a' AND state <> 'retired'))
DELETE FROM ix.pending_b WHERE NOT EXISTS (SELECT FROM ix.generations WHERE slot = 'b' AND state <> 'retired')

-- name: compact
-- Indexes that grew row by row are a third empty.
REINDEX TABLE ix.codes_x

-- name: analyze
{{ "VACUUM " if vacuum }}ANALYZE ix.codes_x, ix.pending_x, ix.units_x, ix.centres_x, ix.generations, ix.lapses

-- name: claim_range
INSERT INTO ix.filled_ranges VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING true

-- name: clear_ranges
DELETE FROM ix.filled_ranges WHERE generation = $1
