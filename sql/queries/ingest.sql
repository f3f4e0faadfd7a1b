-- Loading rows into the user's table. `given` is a FROM item whose column `place` counts its rows from 1. `values`
-- maps each column's name to its expression over `given`. `key` lists (column, schema of its operators).

-- name: same_key
{% for name, operators in key %}{{ " AND " if not loop.first }}t.{{ name | ident }} OPERATOR({{ operators | ident }}.=) {{ values[name] }}{% endfor %}

-- name: present
-- The given rows that are there already, and the transaction that wrote each.
SELECT given.place, found.writer
FROM {{ given }}, LATERAL (SELECT t.xmin::text AS writer FROM {{ table }} AS t WHERE {% include "queries/ingest.sql#same_key" %} OFFSET 0) AS found

-- name: update
UPDATE {{ table }} AS t SET
    {% for name in values if name not in key | map("first") %}
    {{ name | ident }} = {{ values[name] }}{{ "," if not loop.last }}
    {% endfor %}
FROM {{ given }} WHERE {% include "queries/ingest.sql#same_key" +%}
RETURNING given.place

-- name: insert
INSERT INTO {{ table }} ({{ values | map("ident") | join(", ") }}) OVERRIDING SYSTEM VALUE
SELECT {{ values.values() | join(", ") }} FROM {{ given }}

-- name: advance_counter
-- Moves the counter of column $2 of table $1 past its keys, so that later rows without keys do not collide.
SELECT setval(counter, top::bigint)
FROM (SELECT max({{ column | ident }}) AS top FROM {{ table }}) AS t, pg_get_serial_sequence($1, $2) AS counter
WHERE CASE WHEN has_sequence_privilege(counter, 'UPDATE') THEN
    top > coalesce(pg_sequence_last_value(counter::regclass), -1)
    AND (SELECT top BETWEEN seqmin AND seqmax FROM pg_sequence WHERE seqrelid = counter::regclass)
END

-- name: usual_width
SELECT mode() WITHIN GROUP (ORDER BY width)
FROM (SELECT {{ measure }} FROM {{ table }} WHERE {{ column | ident }} IS NOT NULL LIMIT 101) AS t (width)

-- name: lock
LOCK TABLE {{ table }} IN ROW EXCLUSIVE MODE

-- name: row_security
SELECT row_security_active($1::oid)

-- name: create_table
CREATE TABLE {{ table }} ({% for name, type in columns.items() %}{{ name | ident }} {{ type }}{{ ", " if not loop.last }}{% endfor %})

-- name: store_uncompressed
-- As pgvector does: trying to compress floats takes longer than all the rest of a load.
ALTER TABLE {{ table }} ALTER {{ column | ident }} SET STORAGE EXTERNAL

-- name: binary_forms
-- The server knows the binary form of every type, and the connection's encoding.
SELECT {{ column.send_function }}(given::{{ column.type | ident }}) FROM unnest($1::text[]) AS given

-- name: copy
COPY {{ table }} ({{ columns | map("ident") | join(", ") }}) FROM STDIN (FORMAT binary)
