-- Function bodies name pgvector's type by this domain, which follows ALTER EXTENSION vector SET SCHEMA.
CREATE DOMAIN ix.floats AS pgvector.vector;

ALTER TABLE ix.units_a ADD weights ix.floats, ALTER weights SET STORAGE EXTERNAL;
ALTER TABLE ix.units_b ADD weights ix.floats, ALTER weights SET STORAGE EXTERNAL;
-- No rebuild could bring a space's weights back, so `reals` keeps them in case pgvector is dropped.
ALTER TABLE ix.space_units ADD weights ix.floats GENERATED ALWAYS AS (reals::ix.floats) STORED, ALTER weights SET STORAGE EXTERNAL;
{% if places.for_vectors %}

CREATE DOMAIN ix.halves AS pgvector.halfvec;

ALTER TABLE ix.centres_a ADD midpoint ix.halves;
ALTER TABLE ix.centres_b ADD midpoint ix.halves;
{% endif %}
