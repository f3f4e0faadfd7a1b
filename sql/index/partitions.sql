-- Attaching a partition, or giving one a new expression, brings values that no trigger has seen. An attached partition
-- gets a new copy of the triggers, and a changed one a new file; `reports` has those that the last sync saw.

-- Whether a partition has come or changed since then, and has rows that are not coded as they now are. That is not so
-- for one that was made or attached empty, so its rows decide: a code is sure only if it is younger than the change.
CREATE OR REPLACE FUNCTION ix.has_unseen_rows(g ix.generations) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET row_security = on AS $$
DECLARE
    seen jsonb := (SELECT r.partitions FROM ix.reports AS r WHERE r.generation = g.generation);
    changed record;
    matching record;
    unseen boolean;
BEGIN
    FOR changed IN
        -- A trigger's own row changes as it is switched on and off, but not the one that ties it to its function.
        WITH triggers AS (
            SELECT t.oid, t.tgrelid, d.xmin AS made_by FROM pg_trigger AS t
            JOIN pg_depend AS d ON d.classid = 'pg_trigger'::regclass AND d.objid = t.oid AND d.refclassid = 'pg_proc'::regclass
            WHERE t.tgname = '{{ trigger }}_insert' AND pg_partition_root(t.tgrelid) = pg_partition_root(ix.source_table())
        )
        SELECT c.oid, least(age(t.made_by), e.age) AS age
        FROM triggers AS t JOIN pg_class AS c ON c.oid = t.tgrelid AND c.relkind = 'r', LATERAL (
            {% if source.generated %}
            SELECT min(age(d.xmin)) FROM pg_attrdef AS d JOIN pg_attribute AS a ON a.attrelid = d.adrelid AND a.attnum = d.adnum
            WHERE d.adrelid = c.oid AND a.attgenerated <> ''
            {% else %}
            SELECT NULL::integer
            {% endif %}
        ) AS e (age)
        -- A restore makes all triggers anew at once, after the codes.
        WHERE CASE WHEN seen ? t.oid::text THEN e.age IS NOT NULL AND seen ->> t.oid::text <> c.relfilenode::text
            ELSE t.made_by <> (SELECT top.made_by FROM triggers AS top WHERE top.tgrelid = ix.source_table()) END
    LOOP
        IF NOT has_column_privilege(ix.source_table(), (ix.columns_of('value_of'))[1], 'SELECT') THEN
            RETURN true;
        END IF;
        -- A subscription may bring the codes before the partition.
        changed.age := CASE WHEN NOT ix.is_mirror() THEN changed.age END;
        matching := ix.filtered_rows(NULL);
        EXECUTE format($unseen$
            SELECT EXISTS (
                SELECT FROM (SELECT %1$s, t.%2$I %3$s AND t.%2$I IS NOT NULL AND (%4$s) LIMIT 16) AS t (id, value)
                WHERE NOT EXISTS (SELECT FROM ix.codes_%5$s AS c WHERE ix.same_key(c.id, t.id) AND (age(c.xmin) > $1) IS NOT TRUE OFFSET 0)
                  AND NOT EXISTS (SELECT FROM ix.pending_%5$s AS p WHERE ix.same_key(p.id, t.id) OFFSET 0)
                  AND ix.is_usable(t.value, $2) AND ix.key_fits(t.id))$unseen$,
            matching.key, (ix.columns_of('value_of'))[1], matching.clauses, coalesce(pg_get_partition_constraintdef(changed.oid), 'true'), g.slot)
        INTO unseen USING changed.age, coalesce(g.dimensions, g.n_bits);
        IF unseen THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END
$$;

-- A change further down the tree of partitions discards no plan. So a search also looks for triggers and expressions that
-- are newer than its plan. IMMUTABLE has this worked out as it is planned.
CREATE OR REPLACE FUNCTION ix.planned_oid() RETURNS oid LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN greatest((SELECT max(t.oid) FROM pg_catalog.pg_trigger AS t), (SELECT max(d.oid) FROM pg_catalog.pg_attrdef AS d));
END
$$;
