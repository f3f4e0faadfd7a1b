-- What Python asks the system catalogs.

-- name: find_table
-- $1 and $2 list the schemas and names that the user's text can mean. A NULL schema is the search path.
SELECT c.oid, n.nspname, c.relname, c.relkind::text, c.relpersistence::text, pg_has_role(c.relowner, 'USAGE'),
    c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid), c.relrowsecurity
FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS wanted (schema, name, place)
JOIN pg_class AS c ON c.relname = wanted.name::name AND c.relname::text = wanted.name
JOIN pg_namespace AS n ON n.oid = c.relnamespace
WHERE coalesce(n.nspname::text = wanted.schema, pg_table_is_visible(c.oid))
ORDER BY wanted.place LIMIT 1

-- name: columns
-- The columns of table $1, with domains resolved to their base types.
WITH RECURSIVE typed AS (
    SELECT a.attnum, a.atttypid AS type, a.atttypmod AS modifier
    FROM pg_attribute AS a WHERE a.attrelid = $1::oid AND a.attnum > 0 AND NOT a.attisdropped
    UNION ALL
    SELECT typed.attnum, t.typbasetype, t.typtypmod FROM typed JOIN pg_type AS t ON t.oid = typed.type AND t.typtype = 'd'
)
SELECT a.attname, a.attnum, n.nspname, t.typname, format_type(a.atttypid, a.atttypmod), typed.modifier,
    t.typcategory::text, a.attnotnull, a.atthasdef OR a.attidentity <> '', NULLIF(t.typsend, 0)::regproc::text,
    a.attgenerated::text, (
        SELECT ARRAY[home.nspname, c.collname] FROM pg_collation AS c JOIN pg_namespace AS home ON home.oid = c.collnamespace
        WHERE c.oid = a.attcollation),
    t.typlen, t.typcategory = 'C' OR EXISTS (SELECT FROM pg_type AS e WHERE e.oid = t.typelem AND e.typcategory = 'C'), (
        SELECT bool_and(p.proleakproof) FROM pg_opclass AS class
        JOIN pg_amop AS member ON member.amopfamily = class.opcfamily AND member.amopstrategy = 3
            AND member.amoplefttype = class.opcintype AND member.amoprighttype = class.opcintype
        JOIN pg_operator AS o ON o.oid = member.amopopr JOIN pg_proc AS p ON p.oid = o.oprcode
        WHERE class.opcdefault AND class.opcmethod = (SELECT oid FROM pg_am WHERE amname = 'btree') AND class.opcintype = ANY (
            ARRAY[t.oid, CASE t.typtype WHEN 'e' THEN 'anyenum'::regtype::oid END] || ARRAY(
                SELECT k.casttarget FROM pg_cast AS k WHERE k.castsource = t.oid AND k.castmethod = 'b' AND k.castcontext = 'i')))
FROM typed
JOIN pg_attribute AS a ON a.attrelid = $1::oid AND a.attnum = typed.attnum
JOIN pg_type AS t ON t.oid = typed.type AND t.typtype <> 'd'
JOIN pg_namespace AS n ON n.oid = t.typnamespace
ORDER BY a.attnum

-- name: unique_keys
-- The unique indexes of table $1 that hold for every row at every moment, the primary key first. Each is a list of
-- [column, schema of its operators, collation], and whether it is WITHOUT OVERLAPS.
SELECT jsonb_agg(jsonb_build_array(a.attname, operators.nspname, (
        SELECT ARRAY[n.nspname, c.collname] FROM pg_collation AS c JOIN pg_namespace AS n ON n.oid = c.collnamespace
        WHERE c.oid = i.indcollation[place])) ORDER BY place), i.indisexclusion
FROM pg_index AS i
CROSS JOIN generate_series(0, i.indnkeyatts - 1) AS place
JOIN pg_attribute AS a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[place]
JOIN pg_opclass AS class ON class.oid = i.indclass[place]
JOIN pg_namespace AS operators ON operators.oid = class.opcnamespace
WHERE i.indrelid = $1::oid AND i.indisunique AND i.indimmediate AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
GROUP BY i.indexrelid, i.indisprimary, i.indnkeyatts, i.indisexclusion
HAVING bool_and(a.attnotnull)
ORDER BY i.indisprimary DESC, i.indnkeyatts, i.indexrelid

-- name: foreign_keys
-- The foreign keys of table $1 that refer to the columns $3 of table $2, each as its own columns in that order.
SELECT DISTINCT array_agg(own.attname::text ORDER BY array_position($3::text[], target.attname::text))
FROM pg_constraint AS k CROSS JOIN unnest(k.conkey, k.confkey) AS part (own, target)
JOIN pg_attribute AS own ON own.attrelid = k.conrelid AND own.attnum = part.own
JOIN pg_attribute AS target ON target.attrelid = k.confrelid AND target.attnum = part.target
WHERE k.conrelid = $1::oid AND k.confrelid = $2::oid
GROUP BY k.oid HAVING array_agg(target.attname::text) <@ $3::text[] AND count(*) = cardinality($3::text[]) ORDER BY 1

-- name: pgvector
-- pgvector's schema, and whether it has the functions of version 0.7, which encoding needs. Vendors number their
-- builds as they like, so the version itself is not read.
SELECT n.nspname, ARRAY(SELECT p.proname FROM pg_proc AS p WHERE p.pronamespace = n.oid AND p.proname = ANY (needed)) @> needed
FROM pg_extension AS e JOIN pg_namespace AS n ON n.oid = e.extnamespace,
    CAST('{binary_quantize, hamming_distance, l2_normalize, vector_concat}' AS name[]) AS needed
WHERE e.extname = 'vector' AND has_schema_privilege(n.oid, 'USAGE')

-- name: schemas
-- Schema $1, or all: its name, the owner of its index, whether it holds one, whether the caller may search and maintain
-- that, whether the index is of format 1, and whether the schema is empty. An index of any format has checked_code and
-- the type hit. One that has lost either is known by two other functions.
SELECT n.nspname, pg_get_userbyid(coalesce(p.proowner, n.nspowner)), p.oid IS NOT NULL,
    has_schema_privilege(n.oid, 'USAGE') AND coalesce(has_function_privilege(p.oid, 'EXECUTE'), false),
    pg_has_role(coalesce(p.proowner, n.nspowner), 'USAGE'),
    NOT EXISTS (SELECT FROM pg_proc AS f WHERE f.pronamespace = n.oid AND f.proname IN ('definition', 'require_codes')),
    NOT EXISTS (
        SELECT FROM pg_depend AS d WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = n.oid AND d.deptype = 'n')
FROM pg_namespace AS n
LEFT JOIN LATERAL (
    SELECT * FROM (
        SELECT f.oid, f.proname, f.proowner, count(*) OVER () AS marks FROM pg_proc AS f
        WHERE f.pronamespace = n.oid AND f.proname IN ('checked_code', 'columns_of', 'require_codes', 'usual_width')
    ) AS f
    WHERE f.marks >= 2
       OR f.proname = 'checked_code' AND EXISTS (SELECT FROM pg_type AS t WHERE t.typnamespace = n.oid AND t.typname = 'hit')
    ORDER BY f.proname LIMIT 1
) AS p ON true
WHERE coalesce(n.nspname::text = $1::text, true) ORDER BY 1

-- name: index_types
-- The types that index $1 uses, by their present names: those of the first $3 columns of its relation $2, which make up
-- the key, and then that of the indexed column. Each has the schema of its operators, and its collation.
SELECT ARRAY[home.nspname, t.typname], coalesce((
        SELECT min(n.nspname::text) FROM pg_opclass AS class JOIN pg_namespace AS n ON n.oid = class.opcnamespace
        WHERE class.opcintype = t.oid AND class.opcdefault AND class.opcmethod = (SELECT oid FROM pg_am WHERE amname = 'btree')
    ), 'pg_catalog'), (
        SELECT ARRAY[n.nspname, c.collname] FROM pg_collation AS c JOIN pg_namespace AS n ON n.oid = c.collnamespace
        WHERE c.oid = used.sorting)
FROM pg_namespace AS own, LATERAL (
    SELECT a.attnum, a.atttypid, a.attcollation FROM pg_class AS c JOIN pg_attribute AS a ON a.attrelid = c.oid
    WHERE c.relnamespace = own.oid AND c.relname = $2 AND a.attnum BETWEEN 1 AND $3
    UNION ALL
    SELECT 9999, p.proargtypes[0], 0 FROM pg_proc AS p WHERE p.pronamespace = own.oid AND p.proname = 'width_of'
) AS used (place, type, sorting)
JOIN pg_type AS t ON t.oid = used.type
JOIN pg_namespace AS home ON home.oid = t.typnamespace
WHERE own.nspname = $1 ORDER BY used.place

-- name: source
-- The table of index $1, the columns that key_of and value_of read, the column that the statistics `labels` mark, and
-- the one that each of the functions copied_1, copied_2... reads.
WITH own AS (SELECT oid FROM pg_namespace WHERE nspname = $1), used AS (
    SELECT user_of.name, a.attrelid, a.attnum, a.attname
    FROM (
        SELECT p.proname, p.tableoid, p.oid FROM pg_proc AS p JOIN own ON own.oid = p.pronamespace
        WHERE p.proname IN ('key_of', 'value_of') OR p.proname ~ '^copied_[0-9]+$'
        UNION ALL
        SELECT s.stxname, s.tableoid, s.oid FROM pg_statistic_ext AS s JOIN own ON own.oid = s.stxnamespace
        WHERE s.stxname = 'labels'
    ) AS user_of (name, catalog, id)
    JOIN pg_depend AS d ON d.classid = user_of.catalog AND d.objid = user_of.id AND d.refclassid = 'pg_class'::regclass
    JOIN pg_attribute AS a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
)
SELECT n.nspname, c.relname, ARRAY(SELECT attname::text FROM used WHERE name = 'key_of' ORDER BY attnum), value.attname,
    (SELECT min(attname::text) FROM used WHERE name = 'labels'),
    (SELECT jsonb_object_agg(name, attname) FROM used WHERE starts_with(name, 'copied_'))
FROM used AS value JOIN pg_class AS c ON c.oid = value.attrelid JOIN pg_namespace AS n ON n.oid = c.relnamespace
WHERE value.name = 'value_of'

-- name: indexes_on
-- The indexes on the `tables`, whose names are quoted, each with the columns that it cannot do without. It takes no
-- parameter, so that any driver can send it.
SELECT n.nspname::text, array_agg(DISTINCT a.attname::text)
FROM pg_depend AS d
JOIN pg_proc AS p ON d.classid = 'pg_proc'::regclass AND p.oid = d.objid
JOIN pg_namespace AS n ON n.oid = p.pronamespace
JOIN pg_attribute AS a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
WHERE d.refclassid = 'pg_class'::regclass
  AND d.refobjid = ANY (ARRAY(SELECT to_regclass(unnest(ARRAY[{{ tables | map("literal") | join(", ") }}]::text[]))::oid))
  AND p.proname ~ '^(key_of|value_of|copied_[0-9]+)$'
  AND EXISTS (SELECT FROM pg_proc AS mark WHERE mark.pronamespace = n.oid AND mark.proname = 'checked_code')
GROUP BY 1 ORDER BY 1

-- name: copies_type
SELECT c.oid FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace WHERE n.nspname = $1 AND c.relname = 'copies'

-- name: searchers
-- The roles that were granted search of index $1.
SELECT DISTINCT pg_get_userbyid(a.grantee)
FROM pg_proc AS p JOIN pg_namespace AS n ON n.oid = p.pronamespace, aclexplode(p.proacl) AS a
WHERE n.nspname = $1 AND p.proname IN ('checked_code', 'definition') AND a.grantee NOT IN (0, p.proowner) ORDER BY 1

-- name: own_indexes
-- The indexes on table $1 that the caller may maintain.
SELECT DISTINCT n.nspname
FROM pg_trigger AS t JOIN pg_proc AS p ON p.oid = t.tgfoid JOIN pg_namespace AS n ON n.oid = p.pronamespace
WHERE t.tgrelid = $1::oid AND t.tgname ~ '^dvcsh_' AND p.proname = 'on_write' AND pg_has_role(p.proowner, 'USAGE')

-- name: hides_rows
-- Whether row-level security can hide a row of table $1 from the caller. It cannot if a policy plainly shows them all.
SELECT row_security_active($1::oid) AND (
    SELECT bool_or(p.polpermissive AND shown.all_rows) AND bool_and(p.polpermissive OR shown.all_rows)
    FROM pg_policy AS p, LATERAL (SELECT pg_get_expr(p.polqual, p.polrelid) = 'true') AS shown (all_rows)
    WHERE p.polrelid = $1::oid AND p.polcmd IN ('r', '*')
      AND EXISTS (SELECT FROM unnest(p.polroles) AS role WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END)
) IS NOT TRUE
