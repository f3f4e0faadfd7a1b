-- Reading a user's relation of pairs. A key travels as a digest of its text, which is the same on every shard.

-- name: digest
-- Of a row of `rows.table`.
hashtextextended(concat(t.id) COLLATE pg_catalog."C", 0)

-- name: digests
-- The relation as (a, b, weight). Nothing here casts a value in a way that could fail. Equal keys can differ in their
-- text, as 1.0 and 1.00 do, so with `looked_up` a key takes the text that it has in the table.
(
    SELECT
    {% for end in ends %}
        {% set row = "ROW" if index.key.composite and end | length == index.key.parts | length else "" %}
        {% set alias = "t" ~ loop.index %}
        hashtextextended(CASE
            {% if looked_up %}
            WHEN num_nulls({{ alias }}.{{ source.key_columns[0] | ident }}) = 0
                THEN concat({{ row }}({% for name in source.key_columns %}{{ alias }}.{{ name | ident }}{{ ", " if not loop.last }}{% endfor %})) COLLATE pg_catalog."C"
            {% endif %}
            {% set columns %}{% for column in end %}p.{{ column.name | ident }}{{ ", " if not loop.last }}{% endfor %}{% endset %}
            WHEN num_nulls({{ columns }}) = 0 THEN concat({{ row }}({{ columns }})) COLLATE pg_catalog."C"
        END, 0),
    {% endfor %}
    {% if weight %}
        CASE WHEN p.weight IS NULL THEN 1 WHEN p.weight BETWEEN -1e-30 AND 1e-30 THEN 0
            WHEN p.weight BETWEEN -1e30 AND 1e30 THEN p.weight::float8 END
    {% else %}
        1::float8
    {% endif %}
    FROM {{ relation | ident }} AS p
    {% for end in ends if looked_up %}
        {% set alias = "t" ~ loop.index %}
    LEFT JOIN {{ source.table }} AS {{ alias }} ON true
        {% for part in index.key.parts %}
            {% set column = end[loop.index0] %}
        AND {{ alias }}.{{ source.key_columns[loop.index0] | ident }}{{ part.collate }} {{ part.equals }} p.{{ column.name | ident }}{{ "::" ~ part.type | ident if column.category == "S" }}
        {% endfor %}
    {% endfor %}
    -- Each digest is computed once.
    OFFSET 0
) AS p (a, b, weight)

-- name: summary
-- The numbers of rows, of those with a NULL, of those that pair a key with itself, of distinct pairs, and of those
-- with both signs. Then about $1 of the distinct pairs, packed, with the sum of their weights.
WITH pair AS MATERIALIZED (
    SELECT least(a, b) AS a, greatest(a, b) AS b, num_nulls(a, b, weight) = 0 AS is_whole, count(*) AS times,
        sum(weight) AS weight, min(weight) < 0 AND max(weight) > 0 AS has_both_signs
    FROM {{ digests }} GROUP BY 1, 2, 3
)
SELECT totals.*, (
    SELECT coalesce(string_agg(int8send(a) || int8send(b) || float8send(weight), ''), '') FROM pair
    WHERE is_whole AND a <> b AND ((a # b) & 2147483647) / 2147483648::float8 * totals.pairs < $1)
FROM (
    SELECT coalesce(sum(times), 0)::bigint, coalesce(sum(times) FILTER (WHERE NOT is_whole), 0)::bigint,
        coalesce(sum(times) FILTER (WHERE is_whole AND a = b), 0)::bigint, count(*) FILTER (WHERE is_whole AND a <> b) AS pairs,
        count(*) FILTER (WHERE is_whole AND a <> b AND has_both_signs)
    FROM pair
) AS totals

-- name: marks
-- A mark is a repeatable draw of 31 bits for a pair and its sign. These are the marks of the $1 rows with the lowest,
-- each with its number of rows.
SELECT mark, count(*) FROM (
    SELECT (CASE WHEN weight > 0 THEN a # b ELSE ~(a # b) END) & 2147483647 AS mark FROM {{ digests }}
    WHERE a <> b AND weight <> 0 ORDER BY 1 LIMIT $1
) AS lowest GROUP BY 1 ORDER BY 1

-- name: row_digests
DECLARE dvcsh_digests NO SCROLL CURSOR FOR SELECT {{ digest }} FROM {{ relation }} AS t WHERE t.value IS NOT NULL
