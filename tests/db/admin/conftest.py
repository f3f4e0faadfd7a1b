from contextlib import ExitStack

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import dvcsh_pg as dv


@pytest.fixture
def administrator(session, superuser_dsn):
    return session(to=superuser_dsn)


@pytest.fixture
def empty_database(cluster, dsn, superuser_dsn):
    """`empty_database()` gives a further database: a handle of this test's role, and the administrator's DSN."""
    with ExitStack() as stack:

        def make():
            name = stack.enter_context(cluster.database("template0"))
            cluster.admin.execute(f"GRANT CREATE ON DATABASE {name} TO {conninfo_to_dict(dsn)['user']}")
            handle = stack.enter_context(dv.connect(make_conninfo(dsn, dbname=name)))
            return handle, make_conninfo(superuser_dsn, dbname=name)

        yield make
