{# knn and within, for a query given as bits, as text or in the type of the user's own column. #}
{% import "macros.sql" as m with context %}
{% import "index/api_macros.sql" as api with context %}
{% import "index/shortcut.sql" as shortcut with context %}
{% set own_type = {"int8": ["numeric"], "bytea": ["bytea"]}.get(ix.value_kind, []) %}

{% if ix.value_kind == "int8" %}
CREATE OR REPLACE FUNCTION {{ s }}.number_code(number numeric) RETURNS varbit
LANGUAGE plpgsql IMMUTABLE STRICT AS {% filter body %}
BEGIN
    IF number <> trunc(number) OR number NOT BETWEEN -9223372036854775808 AND 18446744073709551615 THEN
        RAISE numeric_value_out_of_range USING MESSAGE = format('%s does not fit a code of 64 bits', number);
    END IF;
    RETURN (CASE WHEN number > 9223372036854775807 THEN number - 18446744073709551616 ELSE number END)::int8::bit(64);
END
{% endfilter %};
{% endif %}

-- dvcsh_pg/db/search/code_text.py follows the same rules.
CREATE OR REPLACE FUNCTION {{ s }}.text_code(code text, n_bits integer) RETURNS varbit
LANGUAGE plpgsql IMMUTABLE STRICT AS {% filter body %}
DECLARE
    hex text;
BEGIN
    IF code ~ '^[bB]?[01]*$' AND length(ltrim(code, 'bB')) = n_bits THEN
        RETURN code::varbit;
    ELSIF code ~ E'^[0\\\\]?[xX]' THEN
        hex := substring(code FROM strpos(lower(code), 'x') + 1);
    {% if ix.value_kind == "int8" %}
    -- Below 10, hex and decimal agree.
    ELSIF code ~ '^[0-9]{16}$' AND code !~ '^0{15}' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('the code %s could be hex or decimal', code),
            HINT = format('Write 0x%1$s for hex, or +%1$s for decimal. A parameter can be cast to numeric.', code);
    ELSIF code ~ '^[[:space:]]*[+-]?[0-9]+[[:space:]]*$' THEN
        RETURN {{ s }}.number_code(code::numeric);
    {% endif %}
    {% if not ix.learned %}
    ELSIF 4 * length(code) = n_bits THEN
        hex := code;
    {% endif %}
    ELSIF length(code) = n_bits THEN
        RAISE invalid_text_representation USING MESSAGE = format('a code string holds only 0 and 1, got %L', left(code, 80));
    ELSE
        RAISE string_data_length_mismatch USING
            MESSAGE = format('expected a code of %s bits, got %s characters', n_bits, length(code));
    END IF;
    RETURN {{ s }}.checked_code(('x' || hex)::varbit, n_bits);
END
{% endfilter %};

{% for type in ["varbit", "text"] + own_type %}
{% set bits %}
    {% if type == "varbit" %}
    code
    {% elif type == "numeric" %}
    {{ s }}.number_code(code)
    {% elif type == "bytea" %}
    {{ m.own_code("code") }}
    {% elif shortcut.newest %}
    -- The usual text needs no look-up of the width.
    CASE WHEN length(code) = {{ shortcut.newest.n_bits }} AND ltrim(code, '01') = '' THEN code::varbit
    ELSE {{ s }}.text_code(code, ({{ s }}.current_generation()).n_bits) END
    {% else %}
    {{ s }}.text_code(code, ({{ s }}.current_generation()).n_bits)
    {% endif %}
{% endset %}

CREATE OR REPLACE FUNCTION {{ s }}.knn(code {{ type }}, k integer DEFAULT 10, {{ api.narrowing() }}, {{ api.paging() }})
RETURNS {{ api.hits("integer") }} {{ m.cached_plans() }} AS {% filter body %}
DECLARE
    query varbit := {{ bits }};
    tuning {{ s }}.generations;
BEGIN
{{ shortcut.exact("query", "k BETWEEN 1 AND %s" % MAX_K, "k", "NULL") }}
    tuning := {{ s }}.current_generation();
{{ api.return_answer("integer", "query") }}
END
{% endfilter %};

CREATE OR REPLACE FUNCTION {{ s }}.within(
    code {{ type }}, radius integer, k integer DEFAULT NULL, {{ api.narrowing() }}, {{ api.paging() }}
) RETURNS {{ api.hits("integer") }} {{ m.cached_plans() }} AS {% filter body %}
DECLARE
    query varbit := {{ bits }};
    tuning {{ s }}.generations;
BEGIN
{{ shortcut.exact("query", "k IS NULL AND radius >= 0", 10 ** 12, "radius") }}
    IF radius IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'radius must not be NULL';
    END IF;
    tuning := {{ s }}.current_generation();
{{ api.return_answer("integer", "query", radius="radius") }}
END
{% endfilter %};
{% endfor %}
