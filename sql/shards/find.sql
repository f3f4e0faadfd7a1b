-- The coordinator's version of search/find.sql.

-- The best n rows for `request`, in as few rounds as it takes. The settings keep joins and sorts on the shards: made
-- here, they would pull whole tables over the wire.
CREATE OR REPLACE FUNCTION ix.find_x(request ix.request, n bigint, depth float8, g ix.generations) RETURNS ix.hit[]
LANGUAGE plpgsql STABLE
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_nestloop = off SET enable_sort = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    view text := CASE WHEN request.filter IS NULL AND request.ids IS NULL THEN 'by_code' ELSE 'by_key' END;
    joined_on text := CASE WHEN request.filter IS NOT NULL THEN ix.row_condition() END;
    condition text := ix.filter_condition(request.filter);
    distance text := ix.distance_expression(request.code, request.weights);
    radius integer := least(request.radius, g.n_bits);
    -- Whether too many rows meet the condition to rank them all.
    many boolean := request.ids IS NULL;
    -- Whether shards/planned.sql has the statement for a round through some cells.
    planned boolean := view = 'by_code' AND n <= {{ PLANNED_LIMITS[-1] }};
    route record;
    hits ix.hit[];
    context text;
    detail text;
    hint text;
BEGIN
    {% if index.key.composite %}
    IF cardinality(request.ids) > 1000 THEN
        DECLARE
            ids ix.key[] := request.ids;
            batch ix.key[];
        BEGIN
            FOR batch IN SELECT ix.key_batches(ids) LOOP
                request.ids := batch;
                hits := hits || ix.find_x(request, n, depth, g);
            END LOOP;
        END;
        RETURN ARRAY(SELECT h FROM unnest(hits) AS h ORDER BY h.distance, {{ by_key("h.id") }} LIMIT n);
    END IF;
    {% endif %}
    IF request.ids IS NOT NULL THEN
        condition := condition || ' AND ' || ix.key_condition(request.ids);
    END IF;
    PERFORM ix.reach_shards();
    IF many AND request.filter IS NOT NULL THEN
        EXECUTE ix.on_shards('c.key_1', view, joined_on, condition, format('OFFSET %s LIMIT 1', g.few_matches), g)
            || 'SELECT count(*) > 0 FROM answers' INTO many;
    END IF;

    IF request.weights IS NULL THEN
        IF many AND n <= {{ MAX_K }} THEN
            hits := CASE WHEN planned AND g.cells > 0
                THEN ix.nearest_on_shards_x(ix.nearby_cells_x(request.code, n, g), request.code, n, g.generation)
                ELSE ix.best_of_shards(
                    distance, view, joined_on, condition || ' AND ' || ix.nearby_condition_x(request.code, n, g), n, g) END;
            radius := least(radius, (hits[n]).distance);
        END IF;
        view := CASE view WHEN 'by_code' THEN ix.within_view(g) ELSE view END;
        condition := concat_ws(' AND ', condition, distance || ' <= ' || radius,
            CASE WHEN many THEN ix.within_condition_x(request.code, radius, view, g) END);
        RETURN ix.best_of_shards(distance, view, joined_on, condition, n, g);
    END IF;
    {% if index.learned %}

    -- A filter thins the rows out, so read as if for more results.
    depth := depth * CASE WHEN request.filter IS NULL THEN 1 ELSE 16 END;
    {% if places.for_vectors and pgvector %}
    WHILE many AND ix.estimates(request, g) LOOP
        route := ix.estimate_condition_x(request.vector::ix.floats, depth, request.probes, g);
        hits := ix.best_of_shards(route.distance, view, joined_on, condition || ' AND ' || route.condition, n, g);
        IF cardinality(hits) = n THEN
            RETURN hits;
        END IF;
        request.probes := route.more_probes;
    END LOOP;
    {% endif %}
    IF many THEN
        route := ix.routed_cells_x(request.code, depth, request.probes, g);
        LOOP
            hits := CASE
                WHEN planned THEN ix.weighed_on_shards_x(route.cells, request.code{% for plane in range(3) %},
                    substring(request.weights FROM {{ plane }} * g.n_bits + 1 FOR g.n_bits){% endfor %}, n, g.generation)
                ELSE ix.best_of_shards(
                    distance, view, joined_on, condition || ' AND ' || ix.cell_condition(quote_literal(route.cells)), n, g) END;
            EXIT WHEN cardinality(hits) = n OR route.more_probes IS NULL OR request.exact;
            route := ix.routed_cells_x(request.code, NULL, route.more_probes, g);
        END LOOP;
    END IF;
    IF request.exact OR NOT many THEN
        hits := ix.best_of_shards(
            distance, view, joined_on, concat_ws(' AND ', condition, distance || ' <= ' || (hits[n]).distance), n, g);
    END IF;
    {% endif %}
    RETURN hits;
{% include "shards/handler.sql" %}
END
$$;

CREATE OR REPLACE FUNCTION ix.stored_query_x(key {{ key }}, g ix.generations) RETURNS varbit LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT stored.code FROM ix.read_shards(ARRAY[key], 'query', NULL, g) AS stored LIMIT 1);
END
$$;
