-- Whether one of the table's first `n` rows, or any if that is NULL, is neither coded nor queued.
CREATE OR REPLACE FUNCTION ix.lacks_codes_x(n integer, g ix.generations) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    -- OFFSET 0 keeps each test a look-up for one row, and the values of the other rows unread.
    RETURN EXISTS (
        SELECT FROM (
            SELECT t.id, t.value FROM (SELECT * FROM ix.source() LIMIT n) AS t
            WHERE t.value IS NOT NULL
              AND NOT EXISTS (SELECT FROM ix.codes_x AS c WHERE ix.same_key(c.id, t.id) OFFSET 0)
              AND NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, t.id) OFFSET 0)
            OFFSET 0
        ) AS t
        WHERE ix.is_usable(t.value, coalesce(g.dimensions, g.n_bits)) AND ix.key_fits(t.id));
END
$$;
