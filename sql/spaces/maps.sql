-- Finding a query space, and running its map as Python's QueryMap does.

-- Only a searcher may call this function, as for the index's own model.
CREATE POLICY readable_rows ON ix.space_units FOR SELECT USING (ix.definition() IS NOT NULL);

-- The end of an error's message, or NULL if the index has no space.
CREATE OR REPLACE FUNCTION ix.spaces_named() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT '; the query spaces are ' || string_agg(format('"%s" (%s dimensions)', s.name, s.dimensions), ', ' ORDER BY s.name)
        FROM ix.spaces AS s);
END
$$;

CREATE OR REPLACE FUNCTION ix.wrong_dimensions(expected integer, got integer) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN format('expected a vector of %s dimensions, got %s%s', expected, got, ix.spaces_named());
END
$$;

CREATE OR REPLACE FUNCTION ix.space_for(space text, g ix.generations) RETURNS ix.spaces LANGUAGE plpgsql STABLE AS $$
DECLARE
    s ix.spaces;
BEGIN
    SELECT * INTO s FROM ix.spaces WHERE name = space;
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('index %s has no space "%s"%s', {{ name | quoted | literal }}, space, ix.spaces_named());
    ELSIF s.row_dimensions <> g.dimensions THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('space "%s" was learned for rows of %s dimensions, but they now have %s', space, s.row_dimensions, g.dimensions),
            HINT = 'Learn it again.';
    END IF;
    RETURN s;
END
$$;

-- `g` with the effort for a space. If no trial has set one, a search reads every cell.
CREATE OR REPLACE FUNCTION ix.tuned_for(space text, g ix.generations) RETURNS ix.generations LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN jsonb_populate_record(g, coalesce(
        (SELECT e.settings FROM ix.space_efforts AS e WHERE e.space = tuned_for.space AND e.generation = g.generation),
        '{"probes": null, "reaches": null, "slacks": null, "thinning": null, "vector_probes": null, "candidates": 1000}'));
END
$$;
{% if pgvector %}

CREATE OR REPLACE FUNCTION ix.mapped(query real[], s ix.spaces) RETURNS real[]
LANGUAGE plpgsql STABLE STRICT SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    signal ix.floats;
    outputs real[];
BEGIN
    IF cardinality(query) <> s.dimensions THEN
        RAISE invalid_parameter_value USING MESSAGE = ix.wrong_dimensions(s.dimensions, cardinality(query));
    END IF;
    signal := CASE WHEN s.normalizes THEN ix.unit_length(query::ix.floats) ELSE query::ix.floats END;
    outputs := ix.as_reals(ARRAY(
        SELECT float8larger(u.bias + ix.dot(u.weights, signal), 0) FROM ix.space_units AS u
        WHERE u.space = s.name AND u.layer = 1 ORDER BY u.unit));
    IF cardinality(outputs) > 0 THEN
        signal := ix.joined(signal, outputs::ix.floats);
    END IF;
    outputs := ix.as_reals(ARRAY(
        SELECT u.bias + ix.dot(u.weights, signal) FROM ix.space_units AS u WHERE u.space = s.name AND u.layer = 2 ORDER BY u.unit));
    IF cardinality(outputs) <> s.row_dimensions THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('the map of space "%s" is damaged', s.name), HINT = 'Learn it again.';
    END IF;
    RETURN outputs;
END
$$;

-- As `encoded`, for a mapped query. Python's fit_worths explains why the index's model does not serve. A small table has
-- no bit worths, and does use that.
CREATE OR REPLACE FUNCTION ix.encoded_in_space(vector real[], g ix.generations) RETURNS varbit
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    query ix.floats := vector;
    worths float8[];
BEGIN
    {% for slot in "ab" %}
    {{ "IF" if loop.first else "ELSIF" }} g.slot = '{{ slot }}' AND g.encodes_in_sql THEN
        worths := ARRAY(SELECT u.bias + ix.dot(u.weights, query) FROM ix.units_x AS u WHERE u.layer = -1 ORDER BY u.unit);
    {% endfor %}
    END IF;
    IF cardinality(worths) = g.n_bits THEN
        RETURN ix.weighed_code(worths::ix.floats, worths::ix.floats, ix.thresholds({{ WORTH_SCALE }}, g.n_bits));
    END IF;
    RETURN ix.encoded(vector, true, g);
END
$$;
{% endif %}
