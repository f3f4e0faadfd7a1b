-- The dvcsh_pg index {{ schema }}. It starts untrained, and scans the table until "dvcsh index rebuild" has run.
{% if if_not_exists %}
DO $index$
BEGIN
IF to_regproc({{ (name | quoted ~ ".checked_code") | literal }}) IS NULL THEN EXECUTE $statements$

{{ statements }}$statements$;
END IF;
END
$index$;
{% else %}

{{ statements | trim }}
{% endif %}
