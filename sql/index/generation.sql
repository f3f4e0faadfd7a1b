-- Dropping the user's table, its key or the indexed column takes source() with it. IMMUTABLE has this called as a
-- statement is planned, and so before PostgreSQL misses that function.
CREATE OR REPLACE FUNCTION ix.require_table() RETURNS boolean LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF to_regprocedure({{ "source()" | own_name }}) IS NULL THEN
        RAISE undefined_table USING
            MESSAGE = format('the table of index %s, its key or its indexed column was dropped', {{ name | quoted | literal }}),
            HINT = 'Drop the index and create it again.';
    END IF;
    RETURN true;
END
$$;

-- Whether the policies keep the codes of `g` from the caller. See may_show_cells in policies.sql. It is inlined.
CREATE OR REPLACE FUNCTION ix.hides_cells(g ix.generations) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
{% if index.shard or index.coordinates %}
RETURN false;
{% else %}
RETURN g.blended IS NOT TRUE AND g.cells > 0 AND row_security_active(ix.source_table()) AND row_security_active({{ "codes_a" | own }});
{% endif %}

-- The generation to search. Number 0, with no slot, stands for none: the table itself has to be scanned.
CREATE OR REPLACE FUNCTION ix.current_generation() RETURNS ix.generations LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    intact record;
    current ix.generations;
BEGIN
    IF to_regproc({{ "source" | own_name }}) IS NULL THEN
        PERFORM ix.require_table();
    END IF;
    -- Naming the user's table checks the caller's rights to it, and locks it before the codes, as writers do.
    SELECT i.current, i.settled INTO intact FROM ix.intact AS i LEFT JOIN ix.source() AS t ON false;
    IF FOUND THEN
        current := intact.current;
        current.settled := intact.settled;
        -- In one condition, every search would pay for setting up the second.
        IF current.blended THEN
            RETURN current;
        ELSIF NOT ix.hides_cells(current) THEN
            RETURN current;
        END IF;
    END IF;
    SELECT g.* INTO current FROM ix.generations AS g WHERE g.state = 'current';
    current.rows_can_vanish := true;
    IF NOT FOUND OR ix.hides_cells(current) OR ix.fault(current) IS NOT NULL THEN
        {% if index.coordinates %}
        PERFORM ix.require_shards();
        {% endif %}
        current.generation := 0;
        current.slot := NULL;
        {% if index.learned %}
        current.n_bits := coalesce(current.n_bits, {{ index.default_bits }});
        current.dimensions := coalesce(current.dimensions, ix.usual_width());
        {% else %}
        current.n_bits := coalesce(current.n_bits, {{ index.n_bits or "NULL" }}, ix.usual_width());
        {% endif %}
    END IF;
    RETURN current;
END
$$;

-- For what cannot be had from the user's table.
CREATE OR REPLACE FUNCTION ix.require_codes(g ix.generations) RETURNS void LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF g.slot IS NULL AND g.state IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('index %I has no model yet, and so no codes', {{ name | literal }}),
            HINT = 'Train it with rebuild once the table has rows. Until then, search and neighbors scan the table.';
    ELSIF g.slot IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the codes of index %I are out of step with its table', {{ name | literal }}),
            HINT = 'Its status says what to do. Until then, search and neighbors scan the table.';
    END IF;
END
$$;
