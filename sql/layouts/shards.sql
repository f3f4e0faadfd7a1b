-- How a coordinator narrows down a shard's codes. It cannot call the shard's functions, so it sends the text of a
-- condition on a row c of one of the shard's views. The functions here are all that sql/shards knows of the layout.
{% if index.shard %}

-- Driven by the list of cells, so that each can have its own range of rings.
CREATE OR REPLACE FUNCTION ix.cell_count_x() RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT g.cells FROM ix.generations AS g WHERE g.slot = '{{ slot }}'), 0);
END
$$;

CREATE OR REPLACE VIEW ix.shard_{{ index.shard }}_by_cell_x AS
SELECT {% for _ in index.key.parts %}c.key_{{ loop.index }}, c.tie_{{ loop.index }}, {% endfor %}cells.cell,
    c.{{ places.columns | reject("eq", "cell") | join(", c.") }}, c.code, c.generation
FROM (SELECT generate_series(0, ix.cell_count_x() - 1)::smallint) AS cells (cell)
JOIN ix.shard_{{ index.shard }}_by_code_x AS c ON c.cell = cells.cell;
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

-- A condition that every code within `radius` meets. cells.sql and part_functions.sql explain the bounds.
CREATE OR REPLACE FUNCTION ix.within_condition_x(code varbit, radius integer, g ix.generations) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    nearest integer;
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
    nearest := (ix.nearest_cells_x(code, 1, NULL))[1] >> 16;
    RETURN (
        SELECT format('c.cell = ANY (%1$L::smallint[]) AND c.ring <= %2$s '
            'AND c.ring >= (%3$L::smallint[])[array_position(%1$L::smallint[], c.cell)]',
            array_agg(cell & 65535), nearest + radius, array_agg((cell >> 16) - radius))
        FROM unnest(ix.nearest_cells_x(code, NULL, nearest + 2 * radius)) AS cell);
END
$$;

-- A condition that few codes meet, but probably `n` near ones. Their distances then bound the exact answer.
CREATE OR REPLACE FUNCTION ix.nearby_condition_x(code varbit, n bigint, g ix.generations) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A build makes about the square root of the rows' number of cells, or three times that for an index that reranks.
    rows_a_cell integer := greatest(8, g.cells{{ " / 9" if index.reranks }});
BEGIN
    {% if places.parts %}
    IF g.cells = 0 THEN
        RETURN ix.within_condition_x(code, 2 * cardinality(g.parts) - 1, g);
    END IF;
    {% endif %}
    RETURN format('c.cell = ANY (%L)', ARRAY(
        SELECT cell & 65535 FROM unnest(ix.nearest_cells_x(code, (2 + 2 * n / rows_a_cell)::integer, NULL)) AS cell));
END
$$;
{% if index.learned %}

-- The condition for the codes that a search for `depth` results weighs, and the `probes` with which to try again if
-- they are too few. That is NULL once every code is weighed.
CREATE OR REPLACE FUNCTION ix.route_condition_x(
    code varbit, depth float8, probes integer, g ix.generations, OUT condition text, OUT more_probes integer
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    cells smallint[] := (ix.route_x(code, depth, probes, g))[2:];
BEGIN
    condition := format('c.cell = ANY (%L)', cells);
    more_probes := CASE WHEN cardinality(cells) < g.cells THEN 4 * (cardinality(cells) + 1) END;
END
$$;
{% endif %}
{% endif %}
