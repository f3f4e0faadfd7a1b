{# The labels in a field of a JSON column, as text[]. The field is one label, or an array of them. #}
{% macro field_labels(column) -%}
ARRAY(SELECT DISTINCT jsonb_path_query({{ column }}::jsonb #> ARRAY[{{ index.label_path | map("literal") | join(", ") }}],
            'lax $[*] ? (@.type() == "string" || @.type() == "number" || @.type() == "boolean")') #>> '{}')
{%- endmacro %}
