-- Reading the copied columns from the user's table. A column that was dropped reads as NULL.

-- Today's number in the table of each copied column, or NULL if it was dropped. IMMUTABLE has this worked out only as a
-- caller is planned, which it is again whenever the table changes.
CREATE OR REPLACE FUNCTION ix.copied_columns() RETURNS smallint[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(
        SELECT a.attnum FROM generate_series(1, {{ index.copies | length }}) AS number
        LEFT JOIN pg_attribute AS a ON a.attrelid = ix.source_table() AND a.attname = (ix.columns_of('copied_' || number))[1]
        ORDER BY number);
END
$$;

-- Whether the caller may read, in the user's table, the column that is copied with this number.
CREATE OR REPLACE FUNCTION ix.may_read_copy(number integer) RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN pg_catalog.has_column_privilege(ix.source_table(), (ix.copied_columns())[number], 'SELECT') IS TRUE;
END
$$;

-- The present name of that column, or NULL if the caller may not read it. A query of the catalog would give the name
-- as of its snapshot, and take longer. It is inlined.
CREATE OR REPLACE FUNCTION ix.copied_name(number integer) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN has_column_privilege(ix.source_table(), (ix.copied_columns())[number], 'SELECT') THEN
    (pg_identify_object_as_address('pg_catalog.pg_class'::regclass, ix.source_table(), (ix.copied_columns())[number])).object_names[3] END;

-- A row's copies as they are stored. What room its key leaves in a B-tree's entry is shared out evenly, and a value
-- that needs more is left out.
CREATE OR REPLACE FUNCTION ix.fitted(key {{ key }}{% for copy in index.copies %}, {{ copy.name }} {{ copy.type | ident }}{% endfor %})
{% if not index.long_copies %}
RETURNS ix.copies LANGUAGE sql IMMUTABLE
RETURN ROW({{ index.copies | join(", ", "name") }}, NULL)::ix.copies;
{% else %}
RETURNS ix.copies LANGUAGE plpgsql STABLE AS $$
DECLARE
    room integer := ({{ MAX_COPIED_BYTES }} - pg_column_size(ARRAY[key])) / {{ index.copies | length }};
    first_long smallint;
BEGIN
    -- A value may be compressed here and not in the B-tree. An array that is made of it has its full size.
    {% for copy in index.copies if copy.name in index.long_copies %}
    IF pg_column_size({{ copy.name }}) > {{ MAX_COPIED_BYTES }} OR {{ copy.name }} IS NOT NULL
        AND pg_column_size({{ ("array_cat(%s, NULL)" if copy.category == "A" else "ARRAY[%s]") % copy.name }}) > room
    THEN
        {{ copy.name }} := NULL;
        first_long := coalesce(first_long, {{ index.copies.index(copy) + 1 }});
    END IF;
    {% endfor %}
    RETURN ROW({{ index.copies | join(", ", "name") }}, first_long);
END
$$;
{% endif %}

CREATE OR REPLACE FUNCTION ix.copies_of(t {{ source.table }}) RETURNS ix.copies LANGUAGE sql STABLE
RETURN ix.fitted(ix.key_of(t), {{ source.copied("(t)") }});

{% set fitted %}ix.fitted({{ index.key_in(source, "t") }}, {{ source.copied("t") }}){% endset %}
CREATE OR REPLACE FUNCTION ix.copied_rows() RETURNS TABLE (id {{ key }}, value {{ value_type }}, copies ix.copies) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT {{ index.key_in(source, "t") }}, t.{{ source.value | ident }}, {{ fitted }} FROM {{ source.table }} AS t;
END;

-- The same for the triggers: the rows that this transaction wrote, and where they are stored.
CREATE OR REPLACE FUNCTION ix.own_copies() RETURNS TABLE (id {{ key }}, place tid, copies ix.copies) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT {{ index.key_in(source, "t") }}, t.ctid, {{ fitted }} FROM {{ source.table }} AS t WHERE age(t.xmin) <= 0;
END;
