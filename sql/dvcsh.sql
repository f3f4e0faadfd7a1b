-- The functions that all indexes and roles share. They hold no state, and no index calls them, so
-- whoever owns this schema has no hold on another role's index.

CREATE FUNCTION dvcsh.hamming(a varbit, b varbit) RETURNS integer
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF pg_catalog.length(a) <> pg_catalog.length(b) THEN
        RAISE string_data_length_mismatch USING
            MESSAGE = pg_catalog.format('cannot compare a code of %s bits with one of %s', length(a), length(b)),
            HINT = 'A cast to bit(n) pads or cuts silently. Cast to varbit instead.';
    END IF;
    RETURN pg_catalog.bit_count(a # b);
END
$$;

-- The sum of the weights of the bits that differ. The first weight belongs to the first bit.
CREATE FUNCTION dvcsh.weighted_hamming(a varbit, b varbit, weights double precision[]) RETURNS double precision
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    total double precision := 0;
    weight double precision;
    place integer := 0;
BEGIN
    PERFORM dvcsh.hamming(a, b);
    IF pg_catalog.cardinality(weights) <> pg_catalog.length(a) THEN
        RAISE string_data_length_mismatch USING MESSAGE = pg_catalog.format(
            'a code of %s bits needs as many weights, not %s', length(a), cardinality(weights));
    END IF;
    FOREACH weight IN ARRAY weights LOOP
        IF weight IS NULL OR weight IN ('NaN', 'Infinity', '-Infinity') THEN
            RAISE invalid_parameter_value USING
                MESSAGE = pg_catalog.format('weight %s is not a finite number', place + 1);
        END IF;
        IF pg_catalog.get_bit(a, place) <> pg_catalog.get_bit(b, place) THEN
            total := total + weight;
        END IF;
        place := place + 1;
    END LOOP;
    RETURN total;
END
$$;

GRANT USAGE ON SCHEMA dvcsh TO PUBLIC;
GRANT EXECUTE ON FUNCTION dvcsh.hamming, dvcsh.weighted_hamming TO PUBLIC;

COMMENT ON FUNCTION dvcsh.hamming IS 'The number of bits in which two codes differ.';
COMMENT ON FUNCTION dvcsh.weighted_hamming IS 'The sum of the weights of the bits in which two codes differ.';
