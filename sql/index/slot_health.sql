-- Whether one of the table's first `n` rows with a value, or any if that is NULL, is neither coded nor queued. After a
-- restore, new rows may have taken the first places, so the lowest and the highest keys are tried too.
CREATE OR REPLACE FUNCTION ix.lacks_codes_x(n integer, g ix.generations) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    -- OFFSET 0 keeps each test a look-up for one row, and the values of the other rows unread.
    RETURN EXISTS (
        SELECT FROM (
            SELECT t.id, t.value FROM (
                (SELECT * FROM (SELECT * FROM ix.source() LIMIT 64 * n) AS t WHERE t.value IS NOT NULL LIMIT n)
                {% for direction in (" ASC", " DESC") %}
                UNION ALL
                (SELECT * FROM ix.source() AS t WHERE n > 0 AND g.files[2] <> (ix.files(g.slot))[2]
                ORDER BY {{ index.key.columns("t.id", direction) }} LIMIT n / 4)
                {% endfor %}
            ) AS t
            WHERE t.value IS NOT NULL
              AND NOT EXISTS (SELECT FROM ix.codes_x AS c WHERE ix.same_key(c.id, t.id) OFFSET 0)
              AND NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, t.id) OFFSET 0)
            OFFSET 0
        ) AS t
        WHERE ix.is_usable(t.value, coalesce(g.dimensions, g.n_bits)) AND ix.key_fits(t.id));
END
$$;
