-- The exact answer from the user's table, for an index that is untrained or out of step.
{% set value %}{% if index.learned and index.coordinates %}ix.reals_of(t.value){% else %}t.value{% endif %}{% endset %}
{% set wide %}t.value{{ "::real[]" if not index.value_is_array }}::float8[]{% endset %}
{% if index.learned %}

-- A whole number that grows with a true distance, for a search that does not rerank. It is about the weighted distance
-- that `n_bits` random bits would give. `square` is the query's squared length.
CREATE OR REPLACE FUNCTION ix.whole_distance(distance float8, square float8, n_bits integer) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
{% if index.metric == "cosine" %}
RETURN round(1.2 * n_bits * least(distance, 2));
{% elif index.metric == "l2" %}
RETURN round(1.2 * n_bits * distance * distance / (2 * square));
{% else %}
RETURN round(1.2 * n_bits * greatest(1 + distance / square, 0));
{% endif %}
{% endif %}

CREATE OR REPLACE FUNCTION ix.scan(request ix.request, k bigint, after ix.hit, g ix.generations) RETURNS ix.hit[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    matching record := ix.filtered_rows(request.filter);
    hits ix.hit[];
    {% if index.learned %}
    square float8 := (SELECT coalesce(NULLIF(sum(x::float8 * x), 0), 1) FROM unnest(request.vector) AS x);
    shown float8 := after.distance;
    distance text := $scan$ix.wide_distance({{ wide }}, $6::float8[])$scan$;
    narrow text := 'NULL';
    {% endif %}
    {% if index.coordinates %}
    context text;
    detail text;
    hint text;
    {% endif %}
BEGIN
    {% if index.learned and pgvector %}
    -- pgvector is faster, but may have been dropped.
    IF to_regtype({{ "floats" | own_name }}) IS NOT NULL THEN
        distance := $scan$ix.true_distance({{ wide }}, t.narrow, $6::ix.floats, ix.is_ordinary($6::ix.floats))$scan$;
        narrow := $scan$ix.fetched({{ value }}::ix.floats)$scan$;
    END IF;
    {% endif %}
    {% if index.learned %}
    IF NOT request.rerank AND shown IS NOT NULL THEN
        -- Rows are in the order of their true distances, and the page before ended at its last row's. If that row is
        -- gone, all rows with its whole distance come again, since any of them may not have been shown.
        after.distance := (ix.scan(
            ROW(NULL, NULL, NULL, NULL, NULL, NULL, ARRAY[after.id], NULL, true, NULL, request.vector), 1, NULL, g))[1].distance;
        IF ix.whole_distance(after.distance, square, g.n_bits) <> shown AND g.state IS NOT NULL THEN
            PERFORM ix.refuse_cursor('its distance is not of this search, as happens when the index falls out of step');
        ELSIF ix.whole_distance(after.distance, square, g.n_bits) IS DISTINCT FROM shown THEN
            after.distance := NULL;
        END IF;
    END IF;
    {% endif %}
    EXECUTE format($scan$
        SELECT ARRAY(SELECT ROW(best.id, best.shown)::ix.hit FROM (
            SELECT h.id, h.shown
            FROM (
                SELECT t.id, {% if index.learned %}%4$s{% else %}ix.hamming(ix.bits_of(t.value), ($1).code){% endif %} AS distance
                FROM (
                    SELECT t.id, {{ value }} AS value{{ ", %5$s AS narrow" if index.learned }}
                    FROM (SELECT %1$s, t.%2$I %3$s) AS t (id, value)
                    WHERE ix.is_usable(t.value, $4) AND (($1).ids IS NULL OR ix.among(t.id, ($1).ids))
                      AND ix.same_key(t.id, ($1).leave_out) IS NOT TRUE AND ix.same_key(t.id, ($3).id) IS NOT TRUE
                    OFFSET 0
                ) AS t
                OFFSET 0
            ) AS scored, LATERAL (
                {% if index.learned %}
                SELECT scored.*, CASE WHEN ($1).rerank THEN distance ELSE ix.whole_distance(distance, $7, $8) END AS shown
                {% else %}
                SELECT scored.*, distance AS shown
                {% endif %}
            ) AS h
            WHERE (($1).radius IS NULL OR h.distance <= ($1).radius) AND CASE
                WHEN $5 IS NULL THEN true
                WHEN ($3).distance IS NULL THEN h.shown >= $5
                ELSE (h.distance, {{ by_key("h.id") }}) > (($3).distance, {{ by_key("($3).id") }}) END
            ORDER BY h.distance, {{ by_key("h.id") }} LIMIT $2) AS best)
        $scan$, matching.key, (ix.columns_of('value_of'))[1], matching.clauses{{ ", distance, narrow" if index.learned }})
    {% if index.learned %}
    INTO hits USING request, k, after, g.dimensions, shown, request.vector, square, g.n_bits;
    {% else %}
    INTO hits USING request, k, after, g.n_bits, after.distance;
    {% endif %}
    RETURN hits;
{% if index.coordinates %}
{% include "shards/handler.sql" %}
{% endif %}
END
$$;
