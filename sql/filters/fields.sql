-- The conditions of a filter on a field of a JSON column. They cast nothing that a row holds, so a field that is missing
-- or has another type just does not match. They are made of @>, @? and subscripts: postgres_fdw does not send -> and ->>
-- to a shard, because their text has a collation.

-- The keys that lead to the field: those after the dots in its name, and then those of the condition's `path`.
CREATE OR REPLACE FUNCTION ix.field_path(column_name text, column_type regtype, dotted text[], listed jsonb) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF column_type <> 'jsonb'::regtype{{ " AND column_type <> 'json'::regtype" if not index.coordinates }} THEN
        RAISE wrong_object_type USING
            MESSAGE = format('the filter names a field of column "%s", which has type %s and not jsonb', column_name, column_type);
    ELSIF listed IS NULL THEN
        RETURN dotted;
    ELSIF jsonb_path_match(listed, 'strict $.type() != "array" || $.size() == 0 || $.size() > {{ MAX_FILTER_DEPTH }} || $[*].type() != "string"') THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            'the filter on column "%s" needs a list of 1 to {{ MAX_FILTER_DEPTH }} keys as its path, not %s', column_name, left(listed::text, 200));
    END IF;
    RETURN dotted || ARRAY(SELECT jsonb_array_elements_text(listed));
END
$$;

-- A value, or a list of them, as a document holds it. Its operator may have named a type that JSON lacks.
CREATE OR REPLACE FUNCTION ix.field_value(field text, given regtype, value jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    number numeric;
BEGIN
    PERFORM ix.filter_value(field, 'jsonb', value);
    IF given IS NULL OR given = ANY ('{date, uuid, inet, cidr}'::regtype[]) THEN
        RETURN value;
    ELSIF jsonb_typeof(value) = 'array' THEN
        RETURN to_jsonb(ARRAY(SELECT ix.field_value(field, given, jsonb_array_elements(value))));
    ELSIF given = ANY ('{numeric, float4, float8}'::regtype[]) THEN
        number := value #>> '{}';
        IF abs(number) < 'Infinity' THEN
            RETURN to_jsonb(number);
        END IF;
    END IF;
    RAISE invalid_parameter_value USING
        MESSAGE = format('the filter on column "%s" cannot compare JSON with the %s %s', field, given, value #>> '{}'),
        HINT = 'Give text or a finite number, in the form that the documents have.';
END
$$;
{% if index.coordinates %}

-- The regular expression that matches what a pattern of LIKE matches.
CREATE OR REPLACE FUNCTION ix.like_expression(pattern text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN (
    SELECT concat('^', string_agg(CASE
        WHEN piece[1] = '%' THEN '.*' WHEN piece[1] = '_' THEN '.'
        WHEN strpos(E'\\^$.|?*+()[]{}', right(piece[1], 1)) > 0 THEN chr(92) || right(piece[1], 1)
        ELSE right(piece[1], 1) END, '' ORDER BY place), '$')
    FROM regexp_matches(pattern, E'\\\\?.', 'g') WITH ORDINALITY AS pieces (piece, place));
{% endif %}

-- The columns that an index of the table has in an expression or in its WHERE.
CREATE OR REPLACE FUNCTION ix.columns_in_index_expressions() RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT a.attname FROM pg_catalog.pg_index AS i
        JOIN pg_catalog.pg_depend AS d ON d.classid = 'pg_catalog.pg_class'::regclass AND d.objid = i.indexrelid AND d.refobjid = i.indrelid
        JOIN pg_catalog.pg_attribute AS a ON a.attrelid = i.indrelid AND a.attnum = d.refobjsubid
        WHERE i.indrelid = ix.source_table() AND (i.indexprs IS NOT NULL OR i.indpred IS NOT NULL) AND a.attnum <> ALL (i.indkey));
END
$$;

-- The condition that `document` meets a predicate of jsonpath. Strict mode looks into no array, and inside ?() a missing
-- key or a wrong type is no error.
CREATE OR REPLACE FUNCTION ix.json_test(document text, predicate text) RETURNS text LANGUAGE sql STABLE
RETURN format('%s @? %L', document, 'strict $ ? (' || predicate || ')');

-- One condition on the field at `path`. It is NULL only where the column is, and for is_null and exists not even there.
CREATE OR REPLACE FUNCTION ix.field_condition(column_name text, path text[], operator text, given regtype, value jsonb, negated boolean)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    field text := array_to_string(column_name || path, '.');
    -- The cast is for a column of type json. The planner drops it from one of jsonb.
    document text := format({{ "'t.%I'" if index.coordinates else "'(t.%I::jsonb)'" }}, column_name);
    -- The field in the spellings of jsonpath, of subscripts, and of -> and ->>.
    item text := '@';
    subscripted text := document;
    as_json text := document;
    as_text text;
    -- What stands around a value in the least document that has it at `path`.
    opening text := '';
    closing text := repeat('}', cardinality(path));
    key text;
    present text;
    list jsonb;
    documents jsonb[];
    condition text;
    -- What follows from the condition, as an index on an expression would spell it.
    implied text;
BEGIN
    FOREACH key IN ARRAY path LOOP
        item := item || '.' || to_json(key);
        subscripted := format('%s[%L]', subscripted, key);
        as_text := format('%s ->> %L', as_json, key);
        as_json := format('%s -> %L', as_json, key);
        opening := opening || '{' || to_json(key) || ':';
    END LOOP;
    {% if index.coordinates %}
    present := format('%s IS NOT NULL AND %s', document, ix.json_test(document, item || ' != null'));
    {% else %}
    present := as_text || ' IS NOT NULL';
    {% endif %}
    value := ix.field_value(field, given, value);

    IF operator IN ('is_null', 'exists') THEN
        condition := CASE operator WHEN 'is_null' THEN 'NOT (' || present || ')' ELSE concat_ws(' AND ', document || ' IS NOT NULL',
            {% if not index.coordinates %}
            -- A GIN index can serve this.
            format('%s ? %L', document, path[1]),
            {% endif %}
            ix.json_test(document, 'exists(' || item || ')')) END;
        RETURN CASE value WHEN 'true' THEN condition ELSE 'NOT (' || condition || ')' END;
    ELSIF operator IN ('like', 'ilike') THEN
        {% if index.coordinates %}
        RETURN ix.json_test(document, format('%s like_regex %s flag "s%s"',
            item, to_json(ix.like_expression(ix.filter_pattern(field, value))), CASE operator WHEN 'ilike' THEN 'i' END));
        {% else %}
        RETURN format('%s %s %L AND %s',
            as_text, operator, ix.filter_pattern(field, value), ix.json_test(document, item || '.type() == "string"'));
        {% endif %}
    ELSIF ix.comparison(operator) NOT IN ('=', '<>') THEN
        IF jsonb_typeof(value) NOT IN ('number', 'string') THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('the filter on column "%s" needs a number or text for %s, not %s', field, operator, left(value::text, 200));
        END IF;
        condition := ix.json_test(document, concat_ws(' ', item, ix.comparison(operator), value));
        -- jsonpath orders text by code points, and an index by its collation.
        implied := CASE jsonb_typeof(value) WHEN 'number' THEN format('%s %s %L', as_json, ix.comparison(operator), value) END;
    ELSE
        list := CASE
            WHEN operator IN ('in', 'nin', 'overlaps') THEN value
            -- As with @> on the field itself, an array contains each of its scalars.
            WHEN operator = 'contains' AND jsonb_typeof(value) NOT IN ('array', 'object') THEN jsonb_build_array(value, jsonb_build_array(value))
            ELSE jsonb_build_array(value) END;
        IF list @> '[null]' THEN
            PERFORM ix.filter_value(field, 'jsonb', 'null');
        END IF;
        documents := ARRAY(
            SELECT (opening || CASE WHEN operator IN ('has', 'overlaps') THEN jsonb_build_array(e) ELSE e END::text || closing)::jsonb
            FROM jsonb_array_elements(list) AS e);
        condition := CASE cardinality(documents) WHEN 1 THEN format('%s @> %L', document, documents[1])
            ELSE format('%s @> ANY (%L::jsonb[])', document, documents) END;
        IF operator IN ('eq', 'ne', 'in', 'nin') THEN
            documents := ARRAY(SELECT jsonb_array_elements(list));
            implied := concat_ws(' AND ', format('%s = ANY (%L)', as_json, documents), CASE WHEN NOT list @? 'strict $[*] ? (@.type() != "string")'
                THEN format('%s = ANY (%L)', as_text, ARRAY(SELECT jsonb_array_elements_text(list))) END);
            -- To contain a scalar is to equal it, which is not so for an array or an object. And only = can hash a long list.
            IF cardinality(documents) > 100 OR list @? 'strict $[*] ? (@.type() == "array" || @.type() == "object")' THEN
                condition := format('%s = ANY (%L) AND %s', subscripted, documents, CASE WHEN cardinality(documents) > 100 THEN present ELSE condition END);
            END IF;
            IF operator IN ('ne', 'nin') THEN
                RETURN format('%s AND NOT (%s)', present, condition);
            END IF;
        END IF;
    END IF;
    -- Each further condition makes the planner expect fewer rows, so add one only where an index may need it.
    IF implied IS NOT NULL AND NOT negated AND column_name = ANY (ix.columns_in_index_expressions()) THEN
        RETURN condition || ' AND ' || implied;
    END IF;
    RETURN condition;
END
$$;
