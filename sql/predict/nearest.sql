-- What a search with the default options finds, but for the row `leave_out`, which a build's trial takes as its query.
-- If nothing narrows it, it reads only the cells of a search for `depth` results.
CREATE OR REPLACE FUNCTION ix.nearest_hits(
    code varbit, weights varbit, vector real[], k integer, depth integer, filter jsonb, ids {{ key }}[], leave_out {{ key }},
    g ix.generations
) RETURNS ix.hit[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    probes integer;
    rerank boolean;
    exact boolean := false;
    candidates integer;
    {# A type's name would not follow a move of its schema, but PostgreSQL 14 has no %TYPE for a composite variable. #}
    after_id {{ key if index.key.composite else "leave_out%TYPE" }};
    after_distance float8;
    hits ix.hit[];
BEGIN
    IF num_nonnulls(leave_out) > 0 THEN
        RETURN ARRAY(
            SELECT h FROM unnest(ix.nearest_hits(code, weights, vector, k + 1, depth, filter, ids, NULL, g)) AS h
            WHERE NOT ix.same_key(h.id, leave_out) LIMIT k);
    END IF;
{% set depth = "depth" %}
{% include "search/weighted.sql" %}
    RETURN hits;
END
$$;
