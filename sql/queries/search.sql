-- The statements of Python's searches. `arguments` maps each SQL argument's name to its expression.

-- name: one
SELECT {{ "(h.id).*" if index.key.composite else "h.id" }}, h.distance
FROM {{ schema }}.{{ function }}({% for name, given in arguments.items() %}{{ ", " if not loop.first }}{{ name }} => {{ given }}{% endfor %}) AS h

-- name: sifted
-- This ends a WITH clause, in which `matching` gives keys and `listed` the first of them. If there are at most `few`, it
-- finds the best k. Otherwise it finds the `wanted` nearest rows, and gives no distance for those that do not match.
{% set names %}{% for part in index.key.parts %}{{ ", " if not loop.first }}key_{{ loop.index }}{% endfor %}{% endset %}
few AS MATERIALIZED (
    SELECT ids, cardinality(ids) <= {{ arguments.few }} AS is_all
    FROM (SELECT ARRAY(SELECT {{ "ROW" if index.key.composite }}({{ names }})::{{ key }} FROM listed AS l ({{ names }})) OFFSET 0) AS l (ids)
), hit AS MATERIALIZED (
    SELECT h.id, h.distance, is_all FROM few, {{ schema }}.{{ function }}(
        {% for name, given in arguments.items() if name not in ("few", "wanted", "k", "filter") %}
        {{ name }} => {{ given }},
        {% endfor %}
        {% if "filter" in arguments %}
        filter => CASE WHEN NOT is_all THEN {{ arguments.filter }}::jsonb END,
        {% endif %}
        k => CASE WHEN is_all THEN {{ arguments.k }} ELSE {{ arguments.wanted }} END,
        {# That odd array is the default, which stands for all rows. #}
        ids => CASE WHEN is_all THEN ids ELSE '[-1:-1]={NULL}' END) AS h
)
SELECT {{ index.key.fields("h.id") }}, CASE WHEN h.is_all OR ({{ index.key.columns("h.id") }}) IN (
    SELECT * FROM matching AS m ({{ names }}) WHERE
    {% for part in index.key.parts %}
        {{ "AND " if not loop.first }}key_{{ loop.index }}{{ part.collate }} {{ part.equals }} ANY (ARRAY(SELECT {{ index.key.field("hit.id", part) }} FROM hit))
    {% endfor %}
) THEN h.distance END
FROM hit AS h

-- name: many
-- The `count` queries are the rows q, made of the arrays in `lists`. `one` is the statement for one of them.
SELECT h.*, q.place
FROM ROWS FROM ({% for given in lists.values() %}unnest({{ given }}::varbit[]), {% endfor %}generate_series(1, {{ count }}))
    AS q ({% for name in lists %}{{ name }}, {% endfor %}place), LATERAL ({{ one }}) AS h

-- name: vector_of_batch
{{ vectors }}[(q.place - 1) * {{ dimensions }} + 1 : q.place * {{ dimensions }}]

-- name: pairs
SELECT {{ index.key.fields("d.id") }}, {{ index.key.fields("d.other") }}, d.distance FROM ix.duplicates({{ arguments }}) AS d

-- name: groups
-- One row for each member of a group, which says whether it is the last.
SELECT {{ index.key.fields("m.id") }}, m.place = cardinality(g.ids)
FROM ix.duplicate_groups({{ arguments }}) AS g, LATERAL (SELECT unnest(g.ids), generate_subscripts(g.ids, 1)) AS m (id, place)

-- name: shown
-- Some columns of the rows whose keys, as text, are $1.
SELECT {% for column in columns %}{{ ", " if not loop.first }}to_jsonb(t.{{ column | ident }}){% endfor +%}
FROM unnest($1::text[]) WITH ORDINALITY AS hit (key, place)
LEFT JOIN {{ source.table }} AS t ON ix.same_row({{ index.key_in(source, "t") }}, hit.key::{{ key }}) ORDER BY hit.place
