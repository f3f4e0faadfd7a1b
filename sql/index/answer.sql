{# What all searches share above a generation's find: checks, reranking and pages. #}
{% import "macros.sql" as m with context %}

CREATE OR REPLACE FUNCTION {{ s }}.checked_code(code varbit, n_bits integer) RETURNS varbit
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS {% filter body %}
BEGIN
    IF length(code) <> n_bits THEN
        RAISE string_data_length_mismatch USING
            MESSAGE = format('expected a code of %s bits, got %s', n_bits, length(code));
    END IF;
    RETURN code;
END
{% endfilter %};

CREATE OR REPLACE FUNCTION {{ s }}.current_generation() RETURNS {{ s }}.generations
LANGUAGE plpgsql STABLE AS {% filter body %}
DECLARE
    current {{ s }}.generations;
BEGIN
    -- Naming the user's table checks the caller's rights to it, and locks it before our tables, as writers do.
    SELECT g.* INTO current FROM {{ s }}.generations AS g
    WHERE g.state = 'current' AND NOT EXISTS (SELECT FROM {{ s }}.source() WHERE false);
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = {{ ("index %s is not ready" % s) | literal }},
            HINT = 'Its build has not finished, or finished after this transaction began.';
    END IF;
    RETURN current;
END
{% endfilter %};

{% if ix.learned %}
{% include "index/rerank.sql" %}
{% endif %}

-- The best k rows by their codes, or the candidates for them if the request reranks.
CREATE OR REPLACE FUNCTION {{ s }}.first_hits(request {{ s }}.request, k bigint, tuning {{ s }}.generations)
RETURNS {{ s }}.hit[] LANGUAGE plpgsql STABLE AS {% filter body %}
#variable_conflict use_variable
DECLARE
    n bigint := CASE
        WHEN NOT request.rerank THEN k
        WHEN request.candidates IS NOT NULL THEN greatest(k, request.candidates)
        ELSE greatest(2 * k, ceil(tuning.candidates * (greatest(k, 10) / 10::float8) ^ 0.75)) END;
    -- An index that reranks by default had its probes fitted to the reranked results.
    depth float8 := CASE WHEN tuning.rerank_by_default THEN k ELSE n END;
    wanted bigint := n + num_nonnulls(request.leave_out);
    hits {{ s }}.hit[];
BEGIN
    {{ m.for_generation("tuning.generation", "find", ["request", "wanted", "depth"], "hits", searchable) }}
    IF wanted > n THEN
        hits := ARRAY(SELECT h FROM unnest(hits) AS h WHERE NOT ({{ m.same_key("h.id", "request.leave_out") }}) LIMIT n);
    END IF;
    RETURN hits;
END
{% endfilter %};

{% include "index/pages.sql" %}


-- `k` is NULL for all rows within the request's radius.
CREATE OR REPLACE FUNCTION {{ s }}.answer(
    request {{ s }}.request, k integer, after_id {{ ix.key_type }}, after_distance float8, tuning {{ s }}.generations
) RETURNS {{ s }}.hit[] LANGUAGE plpgsql STABLE AS {% filter body %}
DECLARE
    fault text := CASE
        WHEN k IS NULL AND request.radius IS NULL OR k NOT BETWEEN 0 AND {{ MAX_K }}
            THEN format('k must be from 0 to {{ MAX_K }}, not %s', coalesce(k::text, 'NULL'))
        WHEN request.radius < 0 THEN format('radius must not be negative, got %s', request.radius)
        WHEN request.probes < 1 THEN format('probes must be at least 1, not %s', request.probes)
        WHEN request.candidates NOT BETWEEN 1 AND {{ MAX_K }}
            THEN format('candidates must be from 1 to {{ MAX_K }}, not %s', request.candidates)
        WHEN num_nulls(after_id, after_distance) = 1 THEN 'after_id and after_distance go together'
        WHEN k IS NULL AND after_distance IS NOT NULL THEN 'a page needs k'
        WHEN array_position(request.ids, NULL) IS NOT NULL THEN 'ids is or holds a null'
        WHEN length({{ s }}.checked_code(request.code, tuning.n_bits)) * 3 <> length(request.weights)
            THEN format('expected weights of %s bits, got %s', 3 * tuning.n_bits, length(request.weights))
    END;
BEGIN
    request.rerank := coalesce(
        request.rerank, request.vector IS NOT NULL AND (tuning.rerank_by_default OR request.candidates IS NOT NULL));
    IF fault IS NULL AND request.rerank AND request.code IS NOT NULL THEN
        fault := CASE
            WHEN request.vector IS NULL THEN 'rerank needs the query''s vector'
            WHEN cardinality(request.vector) <> tuning.dimensions
                THEN format('expected a vector of %s dimensions, got %s', tuning.dimensions, cardinality(request.vector))
            {% if not v %}
            WHEN (request.vector && '{NaN, Infinity, -Infinity}') OR array_position(request.vector, NULL) IS NOT NULL
                THEN 'the query holds a null, NaN or infinity'
            {% endif %}
        END;
    END IF;
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = fault;
    ELSIF request.code IS NULL OR k = 0 THEN
        -- A wrong filter is an error even where no row is wanted.
        PERFORM {{ s }}.filter_condition(request.filter);
        RETURN '{}';
    ELSIF after_distance IS NOT NULL THEN
        RETURN {{ s }}.page(request, k, ROW(after_id, after_distance), tuning);
    {% if ix.learned %}
    ELSIF request.rerank THEN
        RETURN {{ s }}.reranked({{ s }}.first_hits(request, k, tuning), request.vector, k);
    {% endif %}
    END IF;
    RETURN {{ s }}.first_hits(request, coalesce(k, 1e12::bigint), tuning);
END
{% endfilter %};
