import asyncio
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata, produce_migrations, render_python_code
from alembic.migration import MigrationContext
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

import dvcsh_pg as dv
from dvcsh_pg.sqlalchemy import Code, SearchIndex, alembic_options

pytestmark = pytest.mark.usefixtures("token_training")
X = np.random.default_rng(0).normal(size=(300, 12)).astype(np.float32)
DRIVERS = ["psycopg", "psycopg_async", "asyncpg"]


class Base(DeclarativeBase):
    pass


class Item(Base):
    __tablename__ = "items"
    id: Mapped[int] = mapped_column(sa.BigInteger, primary_key=True)
    store: Mapped[int] = mapped_column("shop")


class File(Base):
    __tablename__ = "files"
    owner: Mapped[uuid.UUID] = mapped_column(primary_key=True)
    path: Mapped[str] = mapped_column(primary_key=True)
    phash: Mapped[str | None] = mapped_column(Code(12))


def model(n_bits=16, seed=0):
    return dv.METHODS["lsh"](n_bits=n_bits, random_state=seed).fit(X)


def url(driver, dsn):
    options = conninfo_to_dict(dsn)
    return sa.URL.create(
        f"postgresql+{driver}",
        options["user"],
        options["password"],
        database=options["dbname"],
        query={name: options[name] for name in ("host", "port") if name in options},
    )


def in_session(driver, dsn, work):
    """Call `work(session)`; the asyncio drivers run it as AsyncSession runs everything."""
    if driver == "psycopg":
        with Session(sa.create_engine(url(driver, dsn), poolclass=sa.NullPool)) as session:
            return work(session)

    async def main():
        async with AsyncSession(create_async_engine(url(driver, dsn), poolclass=sa.NullPool)) as session:
            return await session.run_sync(work)

    return asyncio.run(main())


def pairs(session, hits, **values):
    return [tuple(row) for row in session.execute(sa.select(hits.c.id, hits.c.distance).order_by(hits.c.rank), values)]


@pytest.fixture
def index(db):
    db.ingest("items", X, columns={"shop": np.arange(len(X)) % 50})
    return db.create_index("items %s :x {}", table="items", vector="embedding", model=model())


@pytest.mark.partly_long(runs=1)
def test_searches_give_what_the_client_gives_under_every_driver(db, index):
    items = SearchIndex(index.name, Item)
    code = index.model.transform(X[:1])[0]

    def work(session):
        for row in (0, 1):  # the second round meets the compiled cache
            for options in (
                {},
                {"rerank": False, "probes": 2},
                {"exact": True, "candidates": 40},
                {"where": {"shop": row}},
                {"after": index.search(X[row], 5)[-1]},
            ):
                assert pairs(session, items.search(X[row], 5, **options)) == index.search(X[row], 5, **options)
            assert pairs(session, items.neighbors(np.int64(row), 4)) == index.neighbors(row, 4)
            assert pairs(session, items.knn(code, 7 + row)) == index.knn(code, 7 + row)
            assert pairs(session, items.within(code.tobytes(), 2 + row)) == index.within(code, 2 + row)
            prepared = items.search(sa.bindparam("q"), sa.bindparam("k"))
            assert pairs(session, prepared, q=X[row], k=3) == index.search(X[row], 3)
            assert pairs(session, items.knn(sa.bindparam("c")), c=code) == index.knn(code)
        assert pairs(session, items.search(None)) == []

    for driver in DRIVERS:
        in_session(driver, db.dsn, work)


@pytest.mark.no_pgvector
def test_a_condition_narrows_before_the_limit_and_hits_join_to_models(db, index):
    items = SearchIndex(index.name, Item)

    def work(session):
        for shop, k in ((7, 4), (8, 10), (99, 10)):
            expected = index.search(X[0], k, where={"shop": shop})
            assert len(expected) == min(k, 6 * (shop < 50))
            for where in (Item.store == shop, sa.select(Item.id).where(Item.store == shop)):
                hits = items.search(X[0], k, where=where)
                found = session.execute(
                    sa.select(Item, hits.c.distance).join(hits, hits.c.id == Item.id).order_by(hits.c.rank)
                )
                assert [(item.id, distance) for item, distance in found] == expected
        assert {key for key, _ in pairs(session, items.neighbors(1, where=Item.id.in_([1, 2, 3])))} == {2, 3}

    for driver in DRIVERS:
        in_session(driver, db.dsn, work)


@pytest.mark.no_pgvector
@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.partly_long(runs=1)
def test_a_statement_outlives_rebuilds_and_keeps_its_transaction(db, index, driver):
    items = SearchIndex(index.name, Item)
    hits = items.search(X[0], 5, rerank=False)
    db.execute("CREATE TABLE notes (note integer)")

    def work(session):
        def after_rebuild(n_bits, seed):
            session.commit()
            with ThreadPoolExecutor() as elsewhere:  # NumPy can crash on large arrays in SQLAlchemy's greenlet
                elsewhere.submit(lambda: index.rebuild(model=model(n_bits, seed))).result()
            return index.search(X[0], 5, rerank=False)

        assert pairs(session, hits) == index.search(X[0], 5, rerank=False)
        assert after_rebuild(16, 1) == pairs(session, hits)
        expected = after_rebuild(24, 2)
        session.execute(sa.text("INSERT INTO notes VALUES (1)"))
        assert pairs(session, hits) == expected
        expected = after_rebuild(24, 3)
        streamed = session.execute(sa.select(hits.c.id, hits.c.distance).execution_options(yield_per=2))
        assert [tuple(row) for row in streamed] == expected
        after_rebuild(32, 4)
        assert pairs(session, items.knn("01" * 16)) == index.knn("01" * 16)

    in_session(driver, db.dsn, work)
    assert db.execute("SELECT * FROM notes") == [(1,)]


@pytest.mark.no_pgvector
def test_searches_during_a_rebuild_are_whole_and_of_one_model(db, index):
    hits = SearchIndex(index.name, Item).search(X[0], 5, rerank=False)
    before, seen = index.search(X[0], 5, rerank=False), []
    rebuild = threading.Thread(target=lambda: index.rebuild(model=model(seed=1)))

    def work(session):
        rebuild.start()
        while rebuild.is_alive():
            seen.extend([pairs(session, hits), pairs(session, hits)])
            session.commit()

    in_session("psycopg", db.dsn, work)
    after = index.search(X[0], 5, rerank=False)
    assert before != after and seen and all(found in (before, after) for found in seen)


@pytest.mark.no_pgvector
@pytest.mark.parametrize("driver", DRIVERS)
def test_codes_and_composite_keys(db, driver):
    owner = uuid.UUID(int=7)
    forms = [5, "000000000111", np.array([0xF0, 0x10], np.uint8), b"\xff\xf0", "00f", None]
    texts = ["000000000101", "000000000111", "111100000001", "111111111111", "000000001111", None]
    files = SearchIndex("files_idx", File)

    def work(session):
        File.__table__.create(session.connection())
        session.add_all(File(owner=owner, path=str(place), phash=code) for place, code in enumerate(forms))
        session.commit()
        assert session.scalars(sa.select(File.phash).order_by(File.path)).all() == texts
        distances = session.scalars(sa.select(File.phash.hamming_distance(5)).order_by(File.path)).all()
        assert distances == [0, 1, 5, 10, 2, None]
        assert session.scalars(sa.select(File.path).where(File.phash == forms[2])).all() == ["2"]
        session.get(File, (owner, "5")).phash = np.array([0xFF, 0xE0], np.uint8)
        session.commit()
        db.create_index("files_idx", table="files", code="phash")
        for hits, expected in (
            (files.within(5, 2), [("0", 0), ("1", 1), ("4", 2)]),
            (files.knn(5, 2, where=File.path > "0"), [("1", 1), ("4", 2)]),
            (files.neighbors((owner, "3"), 1), [("5", 1)]),
            (files.knn(5, 1, after=((owner, "0"), 0)), [("1", 1)]),
        ):
            on = (hits.c.owner == File.owner) & (hits.c.path == File.path)
            assert session.execute(sa.select(File.path, hits.c.distance).join(hits, on)).all() == expected
        for where in (File.path == "1", {"$or": [{"path": {"like": "1%"}}]}):
            for against in ({}, File.path != "1", sa.select(File.owner, File.path)):
                near = files.duplicates(1, where=where, against=against)
                assert session.execute(sa.select(near.c.path, near.c.other_path).order_by(near.c.other_path)).all() == [
                    ("1", "0"),
                    ("1", "4"),
                ]
        members = files.duplicates(1, where={"path": {"nin": ["4"]}}, groups=True)
        expected = [(1, "0"), (1, "1"), (2, "3"), (2, "5")]
        assert session.execute(sa.select(members.c.group, members.c.path)).all() == expected
        with pytest.raises(dv.InputError, match="ready codes"):
            session.execute(sa.select(files.search(X[0])))
        with pytest.raises(sa.exc.StatementError, match="12 bits"):
            session.execute(sa.update(File).values(phash="0101"))

    in_session(driver, db.dsn, work)


@pytest.mark.no_pgvector
def test_predictions_give_what_the_client_gives(db):
    db.ingest("items", X, labels=X[:, :3].argmax(axis=1), columns={"shop": np.arange(len(X)) % 2})
    index = db.create_index("labelled", table="items", vector="embedding", labels="label", n_bits=16)
    items, query = SearchIndex(index.name, Item), X[0] + X[1]

    def work(session):
        for where, same in ((None, None), ({"shop": 1}, {"shop": 1}), (Item.store == 1, {"shop": 1})):
            guesses = items.predict(query, 2, where=where)
            found = session.execute(sa.select(guesses.c.label, guesses.c.probability).order_by(guesses.c.rank))
            assert found.all() == index.predict(query, 2, same)
            novelty = sa.select(items.novelty(sa.bindparam("q"), where=where))
            assert session.scalar(novelty, {"q": query}) == index.novelty(query, same)

    for driver in DRIVERS:
        in_session(driver, db.dsn, work)


@pytest.mark.no_pgvector
@pytest.mark.parametrize("driver", DRIVERS)
def test_an_index_goes_with_its_table(db, index, driver):
    db.execute("CREATE TABLE other (LIKE items INCLUDING ALL)")
    db.create_index("stays", table="other", vector="embedding")

    def work(session):
        Base.metadata.drop_all(session.connection())
        session.commit()

    in_session(driver, db.dsn, work)
    assert db.indexes() == ["stays"]
    assert db.execute("SELECT to_regclass('items'), count(*) FROM pg_namespace WHERE nspname = $1", index.name) == [
        (None, 0)
    ]


@pytest.mark.no_pgvector
def test_bad_arguments_are_named_and_leave_the_transaction_usable(db, index, make_role):
    items = SearchIndex(index.name, Item)

    def work(session):
        for hits, message in (
            (items.search(X[0, :5]), "dimensions"),
            (items.search(X[0], probes=0), "probes"),
            (items.knn("01"), "16 bits"),
            (SearchIndex("nowhere", Item).knn("01"), "no index"),
            (SearchIndex(index.name, Item, key=[Item.store]).neighbors(1), r"\(items.id\), not \(items.shop\)"),
        ):
            with pytest.raises(dv.InputError, match=message):
                pairs(session, hits)
        assert len(pairs(session, items.search(X[0]))) == 10
        with pytest.raises(sa.exc.DBAPIError, match="no row with key"):
            pairs(session, items.neighbors(-1))
        with pytest.raises(sa.exc.DBAPIError, match="transaction is aborted"):
            pairs(session, items.search(X[0]))

    role, searcher_dsn = make_role()
    db.execute(f"GRANT SELECT ON items TO {role}")
    index.grant(role)
    for driver in DRIVERS:
        in_session(driver, searcher_dsn, work)
    with pytest.raises(dv.InputError, match="k must"):
        items.search(X[0], -1)
    with pytest.raises(dv.InputError, match="mapped class"):
        SearchIndex("idx", "items")


@pytest.mark.no_pgvector
@pytest.mark.filterwarnings("ignore:Did not recognize type")
def test_alembic_sees_only_the_users_changes(db):
    metadata = sa.MetaData()
    File.__table__.to_metadata(metadata)

    def context(session, **options):
        return MigrationContext.configure(session.connection(), opts={"include_schemas": True, **options})

    def create(session):
        options = alembic_options(session.connection())
        changes = produce_migrations(context(session, **options), metadata).upgrade_ops
        assert "'phash', Code(12)" in render_python_code(changes, render_item=options["render_item"])
        metadata.create_all(session.connection())
        session.add(File(owner=uuid.UUID(int=1), path="a", phash=1))
        session.commit()

    def compare(session):
        assert len(compare_metadata(context(session), metadata)) > 1
        [(change, table)] = compare_metadata(context(session, **alembic_options(session.connection())), metadata)
        assert (change, table.fullname) == ("remove_table", "other.old")

    in_session("psycopg", db.dsn, create)
    db.create_index("files_idx", table="files", code="phash")
    db.execute("CREATE SCHEMA other CREATE TABLE old (id integer)")
    for driver in ("psycopg", "asyncpg"):
        in_session(driver, db.dsn, compare)
