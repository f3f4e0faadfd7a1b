"""Each command, as a user runs it."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from psycopg.conninfo import conninfo_to_dict

import dvcsh_pg as dv
from dvcsh_pg.cli import main, syncing
from dvcsh_pg.db.embedded import Server

once = pytest.mark.no_pgvector
COMMAND = [sys.executable, "-c", "from dvcsh_pg.cli import main; main()"]
LABELS = np.arange(120) % 3
X = (np.random.default_rng(0).standard_normal((120, 6)) + 8 * np.eye(6)[LABELS]).astype(np.float32)
NASTY = "[bold]x[/red] :smile: \x1b[2J"


@pytest.fixture
def dvcsh(capfd, tmp_path, monkeypatch):
    """Runs a command in this process, and returns its output, or its messages if it is to fail."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DVCSH_DSN", "")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    rows = (f"p{n},{LABELS[n]},{n % 2},{NASTY},{','.join(map(str, row))}\n" for n, row in enumerate(X))
    (tmp_path / "items.csv").write_text("sku,kind,shop,note,x0,x1,x2,x3,x4,x5\n" + "".join(rows))

    def run(words, *more, status=0):
        with pytest.raises(SystemExit) as stop:
            main([*words.split(), *more])
        out, err = capfd.readouterr()
        assert stop.value.code == status, err
        return json.loads(out) if words.endswith("--json") else err if status else out

    return run


@pytest.fixture
def indexed(dvcsh, dsn, monkeypatch):
    monkeypatch.setenv("DVCSH_DSN", dsn)
    assert "x0 to x5" in dvcsh("ingest items.csv --table items --ids sku --labels kind")
    return dvcsh("index create idx --table items --labels label --bits 16 --method itq")


def test_help_loads_no_heavy_package():
    probe = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); " + COMMAND[-1]
    out = subprocess.check_output([*COMMAND[:-1], probe, "--help"], text=True)
    assert "ingest" in out
    assert not {"numpy", "psycopg", "sklearn", "pyarrow"} & set(out.split())


@once
def test_the_demo_repeats_and_its_sql_runs(dvcsh, db, monkeypatch):
    monkeypatch.setenv("DVCSH_DSN", db.dsn)
    db.execute("CREATE TABLE digits AS SELECT 1")
    assert "dvcsh psql" in dvcsh("demo")
    result = dvcsh("demo --json")
    assert result["precision"] > result["float_precision"] > 0.9
    assert [len(db.execute(statement)) for statement in result["sql"]] == [5, 5, 3]
    assert db.execute("TABLE digits") == [(1,)]


@once
def test_an_index_of_an_empty_table_from_a_script_to_its_training(dvcsh, db, monkeypatch):
    monkeypatch.setenv("DVCSH_DSN", db.dsn)
    db.execute("CREATE TABLE items (id bigint PRIMARY KEY, embedding real[], label int)")
    options = "idx --table items --labels label --bits 16 --method itq --metric l2"
    script = dvcsh(f"index sql {options}")
    assert db.indexes() == []
    assert script == db.index_sql(
        "idx", table="items", vector="embedding", labels="label", n_bits=16, model="itq", metric="l2"
    )
    db.execute(script)
    db.execute(dvcsh(f"index sql {options} --if-not-exists"))
    assert "already taken" in dvcsh(f"index create {options}", status=1)
    assert "dvcsh index rebuild idx" in dvcsh(f"index create {options} --if-not-exists")
    assert dvcsh("search idx --vector [1,2] --json") == []
    db.ingest("items", X, labels=LABELS, ids=range(120))
    for command in ("index list", "index status idx", "index verify idx"):
        assert "untrained" in (output := dvcsh(command)) and "None" not in output
    assert [(row["trained"], row["rows"]) for row in dvcsh("index list --json")] == [(False, 120)]
    nearest = np.linalg.norm(X - X[5], axis=1).argsort()[1:4].tolist()
    assert [hit["id"] for hit in dvcsh("search idx --id 5 -k 3 --show label --json")] == nearest
    for command in ("search idx --code 0000111100001111", "search idx --code 0f0f", "duplicates idx"):
        assert "no model yet" in dvcsh(command, status=1)
    built = dvcsh("index rebuild idx --json")
    assert (built["trained"], built["method"], built["n_bits"], built["rows"]) == (True, "itq", 16, 120)


@once
def test_a_publication_of_all_tables_needs_ready_subscribers(dvcsh, db, superuser_dsn, monkeypatch):
    monkeypatch.setenv("DVCSH_DSN", db.dsn)
    db.execute("CREATE TABLE t (id int PRIMARY KEY, hash bit(8))")
    with dv.connect(superuser_dsn) as admin:
        admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    assert "--subscribers-ready" in dvcsh("index create a --table t", status=1)
    with pytest.raises(dv.Error, match="publication everything"):
        db.execute(dvcsh("index sql b --table t"))
    dvcsh("index create a --table t --subscribers-ready")
    db.execute(dvcsh("index sql b --table t --subscribers-ready"))
    assert dvcsh("upgrade --subscribers-ready --json") == {"upgraded": ["a", "b"]}


@once
def test_an_index_takes_the_only_vector_or_bit_column(dvcsh, db, monkeypatch):
    monkeypatch.setenv("DVCSH_DSN", db.dsn)
    db.execute("CREATE TABLE t (id int PRIMARY KEY, phash bit(8)); INSERT INTO t VALUES (1, '11110000')")
    dvcsh("index create hashes --table t")
    assert dvcsh("search hashes --code f1 --json") == [{"id": 1, "distance": 1}]
    db.execute("ALTER TABLE t ADD dhash bit(8)")
    assert "several columns to index: phash, dhash" in dvcsh("index create other --table t", status=1)
    db.execute("ALTER TABLE t ADD vec real[] DEFAULT '{1,2}'")
    assert dvcsh("index create other --table t --method lsh --bits 16 --json")["method"] == "lsh"


@pytest.mark.partly_long(runs=1)
def test_from_a_file_to_results(dvcsh, indexed, db):
    assert "120 codes of 16 bits" in indexed
    assert "of the 10 nearest vectors" in indexed
    index = db.index("idx")
    found = dvcsh("search idx --id p0 -k 3 --show label --json", "--where", '{"shop": 1}')
    hits = index.neighbors("p0", 3, where={"shop": 1})
    assert found == [{"id": key, "distance": distance, "label": int(key[1:]) % 3} for key, distance in hits]
    assert dvcsh("search idx --rerank --exact --json", "--vector", str(X[5].tolist()))[0]["id"] == "p5"
    np.save("queries.npy", X[:2])
    found = dvcsh("search idx --file queries.npy -k 2 --json")
    assert [(row["query"], row["id"]) for row in found] == [(n, h.id) for n in (0, 1) for h in index.search(X[n], 2)]
    code = index.model.transform(X[:1])[0]
    for text in (dv.bits.to_hex(code), dv.bits.to_string(code)):
        found = dvcsh(f"search idx --code {text} --radius 2 --json")
        assert [tuple(row.values()) for row in found] == index.within(code, 2)
    assert "[bold]x[/red] :smile: \\x1b[2J" in dvcsh("search idx --id p0 --show note")


@once
def test_looking_after_an_index(dvcsh, indexed, db, make_role):
    role, theirs = make_role()
    db.execute(f"GRANT SELECT ON items TO {role}")
    dvcsh(f"index grant idx {role}")
    assert len(dvcsh("search idx --id p0 --json", "--dsn", theirs)) == 10
    assert "idx" in dvcsh("index list --dsn", theirs)
    assert role in dvcsh("index status idx")
    dvcsh(f"index revoke idx {role}")
    assert dvcsh("index list --json", "--dsn", theirs) == []

    db.execute("INSERT INTO items (id, embedding) SELECT 'new', embedding FROM items LIMIT 1")
    assert dvcsh("index status idx --json")["pending"] == 1
    assert dvcsh("sync --json") == {"index": "idx", "rows": 1}
    db.execute("ALTER TABLE items DISABLE TRIGGER USER; DELETE FROM items WHERE id = 'new'")
    assert dvcsh("index verify idx --json", status=1)["orphaned"] == 1
    db.execute("ALTER TABLE items ENABLE TRIGGER USER")
    assert "mended" in dvcsh("index verify idx --repair")
    assert dvcsh("index rebuild idx --bits 8 --json")["n_bits"] == 8
    assert dvcsh("upgrade --json") == {"upgraded": ["idx"]}
    assert [(row["name"], row["rows"]) for row in dvcsh("index list --json")] == [("idx", 120)]
    dvcsh("index drop idx")
    assert db.indexes() == []


@once
def test_duplicates_among_ready_codes(dvcsh, dsn, tmp_path):
    (tmp_path / "h.csv").write_text("id,hash\na,00000000000000ff\nb,00000000000000fe\nc,ffff000000000000\n")
    hint = dvcsh("--dsn", dsn, *["ingest", "h.csv", "--table", "h", "--codes", "hash"]).split("Next: dvcsh ")[1]
    dvcsh(hint)
    assert dvcsh("duplicates h_idx --radius 1") == "id\tother\tdistance\na\tb\t1\n"
    assert dvcsh("duplicates h_idx --radius 1 --groups --json") == ["a", "b"]
    sides = ["--where", '{"id": {"like": "b%"}}', "--against", "{}"]
    assert dvcsh("duplicates", "h_idx", "--radius", "1", *sides) == "id\tother\tdistance\nb\ta\t1\n"
    assert dvcsh("search h_idx --code 00000000000000fe -k 1 --json") == [{"id": "b", "distance": 0}]


@once
def test_a_bigint_code_is_hex_or_decimal(dvcsh, db, dsn, monkeypatch):
    monkeypatch.setenv("DVCSH_DSN", dsn)
    db.execute("CREATE TABLE h (id serial PRIMARY KEY, hash bigint)")
    db.execute("INSERT INTO h (hash) VALUES ($1), ($2)", 0x1234567890123456, 1234567890123456)
    db.create_index("ix", table="h", code="hash")
    for key, mark in ((1, "0x"), (2, "+")):
        assert dvcsh(f"search ix --code {mark}1234567890123456 -k 1 --json") == [{"id": key, "distance": 0}]
    assert "0x1234567890123456" in dvcsh("search ix --code 1234567890123456", status=1)


def test_train_and_encode_need_no_database(dvcsh):
    assert dvcsh("train items.csv --labels kind -o m.npz --bits 12 --method sdh --json")["labelled"] == 120
    codes = dv.load("m.npz").transform(X)
    lines = dvcsh("encode items.csv --model m.npz --ids sku").splitlines()
    assert lines == [f"p{n}\t{dv.bits.to_string(code, 12)}" for n, code in enumerate(codes)]
    dvcsh("encode items.csv --model m.npz -o codes.npy")
    assert np.array_equal(np.load("codes.npy"), codes)
    assert "overwritten" in dvcsh("train items.csv -o items.csv", status=1)


@once
def test_the_install_script_runs(dvcsh, db):
    db.execute(dvcsh("sql"))
    assert db.execute("SELECT dvcsh.hamming(B'011', B'110')") == [(2,)]


@once
def test_an_error_is_one_line_without_the_password(dvcsh, dsn, tmp_path):
    password, nowhere = conninfo_to_dict(dsn)["password"], str(tmp_path).replace("/", "%2F")
    cases = [
        (["index", "status", "nope", "--dsn", dsn], 1),
        (["index", "list", dsn], 2),
        (["index", "list", "--dsn", f"host={tmp_path} password={password}"], 1),
        (["index", "list", "--dsn", f"postgresql://me:{password}@{nowhere}/db"], 1),
        (["index", "list", "--dsn", f"postgresql://me:a@{nowhere}{password}@a/db"], 1),
        (["index", "list", "--dsn", f"postgresql://{nowhere}:{password}/a@{nowhere}/db"], 1),
        (["index", "list", "--dsn", f"password='{password}"], 1),
        (["ingest", f"postgresql://me:{password}@{nowhere}/db", "--table", "t"], 1),
        (["search", "idx"], 2),
    ]
    for arguments, status in cases:
        message = dvcsh("", *arguments, status=status)
        assert password not in message
        assert [line[:7] for line in message.splitlines() if not line.startswith("Using ")] == ["Error: "]


@once
def test_psql_gets_the_password_from_its_environment(dvcsh, dsn, tmp_path, monkeypatch):
    (tmp_path / "psql").write_text('#!/bin/sh\necho "$*"\necho "$PGPASSWORD"\nexit 3\n')
    (tmp_path / "psql").chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    done = subprocess.run([*COMMAND, "psql", "--dsn", dsn, "-At", "-c", "SELECT 1"], capture_output=True, text=True)
    arguments, password = done.stdout.splitlines()
    assert (password, done.returncode) == (conninfo_to_dict(dsn)["password"], 3)
    assert password not in arguments + done.stderr
    assert arguments.endswith("-At -c SELECT 1")


@pytest.mark.long
def test_a_worker_outlives_a_restart_and_stops_on_a_signal(dvcsh, tmp_path):
    def add_row_and_wait(dsn):
        with dv.connect(dsn) as db:
            db.execute("INSERT INTO t (code) VALUES (B'00001111')")
            deadline = time.monotonic() + 60
            while db.index("idx").status().pending:
                assert worker.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)

    with Server(settings={"fsync": False}) as server:
        with dv.connect(server.dsn) as db:
            db.ingest("t", codes=["00000000", "11111111"])
            db.create_index("idx", table="t", code="code", queue=True)
        assert dvcsh("psql -At -c", "SELECT count(*) FROM t") == "2\n"
        command = [*COMMAND, "sync", "--follow", "--interval", "0.05", "--dsn", server.dsn]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as worker:
            try:
                add_row_and_wait(server.dsn)
                server.stop()
                add_row_and_wait(server.start().dsn)
            finally:
                worker.send_signal(signal.SIGTERM)
            out, err = worker.communicate()
    assert (worker.returncode, out.splitlines()[0]) == (0, "idx: synced 1 row.")
    assert "working again" in err


@once
def test_maintain(dvcsh, indexed, db):
    assert dvcsh("maintain") == "idx: nothing to do.\n"
    db.execute("UPDATE items SET embedding[1] = 0 WHERE id = 'p1'")
    assert "There is no index" in dvcsh("maintain absent idx", status=1)
    assert dvcsh("maintain --json") == {"index": "idx", "actions": [], "advice": []}

    db.execute("UPDATE items SET embedding[1] = 1 WHERE id = 'p1'")
    command = [*COMMAND, "maintain", "absent", "idx", "--follow", "--interval", "0.05"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as worker:
        first = worker.stdout.readline()
        worker.send_signal(signal.SIGTERM)
        err = worker.communicate()[1]
    assert first.startswith("idx: synced (1 row") and err.count("There is no index") == 1 and worker.returncode == 0


@once
@pytest.mark.parametrize(
    ("failure", "tries"), [("SELECT 1 / 0", 1), ("SELECT pg_terminate_backend(pg_backend_pid())", 3)]
)
def test_after_a_failure_maintain_only_syncs_unless_the_server_went_away(indexed, db, monkeypatch, failure, tries):
    calls = []
    monkeypatch.setattr(syncing, "_REST_AFTER_FAILURE", 1e9)
    monkeypatch.setattr(dv.Index, "maintain", lambda _: calls.append("maintain") or db.execute(failure))
    monkeypatch.setattr(dv.Index, "sync", lambda _: calls.append("sync"))
    worker = syncing.Maintainer(db, None, as_json=False)
    for _ in range(3):
        worker._try("idx")
    assert calls == ["maintain"] * tries + ["sync"] * (3 - tries)


@once
def test_a_scope_and_included_columns(dvcsh, indexed, token_training):
    options = "--table items --labels label --bits 16 --scope shop --include label --include note"
    assert "within their scope" in dvcsh(f"index create scoped {options}")
    status = dvcsh("index status scoped --json")
    assert (status["scope"], status["include"]) == ("shop", ["label", "note"])
    assert "codes_a_by_scope" in dvcsh(f"index sql later {options}")


@once
def test_a_file_of_queries_takes_the_options_that_its_errors_name(dvcsh, indexed, tmp_path):
    (tmp_path / "q.svm").write_text("0 2:8\n")
    np.savez("q.npz", x=X[1:2], images=np.ones((1, 2, 2)))
    for command in ("search", "predict", "novelty"):
        assert "highest index" in dvcsh(f"{command} idx --file q.svm", status=1)
        dense = dvcsh(f"{command} idx --vector 0,8,0,0,0,0 --json")
        assert dvcsh(f"{command} idx --file q.svm --vector 1:6 --json") == [{"query": 0} | row for row in dense]
        assert "--skip" in dvcsh(f"{command} idx --file q.npz", status=1)
        assert dvcsh(f"{command} idx --file q.npz --skip images --json")


@once
def test_predict_and_novelty(dvcsh, indexed):
    vector = str(X[1].tolist())
    assert dvcsh("predict idx --vector", vector).split()[:3] == ["label", "probability", "1"]
    np.save("queries.npy", X[:3])
    guesses = dvcsh("predict idx --file queries.npy -k 1 --json")
    assert [(guess["query"], guess["label"]) for guess in guesses] == [(0, 0), (1, 1), (2, 2)]
    assert [row["novelty"] < 0.5 for row in dvcsh("novelty idx --file queries.npy --json")] == [True] * 3
    assert dvcsh("novelty idx --vector", vector, "--where", '{"shop": 9}').split() == ["novelty", "1"]
    assert "one of --vector and --file" in dvcsh("predict idx", status=2)
    for where, cause in (("null", "must be a JSON object"), ('{"$or": [], "$or": [{}]}', "'$or' twice")):
        assert cause in dvcsh("predict idx --vector", vector, "--where", where, status=1)
