-- Pages after the first.
--
-- A deeper approximate search can find rows that a shallower one missed, and a cursor does not say which rows were
-- shown. So each call replays the pages from the first, in stages: the best k, then the best 3k to 4k less those, and
-- so on. Where it can, a stage ends at a depth that the effort is tuned for, since one row more would cost the next
-- depth's effort. A row is `late` if it is nearer than the end of the page before.
--
-- A page ends with the farthest row so far, unless k is 1 or only late rows are left. So no change to the table can make
-- a row beyond the cursor look as if it had been shown. For a late row that cannot be ruled out: after k new rows have
-- come before it, the end of page 1 is just what the end of page 2 would be had they always been there. So where a
-- change shows, a page repeats the rows that are in doubt.

-- Those of `hits` that come before the cursor.
CREATE OR REPLACE FUNCTION ix.before_cursor(hits ix.hit[], after ix.hit) RETURNS ix.hit[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT h FROM unnest(hits) AS h
        WHERE (h.distance, {{ by_key("h.id") }}) < (after.distance, {{ by_key("after.id") }}));
END
$$;

-- Those of `hits` whose rows are not among `known`, in their order.
CREATE OR REPLACE FUNCTION ix.other_hits(hits ix.hit[], known ix.hit[]) RETURNS ix.hit[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT h FROM unnest(hits) AS h WHERE (h.id IN (SELECT e.id FROM unnest(known) AS e)) IS FALSE);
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
{% endif %}

-- The `hits` in the order of their pages, each of which takes only `share` of the first `late` while it has others.
CREATE OR REPLACE FUNCTION ix.spread_late(hits ix.hit[], late integer, share integer, k integer) RETURNS ix.hit[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT ROW(h.id, h.distance)::ix.hit FROM unnest(hits) WITH ORDINALITY AS h (id, distance, place)
        ORDER BY (row_number() OVER (
            ORDER BY CASE WHEN h.place <= late THEN (h.place - 1) / share ELSE (h.place - late - 1) / (k - share) END, h.place
        ) - 1) / k, h.place);
END
$$;

-- How many of the `staged` rows come before the page in which the cursor's distance lies. That is the page of the
-- farthest row up to the cursor, of those that are staged ahead of every row beyond it.
CREATE OR REPLACE FUNCTION ix.start_of_page(staged ix.hit[], k integer, after ix.hit) RETURNS integer LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    beyond integer := (
        SELECT min(h.place) FROM unnest(staged) WITH ORDINALITY AS h (id, distance, place)
        WHERE (h.distance, {{ by_key("h.id") }}) > (after.distance, {{ by_key("after.id") }}));
BEGIN
    RETURN coalesce((
        SELECT (h.place - 1) / k * k FROM unnest(staged[: coalesce(beyond - 1, cardinality(staged))]) WITH ORDINALITY AS h (id, distance, place)
        ORDER BY row_number() OVER (ORDER BY h.distance, {{ by_key("h.id") }}) DESC LIMIT 1), 0);
END
$$;

-- The next page for a cursor that ends none of the replayed pages, because the table has changed. The cursor lies in
-- `own_page`, whose `doubtful` rows may not have been shown. Rows from `behind` it, and then of `next_page`, make up
-- the number. The result never ends before `own_page` does, so a walk goes on however often the table changes.
CREATE OR REPLACE FUNCTION ix.resumed_page(
    own_page ix.hit[], doubtful ix.hit[], behind ix.hit[], next_page ix.hit[], k integer, after ix.hit
) RETURNS ix.hit[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    own_end ix.hit := own_page[cardinality(own_page)];
    passed integer := cardinality(ix.before_cursor(own_page, after));
    late integer := cardinality(ix.before_cursor(next_page, own_end));
    size integer := cardinality(next_page);
    hits ix.hit[] := ARRAY(SELECT h FROM unnest(own_page[: passed]) AS h WHERE h.id IN (SELECT d.id FROM unnest(doubtful) AS d))
        || own_page[passed + 1 :];
BEGIN
    IF hits || behind <> '{}' AND own_end <> ALL (hits) THEN
        hits := hits || own_end;
    END IF;
    -- Late rows can wait for the call that follows, unless this one ends where their page does.
    hits := hits || behind || next_page[late + 1 : size - 1] || next_page[: least(late, size - 1)] || next_page[size :];
    RETURN ARRAY(
        SELECT ROW(h.id, h.distance)::ix.hit FROM (
            SELECT * FROM unnest(hits) WITH ORDINALITY AS h (id, distance, place)
            WHERE NOT ix.same_key(h.id, after.id) OR h.distance <> after.distance AND cardinality(hits) <= k
            ORDER BY h.place LIMIT k) AS h
        ORDER BY h.distance, {{ by_key("h.id") }});
END
$$;

-- Whether the cursor's row is still there at its old distance, so that some stage will find it.
CREATE OR REPLACE FUNCTION ix.cursor_stands(request ix.request, after ix.hit, g ix.generations) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_listed boolean := ix.among(after.id, request.ids) IS NOT FALSE;
    hits ix.hit[];
BEGIN
    request.ids := ARRAY[after.id];
    request.radius := NULL;
    hits := ix.first_hits(request, 1, g);
    {% if index.learned %}
    IF request.rerank THEN
        hits := ix.reranked(hits, request.vector, 1, g);
    -- Each model gives distances on a scale of its own. If the cursor's row has another distance now, and has not been
    -- written since the model came, the cursor's distance marks no place.
    ELSIF (hits[1]).distance <> after.distance AND ix.any_is_new(hits, g) IS NOT TRUE THEN
        PERFORM ix.refuse_cursor('its distance is not of this search, as happens after a rebuild');
    END IF;
    {% endif %}
    RETURN is_listed AND after = ANY (hits);
END
$$;

CREATE OR REPLACE FUNCTION ix.page(request ix.request, k integer, after ix.hit, g ix.generations)
RETURNS ix.hit[] LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    tuned bigint[] := '{{ DEPTHS | array }}';
    is_in_order boolean := request.weights IS NULL OR request.exact AND NOT request.rerank;
    -- The most late rows on a page. The more others it has, the more new rows it takes to push a cursor past it.
    share integer := k / 2;
    depth bigint := k;
    candidates ix.hit[];
    is_exhausted boolean;
    ranked ix.hit[];
    stage ix.hit[];
    late integer;
    -- The stages so far, end to end, how many rows come before the present one, and the cursor's place.
    staged ix.hit[] := '{}';
    earlier integer;
    place integer;
    -- The rest serves a table that has changed. `skipped` rows come before the page in which the cursor's distance lies.
    skipped integer;
    former_start integer;
    stands boolean;
    doubtful ix.hit[] := '{}';
    behind ix.hit[] := '{}';
    {% if index.learned %}
    ranked_before ix.hit[];
    let_in ix.hit[] := '{}';
    {% endif %}
BEGIN
    LOOP
        candidates := ix.first_hits(request, depth, g);
        is_exhausted := cardinality(candidates) < depth;
        ranked := candidates;
        {% if index.learned %}
        IF request.rerank THEN
            ranked := ix.reranked(candidates, request.vector, depth + k, g);
        END IF;
        {% endif %}
        earlier := cardinality(staged);
        stage := ix.other_hits(ranked, staged);
        late := CASE WHEN k > 1 AND earlier > 0 AND NOT is_in_order THEN cardinality(ix.before_cursor(stage, staged[earlier])) ELSE 0 END;
        IF late > share THEN
            stage := ix.spread_late(stage, late, share, k);
        END IF;
        IF NOT is_exhausted THEN
            stage := stage[: least(depth - earlier, (cardinality(stage) - late) / (k - share) * k::bigint)];
        END IF;
        staged := staged || stage;
        place := coalesce(place, earlier + array_position(stage, after));

        IF place % k = 0 OR is_exhausted AND place = cardinality(staged) THEN
            IF is_exhausted OR cardinality(staged) > place THEN
                RETURN staged[place + 1 : place + k];
            END IF;
        ELSE
            {% if index.learned %}
            -- New rows may have pushed the cursor into this stage, behind rows that the search before it missed.
            IF earlier > 0 AND NOT is_in_order AND cardinality(ix.before_cursor(stage[: k], after)) < least(late, share) + k / 2 THEN
                doubtful := doubtful || ix.other_hits(stage[: k], ranked_before);
            END IF;
            -- Each row that goes lets one more candidate in, at the end, which can even take the cursor's place.
            IF request.rerank AND NOT is_exhausted THEN
                doubtful := doubtful || ix.other_hits(stage, candidates[: cardinality(candidates) - k]);
                let_in := let_in || ix.other_hits(stage, candidates[: cardinality(candidates) - 1]);
                IF former_start IS NULL AND cardinality(ix.before_cursor(ranked, after)) = depth AND cardinality(staged) = depth THEN
                    former_start := depth - k;
                END IF;
            END IF;
            {% endif %}
            IF is_exhausted OR cardinality(ix.before_cursor(stage, after)) < cardinality(stage) THEN
                skipped := coalesce(CASE WHEN place IS NULL THEN former_start END, ix.start_of_page(staged, k, after));
                {% if index.learned %}
                -- They may also have pushed it past a page with late rows, whose last rows are the least likely to have been shown.
                IF skipped > earlier AND ((skipped - earlier) / k - 1) * share < late AND ix.any_is_new(staged[: skipped + k], g) IS NOT FALSE THEN
                    behind := ix.other_hits(ARRAY(SELECT staged[i] FROM generate_series(skipped, skipped - k + 1, -1) AS i), ranked_before);
                END IF;
                {% endif %}
                stands := coalesce(stands, place IS NOT NULL OR ix.cursor_stands(request, after, g));
                EXIT WHEN is_exhausted OR cardinality(staged) >= skipped + 2 * k AND (place IS NOT NULL OR NOT stands);
            END IF;
        END IF;
        {% if index.learned %}
        ranked_before := ranked;
        {% endif %}
        depth := least(4 * depth, tuned[width_bucket(3 * depth - 1, tuned) + 1] / k * k);
    END LOOP;
    {% if index.learned %}
    -- If the cursor's row has gone, it has made room for a candidate in earlier pages too.
    IF place IS NULL THEN
        behind := ix.other_hits(let_in, staged[skipped + 1 :]) || ix.other_hits(behind, let_in);
    END IF;
    {% endif %}
    doubtful := doubtful || ix.before_cursor(staged[skipped + 1 : skipped + k], staged[skipped]);
    RETURN ix.resumed_page(staged[skipped + 1 : skipped + k], doubtful, behind, staged[skipped + k + 1 : skipped + 2 * k], k, after);
END
$$;
