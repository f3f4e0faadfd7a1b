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
        RETURN current;
    END IF;
    SELECT g.* INTO current FROM ix.generations AS g WHERE g.state = 'current';
    current.rows_can_vanish := true;
    IF NOT FOUND OR ix.fault(current) IS NOT NULL THEN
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
