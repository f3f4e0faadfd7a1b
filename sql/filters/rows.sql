-- The statements that read the rows which a filter keeps.

-- The FROM and WHERE clauses for the rows t that a filter keeps, and the expression of their key.
CREATE OR REPLACE FUNCTION ix.filtered_rows(filter jsonb, OUT clauses text, OUT key text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    names name[];
BEGIN
    clauses := format(' FROM %s AS t WHERE %s', ix.source_table(), ix.filter_condition(filter));
    -- This spares looking the names up, but counts as a read of every column.
    IF has_table_privilege(ix.source_table(), 'SELECT') THEN
        key := 'ix.key_of(t.*)';
        RETURN;
    END IF;
    names := ix.columns_of('key_of');
    {% if index.key.composite %}
    key := format('ROW(%s)::ix.key', concat_ws(', '{% for part in index.key.parts %}, format('t.%I', names[{{ part.place }}]){% endfor %}));
    {% else %}
    key := format('t.%I::%s', names[1], format_type(pg_typeof((NULL::ix.hit).id), -1));
    {% endif %}
END
$$;

-- Whether an index of the table may find the rows for some part of the filter. An index serves its first column, and
-- those in its expressions and its WHERE.
CREATE OR REPLACE FUNCTION ix.is_indexed(filter jsonb) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    served text[] := ARRAY(
        SELECT a.attname FROM pg_catalog.pg_index AS i JOIN pg_catalog.pg_attribute AS a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
        WHERE i.indrelid = ix.source_table());
BEGIN
    IF filter ?| served THEN
        RETURN true;
    END IF;
    served := served || ix.columns_in_index_expressions();
    RETURN EXISTS (
        SELECT FROM jsonb_each(ix.flattened(filter, 0)) AS part
        WHERE part.key <> '$not' AND ix.filter_columns(jsonb_build_object(part.key, part.value)) <@ served);
END
$$;

-- How many rows the planner expects of a statement, and their share of the table, if that is known. Only a VOLATILE
-- function may run EXPLAIN.
CREATE OR REPLACE FUNCTION ix.expected_rows(statement text, OUT matches float8, OUT share float8) LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    plan json;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || statement INTO plan;
    matches := plan #>> '{0, Plan, Plan Rows}';
    share := (SELECT least(matches / c.reltuples, 1) FROM pg_catalog.pg_class AS c WHERE c.oid = ix.source_table() AND c.reltuples > 0);
END
$$;

-- Three statements. The first lists the matching keys if there are fewer than $1, and otherwise gives $1 of them or no
-- row. The second keeps the first $2 matching hits of $1. The third is for expected_rows, or NULL if the first is cheap.
CREATE OR REPLACE FUNCTION ix.filter_statements(filter jsonb) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    matching record := ix.filtered_rows(filter);
    -- A B-tree can show that there are too many without reading the table. Without one, that would read it twice.
    indexed boolean := EXISTS (
        SELECT FROM pg_catalog.pg_index AS i
        JOIN pg_catalog.pg_attribute AS a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
        WHERE i.indrelid = ix.source_table() AND filter ? a.attname AND pg_index_column_has_property(i.indexrelid, 1, 'returnable'));
BEGIN
    RETURN ARRAY[
        'SELECT ARRAY(SELECT ' || matching.key || matching.clauses
            || CASE WHEN indexed THEN ') WHERE NOT EXISTS (SELECT' || matching.clauses || ' OFFSET $1 - 1)' ELSE ' LIMIT $1)' END,
        'SELECT ARRAY(SELECT h FROM unnest($1) AS h WHERE EXISTS (SELECT FROM (SELECT ' || matching.key || ' AS id'
            || matching.clauses || ') AS matching WHERE ix.same_row(matching.id, h.id) OFFSET 0) LIMIT $2)',
        CASE WHEN NOT indexed AND filter IS NOT NULL THEN 'SELECT' || matching.clauses END];
END
$$;
