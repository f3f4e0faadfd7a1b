-- Nothing that happens to the index may fail a write. If the trigger cannot follow one, it queues the key, and if it
-- cannot do that either, it records a lapse. Its declarations name nothing of ours, since an error there escapes.
CREATE OR REPLACE FUNCTION ix.on_write() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    planned record;
    -- Writing inside an EXCEPTION block takes a subtransaction id, and one a row would slow the whole server down. So
    -- only a transaction's first write of each kind is made there, and this setting lists the kinds that worked.
    proven text := coalesce(current_setting('dvcsh.proven', true), '');
    kind text;
    reason text;
BEGIN
    BEGIN
        IF current_setting('session_replication_role') = 'replica' THEN
            IF ix.is_mirror() THEN
                RETURN NULL;
            END IF;
        END IF;
        kind := TG_NAME;
        IF TG_OP = 'TRUNCATE' THEN
            PERFORM ix.truncated();
            RETURN NULL;
        ELSIF TG_OP = 'DELETE' THEN
            SELECT ix.changes(ix.key_of(OLD), NULL, NULL, false) AS changes INTO planned;
        ELSE
            kind := kind || (ix.value_of(NEW) IS NULL);
            -- A row whose xmax is 0 has not been changed since. pg_dump's scripts turn row_security off.
            SELECT CASE WHEN TG_OP = 'UPDATE' AND NOT ix.same_key(ix.key_of(OLD), ix.key_of(NEW))
                    THEN ix.changes(ix.key_of(OLD), NULL, NULL, false) END
                || ix.changes(ix.key_of(NEW), ix.value_of(NEW), {{ "false" if source.virtual else "NEW.xmax = '0'" }},
                    TG_OP = 'INSERT' AND current_setting('row_security') = 'off') AS changes
            INTO planned;
        END IF;
        IF cardinality(planned.changes) = 0 THEN
            RETURN NULL;
        ELSIF strpos(proven, kind) = 0 THEN
            proven := set_config('dvcsh.proven', proven || kind, ix.apply(planned.changes));
            RETURN NULL;
        END IF;
    EXCEPTION WHEN OTHERS THEN
        reason := SQLERRM;
    END;
    IF reason IS NULL THEN
        RETURN CASE WHEN ix.apply(planned.changes) THEN NULL END;
    END IF;

    IF TG_OP <> 'TRUNCATE' AND reason <> 'a restore loaded rows before their codes' THEN
        BEGIN
            PERFORM ix.apply(ARRAY(
                SELECT ROW(slot, written.id, true, NULL, NULL)::ix.change
                FROM (SELECT ix.key_of(OLD) WHERE TG_OP <> 'INSERT' UNION SELECT ix.key_of(NEW) WHERE TG_OP <> 'DELETE')
                    AS written (id), unnest('{a, b}'::text[]) AS slot
                WHERE ix.key_fits(written.id)));
            RETURN NULL;
        EXCEPTION WHEN OTHERS THEN
            NULL;
        END;
    END IF;
    BEGIN
        -- The schema may have been renamed.
        EXECUTE (
            SELECT format('INSERT INTO %s.lapses (reason) VALUES ($1) ON CONFLICT DO NOTHING', p.pronamespace::regnamespace)
            FROM pg_trigger AS t JOIN pg_proc AS p ON p.oid = t.tgfoid WHERE t.tgrelid = TG_RELID AND t.tgname = TG_NAME
        ) USING reason;
    EXCEPTION WHEN OTHERS THEN
        RAISE WARNING 'index % could not follow a write to %: %', {{ name | literal }}, TG_TABLE_NAME, reason
            USING HINT = 'Its owner should look at its status.';
    END;
    RETURN NULL;
END
$$;
