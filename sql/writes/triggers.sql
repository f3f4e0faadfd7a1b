{% set old, new = source.watched("OLD"), source.watched("NEW") %}
-- Row triggers, since statement triggers miss logical replication and writes made straight to a partition. The
-- conditions of the first two always hold. They name the columns so that dropping one with CASCADE takes the triggers
-- with it.
CREATE OR REPLACE TRIGGER {{ trigger }}_insert AFTER INSERT ON {{ source.table }}
FOR EACH ROW WHEN (num_nonnulls({{ new }}) > 0) EXECUTE FUNCTION ix.on_write();

CREATE OR REPLACE TRIGGER {{ trigger }}_delete AFTER DELETE ON {{ source.table }}
FOR EACH ROW WHEN (num_nonnulls({{ old }}) > 0) EXECUTE FUNCTION ix.on_write();

-- UPDATE OF would miss a column that a BEFORE trigger sets.
CREATE OR REPLACE TRIGGER {{ trigger }}_update AFTER UPDATE ON {{ source.table }}
FOR EACH ROW WHEN (record_image_ne(ROW({{ old }}), ROW({{ new }}))) EXECUTE FUNCTION ix.on_write();

CREATE OR REPLACE TRIGGER {{ trigger }}_truncate AFTER TRUNCATE ON {{ source.table }}
FOR EACH STATEMENT EXECUTE FUNCTION ix.on_write();

-- Only the table's owner can make triggers fire for logical replication too.
DO $$
BEGIN
    IF pg_has_role((SELECT c.relowner FROM pg_catalog.pg_class AS c WHERE c.oid = ix.source_table()), 'USAGE') THEN
        ALTER TABLE {{ source.table }}
            ENABLE ALWAYS TRIGGER {{ trigger }}_insert,
            ENABLE ALWAYS TRIGGER {{ trigger }}_delete,
            ENABLE ALWAYS TRIGGER {{ trigger }}_update,
            ENABLE ALWAYS TRIGGER {{ trigger }}_truncate;
    END IF;
END
$$;
