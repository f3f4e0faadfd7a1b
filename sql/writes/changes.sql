-- Works out what a write to the user's table means for our tables. Nothing here writes, so the trigger can catch any
-- error at no cost.

CREATE OR REPLACE FUNCTION ix.digest_of(value {{ value_type }}) RETURNS bigint LANGUAGE sql STABLE
RETURN ('x' || encode(substring(sha256({{ index.sent("value") }}) FOR 8), 'hex'))::bit(64)::bigint;

CREATE OR REPLACE FUNCTION ix.row_at(place tid) RETURNS TABLE (id {{ key }}, value {{ value_type }}) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT {{ index.key_in(source, "t") }}, t.{{ source.value | ident }} FROM {{ source.table }} AS t WHERE t.ctid = $1;
END;

-- The value that this transaction has left in the row `key`, which it once stored at `place`. `known` is false if the
-- owner cannot read the row.
CREATE OR REPLACE FUNCTION ix.latest_value(key {{ key }}, place tid, OUT known boolean, OUT value {{ value_type }})
{% if index.partitioned %}
-- A plan for this very key locks only its partition.
LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
{% else %}
LANGUAGE plpgsql AS $$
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
LANGUAGE plpgsql AS $$
DECLARE
    change ix.change := ROW(g.slot, key, false, NULL, NULL);
BEGIN
    {% if not index.learned %}
    IF ix.is_usable(value, g.n_bits) THEN
        change.code := ix.bits_of(value);
    END IF;
    {% elif pgvector %}
    BEGIN
        change.code := CASE g.slot
            WHEN 'a' THEN ix.encode_a(value::ix.floats, false, g) ELSE ix.encode_b(value::ix.floats, false, g) END;
    EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
        -- Python can encode a usable row on which pgvector overflows.
        change.queued := ix.is_usable(value, g.dimensions);
    END;
    {% else %}
    change.queued := true;
    {% endif %}
    IF change.code IS NOT NULL THEN
        change.place := CASE g.slot WHEN 'a' THEN ix.place_a(change.code, g) ELSE ix.place_b(change.code, g) END;
    END IF;
    RETURN change;
END
$$;

-- The row `key` was stored at `place` with `value`. Both are NULL if it is gone. `is_latest` says that no later statement
-- has changed it again, as one in another trigger may have. `restoring` says that pg_restore may be loading it.
CREATE OR REPLACE FUNCTION ix.changes(key {{ key }}, value {{ value_type }}, place tid, is_latest boolean, restoring boolean)
RETURNS ix.change[] LANGUAGE plpgsql AS $$
DECLARE
    live ix.generations[];
    g ix.generations;
    missed_builds bigint := 0;
    latest record;
    changes ix.change[] := '{}';
BEGIN
    IF NOT ix.key_fits(key) THEN
        RETURN changes;
    END IF;
    live := ARRAY(SELECT each FROM ix.generations AS each WHERE each.state <> 'retired');
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        missed_builds := (SELECT b.last_value FROM ix.builds AS b) - coalesce((live[1]).builds, 0);
        IF missed_builds = 1 AND cardinality(live) = 1 AND (live[1]).state = 'current' THEN
            changes[1] := ROW(CASE (live[1]).slot WHEN 'a' THEN 'b' ELSE 'a' END, key, true, NULL, NULL);
        ELSIF missed_builds > 0 THEN
            -- This snapshot cannot tell which model either slot holds by now.
            RETURN ARRAY[ROW('a', key, true, NULL, NULL)::ix.change, ROW('b', key, true, NULL, NULL)::ix.change];
        END IF;
    END IF;

    FOREACH g IN ARRAY live LOOP
        IF restoring AND g.files IS DISTINCT FROM ix.files(g.slot) THEN
            CONTINUE WHEN CASE g.slot WHEN 'a' THEN ix.restored_a(key, value, g) ELSE ix.restored_b(key, value, g) END;
        END IF;
        -- An ingest names the generations that it will encode for itself, in batches, before it commits.
        IF g.state = 'filling' OR NOT g.writes_at_once
            OR strpos(current_setting('dvcsh.batched', true), ' ' || g.generation || ' ') > 0
        THEN
            changes := changes || ROW(g.slot, key, true, NULL, NULL)::ix.change;
            CONTINUE;
        END IF;
        -- A deleted row may be back. That matters only if we have followed its return already.
        IF NOT is_latest AND (place IS NOT NULL OR CASE g.slot WHEN 'a' THEN ix.touched_a(key) ELSE ix.touched_b(key) END) THEN
            latest := ix.latest_value(key, place);
            IF latest.known THEN
                value := latest.value;
                is_latest := true;
            ELSIF place IS NOT NULL{% if not source.virtual %} AND (CASE g.slot WHEN 'a' THEN ix.touched_a(key) ELSE ix.touched_b(key) END){% endif %} THEN
                changes := changes || ROW(g.slot, key, true, NULL, NULL)::ix.change;
                CONTINUE;
            END IF;
        END IF;
        changes := changes || ix.encoded_row(key, value, g);
    END LOOP;
    RETURN changes;
END
$$;
