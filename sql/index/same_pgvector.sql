-- This script names pgvector's schema as the database that it was made on has it.
DO $$
DECLARE
    home name;
    can_encode boolean;
    fault text;
BEGIN
    SELECT * INTO home, can_encode FROM ({{ find_pgvector }}) AS installed;
    fault := CASE
        WHEN home IS NULL THEN 'it is not installed here, or its schema may not be used'
        WHEN home <> {{ wanted | literal }} THEN format('here it is in schema %I', home)
        {% if encodes %}
        WHEN NOT can_encode THEN 'here it is older than 0.7'
        {% endif %}
    END;
    IF fault IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('this script needs pgvector in schema %I, but %s', {{ wanted | literal }}, fault),
            HINT = 'Run "dvcsh index sql" again on a database that has pgvector as this one does, or use create_index here.';
    END IF;
END
$$;
