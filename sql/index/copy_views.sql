-- A searcher has no right to the copied columns of codes_x, and reads them through these views. Those run with the
-- owner's rights, but their functions ask for the caller's, in each statement. A column that the caller may not read in
-- the user's table is NULL here. If that is the scope, which has to stay as it is for its B-tree, there are no rows.
{% set columns %}
    c.id, c.code, c.cell
    {% for copy in index.copies %}
    {% if loop.first and index.scope %}
    , c.copy_1
    {% else %}
    , CASE WHEN (SELECT ix.may_read_copy({{ loop.index }})) THEN c.{{ copy.name }} END AS {{ copy.name }}
    {% endif %}
    {% endfor %}
{% endset %}
{% set if_may_read_scope %}{% if index.scope %}ix.may_read_copy(1) AND {% endif %}{% endset %}

-- Without row-level security. The WHERE names no column, so it is tested once, before any row is read. Naming the
-- user's table checks the caller's right to the key and the value, as the policy on codes_x would.
CREATE OR REPLACE VIEW ix.copies_x AS
SELECT
{{ columns }}FROM ix.codes_x AS c
WHERE {{ if_may_read_scope }}(SELECT NOT row_security_active(ix.source_table()) FROM (SELECT) AS once LEFT JOIN ix.source() AS t ON false);

-- With it. The copies of a queued key may be those of an earlier row, which was someone else's.
CREATE OR REPLACE VIEW ix.guarded_copies_x WITH (security_barrier) AS
SELECT
{{ columns }}FROM ix.codes_x AS c
WHERE {{ if_may_read_scope }}EXISTS (SELECT FROM ix.source() AS t WHERE ix.same_row(t.id, c.id) OFFSET 0)
  AND NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, c.id) OFFSET 0);

-- The number of the first copy that some row lacks because its value is too long, or NULL. The ones before it are whole.
CREATE OR REPLACE FUNCTION ix.first_long_x() RETURNS integer
{% if index.long_copies %}
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN (SELECT c.first_long FROM ix.codes_x AS c WHERE c.first_long IS NOT NULL ORDER BY 1 LIMIT 1);
END
$$;
{% else %}
LANGUAGE sql IMMUTABLE RETURN NULL::integer;
{% endif %}
