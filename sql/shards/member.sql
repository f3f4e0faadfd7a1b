{# What a shard shows its coordinator of generation `g`. postgres_fdw cannot call a function on the shard, but it can
   send conditions, an order and a limit to a view. The views read through functions, which keep the caller's rights. #}
{% import "macros.sql" as m with context %}
{% import "shards/macros.sql" as shards with context %}
{% if ix.learned %}
{% include "index/reals.sql" %}
{% endif %}

-- A generation that is not kept in step must fail, not answer.
CREATE OR REPLACE FUNCTION {{ s }}.served_{{ g.number }}() RETURNS boolean LANGUAGE plpgsql STABLE AS {% filter body %}
BEGIN
    PERFORM FROM {{ s }}.generations AS g WHERE g.generation = {{ g.number }} AND g.state IN ('ready', 'current');
    IF NOT FOUND THEN
        RAISE serialization_failure USING MESSAGE = 'generation {{ g.number }} is not being served',
            HINT = 'The index was rebuilt during this transaction. Search again in a new one.';
    END IF;
    RETURN true;
END
{% endfilter %};

CREATE OR REPLACE FUNCTION {{ s }}.shared_codes_{{ g.number }}()
RETURNS TABLE (id {{ ix.key_type }}, code varbit{% for column in g.layout.columns %}, {{ column }} {{ shards.place_type(g) }}{% endfor %})
LANGUAGE sql STABLE AS {% filter body %}
    SELECT c.id, c.code, c.{{ g.layout.columns | join(", c.") }}
    FROM {{ g.codes }} AS c
    WHERE (SELECT {{ s }}.served_{{ g.number }}())
      AND ((SELECT NOT EXISTS (SELECT FROM {{ g.pending }}))
           OR NOT EXISTS (SELECT FROM {{ g.pending }} AS p WHERE {{ m.same_key("p.id", "c.id") }} OFFSET 0))
      AND {{ m.row_exists("c.id") if ix.rows_can_vanish else m.may_read("c.id") }}
{% endfilter %};

{# A collation that is written out is not sent to a shard, so the order of ties gets columns of its own. #}
{% macro keys(id) %}
    {% for part in ix.key.parts %}
    {{ m.key_part(id, part) }} AS key_{{ loop.index }}, {{ m.tie_part(id, part) }} AS tie_{{ loop.index }},
    {% endfor %}
{% endmacro %}

{% if g.layout.cells %}
-- Driven by the list of cells, so that each can have its own range of rings.
CREATE OR REPLACE VIEW {{ shards.relation(ix.shard, "by_code", g) }} AS
SELECT {{ keys("c.id") }} c.code, cells.cell, c.ring
FROM (SELECT generate_series(0, {{ g.layout.cells - 1 }})::smallint) AS cells (cell)
JOIN {{ s }}.shared_codes_{{ g.number }}() AS c ON c.cell = cells.cell;
{% else %}
CREATE OR REPLACE VIEW {{ shards.relation(ix.shard, "by_code", g) }} AS
SELECT {{ keys("c.id") }} c.code, c.{{ g.layout.columns | join(", c.") }} FROM {{ s }}.shared_codes_{{ g.number }}() AS c;
{% endif %}

-- One row. See shards/find.sql.
CREATE OR REPLACE VIEW {{ shards.relation(ix.shard, "once", g) }} AS SELECT;

-- Driven by the table, whose own indexes then serve filters and keys.
CREATE OR REPLACE VIEW {{ shards.relation(ix.shard, "by_key", g) }} AS
SELECT {{ keys("t.id") }} c.code, c.{{ g.layout.columns | join(", c.") }},
    {{ s ~ ".as_reals(t.value)" if ix.value_kind == "float8[]" else "t.value" if ix.learned else "NULL" }}::real[] AS vector,
    {{ s }}.stored_query_{{ g.number }}(t.id) AS query
FROM {{ s }}.source() AS t JOIN {{ s }}.shared_codes_{{ g.number }}() AS c
    ON {{ m.same_row("t.id", "c.id") }}{{ " AND " ~ m.same_key("c.id", "t.id") if ix.key.composite }};
