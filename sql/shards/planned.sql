-- The statements that every search sends, as functions, so that a session plans them once. They have a branch for each
-- shard, and so each new shard replaces them.
DO $$
DECLARE
    make text := 'CREATE OR REPLACE FUNCTION {{ schema }}.%s LANGUAGE plpgsql STABLE AS %L';
    slot ix.generations;
BEGIN
    -- Opens each shard's transaction, as a search would, and reads nothing. A wait here is known to be that shard's.
    EXECUTE format(make, 'reach_shards() RETURNS void', concat('BEGIN ', (
        SELECT string_agg(format('PERFORM FROM ix.shard_%s_once WHERE (SELECT false);', s.number), E'\n' ORDER BY s.number)
        FROM ix.shards AS s), ' END'));

    -- best_of_shards for the codes in some cells, by plain and by weighted distance. PostgreSQL sends a shard only a
    -- constant LIMIT, so there is a statement for each of a few.
    FOR slot IN SELECT * FROM jsonb_populate_recordset(NULL::ix.generations, '[{"slot": "a"}, {"slot": "b"}]') LOOP
        {% for name, planes in [("nearest", [])] + ([("weighed", ["plane_1", "plane_2", "plane_4"])] if index.learned else []) %}
        EXECUTE format(make,
            format('{{ name }}_on_shards_%s(cells integer[], query varbit, {% for plane in planes %}{{ plane }} varbit, {% endfor %}n bigint, served bigint) '
                'RETURNS ix.hit[]', slot.slot),
            concat('BEGIN ', (
                SELECT string_agg(format('IF n <= %s THEN RETURN (%s)[: n]; END IF;', most, ix.best_statement(
                    ix.distance_in('query'{% for plane in planes %}, '{{ plane }}'{% endfor %}), 'by_code', NULL,
                    ix.cell_condition('cells'), most, slot)), E'\n' ORDER BY most)
                FROM unnest('{{ PLANNED_LIMITS | array }}'::integer[]) AS most WHERE EXISTS (SELECT FROM ix.shards)),
                ' END'));
        {% endfor %}
    END LOOP;
END
$$;
