-- The conditions of a filter on one column.

-- The column that a key names, and the `path` to a field if the key goes on after a dot. The longest name wins. A column
-- called $and, $or or $not, or the same with more dollar signs, is written with one more.
CREATE OR REPLACE FUNCTION ix.filter_column(
    key text, OUT name text, OUT path text[], OUT type regtype, OUT category "char", OUT element regtype, OUT has_no_array boolean,
    OUT stands_in boolean
) LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    is_domain boolean;
BEGIN
    name := CASE WHEN starts_with(key, '$') AND ltrim(key, '$') IN ('and', 'or', 'not') THEN substr(key, 2) ELSE key END;
    LOOP
        -- On a coordinator, text stands in for a type that is not built in. postgres_fdw lets the shard read a
        -- constant in the column's real type only where it stands alone beside an operator.
        SELECT t.oid, t.typcategory, t.typelem, t.typarray = 0, t.typtype = 'd',
            {{ "col_description(a.attrelid, a.attnum) IS NOT NULL" if index.coordinates else "false" }}
        INTO type, category, element, has_no_array, is_domain, stands_in
        FROM pg_catalog.pg_attribute AS a JOIN pg_catalog.pg_type AS t ON t.oid = a.atttypid
        WHERE a.attrelid = ix.source_table() AND a.attname = name::name AND a.attname::text = name AND a.attnum > 0 AND NOT a.attisdropped;
        EXIT WHEN FOUND;
        IF strpos(name, '.') = 0 OR cardinality(path) >= {{ MAX_FILTER_DEPTH }} THEN
            RAISE undefined_column USING
                MESSAGE = format('the filter names column "%s", which table %s does not have', left(key, 200), ix.source_table());
        END IF;
        path := split_part(name, '.', -1) || path;
        name := left(name, -length(path[1]) - 1);
    END LOOP;
    IF is_domain THEN
        SELECT t.oid, t.typelem, t.typarray = 0 INTO type, element, has_no_array FROM pg_catalog.pg_type AS t WHERE t.oid = ix.base_type(type);
    END IF;
END
$$;

-- The key by which a filter names a column. It is inlined.
CREATE OR REPLACE FUNCTION ix.filter_key(name text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN starts_with(name, '$') AND ltrim(name, '$') IN ('and', 'or', 'not') THEN '$' || name ELSE name END;

-- The condition that an array holds all of `list`, or any of it. Values of the elements' type go into one @> or &&, which
-- a GIN index can serve. The extension intarray has operators of those names, but they fail on an array that holds a NULL.
CREATE OR REPLACE FUNCTION ix.array_condition(
    column_name text, element regtype, stands_in boolean, given regtype, list jsonb, needs_all boolean, negated boolean
) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    base regtype := ix.base_type(element);
    operand record;
    cast_text text;
    alike text[];
    terms text[];
    term text;
BEGIN
    FOR place IN 0 .. jsonb_array_length(list) - 1 LOOP
        IF given IS NULL AND ix.is_usual(element, list -> place) THEN
            alike := alike || (list ->> place);
            CONTINUE;
        END IF;
        operand := ix.filter_operand(column_name, base, given, list -> place);
        cast_text := ix.filter_cast(column_name, base, operand.type);
        IF stands_in OR coalesce(operand.type, base) = element THEN
            alike := alike || operand.literal;
        ELSE
            -- This is NULL, not false, if the array holds a NULL.
            term := format('%L%s = ANY (t.%I)', operand.literal, cast_text, column_name);
            terms := terms || CASE WHEN negated THEN format('%1$s AND (%1$s) IS NOT NULL', term) ELSE term END;
        END IF;
    END LOOP;
    IF alike IS NOT NULL OR terms IS NULL THEN
        terms := terms || format('t.%I OPERATOR(pg_catalog.%s) %L', column_name, CASE WHEN needs_all THEN '@>' ELSE '&&' END, coalesce(alike, '{}'));
    END IF;
    RETURN array_to_string(terms, CASE WHEN needs_all THEN ' AND ' ELSE ' OR ' END);
END
$$;

-- The conditions `wanted` on what `target` names, each after an AND.
CREATE OR REPLACE FUNCTION ix.column_conditions(target text, wanted jsonb, negated boolean) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    c record := ix.filter_column(target);
    matching text := '';
    keys jsonb;
    key text;
    value jsonb;
    given regtype;
    operator text;
    operand record;
    term text;
    -- Lists of several types make up one.
    any_in text;
    any_overlap text;
    needs_value boolean := false;
BEGIN
    IF jsonb_typeof(wanted) <> 'object' THEN
        wanted := jsonb_build_object(CASE jsonb_typeof(wanted) WHEN 'array' THEN 'in' ELSE 'eq' END, wanted);
    END IF;
    keys := ix.keys_of(wanted) - 'path';
    IF c.path IS NOT NULL OR wanted ? 'path' THEN
        c.path := ix.field_path(c.name, c.type, c.path, wanted -> 'path');
    END IF;

    -- An object with no operator gets one turn, in which it is refused.
    FOR place IN 0 .. greatest(jsonb_array_length(keys) - 1, 0) LOOP
        key := keys ->> place;
        value := wanted -> key;
        given := ix.given_type(key);
        operator := CASE WHEN given IS NULL THEN key ELSE split_part(key, '::', 1) END;
        -- Only text such as {a,b} can be compared with a whole array.
        IF c.category = 'A' AND (operator IN ('in', 'nin') OR ix.comparison(operator) IS NOT NULL)
            AND value @? 'lax $[*] ? (@ != null && (@.type() != "string" || !(@ like_regex "^ *[{[]")))'
        THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('the filter on column "%s" cannot compare a whole array with %s', c.name, left(value::text, 200)),
                HINT = 'Use has for one element, overlaps for any of a list, or contains for all of a list.';
        ELSIF c.path IS NULL AND ix.comparison(operator) IS NOT NULL THEN
            IF given IS NULL AND ix.is_usual(c.type, value) THEN
                term := quote_literal(value #>> '{}');
            ELSE
                operand := ix.filter_operand(c.name, c.type, given, value);
                term := concat(quote_literal(operand.literal), ix.filter_cast(c.name, c.type, operand.type));
            END IF;
            matching := format('%s AND t.%I %s %s', matching, c.name, ix.comparison(operator), term);
            needs_value := true;
            CONTINUE;
        ELSIF (CASE
            WHEN operator IN ('in', 'nin', 'overlaps') OR operator = 'contains' AND c.category = 'A' THEN jsonb_typeof(value) = 'array'
            WHEN operator = 'is_null' OR operator = 'exists' AND c.path IS NOT NULL THEN jsonb_typeof(value) = 'boolean'
            ELSE operator IN ('has', 'contains', 'like', 'ilike') OR ix.comparison(operator) IS NOT NULL END) IS NOT TRUE
        THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('cannot use %s as the filter on column "%s"', left(wanted::text, 200), target),
                HINT = 'The operators are eq, ne, lt, le, gt, ge, like, ilike and has; in, nin, overlaps and contains, which take a list; '
                    'and is_null, which takes true or false.' || CASE c.type WHEN 'jsonb'::regtype THEN format(
                    ' On jsonb, contains takes any document. A field is named as in "%s.colour", and has exists too.', c.name) ELSE '' END;
        ELSIF operator = 'nin' AND value = '[]' THEN
            CONTINUE;
        ELSIF c.path IS NOT NULL OR c.type = 'jsonb'::regtype AND operator IN ('has', 'contains', 'overlaps') THEN
            term := ix.field_condition(c.name, coalesce(c.path, '{}'), operator, given, value, negated);
        ELSIF operator IN ('in', 'nin') THEN
            term := ix.filter_list(c.name, c.type, given, value, c.stands_in OR c.has_no_array);
            term := CASE operator WHEN 'nin' THEN 'NOT (' || term || ')' ELSE term END;
        ELSIF operator = 'is_null' THEN
            term := format('%st.%I IS NULL', CASE value WHEN 'false' THEN 'NOT ' END, c.name);
        ELSIF operator IN ('like', 'ilike') AND c.category = 'S' THEN
            term := format('t.%I %s %L', c.name, operator, ix.filter_pattern(c.name, value));
        ELSIF operator NOT IN ('like', 'ilike') AND c.category = 'A' THEN
            term := ix.array_condition(c.name, c.element, c.stands_in, given,
                CASE operator WHEN 'has' THEN jsonb_build_array(value) ELSE value END, operator <> 'overlaps', negated);
        ELSE
            RAISE wrong_object_type USING MESSAGE = format('the filter on column "%s" cannot use %s, which needs %s, on %s',
                c.name, operator, CASE WHEN operator IN ('like', 'ilike') THEN 'text' ELSE 'an array or jsonb' END, c.type);
        END IF;
        needs_value := needs_value OR operator NOT IN ('is_null', 'exists');
        IF operator = 'in' THEN
            any_in := concat_ws(' OR ', any_in, term);
        ELSIF operator = 'overlaps' THEN
            any_overlap := concat_ws(' OR ', any_overlap, term);
        ELSE
            matching := matching || ' AND (' || term || ')';
        END IF;
    END LOOP;
    RETURN concat(matching, ' AND (' || any_in || ')', ' AND (' || any_overlap || ')',
        CASE WHEN negated AND needs_value THEN format(' AND NOT t.%I IS NULL', c.name) END);
END
$$;
