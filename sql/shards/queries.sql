-- What Python does to link a coordinator with its shards.

-- name: may_use_fdw
SELECT has_foreign_data_wrapper_privilege(oid, 'USAGE') FROM pg_foreign_data_wrapper WHERE fdwname = 'postgres_fdw'

-- name: identity
-- What tells one database from all others, by whatever address it is reached.
SELECT (current_database(), extract(epoch FROM pg_postmaster_start_time()))::text

-- name: may_identify
SELECT has_function_privilege('pg_catalog.pg_control_system()', 'EXECUTE')

-- name: coordinator_identity
-- What tells the coordinator of index $1 from its copies. A standby and a renamed database keep all three numbers.
-- The schema's is there for servers that began as clones of one data folder, and so can agree in the other two.
SELECT concat_ws('/', s.system_identifier, d.oid, n.oid)
FROM pg_control_system() AS s, pg_database AS d LEFT JOIN pg_namespace AS n ON n.nspname = $1
WHERE d.datname = current_database()

-- name: obey
-- A view, so that a dump of the shard's schema alone holds it. A coordinator from an old dump may know fewer `shards`.
CREATE OR REPLACE VIEW ix.obeyed_coordinator (identity, shards) AS VALUES ({{ identity | literal }}, {{ shards }})

-- name: knows_coordinator
SELECT to_regclass({{ "obeyed_coordinator" | own_name }}) IS NOT NULL

-- name: obeyed
SELECT identity FROM ix.obeyed_coordinator

-- name: shard_count
SELECT shards FROM ix.obeyed_coordinator

-- name: some_keys
SELECT {% for column in source.key_columns %}concat(t.{{ column | ident }}){{ ", " if not loop.last }}{% endfor +%}
FROM {{ source.table }} AS t LIMIT 100

-- name: holding
-- Which of such keys the table has, counted from 1. Each parameter lists one part.
SELECT wanted.place
FROM unnest({% for _ in index.key.parts %}${{ loop.index }}::text[]{{ ", " if not loop.last }}{% endfor %})
    WITH ORDINALITY AS wanted ({% for _ in index.key.parts %}part_{{ loop.index }}, {% endfor %}place)
WHERE EXISTS (
    SELECT FROM {{ source.table }} AS t WHERE true
    {% for part in index.key.parts %}
      AND t.{{ source.key_columns[loop.index0] | ident }} = wanted.part_{{ loop.index }}::{{ part.type | ident }}
    {% endfor %}
)
ORDER BY 1

-- name: commits_in_parallel
SELECT current_setting('server_version_num')::integer >= 150000

-- name: create_server
CREATE SERVER {{ server | ident }} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
    {% for option, setting in options.items() %}
    {{ option }} {{ setting | literal }},
    {% endfor %}
    -- At the default cost of PostgreSQL 16 and older, sending a LIMIT seems to save too little.
    async_capable 'true', fetch_size '10000', fdw_tuple_cost '100')

-- name: create_rows
CREATE FOREIGN TABLE ix.shard_{{ number }}_rows () INHERITS (ix.rows) SERVER {{ server | ident }}
OPTIONS (schema_name {{ table.schema | literal }}, table_name {{ table.name | literal }})

-- name: try_rows
SELECT FROM ix.shard_{{ number }}_rows LIMIT 1

-- name: listed
SELECT number, address FROM ix.shards ORDER BY 1

-- name: list
CREATE OR REPLACE VIEW ix.shards (number, address) AS VALUES
{% for number, address in shards %}
    ({{ number }}, {{ address | literal }}){{ "," if not loop.last }}
{% endfor %}

-- name: add_column
ALTER TABLE ix.rows ADD {{ column.name | ident }} {{ column.type | ident }}

-- name: mark_stand_in
-- filters/columns.sql knows by its comment that a column's text stands in for another type.
COMMENT ON COLUMN ix.rows.{{ column.name | ident }} IS {{ ("On the shards: " ~ column.declared) | literal }}

-- name: servers
-- The foreign servers whose names begin with $1, each with the number of its shard.
SELECT split_part(srvname, '_', 3)::integer, srvname FROM pg_foreign_server WHERE srvname ~ ('^' || $1 || '_[0-9]{1,3}$') ORDER BY 1

-- name: login
-- The options of server $1 and of role $2 on it. Only that role and a superuser can read them.
SELECT s.srvoptions || m.umoptions FROM pg_foreign_server AS s JOIN pg_user_mappings AS m ON m.srvid = s.oid
WHERE s.srvname = $1 AND m.usename = $2 AND m.umoptions IS NOT NULL

-- name: mapped_roles
SELECT usename FROM pg_user_mappings WHERE srvname = $1

-- name: create_login
-- The server's log can show statements and their parameters, but never the rows of a COPY.
CREATE TEMPORARY TABLE dvcsh_login (options bytea)

-- name: copy_login
COPY pg_temp.dvcsh_login FROM STDIN

-- name: map_role
DO $$
BEGIN
    DROP USER MAPPING IF EXISTS FOR {{ role | ident }} SERVER {{ server | ident }};
    EXECUTE format('CREATE USER MAPPING FOR {{ role | ident }} SERVER {{ server | ident }} OPTIONS (%s)', (
        SELECT string_agg(format('%I %L', o.key, o.value), ', ')
        FROM pg_temp.dvcsh_login AS login, json_each_text(convert_from(login.options, 'UTF8')::json) AS o));
EXCEPTION WHEN OTHERS THEN
    -- The error's context would quote the statement.
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM;
END
$$;
DROP TABLE pg_temp.dvcsh_login

-- name: unmap_role
DROP USER MAPPING IF EXISTS FOR {{ role | ident }} SERVER {{ server | ident }}

-- name: drop_server
DROP SERVER {{ server | ident }}
