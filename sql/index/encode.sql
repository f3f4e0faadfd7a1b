-- The model of generation `g`, run by pgvector, as Python's Encoder runs it. The result is the code, followed by the
-- three planes of its weights if `weigh`.

-- Any model, read from its table.
CREATE OR REPLACE FUNCTION ix.run_layers_x(input ix.floats, weigh boolean, g ix.generations) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    projection integer := g.model -> 'projection';
    -- The model's input, then the output of each layer.
    outputs ix.floats[] := ARRAY[input];
    step ix.layer;
    number smallint := 0;
    signal ix.floats;
    sums float8[];
BEGIN
    IF ix.dimensions(input) <> g.dimensions THEN
        RAISE data_exception USING MESSAGE = ix.wrong_dimensions(g.dimensions, ix.dimensions(input));
    END IF;
    FOREACH step IN ARRAY g.layers LOOP
        EXIT WHEN number = projection AND NOT weigh;
        number := number + 1;
        signal := outputs[step.inputs[1] + 1];
        FOR place IN 2 .. cardinality(step.inputs) LOOP
            signal := ix.joined(signal, outputs[step.inputs[place] + 1]);
        END LOOP;
        IF step.rank = 2 THEN
            signal := ix.activated(step.activation, ARRAY(
                SELECT u.bias + ix.dot(u.weights, signal) FROM ix.units_x AS u WHERE u.layer = number ORDER BY u.unit));
        ELSIF step.rank = 1 THEN
            sums := signal::real[];
            signal := ix.activated(step.activation, ARRAY(
                SELECT u.bias + (u.weights::real[])[1] * sums[u.unit] FROM ix.units_x AS u WHERE u.layer = number ORDER BY u.unit));
        ELSIF step.activation <> 'identity' THEN
            signal := ix.activated(step.activation, signal::real[]);
        END IF;
        IF step.unit THEN
            signal := ix.unit_length(signal);
        END IF;
        outputs[number + 1] := signal;
    END LOOP;
    signal := outputs[projection + 1];
    RETURN CASE WHEN weigh THEN ix.weighed_code(
        signal, coalesce(ix.guided(signal, outputs[(g.model ->> 'guide')::integer + 1], g), signal),
        ix.thresholds((g.model -> 'weight_scale')::float8, g.n_bits))
        ELSE ix.signs(signal) END;
END
$$;

{% from "index/planned_model.sql" import planned, is_planned, sums with context %}
{% set depth %}cardinality({{ planned }}.layers){% endset %}
{% set classifies %}{{ depth }} > 3{% endset %}
-- The default learner's models take one statement, whose plan holds their weights: see units.sql. The planner settles
-- each test of `planned`, and drops the other branch. OFFSET 0 has each value worked out once. The fixed search_path
-- lets the triggers and the searches share that plan.
CREATE OR REPLACE FUNCTION ix.encode_x(input ix.floats, weigh boolean, g ix.generations) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN coalesce(
        CASE WHEN {{ is_planned }} AND ix.dimensions(input) = g.dimensions
        THEN (
            WITH rooted (x) AS (
                SELECT CASE {{ planned }}.layers[1].activation WHEN 'identity' THEN input
                    ELSE ARRAY(SELECT ix.signed_sqrt(x) FROM (SELECT unnest(input::real[])) AS s (x))::ix.floats END
            ), scaled (x) AS (
                SELECT CASE WHEN {{ planned }}.layers[1].unit THEN ix.unit_length(x) ELSE x END FROM rooted OFFSET 0
            ), hidden (x, h) AS (
                SELECT x, CASE WHEN {{ depth }} > 2 THEN ARRAY(SELECT float8larger({{ sums(2, "x") }}, 0))::ix.floats END
                FROM scaled OFFSET 0
            ), classified (x, h, odds) AS (
                SELECT x, h, CASE WHEN {{ planned }}.layers[3].activation = 'sigmoid' THEN ARRAY(SELECT ix.sigmoid({{ sums(3, "h") }}))
                    WHEN {{ classifies }} THEN ARRAY(SELECT ix.clipped_exp({{ sums(3, "h") }})) END::ix.floats
                FROM hidden OFFSET 0
            ), normalised (x, h, chances) AS (
                SELECT x, h, CASE {{ planned }}.layers[3].activation
                    WHEN 'open_exp' THEN ix.within_unit_length(odds, cardinality(ix.planned_layer_x(3)), 1)
                    WHEN 'shifted_exp' THEN ix.unit_length(odds) ELSE odds END
                FROM classified
                -- Unit length makes up for the missing shift, unless clipping mattered. Then run_layers_x takes over.
                WHERE NOT {{ classifies }} OR {{ planned }}.layers[3].activation = 'sigmoid'
                    OR ln(ix.dot(odds, odds)) BETWEEN -{{ EXPONENT_LIMIT }} AND {{ 2 * EXPONENT_LIMIT - 1 }}
                OFFSET 0
            ), projected (z, chances) AS (
                SELECT CASE WHEN {{ depth }} = 2 THEN ARRAY(SELECT {{ sums(2, "x") }})
                    WHEN {{ depth }} = 3 THEN ARRAY(SELECT {{ sums(3, "h", "x") }})
                    ELSE ARRAY(SELECT {{ sums(4, "chances", "x") }}) END::ix.floats, chances
                FROM normalised OFFSET 0
            )
            SELECT CASE WHEN NOT weigh THEN ix.signs(z) ELSE ix.weighed_code(z,
                CASE WHEN {{ classifies }} THEN ix.guided(z, ARRAY(SELECT {{ sums(5, "chances") }})::ix.floats, {{ planned }}) ELSE z END,
                ix.thresholds(({{ planned }}.model -> 'weight_scale')::float8, {{ planned }}.n_bits)) END
            FROM projected
        ) END,
        ix.run_layers_x(input, weigh, g));
END
$$;
