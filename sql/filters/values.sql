-- The values of a filter. Each becomes a quoted literal, of the type in which PostgreSQL would compare it.

-- The type under any domains.
CREATE OR REPLACE FUNCTION ix.base_type(type regtype) RETURNS regtype LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN coalesce(
        (SELECT ix.base_type(t.typbasetype) FROM pg_catalog.pg_type AS t WHERE t.oid = type AND t.typtype = 'd'), type);
END
$$;

-- The type that an operator such as lt::date names, or NULL. It is inlined.
CREATE OR REPLACE FUNCTION ix.given_type(key text) RETURNS regtype LANGUAGE sql STABLE
RETURN CASE WHEN strpos(key, '::') > 0 AND substring(key FROM strpos(key, '::') + 2) = ANY (
        '{numeric, float4, float8, date, timestamp, timestamptz, time, timetz, interval, uuid, bytea, inet, cidr}'::text[])
    THEN ('pg_catalog.' || split_part(key, '::', 2))::regtype END;

-- An object's keys as a JSON array. It is inlined, where jsonb_object_keys would cost PL/pgSQL a whole query.
CREATE OR REPLACE FUNCTION ix.keys_of(object jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN jsonb_path_query_array(object, '$.keyvalue().key');

-- The sign of an operator that compares with one value, or NULL. It is inlined.
CREATE OR REPLACE FUNCTION ix.comparison(operator text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN '{"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "lte": "<=", "gt": ">", "ge": ">=", "gte": ">="}'::jsonb ->> operator;

-- A value of a filter as text.
CREATE OR REPLACE FUNCTION ix.filter_value(column_name text, column_type regtype, value jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF value = 'null' THEN
        RAISE null_value_not_allowed USING MESSAGE = format('the filter on column "%s" holds a null', column_name),
            HINT = 'A null equals nothing. For the rows that have no value there, use the condition {"is_null": true}.';
    ELSIF column_type = 'jsonb'::regtype THEN
        RETURN value::text;
    ELSIF jsonb_typeof(value) IN ('array', 'object') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the filter on column "%s" needs a single value, not %s', column_name, value);
    END IF;
    RETURN value #>> '{}';
END
$$;

-- A value of a filter, and the type to compare it in. That is the type `given` by its operator, or else the one that
-- it has as a literal in SQL. Text has none, and is read in the column's type, unless that would cut it.
CREATE OR REPLACE FUNCTION ix.filter_operand(
    column_name text, column_type regtype, given regtype, value jsonb, OUT type regtype, OUT literal text
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    number numeric;
    bound numeric;
    instant timestamptz;
BEGIN
    literal := ix.filter_value(column_name, column_type, value);
    IF column_type = 'jsonb'::regtype THEN
        literal := CASE WHEN given = 'numeric'::regtype THEN value #>> '{}' ELSE literal END;
        RETURN;
    END IF;
    type := coalesce(given, CASE jsonb_typeof(value) WHEN 'number' THEN 'numeric'::regtype WHEN 'boolean' THEN 'bool'::regtype END);

    IF type = 'numeric'::regtype AND column_type IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype, 'oid'::regtype) THEN
        -- In the column's own type, an index or a hash table can serve.
        number := trim_scale(literal::numeric);
        bound := CASE column_type WHEN 'int2'::regtype THEN 32768 WHEN 'int4'::regtype THEN 2147483648 ELSE 9223372036854775808 END;
        IF scale(number) = 0 AND abs(number) < bound THEN
            type := column_type;
            literal := number;
        END IF;
    ELSIF type IS NULL AND column_type IN ('date'::regtype, 'timestamp'::regtype) AND literal ~ '[0-9][^0-9-]' THEN
        type := CASE WHEN literal::timestamptz <> literal::timestamp THEN 'timestamptz'::regtype
            WHEN literal::timestamp <> literal::date THEN 'timestamp'::regtype END;
    ELSIF type IS NULL AND column_type = 'time'::regtype THEN
        type := CASE WHEN literal::timetz <> literal::time::timetz THEN 'timetz'::regtype END;
    END IF;

    -- A comparison that depends on the time zone is not sent to a shard. So convert the value here, where that gives
    -- the same result: always to an instant, and from one unless the clocks change within a day of it.
    IF column_type = 'timestamptz'::regtype AND type IN ('date'::regtype, 'timestamp'::regtype) THEN
        type := column_type;
    ELSIF column_type IN ('date'::regtype, 'timestamp'::regtype) AND type = 'timestamptz'::regtype THEN
        instant := literal;
        IF extract(timezone FROM instant - interval '24 hours') = extract(timezone FROM instant + interval '24 hours') THEN
            type := 'timestamp'::regtype;
            literal := to_jsonb(instant::timestamp) #>> '{}';
        END IF;
    END IF;
END
$$;

-- The usual values need no type of their own, and working one out would add a tenth to the search. It is inlined.
CREATE OR REPLACE FUNCTION ix.is_usual(column_type regtype, value jsonb) RETURNS boolean LANGUAGE sql STABLE
RETURN CASE
    WHEN column_type IN ('int4'::regtype, 'int8'::regtype) THEN length(value::text) < 10 AND ltrim(value::text, '-0123456789') = ''
    WHEN column_type IN ('text'::regtype, 'varchar'::regtype, 'uuid'::regtype) THEN jsonb_typeof(value) = 'string'
    WHEN column_type = 'bool'::regtype THEN jsonb_typeof(value) = 'boolean' END;

-- What follows a literal of `type`. If PostgreSQL cannot compare that with the column, the error names the column.
CREATE OR REPLACE FUNCTION ix.filter_cast(column_name text, column_type regtype, type regtype) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF type <> column_type AND NOT ARRAY[type, column_type] <@ '{int2, int4, int8, numeric, float4, float8}'::regtype[] THEN
        BEGIN
            EXECUTE format('SELECT NULL::%s = NULL::%s', column_type, type);
        EXCEPTION WHEN undefined_function OR ambiguous_function THEN
            RAISE undefined_function USING
                MESSAGE = format('the filter on column "%s" cannot compare %s with %s', column_name, column_type, type),
                HINT = 'Give a value of the column''s type, or text, which is read in that type.';
        END;
    END IF;
    RETURN '::' || type;
END
$$;

-- The condition that t's column is in `list`. One array for each type takes far less memory than a literal for each
-- value, but `one_by_one` asks for those.
CREATE OR REPLACE FUNCTION ix.filter_list(
    column_name text, column_type regtype, given regtype, list jsonb, one_by_one boolean
) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    condition text;
    usual text[];
BEGIN
    IF given IS NULL AND NOT one_by_one AND jsonb_array_length(list) <= 1000 THEN
        FOR place IN 0 .. jsonb_array_length(list) - 1 LOOP
            EXIT WHEN ix.is_usual(column_type, list -> place) IS NOT TRUE;
            usual := usual || (list ->> place);
        END LOOP;
        IF cardinality(usual) = jsonb_array_length(list) THEN
            RETURN format('t.%I = ANY (%L)', column_name, usual);
        END IF;
    ELSIF one_by_one AND given IS NULL THEN
        RETURN coalesce((
            SELECT string_agg(
                format('t.%I = %L%s', column_name, o.literal, ix.filter_cast(column_name, column_type, o.type)), ' OR ')
            FROM (SELECT DISTINCT jsonb_array_elements(list)) AS e (value),
                ix.filter_operand(column_name, column_type, NULL, e.value) AS o), 'false');
    END IF;
    SELECT string_agg(typed.condition, ' OR ') INTO condition
    FROM (
        SELECT format('t.%I = ANY (%L%s)', column_name,
            '{' || string_agg(btrim(ARRAY[(e.operand).literal]::text, '{}'), ',') || '}',
            ix.filter_cast(column_name, column_type, (e.operand).type) || '[]')
        FROM (SELECT ix.filter_operand(column_name, column_type, given, jsonb_array_elements(list)) OFFSET 0) AS e (operand)
        GROUP BY (e.operand).type
    ) AS typed (condition);
    -- The planner spends about 250 bytes on each value that it can see. A list this long needs no index.
    IF jsonb_array_length(list) > 100000 THEN
        RETURN 'pg_catalog.booleq(' || condition || ', true)';
    END IF;
    RETURN coalesce(condition, 'false');
END
$$;

-- A pattern for LIKE. PostgreSQL would refuse a backslash at its end only once some row had matched up to there.
CREATE OR REPLACE FUNCTION ix.filter_pattern(column_name text, value jsonb) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    pattern text := ix.filter_value(column_name, 'text', value);
BEGIN
    IF jsonb_typeof(value) <> 'string' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the filter on column "%s" needs text as its pattern, not %s', column_name, value);
    ELSIF (length(pattern) - length(rtrim(pattern, chr(92)))) % 2 = 1 THEN
        RAISE invalid_escape_sequence USING
            MESSAGE = format('the filter on column "%s" has a pattern that ends with a lone backslash', column_name),
            HINT = 'Two backslashes match one.';
    END IF;
    RETURN pattern;
END
$$;
