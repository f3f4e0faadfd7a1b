-- Exactly the `n` codes nearest to `code` within `radius`, by a scan. RETURN QUERY, unlike an assignment, may use parallel
-- workers. For an index, it would start them far too early.
CREATE OR REPLACE FUNCTION ix.scan_codes_x(code varbit, n bigint, bound {{ bit_count }}) RETURNS SETOF ix.hit
LANGUAGE plpgsql STABLE SET enable_seqscan = on SET enable_indexonlyscan = off AS $$
#variable_conflict use_variable
BEGIN
    IF n <= 1000 THEN
        -- Any n rows bound the answer, and dropping a row costs half as much as offering it to the sort.
        bound := least(bound, (
            SELECT first.distance FROM (SELECT ix.hamming(c.code, code) FROM ix.codes_x AS c LIMIT 200 * n) AS first (distance)
            ORDER BY 1 OFFSET n - 1 LIMIT 1));
    END IF;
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

-- Exactly the `n` codes nearest to `code` within `radius`. part_functions.sql explains the look-ups.
CREATE OR REPLACE FUNCTION ix.closest_by_parts_x(code varbit, n bigint, radius integer, g ix.generations) RETURNS ix.hit[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    starts integer[] := g.parts;
    part_bits integer := g.part_bits;
    parts integer := cardinality(starts);
    -- A search for the nearest rows widens step by step, and may waste every step.
    reach integer := CASE WHEN n > {{ MAX_K }} THEN radius ELSE least(parts - 1, radius) END;
    bound {{ bit_count }};
    -- One part finds all rows nearer than this, which may be very many equal ones. The others leave those out.
    unfound {{ bit_count }};
    hits ix.hit[];
BEGIN
    -- The smallest radii need too few look-ups to be worth asking for the size.
    WHILE reach <= parts AND g.break_even_pages[reach + 1] IS NOT NULL
        OR g.break_even_pages[reach + 1] * CASE WHEN reach = radius THEN 1 ELSE 3 END
            <= pg_relation_size({{ ("codes_" ~ slot) | own }}) / 8192
    LOOP
        bound := reach;
        unfound := CASE WHEN reach < parts THEN 1 WHEN parts > 1 THEN (reach + parts - 1) / parts ELSE 0 END;
        -- Setting a statement up costs more than a few look-ups. So a code of few parts gets one of few branches, and a
        -- small radius one with few lists of flips.
        {% for count in places.branch_counts %}
        {% for comparison in ("<", "=", ">") %}
        {{ "IF" if loop.first and count == places.branch_counts[0] else "ELSIF" }} reach {{ comparison }} parts AND parts <= {{ count }} THEN
            hits := ARRAY(SELECT ROW(best.id, best.distance)::ix.hit FROM (SELECT DISTINCT ON (h.distance, {{ by_key("h.id") }}) h.* FROM (
                {% if comparison != "<" %}
                SELECT c.id, bound FROM ix.codes_x AS c
                WHERE c.part_1 = ANY (ARRAY(SELECT (SELECT ix.part_value(code, starts[1], part_bits))
                    # unnest(ix.flips_of({{ "reach / parts" if comparison == ">" else 1 }}))))
                  AND c.parities = ix.parities(code, reach, starts, part_bits) AND ix.hamming(c.code, code) = bound
                {% endif %}
                {% for j in range(1, count + 1) %}
                {% set own %}ix.part_value(code, starts[{{ j }}], part_bits){% endset %}
                {{ "UNION ALL " if j > 1 or comparison != "<" }}SELECT c.id, ix.hamming(c.code, code) FROM ix.codes_x AS c
                {% if comparison == ">" %}
                WHERE c.part_{{ j }} = ANY (ARRAY(SELECT (SELECT {{ own }})
                    # unnest(ix.part_flips({{ j }}, parts, reach{{ " - parts" if j == 1 }}))))
                {% else %}
                WHERE c.part_{{ j }} = {{ own }}{% if comparison == "<" and j > 1 %} AND reach >= {{ j - 1 }}{% endif +%}
                {% endif %}
                  AND ix.hamming(c.code, code) <= bound
                {% if j != (1 if comparison == "<" else 2) %}
                  AND ix.hamming(c.code, code) >= unfound
                {% endif %}
                {% endfor %}
            ) AS h (id, distance) ORDER BY h.distance, {{ by_key("h.id") }} LIMIT n) AS best);
        {% endfor %}
        {% endfor %}
        END IF;
        IF reach = radius OR cardinality(hits) = n THEN
            RETURN hits;
        END IF;
        reach := least(reach + parts, radius);
    END LOOP;
    RETURN ARRAY(SELECT h FROM ix.scan_codes_x(code, n, radius) AS h);
END
$$;
