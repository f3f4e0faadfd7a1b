    -- The nearest `beam` nodes of each level, down to the parents of the leaves.
    FOR level IN 2 .. g.levels LOOP
        parents := ARRAY(SELECT ix.cell_of(best.ranked) FROM (
            SELECT ix.ranked(c.centre, code, c.cell) FROM {{ nodes }} AS c WHERE c.parent = ANY (parents)
            ORDER BY 1 LIMIT beam) AS best (ranked));
    END LOOP;
