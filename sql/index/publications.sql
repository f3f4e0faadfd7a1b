-- A publication can take in new tables by itself, and a subscriber that lacks one of them stops for good.
DO $$
DECLARE
    publication name := (SELECT min(p.pubname::text) FROM pg_catalog.pg_publication AS p WHERE p.puballtables);
BEGIN
    IF publication IS NULL AND to_regclass('pg_catalog.pg_publication_namespace') IS NOT NULL THEN
        SELECT p.pubname INTO publication
        FROM pg_catalog.pg_publication AS p
        JOIN pg_catalog.pg_publication_namespace AS member ON member.pnpubid = p.oid
        JOIN pg_catalog.pg_namespace AS n ON n.oid = member.pnnspid
        WHERE n.nspname = {{ name | literal }};
    END IF;
    IF publication IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('publication %I would send the tables of index %I to subscribers that lack them, '
                'and they would stop', publication, {{ name | literal }}),
            HINT = 'Publish your tables by name instead. Or give each subscriber the index first, with the DDL of '
                '"dvcsh index sql", and then pass subscribers_ready=True (--subscribers-ready). '
                'Afterwards run ALTER SUBSCRIPTION ... REFRESH PUBLICATION on each. '
                'For an upgrade, pass it here first, and then upgrade each subscriber, which waits until then.';
    END IF;
END
$$;
