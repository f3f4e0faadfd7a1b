-- Codes that don't cluster are indexed by parts: multi-index hashing (Norouzi, Punjani and Fleet 2012). If two codes
-- are within `radius`, some part j of them, counted from 1, is within (radius - j + 1) / parts.
--
-- If only the first part is, and only just, the radius is used up: each other part differs by exactly one bit more than
-- its share. That fixes their parities, so the first part's index holds some of those, and its largest look-up reads
-- only the rows that have the right ones.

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

-- The parities of the parts after the first, in a code that each of those parts only just misses at `radius`. At
-- radius -1 that is `code` itself.
CREATE OR REPLACE FUNCTION ix.parities(code varbit, radius integer, starts integer[], part_bits integer) RETURNS smallint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 0
    {% for j in range(2, places.parity_parts + 2) %}
    + {{ 2 ** loop.index0 }} * coalesce((bit_count(substring(code FROM starts[{{ j }}] + 1 FOR part_bits))
        + (radius + cardinality(starts) - {{ j - 1 }}) / cardinality(starts)) % 2, 0)
    {% endfor %};

-- Every way to flip exactly `bits` bits.
{% set counts = "('{0, 1, 17, 137, 697, 2517}'::integer[])" %}
CREATE OR REPLACE FUNCTION ix.flips_of(bits integer) RETURNS integer[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (ix.flips())[{{ counts }}[bits + 1] + 1 : {{ counts }}[bits + 2]];

-- The flips that part j of `parts` needs at `radius`.
CREATE OR REPLACE FUNCTION ix.part_flips(j integer, parts integer, radius integer) RETURNS integer[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (ix.flips())[: {{ counts }}[(radius + parts - j + 1) / parts * (j <= parts)::integer + 1]];
