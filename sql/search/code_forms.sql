-- The forms in which a caller can give a code.

CREATE OR REPLACE FUNCTION ix.checked_code(code varbit, n_bits integer) RETURNS varbit
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF length(code) <> n_bits THEN
        RAISE string_data_length_mismatch USING MESSAGE = format('expected a code of %s bits, got %s', n_bits, length(code));
    END IF;
    RETURN code;
END
$$;

{% if index.value_kind == "int8" %}
CREATE OR REPLACE FUNCTION ix.number_code(number numeric) RETURNS varbit
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF number <> trunc(number) OR number NOT BETWEEN -9223372036854775808 AND 18446744073709551615 THEN
        RAISE numeric_value_out_of_range USING MESSAGE = format('%s does not fit a code of 64 bits', number);
    END IF;
    RETURN (CASE WHEN number > 9223372036854775807 THEN number - 18446744073709551616 ELSE number END)::int8::bit(64);
END
$$;
{% endif %}

-- Python's bits.as_code follows the same rules.
CREATE OR REPLACE FUNCTION ix.text_code(code text, n_bits integer) RETURNS varbit
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    hex text;
BEGIN
    IF code ~ '^[bB]?[01]*$' AND length(ltrim(code, 'bB')) = n_bits THEN
        RETURN code::varbit;
    ELSIF code ~ E'^[0\\\\]?[xX]' THEN
        hex := substring(code FROM strpos(lower(code), 'x') + 1);
    {% if index.value_kind == "int8" %}
    -- Below 10, hex and decimal agree.
    ELSIF code ~ '^[0-9]{16}$' AND code !~ '^0{15}' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('the code %s could be hex or decimal', code),
            HINT = format('Write 0x%1$s for hex, or +%1$s for decimal. A parameter can be cast to numeric.', code);
    ELSIF code ~ '^[[:space:]]*[+-]?[0-9]+[[:space:]]*$' THEN
        RETURN ix.number_code(code::numeric);
    {% endif %}
    {% if not index.learned %}
    ELSIF 4 * length(code) = n_bits THEN
        hex := code;
    {% endif %}
    ELSIF length(code) = n_bits THEN
        RAISE invalid_text_representation USING MESSAGE = format('a code string holds only 0 and 1, got %L', left(code, 80));
    ELSE
        RAISE string_data_length_mismatch USING
            MESSAGE = format('expected a code of %s bits, got %s characters', n_bits, length(code));
    END IF;
    RETURN ix.checked_code(('x' || hex)::varbit, n_bits);
END
$$;
