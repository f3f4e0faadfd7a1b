-- The coordinator's version of search/codes.sql.

-- The rows with the given keys. It is inlined.
CREATE OR REPLACE FUNCTION ix.gathered(ids {{ key }}[], g ix.generations) RETURNS TABLE (id {{ key }}, code varbit, value real[])
LANGUAGE sql STABLE AS $$
    SELECT * FROM ix.read_shards(ids, 'code', 'vector', g)
$$;

-- With no generation, ready codes are read from the shards' tables, and an index of vectors has none.
CREATE OR REPLACE FUNCTION ix.current_codes() RETURNS TABLE (id {{ key }}, code varbit) LANGUAGE plpgsql STABLE AS $$
DECLARE
    g ix.generations := ix.current_generation();
BEGIN
    IF g.slot IS NOT NULL THEN
        RETURN QUERY SELECT c.id, c.code FROM ix.read_shards(NULL, 'code', NULL, g) AS c;
    {% if not index.learned %}
    ELSE
        RETURN QUERY SELECT t.id, ix.bits_of(t.value) FROM ix.source() AS t WHERE ix.is_usable(t.value, g.n_bits);
    {% endif %}
    END IF;
END
$$;
