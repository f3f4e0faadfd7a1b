-- Keys are compared only through these functions. They are inlined, so an index can serve each, and stored parsed,
-- so they find their operators under any search_path and after an extension has moved.

-- For the user's table, whose unique index has each column apart.
CREATE OR REPLACE FUNCTION ix.same_row(a {{ key }}, b {{ key }}) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN {% for part in index.key.parts %}{{ " AND " if not loop.first }}{{ index.key.column("a", part) }} {{ part.equals }} {{ index.key.column("b", part) }}{% endfor %};

-- For our tables, which hold a key in one column.
CREATE OR REPLACE FUNCTION ix.same_key(a {{ key }}, b {{ key }}) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN {{ index.key.equals("a") }} b;

CREATE OR REPLACE FUNCTION ix.among(a {{ key }}, keys {{ key }}[]) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN {{ index.key.equals("a") }} ANY (keys);

-- A longer key may fit the user's index, but not ours, whose entries hold more. Such a row is left out.
CREATE OR REPLACE FUNCTION ix.key_fits(id {{ key }}) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
{% if index.key.can_be_long %}
RETURN octet_length(concat(id)) <= {{ MAX_KEY_BYTES }};
{% else %}
RETURN true;
{% endif %}

-- Today's names of the table's columns that key_of, value_of or one of copied_1, copied_2... reads.
CREATE OR REPLACE FUNCTION ix.columns_of(accessor name) RETURNS name[] LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ARRAY(
        SELECT a.attname
        FROM pg_catalog.pg_proc AS p
        JOIN pg_catalog.pg_depend AS d ON d.classid = 'pg_catalog.pg_proc'::regclass AND d.objid = p.oid
        JOIN pg_catalog.pg_attribute AS a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
        WHERE p.proname = accessor AND p.pronamespace = {{ name | quoted | literal }}::regnamespace
          AND d.refclassid = 'pg_catalog.pg_class'::regclass AND d.refobjid = ix.source_table()
        ORDER BY a.attnum);
END
$$;
