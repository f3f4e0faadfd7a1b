{# Orders candidates by the true distance of their vectors. #}
{% import "macros.sql" as m with context %}
{% include "index/reals.sql" %}


{# From the float8[] `query` to the float8[] `vector`, summed in float8. #}
{% macro summed_distance(vector) -%}
(
    {% if ix.metric == "cosine" %}
    SELECT CASE WHEN sum(e.x * e.x) = 0 OR sum(e.q * e.q) = 0 THEN 'NaN'
        ELSE greatest(0, 1 - sum(e.x * e.q) / (sqrt(sum(e.x * e.x)) * sqrt(sum(e.q * e.q)))) END
    {% elif ix.metric == "l2" %}
    SELECT sqrt(sum((e.x - e.q) * (e.x - e.q)))
    {% else %}
    SELECT -sum(e.x * e.q)
    {% endif %}
    {# Adding and taking away rounds to 0 any value so small that its square would raise an underflow error. #}
    FROM (
        SELECT unnest({{ vector }}){{ " + 1e-130::float8 - 1e-130::float8" if ix.value_kind == "float8[]" }}, unnest(query)
    ) AS e (x, q))
{%- endmacro %}

{% set stored = "t.value::float8[]" if ix.value_is_array else "t.value::real[]::float8[]" %}

{# From the query to the vector of the row t of `rows`. #}
{% macro true_distance(rows) -%}
    {% if v %}
    -- pgvector sums in float32, whose range the squares of very long or short vectors leave.
    SELECT CASE WHEN query_is_ordinary AND width_bucket({{ v }}.vector_norm(t.narrow), ordinary_lengths) = 1
        THEN t.narrow OPERATOR({{ v }}.{{ {"cosine": "<=>", "l2": "<->", "ip": "<#>"}[ix.metric] }}) narrow_query
        ELSE {{ s }}.wide_distance({{ stored }}, vector::float8[]) END
    -- The call of vector() and OFFSET 0 see to it that a vector stored out of line is fetched only once.
    FROM (SELECT t.value, {{ v }}.vector(t.value::{{ v }}.vector, -1, false) AS narrow FROM {{ rows }} OFFSET 0) AS t
    {% else %}
    SELECT {{ summed_distance(stored) }} FROM {{ rows }}
    {% endif %}
{%- endmacro %}

CREATE OR REPLACE FUNCTION {{ s }}.wide_distance(vector float8[], query float8[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT AS {% filter body %}
BEGIN
    RETURN {{ summed_distance("vector") }};
END
{% endfilter %};

CREATE OR REPLACE FUNCTION {{ s }}.reranked(hits {{ s }}.hit[], vector real[], n bigint) RETURNS {{ s }}.hit[]
LANGUAGE plpgsql STABLE AS {% filter body %}
#variable_conflict use_variable
DECLARE
    {% if v %}
    narrow_query {{ v }}.vector := vector;
    -- width_bucket tests both bounds with one computation of the length, where BETWEEN would take two.
    ordinary_lengths CONSTANT float8[] := '{1e-10, 1e15}'::float8[];
    query_is_ordinary boolean := width_bucket({{ v }}.vector_norm(narrow_query), ordinary_lengths) = 1;
    {% else %}
    query float8[] := vector;
    {% endif %}
BEGIN
    RETURN {% call m.best("n") %}
        {% if ix.coordinates %}
        SELECT g.id, ({{ true_distance("(SELECT g.value) AS t") }})
        FROM {{ s }}.gathered(ARRAY(SELECT h.id FROM unnest(hits) AS h)) AS g
        {% else %}
        SELECT h.id, ({{ true_distance("%s.source() AS t WHERE %s" % (s, m.same_row("t.id", "h.id"))) }})
        FROM unnest(hits) AS h
        {% endif %}
    {% endcall %};
END
{% endfilter %};
