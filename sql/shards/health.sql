-- The coordinator's version of index/health.sql. It has no codes to go wrong, and each shard checks its own.
CREATE OR REPLACE VIEW ix.intact AS
SELECT g AS current, false AS settled FROM ix.generations AS g WHERE g.state = 'current';

CREATE OR REPLACE FUNCTION ix.fault(g ix.generations) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN NULL::text;
