-- All near pairs at once. Equal codes are collapsed first, so their number does not enter the join.

-- Masks such that two codes within `radius` agree under at least one. Cut into b blocks, such codes agree on some
-- b - radius of them. More blocks mean more masks, but fewer chance matches under each. Of all pairs of `codes`,
-- `share` are to be compared.
CREATE OR REPLACE FUNCTION ix.duplicate_masks(codes varbit[], radius integer, share float8) RETURNS varbit[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    n_bits integer := length(codes[1]);
    size float8 := cardinality(codes);
    sample varbit[] := ARRAY(SELECT codes[i] FROM generate_series(1, size::integer, greatest(1, (size / 3000)::integer)) AS i);
    masks varbit[];
    best varbit[] := ARRAY[codes[1] # codes[1]];
    -- Costs count comparisons. Hashing a code into a join and out again takes about eight.
    cost float8;
    least_cost float8 := share * size * size;
    mask_count float8 := 1;
BEGIN
    FOR agreeing IN 1 .. least(3, n_bits - radius) LOOP
        mask_count := mask_count * (radius + agreeing) / agreeing;
        EXIT WHEN mask_count * 8 * size > least_cost;
        -- Blocks are interleaved, so that a run of constant bits is shared out among them.
        WITH RECURSIVE blocks (number, mask) AS MATERIALIZED (
            SELECT b, (SELECT string_agg((i % (radius + agreeing) = b)::integer::text, '' ORDER BY i)::varbit
                       FROM generate_series(0, n_bits - 1) AS i)
            FROM generate_series(0, radius + agreeing - 1) AS b
        ), unions (last, members, mask) AS (
            SELECT b.number, 1, b.mask FROM blocks AS b
            UNION ALL
            SELECT b.number, u.members + 1, (u.mask | b.mask)::varbit
            FROM unions AS u JOIN blocks AS b ON b.number > u.last WHERE u.members < agreeing
        )
        SELECT array_agg(u.mask) INTO masks FROM unions AS u WHERE u.members = agreeing;
        SELECT mask_count * (8 * size + share * sum(b.members * (b.members - 1)) * (size / cardinality(sample)) ^ 2) INTO cost
        FROM (SELECT count(*) FROM unnest(sample) AS e (code) GROUP BY e.code & masks[1]) AS b (members);
        IF cost < least_cost THEN
            least_cost := cost;
            best := masks;
        END IF;
    END LOOP;
    RETURN best;
END
$$;

-- One row for each set of equal codes (`others` is NULL), and one for each two sets within `radius`. `first` and
-- `second` number the sets. With `keys_once`, every set in a pair has a row of its own and the pairs hold no keys, since
-- one large set can be near thousands of others. The rows of a set all have the same sides open to them, and
-- `either_way` says that a pair's rows could swap theirs.
CREATE OR REPLACE FUNCTION ix.near_sets(
    radius integer, keys_once boolean, filter jsonb, against jsonb, listed {{ key }}[], listed_against {{ key }}[]
) RETURNS TABLE (first integer, second integer, ids {{ key }}[], others {{ key }}[], distance integer, either_way boolean)
LANGUAGE plpgsql STABLE SET jit = off SET work_mem = '256MB' SET enable_mergejoin = off SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_variable
DECLARE
    bound {{ bit_count }} := radius;
    has_sides boolean := against IS NOT NULL OR listed_against IS NOT NULL;
    {% if not index.scope %}
    is_whole boolean := NOT has_sides AND filter IS NULL AND listed IS NULL;
    {% endif %}
BEGIN
    IF radius IS NULL OR radius < 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('radius must not be negative or NULL, got %s', radius);
    END IF;
    {% if index.learned %}
    PERFORM ix.require_codes(ix.current_generation());
    {% endif %}
    -- bit has no hash function, so codes are grouped and joined as bytea.
    RETURN QUERY
    WITH grouped AS (
        {% if index.scope %}
        SELECT (array_agg(c.code))[1] AS code, array_agg(c.id) AS ids, c.may_lead, c.may_follow, c.scope
        FROM ix.scoped_codes_to_pair(radius, filter, listed, against, listed_against) AS c
        GROUP BY varbit_send(c.code), c.may_lead, c.may_follow, c.scope
        {% else %}
        SELECT (array_agg(c.code))[1] AS code, array_agg(c.id) AS ids, true AS may_lead, true AS may_follow
        FROM ix.current_codes() AS c WHERE is_whole GROUP BY varbit_send(c.code)
        UNION ALL
        SELECT (array_agg(c.code))[1], array_agg(c.id), c.may_lead, c.may_follow
        FROM ix.codes_to_pair(radius, filter, listed, against, listed_against) AS c WHERE NOT is_whole
        GROUP BY varbit_send(c.code), c.may_lead, c.may_follow
        {% endif %}
    ), sets AS MATERIALIZED (
        SELECT (row_number() OVER ())::integer AS number, e.*, e.may_lead AND e.may_follow AS either_way FROM grouped AS e
    ), near AS (
        SELECT DISTINCT pair.first, pair.second, pair.distance
        FROM unnest((
            SELECT ix.duplicate_masks(array_agg(e.code), radius, avg(e.may_lead::integer)::float8 * avg(e.may_follow::integer)::float8)
            FROM sets AS e HAVING count(*) > 1 AND (radius > 0 OR has_sides)
        )) AS masks (mask), LATERAL (
            SELECT a.number AS first, b.number AS second, ix.hamming(a.code, b.code)::integer AS distance
            FROM sets AS a JOIN sets AS b ON varbit_send(a.code & masks.mask) = varbit_send(b.code & masks.mask){{ " AND a.scope = b.scope" if index.scope }}
            WHERE (NOT has_sides OR a.may_lead) AND (NOT has_sides OR b.may_follow)
              AND (a.number < b.number OR has_sides AND NOT (a.either_way AND b.either_way)) AND ix.hamming(a.code, b.code) <= bound
            OFFSET 0
        ) AS pair
    )
    SELECT e.number, e.number, e.ids, CASE WHEN false THEN e.ids END, 0, true FROM sets AS e WHERE cardinality(e.ids) > 1 AND e.either_way
    UNION ALL
    SELECT e.number, e.number, e.ids, NULL, 0, NULL FROM sets AS e
    WHERE keys_once AND (cardinality(e.ids) = 1 OR NOT e.either_way) AND e.number IN (SELECT unnest(ARRAY[near.first, near.second]) FROM near)
    UNION ALL
    SELECT near.first, near.second, NULL, NULL, near.distance, NULL FROM near WHERE keys_once
    UNION ALL
    SELECT near.first, near.second, a.ids, b.ids, near.distance, a.either_way AND b.either_way
    FROM near JOIN sets AS a ON a.number = near.first JOIN sets AS b ON b.number = near.second
    WHERE NOT keys_once;
END
$$;

-- Inlined, so pairs are produced only as they are fetched.
CREATE OR REPLACE FUNCTION ix.duplicates(
    radius integer, filter jsonb DEFAULT NULL, against jsonb DEFAULT NULL,
    ids {{ key }}[] DEFAULT '[-1:-1]={NULL}', against_ids {{ key }}[] DEFAULT '[-1:-1]={NULL}'
) RETURNS TABLE (id {{ key }}, other {{ key }}, distance integer) LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN pair.in_order THEN a.id ELSE b.id END, CASE WHEN pair.in_order THEN b.id ELSE a.id END, n.distance
    FROM ix.near_sets(radius, false, filter, against, ix.listed_ids(ids), ix.listed_ids(against_ids)) AS n,
        LATERAL (SELECT unnest(n.ids)) AS a (id),
        LATERAL (SELECT unnest(coalesce(n.others, n.ids))) AS b (id),
        LATERAL (SELECT NOT n.either_way OR ({{ by_key("a.id") }}) < ({{ by_key("b.id") }})) AS pair (in_order)
    WHERE n.others IS NOT NULL OR pair.in_order
$$;

-- The rows that chains of near pairs connect, by union-find.
CREATE OR REPLACE FUNCTION ix.linked_groups(radius integer, filter jsonb, against jsonb, listed {{ key }}[], listed_against {{ key }}[])
RETURNS SETOF {{ key }}[] LANGUAGE plpgsql STABLE SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    link record;
    parents integer[] := '{0}';
    -- Each set's members, beside the set's number.
    members ix.hit[] := '{}';
    member ix.hit;
    roots integer[] := '{0, 0}';
    node integer;
BEGIN
    FOR link IN SELECT n.* FROM ix.near_sets(radius, true, filter, against, listed, listed_against) AS n LOOP
        member.distance := link.first;
        FOREACH member.id IN ARRAY coalesce(link.ids, '{}') LOOP
            members := array_append(members, member);
        END LOOP;
        FOR side IN 1 .. 2 LOOP
            node := CASE side WHEN 1 THEN link.first ELSE link.second END;
            IF coalesce(parents[node], 0) = 0 THEN
                parents[node] := node;
            END IF;
            WHILE parents[node] <> node LOOP
                parents[node] := parents[parents[node]];
                node := parents[node];
            END LOOP;
            roots[side] := node;
        END LOOP;
        parents[greatest(roots[1], roots[2])] := least(roots[1], roots[2]);
    END LOOP;
    -- A parent has a lower number than its child, so one ascending pass reaches every root.
    FOR place IN 1 .. cardinality(parents) LOOP
        CONTINUE WHEN coalesce(parents[place], 0) = 0;
        parents[place] := parents[parents[place]];
    END LOOP;
    RETURN QUERY
        SELECT g.ids FROM (
            SELECT array_agg(h.id ORDER BY {{ by_key("h.id") }})
            FROM unnest(members) AS h GROUP BY parents[h.distance::integer]
        ) AS g (ids)
        ORDER BY {{ by_key("g.ids[1]") }};
END
$$;

-- In PL/pgSQL, an argument could not share the name `ids` with the result.
CREATE OR REPLACE FUNCTION ix.duplicate_groups(
    radius integer, filter jsonb DEFAULT NULL, against jsonb DEFAULT NULL,
    ids {{ key }}[] DEFAULT '[-1:-1]={NULL}', against_ids {{ key }}[] DEFAULT '[-1:-1]={NULL}'
) RETURNS TABLE (ids {{ key }}[]) LANGUAGE sql STABLE AS $$
    SELECT * FROM ix.linked_groups(radius, filter, against, ix.listed_ids(ids), ix.listed_ids(against_ids))
$$;

COMMENT ON FUNCTION ix.duplicates IS
    'Each pair of rows whose codes are within `radius`, once, the lower key first. With `against`, `other` is a row that it keeps.';
COMMENT ON FUNCTION ix.duplicate_groups IS 'The keys of each group of rows that pairs within `radius` connect.';
