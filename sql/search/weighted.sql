    {% if not index.reranks %}
    IF ix.is_plain(code, filter, ids, after_id, after_distance, g) AND rerank IS NULL AND candidates IS NULL
        AND coalesce(probes, 1) >= 1 AND NOT exact AND k BETWEEN 1 AND {{ MAX_K }} AND length(weights) = 3 * g.n_bits
    THEN
        hits := CASE g.slot
            WHEN 'a' THEN ix.weigh_plainly_a(code, weights, k, {{ depth | default("k") }}, probes, g)
            ELSE ix.weigh_plainly_b(code, weights, k, {{ depth | default("k") }}, probes, g) END;
    {% if index.copies %}
    ELSIF g.settled AND length(code) = g.n_bits AND length(weights) = 3 * g.n_bits AND k BETWEEN 1 AND {{ MAX_K }} AND NOT exact
        AND ix.listed_ids(ids) IS NULL AND num_nonnulls(probes, rerank, candidates, after_id, after_distance) = 0
    THEN
        DECLARE
            narrowing ix.narrowing := ix.narrowing_of(filter, g);
        BEGIN
            IF NOT narrowing.sifts THEN
                hits := CASE g.slot WHEN 'a' THEN ix.narrowed_a(code, weights, NULL, NULL, filter, narrowing, k, k, k, g)
                    ELSE ix.narrowed_b(code, weights, NULL, NULL, filter, narrowing, k, k, k, g) END;
            END IF;
        END;
    {% endif %}
    END IF;
    {% elif pgvector %}
{% include "search/estimated.sql" %}
    {% endif %}
    IF hits IS NULL THEN
        hits := ix.answer(
            ROW(code, weights, NULL, probes, exact, NULLIF(filter, '{}'), ix.listed_ids(ids), NULL, rerank, candidates,
                vector::real[]),
            k, after_id, after_distance, g);
    END IF;
