-- A search whose filter is tested on the copied columns, inside the scan of the codes.
{% set scoped = "narrowing.copy_1" if index.scope else "false" %}

-- The best `n` of the matching rows in `cells`, or in all cells if that is NULL, and the number of those rows.
{% if index.scope %}
-- Before PostgreSQL 17, the planner would read the whole scope of a small table rather than look up each cell in it.
{% endif %}
CREATE OR REPLACE FUNCTION ix.read_narrowed_x(
    code varbit, weights varbit, radius integer, narrowing ix.narrowing, cells integer[], n bigint, OUT hits ix.hit[], OUT matches bigint
) LANGUAGE plpgsql STABLE{{ " SET cpu_index_tuple_cost = 0.1" if index.scope }} AS $$
#variable_conflict use_variable
DECLARE
{% include "search/weights.sql" %}
    guarded boolean := row_security_active(ix.source_table());
BEGIN
    IF narrowing.clauses IS NOT NULL THEN
        EXECUTE format($read$
            SELECT coalesce(array_agg(ROW(best.id, coalesce((best.score + $5) / 2, best.score))::ix.hit), '{}'), coalesce(max(best.matches), 0)
            FROM (
                SELECT c.id, CASE WHEN $2 IS NULL THEN ix.hamming(c.code, $1) ELSE ix.score(c.code, $1, $2, $3, $4) END AS score,
                    CASE WHEN $7 IS NOT NULL THEN count(*) OVER () END AS matches
                FROM %s AS c%s AND ($6 IS NULL OR ix.hamming(c.code, $1) <= $6) AND ($7 IS NULL OR c.cell = ANY ($7))
                  {{- " AND ($9 IS NULL OR c.copy_1 = ANY ($9))" if index.scope }}
                ORDER BY 2, {{ by_key("c.id") }} LIMIT $8) AS best
            $read$, CASE WHEN guarded THEN 'ix.guarded_copies_x' ELSE 'ix.copies_x' END, narrowing.clauses)
        INTO hits, matches USING code, flipped_1, flipped_2, flipped_4, total, radius, cells, n{{ ", narrowing.copy_1_in" if index.scope }};
        RETURN;
    END IF;
    -- Each case has a statement of its own, and so a plan of its own.
    {% for guard in (false, true) %}
    {% for scope in ([true] if index.scope else []) + ([false] if index.included_copies else []) %}
    {% for some_cells in (true, false) %}
    IF {{ "NOT " if not guard }}guarded AND {{ scoped }} IS {{ "NOT " if not scope }}TRUE AND cells IS {{ "NOT " if some_cells }}NULL THEN
        SELECT coalesce(array_agg(ROW(best.id, coalesce((best.score + total) / 2, best.score))::ix.hit), '{}'),
            {{ "coalesce(max(best.matches), 0)" if some_cells else "NULL" }}
        INTO hits, matches FROM (
            SELECT c.id, CASE WHEN weights IS NULL THEN ix.hamming(c.code, code) ELSE ix.score(c.code, code, flipped_1, flipped_2, flipped_4) END AS score
                {{- ", count(*) OVER () AS matches" if some_cells }}
            FROM {% if guard %}ix.guarded_copies_x{% else %}ix.copies_x{% endif %} AS c
            WHERE (radius IS NULL OR ix.hamming(c.code, code) <= radius)
              {% if scope %}
              AND c.copy_1 = ANY (narrowing.copy_1_in)
              {% endif %}
              {% if some_cells %}
              AND c.cell = ANY (cells)
              {% endif %}
              {% for copy in index.included_copies if index.checks[copy.name] %}
              AND (narrowing.{{ copy.name }} IS NULL OR true
                  {% for check in index.checks[copy.name] %}
                  AND (narrowing.{{ check.field }} IS NULL OR {{ check.condition.format("c." ~ copy.name, "narrowing." ~ check.field) }})
                  {% endfor %}
              )
              {% endfor %}
            ORDER BY 2, {{ by_key("c.id") }} LIMIT n) AS best;
        RETURN;
    END IF;
    {% endfor %}
    {% endfor %}
    {% endfor %}
END
$$;
{% if index.scope %}

-- Whether reading the whole scope costs less than finding and entering this many leaves. That takes as long as reading
-- {{ LEAF_COST }} codes a leaf, or as checking two against row-level security.
CREATE OR REPLACE FUNCTION ix.is_small_scope_x(narrowing ix.narrowing, leaves bigint) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF row_security_active(ix.source_table()) THEN
        RETURN NOT EXISTS (SELECT FROM ix.guarded_copies_x AS c WHERE c.copy_1 = ANY (narrowing.copy_1_in) OFFSET leaves);
    END IF;
    RETURN NOT EXISTS (SELECT FROM ix.copies_x AS c WHERE c.copy_1 = ANY (narrowing.copy_1_in) OFFSET {{ LEAF_COST }} * leaves);
END
$$;
{% endif %}

-- The best `n` matching rows, of which it finds `needed` if there are as many. NULL leaves the filter to the table.
-- It starts with the leaves of a search for `depth` results. The fewer of their rows match, the more leaves it reads.
CREATE OR REPLACE FUNCTION ix.narrowed_x(
    code varbit, weights varbit, radius integer, asked_probes integer, filter jsonb, narrowing ix.narrowing, n bigint, needed bigint,
    depth float8, g ix.generations
) RETURNS ix.hit[] LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    cells integer[];
    usual bigint := coalesce(asked_probes, g.probes[ix.tier_of(depth)], g.cells);
    -- The trial has tuned this for the first tier of depths. Deeper, a thinner filter is like a search for more results.
    thinning float8 := CASE WHEN depth <= {{ DEPTHS[0] }} AND asked_probes IS NULL THEN coalesce(g.thinning, {{ THINNING }}) ELSE greatest(g.thinning, {{ THINNING }}) END;
    -- The first round is for a filter that keeps a tenth of the rows, unless one that keeps all needs fewer leaves.
    probes bigint := greatest(usual * 10 ^ least(thinning, 0), {{ NARROWED_LEAVES }});
    tried bigint;
    {% if index.included_copies %}
    asked_table boolean := false;
    ids {{ key }}[];
    {% endif %}
    leaves_a_match float8;
    wanted float8;
    best record;
BEGIN
    {% if places.parts %}
    IF g.cells = 0 THEN
        RETURN {% if index.scope %}CASE WHEN {{ scoped }} AND ix.is_small_scope_x(narrowing, g.few_matches / 8) THEN
            (ix.read_narrowed_x(code, NULL, radius, narrowing, NULL, n)).hits END{% else %}NULL{% endif %};
    END IF;
    {% endif %}
    IF n <= {{ MAX_K }} THEN
        LOOP
            IF 2 * probes > g.cells THEN
                RETURN (ix.read_narrowed_x(code, weights, radius, narrowing, NULL, n)).hits;
            END IF;
            -- Given a depth, the route also takes in a row with this very code that was placed by its vector.
            cells := (ix.route_x(code, CASE WHEN weights IS NOT NULL THEN depth END, probes::integer, g))[2:];
            best := ix.read_narrowed_x(code, weights, NULL, narrowing, cells, n);
            leaves_a_match := cardinality(cells) / greatest(best.matches, 0.5::float8);
            wanted := greatest({{ MATCHES_A_RESULT }} * needed * leaves_a_match, usual * greatest({{ places.leaf_rows }} * leaves_a_match, 1) ^ thinning);
            EXIT WHEN best.matches >= needed AND probes >= {{ ENOUGH_LEAVES }}::float8 * wanted;
            tried := probes;
            probes := greatest(wanted, 2 * probes);
            {% if index.scope %}
            IF {{ scoped }} AND best.matches * g.cells < {{ LEAF_COST }} * probes * cardinality(cells) AND ix.is_small_scope_x(narrowing, probes) THEN
                probes := g.cells;
            END IF;
            {% endif %}
            {% if index.included_copies %}
            -- If very few rows match, the table's own index finds them sooner. The first leaves are too few to tell.
            IF {{ scoped }} IS NOT TRUE AND probes * {{ places.leaf_rows }} > 5 * g.few_matches AND g.cells <= g.few_matches * leaves_a_match THEN
                IF tried < {{ 6 * NARROWED_LEAVES }} THEN
                    probes := least(probes, {{ 8 * NARROWED_LEAVES }});
                ELSIF NOT asked_table AND ix.is_indexed(filter) THEN
                    {% if index.learned %}
                    IF weights IS NULL THEN
                        RETURN NULL;
                    END IF;
                    EXECUTE (ix.filter_statements(filter))[1] INTO ids USING g.few_matches + 1;
                    IF cardinality(ids) <= g.few_matches THEN
                        RETURN ix.weigh_ids_x(code, weights, n, ids);
                    END IF;
                    asked_table := true;
                    {% else %}
                    RETURN NULL;
                    {% endif %}
                END IF;
            END IF;
            {% endif %}
        END LOOP;
        IF weights IS NOT NULL THEN
            RETURN best.hits;
        END IF;
        radius := least(radius, (best.hits[needed]).distance);
    END IF;

    -- An exact search by Hamming distance reads every leaf that can hold a code within the radius.
    cells := NULL;
    IF radius IS NOT NULL THEN
        radius := least(radius, g.n_bits);
        cells := ARRAY(SELECT ix.cell_of(unnest(ix.cells_within_x(code, radius, g)))) || ARRAY(
            SELECT c.cell FROM ix.codes_x AS c WHERE ix.among(c.id, ARRAY(
                SELECT s.id FROM ix.codes_x AS s WHERE s.ring < 0 AND ix.hamming(s.code, code) <= radius)));
        {% if index.scope %}
        IF {{ scoped }} AND ix.is_small_scope_x(narrowing, cardinality(cells)) THEN
            cells := NULL;
        END IF;
        {% endif %}
    END IF;
    RETURN (ix.read_narrowed_x(code, weights, radius, narrowing, cells, n)).hits;
END
$$;
