-- Removes what CREATE OR REPLACE cannot renew: policies, and the functions whose types depend on pgvector.
DROP POLICY IF EXISTS readable_rows ON ix.codes_x;
DROP POLICY IF EXISTS readable_rows ON ix.pending_x;
DROP POLICY IF EXISTS readable_rows ON ix.units_x;
DROP FUNCTION IF EXISTS ix.score, ix.hamming, ix.scan_codes_x;
