"""Database fixtures. A test that uses `dsn` runs twice: with and without pgvector in its database."""

import os
from contextlib import ExitStack

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from servers import Cluster

import dvcsh_pg as dv

CLUSTER = pytest.StashKey[Cluster]()


def pytest_configure(config):
    # With a developer's own settings, LangChain would send a trace of each retrieval to LangSmith.
    for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]:
        del os.environ[name]
    config.addinivalue_line("markers", "pgvector: run only in a database that has pgvector")
    config.addinivalue_line("markers", "no_pgvector: run only in a database without pgvector")
    config.stash[CLUSTER] = Cluster()
    config.add_cleanup(config.stash[CLUSTER].close)


def pytest_generate_tests(metafunc):
    if "with_pgvector" in metafunc.fixturenames:
        metafunc.parametrize("with_pgvector", [True, False], ids=["pgvector", "plain"])


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Drop the runs that a marker or the server rules out. This follows -k and -m, so as to start no idle server."""

    def can_run(item):
        if "with_pgvector" not in getattr(item, "fixturenames", ()):
            return True
        if not item.callspec.params["with_pgvector"]:
            return not item.get_closest_marker("pgvector")
        return not item.get_closest_marker("no_pgvector") and config.stash[CLUSTER].has_pgvector

    try:
        items[:] = filter(can_run, items)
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
