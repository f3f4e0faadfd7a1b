-- What Python does with a slot's cells.

-- name: copy_centres
COPY ix.centres_x (cell, centre, parent, extent, radius) FROM STDIN

-- name: centres
SELECT string_agg(substring(varbit_send(centre) FROM 5), '' ORDER BY cell), string_agg(int4send(parent) || int4send(radius), '' ORDER BY cell)
FROM ix.centres_x WHERE cell >= 0

-- name: store_root
INSERT INTO ix.centres_x (parent, cell, extent, radius, centre, reals) VALUES (-2, -1, 0, 0, B'', $1)

-- name: store_nodes
-- The nodes from number $8 on. Each has $9 of the values $7.
INSERT INTO ix.centres_x (centre, parent, extent, radius, half_square, shrink, cell, {{ "midpoint" if in_sql else "reals" }})
SELECT centre, parent, extent, radius, half_square, shrink, $8::integer + place - 1, $7[(place - 1) * $9::integer + 1 : place * $9::integer]
FROM unnest($1::text[]::varbit[], $2::integer[], $3::integer[], $4::integer[], $5, $6)
    WITH ORDINALITY AS nodes (centre, parent, extent, radius, half_square, shrink, place)

-- name: midpoints
SELECT (SELECT reals FROM ix.centres_x WHERE parent = -2),
    string_agg({% if in_sql %}ix.half_bytes(midpoint){% else %}substring(array_send(reals) FROM 21){% endif %}, '' ORDER BY cell),
    string_agg(float4send(shrink), '' ORDER BY cell)
FROM ix.centres_x WHERE cell >= 0

-- name: sort_codes
-- This gives the table a new file, which must not look like a restore.
CLUSTER ix.codes_x;
UPDATE ix.generations SET files[2] = (ix.files(slot))[2] WHERE slot = '{{ slot }}' AND files IS NOT NULL

-- name: radii
SELECT c.cell, max(c.ring) FROM ix.codes_x AS c WHERE c.cell IS NOT NULL GROUP BY c.cell

-- name: cell_sizes
-- The largest of the $1 cells, the size of the average row's cell against the average cell, the mean ring and the
-- mean scale. A scale counts as at most 1, which is ten or more times the usual, so that one wild row is no drift.
-- Last is the variety of a single cell.
SELECT max(size), (sum(size * size) * $1 / sum(size) ^ 2)::float8, (sum(rings) / sum(size))::float8, sum(scales) / sum(size)::float8, (
    SELECT count(DISTINCT c.code) / NULLIF(count(*), 0)::float8
    FROM (SELECT c.code FROM ix.codes_x AS c WHERE $1 = 1{{ " AND c.ctid = ANY ($2::text[]::tid[])" if sampled }} LIMIT 1000) AS c)
FROM (
    SELECT count(*) AS size, sum(abs(c.ring)) AS rings,
        {{ "sum(least(c.scale::float8, 1))" if has_scales else "NULL::float8" }} AS scales
    {# Without OFFSET 0 the planner may walk the whole index of the cells, to spare itself a sort. #}
    FROM (SELECT * FROM ix.codes_x AS c{{ " WHERE c.ctid = ANY ($2::text[]::tid[]) OFFSET 0" if sampled }}) AS c
    WHERE c.cell IS NOT NULL GROUP BY c.cell) AS cells

-- name: drop_indexes
DROP INDEX IF EXISTS ix.codes_x_by_cell, ix.codes_x_strays{% if index.scope_copy %}, ix.codes_x_by_scope{% endif %}{% for part in places.parts %}, ix.codes_x_by_{{ part }}{% endfor %}

-- name: has_indexes
SELECT to_regclass({{ ("codes_" ~ slot ~ "_by_cell") | own_name }}) IS NOT NULL
