-- The one search of a slot: candidates by code, then the filter. answer() adds reranking and pages.
{% if index.learned %}

CREATE OR REPLACE FUNCTION ix.weigh_all_x(code varbit, weights varbit, n bigint) RETURNS ix.hit[] LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
{% include "search/weights.sql" %}
BEGIN
    RETURN ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::ix.hit FROM (
        SELECT c.id, ix.score(c.code, code, flipped_1, flipped_2, flipped_4) FROM ix.codes_x AS c
        ORDER BY 2, {{ by_key("c.id") }} LIMIT n) AS best (id, score));
END
$$;

CREATE OR REPLACE FUNCTION ix.weigh_ids_x(code varbit, weights varbit, n bigint, ids {{ key }}[]) RETURNS ix.hit[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
{% include "search/weights.sql" %}
BEGIN
    RETURN ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::ix.hit FROM (
        SELECT c.id, ix.score(c.code, code, flipped_1, flipped_2, flipped_4) FROM ix.codes_x AS c WHERE ix.among(c.id, ids)
        ORDER BY 2, {{ by_key("c.id") }} LIMIT n) AS best (id, score));
END
$$;
{% endif %}

-- The best n rows for `request`. `depth` is the number of results that the default effort should be fit for.
CREATE OR REPLACE FUNCTION ix.find_x(request ix.request, n bigint, depth float8, g ix.generations) RETURNS ix.hit[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    -- Row-level security is one more filter. The codes' policy does not bind their owner, but this does.
    filtered boolean := request.filter IS NOT NULL OR row_security_active(ix.source_table());
    statements text[];
    few bigint := 0;
    wanted bigint := n;
    -- How many of the wanted rows the search must find. The rest only spare a filter another round.
    needed bigint;
    hits ix.hit[];
    exhausted boolean;
    expected record;
    {% if index.copies %}
    narrowing ix.narrowing := CASE WHEN request.filter IS NOT NULL AND request.ids IS NULL THEN ix.narrowing_of(request.filter, g) END;
    {% endif %}
BEGIN
    {% if index.copies %}
    IF narrowing.sifts IS NOT NULL THEN
        filtered := narrowing.sifts;
        wanted := CASE WHEN filtered THEN 4 * n ELSE n END;
    END IF;
    {% endif %}
    IF filtered THEN
        statements := ix.filter_statements(request.filter);
    END IF;
    -- Listing rows only to find that there are too many can take most of a search's time, so ask the planner first.
    IF statements[3] IS NOT NULL AND request.ids IS NULL{{ " AND narrowing.sifts IS NULL" if index.copies }} THEN
        expected := ix.expected_rows(statements[3]);
        IF expected.matches > 2 * greatest(g.few_matches, 4 * n) AND expected.share IS NOT NULL THEN
            wanted := least(20 * n, 2 * n + 1000, ceil(2 * n / expected.share));
            few := greatest(g.few_matches, wanted);
        ELSIF expected.matches > g.few_matches / 2 THEN
            g.few_matches := 3 * g.few_matches;
        END IF;
    END IF;
    LOOP
        -- Rank the matching rows themselves while that costs less than sifting candidates.
        IF filtered AND request.ids IS NULL AND (few = 0 OR few < wanted)
            {% if index.copies %}
            AND (narrowing.sifts IS NULL OR wanted > 4 * n AND ix.is_indexed(request.filter))
            {% endif %}
        THEN
            few := least(greatest(g.few_matches, 4 * wanted), 4 * {{ MAX_K }});
            EXECUTE statements[1] INTO request.ids USING few + 1;
            IF cardinality(request.ids) <= few THEN
                filtered := false;
                wanted := n;
            ELSE
                request.ids := NULL;
                wanted := greatest(wanted, least(20 * n, 2 * n + 1000));
                few := CASE WHEN few = 4 * {{ MAX_K }} THEN 9e18 ELSE few END;
            END IF;
        END IF;

        needed := CASE WHEN filtered THEN greatest(n, wanted / 2) ELSE wanted END;
        {% if index.copies %}
        IF narrowing.sifts IS NOT NULL AND request.ids IS NULL THEN
            hits := ix.narrowed_x(request.code, request.weights, request.radius, CASE WHEN request.exact THEN g.cells ELSE request.probes END,
                request.filter, narrowing, wanted, needed, depth{{ " * needed / n" if index.reranks }}, g);
            IF hits IS NULL THEN
                narrowing := NULL;
                filtered := true;
                statements := ix.filter_statements(request.filter);
                CONTINUE;
            END IF;
        {% endif %}
        {{ "ELSIF" if index.copies else "IF" }} request.weights IS NULL AND request.ids IS NULL THEN
            hits := ix.closest_x(request.code, wanted, least(request.radius, g.n_bits), g);
        ELSIF request.weights IS NULL THEN
            hits := ARRAY(SELECT ROW(best.id, best.distance)::ix.hit FROM (
                SELECT c.id, ix.hamming(c.code, request.code) FROM ix.codes_x AS c
                WHERE ix.among(c.id, request.ids) AND ix.hamming(c.code, request.code) <= least(request.radius, g.n_bits)
                ORDER BY 2, {{ by_key("c.id") }} LIMIT wanted) AS best (id, distance));
        {% if index.learned %}
        ELSIF request.ids IS NOT NULL THEN
            hits := ix.weigh_ids_x(request.code, request.weights, wanted, request.ids);
        ELSIF request.exact THEN
            hits := ix.weigh_all_x(request.code, request.weights, wanted);
        {% if places.for_vectors and pgvector %}
        ELSIF ix.estimates(request, g) THEN
            hits := ix.estimate_near_x(request.vector::ix.floats, wanted, needed, depth * needed / n, request.probes, g);
        {% endif %}
        ELSE
            hits := ix.weigh_near_x(request.code, request.weights, wanted, needed, depth * needed / n, request.probes, g);
        {% endif %}
        END IF;
        exhausted := cardinality(hits) < needed;

        -- OFFSET 0 keeps each test a look-up for one hit, so that the hits stay in order.
        IF g.rows_can_vanish THEN
            hits := ARRAY(
                SELECT h FROM unnest(hits) AS h
                WHERE NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, h.id) OFFSET 0)
                  AND EXISTS (SELECT FROM ix.source() AS t WHERE ix.same_row(t.id, h.id) OFFSET 0));
        ELSIF NOT g.settled THEN
            hits := ARRAY(
                SELECT h FROM unnest(hits) AS h
                WHERE NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, h.id) OFFSET 0));
        END IF;
        IF filtered THEN
            EXECUTE statements[2] INTO hits USING hits, n;
        END IF;
        IF cardinality(hits) >= n OR exhausted THEN
            RETURN hits[: least(n, cardinality(hits))];
        END IF;
        wanted := wanted * ix.widening(n, cardinality(hits));
    END LOOP;
END
$$;

-- A stored row as a query: its code, then the planes of its weights if the index has a model.
CREATE OR REPLACE FUNCTION ix.stored_query_x(key {{ key }}, g ix.generations) RETURNS varbit LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
BEGIN
    {% if index.learned and pgvector %}
    IF g.encodes_in_sql THEN
        RETURN (
            SELECT ix.encode_x(t.value::ix.floats, true, g) FROM ix.source() AS t
            WHERE ix.same_row(t.id, key) AND ix.is_usable(t.value, g.dimensions));
    END IF;
    {% endif %}
    RETURN (
        SELECT c.code || coalesce(c.weights, B'') FROM ix.codes_x AS c
        WHERE ix.same_key(c.id, key) AND EXISTS (SELECT FROM ix.source() AS t WHERE ix.same_row(t.id, key))
          AND NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, key)));
END
$$;

-- The codes that a search can find. It is inlined.
CREATE OR REPLACE FUNCTION ix.live_codes_x() RETURNS TABLE (id {{ key }}, code varbit) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT c.id, c.code FROM ix.codes_x AS c
    WHERE NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, c.id))
      AND ((SELECT NOT (row_security_active(ix.source_table()) OR (ix.current_generation()).rows_can_vanish))
           OR EXISTS (SELECT FROM ix.source() AS t WHERE ix.same_row(t.id, c.id) OFFSET 0))
$$;
