-- With weigh_near, weigh_plainly, estimate_near, may_estimate and needs_more, these are all that the other functions
-- know of how codes are arranged.

{% if places.for_vectors %}
{% if pgvector %}
-- The values of the layout's columns for a new row.
CREATE OR REPLACE FUNCTION ix.place_x(code varbit, vector ix.floats, g ix.generations) RETURNS ix.place LANGUAGE plpgsql STABLE AS $$
DECLARE
    place ix.place;
    found_place integer[];
BEGIN
    IF g.spread IS NOT NULL THEN
        RETURN ix.place_vector_x(code, vector, g);
    END IF;
    found_place := ix.cell_and_ring_x(code, g);
    place.cell := found_place[1];
    place.ring := found_place[2];
    RETURN place;
END
$$;
{% endif %}
{% else %}
-- The values of the layout's columns for a new code: its cell, its ring, and then its parts and their parities. It is inlined.
CREATE OR REPLACE FUNCTION ix.place_x(code varbit, g ix.generations) RETURNS integer[] LANGUAGE sql STABLE
{% if places.parts %}
RETURN CASE WHEN g.cells > 0 THEN ix.cell_and_ring_x(code, g) ELSE ARRAY[NULL, NULL
    {% for _ in places.parts %}
    , ix.part_value(code, g.parts[{{ loop.index }}], g.part_bits)
    {% endfor %}
    , ix.parities(code, -1, g.parts, g.part_bits)
] END;
{% else %}
RETURN ix.cell_and_ring_x(code, g);
{% endif %}
{% endif %}

-- Exactly the `n` codes nearest to `code` within `radius`. It is inlined.
CREATE OR REPLACE FUNCTION ix.closest_x(code varbit, n bigint, radius integer, g ix.generations) RETURNS ix.hit[]
LANGUAGE sql STABLE
{% if places.parts %}
RETURN CASE g.cells WHEN 0 THEN ix.closest_by_parts_x(code, n, radius, g) ELSE ix.closest_in_cells_x(code, n, radius, g) END;
{% else %}
RETURN ix.closest_in_cells_x(code, n, radius, g);
{% endif %}
