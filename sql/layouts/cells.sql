-- Codes that cluster are kept in the leaves of a tree. A code's ring is its distance from the centre of its leaf. One
-- that came after the build and lies outside the leaf's radius is a stray, and has its ring negated.

-- The cell and the ring of a new code. This is for the triggers, which run as the owner already.
{% set nodes %}ix.centres_x{% endset %}
CREATE OR REPLACE FUNCTION ix.cell_and_ring_x(code varbit, g ix.generations) RETURNS integer[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    beam integer := {{ BEAM }};
    parents integer[] := '{-1}';
    -- The radius rides in the lowest 13 bits.
    nearest bigint;
    ring integer;
BEGIN
{% include "layouts/descent.sql" %}
    nearest := (SELECT min((ix.ranked(c.centre, code, c.cell) << 13) + c.radius) FROM ix.centres_x AS c WHERE c.parent = ANY (parents));
    IF nearest IS NULL THEN
        PERFORM ix.lost_cells();
    END IF;
    ring := ix.distance_of(nearest >> 13);
    RETURN ARRAY[ix.cell_of(nearest >> 13), CASE WHEN ring > nearest & 8191 THEN -ring ELSE ring END];
END
$$;

CREATE OR REPLACE FUNCTION ix.is_blended_x() RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM ix.generations AS g WHERE g.slot = '{{ slot }}' AND g.blended);
END
$$;

-- A centre that is not blended can be the code of a hidden row. It is inlined.
CREATE OR REPLACE FUNCTION ix.may_know_centres_x() RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN NOT row_security_active(ix.source_table()) OR ix.is_blended_x();

-- The tree as a search may know it. The view has the owner's rights, but its functions ask for the caller's. Naming the
-- user's table checks the caller's right to it.
CREATE OR REPLACE VIEW ix.nodes_x AS
SELECT c.parent, c.cell, c.extent, c.radius, c.centre FROM ix.centres_x AS c
WHERE (SELECT ix.may_know_centres_x() FROM (SELECT) AS once LEFT JOIN ix.source() AS t ON false);
{% set nodes %}ix.nodes_x{% endset %}

-- Where a search for `depth` results looks: first a Hamming distance past which rows are not worth weighing, then the
-- leaves, nearest first. The build has tuned both, unless the caller sets the number of leaves with `probes`. When the
-- caller asks for at least the default number, or gives no depth, every row in them is weighed. The tree is descended
-- as for a new code, so a stored row finds itself. There may be fewer leaves than `probes`, unless that covers all.
CREATE OR REPLACE FUNCTION ix.route_x(code varbit, depth float8, probes integer, g ix.generations) RETURNS integer[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    tier integer := ix.tier_of(depth);
    wanted integer := coalesce(probes, g.probes[tier], g.cells);
    beam integer := CASE
        WHEN wanted >= g.cells THEN NULL
        WHEN wanted <= {{ WIDE_BEAM }} THEN {{ BEAM }}
        ELSE greatest({{ WIDE_BEAM }}, wanted / {{ BEAM }}) END;
    parents integer[] := '{-1}';
    leaves bigint[];
    leaf bigint;
    reach float8;
    route integer[];
BEGIN
{% include "layouts/descent.sql" %}
    leaves := ARRAY(
        SELECT ix.ranked(c.centre, code, c.cell) FROM ix.nodes_x AS c WHERE c.parent = ANY (parents) ORDER BY 1 LIMIT wanted);
    IF leaves[1] IS NULL AND NOT ix.may_know_centres_x() THEN
        RETURN g.n_bits || ARRAY(SELECT generate_series(0, g.cells - 1));
    ELSIF leaves[1] IS NULL THEN
        PERFORM ix.lost_cells();
    END IF;
    reach := CASE WHEN probes IS NULL THEN g.reaches[tier] * (ix.distance_of(leaves[1]) + 1) END;
    route := ARRAY[coalesce(
        ix.distance_of(leaves[1]) + CASE WHEN probes IS NULL OR probes < g.probes[tier] THEN g.slacks[tier] END, g.n_bits)];
    FOREACH leaf IN ARRAY leaves LOOP
        EXIT WHEN ix.distance_of(leaf) > reach;
        route := route || ix.cell_of(leaf);
    END LOOP;
    -- A wider beam can crowd out the leaf in which this very code would be stored.
    IF beam > {{ BEAM }} THEN
        leaf := (ix.route_x(code, NULL, 1, g))[2];
        route := CASE WHEN leaf = ANY (route[2:]) THEN route ELSE route || leaf::integer END;
    END IF;
    {% if places.for_vectors %}
    -- A row that was placed by its vector may lie in any leaf whose radius takes in its code, or be a stray anywhere.
    IF g.spread IS NOT NULL AND depth IS NOT NULL THEN
        route := route || ARRAY(
            SELECT ix.cell_of(unnest(ix.cells_within_x(code, 0, g)))
            UNION SELECT c.cell FROM ix.codes_x AS c WHERE c.ring < 0 AND c.code = code
            EXCEPT SELECT unnest(route[2:]));
    END IF;
    {% endif %}
    RETURN route;
END
$$;

-- Ranked but in no order, the leaves that can hold a code within `radius`, strays aside. A caller who may not know the
-- centres gets every leaf, here and above, as if at distance 0.
CREATE OR REPLACE FUNCTION ix.cells_within_x(code varbit, radius integer, g ix.generations) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    bound {{ bit_count }} := radius;
    -- A code lies below one of its own nearest tops, and those are at most `radius` nearer to it than to the query.
    farthest {{ bit_count }} := coalesce(2 * radius + (
        SELECT ix.hamming(c.centre, code) FROM ix.nodes_x AS c WHERE c.parent = -1 AND g.top_choices > 0
        ORDER BY 1 OFFSET greatest(g.top_choices - 1, 0) LIMIT 1), g.n_bits);
    nodes bigint[] := ARRAY(
        SELECT ix.ranked(c.centre, code, c.cell) FROM ix.nodes_x AS c
        WHERE c.parent = -1 AND ix.hamming(c.centre, code) <= least(farthest, c.radius + bound));
BEGIN
    -- The other bounds follow from the triangle inequality.
    FOR level IN 2 .. g.levels LOOP
        nodes := ARRAY(SELECT near.ranked FROM (SELECT unnest(nodes)) AS above (node), LATERAL (
            SELECT ix.ranked(c.centre, code, c.cell) FROM ix.nodes_x AS c
            WHERE c.parent = ix.cell_of(above.node) AND c.extent >= (ix.distance_of(above.node) - radius)::smallint
              AND ix.hamming(c.centre, code) <= c.radius + bound
            OFFSET 0) AS near (ranked));
    END LOOP;
    IF cardinality(nodes) = 0 AND NOT ix.may_know_centres_x() THEN
        RETURN ARRAY(SELECT generate_series(0, g.cells - 1));
    ELSIF cardinality(nodes) = 0 THEN
        PERFORM ix.lost_cells() WHERE NOT EXISTS (SELECT FROM ix.nodes_x);
    END IF;
    RETURN nodes;
END
$$;

-- Exactly the `n` codes nearest to `code` within `radius`.
CREATE OR REPLACE FUNCTION ix.closest_in_cells_x(code varbit, n bigint, radius integer, g ix.generations) RETURNS ix.hit[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    probes bigint := ix.cells_to_hold(n);
    cells integer[];
    last_distance integer;
    leaves bigint[];
    bound {{ bit_count }};
BEGIN
    -- Any n codes bound the answer, and those of the nearest leaves do so closely.
    WHILE n <= {{ MAX_K }} AND probes < g.cells AND last_distance IS NULL AND ix.may_know_centres_x() LOOP
        cells := (ix.route_x(code, NULL, probes::integer, g))[2:];
        last_distance := (
            SELECT ix.hamming(c.code, code) FROM ix.codes_x AS c WHERE c.cell = ANY (cells) ORDER BY 1 OFFSET n - 1 LIMIT 1);
        probes := probes * 8;
    END LOOP;
    radius := least(radius, last_distance);
    bound := radius;
    leaves := ix.cells_within_x(code, radius, g);
    RETURN ARRAY(SELECT ROW(best.id, best.distance)::ix.hit FROM (
        SELECT h.id, h.distance FROM (
            SELECT near.id, near.distance FROM (SELECT unnest(leaves)) AS chosen (leaf), LATERAL (
                SELECT c.id, ix.hamming(c.code, code) AS distance FROM ix.codes_x AS c
                WHERE c.cell = ix.cell_of(chosen.leaf) AND ix.hamming(c.code, code) <= bound
                  -- A highest ring would cost more, in a test of every row, than the few rows that it spares.
                  AND c.ring >= greatest(0, ix.distance_of(chosen.leaf) - radius)::smallint
                OFFSET 0) AS near
            UNION ALL
            SELECT c.id, ix.hamming(c.code, code) FROM ix.codes_x AS c WHERE c.ring < 0 AND ix.hamming(c.code, code) <= bound
        ) AS h
        ORDER BY h.distance, {{ by_key("h.id") }} LIMIT n) AS best);
END
$$;
{% if index.learned %}

-- The best `n` rows by weighted distance, among those that a search for `depth` results reads. It reads on until it
-- has `needed` rows.
CREATE OR REPLACE FUNCTION ix.weigh_near_x(
    code varbit, weights varbit, n bigint, needed bigint, depth float8, probes integer, g ix.generations
) RETURNS ix.hit[] LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
{% include "search/weights.sql" %}
    route integer[] := ix.route_x(code, depth, probes, g);
    farthest {{ bit_count }};
    hits ix.hit[];
BEGIN
    LOOP
        farthest := route[1];
        hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::ix.hit FROM (
            SELECT c.id, ix.score(c.code, code, flipped_1, flipped_2, flipped_4) FROM ix.codes_x AS c
            WHERE c.cell = ANY (route[2:]) AND ix.hamming(c.code, code) <= farthest
            ORDER BY 2, {{ by_key("c.id") }} LIMIT n) AS best (id, score));
        EXIT WHEN cardinality(hits) >= needed OR farthest >= g.n_bits AND (cardinality(route) > g.cells OR probes >= g.cells);
        probes := least(g.cells, greatest(probes, cardinality(route) - 1)::bigint
            * CASE WHEN farthest < g.n_bits THEN 2 ELSE ix.widening(needed, cardinality(hits)) END);
        route := ix.route_x(code, NULL, probes, g);
    END LOOP;
    RETURN hits;
END
$$;
{% endif %}
