-- What weigh_near finds, for a caller who may see every row. Starting a statement costs as much as reading a hundred
-- rows, so the usual route, a few leaves with no reach and no slack, is followed in a single one.
{% macro nearest(level, count, beam) %}
ARRAY(SELECT c.cell FROM ix.centres_x AS c
                    WHERE c.parent = {{ "ANY (%s)" % nearest(level - 1, beam, beam) if level > 1 else -1 }}
                    ORDER BY ix.hamming(c.centre, code), c.cell LIMIT {{ count }})
{%- endmacro %}
CREATE OR REPLACE FUNCTION ix.weigh_plainly_x(
    code varbit, weights varbit, n bigint, depth bigint, given_probes integer, g ix.generations
) RETURNS ix.hit[] LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
{% include "search/weights.sql" %}
    tier integer := ix.tier_of(depth);
    probes integer := coalesce(given_probes, g.probes[tier]);
    hits ix.hit[];
BEGIN
    IF probes <= {{ BEAM * WIDE_BEAM }} AND probes < g.cells AND g.slacks[tier] IS NULL
        AND (given_probes IS NOT NULL OR g.reaches[tier] IS NULL)
    THEN
        {% for levels, beam in ((2, BEAM), (2, WIDE_BEAM), (3, BEAM), (3, WIDE_BEAM), (1, none), (4, BEAM), (4, WIDE_BEAM)) %}
        {{ "IF" if loop.first else "ELSIF" }} g.levels = {{ levels }}{{ " AND probes <= %d" % WIDE_BEAM if beam == BEAM }} THEN
            hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::ix.hit FROM (
                SELECT c.id, ix.score(c.code, code, flipped_1, flipped_2, flipped_4) FROM ix.codes_x AS c
                {# As in `route`, the leaf in which this very code would be stored joins those of a wide beam. #}
                WHERE c.cell = ANY ({{ nearest(levels, "probes", beam) }}{{ " || " ~ nearest(levels, 1, BEAM) if beam == WIDE_BEAM }})
                ORDER BY 2, {{ by_key("c.id") }} LIMIT n) AS best (id, score));
        {% endfor %}
        END IF;
        IF cardinality(hits) = n THEN
            RETURN hits;
        END IF;
    END IF;
    RETURN ix.weigh_near_x(code, weights, n, n, depth, given_probes, g);
END
$$;
