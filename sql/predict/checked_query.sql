{# Checks `vector`, and encodes it if the caller has not and the search needs a code. #}
    IF cardinality(vector) <> g.dimensions THEN
        RAISE invalid_parameter_value USING MESSAGE = ix.wrong_dimensions(g.dimensions, cardinality(vector));
    {% if not (index.reranks and pgvector) %}
    ELSIF code IS NULL AND vector IS NOT NULL AND g.slot IS NOT NULL THEN
        code := ix.encoded(vector, true, g);
        weights := substring(code FROM g.n_bits + 1);
        code := substring(code FOR g.n_bits);
    {% endif %}
    END IF;
