-- Emptying a slot's table by hand is a lapse too, if the slot is in use.
CREATE OR REPLACE FUNCTION ix.on_truncate() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        'INSERT INTO %1$I.lapses (reason) SELECT $1 FROM %1$I.generations WHERE slot = $2 AND state IN (''ready'', ''current'') '
        'ON CONFLICT DO NOTHING', TG_TABLE_SCHEMA)
    USING format('table %s was truncated', TG_TABLE_NAME), right(TG_TABLE_NAME, 1);
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    -- The index is damaged, and its status says so.
    RETURN NULL;
END
$$;

{% for table in ("codes_a", "codes_b", "pending_a", "pending_b", "units_a", "units_b", "centres_a", "centres_b") %}
CREATE OR REPLACE TRIGGER on_truncate AFTER TRUNCATE ON {{ schema }}.{{ table }} EXECUTE FUNCTION ix.on_truncate();
{% endfor %}
