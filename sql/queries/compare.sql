-- The statements of `dvcsh compare`.

-- name: peers
-- The pgvector indexes of table $1, as the fields of Python's Peer.
SELECT c.relname, am.amname,
    (SELECT a.attname FROM pg_attribute AS a WHERE a.attrelid = i.indrelid AND (a.attnum = i.indkey[0] OR i.indkey[0] = 0
        AND regexp_replace(translate(shown.expression, '()', ''), '::[^:[:space:]]+$', '') = translate(quote_ident(a.attname), '()', '')) LIMIT 1),
    shown.expression, pg_get_expr(i.indpred, i.indrelid), t.typname, indexed.atttypmod, home.nspname, o.oprname,
    (SELECT option_value::integer FROM pg_options_to_table(c.reloptions) WHERE option_name = 'lists'),
    parts.size, parts.names
FROM pg_index AS i
JOIN pg_class AS c ON c.oid = i.indexrelid
JOIN pg_am AS am ON am.oid = c.relam AND am.amname IN ('hnsw', 'ivfflat')
JOIN pg_attribute AS indexed ON indexed.attrelid = i.indexrelid AND indexed.attnum = 1
JOIN pg_opclass AS class ON class.oid = i.indclass[0]
JOIN pg_type AS t ON t.oid = class.opcintype
JOIN pg_namespace AS home ON home.oid = t.typnamespace
JOIN pg_amop AS member ON member.amopfamily = class.opcfamily AND member.amoppurpose = 'o'
JOIN pg_operator AS o ON o.oid = member.amopopr,
LATERAL pg_get_indexdef(i.indexrelid, 1, false) AS shown (expression),
LATERAL (
    SELECT sum(pg_relation_size(part.oid))::bigint, array_agg(part.relname::text) FROM pg_class AS part
    WHERE part.oid = ANY (ARRAY(SELECT relid::oid FROM pg_partition_tree(i.indexrelid)) || i.indexrelid)
) AS parts (size, names)
WHERE i.indrelid = $1 AND i.indisvalid ORDER BY c.relname

-- name: load_pgvector
-- Its settings exist only once a session has used it.
SELECT '[1]'::pgvector.vector

-- name: search_peer
-- The nearest rows' keys, in the text form that rows.batch gives them.
SELECT concat({{ "ROW" if source.key_columns | length > 1 }}(t.{{ source.key_columns | map("ident") | join(", t.") }}))
FROM {{ source.table }} AS t WHERE {{ peer.condition or "true" }}
ORDER BY {{ peer.expression }} OPERATOR(pgvector.{{ peer.operator }}) $1::pgvector.{{ peer.type_name }} LIMIT {{ k }}

-- name: queries
-- The first $1 rows of a repeatable draw. With labels, only rows that have one.
SELECT concat(t.id), {{ index.sent("t.value") }}, t.labels
FROM (SELECT * FROM {{ relation }} AS t WHERE t.value IS NOT NULL{{ " AND t.labels IS NOT NULL" if index.labels }} ORDER BY t.lot LIMIT $1) AS t

-- name: begin
-- The transaction idles while a model trains, but must not outlive a client whose machine is gone.
BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '30min'

-- name: notice_a_lost_client
-- Otherwise the server would see that this process was killed only at the end of a long statement.
SET LOCAL client_connection_check_interval = '1s'

-- name: create_scratch
-- An unlogged table sends nothing to standbys or to the archive.
CREATE SCHEMA {{ table[0] | ident }};
{% set table = table | ident %}
CREATE UNLOGGED TABLE {{ table }} (id {{ key }} PRIMARY KEY, embedding {{ value_type }}, label text[]);
{% set column = "embedding" %}
{% include "queries/ingest.sql#store_uncompressed" %}

-- name: scratch_rows
SELECT id::text, embedding::real[], label FROM {{ table | ident }} WHERE id = ANY ($1::text[]::{{ key }}[])

-- name: index_tables
SELECT c.oid::regclass::text FROM pg_class AS c WHERE c.relnamespace = $1::regnamespace AND c.relkind = 'r'

-- name: spare_bytes
-- COPY adds pages ahead of need. The vacuum at the end of a real build gives those back.
SELECT pg_relation_size($1::regclass) - coalesce((max(ctid)::text::point)[0] + 1, 0) * current_setting('block_size')::bigint
FROM {{ table }}
