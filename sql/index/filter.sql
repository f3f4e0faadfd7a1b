{# Turns a JSON filter into SQL. Column names come from the catalog, and every value becomes a quoted literal. #}
{% import "macros.sql" as m with context %}

-- Today's names of the table's columns that one of the functions key_of, value_of and labels_of reads.
CREATE OR REPLACE FUNCTION {{ s }}.columns_of(accessor regproc) RETURNS name[] LANGUAGE plpgsql STABLE AS {% filter body %}
BEGIN
    RETURN ARRAY(
        SELECT a.attname
        FROM pg_catalog.pg_depend AS d
        JOIN pg_catalog.pg_attribute AS a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
        WHERE d.classid = 'pg_catalog.pg_proc'::regclass AND d.objid = accessor
          AND d.refclassid = 'pg_catalog.pg_class'::regclass AND d.refobjid = {{ s }}.source_table()
        ORDER BY a.attnum);
END
{% endfilter %};

-- The type under any domains.
CREATE OR REPLACE FUNCTION {{ s }}.base_type(type regtype) RETURNS regtype LANGUAGE plpgsql STABLE STRICT AS {% filter body %}
BEGIN
    RETURN coalesce(
        (SELECT {{ s }}.base_type(t.typbasetype) FROM pg_catalog.pg_type AS t WHERE t.oid = type AND t.typtype = 'd'), type);
END
{% endfilter %};

-- A value of a filter as text.
CREATE OR REPLACE FUNCTION {{ s }}.filter_value(column_name text, column_type regtype, value jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS {% filter body %}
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
{% endfilter %};

-- A value of a filter, and the type to compare it in. That is the type `given` by its operator, or else the one that
-- it has as a literal in SQL. Text has none, and is read in the column's type, unless that would cut it.
CREATE OR REPLACE FUNCTION {{ s }}.filter_operand(
    column_name text, column_type regtype, given regtype, value jsonb, OUT type regtype, OUT literal text
) LANGUAGE plpgsql STABLE AS {% filter body %}
DECLARE
    number numeric;
    bound numeric;
    instant timestamptz;
BEGIN
    literal := {{ s }}.filter_value(column_name, column_type, value);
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
{% endfilter %};

-- What follows a literal of `type`. If PostgreSQL cannot compare that with the column, the error names the column.
CREATE OR REPLACE FUNCTION {{ s }}.filter_cast(column_name text, column_type regtype, type regtype) RETURNS text
LANGUAGE plpgsql STABLE AS {% filter body %}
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
{% endfilter %};

-- The condition that t's column is in `list`. One array for each type takes far less memory than a literal for each
-- value, but `one_by_one` asks for those.
CREATE OR REPLACE FUNCTION {{ s }}.filter_list(
    column_name text, column_type regtype, given regtype, list jsonb, one_by_one boolean
) RETURNS text LANGUAGE plpgsql STABLE AS {% filter body %}
DECLARE
    condition text;
BEGIN
    IF one_by_one AND given IS NULL THEN
        RETURN coalesce((
            SELECT string_agg(
                format('t.%I = %L%s', column_name, o.literal, {{ s }}.filter_cast(column_name, column_type, o.type)), ' OR ')
            FROM (SELECT DISTINCT jsonb_array_elements(list)) AS e (value),
                {{ s }}.filter_operand(column_name, column_type, NULL, e.value) AS o), 'false');
    END IF;
    SELECT string_agg(typed.condition, ' OR ') INTO condition
    FROM (
        SELECT format('t.%I = ANY (%L%s)', column_name,
            '{' || string_agg(btrim(ARRAY[(e.operand).literal]::text, '{}'), ',') || '}',
            {{ s }}.filter_cast(column_name, column_type, (e.operand).type) || '[]')
        FROM (SELECT {{ s }}.filter_operand(column_name, column_type, given, jsonb_array_elements(list)) OFFSET 0) AS e (operand)
        GROUP BY (e.operand).type
    ) AS typed (condition);
    -- The planner spends about 250 bytes on each value that it can see. A list this long needs no index.
    IF jsonb_array_length(list) > 100000 THEN
        RETURN 'pg_catalog.booleq(' || condition || ', true)';
    END IF;
    RETURN coalesce(condition, 'false');
END
{% endfilter %};

-- The condition on a row t of the table.
CREATE OR REPLACE FUNCTION {{ s }}.filter_condition(filter jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS {% filter body %}
DECLARE
    operators CONSTANT jsonb :=
        '{"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "lte": "<=", "gt": ">", "ge": ">=", "gte": ">="}'::jsonb;
    types CONSTANT text[] :=
        '{numeric, float4, float8, date, timestamp, timestamptz, time, timetz, interval, uuid, bytea, inet, cidr}'::text[];
    matching text := 'true';
    name text;
    wanted jsonb;
    described record;
    compared_type regtype;
    key text;
    value jsonb;
    operator text;
    given regtype;
    operand record;
    literal text;
    lists text;
BEGIN
    IF jsonb_typeof(filter) <> 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('a filter must be a JSON object, not %s', filter),
            HINT = 'For example {"shop": 7, "price": {"lt": 50}}.';
    END IF;
    FOR name IN SELECT jsonb_object_keys(filter) LOOP
        -- On a coordinator, text stands in for a type that is not built in. postgres_fdw lets the shard read a
        -- constant in the column's real type only where it stands alone beside an operator.
        SELECT t.oid::regtype AS type, t.typelem::regtype AS element, t.typarray = 0 AS has_no_array,
            {{ "col_description(a.attrelid, a.attnum) IS NOT NULL" if ix.coordinates else "false" }} AS stands_in
        INTO described
        FROM pg_catalog.pg_attribute AS a JOIN pg_catalog.pg_type AS t ON t.oid = {{ s }}.base_type(a.atttypid)
        WHERE a.attrelid = {{ s }}.source_table() AND a.attname = name::name AND a.attname::text = name
          AND a.attnum > 0 AND NOT a.attisdropped;
        IF NOT FOUND THEN
            RAISE undefined_column USING MESSAGE = format(
                'the filter names column "%s", which table %s does not have', name, {{ s }}.source_table());
        END IF;
        wanted := filter -> name;
        IF jsonb_typeof(wanted) = 'array' THEN
            matching := matching || ' AND (' || {{ s }}.filter_list(
                name, described.type, NULL, wanted, described.stands_in OR described.has_no_array) || ')';
            CONTINUE;
        ELSIF jsonb_typeof(wanted) <> 'object' THEN
            wanted := jsonb_build_object('eq', wanted);
        END IF;

        lists := NULL;
        -- The join gives an empty object one turn, in which it is refused.
        FOR key IN SELECT o.key FROM (SELECT) AS once LEFT JOIN jsonb_object_keys(wanted) AS o (key) ON true LOOP
            value := wanted -> key;
            operator := key;
            given := NULL;
            IF substring(key FROM strpos(key, '::') + 2) = ANY (types) AND strpos(key, '::') > 0 THEN
                operator := split_part(key, '::', 1);
                given := ('pg_catalog.' || split_part(key, '::', 2))::regtype;
            END IF;
            IF operator = 'in' AND jsonb_typeof(value) = 'array' THEN
                -- The lists of several types make up one.
                lists := concat_ws(' OR ', lists, {{ s }}.filter_list(
                    name, described.type, given, value, described.stands_in OR described.has_no_array));
            ELSIF operators ? operator OR operator = 'has' THEN
                compared_type := described.type;
                IF operator = 'has' AND described.element <> 0 THEN
                    compared_type := {{ s }}.base_type(described.element);
                END IF;
                operand := {{ s }}.filter_operand(name, compared_type, given, value);
                literal := concat(quote_literal(operand.literal), {{ s }}.filter_cast(name, compared_type, operand.type));
                matching := matching || CASE
                    WHEN operator <> 'has' THEN format(' AND t.%I %s %s', name, operators ->> operator, literal)
                    WHEN described.stands_in AND described.element <> 0 THEN format(' AND t.%I @> %L', name, ARRAY[operand.literal])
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
{% endfilter %};

-- Two statements. One lists the matching keys if there are fewer than $1, and otherwise gives $1 of them or no row.
-- The other keeps the first $2 matching hits of $1.
CREATE OR REPLACE FUNCTION {{ s }}.filter_statements(filter jsonb) RETURNS text[]
LANGUAGE plpgsql STABLE AS {% filter body %}
DECLARE
    key_columns name[] := {{ s }}.columns_of({{ (s ~ ".key_of") | literal }});
    key text := {{ "'ROW('" if ix.key.composite else "''" }}
        {% for part in ix.key.parts %}
        || format('{{ ", " if not loop.first }}t.%I', key_columns[{{ part.place }}])
        {% endfor %}
        || {{ ((")" if ix.key.composite else "") ~ "::" ~ ix.key_type) | literal }};
    matching text := format(' FROM %s AS t WHERE %s', {{ s }}.source_table(), {{ s }}.filter_condition(filter));
BEGIN
    RETURN ARRAY[
        -- An index can show that there are too many without reading the table. Without one, that would scan twice.
        CASE WHEN EXISTS (
            SELECT FROM pg_catalog.pg_index AS i
            JOIN pg_catalog.pg_attribute AS a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
            WHERE i.indrelid = {{ s }}.source_table() AND filter ? a.attname)
        THEN 'SELECT ARRAY(SELECT ' || key || matching || ') WHERE NOT EXISTS (SELECT' || matching || ' OFFSET $1 - 1)'
        ELSE 'SELECT ARRAY(SELECT ' || key || matching || ' LIMIT $1)' END,
        'SELECT ARRAY(SELECT h FROM unnest($1) AS h WHERE EXISTS (SELECT FROM (SELECT ' || key || ' AS id' || matching
            || {{ (") AS matching WHERE %s OFFSET 0) LIMIT $2)" % m.same_row("matching.id", "h.id")) | literal }}];
END
{% endfilter %};
