    -- For a few rows, this loop is quicker than a query.
    FOREACH hit IN ARRAY hits LOOP
        id := hit.id;
        distance := hit.distance;
        RETURN NEXT;
    END LOOP;
