-- A role sees the keys and codes of the rows that it can read. OFFSET 0 keeps each test a look-up for one row, so that
-- the scan around it keeps its order and stays index-only.
CREATE POLICY readable_rows ON ix.pending_x FOR SELECT USING (
    (SELECT NOT row_security_active(ix.source_table()))
    OR EXISTS (SELECT FROM ix.source() AS t WHERE ix.same_row(t.id, pending_x.id) OFFSET 0));

-- A centre that is not blended can be a hidden row's code, and the cells and rings of a role's own rows would give it
-- away. So a role under row-level security gets no row of such a slot, and scans the table until it is regrouped. A
-- coordinator would take that for a shard without rows.
CREATE OR REPLACE FUNCTION ix.may_show_cells_x() RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    {% if index.shard or index.coordinates %}
    RETURN true;
    {% else %}
    RETURN NOT row_security_active({{ ("codes_" ~ slot) | own }})
        OR EXISTS (SELECT FROM ix.generations AS g WHERE g.slot = '{{ slot }}' AND (g.blended OR g.cells = 0));
    {% endif %}
END
$$;

-- The code of a queued key may be that of an earlier row, which was someone else's.
CREATE POLICY readable_rows ON ix.codes_x FOR SELECT USING (
    (SELECT NOT row_security_active(ix.source_table()))
    OR (SELECT ix.may_show_cells_x())
    AND EXISTS (SELECT FROM ix.source() AS t WHERE ix.same_row(t.id, codes_x.id) OFFSET 0)
    AND NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, codes_x.id) OFFSET 0));

-- A model can keep training rows. Only a searcher may call this function, which so keeps pg_read_all_data out.
ALTER TABLE ix.units_x ENABLE ROW LEVEL SECURITY;
CREATE POLICY readable_rows ON ix.units_x FOR SELECT USING (ix.definition() IS NOT NULL);
{% if index.learned and not index.coordinates %}

-- Centres tell of all rows, so they are for roles that can read all rows. A coordinator cannot tell which those are.
CREATE POLICY readable_rows ON ix.centres_x FOR SELECT USING (
    (SELECT NOT row_security_active(ix.source_table()) FROM (SELECT) AS once LEFT JOIN ix.source() AS t ON false));
{% endif %}
