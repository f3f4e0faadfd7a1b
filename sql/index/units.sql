-- A slot's model as constants of a plan, since reading its rows costs several times as much as the arithmetic. These
-- functions are IMMUTABLE so that they run only as encode_x is planned, all under one snapshot. What they gave may be
-- out of date later, so encode_x uses it only for the very generation that planned_x named.

-- The generation whose model the slot holds. Until it is ready, the rows may still be those of an earlier one.
CREATE OR REPLACE FUNCTION ix.planned_x() RETURNS ix.generations LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT g FROM ix.generations AS g WHERE g.slot = '{{ slot }}' AND g.state IN ('ready', 'current'));
END
$$;

-- Whether that model has one of the default learner's shapes, and is small enough for each session to keep a copy.
-- Naming tables as `renewed_by` has the caller's plan made again when they are emptied or analysed, as by every build.
CREATE OR REPLACE FUNCTION ix.fits_plan_x(renewed_by regclass[]) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    g ix.generations := ix.planned_x();
    -- Each layer's weights, inputs and activation. The numbers of the projection and the guide will follow.
    shape text := (
        SELECT string_agg(concat_ws(' ',
            (ARRAY['copy', 'scale', 'matrix'])[l.rank + 1], array_to_string(l.inputs, '&'), l.activation,
            CASE WHEN l.unit THEN 'unit' END), ', ')
        FROM unnest(g.layers) AS l);
BEGIN
    RETURN concat_ws('; ', shape, g.model ->> 'projection', g.model ->> 'guide') ~
            '^copy 0 (identity|signed_sqrt)( unit)?, (matrix 1 identity; 2|matrix 1 relu, matrix 2&1 identity; 3'
            '|matrix 1 relu, matrix 2 (open_exp|shifted_exp unit|sigmoid), matrix 3&1 identity, matrix 3 identity; 4; 5)$'
        AND (
            SELECT sum(pg_column_size(u.weights)) <= 8 * 1024 * 1024 AND max(pg_column_size(u.weights)) < 4 * {{ MAX_DIMENSIONS }}
            FROM ix.units_x AS u WHERE u.layer > 0);
END
$$;

-- Each unit's weights, with its bias as one more.
CREATE OR REPLACE FUNCTION ix.planned_layer_x(number integer) RETURNS ix.floats[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT ix.joined(u.weights, ARRAY[u.bias]::ix.floats) FROM ix.units_x AS u WHERE u.layer = number ORDER BY u.unit);
END
$$;
