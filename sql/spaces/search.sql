-- Searches in a query space. Its examples name rows, not kinds of rows, so these rerank by default, even with labels.
{% set in_space = true %}

CREATE OR REPLACE FUNCTION ix.search_space_code(
    space text, digest text, code varbit, weights varbit, vector real[] DEFAULT NULL, k integer DEFAULT 10,
    filter jsonb DEFAULT NULL, ids {{ key }}[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT true, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    after_id {{ key }} DEFAULT NULL, after_distance float8 DEFAULT NULL, generation bigint DEFAULT NULL, quiet boolean DEFAULT false
) RETURNS TABLE (id {{ key }}, distance float8)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g ix.generations := ix.tuned_for(space, ix.current_generation());
    hits ix.hit[];
    hit ix.hit;
BEGIN
{% include "search/same_generation.sql" %}
    IF NOT EXISTS (SELECT FROM ix.spaces AS s WHERE s.name = space AND s.digest = search_space_code.digest) THEN
        IF quiet THEN
            RETURN;
        END IF;
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('space "%s" was replaced or dropped after the query was mapped', space);
    END IF;
{% include "search/weighted.sql" %}
{% include "search/return_hits.sql" %}
END
$$;
COMMENT ON FUNCTION ix.search_space_code IS 'search_code for a vector that the caller has taken through the map of a query space.';

-- A further argument would change the other forms of search, on which a user's views may depend. This form can stand
-- beside them because its query has no fixed type: PostgreSQL prefers one of those unless the call names a space.
CREATE OR REPLACE FUNCTION ix.search(
    query anycompatible, k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids {{ key }}[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    after_id {{ key }} DEFAULT NULL, after_distance float8 DEFAULT NULL, space text DEFAULT NULL
) RETURNS TABLE (id {{ key }}, distance float8)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g ix.generations := ix.current_generation();
    s ix.spaces;
    vector real[];
    encoded varbit;
BEGIN
    IF pg_typeof(query) IN ('float8[]'::regtype, 'numeric[]'::regtype) THEN
        vector := ix.as_reals(query::float8[]);
    ELSIF pg_typeof(query) IN ('text'::regtype, 'varchar'::regtype) THEN
        vector := ix.parsed_reals(query::text);
    ELSE
        vector := query::real[];
    END IF;
    IF space IS NULL THEN
        RETURN QUERY SELECT * FROM ix.search(vector, k, filter, ids, probes, rerank, exact, candidates, after_id, after_distance);
        RETURN;
    END IF;
    s := ix.space_for(space, g);
    {% if pgvector %}
    IF vector IS NULL THEN
        RETURN;
    END IF;
    vector := ix.mapped(vector, s);
    {% if not index.reranks %}
    encoded := CASE WHEN g.slot IS NOT NULL THEN ix.encoded_in_space(vector, g) END;
    {% endif %}
    RETURN QUERY SELECT * FROM ix.search_space_code(
        space, s.digest, substring(encoded FOR g.n_bits), substring(encoded FROM g.n_bits + 1), vector,
        k, filter, ids, probes, coalesce(rerank, true), exact, candidates, after_id, after_distance);
    {% else %}
    RAISE feature_not_supported USING MESSAGE = format('the database cannot map queries for index %s', {{ name | quoted | literal }}),
        DETAIL = 'That needs pgvector 0.7 or newer.', HINT = 'Search from Python, or install pgvector and run db.upgrade().';
    {% endif %}
END
$$;
COMMENT ON FUNCTION ix.search(anycompatible, integer, jsonb, {{ key }}[], integer, boolean, boolean, integer, {{ key }}, float8, text) IS
    'The k rows that a query of the given space should find, best first.';
