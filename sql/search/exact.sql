-- knn and within, for a code given as bits, as text or in the type of the user's own column. Plans are made once a
-- session. Their estimates are then guesses, which must not call up the JIT compiler.
{% for type in ["varbit", "text"] + {"int8": ["numeric"], "bytea": ["bytea"]}.get(index.value_kind, []) %}
{% set bits %}
{% if type == "text" and index.learned %}CASE WHEN g.slot IS NOT NULL THEN ix.text_code(code, g.n_bits) END{% elif type == "text" %}ix.text_code(code, g.n_bits){% elif type == "numeric" %}ix.number_code(code){% elif type == "bytea" %}ix.bits_of(code){% else %}code{% endif %}
{% endset %}

CREATE OR REPLACE FUNCTION ix.knn(
    code {{ type }}, k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids {{ key }}[] DEFAULT '[-1:-1]={NULL}',
    after_id {{ key }} DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id {{ key }}, distance integer)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g ix.generations := ix.current_generation();
    query varbit := {{ bits }};
    hits ix.hit[];
    hit ix.hit;
BEGIN
    IF ix.is_plain(query, filter, ids, after_id, after_distance, g) AND k BETWEEN 1 AND {{ MAX_K }} THEN
        hits := CASE g.slot WHEN 'a' THEN ix.closest_a(query, k, g.n_bits, g) ELSE ix.closest_b(query, k, g.n_bits, g) END;
    ELSE
        hits := ix.exact_answer(query, NULL, k, filter, ids, after_id, after_distance, g);
    END IF;
{% include "search/return_hits.sql" %}
END
$$;
COMMENT ON FUNCTION ix.knn({{ type }}, integer, jsonb, {{ key }}[], {{ key }}, float8) IS
    'Exactly the k rows of least Hamming distance from a code, nearest first.';

CREATE OR REPLACE FUNCTION ix.within(
    code {{ type }}, radius integer, k integer DEFAULT NULL, filter jsonb DEFAULT NULL,
    ids {{ key }}[] DEFAULT '[-1:-1]={NULL}', after_id {{ key }} DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id {{ key }}, distance integer)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g ix.generations := ix.current_generation();
    query varbit := {{ bits }};
    hits ix.hit[];
    hit ix.hit;
BEGIN
    IF ix.is_plain(query, filter, ids, after_id, after_distance, g) AND k IS NULL AND radius >= 0 THEN
        radius := least(radius, g.n_bits);
        hits := CASE g.slot
            WHEN 'a' THEN ix.closest_a(query, 1e12::bigint, radius, g) ELSE ix.closest_b(query, 1e12::bigint, radius, g) END;
    ELSIF radius IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'radius must not be NULL';
    ELSE
        hits := ix.exact_answer(query, radius, k, filter, ids, after_id, after_distance, g);
    END IF;
{% include "search/return_hits.sql" %}
END
$$;
COMMENT ON FUNCTION ix.within({{ type }}, integer, integer, jsonb, {{ key }}[], {{ key }}, float8) IS
    'All rows, or the first k, at Hamming distance `radius` or less from a code, nearest first.';
{% endfor %}

CREATE OR REPLACE FUNCTION ix.exact_answer(
    code varbit, radius integer, k integer, filter jsonb, ids {{ key }}[], after_id {{ key }}, after_distance float8,
    g ix.generations
) RETURNS ix.hit[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    {% if index.learned %}
    IF g.slot IS NULL THEN
        PERFORM ix.require_codes(g);
    END IF;
    {% endif %}
    RETURN ix.answer(
        ROW(code, NULL, radius, NULL, NULL, NULLIF(filter, '{}'), ix.listed_ids(ids), NULL, false, NULL, NULL),
        k, after_id, after_distance, g);
END
$$;
