-- Codes that cluster are kept in cells. Every code lies in the cell of its nearest centre.

-- The nearest `n` cells within `farthest`, nearest first, each as distance * 65536 + cell.
CREATE OR REPLACE FUNCTION ix.nearest_cells_x(code varbit, n integer, farthest integer) RETURNS integer[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cells integer[];
BEGIN
    IF farthest IS NULL THEN
        cells := ARRAY(SELECT ix.hamming(c.centre, code)::integer * 65536 + c.cell FROM ix.centres_x AS c ORDER BY 1 LIMIT n);
    ELSE
        cells := ARRAY(
            SELECT ix.hamming(c.centre, code)::integer * 65536 + c.cell
            FROM ix.centres_x AS c WHERE ix.hamming(c.centre, code) <= farthest::{{ bit_count }} ORDER BY 1 LIMIT n);
    END IF;
    IF cells[1] IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('index %I has lost its cells', {{ name | literal }}), HINT = 'Rebuild it.';
    END IF;
    RETURN cells;
END
$$;

-- For the triggers, which run as the owner already.
CREATE OR REPLACE FUNCTION ix.cell_and_ring_x(code varbit) RETURNS integer[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    nearest integer := (SELECT min(ix.hamming(c.centre, code)::integer * 65536 + c.cell) FROM ix.centres_x AS c);
BEGIN
    IF nearest IS NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'the cells are gone';
    END IF;
    RETURN ARRAY[nearest & 65535, nearest >> 16];
END
$$;

-- Exactly the `n` codes nearest to `code` within `radius`.
CREATE OR REPLACE FUNCTION ix.closest_in_cells_x(code varbit, n bigint, radius integer) RETURNS ix.hit[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    cells integer[] := ix.nearest_cells_x(code, 16, NULL);
    listed_all boolean := cardinality(cells) < 16;
    nearest integer := cells[1] >> 16;
    done integer := 0;
    upto integer := CASE WHEN n > {{ MAX_K }} THEN 16 ELSE 1 END;
    bound {{ bit_count }} := radius;
    hits ix.hit[] := '{}';
BEGIN
    LOOP
        -- Take a row within `radius`. Its ring is at least its centre's distance less `radius`, by the triangle
        -- inequality. It is at most nearest + radius, or the row would belong to the nearest centre.
        hits := ARRAY(SELECT ROW(best.id, best.distance)::ix.hit FROM (
            SELECT h.id, h.distance FROM (
                SELECT earlier.id, earlier.distance FROM unnest(hits) AS earlier
                UNION ALL
                SELECT near.id, near.distance
                FROM unnest(cells[done + 1 : upto]) AS chosen (cell), LATERAL (
                    SELECT c.id, ix.hamming(c.code, code) AS distance
                    FROM ix.codes_x AS c
                    WHERE c.cell = (chosen.cell & 65535)::smallint
                      AND c.ring BETWEEN ((chosen.cell >> 16) - radius)::smallint AND (nearest + radius)::smallint
                      AND ix.hamming(c.code, code) <= bound
                    OFFSET 0
                ) AS near
                WHERE chosen.cell >> 16 <= nearest + 2 * radius
            ) AS h
            ORDER BY h.distance, {{ by_key("h.id") }} LIMIT n) AS best);
        IF cardinality(hits) = n THEN
            radius := (hits[n]).distance;
            bound := radius;
        END IF;
        done := least(upto, cardinality(cells));
        IF done = cardinality(cells) AND NOT listed_all AND cells[done] >> 16 <= nearest + 2 * radius THEN
            cells := ix.nearest_cells_x(code, NULL, nearest + 2 * radius);
            listed_all := true;
        END IF;
        EXIT WHEN done >= cardinality(cells) OR cells[done + 1] >> 16 > nearest + 2 * radius;
        -- The rounds grow, and each tightens the radius for the next.
        upto := CASE WHEN n > {{ MAX_K }} THEN cardinality(cells) ELSE upto * 4 END;
    END LOOP;
    RETURN hits;
END
$$;
{% if index.learned %}

-- Where a search for `depth` results looks: first a Hamming distance past which rows are not worth weighing, then the
-- cells. The build has tuned both, unless the caller sets the number of cells with `probes`. When the caller asks for
-- at least the default number, or gives no depth, every row in the cells is weighed. Cells are ranked as rows were
-- assigned to them, so a stored row finds itself.
CREATE OR REPLACE FUNCTION ix.route_x(code varbit, depth float8, probes integer, g ix.generations) RETURNS smallint[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tier integer := width_bucket(depth - 0.001::float8, '{{ DEPTHS | array }}'::float8[]) + 1;
    ranked integer[] := ARRAY(
        SELECT ix.hamming(c.centre, code)::integer * 65536 + c.cell FROM ix.centres_x AS c
        ORDER BY 1 LIMIT coalesce(probes, g.probes[tier]));
    reach float8 := CASE WHEN probes IS NULL THEN g.reaches[tier] * ((ranked[1] >> 16) + 1) END;
    route smallint[] := ARRAY[coalesce(
        (ranked[1] >> 16) + CASE WHEN probes IS NULL OR probes < g.probes[tier] THEN g.slacks[tier] END, g.n_bits)::smallint];
    cell integer;
BEGIN
    FOREACH cell IN ARRAY ranked LOOP
        EXIT WHEN cell >> 16 > reach;
        route := route || (cell & 65535)::smallint;
    END LOOP;
    RETURN route;
END
$$;

-- The best `n` rows by weighted distance, among those that a search for `depth` results reads. It reads on until it
-- has `needed` rows.
CREATE OR REPLACE FUNCTION ix.weigh_near_x(
    code varbit, weights varbit, n bigint, needed bigint, depth float8, probes integer, g ix.generations
) RETURNS ix.hit[] LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
{% include "search/weights.sql" %}
    route smallint[] := ix.route_x(code, depth, probes, g);
    farthest {{ bit_count }};
    hits ix.hit[];
BEGIN
    LOOP
        farthest := route[1];
        hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::ix.hit FROM (
            SELECT c.id, ix.score(c.code, code, flipped_1, flipped_2, flipped_4) FROM ix.codes_x AS c
            WHERE c.cell = ANY (route[2:]) AND ix.hamming(c.code, code) <= farthest
            ORDER BY 2, {{ by_key("c.id") }} LIMIT n) AS best (id, score));
        EXIT WHEN cardinality(hits) >= needed;
        -- This fails if the centres are gone.
        PERFORM ix.nearest_cells_x(code, 1, NULL) WHERE cardinality(route) = 1;
        EXIT WHEN farthest >= g.n_bits AND (cardinality(route) > g.cells OR probes >= g.cells);
        probes := greatest(probes, cardinality(route) - 1)
            * CASE WHEN farthest < g.n_bits THEN 2 ELSE ix.widening(needed, cardinality(hits)) END;
        route := ix.route_x(code, NULL, probes, g);
    END LOOP;
    RETURN hits;
END
$$;
{% endif %}
