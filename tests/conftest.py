"""Database fixtures. A test that uses `dsn` runs twice: with and without pgvector in its database."""

import os
from contextlib import ExitStack

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from selection import further_runs, is_ruled_out, wants_pgvector
from servers import Cluster

import dvcsh_pg as dv

CLUSTER = pytest.StashKey[Cluster]()


def pytest_configure(config):
    # With a developer's own settings, LangChain would send a trace of each retrieval to LangSmith.
    for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]:
        del os.environ[name]
    config.stash[CLUSTER] = Cluster()
    config.add_cleanup(config.stash[CLUSTER].close)


def pytest_generate_tests(metafunc):
    if "with_pgvector" in metafunc.fixturenames:
        metafunc.parametrize("with_pgvector", [True, False], ids=["pgvector", "plain"])


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Drop the runs that a marker or the server rules out. The server is asked after -k and -m, so none starts idly."""
    items[:] = [item for item in items if not is_ruled_out(item)]
    for item in further_runs(items):
        item.add_marker("long")
    yield
    try:
        items[:] = [item for item in items if not wants_pgvector(item) or config.stash[CLUSTER].has_pgvector]
    except (dv.Error, psycopg.Error) as error:
        raise pytest.UsageError(f"The tests have no database: {error}") from error


@pytest.fixture(scope="session")
def cluster(pytestconfig):
    return pytestconfig.stash[CLUSTER]


@pytest.fixture(scope="session")
def admin_dsn(cluster):
    """A role that can create roles and databases."""
    return cluster.admin_dsn


@pytest.fixture(scope="session")
def has_pgvector(cluster):
    """Whether the server offers pgvector. The argument `with_pgvector` tells whether this test's database has it."""
    return cluster.has_pgvector


@pytest.fixture
def _roles():
    with ExitStack() as roles:
        yield roles


@pytest.fixture
def dsn(cluster, with_pgvector, _roles):
    """A fresh database, as an ordinary role. It is dropped before `_roles`, which may own things in it."""
    with cluster.fresh_dsn(with_pgvector) as dsn:
        yield dsn


@pytest.fixture
def superuser_dsn(admin_dsn, dsn):
    """This test's database, as the administrator."""
    return make_conninfo(admin_dsn, dbname=conninfo_to_dict(dsn)["dbname"])


@pytest.fixture
def make_role(cluster, dsn, _roles):
    """`name, dsn = make_role()` gives a further login role, with no privileges, in this test's database."""

    def make():
        login = _roles.enter_context(cluster.role())
        return login["user"], make_conninfo(dsn, **login)

    return make


@pytest.fixture
def db(dsn):
    with dv.connect(dsn) as db:
        yield db


@pytest.fixture
def brief_training(monkeypatch):
    """The default learner takes a fraction of its steps, for tests that train many models on easy rows."""
    monkeypatch.setattr("dvcsh_pg.learn.ranking._STEPS", 10)
    monkeypatch.setattr("dvcsh_pg.learn.classifier._STEPS", 200)


@pytest.fixture
def token_training(monkeypatch):
    """It takes hardly any, for tests that need a model and do not judge it."""
    monkeypatch.setattr("dvcsh_pg.learn.ranking._STEPS", 3)
    monkeypatch.setattr("dvcsh_pg.learn.classifier._STEPS", 40)


@pytest.fixture
def brief_calibration(monkeypatch):
    """A build tries only a few predictions, for tests that do not judge `predict` or `novelty`."""
    monkeypatch.setattr("dvcsh_pg.db.build.calibrating._FEWEST_ROWS", 4)
    monkeypatch.setattr("dvcsh_pg.db.build.calibrating._TRIED_SHARE", 0)
