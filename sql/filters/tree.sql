-- Turns a JSON filter into SQL. Its keys are $and, $or and $not, which hold further filters, and the names of columns.

-- The condition on a row t of the table. A part that is `negated` must be false where SQL's would be NULL, so that $not
-- keeps exactly the other rows. IS NOT TRUE would do that too, but neither an index nor a shard can take it.
CREATE OR REPLACE FUNCTION ix.filter_condition(filter jsonb, depth integer = 0, negated boolean = false) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    matching text := 'true';
    keys jsonb;
    key text;
BEGIN
    IF jsonb_typeof(filter) <> 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('a filter must be a JSON object, not %s', left(filter::text, 200)),
            HINT = 'For example {"shop": 7, "price": {"lt": 50}}.';
    END IF;
    keys := ix.keys_of(coalesce(filter, '{}'));
    FOR place IN 0 .. jsonb_array_length(keys) - 1 LOOP
        key := keys ->> place;
        IF key NOT IN ('$and', '$or', '$not') THEN
            matching := matching || ix.column_conditions(key, filter -> key, negated);
        ELSIF depth >= {{ MAX_FILTER_DEPTH }} THEN
            RAISE invalid_parameter_value USING MESSAGE = 'a filter may nest $and, $or and $not at most {{ MAX_FILTER_DEPTH }} deep';
        ELSIF key = '$not' THEN
            matching := matching || ' AND NOT (' || ix.filter_condition(filter -> key, depth + 1, NOT negated) || ')';
        ELSIF jsonb_typeof(filter -> key) = 'array' THEN
            matching := matching || ' AND (' || coalesce((
                SELECT string_agg(ix.filter_condition(part, depth + 1, negated), CASE key WHEN '$or' THEN ' OR ' ELSE ' AND ' END)
                FROM jsonb_array_elements(filter -> key) AS part), (key = '$and')::text) || ')';
        ELSE
            RAISE invalid_parameter_value USING
                MESSAGE = format('%s takes a list of filters, not %s', key, left(filter ->> key, 200)),
                HINT = format('For example {"%1$s": [{"shop": 7}, {"sale": true}]}. A column of this name is written $%1$s.', key);
        END IF;
    END LOOP;
    RETURN matching;
END
$$;

-- The same filter, with the keys of its $and lifted to the top wherever the top does not have them yet.
CREATE OR REPLACE FUNCTION ix.flattened(filter jsonb, depth integer) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    parts jsonb := filter -> '$and';
    part record;
    rest jsonb[];
BEGIN
    -- filter_condition refuses what is wrong.
    IF jsonb_typeof(parts) IS DISTINCT FROM 'array' OR parts @? 'strict $[*] ? (@.type() != "object")' OR depth >= {{ MAX_FILTER_DEPTH }} THEN
        RETURN filter;
    END IF;
    filter := filter - '$and';
    FOR part IN SELECT e.* FROM jsonb_array_elements(parts) AS member, jsonb_each(ix.flattened(member, depth + 1)) AS e LOOP
        IF part.key = '$and' OR filter ? part.key THEN
            rest := rest || jsonb_build_object(part.key, part.value);
        ELSE
            filter := filter || jsonb_build_object(part.key, part.value);
        END IF;
    END LOOP;
    RETURN CASE WHEN rest IS NULL THEN filter ELSE filter || jsonb_build_object('$and', rest) END;
END
$$;

-- The columns that a filter names, at any depth.
CREATE OR REPLACE FUNCTION ix.filter_columns(filter jsonb) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE parts (key, value) AS (
            SELECT '$and', filter
            UNION ALL
            SELECT e.key, e.value
            FROM parts AS p, jsonb_path_query(p.value, 'lax $[*] ? (@.type() == "object")') AS member, jsonb_each(member) AS e
            WHERE p.key IN ('$and', '$or', '$not')
        )
        SELECT CASE WHEN p.key ~ '[$.]' THEN (ix.filter_column(p.key)).name ELSE p.key END
        FROM parts AS p WHERE p.key NOT IN ('$and', '$or', '$not'));
END
$$;
