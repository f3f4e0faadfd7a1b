-- How a coordinator narrows down a shard's codes. It cannot call the shard's functions, so it sends the text of a
-- condition on a row c of one of the shard's views. The functions here are all that sql/shards knows of the layout.
{% if index.shard %}

{% set keys %}{% for _ in index.key.parts %}c.key_{{ loop.index }}, c.tie_{{ loop.index }}, {% endfor %}{% endset %}
{% set rest %}{% for column in places.columns if column not in ("cell", "ring") %}c.{{ column }}, {% endfor %}c.code, c.generation{% endset %}
-- Each code appears with every ring up to its own, so that a condition can choose the rings of each cell, and the index
-- serve it. Rings stop at {{ places.sent_rings }}. The strays appear once, in ring 0 of cell -1.
CREATE OR REPLACE VIEW ix.shard_{{ index.shard }}_by_cell_x AS
SELECT {{ keys }}c.cell, rings.ring, {{ rest }}
FROM (SELECT generate_series(0, {{ places.sent_rings }})::smallint) AS rings (ring)
JOIN ix.shard_{{ index.shard }}_by_code_x AS c ON c.ring >= rings.ring
UNION ALL
SELECT {{ keys }}-1, 0::smallint, {{ rest }} FROM ix.shard_{{ index.shard }}_by_code_x AS c WHERE c.ring < 0;
{% else %}

-- The views that this file adds to each shard. They have the columns of by_code.
CREATE OR REPLACE FUNCTION ix.layout_views() RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN '{by_cell}'::text[];

-- The view that serves within_condition best. The other conditions need only by_code.
CREATE OR REPLACE FUNCTION ix.within_view(g ix.generations) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE g.cells WHEN 0 THEN 'by_code' ELSE 'by_cell' END;
{% if places.parts %}

-- From which radius a scan beats look-ups by parts. Only the owner may know the number of rows that this follows from.
-- An index that was built on empty tables is taken to have grown.
CREATE OR REPLACE FUNCTION ix.scanning_radius_x() RETURNS integer
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT count(*)
        FROM ix.generations AS g JOIN ix.reports AS r USING (generation), unnest(g.break_even_pages) AS pages
        WHERE g.slot = '{{ slot }}' AND pages <= coalesce(NULLIF((r.report ->> 'rows')::float8, 0), 100000)
            * (48 + 4 * cardinality(g.parts) + g.n_bits / 8) / 8192);
END
$$;
{% endif %}

-- A condition that every code within `radius` meets once in `view`. cells.sql and part_functions.sql explain the bounds.
CREATE OR REPLACE FUNCTION ix.within_condition_x(code varbit, radius integer, view text, g ix.generations) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    leaves bigint[];
BEGIN
    {% if places.parts %}
    IF g.cells = 0 AND radius >= ix.scanning_radius_x() THEN
        RETURN 'true';
    ELSIF g.cells = 0 THEN
        RETURN (
            SELECT '(' || string_agg(format('c.part_%s = ANY (%L)', part.j,
                ARRAY(SELECT part.own # unnest(ix.part_flips(part.j::integer, cardinality(g.parts), radius)))), ' OR ') || ')'
            FROM unnest(ix.part_values(code, g)) WITH ORDINALITY AS part (own, j) WHERE part.j <= radius + 1);
    END IF;
    {% endif %}
    leaves := ix.cells_within_x(code, radius, g);
    IF view <> 'by_cell' THEN
        RETURN format('(c.ring < 0 OR c.cell = ANY (%L))', ARRAY(SELECT ix.cell_of(unnest(leaves))));
    END IF;
    -- The cells are listed by their first ring, and each ring takes its stretch of the list.
    RETURN (
        WITH wanted (cell, ring) AS (
            SELECT ix.cell_of(leaf), least(greatest(0, ix.distance_of(leaf) - radius), {{ places.sent_rings }}) FROM unnest(leaves) AS leaf
            UNION ALL SELECT -1, 0
        ), rings (ring, size, last) AS (
            SELECT w.ring, count(*), sum(count(*)) OVER (ORDER BY w.ring) FROM wanted AS w GROUP BY w.ring)
        SELECT format('c.ring = ANY (%1$L::smallint[]) AND c.cell = ANY ((%2$L::integer[])'
            '[(%3$L::integer[])[array_position(%1$L::smallint[], c.ring)] : (%4$L::integer[])[array_position(%1$L::smallint[], c.ring)]])',
            array_agg(r.ring), ARRAY(SELECT w.cell FROM wanted AS w ORDER BY w.ring), array_agg(r.last - r.size + 1), array_agg(r.last))
        FROM rings AS r);
END
$$;

-- The condition that a code is in one of `cells`, an array that is given as SQL.
CREATE OR REPLACE FUNCTION ix.cell_condition(cells text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN 'c.cell = ANY (' || cells || ')';

-- A few cells that probably hold `n` near codes. Their distances then bound the exact answer.
CREATE OR REPLACE FUNCTION ix.nearby_cells_x(code varbit, n bigint, g ix.generations) RETURNS integer[] LANGUAGE sql STABLE
RETURN (ix.route_x(code, NULL, ix.cells_to_hold(n)::integer, g))[2:];

-- A condition that serves the same end, in any layout.
CREATE OR REPLACE FUNCTION ix.nearby_condition_x(code varbit, n bigint, g ix.generations) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    {% if places.parts %}
    IF g.cells = 0 THEN
        RETURN ix.within_condition_x(code, 2 * cardinality(g.parts) - 1, 'by_code', g);
    END IF;
    {% endif %}
    RETURN ix.cell_condition(quote_literal(ix.nearby_cells_x(code, n, g)));
END
$$;
{% if index.learned %}

-- The cells whose codes a search for `depth` results weighs, and the `probes` with which to try again if they are too
-- few. That is NULL once every code is weighed.
CREATE OR REPLACE FUNCTION ix.routed_cells_x(
    code varbit, depth float8, probes integer, g ix.generations, OUT cells integer[], OUT more_probes integer
) LANGUAGE plpgsql STABLE AS $$
BEGIN
    cells := (ix.route_x(code, depth, probes, g))[2:];
    more_probes := CASE WHEN cardinality(cells) < g.cells AND (probes >= g.cells) IS NOT TRUE
        THEN 4 * greatest(probes, cardinality(cells)) END;
END
$$;
{% endif %}
{% if places.for_vectors and pgvector %}

-- The same for a search by estimates, with the expression of a row's estimate.
CREATE OR REPLACE FUNCTION ix.estimate_condition_x(
    vector ix.floats, depth float8, probes integer, g ix.generations, OUT condition text, OUT distance text, OUT more_probes integer
) LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = on AS $$
#variable_conflict use_variable
DECLARE
{% include "layouts/vector_route.sql" %}
    SELECT format('c.cell = ANY (%L)', array_agg(leaf.cell)),
        format('((%L::float8[])[array_position(%L::integer[], c.cell)] + c.shift + c.scale * %L::float8 * (2 * %s - %s))',
            array_agg(leaf.term + baseline), array_agg(leaf.cell), step, replace(ix.distance_expression(code, weights), 'c.code', 'c.residual'),
            bit_count(weights) + bit_count(substring(weights FROM 2 * half + 1)) + 2 * bit_count(substring(weights FROM 4 * half + 1)))
    INTO condition, distance FROM unnest(leaves) AS leaf;
    more_probes := least(4 * usual, g.cells);
END
$$;
{% endif %}
{% endif %}
