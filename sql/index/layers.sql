-- The steps of a model. The functions in SQL are inlined.

-- Exponents are clipped as in NumPy, since exp raises on underflow.
CREATE OR REPLACE FUNCTION ix.clipped_exp(x float8) RETURNS float8 LANGUAGE sql IMMUTABLE
RETURN exp(float8smaller(float8larger(x, -{{ EXPONENT_LIMIT }}), {{ EXPONENT_LIMIT }}));

CREATE OR REPLACE FUNCTION ix.sigmoid(x float8) RETURNS float8 LANGUAGE sql IMMUTABLE RETURN 1 / (1 + ix.clipped_exp(-x));

CREATE OR REPLACE FUNCTION ix.signed_sqrt(x float8) RETURNS float8 LANGUAGE sql IMMUTABLE
RETURN CASE WHEN x < 0 THEN -sqrt(-x) ELSE sqrt(x) END;

CREATE OR REPLACE FUNCTION ix.activated(activation text, sums float8[]) RETURNS float8[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    CASE activation
    WHEN 'shifted_exp' THEN
        RETURN ARRAY(SELECT ix.clipped_exp(unnest(sums) - (SELECT max(x) FROM (SELECT unnest(sums)) AS s (x))));
    WHEN 'open_exp' THEN
        RETURN (ix.unit_length(ix.activated('shifted_exp', sums || 0::float8)::ix.floats)::real[])[:cardinality(sums)];
    WHEN 'identity' THEN
        RETURN sums;
    WHEN 'relu' THEN
        RETURN ARRAY(SELECT float8larger(unnest(sums), 0));
    WHEN 'signed_sqrt' THEN
        RETURN ARRAY(SELECT ix.signed_sqrt(x) FROM (SELECT unnest(sums)) AS s (x));
    WHEN 'exp' THEN
        RETURN ARRAY(SELECT ix.clipped_exp(unnest(sums)));
    WHEN 'sigmoid' THEN
        RETURN ARRAY(SELECT ix.sigmoid(unnest(sums)));
    WHEN 'sine' THEN
        RETURN ARRAY(SELECT sin(unnest(sums)));
    END CASE;
END
$$;

-- A query's weights follow; Python's Encoder has the formula. Steps on whole vectors are much faster here than a row
-- for each bit, and what depends on `g` alone costs nothing where that is a constant.
CREATE OR REPLACE FUNCTION ix.for_each_bit(value float8, n_bits integer) RETURNS ix.floats LANGUAGE sql IMMUTABLE
RETURN array_fill(value::real, ARRAY[n_bits])::ix.floats;

-- Scales `signal` of this `width` to unit length, as if `slack` were one more of its values.
CREATE OR REPLACE FUNCTION ix.within_unit_length(signal ix.floats, width integer, slack real) RETURNS ix.floats
LANGUAGE sql IMMUTABLE
RETURN ix.first_values(ix.unit_length(ix.joined(signal, ARRAY[slack]::ix.floats)), width);

CREATE OR REPLACE FUNCTION ix.guided(projected ix.floats, guide ix.floats, g ix.generations) RETURNS ix.floats
LANGUAGE sql IMMUTABLE
RETURN ix.plus(ix.unit_length(projected), ix.times(
    ix.within_unit_length(guide, g.n_bits, coalesce((g.model -> 'guide_slack')::real, 0)),
    ix.for_each_bit((g.model -> 'guide_share')::float8, g.n_bits)));

-- The squares of the emphasis at which the weights 1 to 7 begin, or NULL if every bit weighs 1.
CREATE OR REPLACE FUNCTION ix.thresholds(scale float8, n_bits integer) RETURNS ix.floats[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE WHEN scale > 0 THEN ARRAY(
        -- The bounds keep the arithmetic of weighed_code within the range of a real.
        SELECT ix.for_each_bit(least(greatest((weight - 0.5) / (scale * sqrt(n_bits)), 1e-5), 2) ^ 2, n_bits)
        FROM generate_series(1, 7) AS weight) END;
END
$$;

-- The code, then each bit's weight from 0 to 7 as three planes: the ones bits, the twos and the fours.
CREATE OR REPLACE FUNCTION ix.weighed_code(projected ix.floats, emphasis ix.floats, thresholds ix.floats[]) RETURNS varbit
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    code varbit := ix.signs(projected);
    -- A bit weighs nothing if its emphasis has the other sign.
    agrees varbit := ~(code # ix.signs(emphasis));
    squares ix.floats;
    threshold ix.floats;
    -- heavy[n] marks the bits that weigh n or more.
    heavy varbit[];
BEGIN
    IF thresholds IS NULL THEN
        RETURN code || (code | ~code) || (code # code) || (code # code);
    END IF;
    -- Adding and taking away rounds to 0 the values whose squares would underflow, which is an error.
    squares := ix.minus(ix.plus(ix.unit_length(emphasis), thresholds[1]), thresholds[1]);
    squares := ix.times(squares, squares);
    FOREACH threshold IN ARRAY thresholds LOOP
        heavy := heavy || (agrees & ix.signs(ix.minus(squares, threshold)))::varbit;
    END LOOP;
    RETURN code || (heavy[1] # heavy[2] # heavy[3] # heavy[4] # heavy[5] # heavy[6] # heavy[7])
        || (heavy[2] # heavy[4] # heavy[6]) || heavy[4];
END
$$;
