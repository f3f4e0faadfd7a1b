-- With no rows in any of these tables the index is untrained, and searches scan the user's table. A build only writes
-- rows. Every table has a primary key, without which a publication would refuse our updates and deletes.

-- A generation is a model with its codes. The slots a and b take turns at holding them.
CREATE TABLE ix.generations (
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
    layers ix.layer[],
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
CREATE UNIQUE INDEX one_current_generation ON ix.generations (state) WHERE state = 'current';

-- A sequence shows its latest value even to an old snapshot, which so learns that it has missed a build.
CREATE SEQUENCE ix.builds MINVALUE 0;

-- What a build counted and measured, and how it trained. Only the owner may know: it tells of every tenant's rows.
CREATE TABLE ix.reports (generation bigint PRIMARY KEY, recipe jsonb, report jsonb NOT NULL, partitions jsonb NOT NULL);
ALTER TABLE ix.reports ENABLE ROW LEVEL SECURITY;

-- Transactions whose writes the triggers could neither follow nor queue. Searches scan the table until a sync.
CREATE TABLE ix.lapses (writer text PRIMARY KEY DEFAULT pg_current_xact_id()::text, reason text NOT NULL);
ALTER TABLE ix.lapses ENABLE ROW LEVEL SECURITY;

-- The ranges of keys that a build's workers have written.
CREATE TABLE ix.filled_ranges (generation bigint, number integer, PRIMARY KEY (generation, number));
ALTER TABLE ix.filled_ranges ENABLE ROW LEVEL SECURITY;
