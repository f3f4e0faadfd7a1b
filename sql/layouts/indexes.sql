-- Ready codes may be arranged in cells or by parts, so each of their indexes holds only the rows that use it.
CREATE INDEX codes_x_by_cell ON ix.codes_x (cell, ring) INCLUDE (id, code){{ " WHERE cell IS NOT NULL" if places.parts }};
CREATE INDEX codes_x_strays ON ix.codes_x (ring) INCLUDE (id, code) WHERE ring < 0;
{% for part in places.parts %}
CREATE INDEX codes_x_by_{{ part }} ON ix.codes_x ({{ part }}){{ " INCLUDE (id, code)" if part in places.covering }} WHERE {{ part }} IS NOT NULL;
{% endfor %}
