-- The largest logit of the model's classifier, as Python's top_logit. Its weights come from the plan if encode_x's do.
{% import "index/planned_model.sql" as model with context %}
CREATE OR REPLACE FUNCTION ix.top_logit_x(input ix.floats, g ix.generations) RETURNS float8
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    signal ix.floats := input;
BEGIN
    IF g.layers[1].activation <> 'identity' THEN
        signal := ix.activated(g.layers[1].activation, signal::real[]);
    END IF;
    IF g.layers[1].unit THEN
        signal := ix.unit_length(signal);
    END IF;
    RETURN CASE WHEN {{ model.is_planned }} THEN (
        SELECT max(logit) FROM (SELECT {{ model.sums(3, "ARRAY(SELECT float8larger(%s, 0))::%s.floats" % (model.sums(2, "signal"), schema)) }}) AS classes (logit)
    ) ELSE (
        SELECT max(c.bias + ix.dot(c.weights, (SELECT ARRAY(
            SELECT float8larger(h.bias + ix.dot(h.weights, signal), 0) FROM ix.units_x AS h WHERE h.layer = 2 ORDER BY h.unit)::ix.floats)))
        FROM ix.units_x AS c WHERE c.layer = 3
    ) END;
END
$$;
