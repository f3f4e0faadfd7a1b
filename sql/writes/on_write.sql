-- Nothing that happens to the index may fail a write. If the trigger can neither follow one nor queue its key, it
-- records a lapse. Its declarations name nothing of ours, since an error there escapes. It is short, since a session
-- compiles it anew for each partition.
CREATE OR REPLACE FUNCTION ix.on_write() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    -- The changes that are still to be made. A record wraps them, as its field f1, so that no type of ours is named here.
    unwritten record;
BEGIN
    BEGIN
        -- After a rename, whoever makes a schema of the old name must not have their functions called with our rights.
        PERFORM FROM pg_trigger AS t
        WHERE t.tgrelid = TG_RELID AND t.tgname = TG_NAME AND t.tgfoid = {{ "on_write" | own("regproc") }};
        IF NOT FOUND THEN
            RAISE 'the schema of the index was renamed';
        ELSIF NOT ix.is_own_trigger(TG_RELID, TG_NAME, TG_OP) THEN
            RETURN NULL;
        END IF;
        unwritten := ROW(ix.follow(TG_OP, OLD, NEW, NEW.xmax, NEW.ctid));
    EXCEPTION WHEN OTHERS OR assert_failure THEN
        BEGIN
            IF NOT FOUND OR TG_OP = 'TRUNCATE' THEN
                RAISE;
            END IF;
            unwritten := ROW(ix.queue_keys(TG_OP, OLD, NEW));
        EXCEPTION WHEN OTHERS OR assert_failure THEN
            BEGIN
                EXECUTE (
                    SELECT format('INSERT INTO %s.lapses (reason) VALUES ($1) ON CONFLICT DO NOTHING', p.pronamespace::regnamespace)
                    FROM pg_trigger AS t JOIN pg_proc AS p ON p.oid = t.tgfoid WHERE t.tgrelid = TG_RELID AND t.tgname = TG_NAME
                ) USING SQLERRM;
            EXCEPTION WHEN OTHERS OR assert_failure THEN
                IF current_setting('dvcsh.{{ trigger }}_warned', true) IS DISTINCT FROM 'on' THEN
                    PERFORM set_config('dvcsh.{{ trigger }}_warned', 'on', true);
                    RAISE WARNING 'index % could not follow a write to %: %', {{ name | literal }}, TG_TABLE_NAME, SQLERRM
                        USING HINT = 'Its owner should look at its status.';
                END IF;
            END;
            RETURN NULL;
        END;
    END;
    IF unwritten.f1 IS NOT NULL THEN
        RETURN CASE WHEN ix.apply_all(unwritten.f1) THEN NULL END;
    END IF;
    RETURN NULL;
END
$$;
