-- The statements that Python sends for predict and novelty.

-- name: drop_retyped
-- CREATE OR REPLACE cannot give predict the new type of the label column.
DO $$
DECLARE
    retyped regprocedure;
BEGIN
    FOR retyped IN
        SELECT p.oid FROM pg_catalog.pg_proc AS p
        WHERE p.pronamespace = {{ name | quoted | literal }}::regnamespace AND p.proname IN ('predict', 'predict_code')
          AND p.proallargtypes[p.pronargs + 1] <> {{ index.label_type(source) | literal }}::regtype
    LOOP
        EXECUTE format('DROP FUNCTION %s', retyped);
    END LOOP;
END
$$;

-- name: call
SELECT * FROM {{ schema }}.{{ function }}({% for name, given in arguments.items() %}{{ ", " if not loop.first }}{{ name }} => {{ given }}{% endfor %})

-- name: trial_rows
-- Rows of the table as queries q of generation $1, which need not be current yet. Their vectors lie end to end,
-- and $8 is the name of the scope's column.
jsonb_populate_record(
    (SELECT g FROM ix.generations AS g WHERE g.generation = $1),
    jsonb_build_object('settled', {{ "false AND " if index.coordinates }}NOT EXISTS (SELECT FROM ix.pending_x)) || $2::jsonb) AS g,
LATERAL (
    SELECT q.place, q.id::{{ key }}, q.code, q.weights,
        CASE WHEN q.scope IS NULL THEN '{}' ELSE jsonb_build_object(ix.filter_key($8::text), q.scope) END,
        ($7::real[])[(q.place - 1) * g.dimensions + 1 : q.place * g.dimensions]
    FROM unnest($3::text[], $4::varbit[], $5::varbit[], $6::text[]) WITH ORDINALITY AS q (id, code, weights, scope, place)
) AS q (place, id, code, weights, filter, vector)

-- name: trial_evidence
SELECT q.place, e.* FROM
{% include "predict/queries.sql#trial_rows" %}
, LATERAL (SELECT ix.voters(q.code, q.weights, q.vector, q.filter, '[-1:-1]={NULL}', q.id, ix.readable_labels(), g) OFFSET 0) AS v (voters),
ix.evidence(v.voters, g.n_bits) AS e

-- name: trial_strangeness
SELECT q.place, ix.strangeness(q.code, q.weights, q.vector, q.filter, '[-1:-1]={NULL}', q.id, g) FROM
{% include "predict/queries.sql#trial_rows" %}

-- name: save_mean
INSERT INTO ix.units_x (layer, unit, bias, reals) VALUES (0, 1, 0, $1) ON CONFLICT (layer, unit) DO UPDATE SET reals = excluded.reals

-- name: save
UPDATE ix.generations AS g SET ({{ columns | join(", ") }}) = (SELECT {{ columns | join(", ") }} FROM jsonb_populate_record(g, $2::jsonb))
WHERE g.generation = $1
