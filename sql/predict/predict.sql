-- The likeliest labels of a query. The build's calibration turns the votes of voting.sql into probabilities.
{% set label_type = index.label_type(source) %}

CREATE OR REPLACE FUNCTION ix.predict_code(
    code varbit, weights varbit, k integer DEFAULT 3, filter jsonb DEFAULT NULL, ids {{ key }}[] DEFAULT '[-1:-1]={NULL}',
    vector real[] DEFAULT NULL, generation bigint DEFAULT NULL, quiet boolean DEFAULT false
) RETURNS TABLE (label {{ label_type }}, probability float8)
LANGUAGE plpgsql STABLE ROWS 3 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g ix.generations := ix.current_generation();
    labels ix.label_column := ix.readable_labels();
    -- The distances of a scan are on another scale than those of codes, so they tell nothing of how sure to be.
    w float8[] := CASE WHEN g.slot IS NULL THEN '{{ (votes.USUAL_WEIGHTS[:3] + (0,)) | array }}'
        ELSE coalesce(g.vote_weights, '{{ votes.USUAL_WEIGHTS | array }}') END;
    voters ix.voter[];
    e record;
    rest float8 := 1;
BEGIN
{% include "search/same_generation.sql" %}
    IF (k BETWEEN 0 AND {{ MAX_K }}) IS NOT true THEN
        RAISE invalid_parameter_value USING MESSAGE = format('k must be from 0 to {{ MAX_K }}, not %s', coalesce(k::text, 'NULL'));
    ELSIF NOT labels.fits_result THEN
        RAISE datatype_mismatch USING MESSAGE = format('the labels of index %s have changed their type to %s', {{ name | quoted | literal }}, labels.type),
            HINT = 'As the index''s owner, run upgrade, which gives predict that type.';
    END IF;
{% include "predict/checked_query.sql" %}
    voters := ix.voters(code, weights, vector, filter, ids, NULL, labels, g);
    {% if index.scope %}
    IF NOT ix.has_one_scope(filter) THEN
        PERFORM ix.require_one_scope(ids, ARRAY(SELECT v.id FROM unnest(voters) AS v));
    END IF;
    {% endif %}
    FOR e IN SELECT * FROM ix.evidence(voters, g.n_bits) AS found ORDER BY found.share DESC, found.label LIMIT k LOOP
        label := e.label;
        probability := least(probability, 1 / (1 + exp(-(w[1] + w[2] * ln(e.share) + w[3] * (e.share - 1) + w[4] * e.share * e.remoteness))));
        -- Where a row has one label, the likelier labels leave the others only the rest, and some of that is for labels
        -- that got no vote.
        IF NOT labels.several THEN
            probability := least(probability, CASE WHEN rest < 1 THEN {{ votes.MOST_OF_REST }} * rest END);
            rest := rest - probability;
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION ix.predict_code IS 'predict for a vector that the caller has encoded with the index''s model.';
{% import "search/query_types.sql" as queries with context %}
{% for type in queries.types %}

CREATE OR REPLACE FUNCTION ix.predict(
    query {{ type }}, k integer DEFAULT 3, filter jsonb DEFAULT NULL, ids {{ key }}[] DEFAULT '[-1:-1]={NULL}'
) RETURNS TABLE (label {{ label_type }}, probability float8)
LANGUAGE sql STABLE ROWS 3 AS $$ SELECT * FROM ix.predict_code(NULL, NULL, k, filter, ids, {{ queries.reals(type) }}) $$;
COMMENT ON FUNCTION ix.predict({{ type }}, integer, jsonb, {{ key }}[]) IS 'The k likeliest labels of a vector, likeliest first.';
{% endfor %}
