{# The start of a function whose caller has encoded the query for `generation`. #}
    IF generation <> g.generation OR g.slot IS NULL AND code IS NOT NULL THEN
        -- An error would abort the caller's transaction.
        IF quiet AND generation <> g.generation THEN
            RETURN{{ nothing | default("") }};
        END IF;
        PERFORM ix.require_codes(g);
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the query was encoded for generation %s, but %s is current', generation, g.generation),
            HINT = 'Load the index''s model again, and encode the query with it.';
    END IF;
