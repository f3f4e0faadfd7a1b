-- The documents of a LangChain vector store. `layout` names the table's columns, and the store's collection if the
-- table holds several. That is looked up by its name in each statement, since its owner may rename or replace it.

-- name: collection
SELECT c.uuid FROM {{ layout.collections_table | ident }} AS c WHERE c.name = {{ layout.collection | literal }}

-- name: is_ours
{% if layout.collection is none %}true{% else %}t.collection_id = ({% include "queries/documents.sql#collection" %}){% endif %}

-- name: document_of_hit
-- The document t whose key is h.id. After its columns come its vector in binary form, if that is asked for, and in a
-- search its distance. If that is only the codes', `measures` has pgvector work out the true one.
LATERAL (
    SELECT t.{{ layout.id.name | ident }}::text, t.{{ layout.content | ident }}::text{% for column in layout.document_columns[1:] %}, t.{{ column | ident }}{% endfor +%}
    {% if with_vectors %}, {{ index.sent("t." ~ layout.embedding | ident) }}{% endif +%}
    {% if measures %}
    {% set pgvector = index.value_type[0] | ident %}
    , t.{{ layout.embedding | ident }}::pgvector.vector OPERATOR(pgvector.{{ {"cosine": "<=>", "l2": "<->", "ip": "<#>"}[index.metric] }})
        (SELECT {{ arguments.vector }}::real[]::pgvector.vector)
    {% elif arguments is defined %}
    , h.distance
    {% endif %}
    FROM {{ layout.table.sql }} AS t
    WHERE ix.same_row(t.{{ layout.id.name | ident }}, h.id) AND {% include "queries/documents.sql#is_ours" %} OFFSET 0
) AS t

-- name: search
-- The k best that the codes find, and the k best of the rows that have no code. Each row ends with whether the
-- codes found it. Without `function`, the query has other dimensions than the index.
{% if layout.collection is not none %}
{% set narrowed %}
{{ arguments.filter }}::jsonb || jsonb_build_object('collection_id',
    coalesce(({% include "queries/documents.sql#collection" %}), '00000000-0000-0000-0000-000000000000'))
{% endset %}
{% set arguments = dict(arguments, filter=narrowed) %}
{% endif %}
SELECT t.*, h.is_coded
FROM (
    {% if function %}
    SELECT *, true FROM ({% include "queries/search.sql#one" %}) AS coded
    UNION ALL
    {% endif %}
    SELECT u.id, u.distance, false
    FROM unnest(ix.search_uncoded({{ arguments.vector }}, {{ arguments.k }}, {{ arguments.filter | default("NULL") }})) AS u
    {% if function %}
    {# An untrained index searches the table itself, and so misses no row. #}
    WHERE {{ arguments.generation }} <> 0 AND EXISTS (SELECT FROM ix.pending_a UNION ALL SELECT FROM ix.pending_b)
    {% endif %}
) AS h (id, distance, is_coded), {% include "queries/documents.sql#document_of_hit" %}

-- name: by_ids
-- The subquery hides the number of ids from the planner, which then keeps one plan.
SELECT t.* FROM unnest((SELECT $1::text[]::{{ key }}[])) WITH ORDINALITY AS h (id, place),
    {% include "queries/documents.sql#document_of_hit" +%}
ORDER BY h.place

-- name: width
SELECT ix.width_of(t.{{ layout.embedding | ident }}) FROM {{ layout.table.sql }} AS t
WHERE t.{{ layout.embedding | ident }} IS NOT NULL AND {% include "queries/documents.sql#is_ours" %} LIMIT 1

-- name: condition
SELECT ix.filter_condition($1)

-- name: delete
DELETE FROM {{ layout.table.sql }} AS t WHERE {% include "queries/documents.sql#is_ours" %} AND ({{ condition }})
{% if by_ids %}
    AND ix.among(t.{{ layout.id.name | ident }}, $1::text[]::{{ key }}[])
{% endif %}

-- name: add_collection
INSERT INTO {{ layout.collections_table | ident }} (uuid, name) VALUES (gen_random_uuid(), {{ layout.collection | literal }})
ON CONFLICT DO NOTHING

-- name: language
-- The text search configuration that gives the words of most of a few rows. PGVectorStore's default wins a tie.
SELECT c.oid::regconfig::text FROM pg_ts_config AS c
ORDER BY (
    SELECT count(*) FROM (
        SELECT {{ layout.content | ident }}::text, {{ layout.words_columns[0] | ident }} FROM {{ layout.table.sql }}
        WHERE length({{ layout.words_columns[0] | ident }}) > 0 LIMIT 20
    ) AS t (content, words) WHERE strip(to_tsvector(c.oid::regconfig, t.content)) = strip(t.words)
) DESC, c.cfgname <> 'english', c.cfgname <> 'simple', c.oid LIMIT 1

-- name: upsert
-- $1 is a JSON array of rows. Ids are unique across collections, and one that another collection has is not returned.
{% set given = ([layout.embedding] + layout.document_columns) | map("ident") | list %}
{% set columns = given + layout.words_columns | map("ident") | list %}
{% set shared = layout.collection is not none %}
INSERT INTO {{ layout.table.sql }} AS t ({{ layout.id.name | ident }}, {{ columns | join(", ") }}{{ ", collection_id" if shared }})
SELECT given.{{ layout.id.name | ident }}, given.{{ given | join(", given.") }}
    {%- for _ in layout.words_columns %}, to_tsvector({{ layout.language | literal }}::regconfig, given.{{ layout.content | ident }}){% endfor %}
    {%- if shared %}, ({% include "queries/documents.sql#collection" %}){% endif +%}
FROM json_populate_recordset(NULL::{{ layout.table.sql }}, $1) AS given
ON CONFLICT ({{ layout.id.name | ident }}) DO UPDATE SET ({{ columns | join(", ") }}) = (excluded.{{ columns | join(", excluded.") }})
{% if shared %}
WHERE t.collection_id = excluded.collection_id
{% endif %}
RETURNING t.{{ layout.id.name | ident }}::text

-- name: has_queue
SELECT g.slot IS NOT NULL AND NOT g.settled FROM ix.current_generation() AS g

-- name: lock_creation
SELECT pg_advisory_xact_lock(hashtextextended('dvcsh_pg table of documents', 0))

-- name: create_table
-- langchain-postgres can use these tables too, if the database has pgvector.
{% set id, content, embedding, metadata = names | map("ident") %}
{% if collections %}
CREATE TABLE IF NOT EXISTS {{ collections | ident }} (uuid uuid PRIMARY KEY, name varchar NOT NULL UNIQUE, cmetadata json);
{% endif %}
CREATE TABLE {{ table | ident }} (
    {{ id }} text PRIMARY KEY,
    {% if collections %}
    collection_id uuid REFERENCES {{ collections | ident }} ON DELETE CASCADE,
    {% endif %}
    {{ content }} text NOT NULL,
    {{ embedding }} {% if pgvector %}pgvector.vector{% else %}real[]{% endif %} NOT NULL,
    {{ metadata }} jsonb
);
{% set table, column = table | ident, names[2] %}
{% include "queries/ingest.sql#store_uncompressed" %};
CREATE INDEX ON {{ table }} USING gin ({{ metadata }} jsonb_path_ops)
