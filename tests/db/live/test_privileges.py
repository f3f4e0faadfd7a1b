"""A role sees nothing of rows that it cannot read."""

import psycopg
import pytest
from live_table import VECTOR, check, model, vector

import dvcsh_pg as dv

GRANTEES = """
SELECT DISTINCT a.grantee::regrole::text, a.privilege_type FROM (
    SELECT coalesce(proacl, acldefault('f', proowner)) FROM pg_proc WHERE pronamespace = 'ix'::regnamespace
    UNION ALL SELECT relacl FROM pg_class WHERE relnamespace = 'ix'::regnamespace
    UNION ALL SELECT nspacl FROM pg_namespace WHERE nspname = 'ix'
) AS o (acl), aclexplode(o.acl) AS a WHERE a.grantee <> current_user::regrole"""
SECURE = """
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
CREATE FUNCTION setting() RETURNS text LANGUAGE sql STABLE AS $$SELECT current_setting('app.tenant')$$;
CREATE FUNCTION tenant() RETURNS text LANGUAGE plpgsql STABLE AS 'BEGIN RETURN setting(); END';
CREATE POLICY own ON items USING (tenant = tenant())"""


def readable_keys(connection):
    """The keys in every table and view of the index that the role can read."""
    keys = set()
    for (name,) in connection.execute(
        "SELECT c.oid::regclass FROM pg_class AS c JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attname = 'id' "
        "WHERE c.relnamespace = 'ix'::regnamespace AND c.relkind IN ('r', 'v') AND has_table_privilege(c.oid, 'SELECT')"
    ).fetchall():
        keys |= {key for (key,) in connection.execute(f"SELECT id FROM {name}")}
    return keys


@pytest.fixture
def tenant(db, index, make_role, session):
    """A session that may search and write the rows of tenant t0, under a policy that came after the index."""
    name, dsn = make_role()
    db.execute(f"GRANT ALL ON items TO {name}")
    index.grant(name)
    connection = session(to=dsn)
    connection.execute("SET app.tenant = 't0'")
    assert len(dv.connect(connection).index("ix").search(vector(1), 100)) == 60
    db.execute(SECURE)
    return connection


@pytest.mark.partly_long(runs=1)
def test_grant_gives_search_alone_whatever_the_default_privileges(db, items, make_role, session):
    (app, dsn), (other, _) = make_role(), make_role()
    for kind in ("TABLES", "FUNCTIONS", "SEQUENCES", "SCHEMAS", "TYPES"):
        db.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO PUBLIC, {other}")
    index = items.index()
    assert db.execute(GRANTEES) == []
    theirs = dv.connect(session(to=dsn))
    with pytest.raises(dv.Error, match="can grant"):
        theirs.index("ix")
    index.grant(app)
    index.rebuild(model=model(1, n_bits=32))
    assert sorted(db.execute(GRANTEES)) == [(app, "EXECUTE"), (app, "SELECT"), (app, "USAGE")]

    searcher = theirs.index("ix")
    with pytest.raises(dv.Error, match="permission denied for table items"):
        searcher.search(vector(1))
    for relation in ("codes", "codes_b", "pending_b"):
        with pytest.raises(dv.Error, match="permission denied for table items"):
            theirs.execute(f"SELECT id FROM ix.{relation}")
    db.execute(f"GRANT SELECT ON items TO {app}")
    assert searcher.search(vector(1)) == index.search(vector(1))
    for upkeep in (searcher.sync, searcher.status, searcher.verify, searcher.rebuild, searcher.drop):
        with pytest.raises(dv.Error, match="Only its owner"):
            upkeep()
    index.revoke(app)
    assert db.execute(GRANTEES) == []
    definers = db.execute("SELECT proconfig FROM pg_proc WHERE prosecdef AND pronamespace = 'ix'::regnamespace")
    assert definers and all("search_path=pg_catalog, pg_temp" in settings for (settings,) in definers)


def test_a_tenant_gets_k_rows_and_only_its_own(db, items, index, tenant):
    own = set(range(3, 61, 3))
    theirs = dv.connect(tenant).index("ix")
    items.insert(61, 62)
    db.execute("DELETE FROM items WHERE id = 2")
    assert theirs.search(vector(1), 15, exact=True) == index.search(vector(1), 15, exact=True, ids=own)
    for hits in (theirs.search(vector(1), 15), theirs.neighbors(3, 15), theirs.knn("0" * 24, 15)):
        assert len(hits) == 15 and {hit.id for hit in hits} <= own
    assert {key for pair in theirs.duplicates(24) for key in pair[:2]} == own
    assert readable_keys(tenant) == own
    for call in ("unnest(ix.closest_a(0::bit(24), 99, 24, ix.current_generation()))", "ix.live_codes_a()"):
        assert {key for (key,) in tenant.execute(f"SELECT id FROM {call}")} == own
    with pytest.raises(dv.Error, match="no row with key 1"):
        theirs.neighbors(1)
    assert not tenant.execute("SELECT 1 FROM pg_stats WHERE schemaname = 'ix' AND attname = 'id'").fetchall()


@pytest.mark.no_pgvector
def test_a_reused_key_does_not_show_the_earlier_code(db, index, tenant):
    db.execute("DELETE FROM items WHERE id = 1")
    tenant.execute(f"INSERT INTO items VALUES (1, {VECTOR}, 't0')")
    assert not tenant.execute("SELECT 1 FROM ix.codes_a WHERE id = 1").fetchall()


@pytest.mark.partly_long(runs=1)
def test_forced_security_fails_no_write_and_binds_the_owner(db, index, tenant, session):
    db.execute("ALTER TABLE items FORCE ROW LEVEL SECURITY")
    tenant.execute(f"INSERT INTO items VALUES (99, {VECTOR}, 't0'); UPDATE items SET v = {VECTOR}, id = -id")
    tenant.execute("DELETE FROM items WHERE id = -3")
    owner = session()
    owner.execute("SET app.tenant = 't1'")
    assert {hit.id % 3 for hit in dv.connect(owner).index("ix").search(vector(1), 100)} == {1}
    with pytest.raises(psycopg.Error, match=r"app\.tenant"):
        session().execute("SELECT * FROM ix.codes")
    db.execute("ALTER TABLE items NO FORCE ROW LEVEL SECURITY")
    check(db, index)


@pytest.mark.no_pgvector
def test_forced_security_needs_a_policy_that_shows_all(db, items, index):
    items.insert(61, 70)
    db.execute("ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    db.execute("CREATE POLICY some_rows ON items USING (tenant = 't0')")
    for upkeep in (index.sync, index.verify, index.rebuild, lambda: items.index("other")):
        with pytest.raises(dv.Error, match="BYPASSRLS"):
            upkeep()
    status = index.status()
    assert (status.rows, status.pending, status.missing) == (60, 10, None)
    db.execute("CREATE POLICY all_rows ON items FOR SELECT TO CURRENT_USER USING (true)")
    db.execute("CREATE POLICY fewer ON items AS RESTRICTIVE USING (id > 5)")
    with pytest.raises(dv.Error, match="BYPASSRLS"):
        index.sync()
    db.execute("DROP POLICY fewer ON items")
    check(db, index)
    index.rebuild()
    check(db, index)


@pytest.mark.no_pgvector
def test_a_model_that_keeps_rows_is_never_shared(db, items, index, make_role):
    name, _ = make_role()
    index.grant(name)
    with pytest.raises(dv.InputError, match="keeps training rows"):
        items.index("anchors", model="sdh", labels="tenant", n_bits=8).grant(name)
    with pytest.raises(dv.InputError, match="keeps training rows"):
        index.rebuild(model=db.index("anchors").model)
