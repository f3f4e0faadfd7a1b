-- Writing a slot's model and codes, and reading the model back.

-- name: store_layer
-- Layer $1 has the biases $2, and $4 of the weights $3 for each.
INSERT INTO ix.units_x (layer, unit, bias, {{ "weights" if in_sql else "reals" }})
SELECT $1, unit, bias, $3[(unit - 1) * $4 + 1 : unit * $4] FROM unnest($2) WITH ORDINALITY AS units (bias, unit)

-- name: layers
SELECT layer, string_agg(float4send(bias), '' ORDER BY unit),
    string_agg(substring(array_send({{ "weights::real[]" if in_sql else "reals" }}) FROM 21), '' ORDER BY unit)
FROM ix.units_x WHERE layer > 0 GROUP BY layer

-- name: copy_codes
COPY ix.codes_x ({{ columns | join(", ") }}) FROM STDIN (ENCODING 'UTF8')
