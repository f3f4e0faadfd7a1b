-- Reads labels from the user's table, with the caller's rights. No stored definition names the label column, so that it
-- stays free to change its type or be dropped.
{% from "index/field_labels.sql" import field_labels with context %}
{% set labels = index.label_column(source) %}
{% set written = [source.described.schema, source.described.name] + source.key_columns + [labels.name if labels else ""] %}

-- The label column as it is today, or NULLs if it was dropped. `type` is that of one label. `as_written` says that the
-- table, its key and this column have the names that they had when the functions were made. IMMUTABLE has this worked
-- out only as a caller is planned.
CREATE OR REPLACE FUNCTION ix.planned_labels() RETURNS ix.label_column
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    labels ix.label_column;
    key_columns text[] := ix.columns_of('key_of');
    names text[];
BEGIN
    SELECT a.attnum, ix.base_type(a.atttypid) INTO labels.number, labels.type FROM pg_attribute AS a
    WHERE a.attrelid = ix.source_table() AND NOT a.attisdropped AND coalesce(a.attnum = (
        SELECT d.refobjsubid FROM pg_statistic_ext AS s
        JOIN pg_depend AS d ON d.classid = s.tableoid AND d.objid = s.oid AND d.refclassid = 'pg_class'::regclass
        WHERE s.stxname = 'labels' AND s.stxnamespace = {{ name | quoted | literal }}::regnamespace AND d.refobjsubid > 0
    ), a.attname = {{ index.labels | literal if index.labels else "NULL" }});
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    {% if index.label_path %}
    labels.type := 'text'::regtype;
    {% endif %}
    SELECT t.typcategory = 'A', CASE t.typcategory WHEN 'A' THEN ix.base_type(t.typelem) ELSE labels.type END
    INTO labels.several, labels.type FROM pg_type AS t WHERE t.oid = labels.type;
    SELECT CASE t.typnamespace WHEN 'pg_catalog'::regnamespace THEN t.typcategory ELSE 'S' END = (
        SELECT shown.typcategory FROM pg_type AS shown WHERE shown.oid = {{ index.label_type(source) | literal }}::regtype)
    INTO labels.fits_result FROM pg_type AS t WHERE t.oid = labels.type;
    names := (pg_identify_object_as_address('pg_class'::regclass, ix.source_table(), labels.number)).object_names;
    labels.name := names[3];
    labels.as_written := ARRAY[names[1], names[2], {% for part in index.key.parts %}key_columns[{{ part.place }}], {% endfor %}names[3]]
        = ARRAY[{{ written | map("literal") | join(", ") }}] AND labels.several = {{ "true" if labels and labels.category == "A" else "false" }};
    RETURN labels;
END
$$;

-- The same, if the caller may read that column. Naming the table has this planned again whenever the table changes.
CREATE OR REPLACE FUNCTION ix.readable_labels() RETURNS ix.label_column LANGUAGE plpgsql STABLE AS $$
DECLARE
    labels ix.label_column := CASE WHEN has_any_column_privilege(ix.source_table(), 'SELECT') IS NOT NULL THEN ix.planned_labels() END;
BEGIN
    {% if index.labels %}
    IF labels.number IS NULL THEN
        RAISE undefined_column USING MESSAGE = format('the label column of index %s was dropped', {{ name | quoted | literal }}),
            HINT = format('Add a column named %I, or create the index again.', {{ index.labels | literal }});
    ELSIF NOT has_column_privilege(ix.source_table(), labels.number, 'SELECT') THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for column %I of table %s', labels.name, ix.source_table());
    END IF;
    RETURN labels;
    {% else %}
    RAISE undefined_column USING MESSAGE = format('index %s has no label column to predict from', {{ name | quoted | literal }}),
        HINT = 'Create it with labels=.';
    {% endif %}
END
$$;

-- A row's labels, or NULL if it has none. `blank` is a further value that stands for none. It is inlined.
CREATE OR REPLACE FUNCTION ix.given_labels(labels text[], type regtype, blank text) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN NULLIF(array_remove(array_remove(array_remove(labels, NULL), blank),
    CASE WHEN type = ANY ('{float4, float8, numeric}'::regtype[]) THEN 'NaN' END), '{}');

{# The labels of a row t, for the % of Jinja or format(). An array may repeat a label, or have several dimensions. #}
{% set of_array, of_scalar = "ARRAY(SELECT DISTINCT unnest(t.%s::text[]))", "ARRAY[t.%s::text]" %}
{% macro first_voters(rows, hits, type, blank, n) %}
ARRAY(
            SELECT ROW(h.id, v.labels, h.distance)::ix.voter FROM unnest({{ hits }}) AS h, LATERAL (
                SELECT ix.given_labels(t.labels, {{ type }}, {{ blank }}) FROM {{ rows }} AS t (id, labels) WHERE ix.same_row(t.id, h.id) OFFSET 0
            ) AS v (labels) WHERE v.labels IS NOT NULL LIMIT {{ n }})
{%- endmacro %}
-- The first `n` of `hits` that have a label.
CREATE OR REPLACE FUNCTION ix.voters_among(hits ix.hit[], n integer, labels ix.label_column, blank text) RETURNS ix.voter[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    label_type regtype := labels.type;
    texts text;
    voters ix.voter[];
    {% if index.coordinates %}
    key_columns name[] := ix.columns_of('key_of');
    context text;
    detail text;
    hint text;
    {% else %}
    matching record;
    {% endif %}
BEGIN
    {% if labels and not index.coordinates %}
    -- Planning the statement would take as long as running it, so it is written out for the usual case.
    IF labels.as_written THEN
        {% set texts = field_labels("t." ~ labels.name | ident) if index.label_path else (of_array if labels.category == "A" else of_scalar) % (labels.name | ident) %}
        RETURN {{ first_voters("(SELECT %s, %s FROM %s AS t)" % (index.key_in(source, "t"), texts, source.table), "hits", "label_type", "blank", "n") }};
    END IF;
    {% endif %}
    {% if index.label_path %}
    texts := format({{ field_labels("\0").replace("%", "%%").replace("\0", "t.%I") | literal }}, labels.name);
    {% else %}
    texts := format(CASE WHEN labels.several THEN '{{ of_array }}' ELSE '{{ of_scalar }}' END, quote_ident(labels.name));
    {% endif %}
    {% if index.coordinates %}
    EXECUTE format($voters$
        WITH answers AS MATERIALIZED (
            SELECT {{ "ROW" if index.key.composite }}({% for _ in index.key.parts %}c.key_{{ loop.index }}{{ ", " if not loop.last }}{% endfor %})::{{ key }}, c.labels
            FROM (SELECT %s, %s FROM ix.rows AS t) AS c ({% for _ in index.key.parts %}key_{{ loop.index }}, {% endfor %}labels) WHERE %s)
        SELECT {{ first_voters("answers", "$1", "$2", "$3", "$4") }}$voters$,
        concat_ws(', '{% for part in index.key.parts %}, format('t.%I', key_columns[{{ part.place }}]){% endfor %}), texts,
        ix.key_condition(ARRAY(SELECT h.id FROM unnest(hits) AS h)))
    {% else %}
    matching := ix.filtered_rows(NULL);
    EXECUTE format($voters$SELECT {{ first_voters("(SELECT %s, %s %s)", "$1", "$2", "$3", "$4") }}$voters$, matching.key, texts, matching.clauses)
    {% endif %}
    INTO voters USING hits, label_type, blank, n;
    RETURN voters;
{% if index.coordinates %}
{% include "shards/handler.sql" %}
{% endif %}
END
$$;
