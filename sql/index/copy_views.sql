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
{% set is_visible %}EXISTS (SELECT FROM ix.source() AS t WHERE ix.same_row(t.id, c.id) OFFSET 0)
  AND NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, c.id) OFFSET 0){% endset %}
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
WHERE {{ if_may_read_scope }}(SELECT NOT row_security_active(ix.source_table()) OR ix.may_show_cells_x())
  AND {{ is_visible }};
{% if index.long_copies %}

-- The number of the first copy that a row of the caller's lacks because its value is too long, or NULL. The ones before
-- it are whole. A column that the caller may not read always counts as too long, so that its values make no difference.
CREATE OR REPLACE VIEW ix.long_copies_x WITH (security_barrier) AS
SELECT least(
    {% for copy in index.copies %}
    {% if copy.name in index.long_copies %}
    CASE WHEN NOT has_column_privilege(ix.source_table(), (ix.copied_columns())[{{ loop.index }}], 'SELECT') THEN {{ loop.index }} END,
    {% endif %}
    {% endfor %}
    (SELECT c.first_long FROM ix.codes_x AS c
     WHERE c.first_long IS NOT NULL AND (NOT row_security_active(ix.source_table()) OR {{ is_visible }})
     ORDER BY 1 LIMIT 1)) AS first_long;

CREATE OR REPLACE FUNCTION ix.first_long_x() RETURNS integer LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN (SELECT l.first_long FROM ix.long_copies_x AS l);
END
$$;
{% endif %}
