-- Keeps neighbors, duplicates, predict and novelty within a scope. Scopes are read from the user's table, with the
-- caller's rights, since a coordinator has no copies and a long value is not copied.

-- Today's name of the scope's column, or NULL if it was dropped.
CREATE OR REPLACE FUNCTION ix.scope_name() RETURNS text LANGUAGE plpgsql STABLE AS $$
{% if index.coordinates %}
BEGIN
    RETURN {{ index.scope | literal }};
END
{% else %}
DECLARE
    name text := ix.copied_name(1);
BEGIN
    IF name IS NULL AND NOT has_column_privilege(ix.source_table(), (ix.copied_columns())[1], 'SELECT') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for column %I of table %s', (ix.columns_of('copied_1'))[1], ix.source_table()),
            HINT = 'It is the index''s scope, which neighbors, duplicates, predict and novelty have to read.';
    END IF;
    RETURN name;
END
{% endif %}
$$;

-- The scope of each row among `ids`, or of every row if that is NULL. Equal scopes have the same number, and so have NULLs.
CREATE OR REPLACE FUNCTION ix.scopes_of(ids {{ key }}[]) RETURNS TABLE (id {{ key }}, number bigint, type regtype, value jsonb)
LANGUAGE plpgsql STABLE ROWS 100000 AS $$
DECLARE
    {% if index.coordinates %}
    key_columns name[] := ix.columns_of('key_of');
    rows text := format($rows$
        (SELECT {{ "ROW" if index.key.composite }}({% for _ in index.key.parts %}c.key_{{ loop.index }}{{ ", " if not loop.last }}{% endfor %})::{{ key }}, c.scope
        FROM (SELECT %s, t.%I FROM ix.rows AS t) AS c ({% for _ in index.key.parts %}key_{{ loop.index }}, {% endfor %}scope) WHERE %s) AS t (id, scope)$rows$,
        concat_ws(', '{% for part in index.key.parts %}, format('t.%I', key_columns[{{ part.place }}]){% endfor %}), ix.scope_name(),
        CASE WHEN ids IS NULL THEN 'true' ELSE ix.key_condition(ids) END);
    context text;
    detail text;
    hint text;
    {% else %}
    matching record := ix.filtered_rows(NULL);
    rows text := format('(SELECT %s, t.%I %s) AS t (id, scope)', matching.key, ix.scope_name(), matching.clauses)
        || CASE WHEN ids IS NULL THEN '' WHEN cardinality(ids) = 1 THEN ' WHERE ix.same_row(t.id, $1[1])'
            ELSE ' JOIN (SELECT unnest($1)) AS wanted (id) ON ix.same_row(t.id, wanted.id)' END;
    {% endif %}
BEGIN
    RETURN QUERY EXECUTE 'SELECT t.id, dense_rank() OVER (ORDER BY t.scope), pg_typeof(t.scope), to_jsonb(t.scope) FROM ' || rows USING ids;
{% if index.coordinates %}
{% include "shards/handler.sql" %}
{% endif %}
END
$$;

-- Whether the filter has a condition on the scope, and so says by itself which scopes it wants.
CREATE OR REPLACE FUNCTION ix.names_scope(filter jsonb) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    scope text := ix.scope_name();
BEGIN
    RETURN filter IS NOT NULL AND (filter ? ix.filter_key(scope) OR filter ?| '{$and, $or, $not}' AND scope = ANY (ix.filter_columns(filter)));
END
$$;

-- The filter for the neighbours of the row `key`.
CREATE OR REPLACE FUNCTION ix.in_scope_of(key {{ key }}, filter jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    scope text := ix.scope_name();
    own record;
BEGIN
    -- filter_condition refuses a filter that is no object.
    IF scope IS NULL OR jsonb_typeof(filter) <> 'object' OR ix.names_scope(filter) THEN
        RETURN filter;
    END IF;
    SELECT s.type, s.value INTO own FROM ix.scopes_of(ARRAY[key]) AS s;
    -- Text is read in the column's type, whereas the number 0.1 equals no real.
    RETURN coalesce(filter, '{}') || jsonb_build_object(ix.filter_key(scope), CASE
        WHEN own.value IS NULL THEN '{"is_null": true}'
        WHEN ix.is_usual(own.type, own.value) THEN own.value
        ELSE to_jsonb(own.value #>> '{}') END);
END
$$;

-- What codes_to_pair gives, with a number that the two rows of a pair must share.
CREATE OR REPLACE FUNCTION ix.scoped_codes_to_pair(radius integer, filter jsonb, ids {{ key }}[], against jsonb, against_ids {{ key }}[])
RETURNS TABLE (id {{ key }}, code varbit, may_lead boolean, may_follow boolean, scope bigint) LANGUAGE plpgsql STABLE ROWS 100000 AS $$
BEGIN
    IF ix.scope_name() IS NULL OR ix.names_scope(filter) AND ix.names_scope(against) THEN
        RETURN QUERY SELECT c.*, 1::bigint FROM ix.codes_to_pair(radius, filter, ids, against, against_ids) AS c;
        RETURN;
    END IF;
    -- Past some number of keys, reading every row's scope costs less than naming them.
    RETURN QUERY
        WITH coded AS MATERIALIZED (SELECT * FROM ix.codes_to_pair(radius, filter, ids, against, against_ids))
        SELECT c.*, s.number FROM coded AS c JOIN ix.scopes_of((
            SELECT CASE WHEN count(*) <= {{ 1000 if index.coordinates and index.key.composite else 100000 }} THEN coalesce(array_agg(c.id), '{}') END FROM coded AS c
        )) AS s ON ix.same_key(s.id, c.id);
END
$$;
{% if index.learned %}

-- Whether the filter leaves only one scope.
CREATE OR REPLACE FUNCTION ix.has_one_scope(filter jsonb) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    scope text := ix.scope_name();
    wanted jsonb := CASE WHEN filter ? '$and' THEN ix.flattened(filter, 0) ELSE filter END -> ix.filter_key(scope);
BEGIN
    RETURN scope IS NULL OR wanted IS NOT NULL AND CASE jsonb_typeof(wanted)
        WHEN 'array' THEN jsonb_array_length(wanted) <= 1
        WHEN 'object' THEN wanted ? 'eq' OR wanted @> '{"is_null": true}' OR wanted @? '$.keyvalue() ? (@.key starts with "eq::")'
            OR jsonb_array_length(jsonb_path_query_array(wanted, '$.keyvalue() ? (@.key like_regex "^in(::|$)").value[*]')) = 1
        ELSE true END;
END
$$;

-- For a filter that leaves several. A list of keys or a policy may still leave one, which only the `nearest` rows can tell.
CREATE OR REPLACE FUNCTION ix.require_one_scope(ids {{ key }}[], nearest {{ key }}[]) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF ix.listed_ids(ids) IS NULL AND NOT row_security_active({% if index.coordinates %}{{ "centres_a" | own }}{% else %}ix.source_table(){% endif %})
        OR EXISTS (SELECT FROM ix.scopes_of(nearest) AS s WHERE s.number > 1)
    THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('predict and novelty need one value of %I, the scope of index %s', ix.scope_name(), {{ name | quoted | literal }}),
            DETAIL = 'Each scope has labels and rows of its own.',
            HINT = format('Name one in the filter, as in %s.', jsonb_build_object(ix.filter_key(ix.scope_name()), 7));
    END IF;
END
$$;
{% endif %}
