-- Removes what CREATE OR REPLACE cannot renew: policies, and the functions whose types depend on pgvector.
{% include "queries/schema.sql#drop_policies" %}
DROP FUNCTION IF EXISTS ix.score, ix.ranked, ix.hamming(varbit, varbit), ix.hamming(bit, bit), ix.scan_codes_x;
{% if index.learned %}
{% include "predict/queries.sql#drop_retyped" %}
{% endif %}
