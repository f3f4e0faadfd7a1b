{# The coordinator's version of generation/find.sql. Each round asks every shard for its best n rows, and merges them. #}
{% import "macros.sql" as m with context %}
{% import "generation/part_macros.sql" as parts %}
{% import "index/shortcut.sql" as shortcut with context %}
{% import "shards/macros.sql" as shards with context %}
{% set layout = g.layout %}
{% set keys_at_once = 1000 %}

{# One round over the rows that also meet the condition in the text `narrower`. A branch that sorts by a column
   which it does not return would not run concurrently. #}
{% macro round(narrower) %}
    EXECUTE {{ shards.on_all(
        "'SELECT %s, %s, ' || distance || ' AS distance' || %s || ' ORDER BY ' || distance || ', %s LIMIT ' || n"
            % (shards.each_key("c.key_%s"), shards.each_key("c.tie_%s"), rows(narrower), shards.each_key("c.tie_%s")),
        merge() | literal) }} INTO hits USING n;
{% endmacro %}

{% macro merge() -%}
    SELECT {% call m.best("$1") %}SELECT {{ shards.whole_key("a") }}, a.distance FROM answers AS a{% endcall %}
{%- endmacro %}

{# PostgreSQL sends a LIMIT to the shard only if it expects more rows than that, and it expects one. The join with a
   single row, and the OR that it cannot see through, make it expect millions. The shard's planner removes both. #}
{% macro rows(narrower) -%}
    ' FROM ' || {{ shards.relation_text("kind", g) }} || ' AS c CROSS JOIN ' || {{ shards.relation_text("'once'", g) }}
        || CASE WHEN request.filter IS NULL THEN ''
            ELSE {{ (" JOIN %s.shard_" % s) | literal }} || shard.number || '_rows AS t ON ' || same_key END
        || ' WHERE (SELECT false) OR ' || condition || ' AND ' || {{ narrower }}
{%- endmacro %}

-- Text for a condition that every code within `radius` meets, and that an index can serve. See generation/cells.sql
-- and generation/parts.sql for the bounds.
CREATE OR REPLACE FUNCTION {{ s }}.near_{{ g.number }}(code varbit, radius integer) RETURNS text
LANGUAGE plpgsql STABLE AS {% filter body %}
DECLARE
{% if layout.cells %}
    nearest integer := ({{ s }}.nearest_cells_{{ g.number }}(code, 1, NULL))[1] >> 16;
BEGIN
    RETURN (
        SELECT format('c.cell = ANY (%1$L::smallint[]) AND c.ring <= %2$s '
            'AND c.ring >= (%3$L::smallint[])[array_position(%1$L::smallint[], c.cell)]',
            array_agg(cell & 65535), nearest + radius, array_agg((cell >> 16) - radius))
        FROM unnest({{ s }}.nearest_cells_{{ g.number }}(code, NULL, nearest + 2 * radius)) AS cell);
{% else %}
    {{ parts.flips(layout) }}
BEGIN
    IF radius >= {{ layout.break_even_pages | select("le", layout.pages) | list | length }} THEN
        RETURN 'true';
    END IF;
    RETURN '(' || concat_ws(' OR '
        {% for start in layout.parts %}
        , format('c.part_{{ loop.index }} = ANY (%L)', {{ parts.near_values(layout, loop.index0, parts.value(layout, "code", start)) }})
        {% endfor %}
    ) || ')';
{% endif %}
END
{% endfilter %};

{% if ix.key.composite %}
-- Each key of several columns goes to the shards as a condition of its own, and planning many at once takes much memory.
CREATE OR REPLACE FUNCTION {{ s }}.key_batches(ids {{ ix.key_type }}[]) RETURNS SETOF {{ ix.key_type }}[]
LANGUAGE sql IMMUTABLE AS {% filter body %}
    SELECT array_agg(numbered.id)
    FROM (
        SELECT wanted.id, row_number() OVER () - 1 FROM (SELECT DISTINCT unnest(ids)) AS wanted (id)
    ) AS numbered (id, place)
    GROUP BY numbered.place / {{ keys_at_once }}
{% endfilter %};
{% endif %}

CREATE OR REPLACE FUNCTION {{ s }}.find_{{ g.number }}(request {{ s }}.request, n bigint, depth float8)
RETURNS {{ s }}.hit[] LANGUAGE plpgsql STABLE {{ shards.joins_on_shards() }} AS {% filter body %}
#variable_conflict use_variable
DECLARE
    kind text := CASE WHEN request.filter IS NULL AND request.ids IS NULL THEN 'by_code' ELSE 'by_key' END;
    key_columns name[] := {{ s }}.columns_of({{ (s ~ ".key_of") | literal }});
    same_key text := concat_ws(' AND '
        {%- for part in ix.key.parts %}, format('t.%I = c.key_{{ loop.index }}', key_columns[{{ part.place }}]){% endfor %});
    condition text;
    -- Only built-in functions are sent to a shard, so pgvector's are not used here.
    distance text := CASE WHEN request.weights IS NULL THEN format('bit_count(c.code # %L::varbit)', request.code)
        ELSE format('(bit_count((c.code # %1$L::varbit) & %2$L::varbit) + 2 * bit_count((c.code # %1$L::varbit) & %3$L::varbit)'
            ' + 4 * bit_count((c.code # %1$L::varbit) & %4$L::varbit))', request.code
            {%- for plane in range(3) %},
            substring(request.weights FROM {{ plane * g.n_bits + 1 }} FOR {{ g.n_bits }}){% endfor %}) END;
    radius integer := least(request.radius, {{ g.n_bits }});
    many boolean := request.ids IS NULL;
    route smallint[];
    hits {{ s }}.hit[];
BEGIN
    {% if ix.key.composite %}
    IF cardinality(request.ids) > {{ keys_at_once }} THEN
        DECLARE
            ids {{ ix.key_type }}[] := request.ids;
            batch {{ ix.key_type }}[];
            hit {{ s }}.hit;
        BEGIN
            FOR batch IN SELECT {{ s }}.key_batches(ids) LOOP
                request.ids := batch;
                FOREACH hit IN ARRAY {{ s }}.find_{{ g.number }}(request, n, depth) LOOP
                    hits := hits || hit;
                END LOOP;
            END LOOP;
        END;
        RETURN {% call m.best("n") %}SELECT h.id, h.distance FROM unnest(hits) AS h{% endcall %};
    END IF;
    {% endif %}
    condition := {{ s }}.filter_condition(request.filter)
        || CASE WHEN request.ids IS NULL THEN '' ELSE ' AND ' || {{ shards.among("request.ids") }} END;
    {% call shards.naming_failed_shard(g) %}
    IF many AND request.filter IS NOT NULL THEN
        EXECUTE {{ shards.on_all("'SELECT c.key_1' || %s || ' OFFSET %s LIMIT 1'" % (rows("'true'"), layout.few_matches),
                                 "'SELECT count(*) > 0 FROM answers'") }} INTO many;
    END IF;

    IF request.weights IS NULL THEN
        IF many AND n <= {{ MAX_K }} THEN
            {% if layout.cells %}
            route := ARRAY(SELECT cell & 65535 FROM unnest({{ s }}.nearest_cells_{{ g.number }}(request.code, (2 + 2 * n * {{ layout.cells }} / {{ layout.rows }})::integer, NULL)) AS cell);
            {{ round("format('c.cell = ANY (%L)', route)") }}
            {% else %}
            {{ round("%s.near_%s(request.code, %s)" % (s, g.number, 2 * layout.parts | length - 1)) }}
            {% endif %}
            radius := least(radius, (hits[n]).distance);
        END IF;
        condition := condition || format(' AND %s <= %s', distance, radius);
        {{ round("CASE WHEN many THEN %s.near_%s(request.code, radius) ELSE 'true' END" % (s, g.number)) }}
    {% if g.model %}
    ELSE
        IF many THEN
            -- A filter thins the cells out, so read as if for more results.
            route := {{ s }}.route_{{ g.number }}(
                request.code, {{ shortcut.tier("depth * CASE WHEN request.filter IS NULL THEN 1 ELSE 16 END") }}, request.probes, false);
            LOOP
                {{ round("format('c.cell = ANY (%L)', route[2:])") }}
                EXIT WHEN cardinality(hits) = n OR cardinality(route) > {{ layout.cells }} OR request.exact;
                route := {{ s }}.route_{{ g.number }}(request.code, NULL, 4 * cardinality(route), false);
            END LOOP;
        END IF;
        IF request.exact OR NOT many THEN
            {{ round("coalesce(distance || ' <= ' || (hits[n]).distance, 'true')") }}
        END IF;
    {% endif %}
    END IF;
    {% endcall %}
    RETURN hits;
END
{% endfilter %};

CREATE OR REPLACE FUNCTION {{ s }}.stored_query_{{ g.number }}(id {{ ix.key_type }}) RETURNS varbit
LANGUAGE plpgsql STABLE AS {% filter body %}
DECLARE
    condition text := {{ shards.among("ARRAY[stored_query_%s.id]" % g.number) }};
    stored varbit;
BEGIN
    {% call shards.naming_failed_shard(g) %}
    EXECUTE {{ shards.on_all("'SELECT c.query FROM ' || %s || ' AS c WHERE ' || condition" % shards.relation_text("'by_key'", g),
                             "'SELECT query FROM answers'") }} INTO stored;
    {% endcall %}
    RETURN stored;
END
{% endfilter %};

-- The rows with the given keys, or the codes of all rows.
CREATE OR REPLACE FUNCTION {{ s }}.gathered_{{ g.number }}(ids {{ ix.key_type }}[])
RETURNS TABLE (id {{ ix.key_type }}, code varbit, value real[]) LANGUAGE plpgsql STABLE AS {% filter body %}
DECLARE
    kind text := CASE WHEN ids IS NULL THEN 'by_code' ELSE 'by_key' END;
    columns text := '{{ shards.each_key("c.key_%s") }}, c.code' || CASE WHEN ids IS NULL THEN '' ELSE ', c.vector' END;
    condition text;
BEGIN
    {% if ix.key.composite %}
    IF cardinality(ids) > {{ keys_at_once }} THEN
        RETURN QUERY SELECT part.* FROM {{ s }}.key_batches(ids) AS batch (keys), {{ s }}.gathered_{{ g.number }}(batch.keys) AS part;
        RETURN;
    END IF;
    {% endif %}
    condition := CASE WHEN ids IS NULL THEN 'true' ELSE {{ shards.among("ids") }} END;
    {% call shards.naming_failed_shard(g) %}
    RETURN QUERY EXECUTE {{ shards.on_all(
        "'SELECT ' || columns || ' FROM ' || %s || ' AS c WHERE ' || condition" % shards.relation_text("kind", g),
        ("SELECT %s, a.code, " % shards.whole_key("a")) | literal
            ~ " || CASE WHEN ids IS NULL THEN 'NULL::real[]' ELSE 'a.vector' END || ' FROM answers AS a'") }};
    {% endcall %}
END
{% endfilter %};
