-- The dvcsh_pg index {{ schema }}. It starts untrained, and scans the table until "dvcsh index rebuild" has run.
{% if if_not_exists %}
DO $index$
DECLARE
    difference text;
    asked jsonb := jsonb_build_array({{ index.include | map("literal") | join(", ") }});
    included jsonb;
BEGIN
-- The lock that a build takes. Of several sessions, one makes the index, and the others then find it.
PERFORM pg_advisory_xact_lock(hashtextextended('dvcsh_pg build ' || {{ name | literal }}, 0));
IF EXISTS (
    SELECT FROM pg_catalog.pg_proc AS p JOIN pg_catalog.pg_namespace AS n ON n.oid = p.pronamespace
    WHERE n.nspname = {{ name | literal }} AND p.proname = 'checked_code'
) THEN
    included := coalesce(ix.definition() -> 'include', '[]');
    difference := CASE
        WHEN ix.source_table() <> {{ source.described.sql | literal }}::regclass THEN 'table'
        WHEN ix.columns_of('value_of') <> ARRAY[{{ source.value | literal }}::name] THEN 'column'
        WHEN ix.definition() ->> 'labels' IS DISTINCT FROM {{ source.labels | literal if source.labels else "NULL" }} THEN 'label column'
        WHEN coalesce(ix.definition() -> 'label_path', '[]') <> to_jsonb(ARRAY[{{ index.label_path | map("literal") | join(", ") }}]::text[])
            THEN 'label column'
        WHEN ix.definition() -> 'pairs' IS DISTINCT FROM {{ "jsonb_build_array(%s)" % (index.pairs | map("literal") | join(", ")) if index.pairs else "NULL" }} THEN 'relation of pairs'
        WHEN ix.definition() ->> 'scope' IS DISTINCT FROM {{ index.scope | literal if index.scope else "NULL" }} THEN 'scope'
        WHEN NOT (included @> asked AND included <@ asked) THEN 'set of included columns'
        WHEN ix.definition() ->> 'metric' <> {{ index.metric | literal }} THEN 'metric'
    END;
    IF difference IS NOT NULL THEN
        RAISE duplicate_schema USING MESSAGE = format('index %I exists with another %s', {{ name | literal }}, difference),
            HINT = 'Drop it, or choose another name.';
    END IF;
    RETURN;
END IF;
EXECUTE $statements$

{{ statements }}$statements$;
END
$index$;
{% else %}

{{ statements | trim }}
{% endif %}
