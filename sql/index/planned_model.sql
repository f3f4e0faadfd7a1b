{# Expressions on the model that a plan holds: see units.sql. `is_planned` says that it is that of generation g. #}
{% set planned %}(ix.planned_x()){% endset %}
{% set is_planned %}ix.fits_plan_x(ARRAY[{{ ("units_" ~ slot) | own }}, {{ ("codes_" ~ slot) | own }}])
            AND g.generation = {{ planned }}.generation AND g.model = {{ planned }}.model{% endset %}
{% macro sums(layer) %}
ix.dot(unnest(ix.planned_layer_x({{ layer }})), (SELECT
    {%- for signal in varargs %} ix.joined({{ signal }},{% endfor %} '[1]'{{ ")" * varargs | length }}))
{%- endmacro %}
