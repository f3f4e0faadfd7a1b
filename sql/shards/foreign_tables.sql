-- The foreign tables that the coordinator lacks. Each has the name of a view in shards/member.sql or layouts/shards.sql.
-- Errors quote that name, and so tell the shard.
DO $$
DECLARE
    columns text := $columns$
        {% for part in index.key.parts %}
        key_{{ loop.index }} {{ part.type | ident }}, tie_{{ loop.index }} {{ "text" if part.collation else part.type | ident }},
        {% endfor %}
        {% for column, type in places.columns.items() %}
        {{ column }} {{ type }},
        {% endfor %}
        code varbit, generation bigint$columns$;
    wanted record;
BEGIN
    FOR wanted IN
        SELECT format('shard_%s_%s', shard.number, views.name) AS name, views.columns, shard.number
        FROM ix.shards AS shard, (
            SELECT 'once', ''
            UNION ALL
            SELECT kind || '_' || slot, columns || CASE kind WHEN 'by_key' THEN ', vector real[], query varbit' ELSE '' END
            FROM unnest('{by_code, by_key}' || ix.layout_views()) AS kind, unnest('{a, b}'::text[]) AS slot
        ) AS views (name, columns)
    LOOP
        CONTINUE WHEN to_regclass({{ name | quoted | literal }} || '.' || wanted.name) IS NOT NULL;
        EXECUTE format('CREATE FOREIGN TABLE {{ schema }}.%s (%s) SERVER {{ trigger }}_%s', wanted.name, wanted.columns, wanted.number);
    END LOOP;
END
$$;

-- A script that empties or masks the tables of a copy for staging would otherwise reach the shards' own rows.
DO $$
DECLARE
    writable regclass;
BEGIN
    FOR writable IN
        SELECT f.ftrelid FROM pg_catalog.pg_inherits AS i JOIN pg_catalog.pg_foreign_table AS f ON f.ftrelid = i.inhrelid
        WHERE i.inhparent = {{ "rows" | own }} AND NOT EXISTS (
            SELECT FROM pg_catalog.pg_options_to_table(f.ftoptions) AS o WHERE o.option_name IN ('updatable', 'truncatable'))
    LOOP
        EXECUTE format('ALTER FOREIGN TABLE %s OPTIONS (updatable ''false'', truncatable ''false'')', writable);
    END LOOP;
END
$$;
