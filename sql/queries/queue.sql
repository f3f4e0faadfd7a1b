-- Working off a slot's pending keys.
--
-- Whoever locks a key's oldest entry may write its code. It deletes the key's entries before it reads the row, so any
-- write that it did not see leaves an entry behind, which hides the code until the next turn.

-- name: span
SELECT min(entry), max(entry) FROM ix.pending_x

-- name: claim
-- Up to $3 keys whose oldest entries lie from $1 to $2: the keys as text, their number, and the last of those entries.
SELECT array_agg(claimed.id)::text, count(*), max(claimed.entry) FROM (
    SELECT p.id, p.entry FROM ix.pending_x AS p
    WHERE p.entry BETWEEN $1 AND $2 AND NOT EXISTS (
        SELECT FROM ix.pending_x AS older WHERE ix.same_key(older.id, p.id) AND older.entry < p.entry OFFSET 0)
    ORDER BY p.entry LIMIT $3 FOR UPDATE OF p SKIP LOCKED
) AS claimed

-- name: clear
DELETE FROM ix.pending_x AS p WHERE ix.among(p.id, $1::{{ key }}[])

-- name: uncode
DELETE FROM ix.codes_x AS c WHERE ix.among(c.id, $1::{{ key }}[])

-- name: take
-- The rows with the keys $1 that have a value. This and `uncode` are statements of their own so as to see the work of
-- anyone whom the one before had to wait for.
SELECT concat(t.id), {{ ([index.sent("t.value")] + columns) | join(", ") }}
FROM (SELECT unnest($1::{{ key }}[])) AS taken (id),
    LATERAL (SELECT t.* FROM {{ relation }} AS t WHERE ix.same_row(t.id, taken.id) OFFSET 0) AS t
WHERE t.value IS NOT NULL

-- name: tidy
-- Searches step over dead queue entries, and read codes index-only only once those are vacuumed.
VACUUM (SKIP_LOCKED) ix.pending_x, ix.codes_x
