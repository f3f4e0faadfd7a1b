-- Drops the dvcsh_pg index {{ schema }}. Its table stays as it is, and nothing cascades to what the user made.
DO $removal$
DECLARE
    home record;
    published text;
    subscription text;
    statement text;
    may_drop boolean;
    find_schema text := $query$
        SELECT * FROM ({% include "queries/catalog.sql#schemas" %})
            AS s (name, owner, is_index, may_search, may_maintain, is_format_1, is_empty)$query$;
BEGIN
    {% if checked %}
    EXECUTE find_schema INTO home USING {{ name | literal }};
    IF home.is_index IS NOT true THEN
        {% if if_exists %}
        RETURN;
        {% else %}
        RAISE undefined_object USING MESSAGE = format('there is no index %s', {{ name | quoted | literal }});
        {% endif %}
    ELSIF home.is_format_1 OR to_regclass({{ "rows" | own_name }}) IS NOT NULL THEN
        RAISE feature_not_supported USING
            MESSAGE = format('index %s has shards or an older format, so a script cannot drop it', {{ name | quoted | literal }}),
            HINT = 'Run "dvcsh index drop".';
    END IF;
    {% endif %}
    SELECT * INTO published, subscription FROM ({% include "queries/schema.sql#replicated" %}) AS replicated;
    IF subscription IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('Subscription "%s" fills the tables of index %s, and would stop without them', subscription, {{ name | quoted | literal }}),
            HINT = 'Drop the index on the publisher first, and then run ALTER SUBSCRIPTION ... REFRESH PUBLICATION.';
    END IF;
    -- The functions take the triggers with them, for which DROP TRIGGER would need the table's owner.
    DROP FUNCTION IF EXISTS ix.on_write, ix.on_truncate CASCADE;
    DROP STATISTICS IF EXISTS ix.labels;
    -- Subscribers do not hear of a DROP, and would go on searching codes that no longer follow their table.
    IF published IS NOT NULL THEN
        EXECUTE 'TRUNCATE ' || published;
    END IF;
    -- Policies depend on functions, and functions on tables and types.
    {% for slot in slots %}
    {% include "queries/schema.sql#drop_policies" %}
    {% endfor %}
    FOREACH statement IN ARRAY ARRAY(
        SELECT format('DROP %s %s', o.kind, string_agg(o.name, ', ')) FROM ({% include "index/objects.sql" %}) AS o GROUP BY o.kind
        ORDER BY array_position('{VIEW, FUNCTION, FOREIGN TABLE, TABLE, SEQUENCE, TYPE}', o.kind))
    LOOP
        EXECUTE statement;
    END LOOP;
    EXECUTE find_schema INTO home USING {{ name | literal }};
    EXECUTE $query${% include "queries/schema.sql#may_drop" %}$query$ INTO may_drop USING {{ name | literal }};
    IF home.is_empty AND may_drop THEN
        DROP SCHEMA {{ schema }};
    END IF;
END
$removal$;
