-- CREATE SCHEMA IF NOT EXISTS would demand the right to create a schema, even where there is one.
DO $$
DECLARE
    holder text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace AS n WHERE n.nspname = {{ name | literal }}) THEN
        CREATE SCHEMA {{ schema }};
        -- Default privileges may have opened it.
        FOR holder IN
            SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
            FROM pg_catalog.pg_namespace AS n, aclexplode(n.nspacl) AS a
            WHERE n.nspname = {{ name | literal }} AND a.grantee <> n.nspowner
        LOOP
            EXECUTE format('REVOKE ALL ON SCHEMA %I FROM %s', {{ name | literal }}, holder);
        END LOOP;
    END IF;
END
$$;
