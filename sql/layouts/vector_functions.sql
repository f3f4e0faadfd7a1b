-- What both slots' cells of vectors need. These are inlined, and call pgvector as those of index/pgvector.sql do.
CREATE OR REPLACE FUNCTION ix.length_of(a pgvector.vector) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN pgvector.vector_norm(a);

CREATE OR REPLACE FUNCTION ix.sum_of_differences(a pgvector.vector, b pgvector.vector) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN pgvector.l1_distance(a, b);

CREATE OR REPLACE FUNCTION ix.stretch(a pgvector.vector, skipped integer, count integer) RETURNS pgvector.vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN pgvector.subvector(a, skipped + 1, count);

CREATE OR REPLACE FUNCTION ix.scaled(a pgvector.vector, factor float8) RETURNS pgvector.vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN ix.times(a, ix.for_each_bit(factor, ix.dimensions(a)));

CREATE OR REPLACE FUNCTION ix.negative_half_dot(a pgvector.halfvec, b pgvector.halfvec) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN a OPERATOR(pgvector.<#>) b;

CREATE OR REPLACE FUNCTION ix.half_bytes(a pgvector.halfvec) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN substring(pgvector.halfvec_send(a) FROM 5);

CREATE OR REPLACE FUNCTION ix.turned_width(dimensions integer) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN greatest({{ places.rules.least_width }}, dimensions + dimensions % 2);

-- Whether a search that reranks can take its candidates from estimate_near. Asking for every leaf is as `exact`.
CREATE OR REPLACE FUNCTION ix.may_estimate(probes integer, g ix.generations) RETURNS boolean LANGUAGE sql STABLE
RETURN g.vector_probes IS NOT NULL AND g.encodes_in_sql AND (probes >= g.cells) IS NOT TRUE
    AND NOT row_security_active({% if index.coordinates %}{{ "centres_a" | own }}{% else %}ix.source_table(){% endif %});

CREATE OR REPLACE FUNCTION ix.estimates(request ix.request, g ix.generations) RETURNS boolean LANGUAGE sql STABLE
RETURN request.rerank AND request.exact IS NOT TRUE AND request.ids IS NULL AND ix.may_estimate(request.probes, g);
