-- Cells of vectors. Python's VectorCells explains what a row keeps, and its Rules the numbers here. A midpoint tells of
-- many rows' vectors, so these functions read it with the caller's rights.
{% set rules = places.rules %}
{% set is_query = false %}
{% set remoteness %}c.half_square + length * ix.negative_half_dot(c.midpoint, halves){% endset %}

-- The origin, followed by the signs of the rotation.
CREATE OR REPLACE FUNCTION ix.frame_x(required boolean) RETURNS ix.floats LANGUAGE plpgsql STABLE AS $$
DECLARE
    frame ix.floats := (SELECT c.reals FROM ix.centres_x AS c WHERE c.parent = -2);
BEGIN
    IF frame IS NULL AND required THEN
        PERFORM ix.lost_cells();
    END IF;
    RETURN frame;
END
$$;

-- The same as a constant of a plan, in the way of index/units.sql.
CREATE OR REPLACE FUNCTION ix.planned_frame_x(renewed_by regclass) RETURNS ix.floats LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ix.frame_x(false);
END
$$;

-- The values of the layout's columns for a new row.
CREATE OR REPLACE FUNCTION ix.place_vector_x(code varbit, vector ix.floats, g ix.generations) RETURNS ix.place
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
{% include "layouts/vector_point.sql" %}
    beam integer := {{ BEAM }};
    leaf record;
    anchor ix.floats;
    rest ix.floats;
    zeros ix.floats;
    place ix.place;
BEGIN
{% include "layouts/vector_descent.sql" %}
    -- Sorting whole rows would copy each midpoint.
    SELECT c.* INTO leaf FROM ix.centres_x AS c WHERE c.ctid = (
        SELECT c.ctid FROM ix.centres_x AS c WHERE c.parent = ANY (parents) ORDER BY {{ remoteness }} LIMIT 1);
    IF NOT FOUND THEN
        PERFORM ix.lost_cells();
    END IF;
    place.cell := leaf.cell;
    place.ring := ix.hamming(leaf.centre, code) * CASE WHEN ix.hamming(leaf.centre, code) > leaf.radius THEN -1 ELSE 1 END;
    zeros := ix.minus(direction, direction);
    anchor := ix.scaled(leaf.midpoint::ix.floats, leaf.shrink);
    rest := ix.minus(CASE WHEN length > 1e-10 THEN ix.scaled(direction, length) ELSE zeros END, anchor);
    place.residual := ix.signs(rest);
    place.scale := ix.length_of(rest) ^ 2 / (ix.sum_of_differences(rest, zeros) + 1e-20);
    {% if index.metric == "ip" %}
    place.shift := 0;
    {% else %}
    place.shift := ix.length_of(rest) ^ 2 / 2 + place.scale * ix.dot(anchor,
        ('[' || ltrim(replace(replace(place.residual::text, '1', ',1'), '0', ',-1'), ',') || ']')::ix.floats);
    {% endif %}
    RETURN place;
END
$$;

-- The best `n` rows by estimated distance, among those that a search for `depth` results reads. It reads on until it
-- has `needed` rows. The codes lie in the order of their cells, so a leaf takes few pages.
CREATE OR REPLACE FUNCTION ix.estimate_near_x(
    vector ix.floats, n bigint, needed bigint, depth float8, probes integer, g ix.generations
) RETURNS ix.hit[] LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    hits ix.hit[];
{% include "layouts/vector_route.sql" %}
    DECLARE
{% filter indent(4, first=true) %}
{% include "search/weights.sql" %}
{% endfilter %}
        first integer := greatest({{ rules.first_leaves }} + least(2 * n / {{ rules.leaf_rows }}, g.cells), cardinality(leaves) / {{ rules.first_share }});
        -- A rough estimate takes one count of bits, where the full one takes four.
        slope float8 := step * {{ 2 * rules.weight_scale * rules.rough_scale }};
        even float8 := half;
        bound float8;
    BEGIN
        {% for stretch in (": first", "first + 1 :") %}
        hits := ARRAY(SELECT ROW(best.id, best.distance{{ " + baseline" if loop.last }})::ix.hit FROM (
            SELECT h.id, h.distance FROM (
                SELECT near.id, near.distance FROM unnest(leaves[{{ stretch }}]) AS leaf, LATERAL (
                    SELECT c.id, leaf.term + c.shift + c.scale * step * ix.score(c.residual, code, flipped_1, flipped_2, flipped_4) AS distance
                    FROM ix.codes_x AS c WHERE c.cell = leaf.cell
                    {% if loop.last %}
                      AND c.shift + c.scale * slope * (ix.hamming(c.residual, code) - even) <= (SELECT bound - leaf.term)
                    {% endif %}
                    OFFSET 0) AS near
                {% if loop.last %}
                UNION ALL
                SELECT * FROM unnest(hits)
                {% endif %}
            ) AS h ORDER BY h.distance, {{ by_key("h.id") }} LIMIT n) AS best);
        {% if loop.first %}
        bound := CASE WHEN cardinality(hits) = n THEN (hits[ceil({{ rules.bounding_share }} * n)]).distance ELSE 'Infinity' END;
        {% endif %}
        {% endfor %}
    END;
    IF cardinality(hits) < needed AND beam IS NOT NULL THEN
        RETURN ix.estimate_near_x(vector, n, needed, NULL, least(4 * usual, g.cells)::integer, g);
    END IF;
    RETURN hits;
END
$$;
