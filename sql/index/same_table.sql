-- This script was written from the table's declaration, without a look at the database.
DO $$
DECLARE
    indexed regclass := {{ table.sql | literal }};
    difference text;
BEGIN
    SELECT format('column %I to be %s', wanted.name, wanted.declared) INTO difference
    FROM (VALUES
        {% for column in columns %}
        ({{ column.name | literal }}, {{ column.declared | literal }}, {{ column.type | quoted | literal }}, {{ column.collation | quoted | literal if column.collation else "NULL" }}, '{{ column.generated }}'){{ "," if not loop.last }}
        {% endfor %}
    ) AS wanted (name, declared, type, sorting, generated)
    WHERE NOT EXISTS (
        SELECT FROM pg_catalog.pg_attribute AS a
        WHERE a.attrelid = indexed AND a.attname = wanted.name AND a.atttypid = to_regtype(wanted.type)
          AND a.attcollation = coalesce(to_regcollation(wanted.sorting)::oid, 0) AND a.attgenerated::text = wanted.generated
          AND (a.atttypid <> 'bit'::regtype OR lower(wanted.declared) = format_type(a.atttypid, a.atttypmod)));
    {% set names %}ARRAY[{{ key | map("literal") | join(", ") }}]::name[]{% endset %}
    IF {{ names }} <> ARRAY(
        SELECT a.attname FROM pg_catalog.pg_attribute AS a WHERE a.attrelid = indexed AND a.attname = ANY ({{ names }}) ORDER BY a.attnum)
    THEN
        difference := coalesce(difference, format('its key to be the columns %s, in that order', {{ names }}));
    ELSIF (SELECT c.relkind FROM pg_catalog.pg_class AS c WHERE c.oid = indexed) <> '{{ table.kind }}' THEN
        difference := 'it to be {{ "partitioned" if table.kind == "p" else "a plain table" }}';
    END IF;
    IF difference IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table %s is not as it was declared: this script expects %s', indexed, difference),
            HINT = 'Correct the declaration, or run the migration on a connection, where it reads the table itself.';
    END IF;
END
$$;
