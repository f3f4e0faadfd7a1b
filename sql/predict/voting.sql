-- The nearest labelled rows vote on a query's label, with the labels that they have now.

-- The nearest rows that have a label, nearest first. They are looked for among `depth` hits, and then among more.
-- The cells that are read are those of a search for `reach` results.
CREATE OR REPLACE FUNCTION ix.nearest_voters(
    code varbit, weights varbit, vector real[], filter jsonb, ids {{ key }}[], leave_out {{ key }}, depth integer, reach integer,
    labels ix.label_column, g ix.generations
) RETURNS ix.voter[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    hits ix.hit[];
    voters ix.voter[];
    labelled jsonb;
    {% if index.coordinates %}
    is_comparable boolean;
    {% endif %}
BEGIN
    -- A scan of the table costs the same at any depth, so it goes straight to the labelled rows.
    WHILE g.slot IS NOT NULL AND depth <= {{ votes.DEEPEST }} LOOP
        hits := ix.nearest_hits(code, weights, vector, depth, reach, filter, ids, leave_out, g);
        voters := ix.voters_among(hits, {{ votes.MOST }}, labels, g.blank_label);
        IF cardinality(voters) >= {{ votes.FEWEST }} OR cardinality(hits) < depth THEN
            RETURN voters;
        END IF;
        reach := depth;
        depth := 3 * depth;
    END LOOP;
    {% if index.coordinates %}
    -- PostgreSQL 14 would send the empty array as text[], which a shard cannot compare with an array of its own type.
    is_comparable := current_setting('server_version_num')::integer >= 150000 OR NOT (ix.filter_column(ix.filter_key(labels.name))).stands_in;
    {% endif %}
    labelled := jsonb_build_object(ix.filter_key(labels.name),
        CASE WHEN labels.several{{ " AND is_comparable" if index.coordinates }} THEN '{"ne": "{}"}' ELSE '{"is_null": false}' END::jsonb
        {%- if index.label_path %} || jsonb_build_object('path', ARRAY[{{ index.label_path | map("literal") | join(", ") }}]){% endif %});
    -- With ||, the caller's own condition on that column would replace this one.
    filter := CASE WHEN jsonb_typeof(filter) <> 'object' THEN filter
        WHEN filter ? ix.filter_key(labels.name) THEN jsonb_build_object('$and', jsonb_build_array(filter, labelled))
        ELSE coalesce(filter, '{}') || labelled END;
    -- That filter lets NaN, the blank label and arrays of NULLs through, and nearly all rows may have those.
    depth := CASE WHEN g.blank_label IS NOT NULL THEN {{ votes.DEEPEST }} ELSE {{ votes.MOST }} END;
    LOOP
        hits := ix.nearest_hits(code, weights, vector, depth, depth, filter, ids, leave_out, g);
        voters := ix.voters_among(hits, {{ votes.MOST }}, labels, g.blank_label);
        IF cardinality(voters) >= {{ votes.FEWEST }} OR cardinality(hits) < depth OR 10 * depth >= {{ MAX_K }} THEN
            RETURN voters;
        END IF;
        depth := 10 * depth;
    END LOOP;
END
$$;

-- The same voters in a new order, in which their true distances count too. The nearest stays as far as it was.
CREATE OR REPLACE FUNCTION ix.reranked_voters(voters ix.voter[], vector real[], g ix.generations) RETURNS ix.voter[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    hits ix.hit[] := ix.reranked(ARRAY(SELECT ROW(v.id, v.distance)::ix.hit FROM unnest(voters) AS v), vector, {{ votes.MOST }}, g);
BEGIN
    -- True distances count by their ratio to the least. An inner product, a zero vector or an exact copy gives none.
    IF ((hits[1]).distance > 0 AND (hits[cardinality(hits)]).distance < 'Infinity') IS NOT true THEN
        RETURN voters;
    END IF;
    RETURN ARRAY(
        SELECT ROW(v.id, v.labels, (voters[1]).distance + v.distance - min(v.distance) OVER ())::ix.voter
        FROM (
            SELECT v.id, v.labels, v.distance / 2 + {{ votes.TRUE_WEIGHT }}::float8 * g.n_bits * h.distance / (hits[1]).distance
            FROM unnest(voters) AS v JOIN unnest(hits) AS h ON ix.same_key(h.id, v.id)
        ) AS v (id, labels, distance)
        ORDER BY v.distance);
END
$$;

-- Most votes are clear. A close one is worth a deeper search and the voters' vectors.
CREATE OR REPLACE FUNCTION ix.voters(
    code varbit, weights varbit, vector real[], filter jsonb, ids {{ key }}[], leave_out {{ key }}, labels ix.label_column, g ix.generations
) RETURNS ix.voter[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    depth integer := coalesce(g.vote_depth, {{ votes.DEPTHS[0] }});
    voters ix.voter[] := ix.nearest_voters(code, weights, vector, filter, ids, leave_out, depth, depth * 3 / 10, labels, g);
    nearest ix.voter := voters[1];
    voter ix.voter;
BEGIN
    FOREACH voter IN ARRAY voters LOOP
        EXIT WHEN voter.distance > nearest.distance + {{ votes.CLOSE }}::float8 * g.n_bits OR labels.several OR g.slot IS NULL;
        IF voter.labels <> nearest.labels THEN
            IF depth < {{ votes.DEPTHS[1] }} THEN
                voters := ix.nearest_voters(code, weights, vector, filter, ids, leave_out, {{ votes.SECOND_LOOK | join(", ") }}, labels, g);
            END IF;
            RETURN CASE WHEN vector IS NULL THEN voters ELSE ix.reranked_voters(voters, vector, g) END;
        END IF;
    END LOOP;
    RETURN voters;
END
$$;

-- Each label of the voters, with its share of their votes. `remoteness` grows with its nearest voter's distance, and
-- tells more than the shares do: even a query of an unknown class usually gets a unanimous vote. It is inlined.
CREATE OR REPLACE FUNCTION ix.evidence(voters ix.voter[], n_bits integer)
RETURNS TABLE (label text, share float8, remoteness float8) LANGUAGE sql IMMUTABLE AS $$
    SELECT v.label, sum(v.vote) / sum(sum(v.vote / v.labels)) OVER (),
        2 - 2 * sqrt({{ votes.USUAL_DISTANCE }} / (min(v.distance) / n_bits + {{ votes.NEAR }}))
    FROM (
        SELECT unnest(v.labels) COLLATE "C", cardinality(v.labels), v.distance,
            exp(greatest(((voters[1]).distance - v.distance) / ({{ votes.WIDTH }}::float8 * n_bits), -20))
        FROM unnest(voters) AS v
    ) AS v (label, labels, distance, vote)
    GROUP BY v.label
$$;
