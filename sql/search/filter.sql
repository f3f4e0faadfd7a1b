-- Turns a JSON filter into SQL. Column names come from the catalog, and every value becomes a quoted literal.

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

-- A value of a filter as text.
CREATE OR REPLACE FUNCTION ix.filter_value(column_name text, column_type regtype, value jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF value = 'null' THEN
        RAISE null_value_not_allowed USING MESSAGE = format('the filter on column "%s" holds a null', column_name),
            HINT = 'A null matches no row. Leave the column out to search all rows.';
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
BEGIN
    IF one_by_one AND given IS NULL THEN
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

-- The condition on a row t of the table.
CREATE OR REPLACE FUNCTION ix.filter_condition(filter jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    operators CONSTANT jsonb :=
        '{"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "lte": "<=", "gt": ">", "ge": ">=", "gte": ">="}'::jsonb;
    matching text := 'true';
    name text;
    wanted jsonb;
    described record;
    compared_type regtype;
    keys text[];
    key text;
    value jsonb;
    operator text;
    given regtype;
    operand record;
    value_text text;
    literal text;
    lists text;
BEGIN
    IF jsonb_typeof(filter) <> 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('a filter must be a JSON object, not %s', filter),
            HINT = 'For example {"shop": 7, "price": {"lt": 50}}.';
    END IF;
    FOR described IN
        -- On a coordinator, text stands in for a type that is not built in. postgres_fdw lets the shard read a
        -- constant in the column's real type only where it stands alone beside an operator.
        SELECT f.name, found.* FROM (SELECT jsonb_object_keys(filter)) AS f (name) LEFT JOIN LATERAL (
            SELECT t.oid::regtype AS type, t.typelem::regtype AS element, t.typarray = 0 AS has_no_array, t.typtype = 'd' AS is_domain,
                {{ "col_description(a.attrelid, a.attnum) IS NOT NULL" if index.coordinates else "false" }} AS stands_in
            FROM pg_catalog.pg_attribute AS a JOIN pg_catalog.pg_type AS t ON t.oid = a.atttypid
            WHERE a.attrelid = ix.source_table() AND a.attname = f.name::name AND a.attname::text = f.name
              AND a.attnum > 0 AND NOT a.attisdropped
            OFFSET 0) AS found ON true
    LOOP
        name := described.name;
        IF described.is_domain THEN
            SELECT t.oid, t.typelem, t.typarray = 0 INTO described.type, described.element, described.has_no_array
            FROM pg_catalog.pg_type AS t WHERE t.oid = ix.base_type(described.type);
        ELSIF described.type IS NULL THEN
            RAISE undefined_column USING MESSAGE = format(
                'the filter names column "%s", which table %s does not have', name, ix.source_table());
        END IF;
        wanted := filter -> name;
        IF jsonb_typeof(wanted) = 'array' THEN
            matching := matching || ' AND (' || ix.filter_list(
                name, described.type, NULL, wanted, described.stands_in OR described.has_no_array) || ')';
            CONTINUE;
        ELSIF jsonb_typeof(wanted) <> 'object' THEN
            wanted := jsonb_build_object('eq', wanted);
            keys := '{eq}';
        ELSE
            -- An empty object gets one turn, in which it is refused.
            keys := coalesce(NULLIF(ARRAY(SELECT jsonb_object_keys(wanted)), '{}'), '{NULL}');
        END IF;

        lists := NULL;
        FOREACH key IN ARRAY keys LOOP
            value := wanted -> key;
            given := ix.given_type(key);
            operator := CASE WHEN given IS NULL THEN key ELSE split_part(key, '::', 1) END;
            IF operator = 'in' AND jsonb_typeof(value) = 'array' THEN
                -- The lists of several types make up one.
                lists := concat_ws(' OR ', lists, ix.filter_list(
                    name, described.type, given, value, described.stands_in OR described.has_no_array));
            ELSIF operators ? operator OR operator = 'has' THEN
                compared_type := described.type;
                IF operator = 'has' AND described.element = 0 THEN
                    RAISE wrong_object_type USING
                        MESSAGE = format('the filter on column "%s" cannot use has, which needs an array, on %s', name, described.type);
                ELSIF operator = 'has' THEN
                    compared_type := ix.base_type(described.element);
                END IF;
                IF given IS NULL AND ix.is_usual(compared_type, value) THEN
                    value_text := value #>> '{}';
                    literal := quote_literal(value_text);
                ELSE
                    operand := ix.filter_operand(name, compared_type, given, value);
                    value_text := operand.literal;
                    literal := concat(quote_literal(value_text), ix.filter_cast(name, compared_type, operand.type));
                END IF;
                matching := matching || CASE
                    WHEN operator <> 'has' THEN format(' AND t.%I %s %s', name, operators ->> operator, literal)
                    WHEN described.stands_in THEN format(' AND t.%I @> %L', name, ARRAY[value_text])
                    ELSE format(' AND %s = ANY (t.%I)', literal, name) END;
            ELSE
                RAISE invalid_parameter_value USING
                    MESSAGE = format('cannot use %s as the filter on column "%s"', left(wanted::text, 200), name),
                    HINT = 'The operators are eq, ne, lt, le, gt, ge, has, and in, which takes a list.';
            END IF;
        END LOOP;
        matching := concat(matching, ' AND (' || lists || ')');
    END LOOP;
    RETURN matching;
END
$$;

-- The FROM and WHERE clauses for the rows t that a filter keeps, and the expression of their key.
CREATE OR REPLACE FUNCTION ix.filtered_rows(filter jsonb, OUT clauses text, OUT key text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    names name[];
BEGIN
    clauses := format(' FROM %s AS t WHERE %s', ix.source_table(), ix.filter_condition(filter));
    -- This spares looking the names up, but counts as a read of every column.
    IF has_table_privilege(ix.source_table(), 'SELECT') THEN
        key := 'ix.key_of(t.*)';
        RETURN;
    END IF;
    names := ix.columns_of('key_of');
    {% if index.key.composite %}
    key := format('ROW(%s)::ix.key', concat_ws(', '{% for part in index.key.parts %}, format('t.%I', names[{{ part.place }}]){% endfor %}));
    {% else %}
    key := format('t.%I::%s', names[1], format_type(pg_typeof((NULL::ix.hit).id), -1));
    {% endif %}
END
$$;

-- Whether an index of the table begins with a column of the filter.
CREATE OR REPLACE FUNCTION ix.is_indexed(filter jsonb) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_catalog.pg_index AS i
        JOIN pg_catalog.pg_attribute AS a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
        WHERE i.indrelid = ix.source_table() AND filter ? a.attname);
END
$$;

-- Two statements. One lists the matching keys if there are fewer than $1, and otherwise gives $1 of them or no row.
-- The other keeps the first $2 matching hits of $1.
CREATE OR REPLACE FUNCTION ix.filter_statements(filter jsonb) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    matching record := ix.filtered_rows(filter);
    -- An index can show that there are too many without reading the table. Without one, that would scan twice.
    indexed boolean := ix.is_indexed(filter);
BEGIN
    RETURN ARRAY[
        'SELECT ARRAY(SELECT ' || matching.key || matching.clauses
            || CASE WHEN indexed THEN ') WHERE NOT EXISTS (SELECT' || matching.clauses || ' OFFSET $1 - 1)' ELSE ' LIMIT $1)' END,
        'SELECT ARRAY(SELECT h FROM unnest($1) AS h WHERE EXISTS (SELECT FROM (SELECT ' || matching.key || ' AS id'
            || matching.clauses || ') AS matching WHERE ix.same_row(matching.id, h.id) OFFSET 0) LIMIT $2)'];
END
$$;
