    frame ix.floats := coalesce(
        CASE WHEN g.generation = (ix.planned_x()).generation AND g.spread = (ix.planned_x()).spread
            THEN ix.planned_frame_x({{ ("centres_" ~ slot) | own }}) END,
        ix.frame_x(true));
    half integer := ix.turned_width(g.dimensions) / 2;
    direction ix.floats;
    length float8;
    front ix.floats;
    back ix.floats;
    halves ix.halves;
    parents integer[] := '{-1}';
