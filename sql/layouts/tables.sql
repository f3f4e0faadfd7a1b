-- The tree of cells. The leaves are numbered from 0, and the nodes above them follow. The top level has parent -1.
-- No code below a node, strays aside, is farther than `radius` from its centre, or than `extent` from its parent's.
-- Centres tell of rows that the caller may not read, so row-level security guards them. See the view nodes_x.
CREATE TABLE ix.centres_x (
    parent integer,
    cell integer,
    extent smallint,
    radius smallint NOT NULL,
    centre varbit NOT NULL,
    {% if places.for_vectors %}
    -- In cells of vectors, a node also has a midpoint: in a column of pgvector's type if there is one, else in `reals`.
    -- A leaf's anchor is its midpoint times `shrink`. A row with parent -2 keeps the frame in `reals`.
    half_square real,
    shrink real,
    reals real[],
    {% endif %}
    PRIMARY KEY (parent, extent, cell) INCLUDE (radius, centre)
) WITH (autovacuum_vacuum_insert_threshold = 0, autovacuum_vacuum_insert_scale_factor = 0{{ ", toast_tuple_target = 8160" if places.for_vectors }});
-- The planner would pass statistics to any operator in a query of that view.
ALTER TABLE ix.centres_x ALTER centre SET STORAGE PLAIN, ALTER centre SET STATISTICS 0, ENABLE ROW LEVEL SECURITY;
