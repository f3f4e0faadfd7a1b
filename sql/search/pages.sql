-- Pages after the first.
--
-- A deeper approximate search can find rows that a shallower one missed. So pages run through fixed stages: the best
-- k, then the best 3k to 4k less those, and so on. Where it can, a stage ends at a depth that the effort is tuned for,
-- since one row more would cost the next depth's effort. Every row is in exactly one stage, and the next page starts
-- after the cursor's row.
--
-- If that row is gone, or its distance has changed, its old distance gives it a place in every stage. But pages end
-- at multiples of k. So it was in a stage where few rows are missing to end a page at that place.

CREATE OR REPLACE FUNCTION ix.page(request ix.request, k integer, after ix.hit, g ix.generations)
RETURNS ix.hit[] LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    tuned bigint[] := '{{ DEPTHS | array }}';
    depth bigint := k;
    candidates ix.hit[];
    found_hits ix.hit[];
    stage ix.hit[];
    -- The stages so far, end to end, and how many of those rows earlier pages have shown.
    staged ix.hit[] := '{}';
    shown integer;
    has_cursor boolean := false;
    -- The rest serves a cursor whose row is not found.
    of_cursor ix.request := request;
    nearer ix.hit[];
    place integer;
    missing integer;
    missing_before integer;
    last_candidate ix.hit[];
    newcomer ix.hit[] := '{}';
    spare_stages integer := CASE WHEN request.weights IS NULL OR request.exact AND NOT request.rerank THEN 0 ELSE 2 END;
BEGIN
    LOOP
        candidates := ix.first_hits(request, depth, g);
        found_hits := candidates;
        {% if index.learned %}
        IF request.rerank THEN
            found_hits := ix.reranked(candidates, request.vector, depth + 1, g);
        END IF;
        {% endif %}
        -- If the cursor's row has moved, it has been shown already, and must not push another row to a later stage.
        found_hits := ARRAY(
            SELECT h FROM unnest(found_hits) AS h
            WHERE NOT ix.same_key(h.id, after.id) OR h.distance = after.distance LIMIT depth);
        stage := ARRAY(
            SELECT h FROM unnest(found_hits) AS h
            WHERE (h.id IN (SELECT e.id FROM unnest(staged) AS e)) IS FALSE LIMIT depth - cardinality(staged));

        IF NOT has_cursor AND after = ANY (stage) THEN
            has_cursor := true;
            shown := cardinality(staged) + array_position(stage, after);
            newcomer := '{}';
        ELSIF NOT has_cursor THEN
            nearer := ARRAY(
                SELECT h FROM unnest(stage) AS h
                WHERE (h.distance, {{ by_key("h.id") }}) < (after.distance, {{ by_key("after.id") }}));
            place := cardinality(staged) + cardinality(nearer);
            missing := k - place % k;
            -- The last candidate may have got in only when the cursor's row left. Then no page has shown it.
            last_candidate := ARRAY(
                SELECT h FROM unnest(nearer) AS h, unnest(candidates[cardinality(candidates) :]) AS last
                WHERE request.rerank AND k > 1 AND missing = k AND ix.same_key(h.id, last.id));
            IF cardinality(last_candidate) = 1 THEN
                missing := 1;
            END IF;
            -- The first stage that reaches past the cursor serves, unless a later one fits too: only that is sure to
            -- repeat nothing. A stage fits if it lacks one row, or one for each page so far. If the stage in hand is
            -- in doubt, it is enough to lack no more than that one does, or a whole page.
            IF (cardinality(last_candidate) = 1 OR cardinality(nearer) < cardinality(stage)) AND (
                shown IS NULL OR cardinality(nearer) >= greatest(1, k / 2) AND (
                    missing IN (1, place / k + 1)
                    OR missing_before > 1 AND (missing <= greatest(missing_before, place / k + 1) OR missing = k)))
            THEN
                shown := place;
                missing_before := missing + cardinality(last_candidate);
                newcomer := last_candidate;
            END IF;
        END IF;
        staged := staged || stage;
        EXIT WHEN cardinality(candidates) < depth;
        IF cardinality(staged) - shown >= k THEN
            EXIT WHEN has_cursor;
            -- A row that is still there, at its old distance, is in a later stage, however near it is.
            IF spare_stages = 0 THEN
                of_cursor.ids := ARRAY[after.id];
                found_hits := CASE WHEN ix.among(after.id, request.ids) IS NOT false THEN ix.first_hits(of_cursor, 1, g) END;
                {% if index.learned %}
                IF request.rerank THEN
                    found_hits := ix.reranked(found_hits, request.vector, 1, g);
                END IF;
                {% endif %}
                EXIT WHEN (after = ANY (found_hits)) IS NOT true;
            END IF;
            spare_stages := spare_stages - 1;
        END IF;
        depth := least(4 * depth, tuned[width_bucket(3 * depth - 1, tuned) + 1] / k * k);
    END LOOP;
    RETURN coalesce((newcomer || staged[shown + 1 :])[: k], '{}');
END
$$;
