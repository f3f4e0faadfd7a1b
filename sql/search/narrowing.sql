-- Finds the conditions of a filter that can be tested on the copied columns. Their operands become the fields of a
-- `narrowing`, so that one plan serves every filter.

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
        field := CASE operator WHEN 'eq' THEN 'in' WHEN 'lte' THEN 'le' WHEN 'gte' THEN 'ge' ELSE operator END;
        listed := CASE operator WHEN 'in' THEN conditions -> place -> 'value' ELSE jsonb_build_array(conditions -> place -> 'value') END;
        -- A row is compared with a list's values one by one, where the table's statement would hash them.
        IF copy || '_' || field <> ALL (offered) OR starts_with(field, 'float') OR jsonb_path_match(listed, '$.type() != "array" || $.size() > 100') THEN
            RETURN NULL;
        END IF;
        FOR item IN 0 .. jsonb_array_length(listed) - 1 LOOP
            CONTINUE WHEN operator = key AND ix.is_usual(column_type, listed -> item);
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
            copy, true, copy || '_' || field, CASE WHEN field IN ('in', 'has') THEN listed ELSE listed -> 0 END);
    END LOOP;
    RETURN fields;
END
$$;

-- NULL if the copies can test nothing. A column that the caller may not read is left to the table, which refuses.
CREATE OR REPLACE FUNCTION ix.narrowing_of(filter jsonb, g ix.generations) RETURNS ix.narrowing LANGUAGE plpgsql STABLE AS $$
DECLARE
    {% if index.long_copies %}
    first_long integer := CASE g.slot WHEN 'a' THEN ix.first_long_a() ELSE ix.first_long_b() END;
    {% endif %}
    name text;
    {% if index.scope %}
    single jsonb;
    narrowing ix.narrowing;
    {% endif %}
    found_fields jsonb;
    fields jsonb := '{}';
BEGIN
    IF jsonb_typeof(filter) IS DISTINCT FROM 'object'{% if index.scope %} OR NOT ix.may_read_copy(1){% endif %} THEN
        RETURN NULL;
    END IF;
    {% for copy in index.copies %}
    {% set checks = index.checks[copy.name] %}
    {% if checks %}

    {% set type %}pg_typeof((NULL::ix.copies).{{ copy.name }}{{ "[1]" if copy.category == "A" }}){% endset %}
    name := ix.copied_name({{ loop.index }});
    IF filter ? name{% if copy.name in index.long_copies %} AND (first_long <= {{ loop.index }}) IS NOT TRUE{% endif %}
        {%- if copy == index.scope_copy and not copy.leakproof %} AND NOT row_security_active(ix.source_table()){% endif %} THEN
        {% if copy == index.scope_copy %}
        -- Most filters name one scope and nothing else. Taking them apart would add a tenth to the search.
        single := coalesce(filter -> name -> 'eq', filter -> name);
        IF ix.is_usual({{ type }}, single)
            AND (filter = jsonb_build_object(name, jsonb_build_object('eq', single)) OR filter = jsonb_build_object(name, single))
        THEN
            narrowing.copy_1 := true;
            narrowing.copy_1_in := ARRAY[single #>> '{}'];
            narrowing.sifts := g.rows_can_vanish IS TRUE;
            RETURN narrowing;
        END IF;
        {% endif %}
        found_fields := ix.narrowing_fields(name, {{ type }},
            '{{ copy.name }}', '{{ checks | map(attribute="field") | array }}', filter -> name);
        IF found_fields IS NOT NULL THEN
            fields := fields || found_fields;
            filter := filter - name;
        END IF;
    END IF;
    {% endif %}
    {% endfor %}
    -- Where rows can go unnoticed, others can come in their place.
    RETURN CASE WHEN fields <> '{}' THEN
        jsonb_populate_record(NULL::ix.narrowing, fields || jsonb_build_object('sifts', filter <> '{}' OR g.rows_can_vanish IS TRUE)) END;
END
$$;
