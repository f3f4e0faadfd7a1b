-- Searches read codes index-only, which needs them vacuumed soon after writes. Truncating a table's end would lock
-- writers and standbys out.
CREATE TABLE ix.codes_x (
    id {{ index.key_declaration }} PRIMARY KEY,
    {% if places.for_vectors %}
    -- A search by estimates reads only the first columns of most rows.
    {% for column, type in places.columns.items() | reverse %}
    {{ column }} {{ type }},
    {% endfor %}
    {% endif %}
    code varbit NOT NULL,
    {% for column, type in places.columns.items() if not places.for_vectors %}
    {{ column }} {{ type }},
    {% endfor %}
    {% for column, type in index.copy_columns.items() %}
    {{ column }} {{ type }},
    {% endfor %}
    -- The row's weights as a query, where the database cannot work them out.
    weights varbit,
    -- A digest of the value that the code was made from, where writes are queued.
    digest bigint
) WITH (
    autovacuum_vacuum_scale_factor = 0.002, autovacuum_vacuum_threshold = 200,
    autovacuum_vacuum_insert_scale_factor = 0.002, autovacuum_vacuum_insert_threshold = 200, vacuum_truncate = false
);
-- Otherwise a code is stored with a short header, and every comparison copies it first.
ALTER TABLE ix.codes_x ALTER code SET STORAGE PLAIN, {{ "ALTER residual SET STORAGE PLAIN, " if places.for_vectors }}ENABLE ROW LEVEL SECURITY;
{% if index.copies %}
-- The planner would pass statistics to any operator in a query of the view copies_x, which has the owner's rights.
ALTER TABLE ix.codes_x ALTER id SET STATISTICS 0, ALTER code SET STATISTICS 0
    {%- for copy in index.copies %}, ALTER {{ copy.name }} SET STATISTICS 0{% endfor %};
{% endif %}
{% if index.long_copies %}
CREATE INDEX codes_x_by_length ON ix.codes_x (first_long) WHERE first_long IS NOT NULL;
{% endif %}

-- Keys whose code is out of date. Searches leave them out. Writers only append, so they never wait for a worker. An
-- entry is a time in microseconds, since a restore or a subscription can bring rows that a sequence does not know.
CREATE TABLE ix.pending_x (
    id {{ index.key_declaration }},
    entry bigint DEFAULT date_part('epoch', clock_timestamp()) * 1000000,
    PRIMARY KEY (id, entry)
) WITH (
    autovacuum_vacuum_scale_factor = 0.002, autovacuum_vacuum_threshold = 200,
    autovacuum_vacuum_insert_scale_factor = 0.002, autovacuum_vacuum_insert_threshold = 200, vacuum_truncate = false
);
CREATE INDEX pending_x_by_entry ON ix.pending_x (entry);
ALTER TABLE ix.pending_x ENABLE ROW LEVEL SECURITY;

-- The model: one row for each output of each layer. If pgvector can run it, its weights are in a column of that
-- type, and otherwise in `reals`. Rows stay whole while they fit a page. Layer 0 is the table's mean direction, for novelty.
-- Layer -1 has the bit worths of spaces/maps.sql.
CREATE TABLE ix.units_x (layer smallint, unit integer, bias real NOT NULL, reals real[], PRIMARY KEY (layer, unit))
WITH (toast_tuple_target = 8160);
ALTER TABLE ix.units_x ALTER reals SET STORAGE EXTERNAL;
