-- Whether the codes can be trusted. Some changes to the user's table fire no trigger: a restore, a rewrite, a dropped
-- key, a new inheritance child. A search notices them here, and then checks each hit or scans the table instead.

-- A restore, a rewrite and a TRUNCATE each give a table a new file. A partitioned table has none.
CREATE OR REPLACE FUNCTION ix.files(slot text) RETURNS oid[] LANGUAGE sql STABLE PARALLEL SAFE
RETURN ARRAY[
    coalesce(pg_relation_filenode(ix.source_table()), ix.source_table()),
    pg_relation_filenode(CASE slot WHEN 'a' THEN {{ "codes_a" | own }} ELSE {{ "codes_b" | own }} END)];

-- An index that keeps the key unique, or NULL.
CREATE OR REPLACE FUNCTION ix.key_index() RETURNS oid LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    key_columns name[] := ix.columns_of('key_of');
BEGIN
    RETURN (
        SELECT min(i.indexrelid) FROM pg_catalog.pg_index AS i
        WHERE i.indrelid = ix.source_table() AND i.indisunique AND i.indimmediate AND i.indisvalid AND i.indpred IS NULL
          AND i.indkey[: i.indnkeyatts - 1] <@ ARRAY(
              SELECT a.attnum FROM pg_catalog.pg_attribute AS a
              WHERE a.attrelid = ix.source_table() AND a.attname = ANY (key_columns)));
END
$$;

-- The expressions that generate the indexed column and the copied ones, or NULLs. A new one has the highest id. Their
-- text depends on the search_path.
CREATE OR REPLACE FUNCTION ix.expression(OUT id oid, OUT digest text)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT max(d.oid), encode(sha256(textsend(string_agg(pg_get_expr(d.adbin, d.adrelid), ', ' ORDER BY d.adnum))), 'hex') INTO id, digest
    FROM pg_attrdef AS d JOIN pg_attribute AS a ON a.attrelid = d.adrelid AND a.attnum = d.adnum
    WHERE d.adrelid = ix.source_table() AND a.attgenerated <> ''
      AND (a.attname = (ix.columns_of('value_of'))[1]{% if index.copies %} OR a.attnum = ANY (ix.copied_columns()){% endif %});
END
$$;

-- Whether all four triggers fire, and may at least write to the table `lapses`.
CREATE OR REPLACE FUNCTION ix.is_followed() RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    {% if index.partitioned %}
    -- A partition's copy of a trigger can be disabled by itself.
    IF EXISTS (
        SELECT FROM pg_catalog.pg_trigger AS t
        WHERE t.tgconstraint = 0 AND t.tgenabled NOT IN ('O', 'A') AND starts_with(t.tgname, '{{ trigger }}')
          AND pg_partition_root(t.tgrelid) = pg_partition_root(ix.source_table()))
    THEN
        RETURN false;
    END IF;
    {% endif %}
    RETURN (
        SELECT count(*) = 4 FROM pg_catalog.pg_trigger AS t
        JOIN pg_catalog.pg_proc AS p ON p.oid = t.tgfoid
        JOIN pg_catalog.pg_class AS lapses ON lapses.oid = {{ "lapses" | own }} AND lapses.relnamespace = p.pronamespace
        WHERE t.tgrelid = ix.source_table() AND starts_with(t.tgname, '{{ trigger }}') AND t.tgenabled IN ('O', 'A')
          -- A subscription fires only triggers that are ENABLE ALWAYS. It needs none if it brings the codes too.
          AND (t.tgenabled = 'A' OR ARRAY[t.tgrelid] <> ARRAY(
              SELECT DISTINCT r.srrelid FROM pg_catalog.pg_subscription_rel AS r WHERE r.srrelid IN (t.tgrelid, lapses.oid)))
          AND has_schema_privilege(p.proowner, p.pronamespace, 'USAGE') AND pg_has_role(p.proowner, lapses.relowner, 'USAGE')
          AND has_table_privilege(p.proowner, lapses.oid, 'INSERT') AND NOT lapses.relforcerowsecurity);
END
$$;

-- Which of our tables have rows, whatever the caller may see of them.
CREATE OR REPLACE FUNCTION ix.contents(g ix.generations, OUT lapses boolean, OUT model boolean, OUT codes boolean)
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    lapses := EXISTS (SELECT FROM ix.lapses);
    IF g.slot = 'a' THEN
        model := (g.cells = 0 OR EXISTS (SELECT FROM ix.centres_a))
            AND (EXISTS (SELECT FROM ix.units_a) OR NOT EXISTS (SELECT FROM unnest(g.layers) AS l WHERE l.rank > 0));
        codes := EXISTS (SELECT FROM ix.codes_a);
    ELSE
        model := (g.cells = 0 OR EXISTS (SELECT FROM ix.centres_b))
            AND (EXISTS (SELECT FROM ix.units_b) OR NOT EXISTS (SELECT FROM unnest(g.layers) AS l WHERE l.rank > 0));
        codes := EXISTS (SELECT FROM ix.codes_b);
    END IF;
    {% if index.learned %}
    -- Dropping pgvector takes the weights with it.
    model := model AND (NOT g.encodes_in_sql OR to_regtype({{ "floats" | own_name }}) IS NOT NULL);
    {% endif %}
END
$$;

-- Why the codes of `g` must not be searched, or NULL. Python's status has the advice for each.
CREATE OR REPLACE FUNCTION ix.fault(g ix.generations) RETURNS text LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    has record;
    expression record;
    first_rows integer;
BEGIN
    {% if not index.partitioned %}
    IF EXISTS (SELECT FROM pg_catalog.pg_inherits AS i WHERE i.inhparent = ix.source_table()) THEN
        RETURN 'children';
    END IF;
    {% endif %}
    IF ix.key_index() IS NULL THEN
        RETURN 'key';
    ELSIF g.slot IS NULL THEN
        RETURN NULL;
    END IF;
    has := ix.contents(g);
    IF NOT has.model THEN
        RETURN 'model';
    ELSIF NOT ix.is_followed() THEN
        RETURN 'triggers';
    ELSIF has.lapses THEN
        RETURN 'lapse';
    END IF;
    {% if source.generated %}
    expression := ix.expression();
    -- SET EXPRESSION changes the id. So does a restore, but that keeps the text, and renews the key's index and our files.
    IF expression.id IS DISTINCT FROM g.expression_id AND (expression.digest IS DISTINCT FROM g.expression_digest
        OR g.key_index = ix.key_index() OR g.files[2] = (ix.files(g.slot))[2])
    THEN
        RETURN 'expression';
    END IF;
    {% endif %}
    {% if index.partitioned %}
    IF ix.has_unseen_rows(g) THEN
        RETURN 'partition';
    END IF;
    {% endif %}
    -- Codes are lost all at once, so a few rows tell, even if later writes have brought some new ones.
    first_rows := CASE WHEN has.codes THEN 16 END;
    RETURN CASE WHEN CASE g.slot WHEN 'a' THEN ix.lacks_codes_a(first_rows, g) ELSE ix.lacks_codes_b(first_rows, g) END THEN 'codes' END;
END
$$;

-- IMMUTABLE has this worked out once, as a search is planned. A change to a trigger or a grant discards that plan.
CREATE OR REPLACE FUNCTION ix.was_sound() RETURNS boolean LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ix.is_followed()
        AND NOT EXISTS (SELECT FROM ix.generations AS g WHERE CASE g.state WHEN 'current' THEN ix.fault(g) IN ('model', 'codes', 'expression', 'partition') END);
END
$$;

-- The current generation, if nothing has happened since its keys were last checked. It costs a few microseconds,
-- where fault() costs a hundred.
CREATE OR REPLACE VIEW ix.intact AS
SELECT g AS current, NOT g.rows_can_vanish AND CASE g.slot
        WHEN 'a' THEN NOT EXISTS (SELECT FROM ix.pending_a) ELSE NOT EXISTS (SELECT FROM ix.pending_b) END AS settled
FROM ix.generations AS g
WHERE g.state = 'current' AND g.files = ix.files(g.slot) AND pg_index_has_property(g.key_index, 'index_scan')
  AND ix.was_sound()
  {% if index.partitioned %}
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_trigger AS t WHERE t.oid > ix.planned_oid() AND t.tgname::text = '{{ trigger }}_insert')
  {% if source.generated %}
  AND NOT EXISTS (
      SELECT FROM pg_catalog.pg_attrdef AS d
      WHERE d.oid > ix.planned_oid() AND pg_partition_root(d.adrelid) = pg_partition_root(ix.source_table()))
  {% endif %}
  {% else %}
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_inherits AS i WHERE i.inhparent = ix.source_table())
  {% endif %}
  {% if source.generated %}
  AND (g.expression_id IS NULL OR EXISTS (SELECT FROM pg_catalog.pg_attrdef AS d WHERE d.oid = g.expression_id))
  {% endif %}
  AND NOT EXISTS (SELECT FROM ix.lapses);
