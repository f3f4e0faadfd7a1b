-- What `status` counts.

-- name: codes
-- The codes that are not queued.
SELECT count(*) FROM ix.codes_x AS c WHERE NOT EXISTS (SELECT FROM ix.pending_x AS p WHERE ix.same_key(p.id, c.id))

-- name: pending
SELECT count(DISTINCT p.id) FROM ix.pending_x AS p

-- name: size
SELECT sum(pg_total_relation_size(o.name::regclass))::bigint FROM ({% include "index/objects.sql" %}) AS o WHERE o.kind = 'TABLE'

-- name: objects
-- The states of the index's triggers, the reason for a lapse, and the table's owner.
SELECT
    (
        -- A partition's copy of a trigger can be disabled by itself.
        SELECT coalesce(jsonb_object_agg(t.name, t.state), '{}') FROM (
            SELECT tgname, coalesce(min(NULLIF(tgenabled::text, 'A')), 'A') FROM pg_trigger
            WHERE tgfoid = to_regproc({{ "on_write" | own_name }})
              AND starts_with(tgname, '{{ trigger }}') AND (tgrelid = c.oid OR pg_partition_root(tgrelid) = pg_partition_root(c.oid))
            GROUP BY 1
        ) AS t (name, state)),
    (SELECT min(reason) FROM ix.lapses), pg_get_userbyid(c.relowner)
FROM pg_class AS c WHERE c.oid = ix.source_table()

-- name: may_read
SELECT bool_and(has_column_privilege(ix.source_table(), used, 'SELECT'))
FROM unnest((ix.columns_of('key_of') || ix.columns_of('value_of')
    {%- for _ in index.copies %} || ix.columns_of('copied_{{ loop.index }}'){% endfor %})::text[]) AS used

-- name: owner_may_add_partitions
-- A new partition copies the triggers, which needs the right to their function.
SELECT c.relkind <> 'p' OR has_function_privilege(c.relowner, to_regproc({{ "on_write" | own_name }}), 'EXECUTE') IS NOT FALSE
FROM pg_class AS c WHERE c.oid = ix.source_table()

-- name: first_long
SELECT min(c.first_long) FROM ix.codes_x AS c WHERE c.first_long IS NOT NULL

-- name: copy_readers
SELECT string_agg(DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END, ', ')
FROM pg_class AS c, aclexplode(c.relacl) AS a
WHERE c.oid IN ({{ "codes_a" | own }}, {{ "codes_b" | own }}) AND a.privilege_type = 'SELECT' AND a.grantee <> c.relowner

-- name: usual_width
SELECT ix.usual_width()

-- name: count
SELECT count(*) FROM ({{ rows }}) AS counted

-- name: uncoded_counts
SELECT count(*) FILTER (WHERE t.usable), count(*) FILTER (WHERE NOT t.usable) FROM ({{ uncoded }}) AS t

-- name: refused
-- The first $2 rows that can have no code: each as a Reader takes it, and then its key's columns.
SELECT concat(t.id), {{ index.sent("t.value") }}, {{ index.key.fields("t.id") }} FROM ({{ uncoded }}) AS t
WHERE NOT t.usable ORDER BY {{ by_key("t.id") }} LIMIT $2

-- name: present
-- The names of the functions and relations in schema $1.
SELECT object.name FROM pg_namespace AS n JOIN (
    SELECT proname, pronamespace FROM pg_proc UNION ALL SELECT relname, relnamespace FROM pg_class
) AS object (name, home) ON object.home = n.oid WHERE n.nspname = $1

-- name: additions
SELECT DISTINCT remedy FROM ix.additions() ORDER BY 1

-- name: withheld
-- The statements that give the owner of index $1 all its objects back, and all rights to them.
WITH own AS (
    SELECT p.proowner::regrole AS owner, n.oid AS home FROM pg_proc AS p JOIN pg_namespace AS n ON n.oid = p.pronamespace
    WHERE n.nspname = $1 AND p.proname IN ('checked_code', 'current_generation') ORDER BY p.proname LIMIT 1
), objects AS (
    SELECT o.kind, o.name, o.acl, holder.role, acldefault(holder.code::"char", holder.role) AS all_rights
    FROM ({% include "index/objects.sql" %}) AS o JOIN (
        SELECT oid::regprocedure::text, proowner, 'f' FROM pg_proc JOIN own ON pronamespace = own.home
        UNION ALL
        SELECT oid::regclass::text, relowner, CASE relkind WHEN 'S' THEN 's' ELSE 'r' END
        FROM pg_class JOIN own ON relnamespace = own.home
    ) AS holder (name, role, code) USING (name)
    WHERE o.kind <> 'TYPE'
)
SELECT format('GRANT USAGE ON SCHEMA %I TO %s', $1, owner) FROM own WHERE NOT has_schema_privilege(owner, home, 'USAGE')
UNION
SELECT format('ALTER %s %s OWNER TO %s', kind, name, owner) FROM own, objects WHERE NOT pg_has_role(owner, role, 'USAGE')
UNION
SELECT format('GRANT ALL ON ALL %sS IN SCHEMA %I TO %s', CASE WHEN kind IN ('FUNCTION', 'SEQUENCE') THEN kind ELSE 'TABLE' END, $1, owner)
FROM own JOIN pg_roles AS r ON r.oid = owner, objects
WHERE NOT r.rolsuper AND EXISTS (
    SELECT privilege_type FROM aclexplode(all_rights) WHERE privilege_type NOT IN ('REFERENCES', 'TRIGGER', 'MAINTAIN')
    EXCEPT SELECT privilege_type FROM aclexplode(coalesce(acl, all_rights)) WHERE grantee = role)
ORDER BY 1

-- name: columns
-- Fails if a column that the triggers write is gone.
SELECT c.id, c.code, c.weights, c.digest, {{ columns | join(", ") }}, p.id, p.entry FROM ix.codes_x AS c, ix.pending_x AS p WHERE false
