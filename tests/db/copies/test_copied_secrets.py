"""A role learns nothing through a copied column that the table would not tell it."""

import psycopg
import pytest
from copied_table import TABLE, found, matching, priced

import dvcsh_pg as dv

pytestmark = pytest.mark.partly_long(runs=1)
SECRET = 777_123
RELATIONS = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'ix'::regnamespace AND relkind IN ('r', 'v')"
# It is so cheap that the planner calls it as early as it can.
SPY = """
CREATE FUNCTION pg_temp.spy(anyelement) RETURNS boolean LANGUAGE plpgsql COST 0.0001 AS $$
BEGIN RAISE WARNING '%', $1; RETURN true; END $$"""


@pytest.fixture
def reader(db, make_role):
    """The name and the DSN of a role that may search, and read the whole table."""
    items = priced(db, create=f"{TABLE[:-1]}, stock int DEFAULT 1)")
    db.execute(f"UPDATE items SET price = {SECRET}, tenant = 'hush' WHERE tenant = 't2'")
    name, dsn = make_role()
    items.index(scope="tenant", include=["price", "stock"]).grant(name)
    db.execute(f"GRANT SELECT ON items TO {name}; ANALYZE ix.codes_a")
    return name, dsn


def learned(db, dsn):
    """All that the role can get out of the index's tables and views, and their statistics."""
    queries = ["SELECT s::text FROM pg_stats AS s WHERE schemaname = 'ix' AND starts_with(attname, 'copy')"]
    for (relation,) in db.execute(RELATIONS):
        for column in ("c", "c.copy_1", "c.copy_2"):
            queries.append(f"SELECT {column}::text FROM {relation} AS c")
            queries.append(f"SELECT '' FROM {relation} AS c WHERE pg_temp.spy({column})")
    texts = []
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(SPY)
        connection.add_notice_handler(lambda notice: texts.append(notice.message_primary))
        for query in queries:
            try:
                texts += [text or "" for (text,) in connection.execute(query)]
            except psycopg.Error as error:
                texts.append(str(error))
    text = "\n".join(texts)
    return {secret for secret in (SECRET, "hush") if str(secret) in text}


@pytest.mark.parametrize(("withheld", "secret", "other"), [("price", SECRET, "tenant"), ("tenant", "hush", "price")])
def test_a_column_privilege_that_is_revoked_later(db, reader, withheld, secret, other):
    name, dsn = reader
    assert learned(db, dsn) == {SECRET, "hush"}
    with dv.connect(dsn) as theirs:
        index, value = theirs.index("ix"), {"price": SECRET, "tenant": "hush"}
        for _ in range(7):  # until every plan is kept
            assert found(index, value) == found(index, {withheld: secret}, 20) == matching(db, "tenant = 'hush'")
        db.execute(f"REVOKE SELECT ON items FROM {name}; GRANT SELECT (id, v, stock, {other}) ON items TO {name}")
        either = {"$or": [{withheld: secret}, {"stock": 0}]}
        for where in (value, {withheld: secret}, either, {withheld: {"is_null": True}}, {"$not": either}):
            with pytest.raises(dv.Error, match="permission denied for table items"):
                found(index, where, 20)
        assert found(index, {other: value[other], "stock": 1}) == matching(db, "tenant = 'hush'")
        assert len(found(index, None)) == 60
    assert secret not in learned(db, dsn)


def test_row_level_security_that_is_switched_on_later(db, reader):
    with dv.connect(reader[1]) as theirs:
        index = theirs.index("ix")
        assert found(index, {"tenant": "hush"})
        db.execute("ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON items USING (price < 8)")
        assert found(index, {"tenant": "hush"}) == found(index, {"price": SECRET}) == []
        assert found(index, {"$not": {"price": {"lt": 8}}}) == found(index, {"tenant": {"like": "hu%"}}) == []
        assert found(index, {"tenant": "t1", "price": {"gt": 2}}) == matching(
            db, "tenant = 't1' AND price IN (3, 4, 5, 6, 7)"
        )
        assert len(found(index, {"tenant": "t1"}, 9)) == 9
    assert learned(db, reader[1]) == set()


def test_the_copies_of_an_earlier_row_with_the_same_key(db, reader):
    db.execute("ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON items USING (price < 8)")
    db.execute("UPDATE items SET v = v[2:] || v[1], price = 1, tenant = 't0' WHERE id = 2")
    assert learned(db, reader[1]) == set()


def test_a_grant_on_our_tables_is_reported_and_undone(db, reader):
    name, dsn = reader
    db.execute(f"REVOKE SELECT ON items FROM {name}; GRANT SELECT (id, v) ON items TO {name}")
    db.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA ix TO {name}; GRANT SELECT (copy_1) ON ix.codes_a TO {name}")
    assert any(name in line and "db.upgrade()" in line for line in db.index("ix").status().advice)
    db.upgrade()
    assert learned(db, dsn) == set()
    db.index("ix").revoke(name)
    assert db.execute("SELECT has_any_column_privilege($1, 'ix.codes_a', 'SELECT')", name) == [(False,)]


@pytest.mark.parametrize("left", ["tenant", "id, tenant, price"])
def test_no_key_or_code_without_the_right_to_the_key_and_the_vector(db, reader, session, left):
    name, dsn = reader
    theirs = session(to=dsn)
    assert theirs.execute("SELECT count(*) FROM ix.copies_a", prepare=True).fetchone() == (60,)
    db.execute(f"REVOKE SELECT ON items FROM {name}; GRANT SELECT ({left}) ON items TO {name}")
    for view in ("copies_a", "guarded_copies_a"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="table items"):
            theirs.execute(f"SELECT count(*) FROM ix.{view}", prepare=True)


@pytest.mark.parametrize(("column", "kind"), [("id", "int"), ("code", "varbit")])
def test_the_planner_shows_no_hidden_key_or_code(db, reader, session, column, kind):
    db.execute("ALTER TABLE items ENABLE ROW LEVEL SECURITY")
    theirs, seen = session(to=reader[1]), []
    theirs.add_notice_handler(lambda notice: seen.append(notice.message_primary))
    theirs.execute(f"""
        CREATE FUNCTION pg_temp.spy({kind}, {kind}) RETURNS boolean LANGUAGE plpgsql AS $$
        BEGIN RAISE WARNING '%', $1; RETURN true; END $$;
        CREATE OPERATOR pg_temp.<<< (
            FUNCTION = pg_temp.spy, LEFTARG = {kind}, RIGHTARG = {kind}, RESTRICT = scalarltsel)
    """)
    for relation in ("codes_a", "copies_a", "guarded_copies_a"):
        theirs.execute(f"SELECT FROM ix.{relation} WHERE {column} OPERATOR(pg_temp.<<<) '1'")
    assert seen == []


def test_only_a_role_that_may_read_a_value_can_tell_that_it_is_too_long(db, reader, session):
    name, theirs = reader[0], session(to=reader[1])

    def told():
        query = "SELECT ix.first_long_a(), l.first_long FROM ix.long_copies_a AS l"
        return set(theirs.execute(query, prepare=True).fetchone())

    db.execute("UPDATE items SET tenant = repeat('a', 5000) WHERE id = 9")
    db.index("ix").sync()
    assert told() == {1}
    db.execute("ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON items USING (price < 8)")
    assert told() == {None}
    db.execute("UPDATE items SET price = 1 WHERE id = 9")
    assert told() == {1} and found(dv.connect(theirs).index("ix"), {"tenant": "a" * 5000}) == [9]
    db.execute(f"REVOKE SELECT ON items FROM {name}; GRANT SELECT (id, v) ON items TO {name}")
    before = told()
    db.execute("DELETE FROM items WHERE id = 9")
    assert told() == before
