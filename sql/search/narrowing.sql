-- Finds the conditions of a filter that can be tested on the copied columns. Their operands become the fields of a
-- `narrowing`, so that one plan serves all the usual filters. Others are written out as SQL, and planned each time.

-- Those fields, as JSON, for the conditions `wanted` on one column. `offered` are the fields that its `copy` has. The
-- result is NULL unless every condition has a field, in which it means just what it means to filter_condition.
CREATE OR REPLACE FUNCTION ix.narrowing_fields(column_name text, column_type regtype, copy text, offered text[], wanted jsonb)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    conditions jsonb := jsonb_path_query_array(CASE jsonb_typeof(wanted)
        WHEN 'object' THEN wanted WHEN 'array' THEN jsonb_build_object('in', wanted) ELSE jsonb_build_object('eq', wanted) END, '$.keyvalue()');
    fields jsonb;
    key text;
    operator text;
    field text;
    listed jsonb;
    operand record;
BEGIN
    FOR place IN 0 .. jsonb_array_length(conditions) - 1 LOOP
        key := conditions -> place ->> 'key';
        operator := CASE WHEN ix.given_type(key) IS NULL THEN key ELSE split_part(key, '::', 1) END;
        field := coalesce('{"eq": "in", "ne": "nin", "has": "contains", "lte": "le", "gte": "ge"}'::jsonb ->> operator, operator);
        listed := CASE WHEN operator IN ('in', 'nin', 'contains', 'overlaps') THEN conditions -> place -> 'value'
            ELSE jsonb_build_array(conditions -> place -> 'value') END;
        -- A row is compared with a list's values one by one, where the table's statement would hash them.
        IF copy || '_' || field <> ALL (offered) OR starts_with(field, 'float') OR jsonb_path_match(listed, '$.type() != "array" || $.size() > 100')
            OR field = 'is_null' AND jsonb_typeof(listed -> 0) <> 'boolean'
        THEN
            RETURN NULL;
        END IF;
        FOR item IN 0 .. jsonb_array_length(listed) - 1 LOOP
            CONTINUE WHEN field = 'is_null' OR operator = key AND ix.is_usual(column_type, listed -> item);
            operand := ix.filter_operand(column_name, column_type, ix.given_type(key), listed -> item);
            listed := jsonb_set(listed, ARRAY[item::text], to_jsonb(operand.literal));
            -- PostgreSQL compares a float with any other kind of number as a float8.
            IF ARRAY[operand.type, column_type] <@ '{int2, int4, int8, numeric, float4, float8}'::regtype[] AND operand.type <> column_type
                AND (operand.type = 'float8'::regtype OR operand.type = 'numeric'::regtype AND column_type IN ('float4'::regtype, 'float8'::regtype))
            THEN
                field := CASE WHEN column_type = 'float8'::regtype THEN field ELSE 'float_' || field END;
            ELSIF operand.type <> column_type THEN
                RETURN NULL;
            END IF;
        END LOOP;
        IF copy || '_' || field <> ALL (offered) OR fields ? (copy || '_' || field) THEN
            RETURN NULL;
        END IF;
        fields := coalesce(fields, '{}') || jsonb_build_object(
            copy, true, copy || '_' || field, CASE WHEN field IN ('in', 'nin', 'contains', 'overlaps') THEN listed ELSE listed -> 0 END);
    END LOOP;
    RETURN fields;
END
$$;
{% if index.scope %}

-- If every branch of the filter's $or names its scopes, this is the filter with a list of them all beside that.
CREATE OR REPLACE FUNCTION ix.with_implied_scope(filter jsonb, scope text) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    wanted jsonb;
    scopes jsonb := '[]';
BEGIN
    IF filter ? scope OR jsonb_typeof(filter -> '$or') <> 'array' THEN
        RETURN filter;
    END IF;
    FOR wanted IN SELECT ix.flattened(jsonb_array_elements(filter -> '$or'), 1) -> scope LOOP
        IF jsonb_typeof(wanted) = 'object' THEN
            wanted := CASE WHEN wanted - 'eq' = '{}' THEN wanted -> 'eq' WHEN wanted - 'in' = '{}' THEN wanted -> 'in' END;
        END IF;
        IF wanted IS NULL OR jsonb_typeof(wanted) = 'object' THEN
            RETURN filter;
        END IF;
        scopes := scopes || wanted;
    END LOOP;
    RETURN filter || jsonb_build_object(scope, scopes);
END
$$;
{% endif %}

-- The `keys` of a filter that name only copied columns, and their conditions as `clauses` to follow FROM copies AS c.
-- `names` has the column of each copy that may be read.
CREATE OR REPLACE FUNCTION ix.copied_part(filter jsonb, names text[], OUT keys text[], OUT clauses text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    key text;
    columns text[];
    part jsonb;
BEGIN
    FOR key IN SELECT jsonb_object_keys(filter) LOOP
        columns := CASE WHEN key ~ '[$.]' THEN ix.filter_columns(jsonb_build_object(key, filter -> key)) ELSE ARRAY[key] END;
        -- A long list is left to the table, where it is planned once and an index may serve it.
        IF columns <> '{}' AND columns <@ names AND NOT (filter -> key) @? 'strict $.** ? (@.size() > 100)' THEN
            keys := keys || key;
            part := coalesce(part, '{}') || jsonb_build_object(key, filter -> key);
        END IF;
    END LOOP;
    IF part IS NOT NULL THEN
        clauses := format(', LATERAL (SELECT %s) AS t WHERE %s', (
            SELECT string_agg(format('c.copy_%s AS %I', number, names[number]), ', ')
            FROM generate_subscripts(names, 1) AS number WHERE names[number] IS NOT NULL), ix.filter_condition(part));
    END IF;
END
$$;

-- NULL if the copies can test nothing. A column that the caller may not read is left to the table, which refuses.
CREATE OR REPLACE FUNCTION ix.narrowing_of(filter jsonb, g ix.generations) RETURNS ix.narrowing LANGUAGE plpgsql STABLE AS $$
DECLARE
    {% if index.long_copies %}
    first_long integer := CASE g.slot WHEN 'a' THEN ix.first_long_a() ELSE ix.first_long_b() END;
    {% endif %}
    name text;
    key text;
    {% if index.scope %}
    single jsonb;
    narrowing ix.narrowing;
    {% endif %}
    found_fields jsonb;
    fields jsonb := '{}';
    -- The columns of the copies that a search can read, by their numbers.
    names text[];
    whole jsonb := filter;
    copied record;
BEGIN
    IF jsonb_typeof(filter) IS DISTINCT FROM 'object'{% if index.scope %} OR NOT ix.may_read_copy(1){% endif %} THEN
        RETURN NULL;
    ELSIF filter ? '$and' THEN
        whole := ix.flattened(filter, 0);
        filter := whole;
    END IF;
    {% for copy in index.copies %}
    {% set is_scope = copy == index.scope_copy %}

    {% set type %}pg_typeof((NULL::ix.copies).{{ copy.name }}{{ "[1]" if copy.category == "A" }}){% endset %}
    name := ix.copied_name({{ loop.index }});
    IF name IS NOT NULL{% if copy.name in index.long_copies %} AND (first_long <= {{ loop.index }}) IS NOT TRUE{% endif %}
        {%- if is_scope and not copy.leakproof %} AND NOT row_security_active(ix.source_table()){% endif %} THEN
        key := ix.filter_key(name);
        {% if is_scope %}
        -- Most filters name one scope and nothing else. Taking them apart would add a tenth to the search.
        single := coalesce(filter -> key -> 'eq', filter -> key);
        IF ix.is_usual({{ type }}, single)
            AND (filter = jsonb_build_object(key, jsonb_build_object('eq', single)) OR filter = jsonb_build_object(key, single))
        THEN
            narrowing.copy_1 := true;
            narrowing.copy_1_in := ARRAY[single #>> '{}'];
            narrowing.sifts := g.rows_can_vanish IS TRUE;
            RETURN narrowing;
        ELSIF filter ? '$or' THEN
            filter := ix.with_implied_scope(filter, key);
        END IF;
        {% else %}
        names[{{ loop.index }}] := name;
        {% endif %}
        IF filter ? key THEN
            found_fields := ix.narrowing_fields(name, {{ type }},
                '{{ copy.name }}', '{{ index.checks[copy.name] | map(attribute="field") | array }}', filter -> key);
            IF found_fields IS NOT NULL THEN
                {% if is_scope %}
                -- Only the scope's own B-tree has its copy.
                names[1] := name;
                {% endif %}
                fields := fields || found_fields;
                filter := filter - key;
            END IF;
        END IF;
    END IF;
    {% endfor %}

    -- What is left is looked into only if some key of it may name a copied column.
    IF filter <> '{}' AND (filter ?| names OR filter ?| '{$and, $or, $not}'
        {%- if "jsonb" in index.copies | map(attribute="type_name") %} OR strpos(ix.keys_of(filter)::text, '.') > 0{% endif %}) THEN
        copied := ix.copied_part(whole, names);
        IF filter ?| copied.keys THEN
            fields := fields || jsonb_build_object('clauses', copied.clauses);
            filter := filter - copied.keys;
        END IF;
    END IF;
    -- Where rows can go unnoticed, others can come in their place.
    RETURN CASE WHEN fields <> '{}' THEN
        jsonb_populate_record(NULL::ix.narrowing, fields || jsonb_build_object('sifts', filter <> '{}' OR g.rows_can_vanish IS TRUE)) END;
END
$$;
