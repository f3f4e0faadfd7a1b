-- What a coordinator has in place of the user's table. It holds no rows: each shard's table is a foreign child of it.
CREATE TABLE ix.rows (
    {% for column in source.described.columns.values() %}
    {{ column.name | ident }} {{ column.type | ident }}{{ "," if not loop.last }}
    {% endfor %}
);

-- A view of values, so that a dump of the schema alone holds the list. Each new shard replaces it. Credentials are in
-- user mappings, never here.
CREATE VIEW ix.shards (number, address) AS SELECT 0, '' WHERE false;
