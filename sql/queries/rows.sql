-- Reading the user's table in batches. Keys travel as text, and values in their binary form.

-- name: table
-- The table, or the part within a partition's `bounds`, by its present names. This needs nothing of the index's
-- schema, not even the key's type. `lot` is a repeatable draw from 0 to 1.
(
    SELECT t.*, (hashtextextended(concat(t.id), 0) & 2147483647) / 2147483648::float8 AS lot
    FROM (
        SELECT {{ "dvcsh_key" if index.key.composite else index.key_in(source, "t") }}, t.{{ source.value | ident }},
        {% if source.labels %}
            NULLIF(array_remove(array_remove(
                {% set column = "t." ~ source.labels | ident %}
                {% if index.label_path %}
                {% from "index/field_labels.sql" import field_labels with context %}
                {{ field_labels(column) }},
                {% elif source.label_sets %}
                CASE WHEN array_ndims({{ column }}) > 1 THEN ARRAY(SELECT unnest({{ column }}::text[])) ELSE {{ column }}::text[] END,
                {% else %}
                ARRAY[{{ column }}::text],
                {% endif %}
                NULL), {{ "'NaN'" if source.numeric_labels else "NULL" }}), '{}')
        {% else %}
            NULL::text[]
        {% endif %}
        {% if index.scope_copy and source.copies[0] %}
            , CASE WHEN t.{{ source.copies[0] | ident }} IS NOT NULL THEN concat(t.{{ source.copies[0] | ident }}) END
        {% else %}
            , NULL::text
        {% endif %}
        FROM {{ "(SELECT * FROM %s WHERE %s)" % (source.table, bounds) if bounds else source.table }} AS t
        {% if index.key.composite %}
        , LATERAL (SELECT
            {% for part in index.key.parts %}
            t.{{ source.key_columns[loop.index0] | ident }}::{{ part.type | ident }} AS {{ part.name | ident }}{{ "," if not loop.last }}
            {% endfor %}
        ) AS dvcsh_key
        {% endif %}
    ) AS t (id, value, labels, scope)
)

-- name: source
{% if index.copies %}ix.copied_rows(){% else %}ix.source(){% endif %}

-- name: copy_as_text
CASE WHEN (t.copies).{{ column }} IS NOT NULL THEN concat((t.copies).{{ column }}) END

-- name: counts
SELECT count(t.value), count(t.labels) FILTER (WHERE t.value IS NOT NULL), count(*) - count(t.value) FROM {{ relation }} AS t

-- name: batch
-- The next $1 rows in key order. With `resume` they follow the key whose parts, as text, are $2. If the key has
-- several parts, each row ends with them.
SELECT concat(t.id), {{ ([index.sent("t.value")] + columns | list) | join(", ") }}
    {{- ", " ~ index.key.texts("t.id") if index.key.composite }}
FROM {{ relation }} AS t
WHERE t.value IS NOT NULL AND {{ condition }}
{% if resume %}
  AND ({{ index.key.columns("t.id") }}) > ({{ index.key.from_texts("($2::text[])") }})
{% endif %}
ORDER BY {{ index.key.columns("t.id") }} LIMIT $1

-- name: sampled
t.lot < {{ others if labelled == others else "CASE WHEN t.labels IS NULL THEN %s ELSE %s END" % (others, labelled) }}

-- name: boundaries
-- Every $1-th key, as the text of an array of its parts.
SELECT {{ index.key.texts("t.id") }}::text
FROM (SELECT t.id, row_number() OVER (ORDER BY {{ index.key.columns("t.id") }}) AS place FROM ix.source() AS t) AS t
WHERE t.place % $1 = 0 ORDER BY t.place

-- name: between
-- The keys from after one such boundary up to another. Either may be None.
true
{% for operator, bound in ((">", after), ("<=", last)) if bound %}
    AND ({{ index.key.columns("t.id") }}) {{ operator }} ({{ index.key.from_texts("(%s::text[])" % (bound | literal)) }})
{% endfor %}

-- name: labels
SELECT wanted.key, (SELECT t.labels FROM {{ relation }} AS t WHERE ix.same_row({{ index.key_again("t.id") }}, wanted.key::{{ key }}))
FROM unnest($1::text[]) AS wanted (key)

-- name: matching_ids
(SELECT ids FROM matching)

-- name: matching
-- The keys of the rows that meet a user's condition. In a CTE, a misspelt column cannot be taken for an outer one.
{% set row_key = index.key_in(source, source.described.name | ident) %}
WITH matching (ids) AS MATERIALIZED (SELECT ARRAY(SELECT {{ row_key }} FROM {{ source.table }} WHERE ({{ condition }}
){% if among %} AND ix.among({{ row_key }}, {{ among }}::{{ key }}[]){% endif %}))
