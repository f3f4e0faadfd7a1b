{% set distance = "float8" if index.learned else "integer" %}
CREATE OR REPLACE FUNCTION ix.neighbors(
    key {{ key }}, k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids {{ key }}[] DEFAULT '[-1:-1]={NULL}',
    {% if index.learned %}
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    {% endif %}
    after_id {{ key }} DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id {{ key }}, distance {{ distance }})
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    g ix.generations := ix.current_generation();
    query varbit := CASE g.slot WHEN 'a' THEN ix.stored_query_a(key, g) WHEN 'b' THEN ix.stored_query_b(key, g) END;
    request ix.request;
BEGIN
    {% if index.learned %}
    request := ROW(substring(query FOR g.n_bits), substring(query FROM g.n_bits + 1), NULL, probes, exact,
        NULLIF(filter, '{}'), ix.listed_ids(ids), key, rerank, candidates, NULL);
    IF g.slot IS NULL THEN
        request.vector := (
            SELECT ix.reals_of(t.value) FROM ix.source() AS t WHERE ix.same_row(t.id, key) AND ix.is_usable(t.value, g.dimensions)
            LIMIT 1);
    ELSIF query IS NOT NULL AND coalesce(rerank, {{ "true" if index.reranks else "candidates IS NOT NULL" }}) THEN
        {% if index.coordinates %}
        request.vector := (SELECT t.value FROM ix.gathered(ARRAY[key], g) AS t);
        {% else %}
        request.vector := (SELECT ix.reals_of(t.value) FROM ix.source() AS t WHERE ix.same_row(t.id, key));
        {% endif %}
    END IF;
    {% else %}
    IF g.slot IS NULL THEN
        query := (
            SELECT ix.bits_of(t.value) FROM ix.source() AS t WHERE ix.same_row(t.id, key) AND ix.is_usable(t.value, g.n_bits)
            LIMIT 1);
    END IF;
    request := ROW(query, NULL, NULL, NULL, NULL, NULLIF(filter, '{}'), ix.listed_ids(ids), key, false, NULL, NULL);
    {% endif %}
    IF query IS NULL AND request.vector IS NULL AND key IS NOT NULL THEN
        -- A row that is hidden from the caller gives the same error as one that does not exist.
        RAISE no_data_found USING MESSAGE = format('index %s has no row with key %s', {{ name | quoted | literal }}, key),
            HINT = 'The row may be missing, hold a NULL, have been refused, or be waiting for sync.';
    END IF;
    {% if index.scope %}
    request.filter := ix.in_scope_of(key, request.filter);
    {% endif %}
    RETURN QUERY SELECT h.id, h.distance::{{ distance }} FROM unnest(ix.answer(request, k, after_id, after_distance, g)) AS h;
END
$$;
COMMENT ON FUNCTION ix.neighbors IS 'The k rows nearest to the stored row `key`, which is left out.';
