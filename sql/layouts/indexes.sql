{% set scanned %}id, code{% for copy in index.included_copies %}, {{ copy.name }}{% endfor %}{% endset %}
{% if places.for_vectors %}
-- These rows are too wide to keep twice. A build sorts the table by this index instead, which is almost as quick to read.
CREATE INDEX codes_x_by_cell ON ix.codes_x (cell);
ALTER TABLE ix.codes_x CLUSTER ON codes_x_by_cell;
{% else %}
-- Ready codes may be arranged in cells or by parts, so each of their indexes holds only the rows that use it.
CREATE INDEX codes_x_by_cell ON ix.codes_x (cell, ring) INCLUDE ({{ scanned }}){{ " WHERE cell IS NOT NULL" if places.parts }};
{% endif %}
{% if index.scope_copy %}
CREATE INDEX codes_x_by_scope ON ix.codes_x (copy_1, cell) INCLUDE ({{ scanned }}) WHERE copy_1 IS NOT NULL;
{% endif %}
CREATE INDEX codes_x_strays ON ix.codes_x (ring) INCLUDE (id, code) WHERE ring < 0;
{% for part in places.parts %}
CREATE INDEX codes_x_by_{{ part }} ON ix.codes_x ({{ part }}{{ ", parities" if loop.first }}){{ " INCLUDE (id, code)" if part in places.covering }} WHERE {{ part }} IS NOT NULL;
{% endfor %}
