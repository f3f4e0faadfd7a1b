-- What Python does with query spaces. Unless it says otherwise, $1 is the space's name.

-- name: all
-- Each space, then for the owner the reports of its learning and of its trial for generation $1.
SELECT to_jsonb(s)::text
    {% for generation in ("0", "$1::bigint") if with_reports %}
    , (SELECT r.report::text FROM ix.space_reports AS r WHERE r.space = s.name AND r.generation = {{ generation }})
    {% endfor %}
FROM ix.spaces AS s ORDER BY s.name

-- name: layers
SELECT string_agg(float4send(bias), '' ORDER BY unit), string_agg(substring(array_send(reals) FROM 21), '' ORDER BY unit)
FROM ix.space_units WHERE space = $1 GROUP BY layer ORDER BY layer

-- name: worths
-- The bit worths of generation $1, if it is still in its slot and has all of them.
SELECT string_agg(float4send(u.bias), '' ORDER BY u.unit),
    string_agg(substring(array_send({{ "u.weights::real[]" if in_sql else "u.reals" }}) FROM 21), '' ORDER BY u.unit)
FROM ix.units_x AS u JOIN ix.generations AS g ON g.generation = $1 AND g.slot = '{{ slot }}'
WHERE u.layer = -1 GROUP BY g.n_bits HAVING count(*) = g.n_bits

-- name: queries
SELECT substring(array_send(query) FROM 21), keys FROM ix.space_queries WHERE space = $1 ORDER BY number

-- name: require_latest
-- Under REPEATABLE READ this fails if a rebuild has come since the snapshot, which cannot see that rebuild's trials.
SELECT FROM ix.generations FOR SHARE

-- name: remove
WITH
{% for table in ("units", "efforts", "reports", "queries") %}
    {{ table }} AS (DELETE FROM ix.space_{{ table }} WHERE space = $1){{ "," if not loop.last }}
{% endfor %}
DELETE FROM ix.spaces WHERE name = $1 RETURNING true

-- name: add
-- $2 is the new row, and $3 the report of its learning.
WITH report AS (INSERT INTO ix.space_reports VALUES ($1, 0, $3::jsonb))
INSERT INTO ix.spaces SELECT * FROM jsonb_populate_record(NULL::ix.spaces, $2::jsonb)

-- name: add_layer
-- Layer $2 has the biases $3, and $5 of the weights $4 for each.
INSERT INTO ix.space_units (space, layer, unit, bias, reals)
SELECT $1, $2, unit, bias, $4[(unit - 1) * $5 + 1 : unit * $5] FROM unnest($3) WITH ORDINALITY AS units (bias, unit)

-- name: add_queries
-- $2 lists the keys of each query, which has $4 of the values $3.
INSERT INTO ix.space_queries
SELECT $1, number, $3[(number - 1) * $4 + 1 : number * $4], ARRAY(SELECT jsonb_array_elements_text(keys))
FROM jsonb_array_elements($2::jsonb) WITH ORDINALITY AS queries (keys, number)

-- name: add_trial
-- The settings $4 and the report $5 of generation $3, unless the space no longer has the digest $2.
WITH tried AS (SELECT name FROM ix.spaces WHERE name = $1 AND digest = $2),
    report AS (INSERT INTO ix.space_reports SELECT name, $3, $5::jsonb FROM tried ON CONFLICT DO NOTHING)
INSERT INTO ix.space_efforts SELECT name, $3, $4::jsonb FROM tried ON CONFLICT DO NOTHING

-- name: forget_old_trials
WITH efforts AS (DELETE FROM ix.space_efforts WHERE generation NOT IN (SELECT generation FROM ix.generations))
DELETE FROM ix.space_reports WHERE generation > 0 AND generation NOT IN (SELECT generation FROM ix.generations)

-- name: count_examples
SELECT count(*) FROM {{ examples }}

-- name: first_queries
SELECT {{ sent_query }} FROM {{ examples }} AS e WHERE e.query IS NOT NULL LIMIT 201

-- name: open_examples
-- A repeatable draw of `share` of the examples: each one's key as text, its query and its weight. A view has no key
-- by which to read it in parts.
{% set parts %}{% for column in key_columns %}{{ ", " if not loop.first }}e.{{ column | ident }}{% endfor %}{% endset %}
DECLARE dvcsh_examples NO SCROLL CURSOR FOR
SELECT e.key, {{ sent_query }}, e.weight
FROM (
    SELECT CASE WHEN num_nulls({{ parts }}) = 0 THEN concat({{ "ROW" if key_columns | length > 1 }}({{ parts }})) END,
        e.query, {{ "coalesce(e.weight::float8, 1)" if weighted else "1::float8" }}, row_number() OVER ()
    FROM {{ examples }} AS e
) AS e (key, query, weight, number)
WHERE (hashint8extended(e.number, 0) & 2147483647) / 2147483648::float8 < {{ share }}

-- name: fetch_examples
FETCH {{ count }} FROM dvcsh_examples

-- name: close_examples
CLOSE dvcsh_examples

-- name: rows
-- The rows whose keys, as text, are $1: as a Reader takes them, and then the key as it was given.
SELECT concat(t.id), {{ index.sent("t.value") }}, wanted.key
FROM unnest($1::text[]) AS wanted (key), LATERAL (
    SELECT * FROM ix.source() AS t WHERE ix.same_row(t.id, wanted.key::{{ key }}) OFFSET 0) AS t
