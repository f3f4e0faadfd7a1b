-- The rows that duplicates() pairs, if it is given filters or keys. Here NULL in place of keys means all rows.

-- The keys of the rows that `filter` keeps, among `ids`, but no more than `most`.
CREATE OR REPLACE FUNCTION ix.chosen_keys(filter jsonb, ids {{ key }}[], most bigint) RETURNS {{ key }}[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    matching record;
    {% if index.coordinates %}
    context text;
    detail text;
    hint text;
    {% endif %}
BEGIN
    IF array_position(ids, NULL) IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'ids or against_ids is or holds a null';
    ELSIF filter <> '{}' THEN
        {% if index.coordinates %}
        PERFORM ix.reach_shards();
        {% endif %}
        matching := ix.filtered_rows(filter);
        EXECUTE format('SELECT ARRAY(SELECT t.id FROM (SELECT %s%s) AS t (id) %s LIMIT $2)', matching.key, matching.clauses,
            CASE WHEN ids IS NOT NULL THEN 'WHERE EXISTS (SELECT FROM (SELECT unnest($1)) AS wanted (id) WHERE ix.same_row(t.id, wanted.id))' END)
        INTO ids USING ids, most;
    END IF;
    RETURN ids;
{% if index.coordinates %}
{% include "shards/handler.sql" %}
{% endif %}
END
$$;

CREATE OR REPLACE FUNCTION ix.codes_of(ids {{ key }}[], g ix.generations) RETURNS TABLE (id {{ key }}, code varbit)
LANGUAGE plpgsql STABLE ROWS 100000 SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    IF ids IS NULL THEN
        RETURN QUERY SELECT c.id, c.code FROM ix.current_codes() AS c;
    {% if index.coordinates %}
    ELSIF g.slot IS NOT NULL THEN
        RETURN QUERY SELECT c.id, c.code FROM ix.read_shards(ids, 'code', NULL, g) AS c;
    {% endif %}
    ELSIF g.slot IS NOT NULL AND cardinality(ids) <= 10 * g.few_matches THEN
        RETURN QUERY SELECT c.id, c.code FROM ix.current_codes() AS c WHERE ix.among(c.id, ids);
    ELSE
        RETURN QUERY SELECT c.id, c.code FROM ix.current_codes() AS c
        WHERE EXISTS (SELECT FROM (SELECT unnest(ids)) AS wanted (id) WHERE ix.same_key(c.id, wanted.id));
    END IF;
END
$$;

-- The rows that may be in a pair, and whether each may be its first row, its second, or either.
CREATE OR REPLACE FUNCTION ix.codes_to_pair(radius integer, filter jsonb, ids {{ key }}[], against jsonb, against_ids {{ key }}[])
RETURNS TABLE (id {{ key }}, code varbit, may_lead boolean, may_follow boolean) LANGUAGE plpgsql STABLE ROWS 100000 AS $$
DECLARE
    g ix.generations := ix.current_generation();
    leaders ids%TYPE := ix.chosen_keys(filter, ids, NULL);
    followers ids%TYPE;
    -- A search takes about as long as reading and joining this many codes.
    rows_a_search CONSTANT bigint := {{ 1000 if index.coordinates else 100 }};
BEGIN
    IF against IS NULL AND against_ids IS NULL THEN
        RETURN QUERY SELECT c.id, c.code, true, true FROM ix.codes_of(leaders, g) AS c;
        RETURN;
    END IF;
    -- A few rows find their partners among many through the index, so that the codes of the rest are never read.
    IF g.slot IS NOT NULL AND cardinality(leaders) <= g.few_matches
        AND (cardinality(ix.chosen_keys(against, against_ids, rows_a_search * cardinality(leaders) + 1)) <= rows_a_search * cardinality(leaders)) IS NOT TRUE
    THEN
        followers := ARRAY(
            SELECT DISTINCT h.id FROM (SELECT DISTINCT c.code FROM ix.codes_of(leaders, g) AS c) AS leader, ix.within(leader.code, radius) AS h);
        against_ids := CASE WHEN against_ids IS NULL THEN followers ELSE ARRAY(SELECT unnest(followers) INTERSECT SELECT unnest(against_ids)) END;
    END IF;
    followers := ix.chosen_keys(against, against_ids, NULL);
    RETURN QUERY
        SELECT c.id, (array_agg(c.code))[1], bool_or(c.leads), bool_or(NOT c.leads)
        FROM (SELECT *, true FROM ix.codes_of(leaders, g) UNION ALL SELECT *, false FROM ix.codes_of(followers, g)) AS c (id, code, leads)
        GROUP BY c.id;
END
$$;
