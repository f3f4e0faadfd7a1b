-- Exponents are clipped as in NumPy, since exp raises on underflow.
CREATE OR REPLACE FUNCTION ix.activated(activation text, sums float8[]) RETURNS float8[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    CASE activation
    WHEN 'shifted_exp' THEN
        RETURN ARRAY(
            SELECT exp(float8larger(unnest(sums) - (SELECT max(x) FROM (SELECT unnest(sums)) AS s (x)), -{{ EXPONENT_LIMIT }})));
    WHEN 'identity' THEN
        RETURN sums;
    WHEN 'relu' THEN
        RETURN ARRAY(SELECT greatest(x, 0) FROM (SELECT unnest(sums)) AS s (x));
    WHEN 'signed_sqrt' THEN
        RETURN ARRAY(SELECT sign(x) * sqrt(abs(x)) FROM (SELECT unnest(sums)) AS s (x));
    WHEN 'exp' THEN
        RETURN ARRAY(SELECT exp(least(greatest(unnest(sums), -{{ EXPONENT_LIMIT }}), {{ EXPONENT_LIMIT }})));
    WHEN 'sigmoid' THEN
        RETURN ARRAY(SELECT 1 / (1 + exp(least(greatest(-unnest(sums), -{{ EXPONENT_LIMIT }}), {{ EXPONENT_LIMIT }}))));
    WHEN 'sine' THEN
        RETURN ARRAY(SELECT sin(unnest(sums)));
    END CASE;
END
$$;

-- Each bit's weight from 0 to 7, as three planes: the ones bits, the twos and the fours. Python's Encoder has the
-- formula. Steps on whole vectors are much faster here than a row for each bit.
CREATE OR REPLACE FUNCTION ix.weight_planes(code varbit, projected ix.floats, guide ix.floats, model jsonb) RETURNS varbit
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    scale float8 := model -> 'weight_scale';
    shape integer[] := ARRAY[length(code)];
    emphasis ix.floats := ix.unit_length(projected);
    -- One step of weight, in units of emphasis, and the threshold of the next weight.
    step ix.floats;
    threshold ix.floats;
    opposite ix.floats;
    -- heavy[n] marks the bits that weigh n or more.
    heavy varbit[];
BEGIN
    IF scale = 0 THEN
        RETURN (code | ~code) || (code # code) || (code # code);
    ELSIF guide IS NOT NULL THEN
        emphasis := ix.unit_length(ix.plus(
            emphasis, ix.times(ix.unit_length(guide), array_fill((model -> 'guide_share')::real, shape)::ix.floats)));
    END IF;
    threshold := array_fill((0.5 / (scale * sqrt(length(code))))::real, shape);
    step := ix.plus(threshold, threshold);
    opposite := ix.minus(ix.minus(emphasis, emphasis), emphasis);
    FOR weight IN 1 .. 7 LOOP
        heavy[weight] := (code & ix.signs(ix.minus(emphasis, threshold))) | (~code & ix.signs(ix.minus(opposite, threshold)));
        threshold := ix.plus(threshold, step);
    END LOOP;
    RETURN (heavy[1] # heavy[2] # heavy[3] # heavy[4] # heavy[5] # heavy[6] # heavy[7])
        || (heavy[2] # heavy[4] # heavy[6]) || heavy[4];
END
$$;
