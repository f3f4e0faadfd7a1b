    -- A search by estimates needs no code, so the vector is encoded only for the others.
    IF {{ "false AND " if index.coordinates }}ix.is_plain_request(filter, ids, after_id, after_distance, g) AND ix.may_estimate(probes, g)
        AND {% if is_pgvector is defined and is_pgvector %}ix.dimensions(vector::ix.floats){% else %}cardinality(vector){% endif %} = g.dimensions AND rerank IS NOT false AND exact IS NOT true AND k BETWEEN 1 AND {{ MAX_K }}
        AND (probes < 1 OR candidates NOT BETWEEN 1 AND {{ MAX_K }} OR length(code) <> g.n_bits OR length(weights) <> 3 * g.n_bits) IS NOT true
    THEN
        DECLARE
            n bigint := ix.candidate_count(k, candidates, g.vector_candidates);
        BEGIN
            hits := CASE g.slot
                WHEN 'a' THEN ix.estimate_near_a(vector::ix.floats, n, n, k, probes, g)
                ELSE ix.estimate_near_b(vector::ix.floats, n, n, k, probes, g) END;
            -- The rare search that needs more candidates is left to first_hits.
            hits := CASE WHEN (ix.needs_more((hits[n]).distance, n) AND candidates IS NULL) IS NOT true
                THEN ix.reranked(hits, vector::real[], k, g) END;
        END;
    END IF;
    IF hits IS NULL AND code IS NULL AND vector IS NOT NULL AND g.slot IS NOT NULL THEN
        code := {% if in_space is defined %}ix.encoded_in_space(vector, g){% else %}ix.encoded(vector, true, g){% endif %};
        weights := substring(code FROM g.n_bits + 1);
        code := substring(code FOR g.n_bits);
    END IF;
