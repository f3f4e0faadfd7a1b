-- What the trigger does about a write. It calls these inside an EXCEPTION block.

-- It is inlined. It returns a value because an assignment is quicker than PERFORM.
CREATE OR REPLACE FUNCTION ix.apply(change ix.change) RETURNS boolean LANGUAGE sql
RETURN CASE
    WHEN change.queued THEN CASE change.slot WHEN 'a' THEN ix.queue_a(change.id) ELSE ix.queue_b(change.id) END
    {% if index.copies %}
    WHEN change.code = B'' THEN CASE change.slot WHEN 'a' THEN ix.recopy_a(change) ELSE ix.recopy_b(change) END
    {% endif %}
    ELSE CASE change.slot WHEN 'a' THEN ix.store_a(change) ELSE ix.store_b(change) END END;

CREATE OR REPLACE FUNCTION ix.apply_all(changes ix.change[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    change ix.change;
    done boolean;
BEGIN
    FOREACH change IN ARRAY changes LOOP
        done := ix.apply(change);
    END LOOP;
    RETURN done;
END
$$;

-- What others have put on our tables that can refuse a row, each with the statement that removes it.
CREATE OR REPLACE FUNCTION ix.additions() RETURNS TABLE (relation name, remedy text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT c.relname, added.remedy FROM pg_catalog.pg_class AS c, LATERAL (
        SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', c.oid::regclass, k.conname) FROM pg_catalog.pg_constraint AS k
        WHERE k.conrelid = c.oid AND k.contype IN ('c', 'f', 'u', 'x')
        UNION ALL
        SELECT format('DROP INDEX %s', i.indexrelid::regclass) FROM pg_catalog.pg_index AS i
        WHERE i.indrelid = c.oid AND (i.indisunique OR i.indexprs IS NOT NULL)
          AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint AS k WHERE k.conrelid = c.oid AND k.conindid = i.indexrelid)
        UNION ALL
        SELECT format('DROP TRIGGER %I ON %s', t.tgname, c.oid::regclass) FROM pg_catalog.pg_trigger AS t
        WHERE t.tgrelid = c.oid AND NOT t.tgisinternal AND t.tgname <> 'on_truncate'
        UNION ALL
        SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', k.conrelid::regclass, k.conname)
        FROM pg_catalog.pg_trigger AS t JOIN pg_catalog.pg_constraint AS k ON k.oid = t.tgconstraint
        WHERE t.tgrelid = c.oid AND k.confrelid = c.oid
        UNION ALL
        SELECT format('DROP RULE %I ON %s', r.rulename, c.oid::regclass) FROM pg_catalog.pg_rewrite AS r WHERE r.ev_class = c.oid
        UNION ALL
        SELECT format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', c.oid::regclass) WHERE c.relforcerowsecurity
    ) AS added (remedy)
    WHERE c.relnamespace = {{ name | quoted | literal }}::regnamespace AND c.relname = ANY ('{codes_a, codes_b, pending_a, pending_b}');
END
$$;

-- A number that any DDL in this transaction raises. It is inlined.
CREATE OR REPLACE FUNCTION ix.ddl_count() RETURNS bigint LANGUAGE sql
RETURN pg_stat_get_xact_tuples_inserted('pg_catalog.pg_depend'::regclass)
    + pg_stat_get_xact_tuples_deleted('pg_catalog.pg_depend'::regclass)
    + pg_stat_get_xact_tuples_updated('pg_catalog.pg_class'::regclass)
    + pg_stat_get_xact_tuples_updated('pg_catalog.pg_attribute'::regclass)
    + pg_stat_get_xact_tuples_updated('pg_catalog.pg_proc'::regclass)
    + pg_stat_get_xact_tuples_updated('pg_catalog.pg_namespace'::regclass);

-- Whether a change like this one, which has just worked, could fail for another row.
CREATE OR REPLACE FUNCTION ix.may_be_refused(change ix.change) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM ix.additions() AS a WHERE a.relation LIKE 'pending%' OR NOT change.queued)
        OR false IN (
            SELECT has_table_privilege(queue, needed)
            FROM unnest(ARRAY[{{ "pending_a" | own }}, {{ "pending_b" | own }}]) AS queue, unnest('{INSERT, UPDATE, DELETE}'::text[]) AS needed);
END
$$;

-- Makes the change and returns NULL, or returns it for the trigger to make outside its EXCEPTION block. A write inside
-- one takes a subtransaction id, and one a row would slow the whole server down. So a transaction's changes of one
-- kind are made here only until four have worked, and again after any DDL.
CREATE OR REPLACE FUNCTION ix.attempt(change ix.change) RETURNS ix.change[] LANGUAGE plpgsql AS $$
DECLARE
    -- A setting of this name counts the transaction's successes as '+', '++' and '+++'. From the fourth on, it holds
    -- what ddl_count() was at the time.
    kind text := 'dvcsh.{{ trigger }}_' || change.slot || CASE WHEN change.queued THEN 'q' WHEN change.code IS NULL THEN 'd'
        {%- if index.copies %} WHEN change.code = B'' THEN 'r'{% endif %} ELSE 'c' END;
    successes text := current_setting(kind, true);
BEGIN
    IF successes IS NULL OR successes IN ('', '+', '++') THEN
        successes := set_config(kind, concat(successes, '+'), ix.apply(change));
    -- A key that is long only in its binary form may still be too long for our indexes.
    ELSIF successes = ix.ddl_count()::text AND pg_column_size(change.id) < 2000 THEN
        RETURN ARRAY[change];
    -- This tries the very function that the trigger will call.
    ELSIF ix.apply_all(ARRAY[change]) AND NOT ix.may_be_refused(change) THEN
        successes := set_config(kind, ix.ddl_count()::text, true);
    END IF;
    RETURN NULL;
END
$$;

CREATE OR REPLACE FUNCTION ix.attempt_all(changes ix.change[]) RETURNS ix.change[] LANGUAGE plpgsql AS $$
DECLARE
    change ix.change;
    unwritten ix.change[];
BEGIN
    FOREACH change IN ARRAY changes LOOP
        unwritten := unwritten || ix.attempt(change);
    END LOOP;
    RETURN unwritten;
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

-- Whoever may execute on_write can make triggers with it, also on a table of their own. This is inlined.
CREATE OR REPLACE FUNCTION ix.is_own_trigger(fired_on oid, fired name, operation text) RETURNS boolean LANGUAGE sql STABLE
RETURN fired = '{{ trigger }}_' || lower(operation COLLATE "C") AND (fired_on = ix.source_table()
    {%- if index.partitioned %} OR (
    operation <> 'TRUNCATE' AND pg_partition_root(fired_on) = pg_partition_root(ix.source_table())) IS TRUE{% endif %});

-- The one generation that writers keep in step, or NULL if there is none or a second. IMMUTABLE has this worked out only
-- as a caller is planned, which it is again when one of the tables `renewed_by` changes. So it may be out of date.
CREATE OR REPLACE FUNCTION ix.only_generation(renewed_by regclass[]) RETURNS ix.generations LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (
        SELECT g FROM ix.generations AS g WHERE g.state IN ('ready', 'current')
        AND NOT EXISTS (SELECT FROM ix.generations AS other WHERE other.slot <> g.slot AND other.state <> 'retired'));
END
$$;

-- Deals with one firing of a trigger, and returns what `attempt` returns. The new row is stored at `place`, and its
-- `xmax` is 0 unless it has been changed or locked since.
CREATE OR REPLACE FUNCTION ix.follow(
    operation text, old_row {{ source.table }}, new_row {{ source.table }}, xmax xid, place tid
) RETURNS ix.change[] LANGUAGE plpgsql AS $$
{% set only %}ix.only_generation(ARRAY[{{ "generations" | own }}, {{ "codes_a" | own }}, {{ "codes_b" | own }}]){% endset %}
{% set is_latest = "false" if source.virtual else "xmax = '0'" %}
DECLARE
    changes ix.change[];
BEGIN
    {% if not index.copies %}
    -- Most writes concern one key and one generation. That is still the only one if no build has begun since.
    IF ({{ only }}).builds = pg_sequence_last_value({{ "builds" | own }})
        AND current_setting('session_replication_role') = 'origin' AND current_setting('row_security') = 'on'
        AND (operation = 'INSERT' OR pg_index_has_property(({{ only }}).key_index, 'index_scan'))
    THEN
        IF operation = 'DELETE' THEN
            RETURN CASE WHEN ix.key_fits(ix.key_of(old_row)) THEN ix.attempt(ix.change_for(
                ix.key_of(old_row), NULL, NULL, false, {{ only }})) END;
        ELSIF operation = 'INSERT' OR ix.same_key(ix.key_of(old_row), ix.key_of(new_row)) AND operation = 'UPDATE' THEN
            RETURN CASE WHEN ix.key_fits(ix.key_of(new_row)) THEN ix.attempt(ix.change_for(
                ix.key_of(new_row), ix.value_of(new_row), place, {{ is_latest }}, {{ only }})) END;
        END IF;
    END IF;

    {% endif %}
    IF current_setting('session_replication_role') = 'replica' AND ix.is_mirror() THEN
        RETURN NULL;
    ELSIF operation = 'TRUNCATE' THEN
        PERFORM ix.truncated();
        RETURN NULL;
    END IF;
    -- Without a unique key, the code that this write removes or replaces may be another row's.
    IF operation <> 'INSERT' AND EXISTS (
        SELECT FROM ix.generations AS g WHERE g.state <> 'retired' AND pg_index_has_property(g.key_index, 'index_scan') IS NULL)
    THEN
        INSERT INTO ix.lapses (reason) SELECT 'the key was not unique' WHERE ix.key_index() IS NULL ON CONFLICT DO NOTHING;
    END IF;
    IF operation = 'DELETE' OR operation = 'UPDATE' AND NOT ix.same_key(ix.key_of(old_row), ix.key_of(new_row)) THEN
        changes := ix.changes(ix.key_of(old_row), NULL, NULL, false, false);
    END IF;
    IF operation <> 'DELETE' THEN
        -- pg_dump's scripts turn row_security off.
        changes := changes || ix.changes(ix.key_of(new_row), ix.value_of(new_row), place, {{ is_latest }},
            operation = 'INSERT' AND current_setting('row_security') = 'off'
            {%- if index.copies %}, ix.copies_of(new_row), operation = 'UPDATE' AND record_image_eq(
                ROW(ix.key_of(old_row), ix.value_of(old_row)), ROW(ix.key_of(new_row), ix.value_of(new_row))){% endif %});
    END IF;
    RETURN ix.attempt_all(changes);
END
$$;

-- For a write that could not be followed. A sync makes up for it.
CREATE OR REPLACE FUNCTION ix.queue_keys(operation text, old_row {{ source.table }}, new_row {{ source.table }})
RETURNS ix.change[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ix.attempt_all(ARRAY(
        SELECT ROW(slot, written.id, true, NULL, NULL{{ no_copies }})::ix.change
        FROM (SELECT ix.key_of(old_row) WHERE operation <> 'INSERT' UNION SELECT ix.key_of(new_row) WHERE operation <> 'DELETE')
            AS written (id), unnest('{a, b}'::text[]) AS slot
        WHERE ix.key_fits(written.id)));
END
$$;
