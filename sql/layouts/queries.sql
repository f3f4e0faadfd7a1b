-- What Python does with a slot's cells.

-- name: copy_centres
COPY ix.centres_x (cell, centre, parent, extent, radius) FROM STDIN

-- name: centres
SELECT string_agg(substring(varbit_send(centre) FROM 5), '' ORDER BY cell), string_agg(int4send(parent) || int4send(radius), '' ORDER BY cell)
FROM ix.centres_x

-- name: radii
SELECT c.cell, max(c.ring) FROM ix.codes_x AS c WHERE c.cell IS NOT NULL GROUP BY c.cell

-- name: cell_sizes
-- The largest of the $1 cells, the size of the average row's cell against the average cell, and the mean ring.
SELECT max(size), (sum(size * size) * $1 / sum(size) ^ 2)::float8, (sum(rings) / sum(size))::float8
FROM (SELECT count(*) AS size, sum(abs(c.ring)) AS rings FROM ix.codes_x AS c WHERE c.cell IS NOT NULL GROUP BY c.cell) AS cells

-- name: drop_indexes
DROP INDEX IF EXISTS ix.codes_x_by_cell, ix.codes_x_strays{% if index.scope_copy %}, ix.codes_x_by_scope{% endif %}{% for part in places.parts %}, ix.codes_x_by_{{ part }}{% endfor %}

-- name: has_indexes
SELECT to_regclass({{ ("codes_" ~ slot ~ "_by_cell") | own_name }}) IS NOT NULL
