-- What names the user's table and columns. PostgreSQL stores these bodies parsed, so they follow
-- renames. They are inlined, and run with the caller's rights.
CREATE FUNCTION ix.source_table() RETURNS regclass LANGUAGE sql STABLE PARALLEL SAFE
RETURN {{ source.described.sql | literal }}::regclass;

CREATE FUNCTION ix.key_of(t {{ source.table }}) RETURNS {{ key }} LANGUAGE sql STABLE
RETURN {{ index.key_in(source, "(t)") }};

CREATE FUNCTION ix.value_of(t {{ source.table }}) RETURNS {{ value_type }} LANGUAGE sql STABLE
RETURN (t).{{ source.value | ident }};

CREATE FUNCTION ix.source() RETURNS TABLE (id {{ key }}, value {{ value_type }}) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT {{ index.key_in(source, "t") }}, t.{{ source.value | ident }} FROM {{ source.table }} AS t;
END;

-- The rows that this transaction wrote. Under REPEATABLE READ, source() may also show one that another has deleted.
CREATE FUNCTION ix.own_writes() RETURNS TABLE (id {{ key }}, value {{ value_type }}) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT {{ index.key_in(source, "t") }}, t.{{ source.value | ident }} FROM {{ source.table }} AS t WHERE age(t.xmin) <= 0;
END;
{% for name in source.copies %}
{% if name %}

-- This only marks a copied column, so that the index finds it after a rename.
CREATE FUNCTION ix.copied_{{ loop.index }}(t {{ source.table }}) RETURNS integer LANGUAGE sql STABLE
RETURN num_nulls((t).{{ name | ident }});
{% endif %}
{% endfor %}
{% if source.labels %}

-- This only marks the label column, so that a build finds it after a rename. Unlike a function or a view, statistics
-- let the column change its type or be dropped. They are the table owner's to make; other roles go by the name.
DO $$
BEGIN
    IF pg_has_role((SELECT c.relowner FROM pg_catalog.pg_class AS c WHERE c.oid = ix.source_table()), 'USAGE') THEN
        CREATE STATISTICS ix.labels ON ({{ source.labels | ident }} IS NULL) FROM {{ source.table }};
    END IF;
END
$$;
{% endif %}
