-- Function bodies call pgvector only through these. They are inlined, and stored parsed, so they cost nothing and
-- follow ALTER EXTENSION vector SET SCHEMA.
CREATE OR REPLACE FUNCTION ix.dimensions(a pgvector.vector) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN pgvector.vector_dims(a);

CREATE OR REPLACE FUNCTION ix.signs(a pgvector.vector) RETURNS varbit
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN pgvector.binary_quantize(a);

CREATE OR REPLACE FUNCTION ix.unit_length(a pgvector.vector) RETURNS pgvector.vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN pgvector.l2_normalize(a);

CREATE OR REPLACE FUNCTION ix.joined(a pgvector.vector, b pgvector.vector) RETURNS pgvector.vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN a OPERATOR(pgvector.||) b;

CREATE OR REPLACE FUNCTION ix.first_values(a pgvector.vector, count integer) RETURNS pgvector.vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN pgvector.subvector(a, 1, count);

CREATE OR REPLACE FUNCTION ix.plus(a pgvector.vector, b pgvector.vector) RETURNS pgvector.vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN a OPERATOR(pgvector.+) b;

CREATE OR REPLACE FUNCTION ix.minus(a pgvector.vector, b pgvector.vector) RETURNS pgvector.vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN a OPERATOR(pgvector.-) b;

CREATE OR REPLACE FUNCTION ix.times(a pgvector.vector, b pgvector.vector) RETURNS pgvector.vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN a OPERATOR(pgvector.*) b;

CREATE OR REPLACE FUNCTION ix.dot(a pgvector.vector, b pgvector.vector) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN pgvector.inner_product(a, b);

-- A vector that is stored out of line, fetched once for several uses.
CREATE OR REPLACE FUNCTION ix.fetched(a pgvector.vector) RETURNS pgvector.vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN pgvector.vector(a, -1, false);
