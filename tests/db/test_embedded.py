import asyncio
import os
import pwd
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

import dvcsh_pg as dv
from dvcsh_pg import embedded
from dvcsh_pg.db.embedded import Server

USE_UNTIL_STDIN_CLOSES = """
import sys
from dvcsh_pg.db.embedded import Server
server = Server(sys.argv[1]).start()
print(server.dsn, flush=True)
sys.stdin.read()
"""


def value(dsn, query):
    with psycopg.connect(dsn) as connection:
        return connection.execute(query).fetchone()[0]


def execute(dsn, statement):
    with psycopg.connect(dsn) as connection:
        connection.execute(statement)


def answers(dsn):
    return psycopg.pq.PGconn.ping(dsn.encode()) != psycopg.pq.Ping.NO_RESPONSE


def other_process(path):
    command = [sys.executable, "-c", USE_UNTIL_STDIN_CLOSES, path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """One folder for most tests, since initdb is the slow part. Its name is as awkward as names get."""
    folder = tmp_path_factory.mktemp("embedded") / ("long" * 40) / """it's a "folder", $HOME é\\"""
    with Server(folder):
        return folder


def test_data_and_address_outlast_a_run(path):
    with Server(path) as first:
        execute(first.dsn, "CREATE TABLE kept AS SELECT 'é😀' AS word")
    assert not answers(first.dsn)
    assert not os.path.exists(conninfo_to_dict(first.dsn)["host"])
    with Server(path) as second:
        assert second.dsn == first.dsn
        psql = [second.bin / "psql", "-XAtc", "SELECT length(word) FROM kept", second.dsn]
        assert subprocess.check_output(psql, text=True) == "2\n"
        assert value(second.dsn, "SHOW fsync") == value(second.dsn, "SHOW synchronous_commit") == "on"


def test_embedded_gives_a_database_with_pgvector_in_a_default_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("DVCSH_POSTGRES", raising=False)
    monkeypatch.setattr("platformdirs.user_data_path", lambda name: tmp_path / name)
    with embedded() as db:
        assert db.execute("SELECT '[3,4]'::vector <-> '[0,0]'") == [(5,)]
        assert value(db.dsn, "SHOW server_version").startswith("18.")
    assert not answers(db.dsn)
    assert (tmp_path / "dvcsh_pg" / "embedded").is_dir()


def test_only_the_owner_can_reach_the_socket_and_the_data(path):
    path.chmod(0o755)
    with Server(path) as server:
        assert value(server.dsn, "SHOW listen_addresses") == ""
        socket_folder = Path(conninfo_to_dict(server.dsn)["host"])
        for private in (socket_folder, server.data, server.data.parent):
            assert stat.S_IMODE(private.stat().st_mode) == 0o700
        assert server.data.parent.stat().st_uid == os.geteuid()
        other_users = {user.pw_uid for user in pwd.getpwall()} - {os.geteuid()}
        assert not other_users & {file.stat().st_uid for file in (socket_folder, *server.data.rglob("*"))}
    assert stat.S_IMODE(path.stat().st_mode) == 0o755


def test_a_socket_name_that_is_taken_is_not_used(path, tmp_path):
    with Server(path) as server:
        usual = Path(conninfo_to_dict(server.dsn)["host"])
    usual.symlink_to(tmp_path)
    try:
        with Server(path) as server:
            assert value(server.dsn, "SELECT 1") == 1
            assert not any(tmp_path.iterdir())
    finally:
        usual.unlink()


def test_the_last_to_leave_stops_the_server(path):
    first = Server(path).start()
    with Server(path) as second:
        with second:
            assert second.pid == first.pid
        first.stop()
        first.stop()
        assert answers(second.dsn)
    assert not answers(second.dsn)


@pytest.mark.long
def test_processes_that_start_at_once_share_one_server(tmp_path):
    with other_process(tmp_path) as first, other_process(tmp_path) as second:
        dsn = first.stdout.readline().strip()
        assert second.stdout.readline().strip() == dsn
        first.communicate()
        assert value(dsn, "SELECT 1") == 1
    assert (first.returncode, second.returncode) == (0, 0)
    assert not answers(dsn)


@pytest.mark.long
def test_a_killed_server_comes_back_with_what_was_committed(path):
    with Server(path) as server:
        execute(server.dsn, "CREATE TABLE committed AS SELECT generate_series(1, 1000)")
        dsn, pid = server.dsn, server.pid
        os.kill(pid, signal.SIGKILL)
        server.start()
        assert server.pid != pid
        assert value(dsn, "SELECT count(*) FROM committed") == 1000
    assert not answers(dsn)


def test_a_stale_pid_that_names_a_live_process_does_not_block_a_start(path):
    with Server(path) as server:
        pid_file = server.data / "postmaster.pid"
        _, _, rest = pid_file.read_text().partition("\n")
    owner = {"user": server.data.stat().st_uid} if os.geteuid() == 0 else {}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, **owner) as bystander:
        pid_file.write_text(f"{bystander.pid}\n{rest}")
        with server:
            assert value(server.dsn, "SELECT 1") == 1
        assert bystander.poll() is None


@pytest.mark.long
def test_the_server_of_a_killed_program_stops_by_itself(path):
    with other_process(path) as program:
        dsn = program.stdout.readline().strip()
        execute(dsn, "CREATE TABLE orphaned AS SELECT 7")
        program.kill()
    wait_until(lambda: not answers(dsn))
    with Server(path) as server:
        assert value(server.dsn, "TABLE orphaned") == 7


@pytest.mark.long
def test_a_copy_of_the_folder_is_a_server_of_its_own(path, tmp_path):
    with Server(shutil.copytree(path, tmp_path / "copy")) as copy, Server(path) as original:
        execute(copy.dsn, "CREATE TABLE only_in_copy ()")
        assert value(original.dsn, "SELECT to_regclass('only_in_copy')") is None


@pytest.mark.long
def test_variables_meant_for_other_servers_are_ignored(tmp_path, monkeypatch):
    elsewhere = str(tmp_path / "elsewhere")
    for name, setting in {
        "PGDATA": elsewhere,
        "PGHOST": elsewhere,
        "PGHOSTADDR": "not an address",
        "PGPORT": "1",
        "PGUSER": "someone",
        "PGDATABASE": "other",
        "PGOPTIONS": "-c default_transaction_read_only=on",
        "PGCLIENTENCODING": "LATIN1",
        "PGSSLMODE": "verify-full",
        "PGSSLROOTCERT": "system",
        "PGSSLCERTMODE": "require",
        "PGSSLNEGOTIATION": "direct",
        "PGMINPROTOCOLVERSION": "3.2",
        "PGGSSENCMODE": "require",
        "PGCHANNELBINDING": "require",
        "PGREQUIREAUTH": "scram-sha-256",
        "PGREQUIREPEER": "someone",
        "PGTARGETSESSIONATTRS": "standby",
        "LC_ALL": "xx_XX",
        "TMPDIR": elsewhere,
    }.items():
        monkeypatch.setenv(name, setting)
    with Server(tmp_path, settings={"fsync": False}) as server:
        execute(server.dsn, "CREATE TABLE written AS SELECT '😀'")
        assert value(server.dsn, "TABLE written") == "😀"


def test_settings_apply_and_a_running_server_with_others_is_refused(path):
    with Server(path, settings={"work_mem": "5MB", "enable_seqscan": False}) as server:
        assert (value(server.dsn, "SHOW work_mem"), value(server.dsn, "SHOW enable_seqscan")) == ("5MB", "off")
        with pytest.raises(dv.InputError, match="already running without work_mem=6MB"):
            Server(path, settings={"work_mem": "6MB"}).start()
        assert answers(server.dsn)


def test_a_server_that_cannot_start_says_why(path):
    with pytest.raises(dv.Error, match='invalid value for parameter "work_mem"'):
        Server(path, settings={"work_mem": "plenty"}).start()


@pytest.mark.parametrize("name", ["listen_addresses", "Listen-Addresses", "UNIX_SOCKET_PERMISSIONS"])
def test_settings_cannot_open_the_server_to_others(path, name):
    with pytest.raises(dv.InputError, match=name):
        Server(path, settings={name: "x"})


def test_a_folder_with_other_files_is_refused_and_untouched(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    for taken in (tmp_path, notes):
        with pytest.raises(dv.InputError, match="neither an empty folder"):
            Server(taken).start()
    assert list(tmp_path.iterdir()) == [notes]


def test_a_ready_folder_of_programs_needs_no_cache(path, tmp_path, monkeypatch):
    with Server(path) as server:
        programs = server.bin
    monkeypatch.setenv("DVCSH_CACHE", str(tmp_path / "cache"))
    with Server(path, postgres=programs) as server:
        assert answers(server.dsn)
    assert not any(tmp_path.iterdir())


def test_data_of_another_version_is_refused(tmp_path, path):
    with Server(path) as server:
        programs = server.bin
    old = Server(tmp_path, postgres=programs)
    old.data.mkdir(parents=True)
    (old.data / "PG_VERSION").write_text("13\n")
    with pytest.raises(dv.InputError, match="is PostgreSQL 13's"):
        old.start()


@pytest.mark.parametrize(("postgres", "message"), [(13, "14 to 18"), ("19", "14 to 18"), ("no/bin", "does not hold")])
def test_unusable_programs_are_refused(tmp_path, postgres, message):
    with pytest.raises(dv.InputError, match=message):
        Server(tmp_path, postgres=postgres).start()


def test_with_no_channel_and_no_cache_it_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("DVCSH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DVCSH_CHANNEL", (tmp_path / "no-channel").as_uri())
    half_fetched = tmp_path / "cache" / "postgresql-18"
    (half_fetched / "bin").mkdir(parents=True)

    async def as_in_a_notebook():
        Server(tmp_path / "server", postgres=18).start()

    with pytest.raises(dv.Error, match=r"(?s)could not be fetched.*no-channel.*with a network.*DVCSH_POSTGRES"):
        asyncio.run(as_in_a_notebook())
    assert not half_fetched.exists()
