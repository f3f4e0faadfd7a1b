-- pgvector counts differing bits without building the XOR first.
CREATE OR REPLACE FUNCTION ix.hamming(a varbit, b varbit) RETURNS {{ bit_count }} LANGUAGE sql IMMUTABLE PARALLEL SAFE
{% if pgvector %}
RETURN pgvector.hamming_distance(a, b);
{% else %}
RETURN bit_count(a # b);
{% endif %}
{% if pgvector and not index.learned %}

-- Dropping pgvector takes that function with it. Calls then resolve to this one, so ready codes can still be searched.
-- score and ranked have quoted bodies, so as to outlive it too.
CREATE OR REPLACE FUNCTION ix.hamming(a bit, b bit) RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN bit_count(a # b);
{% endif %}

-- Twice a row's weighted distance, less the sum of the weights. Flipping the query's bits under a plane w of its
-- weights changes a code's Hamming distance by |w| - 2 * (differing bits under w). So four plain distances give the
-- weighted one, with no AND for each row.
CREATE OR REPLACE FUNCTION ix.score(stored varbit, code varbit, flipped_1 varbit, flipped_2 varbit, flipped_4 varbit)
RETURNS {{ bit_count }} LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT 7 * ix.hamming(stored, code) - ix.hamming(stored, flipped_1)
        - 2 * ix.hamming(stored, flipped_2) - 4 * ix.hamming(stored, flipped_4)
$$;

-- By what factor a search that wanted `wanted` rows, and got `got`, should look further.
CREATE OR REPLACE FUNCTION ix.widening(wanted bigint, got integer) RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN greatest(2, least(10, 2 * wanted / (got + 1)));
