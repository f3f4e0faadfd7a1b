-- What all searches share: the checks, and the choice of how to search.

-- array_agg gives NULL for no rows, which must not come to mean all rows. So a caller who leaves `ids` out gets an odd
-- array by default. Here that becomes NULL, and NULL an array that answer() refuses.
CREATE OR REPLACE FUNCTION ix.listed_ids(ids {{ key }}[]) RETURNS {{ key }}[] LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN array_upper(ids, 1) = -1 AND ids[-1] IS NULL THEN NULL ELSE coalesce(ids, '{NULL}') END;

-- How many rows to rerank for k results. `usual` is the default for 10. This is inlined.
CREATE OR REPLACE FUNCTION ix.candidate_count(k bigint, asked integer, usual integer) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN asked IS NOT NULL THEN greatest(k, asked)
    ELSE greatest(2 * k, ceil(usual * (greatest(k, 10) / 10::float8) ^ 0.75::float8)) END;

-- The best k rows by their codes, or the candidates for them if the request reranks.
CREATE OR REPLACE FUNCTION ix.first_hits(request ix.request, k bigint, g ix.generations) RETURNS ix.hit[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A filter may have few rows, which are then ranked by their codes. Those need more candidates than estimates do.
    usual integer := {% if places.for_vectors and pgvector %}CASE WHEN request.filter IS NULL AND ix.estimates(request, g)
        THEN g.vector_candidates ELSE g.candidates END{% else %}g.candidates{% endif %};
    n bigint := CASE WHEN request.rerank THEN ix.candidate_count(k, request.candidates, usual) ELSE k END;
    -- An index that reranks by default had its effort fitted to the reranked results.
    depth float8 := {{ "k" if index.reranks else "n" }};
    wanted bigint := n + num_nonnulls(request.leave_out);
    hits ix.hit[] := CASE g.slot WHEN 'a' THEN ix.find_a(request, wanted, depth, g) ELSE ix.find_b(request, wanted, depth, g) END;
BEGIN
    {% if places.for_vectors %}
    WHILE ix.needs_more((hits[cardinality(hits)]).distance, n) AND cardinality(hits) = wanted
        AND request.rerank AND request.candidates IS NULL
    LOOP
        n := n * {{ places.rules.candidate_growth }};
        wanted := n + num_nonnulls(request.leave_out);
        hits := CASE g.slot WHEN 'a' THEN ix.find_a(request, wanted, depth, g) ELSE ix.find_b(request, wanted, depth, g) END;
    END LOOP;
    {% endif %}
    IF wanted > n THEN
        hits := ARRAY(SELECT h FROM unnest(hits) AS h WHERE NOT ix.same_key(h.id, request.leave_out) LIMIT n);
    END IF;
    RETURN hits;
END
$$;

-- `k` is NULL for all rows within the request's radius.
CREATE OR REPLACE FUNCTION ix.answer(request ix.request, k integer, after_id {{ key }}, after_distance float8, g ix.generations)
RETURNS ix.hit[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    fault text := CASE
        WHEN k IS NULL AND request.radius IS NULL OR k NOT BETWEEN 0 AND {{ MAX_K }}
            THEN format('k must be from 0 to {{ MAX_K }}, not %s', coalesce(k::text, 'NULL'))
        WHEN request.radius < 0 THEN format('radius must not be negative, got %s', request.radius)
        WHEN request.probes < 1 THEN format('probes must be at least 1, not %s', request.probes)
        WHEN request.candidates NOT BETWEEN 1 AND {{ MAX_K }}
            THEN format('candidates must be from 1 to {{ MAX_K }}, not %s', request.candidates)
        WHEN num_nulls(after_id, after_distance) = 1 THEN 'after_id and after_distance go together'
        WHEN k IS NULL AND after_distance IS NOT NULL THEN 'a page needs k'
        WHEN array_position(request.ids, NULL) IS NOT NULL THEN 'ids is or holds a null'
        WHEN length(ix.checked_code(request.code, g.n_bits)) * 3 <> length(request.weights)
            THEN format('expected weights of %s bits, got %s', 3 * g.n_bits, length(request.weights))
    END;
    has_query boolean := request.code IS NOT NULL;
BEGIN
    {% if index.learned %}
    request.rerank := coalesce(
        request.rerank, request.vector IS NOT NULL{{ " AND request.candidates IS NOT NULL" if not index.reranks }});
    IF g.slot IS NULL THEN
        has_query := request.vector IS NOT NULL;
    END IF;
    IF fault IS NULL AND has_query AND (request.rerank OR g.slot IS NULL) THEN
        fault := CASE
            WHEN request.vector IS NULL THEN 'rerank needs the query''s vector'
            WHEN cardinality(request.vector) <> g.dimensions THEN ix.wrong_dimensions(g.dimensions, cardinality(request.vector))
            {% if not pgvector %}
            WHEN (request.vector && '{NaN, Infinity, -Infinity}') OR array_position(request.vector, NULL) IS NOT NULL
                THEN 'the query holds a null, NaN or infinity'
            {% endif %}
        END;
    END IF;
    {% endif %}
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = fault;
    ELSIF NOT has_query OR k = 0 THEN
        -- A wrong filter is an error even where no row is wanted.
        PERFORM ix.filter_condition(request.filter);
        RETURN '{}';
    ELSIF g.slot IS NULL THEN
        RETURN ix.scan(request, k, ROW(after_id, after_distance), g);
    ELSIF after_distance IS NOT NULL THEN
        RETURN ix.page(request, k, ROW(after_id, after_distance), g);
    {% if index.learned %}
    ELSIF request.rerank THEN
        RETURN ix.reranked(ix.first_hits(request, k, g), request.vector, k, g);
    {% endif %}
    END IF;
    RETURN ix.first_hits(request, coalesce(k, 1e12::bigint), g);
END
$$;

-- A search with no filter and no page, on an index with nothing queued and no row to hide, needs only its candidates.
-- The public functions then go straight to them, which saves a third of the time. This is inlined.
CREATE OR REPLACE FUNCTION ix.is_plain_request(filter jsonb, ids {{ key }}[], after_id {{ key }}, after_distance float8, g ix.generations)
RETURNS boolean LANGUAGE sql STABLE
RETURN g.settled AND filter IS NULL AND ix.listed_ids(ids) IS NULL
    AND after_id IS NULL AND after_distance IS NULL AND NOT row_security_active(ix.source_table());

CREATE OR REPLACE FUNCTION ix.is_plain(code varbit, filter jsonb, ids {{ key }}[], after_id {{ key }}, after_distance float8, g ix.generations)
RETURNS boolean LANGUAGE sql STABLE
RETURN length(code) = g.n_bits AND ix.is_plain_request(filter, ids, after_id, after_distance, g);
