{# The types that a vector `query` may have. An untyped parameter resolves to text. pgvector's own casts would make the
   other arrays ambiguous. #}
{% set types = ["text", "real[]", "float8[]", "numeric[]", "integer[]"] + ([pgvector ~ ".vector", pgvector ~ ".halfvec"] if pgvector else []) %}
{% macro reals(type) %}
{% if type == "text" %}ix.parsed_reals(query){% elif type in ("float8[]", "numeric[]") %}ix.as_reals(query::float8[]){% else %}query::real[]{% endif %}
{%- endmacro %}
