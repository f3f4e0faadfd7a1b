-- Works out what a write to the user's table means for our tables. Nothing here writes, so the trigger can catch any
-- error at no cost.

CREATE OR REPLACE FUNCTION ix.digest_of(value {{ value_type }}) RETURNS bigint LANGUAGE sql STABLE
RETURN ('x' || encode(substring(sha256({{ index.sent("value") }}) FOR 8), 'hex'))::bit(64)::bigint;

CREATE OR REPLACE FUNCTION ix.row_at(place tid) RETURNS TABLE (id {{ key }}, value {{ value_type }}) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT {{ index.key_in(source, "t") }}, t.{{ source.value | ident }} FROM {{ source.table }} AS t WHERE t.ctid = $1;
END;

CREATE OR REPLACE FUNCTION ix.touched(key {{ key }}, g ix.generations) RETURNS boolean LANGUAGE sql
RETURN CASE g.slot WHEN 'a' THEN ix.touched_a(key) ELSE ix.touched_b(key) END;

-- The value that this transaction has left in the row `key`, which it once stored at `place`. `known` is false if the
-- owner cannot read the row.
CREATE OR REPLACE FUNCTION ix.latest_value(key {{ key }}, place tid, OUT known boolean, OUT value {{ value_type }})
{% if index.partitioned %}
-- A plan for this very key locks only its partition.
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_custom_plan AS $$
{% else %}
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
{% endif %}
BEGIN
    -- Under SERIALIZABLE, a look-up by key can make other writers fail, and one by place cannot.
    IF place IS NOT NULL THEN
        SELECT true, t.value INTO known, value FROM ix.row_at(place) AS t{% if index.partitioned %} WHERE ix.same_row(t.id, key){% endif %};
    END IF;
    IF known IS NULL THEN
        SELECT t.value INTO value FROM ix.own_writes() AS t WHERE ix.same_row(t.id, key);
        known := FOUND OR NOT row_security_active(ix.source_table());
    END IF;
EXCEPTION WHEN OTHERS THEN
    -- The table may have a new owner, or a policy that fails for want of the writer's search_path.
    known := false;
END
$$;

-- The change that gives the row `key` its code in generation `g`. A value that is NULL or unusable gets none.
CREATE OR REPLACE FUNCTION ix.encoded_row(key {{ key }}, value {{ value_type }}, g ix.generations) RETURNS ix.change
{% if not index.learned %}
LANGUAGE sql
RETURN CASE WHEN NOT ix.is_usable(value, g.n_bits) THEN ROW(g.slot, key, false, NULL, NULL{{ no_copies }})::ix.change
    ELSE ROW(g.slot, key, false, ix.bits_of(value),
        CASE g.slot WHEN 'a' THEN ix.place_a(ix.bits_of(value), g) ELSE ix.place_b(ix.bits_of(value), g) END{{ no_copies }})::ix.change END;
{% elif pgvector %}
LANGUAGE plpgsql AS $$
DECLARE
    code varbit;
BEGIN
    IF value IS NULL THEN
        RETURN ROW(g.slot, key, false, NULL, NULL{{ no_copies }})::ix.change;
    ELSIF g.slot = 'a' THEN
        code := ix.encode_a(value::ix.floats, false, g);
        RETURN ROW('a', key, false, code, ix.place_a(code, {% if places.for_vectors %}value::ix.floats, {% endif %}g){{ no_copies }})::ix.change;
    END IF;
    code := ix.encode_b(value::ix.floats, false, g);
    RETURN ROW('b', key, false, code, ix.place_b(code, {% if places.for_vectors %}value::ix.floats, {% endif %}g){{ no_copies }})::ix.change;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    -- Python can encode a usable row on which pgvector overflows.
    RETURN ROW(g.slot, key, ix.is_usable(value, g.dimensions), NULL, NULL{{ no_copies }})::ix.change;
END
$$;
{% else %}
LANGUAGE sql RETURN ROW(g.slot, key, true, NULL, NULL{{ no_copies }})::ix.change;
{% endif %}

-- The same for a row that a later statement may have changed again, as one in another trigger can. It was stored at
-- `place` with `value`. Both are NULL if it was deleted.
CREATE OR REPLACE FUNCTION ix.reread_row(key {{ key }}, value {{ value_type }}, place tid, g ix.generations) RETURNS ix.change
LANGUAGE plpgsql AS $$
DECLARE
    latest record;
BEGIN
    latest := ix.latest_value(key, place);
    IF latest.known THEN
        value := latest.value;
    ELSIF place IS NOT NULL{% if not source.virtual %} AND ix.touched(key, g){% endif %} THEN
        RETURN ROW(g.slot, key, true, NULL, NULL{{ no_copies }})::ix.change;
    END IF;
    RETURN ix.encoded_row(key, value, g);
END
$$;

-- What a write to the row `key` means for generation `g`. `is_latest` says that no later statement has changed the row.
-- This is inlined, so where `g` is a constant only the branch for it is left.
CREATE OR REPLACE FUNCTION ix.change_for(key {{ key }}, value {{ value_type }}, place tid, is_latest boolean, g ix.generations)
RETURNS ix.change LANGUAGE sql
RETURN CASE
    -- An ingest names the generations that it will encode for itself, in batches, before it commits.
    WHEN g.state = 'filling' OR NOT g.writes_at_once OR strpos(current_setting('dvcsh.batched', true), ' ' || g.generation::text || ' ') > 0
        THEN ROW(g.slot, key, true, NULL, NULL{{ no_copies }})::ix.change
    -- A deleted row may be back. That matters only if we have followed its return already.
    WHEN is_latest OR place IS NULL AND NOT ix.touched(key, g) THEN ix.encoded_row(key, value, g)
    ELSE ix.reread_row(key, value, place, g) END;

-- The changes for every generation. `restoring` says that pg_restore may be loading the row.
CREATE OR REPLACE FUNCTION ix.changes(key {{ key }}, value {{ value_type }}, place tid, is_latest boolean, restoring boolean
    {%- if index.copies %}, written ix.copies DEFAULT NULL, keeps_code boolean DEFAULT false{% endif %})
RETURNS ix.change[] LANGUAGE plpgsql AS $$
DECLARE
    live ix.generations[];
    g ix.generations;
    missed_builds bigint := 0;
    changes ix.change[] := '{}';
BEGIN
    IF NOT ix.key_fits(key) THEN
        RETURN changes;
    END IF;
    live := ARRAY(SELECT each FROM ix.generations AS each WHERE each.state <> 'retired');
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        missed_builds := (SELECT b.last_value FROM ix.builds AS b) - coalesce((live[1]).builds, 0);
        IF missed_builds = 1 AND cardinality(live) = 1 AND (live[1]).state = 'current' THEN
            changes[1] := ROW(CASE (live[1]).slot WHEN 'a' THEN 'b' ELSE 'a' END, key, true, NULL, NULL{{ no_copies }});
        ELSIF missed_builds > 0 THEN
            -- This snapshot cannot tell which model either slot holds by now.
            RETURN ARRAY[ROW('a', key, true, NULL, NULL{{ no_copies }})::ix.change, ROW('b', key, true, NULL, NULL{{ no_copies }})::ix.change];
        END IF;
    END IF;

    FOREACH g IN ARRAY live LOOP
        IF restoring AND g.files IS DISTINCT FROM ix.files(g.slot) THEN
            CONTINUE WHEN CASE g.slot WHEN 'a' THEN ix.restored_a(key, value, g) ELSE ix.restored_b(key, value, g) END;
        END IF;
        {% if index.copies %}
        changes := changes || ix.change_with_copies(key, value, place, is_latest, g, written, keeps_code);
        {% else %}
        changes := changes || ix.change_for(key, value, place, is_latest, g);
        {% endif %}
    END LOOP;
    RETURN changes;
END
$$;
