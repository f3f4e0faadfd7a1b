-- A plain cast refuses values that are too small for `real`. NumPy and pgvector take them as 0.
CREATE OR REPLACE FUNCTION {{ s }}.as_reals(vector float8[]) RETURNS real[]
LANGUAGE plpgsql IMMUTABLE STRICT AS {% filter body %}
BEGIN
    RETURN vector::real[];
EXCEPTION WHEN numeric_value_out_of_range THEN
    RETURN ARRAY(SELECT CASE WHEN abs(x) <= 2::float8 ^ -150 THEN 0 ELSE x END FROM unnest(vector) AS x)::real[];
END
{% endfilter %};
