-- The model of generation `g`, run by pgvector, as Python's Encoder runs it. The result is the code, followed by the
-- three planes of its weights if `weigh`.
CREATE OR REPLACE FUNCTION ix.encode_x(input ix.floats, weigh boolean, g ix.generations) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    projection integer := g.model -> 'projection';
    -- The model's input, then the output of each layer.
    outputs ix.floats[] := ARRAY[input];
    step ix.layer;
    number smallint := 0;
    signal ix.floats;
    sums float8[];
    code varbit;
BEGIN
    IF ix.dimensions(input) <> g.dimensions THEN
        RAISE data_exception USING
            MESSAGE = format('expected a vector of %s dimensions, got %s', g.dimensions, ix.dimensions(input));
    END IF;
    FOREACH step IN ARRAY g.layers LOOP
        EXIT WHEN number = projection AND NOT weigh;
        number := number + 1;
        signal := outputs[step.inputs[1] + 1];
        FOR place IN 2 .. cardinality(step.inputs) LOOP
            signal := ix.joined(signal, outputs[step.inputs[place] + 1]);
        END LOOP;
        IF step.rank = 2 THEN
            -- The layers of the default model take one statement each.
            CASE step.activation
            WHEN 'identity' THEN
                signal := ARRAY(
                    SELECT u.bias - ix.negative_dot(u.weights, signal) FROM ix.units_x AS u WHERE u.layer = number ORDER BY u.unit);
            WHEN 'relu' THEN
                signal := ARRAY(
                    SELECT float8larger(u.bias - ix.negative_dot(u.weights, signal), 0)
                    FROM ix.units_x AS u WHERE u.layer = number ORDER BY u.unit);
            WHEN 'shifted_exp' THEN
                signal := ARRAY(SELECT exp(float8larger(summed.x - max(summed.x) OVER (), -{{ EXPONENT_LIMIT }})) FROM (
                    SELECT u.bias - ix.negative_dot(u.weights, signal) FROM ix.units_x AS u WHERE u.layer = number ORDER BY u.unit
                ) AS summed (x));
            ELSE
                signal := ix.activated(step.activation, ARRAY(
                    SELECT u.bias - ix.negative_dot(u.weights, signal) FROM ix.units_x AS u WHERE u.layer = number ORDER BY u.unit));
            END CASE;
        ELSIF step.rank = 1 THEN
            sums := signal::real[];
            signal := ix.activated(step.activation, ARRAY(
                SELECT u.bias + (u.weights::real[])[1] * sums[u.unit] FROM ix.units_x AS u WHERE u.layer = number ORDER BY u.unit));
        ELSIF step.activation <> 'identity' THEN
            signal := ix.activated(step.activation, signal::real[]);
        END IF;
        IF step.unit THEN
            signal := ix.unit_length(signal);
        END IF;
        outputs[number + 1] := signal;
    END LOOP;
    signal := outputs[projection + 1];
    code := ix.signs(signal);
    IF weigh THEN
        RETURN code || ix.weight_planes(code, signal, outputs[(g.model ->> 'guide')::integer + 1], g.model);
    END IF;
    RETURN code;
END
$$;
