-- The inner call refuses the codes of an older snapshot's generation, which the cast would pad or cut.
{% if n_bits %}
CREATE VIEW ix.codes AS
SELECT c.id, pg_catalog."bit"(c.code, {{ n_bits }}, false)::bit({{ n_bits }}) AS code FROM ix.current_codes() AS c;
{% else %}
CREATE VIEW ix.codes AS SELECT c.id, c.code FROM ix.current_codes() AS c;
{% endif %}
COMMENT ON VIEW ix.codes IS 'The code of each row that a search can find.';
