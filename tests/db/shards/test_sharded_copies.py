"""Copies of a coordinator, which hold the original's logins and must not change its shards."""

import asyncio
import json
import re
import subprocess
from dataclasses import replace

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from servers import NOT_DURABLE
from spread import QUERIES, ROWS, X, deal_vectors, sharded_index

import dvcsh_pg as dv
from dvcsh_pg.cli import main
from dvcsh_pg.db.build import assembly, creating
from dvcsh_pg.db.embedded import Server

pytestmark = pytest.mark.usefixtures("brief_calibration")
REFUSAL = r"obeys another coordinator on shard \d \(.*dvcsh index adopt"


def restored(node):
    copy = replace(node, database=f"{node.database}_copy")
    dump = subprocess.check_output([node.server.bin / "pg_dump", "-Fc", node.dsn("postgres")])
    node.run(f"CREATE DATABASE {copy.database} OWNER owner TEMPLATE template0", user="postgres")
    # The dump holds passwords, and another test looks for those in this server's log.
    unlogged = make_conninfo(copy.dsn("postgres"), options="-c log_statement=none")
    subprocess.run([node.server.bin / "pg_restore", "-e", "-d", unlogged], input=dump, check=True)
    return copy


def templated(node):
    copy = replace(node, database=f"{node.database}_copy")
    administer(node, f"CREATE DATABASE {copy.database} OWNER owner TEMPLATE {node.database}")
    return copy


def administer(node, statement):
    """For what needs a database that nobody is connected to."""
    with psycopg.connect(node.server.dsn, autocommit=True) as admin:
        admin.execute(statement)


def contents(shards):
    """All that a dump holds, but for its random key."""
    dumps = [subprocess.check_output([shard.server.bin / "pg_dump", shard.dsn("postgres")]) for shard in shards]
    return [re.sub(rb"(?m)^\\(un)?restrict .*", b"", dump) for dump in dumps]


def point(node, number, shard):
    [(server,)] = node.run(f"SELECT srvname FROM pg_foreign_server WHERE srvname ~ '_{number}$'")
    to = conninfo_to_dict(shard.dsn())
    node.run(f"ALTER SERVER {server} OPTIONS (SET host '{to['host']}', SET dbname '{to['dbname']}')")


@pytest.fixture
def pair(nodes, shards):
    """The two shards of an index on the first node. The second has no pgvector, and so queues its writes."""
    deal_vectors(shards)
    with dv.connect(nodes[0].dsn()) as db:
        sharded_index(db, shards[::2], labels=None, model="lsh", n_bits=32)
    return shards[::2]


@pytest.mark.parametrize("copied", [restored, pytest.param(templated, marks=pytest.mark.long)])
def test_a_copy_reads_the_shards_and_changes_nothing_there(nodes, shards, pair, copied, caplog):
    # There is work for a sync, and a missing code that `status` would make a note of.
    pair[1].run("UPDATE items SET embedding[1] = 0 WHERE id = 2; DELETE FROM ix.codes_a WHERE id = 902")
    copy, before = copied(nodes[0]), contents(shards)
    with dv.connect(copy.dsn()) as db, dv.connect(nodes[0].dsn()) as head:
        index, original = db.index("ix"), head.index("ix")
        for change in (
            index.maintain,
            index.sync,
            index.rebuild,
            db.upgrade,
            lambda: index.verify(repair=True),
            lambda: index.add_shard(shards[1].dsn()),
            lambda: index.grant("tenant", shards=[shard.dsn("tenant") for shard in pair]),
        ):
            with pytest.raises(dv.Error, match=REFUSAL) as refused:
                change()
            assert refused.value.sqlstate == "55000"
        assert re.search(REFUSAL, str(db.maintain()[0].error))
        for statement in ("TRUNCATE ix.rows", "DELETE FROM ix.rows", "UPDATE ix.shard_1_rows SET lot = 0"):
            with pytest.raises(dv.Error, match="does not allow"):
                db.execute(statement)

        assert index.search(QUERIES[0]) == original.search(QUERIES[0])
        assert re.search(REFUSAL, index.status().advice[0]) and index.verify().missing == 1
        index.drop()
        assert "The shards keep the index" in caplog.text
        assert db.execute("SELECT to_regnamespace('ix'), count(*) FROM pg_foreign_server") == [(None, 0)]
        assert contents(shards) == before
        assert original.sync() == 1


def test_a_copy_takes_over_and_the_original_is_refused(nodes, head, pair, capsys):
    copy, original = restored(nodes[0]), head.index("ix")
    with pytest.raises(SystemExit, match="0"):
        main(["index", "adopt", "ix", "--dsn", copy.dsn(), "--json"])
    assert len(json.loads(capsys.readouterr().out)["adopted"]) == 2
    with pytest.raises(dv.Error, match=REFUSAL):
        original.sync()

    async def take_back():
        async with dv.connect_async(nodes[0].dsn()) as db:
            await (await db.index("ix")).adopt()

    with dv.connect(copy.dsn()) as db:
        assert db.index("ix").status().advice == [] and db.index("ix").sync() == 0
        asyncio.run(take_back())
        with pytest.raises(dv.Error, match=REFUSAL):
            db.index("ix").sync()
    original.drop()
    assert [shard.run("SELECT to_regnamespace('ix')") for shard in pair] == [[(None,)]] * 2


@pytest.mark.long
def test_a_copy_works_on_copies_of_the_shards(nodes, head, shards, pair):
    original = head.index("ix")
    copy, copies = restored(nodes[0]), [restored(shard) for shard in pair]
    original.add_shard(shards[1].dsn())
    before = contents(shards)
    for number, shard in enumerate(copies, 1):
        point(copy, number, shard)
    with dv.connect(copy.dsn()) as db:
        index = db.index("ix")
        assert all(address.endswith("_copy") for address in index.adopt())
        with pytest.raises(dv.InputError, match=r"Shard 3 .* obeys another coordinator"):
            index.add_shard(shards[1].dsn())
        index.rebuild(n_bits=64)
        assert index.search(X[0], 1)[0].id == 0 and index.status().advice == []
        index.drop()
    assert [shard.run("SELECT to_regnamespace('ix')") for shard in copies] == [[(None,)]] * 2
    assert contents(shards) == before and original.status().advice == []


@pytest.mark.long
def test_a_copy_finishes_no_switch_and_learns_a_space_of_its_own(nodes, pair, monkeypatch):
    monkeypatch.setattr("dvcsh_pg.learn.spaces._ATTEMPTS", 0)
    pair[0].run("UPDATE ix.generations SET state = 'ready'")
    copy, before = restored(nodes[0]), contents(pair)
    with dv.connect(copy.dsn()) as db:
        db.ingest("clicks", X[:600, :0:-1], ids=range(600))
        db.execute("ALTER TABLE clicks RENAME embedding TO query")
        db.index("ix").learn_space("text", "clicks")
        assert re.search(REFUSAL, db.index("ix").status().advice[0])
    assert contents(pair) == before


@pytest.mark.long
def test_no_shard_is_adopted_unless_all_can_be(nodes, shards, pair):
    copy, before = restored(nodes[0]), contents(pair)
    with dv.connect(copy.dsn()) as db:
        for wrong, reason in ((shards[1], "There is no index"), (pair[0], "is not shard 2")):
            point(copy, 2, wrong)
            with pytest.raises(dv.InputError, match=f"Shard 2 .*{reason}"):
                db.index("ix").adopt()
    with dv.connect(pair[0].dsn()) as db, pytest.raises(dv.InputError, match="no shards to adopt"):
        db.index("ix").adopt()
    assert contents(pair) == before


@pytest.mark.long
def test_a_renamed_database_and_a_promoted_standby_are_still_obeyed(nodes, pair, tmp_path):
    renamed = replace(nodes[0], database=f"{nodes[0].database}_renamed")
    administer(renamed, f"ALTER DATABASE {nodes[0].database} RENAME TO {renamed.database}")
    standby = replace(renamed, server=Server(tmp_path, settings=NOT_DURABLE))
    with (renamed.server.data / "pg_hba.conf").open("a") as rules:
        rules.write("local replication postgres trust\n")
    administer(renamed, "SELECT pg_reload_conf()")
    backup = [renamed.server.bin / "pg_basebackup", "-d", renamed.server.dsn, "-D", standby.server.data]
    subprocess.run([*backup, "-R", "-c", "fast", "-N"], check=True)
    before = contents(pair)
    with standby.server, dv.connect(standby.dsn()) as db:
        index = db.index("ix")
        for change in (index.drop, index.adopt, db.upgrade):
            with pytest.raises(dv.Error, match="read-only"):
                change()
        assert contents(pair) == before
        administer(standby, "SELECT pg_promote()")
        index.rebuild()
        assert (index.status().rows, index.status().advice) == (2 * ROWS // 3, [])


@pytest.mark.long
def test_a_copy_holds_up_no_other_index(nodes, pair, capsys):
    copy = restored(nodes[0])
    with dv.connect(copy.dsn()) as db:
        db.ingest("own", X[:5], ids=range(5))
        db.create_index("later", table="own", vector="embedding")
    for command in ("sync", "maintain", "upgrade"):
        with pytest.raises(SystemExit, match="1"):
            main([command, "--dsn", copy.dsn()])
        printed = "".join(capsys.readouterr())
        assert re.search(REFUSAL, printed) and "later" in printed


@pytest.mark.long
def test_a_coordinator_that_may_not_identify_itself_says_so_and_can_be_dropped(nodes, head, shards, pair, caplog):
    nodes[0].run("REVOKE EXECUTE ON FUNCTION pg_control_system() FROM PUBLIC", user="postgres")
    index, before = head.index("ix"), contents(shards)
    for change in (
        index.maintain,
        index.adopt,
        lambda: head.create_index("iy", table="items", vector="embedding", model="lsh", shards=[shards[1].dsn()]),
    ):
        with pytest.raises(dv.Error, match="GRANT EXECUTE ON FUNCTION pg_control_system"):
            change()
    assert "GRANT EXECUTE" in index.status().advice[0]
    index.drop()
    assert "The shards keep the index" in caplog.text
    assert head.indexes() == [] and contents(shards) == before


def test_a_coordinator_that_is_cut_off_is_told_how_to_drop_its_part(nodes, head, pair):
    point(nodes[0], 2, replace(pair[1], database="gone"))
    with pytest.raises(dv.Error, match="Shard 2") as refused:
        head.index("ix").drop()
    head.execute(re.search("DROP SERVER .* CASCADE", refused.value.hint)[0])
    head.index("ix").drop()
    assert head.execute("SELECT to_regnamespace('ix')") == [(None,)]


@pytest.mark.long
@pytest.mark.parametrize("before", ["make_ready", "discard"])
def test_a_killed_creation_is_only_cleared_by_its_own_coordinator(nodes, head, shards, monkeypatch, before):
    def create(db):
        return sharded_index(db, shards[:1], labels=None, model="lsh", n_bits=32)

    deal_vectors(shards[:1])
    with monkeypatch.context() as killed, pytest.raises(ZeroDivisionError):
        killed.setattr(assembly, before, lambda *_, **__: 1 / 0)
        killed.setattr(creating, "abandon", lambda *_: 1 / 0)
        create(head)
    copy, left = restored(nodes[0]), contents(shards[:1])
    with dv.connect(copy.dsn()) as db, pytest.raises(dv.InputError, match=r"another coordinator|already taken"):
        create(db)
    assert contents(shards[:1]) == left
    if before == "discard":  # the coordinator serves already, and the shard has yet to switch
        with pytest.raises(dv.InputError, match="already taken"):
            create(head)
    else:
        create(head)
    head.index("ix").sync()
    assert head.index("ix").search(X[0], 1)[0].id == 0


@pytest.mark.long
def test_a_coordinator_from_before_a_shard_was_added_is_warned(nodes, head, shards, pair, caplog):
    copy = restored(nodes[0])
    head.index("ix").add_shard(shards[1].dsn())
    head.index("ix").adopt()
    assert "has had" not in caplog.text
    with dv.connect(copy.dsn()) as db, dv.connect(shards[1].dsn()) as unknown:
        db.index("ix").adopt()
        assert "has had 3 shards, but this database knows only 2" in caplog.text
        unknown.index("ix").drop()
        db.index("ix").add_shard(shards[1].dsn())
        assert db.index("ix").status().rows == ROWS


@pytest.mark.long
def test_a_shard_that_a_clean_restore_forgot_is_reported(nodes, head, shards, pair):
    dump = subprocess.check_output([nodes[0].server.bin / "pg_dump", "-Fc", nodes[0].dsn("postgres")])
    head.index("ix").add_shard(shards[1].dsn())
    unlogged = make_conninfo(nodes[0].dsn("postgres"), options="-c log_statement=none")
    subprocess.run([nodes[0].server.bin / "pg_restore", "--clean", "-d", unlogged], input=dump, check=False)
    with dv.connect(nodes[0].dsn()) as db, dv.connect(shards[1].dsn()) as forgotten:
        index = db.index("ix")
        with pytest.raises(dv.Error, match="miss the shards after number 2"):
            index.maintain()
        db.execute(re.search("DROP SERVER .* CASCADE", index.status().advice[0])[0])
        forgotten.index("ix").drop()
        index.add_shard(shards[1].dsn())
        assert index.status().advice == [] and index.search(X[1], 1)[0].id == 1
