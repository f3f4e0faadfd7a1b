-- RETURN QUERY, unlike an assignment, may use parallel workers. For an index, it would start them far too early.
CREATE OR REPLACE FUNCTION ix.scan_codes_x(code varbit, n bigint, bound {{ bit_count }}) RETURNS SETOF ix.hit
LANGUAGE plpgsql STABLE SET enable_indexonlyscan = off AS $$
#variable_conflict use_variable
BEGIN
    IF bound >= length(code) THEN
        RETURN QUERY
            SELECT c.id, ix.hamming(c.code, code)::float8 FROM ix.codes_x AS c ORDER BY 2, {{ by_key("c.id") }} LIMIT n;
    ELSE
        RETURN QUERY
            SELECT c.id, ix.hamming(c.code, code)::float8 FROM ix.codes_x AS c WHERE ix.hamming(c.code, code) <= bound
            ORDER BY 2, {{ by_key("c.id") }} LIMIT n;
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION ix.look_up_x(code varbit, n bigint, radius integer, g ix.generations) RETURNS ix.hit[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    parts integer := cardinality(g.parts);
    own integer[] := (ix.part_values(code, g))[: radius + 1];
    bound {{ bit_count }} := radius;
    -- The first part finds all rows up to this distance, which may be very many equal ones.
    found_first {{ bit_count }} := radius / parts;
BEGIN
    -- Setting a statement up costs more than a few look-ups. So a code of few parts gets one of few branches, and a small
    -- radius one in which only the first part is varied.
    {% for count in places.branch_counts %}
    {% for small in (true, false) %}
    IF parts <= {{ count }}{{ " AND radius <= parts" if small }} THEN
        RETURN ARRAY(SELECT ROW(best.id, best.distance)::ix.hit FROM (SELECT DISTINCT ON (h.distance, {{ by_key("h.id") }}) h.* FROM (
            {% for j in range(1, count + 1) %}
            {{ "UNION ALL " if j > 1 }}SELECT c.id, ix.hamming(c.code, code) FROM ix.codes_x AS c
            {% if small and j > 1 %}
            WHERE c.part_{{ j }} = own[{{ j }}]
            {% else %}
            WHERE c.part_{{ j }} = ANY (ARRAY(SELECT own[{{ j }}] # unnest(ix.part_flips({{ j }}, parts, radius))))
            {% endif %}
              AND ix.hamming(c.code, code) <= bound{% if j > 1 %} AND ix.hamming(c.code, code) > found_first{% endif +%}
            {% endfor %}
        ) AS h (id, distance) ORDER BY h.distance, {{ by_key("h.id") }} LIMIT n) AS best);
    END IF;
    {% endfor %}
    {% endfor %}
END
$$;

-- Exactly the `n` codes nearest to `code` within `radius`.
CREATE OR REPLACE FUNCTION ix.closest_by_parts_x(code varbit, n bigint, radius integer, g ix.generations) RETURNS ix.hit[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    parts integer := cardinality(g.parts);
    -- A search for the nearest rows widens step by step, and may waste every step.
    reach integer := CASE WHEN n > {{ MAX_K }} THEN radius ELSE least(parts - 1, radius) END;
    hits ix.hit[];
BEGIN
    -- The smallest radii need too few look-ups to be worth asking for the size.
    WHILE reach <= parts AND g.break_even_pages[reach + 1] IS NOT NULL
        OR g.break_even_pages[reach + 1] * CASE WHEN reach = radius THEN 1 ELSE 3 END
            <= pg_relation_size({{ ("codes_" ~ slot) | own }}) / 8192
    LOOP
        hits := ix.look_up_x(code, n, reach, g);
        IF reach = radius OR cardinality(hits) = n THEN
            RETURN hits;
        END IF;
        reach := least(reach + parts, radius);
    END LOOP;
    IF n <= 1000 THEN
        -- Any n rows bound the answer, and dropping a row costs half as much as offering it to the sort.
        radius := least(radius, (
            SELECT first.distance FROM (SELECT ix.hamming(c.code, code) FROM ix.codes_x AS c LIMIT 200 * n) AS first (distance)
            ORDER BY 1 OFFSET n - 1 LIMIT 1));
    END IF;
    RETURN ARRAY(SELECT h FROM ix.scan_codes_x(code, n, radius) AS h);
END
$$;
