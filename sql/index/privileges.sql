-- Closes everything of ours, whatever default privileges have opened, and then opens search to the roles that have it.
DO $$
DECLARE
    owner regrole := (SELECT p.proowner FROM pg_catalog.pg_proc AS p WHERE p.oid = {{ "checked_code" | own("regproc") }});
    searchers text := {{ searchers | map("ident") | join(", ") | literal }};
    object record;
BEGIN
    FOR object IN
        SELECT CASE WHEN o.kind IN ('VIEW', 'FOREIGN TABLE') THEN 'TABLE' ELSE o.kind END AS kind, o.name, o.for_search, (
            SELECT string_agg(DISTINCT a.grantee::regrole::text, ', ') FROM aclexplode(o.acl) AS a
            WHERE a.grantee NOT IN (0, owner)) AS holders
        FROM (
            {% include "index/objects.sql" %}
        ) AS o
    LOOP
        EXECUTE format('REVOKE ALL ON %s %s FROM %s CASCADE', object.kind, object.name, concat_ws(', ', 'PUBLIC', object.holders));
        {% if index.copies %}
        -- A searcher reads the copied columns only through the views of copy_views.sql.
        IF object.name IN ({{ "codes_a" | own }}::text, {{ "codes_b" | own }}::text) THEN
            EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', object.name, concat_ws(', ', 'PUBLIC', (
                SELECT string_agg(DISTINCT a.grantee::regrole::text, ', ') FROM pg_catalog.pg_attribute AS c, aclexplode(c.attacl) AS a
                WHERE c.attrelid = object.name::regclass AND a.grantee NOT IN (0, owner))));
            CONTINUE WHEN searchers = '';
            EXECUTE format('GRANT SELECT (%s) ON %s TO %s', (
                SELECT string_agg(quote_ident(c.attname), ', ') FROM pg_catalog.pg_attribute AS c
                WHERE c.attrelid = object.name::regclass AND c.attnum > 0 AND NOT c.attisdropped
                  AND c.attname <> ALL ('{{ index.copy_columns | array }}')), object.name, searchers);
            CONTINUE;
        END IF;
        {% endif %}
        IF object.for_search AND searchers <> '' THEN
            EXECUTE format('GRANT %s ON %s %s TO %s',
                CASE object.kind WHEN 'TABLE' THEN 'SELECT' WHEN 'FUNCTION' THEN 'EXECUTE' ELSE 'USAGE' END,
                object.kind, object.name, searchers);
        END IF;
    END LOOP;
    {% if index.partitioned %}
    -- A new partition copies the triggers, for which the table's owner needs this, whoever that will be.
    GRANT EXECUTE ON FUNCTION ix.on_write TO PUBLIC;
    {% endif %}
END
$$;
