-- What a shard shows its coordinator of one slot. postgres_fdw cannot call a function on the shard, but it can send
-- conditions, an order and a limit to a view. The views read through functions, which keep the caller's rights.

-- The generation that the slot can answer for, or 0. Every statement of the coordinator checks it against its own.
CREATE OR REPLACE FUNCTION ix.served_x() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    served bigint := (SELECT (i.current).generation FROM ix.intact AS i WHERE (i.current).slot = '{{ slot }}');
    kept ix.generations;
BEGIN
    IF served IS NOT NULL THEN
        RETURN served;
    END IF;
    SELECT g.* INTO kept FROM ix.generations AS g WHERE g.slot = '{{ slot }}' AND g.state IN ('ready', 'current');
    IF FOUND AND ix.fault(kept) IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'its codes are out of step with its table', HINT = 'The index''s status says what to do.';
    END IF;
    RETURN coalesce(kept.generation, 0);
END
$$;

-- Whether every code that is not queued has a row that the caller may read.
CREATE OR REPLACE FUNCTION ix.rows_are_sure_x() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN NOT row_security_active(ix.source_table())
        AND EXISTS (SELECT FROM ix.intact AS i WHERE (i.current).slot = '{{ slot }}' AND NOT (i.current).rows_can_vanish);
END
$$;

CREATE OR REPLACE FUNCTION ix.has_pending_x() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM ix.pending_x);
END
$$;

-- The codes that a search can find. It is inlined, and so planned for each statement, unlike the functions above.
-- IS TRUE makes one dear condition of the two, which is then tested only on the rows that are near enough.
CREATE OR REPLACE FUNCTION ix.shared_codes_x()
RETURNS TABLE (id {{ key }}, {% for column, type in places.columns.items() %}{{ column }} {{ type }}, {% endfor %}code varbit)
LANGUAGE sql STABLE AS $$
    SELECT c.id, c.{{ places.columns | join(", c.") }}, c.code FROM ix.codes_x AS c
    WHERE (((SELECT NOT ix.has_pending_x()) OR NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, c.id) OFFSET 0))
      AND ((SELECT ix.rows_are_sure_x()) OR EXISTS (SELECT FROM ix.source() AS t WHERE ix.same_row(t.id, c.id) OFFSET 0))) IS TRUE
$$;

CREATE OR REPLACE FUNCTION ix.shared_query_x(key {{ key }}) RETURNS varbit LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ix.stored_query_x(key, (SELECT g FROM ix.generations AS g WHERE g.slot = '{{ slot }}'));
END
$$;

-- One row. See on_shards in shards/asking.sql.
CREATE OR REPLACE VIEW ix.shard_{{ index.shard }}_once AS SELECT;

-- A collation that is written out is not sent to a shard, so the order of ties has columns of its own. The planner
-- drops the WHERE, but by then it has locked the user's table. That must come before the codes, as in a TRUNCATE.
CREATE OR REPLACE VIEW ix.shard_{{ index.shard }}_by_code_x AS
SELECT
    {% for part in index.key.parts %}
    {{ index.key.column("c.id", part) }} AS key_{{ loop.index }}, {{ index.key.tie_breaker("c.id", part) }} AS tie_{{ loop.index }},
    {% endfor %}
    c.{{ places.columns | join(", c.") }}, c.code, ix.served_x() AS generation
FROM ix.shared_codes_x() AS c
WHERE true OR EXISTS (SELECT FROM {{ source.table }});

-- Driven by the table, whose own indexes then serve filters and keys.
CREATE OR REPLACE VIEW ix.shard_{{ index.shard }}_by_key_x AS
SELECT
    {% for part in index.key.parts %}
    {{ index.key.column("t.id", part) }} AS key_{{ loop.index }}, {{ index.key.tie_breaker("t.id", part) }} AS tie_{{ loop.index }},
    {% endfor %}
    c.{{ places.columns | join(", c.") }}, c.code, ix.served_x() AS generation,
    {% if index.learned %}ix.reals_of(t.value){% else %}NULL::real[]{% endif %} AS vector, ix.shared_query_x(t.id) AS query
FROM ix.source() AS t
JOIN ix.shared_codes_x() AS c ON ix.same_row(t.id, c.id){% if index.key.composite %} AND ix.same_key(c.id, t.id){% endif %};
