    -- Centre and rotate `vector`, as Python's Frame does. Its direction and its length are kept apart, so that nothing overflows.
    {% if index.metric == "cosine" %}
    direction := ix.minus(ix.unit_length(vector), ix.stretch(frame, 0, g.dimensions));
    {% elif index.metric == "ip" and is_query %}
    direction := vector;
    {% else %}
    direction := CASE WHEN ix.length_of(vector) < {{ rules.max_centred }} THEN ix.minus(vector, ix.stretch(frame, 0, g.dimensions)) ELSE vector END;
    {% endif %}
    length := {% if index.metric == "ip" and is_query %}1{% else %}least(ix.length_of(direction) / g.spread, {{ rules.max_length }}){% endif %};
    IF g.dimensions < 2 * half THEN
        direction := ix.joined(direction, ix.for_each_bit(0, 2 * half - g.dimensions));
    END IF;
    direction := ix.times(ix.unit_length(direction), ix.stretch(frame, g.dimensions, 2 * half));
    front := ix.stretch(direction, 0, half);
    back := ix.stretch(direction, half, half);
    FOR turn IN 0 .. {{ rules.rounds - 1 }} LOOP
        direction := ix.minus(front, back);
        front := ix.plus(front, back);
        back := ix.stretch(ix.joined(direction, direction), 1 << turn, half);
    END LOOP;
    direction := ix.unit_length(ix.joined(front, back));
    halves := direction;

    -- The nearest `beam` nodes of each level, down to the parents of the leaves.
    FOR level IN 2 .. g.levels LOOP
        parents := ARRAY(
            SELECT c.cell FROM ix.centres_x AS c WHERE c.parent = ANY (parents) ORDER BY {{ remoteness }} LIMIT beam);
    END LOOP;
