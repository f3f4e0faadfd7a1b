-- The codes of an index that has no generation to search. Ready codes are in the table, and an untrained index has none.
CREATE OR REPLACE FUNCTION ix.scanned_codes() RETURNS TABLE (id {{ key }}, code varbit)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 1 AS $$
DECLARE
    g ix.generations := ix.current_generation();
BEGIN
    {% if index.learned %}
    IF g.state IS NOT NULL THEN
        PERFORM ix.require_codes(g);
    END IF;
    {% else %}
    RETURN QUERY SELECT t.id, ix.bits_of(t.value) FROM ix.source() AS t WHERE ix.is_usable(t.value, g.n_bits);
    {% endif %}
END
$$;

CREATE OR REPLACE FUNCTION ix.all_codes() RETURNS TABLE (id {{ key }}, code varbit) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT t.id, NULL::varbit FROM ix.source() AS t WHERE false
    UNION ALL
    SELECT c.id, c.code FROM ix.live_codes_a() AS c WHERE (SELECT (ix.current_generation()).slot) = 'a'
    UNION ALL
    SELECT c.id, c.code FROM ix.live_codes_b() AS c WHERE (SELECT (ix.current_generation()).slot) = 'b'
    UNION ALL
    SELECT c.id, c.code FROM ix.scanned_codes() AS c WHERE (SELECT (ix.current_generation()).slot) IS NULL
$$;

-- The view `codes` reads through this function, because a view alone would run with its owner's rights. Both are inlined.
CREATE OR REPLACE FUNCTION ix.current_codes() RETURNS TABLE (id {{ key }}, code varbit) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT c.id, c.code FROM ix.require_table(), ix.all_codes() AS c
$$;
