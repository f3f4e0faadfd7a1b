{% import "macros.sql" as m with context %}
{% import "index/api_macros.sql" as api with context %}
{% set distance_type = "float8" if ix.learned else "integer" %}

CREATE OR REPLACE FUNCTION {{ s }}.neighbors(
    key {{ ix.key_type }}, k integer DEFAULT 10, {{ api.narrowing() }}, {{ api.effort() ~ "," if ix.learned }} {{ api.paging() }}
) RETURNS {{ api.hits(distance_type) }} {{ m.cached_plans() }} AS {% filter body %}
#variable_conflict use_variable
DECLARE
    tuning {{ s }}.generations := {{ s }}.current_generation();
    query varbit;
    vector real[];
BEGIN
    {{ m.for_generation("tuning.generation", "stored_query", ["key"], "query", searchable) }}
    IF query IS NULL AND key IS NOT NULL THEN
        -- A row that is hidden from the caller gives the same error as one that does not exist.
        RAISE no_data_found USING MESSAGE = format('index %s has no row with key %s', {{ s | literal }}, key),
            HINT = 'The row may be missing, hold a NULL, have been refused, or be waiting for sync.';
    END IF;
    {% if ix.learned %}
    IF coalesce(rerank, tuning.rerank_by_default OR candidates IS NOT NULL) THEN
        vector := (
            SELECT {{ s ~ ".as_reals(t.value)" if ix.value_kind == "float8[]" else "t.value::real[]" }}
            FROM {{ s }}.{{ "gathered(ARRAY[key])" if ix.coordinates else "source()" }} AS t
            WHERE {{ m.same_row("t.id", "key") }});
    END IF;
    {{ api.return_answer(distance_type, "substring(query FOR tuning.n_bits)", "substring(query FROM tuning.n_bits + 1)",
                         leave_out="key", vector="vector") }}
    {% else %}
    {{ api.return_answer(distance_type, "query", leave_out="key") }}
    {% endif %}
END
{% endfilter %};
