-- A node of the tree with its distance from a code, as one number that sorts by both. These are inlined.
CREATE OR REPLACE FUNCTION ix.ranked(centre varbit, code varbit, cell integer) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$SELECT (ix.hamming(centre, code)::bigint << 32) + cell$$;

CREATE OR REPLACE FUNCTION ix.cell_of(ranked bigint) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN (ranked & 4294967295)::integer;

CREATE OR REPLACE FUNCTION ix.distance_of(ranked bigint) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN (ranked >> 32)::integer;

CREATE OR REPLACE FUNCTION ix.lost_cells() RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('index %I has lost its cells', {{ name | literal }}), HINT = 'Rebuild it.';
END
$$;

-- How many leaves nearly always hold `n` rows.
CREATE OR REPLACE FUNCTION ix.cells_to_hold(n bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 4 + 2 * n / {{ places.leaf_rows }};

-- The place in `probes`, `reaches` and `slacks` of the effort for `depth` results.
CREATE OR REPLACE FUNCTION ix.tier_of(depth float8) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN width_bucket(depth - 0.001::float8, '{{ DEPTHS | array }}'::float8[]) + 1;
{% if places.for_vectors %}

-- Whether `n` candidates are too few, given the distance of the last. A distance of codes is 0 if the row has the query's
-- own code, and an estimate is negative if it cannot rank the row: see vector_route.sql. Only reranking tells such rows
-- apart. An inner product has no such test.
CREATE OR REPLACE FUNCTION ix.needs_more(last_distance float8, n bigint) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN {% if index.metric == "ip" %}false{% else %}last_distance <= 0 AND n < {{ places.rules.ample_candidates }}{% endif %};
{% endif %}
