"""The upgrade of sharded indexes that release 2588a66 made."""

import re

import pytest
from formats.kinds import SHARDED, answers
from formats.thawing import frozen, restore, shape
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import dvcsh_pg as dv

LINKS = "SELECT (s, m)::text FROM pg_foreign_server AS s JOIN pg_user_mappings AS m ON m.srvid = s.oid ORDER BY 1"


def thaw(nodes, name):
    """Restores a coordinator and two shards, and gives what they answered."""
    kept = frozen()[f"sharded {name}"]
    for node, dump in zip(nodes, kept["dumps"], strict=False):
        restore(node.dsn(), re.sub(r"(?s)CREATE USER MAPPING .*?;", "", dump))
    for (server,), shard in zip(
        nodes[0].run("SELECT srvname FROM pg_foreign_server ORDER BY 1"), nodes[1:], strict=False
    ):
        to = {option: setting.replace("'", "''") for option, setting in conninfo_to_dict(shard.dsn()).items()}
        # Another test looks for passwords in this server's log.
        with dv.connect(make_conninfo(nodes[0].dsn("postgres"), options="-c log_statement=none")) as db:
            db.execute(
                f"ALTER SERVER {server} OPTIONS (SET host '{to['host']}', SET port '{to.get('port', 5432)}', "
                f"SET dbname '{to['dbname']}');"
                f"CREATE USER MAPPING FOR owner SERVER {server} OPTIONS (user 'owner', password '{to['password']}')"
            )
    return kept["answers"]


def upgrade(node):
    with dv.connect(node.dsn()) as db:
        return db.upgrade()


def shapes(nodes):
    found = []
    for node in nodes[:3]:
        with dv.connect(node.dsn()) as db:
            # These views hold the shards' addresses and the coordinator's identity.
            found.append({line for line in shape(db) if not line.startswith(("shards v", "obeyed_coordinator v"))})
    return found


@pytest.mark.parametrize("name", ["labelled", "parts"])
@pytest.mark.long
def test_a_coordinator_upgrades_its_shards(nodes, head, shards, name):
    kind, before, links = SHARDED[name], thaw(nodes, name), head.execute(LINKS)
    if name == "parts":
        assert upgrade(shards[1]) == ["ix"]
        with pytest.raises(dv.Error, match="older format"):
            head.index("ix").status()
    head.index("ix").adopt()
    assert head.upgrade() == head.upgrade() == upgrade(shards[0]) == ["ix"]
    assert answers(head, kind) == before
    assert head.execute(LINKS) == links

    index, upgraded = head.index("ix"), shapes(nodes)
    index.rebuild()
    assert index.verify().ok
    index.drop()
    kind.make_index(head, shards=[shard.dsn() for shard in shards[:2]], n_bits=before["n_bits"])
    assert shapes(nodes) == upgraded


def test_shards_that_a_build_left_behind_follow_the_coordinator(nodes, head, shards):
    before = thaw(nodes, "switching")
    with pytest.raises(dv.Error, match="Upgrade the coordinator"):
        upgrade(shards[0])
    head.index("ix").adopt()
    head.upgrade()
    assert answers(head, SHARDED["switching"]) == {**before, "advice": []}


@pytest.mark.parametrize("granted", ["before", pytest.param("after", marks=pytest.mark.long)])
def test_a_coordinator_shows_a_searcher_no_centre_of_format_1(nodes, head, shards, granted, brief_calibration):
    thaw(nodes, "labelled")
    if granted == "before":
        head.execute("GRANT USAGE ON SCHEMA ix TO tenant; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA ix TO tenant")
    head.index("ix").adopt()
    head.upgrade()
    if granted == "after":
        head.index("ix").grant("tenant", shards=[shard.dsn("tenant") for shard in shards[:2]])
    assert nodes[0].run("SELECT blended FROM ix.generations", user="tenant") == [(True,)]


def test_a_coordinator_of_format_1_may_be_a_copy_until_it_adopts_its_shards(nodes, head, shards):
    thaw(nodes, "parts")
    with pytest.raises(dv.Error, match=r"no coordinator on record.*dvcsh index adopt"):
        head.upgrade()
    head.index("ix").drop()
    assert [shard.run("SELECT format_version FROM ix.settings") for shard in shards[:2]] == [[(1,)]] * 2


@pytest.mark.long
def test_nothing_changes_while_a_shard_is_down_and_an_old_index_can_be_dropped(nodes, head, shards):
    thaw(nodes, "parts")
    head.index("ix").adopt()
    shards[1].server.stop()
    with pytest.raises(dv.Error, match="Shard 2"):
        head.upgrade()
    assert shards[0].run("SELECT format_version FROM ix.settings") == [(1,)]
    shards[1].server.start()
    head.index("ix").drop()
    assert [node.run("SELECT to_regnamespace('ix')") for node in nodes[:3]] == [[(None,)]] * 3
    assert head.execute(LINKS) == []
