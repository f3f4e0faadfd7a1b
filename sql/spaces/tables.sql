-- A query space maps vectors of another kind to the table's own. No build changes a map, so these tables have no slots.
CREATE TABLE ix.spaces (
    name text PRIMARY KEY,
    -- Of the weights. A client that has mapped a query sends it along, and so learns that the space was replaced.
    digest text NOT NULL,
    dimensions integer NOT NULL,
    row_dimensions integer NOT NULL,
    -- Whether a query is first scaled to length 1.
    normalizes boolean NOT NULL
);

-- Layer 1 is hidden, and may have no units. Layer 2 takes the query followed by layer 1, and gives the mapped vector.
CREATE TABLE ix.space_units (
    space text, layer smallint, unit integer, bias real NOT NULL, reals real[] NOT NULL, PRIMARY KEY (space, layer, unit)
) WITH (toast_tuple_target = 8160);
ALTER TABLE ix.space_units ALTER reals SET STORAGE EXTERNAL, ENABLE ROW LEVEL SECURITY;

-- A mapped query lies farther from all rows than a row does, so it takes more effort. `settings` has the columns of
-- `generations` that a search in the space goes by instead.
CREATE TABLE ix.space_efforts (space text, generation bigint, settings jsonb NOT NULL, PRIMARY KEY (space, generation));

-- Only the owner may read the last two. A report tells what the trial for a generation found, or under number 0 what
-- learning counted. The trial's queries have the keys of the rows to find, as text, if learning never saw them.
CREATE TABLE ix.space_reports (space text, generation bigint, report jsonb NOT NULL, PRIMARY KEY (space, generation));
ALTER TABLE ix.space_reports ENABLE ROW LEVEL SECURITY;
CREATE TABLE ix.space_queries (space text, number integer, query real[] NOT NULL, keys text[] NOT NULL, PRIMARY KEY (space, number));
ALTER TABLE ix.space_queries ENABLE ROW LEVEL SECURITY;
