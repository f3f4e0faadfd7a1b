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
