import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import oracle
import psycopg
import pytest
from live_table import misled_training
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from spread import LOTS, QUERIES, ROWS, X, deal_vectors, sharded_index, stored_codes, weighted

import dvcsh_pg as dv
from dvcsh_pg.cli import main
from dvcsh_pg.db.build import assembly
from dvcsh_pg.db.build.filling import Filling
from dvcsh_pg.db.client.steps import Sleep

pytestmark = pytest.mark.usefixtures("brief_calibration")


def assert_exact(index, shards, keep=True):
    ids, codes = stored_codes(shards)
    assert index.search(QUERIES[0], 50, exact=True) == oracle.ranked(
        weighted(index.model, QUERIES[0], codes), 50, ids=ids, keep=keep
    )


def leftovers(node):
    return node.run("SELECT nspname FROM pg_namespace WHERE nspname = 'ix' UNION SELECT srvname FROM pg_foreign_server")


def test_each_shard_keeps_its_own_codes_in_step(nodes, head, shards):
    deal_vectors(shards)
    index = sharded_index(head, shards)
    for place, shard in enumerate(shards):
        shard.run("UPDATE items SET id = id + 10000 WHERE id = $1", place)
    assert not {0, 1, 2} & {hit.id for hit in index.search(X[0], ROWS)}
    waiting = index.status().pending
    assert waiting >= 2 and index.sync() == waiting  # the last shard has no pgvector
    assert {10000, 10001, 10002} <= {hit.id for hit in index.search(X[0], ROWS)}
    status = index.status()
    assert (status.rows, [shard.rows for shard in status.shards]) == (ROWS, [ROWS // 3] * 3)
    assert index.verify().ok and index.verify().checked == ROWS
    index.drop()
    assert not any(map(leftovers, nodes))


@pytest.mark.long
def test_a_new_shard_gets_the_same_model(head, shards):
    deal_vectors(shards)
    index = sharded_index(head, shards[:2])
    before = index.model
    with pytest.raises(dv.InputError, match="same database as shard 2"):
        index.add_shard(shards[1].dsn())
    index.add_shard(shards[2].dsn())
    assert index.model is before
    assert np.array_equal(np.packbits(stored_codes(shards)[1], axis=1), before.transform(X[:ROWS]))
    assert_exact(index, shards)


@pytest.mark.long
def test_no_answer_mixes_two_generations(nodes, head, shards):
    deal_vectors(shards)
    index = sharded_index(head, shards)
    shards[0].run("ALTER TABLE items ADD shelf int DEFAULT 1")
    for shard in shards[1:]:
        shard.run("ALTER TABLE items ADD shelf int DEFAULT 2")
    models = [index.model, dv.METHODS["lsh"](n_bits=64, random_state=0).fit(X).encoder_]
    wholes = [oracle.ranked(model.distances(QUERIES[:1], model.transform(X[:ROWS]))[0], 30) for model in models]
    answers = []
    with ThreadPoolExecutor(1) as thread, dv.connect(nodes[0].dsn()) as other:
        rebuild = thread.submit(other.index("ix").rebuild, model=models[1])
        while not rebuild.done() or not answers or answers[-1] != wholes[1]:
            answers.append(index.search(QUERIES[0], 30, exact=True, rerank=False))
            assert answers[-1] in wholes
        rebuild.result()
    assert all(hit.id % 3 == 0 for hit in index.search(QUERIES[0], where={"shelf": 1}))
    assert [len(node.run("SELECT FROM ix.generations")) for node in nodes] == [1] * 4
    with dv.connect(shards[0].dsn()) as db, pytest.raises(dv.InputError, match="Rebuild on the coordinator"):
        db.index("ix").rebuild()


@pytest.mark.long
def test_a_rebuild_cut_off_after_the_switch_is_finished_later(head, shards, monkeypatch):
    deal_vectors(shards)
    index = sharded_index(head, shards)
    set_state = assembly.set_state

    def only_the_coordinator(name, generation, state):
        if state == "current":
            monkeypatch.setattr(assembly, "set_state", lambda *_: 1 / 0)
        return set_state(name, generation, state)

    monkeypatch.setattr(assembly, "set_state", only_the_coordinator)
    with pytest.raises(ZeroDivisionError):
        index.rebuild(n_bits=32)
    monkeypatch.undo()
    assert index.search(X[5], 1)[0].distance == 0
    assert index.status().n_bits == 32
    assert_exact(index, shards)
    index.sync()
    assert head.execute("SELECT state FROM ix.generations") == [("current",)]


@pytest.mark.long
def test_a_rejected_rebuild_reaches_no_shard(head, shards, monkeypatch):
    deal_vectors(shards)
    index = sharded_index(head, shards, model=dv.DVCSH(32, normalize=False, n_hidden=16, random_state=0))
    misled_training(monkeypatch)
    with pytest.raises(dv.RebuildRejected):
        index.rebuild()
    assert all(shard.run("SELECT state FROM ix.generations") == [("current",)] for shard in shards)
    assert_exact(index, shards)


@pytest.mark.long
def test_a_sync_during_the_switch_fails_no_build(nodes, head, shards, monkeypatch):
    deal_vectors(shards)
    discard = assembly.discard
    with dv.connect(nodes[0].dsn()) as other:

        def after_a_sync(name):
            other.index("ix").sync()
            return discard(name)

        monkeypatch.setattr(assembly, "discard", after_a_sync)
        index = sharded_index(head, shards[:2], model="lsh")
        index.rebuild(n_bits=32)
    assert index.status().n_bits == 32 and index.search(X[0], 1)[0].distance == 0


@pytest.mark.long
def test_a_shard_that_fails_ends_the_work_of_the_others(nodes, head, shards, monkeypatch):
    deal_vectors(shards)
    worked_on = []

    def long_or_failing(self, trial, advance):
        if self.coder.definition.shard == 2:
            raise dv.Error("The disk is full.")
        for _ in range(1000):
            yield Sleep(0.01)
            advance(1)
        worked_on.append(self.node)

    monkeypatch.setattr(Filling, "here", long_or_failing)
    with pytest.raises(dv.Error, match=r"Shard 2 .*disk is full"):
        sharded_index(head, shards, model="lsh")
    assert not worked_on and not any(map(leftovers, nodes))


def test_a_shards_row_security_holds(nodes, head, shards):
    deal_vectors(shards)
    index = sharded_index(head, shards)
    for shard in shards:
        shard.run(
            "GRANT SELECT ON items TO tenant; ALTER TABLE items ENABLE ROW LEVEL SECURITY;"
            "CREATE POLICY own ON items TO tenant USING (lot = 7)"
        )
    with pytest.raises(dv.InputError, match="has 3 shards"):
        index.grant("tenant")
    index.grant("tenant", shards=[shard.dsn("tenant") for shard in shards])
    with dv.connect(nodes[0].dsn("tenant")) as db:
        theirs = db.index("ix")
        assert_exact(theirs, shards, keep=LOTS == 7)
        assert [LOTS[hit.id] for hit in theirs.search(QUERIES[0], 10, rerank=True)] == [7] * 10
        assert theirs.search(QUERIES[0], where={"lot": 8}) == []
        with pytest.raises(dv.InputError, match="no row with key 8"):
            theirs.neighbors(8)
        readable = db.execute(
            "SELECT c.oid::regclass::text, a.attname FROM pg_class AS c JOIN pg_attribute AS a ON a.attrelid = c.oid "
            "WHERE relnamespace = 'ix'::regnamespace AND relkind IN ('r', 'v', 'f') AND attname IN ('id', 'key_1') "
            "AND has_table_privilege(c.oid, 'SELECT')"
        )
        seen = {row[0] for table, column in readable for row in db.execute(f"SELECT {column} FROM {table}")}
        assert seen == set(np.flatnonzero(LOTS == 7))
        index.revoke("tenant")
        with pytest.raises(dv.Error, match="permission denied"):
            theirs.search(QUERIES[0])


@pytest.mark.long
def test_credentials_stay_in_user_mappings(nodes, head, shards):
    deal_vectors(shards)
    index = sharded_index(head, shards)
    secret = conninfo_to_dict(shards[0].dsn())["password"][-16:]
    assert secret in str(head.execute("SELECT umoptions FROM pg_user_mappings"))
    wrong = make_conninfo(shards[0].dsn(), password=f"{secret}!")
    with pytest.raises(dv.Error, match=r"Shard 4 .*password authentication failed") as refused:
        index.add_shard(wrong)
    texts = [str(refused.value), repr(index.status()), *(node.server.log.read_text() for node in nodes)]
    texts += [
        str(head.execute(f"SELECT * FROM {table}")) for table in ("ix.definition()", "ix.shards", "pg_foreign_server")
    ]
    texts.append(str(head.execute("SELECT prosrc FROM pg_proc WHERE pronamespace = 'ix'::regnamespace")))
    assert not [text[:80] for text in texts if secret in text or secret.encode().hex() in text]


@contextmanager
def signalled(shard, first, then=None):
    """Send a signal to the shard's server and to its sessions."""
    pids = [
        shard.server.pid,
        *(row[0] for row in shard.run("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")),
    ]

    def send(number):
        for pid in pids:
            try:
                os.kill(pid, number)
            except ProcessLookupError:
                continue

    send(first)
    try:
        yield
    finally:
        if then:
            send(then)


@pytest.mark.long
def test_a_shard_that_is_down_or_hung_is_named(nodes, head, shards):
    deal_vectors(shards)
    index = sharded_index(head, shards, shard_timeout=1)
    whole = index.search(QUERIES[0], 50, exact=True)
    named = r"[Ss]hard 2 \(.*" + shards[1].database

    with psycopg.connect(shards[1].dsn()) as blocker:
        blocker.execute("LOCK TABLE items")
        with pytest.raises(dv.Error, match=named + ".*timeout"):
            head.execute("SELECT * FROM ix.neighbors(0)")
    with signalled(shards[1], signal.SIGSTOP, signal.SIGCONT), pytest.raises(dv.Error, match=named + ".*timeout"):
        index.search(QUERIES[0])
    assert index.search(QUERIES[0], 50, exact=True) == whole

    for node in nodes:  # commits are not yet on disk
        node.run("CHECKPOINT", user="postgres")
    with signalled(shards[1], signal.SIGKILL):
        for attempt in (lambda: index.search(QUERIES[0]), index.status, index.rebuild, index.drop):
            with pytest.raises(dv.Error, match=named):
                attempt()
    shards[1].server.start()
    assert index.search(QUERIES[0], 50, exact=True) == whole
    assert index.verify().ok


@pytest.mark.long
def test_a_failed_build_leaves_nothing_on_any_server(nodes, head, shards):
    deal_vectors(shards)
    with pytest.raises(dv.InputError, match="same database as the coordinator"):
        sharded_index(head, nodes)
    with dv.connect(nodes[0].dsn("tenant")) as db, pytest.raises(dv.Error, match="needs postgres_fdw"):
        sharded_index(db, shards)
    with pytest.raises(dv.Error, match=r"cannot reach shard 1.*password"):
        dsns = [shard.dsn("postgres") for shard in shards]
        head.create_index("ix", table="items", vector="embedding", n_bits=16, shards=dsns)
    shards[2].run("UPDATE items SET embedding[1] = 'NaN' WHERE id = 5")
    with pytest.raises(dv.InputError, match=r"Shard 3 .* key 5 .*NaN"):
        sharded_index(head, shards)
    shards[2].run("ALTER TABLE items ALTER id TYPE int")
    with pytest.raises(dv.InputError, match="shard 3 differs"):
        sharded_index(head, shards)
    assert not any(map(leftovers, nodes))


@pytest.mark.long
def test_the_command_line_takes_shards(nodes, shards, capsys):
    deal_vectors(shards)
    create = [
        "create",
        "ix",
        "--table",
        "items",
        "--bits",
        "32",
        "--shard",
        shards[0].dsn(),
        "--shard",
        shards[1].dsn(),
    ]
    for arguments, rows in ((create, 2 * ROWS // 3), (["add-shard", "ix", shards[2].dsn()], ROWS)):
        with pytest.raises(SystemExit, match="0"):
            main(["index", *arguments, "--dsn", nodes[0].dsn(), "--json"])
        assert sum(shard["rows"] for shard in json.loads(capsys.readouterr().out)["shards"]) == rows
