{# The weighted searches of an index that has a model. #}
{% import "macros.sql" as m with context %}
{% import "index/api_macros.sql" as api with context %}
{% import "index/shortcut.sql" as shortcut with context %}

-- With `quiet`, a generation that is no longer current gives no rows, where an error would abort the transaction.
CREATE OR REPLACE FUNCTION {{ s }}.search_code(
    code varbit, weights varbit, k integer DEFAULT 10, {{ api.narrowing() }}, {{ api.effort() }}, {{ api.paging() }},
    vector real[] DEFAULT NULL, generation bigint DEFAULT NULL, quiet boolean DEFAULT false
) RETURNS {{ api.hits("float8") }} {{ m.cached_plans() }} AS {% filter body %}
#variable_conflict use_variable
DECLARE
    tuning {{ s }}.generations;
BEGIN
{{ shortcut.weighted("code", "weights", "generation") }}
    tuning := {{ s }}.current_generation();
    IF generation <> tuning.generation THEN
        IF quiet THEN
            RETURN;
        END IF;
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the query was encoded for generation %s, but %s is current', generation, tuning.generation),
            HINT = 'Load the index''s model again, and encode the query with it.';
    END IF;
{{ api.return_answer("float8", "code", "weights", vector="vector") }}
END
{% endfilter %};

-- The query's code, followed by the planes of its weights if `weigh`.
CREATE OR REPLACE FUNCTION {{ s }}.encoded(query real[], weigh boolean, tuning {{ s }}.generations) RETURNS varbit
LANGUAGE plpgsql STABLE AS {% filter body %}
DECLARE
    {% if v %}
    vector {{ v }}.vector := query;
    {% endif %}
    result varbit;
BEGIN
    IF NOT (tuning.definition -> 'runs_in_sql')::boolean THEN
        RAISE feature_not_supported USING MESSAGE = {{ ("the database cannot encode vectors for index %s" % s) | literal }},
            DETAIL = 'That needs pgvector 0.7 or newer when the index is built, and a model whose layers SQL can run.',
            HINT = 'Search from Python, or call search_code or neighbors.';
    END IF;
    {% if v %}
    {{ m.for_generation("tuning.generation", "encode", ["vector", "weigh"], "result",
                        searchable | selectattr("runs_in_sql") | list) }}
    {% endif %}
    RETURN result;
END
{% endfilter %};

{# An untyped parameter resolves to text. pgvector's own casts would make the other arrays ambiguous. #}
{% for type in ["text", "real[]", "float8[]", "numeric[]", "integer[]"] + ([v ~ ".vector", v ~ ".halfvec"] if v else []) %}
{% set reals %}
    {% if type == "text" %}
    translate(query, '[]', '{}')::float8[]
    {%- else %}
    query{{ "::float8[]" if type == "numeric[]" }}
    {%- endif %}{{ "::%s.vector" % v if v and type in ("text", "float8[]", "numeric[]") }}::real[]
{% endset %}

CREATE OR REPLACE FUNCTION {{ s }}.encode(query {{ type }}) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT {{ m.cached_plans() }} AS {% filter body %}
BEGIN
    RETURN {{ s }}.encoded({{ reals }}, false, {{ s }}.current_generation());
END
{% endfilter %};

CREATE OR REPLACE FUNCTION {{ s }}.search(
    query {{ type }}, k integer DEFAULT 10, {{ api.narrowing() }}, {{ api.effort() }}, {{ api.paging() }}
) RETURNS {{ api.hits("float8") }} {{ m.cached_plans() }} AS {% filter body %}
DECLARE
    tuning {{ s }}.generations := {{ s }}.current_generation();
    vector real[] := {{ reals }};
    encoded varbit := {{ s }}.encoded(vector, true, tuning);
    code varbit := substring(encoded FOR tuning.n_bits);
    weights varbit := substring(encoded FROM tuning.n_bits + 1);
BEGIN
{{ shortcut.weighted("code", "weights", "tuning.generation") }}
{{ api.return_answer("float8", "code", "weights", vector="vector") }}
END
{% endfilter %};
{% endfor %}

{% if v %}
-- `query` counts the queries from 1.
CREATE OR REPLACE FUNCTION {{ s }}.search_many(
    queries {{ v }}.vector[], k integer DEFAULT 10, {{ api.narrowing() }}, {{ api.effort() }}
) RETURNS TABLE (query integer, id {{ ix.key_type }}, distance float8)
LANGUAGE plpgsql STABLE {{ m.cached_plans() }} AS {% filter body %}
BEGIN
    IF cardinality(queries) > {{ MAX_BATCH }} OR cardinality(queries)::bigint * k > {{ MAX_BATCH_HITS }} THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'a batch holds at most {{ MAX_BATCH }} queries and {{ MAX_BATCH_HITS }} results';
    END IF;
    RETURN QUERY
        SELECT q.place::integer, h.id, h.distance
        FROM unnest(queries) WITH ORDINALITY AS q (vector, place),
            LATERAL {{ s }}.search(q.vector, k, filter, ids, probes, rerank, exact, candidates) AS h;
END
{% endfilter %};
{% endif %}
