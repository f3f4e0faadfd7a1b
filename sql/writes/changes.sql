-- Works out what a write to the user's table means for our tables. Nothing here writes, so the trigger can catch any
-- error at no cost.

CREATE OR REPLACE FUNCTION ix.digest_of(value {{ value_type }}) RETURNS bigint LANGUAGE sql STABLE
RETURN ('x' || encode(substring(sha256({{ index.sent("value") }}) FOR 8), 'hex'))::bit(64)::bigint;

-- The value that this transaction has left in the row `key`, or `otherwise` if the owner cannot read the row.
CREATE OR REPLACE FUNCTION ix.latest_value(key {{ key }}, otherwise {{ value_type }}) RETURNS {{ value_type }}
{% if index.partitioned %}
-- A plan for this very key locks only its partition.
LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
{% else %}
LANGUAGE plpgsql AS $$
{% endif %}
DECLARE
    latest record;
BEGIN
    SELECT t.value INTO latest FROM ix.own_writes() AS t WHERE ix.same_row(t.id, key);
    RETURN CASE WHEN FOUND OR NOT row_security_active(ix.source_table()) THEN latest.value ELSE otherwise END;
EXCEPTION WHEN OTHERS THEN
    -- The table may have a new owner, or a policy that fails for want of the writer's search_path.
    RETURN otherwise;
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

-- `value` is NULL if the row `key` is gone. `is_latest` says that no later statement has changed the row again, as
-- one in another trigger may have; it is NULL for a row that is gone. `restoring` says that pg_restore may be loading it.
CREATE OR REPLACE FUNCTION ix.changes(key {{ key }}, value {{ value_type }}, is_latest boolean, restoring boolean)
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
            changes[1] := ROW(CASE (live[1]).slot WHEN 'a' THEN 'b' ELSE 'a' END, key, true, NULL, NULL);
        ELSIF missed_builds > 0 THEN
            -- This snapshot cannot tell which model either slot holds by now.
            RETURN ARRAY[ROW('a', key, true, NULL, NULL)::ix.change, ROW('b', key, true, NULL, NULL)::ix.change];
        END IF;
    END IF;

    FOREACH g IN ARRAY live LOOP
        IF restoring AND g.files IS DISTINCT FROM ix.files(g.slot) THEN
            CASE (CASE g.slot WHEN 'a' THEN ix.restored_a(key, value) ELSE ix.restored_b(key, value) END)
            WHEN true THEN
                CONTINUE;
            WHEN false THEN
                NULL;
            ELSE
                -- The codes may still be on their way, and their COPY would fail on one of ours.
                RAISE object_not_in_prerequisite_state USING MESSAGE = 'a restore loaded rows before their codes';
            END CASE;
        END IF;
        -- An ingest names the generations that it will encode for itself, in batches, before it commits.
        IF g.state = 'filling' OR NOT g.writes_at_once
            OR strpos(current_setting('dvcsh.batched', true), ' ' || g.generation || ' ') > 0
        THEN
            changes := changes || ROW(g.slot, key, true, NULL, NULL)::ix.change;
            CONTINUE;
        END IF;
        -- Reading the user's table is the exception, since under SERIALIZABLE it makes other writers fail.
        IF NOT coalesce(is_latest, NOT CASE g.slot WHEN 'a' THEN ix.touched_a(key) ELSE ix.touched_b(key) END) THEN
            value := ix.latest_value(key, value);
            is_latest := true;
        END IF;
        changes := changes || ix.encoded_row(key, value, g);
    END LOOP;
    RETURN changes;
END
$$;

CREATE OR REPLACE FUNCTION ix.apply(changes ix.change[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    change ix.change;
BEGIN
    FOREACH change IN ARRAY changes LOOP
        IF change.slot = 'a' THEN
            PERFORM ix.apply_a(change);
        ELSE
            PERFORM ix.apply_b(change);
        END IF;
    END LOOP;
    RETURN true;
END
$$;

CREATE OR REPLACE FUNCTION ix.truncated() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE ix.codes_a, ix.codes_b;
    -- A search reads these tables before it locks the user's, so truncating them could deadlock.
    DELETE FROM ix.pending_a;
    DELETE FROM ix.pending_b;
    DELETE FROM ix.lapses;
    UPDATE ix.generations AS g SET files = ix.files(g.slot) WHERE g.files IS NOT NULL;
END
$$;

-- Whether a subscription fills our tables. The index then mirrors the publisher's, and must not write them itself.
CREATE OR REPLACE FUNCTION ix.is_mirror() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_catalog.pg_subscription_rel AS r WHERE r.srrelid = {{ "generations" | own }});
END
$$;
