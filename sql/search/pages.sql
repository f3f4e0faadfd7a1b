-- Pages after the first.
--
-- A deeper approximate search can find rows that a shallower one missed. So pages run through fixed stages: the best
-- k, then the best 3k to 4k less those, and so on. Where it can, a stage ends at a depth that the effort is tuned for,
-- since one row more would cost the next depth's effort. Every row is in exactly one stage, and the next page starts
-- after the cursor's row.
--
-- A change to the table moves rows between stages, and a cursor does not say which rows were shown. Where that is in
-- doubt, a page repeats rows rather than skip them: it goes on from the earliest stage in which the cursor can have
-- been, and begins with the nearer rows that may have been passed over.

-- Those of `hits` that come before the cursor.
CREATE OR REPLACE FUNCTION ix.before_cursor(hits ix.hit[], after ix.hit) RETURNS ix.hit[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT h FROM unnest(hits) AS h
        WHERE (h.distance, {{ by_key("h.id") }}) < (after.distance, {{ by_key("after.id") }}) AND NOT ix.same_key(h.id, after.id));
END
$$;

CREATE OR REPLACE FUNCTION ix.refuse_cursor(reason text) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING MESSAGE = 'the pages cannot go on after this hit: ' || reason,
        HINT = 'Start again from the first page, and keep the query, k and the other options the same.';
END
$$;
{% if index.learned %}

-- Whether any of these rows has been written since `g` was built, or NULL if the caller cannot find out.
CREATE OR REPLACE FUNCTION ix.any_is_new(hits ix.hit[], g ix.generations) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    matching record;
    is_new boolean;
BEGIN
    {% if not index.coordinates %}
    IF has_table_privilege(ix.source_table(), 'SELECT') THEN
        matching := ix.filtered_rows(NULL);
        EXECUTE format('SELECT EXISTS (SELECT FROM unnest($1) AS h, LATERAL (SELECT %s AND ix.same_row(%s, h.id) AND age(t.xmin) <= $2 OFFSET 0) AS t)',
            matching.clauses, matching.key)
        INTO is_new USING hits, (SELECT greatest(age(own.xmin), 0) FROM ix.generations AS own WHERE own.generation = g.generation);
    END IF;
    {% endif %}
    RETURN is_new;
END
$$;

-- Each row that goes lets one more candidate in, at the end. These are the candidates that can have come in since the
-- cursor was among the best `depth`, and that are `nearer` than it. NULL if it cannot have been among them.
CREATE OR REPLACE FUNCTION ix.late_candidates(candidates ix.hit[], nearer ix.hit[], depth bigint) RETURNS {{ key }}[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    late {{ key }}[];
BEGIN
    late := ARRAY(
        SELECT c.id FROM (
            SELECT c.id, row_number() OVER (ORDER BY c.place) + cardinality(candidates) - c.place
            FROM unnest(candidates) WITH ORDINALITY AS c (id, distance, place) WHERE c.id IN (SELECT h.id FROM unnest(nearer) AS h)
        ) AS c (id, former_rank)
        WHERE c.former_rank <= depth);
    RETURN CASE WHEN cardinality(nearer) < depth OR late <> '{}' THEN late END;
END
$$;
{% endif %}

CREATE OR REPLACE FUNCTION ix.page(request ix.request, k integer, after ix.hit, g ix.generations)
RETURNS ix.hit[] LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    tuned bigint[] := '{{ DEPTHS | array }}';
    depth bigint := k;
    candidates ix.hit[];
    ranked ix.hit[];
    stage ix.hit[];
    -- The stages so far, end to end, and how many of those rows earlier pages have shown.
    staged ix.hit[] := '{}';
    shown integer;
    has_cursor boolean := false;
    -- The rest serves a table that has changed.
    is_in_order boolean := request.weights IS NULL OR request.exact AND NOT request.rerank;
    spare_stages integer := CASE WHEN is_in_order THEN 0 ELSE 2 END;
    of_cursor ix.request := request;
    nearer ix.hit[];
    doubtful ix.hit[] := '{}';
    {% if index.learned %}
    late {{ key }}[];
    ranked_before ix.hit[];
    -- How many new rows are allowed for.
    slack integer := greatest(k / 2, 2);
    {% endif %}
BEGIN
    LOOP
        candidates := ix.first_hits(request, depth, g);
        ranked := candidates;
        {% if index.learned %}
        IF request.rerank THEN
            ranked := ix.reranked(candidates, request.vector, depth + slack, g);
        END IF;
        {% endif %}
        -- If the cursor's row has moved, it has been shown already, and must not push another row to a later stage.
        stage := ARRAY(
            SELECT h FROM unnest(ranked) AS h
            WHERE NOT ix.same_key(h.id, after.id) OR h.distance = after.distance LIMIT depth);
        stage := ARRAY(
            SELECT h FROM unnest(stage) AS h
            WHERE (h.id IN (SELECT e.id FROM unnest(staged) AS e)) IS FALSE LIMIT depth - cardinality(staged));

        nearer := NULL;
        IF NOT has_cursor AND after = ANY (stage) THEN
            has_cursor := true;
            nearer := stage[: array_position(stage, after) - 1];
            shown := cardinality(staged) + cardinality(nearer) + 1;
            doubtful := '{}';
        ELSIF shown IS NULL THEN
            nearer := ix.before_cursor(stage, after);
            {% if index.learned %}
            late := CASE WHEN request.rerank AND cardinality(candidates) >= depth
                THEN ix.late_candidates(candidates, ix.before_cursor(ranked, after), depth) END;
            {% endif %}
            IF cardinality(nearer) < cardinality(stage){{ " OR late IS NOT NULL" if index.learned }} THEN
                shown := cardinality(staged) + cardinality(nearer);
                {% if index.learned %}
                doubtful := ARRAY(SELECT h FROM unnest(nearer) AS h WHERE ix.among(h.id, late));
                {% endif %}
            END IF;
        END IF;
        {% if index.learned %}
        -- Pages end at multiples of k. A cursor that does not may have ended the stage before, until new rows pushed it
        -- out. Then no page has shown the nearer rows that only this stage finds.
        IF nearer <> '{}' AND staged <> '{}' AND NOT is_in_order AND (shown % k <> 0 OR shown IS NOT NULL AND NOT has_cursor)
            AND (cardinality(candidates) >= depth OR shown < cardinality(staged) + cardinality(stage))
        THEN
            -- If so, it is only a few rows past the end of that stage.
            IF (CASE WHEN request.rerank
                THEN cardinality(ix.before_cursor(ranked_before, after)) + 1 BETWEEN cardinality(staged) AND cardinality(ranked_before)
                ELSE cardinality(nearer) - cardinality(ix.before_cursor(stage, staged[cardinality(staged)])) BETWEEN 0 AND slack - 1 END)
                AND ix.any_is_new(staged, g) IS NOT FALSE
            THEN
                doubtful := ARRAY(SELECT h FROM unnest(nearer) AS h WHERE h = ANY (doubtful) OR h <> ALL (ranked_before));
            END IF;
            -- A page of only those could lead back to this cursor for ever.
            IF has_cursor AND cardinality(doubtful) >= k THEN
                PERFORM ix.refuse_cursor('new rows have come before it, and nearer rows may not have been shown') WHERE ix.any_is_new(staged, g);
                doubtful := '{}';
            END IF;
        END IF;
        ranked_before := ranked;
        {% endif %}
        staged := staged || stage;
        EXIT WHEN cardinality(candidates) < depth;
        IF cardinality(staged) - shown >= k THEN
            EXIT WHEN has_cursor;
            -- A row that is still there, at its old distance, is in a later stage, however near it is.
            IF spare_stages = 0 THEN
                of_cursor.ids := ARRAY[after.id];
                ranked := CASE WHEN ix.among(after.id, request.ids) IS NOT false THEN ix.first_hits(of_cursor, 1, g) END;
                {% if index.learned %}
                IF request.rerank THEN
                    ranked := ix.reranked(ranked, request.vector, 1, g);
                END IF;
                {% endif %}
                EXIT WHEN (after = ANY (ranked)) IS NOT true;
            END IF;
            spare_stages := spare_stages - 1;
        END IF;
        depth := least(4 * depth, tuned[width_bucket(3 * depth - 1, tuned) + 1] / k * k);
    END LOOP;
    {% if index.learned %}
    -- Each model gives distances on a scale of its own. If the cursor's row has another distance now, and has not been
    -- written since the model came, the cursor's distance marks no place.
    IF NOT has_cursor AND NOT request.rerank THEN
        of_cursor.ids := ARRAY[after.id];
        of_cursor.radius := NULL;
        ranked := ix.first_hits(of_cursor, 1, g);
        IF (ranked[1]).distance <> after.distance AND ix.any_is_new(ranked, g) IS NOT TRUE THEN
            PERFORM ix.refuse_cursor('its distance is not of this search, as happens after a rebuild');
        END IF;
    END IF;
    {% endif %}
    RETURN (doubtful || staged[shown + 1 :])[: k];
END
$$;
