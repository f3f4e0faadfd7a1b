{% if index.key.composite %}
CREATE TYPE ix.key AS (
    {% for part in index.key.parts %}
    {{ part.name | ident }} {{ part.declaration }}{{ "," if not loop.last }}
    {% endfor %}
);
{% endif %}

CREATE TYPE ix.hit AS (id {{ key }}, distance float8);

-- A step of the model. `rank` is 2 for a matrix of weights, 1 for one weight a value, and 0 for none.
CREATE TYPE ix.layer AS (inputs integer[], activation text, unit boolean, kind text, rank integer);

{% if index.learned %}
-- See predict/labels.sql.
CREATE TYPE ix.label_column AS (number smallint, name name, type regtype, several boolean, fits_result boolean, as_written boolean);

-- A row near a query, with its labels as text.
CREATE TYPE ix.voter AS (id {{ key }}, labels text[], distance float8);

{% endif %}
{% if index.copies %}
-- A row's copied columns, the scope first. A value that is too long is NULL, and `first_long` is the number of the first such.
CREATE TYPE ix.copies AS ({% for column, type in index.copy_columns.items() %}{{ column }} {{ type }}{{ ", " if not loop.last }}{% endfor %});

-- The part of a filter that is tested on the copies. Field copy_2 says that there are conditions on that copy, and
-- copy_2_lt, for one, holds the operand of its lt. Conditions that have no field are SQL in `clauses`, which then has
-- the others too. `sifts` says that the table has to test the hits as well.
CREATE TYPE ix.narrowing AS (
    {% for copy, checks in index.checks.items() %}
    {{ copy }} boolean,{% for check in checks %} {{ check.field }} {{ check.type }},{% endfor +%}
    {% endfor %}
    clauses text,
    sifts boolean
);

{% endif %}
{% if places.for_vectors %}
CREATE TYPE ix.place AS ({% for column, type in places.columns.items() %}{{ column }} {{ type }}{{ ", " if not loop.last }}{% endfor %});

-- A cell of vectors as a query sees it: half its midpoint's squared distance, and its rows' share of each estimate.
CREATE TYPE ix.leaf AS (cell integer, parent integer, distance float8, term float8);

{% endif %}
-- What a write to the user's table means for one key in one slot. Unless the key is `queued`, `code` is its new
-- code, or NULL if it has none. `place` is where the layout puts that code.
CREATE TYPE ix.change AS (slot text, id {{ key }}, queued boolean, code varbit, place {% if places.for_vectors %}ix.place{% else %}integer[]{% endif %}{% if index.copies %}, copies ix.copies{% endif %});

-- One search, as the public functions hand it on. Without weights or a vector it is by plain Hamming distance.
CREATE TYPE ix.request AS (
    code varbit,
    weights varbit,
    radius integer,
    probes integer,
    exact boolean,
    filter jsonb,
    ids {{ key }}[],
    leave_out {{ key }},
    rerank boolean,
    candidates integer,
    vector real[]
);
