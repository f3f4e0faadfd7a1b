-- How unlike the table's rows a query is.

-- The true distance to the nearest of the best hits, and their mean distance as the search gives it. With labels that is
-- by code, and so also grows when the model cannot place the query in a class. Third is the true distance to the table's
-- mean direction, or 0 if none was stored. NULL if no row was found.
CREATE OR REPLACE FUNCTION ix.strangeness(
    code varbit, weights varbit, vector real[], filter jsonb, ids {{ key }}[], leave_out {{ key }}, g ix.generations
) RETURNS float8[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    hits ix.hit[] := ix.nearest_hits(code, weights, vector, {{ ((DEPTHS[0], DEPTHS[0]) if index.reranks else votes.NOVELTY_LOOK) | join(", ") }}, filter, ids, leave_out, g);
    hit ix.hit;
    total float8 := 0;
    mean real[];
BEGIN
    {% if index.scope %}
    IF num_nonnulls(leave_out) = 0 AND NOT ix.has_one_scope(filter) THEN
        PERFORM ix.require_one_scope(ids, ARRAY(SELECT h.id FROM unnest(hits) AS h));
    END IF;
    {% endif %}
    IF g.slot = 'a' THEN
        mean := (SELECT u.reals FROM ix.units_a AS u WHERE u.layer = 0);
    ELSE
        mean := (SELECT u.reals FROM ix.units_b AS u WHERE u.layer = 0);
    END IF;
    FOREACH hit IN ARRAY hits LOOP
        total := total + hit.distance;
    END LOOP;
    RETURN CASE WHEN cardinality(hits) > 0 THEN
        ARRAY[({% if index.reranks %}hits{% else %}(ix.reranked(hits, vector, 1, g)){% endif %}[1]).distance, total / cardinality(hits),
            CASE WHEN mean IS NULL THEN 0 ELSE {% if pgvector %}ix.true_distance(mean::float8[], mean::ix.floats, vector::ix.floats, ix.is_ordinary(vector::ix.floats))
                {%- else %}ix.wide_distance(mean, vector){% endif %} END] END;
END
$$;

CREATE OR REPLACE FUNCTION ix.novelty_code(
    code varbit, weights varbit, vector real[], filter jsonb DEFAULT NULL, ids {{ key }}[] DEFAULT '[-1:-1]={NULL}',
    top_logit float8 DEFAULT NULL, generation bigint DEFAULT NULL, quiet boolean DEFAULT false
) RETURNS float8 LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g ix.generations := ix.current_generation();
    usual float8[] := g.usual_strangeness;
    w float8[] := g.strangeness_weights;
    distances float8[];
    strangeness float8;
    below integer;
BEGIN
{% set nothing = " NULL" %}
{% include "search/same_generation.sql" %}
    IF g.slot IS NULL THEN
        PERFORM ix.require_codes(g);
    ELSIF usual IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('index %s has not measured how familiar its own rows look', {{ name | quoted | literal }}),
            HINT = 'Rebuild it once the table has two rows or more.';
    ELSIF vector IS NULL THEN
        RETURN NULL;
    END IF;
{% include "predict/checked_query.sql" %}
    distances := ix.strangeness(code, weights, vector, filter, ids, NULL, g);
    IF w[4] <> 0 AND top_logit IS NULL THEN
        IF NOT g.encodes_in_sql THEN
            RAISE invalid_parameter_value USING MESSAGE = 'the database cannot run this model, so novelty needs the query''s top_logit';
        END IF;
        {% if pgvector %}
        top_logit := CASE g.slot WHEN 'a' THEN ix.top_logit_a(vector::ix.floats, g) ELSE ix.top_logit_b(vector::ix.floats, g) END;
        {% endif %}
    END IF;
    strangeness := w[1] * distances[1] + w[2] * distances[2] + w[3] * distances[3] + w[4] * coalesce(top_logit, 0);
    -- No row was found, or the query has no direction. NaN counts as larger than any number.
    IF strangeness IS NULL OR strangeness > usual[cardinality(usual)] THEN
        RETURN 1;
    END IF;
    -- Rows that tie with the query are not more familiar.
    below := width_bucket(strangeness, usual);
    WHILE usual[below] = strangeness LOOP
        below := below - 1;
    END LOOP;
    RETURN coalesce((below - 1 + (strangeness - usual[below]) / (usual[below + 1] - usual[below])) / (cardinality(usual) - 1), 0);
END
$$;
COMMENT ON FUNCTION ix.novelty_code IS 'novelty for a vector that the caller has encoded with the index''s model.';
{% import "search/query_types.sql" as queries with context %}
{% for type in queries.types %}

CREATE OR REPLACE FUNCTION ix.novelty(query {{ type }}, filter jsonb DEFAULT NULL, ids {{ key }}[] DEFAULT '[-1:-1]={NULL}')
RETURNS float8 LANGUAGE sql STABLE AS $$ SELECT ix.novelty_code(NULL, NULL, {{ queries.reals(type) }}, filter, ids) $$;
COMMENT ON FUNCTION ix.novelty({{ type }}, jsonb, {{ key }}[]) IS 'From 0 to 1: the share of the table''s rows that look more familiar than a vector.';
{% endfor %}
