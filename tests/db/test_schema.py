"""The objects that an index consists of."""

import os
import re
from pathlib import Path

import pytest
from oracle import pgvector_version
from schema_checks import check_objects

from dvcsh_pg.db.catalog import templates

pytestmark = pytest.mark.usefixtures("token_training")
EXPECTED = Path(__file__).parent / "expected" / "index.sql"
KINDS = [
    ("(id bigint PRIMARY KEY, v real[], label int)", {"vector": "v", "labels": "label"}),
    ("(a text, b int, v float8[], PRIMARY KEY (a, b))", {"vector": "v", "metric": "l2", "queue": True}),
    ("(id int PRIMARY KEY, v real[]) PARTITION BY HASH (id)", {"vector": "v", "metric": "ip"}),
    *((f"(id text PRIMARY KEY, c {kind})", {"code": "c"}) for kind in ("bit(64)", "bigint", "bytea", "text")),
]


def test_every_object_is_listed_and_every_public_function_has_a_comment(db):
    for columns, arguments in KINDS:
        db.execute(f"CREATE TABLE t {columns}")
        index = db.create_index("ix", table="t", **arguments)
        check_objects(db)
        index.drop()
        db.execute("DROP TABLE t")
        assert db.execute("SELECT to_regnamespace('ix')") == [(None,)]


def test_the_list_names_nothing_that_no_script_creates():
    scripts = [path for path in templates.SQL_FOLDER.glob("*/*.sql") if path.parent.name != "migrations"]
    text = "".join(path.read_text() for path in scripts if path.name != "objects.sql")
    created = {re.sub(r"_[xab]$", "_*", name) for name in re.findall(r"CREATE [A-Z ]+ ix\.(\w+)", text)}
    lists = re.findall(r"'\{(.*?)\}'", (templates.SQL_FOLDER / "index/objects.sql").read_text(), re.DOTALL)
    # The name of a shard's foreign table is put together from its number, and shards/planned.sql makes three functions.
    listed = {name.strip() for names in lists for name in names.split(",") if "#" not in name}
    created |= {"reach_shards", "nearest_on_shards_*", "weighed_on_shards_*"}
    # Only the migration makes these, for a user's views.
    assert listed - created == {"duplicates_1", "duplicate_groups_1"}


@pytest.mark.pgvector
def test_one_rendered_index(db):
    """Shows in a diff what a change of the templates does. docs/internals.md says how to renew the file."""
    if pgvector_version(db) < (0, 7):
        pytest.skip("This pgvector cannot encode.")
    db.execute("CREATE TABLE tickets (id bigint PRIMARY KEY, embedding vector(384), category text)")
    script = db.index_sql("ix", table="tickets", vector="embedding", labels="category")
    if os.environ.get("DVCSH_RENEW"):
        EXPECTED.write_text(script)
    assert script.splitlines() == EXPECTED.read_text().splitlines(), (
        "Run this test with DVCSH_RENEW=1, and read the diff."
    )
