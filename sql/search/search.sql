-- The searches of an index of vectors. Plans are made once a session. Their estimates are then guesses, which must not
-- call up the JIT compiler.

CREATE OR REPLACE FUNCTION ix.search_code(
    code varbit, weights varbit, k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids {{ key }}[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    after_id {{ key }} DEFAULT NULL, after_distance float8 DEFAULT NULL,
    vector real[] DEFAULT NULL, generation bigint DEFAULT NULL, quiet boolean DEFAULT false
) RETURNS TABLE (id {{ key }}, distance float8)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g ix.generations := ix.current_generation();
    hits ix.hit[];
    hit ix.hit;
BEGIN
{% include "search/same_generation.sql" %}
{% include "search/weighted.sql" %}
{% include "search/return_hits.sql" %}
END
$$;
COMMENT ON FUNCTION ix.search_code IS 'The k rows nearest to a vector that the caller has encoded with the index''s model.';

-- The query's code, followed by the planes of its weights if `weigh`.
CREATE OR REPLACE FUNCTION ix.encoded(query anyelement, weigh boolean, g ix.generations) RETURNS varbit LANGUAGE plpgsql STABLE AS $$
BEGIN
    {% if pgvector %}
    IF g.encodes_in_sql AND g.slot IS NOT NULL THEN
        RETURN CASE g.slot WHEN 'a' THEN ix.encode_a(query::ix.floats, weigh, g) ELSE ix.encode_b(query::ix.floats, weigh, g) END;
    END IF;
    {% endif %}
    PERFORM ix.require_codes(g);
    RAISE feature_not_supported USING MESSAGE = format('the database cannot encode vectors for index %s', {{ name | quoted | literal }}),
        DETAIL = 'That needs pgvector 0.7 or newer when the index is built, and a model whose layers SQL can run.',
        HINT = 'Search from Python, or call search_code or neighbors.';
END
$$;

-- A vector in square brackets or in braces. Two calls of replace take a tenth of the time of one of translate.
CREATE OR REPLACE FUNCTION ix.parsed_reals(query text) RETURNS real[] LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    {% if pgvector %}
    IF starts_with(query, '[') THEN
        BEGIN
            RETURN CAST(query AS ix.floats)::real[];
        EXCEPTION WHEN data_exception OR program_limit_exceeded OR undefined_object THEN
            -- pgvector's parser is the faster one, but it accepts less, and may have been dropped.
        END;
    END IF;
    {% endif %}
    RETURN ix.as_reals(replace(replace(query, '[', '{'), ']', '}')::float8[]);
END
$$;

{% import "search/query_types.sql" as queries with context %}
{% for type in queries.types %}
{% set reals = queries.reals(type) %}
{% set is_pgvector = not type.endswith(("text", "[]")) %}

CREATE OR REPLACE FUNCTION ix.encode(query {{ type }}) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN ix.encoded({{ "query" if is_pgvector else reals }}, false, ix.current_generation());
END
$$;
COMMENT ON FUNCTION ix.encode({{ type }}) IS 'The code of a vector.';

CREATE OR REPLACE FUNCTION ix.search(
    query {{ type }}, k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids {{ key }}[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    after_id {{ key }} DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id {{ key }}, distance float8)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g ix.generations := ix.current_generation();
    hits ix.hit[];
    hit ix.hit;
    vector {{ "ALIAS FOR query" if is_pgvector else "real[] := " ~ reals }};
    encoded varbit{% if not (index.reranks and pgvector) %} := CASE WHEN g.slot IS NOT NULL THEN ix.encoded(vector, true, g) END{% endif %};
    code varbit := substring(encoded FOR g.n_bits);
    weights varbit := substring(encoded FROM g.n_bits + 1);
BEGIN
{% include "search/weighted.sql" %}
{% include "search/return_hits.sql" %}
END
$$;
COMMENT ON FUNCTION ix.search({{ type }}, integer, jsonb, {{ key }}[], integer, boolean, boolean, integer, {{ key }}, float8) IS
    'The k rows nearest to a vector, nearest first.';
{% endfor %}
{% if pgvector %}

CREATE OR REPLACE FUNCTION ix.search_many(
    queries pgvector.vector[], k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids {{ key }}[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL
) RETURNS TABLE (query integer, id {{ key }}, distance float8)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    IF cardinality(queries) > {{ MAX_BATCH }} OR cardinality(queries)::bigint * k > {{ MAX_BATCH_HITS }} THEN
        RAISE program_limit_exceeded USING MESSAGE = 'a batch holds at most {{ MAX_BATCH }} queries and {{ MAX_BATCH_HITS }} results';
    END IF;
    RETURN QUERY
        SELECT q.place::integer, h.id, h.distance
        FROM unnest(queries) WITH ORDINALITY AS q (vector, place),
            LATERAL ix.search(q.vector, k, filter, ids, probes, rerank, exact, candidates) AS h;
END
$$;
COMMENT ON FUNCTION ix.search_many IS 'search for each of several vectors. `query` counts them from 1.';
{% endif %}
