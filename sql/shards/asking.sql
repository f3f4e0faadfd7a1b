-- How a coordinator asks its shards. Statements are put together as text, because they have a branch for each shard.
{% set keys %}{% for _ in index.key.parts %}c.key_{{ loop.index }}{{ ", " if not loop.last }}{% endfor %}{% endset %}
{% set ties = keys | replace("key_", "tie_") %}
{% set whole_key = ("ROW" if index.key.composite else "") ~ "(" ~ keys ~ ")::" ~ key %}

-- Raises an error again with the name of the shard that it came from, if its context tells that. A handler costs each
-- shard a savepoint, so a whole search has only one.
CREATE OR REPLACE FUNCTION ix.blame_shard(state text, message text, context text, detail text, hint text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    failed record;
BEGIN
    -- What was sent to one shard comes before the statement for all.
    SELECT s.number, s.address INTO failed FROM ix.shards AS s
    WHERE s.number = substring(split_part(context, 'WITH answers', 1) FROM '[.]shard_([0-9]{1,3})_(?:by_|once)')::integer;
    IF state = '42P01' AND NOT FOUND AND strpos(context, 'remote SQL command') > 0 THEN
        RAISE undefined_table USING MESSAGE = 'a shard failed: its table was dropped or renamed', DETAIL = message,
            HINT = 'The index''s status says what to do.';
    ELSIF NOT FOUND THEN
        RETURN;
    ELSIF state = '22012' THEN
        -- The division by zero of on_shards.
        state := '40001';
        message := 'it does not serve the coordinator''s generation';
        hint := 'If the index was rebuilt during this transaction, search again in a new one. Otherwise rebuild it.';
    ELSIF state IN ('42P01', '3F000') THEN
        detail := message;
        message := 'its table or its part of the index was dropped or renamed';
        hint := 'The index''s status says what to do.';
    END IF;
    RAISE USING ERRCODE = state, MESSAGE = format('shard %s (%s) failed: %s', failed.number, failed.address, message),
        DETAIL = detail, HINT = hint;
END
$$;

-- For a scan of ix.rows, whose own errors would not name a shard that is down.
CREATE OR REPLACE FUNCTION ix.require_shards() RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
    context text;
    detail text;
    hint text;
BEGIN
    PERFORM ix.reach_shards();
{% include "shards/handler.sql" %}
END
$$;

-- The beginning of a statement: a CTE `answers`, with the `columns` of each shard's rows c that meet `condition`. Only
-- in this shape does PostgreSQL both send each branch whole and wait for the shards together. If `g` has only
-- a slot, the statement takes the generation from a variable `served`.
CREATE OR REPLACE FUNCTION ix.on_shards(
    columns text, view text, joined_on text, condition text, order_and_limit text, g ix.generations
) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    branch text := concat(
        '(SELECT %2$s FROM ix.shard_%1$s_%3$s AS c',
        -- PostgreSQL sends a LIMIT only if it expects more rows than that, and it expects one. The join with a single
        -- row, and the OR that it cannot see through, make it expect millions. The shard's planner removes both.
        CASE WHEN order_and_limit IS NOT NULL THEN ' CROSS JOIN ix.shard_%1$s_once' END,
        CASE WHEN joined_on IS NOT NULL THEN ' JOIN ix.shard_%1$s_rows AS t ON %4$s' END,
        ' WHERE ', CASE WHEN order_and_limit IS NOT NULL THEN '(SELECT false) OR ' END,
        -- Later builds use a slot again. A shard that has another generation in it must fail, even if it has no row,
        -- and a division by zero is an error that can be sent there.
        '1 / (c.generation = %5$s)::integer = 1 AND %6$s %7$s)');
BEGIN
    RETURN 'WITH answers AS MATERIALIZED (' || (
        SELECT string_agg(
            format(branch, s.number, columns, view || '_' || g.slot, joined_on, coalesce(g.generation::text, 'served'), condition,
                order_and_limit),
            ' UNION ALL ' ORDER BY s.number)
        FROM ix.shards AS s) || ') ';
END
$$;

-- The condition that row c has one of `ids`.
CREATE OR REPLACE FUNCTION ix.key_condition(ids {{ key }}[]) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    {% if index.key.composite %}
    RETURN coalesce((
        SELECT '(' || string_agg(concat_ws(' AND '
            {% for part in index.key.parts %}
            , format('c.key_{{ loop.index }} = %L', {{ index.key.field("wanted.id", part) }})
            {% endfor %}
        ), ' OR ') || ')'
        FROM (SELECT unnest(ids)) AS wanted (id)), 'false');
    {% else %}
    RETURN format('c.key_1 = ANY (%L)', ids);
    {% endif %}
END
$$;
{% if index.key.composite %}

-- Each key of several columns goes to the shards as a condition of its own, and planning many at once takes much memory.
CREATE OR REPLACE FUNCTION ix.key_batches(ids {{ key }}[]) RETURNS SETOF {{ key }}[] LANGUAGE sql IMMUTABLE AS $$
    SELECT array_agg(numbered.id)
    FROM (SELECT wanted.id, row_number() OVER () - 1 FROM (SELECT DISTINCT unnest(ids)) AS wanted (id)) AS numbered (id, place)
    GROUP BY numbered.place / 1000
$$;
{% endif %}

-- The condition that joins row c to its row t of the table.
CREATE OR REPLACE FUNCTION ix.row_condition() RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    names name[] := ix.columns_of('key_of');
BEGIN
    RETURN concat_ws(' AND '{% for part in index.key.parts %}, format('t.%I = c.key_{{ loop.index }}', names[{{ part.place }}]){% endfor %});
END
$$;

-- The distance of row c from the query, whose code and planes of weights are given as SQL. Only built-in functions are
-- sent to a shard, so pgvector's are not used.
CREATE OR REPLACE FUNCTION ix.distance_in(code text, plane_1 text = NULL, plane_2 text = NULL, plane_4 text = NULL) RETURNS text
LANGUAGE sql STABLE
RETURN format(CASE WHEN plane_1 IS NULL THEN 'bit_count(c.code # %s)' ELSE
    '(bit_count((c.code # %1$s) & %2$s) + 2 * bit_count((c.code # %1$s) & %3$s) + 4 * bit_count((c.code # %1$s) & %4$s))' END,
    code, plane_1, plane_2, plane_4);

CREATE OR REPLACE FUNCTION ix.distance_expression(code varbit, weights varbit) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ix.distance_in(quote_literal(code) || '::varbit'{% for plane in range(3) %},
        quote_literal(substring(weights FROM {{ plane }} * length(code) + 1 FOR length(code))) || '::varbit'{% endfor %});
END
$$;

-- One round: a statement that asks every shard for its best `n` rows, and merges them.
CREATE OR REPLACE FUNCTION ix.best_statement(distance text, view text, joined_on text, condition text, n bigint, g ix.generations)
RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- A branch that sorts by a column which it does not return would not run concurrently.
    RETURN ix.on_shards(
        '{{ keys }}, {{ ties }}, ' || distance || ' AS distance', view, joined_on, condition,
        format('ORDER BY %s, {{ ties }} LIMIT %s', distance, n), g
    ) || $merge$
        SELECT ARRAY(SELECT ROW(best.id, best.distance)::ix.hit FROM (
            SELECT h.id, h.distance FROM (SELECT {{ whole_key }}, c.distance FROM answers AS c) AS h (id, distance)
            ORDER BY h.distance, {{ by_key("h.id") }} LIMIT $merge$ || n || ') AS best)';
END
$$;

CREATE OR REPLACE FUNCTION ix.best_of_shards(
    distance text, view text, joined_on text, condition text, n bigint, g ix.generations
) RETURNS ix.hit[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    hits ix.hit[];
BEGIN
    EXECUTE ix.best_statement(distance, view, joined_on, condition, n, g) INTO hits;
    RETURN hits;
END
$$;

-- The rows with the given keys, or all rows. `code_column` and `vector_column` name columns of the shards' views, and
-- the second may be NULL.
CREATE OR REPLACE FUNCTION ix.read_shards(ids {{ key }}[], code_column text, vector_column text, g ix.generations)
RETURNS TABLE (id {{ key }}, code varbit, value real[]) LANGUAGE plpgsql STABLE AS $$
DECLARE
    condition text;
    context text;
    detail text;
    hint text;
BEGIN
    PERFORM ix.reach_shards();
    FOR condition IN
        SELECT 'true' WHERE ids IS NULL
        UNION ALL
        {% if index.key.composite %}
        SELECT ix.key_condition(batch) FROM (SELECT ix.key_batches(ids)) AS batches (batch)
        {% else %}
        SELECT ix.key_condition(ids) WHERE ids IS NOT NULL
        {% endif %}
    LOOP
        RETURN QUERY EXECUTE ix.on_shards(
            concat_ws(', c.', '{{ keys }}', code_column, vector_column),
            CASE WHEN ids IS NULL THEN 'by_code' ELSE 'by_key' END, NULL, condition, NULL, g
        ) || format('SELECT {{ whole_key }}, c.%s, %s FROM answers AS c', code_column, coalesce('c.' || vector_column, 'NULL::real[]'));
    END LOOP;
{% include "shards/handler.sql" %}
END
$$;
