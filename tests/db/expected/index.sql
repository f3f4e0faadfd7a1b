-- The dvcsh_pg index "ix". It starts untrained, and scans the table until "dvcsh index rebuild" has run.

-- This script names pgvector's schema as the database that it was made on has it.
DO $$
DECLARE
    home name;
    can_encode boolean;
    fault text;
BEGIN
    SELECT * INTO home, can_encode FROM (SELECT n.nspname, ARRAY(SELECT p.proname FROM pg_proc AS p WHERE p.pronamespace = n.oid AND p.proname = ANY (needed)) @> needed
FROM pg_extension AS e JOIN pg_namespace AS n ON n.oid = e.extnamespace,
    CAST('{binary_quantize, hamming_distance, l2_normalize, vector_concat}' AS name[]) AS needed
WHERE e.extname = 'vector' AND has_schema_privilege(n.oid, 'USAGE')) AS installed;
    fault := CASE
        WHEN home IS NULL THEN 'it is not installed here, or its schema may not be used'
        WHEN home <> 'public' THEN format('here it is in schema %I', home)
        WHEN NOT can_encode THEN 'here it is older than 0.7'
    END;
    IF fault IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('this script needs pgvector in schema %I, but %s', 'public', fault),
            HINT = 'Run "dvcsh index sql" again on a database that has pgvector as this one does, or use create_index here.';
    END IF;
END
$$;

-- A publication can take in new tables by itself, and a subscriber that lacks one of them stops for good.
DO $$
DECLARE
    publication name := (SELECT min(p.pubname::text) FROM pg_catalog.pg_publication AS p WHERE p.puballtables);
BEGIN
    IF publication IS NULL AND to_regclass('pg_catalog.pg_publication_namespace') IS NOT NULL THEN
        SELECT p.pubname INTO publication
        FROM pg_catalog.pg_publication AS p
        JOIN pg_catalog.pg_publication_namespace AS member ON member.pnpubid = p.oid
        JOIN pg_catalog.pg_namespace AS n ON n.oid = member.pnnspid
        WHERE n.nspname = 'ix';
    END IF;
    IF publication IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('publication %I would send the tables of index %I to subscribers that lack them, '
                'and they would stop', publication, 'ix'),
            HINT = 'Publish your tables by name instead. Or give each subscriber the index first, with the DDL of '
                '"dvcsh index sql", and then pass subscribers_ready=True (--subscribers-ready). '
                'Afterwards run ALTER SUBSCRIPTION ... REFRESH PUBLICATION on each. '
                'For an upgrade, pass it here first, and then upgrade each subscriber, which waits until then.';
    END IF;
END
$$;

-- CREATE SCHEMA IF NOT EXISTS would demand the right to create a schema, even where there is one.
DO $$
DECLARE
    holder text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace AS n WHERE n.nspname = 'ix') THEN
        CREATE SCHEMA "ix";
        -- Default privileges may have opened it.
        FOR holder IN
            SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
            FROM pg_catalog.pg_namespace AS n, aclexplode(n.nspacl) AS a
            WHERE n.nspname = 'ix' AND a.grantee <> n.nspowner
        LOOP
            EXECUTE format('REVOKE ALL ON SCHEMA %I FROM %s', 'ix', holder);
        END LOOP;
    END IF;
END
$$;

CREATE TYPE "ix".hit AS (id "pg_catalog"."int8", distance float8);

-- A step of the model. `rank` is 2 for a matrix of weights, 1 for one weight a value, and 0 for none.
CREATE TYPE "ix".layer AS (inputs integer[], activation text, unit boolean, kind text, rank integer);

-- See predict/labels.sql.
CREATE TYPE "ix".label_column AS (number smallint, name name, type regtype, several boolean, fits_result boolean, as_written boolean);

-- A row near a query, with its labels as text.
CREATE TYPE "ix".voter AS (id "pg_catalog"."int8", labels text[], distance float8);

-- What a write to the user's table means for one key in one slot. Unless the key is `queued`, `code` is its new
-- code, or NULL if it has none. `place` is where the layout puts that code.
CREATE TYPE "ix".change AS (slot text, id "pg_catalog"."int8", queued boolean, code varbit, place integer[]);

-- One search, as the public functions hand it on. Without weights or a vector it is by plain Hamming distance.
CREATE TYPE "ix".request AS (
    code varbit,
    weights varbit,
    radius integer,
    probes integer,
    exact boolean,
    filter jsonb,
    ids "pg_catalog"."int8"[],
    leave_out "pg_catalog"."int8",
    rerank boolean,
    candidates integer,
    vector real[]
);

-- What names the user's table and columns. PostgreSQL stores these bodies parsed, so they follow
-- renames. They are inlined, and run with the caller's rights.
CREATE FUNCTION "ix".source_table() RETURNS regclass LANGUAGE sql STABLE PARALLEL SAFE
RETURN '"public"."tickets"'::regclass;

CREATE FUNCTION "ix".key_of(t "public"."tickets") RETURNS "pg_catalog"."int8" LANGUAGE sql STABLE
RETURN ((t)."id")::"pg_catalog"."int8";

CREATE FUNCTION "ix".value_of(t "public"."tickets") RETURNS "public"."vector" LANGUAGE sql STABLE
RETURN (t)."embedding";

CREATE FUNCTION "ix".source() RETURNS TABLE (id "pg_catalog"."int8", value "public"."vector") LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT (t."id")::"pg_catalog"."int8", t."embedding" FROM "public"."tickets" AS t;
END;

-- The rows that this transaction wrote. Under REPEATABLE READ, source() may also show one that another has deleted.
CREATE FUNCTION "ix".own_writes() RETURNS TABLE (id "pg_catalog"."int8", value "public"."vector") LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (t."id")::"pg_catalog"."int8", t."embedding" FROM "public"."tickets" AS t WHERE age(t.xmin) <= 0;
END;

-- This only marks the label column, so that a build finds it after a rename. Unlike a function or a view, statistics
-- let the column change its type or be dropped. They are the table owner's to make; other roles go by the name.
DO $$
BEGIN
    IF pg_has_role((SELECT c.relowner FROM pg_catalog.pg_class AS c WHERE c.oid = "ix".source_table()), 'USAGE') THEN
        CREATE STATISTICS "ix".labels ON ("category" IS NULL) FROM "public"."tickets";
    END IF;
END
$$;

-- With no rows in any of these tables the index is untrained, and searches scan the user's table. A build only writes
-- rows. Every table has a primary key, without which a publication would refuse our updates and deletes.

-- A generation is a model with its codes. The slots a and b take turns at holding them.
CREATE TABLE "ix".generations (
    generation bigint PRIMARY KEY,
    slot text NOT NULL UNIQUE CHECK (slot IN ('a', 'b')),
    -- filling: writers only queue their keys. ready: complete and kept in step. current: also searched.
    -- retired: waiting for its last readers.
    state text NOT NULL CHECK (state IN ('filling', 'ready', 'current', 'retired')),
    -- How many builds have begun. See the sequence below.
    builds bigint NOT NULL,
    n_bits integer NOT NULL,
    dimensions integer,
    model jsonb,
    layers "ix".layer[],
    encodes_in_sql boolean NOT NULL,
    writes_at_once boolean NOT NULL,

    -- The layout: a tree with this many leaves and levels, or else parts.
    cells integer NOT NULL,
    levels integer NOT NULL,
    -- Each code lies below one of this many tops that are nearest to it. 0 promises nothing.
    top_choices integer NOT NULL,
    -- Whether the build made sure that no centre gives a row's code away.
    blended boolean,
    -- For up to 10, 30, 100, 300... results: a search reads at most probes[i] cells, none whose centre is more than
    -- reaches[i] times as far as the nearest, and weighs no row more than slacks[i] bits farther than that centre.
    probes integer[],
    reaches float8[],
    slacks integer[],
    candidates integer,
    -- A filter on copied columns that keeps 1/s of the rows near the query reads s ^ thinning times as many cells. That
    -- can be fewer, since it also thins out the near copies that an unfiltered search has to find.
    thinning float8,
    -- Cells of vectors: the usual row's distance from their origin, and the effort of a search by vector for 10 results.
    -- It keeps vector_beam nodes on each level, and reads about vector_probes leaves, times
    -- (its crowding / usual_crowding) ^ crowding_power.
    spread float8,
    vector_probes integer,
    vector_beam integer,
    vector_candidates integer,
    crowding_power float8,
    usual_crowding float8,
    -- The first bit of each part, counted from 0.
    parts integer[] NOT NULL,
    part_bits integer NOT NULL,
    -- Look-ups at radius r beat a scan from break_even_pages[r + 1] pages of codes.
    break_even_pages float8[] NOT NULL,
    -- Up to this many matching rows are cheaper to rank than candidates are to sift.
    few_matches integer NOT NULL,

    -- The calibration. predict looks for labels among vote_depth hits at first, takes blank_label for none, and weighs
    -- the evidence for each label by vote_weights. novelty weighs three distances and a logit by strangeness_weights, and
    -- places the sum among these quantiles of the table's own rows.
    vote_depth integer,
    blank_label text,
    vote_weights float8[],
    strangeness_weights float8[],
    usual_strangeness float8[],

    -- The user's table as it was when its keys were last seen to match the codes. See the view `intact`.
    files oid[],
    key_index oid,
    expression_id oid,
    expression_digest text,
    rows_can_vanish boolean,
    -- Never stored. current_generation() sets it if every code that a search finds can be returned as it is.
    settled boolean
);
-- A restore of data into a trained index must not give it a second model to search.
CREATE UNIQUE INDEX one_current_generation ON "ix".generations (state) WHERE state = 'current';

-- A sequence shows its latest value even to an old snapshot, which so learns that it has missed a build.
CREATE SEQUENCE "ix".builds MINVALUE 0;

-- What a build counted and measured, and how it trained. Only the owner may know: it tells of every tenant's rows.
CREATE TABLE "ix".reports (generation bigint PRIMARY KEY, recipe jsonb, report jsonb NOT NULL, partitions jsonb NOT NULL);
ALTER TABLE "ix".reports ENABLE ROW LEVEL SECURITY;

-- Transactions whose writes the triggers could neither follow nor queue. Searches scan the table until a sync.
CREATE TABLE "ix".lapses (writer text PRIMARY KEY DEFAULT pg_current_xact_id()::text, reason text NOT NULL);
ALTER TABLE "ix".lapses ENABLE ROW LEVEL SECURITY;

-- The ranges of keys that a build's workers have written.
CREATE TABLE "ix".filled_ranges (generation bigint, number integer, PRIMARY KEY (generation, number));
ALTER TABLE "ix".filled_ranges ENABLE ROW LEVEL SECURITY;

-- Searches read codes index-only, which needs them vacuumed soon after writes. Truncating a table's end would lock
-- writers and standbys out.
CREATE TABLE "ix".codes_a (
    id "pg_catalog"."int8" PRIMARY KEY,
    code varbit NOT NULL,
    cell integer,
    ring smallint,
    -- The row's weights as a query, where the database cannot work them out.
    weights varbit,
    -- A digest of the value that the code was made from, where writes are queued.
    digest bigint
) WITH (
    autovacuum_vacuum_scale_factor = 0.002, autovacuum_vacuum_threshold = 200,
    autovacuum_vacuum_insert_scale_factor = 0.002, autovacuum_vacuum_insert_threshold = 200, vacuum_truncate = false
);
-- Otherwise a code is stored with a short header, and every comparison copies it first.
ALTER TABLE "ix".codes_a ALTER code SET STORAGE PLAIN, ENABLE ROW LEVEL SECURITY;

-- Keys whose code is out of date. Searches leave them out. Writers only append, so they never wait for a worker. An
-- entry is a time in microseconds, since a restore or a subscription can bring rows that a sequence does not know.
CREATE TABLE "ix".pending_a (
    id "pg_catalog"."int8",
    entry bigint DEFAULT date_part('epoch', clock_timestamp()) * 1000000,
    PRIMARY KEY (id, entry)
) WITH (
    autovacuum_vacuum_scale_factor = 0.002, autovacuum_vacuum_threshold = 200,
    autovacuum_vacuum_insert_scale_factor = 0.002, autovacuum_vacuum_insert_threshold = 200, vacuum_truncate = false
);
CREATE INDEX pending_a_by_entry ON "ix".pending_a (entry);
ALTER TABLE "ix".pending_a ENABLE ROW LEVEL SECURITY;

-- The model: one row for each output of each layer. If pgvector can run it, its weights are in a column of that
-- type, and otherwise in `reals`. Rows stay whole while they fit a page. Layer 0 is the table's mean direction, for novelty.
-- Layer -1 has the bit worths of spaces/maps.sql.
CREATE TABLE "ix".units_a (layer smallint, unit integer, bias real NOT NULL, reals real[], PRIMARY KEY (layer, unit))
WITH (toast_tuple_target = 8160);
ALTER TABLE "ix".units_a ALTER reals SET STORAGE EXTERNAL;

-- The tree of cells. The leaves are numbered from 0, and the nodes above them follow. The top level has parent -1.
-- No code below a node, strays aside, is farther than `radius` from its centre, or than `extent` from its parent's.
-- Centres tell of rows that the caller may not read, so row-level security guards them. See the view nodes_a.
CREATE TABLE "ix".centres_a (
    parent integer,
    cell integer,
    extent smallint,
    radius smallint NOT NULL,
    centre varbit NOT NULL,
    PRIMARY KEY (parent, extent, cell) INCLUDE (radius, centre)
) WITH (autovacuum_vacuum_insert_threshold = 0, autovacuum_vacuum_insert_scale_factor = 0);
-- The planner would pass statistics to any operator in a query of that view.
ALTER TABLE "ix".centres_a ALTER centre SET STORAGE PLAIN, ALTER centre SET STATISTICS 0, ENABLE ROW LEVEL SECURITY;

-- Ready codes may be arranged in cells or by parts, so each of their indexes holds only the rows that use it.
CREATE INDEX codes_a_by_cell ON "ix".codes_a (cell, ring) INCLUDE (id, code);
CREATE INDEX codes_a_strays ON "ix".codes_a (ring) INCLUDE (id, code) WHERE ring < 0;

-- Searches read codes index-only, which needs them vacuumed soon after writes. Truncating a table's end would lock
-- writers and standbys out.
CREATE TABLE "ix".codes_b (
    id "pg_catalog"."int8" PRIMARY KEY,
    code varbit NOT NULL,
    cell integer,
    ring smallint,
    -- The row's weights as a query, where the database cannot work them out.
    weights varbit,
    -- A digest of the value that the code was made from, where writes are queued.
    digest bigint
) WITH (
    autovacuum_vacuum_scale_factor = 0.002, autovacuum_vacuum_threshold = 200,
    autovacuum_vacuum_insert_scale_factor = 0.002, autovacuum_vacuum_insert_threshold = 200, vacuum_truncate = false
);
-- Otherwise a code is stored with a short header, and every comparison copies it first.
ALTER TABLE "ix".codes_b ALTER code SET STORAGE PLAIN, ENABLE ROW LEVEL SECURITY;

-- Keys whose code is out of date. Searches leave them out. Writers only append, so they never wait for a worker. An
-- entry is a time in microseconds, since a restore or a subscription can bring rows that a sequence does not know.
CREATE TABLE "ix".pending_b (
    id "pg_catalog"."int8",
    entry bigint DEFAULT date_part('epoch', clock_timestamp()) * 1000000,
    PRIMARY KEY (id, entry)
) WITH (
    autovacuum_vacuum_scale_factor = 0.002, autovacuum_vacuum_threshold = 200,
    autovacuum_vacuum_insert_scale_factor = 0.002, autovacuum_vacuum_insert_threshold = 200, vacuum_truncate = false
);
CREATE INDEX pending_b_by_entry ON "ix".pending_b (entry);
ALTER TABLE "ix".pending_b ENABLE ROW LEVEL SECURITY;

-- The model: one row for each output of each layer. If pgvector can run it, its weights are in a column of that
-- type, and otherwise in `reals`. Rows stay whole while they fit a page. Layer 0 is the table's mean direction, for novelty.
-- Layer -1 has the bit worths of spaces/maps.sql.
CREATE TABLE "ix".units_b (layer smallint, unit integer, bias real NOT NULL, reals real[], PRIMARY KEY (layer, unit))
WITH (toast_tuple_target = 8160);
ALTER TABLE "ix".units_b ALTER reals SET STORAGE EXTERNAL;

-- The tree of cells. The leaves are numbered from 0, and the nodes above them follow. The top level has parent -1.
-- No code below a node, strays aside, is farther than `radius` from its centre, or than `extent` from its parent's.
-- Centres tell of rows that the caller may not read, so row-level security guards them. See the view nodes_b.
CREATE TABLE "ix".centres_b (
    parent integer,
    cell integer,
    extent smallint,
    radius smallint NOT NULL,
    centre varbit NOT NULL,
    PRIMARY KEY (parent, extent, cell) INCLUDE (radius, centre)
) WITH (autovacuum_vacuum_insert_threshold = 0, autovacuum_vacuum_insert_scale_factor = 0);
-- The planner would pass statistics to any operator in a query of that view.
ALTER TABLE "ix".centres_b ALTER centre SET STORAGE PLAIN, ALTER centre SET STATISTICS 0, ENABLE ROW LEVEL SECURITY;

-- Ready codes may be arranged in cells or by parts, so each of their indexes holds only the rows that use it.
CREATE INDEX codes_b_by_cell ON "ix".codes_b (cell, ring) INCLUDE (id, code);
CREATE INDEX codes_b_strays ON "ix".codes_b (ring) INCLUDE (id, code) WHERE ring < 0;

-- A query space maps vectors of another kind to the table's own. No build changes a map, so these tables have no slots.
CREATE TABLE "ix".spaces (
    name text PRIMARY KEY,
    -- Of the weights. A client that has mapped a query sends it along, and so learns that the space was replaced.
    digest text NOT NULL,
    dimensions integer NOT NULL,
    row_dimensions integer NOT NULL,
    -- Whether a query is first scaled to length 1.
    normalizes boolean NOT NULL
);

-- Layer 1 is hidden, and may have no units. Layer 2 takes the query followed by layer 1, and gives the mapped vector.
CREATE TABLE "ix".space_units (
    space text, layer smallint, unit integer, bias real NOT NULL, reals real[] NOT NULL, PRIMARY KEY (space, layer, unit)
) WITH (toast_tuple_target = 8160);
ALTER TABLE "ix".space_units ALTER reals SET STORAGE EXTERNAL, ENABLE ROW LEVEL SECURITY;

-- A mapped query lies farther from all rows than a row does, so it takes more effort. `settings` has the columns of
-- `generations` that a search in the space goes by instead.
CREATE TABLE "ix".space_efforts (space text, generation bigint, settings jsonb NOT NULL, PRIMARY KEY (space, generation));

-- Only the owner may read the last two. A report tells what the trial for a generation found, or under number 0 what
-- learning counted. The trial's queries have the keys of the rows to find, as text, if learning never saw them.
CREATE TABLE "ix".space_reports (space text, generation bigint, report jsonb NOT NULL, PRIMARY KEY (space, generation));
ALTER TABLE "ix".space_reports ENABLE ROW LEVEL SECURITY;
CREATE TABLE "ix".space_queries (space text, number integer, query real[] NOT NULL, keys text[] NOT NULL, PRIMARY KEY (space, number));
ALTER TABLE "ix".space_queries ENABLE ROW LEVEL SECURITY;

-- Function bodies name pgvector's type by this domain, which follows ALTER EXTENSION vector SET SCHEMA.
CREATE DOMAIN "ix".floats AS "public".vector;

ALTER TABLE "ix".units_a ADD weights "ix".floats, ALTER weights SET STORAGE EXTERNAL;
ALTER TABLE "ix".units_b ADD weights "ix".floats, ALTER weights SET STORAGE EXTERNAL;
-- No rebuild could bring a space's weights back, so `reals` keeps them in case pgvector is dropped.
ALTER TABLE "ix".space_units ADD weights "ix".floats GENERATED ALWAYS AS (reals::"ix".floats) STORED, ALTER weights SET STORAGE EXTERNAL;

-- The definition is a function, not a row, so that a dump of the schema alone holds it.
CREATE OR REPLACE FUNCTION "ix".definition() RETURNS jsonb LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '{"format": 2, "include": [], "key": {"composite": false, "parts": [{"name": "id", "place": 1}]}, "labels": "category", "metric": "cosine", "n_bits": null, "name": "ix", "partitioned": false, "queue": false, "recipe": null, "reranks": false, "scope": null, "shard": null, "shard_timeout": null, "value_kind": "vector"}'::jsonb;

-- Keys are compared only through these functions. They are inlined, so an index can serve each, and stored parsed,
-- so they find their operators under any search_path and after an extension has moved.

-- For the user's table, whose unique index has each column apart.
CREATE OR REPLACE FUNCTION "ix".same_row(a "pg_catalog"."int8", b "pg_catalog"."int8") RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN a = b;

-- For our tables, which hold a key in one column.
CREATE OR REPLACE FUNCTION "ix".same_key(a "pg_catalog"."int8", b "pg_catalog"."int8") RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN a = b;

CREATE OR REPLACE FUNCTION "ix".among(a "pg_catalog"."int8", keys "pg_catalog"."int8"[]) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN a = ANY (keys);

-- A longer key may fit the user's index, but not ours, whose entries hold more. Such a row is left out.
CREATE OR REPLACE FUNCTION "ix".key_fits(id "pg_catalog"."int8") RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN true;

-- Today's names of the table's columns that key_of, value_of or one of copied_1, copied_2... reads.
CREATE OR REPLACE FUNCTION "ix".columns_of(accessor name) RETURNS name[] LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ARRAY(
        SELECT a.attname
        FROM pg_catalog.pg_proc AS p
        JOIN pg_catalog.pg_depend AS d ON d.classid = 'pg_catalog.pg_proc'::regclass AND d.objid = p.oid
        JOIN pg_catalog.pg_attribute AS a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
        WHERE p.proname = accessor AND p.pronamespace = '"ix"'::regnamespace
          AND d.refclassid = 'pg_catalog.pg_class'::regclass AND d.refobjid = "ix".source_table()
        ORDER BY a.attnum);
END
$$;

-- The number of dimensions, or of bits, of a value of the indexed column.
CREATE OR REPLACE FUNCTION "ix".width_of(value "public"."vector") RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN "public".vector_dims(value);

-- Whether a value can be indexed among values of `width`. Python's Reader tells why another cannot.
CREATE OR REPLACE FUNCTION "ix".is_usable(value "public"."vector", width integer) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ("ix".width_of(value) = width) IS TRUE;

-- The width that most of the first rows have, for an index that has no build to go by.
CREATE OR REPLACE FUNCTION "ix".usual_width() RETURNS integer LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN (
        SELECT mode() WITHIN GROUP (ORDER BY first.width)
        FROM (SELECT "ix".width_of(t.value) FROM "ix".source() AS t WHERE "ix".width_of(t.value) > 0 LIMIT 201) AS first (width));
END
$$;

-- A plain cast refuses values that are too small for `real`. NumPy and pgvector take them as 0.
CREATE OR REPLACE FUNCTION "ix".as_reals(vector float8[]) RETURNS real[] LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN vector::real[];
EXCEPTION WHEN numeric_value_out_of_range THEN
    RETURN ARRAY(SELECT CASE WHEN abs(x) <= 2::float8 ^ -150 THEN 0 ELSE x END FROM unnest(vector) AS x)::real[];
END
$$;

CREATE OR REPLACE FUNCTION "ix".reals_of(value "public"."vector") RETURNS real[] LANGUAGE sql IMMUTABLE
RETURN value::real[];

-- pgvector counts differing bits without building the XOR first.
CREATE OR REPLACE FUNCTION "ix".hamming(a varbit, b varbit) RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN "public".hamming_distance(a, b);

-- Twice a row's weighted distance, less the sum of the weights. Flipping the query's bits under a plane w of its
-- weights changes a code's Hamming distance by |w| - 2 * (differing bits under w). So four plain distances give the
-- weighted one, with no AND for each row.
CREATE OR REPLACE FUNCTION "ix".score(stored varbit, code varbit, flipped_1 varbit, flipped_2 varbit, flipped_4 varbit)
RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT 7 * "ix".hamming(stored, code) - "ix".hamming(stored, flipped_1)
        - 2 * "ix".hamming(stored, flipped_2) - 4 * "ix".hamming(stored, flipped_4)
$$;

-- By what factor a search that wanted `wanted` rows, and got `got`, should look further.
CREATE OR REPLACE FUNCTION "ix".widening(wanted bigint, got integer) RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN greatest(2, least(10, 2 * wanted / (got + 1)));

-- Whether the codes can be trusted. Some changes to the user's table fire no trigger: a restore, a rewrite, a dropped
-- key, a new inheritance child. A search notices them here, and then checks each hit or scans the table instead.

-- A restore, a rewrite and a TRUNCATE each give a table a new file. A partitioned table has none.
CREATE OR REPLACE FUNCTION "ix".files(slot text) RETURNS oid[] LANGUAGE sql STABLE PARALLEL SAFE
RETURN ARRAY[
    coalesce(pg_relation_filenode("ix".source_table()), "ix".source_table()),
    pg_relation_filenode(CASE slot WHEN 'a' THEN '"ix".codes_a'::regclass ELSE '"ix".codes_b'::regclass END)];

-- An index that keeps the key unique, or NULL.
CREATE OR REPLACE FUNCTION "ix".key_index() RETURNS oid LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    key_columns name[] := "ix".columns_of('key_of');
BEGIN
    RETURN (
        SELECT min(i.indexrelid) FROM pg_catalog.pg_index AS i
        WHERE i.indrelid = "ix".source_table() AND i.indisunique AND i.indimmediate AND i.indisvalid AND i.indpred IS NULL
          AND i.indkey[: i.indnkeyatts - 1] <@ ARRAY(
              SELECT a.attnum FROM pg_catalog.pg_attribute AS a
              WHERE a.attrelid = "ix".source_table() AND a.attname = ANY (key_columns)));
END
$$;

-- The expressions that generate the indexed column and the copied ones, or NULLs. A new one has the highest id. Their
-- text depends on the search_path.
CREATE OR REPLACE FUNCTION "ix".expression(OUT id oid, OUT digest text)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT max(d.oid), encode(sha256(textsend(string_agg(pg_get_expr(d.adbin, d.adrelid), ', ' ORDER BY d.adnum))), 'hex') INTO id, digest
    FROM pg_attrdef AS d JOIN pg_attribute AS a ON a.attrelid = d.adrelid AND a.attnum = d.adnum
    WHERE d.adrelid = "ix".source_table() AND a.attgenerated <> ''
      AND (a.attname = ("ix".columns_of('value_of'))[1]);
END
$$;

-- Whether all four triggers fire, and may at least write to the table `lapses`.
CREATE OR REPLACE FUNCTION "ix".is_followed() RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN (
        SELECT count(*) = 4 FROM pg_catalog.pg_trigger AS t
        JOIN pg_catalog.pg_proc AS p ON p.oid = t.tgfoid
        JOIN pg_catalog.pg_class AS lapses ON lapses.oid = '"ix".lapses'::regclass AND lapses.relnamespace = p.pronamespace
        WHERE t.tgrelid = "ix".source_table() AND starts_with(t.tgname, 'dvcsh_ed171375d0bf81ea') AND t.tgenabled IN ('O', 'A')
          -- A subscription fires only triggers that are ENABLE ALWAYS. It needs none if it brings the codes too.
          AND (t.tgenabled = 'A' OR ARRAY[t.tgrelid] <> ARRAY(
              SELECT DISTINCT r.srrelid FROM pg_catalog.pg_subscription_rel AS r WHERE r.srrelid IN (t.tgrelid, lapses.oid)))
          AND has_schema_privilege(p.proowner, p.pronamespace, 'USAGE') AND pg_has_role(p.proowner, lapses.relowner, 'USAGE')
          AND has_table_privilege(p.proowner, lapses.oid, 'INSERT') AND NOT lapses.relforcerowsecurity);
END
$$;

-- Which of our tables have rows, whatever the caller may see of them.
CREATE OR REPLACE FUNCTION "ix".contents(g "ix".generations, OUT lapses boolean, OUT model boolean, OUT codes boolean)
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    lapses := EXISTS (SELECT FROM "ix".lapses);
    IF g.slot = 'a' THEN
        model := (g.cells = 0 OR EXISTS (SELECT FROM "ix".centres_a))
            AND (EXISTS (SELECT FROM "ix".units_a) OR NOT EXISTS (SELECT FROM unnest(g.layers) AS l WHERE l.rank > 0));
        codes := EXISTS (SELECT FROM "ix".codes_a);
    ELSE
        model := (g.cells = 0 OR EXISTS (SELECT FROM "ix".centres_b))
            AND (EXISTS (SELECT FROM "ix".units_b) OR NOT EXISTS (SELECT FROM unnest(g.layers) AS l WHERE l.rank > 0));
        codes := EXISTS (SELECT FROM "ix".codes_b);
    END IF;
    -- Dropping pgvector takes the weights with it.
    model := model AND (NOT g.encodes_in_sql OR to_regtype('"ix".floats') IS NOT NULL);
END
$$;

-- Why the codes of `g` must not be searched, or NULL. Python's status has the advice for each.
CREATE OR REPLACE FUNCTION "ix".fault(g "ix".generations) RETURNS text LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    has record;
    expression record;
    first_rows integer;
BEGIN
    IF EXISTS (SELECT FROM pg_catalog.pg_inherits AS i WHERE i.inhparent = "ix".source_table()) THEN
        RETURN 'children';
    END IF;
    IF "ix".key_index() IS NULL THEN
        RETURN 'key';
    ELSIF g.slot IS NULL THEN
        RETURN NULL;
    END IF;
    has := "ix".contents(g);
    IF NOT has.model THEN
        RETURN 'model';
    ELSIF NOT "ix".is_followed() THEN
        RETURN 'triggers';
    ELSIF has.lapses THEN
        RETURN 'lapse';
    END IF;
    -- Codes are lost all at once, so a few rows tell, even if later writes have brought some new ones.
    first_rows := CASE WHEN has.codes THEN 16 END;
    RETURN CASE WHEN CASE g.slot WHEN 'a' THEN "ix".lacks_codes_a(first_rows, g) ELSE "ix".lacks_codes_b(first_rows, g) END THEN 'codes' END;
END
$$;

-- IMMUTABLE has this worked out once, as a search is planned. A change to a trigger or a grant discards that plan.
CREATE OR REPLACE FUNCTION "ix".was_sound() RETURNS boolean LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN "ix".is_followed()
        AND NOT EXISTS (SELECT FROM "ix".generations AS g WHERE CASE g.state WHEN 'current' THEN "ix".fault(g) IN ('model', 'codes', 'expression', 'partition') END);
END
$$;

-- The current generation, if nothing has happened since its keys were last checked. It costs a few microseconds,
-- where fault() costs a hundred.
CREATE OR REPLACE VIEW "ix".intact AS
SELECT g AS current, NOT g.rows_can_vanish AND CASE g.slot
        WHEN 'a' THEN NOT EXISTS (SELECT FROM "ix".pending_a) ELSE NOT EXISTS (SELECT FROM "ix".pending_b) END AS settled
FROM "ix".generations AS g
WHERE g.state = 'current' AND g.files = "ix".files(g.slot) AND pg_index_has_property(g.key_index, 'index_scan')
  AND "ix".was_sound()
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_inherits AS i WHERE i.inhparent = "ix".source_table())
  AND NOT EXISTS (SELECT FROM "ix".lapses);

-- Dropping the user's table, its key or the indexed column takes source() with it. IMMUTABLE has this called as a
-- statement is planned, and so before PostgreSQL misses that function.
CREATE OR REPLACE FUNCTION "ix".require_table() RETURNS boolean LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF to_regprocedure('"ix".source()') IS NULL THEN
        RAISE undefined_table USING
            MESSAGE = format('the table of index %s, its key or its indexed column was dropped', '"ix"'),
            HINT = 'Drop the index and create it again.';
    END IF;
    RETURN true;
END
$$;

-- Whether the policies keep the codes of `g` from the caller. See may_show_cells in policies.sql. It is inlined.
CREATE OR REPLACE FUNCTION "ix".hides_cells(g "ix".generations) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN g.blended IS NOT TRUE AND g.cells > 0 AND row_security_active("ix".source_table()) AND row_security_active('"ix".codes_a'::regclass);

-- The generation to search. Number 0, with no slot, stands for none: the table itself has to be scanned.
CREATE OR REPLACE FUNCTION "ix".current_generation() RETURNS "ix".generations LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    intact record;
    current "ix".generations;
BEGIN
    IF to_regproc('"ix".source') IS NULL THEN
        PERFORM "ix".require_table();
    END IF;
    -- Naming the user's table checks the caller's rights to it, and locks it before the codes, as writers do.
    SELECT i.current, i.settled INTO intact FROM "ix".intact AS i LEFT JOIN "ix".source() AS t ON false;
    IF FOUND THEN
        current := intact.current;
        current.settled := intact.settled;
        -- In one condition, every search would pay for setting up the second.
        IF current.blended THEN
            RETURN current;
        ELSIF NOT "ix".hides_cells(current) THEN
            RETURN current;
        END IF;
    END IF;
    SELECT g.* INTO current FROM "ix".generations AS g WHERE g.state = 'current';
    current.rows_can_vanish := true;
    IF NOT FOUND OR "ix".hides_cells(current) OR "ix".fault(current) IS NOT NULL THEN
        current.generation := 0;
        current.slot := NULL;
        current.n_bits := coalesce(current.n_bits, 256);
        current.dimensions := coalesce(current.dimensions, "ix".usual_width());
    END IF;
    RETURN current;
END
$$;

-- For what cannot be had from the user's table.
CREATE OR REPLACE FUNCTION "ix".require_codes(g "ix".generations) RETURNS void LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF g.slot IS NULL AND g.state IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('index %I has no model yet, and so no codes', 'ix'),
            HINT = 'Train it with rebuild once the table has rows. Until then, search and neighbors scan the table.';
    ELSIF g.slot IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the codes of index %I are out of step with its table', 'ix'),
            HINT = 'Its status says what to do. Until then, search and neighbors scan the table.';
    END IF;
END
$$;

-- A role sees the keys and codes of the rows that it can read. OFFSET 0 keeps each test a look-up for one row, so that
-- the scan around it keeps its order and stays index-only.
CREATE POLICY readable_rows ON "ix".pending_a FOR SELECT USING (
    (SELECT NOT row_security_active("ix".source_table()))
    OR EXISTS (SELECT FROM "ix".source() AS t WHERE "ix".same_row(t.id, pending_a.id) OFFSET 0));

-- A centre that is not blended can be a hidden row's code, and the cells and rings of a role's own rows would give it
-- away. So a role under row-level security gets no row of such a slot, and scans the table until it is regrouped. A
-- coordinator would take that for a shard without rows.
CREATE OR REPLACE FUNCTION "ix".may_show_cells_a() RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN NOT row_security_active('"ix".codes_a'::regclass)
        OR EXISTS (SELECT FROM "ix".generations AS g WHERE g.slot = 'a' AND (g.blended OR g.cells = 0));
END
$$;

-- The code of a queued key may be that of an earlier row, which was someone else's.
CREATE POLICY readable_rows ON "ix".codes_a FOR SELECT USING (
    (SELECT NOT row_security_active("ix".source_table()))
    OR (SELECT "ix".may_show_cells_a())
    AND EXISTS (SELECT FROM "ix".source() AS t WHERE "ix".same_row(t.id, codes_a.id) OFFSET 0)
    AND NOT EXISTS (SELECT FROM "ix".pending_a AS p WHERE "ix".same_key(p.id, codes_a.id) OFFSET 0));

-- A model can keep training rows. Only a searcher may call this function, which so keeps pg_read_all_data out.
ALTER TABLE "ix".units_a ENABLE ROW LEVEL SECURITY;
CREATE POLICY readable_rows ON "ix".units_a FOR SELECT USING ("ix".definition() IS NOT NULL);

-- Centres tell of all rows, so they are for roles that can read all rows. A coordinator cannot tell which those are.
CREATE POLICY readable_rows ON "ix".centres_a FOR SELECT USING (
    (SELECT NOT row_security_active("ix".source_table()) FROM (SELECT) AS once LEFT JOIN "ix".source() AS t ON false));

-- A role sees the keys and codes of the rows that it can read. OFFSET 0 keeps each test a look-up for one row, so that
-- the scan around it keeps its order and stays index-only.
CREATE POLICY readable_rows ON "ix".pending_b FOR SELECT USING (
    (SELECT NOT row_security_active("ix".source_table()))
    OR EXISTS (SELECT FROM "ix".source() AS t WHERE "ix".same_row(t.id, pending_b.id) OFFSET 0));

-- A centre that is not blended can be a hidden row's code, and the cells and rings of a role's own rows would give it
-- away. So a role under row-level security gets no row of such a slot, and scans the table until it is regrouped. A
-- coordinator would take that for a shard without rows.
CREATE OR REPLACE FUNCTION "ix".may_show_cells_b() RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN NOT row_security_active('"ix".codes_b'::regclass)
        OR EXISTS (SELECT FROM "ix".generations AS g WHERE g.slot = 'b' AND (g.blended OR g.cells = 0));
END
$$;

-- The code of a queued key may be that of an earlier row, which was someone else's.
CREATE POLICY readable_rows ON "ix".codes_b FOR SELECT USING (
    (SELECT NOT row_security_active("ix".source_table()))
    OR (SELECT "ix".may_show_cells_b())
    AND EXISTS (SELECT FROM "ix".source() AS t WHERE "ix".same_row(t.id, codes_b.id) OFFSET 0)
    AND NOT EXISTS (SELECT FROM "ix".pending_b AS p WHERE "ix".same_key(p.id, codes_b.id) OFFSET 0));

-- A model can keep training rows. Only a searcher may call this function, which so keeps pg_read_all_data out.
ALTER TABLE "ix".units_b ENABLE ROW LEVEL SECURITY;
CREATE POLICY readable_rows ON "ix".units_b FOR SELECT USING ("ix".definition() IS NOT NULL);

-- Centres tell of all rows, so they are for roles that can read all rows. A coordinator cannot tell which those are.
CREATE POLICY readable_rows ON "ix".centres_b FOR SELECT USING (
    (SELECT NOT row_security_active("ix".source_table()) FROM (SELECT) AS once LEFT JOIN "ix".source() AS t ON false));

-- Function bodies call pgvector only through these. They are inlined, and stored parsed, so they cost nothing and
-- follow ALTER EXTENSION vector SET SCHEMA.
CREATE OR REPLACE FUNCTION "ix".dimensions(a "public".vector) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN "public".vector_dims(a);

CREATE OR REPLACE FUNCTION "ix".signs(a "public".vector) RETURNS varbit
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN "public".binary_quantize(a);

CREATE OR REPLACE FUNCTION "ix".unit_length(a "public".vector) RETURNS "public".vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN "public".l2_normalize(a);

CREATE OR REPLACE FUNCTION "ix".joined(a "public".vector, b "public".vector) RETURNS "public".vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN a OPERATOR("public".||) b;

CREATE OR REPLACE FUNCTION "ix".first_values(a "public".vector, count integer) RETURNS "public".vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN "public".subvector(a, 1, count);

CREATE OR REPLACE FUNCTION "ix".plus(a "public".vector, b "public".vector) RETURNS "public".vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN a OPERATOR("public".+) b;

CREATE OR REPLACE FUNCTION "ix".minus(a "public".vector, b "public".vector) RETURNS "public".vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN a OPERATOR("public".-) b;

CREATE OR REPLACE FUNCTION "ix".times(a "public".vector, b "public".vector) RETURNS "public".vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN a OPERATOR("public".*) b;

CREATE OR REPLACE FUNCTION "ix".dot(a "public".vector, b "public".vector) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN "public".inner_product(a, b);

-- A vector that is stored out of line, fetched once for several uses.
CREATE OR REPLACE FUNCTION "ix".fetched(a "public".vector) RETURNS "public".vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN "public".vector(a, -1, false);

-- The steps of a model. The functions in SQL are inlined.

-- Exponents are clipped as in NumPy, since exp raises on underflow.
CREATE OR REPLACE FUNCTION "ix".clipped_exp(x float8) RETURNS float8 LANGUAGE sql IMMUTABLE
RETURN exp(float8smaller(float8larger(x, -40.0), 40.0));

CREATE OR REPLACE FUNCTION "ix".sigmoid(x float8) RETURNS float8 LANGUAGE sql IMMUTABLE RETURN 1 / (1 + "ix".clipped_exp(-x));

CREATE OR REPLACE FUNCTION "ix".signed_sqrt(x float8) RETURNS float8 LANGUAGE sql IMMUTABLE
RETURN CASE WHEN x < 0 THEN -sqrt(-x) ELSE sqrt(x) END;

CREATE OR REPLACE FUNCTION "ix".activated(activation text, sums float8[]) RETURNS float8[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    CASE activation
    WHEN 'shifted_exp' THEN
        RETURN ARRAY(SELECT "ix".clipped_exp(unnest(sums) - (SELECT max(x) FROM (SELECT unnest(sums)) AS s (x))));
    WHEN 'open_exp' THEN
        RETURN ("ix".unit_length("ix".activated('shifted_exp', sums || 0::float8)::"ix".floats)::real[])[:cardinality(sums)];
    WHEN 'identity' THEN
        RETURN sums;
    WHEN 'relu' THEN
        RETURN ARRAY(SELECT float8larger(unnest(sums), 0));
    WHEN 'signed_sqrt' THEN
        RETURN ARRAY(SELECT "ix".signed_sqrt(x) FROM (SELECT unnest(sums)) AS s (x));
    WHEN 'exp' THEN
        RETURN ARRAY(SELECT "ix".clipped_exp(unnest(sums)));
    WHEN 'sigmoid' THEN
        RETURN ARRAY(SELECT "ix".sigmoid(unnest(sums)));
    WHEN 'sine' THEN
        RETURN ARRAY(SELECT sin(unnest(sums)));
    END CASE;
END
$$;

-- A query's weights follow; Python's Encoder has the formula. Steps on whole vectors are much faster here than a row
-- for each bit, and what depends on `g` alone costs nothing where that is a constant.
CREATE OR REPLACE FUNCTION "ix".for_each_bit(value float8, n_bits integer) RETURNS "ix".floats LANGUAGE sql IMMUTABLE
RETURN array_fill(value::real, ARRAY[n_bits])::"ix".floats;

-- Scales `signal` of this `width` to unit length, as if `slack` were one more of its values.
CREATE OR REPLACE FUNCTION "ix".within_unit_length(signal "ix".floats, width integer, slack real) RETURNS "ix".floats
LANGUAGE sql IMMUTABLE
RETURN "ix".first_values("ix".unit_length("ix".joined(signal, ARRAY[slack]::"ix".floats)), width);

CREATE OR REPLACE FUNCTION "ix".guided(projected "ix".floats, guide "ix".floats, g "ix".generations) RETURNS "ix".floats
LANGUAGE sql IMMUTABLE
RETURN "ix".plus("ix".unit_length(projected), "ix".times(
    "ix".within_unit_length(guide, g.n_bits, coalesce((g.model -> 'guide_slack')::real, 0)),
    "ix".for_each_bit((g.model -> 'guide_share')::float8, g.n_bits)));

-- The squares of the emphasis at which the weights 1 to 7 begin, or NULL if every bit weighs 1.
CREATE OR REPLACE FUNCTION "ix".thresholds(scale float8, n_bits integer) RETURNS "ix".floats[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE WHEN scale > 0 THEN ARRAY(
        -- The bounds keep the arithmetic of weighed_code within the range of a real.
        SELECT "ix".for_each_bit(least(greatest((weight - 0.5) / (scale * sqrt(n_bits)), 1e-5), 2) ^ 2, n_bits)
        FROM generate_series(1, 7) AS weight) END;
END
$$;

-- The code, then each bit's weight from 0 to 7 as three planes: the ones bits, the twos and the fours.
CREATE OR REPLACE FUNCTION "ix".weighed_code(projected "ix".floats, emphasis "ix".floats, thresholds "ix".floats[]) RETURNS varbit
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    code varbit := "ix".signs(projected);
    -- A bit weighs nothing if its emphasis has the other sign.
    agrees varbit := ~(code # "ix".signs(emphasis));
    squares "ix".floats;
    threshold "ix".floats;
    -- heavy[n] marks the bits that weigh n or more.
    heavy varbit[];
BEGIN
    IF thresholds IS NULL THEN
        RETURN code || (code | ~code) || (code # code) || (code # code);
    END IF;
    -- Adding and taking away rounds to 0 the values whose squares would underflow, which is an error.
    squares := "ix".minus("ix".plus("ix".unit_length(emphasis), thresholds[1]), thresholds[1]);
    squares := "ix".times(squares, squares);
    FOREACH threshold IN ARRAY thresholds LOOP
        heavy := heavy || (agrees & "ix".signs("ix".minus(squares, threshold)))::varbit;
    END LOOP;
    RETURN code || (heavy[1] # heavy[2] # heavy[3] # heavy[4] # heavy[5] # heavy[6] # heavy[7])
        || (heavy[2] # heavy[4] # heavy[6]) || heavy[4];
END
$$;

-- A slot's model as constants of a plan, since reading its rows costs several times as much as the arithmetic. These
-- functions are IMMUTABLE so that they run only as encode_a is planned, all under one snapshot. What they gave may be
-- out of date later, so encode_a uses it only for the very generation that planned_a named.

-- The generation whose model the slot holds. Until it is ready, the rows may still be those of an earlier one.
CREATE OR REPLACE FUNCTION "ix".planned_a() RETURNS "ix".generations LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT g FROM "ix".generations AS g WHERE g.slot = 'a' AND g.state IN ('ready', 'current'));
END
$$;

-- Whether that model has one of the default learner's shapes, and is small enough for each session to keep a copy.
-- Naming tables as `renewed_by` has the caller's plan made again when they are emptied or analysed, as by every build.
CREATE OR REPLACE FUNCTION "ix".fits_plan_a(renewed_by regclass[]) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    g "ix".generations := "ix".planned_a();
    -- Each layer's weights, inputs and activation. The numbers of the projection and the guide will follow.
    shape text := (
        SELECT string_agg(concat_ws(' ',
            (ARRAY['copy', 'scale', 'matrix'])[l.rank + 1], array_to_string(l.inputs, '&'), l.activation,
            CASE WHEN l.unit THEN 'unit' END), ', ')
        FROM unnest(g.layers) AS l);
BEGIN
    RETURN concat_ws('; ', shape, g.model ->> 'projection', g.model ->> 'guide') ~
            '^copy 0 (identity|signed_sqrt)( unit)?, (matrix 1 identity; 2|matrix 1 relu, matrix 2&1 identity; 3'
            '|matrix 1 relu, matrix 2 (open_exp|shifted_exp unit|sigmoid), matrix 3&1 identity, matrix 3 identity; 4; 5)$'
        AND (
            SELECT sum(pg_column_size(u.weights)) <= 8 * 1024 * 1024 AND max(pg_column_size(u.weights)) < 4 * 16000
            FROM "ix".units_a AS u WHERE u.layer > 0);
END
$$;

-- Each unit's weights, with its bias as one more.
CREATE OR REPLACE FUNCTION "ix".planned_layer_a(number integer) RETURNS "ix".floats[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT "ix".joined(u.weights, ARRAY[u.bias]::"ix".floats) FROM "ix".units_a AS u WHERE u.layer = number ORDER BY u.unit);
END
$$;

-- The model of generation `g`, run by pgvector, as Python's Encoder runs it. The result is the code, followed by the
-- three planes of its weights if `weigh`.

-- Any model, read from its table.
CREATE OR REPLACE FUNCTION "ix".run_layers_a(input "ix".floats, weigh boolean, g "ix".generations) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    projection integer := g.model -> 'projection';
    -- The model's input, then the output of each layer.
    outputs "ix".floats[] := ARRAY[input];
    step "ix".layer;
    number smallint := 0;
    signal "ix".floats;
    sums float8[];
BEGIN
    IF "ix".dimensions(input) <> g.dimensions THEN
        RAISE data_exception USING MESSAGE = "ix".wrong_dimensions(g.dimensions, "ix".dimensions(input));
    END IF;
    FOREACH step IN ARRAY g.layers LOOP
        EXIT WHEN number = projection AND NOT weigh;
        number := number + 1;
        signal := outputs[step.inputs[1] + 1];
        FOR place IN 2 .. cardinality(step.inputs) LOOP
            signal := "ix".joined(signal, outputs[step.inputs[place] + 1]);
        END LOOP;
        IF step.rank = 2 THEN
            signal := "ix".activated(step.activation, ARRAY(
                SELECT u.bias + "ix".dot(u.weights, signal) FROM "ix".units_a AS u WHERE u.layer = number ORDER BY u.unit));
        ELSIF step.rank = 1 THEN
            sums := signal::real[];
            signal := "ix".activated(step.activation, ARRAY(
                SELECT u.bias + (u.weights::real[])[1] * sums[u.unit] FROM "ix".units_a AS u WHERE u.layer = number ORDER BY u.unit));
        ELSIF step.activation <> 'identity' THEN
            signal := "ix".activated(step.activation, signal::real[]);
        END IF;
        IF step.unit THEN
            signal := "ix".unit_length(signal);
        END IF;
        outputs[number + 1] := signal;
    END LOOP;
    signal := outputs[projection + 1];
    RETURN CASE WHEN weigh THEN "ix".weighed_code(
        signal, coalesce("ix".guided(signal, outputs[(g.model ->> 'guide')::integer + 1], g), signal),
        "ix".thresholds((g.model -> 'weight_scale')::float8, g.n_bits))
        ELSE "ix".signs(signal) END;
END
$$;

-- The default learner's models take one statement, whose plan holds their weights: see units.sql. The planner settles
-- each test of `planned`, and drops the other branch. OFFSET 0 has each value worked out once. The fixed search_path
-- lets the triggers and the searches share that plan.
CREATE OR REPLACE FUNCTION "ix".encode_a(input "ix".floats, weigh boolean, g "ix".generations) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN coalesce(
        CASE WHEN "ix".fits_plan_a(ARRAY['"ix".units_a'::regclass, '"ix".codes_a'::regclass])
            AND g.generation = ("ix".planned_a()).generation AND g.model = ("ix".planned_a()).model AND "ix".dimensions(input) = g.dimensions
        THEN (
            WITH rooted (x) AS (
                SELECT CASE ("ix".planned_a()).layers[1].activation WHEN 'identity' THEN input
                    ELSE ARRAY(SELECT "ix".signed_sqrt(x) FROM (SELECT unnest(input::real[])) AS s (x))::"ix".floats END
            ), scaled (x) AS (
                SELECT CASE WHEN ("ix".planned_a()).layers[1].unit THEN "ix".unit_length(x) ELSE x END FROM rooted OFFSET 0
            ), hidden (x, h) AS (
                SELECT x, CASE WHEN cardinality(("ix".planned_a()).layers) > 2 THEN ARRAY(SELECT float8larger("ix".dot(unnest("ix".planned_layer_a(2)), (SELECT "ix".joined(x, '[1]'))), 0))::"ix".floats END
                FROM scaled OFFSET 0
            ), classified (x, h, odds) AS (
                SELECT x, h, CASE WHEN ("ix".planned_a()).layers[3].activation = 'sigmoid' THEN ARRAY(SELECT "ix".sigmoid("ix".dot(unnest("ix".planned_layer_a(3)), (SELECT "ix".joined(h, '[1]')))))
                    WHEN cardinality(("ix".planned_a()).layers) > 3 THEN ARRAY(SELECT "ix".clipped_exp("ix".dot(unnest("ix".planned_layer_a(3)), (SELECT "ix".joined(h, '[1]'))))) END::"ix".floats
                FROM hidden OFFSET 0
            ), normalised (x, h, chances) AS (
                SELECT x, h, CASE ("ix".planned_a()).layers[3].activation
                    WHEN 'open_exp' THEN "ix".within_unit_length(odds, cardinality("ix".planned_layer_a(3)), 1)
                    WHEN 'shifted_exp' THEN "ix".unit_length(odds) ELSE odds END
                FROM classified
                -- Unit length makes up for the missing shift, unless clipping mattered. Then run_layers_a takes over.
                WHERE NOT cardinality(("ix".planned_a()).layers) > 3 OR ("ix".planned_a()).layers[3].activation = 'sigmoid'
                    OR ln("ix".dot(odds, odds)) BETWEEN -40.0 AND 79.0
                OFFSET 0
            ), projected (z, chances) AS (
                SELECT CASE WHEN cardinality(("ix".planned_a()).layers) = 2 THEN ARRAY(SELECT "ix".dot(unnest("ix".planned_layer_a(2)), (SELECT "ix".joined(x, '[1]'))))
                    WHEN cardinality(("ix".planned_a()).layers) = 3 THEN ARRAY(SELECT "ix".dot(unnest("ix".planned_layer_a(3)), (SELECT "ix".joined(h, "ix".joined(x, '[1]')))))
                    ELSE ARRAY(SELECT "ix".dot(unnest("ix".planned_layer_a(4)), (SELECT "ix".joined(chances, "ix".joined(x, '[1]'))))) END::"ix".floats, chances
                FROM normalised OFFSET 0
            )
            SELECT CASE WHEN NOT weigh THEN "ix".signs(z) ELSE "ix".weighed_code(z,
                CASE WHEN cardinality(("ix".planned_a()).layers) > 3 THEN "ix".guided(z, ARRAY(SELECT "ix".dot(unnest("ix".planned_layer_a(5)), (SELECT "ix".joined(chances, '[1]'))))::"ix".floats, ("ix".planned_a())) ELSE z END,
                "ix".thresholds((("ix".planned_a()).model -> 'weight_scale')::float8, ("ix".planned_a()).n_bits)) END
            FROM projected
        ) END,
        "ix".run_layers_a(input, weigh, g));
END
$$;

-- The largest logit of the model's classifier, as Python's top_logit. Its weights come from the plan if encode_a's do.
CREATE OR REPLACE FUNCTION "ix".top_logit_a(input "ix".floats, g "ix".generations) RETURNS float8
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    signal "ix".floats := input;
BEGIN
    IF g.layers[1].activation <> 'identity' THEN
        signal := "ix".activated(g.layers[1].activation, signal::real[]);
    END IF;
    IF g.layers[1].unit THEN
        signal := "ix".unit_length(signal);
    END IF;
    RETURN CASE WHEN "ix".fits_plan_a(ARRAY['"ix".units_a'::regclass, '"ix".codes_a'::regclass])
            AND g.generation = ("ix".planned_a()).generation AND g.model = ("ix".planned_a()).model THEN (
        SELECT max(logit) FROM (SELECT "ix".dot(unnest("ix".planned_layer_a(3)), (SELECT "ix".joined(ARRAY(SELECT float8larger("ix".dot(unnest("ix".planned_layer_a(2)), (SELECT "ix".joined(signal, '[1]'))), 0))::"ix".floats, '[1]')))) AS classes (logit)
    ) ELSE (
        SELECT max(c.bias + "ix".dot(c.weights, (SELECT ARRAY(
            SELECT float8larger(h.bias + "ix".dot(h.weights, signal), 0) FROM "ix".units_a AS h WHERE h.layer = 2 ORDER BY h.unit)::"ix".floats)))
        FROM "ix".units_a AS c WHERE c.layer = 3
    ) END;
END
$$;

-- A slot's model as constants of a plan, since reading its rows costs several times as much as the arithmetic. These
-- functions are IMMUTABLE so that they run only as encode_b is planned, all under one snapshot. What they gave may be
-- out of date later, so encode_b uses it only for the very generation that planned_b named.

-- The generation whose model the slot holds. Until it is ready, the rows may still be those of an earlier one.
CREATE OR REPLACE FUNCTION "ix".planned_b() RETURNS "ix".generations LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT g FROM "ix".generations AS g WHERE g.slot = 'b' AND g.state IN ('ready', 'current'));
END
$$;

-- Whether that model has one of the default learner's shapes, and is small enough for each session to keep a copy.
-- Naming tables as `renewed_by` has the caller's plan made again when they are emptied or analysed, as by every build.
CREATE OR REPLACE FUNCTION "ix".fits_plan_b(renewed_by regclass[]) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    g "ix".generations := "ix".planned_b();
    -- Each layer's weights, inputs and activation. The numbers of the projection and the guide will follow.
    shape text := (
        SELECT string_agg(concat_ws(' ',
            (ARRAY['copy', 'scale', 'matrix'])[l.rank + 1], array_to_string(l.inputs, '&'), l.activation,
            CASE WHEN l.unit THEN 'unit' END), ', ')
        FROM unnest(g.layers) AS l);
BEGIN
    RETURN concat_ws('; ', shape, g.model ->> 'projection', g.model ->> 'guide') ~
            '^copy 0 (identity|signed_sqrt)( unit)?, (matrix 1 identity; 2|matrix 1 relu, matrix 2&1 identity; 3'
            '|matrix 1 relu, matrix 2 (open_exp|shifted_exp unit|sigmoid), matrix 3&1 identity, matrix 3 identity; 4; 5)$'
        AND (
            SELECT sum(pg_column_size(u.weights)) <= 8 * 1024 * 1024 AND max(pg_column_size(u.weights)) < 4 * 16000
            FROM "ix".units_b AS u WHERE u.layer > 0);
END
$$;

-- Each unit's weights, with its bias as one more.
CREATE OR REPLACE FUNCTION "ix".planned_layer_b(number integer) RETURNS "ix".floats[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT "ix".joined(u.weights, ARRAY[u.bias]::"ix".floats) FROM "ix".units_b AS u WHERE u.layer = number ORDER BY u.unit);
END
$$;

-- The model of generation `g`, run by pgvector, as Python's Encoder runs it. The result is the code, followed by the
-- three planes of its weights if `weigh`.

-- Any model, read from its table.
CREATE OR REPLACE FUNCTION "ix".run_layers_b(input "ix".floats, weigh boolean, g "ix".generations) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    projection integer := g.model -> 'projection';
    -- The model's input, then the output of each layer.
    outputs "ix".floats[] := ARRAY[input];
    step "ix".layer;
    number smallint := 0;
    signal "ix".floats;
    sums float8[];
BEGIN
    IF "ix".dimensions(input) <> g.dimensions THEN
        RAISE data_exception USING MESSAGE = "ix".wrong_dimensions(g.dimensions, "ix".dimensions(input));
    END IF;
    FOREACH step IN ARRAY g.layers LOOP
        EXIT WHEN number = projection AND NOT weigh;
        number := number + 1;
        signal := outputs[step.inputs[1] + 1];
        FOR place IN 2 .. cardinality(step.inputs) LOOP
            signal := "ix".joined(signal, outputs[step.inputs[place] + 1]);
        END LOOP;
        IF step.rank = 2 THEN
            signal := "ix".activated(step.activation, ARRAY(
                SELECT u.bias + "ix".dot(u.weights, signal) FROM "ix".units_b AS u WHERE u.layer = number ORDER BY u.unit));
        ELSIF step.rank = 1 THEN
            sums := signal::real[];
            signal := "ix".activated(step.activation, ARRAY(
                SELECT u.bias + (u.weights::real[])[1] * sums[u.unit] FROM "ix".units_b AS u WHERE u.layer = number ORDER BY u.unit));
        ELSIF step.activation <> 'identity' THEN
            signal := "ix".activated(step.activation, signal::real[]);
        END IF;
        IF step.unit THEN
            signal := "ix".unit_length(signal);
        END IF;
        outputs[number + 1] := signal;
    END LOOP;
    signal := outputs[projection + 1];
    RETURN CASE WHEN weigh THEN "ix".weighed_code(
        signal, coalesce("ix".guided(signal, outputs[(g.model ->> 'guide')::integer + 1], g), signal),
        "ix".thresholds((g.model -> 'weight_scale')::float8, g.n_bits))
        ELSE "ix".signs(signal) END;
END
$$;

-- The default learner's models take one statement, whose plan holds their weights: see units.sql. The planner settles
-- each test of `planned`, and drops the other branch. OFFSET 0 has each value worked out once. The fixed search_path
-- lets the triggers and the searches share that plan.
CREATE OR REPLACE FUNCTION "ix".encode_b(input "ix".floats, weigh boolean, g "ix".generations) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN coalesce(
        CASE WHEN "ix".fits_plan_b(ARRAY['"ix".units_b'::regclass, '"ix".codes_b'::regclass])
            AND g.generation = ("ix".planned_b()).generation AND g.model = ("ix".planned_b()).model AND "ix".dimensions(input) = g.dimensions
        THEN (
            WITH rooted (x) AS (
                SELECT CASE ("ix".planned_b()).layers[1].activation WHEN 'identity' THEN input
                    ELSE ARRAY(SELECT "ix".signed_sqrt(x) FROM (SELECT unnest(input::real[])) AS s (x))::"ix".floats END
            ), scaled (x) AS (
                SELECT CASE WHEN ("ix".planned_b()).layers[1].unit THEN "ix".unit_length(x) ELSE x END FROM rooted OFFSET 0
            ), hidden (x, h) AS (
                SELECT x, CASE WHEN cardinality(("ix".planned_b()).layers) > 2 THEN ARRAY(SELECT float8larger("ix".dot(unnest("ix".planned_layer_b(2)), (SELECT "ix".joined(x, '[1]'))), 0))::"ix".floats END
                FROM scaled OFFSET 0
            ), classified (x, h, odds) AS (
                SELECT x, h, CASE WHEN ("ix".planned_b()).layers[3].activation = 'sigmoid' THEN ARRAY(SELECT "ix".sigmoid("ix".dot(unnest("ix".planned_layer_b(3)), (SELECT "ix".joined(h, '[1]')))))
                    WHEN cardinality(("ix".planned_b()).layers) > 3 THEN ARRAY(SELECT "ix".clipped_exp("ix".dot(unnest("ix".planned_layer_b(3)), (SELECT "ix".joined(h, '[1]'))))) END::"ix".floats
                FROM hidden OFFSET 0
            ), normalised (x, h, chances) AS (
                SELECT x, h, CASE ("ix".planned_b()).layers[3].activation
                    WHEN 'open_exp' THEN "ix".within_unit_length(odds, cardinality("ix".planned_layer_b(3)), 1)
                    WHEN 'shifted_exp' THEN "ix".unit_length(odds) ELSE odds END
                FROM classified
                -- Unit length makes up for the missing shift, unless clipping mattered. Then run_layers_b takes over.
                WHERE NOT cardinality(("ix".planned_b()).layers) > 3 OR ("ix".planned_b()).layers[3].activation = 'sigmoid'
                    OR ln("ix".dot(odds, odds)) BETWEEN -40.0 AND 79.0
                OFFSET 0
            ), projected (z, chances) AS (
                SELECT CASE WHEN cardinality(("ix".planned_b()).layers) = 2 THEN ARRAY(SELECT "ix".dot(unnest("ix".planned_layer_b(2)), (SELECT "ix".joined(x, '[1]'))))
                    WHEN cardinality(("ix".planned_b()).layers) = 3 THEN ARRAY(SELECT "ix".dot(unnest("ix".planned_layer_b(3)), (SELECT "ix".joined(h, "ix".joined(x, '[1]')))))
                    ELSE ARRAY(SELECT "ix".dot(unnest("ix".planned_layer_b(4)), (SELECT "ix".joined(chances, "ix".joined(x, '[1]'))))) END::"ix".floats, chances
                FROM normalised OFFSET 0
            )
            SELECT CASE WHEN NOT weigh THEN "ix".signs(z) ELSE "ix".weighed_code(z,
                CASE WHEN cardinality(("ix".planned_b()).layers) > 3 THEN "ix".guided(z, ARRAY(SELECT "ix".dot(unnest("ix".planned_layer_b(5)), (SELECT "ix".joined(chances, '[1]'))))::"ix".floats, ("ix".planned_b())) ELSE z END,
                "ix".thresholds((("ix".planned_b()).model -> 'weight_scale')::float8, ("ix".planned_b()).n_bits)) END
            FROM projected
        ) END,
        "ix".run_layers_b(input, weigh, g));
END
$$;

-- The largest logit of the model's classifier, as Python's top_logit. Its weights come from the plan if encode_b's do.
CREATE OR REPLACE FUNCTION "ix".top_logit_b(input "ix".floats, g "ix".generations) RETURNS float8
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    signal "ix".floats := input;
BEGIN
    IF g.layers[1].activation <> 'identity' THEN
        signal := "ix".activated(g.layers[1].activation, signal::real[]);
    END IF;
    IF g.layers[1].unit THEN
        signal := "ix".unit_length(signal);
    END IF;
    RETURN CASE WHEN "ix".fits_plan_b(ARRAY['"ix".units_b'::regclass, '"ix".codes_b'::regclass])
            AND g.generation = ("ix".planned_b()).generation AND g.model = ("ix".planned_b()).model THEN (
        SELECT max(logit) FROM (SELECT "ix".dot(unnest("ix".planned_layer_b(3)), (SELECT "ix".joined(ARRAY(SELECT float8larger("ix".dot(unnest("ix".planned_layer_b(2)), (SELECT "ix".joined(signal, '[1]'))), 0))::"ix".floats, '[1]')))) AS classes (logit)
    ) ELSE (
        SELECT max(c.bias + "ix".dot(c.weights, (SELECT ARRAY(
            SELECT float8larger(h.bias + "ix".dot(h.weights, signal), 0) FROM "ix".units_b AS h WHERE h.layer = 2 ORDER BY h.unit)::"ix".floats)))
        FROM "ix".units_b AS c WHERE c.layer = 3
    ) END;
END
$$;

-- A node of the tree with its distance from a code, as one number that sorts by both. These are inlined.
CREATE OR REPLACE FUNCTION "ix".ranked(centre varbit, code varbit, cell integer) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$SELECT ("ix".hamming(centre, code)::bigint << 32) + cell$$;

CREATE OR REPLACE FUNCTION "ix".cell_of(ranked bigint) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN (ranked & 4294967295)::integer;

CREATE OR REPLACE FUNCTION "ix".distance_of(ranked bigint) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN (ranked >> 32)::integer;

CREATE OR REPLACE FUNCTION "ix".lost_cells() RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = format('index %I has lost its cells', 'ix'), HINT = 'Rebuild it.';
END
$$;

-- How many leaves nearly always hold `n` rows.
CREATE OR REPLACE FUNCTION "ix".cells_to_hold(n bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 4 + 2 * n / 32;

-- The place in `probes`, `reaches` and `slacks` of the effort for `depth` results.
CREATE OR REPLACE FUNCTION "ix".tier_of(depth float8) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN width_bucket(depth - 0.001::float8, '{10, 30, 100, 300, 1000, 3000, 10000, 30000, 100000, 300000, 1000000}'::float8[]) + 1;

-- Codes that cluster are kept in the leaves of a tree. A code's ring is its distance from the centre of its leaf. One
-- that came after the build and lies outside the leaf's radius is a stray, and has its ring negated.

-- The cell and the ring of a new code. This is for the triggers, which run as the owner already.
CREATE OR REPLACE FUNCTION "ix".cell_and_ring_a(code varbit, g "ix".generations) RETURNS integer[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    beam integer := 4;
    parents integer[] := '{-1}';
    -- The radius rides in the lowest 13 bits.
    nearest bigint;
    ring integer;
BEGIN
    -- The nearest `beam` nodes of each level, down to the parents of the leaves.
    FOR level IN 2 .. g.levels LOOP
        parents := ARRAY(SELECT "ix".cell_of(best.ranked) FROM (
            SELECT "ix".ranked(c.centre, code, c.cell) FROM "ix".centres_a AS c WHERE c.parent = ANY (parents)
            ORDER BY 1 LIMIT beam) AS best (ranked));
    END LOOP;
    nearest := (SELECT min(("ix".ranked(c.centre, code, c.cell) << 13) + c.radius) FROM "ix".centres_a AS c WHERE c.parent = ANY (parents));
    IF nearest IS NULL THEN
        PERFORM "ix".lost_cells();
    END IF;
    ring := "ix".distance_of(nearest >> 13);
    RETURN ARRAY["ix".cell_of(nearest >> 13), CASE WHEN ring > nearest & 8191 THEN -ring ELSE ring END];
END
$$;

CREATE OR REPLACE FUNCTION "ix".is_blended_a() RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM "ix".generations AS g WHERE g.slot = 'a' AND g.blended);
END
$$;

-- A centre that is not blended can be the code of a hidden row. It is inlined.
CREATE OR REPLACE FUNCTION "ix".may_know_centres_a() RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN NOT row_security_active("ix".source_table()) OR "ix".is_blended_a();

-- The tree as a search may know it. The view has the owner's rights, but its functions ask for the caller's. Naming the
-- user's table checks the caller's right to it.
CREATE OR REPLACE VIEW "ix".nodes_a AS
SELECT c.parent, c.cell, c.extent, c.radius, c.centre FROM "ix".centres_a AS c
WHERE (SELECT "ix".may_know_centres_a() FROM (SELECT) AS once LEFT JOIN "ix".source() AS t ON false);

-- Where a search for `depth` results looks: first a Hamming distance past which rows are not worth weighing, then the
-- leaves, nearest first. The build has tuned both, unless the caller sets the number of leaves with `probes`. When the
-- caller asks for at least the default number, or gives no depth, every row in them is weighed. The tree is descended
-- as for a new code, so a stored row finds itself. There may be fewer leaves than `probes`, unless that covers all.
CREATE OR REPLACE FUNCTION "ix".route_a(code varbit, depth float8, probes integer, g "ix".generations) RETURNS integer[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    tier integer := "ix".tier_of(depth);
    wanted integer := coalesce(probes, g.probes[tier], g.cells);
    beam integer := CASE
        WHEN wanted >= g.cells THEN NULL
        WHEN wanted <= 8 THEN 4
        ELSE greatest(8, wanted / 4) END;
    parents integer[] := '{-1}';
    leaves bigint[];
    leaf bigint;
    reach float8;
    route integer[];
BEGIN
    -- The nearest `beam` nodes of each level, down to the parents of the leaves.
    FOR level IN 2 .. g.levels LOOP
        parents := ARRAY(SELECT "ix".cell_of(best.ranked) FROM (
            SELECT "ix".ranked(c.centre, code, c.cell) FROM "ix".nodes_a AS c WHERE c.parent = ANY (parents)
            ORDER BY 1 LIMIT beam) AS best (ranked));
    END LOOP;
    leaves := ARRAY(
        SELECT "ix".ranked(c.centre, code, c.cell) FROM "ix".nodes_a AS c WHERE c.parent = ANY (parents) ORDER BY 1 LIMIT wanted);
    IF leaves[1] IS NULL AND NOT "ix".may_know_centres_a() THEN
        RETURN g.n_bits || ARRAY(SELECT generate_series(0, g.cells - 1));
    ELSIF leaves[1] IS NULL THEN
        PERFORM "ix".lost_cells();
    END IF;
    reach := CASE WHEN probes IS NULL THEN g.reaches[tier] * ("ix".distance_of(leaves[1]) + 1) END;
    route := ARRAY[coalesce(
        "ix".distance_of(leaves[1]) + CASE WHEN probes IS NULL OR probes < g.probes[tier] THEN g.slacks[tier] END, g.n_bits)];
    FOREACH leaf IN ARRAY leaves LOOP
        EXIT WHEN "ix".distance_of(leaf) > reach;
        route := route || "ix".cell_of(leaf);
    END LOOP;
    -- A wider beam can crowd out the leaf in which this very code would be stored.
    IF beam > 4 THEN
        leaf := ("ix".route_a(code, NULL, 1, g))[2];
        route := CASE WHEN leaf = ANY (route[2:]) THEN route ELSE route || leaf::integer END;
    END IF;
    RETURN route;
END
$$;

-- Ranked but in no order, the leaves that can hold a code within `radius`, strays aside. A caller who may not know the
-- centres gets every leaf, here and above, as if at distance 0.
CREATE OR REPLACE FUNCTION "ix".cells_within_a(code varbit, radius integer, g "ix".generations) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    bound float8 := radius;
    -- A code lies below one of its own nearest tops, and those are at most `radius` nearer to it than to the query.
    farthest float8 := coalesce(2 * radius + (
        SELECT "ix".hamming(c.centre, code) FROM "ix".nodes_a AS c WHERE c.parent = -1 AND g.top_choices > 0
        ORDER BY 1 OFFSET greatest(g.top_choices - 1, 0) LIMIT 1), g.n_bits);
    nodes bigint[] := ARRAY(
        SELECT "ix".ranked(c.centre, code, c.cell) FROM "ix".nodes_a AS c
        WHERE c.parent = -1 AND "ix".hamming(c.centre, code) <= least(farthest, c.radius + bound));
BEGIN
    -- The other bounds follow from the triangle inequality.
    FOR level IN 2 .. g.levels LOOP
        nodes := ARRAY(SELECT near.ranked FROM (SELECT unnest(nodes)) AS above (node), LATERAL (
            SELECT "ix".ranked(c.centre, code, c.cell) FROM "ix".nodes_a AS c
            WHERE c.parent = "ix".cell_of(above.node) AND c.extent >= ("ix".distance_of(above.node) - radius)::smallint
              AND "ix".hamming(c.centre, code) <= c.radius + bound
            OFFSET 0) AS near (ranked));
    END LOOP;
    IF cardinality(nodes) = 0 AND NOT "ix".may_know_centres_a() THEN
        RETURN ARRAY(SELECT generate_series(0, g.cells - 1));
    ELSIF cardinality(nodes) = 0 THEN
        PERFORM "ix".lost_cells() WHERE NOT EXISTS (SELECT FROM "ix".nodes_a);
    END IF;
    RETURN nodes;
END
$$;

-- Exactly the `n` codes nearest to `code` within `radius`.
CREATE OR REPLACE FUNCTION "ix".closest_in_cells_a(code varbit, n bigint, radius integer, g "ix".generations) RETURNS "ix".hit[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    probes bigint := "ix".cells_to_hold(n);
    cells integer[];
    last_distance integer;
    leaves bigint[];
    bound float8;
BEGIN
    -- Any n codes bound the answer, and those of the nearest leaves do so closely.
    WHILE n <= 1000000 AND probes < g.cells AND last_distance IS NULL AND "ix".may_know_centres_a() LOOP
        cells := ("ix".route_a(code, NULL, probes::integer, g))[2:];
        last_distance := (
            SELECT "ix".hamming(c.code, code) FROM "ix".codes_a AS c WHERE c.cell = ANY (cells) ORDER BY 1 OFFSET n - 1 LIMIT 1);
        probes := probes * 8;
    END LOOP;
    radius := least(radius, last_distance);
    bound := radius;
    leaves := "ix".cells_within_a(code, radius, g);
    RETURN ARRAY(SELECT ROW(best.id, best.distance)::"ix".hit FROM (
        SELECT h.id, h.distance FROM (
            SELECT near.id, near.distance FROM (SELECT unnest(leaves)) AS chosen (leaf), LATERAL (
                SELECT c.id, "ix".hamming(c.code, code) AS distance FROM "ix".codes_a AS c
                WHERE c.cell = "ix".cell_of(chosen.leaf) AND "ix".hamming(c.code, code) <= bound
                  -- A highest ring would cost more, in a test of every row, than the few rows that it spares.
                  AND c.ring >= greatest(0, "ix".distance_of(chosen.leaf) - radius)::smallint
                OFFSET 0) AS near
            UNION ALL
            SELECT c.id, "ix".hamming(c.code, code) FROM "ix".codes_a AS c WHERE c.ring < 0 AND "ix".hamming(c.code, code) <= bound
        ) AS h
        ORDER BY h.distance, h.id LIMIT n) AS best);
END
$$;

-- The best `n` rows by weighted distance, among those that a search for `depth` results reads. It reads on until it
-- has `needed` rows.
CREATE OR REPLACE FUNCTION "ix".weigh_near_a(
    code varbit, weights varbit, n bigint, needed bigint, depth float8, probes integer, g "ix".generations
) RETURNS "ix".hit[] LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    flipped_1 varbit := code # substring(weights FOR length(code));
    flipped_2 varbit := code # substring(weights FROM length(code) + 1 FOR length(code));
    flipped_4 varbit := code # substring(weights FROM 2 * length(code) + 1);
    total float8 := -"ix".score(code, code, flipped_1, flipped_2, flipped_4);
    route integer[] := "ix".route_a(code, depth, probes, g);
    farthest float8;
    hits "ix".hit[];
BEGIN
    LOOP
        farthest := route[1];
        hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
            SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_a AS c
            WHERE c.cell = ANY (route[2:]) AND "ix".hamming(c.code, code) <= farthest
            ORDER BY 2, c.id LIMIT n) AS best (id, score));
        EXIT WHEN cardinality(hits) >= needed OR farthest >= g.n_bits AND (cardinality(route) > g.cells OR probes >= g.cells);
        probes := least(g.cells, greatest(probes, cardinality(route) - 1)::bigint
            * CASE WHEN farthest < g.n_bits THEN 2 ELSE "ix".widening(needed, cardinality(hits)) END);
        route := "ix".route_a(code, NULL, probes, g);
    END LOOP;
    RETURN hits;
END
$$;

-- With weigh_near, weigh_plainly, estimate_near, may_estimate and needs_more, these are all that the other functions
-- know of how codes are arranged.

-- The values of the layout's columns for a new code: its cell, its ring, and then its parts and their parities. It is inlined.
CREATE OR REPLACE FUNCTION "ix".place_a(code varbit, g "ix".generations) RETURNS integer[] LANGUAGE sql STABLE
RETURN "ix".cell_and_ring_a(code, g);

-- Exactly the `n` codes nearest to `code` within `radius`. It is inlined.
CREATE OR REPLACE FUNCTION "ix".closest_a(code varbit, n bigint, radius integer, g "ix".generations) RETURNS "ix".hit[]
LANGUAGE sql STABLE
RETURN "ix".closest_in_cells_a(code, n, radius, g);

-- Codes that cluster are kept in the leaves of a tree. A code's ring is its distance from the centre of its leaf. One
-- that came after the build and lies outside the leaf's radius is a stray, and has its ring negated.

-- The cell and the ring of a new code. This is for the triggers, which run as the owner already.
CREATE OR REPLACE FUNCTION "ix".cell_and_ring_b(code varbit, g "ix".generations) RETURNS integer[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    beam integer := 4;
    parents integer[] := '{-1}';
    -- The radius rides in the lowest 13 bits.
    nearest bigint;
    ring integer;
BEGIN
    -- The nearest `beam` nodes of each level, down to the parents of the leaves.
    FOR level IN 2 .. g.levels LOOP
        parents := ARRAY(SELECT "ix".cell_of(best.ranked) FROM (
            SELECT "ix".ranked(c.centre, code, c.cell) FROM "ix".centres_b AS c WHERE c.parent = ANY (parents)
            ORDER BY 1 LIMIT beam) AS best (ranked));
    END LOOP;
    nearest := (SELECT min(("ix".ranked(c.centre, code, c.cell) << 13) + c.radius) FROM "ix".centres_b AS c WHERE c.parent = ANY (parents));
    IF nearest IS NULL THEN
        PERFORM "ix".lost_cells();
    END IF;
    ring := "ix".distance_of(nearest >> 13);
    RETURN ARRAY["ix".cell_of(nearest >> 13), CASE WHEN ring > nearest & 8191 THEN -ring ELSE ring END];
END
$$;

CREATE OR REPLACE FUNCTION "ix".is_blended_b() RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM "ix".generations AS g WHERE g.slot = 'b' AND g.blended);
END
$$;

-- A centre that is not blended can be the code of a hidden row. It is inlined.
CREATE OR REPLACE FUNCTION "ix".may_know_centres_b() RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN NOT row_security_active("ix".source_table()) OR "ix".is_blended_b();

-- The tree as a search may know it. The view has the owner's rights, but its functions ask for the caller's. Naming the
-- user's table checks the caller's right to it.
CREATE OR REPLACE VIEW "ix".nodes_b AS
SELECT c.parent, c.cell, c.extent, c.radius, c.centre FROM "ix".centres_b AS c
WHERE (SELECT "ix".may_know_centres_b() FROM (SELECT) AS once LEFT JOIN "ix".source() AS t ON false);

-- Where a search for `depth` results looks: first a Hamming distance past which rows are not worth weighing, then the
-- leaves, nearest first. The build has tuned both, unless the caller sets the number of leaves with `probes`. When the
-- caller asks for at least the default number, or gives no depth, every row in them is weighed. The tree is descended
-- as for a new code, so a stored row finds itself. There may be fewer leaves than `probes`, unless that covers all.
CREATE OR REPLACE FUNCTION "ix".route_b(code varbit, depth float8, probes integer, g "ix".generations) RETURNS integer[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    tier integer := "ix".tier_of(depth);
    wanted integer := coalesce(probes, g.probes[tier], g.cells);
    beam integer := CASE
        WHEN wanted >= g.cells THEN NULL
        WHEN wanted <= 8 THEN 4
        ELSE greatest(8, wanted / 4) END;
    parents integer[] := '{-1}';
    leaves bigint[];
    leaf bigint;
    reach float8;
    route integer[];
BEGIN
    -- The nearest `beam` nodes of each level, down to the parents of the leaves.
    FOR level IN 2 .. g.levels LOOP
        parents := ARRAY(SELECT "ix".cell_of(best.ranked) FROM (
            SELECT "ix".ranked(c.centre, code, c.cell) FROM "ix".nodes_b AS c WHERE c.parent = ANY (parents)
            ORDER BY 1 LIMIT beam) AS best (ranked));
    END LOOP;
    leaves := ARRAY(
        SELECT "ix".ranked(c.centre, code, c.cell) FROM "ix".nodes_b AS c WHERE c.parent = ANY (parents) ORDER BY 1 LIMIT wanted);
    IF leaves[1] IS NULL AND NOT "ix".may_know_centres_b() THEN
        RETURN g.n_bits || ARRAY(SELECT generate_series(0, g.cells - 1));
    ELSIF leaves[1] IS NULL THEN
        PERFORM "ix".lost_cells();
    END IF;
    reach := CASE WHEN probes IS NULL THEN g.reaches[tier] * ("ix".distance_of(leaves[1]) + 1) END;
    route := ARRAY[coalesce(
        "ix".distance_of(leaves[1]) + CASE WHEN probes IS NULL OR probes < g.probes[tier] THEN g.slacks[tier] END, g.n_bits)];
    FOREACH leaf IN ARRAY leaves LOOP
        EXIT WHEN "ix".distance_of(leaf) > reach;
        route := route || "ix".cell_of(leaf);
    END LOOP;
    -- A wider beam can crowd out the leaf in which this very code would be stored.
    IF beam > 4 THEN
        leaf := ("ix".route_b(code, NULL, 1, g))[2];
        route := CASE WHEN leaf = ANY (route[2:]) THEN route ELSE route || leaf::integer END;
    END IF;
    RETURN route;
END
$$;

-- Ranked but in no order, the leaves that can hold a code within `radius`, strays aside. A caller who may not know the
-- centres gets every leaf, here and above, as if at distance 0.
CREATE OR REPLACE FUNCTION "ix".cells_within_b(code varbit, radius integer, g "ix".generations) RETURNS bigint[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    bound float8 := radius;
    -- A code lies below one of its own nearest tops, and those are at most `radius` nearer to it than to the query.
    farthest float8 := coalesce(2 * radius + (
        SELECT "ix".hamming(c.centre, code) FROM "ix".nodes_b AS c WHERE c.parent = -1 AND g.top_choices > 0
        ORDER BY 1 OFFSET greatest(g.top_choices - 1, 0) LIMIT 1), g.n_bits);
    nodes bigint[] := ARRAY(
        SELECT "ix".ranked(c.centre, code, c.cell) FROM "ix".nodes_b AS c
        WHERE c.parent = -1 AND "ix".hamming(c.centre, code) <= least(farthest, c.radius + bound));
BEGIN
    -- The other bounds follow from the triangle inequality.
    FOR level IN 2 .. g.levels LOOP
        nodes := ARRAY(SELECT near.ranked FROM (SELECT unnest(nodes)) AS above (node), LATERAL (
            SELECT "ix".ranked(c.centre, code, c.cell) FROM "ix".nodes_b AS c
            WHERE c.parent = "ix".cell_of(above.node) AND c.extent >= ("ix".distance_of(above.node) - radius)::smallint
              AND "ix".hamming(c.centre, code) <= c.radius + bound
            OFFSET 0) AS near (ranked));
    END LOOP;
    IF cardinality(nodes) = 0 AND NOT "ix".may_know_centres_b() THEN
        RETURN ARRAY(SELECT generate_series(0, g.cells - 1));
    ELSIF cardinality(nodes) = 0 THEN
        PERFORM "ix".lost_cells() WHERE NOT EXISTS (SELECT FROM "ix".nodes_b);
    END IF;
    RETURN nodes;
END
$$;

-- Exactly the `n` codes nearest to `code` within `radius`.
CREATE OR REPLACE FUNCTION "ix".closest_in_cells_b(code varbit, n bigint, radius integer, g "ix".generations) RETURNS "ix".hit[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    probes bigint := "ix".cells_to_hold(n);
    cells integer[];
    last_distance integer;
    leaves bigint[];
    bound float8;
BEGIN
    -- Any n codes bound the answer, and those of the nearest leaves do so closely.
    WHILE n <= 1000000 AND probes < g.cells AND last_distance IS NULL AND "ix".may_know_centres_b() LOOP
        cells := ("ix".route_b(code, NULL, probes::integer, g))[2:];
        last_distance := (
            SELECT "ix".hamming(c.code, code) FROM "ix".codes_b AS c WHERE c.cell = ANY (cells) ORDER BY 1 OFFSET n - 1 LIMIT 1);
        probes := probes * 8;
    END LOOP;
    radius := least(radius, last_distance);
    bound := radius;
    leaves := "ix".cells_within_b(code, radius, g);
    RETURN ARRAY(SELECT ROW(best.id, best.distance)::"ix".hit FROM (
        SELECT h.id, h.distance FROM (
            SELECT near.id, near.distance FROM (SELECT unnest(leaves)) AS chosen (leaf), LATERAL (
                SELECT c.id, "ix".hamming(c.code, code) AS distance FROM "ix".codes_b AS c
                WHERE c.cell = "ix".cell_of(chosen.leaf) AND "ix".hamming(c.code, code) <= bound
                  -- A highest ring would cost more, in a test of every row, than the few rows that it spares.
                  AND c.ring >= greatest(0, "ix".distance_of(chosen.leaf) - radius)::smallint
                OFFSET 0) AS near
            UNION ALL
            SELECT c.id, "ix".hamming(c.code, code) FROM "ix".codes_b AS c WHERE c.ring < 0 AND "ix".hamming(c.code, code) <= bound
        ) AS h
        ORDER BY h.distance, h.id LIMIT n) AS best);
END
$$;

-- The best `n` rows by weighted distance, among those that a search for `depth` results reads. It reads on until it
-- has `needed` rows.
CREATE OR REPLACE FUNCTION "ix".weigh_near_b(
    code varbit, weights varbit, n bigint, needed bigint, depth float8, probes integer, g "ix".generations
) RETURNS "ix".hit[] LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    flipped_1 varbit := code # substring(weights FOR length(code));
    flipped_2 varbit := code # substring(weights FROM length(code) + 1 FOR length(code));
    flipped_4 varbit := code # substring(weights FROM 2 * length(code) + 1);
    total float8 := -"ix".score(code, code, flipped_1, flipped_2, flipped_4);
    route integer[] := "ix".route_b(code, depth, probes, g);
    farthest float8;
    hits "ix".hit[];
BEGIN
    LOOP
        farthest := route[1];
        hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
            SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_b AS c
            WHERE c.cell = ANY (route[2:]) AND "ix".hamming(c.code, code) <= farthest
            ORDER BY 2, c.id LIMIT n) AS best (id, score));
        EXIT WHEN cardinality(hits) >= needed OR farthest >= g.n_bits AND (cardinality(route) > g.cells OR probes >= g.cells);
        probes := least(g.cells, greatest(probes, cardinality(route) - 1)::bigint
            * CASE WHEN farthest < g.n_bits THEN 2 ELSE "ix".widening(needed, cardinality(hits)) END);
        route := "ix".route_b(code, NULL, probes, g);
    END LOOP;
    RETURN hits;
END
$$;

-- With weigh_near, weigh_plainly, estimate_near, may_estimate and needs_more, these are all that the other functions
-- know of how codes are arranged.

-- The values of the layout's columns for a new code: its cell, its ring, and then its parts and their parities. It is inlined.
CREATE OR REPLACE FUNCTION "ix".place_b(code varbit, g "ix".generations) RETURNS integer[] LANGUAGE sql STABLE
RETURN "ix".cell_and_ring_b(code, g);

-- Exactly the `n` codes nearest to `code` within `radius`. It is inlined.
CREATE OR REPLACE FUNCTION "ix".closest_b(code varbit, n bigint, radius integer, g "ix".generations) RETURNS "ix".hit[]
LANGUAGE sql STABLE
RETURN "ix".closest_in_cells_b(code, n, radius, g);

-- Whether one of the table's first `n` rows with a value, or any if that is NULL, is neither coded nor queued. After a
-- restore, new rows may have taken the first places, so the lowest and the highest keys are tried too.
CREATE OR REPLACE FUNCTION "ix".lacks_codes_a(n integer, g "ix".generations) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    -- OFFSET 0 keeps each test a look-up for one row, and the values of the other rows unread.
    RETURN EXISTS (
        SELECT FROM (
            SELECT t.id, t.value FROM (
                (SELECT * FROM (SELECT * FROM "ix".source() LIMIT 64 * n) AS t WHERE t.value IS NOT NULL LIMIT n)
                UNION ALL
                (SELECT * FROM "ix".source() AS t WHERE n > 0 AND g.files[2] <> ("ix".files(g.slot))[2]
                ORDER BY t.id ASC LIMIT n / 4)
                UNION ALL
                (SELECT * FROM "ix".source() AS t WHERE n > 0 AND g.files[2] <> ("ix".files(g.slot))[2]
                ORDER BY t.id DESC LIMIT n / 4)
            ) AS t
            WHERE t.value IS NOT NULL
              AND NOT EXISTS (SELECT FROM "ix".codes_a AS c WHERE "ix".same_key(c.id, t.id) OFFSET 0)
              AND NOT EXISTS (SELECT FROM "ix".pending_a AS p WHERE "ix".same_key(p.id, t.id) OFFSET 0)
            OFFSET 0
        ) AS t
        WHERE "ix".is_usable(t.value, coalesce(g.dimensions, g.n_bits)) AND "ix".key_fits(t.id));
END
$$;

-- Statistics lag behind writes, and a plan made for a small table must serve it when it is large. So the functions that
-- look keys up turn sequential scans off.

-- Whether this transaction may have dealt with `key` already.
CREATE OR REPLACE FUNCTION "ix".touched_a(key "pg_catalog"."int8") RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM "ix".pending_a AS p WHERE "ix".same_key(p.id, key))
        OR EXISTS (SELECT FROM "ix".codes_a AS c WHERE "ix".same_key(c.id, key) AND age(c.xmin) <= 0);
END
$$;

-- Whether a row that a restore loads is to be left alone, because its code comes with the restore. Our tables may
-- arrive in any order.
CREATE OR REPLACE FUNCTION "ix".restored_a(key "pg_catalog"."int8", value "public"."vector", g "ix".generations) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    -- The codes' COPY would fail on one of ours. If they never come, fault() notices.
    RETURN NOT EXISTS (SELECT FROM "ix".codes_a) OR EXISTS (
        SELECT FROM "ix".codes_a AS c
        WHERE "ix".same_key(c.id, key) AND coalesce(c.digest = "ix".digest_of(value), NOT ("ix".contents(g)).model));
END
$$;

-- Whoever locks a key's oldest entry may write its code. Python's sync keeps to the same rule.
CREATE OR REPLACE FUNCTION "ix".unqueue_a(key "pg_catalog"."int8") RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM "ix".pending_a AS p WHERE "ix".same_key(p.id, key) ORDER BY p.entry LIMIT 1 FOR UPDATE;
    DELETE FROM "ix".pending_a AS p WHERE "ix".same_key(p.id, key);
END
$$;

CREATE OR REPLACE FUNCTION "ix".queue_a(key "pg_catalog"."int8") RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO "ix".pending_a (id) VALUES (key);
    RETURN true;
END
$$;

CREATE OR REPLACE FUNCTION "ix".store_a(change "ix".change) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    placeholder tid;
BEGIN
    IF NOT EXISTS (SELECT FROM "ix".pending_a AS p WHERE "ix".same_key(p.id, change.id)) THEN
        NULL;
    ELSIF current_setting('transaction_isolation') = 'read committed' THEN
        PERFORM "ix".unqueue_a(change.id);
    ELSE
        BEGIN
            PERFORM "ix".unqueue_a(change.id);
        EXCEPTION WHEN serialization_failure THEN
            RETURN "ix".queue_a(change.id);
        END;
    END IF;
    IF change.code IS NOT NULL THEN
        INSERT INTO "ix".codes_a (id, code, cell, ring)
        VALUES (change.id, change.code, change.place[1], change.place[2])
        ON CONFLICT ON CONSTRAINT codes_a_pkey DO UPDATE
        SET id = excluded.id, code = excluded.code, cell = excluded.cell, ring = excluded.ring;
    ELSIF current_setting('transaction_isolation') = 'read committed' THEN
        DELETE FROM "ix".codes_a AS c WHERE "ix".same_key(c.id, change.id);
    ELSE
        -- A plain DELETE would miss a code that a repair wrote after this snapshot began. And it would count as a read,
        -- so that under SERIALIZABLE inserts of other keys would fail.
        INSERT INTO "ix".codes_a (id, code) VALUES (change.id, B'')
        ON CONFLICT ON CONSTRAINT codes_a_pkey DO NOTHING RETURNING ctid INTO placeholder;
        IF FOUND THEN
            DELETE FROM "ix".codes_a AS c WHERE c.ctid = placeholder;
        ELSE
            DELETE FROM "ix".codes_a AS c WHERE "ix".same_key(c.id, change.id);
        END IF;
    END IF;
    RETURN true;
END
$$;

-- Whether one of the table's first `n` rows with a value, or any if that is NULL, is neither coded nor queued. After a
-- restore, new rows may have taken the first places, so the lowest and the highest keys are tried too.
CREATE OR REPLACE FUNCTION "ix".lacks_codes_b(n integer, g "ix".generations) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    -- OFFSET 0 keeps each test a look-up for one row, and the values of the other rows unread.
    RETURN EXISTS (
        SELECT FROM (
            SELECT t.id, t.value FROM (
                (SELECT * FROM (SELECT * FROM "ix".source() LIMIT 64 * n) AS t WHERE t.value IS NOT NULL LIMIT n)
                UNION ALL
                (SELECT * FROM "ix".source() AS t WHERE n > 0 AND g.files[2] <> ("ix".files(g.slot))[2]
                ORDER BY t.id ASC LIMIT n / 4)
                UNION ALL
                (SELECT * FROM "ix".source() AS t WHERE n > 0 AND g.files[2] <> ("ix".files(g.slot))[2]
                ORDER BY t.id DESC LIMIT n / 4)
            ) AS t
            WHERE t.value IS NOT NULL
              AND NOT EXISTS (SELECT FROM "ix".codes_b AS c WHERE "ix".same_key(c.id, t.id) OFFSET 0)
              AND NOT EXISTS (SELECT FROM "ix".pending_b AS p WHERE "ix".same_key(p.id, t.id) OFFSET 0)
            OFFSET 0
        ) AS t
        WHERE "ix".is_usable(t.value, coalesce(g.dimensions, g.n_bits)) AND "ix".key_fits(t.id));
END
$$;

-- Statistics lag behind writes, and a plan made for a small table must serve it when it is large. So the functions that
-- look keys up turn sequential scans off.

-- Whether this transaction may have dealt with `key` already.
CREATE OR REPLACE FUNCTION "ix".touched_b(key "pg_catalog"."int8") RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM "ix".pending_b AS p WHERE "ix".same_key(p.id, key))
        OR EXISTS (SELECT FROM "ix".codes_b AS c WHERE "ix".same_key(c.id, key) AND age(c.xmin) <= 0);
END
$$;

-- Whether a row that a restore loads is to be left alone, because its code comes with the restore. Our tables may
-- arrive in any order.
CREATE OR REPLACE FUNCTION "ix".restored_b(key "pg_catalog"."int8", value "public"."vector", g "ix".generations) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    -- The codes' COPY would fail on one of ours. If they never come, fault() notices.
    RETURN NOT EXISTS (SELECT FROM "ix".codes_b) OR EXISTS (
        SELECT FROM "ix".codes_b AS c
        WHERE "ix".same_key(c.id, key) AND coalesce(c.digest = "ix".digest_of(value), NOT ("ix".contents(g)).model));
END
$$;

-- Whoever locks a key's oldest entry may write its code. Python's sync keeps to the same rule.
CREATE OR REPLACE FUNCTION "ix".unqueue_b(key "pg_catalog"."int8") RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM "ix".pending_b AS p WHERE "ix".same_key(p.id, key) ORDER BY p.entry LIMIT 1 FOR UPDATE;
    DELETE FROM "ix".pending_b AS p WHERE "ix".same_key(p.id, key);
END
$$;

CREATE OR REPLACE FUNCTION "ix".queue_b(key "pg_catalog"."int8") RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO "ix".pending_b (id) VALUES (key);
    RETURN true;
END
$$;

CREATE OR REPLACE FUNCTION "ix".store_b(change "ix".change) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    placeholder tid;
BEGIN
    IF NOT EXISTS (SELECT FROM "ix".pending_b AS p WHERE "ix".same_key(p.id, change.id)) THEN
        NULL;
    ELSIF current_setting('transaction_isolation') = 'read committed' THEN
        PERFORM "ix".unqueue_b(change.id);
    ELSE
        BEGIN
            PERFORM "ix".unqueue_b(change.id);
        EXCEPTION WHEN serialization_failure THEN
            RETURN "ix".queue_b(change.id);
        END;
    END IF;
    IF change.code IS NOT NULL THEN
        INSERT INTO "ix".codes_b (id, code, cell, ring)
        VALUES (change.id, change.code, change.place[1], change.place[2])
        ON CONFLICT ON CONSTRAINT codes_b_pkey DO UPDATE
        SET id = excluded.id, code = excluded.code, cell = excluded.cell, ring = excluded.ring;
    ELSIF current_setting('transaction_isolation') = 'read committed' THEN
        DELETE FROM "ix".codes_b AS c WHERE "ix".same_key(c.id, change.id);
    ELSE
        -- A plain DELETE would miss a code that a repair wrote after this snapshot began. And it would count as a read,
        -- so that under SERIALIZABLE inserts of other keys would fail.
        INSERT INTO "ix".codes_b (id, code) VALUES (change.id, B'')
        ON CONFLICT ON CONSTRAINT codes_b_pkey DO NOTHING RETURNING ctid INTO placeholder;
        IF FOUND THEN
            DELETE FROM "ix".codes_b AS c WHERE c.ctid = placeholder;
        ELSE
            DELETE FROM "ix".codes_b AS c WHERE "ix".same_key(c.id, change.id);
        END IF;
    END IF;
    RETURN true;
END
$$;

-- Works out what a write to the user's table means for our tables. Nothing here writes, so the trigger can catch any
-- error at no cost.

CREATE OR REPLACE FUNCTION "ix".digest_of(value "public"."vector") RETURNS bigint LANGUAGE sql STABLE
RETURN ('x' || encode(substring(sha256("public".vector_send(value)) FOR 8), 'hex'))::bit(64)::bigint;

CREATE OR REPLACE FUNCTION "ix".row_at(place tid) RETURNS TABLE (id "pg_catalog"."int8", value "public"."vector") LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (t."id")::"pg_catalog"."int8", t."embedding" FROM "public"."tickets" AS t WHERE t.ctid = $1;
END;

CREATE OR REPLACE FUNCTION "ix".touched(key "pg_catalog"."int8", g "ix".generations) RETURNS boolean LANGUAGE sql
RETURN CASE g.slot WHEN 'a' THEN "ix".touched_a(key) ELSE "ix".touched_b(key) END;

-- The value that this transaction has left in the row `key`, which it once stored at `place`. `known` is false if the
-- owner cannot read the row.
CREATE OR REPLACE FUNCTION "ix".latest_value(key "pg_catalog"."int8", place tid, OUT known boolean, OUT value "public"."vector")
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    -- Under SERIALIZABLE, a look-up by key can make other writers fail, and one by place cannot.
    IF place IS NOT NULL THEN
        SELECT true, t.value INTO known, value FROM "ix".row_at(place) AS t;
    END IF;
    IF known IS NULL THEN
        SELECT t.value INTO value FROM "ix".own_writes() AS t WHERE "ix".same_row(t.id, key);
        known := FOUND OR NOT row_security_active("ix".source_table());
    END IF;
EXCEPTION WHEN OTHERS THEN
    -- The table may have a new owner, or a policy that fails for want of the writer's search_path.
    known := false;
END
$$;

-- The change that gives the row `key` its code in generation `g`. A value that is NULL or unusable gets none.
CREATE OR REPLACE FUNCTION "ix".encoded_row(key "pg_catalog"."int8", value "public"."vector", g "ix".generations) RETURNS "ix".change
LANGUAGE plpgsql AS $$
DECLARE
    code varbit;
BEGIN
    IF value IS NULL THEN
        RETURN ROW(g.slot, key, false, NULL, NULL)::"ix".change;
    ELSIF g.slot = 'a' THEN
        code := "ix".encode_a(value::"ix".floats, false, g);
        RETURN ROW('a', key, false, code, "ix".place_a(code, g))::"ix".change;
    END IF;
    code := "ix".encode_b(value::"ix".floats, false, g);
    RETURN ROW('b', key, false, code, "ix".place_b(code, g))::"ix".change;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    -- Python can encode a usable row on which pgvector overflows.
    RETURN ROW(g.slot, key, "ix".is_usable(value, g.dimensions), NULL, NULL)::"ix".change;
END
$$;

-- The same for a row that a later statement may have changed again, as one in another trigger can. It was stored at
-- `place` with `value`. Both are NULL if it was deleted.
CREATE OR REPLACE FUNCTION "ix".reread_row(key "pg_catalog"."int8", value "public"."vector", place tid, g "ix".generations) RETURNS "ix".change
LANGUAGE plpgsql AS $$
DECLARE
    latest record;
BEGIN
    latest := "ix".latest_value(key, place);
    IF latest.known THEN
        value := latest.value;
    ELSIF place IS NOT NULL AND "ix".touched(key, g) THEN
        RETURN ROW(g.slot, key, true, NULL, NULL)::"ix".change;
    END IF;
    RETURN "ix".encoded_row(key, value, g);
END
$$;

-- What a write to the row `key` means for generation `g`. `is_latest` says that no later statement has changed the row.
-- This is inlined, so where `g` is a constant only the branch for it is left.
CREATE OR REPLACE FUNCTION "ix".change_for(key "pg_catalog"."int8", value "public"."vector", place tid, is_latest boolean, g "ix".generations)
RETURNS "ix".change LANGUAGE sql
RETURN CASE
    -- An ingest names the generations that it will encode for itself, in batches, before it commits.
    WHEN g.state = 'filling' OR NOT g.writes_at_once OR strpos(current_setting('dvcsh.batched', true), ' ' || g.generation::text || ' ') > 0
        THEN ROW(g.slot, key, true, NULL, NULL)::"ix".change
    -- A deleted row may be back. That matters only if we have followed its return already.
    WHEN is_latest OR place IS NULL AND NOT "ix".touched(key, g) THEN "ix".encoded_row(key, value, g)
    ELSE "ix".reread_row(key, value, place, g) END;

-- The changes for every generation. `restoring` says that pg_restore may be loading the row.
CREATE OR REPLACE FUNCTION "ix".changes(key "pg_catalog"."int8", value "public"."vector", place tid, is_latest boolean, restoring boolean)
RETURNS "ix".change[] LANGUAGE plpgsql AS $$
DECLARE
    live "ix".generations[];
    g "ix".generations;
    missed_builds bigint := 0;
    changes "ix".change[] := '{}';
BEGIN
    IF NOT "ix".key_fits(key) THEN
        RETURN changes;
    END IF;
    live := ARRAY(SELECT each FROM "ix".generations AS each WHERE each.state <> 'retired');
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        missed_builds := (SELECT b.last_value FROM "ix".builds AS b) - coalesce((live[1]).builds, 0);
        IF missed_builds = 1 AND cardinality(live) = 1 AND (live[1]).state = 'current' THEN
            changes[1] := ROW(CASE (live[1]).slot WHEN 'a' THEN 'b' ELSE 'a' END, key, true, NULL, NULL);
        ELSIF missed_builds > 0 THEN
            -- This snapshot cannot tell which model either slot holds by now.
            RETURN ARRAY[ROW('a', key, true, NULL, NULL)::"ix".change, ROW('b', key, true, NULL, NULL)::"ix".change];
        END IF;
    END IF;

    FOREACH g IN ARRAY live LOOP
        IF restoring AND g.files IS DISTINCT FROM "ix".files(g.slot) THEN
            CONTINUE WHEN CASE g.slot WHEN 'a' THEN "ix".restored_a(key, value, g) ELSE "ix".restored_b(key, value, g) END;
        END IF;
        changes := changes || "ix".change_for(key, value, place, is_latest, g);
    END LOOP;
    RETURN changes;
END
$$;

-- What the trigger does about a write. It calls these inside an EXCEPTION block.

-- It is inlined. It returns a value because an assignment is quicker than PERFORM.
CREATE OR REPLACE FUNCTION "ix".apply(change "ix".change) RETURNS boolean LANGUAGE sql
RETURN CASE
    WHEN change.queued THEN CASE change.slot WHEN 'a' THEN "ix".queue_a(change.id) ELSE "ix".queue_b(change.id) END
    ELSE CASE change.slot WHEN 'a' THEN "ix".store_a(change) ELSE "ix".store_b(change) END END;

CREATE OR REPLACE FUNCTION "ix".apply_all(changes "ix".change[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    change "ix".change;
    done boolean;
BEGIN
    FOREACH change IN ARRAY changes LOOP
        done := "ix".apply(change);
    END LOOP;
    RETURN done;
END
$$;

-- What others have put on our tables that can refuse a row, each with the statement that removes it.
CREATE OR REPLACE FUNCTION "ix".additions() RETURNS TABLE (relation name, remedy text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT c.relname, added.remedy FROM pg_catalog.pg_class AS c, LATERAL (
        SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', c.oid::regclass, k.conname) FROM pg_catalog.pg_constraint AS k
        WHERE k.conrelid = c.oid AND k.contype IN ('c', 'f', 'u', 'x')
        UNION ALL
        SELECT format('DROP INDEX %s', i.indexrelid::regclass) FROM pg_catalog.pg_index AS i
        WHERE i.indrelid = c.oid AND (i.indisunique OR i.indexprs IS NOT NULL)
          AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint AS k WHERE k.conrelid = c.oid AND k.conindid = i.indexrelid)
        UNION ALL
        SELECT format('DROP TRIGGER %I ON %s', t.tgname, c.oid::regclass) FROM pg_catalog.pg_trigger AS t
        WHERE t.tgrelid = c.oid AND NOT t.tgisinternal AND t.tgname <> 'on_truncate'
        UNION ALL
        SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', k.conrelid::regclass, k.conname)
        FROM pg_catalog.pg_trigger AS t JOIN pg_catalog.pg_constraint AS k ON k.oid = t.tgconstraint
        WHERE t.tgrelid = c.oid AND k.confrelid = c.oid
        UNION ALL
        SELECT format('DROP RULE %I ON %s', r.rulename, c.oid::regclass) FROM pg_catalog.pg_rewrite AS r WHERE r.ev_class = c.oid
        UNION ALL
        SELECT format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', c.oid::regclass) WHERE c.relforcerowsecurity
    ) AS added (remedy)
    WHERE c.relnamespace = '"ix"'::regnamespace AND c.relname = ANY ('{codes_a, codes_b, pending_a, pending_b}');
END
$$;

-- A number that any DDL in this transaction raises. It is inlined.
CREATE OR REPLACE FUNCTION "ix".ddl_count() RETURNS bigint LANGUAGE sql
RETURN pg_stat_get_xact_tuples_inserted('pg_catalog.pg_depend'::regclass)
    + pg_stat_get_xact_tuples_deleted('pg_catalog.pg_depend'::regclass)
    + pg_stat_get_xact_tuples_updated('pg_catalog.pg_class'::regclass)
    + pg_stat_get_xact_tuples_updated('pg_catalog.pg_attribute'::regclass)
    + pg_stat_get_xact_tuples_updated('pg_catalog.pg_proc'::regclass)
    + pg_stat_get_xact_tuples_updated('pg_catalog.pg_namespace'::regclass);

-- Whether a change like this one, which has just worked, could fail for another row.
CREATE OR REPLACE FUNCTION "ix".may_be_refused(change "ix".change) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM "ix".additions() AS a WHERE a.relation LIKE 'pending%' OR NOT change.queued)
        OR false IN (
            SELECT has_table_privilege(queue, needed)
            FROM unnest(ARRAY['"ix".pending_a'::regclass, '"ix".pending_b'::regclass]) AS queue, unnest('{INSERT, UPDATE, DELETE}'::text[]) AS needed);
END
$$;

-- Makes the change and returns NULL, or returns it for the trigger to make outside its EXCEPTION block. A write inside
-- one takes a subtransaction id, and one a row would slow the whole server down. So a transaction's changes of one
-- kind are made here only until four have worked, and again after any DDL.
CREATE OR REPLACE FUNCTION "ix".attempt(change "ix".change) RETURNS "ix".change[] LANGUAGE plpgsql AS $$
DECLARE
    -- A setting of this name counts the transaction's successes as '+', '++' and '+++'. From the fourth on, it holds
    -- what ddl_count() was at the time.
    kind text := 'dvcsh.dvcsh_ed171375d0bf81ea_' || change.slot || CASE WHEN change.queued THEN 'q' WHEN change.code IS NULL THEN 'd' ELSE 'c' END;
    successes text := current_setting(kind, true);
BEGIN
    IF successes IS NULL OR successes IN ('', '+', '++') THEN
        successes := set_config(kind, concat(successes, '+'), "ix".apply(change));
    -- A key that is long only in its binary form may still be too long for our indexes.
    ELSIF successes = "ix".ddl_count()::text AND pg_column_size(change.id) < 2000 THEN
        RETURN ARRAY[change];
    -- This tries the very function that the trigger will call.
    ELSIF "ix".apply_all(ARRAY[change]) AND NOT "ix".may_be_refused(change) THEN
        successes := set_config(kind, "ix".ddl_count()::text, true);
    END IF;
    RETURN NULL;
END
$$;

CREATE OR REPLACE FUNCTION "ix".attempt_all(changes "ix".change[]) RETURNS "ix".change[] LANGUAGE plpgsql AS $$
DECLARE
    change "ix".change;
    unwritten "ix".change[];
BEGIN
    FOREACH change IN ARRAY changes LOOP
        unwritten := unwritten || "ix".attempt(change);
    END LOOP;
    RETURN unwritten;
END
$$;

CREATE OR REPLACE FUNCTION "ix".truncated() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE "ix".codes_a, "ix".codes_b;
    -- A search reads these tables before it locks the user's, so truncating them could deadlock.
    DELETE FROM "ix".pending_a;
    DELETE FROM "ix".pending_b;
    DELETE FROM "ix".lapses;
    UPDATE "ix".generations AS g SET files = "ix".files(g.slot) WHERE g.files IS NOT NULL;
END
$$;

-- Whether a subscription fills our tables. The index then mirrors the publisher's, and must not write them itself.
CREATE OR REPLACE FUNCTION "ix".is_mirror() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_catalog.pg_subscription_rel AS r WHERE r.srrelid = '"ix".generations'::regclass);
END
$$;

-- Whoever may execute on_write can make triggers with it, also on a table of their own. This is inlined.
CREATE OR REPLACE FUNCTION "ix".is_own_trigger(fired_on oid, fired name, operation text) RETURNS boolean LANGUAGE sql STABLE
RETURN fired = 'dvcsh_ed171375d0bf81ea_' || lower(operation COLLATE "C") AND (fired_on = "ix".source_table());

-- The one generation that writers keep in step, or NULL if there is none or a second. IMMUTABLE has this worked out only
-- as a caller is planned, which it is again when one of the tables `renewed_by` changes. So it may be out of date.
CREATE OR REPLACE FUNCTION "ix".only_generation(renewed_by regclass[]) RETURNS "ix".generations LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (
        SELECT g FROM "ix".generations AS g WHERE g.state IN ('ready', 'current')
        AND NOT EXISTS (SELECT FROM "ix".generations AS other WHERE other.slot <> g.slot AND other.state <> 'retired'));
END
$$;

-- Deals with one firing of a trigger, and returns what `attempt` returns. The new row is stored at `place`, and its
-- `xmax` is 0 unless it has been changed or locked since.
CREATE OR REPLACE FUNCTION "ix".follow(
    operation text, old_row "public"."tickets", new_row "public"."tickets", xmax xid, place tid
) RETURNS "ix".change[] LANGUAGE plpgsql AS $$
DECLARE
    changes "ix".change[];
BEGIN
    -- Most writes concern one key and one generation. That is still the only one if no build has begun since.
    IF ("ix".only_generation(ARRAY['"ix".generations'::regclass, '"ix".codes_a'::regclass, '"ix".codes_b'::regclass])).builds = pg_sequence_last_value('"ix".builds'::regclass)
        AND current_setting('session_replication_role') = 'origin' AND current_setting('row_security') = 'on'
        AND (operation = 'INSERT' OR pg_index_has_property(("ix".only_generation(ARRAY['"ix".generations'::regclass, '"ix".codes_a'::regclass, '"ix".codes_b'::regclass])).key_index, 'index_scan'))
    THEN
        IF operation = 'DELETE' THEN
            RETURN CASE WHEN "ix".key_fits("ix".key_of(old_row)) THEN "ix".attempt("ix".change_for(
                "ix".key_of(old_row), NULL, NULL, false, "ix".only_generation(ARRAY['"ix".generations'::regclass, '"ix".codes_a'::regclass, '"ix".codes_b'::regclass]))) END;
        ELSIF operation = 'INSERT' OR "ix".same_key("ix".key_of(old_row), "ix".key_of(new_row)) AND operation = 'UPDATE' THEN
            RETURN CASE WHEN "ix".key_fits("ix".key_of(new_row)) THEN "ix".attempt("ix".change_for(
                "ix".key_of(new_row), "ix".value_of(new_row), place, xmax = '0', "ix".only_generation(ARRAY['"ix".generations'::regclass, '"ix".codes_a'::regclass, '"ix".codes_b'::regclass]))) END;
        END IF;
    END IF;

    IF current_setting('session_replication_role') = 'replica' AND "ix".is_mirror() THEN
        RETURN NULL;
    ELSIF operation = 'TRUNCATE' THEN
        PERFORM "ix".truncated();
        RETURN NULL;
    END IF;
    -- Without a unique key, the code that this write removes or replaces may be another row's.
    IF operation <> 'INSERT' AND EXISTS (
        SELECT FROM "ix".generations AS g WHERE g.state <> 'retired' AND pg_index_has_property(g.key_index, 'index_scan') IS NULL)
    THEN
        INSERT INTO "ix".lapses (reason) SELECT 'the key was not unique' WHERE "ix".key_index() IS NULL ON CONFLICT DO NOTHING;
    END IF;
    IF operation = 'DELETE' OR operation = 'UPDATE' AND NOT "ix".same_key("ix".key_of(old_row), "ix".key_of(new_row)) THEN
        changes := "ix".changes("ix".key_of(old_row), NULL, NULL, false, false);
    END IF;
    IF operation <> 'DELETE' THEN
        -- pg_dump's scripts turn row_security off.
        changes := changes || "ix".changes("ix".key_of(new_row), "ix".value_of(new_row), place, xmax = '0',
            operation = 'INSERT' AND current_setting('row_security') = 'off');
    END IF;
    RETURN "ix".attempt_all(changes);
END
$$;

-- For a write that could not be followed. A sync makes up for it.
CREATE OR REPLACE FUNCTION "ix".queue_keys(operation text, old_row "public"."tickets", new_row "public"."tickets")
RETURNS "ix".change[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN "ix".attempt_all(ARRAY(
        SELECT ROW(slot, written.id, true, NULL, NULL)::"ix".change
        FROM (SELECT "ix".key_of(old_row) WHERE operation <> 'INSERT' UNION SELECT "ix".key_of(new_row) WHERE operation <> 'DELETE')
            AS written (id), unnest('{a, b}'::text[]) AS slot
        WHERE "ix".key_fits(written.id)));
END
$$;

-- Nothing that happens to the index may fail a write. If the trigger can neither follow one nor queue its key, it
-- records a lapse. Its declarations name nothing of ours, since an error there escapes. It is short, since a session
-- compiles it anew for each partition.
CREATE OR REPLACE FUNCTION "ix".on_write() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    -- The changes that are still to be made. A record wraps them, as its field f1, so that no type of ours is named here.
    unwritten record;
BEGIN
    BEGIN
        -- After a rename, whoever makes a schema of the old name must not have their functions called with our rights.
        PERFORM FROM pg_trigger AS t
        WHERE t.tgrelid = TG_RELID AND t.tgname = TG_NAME AND t.tgfoid = '"ix".on_write'::regproc;
        IF NOT FOUND THEN
            RAISE 'the schema of the index was renamed';
        ELSIF NOT "ix".is_own_trigger(TG_RELID, TG_NAME, TG_OP) THEN
            RETURN NULL;
        END IF;
        unwritten := ROW("ix".follow(TG_OP, OLD, NEW, NEW.xmax, NEW.ctid));
    EXCEPTION WHEN OTHERS OR assert_failure THEN
        BEGIN
            IF NOT FOUND OR TG_OP = 'TRUNCATE' THEN
                RAISE;
            END IF;
            unwritten := ROW("ix".queue_keys(TG_OP, OLD, NEW));
        EXCEPTION WHEN OTHERS OR assert_failure THEN
            BEGIN
                EXECUTE (
                    SELECT format('INSERT INTO %s.lapses (reason) VALUES ($1) ON CONFLICT DO NOTHING', p.pronamespace::regnamespace)
                    FROM pg_trigger AS t JOIN pg_proc AS p ON p.oid = t.tgfoid WHERE t.tgrelid = TG_RELID AND t.tgname = TG_NAME
                ) USING SQLERRM;
            EXCEPTION WHEN OTHERS OR assert_failure THEN
                IF current_setting('dvcsh.dvcsh_ed171375d0bf81ea_warned', true) IS DISTINCT FROM 'on' THEN
                    PERFORM set_config('dvcsh.dvcsh_ed171375d0bf81ea_warned', 'on', true);
                    RAISE WARNING 'index % could not follow a write to %: %', 'ix', TG_TABLE_NAME, SQLERRM
                        USING HINT = 'Its owner should look at its status.';
                END IF;
            END;
            RETURN NULL;
        END;
    END;
    IF unwritten.f1 IS NOT NULL THEN
        RETURN CASE WHEN "ix".apply_all(unwritten.f1) THEN NULL END;
    END IF;
    RETURN NULL;
END
$$;

-- Emptying a slot's table by hand is a lapse too, if the slot is in use.
CREATE OR REPLACE FUNCTION "ix".on_truncate() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        'INSERT INTO %1$I.lapses (reason) SELECT $1 FROM %1$I.generations WHERE slot = $2 AND state IN (''ready'', ''current'') '
        'ON CONFLICT DO NOTHING', TG_TABLE_SCHEMA)
    USING format('table %s was truncated', TG_TABLE_NAME), right(TG_TABLE_NAME, 1);
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    -- The index is damaged, and its status says so.
    RETURN NULL;
END
$$;

CREATE OR REPLACE TRIGGER on_truncate AFTER TRUNCATE ON "ix".codes_a EXECUTE FUNCTION "ix".on_truncate();
CREATE OR REPLACE TRIGGER on_truncate AFTER TRUNCATE ON "ix".codes_b EXECUTE FUNCTION "ix".on_truncate();
CREATE OR REPLACE TRIGGER on_truncate AFTER TRUNCATE ON "ix".pending_a EXECUTE FUNCTION "ix".on_truncate();
CREATE OR REPLACE TRIGGER on_truncate AFTER TRUNCATE ON "ix".pending_b EXECUTE FUNCTION "ix".on_truncate();
CREATE OR REPLACE TRIGGER on_truncate AFTER TRUNCATE ON "ix".units_a EXECUTE FUNCTION "ix".on_truncate();
CREATE OR REPLACE TRIGGER on_truncate AFTER TRUNCATE ON "ix".units_b EXECUTE FUNCTION "ix".on_truncate();
CREATE OR REPLACE TRIGGER on_truncate AFTER TRUNCATE ON "ix".centres_a EXECUTE FUNCTION "ix".on_truncate();
CREATE OR REPLACE TRIGGER on_truncate AFTER TRUNCATE ON "ix".centres_b EXECUTE FUNCTION "ix".on_truncate();

-- The forms in which a caller can give a code.

CREATE OR REPLACE FUNCTION "ix".checked_code(code varbit, n_bits integer) RETURNS varbit
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF length(code) <> n_bits THEN
        RAISE string_data_length_mismatch USING MESSAGE = format('expected a code of %s bits, got %s', n_bits, length(code));
    END IF;
    RETURN code;
END
$$;


-- Python's bits.as_code follows the same rules.
CREATE OR REPLACE FUNCTION "ix".text_code(code text, n_bits integer) RETURNS varbit
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    hex text;
BEGIN
    IF code ~ '^[bB]?[01]*$' AND length(ltrim(code, 'bB')) = n_bits THEN
        RETURN code::varbit;
    ELSIF code ~ E'^[0\\\\]?[xX]' THEN
        hex := substring(code FROM strpos(lower(code), 'x') + 1);
    ELSIF length(code) = n_bits THEN
        RAISE invalid_text_representation USING MESSAGE = format('a code string holds only 0 and 1, got %L', left(code, 80));
    ELSE
        RAISE string_data_length_mismatch USING
            MESSAGE = format('expected a code of %s bits, got %s characters', n_bits, length(code));
    END IF;
    RETURN "ix".checked_code(('x' || hex)::varbit, n_bits);
END
$$;

-- The values of a filter. Each becomes a quoted literal, of the type in which PostgreSQL would compare it.

-- The type under any domains.
CREATE OR REPLACE FUNCTION "ix".base_type(type regtype) RETURNS regtype LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN coalesce(
        (SELECT "ix".base_type(t.typbasetype) FROM pg_catalog.pg_type AS t WHERE t.oid = type AND t.typtype = 'd'), type);
END
$$;

-- The type that an operator such as lt::date names, or NULL. It is inlined.
CREATE OR REPLACE FUNCTION "ix".given_type(key text) RETURNS regtype LANGUAGE sql STABLE
RETURN CASE WHEN strpos(key, '::') > 0 AND substring(key FROM strpos(key, '::') + 2) = ANY (
        '{numeric, float4, float8, date, timestamp, timestamptz, time, timetz, interval, uuid, bytea, inet, cidr}'::text[])
    THEN ('pg_catalog.' || split_part(key, '::', 2))::regtype END;

-- An object's keys as a JSON array. It is inlined, where jsonb_object_keys would cost PL/pgSQL a whole query.
CREATE OR REPLACE FUNCTION "ix".keys_of(object jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN jsonb_path_query_array(object, '$.keyvalue().key');

-- The sign of an operator that compares with one value, or NULL. It is inlined.
CREATE OR REPLACE FUNCTION "ix".comparison(operator text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN '{"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "lte": "<=", "gt": ">", "ge": ">=", "gte": ">="}'::jsonb ->> operator;

-- A value of a filter as text.
CREATE OR REPLACE FUNCTION "ix".filter_value(column_name text, column_type regtype, value jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF value = 'null' THEN
        RAISE null_value_not_allowed USING MESSAGE = format('the filter on column "%s" holds a null', column_name),
            HINT = 'A null equals nothing. For the rows that have no value there, use the condition {"is_null": true}.';
    ELSIF column_type = 'jsonb'::regtype THEN
        RETURN value::text;
    ELSIF jsonb_typeof(value) IN ('array', 'object') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the filter on column "%s" needs a single value, not %s', column_name, value);
    END IF;
    RETURN value #>> '{}';
END
$$;

-- A value of a filter, and the type to compare it in. That is the type `given` by its operator, or else the one that
-- it has as a literal in SQL. Text has none, and is read in the column's type, unless that would cut it.
CREATE OR REPLACE FUNCTION "ix".filter_operand(
    column_name text, column_type regtype, given regtype, value jsonb, OUT type regtype, OUT literal text
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    number numeric;
    bound numeric;
    instant timestamptz;
BEGIN
    literal := "ix".filter_value(column_name, column_type, value);
    IF column_type = 'jsonb'::regtype THEN
        literal := CASE WHEN given = 'numeric'::regtype THEN value #>> '{}' ELSE literal END;
        RETURN;
    END IF;
    type := coalesce(given, CASE jsonb_typeof(value) WHEN 'number' THEN 'numeric'::regtype WHEN 'boolean' THEN 'bool'::regtype END);

    IF type = 'numeric'::regtype AND column_type IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype, 'oid'::regtype) THEN
        -- In the column's own type, an index or a hash table can serve.
        number := trim_scale(literal::numeric);
        bound := CASE column_type WHEN 'int2'::regtype THEN 32768 WHEN 'int4'::regtype THEN 2147483648 ELSE 9223372036854775808 END;
        IF scale(number) = 0 AND abs(number) < bound THEN
            type := column_type;
            literal := number;
        END IF;
    ELSIF type IS NULL AND column_type IN ('date'::regtype, 'timestamp'::regtype) AND literal ~ '[0-9][^0-9-]' THEN
        type := CASE WHEN literal::timestamptz <> literal::timestamp THEN 'timestamptz'::regtype
            WHEN literal::timestamp <> literal::date THEN 'timestamp'::regtype END;
    ELSIF type IS NULL AND column_type = 'time'::regtype THEN
        type := CASE WHEN literal::timetz <> literal::time::timetz THEN 'timetz'::regtype END;
    END IF;

    -- A comparison that depends on the time zone is not sent to a shard. So convert the value here, where that gives
    -- the same result: always to an instant, and from one unless the clocks change within a day of it.
    IF column_type = 'timestamptz'::regtype AND type IN ('date'::regtype, 'timestamp'::regtype) THEN
        type := column_type;
    ELSIF column_type IN ('date'::regtype, 'timestamp'::regtype) AND type = 'timestamptz'::regtype THEN
        instant := literal;
        IF extract(timezone FROM instant - interval '24 hours') = extract(timezone FROM instant + interval '24 hours') THEN
            type := 'timestamp'::regtype;
            literal := to_jsonb(instant::timestamp) #>> '{}';
        END IF;
    END IF;
END
$$;

-- The usual values need no type of their own, and working one out would add a tenth to the search. It is inlined.
CREATE OR REPLACE FUNCTION "ix".is_usual(column_type regtype, value jsonb) RETURNS boolean LANGUAGE sql STABLE
RETURN CASE
    WHEN column_type IN ('int4'::regtype, 'int8'::regtype) THEN length(value::text) < 10 AND ltrim(value::text, '-0123456789') = ''
    WHEN column_type IN ('text'::regtype, 'varchar'::regtype, 'uuid'::regtype) THEN jsonb_typeof(value) = 'string'
    WHEN column_type = 'bool'::regtype THEN jsonb_typeof(value) = 'boolean' END;

-- What follows a literal of `type`. If PostgreSQL cannot compare that with the column, the error names the column.
CREATE OR REPLACE FUNCTION "ix".filter_cast(column_name text, column_type regtype, type regtype) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF type <> column_type AND NOT ARRAY[type, column_type] <@ '{int2, int4, int8, numeric, float4, float8}'::regtype[] THEN
        BEGIN
            EXECUTE format('SELECT NULL::%s = NULL::%s', column_type, type);
        EXCEPTION WHEN undefined_function OR ambiguous_function THEN
            RAISE undefined_function USING
                MESSAGE = format('the filter on column "%s" cannot compare %s with %s', column_name, column_type, type),
                HINT = 'Give a value of the column''s type, or text, which is read in that type.';
        END;
    END IF;
    RETURN '::' || type;
END
$$;

-- The condition that t's column is in `list`. One array for each type takes far less memory than a literal for each
-- value, but `one_by_one` asks for those.
CREATE OR REPLACE FUNCTION "ix".filter_list(
    column_name text, column_type regtype, given regtype, list jsonb, one_by_one boolean
) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    condition text;
    usual text[];
BEGIN
    IF given IS NULL AND NOT one_by_one AND jsonb_array_length(list) <= 1000 THEN
        FOR place IN 0 .. jsonb_array_length(list) - 1 LOOP
            EXIT WHEN "ix".is_usual(column_type, list -> place) IS NOT TRUE;
            usual := usual || (list ->> place);
        END LOOP;
        IF cardinality(usual) = jsonb_array_length(list) THEN
            RETURN format('t.%I = ANY (%L)', column_name, usual);
        END IF;
    ELSIF one_by_one AND given IS NULL THEN
        RETURN coalesce((
            SELECT string_agg(
                format('t.%I = %L%s', column_name, o.literal, "ix".filter_cast(column_name, column_type, o.type)), ' OR ')
            FROM (SELECT DISTINCT jsonb_array_elements(list)) AS e (value),
                "ix".filter_operand(column_name, column_type, NULL, e.value) AS o), 'false');
    END IF;
    SELECT string_agg(typed.condition, ' OR ') INTO condition
    FROM (
        SELECT format('t.%I = ANY (%L%s)', column_name,
            '{' || string_agg(btrim(ARRAY[(e.operand).literal]::text, '{}'), ',') || '}',
            "ix".filter_cast(column_name, column_type, (e.operand).type) || '[]')
        FROM (SELECT "ix".filter_operand(column_name, column_type, given, jsonb_array_elements(list)) OFFSET 0) AS e (operand)
        GROUP BY (e.operand).type
    ) AS typed (condition);
    -- The planner spends about 250 bytes on each value that it can see. A list this long needs no index.
    IF jsonb_array_length(list) > 100000 THEN
        RETURN 'pg_catalog.booleq(' || condition || ', true)';
    END IF;
    RETURN coalesce(condition, 'false');
END
$$;

-- A pattern for LIKE. PostgreSQL would refuse a backslash at its end only once some row had matched up to there.
CREATE OR REPLACE FUNCTION "ix".filter_pattern(column_name text, value jsonb) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    pattern text := "ix".filter_value(column_name, 'text', value);
BEGIN
    IF jsonb_typeof(value) <> 'string' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the filter on column "%s" needs text as its pattern, not %s', column_name, value);
    ELSIF (length(pattern) - length(rtrim(pattern, chr(92)))) % 2 = 1 THEN
        RAISE invalid_escape_sequence USING
            MESSAGE = format('the filter on column "%s" has a pattern that ends with a lone backslash', column_name),
            HINT = 'Two backslashes match one.';
    END IF;
    RETURN pattern;
END
$$;

-- The conditions of a filter on a field of a JSON column. They cast nothing that a row holds, so a field that is missing
-- or has another type just does not match. They are made of @>, @? and subscripts: postgres_fdw does not send -> and ->>
-- to a shard, because their text has a collation.

-- The keys that lead to the field: those after the dots in its name, and then those of the condition's `path`.
CREATE OR REPLACE FUNCTION "ix".field_path(column_name text, column_type regtype, dotted text[], listed jsonb) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF column_type <> 'jsonb'::regtype AND column_type <> 'json'::regtype THEN
        RAISE wrong_object_type USING
            MESSAGE = format('the filter names a field of column "%s", which has type %s and not jsonb', column_name, column_type);
    ELSIF listed IS NULL THEN
        RETURN dotted;
    ELSIF jsonb_path_match(listed, 'strict $.type() != "array" || $.size() == 0 || $.size() > 32 || $[*].type() != "string"') THEN
        RAISE invalid_parameter_value USING MESSAGE = format(
            'the filter on column "%s" needs a list of 1 to 32 keys as its path, not %s', column_name, left(listed::text, 200));
    END IF;
    RETURN dotted || ARRAY(SELECT jsonb_array_elements_text(listed));
END
$$;

-- A value, or a list of them, as a document holds it. Its operator may have named a type that JSON lacks.
CREATE OR REPLACE FUNCTION "ix".field_value(field text, given regtype, value jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    number numeric;
BEGIN
    PERFORM "ix".filter_value(field, 'jsonb', value);
    IF given IS NULL OR given = ANY ('{date, uuid, inet, cidr}'::regtype[]) THEN
        RETURN value;
    ELSIF jsonb_typeof(value) = 'array' THEN
        RETURN to_jsonb(ARRAY(SELECT "ix".field_value(field, given, jsonb_array_elements(value))));
    ELSIF given = ANY ('{numeric, float4, float8}'::regtype[]) THEN
        number := value #>> '{}';
        IF abs(number) < 'Infinity' THEN
            RETURN to_jsonb(number);
        END IF;
    END IF;
    RAISE invalid_parameter_value USING
        MESSAGE = format('the filter on column "%s" cannot compare JSON with the %s %s', field, given, value #>> '{}'),
        HINT = 'Give text or a finite number, in the form that the documents have.';
END
$$;

-- The columns that an index of the table has in an expression or in its WHERE.
CREATE OR REPLACE FUNCTION "ix".columns_in_index_expressions() RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT a.attname FROM pg_catalog.pg_index AS i
        JOIN pg_catalog.pg_depend AS d ON d.classid = 'pg_catalog.pg_class'::regclass AND d.objid = i.indexrelid AND d.refobjid = i.indrelid
        JOIN pg_catalog.pg_attribute AS a ON a.attrelid = i.indrelid AND a.attnum = d.refobjsubid
        WHERE i.indrelid = "ix".source_table() AND (i.indexprs IS NOT NULL OR i.indpred IS NOT NULL) AND a.attnum <> ALL (i.indkey));
END
$$;

-- The condition that `document` meets a predicate of jsonpath. Strict mode looks into no array, and inside ?() a missing
-- key or a wrong type is no error.
CREATE OR REPLACE FUNCTION "ix".json_test(document text, predicate text) RETURNS text LANGUAGE sql STABLE
RETURN format('%s @? %L', document, 'strict $ ? (' || predicate || ')');

-- One condition on the field at `path`. It is NULL only where the column is, and for is_null and exists not even there.
CREATE OR REPLACE FUNCTION "ix".field_condition(column_name text, path text[], operator text, given regtype, value jsonb, negated boolean)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    field text := array_to_string(column_name || path, '.');
    -- The cast is for a column of type json. The planner drops it from one of jsonb.
    document text := format('(t.%I::jsonb)', column_name);
    -- The field in the spellings of jsonpath, of subscripts, and of -> and ->>.
    item text := '@';
    subscripted text := document;
    as_json text := document;
    as_text text;
    -- What stands around a value in the least document that has it at `path`.
    opening text := '';
    closing text := repeat('}', cardinality(path));
    key text;
    present text;
    list jsonb;
    documents jsonb[];
    condition text;
    -- What follows from the condition, as an index on an expression would spell it.
    implied text;
BEGIN
    FOREACH key IN ARRAY path LOOP
        item := item || '.' || to_json(key);
        subscripted := format('%s[%L]', subscripted, key);
        as_text := format('%s ->> %L', as_json, key);
        as_json := format('%s -> %L', as_json, key);
        opening := opening || '{' || to_json(key) || ':';
    END LOOP;
    present := as_text || ' IS NOT NULL';
    value := "ix".field_value(field, given, value);

    IF operator IN ('is_null', 'exists') THEN
        condition := CASE operator WHEN 'is_null' THEN 'NOT (' || present || ')' ELSE concat_ws(' AND ', document || ' IS NOT NULL',
            -- A GIN index can serve this.
            format('%s ? %L', document, path[1]),
            "ix".json_test(document, 'exists(' || item || ')')) END;
        RETURN CASE value WHEN 'true' THEN condition ELSE 'NOT (' || condition || ')' END;
    ELSIF operator IN ('like', 'ilike') THEN
        RETURN format('%s %s %L AND %s',
            as_text, operator, "ix".filter_pattern(field, value), "ix".json_test(document, item || '.type() == "string"'));
    ELSIF "ix".comparison(operator) NOT IN ('=', '<>') THEN
        IF jsonb_typeof(value) NOT IN ('number', 'string') THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('the filter on column "%s" needs a number or text for %s, not %s', field, operator, left(value::text, 200));
        END IF;
        condition := "ix".json_test(document, concat_ws(' ', item, "ix".comparison(operator), value));
        -- jsonpath orders text by code points, and an index by its collation.
        implied := CASE jsonb_typeof(value) WHEN 'number' THEN format('%s %s %L', as_json, "ix".comparison(operator), value) END;
    ELSE
        list := CASE
            WHEN operator IN ('in', 'nin', 'overlaps') THEN value
            -- As with @> on the field itself, an array contains each of its scalars.
            WHEN operator = 'contains' AND jsonb_typeof(value) NOT IN ('array', 'object') THEN jsonb_build_array(value, jsonb_build_array(value))
            ELSE jsonb_build_array(value) END;
        IF list @> '[null]' THEN
            PERFORM "ix".filter_value(field, 'jsonb', 'null');
        END IF;
        documents := ARRAY(
            SELECT (opening || CASE WHEN operator IN ('has', 'overlaps') THEN jsonb_build_array(e) ELSE e END::text || closing)::jsonb
            FROM jsonb_array_elements(list) AS e);
        condition := CASE cardinality(documents) WHEN 1 THEN format('%s @> %L', document, documents[1])
            ELSE format('%s @> ANY (%L::jsonb[])', document, documents) END;
        IF operator IN ('eq', 'ne', 'in', 'nin') THEN
            documents := ARRAY(SELECT jsonb_array_elements(list));
            implied := concat_ws(' AND ', format('%s = ANY (%L)', as_json, documents), CASE WHEN NOT list @? 'strict $[*] ? (@.type() != "string")'
                THEN format('%s = ANY (%L)', as_text, ARRAY(SELECT jsonb_array_elements_text(list))) END);
            -- To contain a scalar is to equal it, which is not so for an array or an object. And only = can hash a long list.
            IF cardinality(documents) > 100 OR list @? 'strict $[*] ? (@.type() == "array" || @.type() == "object")' THEN
                condition := format('%s = ANY (%L) AND %s', subscripted, documents, CASE WHEN cardinality(documents) > 100 THEN present ELSE condition END);
            END IF;
            IF operator IN ('ne', 'nin') THEN
                RETURN format('%s AND NOT (%s)', present, condition);
            END IF;
        END IF;
    END IF;
    -- Each further condition makes the planner expect fewer rows, so add one only where an index may need it.
    IF implied IS NOT NULL AND NOT negated AND column_name = ANY ("ix".columns_in_index_expressions()) THEN
        RETURN condition || ' AND ' || implied;
    END IF;
    RETURN condition;
END
$$;

-- The conditions of a filter on one column.

-- The column that a key names, and the `path` to a field if the key goes on after a dot. The longest name wins. A column
-- called $and, $or or $not, or the same with more dollar signs, is written with one more.
CREATE OR REPLACE FUNCTION "ix".filter_column(
    key text, OUT name text, OUT path text[], OUT type regtype, OUT category "char", OUT element regtype, OUT has_no_array boolean,
    OUT stands_in boolean
) LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    is_domain boolean;
BEGIN
    name := CASE WHEN starts_with(key, '$') AND ltrim(key, '$') IN ('and', 'or', 'not') THEN substr(key, 2) ELSE key END;
    LOOP
        -- On a coordinator, text stands in for a type that is not built in. postgres_fdw lets the shard read a
        -- constant in the column's real type only where it stands alone beside an operator.
        SELECT t.oid, t.typcategory, t.typelem, t.typarray = 0, t.typtype = 'd',
            false
        INTO type, category, element, has_no_array, is_domain, stands_in
        FROM pg_catalog.pg_attribute AS a JOIN pg_catalog.pg_type AS t ON t.oid = a.atttypid
        WHERE a.attrelid = "ix".source_table() AND a.attname = name::name AND a.attname::text = name AND a.attnum > 0 AND NOT a.attisdropped;
        EXIT WHEN FOUND;
        IF strpos(name, '.') = 0 OR cardinality(path) >= 32 THEN
            RAISE undefined_column USING
                MESSAGE = format('the filter names column "%s", which table %s does not have', left(key, 200), "ix".source_table());
        END IF;
        path := split_part(name, '.', -1) || path;
        name := left(name, -length(path[1]) - 1);
    END LOOP;
    IF is_domain THEN
        SELECT t.oid, t.typelem, t.typarray = 0 INTO type, element, has_no_array FROM pg_catalog.pg_type AS t WHERE t.oid = "ix".base_type(type);
    END IF;
END
$$;

-- The key by which a filter names a column. It is inlined.
CREATE OR REPLACE FUNCTION "ix".filter_key(name text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN starts_with(name, '$') AND ltrim(name, '$') IN ('and', 'or', 'not') THEN '$' || name ELSE name END;

-- The condition that an array holds all of `list`, or any of it. Values of the elements' type go into one @> or &&, which
-- a GIN index can serve. The extension intarray has operators of those names, but they fail on an array that holds a NULL.
CREATE OR REPLACE FUNCTION "ix".array_condition(
    column_name text, element regtype, stands_in boolean, given regtype, list jsonb, needs_all boolean, negated boolean
) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    base regtype := "ix".base_type(element);
    operand record;
    cast_text text;
    alike text[];
    terms text[];
    term text;
BEGIN
    FOR place IN 0 .. jsonb_array_length(list) - 1 LOOP
        IF given IS NULL AND "ix".is_usual(element, list -> place) THEN
            alike := alike || (list ->> place);
            CONTINUE;
        END IF;
        operand := "ix".filter_operand(column_name, base, given, list -> place);
        cast_text := "ix".filter_cast(column_name, base, operand.type);
        IF stands_in OR coalesce(operand.type, base) = element THEN
            alike := alike || operand.literal;
        ELSE
            -- This is NULL, not false, if the array holds a NULL.
            term := format('%L%s = ANY (t.%I)', operand.literal, cast_text, column_name);
            terms := terms || CASE WHEN negated THEN format('%1$s AND (%1$s) IS NOT NULL', term) ELSE term END;
        END IF;
    END LOOP;
    IF alike IS NOT NULL OR terms IS NULL THEN
        terms := terms || format('t.%I OPERATOR(pg_catalog.%s) %L', column_name, CASE WHEN needs_all THEN '@>' ELSE '&&' END, coalesce(alike, '{}'));
    END IF;
    RETURN array_to_string(terms, CASE WHEN needs_all THEN ' AND ' ELSE ' OR ' END);
END
$$;

-- The conditions `wanted` on what `target` names, each after an AND.
CREATE OR REPLACE FUNCTION "ix".column_conditions(target text, wanted jsonb, negated boolean) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    c record := "ix".filter_column(target);
    matching text := '';
    keys jsonb;
    key text;
    value jsonb;
    given regtype;
    operator text;
    operand record;
    term text;
    -- Lists of several types make up one.
    any_in text;
    any_overlap text;
    needs_value boolean := false;
BEGIN
    IF jsonb_typeof(wanted) <> 'object' THEN
        wanted := jsonb_build_object(CASE jsonb_typeof(wanted) WHEN 'array' THEN 'in' ELSE 'eq' END, wanted);
    END IF;
    keys := "ix".keys_of(wanted) - 'path';
    IF c.path IS NOT NULL OR wanted ? 'path' THEN
        c.path := "ix".field_path(c.name, c.type, c.path, wanted -> 'path');
    END IF;

    -- An object with no operator gets one turn, in which it is refused.
    FOR place IN 0 .. greatest(jsonb_array_length(keys) - 1, 0) LOOP
        key := keys ->> place;
        value := wanted -> key;
        given := "ix".given_type(key);
        operator := CASE WHEN given IS NULL THEN key ELSE split_part(key, '::', 1) END;
        -- Only text such as {a,b} can be compared with a whole array.
        IF c.category = 'A' AND (operator IN ('in', 'nin') OR "ix".comparison(operator) IS NOT NULL)
            AND value @? 'lax $[*] ? (@ != null && (@.type() != "string" || !(@ like_regex "^ *[{[]")))'
        THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('the filter on column "%s" cannot compare a whole array with %s', c.name, left(value::text, 200)),
                HINT = 'Use has for one element, overlaps for any of a list, or contains for all of a list.';
        ELSIF c.path IS NULL AND "ix".comparison(operator) IS NOT NULL THEN
            IF given IS NULL AND "ix".is_usual(c.type, value) THEN
                term := quote_literal(value #>> '{}');
            ELSE
                operand := "ix".filter_operand(c.name, c.type, given, value);
                term := concat(quote_literal(operand.literal), "ix".filter_cast(c.name, c.type, operand.type));
            END IF;
            matching := format('%s AND t.%I %s %s', matching, c.name, "ix".comparison(operator), term);
            needs_value := true;
            CONTINUE;
        ELSIF (CASE
            WHEN operator IN ('in', 'nin', 'overlaps') OR operator = 'contains' AND c.category = 'A' THEN jsonb_typeof(value) = 'array'
            WHEN operator = 'is_null' OR operator = 'exists' AND c.path IS NOT NULL THEN jsonb_typeof(value) = 'boolean'
            ELSE operator IN ('has', 'contains', 'like', 'ilike') OR "ix".comparison(operator) IS NOT NULL END) IS NOT TRUE
        THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('cannot use %s as the filter on column "%s"', left(wanted::text, 200), target),
                HINT = 'The operators are eq, ne, lt, le, gt, ge, like, ilike and has; in, nin, overlaps and contains, which take a list; '
                    'and is_null, which takes true or false.' || CASE c.type WHEN 'jsonb'::regtype THEN format(
                    ' On jsonb, contains takes any document. A field is named as in "%s.colour", and has exists too.', c.name) ELSE '' END;
        ELSIF operator = 'nin' AND value = '[]' THEN
            CONTINUE;
        ELSIF c.path IS NOT NULL OR c.type = 'jsonb'::regtype AND operator IN ('has', 'contains', 'overlaps') THEN
            term := "ix".field_condition(c.name, coalesce(c.path, '{}'), operator, given, value, negated);
        ELSIF operator IN ('in', 'nin') THEN
            term := "ix".filter_list(c.name, c.type, given, value, c.stands_in OR c.has_no_array);
            term := CASE operator WHEN 'nin' THEN 'NOT (' || term || ')' ELSE term END;
        ELSIF operator = 'is_null' THEN
            term := format('%st.%I IS NULL', CASE value WHEN 'false' THEN 'NOT ' END, c.name);
        ELSIF operator IN ('like', 'ilike') AND c.category = 'S' THEN
            term := format('t.%I %s %L', c.name, operator, "ix".filter_pattern(c.name, value));
        ELSIF operator NOT IN ('like', 'ilike') AND c.category = 'A' THEN
            term := "ix".array_condition(c.name, c.element, c.stands_in, given,
                CASE operator WHEN 'has' THEN jsonb_build_array(value) ELSE value END, operator <> 'overlaps', negated);
        ELSE
            RAISE wrong_object_type USING MESSAGE = format('the filter on column "%s" cannot use %s, which needs %s, on %s',
                c.name, operator, CASE WHEN operator IN ('like', 'ilike') THEN 'text' ELSE 'an array or jsonb' END, c.type);
        END IF;
        needs_value := needs_value OR operator NOT IN ('is_null', 'exists');
        IF operator = 'in' THEN
            any_in := concat_ws(' OR ', any_in, term);
        ELSIF operator = 'overlaps' THEN
            any_overlap := concat_ws(' OR ', any_overlap, term);
        ELSE
            matching := matching || ' AND (' || term || ')';
        END IF;
    END LOOP;
    RETURN concat(matching, ' AND (' || any_in || ')', ' AND (' || any_overlap || ')',
        CASE WHEN negated AND needs_value THEN format(' AND NOT t.%I IS NULL', c.name) END);
END
$$;

-- Turns a JSON filter into SQL. Its keys are $and, $or and $not, which hold further filters, and the names of columns.

-- The condition on a row t of the table. A part that is `negated` must be false where SQL's would be NULL, so that $not
-- keeps exactly the other rows. IS NOT TRUE would do that too, but neither an index nor a shard can take it.
CREATE OR REPLACE FUNCTION "ix".filter_condition(filter jsonb, depth integer = 0, negated boolean = false) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    matching text := 'true';
    keys jsonb;
    key text;
BEGIN
    IF jsonb_typeof(filter) <> 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('a filter must be a JSON object, not %s', left(filter::text, 200)),
            HINT = 'For example {"shop": 7, "price": {"lt": 50}}.';
    END IF;
    keys := "ix".keys_of(coalesce(filter, '{}'));
    FOR place IN 0 .. jsonb_array_length(keys) - 1 LOOP
        key := keys ->> place;
        IF key NOT IN ('$and', '$or', '$not') THEN
            matching := matching || "ix".column_conditions(key, filter -> key, negated);
        ELSIF depth >= 32 THEN
            RAISE invalid_parameter_value USING MESSAGE = 'a filter may nest $and, $or and $not at most 32 deep';
        ELSIF key = '$not' THEN
            matching := matching || ' AND NOT (' || "ix".filter_condition(filter -> key, depth + 1, NOT negated) || ')';
        ELSIF jsonb_typeof(filter -> key) = 'array' THEN
            matching := matching || ' AND (' || coalesce((
                SELECT string_agg("ix".filter_condition(part, depth + 1, negated), CASE key WHEN '$or' THEN ' OR ' ELSE ' AND ' END)
                FROM jsonb_array_elements(filter -> key) AS part), (key = '$and')::text) || ')';
        ELSE
            RAISE invalid_parameter_value USING
                MESSAGE = format('%s takes a list of filters, not %s', key, left(filter ->> key, 200)),
                HINT = format('For example {"%1$s": [{"shop": 7}, {"sale": true}]}. A column of this name is written $%1$s.', key);
        END IF;
    END LOOP;
    RETURN matching;
END
$$;

-- The same filter, with the keys of its $and lifted to the top wherever the top does not have them yet.
CREATE OR REPLACE FUNCTION "ix".flattened(filter jsonb, depth integer) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    parts jsonb := filter -> '$and';
    part record;
    rest jsonb[];
BEGIN
    -- filter_condition refuses what is wrong.
    IF jsonb_typeof(parts) IS DISTINCT FROM 'array' OR parts @? 'strict $[*] ? (@.type() != "object")' OR depth >= 32 THEN
        RETURN filter;
    END IF;
    filter := filter - '$and';
    FOR part IN SELECT e.* FROM jsonb_array_elements(parts) AS member, jsonb_each("ix".flattened(member, depth + 1)) AS e LOOP
        IF part.key = '$and' OR filter ? part.key THEN
            rest := rest || jsonb_build_object(part.key, part.value);
        ELSE
            filter := filter || jsonb_build_object(part.key, part.value);
        END IF;
    END LOOP;
    RETURN CASE WHEN rest IS NULL THEN filter ELSE filter || jsonb_build_object('$and', rest) END;
END
$$;

-- The columns that a filter names, at any depth.
CREATE OR REPLACE FUNCTION "ix".filter_columns(filter jsonb) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE parts (key, value) AS (
            SELECT '$and', filter
            UNION ALL
            SELECT e.key, e.value
            FROM parts AS p, jsonb_path_query(p.value, 'lax $[*] ? (@.type() == "object")') AS member, jsonb_each(member) AS e
            WHERE p.key IN ('$and', '$or', '$not')
        )
        SELECT CASE WHEN p.key ~ '[$.]' THEN ("ix".filter_column(p.key)).name ELSE p.key END
        FROM parts AS p WHERE p.key NOT IN ('$and', '$or', '$not'));
END
$$;

-- The statements that read the rows which a filter keeps.

-- The FROM and WHERE clauses for the rows t that a filter keeps, and the expression of their key.
CREATE OR REPLACE FUNCTION "ix".filtered_rows(filter jsonb, OUT clauses text, OUT key text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    names name[];
BEGIN
    clauses := format(' FROM %s AS t WHERE %s', "ix".source_table(), "ix".filter_condition(filter));
    -- This spares looking the names up, but counts as a read of every column.
    IF has_table_privilege("ix".source_table(), 'SELECT') THEN
        key := '"ix".key_of(t.*)';
        RETURN;
    END IF;
    names := "ix".columns_of('key_of');
    key := format('t.%I::%s', names[1], format_type(pg_typeof((NULL::"ix".hit).id), -1));
END
$$;

-- Whether an index of the table may find the rows for some part of the filter. An index serves its first column, and
-- those in its expressions and its WHERE.
CREATE OR REPLACE FUNCTION "ix".is_indexed(filter jsonb) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    served text[] := ARRAY(
        SELECT a.attname FROM pg_catalog.pg_index AS i JOIN pg_catalog.pg_attribute AS a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
        WHERE i.indrelid = "ix".source_table());
BEGIN
    IF filter ?| served THEN
        RETURN true;
    END IF;
    served := served || "ix".columns_in_index_expressions();
    RETURN EXISTS (
        SELECT FROM jsonb_each("ix".flattened(filter, 0)) AS part
        WHERE part.key <> '$not' AND "ix".filter_columns(jsonb_build_object(part.key, part.value)) <@ served);
END
$$;

-- How many rows the planner expects of a statement, and their share of the table, if that is known. Only a VOLATILE
-- function may run EXPLAIN.
CREATE OR REPLACE FUNCTION "ix".expected_rows(statement text, OUT matches float8, OUT share float8) LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    plan json;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || statement INTO plan;
    matches := plan #>> '{0, Plan, Plan Rows}';
    share := (SELECT least(matches / c.reltuples, 1) FROM pg_catalog.pg_class AS c WHERE c.oid = "ix".source_table() AND c.reltuples > 0);
END
$$;

-- Three statements. The first lists the matching keys if there are fewer than $1, and otherwise gives $1 of them or no
-- row. The second keeps the first $2 matching hits of $1. The third is for expected_rows, or NULL if the first is cheap.
CREATE OR REPLACE FUNCTION "ix".filter_statements(filter jsonb) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    matching record := "ix".filtered_rows(filter);
    -- A B-tree can show that there are too many without reading the table. Without one, that would read it twice.
    indexed boolean := EXISTS (
        SELECT FROM pg_catalog.pg_index AS i
        JOIN pg_catalog.pg_attribute AS a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
        WHERE i.indrelid = "ix".source_table() AND filter ? a.attname AND pg_index_column_has_property(i.indexrelid, 1, 'returnable'));
BEGIN
    RETURN ARRAY[
        'SELECT ARRAY(SELECT ' || matching.key || matching.clauses
            || CASE WHEN indexed THEN ') WHERE NOT EXISTS (SELECT' || matching.clauses || ' OFFSET $1 - 1)' ELSE ' LIMIT $1)' END,
        'SELECT ARRAY(SELECT h FROM unnest($1) AS h WHERE EXISTS (SELECT FROM (SELECT ' || matching.key || ' AS id'
            || matching.clauses || ') AS matching WHERE "ix".same_row(matching.id, h.id) OFFSET 0) LIMIT $2)',
        CASE WHEN NOT indexed AND filter IS NOT NULL THEN 'SELECT' || matching.clauses END];
END
$$;

-- The true distance of two vectors, in the index's metric.

-- Summed in float8. It returns a table so as to be inlined.
CREATE OR REPLACE FUNCTION "ix".summed_distance(vector float8[], query float8[]) RETURNS TABLE (distance float8)
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN sum(e.x * e.x) = 0 OR sum(e.q * e.q) = 0 THEN 'NaN'
        ELSE greatest(0, 1 - sum(e.x * e.q) / (sqrt(sum(e.x * e.x)) * sqrt(sum(e.q * e.q)))) END
    FROM (SELECT unnest(vector), unnest(query)) AS e (x, q)
$$;

CREATE OR REPLACE FUNCTION "ix".wide_distance(vector float8[], query float8[]) RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN (SELECT d.distance FROM "ix".summed_distance(vector, query) AS d);
END
$$;

-- pgvector sums in float32, whose range the squares of very long or short vectors leave. width_bucket tests both bounds
-- with one computation of the length, where BETWEEN would take two.
CREATE OR REPLACE FUNCTION "ix".is_ordinary(vector "public".vector) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN width_bucket("public".vector_norm(vector), '{1e-10, 1e15}'::float8[]) = 1;

-- `wide` and `narrow` are the row's vector in both types. It is inlined, so `wide` is worked out only if needed.
CREATE OR REPLACE FUNCTION "ix".true_distance(wide float8[], narrow "public".vector, query "public".vector, query_is_ordinary boolean)
RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN query_is_ordinary AND "ix".is_ordinary(narrow)
    THEN narrow OPERATOR("public".<=>) query
    ELSE "ix".wide_distance(wide, query::real[]::float8[]) END;

-- The best `n` of `hits` by true distance.
CREATE OR REPLACE FUNCTION "ix".reranked(hits "ix".hit[], vector real[], n bigint, g "ix".generations) RETURNS "ix".hit[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    query "ix".floats := vector;
    query_is_ordinary boolean := "ix".is_ordinary(query);
BEGIN
    RETURN ARRAY(SELECT ROW(best.id, best.distance)::"ix".hit FROM (
        SELECT h.id, (
            SELECT "ix".true_distance(t.value::real[]::float8[], t.narrow, query, query_is_ordinary)
            FROM (SELECT t.value, "ix".fetched(t.value::"ix".floats) AS narrow FROM "ix".source() AS t WHERE "ix".same_row(t.id, h.id) OFFSET 0) AS t
        ) AS distance
        FROM unnest(hits) AS h
        ORDER BY 2, h.id LIMIT n) AS best
        -- A row can be gone if it was deleted with the triggers disabled.
        WHERE best.distance IS NOT NULL);
END
$$;

-- The one search of a slot: candidates by code, then the filter. answer() adds reranking and pages.

CREATE OR REPLACE FUNCTION "ix".weigh_all_a(code varbit, weights varbit, n bigint) RETURNS "ix".hit[] LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    flipped_1 varbit := code # substring(weights FOR length(code));
    flipped_2 varbit := code # substring(weights FROM length(code) + 1 FOR length(code));
    flipped_4 varbit := code # substring(weights FROM 2 * length(code) + 1);
    total float8 := -"ix".score(code, code, flipped_1, flipped_2, flipped_4);
BEGIN
    RETURN ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
        SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_a AS c
        ORDER BY 2, c.id LIMIT n) AS best (id, score));
END
$$;

CREATE OR REPLACE FUNCTION "ix".weigh_ids_a(code varbit, weights varbit, n bigint, ids "pg_catalog"."int8"[]) RETURNS "ix".hit[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    flipped_1 varbit := code # substring(weights FOR length(code));
    flipped_2 varbit := code # substring(weights FROM length(code) + 1 FOR length(code));
    flipped_4 varbit := code # substring(weights FROM 2 * length(code) + 1);
    total float8 := -"ix".score(code, code, flipped_1, flipped_2, flipped_4);
BEGIN
    RETURN ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
        SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_a AS c WHERE "ix".among(c.id, ids)
        ORDER BY 2, c.id LIMIT n) AS best (id, score));
END
$$;

-- The best n rows for `request`. `depth` is the number of results that the default effort should be fit for.
CREATE OR REPLACE FUNCTION "ix".find_a(request "ix".request, n bigint, depth float8, g "ix".generations) RETURNS "ix".hit[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    -- Row-level security is one more filter. The codes' policy does not bind their owner, but this does.
    filtered boolean := request.filter IS NOT NULL OR row_security_active("ix".source_table());
    statements text[];
    few bigint := 0;
    wanted bigint := n;
    -- How many of the wanted rows the search must find. The rest only spare a filter another round.
    needed bigint;
    hits "ix".hit[];
    exhausted boolean;
    expected record;
BEGIN
    IF filtered THEN
        statements := "ix".filter_statements(request.filter);
    END IF;
    -- Listing rows only to find that there are too many can take most of a search's time, so ask the planner first.
    IF statements[3] IS NOT NULL AND request.ids IS NULL THEN
        expected := "ix".expected_rows(statements[3]);
        IF expected.matches > 2 * greatest(g.few_matches, 4 * n) AND expected.share IS NOT NULL THEN
            wanted := least(20 * n, 2 * n + 1000, ceil(2 * n / expected.share));
            few := greatest(g.few_matches, wanted);
        ELSIF expected.matches > g.few_matches / 2 THEN
            g.few_matches := 3 * g.few_matches;
        END IF;
    END IF;
    LOOP
        -- Rank the matching rows themselves while that costs less than sifting candidates.
        IF filtered AND request.ids IS NULL AND (few = 0 OR few < wanted)
        THEN
            few := least(greatest(g.few_matches, 4 * wanted), 4 * 1000000);
            EXECUTE statements[1] INTO request.ids USING few + 1;
            IF cardinality(request.ids) <= few THEN
                filtered := false;
                wanted := n;
            ELSE
                request.ids := NULL;
                wanted := greatest(wanted, least(20 * n, 2 * n + 1000));
                few := CASE WHEN few = 4 * 1000000 THEN 9e18 ELSE few END;
            END IF;
        END IF;

        needed := CASE WHEN filtered THEN greatest(n, wanted / 2) ELSE wanted END;
        IF request.weights IS NULL AND request.ids IS NULL THEN
            hits := "ix".closest_a(request.code, wanted, least(request.radius, g.n_bits), g);
        ELSIF request.weights IS NULL THEN
            hits := ARRAY(SELECT ROW(best.id, best.distance)::"ix".hit FROM (
                SELECT c.id, "ix".hamming(c.code, request.code) FROM "ix".codes_a AS c
                WHERE "ix".among(c.id, request.ids) AND "ix".hamming(c.code, request.code) <= least(request.radius, g.n_bits)
                ORDER BY 2, c.id LIMIT wanted) AS best (id, distance));
        ELSIF request.ids IS NOT NULL THEN
            hits := "ix".weigh_ids_a(request.code, request.weights, wanted, request.ids);
        ELSIF request.exact THEN
            hits := "ix".weigh_all_a(request.code, request.weights, wanted);
        ELSE
            hits := "ix".weigh_near_a(request.code, request.weights, wanted, needed, depth * needed / n, request.probes, g);
        END IF;
        exhausted := cardinality(hits) < needed;

        -- OFFSET 0 keeps each test a look-up for one hit, so that the hits stay in order.
        IF g.rows_can_vanish THEN
            hits := ARRAY(
                SELECT h FROM unnest(hits) AS h
                WHERE NOT EXISTS (SELECT FROM "ix".pending_a AS p WHERE "ix".same_key(p.id, h.id) OFFSET 0)
                  AND EXISTS (SELECT FROM "ix".source() AS t WHERE "ix".same_row(t.id, h.id) OFFSET 0));
        ELSIF NOT g.settled THEN
            hits := ARRAY(
                SELECT h FROM unnest(hits) AS h
                WHERE NOT EXISTS (SELECT FROM "ix".pending_a AS p WHERE "ix".same_key(p.id, h.id) OFFSET 0));
        END IF;
        IF filtered THEN
            EXECUTE statements[2] INTO hits USING hits, n;
        END IF;
        IF cardinality(hits) >= n OR exhausted THEN
            RETURN hits[: least(n, cardinality(hits))];
        END IF;
        wanted := wanted * "ix".widening(n, cardinality(hits));
    END LOOP;
END
$$;

-- A stored row as a query: its code, then the planes of its weights if the index has a model.
CREATE OR REPLACE FUNCTION "ix".stored_query_a(key "pg_catalog"."int8", g "ix".generations) RETURNS varbit LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
BEGIN
    IF g.encodes_in_sql THEN
        RETURN (
            SELECT "ix".encode_a(t.value::"ix".floats, true, g) FROM "ix".source() AS t
            WHERE "ix".same_row(t.id, key) AND "ix".is_usable(t.value, g.dimensions));
    END IF;
    RETURN (
        SELECT c.code || coalesce(c.weights, B'') FROM "ix".codes_a AS c
        WHERE "ix".same_key(c.id, key) AND EXISTS (SELECT FROM "ix".source() AS t WHERE "ix".same_row(t.id, key))
          AND NOT EXISTS (SELECT FROM "ix".pending_a AS p WHERE "ix".same_key(p.id, key)));
END
$$;

-- The codes that a search can find. It is inlined.
CREATE OR REPLACE FUNCTION "ix".live_codes_a() RETURNS TABLE (id "pg_catalog"."int8", code varbit) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT c.id, c.code FROM "ix".codes_a AS c
    WHERE NOT EXISTS (SELECT FROM "ix".pending_a AS p WHERE "ix".same_key(p.id, c.id))
      AND ((SELECT NOT (row_security_active("ix".source_table()) OR ("ix".current_generation()).rows_can_vanish))
           OR EXISTS (SELECT FROM "ix".source() AS t WHERE "ix".same_row(t.id, c.id) OFFSET 0))
$$;

-- The one search of a slot: candidates by code, then the filter. answer() adds reranking and pages.

CREATE OR REPLACE FUNCTION "ix".weigh_all_b(code varbit, weights varbit, n bigint) RETURNS "ix".hit[] LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    flipped_1 varbit := code # substring(weights FOR length(code));
    flipped_2 varbit := code # substring(weights FROM length(code) + 1 FOR length(code));
    flipped_4 varbit := code # substring(weights FROM 2 * length(code) + 1);
    total float8 := -"ix".score(code, code, flipped_1, flipped_2, flipped_4);
BEGIN
    RETURN ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
        SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_b AS c
        ORDER BY 2, c.id LIMIT n) AS best (id, score));
END
$$;

CREATE OR REPLACE FUNCTION "ix".weigh_ids_b(code varbit, weights varbit, n bigint, ids "pg_catalog"."int8"[]) RETURNS "ix".hit[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    flipped_1 varbit := code # substring(weights FOR length(code));
    flipped_2 varbit := code # substring(weights FROM length(code) + 1 FOR length(code));
    flipped_4 varbit := code # substring(weights FROM 2 * length(code) + 1);
    total float8 := -"ix".score(code, code, flipped_1, flipped_2, flipped_4);
BEGIN
    RETURN ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
        SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_b AS c WHERE "ix".among(c.id, ids)
        ORDER BY 2, c.id LIMIT n) AS best (id, score));
END
$$;

-- The best n rows for `request`. `depth` is the number of results that the default effort should be fit for.
CREATE OR REPLACE FUNCTION "ix".find_b(request "ix".request, n bigint, depth float8, g "ix".generations) RETURNS "ix".hit[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    -- Row-level security is one more filter. The codes' policy does not bind their owner, but this does.
    filtered boolean := request.filter IS NOT NULL OR row_security_active("ix".source_table());
    statements text[];
    few bigint := 0;
    wanted bigint := n;
    -- How many of the wanted rows the search must find. The rest only spare a filter another round.
    needed bigint;
    hits "ix".hit[];
    exhausted boolean;
    expected record;
BEGIN
    IF filtered THEN
        statements := "ix".filter_statements(request.filter);
    END IF;
    -- Listing rows only to find that there are too many can take most of a search's time, so ask the planner first.
    IF statements[3] IS NOT NULL AND request.ids IS NULL THEN
        expected := "ix".expected_rows(statements[3]);
        IF expected.matches > 2 * greatest(g.few_matches, 4 * n) AND expected.share IS NOT NULL THEN
            wanted := least(20 * n, 2 * n + 1000, ceil(2 * n / expected.share));
            few := greatest(g.few_matches, wanted);
        ELSIF expected.matches > g.few_matches / 2 THEN
            g.few_matches := 3 * g.few_matches;
        END IF;
    END IF;
    LOOP
        -- Rank the matching rows themselves while that costs less than sifting candidates.
        IF filtered AND request.ids IS NULL AND (few = 0 OR few < wanted)
        THEN
            few := least(greatest(g.few_matches, 4 * wanted), 4 * 1000000);
            EXECUTE statements[1] INTO request.ids USING few + 1;
            IF cardinality(request.ids) <= few THEN
                filtered := false;
                wanted := n;
            ELSE
                request.ids := NULL;
                wanted := greatest(wanted, least(20 * n, 2 * n + 1000));
                few := CASE WHEN few = 4 * 1000000 THEN 9e18 ELSE few END;
            END IF;
        END IF;

        needed := CASE WHEN filtered THEN greatest(n, wanted / 2) ELSE wanted END;
        IF request.weights IS NULL AND request.ids IS NULL THEN
            hits := "ix".closest_b(request.code, wanted, least(request.radius, g.n_bits), g);
        ELSIF request.weights IS NULL THEN
            hits := ARRAY(SELECT ROW(best.id, best.distance)::"ix".hit FROM (
                SELECT c.id, "ix".hamming(c.code, request.code) FROM "ix".codes_b AS c
                WHERE "ix".among(c.id, request.ids) AND "ix".hamming(c.code, request.code) <= least(request.radius, g.n_bits)
                ORDER BY 2, c.id LIMIT wanted) AS best (id, distance));
        ELSIF request.ids IS NOT NULL THEN
            hits := "ix".weigh_ids_b(request.code, request.weights, wanted, request.ids);
        ELSIF request.exact THEN
            hits := "ix".weigh_all_b(request.code, request.weights, wanted);
        ELSE
            hits := "ix".weigh_near_b(request.code, request.weights, wanted, needed, depth * needed / n, request.probes, g);
        END IF;
        exhausted := cardinality(hits) < needed;

        -- OFFSET 0 keeps each test a look-up for one hit, so that the hits stay in order.
        IF g.rows_can_vanish THEN
            hits := ARRAY(
                SELECT h FROM unnest(hits) AS h
                WHERE NOT EXISTS (SELECT FROM "ix".pending_b AS p WHERE "ix".same_key(p.id, h.id) OFFSET 0)
                  AND EXISTS (SELECT FROM "ix".source() AS t WHERE "ix".same_row(t.id, h.id) OFFSET 0));
        ELSIF NOT g.settled THEN
            hits := ARRAY(
                SELECT h FROM unnest(hits) AS h
                WHERE NOT EXISTS (SELECT FROM "ix".pending_b AS p WHERE "ix".same_key(p.id, h.id) OFFSET 0));
        END IF;
        IF filtered THEN
            EXECUTE statements[2] INTO hits USING hits, n;
        END IF;
        IF cardinality(hits) >= n OR exhausted THEN
            RETURN hits[: least(n, cardinality(hits))];
        END IF;
        wanted := wanted * "ix".widening(n, cardinality(hits));
    END LOOP;
END
$$;

-- A stored row as a query: its code, then the planes of its weights if the index has a model.
CREATE OR REPLACE FUNCTION "ix".stored_query_b(key "pg_catalog"."int8", g "ix".generations) RETURNS varbit LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
BEGIN
    IF g.encodes_in_sql THEN
        RETURN (
            SELECT "ix".encode_b(t.value::"ix".floats, true, g) FROM "ix".source() AS t
            WHERE "ix".same_row(t.id, key) AND "ix".is_usable(t.value, g.dimensions));
    END IF;
    RETURN (
        SELECT c.code || coalesce(c.weights, B'') FROM "ix".codes_b AS c
        WHERE "ix".same_key(c.id, key) AND EXISTS (SELECT FROM "ix".source() AS t WHERE "ix".same_row(t.id, key))
          AND NOT EXISTS (SELECT FROM "ix".pending_b AS p WHERE "ix".same_key(p.id, key)));
END
$$;

-- The codes that a search can find. It is inlined.
CREATE OR REPLACE FUNCTION "ix".live_codes_b() RETURNS TABLE (id "pg_catalog"."int8", code varbit) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT c.id, c.code FROM "ix".codes_b AS c
    WHERE NOT EXISTS (SELECT FROM "ix".pending_b AS p WHERE "ix".same_key(p.id, c.id))
      AND ((SELECT NOT (row_security_active("ix".source_table()) OR ("ix".current_generation()).rows_can_vanish))
           OR EXISTS (SELECT FROM "ix".source() AS t WHERE "ix".same_row(t.id, c.id) OFFSET 0))
$$;

-- The exact answer from the user's table, for an index that is untrained or out of step.

-- A whole number that grows with a true distance, for a search that does not rerank. It is about the weighted distance
-- that `n_bits` random bits would give. `square` is the query's squared length.
CREATE OR REPLACE FUNCTION "ix".whole_distance(distance float8, square float8, n_bits integer) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN round(1.2 * n_bits * least(distance, 2));

CREATE OR REPLACE FUNCTION "ix".scan(request "ix".request, k bigint, after "ix".hit, g "ix".generations) RETURNS "ix".hit[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    matching record := "ix".filtered_rows(request.filter);
    hits "ix".hit[];
    square float8 := (SELECT coalesce(NULLIF(sum(x::float8 * x), 0), 1) FROM unnest(request.vector) AS x);
    shown float8 := after.distance;
    distance text := $scan$"ix".wide_distance(t.value::real[]::float8[], $6::float8[])$scan$;
    narrow text := 'NULL';
BEGIN
    -- pgvector is faster, but may have been dropped.
    IF to_regtype('"ix".floats') IS NOT NULL THEN
        distance := $scan$"ix".true_distance(t.value::real[]::float8[], t.narrow, $6::"ix".floats, "ix".is_ordinary($6::"ix".floats))$scan$;
        narrow := $scan$"ix".fetched(t.value::"ix".floats)$scan$;
    END IF;
    IF NOT request.rerank AND shown IS NOT NULL THEN
        -- Rows are in the order of their true distances, and the page before ended at its last row's. If that row is
        -- gone, all rows with its whole distance come again, since any of them may not have been shown.
        after.distance := ("ix".scan(
            ROW(NULL, NULL, NULL, NULL, NULL, NULL, ARRAY[after.id], NULL, true, NULL, request.vector), 1, NULL, g))[1].distance;
        IF "ix".whole_distance(after.distance, square, g.n_bits) <> shown AND g.state IS NOT NULL THEN
            PERFORM "ix".refuse_cursor('its distance is not of this search, as happens when the index falls out of step');
        ELSIF "ix".whole_distance(after.distance, square, g.n_bits) IS DISTINCT FROM shown THEN
            after.distance := NULL;
        END IF;
    END IF;
    EXECUTE format($scan$
        SELECT ARRAY(SELECT ROW(best.id, best.shown)::"ix".hit FROM (
            SELECT h.id, h.shown
            FROM (
                SELECT t.id, %4$s AS distance
                FROM (
                    SELECT t.id, t.value AS value, %5$s AS narrow
                    FROM (SELECT %1$s, t.%2$I %3$s) AS t (id, value)
                    WHERE "ix".is_usable(t.value, $4) AND (($1).ids IS NULL OR "ix".among(t.id, ($1).ids))
                      AND "ix".same_key(t.id, ($1).leave_out) IS NOT TRUE AND "ix".same_key(t.id, ($3).id) IS NOT TRUE
                    OFFSET 0
                ) AS t
                OFFSET 0
            ) AS scored, LATERAL (
                SELECT scored.*, CASE WHEN ($1).rerank THEN distance ELSE "ix".whole_distance(distance, $7, $8) END AS shown
            ) AS h
            WHERE (($1).radius IS NULL OR h.distance <= ($1).radius) AND CASE
                WHEN $5 IS NULL THEN true
                WHEN ($3).distance IS NULL THEN h.shown >= $5
                ELSE (h.distance, h.id) > (($3).distance, ($3).id) END
            ORDER BY h.distance, h.id LIMIT $2) AS best)
        $scan$, matching.key, ("ix".columns_of('value_of'))[1], matching.clauses, distance, narrow)
    INTO hits USING request, k, after, g.dimensions, shown, request.vector, square, g.n_bits;
    RETURN hits;
END
$$;

-- The codes of an index that has no generation to search. Ready codes are in the table, and an untrained index has none.
CREATE OR REPLACE FUNCTION "ix".scanned_codes() RETURNS TABLE (id "pg_catalog"."int8", code varbit)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 1 AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
BEGIN
    IF g.state IS NOT NULL THEN
        PERFORM "ix".require_codes(g);
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION "ix".all_codes() RETURNS TABLE (id "pg_catalog"."int8", code varbit) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT t.id, NULL::varbit FROM "ix".source() AS t WHERE false
    UNION ALL
    SELECT c.id, c.code FROM "ix".live_codes_a() AS c WHERE (SELECT ("ix".current_generation()).slot) = 'a'
    UNION ALL
    SELECT c.id, c.code FROM "ix".live_codes_b() AS c WHERE (SELECT ("ix".current_generation()).slot) = 'b'
    UNION ALL
    SELECT c.id, c.code FROM "ix".scanned_codes() AS c WHERE (SELECT ("ix".current_generation()).slot) IS NULL
$$;

-- The view `codes` reads through this function, because a view alone would run with its owner's rights. Both are inlined.
CREATE OR REPLACE FUNCTION "ix".current_codes() RETURNS TABLE (id "pg_catalog"."int8", code varbit) LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT c.id, c.code FROM "ix".require_table(), "ix".all_codes() AS c
$$;

-- The k nearest of the rows that have no code, by true distance. For a query of the index's dimensions, those are the
-- rows that wait for a sync. For any other query, they are all rows of its dimensions.
CREATE OR REPLACE FUNCTION "ix".search_uncoded(vector real[], k integer, filter jsonb) RETURNS "ix".hit[]
LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    request "ix".request;
BEGIN
    IF cardinality(vector) IS DISTINCT FROM g.dimensions THEN
        g.dimensions := cardinality(vector);
    ELSIF g.settled THEN
        RETURN '{}';
    ELSIF g.slot IS NOT NULL THEN
        request.ids := ARRAY(SELECT p.id FROM "ix".pending_a AS p WHERE g.slot = 'a' UNION ALL SELECT p.id FROM "ix".pending_b AS p WHERE g.slot = 'b');
    END IF;
    request.vector := vector;
    request.filter := filter;
    request.rerank := true;
    RETURN CASE WHEN cardinality(request.ids) = 0 THEN '{}' ELSE "ix".scan(request, k, NULL, g) END;
END
$$;

-- Pages after the first.
--
-- A deeper approximate search can find rows that a shallower one missed, and a cursor does not say which rows were
-- shown. So each call replays the pages from the first, in stages: the best k, then the best 3k to 4k less those, and
-- so on. Where it can, a stage ends at a depth that the effort is tuned for, since one row more would cost the next
-- depth's effort. A row is `late` if it is nearer than the end of the page before.
--
-- A page ends with the farthest row so far, unless k is 1 or only late rows are left. So no change to the table can make
-- a row beyond the cursor look as if it had been shown. For a late row that cannot be ruled out: after k new rows have
-- come before it, the end of page 1 is just what the end of page 2 would be had they always been there. So where a
-- change shows, a page repeats the rows that are in doubt.

-- Those of `hits` that come before the cursor.
CREATE OR REPLACE FUNCTION "ix".before_cursor(hits "ix".hit[], after "ix".hit) RETURNS "ix".hit[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT h FROM unnest(hits) AS h
        WHERE (h.distance, h.id) < (after.distance, after.id));
END
$$;

-- Those of `hits` whose rows are not among `known`, in their order.
CREATE OR REPLACE FUNCTION "ix".other_hits(hits "ix".hit[], known "ix".hit[]) RETURNS "ix".hit[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT h FROM unnest(hits) AS h WHERE (h.id IN (SELECT e.id FROM unnest(known) AS e)) IS FALSE);
END
$$;

CREATE OR REPLACE FUNCTION "ix".refuse_cursor(reason text) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING MESSAGE = 'the pages cannot go on after this hit: ' || reason,
        HINT = 'Start again from the first page, and keep the query, k and the other options the same.';
END
$$;

-- Whether any of these rows has been written since `g` was built, or NULL if the caller cannot find out.
CREATE OR REPLACE FUNCTION "ix".any_is_new(hits "ix".hit[], g "ix".generations) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    matching record;
    is_new boolean;
BEGIN
    IF has_table_privilege("ix".source_table(), 'SELECT') THEN
        matching := "ix".filtered_rows(NULL);
        EXECUTE format('SELECT EXISTS (SELECT FROM unnest($1) AS h, LATERAL (SELECT %s AND "ix".same_row(%s, h.id) AND age(t.xmin) <= $2 OFFSET 0) AS t)',
            matching.clauses, matching.key)
        INTO is_new USING hits, (SELECT greatest(age(own.xmin), 0) FROM "ix".generations AS own WHERE own.generation = g.generation);
    END IF;
    RETURN is_new;
END
$$;

-- The `hits` in the order of their pages, each of which takes only `share` of the first `late` while it has others.
CREATE OR REPLACE FUNCTION "ix".spread_late(hits "ix".hit[], late integer, share integer, k integer) RETURNS "ix".hit[]
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT ROW(h.id, h.distance)::"ix".hit FROM unnest(hits) WITH ORDINALITY AS h (id, distance, place)
        ORDER BY (row_number() OVER (
            ORDER BY CASE WHEN h.place <= late THEN (h.place - 1) / share ELSE (h.place - late - 1) / (k - share) END, h.place
        ) - 1) / k, h.place);
END
$$;

-- How many of the `staged` rows come before the page in which the cursor's distance lies. That is the page of the
-- farthest row up to the cursor, of those that are staged ahead of every row beyond it.
CREATE OR REPLACE FUNCTION "ix".start_of_page(staged "ix".hit[], k integer, after "ix".hit) RETURNS integer LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    beyond integer := (
        SELECT min(h.place) FROM unnest(staged) WITH ORDINALITY AS h (id, distance, place)
        WHERE (h.distance, h.id) > (after.distance, after.id));
BEGIN
    RETURN coalesce((
        SELECT (h.place - 1) / k * k FROM unnest(staged[: coalesce(beyond - 1, cardinality(staged))]) WITH ORDINALITY AS h (id, distance, place)
        ORDER BY row_number() OVER (ORDER BY h.distance, h.id) DESC LIMIT 1), 0);
END
$$;

-- The next page for a cursor that ends none of the replayed pages, because the table has changed. The cursor lies in
-- `own_page`, whose `doubtful` rows may not have been shown. Rows from `behind` it, and then of `next_page`, make up
-- the number. The result never ends before `own_page` does, so a walk goes on however often the table changes.
CREATE OR REPLACE FUNCTION "ix".resumed_page(
    own_page "ix".hit[], doubtful "ix".hit[], behind "ix".hit[], next_page "ix".hit[], k integer, after "ix".hit
) RETURNS "ix".hit[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    own_end "ix".hit := own_page[cardinality(own_page)];
    passed integer := cardinality("ix".before_cursor(own_page, after));
    late integer := cardinality("ix".before_cursor(next_page, own_end));
    size integer := cardinality(next_page);
    hits "ix".hit[] := ARRAY(SELECT h FROM unnest(own_page[: passed]) AS h WHERE h.id IN (SELECT d.id FROM unnest(doubtful) AS d))
        || own_page[passed + 1 :];
BEGIN
    IF hits || behind <> '{}' AND own_end <> ALL (hits) THEN
        hits := hits || own_end;
    END IF;
    -- Late rows can wait for the call that follows, unless this one ends where their page does.
    hits := hits || behind || next_page[late + 1 : size - 1] || next_page[: least(late, size - 1)] || next_page[size :];
    RETURN ARRAY(
        SELECT ROW(h.id, h.distance)::"ix".hit FROM (
            SELECT * FROM unnest(hits) WITH ORDINALITY AS h (id, distance, place)
            WHERE NOT "ix".same_key(h.id, after.id) OR h.distance <> after.distance AND cardinality(hits) <= k
            ORDER BY h.place LIMIT k) AS h
        ORDER BY h.distance, h.id);
END
$$;

-- Whether the cursor's row is still there at its old distance, so that some stage will find it.
CREATE OR REPLACE FUNCTION "ix".cursor_stands(request "ix".request, after "ix".hit, g "ix".generations) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_listed boolean := "ix".among(after.id, request.ids) IS NOT FALSE;
    hits "ix".hit[];
BEGIN
    request.ids := ARRAY[after.id];
    request.radius := NULL;
    hits := "ix".first_hits(request, 1, g);
    IF request.rerank THEN
        hits := "ix".reranked(hits, request.vector, 1, g);
    -- Each model gives distances on a scale of its own. If the cursor's row has another distance now, and has not been
    -- written since the model came, the cursor's distance marks no place.
    ELSIF (hits[1]).distance <> after.distance AND "ix".any_is_new(hits, g) IS NOT TRUE THEN
        PERFORM "ix".refuse_cursor('its distance is not of this search, as happens after a rebuild');
    END IF;
    RETURN is_listed AND after = ANY (hits);
END
$$;

CREATE OR REPLACE FUNCTION "ix".page(request "ix".request, k integer, after "ix".hit, g "ix".generations)
RETURNS "ix".hit[] LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    tuned bigint[] := '{10, 30, 100, 300, 1000, 3000, 10000, 30000, 100000, 300000, 1000000}';
    is_in_order boolean := request.weights IS NULL OR request.exact AND NOT request.rerank;
    -- The most late rows on a page. The more others it has, the more new rows it takes to push a cursor past it.
    share integer := k / 2;
    depth bigint := k;
    candidates "ix".hit[];
    is_exhausted boolean;
    ranked "ix".hit[];
    stage "ix".hit[];
    late integer;
    -- The stages so far, end to end, how many rows come before the present one, and the cursor's place.
    staged "ix".hit[] := '{}';
    earlier integer;
    place integer;
    -- The rest serves a table that has changed. `skipped` rows come before the page in which the cursor's distance lies.
    skipped integer;
    former_start integer;
    stands boolean;
    doubtful "ix".hit[] := '{}';
    behind "ix".hit[] := '{}';
    ranked_before "ix".hit[];
    let_in "ix".hit[] := '{}';
BEGIN
    LOOP
        candidates := "ix".first_hits(request, depth, g);
        is_exhausted := cardinality(candidates) < depth;
        ranked := candidates;
        IF request.rerank THEN
            ranked := "ix".reranked(candidates, request.vector, depth + k, g);
        END IF;
        earlier := cardinality(staged);
        stage := "ix".other_hits(ranked, staged);
        late := CASE WHEN k > 1 AND earlier > 0 AND NOT is_in_order THEN cardinality("ix".before_cursor(stage, staged[earlier])) ELSE 0 END;
        IF late > share THEN
            stage := "ix".spread_late(stage, late, share, k);
        END IF;
        IF NOT is_exhausted THEN
            stage := stage[: least(depth - earlier, (cardinality(stage) - late) / (k - share) * k::bigint)];
        END IF;
        staged := staged || stage;
        place := coalesce(place, earlier + array_position(stage, after));

        IF place % k = 0 OR is_exhausted AND place = cardinality(staged) THEN
            IF is_exhausted OR cardinality(staged) > place THEN
                RETURN staged[place + 1 : place + k];
            END IF;
        ELSE
            -- New rows may have pushed the cursor into this stage, behind rows that the search before it missed.
            IF earlier > 0 AND NOT is_in_order AND cardinality("ix".before_cursor(stage[: k], after)) < least(late, share) + k / 2 THEN
                doubtful := doubtful || "ix".other_hits(stage[: k], ranked_before);
            END IF;
            -- Each row that goes lets one more candidate in, at the end, which can even take the cursor's place.
            IF request.rerank AND NOT is_exhausted THEN
                doubtful := doubtful || "ix".other_hits(stage, candidates[: cardinality(candidates) - k]);
                let_in := let_in || "ix".other_hits(stage, candidates[: cardinality(candidates) - 1]);
                IF former_start IS NULL AND cardinality("ix".before_cursor(ranked, after)) = depth AND cardinality(staged) = depth THEN
                    former_start := depth - k;
                END IF;
            END IF;
            IF is_exhausted OR cardinality("ix".before_cursor(stage, after)) < cardinality(stage) THEN
                skipped := coalesce(CASE WHEN place IS NULL THEN former_start END, "ix".start_of_page(staged, k, after));
                -- They may also have pushed it past a page with late rows, whose last rows are the least likely to have been shown.
                IF skipped > earlier AND ((skipped - earlier) / k - 1) * share < late AND "ix".any_is_new(staged[: skipped + k], g) IS NOT FALSE THEN
                    behind := "ix".other_hits(ARRAY(SELECT staged[i] FROM generate_series(skipped, skipped - k + 1, -1) AS i), ranked_before);
                END IF;
                stands := coalesce(stands, place IS NOT NULL OR "ix".cursor_stands(request, after, g));
                EXIT WHEN is_exhausted OR cardinality(staged) >= skipped + 2 * k AND (place IS NOT NULL OR NOT stands);
            END IF;
        END IF;
        ranked_before := ranked;
        depth := least(4 * depth, tuned[width_bucket(3 * depth - 1, tuned) + 1] / k * k);
    END LOOP;
    -- If the cursor's row has gone, it has made room for a candidate in earlier pages too.
    IF place IS NULL THEN
        behind := "ix".other_hits(let_in, staged[skipped + 1 :]) || "ix".other_hits(behind, let_in);
    END IF;
    doubtful := doubtful || "ix".before_cursor(staged[skipped + 1 : skipped + k], staged[skipped]);
    RETURN "ix".resumed_page(staged[skipped + 1 : skipped + k], doubtful, behind, staged[skipped + k + 1 : skipped + 2 * k], k, after);
END
$$;

-- What all searches share: the checks, and the choice of how to search.

-- array_agg gives NULL for no rows, which must not come to mean all rows. So a caller who leaves `ids` out gets an odd
-- array by default. Here that becomes NULL, and NULL an array that answer() refuses.
CREATE OR REPLACE FUNCTION "ix".listed_ids(ids "pg_catalog"."int8"[]) RETURNS "pg_catalog"."int8"[] LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN array_upper(ids, 1) = -1 AND ids[-1] IS NULL THEN NULL ELSE coalesce(ids, '{NULL}') END;

-- How many rows to rerank for k results. `usual` is the default for 10. This is inlined.
CREATE OR REPLACE FUNCTION "ix".candidate_count(k bigint, asked integer, usual integer) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN CASE WHEN asked IS NOT NULL THEN greatest(k, asked)
    ELSE greatest(2 * k, ceil(usual * (greatest(k, 10) / 10::float8) ^ 0.75::float8)) END;

-- The best k rows by their codes, or the candidates for them if the request reranks.
CREATE OR REPLACE FUNCTION "ix".first_hits(request "ix".request, k bigint, g "ix".generations) RETURNS "ix".hit[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A filter may have few rows, which are then ranked by their codes. Those need more candidates than estimates do.
    usual integer := g.candidates;
    n bigint := CASE WHEN request.rerank THEN "ix".candidate_count(k, request.candidates, usual) ELSE k END;
    -- An index that reranks by default had its effort fitted to the reranked results.
    depth float8 := n;
    wanted bigint := n + num_nonnulls(request.leave_out);
    hits "ix".hit[] := CASE g.slot WHEN 'a' THEN "ix".find_a(request, wanted, depth, g) ELSE "ix".find_b(request, wanted, depth, g) END;
BEGIN
    IF wanted > n THEN
        hits := ARRAY(SELECT h FROM unnest(hits) AS h WHERE NOT "ix".same_key(h.id, request.leave_out) LIMIT n);
    END IF;
    RETURN hits;
END
$$;

-- `k` is NULL for all rows within the request's radius.
CREATE OR REPLACE FUNCTION "ix".answer(request "ix".request, k integer, after_id "pg_catalog"."int8", after_distance float8, g "ix".generations)
RETURNS "ix".hit[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    fault text := CASE
        WHEN k IS NULL AND request.radius IS NULL OR k NOT BETWEEN 0 AND 1000000
            THEN format('k must be from 0 to 1000000, not %s', coalesce(k::text, 'NULL'))
        WHEN request.radius < 0 THEN format('radius must not be negative, got %s', request.radius)
        WHEN request.probes < 1 THEN format('probes must be at least 1, not %s', request.probes)
        WHEN request.candidates NOT BETWEEN 1 AND 1000000
            THEN format('candidates must be from 1 to 1000000, not %s', request.candidates)
        WHEN num_nulls(after_id, after_distance) = 1 THEN 'after_id and after_distance go together'
        WHEN k IS NULL AND after_distance IS NOT NULL THEN 'a page needs k'
        WHEN array_position(request.ids, NULL) IS NOT NULL THEN 'ids is or holds a null'
        WHEN length("ix".checked_code(request.code, g.n_bits)) * 3 <> length(request.weights)
            THEN format('expected weights of %s bits, got %s', 3 * g.n_bits, length(request.weights))
    END;
    has_query boolean := request.code IS NOT NULL;
BEGIN
    request.rerank := coalesce(
        request.rerank, request.vector IS NOT NULL AND request.candidates IS NOT NULL);
    IF g.slot IS NULL THEN
        has_query := request.vector IS NOT NULL;
    END IF;
    IF fault IS NULL AND has_query AND (request.rerank OR g.slot IS NULL) THEN
        fault := CASE
            WHEN request.vector IS NULL THEN 'rerank needs the query''s vector'
            WHEN cardinality(request.vector) <> g.dimensions THEN "ix".wrong_dimensions(g.dimensions, cardinality(request.vector))
        END;
    END IF;
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = fault;
    ELSIF NOT has_query OR k = 0 THEN
        -- A wrong filter is an error even where no row is wanted.
        PERFORM "ix".filter_condition(request.filter);
        RETURN '{}';
    ELSIF g.slot IS NULL THEN
        RETURN "ix".scan(request, k, ROW(after_id, after_distance), g);
    ELSIF after_distance IS NOT NULL THEN
        RETURN "ix".page(request, k, ROW(after_id, after_distance), g);
    ELSIF request.rerank THEN
        RETURN "ix".reranked("ix".first_hits(request, k, g), request.vector, k, g);
    END IF;
    RETURN "ix".first_hits(request, coalesce(k, 1e12::bigint), g);
END
$$;

-- A search with no filter and no page, on an index with nothing queued and no row to hide, needs only its candidates.
-- The public functions then go straight to them, which saves a third of the time. This is inlined.
CREATE OR REPLACE FUNCTION "ix".is_plain_request(filter jsonb, ids "pg_catalog"."int8"[], after_id "pg_catalog"."int8", after_distance float8, g "ix".generations)
RETURNS boolean LANGUAGE sql STABLE
RETURN g.settled AND filter IS NULL AND "ix".listed_ids(ids) IS NULL
    AND after_id IS NULL AND after_distance IS NULL AND NOT row_security_active("ix".source_table());

CREATE OR REPLACE FUNCTION "ix".is_plain(code varbit, filter jsonb, ids "pg_catalog"."int8"[], after_id "pg_catalog"."int8", after_distance float8, g "ix".generations)
RETURNS boolean LANGUAGE sql STABLE
RETURN length(code) = g.n_bits AND "ix".is_plain_request(filter, ids, after_id, after_distance, g);

-- knn and within, for a code given as bits, as text or in the type of the user's own column. Plans are made once a
-- session. Their estimates are then guesses, which must not call up the JIT compiler.

CREATE OR REPLACE FUNCTION "ix".knn(
    code varbit, k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    after_id "pg_catalog"."int8" DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id "pg_catalog"."int8", distance integer)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    query varbit := code;
    hits "ix".hit[];
    hit "ix".hit;
BEGIN
    IF "ix".is_plain(query, filter, ids, after_id, after_distance, g) AND k BETWEEN 1 AND 1000000 THEN
        hits := CASE g.slot WHEN 'a' THEN "ix".closest_a(query, k, g.n_bits, g) ELSE "ix".closest_b(query, k, g.n_bits, g) END;
    ELSE
        hits := "ix".exact_answer(query, NULL, k, filter, ids, after_id, after_distance, g);
    END IF;
    -- For a few rows, this loop is quicker than a query.
    FOREACH hit IN ARRAY hits LOOP
        id := hit.id;
        distance := hit.distance;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION "ix".knn(varbit, integer, jsonb, "pg_catalog"."int8"[], "pg_catalog"."int8", float8) IS
    'Exactly the k rows of least Hamming distance from a code, nearest first.';

CREATE OR REPLACE FUNCTION "ix".within(
    code varbit, radius integer, k integer DEFAULT NULL, filter jsonb DEFAULT NULL,
    ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}', after_id "pg_catalog"."int8" DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id "pg_catalog"."int8", distance integer)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    query varbit := code;
    hits "ix".hit[];
    hit "ix".hit;
BEGIN
    IF "ix".is_plain(query, filter, ids, after_id, after_distance, g) AND k IS NULL AND radius >= 0 THEN
        radius := least(radius, g.n_bits);
        hits := CASE g.slot
            WHEN 'a' THEN "ix".closest_a(query, 1e12::bigint, radius, g) ELSE "ix".closest_b(query, 1e12::bigint, radius, g) END;
    ELSIF radius IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'radius must not be NULL';
    ELSE
        hits := "ix".exact_answer(query, radius, k, filter, ids, after_id, after_distance, g);
    END IF;
    -- For a few rows, this loop is quicker than a query.
    FOREACH hit IN ARRAY hits LOOP
        id := hit.id;
        distance := hit.distance;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION "ix".within(varbit, integer, integer, jsonb, "pg_catalog"."int8"[], "pg_catalog"."int8", float8) IS
    'All rows, or the first k, at Hamming distance `radius` or less from a code, nearest first.';

CREATE OR REPLACE FUNCTION "ix".knn(
    code text, k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    after_id "pg_catalog"."int8" DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id "pg_catalog"."int8", distance integer)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    query varbit := CASE WHEN g.slot IS NOT NULL THEN "ix".text_code(code, g.n_bits) END;
    hits "ix".hit[];
    hit "ix".hit;
BEGIN
    IF "ix".is_plain(query, filter, ids, after_id, after_distance, g) AND k BETWEEN 1 AND 1000000 THEN
        hits := CASE g.slot WHEN 'a' THEN "ix".closest_a(query, k, g.n_bits, g) ELSE "ix".closest_b(query, k, g.n_bits, g) END;
    ELSE
        hits := "ix".exact_answer(query, NULL, k, filter, ids, after_id, after_distance, g);
    END IF;
    -- For a few rows, this loop is quicker than a query.
    FOREACH hit IN ARRAY hits LOOP
        id := hit.id;
        distance := hit.distance;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION "ix".knn(text, integer, jsonb, "pg_catalog"."int8"[], "pg_catalog"."int8", float8) IS
    'Exactly the k rows of least Hamming distance from a code, nearest first.';

CREATE OR REPLACE FUNCTION "ix".within(
    code text, radius integer, k integer DEFAULT NULL, filter jsonb DEFAULT NULL,
    ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}', after_id "pg_catalog"."int8" DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id "pg_catalog"."int8", distance integer)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    query varbit := CASE WHEN g.slot IS NOT NULL THEN "ix".text_code(code, g.n_bits) END;
    hits "ix".hit[];
    hit "ix".hit;
BEGIN
    IF "ix".is_plain(query, filter, ids, after_id, after_distance, g) AND k IS NULL AND radius >= 0 THEN
        radius := least(radius, g.n_bits);
        hits := CASE g.slot
            WHEN 'a' THEN "ix".closest_a(query, 1e12::bigint, radius, g) ELSE "ix".closest_b(query, 1e12::bigint, radius, g) END;
    ELSIF radius IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'radius must not be NULL';
    ELSE
        hits := "ix".exact_answer(query, radius, k, filter, ids, after_id, after_distance, g);
    END IF;
    -- For a few rows, this loop is quicker than a query.
    FOREACH hit IN ARRAY hits LOOP
        id := hit.id;
        distance := hit.distance;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION "ix".within(text, integer, integer, jsonb, "pg_catalog"."int8"[], "pg_catalog"."int8", float8) IS
    'All rows, or the first k, at Hamming distance `radius` or less from a code, nearest first.';

CREATE OR REPLACE FUNCTION "ix".exact_answer(
    code varbit, radius integer, k integer, filter jsonb, ids "pg_catalog"."int8"[], after_id "pg_catalog"."int8", after_distance float8,
    g "ix".generations
) RETURNS "ix".hit[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF g.slot IS NULL THEN
        PERFORM "ix".require_codes(g);
    END IF;
    RETURN "ix".answer(
        ROW(code, NULL, radius, NULL, NULL, NULLIF(filter, '{}'), "ix".listed_ids(ids), NULL, false, NULL, NULL),
        k, after_id, after_distance, g);
END
$$;

CREATE OR REPLACE FUNCTION "ix".neighbors(
    key "pg_catalog"."int8", k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    after_id "pg_catalog"."int8" DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id "pg_catalog"."int8", distance float8)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    g "ix".generations := "ix".current_generation();
    query varbit := CASE g.slot WHEN 'a' THEN "ix".stored_query_a(key, g) WHEN 'b' THEN "ix".stored_query_b(key, g) END;
    request "ix".request;
BEGIN
    request := ROW(substring(query FOR g.n_bits), substring(query FROM g.n_bits + 1), NULL, probes, exact,
        NULLIF(filter, '{}'), "ix".listed_ids(ids), key, rerank, candidates, NULL);
    IF g.slot IS NULL THEN
        request.vector := (
            SELECT "ix".reals_of(t.value) FROM "ix".source() AS t WHERE "ix".same_row(t.id, key) AND "ix".is_usable(t.value, g.dimensions)
            LIMIT 1);
    ELSIF query IS NOT NULL AND coalesce(rerank, candidates IS NOT NULL) THEN
        request.vector := (SELECT "ix".reals_of(t.value) FROM "ix".source() AS t WHERE "ix".same_row(t.id, key));
    END IF;
    IF query IS NULL AND request.vector IS NULL AND key IS NOT NULL THEN
        -- A row that is hidden from the caller gives the same error as one that does not exist.
        RAISE no_data_found USING MESSAGE = format('index %s has no row with key %s', '"ix"', key),
            HINT = 'The row may be missing, hold a NULL, have been refused, or be waiting for sync.';
    END IF;
    RETURN QUERY SELECT h.id, h.distance::float8 FROM unnest("ix".answer(request, k, after_id, after_distance, g)) AS h;
END
$$;
COMMENT ON FUNCTION "ix".neighbors IS 'The k rows nearest to the stored row `key`, which is left out.';

-- The rows that duplicates() pairs, if it is given filters or keys. Here NULL in place of keys means all rows.

-- The keys of the rows that `filter` keeps, among `ids`, but no more than `most`.
CREATE OR REPLACE FUNCTION "ix".chosen_keys(filter jsonb, ids "pg_catalog"."int8"[], most bigint) RETURNS "pg_catalog"."int8"[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    matching record;
BEGIN
    IF array_position(ids, NULL) IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'ids or against_ids is or holds a null';
    ELSIF filter <> '{}' THEN
        matching := "ix".filtered_rows(filter);
        EXECUTE format('SELECT ARRAY(SELECT t.id FROM (SELECT %s%s) AS t (id) %s LIMIT $2)', matching.key, matching.clauses,
            CASE WHEN ids IS NOT NULL THEN 'WHERE EXISTS (SELECT FROM (SELECT unnest($1)) AS wanted (id) WHERE "ix".same_row(t.id, wanted.id))' END)
        INTO ids USING ids, most;
    END IF;
    RETURN ids;
END
$$;

CREATE OR REPLACE FUNCTION "ix".codes_of(ids "pg_catalog"."int8"[], g "ix".generations) RETURNS TABLE (id "pg_catalog"."int8", code varbit)
LANGUAGE plpgsql STABLE ROWS 100000 SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    IF ids IS NULL THEN
        RETURN QUERY SELECT c.id, c.code FROM "ix".current_codes() AS c;
    ELSIF g.slot IS NOT NULL AND cardinality(ids) <= 10 * g.few_matches THEN
        RETURN QUERY SELECT c.id, c.code FROM "ix".current_codes() AS c WHERE "ix".among(c.id, ids);
    ELSE
        RETURN QUERY SELECT c.id, c.code FROM "ix".current_codes() AS c
        WHERE EXISTS (SELECT FROM (SELECT unnest(ids)) AS wanted (id) WHERE "ix".same_key(c.id, wanted.id));
    END IF;
END
$$;

-- The rows that may be in a pair, and whether each may be its first row, its second, or either.
CREATE OR REPLACE FUNCTION "ix".codes_to_pair(radius integer, filter jsonb, ids "pg_catalog"."int8"[], against jsonb, against_ids "pg_catalog"."int8"[])
RETURNS TABLE (id "pg_catalog"."int8", code varbit, may_lead boolean, may_follow boolean) LANGUAGE plpgsql STABLE ROWS 100000 AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    leaders ids%TYPE := "ix".chosen_keys(filter, ids, NULL);
    followers ids%TYPE;
    -- A search takes about as long as reading and joining this many codes.
    rows_a_search CONSTANT bigint := 100;
BEGIN
    IF against IS NULL AND against_ids IS NULL THEN
        RETURN QUERY SELECT c.id, c.code, true, true FROM "ix".codes_of(leaders, g) AS c;
        RETURN;
    END IF;
    -- A few rows find their partners among many through the index, so that the codes of the rest are never read.
    IF g.slot IS NOT NULL AND cardinality(leaders) <= g.few_matches
        AND (cardinality("ix".chosen_keys(against, against_ids, rows_a_search * cardinality(leaders) + 1)) <= rows_a_search * cardinality(leaders)) IS NOT TRUE
    THEN
        followers := ARRAY(
            SELECT DISTINCT h.id FROM (SELECT DISTINCT c.code FROM "ix".codes_of(leaders, g) AS c) AS leader, "ix".within(leader.code, radius) AS h);
        against_ids := CASE WHEN against_ids IS NULL THEN followers ELSE ARRAY(SELECT unnest(followers) INTERSECT SELECT unnest(against_ids)) END;
    END IF;
    followers := "ix".chosen_keys(against, against_ids, NULL);
    RETURN QUERY
        SELECT c.id, (array_agg(c.code))[1], bool_or(c.leads), bool_or(NOT c.leads)
        FROM (SELECT *, true FROM "ix".codes_of(leaders, g) UNION ALL SELECT *, false FROM "ix".codes_of(followers, g)) AS c (id, code, leads)
        GROUP BY c.id;
END
$$;

-- All near pairs at once. Equal codes are collapsed first, so their number does not enter the join.

-- Masks such that two codes within `radius` agree under at least one. Cut into b blocks, such codes agree on some
-- b - radius of them. More blocks mean more masks, but fewer chance matches under each. Of all pairs of `codes`,
-- `share` are to be compared.
CREATE OR REPLACE FUNCTION "ix".duplicate_masks(codes varbit[], radius integer, share float8) RETURNS varbit[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    n_bits integer := length(codes[1]);
    size float8 := cardinality(codes);
    sample varbit[] := ARRAY(SELECT codes[i] FROM generate_series(1, size::integer, greatest(1, (size / 3000)::integer)) AS i);
    masks varbit[];
    best varbit[] := ARRAY[codes[1] # codes[1]];
    -- Costs count comparisons. Hashing a code into a join and out again takes about eight.
    cost float8;
    least_cost float8 := share * size * size;
    mask_count float8 := 1;
BEGIN
    FOR agreeing IN 1 .. least(3, n_bits - radius) LOOP
        mask_count := mask_count * (radius + agreeing) / agreeing;
        EXIT WHEN mask_count * 8 * size > least_cost;
        -- Blocks are interleaved, so that a run of constant bits is shared out among them.
        WITH RECURSIVE blocks (number, mask) AS MATERIALIZED (
            SELECT b, (SELECT string_agg((i % (radius + agreeing) = b)::integer::text, '' ORDER BY i)::varbit
                       FROM generate_series(0, n_bits - 1) AS i)
            FROM generate_series(0, radius + agreeing - 1) AS b
        ), unions (last, members, mask) AS (
            SELECT b.number, 1, b.mask FROM blocks AS b
            UNION ALL
            SELECT b.number, u.members + 1, (u.mask | b.mask)::varbit
            FROM unions AS u JOIN blocks AS b ON b.number > u.last WHERE u.members < agreeing
        )
        SELECT array_agg(u.mask) INTO masks FROM unions AS u WHERE u.members = agreeing;
        SELECT mask_count * (8 * size + share * sum(b.members * (b.members - 1)) * (size / cardinality(sample)) ^ 2) INTO cost
        FROM (SELECT count(*) FROM unnest(sample) AS e (code) GROUP BY e.code & masks[1]) AS b (members);
        IF cost < least_cost THEN
            least_cost := cost;
            best := masks;
        END IF;
    END LOOP;
    RETURN best;
END
$$;

-- One row for each set of equal codes (`others` is NULL), and one for each two sets within `radius`. `first` and
-- `second` number the sets. With `keys_once`, every set in a pair has a row of its own and the pairs hold no keys, since
-- one large set can be near thousands of others. The rows of a set all have the same sides open to them, and
-- `either_way` says that a pair's rows could swap theirs.
CREATE OR REPLACE FUNCTION "ix".near_sets(
    radius integer, keys_once boolean, filter jsonb, against jsonb, listed "pg_catalog"."int8"[], listed_against "pg_catalog"."int8"[]
) RETURNS TABLE (first integer, second integer, ids "pg_catalog"."int8"[], others "pg_catalog"."int8"[], distance integer, either_way boolean)
LANGUAGE plpgsql STABLE SET jit = off SET work_mem = '256MB' SET enable_mergejoin = off SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_variable
DECLARE
    bound float8 := radius;
    has_sides boolean := against IS NOT NULL OR listed_against IS NOT NULL;
    is_whole boolean := NOT has_sides AND filter IS NULL AND listed IS NULL;
BEGIN
    IF radius IS NULL OR radius < 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('radius must not be negative or NULL, got %s', radius);
    END IF;
    PERFORM "ix".require_codes("ix".current_generation());
    -- bit has no hash function, so codes are grouped and joined as bytea.
    RETURN QUERY
    WITH grouped AS (
        SELECT (array_agg(c.code))[1] AS code, array_agg(c.id) AS ids, true AS may_lead, true AS may_follow
        FROM "ix".current_codes() AS c WHERE is_whole GROUP BY varbit_send(c.code)
        UNION ALL
        SELECT (array_agg(c.code))[1], array_agg(c.id), c.may_lead, c.may_follow
        FROM "ix".codes_to_pair(radius, filter, listed, against, listed_against) AS c WHERE NOT is_whole
        GROUP BY varbit_send(c.code), c.may_lead, c.may_follow
    ), sets AS MATERIALIZED (
        SELECT (row_number() OVER ())::integer AS number, e.*, e.may_lead AND e.may_follow AS either_way FROM grouped AS e
    ), near AS (
        SELECT DISTINCT pair.first, pair.second, pair.distance
        FROM unnest((
            SELECT "ix".duplicate_masks(array_agg(e.code), radius, avg(e.may_lead::integer)::float8 * avg(e.may_follow::integer)::float8)
            FROM sets AS e HAVING count(*) > 1 AND (radius > 0 OR has_sides)
        )) AS masks (mask), LATERAL (
            SELECT a.number AS first, b.number AS second, "ix".hamming(a.code, b.code)::integer AS distance
            FROM sets AS a JOIN sets AS b ON varbit_send(a.code & masks.mask) = varbit_send(b.code & masks.mask)
            WHERE (NOT has_sides OR a.may_lead) AND (NOT has_sides OR b.may_follow)
              AND (a.number < b.number OR has_sides AND NOT (a.either_way AND b.either_way)) AND "ix".hamming(a.code, b.code) <= bound
            OFFSET 0
        ) AS pair
    )
    SELECT e.number, e.number, e.ids, CASE WHEN false THEN e.ids END, 0, true FROM sets AS e WHERE cardinality(e.ids) > 1 AND e.either_way
    UNION ALL
    SELECT e.number, e.number, e.ids, NULL, 0, NULL FROM sets AS e
    WHERE keys_once AND (cardinality(e.ids) = 1 OR NOT e.either_way) AND e.number IN (SELECT unnest(ARRAY[near.first, near.second]) FROM near)
    UNION ALL
    SELECT near.first, near.second, NULL, NULL, near.distance, NULL FROM near WHERE keys_once
    UNION ALL
    SELECT near.first, near.second, a.ids, b.ids, near.distance, a.either_way AND b.either_way
    FROM near JOIN sets AS a ON a.number = near.first JOIN sets AS b ON b.number = near.second
    WHERE NOT keys_once;
END
$$;

-- Inlined, so pairs are produced only as they are fetched.
CREATE OR REPLACE FUNCTION "ix".duplicates(
    radius integer, filter jsonb DEFAULT NULL, against jsonb DEFAULT NULL,
    ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}', against_ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}'
) RETURNS TABLE (id "pg_catalog"."int8", other "pg_catalog"."int8", distance integer) LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN pair.in_order THEN a.id ELSE b.id END, CASE WHEN pair.in_order THEN b.id ELSE a.id END, n.distance
    FROM "ix".near_sets(radius, false, filter, against, "ix".listed_ids(ids), "ix".listed_ids(against_ids)) AS n,
        LATERAL (SELECT unnest(n.ids)) AS a (id),
        LATERAL (SELECT unnest(coalesce(n.others, n.ids))) AS b (id),
        LATERAL (SELECT NOT n.either_way OR (a.id) < (b.id)) AS pair (in_order)
    WHERE n.others IS NOT NULL OR pair.in_order
$$;

-- The rows that chains of near pairs connect, by union-find.
CREATE OR REPLACE FUNCTION "ix".linked_groups(radius integer, filter jsonb, against jsonb, listed "pg_catalog"."int8"[], listed_against "pg_catalog"."int8"[])
RETURNS SETOF "pg_catalog"."int8"[] LANGUAGE plpgsql STABLE SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    link record;
    parents integer[] := '{0}';
    -- Each set's members, beside the set's number.
    members "ix".hit[] := '{}';
    member "ix".hit;
    roots integer[] := '{0, 0}';
    node integer;
BEGIN
    FOR link IN SELECT n.* FROM "ix".near_sets(radius, true, filter, against, listed, listed_against) AS n LOOP
        member.distance := link.first;
        FOREACH member.id IN ARRAY coalesce(link.ids, '{}') LOOP
            members := array_append(members, member);
        END LOOP;
        FOR side IN 1 .. 2 LOOP
            node := CASE side WHEN 1 THEN link.first ELSE link.second END;
            IF coalesce(parents[node], 0) = 0 THEN
                parents[node] := node;
            END IF;
            WHILE parents[node] <> node LOOP
                parents[node] := parents[parents[node]];
                node := parents[node];
            END LOOP;
            roots[side] := node;
        END LOOP;
        parents[greatest(roots[1], roots[2])] := least(roots[1], roots[2]);
    END LOOP;
    -- A parent has a lower number than its child, so one ascending pass reaches every root.
    FOR place IN 1 .. cardinality(parents) LOOP
        CONTINUE WHEN coalesce(parents[place], 0) = 0;
        parents[place] := parents[parents[place]];
    END LOOP;
    RETURN QUERY
        SELECT g.ids FROM (
            SELECT array_agg(h.id ORDER BY h.id)
            FROM unnest(members) AS h GROUP BY parents[h.distance::integer]
        ) AS g (ids)
        ORDER BY g.ids[1];
END
$$;

-- In PL/pgSQL, an argument could not share the name `ids` with the result.
CREATE OR REPLACE FUNCTION "ix".duplicate_groups(
    radius integer, filter jsonb DEFAULT NULL, against jsonb DEFAULT NULL,
    ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}', against_ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}'
) RETURNS TABLE (ids "pg_catalog"."int8"[]) LANGUAGE sql STABLE AS $$
    SELECT * FROM "ix".linked_groups(radius, filter, against, "ix".listed_ids(ids), "ix".listed_ids(against_ids))
$$;

COMMENT ON FUNCTION "ix".duplicates IS
    'Each pair of rows whose codes are within `radius`, once, the lower key first. With `against`, `other` is a row that it keeps.';
COMMENT ON FUNCTION "ix".duplicate_groups IS 'The keys of each group of rows that pairs within `radius` connect.';

-- What weigh_near finds, for a caller who may see every row. Starting a statement costs as much as reading a hundred
-- rows, so the usual route, a few leaves with no reach and no slack, is followed in a single one.
CREATE OR REPLACE FUNCTION "ix".weigh_plainly_a(
    code varbit, weights varbit, n bigint, depth bigint, given_probes integer, g "ix".generations
) RETURNS "ix".hit[] LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    flipped_1 varbit := code # substring(weights FOR length(code));
    flipped_2 varbit := code # substring(weights FROM length(code) + 1 FOR length(code));
    flipped_4 varbit := code # substring(weights FROM 2 * length(code) + 1);
    total float8 := -"ix".score(code, code, flipped_1, flipped_2, flipped_4);
    tier integer := "ix".tier_of(depth);
    probes integer := coalesce(given_probes, g.probes[tier]);
    hits "ix".hit[];
BEGIN
    IF probes <= 32 AND probes < g.cells AND g.slacks[tier] IS NULL
        AND (given_probes IS NOT NULL OR g.reaches[tier] IS NULL)
    THEN
        IF g.levels = 2 AND probes <= 8 THEN
            hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
                SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_a AS c
                WHERE c.cell = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT probes))
                ORDER BY 2, c.id LIMIT n) AS best (id, score));
        ELSIF g.levels = 2 THEN
            hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
                SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_a AS c
                WHERE c.cell = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 8))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT probes) || ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 1))
                ORDER BY 2, c.id LIMIT n) AS best (id, score));
        ELSIF g.levels = 3 AND probes <= 8 THEN
            hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
                SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_a AS c
                WHERE c.cell = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT probes))
                ORDER BY 2, c.id LIMIT n) AS best (id, score));
        ELSIF g.levels = 3 THEN
            hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
                SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_a AS c
                WHERE c.cell = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 8))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 8))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT probes) || ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 1))
                ORDER BY 2, c.id LIMIT n) AS best (id, score));
        ELSIF g.levels = 1 THEN
            hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
                SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_a AS c
                WHERE c.cell = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT probes))
                ORDER BY 2, c.id LIMIT n) AS best (id, score));
        ELSIF g.levels = 4 AND probes <= 8 THEN
            hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
                SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_a AS c
                WHERE c.cell = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT probes))
                ORDER BY 2, c.id LIMIT n) AS best (id, score));
        ELSIF g.levels = 4 THEN
            hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
                SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_a AS c
                WHERE c.cell = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 8))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 8))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 8))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT probes) || ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_a AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 1))
                ORDER BY 2, c.id LIMIT n) AS best (id, score));
        END IF;
        IF cardinality(hits) = n THEN
            RETURN hits;
        END IF;
    END IF;
    RETURN "ix".weigh_near_a(code, weights, n, n, depth, given_probes, g);
END
$$;

-- What weigh_near finds, for a caller who may see every row. Starting a statement costs as much as reading a hundred
-- rows, so the usual route, a few leaves with no reach and no slack, is followed in a single one.
CREATE OR REPLACE FUNCTION "ix".weigh_plainly_b(
    code varbit, weights varbit, n bigint, depth bigint, given_probes integer, g "ix".generations
) RETURNS "ix".hit[] LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
#variable_conflict use_variable
DECLARE
    flipped_1 varbit := code # substring(weights FOR length(code));
    flipped_2 varbit := code # substring(weights FROM length(code) + 1 FOR length(code));
    flipped_4 varbit := code # substring(weights FROM 2 * length(code) + 1);
    total float8 := -"ix".score(code, code, flipped_1, flipped_2, flipped_4);
    tier integer := "ix".tier_of(depth);
    probes integer := coalesce(given_probes, g.probes[tier]);
    hits "ix".hit[];
BEGIN
    IF probes <= 32 AND probes < g.cells AND g.slacks[tier] IS NULL
        AND (given_probes IS NOT NULL OR g.reaches[tier] IS NULL)
    THEN
        IF g.levels = 2 AND probes <= 8 THEN
            hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
                SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_b AS c
                WHERE c.cell = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT probes))
                ORDER BY 2, c.id LIMIT n) AS best (id, score));
        ELSIF g.levels = 2 THEN
            hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
                SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_b AS c
                WHERE c.cell = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 8))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT probes) || ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 1))
                ORDER BY 2, c.id LIMIT n) AS best (id, score));
        ELSIF g.levels = 3 AND probes <= 8 THEN
            hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
                SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_b AS c
                WHERE c.cell = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT probes))
                ORDER BY 2, c.id LIMIT n) AS best (id, score));
        ELSIF g.levels = 3 THEN
            hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
                SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_b AS c
                WHERE c.cell = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 8))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 8))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT probes) || ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 1))
                ORDER BY 2, c.id LIMIT n) AS best (id, score));
        ELSIF g.levels = 1 THEN
            hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
                SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_b AS c
                WHERE c.cell = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT probes))
                ORDER BY 2, c.id LIMIT n) AS best (id, score));
        ELSIF g.levels = 4 AND probes <= 8 THEN
            hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
                SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_b AS c
                WHERE c.cell = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT probes))
                ORDER BY 2, c.id LIMIT n) AS best (id, score));
        ELSIF g.levels = 4 THEN
            hits := ARRAY(SELECT ROW(best.id, (best.score + total) / 2)::"ix".hit FROM (
                SELECT c.id, "ix".score(c.code, code, flipped_1, flipped_2, flipped_4) FROM "ix".codes_b AS c
                WHERE c.cell = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 8))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 8))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 8))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT probes) || ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = ANY (ARRAY(SELECT c.cell FROM "ix".centres_b AS c
                    WHERE c.parent = -1
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 4))
                    ORDER BY "ix".hamming(c.centre, code), c.cell LIMIT 1))
                ORDER BY 2, c.id LIMIT n) AS best (id, score));
        END IF;
        IF cardinality(hits) = n THEN
            RETURN hits;
        END IF;
    END IF;
    RETURN "ix".weigh_near_b(code, weights, n, n, depth, given_probes, g);
END
$$;

-- The searches of an index of vectors. Plans are made once a session. Their estimates are then guesses, which must not
-- call up the JIT compiler.

CREATE OR REPLACE FUNCTION "ix".search_code(
    code varbit, weights varbit, k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    after_id "pg_catalog"."int8" DEFAULT NULL, after_distance float8 DEFAULT NULL,
    vector real[] DEFAULT NULL, generation bigint DEFAULT NULL, quiet boolean DEFAULT false
) RETURNS TABLE (id "pg_catalog"."int8", distance float8)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    hits "ix".hit[];
    hit "ix".hit;
BEGIN
    IF generation <> g.generation OR g.slot IS NULL AND code IS NOT NULL THEN
        -- An error would abort the caller's transaction.
        IF quiet AND generation <> g.generation THEN
            RETURN;
        END IF;
        PERFORM "ix".require_codes(g);
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the query was encoded for generation %s, but %s is current', generation, g.generation),
            HINT = 'Load the index''s model again, and encode the query with it.';
    END IF;
    IF "ix".is_plain(code, filter, ids, after_id, after_distance, g) AND rerank IS NULL AND candidates IS NULL
        AND coalesce(probes, 1) >= 1 AND NOT exact AND k BETWEEN 1 AND 1000000 AND length(weights) = 3 * g.n_bits
    THEN
        hits := CASE g.slot
            WHEN 'a' THEN "ix".weigh_plainly_a(code, weights, k, k, probes, g)
            ELSE "ix".weigh_plainly_b(code, weights, k, k, probes, g) END;
    END IF;
    IF hits IS NULL THEN
        hits := "ix".answer(
            ROW(code, weights, NULL, probes, exact, NULLIF(filter, '{}'), "ix".listed_ids(ids), NULL, rerank, candidates,
                vector::real[]),
            k, after_id, after_distance, g);
    END IF;
    -- For a few rows, this loop is quicker than a query.
    FOREACH hit IN ARRAY hits LOOP
        id := hit.id;
        distance := hit.distance;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION "ix".search_code IS 'The k rows nearest to a vector that the caller has encoded with the index''s model.';

-- The query's code, followed by the planes of its weights if `weigh`.
CREATE OR REPLACE FUNCTION "ix".encoded(query anyelement, weigh boolean, g "ix".generations) RETURNS varbit LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF g.encodes_in_sql AND g.slot IS NOT NULL THEN
        RETURN CASE g.slot WHEN 'a' THEN "ix".encode_a(query::"ix".floats, weigh, g) ELSE "ix".encode_b(query::"ix".floats, weigh, g) END;
    END IF;
    PERFORM "ix".require_codes(g);
    RAISE feature_not_supported USING MESSAGE = format('the database cannot encode vectors for index %s', '"ix"'),
        DETAIL = 'That needs pgvector 0.7 or newer when the index is built, and a model whose layers SQL can run.',
        HINT = 'Search from Python, or call search_code or neighbors.';
END
$$;

-- A vector in square brackets or in braces. Two calls of replace take a tenth of the time of one of translate.
CREATE OR REPLACE FUNCTION "ix".parsed_reals(query text) RETURNS real[] LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    IF starts_with(query, '[') THEN
        BEGIN
            RETURN CAST(query AS "ix".floats)::real[];
        EXCEPTION WHEN data_exception OR program_limit_exceeded OR undefined_object THEN
            -- pgvector's parser is the faster one, but it accepts less, and may have been dropped.
        END;
    END IF;
    RETURN "ix".as_reals(replace(replace(query, '[', '{'), ']', '}')::float8[]);
END
$$;


CREATE OR REPLACE FUNCTION "ix".encode(query text) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN "ix".encoded("ix".parsed_reals(query), false, "ix".current_generation());
END
$$;
COMMENT ON FUNCTION "ix".encode(text) IS 'The code of a vector.';

CREATE OR REPLACE FUNCTION "ix".search(
    query text, k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    after_id "pg_catalog"."int8" DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id "pg_catalog"."int8", distance float8)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    hits "ix".hit[];
    hit "ix".hit;
    vector real[] := "ix".parsed_reals(query);
    encoded varbit := CASE WHEN g.slot IS NOT NULL THEN "ix".encoded(vector, true, g) END;
    code varbit := substring(encoded FOR g.n_bits);
    weights varbit := substring(encoded FROM g.n_bits + 1);
BEGIN
    IF "ix".is_plain(code, filter, ids, after_id, after_distance, g) AND rerank IS NULL AND candidates IS NULL
        AND coalesce(probes, 1) >= 1 AND NOT exact AND k BETWEEN 1 AND 1000000 AND length(weights) = 3 * g.n_bits
    THEN
        hits := CASE g.slot
            WHEN 'a' THEN "ix".weigh_plainly_a(code, weights, k, k, probes, g)
            ELSE "ix".weigh_plainly_b(code, weights, k, k, probes, g) END;
    END IF;
    IF hits IS NULL THEN
        hits := "ix".answer(
            ROW(code, weights, NULL, probes, exact, NULLIF(filter, '{}'), "ix".listed_ids(ids), NULL, rerank, candidates,
                vector::real[]),
            k, after_id, after_distance, g);
    END IF;
    -- For a few rows, this loop is quicker than a query.
    FOREACH hit IN ARRAY hits LOOP
        id := hit.id;
        distance := hit.distance;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION "ix".search(text, integer, jsonb, "pg_catalog"."int8"[], integer, boolean, boolean, integer, "pg_catalog"."int8", float8) IS
    'The k rows nearest to a vector, nearest first.';

CREATE OR REPLACE FUNCTION "ix".encode(query real[]) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN "ix".encoded(query::real[], false, "ix".current_generation());
END
$$;
COMMENT ON FUNCTION "ix".encode(real[]) IS 'The code of a vector.';

CREATE OR REPLACE FUNCTION "ix".search(
    query real[], k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    after_id "pg_catalog"."int8" DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id "pg_catalog"."int8", distance float8)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    hits "ix".hit[];
    hit "ix".hit;
    vector real[] := query::real[];
    encoded varbit := CASE WHEN g.slot IS NOT NULL THEN "ix".encoded(vector, true, g) END;
    code varbit := substring(encoded FOR g.n_bits);
    weights varbit := substring(encoded FROM g.n_bits + 1);
BEGIN
    IF "ix".is_plain(code, filter, ids, after_id, after_distance, g) AND rerank IS NULL AND candidates IS NULL
        AND coalesce(probes, 1) >= 1 AND NOT exact AND k BETWEEN 1 AND 1000000 AND length(weights) = 3 * g.n_bits
    THEN
        hits := CASE g.slot
            WHEN 'a' THEN "ix".weigh_plainly_a(code, weights, k, k, probes, g)
            ELSE "ix".weigh_plainly_b(code, weights, k, k, probes, g) END;
    END IF;
    IF hits IS NULL THEN
        hits := "ix".answer(
            ROW(code, weights, NULL, probes, exact, NULLIF(filter, '{}'), "ix".listed_ids(ids), NULL, rerank, candidates,
                vector::real[]),
            k, after_id, after_distance, g);
    END IF;
    -- For a few rows, this loop is quicker than a query.
    FOREACH hit IN ARRAY hits LOOP
        id := hit.id;
        distance := hit.distance;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION "ix".search(real[], integer, jsonb, "pg_catalog"."int8"[], integer, boolean, boolean, integer, "pg_catalog"."int8", float8) IS
    'The k rows nearest to a vector, nearest first.';

CREATE OR REPLACE FUNCTION "ix".encode(query float8[]) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN "ix".encoded("ix".as_reals(query::float8[]), false, "ix".current_generation());
END
$$;
COMMENT ON FUNCTION "ix".encode(float8[]) IS 'The code of a vector.';

CREATE OR REPLACE FUNCTION "ix".search(
    query float8[], k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    after_id "pg_catalog"."int8" DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id "pg_catalog"."int8", distance float8)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    hits "ix".hit[];
    hit "ix".hit;
    vector real[] := "ix".as_reals(query::float8[]);
    encoded varbit := CASE WHEN g.slot IS NOT NULL THEN "ix".encoded(vector, true, g) END;
    code varbit := substring(encoded FOR g.n_bits);
    weights varbit := substring(encoded FROM g.n_bits + 1);
BEGIN
    IF "ix".is_plain(code, filter, ids, after_id, after_distance, g) AND rerank IS NULL AND candidates IS NULL
        AND coalesce(probes, 1) >= 1 AND NOT exact AND k BETWEEN 1 AND 1000000 AND length(weights) = 3 * g.n_bits
    THEN
        hits := CASE g.slot
            WHEN 'a' THEN "ix".weigh_plainly_a(code, weights, k, k, probes, g)
            ELSE "ix".weigh_plainly_b(code, weights, k, k, probes, g) END;
    END IF;
    IF hits IS NULL THEN
        hits := "ix".answer(
            ROW(code, weights, NULL, probes, exact, NULLIF(filter, '{}'), "ix".listed_ids(ids), NULL, rerank, candidates,
                vector::real[]),
            k, after_id, after_distance, g);
    END IF;
    -- For a few rows, this loop is quicker than a query.
    FOREACH hit IN ARRAY hits LOOP
        id := hit.id;
        distance := hit.distance;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION "ix".search(float8[], integer, jsonb, "pg_catalog"."int8"[], integer, boolean, boolean, integer, "pg_catalog"."int8", float8) IS
    'The k rows nearest to a vector, nearest first.';

CREATE OR REPLACE FUNCTION "ix".encode(query numeric[]) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN "ix".encoded("ix".as_reals(query::float8[]), false, "ix".current_generation());
END
$$;
COMMENT ON FUNCTION "ix".encode(numeric[]) IS 'The code of a vector.';

CREATE OR REPLACE FUNCTION "ix".search(
    query numeric[], k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    after_id "pg_catalog"."int8" DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id "pg_catalog"."int8", distance float8)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    hits "ix".hit[];
    hit "ix".hit;
    vector real[] := "ix".as_reals(query::float8[]);
    encoded varbit := CASE WHEN g.slot IS NOT NULL THEN "ix".encoded(vector, true, g) END;
    code varbit := substring(encoded FOR g.n_bits);
    weights varbit := substring(encoded FROM g.n_bits + 1);
BEGIN
    IF "ix".is_plain(code, filter, ids, after_id, after_distance, g) AND rerank IS NULL AND candidates IS NULL
        AND coalesce(probes, 1) >= 1 AND NOT exact AND k BETWEEN 1 AND 1000000 AND length(weights) = 3 * g.n_bits
    THEN
        hits := CASE g.slot
            WHEN 'a' THEN "ix".weigh_plainly_a(code, weights, k, k, probes, g)
            ELSE "ix".weigh_plainly_b(code, weights, k, k, probes, g) END;
    END IF;
    IF hits IS NULL THEN
        hits := "ix".answer(
            ROW(code, weights, NULL, probes, exact, NULLIF(filter, '{}'), "ix".listed_ids(ids), NULL, rerank, candidates,
                vector::real[]),
            k, after_id, after_distance, g);
    END IF;
    -- For a few rows, this loop is quicker than a query.
    FOREACH hit IN ARRAY hits LOOP
        id := hit.id;
        distance := hit.distance;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION "ix".search(numeric[], integer, jsonb, "pg_catalog"."int8"[], integer, boolean, boolean, integer, "pg_catalog"."int8", float8) IS
    'The k rows nearest to a vector, nearest first.';

CREATE OR REPLACE FUNCTION "ix".encode(query integer[]) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN "ix".encoded(query::real[], false, "ix".current_generation());
END
$$;
COMMENT ON FUNCTION "ix".encode(integer[]) IS 'The code of a vector.';

CREATE OR REPLACE FUNCTION "ix".search(
    query integer[], k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    after_id "pg_catalog"."int8" DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id "pg_catalog"."int8", distance float8)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    hits "ix".hit[];
    hit "ix".hit;
    vector real[] := query::real[];
    encoded varbit := CASE WHEN g.slot IS NOT NULL THEN "ix".encoded(vector, true, g) END;
    code varbit := substring(encoded FOR g.n_bits);
    weights varbit := substring(encoded FROM g.n_bits + 1);
BEGIN
    IF "ix".is_plain(code, filter, ids, after_id, after_distance, g) AND rerank IS NULL AND candidates IS NULL
        AND coalesce(probes, 1) >= 1 AND NOT exact AND k BETWEEN 1 AND 1000000 AND length(weights) = 3 * g.n_bits
    THEN
        hits := CASE g.slot
            WHEN 'a' THEN "ix".weigh_plainly_a(code, weights, k, k, probes, g)
            ELSE "ix".weigh_plainly_b(code, weights, k, k, probes, g) END;
    END IF;
    IF hits IS NULL THEN
        hits := "ix".answer(
            ROW(code, weights, NULL, probes, exact, NULLIF(filter, '{}'), "ix".listed_ids(ids), NULL, rerank, candidates,
                vector::real[]),
            k, after_id, after_distance, g);
    END IF;
    -- For a few rows, this loop is quicker than a query.
    FOREACH hit IN ARRAY hits LOOP
        id := hit.id;
        distance := hit.distance;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION "ix".search(integer[], integer, jsonb, "pg_catalog"."int8"[], integer, boolean, boolean, integer, "pg_catalog"."int8", float8) IS
    'The k rows nearest to a vector, nearest first.';

CREATE OR REPLACE FUNCTION "ix".encode(query "public".vector) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN "ix".encoded(query, false, "ix".current_generation());
END
$$;
COMMENT ON FUNCTION "ix".encode("public".vector) IS 'The code of a vector.';

CREATE OR REPLACE FUNCTION "ix".search(
    query "public".vector, k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    after_id "pg_catalog"."int8" DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id "pg_catalog"."int8", distance float8)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    hits "ix".hit[];
    hit "ix".hit;
    vector ALIAS FOR query;
    encoded varbit := CASE WHEN g.slot IS NOT NULL THEN "ix".encoded(vector, true, g) END;
    code varbit := substring(encoded FOR g.n_bits);
    weights varbit := substring(encoded FROM g.n_bits + 1);
BEGIN
    IF "ix".is_plain(code, filter, ids, after_id, after_distance, g) AND rerank IS NULL AND candidates IS NULL
        AND coalesce(probes, 1) >= 1 AND NOT exact AND k BETWEEN 1 AND 1000000 AND length(weights) = 3 * g.n_bits
    THEN
        hits := CASE g.slot
            WHEN 'a' THEN "ix".weigh_plainly_a(code, weights, k, k, probes, g)
            ELSE "ix".weigh_plainly_b(code, weights, k, k, probes, g) END;
    END IF;
    IF hits IS NULL THEN
        hits := "ix".answer(
            ROW(code, weights, NULL, probes, exact, NULLIF(filter, '{}'), "ix".listed_ids(ids), NULL, rerank, candidates,
                vector::real[]),
            k, after_id, after_distance, g);
    END IF;
    -- For a few rows, this loop is quicker than a query.
    FOREACH hit IN ARRAY hits LOOP
        id := hit.id;
        distance := hit.distance;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION "ix".search("public".vector, integer, jsonb, "pg_catalog"."int8"[], integer, boolean, boolean, integer, "pg_catalog"."int8", float8) IS
    'The k rows nearest to a vector, nearest first.';

CREATE OR REPLACE FUNCTION "ix".encode(query "public".halfvec) RETURNS varbit
LANGUAGE plpgsql STABLE STRICT SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN "ix".encoded(query, false, "ix".current_generation());
END
$$;
COMMENT ON FUNCTION "ix".encode("public".halfvec) IS 'The code of a vector.';

CREATE OR REPLACE FUNCTION "ix".search(
    query "public".halfvec, k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    after_id "pg_catalog"."int8" DEFAULT NULL, after_distance float8 DEFAULT NULL
) RETURNS TABLE (id "pg_catalog"."int8", distance float8)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    hits "ix".hit[];
    hit "ix".hit;
    vector ALIAS FOR query;
    encoded varbit := CASE WHEN g.slot IS NOT NULL THEN "ix".encoded(vector, true, g) END;
    code varbit := substring(encoded FOR g.n_bits);
    weights varbit := substring(encoded FROM g.n_bits + 1);
BEGIN
    IF "ix".is_plain(code, filter, ids, after_id, after_distance, g) AND rerank IS NULL AND candidates IS NULL
        AND coalesce(probes, 1) >= 1 AND NOT exact AND k BETWEEN 1 AND 1000000 AND length(weights) = 3 * g.n_bits
    THEN
        hits := CASE g.slot
            WHEN 'a' THEN "ix".weigh_plainly_a(code, weights, k, k, probes, g)
            ELSE "ix".weigh_plainly_b(code, weights, k, k, probes, g) END;
    END IF;
    IF hits IS NULL THEN
        hits := "ix".answer(
            ROW(code, weights, NULL, probes, exact, NULLIF(filter, '{}'), "ix".listed_ids(ids), NULL, rerank, candidates,
                vector::real[]),
            k, after_id, after_distance, g);
    END IF;
    -- For a few rows, this loop is quicker than a query.
    FOREACH hit IN ARRAY hits LOOP
        id := hit.id;
        distance := hit.distance;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION "ix".search("public".halfvec, integer, jsonb, "pg_catalog"."int8"[], integer, boolean, boolean, integer, "pg_catalog"."int8", float8) IS
    'The k rows nearest to a vector, nearest first.';

CREATE OR REPLACE FUNCTION "ix".search_many(
    queries "public".vector[], k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL
) RETURNS TABLE (query integer, id "pg_catalog"."int8", distance float8)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    IF cardinality(queries) > 10000 OR cardinality(queries)::bigint * k > 10000000 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'a batch holds at most 10000 queries and 10000000 results';
    END IF;
    RETURN QUERY
        SELECT q.place::integer, h.id, h.distance
        FROM unnest(queries) WITH ORDINALITY AS q (vector, place),
            LATERAL "ix".search(q.vector, k, filter, ids, probes, rerank, exact, candidates) AS h;
END
$$;
COMMENT ON FUNCTION "ix".search_many IS 'search for each of several vectors. `query` counts them from 1.';

-- Finding a query space, and running its map as Python's QueryMap does.

-- Only a searcher may call this function, as for the index's own model.
CREATE POLICY readable_rows ON "ix".space_units FOR SELECT USING ("ix".definition() IS NOT NULL);

-- The end of an error's message, or NULL if the index has no space.
CREATE OR REPLACE FUNCTION "ix".spaces_named() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT '; the query spaces are ' || string_agg(format('"%s" (%s dimensions)', s.name, s.dimensions), ', ' ORDER BY s.name)
        FROM "ix".spaces AS s);
END
$$;

CREATE OR REPLACE FUNCTION "ix".wrong_dimensions(expected integer, got integer) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN format('expected a vector of %s dimensions, got %s%s', expected, got, "ix".spaces_named());
END
$$;

CREATE OR REPLACE FUNCTION "ix".space_for(space text, g "ix".generations) RETURNS "ix".spaces LANGUAGE plpgsql STABLE AS $$
DECLARE
    s "ix".spaces;
BEGIN
    SELECT * INTO s FROM "ix".spaces WHERE name = space;
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('index %s has no space "%s"%s', '"ix"', space, "ix".spaces_named());
    ELSIF s.row_dimensions <> g.dimensions THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('space "%s" was learned for rows of %s dimensions, but they now have %s', space, s.row_dimensions, g.dimensions),
            HINT = 'Learn it again.';
    END IF;
    RETURN s;
END
$$;

-- `g` with the effort for a space. If no trial has set one, a search reads every cell.
CREATE OR REPLACE FUNCTION "ix".tuned_for(space text, g "ix".generations) RETURNS "ix".generations LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN jsonb_populate_record(g, coalesce(
        (SELECT e.settings FROM "ix".space_efforts AS e WHERE e.space = tuned_for.space AND e.generation = g.generation),
        '{"probes": null, "reaches": null, "slacks": null, "thinning": null, "vector_probes": null, "candidates": 1000}'));
END
$$;

CREATE OR REPLACE FUNCTION "ix".mapped(query real[], s "ix".spaces) RETURNS real[]
LANGUAGE plpgsql STABLE STRICT SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    signal "ix".floats;
    outputs real[];
BEGIN
    IF cardinality(query) <> s.dimensions THEN
        RAISE invalid_parameter_value USING MESSAGE = "ix".wrong_dimensions(s.dimensions, cardinality(query));
    END IF;
    signal := CASE WHEN s.normalizes THEN "ix".unit_length(query::"ix".floats) ELSE query::"ix".floats END;
    outputs := "ix".as_reals(ARRAY(
        SELECT float8larger(u.bias + "ix".dot(u.weights, signal), 0) FROM "ix".space_units AS u
        WHERE u.space = s.name AND u.layer = 1 ORDER BY u.unit));
    IF cardinality(outputs) > 0 THEN
        signal := "ix".joined(signal, outputs::"ix".floats);
    END IF;
    outputs := "ix".as_reals(ARRAY(
        SELECT u.bias + "ix".dot(u.weights, signal) FROM "ix".space_units AS u WHERE u.space = s.name AND u.layer = 2 ORDER BY u.unit));
    IF cardinality(outputs) <> s.row_dimensions THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('the map of space "%s" is damaged', s.name), HINT = 'Learn it again.';
    END IF;
    RETURN outputs;
END
$$;

-- As `encoded`, for a mapped query. Python's fit_worths explains why the index's model does not serve. A small table has
-- no bit worths, and does use that.
CREATE OR REPLACE FUNCTION "ix".encoded_in_space(vector real[], g "ix".generations) RETURNS varbit
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    query "ix".floats := vector;
    worths float8[];
BEGIN
    IF g.slot = 'a' AND g.encodes_in_sql THEN
        worths := ARRAY(SELECT u.bias + "ix".dot(u.weights, query) FROM "ix".units_a AS u WHERE u.layer = -1 ORDER BY u.unit);
    ELSIF g.slot = 'b' AND g.encodes_in_sql THEN
        worths := ARRAY(SELECT u.bias + "ix".dot(u.weights, query) FROM "ix".units_b AS u WHERE u.layer = -1 ORDER BY u.unit);
    END IF;
    IF cardinality(worths) = g.n_bits THEN
        RETURN "ix".weighed_code(worths::"ix".floats, worths::"ix".floats, "ix".thresholds(3.0, g.n_bits));
    END IF;
    RETURN "ix".encoded(vector, true, g);
END
$$;

-- Searches in a query space. Its examples name rows, not kinds of rows, so these rerank by default, even with labels.

CREATE OR REPLACE FUNCTION "ix".search_space_code(
    space text, digest text, code varbit, weights varbit, vector real[] DEFAULT NULL, k integer DEFAULT 10,
    filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT true, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    after_id "pg_catalog"."int8" DEFAULT NULL, after_distance float8 DEFAULT NULL, generation bigint DEFAULT NULL, quiet boolean DEFAULT false
) RETURNS TABLE (id "pg_catalog"."int8", distance float8)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".tuned_for(space, "ix".current_generation());
    hits "ix".hit[];
    hit "ix".hit;
BEGIN
    IF generation <> g.generation OR g.slot IS NULL AND code IS NOT NULL THEN
        -- An error would abort the caller's transaction.
        IF quiet AND generation <> g.generation THEN
            RETURN;
        END IF;
        PERFORM "ix".require_codes(g);
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the query was encoded for generation %s, but %s is current', generation, g.generation),
            HINT = 'Load the index''s model again, and encode the query with it.';
    END IF;
    IF NOT EXISTS (SELECT FROM "ix".spaces AS s WHERE s.name = space AND s.digest = search_space_code.digest) THEN
        IF quiet THEN
            RETURN;
        END IF;
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('space "%s" was replaced or dropped after the query was mapped', space);
    END IF;
    IF "ix".is_plain(code, filter, ids, after_id, after_distance, g) AND rerank IS NULL AND candidates IS NULL
        AND coalesce(probes, 1) >= 1 AND NOT exact AND k BETWEEN 1 AND 1000000 AND length(weights) = 3 * g.n_bits
    THEN
        hits := CASE g.slot
            WHEN 'a' THEN "ix".weigh_plainly_a(code, weights, k, k, probes, g)
            ELSE "ix".weigh_plainly_b(code, weights, k, k, probes, g) END;
    END IF;
    IF hits IS NULL THEN
        hits := "ix".answer(
            ROW(code, weights, NULL, probes, exact, NULLIF(filter, '{}'), "ix".listed_ids(ids), NULL, rerank, candidates,
                vector::real[]),
            k, after_id, after_distance, g);
    END IF;
    -- For a few rows, this loop is quicker than a query.
    FOREACH hit IN ARRAY hits LOOP
        id := hit.id;
        distance := hit.distance;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION "ix".search_space_code IS 'search_code for a vector that the caller has taken through the map of a query space.';

-- A further argument would change the other forms of search, on which a user's views may depend. This form can stand
-- beside them because its query has no fixed type: PostgreSQL prefers one of those unless the call names a space.
CREATE OR REPLACE FUNCTION "ix".search(
    query anycompatible, k integer DEFAULT 10, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    probes integer DEFAULT NULL, rerank boolean DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL,
    after_id "pg_catalog"."int8" DEFAULT NULL, after_distance float8 DEFAULT NULL, space text DEFAULT NULL
) RETURNS TABLE (id "pg_catalog"."int8", distance float8)
LANGUAGE plpgsql STABLE ROWS 10 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    s "ix".spaces;
    vector real[];
    encoded varbit;
BEGIN
    IF pg_typeof(query) IN ('float8[]'::regtype, 'numeric[]'::regtype) THEN
        vector := "ix".as_reals(query::float8[]);
    ELSIF pg_typeof(query) IN ('text'::regtype, 'varchar'::regtype) THEN
        vector := "ix".parsed_reals(query::text);
    ELSE
        vector := query::real[];
    END IF;
    IF space IS NULL THEN
        RETURN QUERY SELECT * FROM "ix".search(vector, k, filter, ids, probes, rerank, exact, candidates, after_id, after_distance);
        RETURN;
    END IF;
    s := "ix".space_for(space, g);
    IF vector IS NULL THEN
        RETURN;
    END IF;
    vector := "ix".mapped(vector, s);
    encoded := CASE WHEN g.slot IS NOT NULL THEN "ix".encoded_in_space(vector, g) END;
    RETURN QUERY SELECT * FROM "ix".search_space_code(
        space, s.digest, substring(encoded FOR g.n_bits), substring(encoded FROM g.n_bits + 1), vector,
        k, filter, ids, probes, coalesce(rerank, true), exact, candidates, after_id, after_distance);
END
$$;
COMMENT ON FUNCTION "ix".search(anycompatible, integer, jsonb, "pg_catalog"."int8"[], integer, boolean, boolean, integer, "pg_catalog"."int8", float8, text) IS
    'The k rows that a query of the given space should find, best first.';

-- Reads labels from the user's table, with the caller's rights. No stored definition names the label column, so that it
-- stays free to change its type or be dropped.

-- The label column as it is today, or NULLs if it was dropped. `type` is that of one label. `as_written` says that the
-- table, its key and this column have the names that they had when the functions were made. IMMUTABLE has this worked
-- out only as a caller is planned.
CREATE OR REPLACE FUNCTION "ix".planned_labels() RETURNS "ix".label_column
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    labels "ix".label_column;
    key_columns text[] := "ix".columns_of('key_of');
    names text[];
BEGIN
    SELECT a.attnum, "ix".base_type(a.atttypid) INTO labels.number, labels.type FROM pg_attribute AS a
    WHERE a.attrelid = "ix".source_table() AND NOT a.attisdropped AND coalesce(a.attnum = (
        SELECT d.refobjsubid FROM pg_statistic_ext AS s
        JOIN pg_depend AS d ON d.classid = s.tableoid AND d.objid = s.oid AND d.refclassid = 'pg_class'::regclass
        WHERE s.stxname = 'labels' AND s.stxnamespace = '"ix"'::regnamespace AND d.refobjsubid > 0
    ), a.attname = 'category');
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    SELECT t.typcategory = 'A', CASE t.typcategory WHEN 'A' THEN "ix".base_type(t.typelem) ELSE labels.type END
    INTO labels.several, labels.type FROM pg_type AS t WHERE t.oid = labels.type;
    SELECT CASE t.typnamespace WHEN 'pg_catalog'::regnamespace THEN t.typcategory ELSE 'S' END = (
        SELECT shown.typcategory FROM pg_type AS shown WHERE shown.oid = '"pg_catalog"."text"'::regtype)
    INTO labels.fits_result FROM pg_type AS t WHERE t.oid = labels.type;
    names := (pg_identify_object_as_address('pg_class'::regclass, "ix".source_table(), labels.number)).object_names;
    labels.name := names[3];
    labels.as_written := ARRAY[names[1], names[2], key_columns[1], names[3]]
        = ARRAY['public', 'tickets', 'id', 'category'] AND labels.several = false;
    RETURN labels;
END
$$;

-- The same, if the caller may read that column. Naming the table has this planned again whenever the table changes.
CREATE OR REPLACE FUNCTION "ix".readable_labels() RETURNS "ix".label_column LANGUAGE plpgsql STABLE AS $$
DECLARE
    labels "ix".label_column := CASE WHEN has_any_column_privilege("ix".source_table(), 'SELECT') IS NOT NULL THEN "ix".planned_labels() END;
BEGIN
    IF labels.number IS NULL THEN
        RAISE undefined_column USING MESSAGE = format('the label column of index %s was dropped', '"ix"'),
            HINT = format('Add a column named %I, or create the index again.', 'category');
    ELSIF NOT has_column_privilege("ix".source_table(), labels.number, 'SELECT') THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for column %I of table %s', labels.name, "ix".source_table());
    END IF;
    RETURN labels;
END
$$;

-- A row's labels, or NULL if it has none. `blank` is a further value that stands for none. It is inlined.
CREATE OR REPLACE FUNCTION "ix".given_labels(labels text[], type regtype, blank text) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN NULLIF(array_remove(array_remove(array_remove(labels, NULL), blank),
    CASE WHEN type = ANY ('{float4, float8, numeric}'::regtype[]) THEN 'NaN' END), '{}');

-- The first `n` of `hits` that have a label.
CREATE OR REPLACE FUNCTION "ix".voters_among(hits "ix".hit[], n integer, labels "ix".label_column, blank text) RETURNS "ix".voter[]
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    label_type regtype := labels.type;
    texts text;
    voters "ix".voter[];
    matching record;
BEGIN
    -- Planning the statement would take as long as running it, so it is written out for the usual case.
    IF labels.as_written THEN
        RETURN ARRAY(
            SELECT ROW(h.id, v.labels, h.distance)::"ix".voter FROM unnest(hits) AS h, LATERAL (
                SELECT "ix".given_labels(t.labels, label_type, blank) FROM (SELECT (t."id")::"pg_catalog"."int8", ARRAY[t."category"::text] FROM "public"."tickets" AS t) AS t (id, labels) WHERE "ix".same_row(t.id, h.id) OFFSET 0
            ) AS v (labels) WHERE v.labels IS NOT NULL LIMIT n);
    END IF;
    texts := format(CASE WHEN labels.several THEN 'ARRAY(SELECT DISTINCT unnest(t.%s::text[]))' ELSE 'ARRAY[t.%s::text]' END, quote_ident(labels.name));
    matching := "ix".filtered_rows(NULL);
    EXECUTE format($voters$SELECT ARRAY(
            SELECT ROW(h.id, v.labels, h.distance)::"ix".voter FROM unnest($1) AS h, LATERAL (
                SELECT "ix".given_labels(t.labels, $2, $3) FROM (SELECT %s, %s %s) AS t (id, labels) WHERE "ix".same_row(t.id, h.id) OFFSET 0
            ) AS v (labels) WHERE v.labels IS NOT NULL LIMIT $4)$voters$, matching.key, texts, matching.clauses)
    INTO voters USING hits, label_type, blank, n;
    RETURN voters;
END
$$;

-- What a search with the default options finds, but for the row `leave_out`, which a build's trial takes as its query.
-- If nothing narrows it, it reads only the cells of a search for `depth` results.
CREATE OR REPLACE FUNCTION "ix".nearest_hits(
    code varbit, weights varbit, vector real[], k integer, depth integer, filter jsonb, ids "pg_catalog"."int8"[], leave_out "pg_catalog"."int8",
    g "ix".generations
) RETURNS "ix".hit[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    probes integer;
    rerank boolean;
    exact boolean := false;
    candidates integer;
    after_id leave_out%TYPE;
    after_distance float8;
    hits "ix".hit[];
BEGIN
    IF num_nonnulls(leave_out) > 0 THEN
        RETURN ARRAY(
            SELECT h FROM unnest("ix".nearest_hits(code, weights, vector, k + 1, depth, filter, ids, NULL, g)) AS h
            WHERE NOT "ix".same_key(h.id, leave_out) LIMIT k);
    END IF;
    IF "ix".is_plain(code, filter, ids, after_id, after_distance, g) AND rerank IS NULL AND candidates IS NULL
        AND coalesce(probes, 1) >= 1 AND NOT exact AND k BETWEEN 1 AND 1000000 AND length(weights) = 3 * g.n_bits
    THEN
        hits := CASE g.slot
            WHEN 'a' THEN "ix".weigh_plainly_a(code, weights, k, depth, probes, g)
            ELSE "ix".weigh_plainly_b(code, weights, k, depth, probes, g) END;
    END IF;
    IF hits IS NULL THEN
        hits := "ix".answer(
            ROW(code, weights, NULL, probes, exact, NULLIF(filter, '{}'), "ix".listed_ids(ids), NULL, rerank, candidates,
                vector::real[]),
            k, after_id, after_distance, g);
    END IF;
    RETURN hits;
END
$$;

-- The nearest labelled rows vote on a query's label, with the labels that they have now.

-- The nearest rows that have a label, nearest first. They are looked for among `depth` hits, and then among more.
-- The cells that are read are those of a search for `reach` results.
CREATE OR REPLACE FUNCTION "ix".nearest_voters(
    code varbit, weights varbit, vector real[], filter jsonb, ids "pg_catalog"."int8"[], leave_out "pg_catalog"."int8", depth integer, reach integer,
    labels "ix".label_column, g "ix".generations
) RETURNS "ix".voter[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    hits "ix".hit[];
    voters "ix".voter[];
    labelled jsonb;
BEGIN
    -- A scan of the table costs the same at any depth, so it goes straight to the labelled rows.
    WHILE g.slot IS NOT NULL AND depth <= 300 LOOP
        hits := "ix".nearest_hits(code, weights, vector, depth, reach, filter, ids, leave_out, g);
        voters := "ix".voters_among(hits, 12, labels, g.blank_label);
        IF cardinality(voters) >= 2 OR cardinality(hits) < depth THEN
            RETURN voters;
        END IF;
        reach := depth;
        depth := 3 * depth;
    END LOOP;
    labelled := jsonb_build_object("ix".filter_key(labels.name),
        CASE WHEN labels.several THEN '{"ne": "{}"}' ELSE '{"is_null": false}' END::jsonb);
    -- With ||, the caller's own condition on that column would replace this one.
    filter := CASE WHEN jsonb_typeof(filter) <> 'object' THEN filter
        WHEN filter ? "ix".filter_key(labels.name) THEN jsonb_build_object('$and', jsonb_build_array(filter, labelled))
        ELSE coalesce(filter, '{}') || labelled END;
    -- That filter lets NaN, the blank label and arrays of NULLs through, and nearly all rows may have those.
    depth := CASE WHEN g.blank_label IS NOT NULL THEN 300 ELSE 12 END;
    LOOP
        hits := "ix".nearest_hits(code, weights, vector, depth, depth, filter, ids, leave_out, g);
        voters := "ix".voters_among(hits, 12, labels, g.blank_label);
        IF cardinality(voters) >= 2 OR cardinality(hits) < depth OR 10 * depth >= 1000000 THEN
            RETURN voters;
        END IF;
        depth := 10 * depth;
    END LOOP;
END
$$;

-- The same voters in a new order, in which their true distances count too. The nearest stays as far as it was.
CREATE OR REPLACE FUNCTION "ix".reranked_voters(voters "ix".voter[], vector real[], g "ix".generations) RETURNS "ix".voter[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    hits "ix".hit[] := "ix".reranked(ARRAY(SELECT ROW(v.id, v.distance)::"ix".hit FROM unnest(voters) AS v), vector, 12, g);
BEGIN
    -- True distances count by their ratio to the least. An inner product, a zero vector or an exact copy gives none.
    IF ((hits[1]).distance > 0 AND (hits[cardinality(hits)]).distance < 'Infinity') IS NOT true THEN
        RETURN voters;
    END IF;
    RETURN ARRAY(
        SELECT ROW(v.id, v.labels, (voters[1]).distance + v.distance - min(v.distance) OVER ())::"ix".voter
        FROM (
            SELECT v.id, v.labels, v.distance / 2 + 0.25::float8 * g.n_bits * h.distance / (hits[1]).distance
            FROM unnest(voters) AS v JOIN unnest(hits) AS h ON "ix".same_key(h.id, v.id)
        ) AS v (id, labels, distance)
        ORDER BY v.distance);
END
$$;

-- Most votes are clear. A close one is worth a deeper search and the voters' vectors.
CREATE OR REPLACE FUNCTION "ix".voters(
    code varbit, weights varbit, vector real[], filter jsonb, ids "pg_catalog"."int8"[], leave_out "pg_catalog"."int8", labels "ix".label_column, g "ix".generations
) RETURNS "ix".voter[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    depth integer := coalesce(g.vote_depth, 30);
    voters "ix".voter[] := "ix".nearest_voters(code, weights, vector, filter, ids, leave_out, depth, depth * 3 / 10, labels, g);
    nearest "ix".voter := voters[1];
    voter "ix".voter;
BEGIN
    FOREACH voter IN ARRAY voters LOOP
        EXIT WHEN voter.distance > nearest.distance + 0.02::float8 * g.n_bits OR labels.several OR g.slot IS NULL;
        IF voter.labels <> nearest.labels THEN
            IF depth < 100 THEN
                voters := "ix".nearest_voters(code, weights, vector, filter, ids, leave_out, 60, 100, labels, g);
            END IF;
            RETURN CASE WHEN vector IS NULL THEN voters ELSE "ix".reranked_voters(voters, vector, g) END;
        END IF;
    END LOOP;
    RETURN voters;
END
$$;

-- Each label of the voters, with its share of their votes. `remoteness` grows with its nearest voter's distance, and
-- tells more than the shares do: even a query of an unknown class usually gets a unanimous vote. It is inlined.
CREATE OR REPLACE FUNCTION "ix".evidence(voters "ix".voter[], n_bits integer)
RETURNS TABLE (label text, share float8, remoteness float8) LANGUAGE sql IMMUTABLE AS $$
    SELECT v.label, sum(v.vote) / sum(sum(v.vote / v.labels)) OVER (),
        2 - 2 * sqrt(0.17 / (min(v.distance) / n_bits + 0.02))
    FROM (
        SELECT unnest(v.labels) COLLATE "C", cardinality(v.labels), v.distance,
            exp(greatest(((voters[1]).distance - v.distance) / (0.08::float8 * n_bits), -20))
        FROM unnest(voters) AS v
    ) AS v (label, labels, distance, vote)
    GROUP BY v.label
$$;

-- The likeliest labels of a query. The build's calibration turns the votes of voting.sql into probabilities.

CREATE OR REPLACE FUNCTION "ix".predict_code(
    code varbit, weights varbit, k integer DEFAULT 3, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    vector real[] DEFAULT NULL, generation bigint DEFAULT NULL, quiet boolean DEFAULT false
) RETURNS TABLE (label "pg_catalog"."text", probability float8)
LANGUAGE plpgsql STABLE ROWS 3 SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    labels "ix".label_column := "ix".readable_labels();
    -- The distances of a scan are on another scale than those of codes, so they tell nothing of how sure to be.
    w float8[] := CASE WHEN g.slot IS NULL THEN '{0.8, 0.3, 2.15, 0}'
        ELSE coalesce(g.vote_weights, '{0.8, 0.3, 2.15, -1.5}') END;
    voters "ix".voter[];
    e record;
    rest float8 := 1;
BEGIN
    IF generation <> g.generation OR g.slot IS NULL AND code IS NOT NULL THEN
        -- An error would abort the caller's transaction.
        IF quiet AND generation <> g.generation THEN
            RETURN;
        END IF;
        PERFORM "ix".require_codes(g);
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the query was encoded for generation %s, but %s is current', generation, g.generation),
            HINT = 'Load the index''s model again, and encode the query with it.';
    END IF;
    IF (k BETWEEN 0 AND 1000000) IS NOT true THEN
        RAISE invalid_parameter_value USING MESSAGE = format('k must be from 0 to 1000000, not %s', coalesce(k::text, 'NULL'));
    ELSIF NOT labels.fits_result THEN
        RAISE datatype_mismatch USING MESSAGE = format('the labels of index %s have changed their type to %s', '"ix"', labels.type),
            HINT = 'As the index''s owner, run upgrade, which gives predict that type.';
    END IF;
    IF cardinality(vector) <> g.dimensions THEN
        RAISE invalid_parameter_value USING MESSAGE = "ix".wrong_dimensions(g.dimensions, cardinality(vector));
    ELSIF code IS NULL AND vector IS NOT NULL AND g.slot IS NOT NULL THEN
        code := "ix".encoded(vector, true, g);
        weights := substring(code FROM g.n_bits + 1);
        code := substring(code FOR g.n_bits);
    END IF;
    voters := "ix".voters(code, weights, vector, filter, ids, NULL, labels, g);
    FOR e IN SELECT * FROM "ix".evidence(voters, g.n_bits) AS found ORDER BY found.share DESC, found.label LIMIT k LOOP
        label := e.label;
        probability := least(probability, 1 / (1 + exp(-(w[1] + w[2] * ln(e.share) + w[3] * (e.share - 1) + w[4] * e.share * e.remoteness))));
        -- Where a row has one label, the likelier labels leave the others only the rest, and some of that is for labels
        -- that got no vote.
        IF NOT labels.several THEN
            probability := least(probability, CASE WHEN rest < 1 THEN 0.8 * rest END);
            rest := rest - probability;
        END IF;
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION "ix".predict_code IS 'predict for a vector that the caller has encoded with the index''s model.';

CREATE OR REPLACE FUNCTION "ix".predict(
    query text, k integer DEFAULT 3, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}'
) RETURNS TABLE (label "pg_catalog"."text", probability float8)
LANGUAGE sql STABLE ROWS 3 AS $$ SELECT * FROM "ix".predict_code(NULL, NULL, k, filter, ids, "ix".parsed_reals(query)) $$;
COMMENT ON FUNCTION "ix".predict(text, integer, jsonb, "pg_catalog"."int8"[]) IS 'The k likeliest labels of a vector, likeliest first.';

CREATE OR REPLACE FUNCTION "ix".predict(
    query real[], k integer DEFAULT 3, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}'
) RETURNS TABLE (label "pg_catalog"."text", probability float8)
LANGUAGE sql STABLE ROWS 3 AS $$ SELECT * FROM "ix".predict_code(NULL, NULL, k, filter, ids, query::real[]) $$;
COMMENT ON FUNCTION "ix".predict(real[], integer, jsonb, "pg_catalog"."int8"[]) IS 'The k likeliest labels of a vector, likeliest first.';

CREATE OR REPLACE FUNCTION "ix".predict(
    query float8[], k integer DEFAULT 3, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}'
) RETURNS TABLE (label "pg_catalog"."text", probability float8)
LANGUAGE sql STABLE ROWS 3 AS $$ SELECT * FROM "ix".predict_code(NULL, NULL, k, filter, ids, "ix".as_reals(query::float8[])) $$;
COMMENT ON FUNCTION "ix".predict(float8[], integer, jsonb, "pg_catalog"."int8"[]) IS 'The k likeliest labels of a vector, likeliest first.';

CREATE OR REPLACE FUNCTION "ix".predict(
    query numeric[], k integer DEFAULT 3, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}'
) RETURNS TABLE (label "pg_catalog"."text", probability float8)
LANGUAGE sql STABLE ROWS 3 AS $$ SELECT * FROM "ix".predict_code(NULL, NULL, k, filter, ids, "ix".as_reals(query::float8[])) $$;
COMMENT ON FUNCTION "ix".predict(numeric[], integer, jsonb, "pg_catalog"."int8"[]) IS 'The k likeliest labels of a vector, likeliest first.';

CREATE OR REPLACE FUNCTION "ix".predict(
    query integer[], k integer DEFAULT 3, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}'
) RETURNS TABLE (label "pg_catalog"."text", probability float8)
LANGUAGE sql STABLE ROWS 3 AS $$ SELECT * FROM "ix".predict_code(NULL, NULL, k, filter, ids, query::real[]) $$;
COMMENT ON FUNCTION "ix".predict(integer[], integer, jsonb, "pg_catalog"."int8"[]) IS 'The k likeliest labels of a vector, likeliest first.';

CREATE OR REPLACE FUNCTION "ix".predict(
    query "public".vector, k integer DEFAULT 3, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}'
) RETURNS TABLE (label "pg_catalog"."text", probability float8)
LANGUAGE sql STABLE ROWS 3 AS $$ SELECT * FROM "ix".predict_code(NULL, NULL, k, filter, ids, query::real[]) $$;
COMMENT ON FUNCTION "ix".predict("public".vector, integer, jsonb, "pg_catalog"."int8"[]) IS 'The k likeliest labels of a vector, likeliest first.';

CREATE OR REPLACE FUNCTION "ix".predict(
    query "public".halfvec, k integer DEFAULT 3, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}'
) RETURNS TABLE (label "pg_catalog"."text", probability float8)
LANGUAGE sql STABLE ROWS 3 AS $$ SELECT * FROM "ix".predict_code(NULL, NULL, k, filter, ids, query::real[]) $$;
COMMENT ON FUNCTION "ix".predict("public".halfvec, integer, jsonb, "pg_catalog"."int8"[]) IS 'The k likeliest labels of a vector, likeliest first.';

-- How unlike the table's rows a query is.

-- The true distance to the nearest of the best hits, and their mean distance as the search gives it. With labels that is
-- by code, and so also grows when the model cannot place the query in a class. Third is the true distance to the table's
-- mean direction, or 0 if none was stored. NULL if no row was found.
CREATE OR REPLACE FUNCTION "ix".strangeness(
    code varbit, weights varbit, vector real[], filter jsonb, ids "pg_catalog"."int8"[], leave_out "pg_catalog"."int8", g "ix".generations
) RETURNS float8[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    hits "ix".hit[] := "ix".nearest_hits(code, weights, vector, 15, 30, filter, ids, leave_out, g);
    hit "ix".hit;
    total float8 := 0;
    mean real[];
BEGIN
    IF g.slot = 'a' THEN
        mean := (SELECT u.reals FROM "ix".units_a AS u WHERE u.layer = 0);
    ELSE
        mean := (SELECT u.reals FROM "ix".units_b AS u WHERE u.layer = 0);
    END IF;
    FOREACH hit IN ARRAY hits LOOP
        total := total + hit.distance;
    END LOOP;
    RETURN CASE WHEN cardinality(hits) > 0 THEN
        ARRAY[(("ix".reranked(hits, vector, 1, g))[1]).distance, total / cardinality(hits),
            CASE WHEN mean IS NULL THEN 0 ELSE "ix".true_distance(mean::float8[], mean::"ix".floats, vector::"ix".floats, "ix".is_ordinary(vector::"ix".floats)) END] END;
END
$$;

CREATE OR REPLACE FUNCTION "ix".novelty_code(
    code varbit, weights varbit, vector real[], filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}',
    top_logit float8 DEFAULT NULL, generation bigint DEFAULT NULL, quiet boolean DEFAULT false
) RETURNS float8 LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    g "ix".generations := "ix".current_generation();
    usual float8[] := g.usual_strangeness;
    w float8[] := g.strangeness_weights;
    distances float8[];
    strangeness float8;
    below integer;
BEGIN
    IF generation <> g.generation OR g.slot IS NULL AND code IS NOT NULL THEN
        -- An error would abort the caller's transaction.
        IF quiet AND generation <> g.generation THEN
            RETURN NULL;
        END IF;
        PERFORM "ix".require_codes(g);
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the query was encoded for generation %s, but %s is current', generation, g.generation),
            HINT = 'Load the index''s model again, and encode the query with it.';
    END IF;
    IF g.slot IS NULL THEN
        PERFORM "ix".require_codes(g);
    ELSIF usual IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('index %s has not measured how familiar its own rows look', '"ix"'),
            HINT = 'Rebuild it once the table has two rows or more.';
    ELSIF vector IS NULL THEN
        RETURN NULL;
    END IF;
    IF cardinality(vector) <> g.dimensions THEN
        RAISE invalid_parameter_value USING MESSAGE = "ix".wrong_dimensions(g.dimensions, cardinality(vector));
    ELSIF code IS NULL AND vector IS NOT NULL AND g.slot IS NOT NULL THEN
        code := "ix".encoded(vector, true, g);
        weights := substring(code FROM g.n_bits + 1);
        code := substring(code FOR g.n_bits);
    END IF;
    distances := "ix".strangeness(code, weights, vector, filter, ids, NULL, g);
    IF w[4] <> 0 AND top_logit IS NULL THEN
        IF NOT g.encodes_in_sql THEN
            RAISE invalid_parameter_value USING MESSAGE = 'the database cannot run this model, so novelty needs the query''s top_logit';
        END IF;
        top_logit := CASE g.slot WHEN 'a' THEN "ix".top_logit_a(vector::"ix".floats, g) ELSE "ix".top_logit_b(vector::"ix".floats, g) END;
    END IF;
    strangeness := w[1] * distances[1] + w[2] * distances[2] + w[3] * distances[3] + w[4] * coalesce(top_logit, 0);
    -- No row was found, or the query has no direction. NaN counts as larger than any number.
    IF strangeness IS NULL OR strangeness > usual[cardinality(usual)] THEN
        RETURN 1;
    END IF;
    -- Rows that tie with the query are not more familiar.
    below := width_bucket(strangeness, usual);
    WHILE usual[below] = strangeness LOOP
        below := below - 1;
    END LOOP;
    RETURN coalesce((below - 1 + (strangeness - usual[below]) / (usual[below + 1] - usual[below])) / (cardinality(usual) - 1), 0);
END
$$;
COMMENT ON FUNCTION "ix".novelty_code IS 'novelty for a vector that the caller has encoded with the index''s model.';

CREATE OR REPLACE FUNCTION "ix".novelty(query text, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}')
RETURNS float8 LANGUAGE sql STABLE AS $$ SELECT "ix".novelty_code(NULL, NULL, "ix".parsed_reals(query), filter, ids) $$;
COMMENT ON FUNCTION "ix".novelty(text, jsonb, "pg_catalog"."int8"[]) IS 'From 0 to 1: the share of the table''s rows that look more familiar than a vector.';

CREATE OR REPLACE FUNCTION "ix".novelty(query real[], filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}')
RETURNS float8 LANGUAGE sql STABLE AS $$ SELECT "ix".novelty_code(NULL, NULL, query::real[], filter, ids) $$;
COMMENT ON FUNCTION "ix".novelty(real[], jsonb, "pg_catalog"."int8"[]) IS 'From 0 to 1: the share of the table''s rows that look more familiar than a vector.';

CREATE OR REPLACE FUNCTION "ix".novelty(query float8[], filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}')
RETURNS float8 LANGUAGE sql STABLE AS $$ SELECT "ix".novelty_code(NULL, NULL, "ix".as_reals(query::float8[]), filter, ids) $$;
COMMENT ON FUNCTION "ix".novelty(float8[], jsonb, "pg_catalog"."int8"[]) IS 'From 0 to 1: the share of the table''s rows that look more familiar than a vector.';

CREATE OR REPLACE FUNCTION "ix".novelty(query numeric[], filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}')
RETURNS float8 LANGUAGE sql STABLE AS $$ SELECT "ix".novelty_code(NULL, NULL, "ix".as_reals(query::float8[]), filter, ids) $$;
COMMENT ON FUNCTION "ix".novelty(numeric[], jsonb, "pg_catalog"."int8"[]) IS 'From 0 to 1: the share of the table''s rows that look more familiar than a vector.';

CREATE OR REPLACE FUNCTION "ix".novelty(query integer[], filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}')
RETURNS float8 LANGUAGE sql STABLE AS $$ SELECT "ix".novelty_code(NULL, NULL, query::real[], filter, ids) $$;
COMMENT ON FUNCTION "ix".novelty(integer[], jsonb, "pg_catalog"."int8"[]) IS 'From 0 to 1: the share of the table''s rows that look more familiar than a vector.';

CREATE OR REPLACE FUNCTION "ix".novelty(query "public".vector, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}')
RETURNS float8 LANGUAGE sql STABLE AS $$ SELECT "ix".novelty_code(NULL, NULL, query::real[], filter, ids) $$;
COMMENT ON FUNCTION "ix".novelty("public".vector, jsonb, "pg_catalog"."int8"[]) IS 'From 0 to 1: the share of the table''s rows that look more familiar than a vector.';

CREATE OR REPLACE FUNCTION "ix".novelty(query "public".halfvec, filter jsonb DEFAULT NULL, ids "pg_catalog"."int8"[] DEFAULT '[-1:-1]={NULL}')
RETURNS float8 LANGUAGE sql STABLE AS $$ SELECT "ix".novelty_code(NULL, NULL, query::real[], filter, ids) $$;
COMMENT ON FUNCTION "ix".novelty("public".halfvec, jsonb, "pg_catalog"."int8"[]) IS 'From 0 to 1: the share of the table''s rows that look more familiar than a vector.';

-- The inner call refuses the codes of an older snapshot's generation, which the cast would pad or cut.
CREATE VIEW "ix".codes AS
SELECT c.id, pg_catalog."bit"(c.code, 256, false)::bit(256) AS code FROM "ix".current_codes() AS c;
COMMENT ON VIEW "ix".codes IS 'The code of each row that a search can find.';

-- Row triggers, since statement triggers miss logical replication and writes made straight to a partition. The
-- conditions of the first two always hold. They name the columns so that dropping one with CASCADE takes the triggers
-- with it.
CREATE OR REPLACE TRIGGER dvcsh_ed171375d0bf81ea_insert AFTER INSERT ON "public"."tickets"
FOR EACH ROW WHEN (num_nonnulls(NEW."id", NEW."embedding") > 0) EXECUTE FUNCTION "ix".on_write();

CREATE OR REPLACE TRIGGER dvcsh_ed171375d0bf81ea_delete AFTER DELETE ON "public"."tickets"
FOR EACH ROW WHEN (num_nonnulls(OLD."id", OLD."embedding") > 0) EXECUTE FUNCTION "ix".on_write();

-- UPDATE OF would miss a column that a BEFORE trigger sets.
CREATE OR REPLACE TRIGGER dvcsh_ed171375d0bf81ea_update AFTER UPDATE ON "public"."tickets"
FOR EACH ROW WHEN (record_image_ne(ROW(OLD."id", OLD."embedding"), ROW(NEW."id", NEW."embedding"))) EXECUTE FUNCTION "ix".on_write();

CREATE OR REPLACE TRIGGER dvcsh_ed171375d0bf81ea_truncate AFTER TRUNCATE ON "public"."tickets"
FOR EACH STATEMENT EXECUTE FUNCTION "ix".on_write();

-- Only the table's owner can make triggers fire for logical replication too.
DO $$
BEGIN
    IF pg_has_role((SELECT c.relowner FROM pg_catalog.pg_class AS c WHERE c.oid = "ix".source_table()), 'USAGE') THEN
        ALTER TABLE "public"."tickets"
            ENABLE ALWAYS TRIGGER dvcsh_ed171375d0bf81ea_insert,
            ENABLE ALWAYS TRIGGER dvcsh_ed171375d0bf81ea_delete,
            ENABLE ALWAYS TRIGGER dvcsh_ed171375d0bf81ea_update,
            ENABLE ALWAYS TRIGGER dvcsh_ed171375d0bf81ea_truncate;
    END IF;
END
$$;

-- Closes everything of ours, whatever default privileges have opened, and then opens search to the roles that have it.
DO $$
DECLARE
    owner regrole := (SELECT p.proowner FROM pg_catalog.pg_proc AS p WHERE p.oid = '"ix".checked_code'::regproc);
    searchers text := '';
    object record;
BEGIN
    FOR object IN
        SELECT CASE WHEN o.kind IN ('VIEW', 'FOREIGN TABLE') THEN 'TABLE' ELSE o.kind END AS kind, o.name, o.for_search, (
            SELECT string_agg(DISTINCT a.grantee::regrole::text, ', ') FROM aclexplode(o.acl) AS a
            WHERE a.grantee NOT IN (0, owner)) AS holders
        FROM (
-- Everything of ours in the index's schema, where a user may keep other things: its kind, its name, its privileges,
-- and whether a searcher needs it. In the lists, * stands for a slot and # for the number of a shard or a copy.
SELECT found.kind, found.name, found.acl, ours.for_search
FROM (
    SELECT 'FUNCTION', p.oid::regprocedure::text, p.proacl, p.proname, p.pronamespace FROM pg_catalog.pg_proc AS p
    UNION ALL
    SELECT CASE c.relkind WHEN 'r' THEN 'TABLE' WHEN 'v' THEN 'VIEW' WHEN 'f' THEN 'FOREIGN TABLE' ELSE 'SEQUENCE' END,
        c.oid::regclass::text, c.relacl, c.relname, c.relnamespace
    FROM pg_catalog.pg_class AS c WHERE c.relkind IN ('r', 'v', 'f', 'S')
    UNION ALL
    SELECT 'TYPE', t.oid::regtype::text, t.typacl, t.typname, t.typnamespace
    FROM pg_catalog.pg_type AS t LEFT JOIN pg_catalog.pg_class AS c ON c.oid = t.typrelid
    WHERE t.typtype = 'd' OR c.relkind = 'c'
) AS found (kind, name, acl, base, home)
JOIN (VALUES
    ('FUNCTION', true, '{
        definition, source_table, key_of, value_of, source, same_row, same_key, among, key_fits, columns_of,
        width_of, is_usable, bits_of, usual_width, as_reals, reals_of, numbers_in, checked_code, number_code, text_code,
        files, key_index, expression, is_followed, was_sound, contents, lacks_codes_*, fault, current_generation, require_codes,
        dimensions, signs, unit_length, within_unit_length, first_values, joined, plus, minus, times, dot,
        has_unseen_rows, planned_oid, may_show_cells_*, hides_cells,
        clipped_exp, sigmoid, signed_sqrt, for_each_bit, guided, thresholds, weighed_code,
        parsed_reals, planned_*, fits_plan_*, planned_layer_*, run_layers_*,
        fetched, activated, encode_*, encoded, hamming, score, widening,
        ranked, cell_of, distance_of, lost_cells, cells_to_hold, tier_of, is_blended_*, may_know_centres_*, cells_within_*,
        closest_in_cells_*, route_*, weigh_near_*, weigh_plainly_*, flips, part_value, part_values, part_flips, flips_of, parities, scan_codes_*,
        closest_by_parts_*, closest_*, weigh_all_*, weigh_ids_*, find_*, stored_query_*, live_codes_*,
        length_of, stretch, negative_half_dot, turned_width, frame_*, planned_frame_*, may_estimate, estimates, needs_more, estimate_near_*,
        scanned_codes, current_codes, summed_distance, wide_distance, is_ordinary, true_distance,
        reranked, whole_distance, scan, candidate_count, first_hits, page,
        before_cursor, refuse_cursor, other_hits, any_is_new, spread_late, start_of_page, resumed_page, cursor_stands,
        answer, exact_answer, search_uncoded,
        listed_ids, is_plain_request, is_plain, base_type, filter_value, filter_operand, filter_cast, filter_list, filter_condition,
        given_type, is_usual, filtered_rows, is_indexed, filter_statements,
        keys_of, comparison, filter_pattern, filter_column, filter_columns, flattened, array_condition, column_conditions,
        field_path, field_value, like_expression, columns_in_index_expressions, json_test, field_condition, expected_rows,
        filter_key, with_implied_scope, copied_part, require_table, all_codes,
        chosen_keys, codes_of, codes_to_pair, linked_groups, duplicates_1, duplicate_groups_1,
        copied_columns, may_read_copy, first_long_*, copied_name, narrowing_fields, narrowing_of, read_narrowed_*,
        is_small_scope_*, narrowed_*,
        scope_name, scopes_of, names_scope, in_scope_of, scoped_codes_to_pair, has_one_scope, require_one_scope,
        duplicate_masks, near_sets, duplicates, duplicate_groups,
        reach_shards, blame_shard, require_shards, on_shards, key_condition, key_batches, row_condition,
        distance_in, distance_expression, best_statement, best_of_shards, nearest_on_shards_*, weighed_on_shards_*,
        cell_condition, nearby_cells_*, read_shards, gathered, layout_views, within_view, scanning_radius_*,
        within_condition_*, nearby_condition_*, routed_cells_*, estimate_condition_*,
        served_*, rows_are_sure_*, has_pending_*, shared_codes_*, shared_query_*,
        planned_labels, readable_labels, given_labels, voters_among, nearest_hits, nearest_voters, reranked_voters, voters,
        evidence, predict_code, predict, top_logit_*, strangeness, novelty_code, novelty,
        wrong_dimensions, spaces_named, space_for, tuned_for, mapped, encoded_in_space, search_space_code,
        knn, within, neighbors, search_code, search, search_many, encode}'::text[]),
    ('FUNCTION', false, '{
        on_write, own_writes, changes, encoded_row, latest_value, digest_of, apply, truncated, is_mirror,
        on_truncate, is_own_trigger, follow, attempt, ddl_count, may_be_refused, additions,
        row_at, unqueue_*, touched_*, restored_*, queue_*, store_*, place_*, cell_and_ring_*,
        copied_#, fitted, copies_of, copied_rows, own_copies, latest_copies, change_with_copies, recopy_*,
        place_vector_*, sum_of_differences, scaled, half_bytes,
        touched, reread_row, change_for, apply_all, attempt_all, only_generation, queue_keys}'),
    ('TABLE', true, '{generations, codes_*, pending_*, units_*, centres_*, rows, spaces, space_units, space_efforts}'),
    ('TABLE', false, '{reports, lapses, filled_ranges, space_reports, space_queries}'),
    ('VIEW', true, '{intact, codes, nodes_*, copies_*, guarded_copies_*, long_copies_*, shards, shard_#_once, shard_#_by_code_*, shard_#_by_cell_*, shard_#_by_key_*}'),
    ('VIEW', false, '{obeyed_coordinator}'),
    ('FOREIGN TABLE', true, '{shard_#_rows, shard_#_once, shard_#_by_code_*, shard_#_by_cell_*, shard_#_by_key_*}'),
    ('SEQUENCE', false, '{builds}'),
    ('TYPE', true, '{key, hit, label_column, voter, layer, change, copies, narrowing, request, place, leaf, floats, halves}')
) AS ours (kind, for_search, names) ON ours.kind = found.kind
    AND regexp_replace(regexp_replace(found.base, '_[ab]$', '_*'), '(?<=^shard_|^copied_)[0-9]+', '#') = ANY (ours.names)
WHERE found.home = '"ix"'::regnamespace
        ) AS o
    LOOP
        EXECUTE format('REVOKE ALL ON %s %s FROM %s CASCADE', object.kind, object.name, concat_ws(', ', 'PUBLIC', object.holders));
        IF object.for_search AND searchers <> '' THEN
            EXECUTE format('GRANT %s ON %s %s TO %s',
                CASE object.kind WHEN 'TABLE' THEN 'SELECT' WHEN 'FUNCTION' THEN 'EXECUTE' ELSE 'USAGE' END,
                object.kind, object.name, searchers);
        END IF;
    END LOOP;
END
$$;
