-- Codes that don't cluster are indexed by parts: multi-index hashing (Norouzi, Punjani and Fleet 2012). If two codes
-- are within `radius`, some part j of them, counted from 1, is within (radius - j + 1) / parts.

-- Every way to flip up to four of 16 bits, the fewest flips first. A session works this out once, as a constant.
CREATE OR REPLACE FUNCTION ix.flips() RETURNS integer[] LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    WITH RECURSIVE flips (mask, bits, highest) AS (
        SELECT 0, 0, -1
        UNION ALL
        SELECT f.mask | (1 << b), f.bits + 1, b FROM flips AS f, generate_series(f.highest + 1, 15) AS b WHERE f.bits < 4)
    SELECT array_agg(f.mask ORDER BY f.bits, f.mask) FROM flips AS f
$$;

CREATE OR REPLACE FUNCTION ix.part_value(code varbit, start integer, part_bits integer) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN substring(code FROM start + 1 FOR part_bits)::integer;

-- The value of each part of a code.
CREATE OR REPLACE FUNCTION ix.part_values(code varbit, g ix.generations) RETURNS integer[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    start integer;
    result integer[] := '{}';
BEGIN
    FOREACH start IN ARRAY g.parts LOOP
        result := result || ix.part_value(code, start, g.part_bits);
    END LOOP;
    RETURN result;
END
$$;

-- The flips that part j of `parts` needs at `radius`.
CREATE OR REPLACE FUNCTION ix.part_flips(j integer, parts integer, radius integer) RETURNS integer[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (ix.flips())[: ('{0, 1, 17, 137, 697, 2517}'::integer[])[(radius + parts - j + 1) / parts * (j <= parts)::integer + 1]];
