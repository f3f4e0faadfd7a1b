-- The true distance of two vectors, in the index's metric.
{% set wide = "t.value::float8[]" if index.value_is_array else "t.value::real[]::float8[]" %}
{% set row %}{% if index.coordinates %}(SELECT h.value) AS t{% else %}ix.source() AS t WHERE ix.same_row(t.id, h.id){% endif %}{% endset %}

-- Summed in float8. It returns a table so as to be inlined.
CREATE OR REPLACE FUNCTION ix.summed_distance(vector float8[], query float8[]) RETURNS TABLE (distance float8)
LANGUAGE sql IMMUTABLE AS $$
    {% if index.metric == "cosine" %}
    SELECT CASE WHEN sum(e.x * e.x) = 0 OR sum(e.q * e.q) = 0 THEN 'NaN'
        ELSE greatest(0, 1 - sum(e.x * e.q) / (sqrt(sum(e.x * e.x)) * sqrt(sum(e.q * e.q)))) END
    {% elif index.metric == "l2" %}
    SELECT sqrt(sum((e.x - e.q) * (e.x - e.q)))
    {% else %}
    SELECT -sum(e.x * e.q)
    {% endif %}
    {% if index.value_kind == "float8[]" %}
    -- Adding and taking away rounds to 0 any value so small that its square would raise an underflow error.
    FROM (SELECT unnest(vector) + 1e-130::float8 - 1e-130::float8, unnest(query)) AS e (x, q)
    {% else %}
    FROM (SELECT unnest(vector), unnest(query)) AS e (x, q)
    {% endif %}
$$;

CREATE OR REPLACE FUNCTION ix.wide_distance(vector float8[], query float8[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN (SELECT d.distance FROM ix.summed_distance(vector, query) AS d);
END
$$;
{% if pgvector %}

-- pgvector sums in float32, whose range the squares of very long or short vectors leave. width_bucket tests both bounds
-- with one computation of the length, where BETWEEN would take two.
CREATE OR REPLACE FUNCTION ix.is_ordinary(vector pgvector.vector) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN width_bucket(pgvector.vector_norm(vector), '{1e-10, 1e15}'::float8[]) = 1;

-- `wide` and `narrow` are the row's vector in both types. It is inlined, so `wide` is worked out only if needed.
CREATE OR REPLACE FUNCTION ix.true_distance(wide float8[], narrow pgvector.vector, query pgvector.vector, query_is_ordinary boolean)
RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN query_is_ordinary AND ix.is_ordinary(narrow)
    THEN narrow OPERATOR(pgvector.{{ {"cosine": "<=>", "l2": "<->", "ip": "<#>"}[index.metric] }}) query
    ELSE ix.wide_distance(wide, query::real[]::float8[]) END;
{% endif %}

-- The best `n` of `hits` by true distance.
CREATE OR REPLACE FUNCTION ix.reranked(hits ix.hit[], vector real[], n bigint, g ix.generations) RETURNS ix.hit[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    {% if pgvector %}
    query ix.floats := vector;
    query_is_ordinary boolean := ix.is_ordinary(query);
    {% else %}
    query float8[] := vector;
    {% endif %}
BEGIN
    RETURN ARRAY(SELECT ROW(best.id, best.distance)::ix.hit FROM (
        SELECT h.id, (
            {% if pgvector %}
            SELECT ix.true_distance({{ wide }}, t.narrow, query, query_is_ordinary)
            FROM (SELECT t.value, ix.fetched(t.value::ix.floats) AS narrow FROM {{ row }} OFFSET 0) AS t
            {% else %}
            SELECT (SELECT d.distance FROM ix.summed_distance({{ wide }}, query) AS d) FROM {{ row }}
            {% endif %}
        ) AS distance
        {% if index.coordinates %}
        FROM ix.gathered(ARRAY(SELECT h.id FROM unnest(hits) AS h), g) AS h
        {% else %}
        FROM unnest(hits) AS h
        {% endif %}
        ORDER BY 2, {{ by_key("h.id") }} LIMIT n) AS best
        -- A row can be gone if it was deleted with the triggers disabled.
        WHERE best.distance IS NOT NULL);
END
$$;
