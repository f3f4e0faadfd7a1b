{% set kind = "text" if index.learned and index.value_type[1] == "text" else index.value_kind %}
{% if kind == "text" %}
-- On a coordinator, text stands in for pgvector's types. Some of its shards may have arrays instead.
CREATE OR REPLACE FUNCTION ix.numbers_in(value text) RETURNS float8[] LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE right(value, 1) WHEN ']' THEN translate(value, '[]', '{}') ELSE value END::float8[];

{% endif %}
-- The number of dimensions, or of bits, of a value of the indexed column.
CREATE OR REPLACE FUNCTION ix.width_of(value {{ value_type }}) RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE
{% if kind in ("real[]", "float8[]") %}
RETURN cardinality(value);
{% elif kind == "text" %}
RETURN cardinality(ix.numbers_in(value));
{% elif kind in ("vector", "halfvec") %}
RETURN {{ index.value_type[0] | ident }}.vector_dims(value);
{% elif kind == "int8" %}
RETURN CASE WHEN value IS NOT NULL THEN 64 END;
{% else %}
RETURN {{ {"bit": 1, "hex": 4, "bytea": 8}[kind] }} * length(value);
{% endif %}

-- Whether a value can be indexed among values of `width`. Python's Reader tells why another cannot.
CREATE OR REPLACE FUNCTION ix.is_usable(value {{ value_type }}, width integer) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
{% if kind in ("real[]", "float8[]") %}
-- NaN counts as larger than any number, and these bounds are where float32 ends.
RETURN (cardinality(value) = width AND array_ndims(value) = 1
    AND 3.4028235677973366e38::float8 > ALL (value) AND -3.4028235677973366e38::float8 < ALL (value)) IS TRUE;
{% elif kind == "text" %}
RETURN (
    SELECT (cardinality(v) = width AND array_ndims(v) = 1
        AND 3.4028235677973366e38::float8 > ALL (v) AND -3.4028235677973366e38::float8 < ALL (v)) IS TRUE
    FROM ix.numbers_in(value) AS v);
{% elif kind == "hex" %}
RETURN (ix.width_of(value) = width AND ltrim(value COLLATE "C", '0123456789abcdefABCDEF') = '') IS TRUE;
{% else %}
RETURN (ix.width_of(value) = width) IS TRUE;
{% endif %}
{% if not index.learned %}

CREATE OR REPLACE FUNCTION ix.bits_of(value {{ value_type }}) RETURNS varbit LANGUAGE sql STABLE PARALLEL SAFE
{% if kind == "bit" %}
RETURN value::varbit;
{% elif kind == "int8" %}
RETURN value::bit(64)::varbit;
{% elif kind == "bytea" %}
RETURN ('x' || encode(value, 'hex'))::varbit;
{% else %}
RETURN ('x' || value)::varbit;
{% endif %}
{% endif %}

-- The width that most of the first rows have, for an index that has no build to go by.
CREATE OR REPLACE FUNCTION ix.usual_width() RETURNS integer LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN (
        SELECT mode() WITHIN GROUP (ORDER BY first.width)
        FROM (SELECT ix.width_of(t.value) FROM ix.source() AS t WHERE ix.width_of(t.value) > 0 LIMIT 201) AS first (width));
END
$$;
{% if index.learned %}

-- A plain cast refuses values that are too small for `real`. NumPy and pgvector take them as 0.
CREATE OR REPLACE FUNCTION ix.as_reals(vector float8[]) RETURNS real[] LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN vector::real[];
EXCEPTION WHEN numeric_value_out_of_range THEN
    RETURN ARRAY(SELECT CASE WHEN abs(x) <= 2::float8 ^ -150 THEN 0 ELSE x END FROM unnest(vector) AS x)::real[];
END
$$;

CREATE OR REPLACE FUNCTION ix.reals_of(value {{ value_type }}) RETURNS real[] LANGUAGE sql IMMUTABLE
RETURN {% if kind == "float8[]" %}ix.as_reals(value){% elif kind == "text" %}ix.as_reals(ix.numbers_in(value)){% else %}value::real[]{% endif %};
{% endif %}
