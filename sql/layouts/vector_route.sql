{% set rules = places.rules %}
{% set is_query = true %}
{% set remoteness %}{{ "c.half_square + " if index.metric != "ip" }}length * ix.negative_half_dot(c.midpoint, halves){% endset %}
    -- Where a search for `depth` results looks. A query gets more `leaves` than `probes` if many are about equally near,
    -- and fewer if not. A row's estimated distance is then the term of its leaf + shift + scale * step * score.
    -- Adding `baseline` keeps the order, and makes it negative for the rows that are too near to rank: see needs_more.
{% include "layouts/vector_point.sql" %}
    usual float8 := coalesce(probes, CASE WHEN depth <= {{ DEPTHS[0] }} THEN g.vector_probes
        ELSE greatest(g.vector_probes * sqrt(depth / {{ DEPTHS[0] }}), 8 * depth / {{ rules.leaf_rows }}) END);
    -- With fewer probes than the default the beam narrows more slowly, since the nearest leaves lie under many nodes.
    beam integer := CASE WHEN usual < g.cells
        THEN greatest({{ BEAM }}, ceil(g.vector_beam * greatest(usual / g.vector_probes, sqrt(usual / g.vector_probes)))) END;
    leaves ix.leaf[];
    own integer := 1;
    code varbit;
    weights varbit;
    step float8;
    baseline float8;
BEGIN
{% include "layouts/vector_descent.sql" %}
    leaves := ARRAY(
        SELECT ROW(c.cell, c.parent, c.remoteness + length * length / 2,
            c.shrink * (c.remoteness{{ " - (1 - c.shrink) * c.half_square" if index.metric != "ip" }}))::ix.leaf
        FROM (
            SELECT c.cell, c.parent, c.shrink, c.half_square, {{ remoteness }} AS remoteness FROM ix.centres_x AS c
            WHERE c.parent = ANY (parents) ORDER BY 5 LIMIT greatest({{ rules.crowding_rank }}, {{ rules.most_share }} * usual)::bigint) AS c);
    IF cardinality(leaves) = 0 THEN
        PERFORM ix.lost_cells();
    ELSIF beam IS NOT NULL THEN
        -- A wider beam finds leaves that are nearer than the one in which this very vector would be stored.
        WHILE (leaves[own]).parent <> ALL (parents[: {{ BEAM }}]) LOOP
            own := own + 1;
        END LOOP;
        leaves := leaves[: greatest(own, least({{ rules.least_leaves }}, usual), usual * least(greatest((
            greatest((leaves[1]).distance, 1e-9) / greatest((leaves[least({{ rules.crowding_rank }}, cardinality(leaves))]).distance, 1e-9)
            / g.usual_crowding) ^ g.crowding_power, {{ rules.least_share }}), {{ rules.most_share }}))::integer];
    END IF;
    weights := ix.weighed_code(direction, direction, CASE WHEN g.dimensions = (ix.planned_x()).dimensions
        THEN ix.thresholds({{ rules.weight_scale }}, ix.turned_width((ix.planned_x()).dimensions))
        ELSE ix.thresholds({{ rules.weight_scale }}, 2 * half) END);
    code := substring(weights FOR 2 * half);
    weights := substring(weights FROM 2 * half + 1);
    step := length / ({{ rules.weight_scale }} * sqrt(2 * half));
    baseline := {% if index.metric == "ip" %}0{% else %}length * length / 2 - {{ rules.blurred_share }} * (leaves[1]).distance{% endif %};
    {% if index.metric != "ip" %}
    -- Rounding the query blurs estimates by a share of its length. In a tight group far from the origin that drowns them,
    -- so rows rank by their leaves instead, and all count as too near to rank.
    IF length * length / 2 > {{ rules.remoteness_a_candidate }} * g.vector_candidates * (leaves[1]).distance THEN
        leaves := ARRAY(
            SELECT ROW(l.cell, l.parent, l.distance, l.term + (l.turn - g.cells - 2) * length * length)::ix.leaf
            FROM unnest(leaves) WITH ORDINALITY AS l (cell, parent, distance, term, turn));
    END IF;
    {% endif %}
