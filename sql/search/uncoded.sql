-- The k nearest of the rows that have no code, by true distance. For a query of the index's dimensions, those are the
-- rows that wait for a sync. For any other query, they are all rows of its dimensions.
CREATE OR REPLACE FUNCTION ix.search_uncoded(vector real[], k integer, filter jsonb) RETURNS ix.hit[]
LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    g ix.generations := ix.current_generation();
    request ix.request;
BEGIN
    IF cardinality(vector) IS DISTINCT FROM g.dimensions THEN
        g.dimensions := cardinality(vector);
    ELSIF g.settled THEN
        RETURN '{}';
    ELSIF g.slot IS NOT NULL THEN
        request.ids := ARRAY(SELECT p.id FROM ix.pending_a AS p WHERE g.slot = 'a' UNION ALL SELECT p.id FROM ix.pending_b AS p WHERE g.slot = 'b');
    END IF;
    request.vector := vector;
    request.filter := filter;
    request.rerank := true;
    RETURN CASE WHEN cardinality(request.ids) = 0 THEN '{}' ELSE ix.scan(request, k, NULL, g) END;
END
$$;
