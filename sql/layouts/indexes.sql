-- A ring is a code's distance from the centre of its cell. Ready codes may be arranged by parts instead, so each of
-- their indexes holds only the rows that use it.
CREATE INDEX codes_x_by_cell ON ix.codes_x (cell, ring) INCLUDE (id, code){{ " WHERE cell IS NOT NULL" if places.parts }};
{% for part in places.parts %}
CREATE INDEX codes_x_by_{{ part }} ON ix.codes_x ({{ part }}){{ " INCLUDE (id, code)" if part in places.covering }} WHERE {{ part }} IS NOT NULL;
{% endfor %}
