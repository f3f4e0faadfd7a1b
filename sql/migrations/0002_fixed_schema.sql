-- Format 1 to 2: the numbered tables and functions of a generation give way to two fixed slots. The current generation
-- moves into slot a. The triggers, the public functions, the view `codes` and the types that they use stay in place.
--
-- Run it as the index's owner, and renew the index's functions in the same transaction. It reads these settings:
--   dvcsh.index       the index's name
--   dvcsh.dropping    "on" only removes what later formats do not know, so that the rest can be dropped
--   dvcsh.generation  on a shard, the generation that its coordinator searches (0 for none), if that is known
--   dvcsh.shard       on a coordinator, the format 2 definition of its first shard
DO $migration$
DECLARE
    index_name text := current_setting('dvcsh.index');
    ix text := quote_ident(index_name);
    home oid := ix::regnamespace;
    dropping boolean := coalesce(current_setting('dvcsh.dropping', true) = 'on', false);
    wanted bigint := NULLIF(current_setting('dvcsh.generation', true), '');
    first_shard jsonb := NULLIF(current_setting('dvcsh.shard', true), '');

    old_tables CONSTANT text := '^(settings|generations|shards|(codes|pending|refused|centres|units|partitions|ranges)_\d+)$';
    old_shard_relations CONSTANT text := '^shard_\d+_(by_code|by_key|once)_\d+$';
    old_functions CONSTANT text := '^(labels_of|columns_of|current_generation|codes_by_number|number_code|text_code'
        '|as_reals|wide_distance|encoded|answer|page|first_hits|reranked|duplicate_masks|near_sets|key_batches|gathered'
        '|base_type|filter_(value|operand|cast|list|condition|statements)'
        '|(write|encode|settled|find|stored_query|nearest_cells|closest|scan|look_up|weigh_all|weigh_ids|weigh_cells|route'
        '|served|shared_codes|near|gathered)_\d+)$';
    vacuumed_often CONSTANT text := 'autovacuum_vacuum_scale_factor = 0.002, autovacuum_vacuum_threshold = 200, '
        'autovacuum_vacuum_insert_scale_factor = 0.002, autovacuum_vacuum_insert_threshold = 200, vacuum_truncate = false';

    source regclass;
    lock_source text;
    lock_ours text;
    listed text;
    object record;
    old_definition jsonb;
    -- The row of the generation that is carried over.
    g record;
    is_finished boolean;
    with_rows boolean;
    labels name;
    learned boolean;
    reranks boolean;
    key_type text;
    key_collation text;
    weights_type regtype;
    in_sql boolean;
    layout jsonb;
    part_columns integer;
    break_even_pages float8[] := '{}';
    partitions jsonb;
    slot text;
BEGIN
    IF dropping THEN
        EXECUTE format('DROP FUNCTION IF EXISTS %s.on_write CASCADE', ix);
    ELSE
        IF current_setting('transaction_isolation') <> 'read committed' THEN
            RAISE invalid_transaction_state USING MESSAGE = format(
                'index %s cannot be upgraded under REPEATABLE READ or SERIALIZABLE: it could miss newer codes', ix);
        END IF;
        IF num_nulls(to_regproc(ix || '.key_of'), to_regproc(ix || '.value_of'), to_regproc(ix || '.source')) > 0 THEN
            RAISE undefined_table USING MESSAGE = format('the table of index %s, or one of its columns, was dropped', ix),
                HINT = 'Drop the index.';
        END IF;
        EXECUTE format('SELECT %s.source_table()', ix) INTO source;

        -- Writers have to wait before they enter the old trigger function, and so at the user's table.
        SELECT min(t.oid) FILTER (WHERE t.tgrelid = source) AS id, bool_and(t.tgenabled = 'O') AS is_plain INTO object
        FROM pg_trigger AS t WHERE t.tgfoid = to_regproc(ix || '.on_write') AND t.tgname LIKE '%insert';
        IF to_regproc(ix || '.on_write') IS NULL THEN
            lock_source := '';  -- a coordinator, to which nobody writes
        ELSIF NOT (has_table_privilege(source, 'SELECT') AND has_table_privilege(source, 'UPDATE, DELETE, TRUNCATE, TRIGGER')) THEN
            RAISE insufficient_privilege USING MESSAGE = format('the owner of index %s has lost its rights to table %s', ix, source),
                HINT = format('As the table''s owner, run GRANT SELECT, TRIGGER ON %s TO %I.', source, current_user);
        ELSIF has_table_privilege(source, 'UPDATE, DELETE, TRUNCATE') THEN
            lock_source := format('LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE', source);
        ELSIF object.is_plain THEN
            -- This takes the same lock, and needs only the right TRIGGER.
            lock_source := overlay(pg_get_triggerdef(object.id) PLACING 'CREATE OR REPLACE' FROM 1 FOR length('CREATE'));
        ELSE
            -- Replacing a trigger would undo the table owner's ENABLE ALWAYS. Dropping one makes readers wait too.
            lock_source := format($$
                CREATE FUNCTION %1$s.lock_holder() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
                CREATE TRIGGER dvcsh_lock_holder AFTER INSERT ON %2$s FOR EACH ROW EXECUTE FUNCTION %1$s.lock_holder();
                DROP FUNCTION %1$s.lock_holder CASCADE$$, ix, source);
        END IF;
        SELECT format('LOCK TABLE %s IN ACCESS EXCLUSIVE MODE', string_agg(c.oid::regclass::text, ', ' ORDER BY c.relkind DESC, c.oid))
        INTO lock_ours FROM pg_class AS c
        WHERE c.relnamespace = home AND (c.relkind = 'r' AND c.relname ~ old_tables
            OR c.relkind = 'v' AND (c.relname = 'codes' OR c.relname ~ old_shard_relations));
        -- Every lock is taken before the copy, so that no writer waits long enough to be the victim of a deadlock.
        BEGIN
            EXECUTE lock_source;
            IF to_regproc(ix || '.definition') IS NOT NULL THEN
                RETURN;  -- another session has done it meanwhile
            END IF;
            EXECUTE lock_ours;
        EXCEPTION WHEN lock_not_available THEN
            -- Transactions that search and then write take their locks in the other order.
            EXECUTE lock_ours;
            EXECUTE lock_source;
        END;

        EXECUTE format('SELECT definition FROM %s.settings WHERE format_version = 1', ix) INTO old_definition;
        EXECUTE format($$
            SELECT *, bool_or(state = 'ready') OVER () AS any_ready FROM %s.generations
            ORDER BY generation = $1 DESC, state = 'current' DESC, generation DESC LIMIT 1$$, ix) INTO g USING wanted;
        SELECT format_type(a.atttypid, -1), ' COLLATE ' || NULLIF(a.attcollation, 0)::regcollation INTO key_type, key_collation
        FROM pg_attribute AS a WHERE a.attrelid = to_regclass(format('%s.codes_%s', ix, g.generation)) AND a.attname = 'id';
        layout := g.definition -> 'layout';
        IF num_nulls(old_definition, key_type, layout) > 0 THEN
            RAISE data_corrupted USING
                MESSAGE = format('index %s has lost its settings or its codes, as after a restore of the schema alone', ix),
                HINT = 'Drop the index and create it again.';
        ELSIF old_definition ->> 'name' <> index_name THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('index %I was renamed to %s', old_definition ->> 'name', ix), HINT = 'Rename its schema back.';
        ELSIF (old_definition ->> 'shard')::integer > 0 AND wanted IS NULL AND g.any_ready THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('a build of index %s was interrupted, and only the coordinator knows which generation counts', ix),
                HINT = 'Upgrade the coordinator, which upgrades its shards too. If it does not know this shard, drop the index here.';
        END IF;
        is_finished := g.state = 'current' OR g.state = 'ready' AND g.generation IS NOT DISTINCT FROM wanted;
        -- A subscription that fills the old tables will copy the publisher's rows into the new ones.
        with_rows := NOT EXISTS (SELECT FROM pg_subscription_rel AS r WHERE r.srrelid = (ix || '.generations')::regclass);
        SELECT a.attname INTO labels
        FROM pg_depend AS d JOIN pg_attribute AS a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
        WHERE d.classid = 'pg_proc'::regclass AND d.objid = to_regproc(ix || '.labels_of') AND d.refclassid = 'pg_class'::regclass;
    END IF;

    -- What is format 1's alone, but for the tables that have yet to be copied. Nothing cascades to what the user made.
    FOR object IN
        SELECT o.kind, string_agg(o.name, ', ') AS names FROM (
            SELECT 1, CASE c.relkind WHEN 'v' THEN 'VIEW' ELSE 'FOREIGN TABLE' END, c.oid::regclass::text FROM pg_class AS c
            WHERE c.relnamespace = home AND c.relkind IN ('v', 'f') AND c.relname ~ old_shard_relations
            UNION ALL
            SELECT 2, 'FUNCTION', p.oid::regprocedure::text FROM pg_proc AS p WHERE p.pronamespace = home AND p.proname ~ old_functions
        ) AS o (turn, kind, name) GROUP BY o.turn, o.kind ORDER BY o.turn
    LOOP
        EXECUTE format('DROP %s %s', object.kind, object.names);
    END LOOP;
    -- These two gain arguments, which takes a new function. If a user's view depends on the old one, that passes its calls on.
    FOR object IN
        SELECT p.oid::regprocedure AS old, p.proname AS name, pg_get_function_result(p.oid) AS result FROM pg_proc AS p
        WHERE p.pronamespace = home AND p.proname IN ('duplicates', 'duplicate_groups') AND p.pronargs = 1 AND NOT dropping
    LOOP
        BEGIN
            EXECUTE format('DROP FUNCTION %s', object.old);
        EXCEPTION WHEN dependent_objects_still_exist THEN
            EXECUTE format('ALTER FUNCTION %s RENAME TO %s_1', object.old, object.name);
            EXECUTE format('CREATE OR REPLACE FUNCTION %s.%s_1(radius integer) RETURNS %s LANGUAGE plpgsql STABLE AS %L',
                ix, object.name, object.result, format('BEGIN RETURN QUERY SELECT * FROM %s.%s(radius); END', ix, object.name));
        END;
    END LOOP;
    EXECUTE format('DROP TABLE IF EXISTS %1$s.settings, %1$s.generations', ix);
    IF NOT dropping AND old_definition -> 'shard' = '0' THEN
        -- A coordinator's list of shards becomes a view. Its foreign servers and user mappings stay as they are.
        EXECUTE format($$SELECT string_agg(format('(%%s, %%L)', number, address), ', ' ORDER BY number) FROM %s.shards$$, ix) INTO listed;
        EXECUTE format('DROP TABLE %1$s.shards; CREATE VIEW %1$s.shards (number, address) AS VALUES %2$s', ix, listed);
    END IF;
    SELECT string_agg(c.oid::regclass::text, ', ') INTO listed FROM pg_class AS c
    WHERE c.relnamespace = home AND c.relkind = 'r' AND c.relname ~ old_tables;
    IF dropping THEN
        EXECUTE coalesce('DROP TABLE ' || listed, '');
        RETURN;
    END IF;

    -- The definition, and a function whose argument gives the type of the indexed column. Both are about to be renewed.
    learned := g.definition -> 'model' <> 'null';
    reranks := coalesce((first_shard -> 'reranks')::boolean, labels IS NULL AND g.rerank_by_default);
    EXECUTE format('CREATE FUNCTION %s.definition() RETURNS jsonb LANGUAGE sql RETURN %L::jsonb', ix,
        old_definition - 'value_type' - 'rows_can_vanish' || jsonb_build_object(
            'format', 2,
            'labels', coalesce(first_shard ->> 'labels', labels),
            'reranks', reranks,
            'n_bits', g.n_bits,
            'recipe', g.definition -> 'recipe',
            'partitioned', (SELECT c.relkind = 'p' FROM pg_class AS c WHERE c.oid = source)));
    EXECUTE format('CREATE FUNCTION %s.width_of(value %s) RETURNS integer LANGUAGE sql RETURN 0', ix,
        (SELECT format_type(p.prorettype, -1) FROM pg_proc AS p WHERE p.oid = to_regproc(ix || '.value_of')));
    IF labels IS NOT NULL AND pg_has_role((SELECT c.relowner FROM pg_class AS c WHERE c.oid = source), 'USAGE') THEN
        EXECUTE format('CREATE STATISTICS %s.labels ON (%I IS NULL) FROM %s', ix, labels, source);
    END IF;
    IF to_regclass(ix || '.codes') IS NULL THEN
        EXECUTE format('CREATE VIEW %1$s.codes AS '
            'SELECT c.id, "bit"(c.code, %2$s, false)::bit(%2$s) AS code FROM %1$s.current_codes() AS c', ix, g.n_bits);
    END IF;
    IF obj_description(to_regclass(ix || '.codes'), 'pg_class') IS NULL THEN
        EXECUTE format('COMMENT ON VIEW %s.codes IS %L', ix, 'The code of each row that a search can find.');
    END IF;

    -- Format 2's types and tables.
    IF learned THEN
        EXECUTE format('CREATE TYPE %s.label_column AS '
            '(number smallint, name name, type regtype, several boolean, fits_result boolean, as_written boolean)', ix);
        EXECUTE format('CREATE TYPE %s.voter AS (id %s, labels text[], distance float8)', ix, key_type);
    END IF;
    IF reranks THEN
        EXECUTE format('CREATE TYPE %s.place AS (cell integer, ring smallint, scale real, shift real, residual varbit)', ix);
        EXECUTE format('CREATE TYPE %s.leaf AS (cell integer, parent integer, distance float8, term float8)', ix);
    END IF;
    EXECUTE format($$
        CREATE TYPE %1$s.layer AS (inputs integer[], activation text, unit boolean, kind text, rank integer);
        CREATE TYPE %1$s.change AS (slot text, id %2$s, queued boolean, code varbit, place %3$s);
        CREATE TABLE %1$s.generations (
            generation bigint PRIMARY KEY,
            slot text NOT NULL UNIQUE CHECK (slot IN ('a', 'b')),
            state text NOT NULL CHECK (state IN ('filling', 'ready', 'current', 'retired')),
            builds bigint NOT NULL,
            n_bits integer NOT NULL,
            dimensions integer,
            model jsonb,
            layers %1$s.layer[],
            encodes_in_sql boolean NOT NULL,
            writes_at_once boolean NOT NULL,
            cells integer NOT NULL,
            levels integer NOT NULL,
            top_choices integer NOT NULL,
            blended boolean,
            probes integer[],
            reaches float8[],
            slacks integer[],
            candidates integer,
            thinning float8,
            spread float8,
            vector_probes integer,
            vector_beam integer,
            vector_candidates integer,
            crowding_power float8,
            usual_crowding float8,
            parts integer[] NOT NULL,
            part_bits integer NOT NULL,
            break_even_pages float8[] NOT NULL,
            few_matches integer NOT NULL,
            vote_depth integer,
            blank_label text,
            vote_weights float8[],
            strangeness_weights float8[],
            usual_strangeness float8[],
            files oid[],
            key_index oid,
            expression_id oid,
            expression_digest text,
            rows_can_vanish boolean,
            settled boolean);
        CREATE UNIQUE INDEX one_current_generation ON %1$s.generations (state) WHERE state = 'current';
        CREATE SEQUENCE %1$s.builds MINVALUE 0;
        CREATE TABLE %1$s.reports (generation bigint PRIMARY KEY, recipe jsonb, report jsonb NOT NULL, partitions jsonb NOT NULL);
        CREATE TABLE %1$s.lapses (writer text PRIMARY KEY DEFAULT pg_current_xact_id()::text, reason text NOT NULL);
        CREATE TABLE %1$s.filled_ranges (generation bigint, number integer, PRIMARY KEY (generation, number));
        ALTER TABLE %1$s.reports ENABLE ROW LEVEL SECURITY;
        ALTER TABLE %1$s.lapses ENABLE ROW LEVEL SECURITY;
        ALTER TABLE %1$s.filled_ranges ENABLE ROW LEVEL SECURITY$$,
        ix, key_type, CASE WHEN reranks THEN ix || '.place' ELSE 'integer[]' END);
    part_columns := CASE WHEN learned THEN 0 ELSE least(16, greatest(1, round(g.n_bits / 16::float8))) END;
    -- The old column is gone if pgvector was dropped. The index then lacks its model, and its status says so.
    SELECT a.atttypid INTO weights_type FROM pg_attribute AS a
    WHERE a.attrelid = to_regclass(format('%s.units_%s', ix, g.generation)) AND a.attname = 'weights';
    in_sql := (g.definition -> 'runs_in_sql')::boolean AND weights_type IS NOT NULL;
    IF in_sql THEN
        EXECUTE format('CREATE DOMAIN %s.floats AS %s', ix, weights_type);
    END IF;
    IF in_sql AND reranks THEN
        EXECUTE format('CREATE DOMAIN %s.halves AS %s.halfvec', ix, (SELECT t.typnamespace::regnamespace FROM pg_type AS t WHERE t.oid = weights_type));
    END IF;
    IF learned THEN
        EXECUTE format($$
            CREATE TABLE %1$s.spaces (
                name text PRIMARY KEY, digest text NOT NULL, dimensions integer NOT NULL, row_dimensions integer NOT NULL,
                normalizes boolean NOT NULL);
            CREATE TABLE %1$s.space_units (
                space text, layer smallint, unit integer, bias real NOT NULL, reals real[] NOT NULL, PRIMARY KEY (space, layer, unit)
            ) WITH (toast_tuple_target = 8160);
            CREATE TABLE %1$s.space_efforts (space text, generation bigint, settings jsonb NOT NULL, PRIMARY KEY (space, generation));
            CREATE TABLE %1$s.space_reports (space text, generation bigint, report jsonb NOT NULL, PRIMARY KEY (space, generation));
            CREATE TABLE %1$s.space_queries (
                space text, number integer, query real[] NOT NULL, keys text[] NOT NULL, PRIMARY KEY (space, number));
            ALTER TABLE %1$s.space_units ALTER reals SET STORAGE EXTERNAL, ENABLE ROW LEVEL SECURITY;
            ALTER TABLE %1$s.space_reports ENABLE ROW LEVEL SECURITY;
            ALTER TABLE %1$s.space_queries ENABLE ROW LEVEL SECURITY$$, ix);
    END IF;
    IF in_sql THEN
        EXECUTE format('ALTER TABLE %1$s.space_units ADD weights %1$s.floats GENERATED ALWAYS AS (reals::%1$s.floats) STORED, '
            'ALTER weights SET STORAGE EXTERNAL', ix);
    END IF;
    FOREACH slot IN ARRAY '{a, b}'::text[] LOOP
        EXECUTE format($$
            CREATE TABLE %1$s.codes_%2$s (
                id %3$s NOT NULL, %8$s code varbit NOT NULL, %5$s weights varbit, digest bigint
            ) WITH (%4$s);
            ALTER TABLE %1$s.codes_%2$s ALTER code SET STORAGE PLAIN, ENABLE ROW LEVEL SECURITY;
            CREATE TABLE %1$s.pending_%2$s (
                id %3$s NOT NULL, entry bigint NOT NULL DEFAULT date_part('epoch', clock_timestamp()) * 1000000
            ) WITH (%4$s);
            ALTER TABLE %1$s.pending_%2$s ENABLE ROW LEVEL SECURITY;
            CREATE TABLE %1$s.units_%2$s (layer smallint, unit integer, bias real NOT NULL, reals real[], PRIMARY KEY (layer, unit))
            WITH (toast_tuple_target = 8160);
            ALTER TABLE %1$s.units_%2$s ALTER reals SET STORAGE EXTERNAL;
            CREATE TABLE %1$s.centres_%2$s (
                parent integer, cell integer, extent smallint, radius smallint NOT NULL, centre varbit NOT NULL, %6$s
                PRIMARY KEY (parent, extent, cell) INCLUDE (radius, centre)
            ) WITH (autovacuum_vacuum_insert_threshold = 0, autovacuum_vacuum_insert_scale_factor = 0%7$s);
            ALTER TABLE %1$s.centres_%2$s ALTER centre SET STORAGE PLAIN, ALTER centre SET STATISTICS 0, ENABLE ROW LEVEL SECURITY$$,
            ix, slot, concat(key_type, key_collation), vacuumed_often,
            CASE WHEN NOT reranks THEN concat('cell integer, ring smallint, ',
                (SELECT string_agg(format('part_%s integer, ', j), '') || 'parities smallint, ' FROM generate_series(1, part_columns) AS j)) END,
            CASE WHEN reranks THEN 'half_square real, shrink real, reals real[],' END,
            CASE WHEN reranks THEN ', toast_tuple_target = 8160' END,
            CASE WHEN reranks THEN 'residual varbit, shift real, scale real, ring smallint, cell integer,' END);
        IF reranks THEN
            EXECUTE format('ALTER TABLE %s.codes_%s ALTER residual SET STORAGE PLAIN', ix, slot);
        END IF;
        IF in_sql AND reranks THEN
            EXECUTE format('ALTER TABLE %1$s.centres_%2$s ADD midpoint %1$s.halves', ix, slot);
        END IF;
        IF in_sql THEN
            EXECUTE format('ALTER TABLE %1$s.units_%2$s ADD weights %1$s.floats, ALTER weights SET STORAGE EXTERNAL', ix, slot);
        END IF;
    END LOOP;

    -- Format 1 worked out from the layout's `collision` when look-ups beat a scan, and kept that only in its functions.
    DECLARE
        parts integer := jsonb_array_length(layout -> 'parts');
        width integer := layout -> 'part_bits';
        -- How many values lie within 0, 1, ... 4 bits of a part.
        balls float8[] := ARRAY(
            SELECT sum(CASE WHEN flips <= width THEN factorial(width) / factorial(flips) / factorial(width - flips) END) OVER (ORDER BY flips)
            FROM generate_series(0, 4) AS flips);
        look_ups float8;
        saving float8;
    BEGIN
        FOR radius IN 0 .. 5 * parts - 1 LOOP
            look_ups := (SELECT sum(balls[(radius - j) / parts + 1]) FROM generate_series(0, least(radius, parts - 1)) AS j);
            saving := 1 - look_ups * (layout -> 'collision')::float8 * CASE WHEN g.n_bits <= 128 THEN 2 ELSE 22 END;
            EXIT WHEN saving < 0.3;
            break_even_pages := break_even_pages || floor(look_ups * 20 / saving / (8192 / (48 + 4 * parts + g.n_bits / 8)));
        END LOOP;
    END;

    -- The generation. A first build that never finished is marked as in format 2, so that it can be run again.
    IF with_rows THEN
        EXECUTE format('INSERT INTO %1$s.generations SELECT * FROM jsonb_populate_record(NULL::%1$s.generations, $1)', ix)
        USING to_jsonb(g) || layout || jsonb_build_object(
            'slot', 'a',
            'state', CASE WHEN is_finished THEN 'current' ELSE 'filling' END,
            'builds', 1,
            -- Format 1's cells become a tree of one level.
            'levels', least(1, (layout -> 'cells')::integer),
            'top_choices', least(1, (layout -> 'cells')::integer),
            'model', CASE WHEN learned THEN (g.definition -> 'model') - 'layers' - 'ranks' END,
            'layers', CASE WHEN learned THEN (
                SELECT jsonb_agg(l.layer || jsonb_build_object('rank', g.definition #> '{model, ranks}' -> l.place::integer - 1) ORDER BY l.place)
                FROM jsonb_array_elements(g.definition #> '{model, layers}') WITH ORDINALITY AS l (layer, place)) END,
            'encodes_in_sql', in_sql,
            'writes_at_once', (g.definition -> 'writes_at_once')::boolean AND (in_sql OR NOT learned),
            'break_even_pages', break_even_pages,
            'few_matches', greatest(1000, round(3 * floor(sqrt((layout -> 'rows')::numeric)), -2)));
        -- By this, a writer whose snapshot is too old to see the generation learns that there is one.
        PERFORM setval(ix || '.builds', 1);
        IF to_regclass(format('%s.partitions_%s', ix, g.generation)) IS NOT NULL THEN
            EXECUTE format('SELECT jsonb_object_agg(trigger::text, file::bigint) FROM %s.partitions_%s', ix, g.generation) INTO partitions;
        END IF;
        EXECUTE format('INSERT INTO %s.reports VALUES ($1, $2, $3, $4)', ix)
        USING g.generation, NULLIF(g.definition -> 'recipe', 'null'),
            CASE WHEN is_finished THEN g.report ELSE '{"creating": true}' END, coalesce(partitions, '{}');
    END IF;
    IF with_rows AND is_finished THEN
        -- An old entry is a small number, and so counts as earlier than any new one.
        EXECUTE format($$
            INSERT INTO %1$s.codes_a (%3$s%4$s) SELECT %3$s%5$s FROM %1$s.codes_%2$s;
            INSERT INTO %1$s.pending_a SELECT id, entry FROM %1$s.pending_%2$s;
            INSERT INTO %1$s.centres_a (parent, cell, extent, radius, centre)
            SELECT -1, cell, 0, coalesce(filled.radius, length(centre)), centre
            FROM %1$s.centres_%2$s LEFT JOIN (SELECT cell, max(ring) AS radius FROM %1$s.codes_a GROUP BY cell) AS filled USING (cell)
            ORDER BY cell$$,
            ix, g.generation, (
                SELECT string_agg(a.attname, ', ') FROM pg_attribute AS a
                WHERE a.attrelid = format('%s.codes_%s', ix, g.generation)::regclass AND a.attname ~ '^(id|cell|ring|part_\d+|code|weights)$'),
            CASE WHEN layout -> 'parts' <> '[]' THEN ', parities' END,
            CASE WHEN layout -> 'parts' <> '[]' THEN concat(', 0', (
                SELECT string_agg(format(' + %s * (bit_count(part_%s::bit(32)) %% 2)', 1 << (j - 2), j), '')
                FROM generate_series(2, least(4, jsonb_array_length(layout -> 'parts'))) AS j)) END);
        IF weights_type IS NOT NULL THEN
            EXECUTE format('INSERT INTO %1$s.units_a (layer, unit, bias, %3$s) '
                'SELECT layer, unit, bias, weights FROM %1$s.units_%2$s ORDER BY layer, unit',
                ix, g.generation, CASE WHEN in_sql THEN 'weights' ELSE 'reals' END);
        END IF;
    END IF;
    EXECUTE 'DROP TABLE ' || listed;

    -- Indexes are faster to build than to keep up to date.
    FOREACH slot IN ARRAY '{a, b}'::text[] LOOP
        EXECUTE format($$
            ALTER TABLE %1$s.codes_%2$s ADD PRIMARY KEY (id);
            ALTER TABLE %1$s.pending_%2$s ADD PRIMARY KEY (id, entry);
            CREATE INDEX pending_%2$s_by_entry ON %1$s.pending_%2$s (entry);
            CREATE INDEX codes_%2$s_by_cell ON %1$s.codes_%2$s %4$s %3$s;
            CREATE INDEX codes_%2$s_strays ON %1$s.codes_%2$s (ring) INCLUDE (id, code) WHERE ring < 0$$,
            ix, slot, CASE WHEN NOT learned THEN 'WHERE cell IS NOT NULL' END,
            CASE WHEN reranks THEN '(cell)' ELSE '(cell, ring) INCLUDE (id, code)' END);
        IF reranks THEN
            EXECUTE format('CLUSTER %1$s.codes_%2$s USING codes_%2$s_by_cell', ix, slot);
        END IF;
        FOR j IN 1 .. part_columns LOOP
            EXECUTE format('CREATE INDEX codes_%2$s_by_part_%3$s ON %1$s.codes_%2$s (part_%3$s%5$s) %4$s WHERE part_%3$s IS NOT NULL',
                ix, slot, j, CASE WHEN g.n_bits <= 128 THEN 'INCLUDE (id, code)' END, CASE j WHEN 1 THEN ', parities' END);
        END LOOP;
    END LOOP;
END
$migration$;
