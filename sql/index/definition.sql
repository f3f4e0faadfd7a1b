-- The definition is a function, not a row, so that a dump of the schema alone holds it.
CREATE OR REPLACE FUNCTION ix.definition() RETURNS jsonb LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN {{ index.to_json() | literal }}::jsonb;
